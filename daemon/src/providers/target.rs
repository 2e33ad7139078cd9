//! Where a model's calls go, on which wire and with which key. Everything comes from the caller, never from the daemon's
//! variables.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use reqwest::RequestBuilder;
use reqwest::header::{CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue};

use super::call::OwnEndpoint;
use super::cloud_auth::{self, CloudAuth};
use crate::model::{Failure, FailureKind, Model, Platform, Provider};
use crate::project::Environment;
use crate::wires::{Abilities, Api, Dialect, Request, Wire};

const AZURE_API_VERSION: &str = "2025-02-01-preview";
const ANTHROPIC_VERSION: &str = "2023-06-01";
/// Sent to a server of the user's own, which needs no key.
const NO_KEY: &str = "none";
/// What is escaped where a model's name is one segment of a path.
const SEGMENT: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');
const GOOGLE_SEGMENT: &AsciiSet = &SEGMENT.remove(b'@');

pub(super) struct Target {
    model: Model,
    /// Without a slash at its end.
    base: String,
    headers: Vec<(String, String)>,
    /// `None` for Azure's `v1` API, which has no versions, and for other providers.
    azure_version: Option<String>,
}

/// The address and the key that the user has set, on the node or else in the provider's variables.
struct Chosen<'a> {
    base: Option<&'a str>,
    key: Option<&'a str>,
    /// The variable that the key came from, which tells an API key from a bearer token.
    key_variable: Option<&'a str>,
}

/// The wire on which a model is first asked.
pub(crate) fn wire_of(model: &Model, request: &Request) -> Wire {
    match model.provider.platform {
        Platform::OpenAi | Platform::Azure if needs_responses(model, request) => Wire::Responses,
        Platform::OpenAi | Platform::Azure => Wire::Chat,
        Platform::Anthropic => Wire::Anthropic,
        Platform::Gemini => Wire::Gemini,
        Platform::Bedrock => Wire::Converse,
        Platform::Ollama => Wire::Ollama,
        Platform::Vertex if model.name.starts_with("claude") => Wire::Anthropic,
        // The open models there are written `maker/model`.
        Platform::Vertex if model.name.contains('/') || is_mistrals(model) => Wire::Chat,
        Platform::Vertex => Wire::Gemini,
    }
}

/// A name with a slash is that of another maker's model, or of one behind a router.
pub(super) fn has_both_apis(model: &Model) -> bool {
    matches!(model.provider.name, "openai" | "azure") && !model.name.contains('/') && !model.asks_for_responses
}

fn needs_responses(model: &Model, request: &Request) -> bool {
    if !has_both_apis(model) {
        return model.asks_for_responses;
    }
    let has_tools = !request.tools.is_empty();
    let effort = request.settings.get("reasoning_effort");
    match Abilities::of(&model.name).api {
        Api::Either => false,
        Api::ResponsesForToolsWithEffort => has_tools && effort.is_some_and(|effort| effort != "none"),
        // Chat Completions lacks the highest effort too.
        Api::ResponsesForTools => has_tools || effort.is_some_and(|effort| effort == "max"),
        Api::ResponsesOnly => true,
    }
}

fn is_mistrals(model: &Model) -> bool {
    let is_on_vertex = model.provider.platform == Platform::Vertex;
    model.provider.name == "mistral"
        || is_on_vertex && ["mistral", "codestral"].iter().any(|maker| model.name.starts_with(maker))
}

impl Target {
    pub(super) async fn resolve(
        model: &Model,
        own: OwnEndpoint<'_>,
        env: &Environment,
        cloud: &CloudAuth,
    ) -> Result<Self, Failure> {
        let provider = model.provider;
        let chosen = Chosen::of(provider, own, env);
        let (base, key) = match provider.platform {
            Platform::Bedrock => cloud_auth::bedrock(&model.name, chosen.base, chosen.key, env)?.into_parts(),
            Platform::Vertex => cloud.vertex(chosen.base, chosen.key, env).await?.into_parts(),
            Platform::OpenAi | Platform::Azure | Platform::Anthropic | Platform::Gemini | Platform::Ollama => {
                (tidy_base(provider, chosen.base_or_default(provider)?), chosen.key_or_none(provider)?.to_owned())
            }
        };
        let mut headers = key_headers(provider, chosen.key_variable, key);
        if let Some(extra) = own.extra_headers {
            headers.extend(extra.clone());
        }
        let azure_version = match env.setting("AZURE_API_VERSION").unwrap_or(AZURE_API_VERSION) {
            _ if provider.platform != Platform::Azure => None,
            "v1" | "preview" | "latest" => None,
            version => Some(version.to_owned()),
        };
        Ok(Self { model: model.clone(), base, headers, azure_version })
    }

    pub(super) fn base(&self) -> &str {
        &self.base
    }

    pub(super) fn dialect(&self) -> Dialect {
        if is_mistrals(&self.model) {
            Dialect::Mistral
        } else if self.model.provider.platform == Platform::Vertex {
            Dialect::Vertex
        } else if self.model.provider.name == "deepseek" {
            Dialect::DeepSeek
        } else {
            Dialect::Standard
        }
    }

    /// On Vertex AI, a version after `@` belongs in the address only.
    pub(super) fn model_in_body(&self) -> &str {
        match self.model.name.split_once('@') {
            Some((name, _)) if self.model.provider.platform == Platform::Vertex => name,
            Some(_) | None => &self.model.name,
        }
    }

