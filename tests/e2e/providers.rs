//! Each provider's address, key and wire. The providers themselves are out of a test's reach.

use serde_json::json;

use crate::harness::{Mock, Reply, Runnable, Seen, World};

fn in_its_own_wire(request: &Seen) -> Reply {
    Reply::json(match request.path.split('?').next().unwrap().rsplit(['/', ':']).next().unwrap() {
        "token" => json!({"access_token": "ya29.token", "expires_in": 3600}),
        "messages" => json!({"content": [{"type": "text", "text": "ok"}], "stop_reason": "end_turn"}),
        "generateContent" => json!({"candidates": [{"content": {"parts": [{"text": "ok"}]}, "finishReason": "STOP"}]}),
        "converse" => json!({"output": {"message": {"content": [{"text": "ok"}]}}, "stopReason": "end_turn"}),
        "chat" => json!({"message": {"content": "ok"}, "done": true, "done_reason": "stop"}),
        "responses" => {
            let message = json!({"type": "message", "content": [{"type": "output_text", "text": "ok"}]});
            json!({"id": "r", "status": "completed", "model": "m", "output": [message]})
        }
        _ => return Reply::chat(request, "ok", "stop"),
    })
}

#[test]
fn every_provider_is_reached_by_its_litellm_names() {
    let (chat, bearer) = ("/chat/completions", "authorization");
    // The model, the variables for its base and key, and the path and header that the call must use.
    let cases = [
        ("gpt-4o", "OPENAI_API_BASE", "OPENAI_API_KEY", chat, bearer),
        ("openai/gpt-5-codex", "OPENAI_BASE_URL", "OPENAI_API_KEY", "/responses", bearer),
        ("claude-haiku-4-5", "ANTHROPIC_API_BASE", "ANTHROPIC_API_KEY", "/v1/messages", "x-api-key"),
        ("anthropic/m", "ANTHROPIC_BASE_URL", "ANTHROPIC_AUTH_TOKEN", "/v1/messages", bearer),
        ("gemini/m", "GEMINI_API_BASE", "GOOGLE_API_KEY", "/v1beta/models/m:generateContent", "x-goog-api-key"),
        ("azure/d", "AZURE_API_BASE", "AZURE_API_KEY", "/openai/deployments/d/chat/completions", "api-key"),
        ("azure/d", "AZURE_API_BASE", "AZURE_AD_TOKEN", "/openai/deployments/d/chat/completions", bearer),
        (
            "bedrock/a.m-v1:0",
            "AWS_BEDROCK_RUNTIME_ENDPOINT",
            "AWS_BEARER_TOKEN_BEDROCK",
            "/model/a.m-v1%3A0/converse",
            bearer,
        ),
        ("ollama/m:8b", "OLLAMA_API_BASE", "OLLAMA_API_KEY", "/api/chat", bearer),
        ("ollama_chat/m", "OLLAMA_API_BASE", "OLLAMA_API_KEY", "/api/chat", bearer),
        ("openrouter/google/m:free", "OPENROUTER_API_BASE", "OR_API_KEY", chat, bearer),
        ("groq/m", "GROQ_API_BASE", "GROQ_API_KEY", chat, bearer),
        ("mistral/m", "MISTRAL_API_BASE", "MISTRAL_API_KEY", chat, bearer),
        ("deepseek/m", "DEEPSEEK_API_BASE", "DEEPSEEK_API_KEY", chat, bearer),
        ("xai/m", "XAI_API_BASE", "XAI_API_KEY", chat, bearer),
        ("together_ai/org/m", "TOGETHER_AI_API_BASE", "TOGETHERAI_API_KEY", chat, bearer),
        ("fireworks_ai/accounts/a/models/m", "FIREWORKS_API_BASE", "FIREWORKS_AI_API_KEY", chat, bearer),
        ("cerebras/m", "CEREBRAS_API_BASE", "CEREBRAS_API_KEY", chat, bearer),
        ("perplexity/m", "PERPLEXITY_API_BASE", "PERPLEXITYAI_API_KEY", chat, bearer),
        ("cohere_chat/m", "COHERE_API_BASE", "CO_API_KEY", "/compatibility/v1/chat/completions", bearer),
        ("hosted_vllm/m", "HOSTED_VLLM_API_BASE", "HOSTED_VLLM_API_KEY", chat, bearer),
        ("lm_studio/m", "LM_STUDIO_API_BASE", "LM_STUDIO_API_KEY", chat, bearer),
    ];
    let (server, world) = (Mock::new(in_its_own_wire), World::with("nodes:\n  a: {agent: 'llm://${user.model}'}"));
    for (model, base, key, path, header) in cases {
        let mut command = world.command(&format!("run w.yaml --json --var model={model}"));
        assert_eq!(command.env(base, &server.url).env(key, "the-key").outcome().exits(0).json()["output"]["a"], "ok");
        let seen = server.seen().pop().unwrap();
        assert_eq!(seen.path.split('?').next(), Some(path), "{model}");
        assert_eq!(seen.header(header).trim_start_matches("Bearer "), "the-key", "{model}");
        let name = model.split_once('/').map_or(model, |(_, name)| name);
        assert!(seen.body.get("model").is_none_or(|sent| sent == name), "{model} was sent as {}", seen.body["model"]);
    }
}

