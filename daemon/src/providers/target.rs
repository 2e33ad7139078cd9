//! Where a model's calls go, and with which key. Everything comes from the caller, never from the daemon's variables.

use genai::adapter::AdapterKind;
use genai::resolver::{AuthData, Endpoint};
use genai::{Headers, ModelIden, ServiceTarget};

use super::call::OwnEndpoint;
use super::cloud_auth::{self, CloudAccess, CloudAuth};
use crate::model::{Failure, FailureKind, Model, Provider, Wire};
use crate::project::Environment;

const AZURE_API_VERSION: &str = "2025-02-01-preview";
/// Sent to a server of the user's own, which needs no key.
const NO_KEY: &str = "none";

/// The address and the key that the user has set, on the node or else in the provider's variables.
struct Chosen<'a> {
    base: Option<&'a str>,
    key: Option<&'a str>,
    /// The variable that the key came from, which tells an API key from a bearer token.
    key_variable: Option<&'a str>,
}

/// The address and the key to use, with the provider's defaults filled in.
struct Access<'a> {
    base: &'a str,
    key: &'a str,
    key_variable: Option<&'a str>,
}

/// How genai is to reach a model.
struct Route {
    protocol: AdapterKind,
    base: String,
    auth: AuthData,
}

pub(super) async fn resolve(
    model: &Model,
    own: OwnEndpoint<'_>,
    env: &Environment,
    cloud: &CloudAuth,
) -> Result<ServiceTarget, Failure> {
    let provider = model.provider;
    let chosen = Chosen::of(provider, own, env);
    let route = match provider.wire {
        Wire::OpenAi => openai_route(model, chosen.with_defaults(provider)?),
        Wire::Anthropic => anthropic_route(chosen.with_defaults(provider)?),
        Wire::Azure => azure_route(model, chosen.with_defaults(provider)?, env),
        Wire::Gemini => gemini_route(chosen.with_defaults(provider)?),
        Wire::Ollama => ollama_route(chosen.with_defaults(provider)?),
        Wire::Bedrock => cloud_route(AdapterKind::BedrockApi, cloud_auth::bedrock(chosen.base, chosen.key, env)?),
        Wire::Vertex => cloud_route(AdapterKind::Vertex, cloud.vertex(chosen.base, chosen.key, env).await?),
    };
    Ok(ServiceTarget {
        endpoint: Endpoint::from_owned(format!("{}/", route.base)),
        auth: route.auth,
        // genai takes what stands before a `::` for a prefix of its own, and cuts it off. With this prefix, a name that
        // has a `::`, as a fine-tuned model's does, stays whole.
        model: ModelIden::new(route.protocol, format!("binex::{}", model.name)),
    })
}

impl<'a> Chosen<'a> {
    fn of(provider: &Provider, own: OwnEndpoint<'a>, env: &'a Environment) -> Self {
        let mut chosen = Self { base: own.api_base, key: own.api_key, key_variable: None };
        if chosen.key.is_none()
            && let Some((variable, key)) = env.first_of(provider.keys)
        {
            chosen.key = Some(key);
            chosen.key_variable = Some(variable);
        }
        if chosen.base.is_none()
            && let Some((_, base)) = env.first_of(provider.bases)
        {
            chosen.base = Some(base);
        }
        chosen.base = chosen.base.map(|base| base.trim_end_matches('/'));
        chosen
    }

    fn with_defaults(self, provider: &Provider) -> Result<Access<'a>, Failure> {
        if self.base.is_none() && provider.default_base.is_empty() {
            let message = format!("no address is set; set {} or `config.api_base`", provider.bases[0]);
            return Err(Failure::new(FailureKind::Config, message));
        }
        let may_be_own_server = self.base.is_some() || provider.is_local();
        if self.key.is_none() && !may_be_own_server {
            let message = format!("no API key is set; export {}, or add it to the project's .env", provider.keys[0]);
            return Err(Failure::new(FailureKind::Auth, message));
        }
        Ok(Access {
            base: self.base.unwrap_or(provider.default_base),
            key: self.key.unwrap_or(NO_KEY),
            key_variable: self.key_variable,
        })
    }
}