    /// A request that lacks only its body.
    pub(super) fn post(&self, http: &reqwest::Client, wire: Wire, stream: bool) -> Result<RequestBuilder, Failure> {
        let mut headers = HeaderMap::new();
        headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
        // A later header takes the place of an earlier one, so the node's own win.
        for (name, value) in &self.headers {
            let (Ok(header), Ok(value)) = (HeaderName::try_from(name), HeaderValue::try_from(value.trim())) else {
                let message = format!("the header `{name}` cannot be sent; look for a line break in its key or value");
                return Err(Failure::new(FailureKind::Config, message));
            };
            headers.insert(header, value);
        }
        Ok(http.post(format!("{}/{}", self.base, self.path(wire, stream))).headers(headers))
    }

    fn path(&self, wire: Wire, stream: bool) -> String {
        let name = utf8_percent_encode(&self.model.name, SEGMENT);
        let api = if wire == Wire::Responses { "responses" } else { "chat/completions" };
        match self.model.provider.platform {
            Platform::OpenAi => api.to_owned(),
            Platform::Azure => match &self.azure_version {
                Some(version) if wire == Wire::Chat => format!("openai/deployments/{name}/{api}?api-version={version}"),
                Some(_) | None => format!("openai/v1/{api}"),
            },
            Platform::Anthropic => "v1/messages".to_owned(),
            Platform::Gemini | Platform::Vertex => self.google_path(wire, stream),
            Platform::Bedrock => format!("model/{name}/{}", if stream { "converse-stream" } else { "converse" }),
            Platform::Ollama => "api/chat".to_owned(),
        }
    }

    fn google_path(&self, wire: Wire, stream: bool) -> String {
        let model = &self.model;
        let name = utf8_percent_encode(model.name.trim_start_matches("models/"), GOOGLE_SEGMENT);
        let generate = if stream { "streamGenerateContent?alt=sse" } else { "generateContent" };
        let predict = if stream { "streamRawPredict" } else { "rawPredict" };
        if model.provider.platform == Platform::Gemini {
            format!("models/{name}:{generate}")
        } else if wire == Wire::Anthropic {
            format!("publishers/anthropic/models/{name}:{predict}")
        } else if model.name.contains('/') {
            "endpoints/openapi/chat/completions".to_owned()
        } else if is_mistrals(model) {
            format!("publishers/mistralai/models/{name}:{predict}")
        } else if model.name.bytes().all(|digit| digit.is_ascii_digit()) {
            // A tuned model goes by the number of its endpoint.
            format!("endpoints/{name}:{generate}")
        } else {
            format!("publishers/google/models/{name}:{generate}")
        }
    }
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

    fn base_or_default(&self, provider: &Provider) -> Result<&'a str, Failure> {
        if self.base.is_none() && provider.default_base.is_empty() {
            let message = format!("no address is set; set {} or `config.api_base`", provider.bases[0]);
            return Err(Failure::new(FailureKind::Config, message));
        }
        Ok(self.base.unwrap_or(provider.default_base))
    }

    fn key_or_none(&self, provider: &Provider) -> Result<&'a str, Failure> {
        let may_be_own_server = self.base.is_some() || provider.is_local();
        if self.key.is_none() && !may_be_own_server {
            let message = format!("no API key is set; export {}, or add it to the project's .env", provider.keys[0]);
            return Err(Failure::new(FailureKind::Auth, message));
        }
        Ok(self.key.unwrap_or(NO_KEY))
    }
}

/// People give an address with more or less of its path.
fn tidy_base(provider: &Provider, base: &str) -> String {
    match provider.platform {
        Platform::OpenAi if provider.name == "cohere_chat" => {
            with_path(base.trim_end_matches("/v2/chat"), "compatibility/v1")
        }
        Platform::OpenAi => base.trim_end_matches("/chat/completions").trim_end_matches("/responses").to_owned(),
        Platform::Azure => base.trim_end_matches("/openai/v1").to_owned(),
        Platform::Anthropic => base.trim_end_matches("/messages").trim_end_matches("/v1").to_owned(),
        Platform::Gemini => with_path(base, "v1beta"),
        Platform::Ollama => base.trim_end_matches("/api/chat").to_owned(),
        Platform::Bedrock | Platform::Vertex => base.to_owned(),
    }
}

/// Adds the usual path to an address that is only a host.
fn with_path(base: &str, path: &str) -> String {
    // Two slashes belong to `https://`.
    let has_path = base.matches('/').count() > 2;
    if has_path { base.to_owned() } else { format!("{base}/{path}") }
}

fn key_headers(provider: &Provider, key_variable: Option<&str>, key: String) -> Vec<(String, String)> {
    let is_token = matches!(key_variable, Some("ANTHROPIC_AUTH_TOKEN" | "AZURE_AD_TOKEN"));
    let own_header = match provider.platform {
        Platform::Ollama if key == NO_KEY => return Vec::new(),
        Platform::Anthropic if !is_token => Some("x-api-key"),
        Platform::Azure if !is_token => Some("api-key"),
        Platform::Gemini => Some("x-goog-api-key"),
        Platform::OpenAi
        | Platform::Anthropic
        | Platform::Azure
        | Platform::Bedrock
        | Platform::Vertex
        | Platform::Ollama => None,
    };
    let mut headers = vec![match own_header {
        Some(name) => (name.to_owned(), key),
        None => ("authorization".to_owned(), format!("Bearer {key}")),
    }];
    if provider.platform == Platform::Anthropic {
        headers.push(("anthropic-version".to_owned(), ANTHROPIC_VERSION.to_owned()));
    }
    headers
}