#[test]
fn cloud_credentials_are_turned_into_tokens() {
    let server = Mock::new(in_its_own_wire);
    let world =
        World::with("nodes:\n  v: {agent: llm://gemini-2.5-flash}\n  b: {agent: llm://bedrock/m, depends_on: v}");
    let key = world.program("openssl").args(["genpkey", "-algorithm", "RSA"]).outcome().exits(0).stdout;
    let account = json!({"project_id": "p", "private_key": key, "client_email": "a@p", "token_uri": format!("{}/token", server.url)});
    let mut command = world.command("run w.yaml");
    command.env("VERTEXAI_CREDENTIALS", account.to_string()).env("VERTEXAI_API_BASE", &server.url);
    command.env("AWS_ACCESS_KEY_ID", "AKIDEXAMPLE").env("AWS_SECRET_ACCESS_KEY", "not-a-real-secret");
    command.env("AWS_BEDROCK_RUNTIME_ENDPOINT", &server.url).outcome().exits(0);
    let seen = server.seen();
    assert_eq!(
        seen[1].path,
        "/v1/projects/p/locations/us-central1/publishers/google/models/gemini-2.5-flash:generateContent"
    );
    assert_eq!(seen[1].header("authorization"), "Bearer ya29.token");
    assert!(seen[2].header("authorization").starts_with("Bearer bedrock-api-key-"));
}

#[test]
fn a_cut_stream_fails_on_every_wire() {
    let server = Mock::new(|request| match request.path.as_str() {
        "/api/chat" if request.body["stream"] == true => {
            Reply::body("application/x-ndjson", "{\"message\": {\"content\": \"half\"}, \"done\": false}\n")
        }
        "/v1/messages" if request.body["stream"] == true => Reply::body(
            "text/event-stream",
            "event: content_block_delta\ndata: {\"index\": 0, \"delta\": {\"type\": \"text_delta\", \"text\": \"half\"}}\n\n",
        ),
        path if path.contains("streamGenerateContent") => Reply::body(
            "text/event-stream",
            "data: {\"candidates\": [{\"content\": {\"parts\": [{\"text\": \"half\"}]}}]}\n\n",
        ),
        _ => in_its_own_wire(request),
    });
    for model in ["ollama/m", "anthropic/m", "gemini/m"] {
        let world =
            World::with(&format!("nodes:\n  a: {{agent: llm://{model}, config: {{api_base: '{}'}}}}", server.url));
        let run = world.binex("run w.yaml --stream --json").exits(0).says("asking again without streaming").json();
        assert_eq!(run["output"]["a"], "ok", "{model}");
    }
}

#[test]
fn a_key_does_not_follow_a_redirect() {
    let elsewhere = Mock::model("ok");
    let target = format!("{}/v1/messages", elsewhere.url);
    let server = Mock::new(move |_| Reply::error(307, "moved").header("location", &target));
    let config = format!("{{api_base: '{}', api_key: sk-private}}", server.url);
    World::with(&format!("nodes:\n  a: {{agent: llm://anthropic/m, config: {config}}}"))
        .binex("run w.yaml")
        .exits(1)
        .says("307");
    assert!(elsewhere.seen().is_empty());
}

#[test]
fn an_azure_deployment_is_priced_by_the_model_behind_it() {
    let server = Mock::new(|request| {
        let mut request = request.clone();
        request.body["model"] = "gpt-4o-mini".into();
        Reply::chat(&request, "ok", "stop")
    });
    let world =
        World::with(&format!("nodes:\n  a: {{agent: llm://azure/ours, config: {{api_base: '{}'}}}}", server.url));
    for flag in ["--stream", "--no-stream"] {
        assert_eq!(world.json(&format!("run w.yaml {flag}"))["total_cost"], 0.00021);
    }
}
