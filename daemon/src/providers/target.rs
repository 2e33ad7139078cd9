//! Where a model's calls go, and with which key. Everything comes from the caller, never from the daemon's variables.

use genai::adapter::AdapterKind;
use genai::resolver::{AuthData, Endpoint};
use genai::{Headers, ModelIden, ServiceTarget};

use super::call::OwnEndpoint;
use super::cloud_auth::{self, CloudAuth};
use crate::model::{Failure, FailureKind, Model, Wire};
use crate::project::Environment;

const AZURE_API_VERSION: &str = "2025-02-01-preview";
/// Sent to a server of the user's own, which needs no key.
const NO_KEY: &str = "none";

pub(super) async fn resolve(
    model: &Model,
    own: OwnEndpoint<'_>,
    env: &Environment,
    cloud: &CloudAuth,
) -> Result<ServiceTarget, Failure> {
    let provider = model.provider;
    let key = own.api_key.map(|key| ("api_key", key)).or_else(|| env.first_of(provider.keys));
    let chosen_base = own.api_base.or_else(|| Some(env.first_of(provider.bases)?.1));
    let chosen_base = chosen_base.map(|base| base.trim_end_matches('/'));
    let target = |kind, base: &str, auth| ServiceTarget {
        endpoint: Endpoint::from_owned(format!("{base}/")),
        auth,
        // genai would take what stands before a `::` in the name, as in a fine-tuned model's, for its own prefix.
        model: ModelIden::new(kind, format!("binex::{}", model.name)),
    };
    let overridden = |url: String, headers: Vec<(&str, String)>| AuthData::RequestOverride {
        url,
        headers: Headers::from(headers.into_iter().map(|(name, value)| (name.to_owned(), value)).collect::<Vec<_>>()),
    };

    match provider.wire {
        Wire::Bedrock => {
            let (base, token) = cloud_auth::bedrock(chosen_base, key.map(|(_, key)| key), env)?;
            return Ok(target(AdapterKind::BedrockApi, &base, AuthData::Key(token)));
        }
        Wire::Vertex => {
            let (base, token) = cloud.vertex(chosen_base, key.map(|(_, key)| key), env).await?;
            return Ok(target(AdapterKind::Vertex, &base, AuthData::Key(token)));
        }
        _ => {}
    }
    let base = chosen_base.or(Some(provider.default_base).filter(|base| !base.is_empty())).ok_or_else(|| {
        Failure::new(FailureKind::Config, format!("no address is set; set {} or `config.api_base`", provider.bases[0]))
    })?;
    let may_be_open = chosen_base.is_some() || provider.is_local();
    let (key_name, key) = key.or(may_be_open.then_some(("", NO_KEY))).ok_or_else(|| {
        let name = provider.keys[0];
        Failure::new(FailureKind::Auth, format!("no API key is set; export {name}, or add it to the project's .env"))
    })?;
    let (auth, bearer) = (AuthData::Key(key.to_owned()), ("authorization", format!("Bearer {key}")));

    Ok(match provider.wire {
        Wire::Anthropic => {
            let base = format!("{}/v1", base.trim_end_matches("/messages").trim_end_matches("/v1"));
            let version = ("anthropic-version", "2023-06-01".to_owned());
            let with_token = || overridden(format!("{base}/messages"), vec![bearer, version]);
            target(AdapterKind::Anthropic, &base, if key_name == "ANTHROPIC_AUTH_TOKEN" { with_token() } else { auth })
        }
        Wire::Azure => {
            let url = match env.setting("AZURE_API_VERSION").unwrap_or(AZURE_API_VERSION) {
                "v1" | "preview" | "latest" => format!("{base}/openai/v1/chat/completions"),
                version => format!("{base}/openai/deployments/{}/chat/completions?api-version={version}", model.name),
            };
            let header = if key_name == "AZURE_AD_TOKEN" { bearer } else { ("api-key", key.to_owned()) };
            target(AdapterKind::OpenAI, base, overridden(url, vec![header]))
        }
        Wire::Gemini => target(AdapterKind::Gemini, &with_path(base, "v1beta"), auth),
        Wire::Ollama if key == NO_KEY => target(AdapterKind::Ollama, base, auth),
        Wire::Ollama => target(AdapterKind::Ollama, base, overridden(format!("{base}/api/chat"), vec![bearer])),
        _ if provider.name == "cohere_chat" => {
            target(AdapterKind::OpenAI, &with_path(base.trim_end_matches("/v2/chat"), "compatibility/v1"), auth)
        }
        _ => target(openai_dialect(model), base.trim_end_matches("/chat/completions"), auth),
    })
}

fn openai_dialect(model: &Model) -> AdapterKind {
    let is_responses_only = |name: &str| {
        let is_openais_own = Model::parse(name).is_some_and(|bare| bare.provider == model.provider);
        is_openais_own && name.split('-').any(|word| matches!(word, "codex" | "pro"))
    };
    match model.provider.name {
        "openai" if is_responses_only(&model.name) => AdapterKind::OpenAIResp,
        "groq" => AdapterKind::Groq,
        "mistral" => AdapterKind::Mistral,
        "deepseek" => AdapterKind::DeepSeek,
        "xai" => AdapterKind::Xai,
        _ => AdapterKind::OpenAI,
    }
}

/// Adds the usual path to an address that is only a host.
fn with_path(base: &str, path: &str) -> String {
    if base.matches('/').count() > 2 { base.to_owned() } else { format!("{base}/{path}") }
}
