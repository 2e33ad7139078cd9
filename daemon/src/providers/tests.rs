//! Errors as providers word them, and where each model is asked.

use std::time::Duration;

use reqwest::header::HeaderMap;
use serde_json::{Value, json};

use super::cloud_auth::CloudAuth;
use super::target::Target;
use super::*;
use crate::model::{FailureKind, Model};
use crate::project::Environment;
use crate::secrets::Secrets;
use crate::wires::Request;

fn refusal(status: u16, body: &Value, headers: &[(&'static str, &str)]) -> Refusal {
    let mut map = HeaderMap::new();
    for (name, value) in headers {
        map.insert(*name, value.parse().unwrap());
    }
    Refusal::of_status(status, &map, &body.to_string(), &Secrets::default())
}

fn error(message: &str) -> Value {
    json!({"error": {"message": message}})
}

#[test]
fn an_errors_words_decide_its_kind_before_its_status() {
    use FailureKind::{Auth, ContextOverflow, NoCredit, NotFound, RateLimit, Rejected, Server};
    let quota = "You exceeded your current quota, please check your plan and billing details.";
    let cases = [
        (429, json!({"error": {"message": quota, "code": "insufficient_quota"}}), NoCredit),
        (429, json!({"error": {"message": quota, "status": "RESOURCE_EXHAUSTED"}}), RateLimit),
        (400, error("Your credit balance is too low to access the Anthropic API."), NoCredit),
        (402, error("This request needs funds"), NoCredit),
        (400, json!([{"error": {"message": "No.", "details": [{"reason": "API_KEY_INVALID"}]}}]), Auth),
        (400, json!({"code": "Client specified an invalid argument", "error": "Incorrect API key provided"}), Auth),
        (400, error("prompt is too long: 210000 tokens > 200000 maximum"), ContextOverflow),
        (400, json!({"error": {"message": "Too long.", "code": "context_length_exceeded"}}), ContextOverflow),
        (400, error("The input token count (2000000) exceeds the maximum number of tokens allowed"), ContextOverflow),
        (400, json!({"message": "Input is too long for requested model."}), ContextOverflow),
        (400, error("Invalid request: Your request exceeded model token limit: 8192"), ContextOverflow),
        (400, error("Range of input length should be [1, 30720]"), ContextOverflow),
        (400, error("Model Not Exist"), NotFound),
        (400, error("/chat/completions: Invalid model name passed in model=m"), NotFound),
        (500, error("the request exceeds the available context size"), ContextOverflow),
        (
            429,
            json!({"error": {"message": "Request too large for gpt on tokens per min", "code": "rate_limit_exceeded"}}),
            ContextOverflow,
        ),
        (429, json!({"message": "Too many tokens, please wait before trying again."}), RateLimit),
        (400, json!({"error": {"code": "json_validate_failed", "failed_generation": "my credit balance"}}), Server),
        (400, json!({"error": {"message": "Bad role", "input": "the context length of my credit balance"}}), Rejected),
    ];
    for (status, body, kind) in cases {
        assert_eq!(refusal(status, &body, &[]).failure.kind, kind, "{body}");
    }
}

#[test]
fn the_end_of_a_limit_is_found_wherever_it_is_given() {
    let in_an_hour = jiff::Timestamp::now() + Duration::from_secs(3600);
    let (date, seconds) = (in_an_hour.to_string(), in_an_hour.as_second().to_string());
    let http_date = in_an_hour.strftime("%a, %d %b %Y %H:%M:%S GMT").to_string();
    let regain = format!("You will regain access on {} UTC.", in_an_hour.strftime("%Y-%m-%d at %H:%M"));
    let nothing = error("Slow down");
    let cases: [(Value, &[(&str, &str)]); 12] = [
        (error("Please try again in 1h."), &[("retry-after", "0")]),
        (nothing.clone(), &[("retry-after", "3600")]),
        (nothing.clone(), &[("retry-after-ms", "3600000"), ("retry-after", "1")]),
        (nothing.clone(), &[("retry-after", &http_date)]),
        (
            nothing.clone(),
            &[
                ("x-ratelimit-reset-requests", "1h0m0s"),
                ("x-ratelimit-remaining-requests", "0"),
                ("x-ratelimit-reset-tokens", "6ms"),
            ],
        ),
        (
            nothing.clone(),
            &[("anthropic-ratelimit-tokens-reset", &date), ("anthropic-ratelimit-tokens-remaining", "0")],
        ),
        (nothing.clone(), &[("anthropic-ratelimit-unified-reset", &seconds)]),
        (json!({"error": {"details": [{}, {"retryDelay": "3600s"}]}}), &[]),
        (json!({"error": {"type": "usage_limit_reached", "resets_at": in_an_hour.as_second()}}), &[]),
        (
            json!({"error": {"metadata": {"headers": {"X-RateLimit-Reset": in_an_hour.as_millisecond().to_string()}}}}),
            &[],
        ),
        (error("Please try again in 59m59.5s. Visit the docs."), &[]),
        (error(&regain), &[]),
    ];
    for (body, headers) in cases {
        let wait = refusal(429, &body, headers).usage_limit().unwrap_or_default();
        assert!((3400..=3601).contains(&wait.as_secs()), "{wait:?} for {body} {headers:?}");
    }
    for value in ["NaN", "-5", "1e400", "soon", ""] {
        assert_eq!(refusal(429, &nothing, &[("retry-after", value)]).usage_limit(), None, "{value}");
    }
    assert_eq!(refusal(503, &nothing, &[("retry-after", "60")]).usage_limit(), None);
}

#[tokio::test]
async fn each_model_has_its_address() {
    let vertex = "/v1/projects/p/locations";
    let cases = [
        (
            "bedrock/converse/a.b",
            ("AWS_DEFAULT_REGION", "eu-west-1"),
            "bedrock-runtime.eu-west-1.amazonaws.com/model/a.b/converse".to_owned(),
        ),
        (
            "bedrock/arn:aws:bedrock:eu-north-1:1:p/x",
            ("AWS_REGION", "us-east-1"),
            "bedrock-runtime.eu-north-1.amazonaws.com/model/arn%3Aaws%3Abedrock%3Aeu-north-1%3A1%3Ap%2Fx/converse"
                .to_owned(),
        ),
        (
            "gemini-3.5-flash",
            ("VERTEXAI_LOCATION", "eu"),
            format!(
                "aiplatform.eu.rep.googleapis.com{vertex}/eu/publishers/google/models/gemini-3.5-flash:generateContent"
            ),
        ),
        (
            "vertex_ai/claude-haiku-4-5@2025",
            ("VERTEXAI_LOCATION", "global"),
            format!(
                "aiplatform.googleapis.com{vertex}/global/publishers/anthropic/models/claude-haiku-4-5@2025:rawPredict"
            ),
        ),
        (
            "vertex_ai/meta/llama-4-maas",
            ("VERTEXAI_LOCATION", "us-east5"),
            format!("us-east5-aiplatform.googleapis.com{vertex}/us-east5/endpoints/openapi/chat/completions"),
        ),
        (
            "vertex_ai/mistral-small",
            ("VERTEXAI_LOCATION", "us"),
            format!("aiplatform.us.rep.googleapis.com{vertex}/us/publishers/mistralai/models/mistral-small:rawPredict"),
        ),
        (
            "vertex_ai/123",
            ("VERTEXAI_LOCATION", "global"),
            format!("aiplatform.googleapis.com{vertex}/global/endpoints/123:generateContent"),
        ),
        ("azure/our-codex", ("AZURE_API_BASE", "https://ours.example/"), "ours.example/openai/v1/responses".to_owned()),
        ("openai/responses/any", ("OTHER", ""), "api.openai.com/v1/responses".to_owned()),
    ];
    let http = reqwest::Client::new();
    for (written, variable, expected) in cases {
        let model = Model::parse(written).unwrap();
        let env =
            Environment([variable, ("VERTEXAI_PROJECT", "p")].map(|(name, value)| (name.into(), value.into())).into());
        let own = OwnEndpoint { api_key: Some("key"), ..OwnEndpoint::default() };
        let target =
            Target::resolve(&model, own, &env, &CloudAuth::new(crate::http::Clients::default())).await.unwrap();
        let unsent = target.post(&http, wire_of(&model, &Request::default()), false).unwrap().build().unwrap();
        assert_eq!(unsent.url().as_str(), format!("https://{expected}"));
    }
}