impl Access<'_> {
    /// Has genai send the key in the protocol's usual way.
    fn usual_auth(&self) -> AuthData {
        AuthData::Key(self.key.to_owned())
    }

    fn bearer_header(&self) -> (&'static str, String) {
        ("authorization", format!("Bearer {}", self.key))
    }
}

fn openai_route(model: &Model, access: Access) -> Route {
    let auth = access.usual_auth();
    if model.provider.name == "cohere_chat" {
        let base = with_path(access.base.trim_end_matches("/v2/chat"), "compatibility/v1");
        return Route { protocol: AdapterKind::OpenAI, base, auth };
    }
    Route { protocol: openai_dialect(model), base: access.base.trim_end_matches("/chat/completions").to_owned(), auth }
}

fn anthropic_route(access: Access) -> Route {
    let base = format!("{}/v1", access.base.trim_end_matches("/messages").trim_end_matches("/v1"));
    let auth = if access.key_variable == Some("ANTHROPIC_AUTH_TOKEN") {
        let headers = Headers::from([access.bearer_header(), ("anthropic-version", "2023-06-01".to_owned())]);
        AuthData::RequestOverride { url: format!("{base}/messages"), headers }
    } else {
        access.usual_auth()
    };
    Route { protocol: AdapterKind::Anthropic, base, auth }
}

fn azure_route(model: &Model, access: Access, env: &Environment) -> Route {
    let base = access.base.to_owned();
    let url = match env.setting("AZURE_API_VERSION").unwrap_or(AZURE_API_VERSION) {
        "v1" | "preview" | "latest" => format!("{base}/openai/v1/chat/completions"),
        version => format!("{base}/openai/deployments/{}/chat/completions?api-version={version}", model.name),
    };
    let is_token = access.key_variable == Some("AZURE_AD_TOKEN");
    let header = if is_token { access.bearer_header() } else { ("api-key", access.key.to_owned()) };
    let auth = AuthData::RequestOverride { url, headers: Headers::from([header]) };
    Route { protocol: AdapterKind::OpenAI, base, auth }
}

fn gemini_route(access: Access) -> Route {
    Route { protocol: AdapterKind::Gemini, base: with_path(access.base, "v1beta"), auth: access.usual_auth() }
}

fn ollama_route(access: Access) -> Route {
    let base = access.base.to_owned();
    let auth = if access.key == NO_KEY {
        access.usual_auth()
    } else {
        AuthData::RequestOverride { url: format!("{base}/api/chat"), headers: Headers::from([access.bearer_header()]) }
    };
    Route { protocol: AdapterKind::Ollama, base, auth }
}

fn cloud_route(protocol: AdapterKind, access: CloudAccess) -> Route {
    Route { protocol, base: access.base, auth: AuthData::Key(access.token) }
}

fn openai_dialect(model: &Model) -> AdapterKind {
    match model.provider.name {
        "openai" if needs_responses_api(model) => AdapterKind::OpenAIResp,
        "groq" => AdapterKind::Groq,
        "mistral" => AdapterKind::Mistral,
        "deepseek" => AdapterKind::DeepSeek,
        "xai" => AdapterKind::Xai,
        _ => AdapterKind::OpenAI,
    }
}

/// OpenAI's own `codex` and `pro` models have no chat completions. Another maker's model behind `openai/` does.
fn needs_responses_api(model: &Model) -> bool {
    let is_openais_own = Model::parse(&model.name).is_some_and(|bare| bare.provider == model.provider);
    is_openais_own && model.name.split('-').any(|word| matches!(word, "codex" | "pro"))
}

/// Adds the usual path to an address that is only a host.
fn with_path(base: &str, path: &str) -> String {
    // Two slashes belong to `https://`.
    let has_path = base.matches('/').count() > 2;
    if has_path { base.to_owned() } else { format!("{base}/{path}") }
}
