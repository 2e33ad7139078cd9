//! The providers of models, their environment variables, and how a model is written. The names are LiteLLM's.

use serde::{Deserialize, Serialize};

/// The judge for a run that has no model of its own.
pub(crate) const DEFAULT_JUDGE: &str = "openai/gpt-5.4-mini";

/// A service or a local server that runs models.
#[derive(Debug, PartialEq)]
pub(crate) struct Provider {
    pub(crate) name: &'static str,
    pub(crate) platform: Platform,
    /// The variables that may hold the API key, in order of preference.
    pub(crate) keys: &'static [&'static str],
    /// The variables that may hold the base URL, in order of preference.
    pub(crate) bases: &'static [&'static str],
    /// The base URL when no variable gives one. Empty if the provider has no single address.
    pub(crate) default_base: &'static str,
    /// The provider's name in the price table. Empty if the table cannot know its prices.
    pub(crate) price_list: &'static str,
}

/// The kind of API that a provider has, which decides its addresses and how it takes a key.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Platform {
    OpenAi,
    Anthropic,
    Gemini,
    Azure,
    Bedrock,
    Vertex,
    Ollama,
}

/// One row of `PROVIDERS`.
const fn provider(
    name: &'static str,
    platform: Platform,
    keys: &'static [&'static str],
    bases: &'static [&'static str],
    default_base: &'static str,
    price_list: &'static str,
) -> Provider {
    Provider { name, platform, keys, bases, default_base, price_list }
}

#[rustfmt::skip]
static PROVIDERS: &[Provider] = &[
    provider("openai", Platform::OpenAi, &["OPENAI_API_KEY"], &["OPENAI_BASE_URL", "OPENAI_API_BASE"], "https://api.openai.com/v1", "openai"),
    provider("anthropic", Platform::Anthropic, &["ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"], &["ANTHROPIC_API_BASE", "ANTHROPIC_BASE_URL"], "https://api.anthropic.com", "anthropic"),
    provider("gemini", Platform::Gemini, &["GEMINI_API_KEY", "GOOGLE_API_KEY"], &["GEMINI_API_BASE"], "https://generativelanguage.googleapis.com/v1beta", "google"),
    provider("azure", Platform::Azure, &["AZURE_API_KEY", "AZURE_OPENAI_API_KEY", "AZURE_AD_TOKEN"], &["AZURE_API_BASE"], "", "azure"),
    provider("bedrock", Platform::Bedrock, &["AWS_BEARER_TOKEN_BEDROCK"], &["AWS_BEDROCK_RUNTIME_ENDPOINT"], "", "aws"),
    provider("vertex_ai", Platform::Vertex, &[], &["VERTEXAI_API_BASE"], "", "google"),
    provider("ollama", Platform::Ollama, &["OLLAMA_API_KEY"], &["OLLAMA_API_BASE"], "http://localhost:11434", ""),
    provider("ollama_chat", Platform::Ollama, &["OLLAMA_API_KEY"], &["OLLAMA_API_BASE"], "http://localhost:11434", ""),
    provider("openrouter", Platform::OpenAi, &["OPENROUTER_API_KEY", "OR_API_KEY"], &["OPENROUTER_API_BASE"], "https://openrouter.ai/api/v1", "openrouter"),
    provider("groq", Platform::OpenAi, &["GROQ_API_KEY"], &["GROQ_API_BASE"], "https://api.groq.com/openai/v1", "groq"),
    provider("mistral", Platform::OpenAi, &["MISTRAL_API_KEY"], &["MISTRAL_API_BASE"], "https://api.mistral.ai/v1", "mistral"),
    provider("deepseek", Platform::OpenAi, &["DEEPSEEK_API_KEY"], &["DEEPSEEK_API_BASE"], "https://api.deepseek.com/beta", "deepseek"),
    provider("xai", Platform::OpenAi, &["XAI_API_KEY"], &["XAI_API_BASE"], "https://api.x.ai/v1", "x-ai"),
    provider("together_ai", Platform::OpenAi, &["TOGETHER_API_KEY", "TOGETHERAI_API_KEY", "TOGETHER_AI_API_KEY"], &["TOGETHER_AI_API_BASE"], "https://api.together.ai/v1", "together"),
    provider("fireworks_ai", Platform::OpenAi, &["FIREWORKS_API_KEY", "FIREWORKS_AI_API_KEY"], &["FIREWORKS_API_BASE"], "https://api.fireworks.ai/inference/v1", "fireworks"),
    provider("cerebras", Platform::OpenAi, &["CEREBRAS_API_KEY"], &["CEREBRAS_API_BASE"], "https://api.cerebras.ai/v1", "cerebras"),
    provider("perplexity", Platform::OpenAi, &["PERPLEXITYAI_API_KEY", "PERPLEXITY_API_KEY"], &["PERPLEXITY_API_BASE"], "https://api.perplexity.ai", "perplexity"),
    provider("cohere_chat", Platform::OpenAi, &["COHERE_API_KEY", "CO_API_KEY"], &["COHERE_API_BASE"], "https://api.cohere.ai", "cohere"),
    provider("hosted_vllm", Platform::OpenAi, &["HOSTED_VLLM_API_KEY"], &["HOSTED_VLLM_API_BASE"], "", ""),
    provider("lm_studio", Platform::OpenAi, &["LM_STUDIO_API_KEY"], &["LM_STUDIO_API_BASE"], "", ""),
];

/// For model names that have no `provider/` before them: each provider, with the prefixes of its models' names.
const BARE_NAME_PREFIXES: &[(&str, &[&str])] = &[
    ("openai", &["gpt-", "chatgpt-", "codex-", "ft:gpt-", "o1", "o3", "o4"]),
    ("anthropic", &["claude-"]),
    ("vertex_ai", &["gemini-"]),
    ("cohere_chat", &["command"]),
];

impl Provider {
    pub(crate) fn names() -> impl Iterator<Item = &'static str> {
        PROVIDERS.iter().map(|provider| provider.name)
    }

    /// The variables of every provider.
    pub(crate) fn all_variables() -> impl Iterator<Item = &'static str> {
        PROVIDERS.iter().flat_map(Self::variables)
    }

    /// Whether this is the name of any provider's variable, be it for a key, an address or a region.
    pub(crate) fn is_variable(name: &str) -> bool {
        Self::all_variables().any(|variable| variable == name)
    }

    pub(crate) fn all() -> impl Iterator<Item = &'static Self> {
        PROVIDERS.iter()
    }

    pub(crate) fn named(name: &str) -> Option<&'static Self> {
        PROVIDERS.iter().find(|provider| provider.name == name)
    }

    /// Every variable that decides where a call goes, and as whom.
    pub(crate) fn variables(&self) -> impl Iterator<Item = &'static str> {
        let others: &[&str] = match self.platform {
            Platform::Azure => &["AZURE_API_VERSION"],
            Platform::Bedrock => &[
                "AWS_ACCESS_KEY_ID",
                "AWS_SECRET_ACCESS_KEY",
                "AWS_SESSION_TOKEN",
                "AWS_REGION_NAME",
                "AWS_REGION",
                "AWS_DEFAULT_REGION",
            ],
            Platform::Vertex => {
                &["VERTEXAI_CREDENTIALS", "GOOGLE_APPLICATION_CREDENTIALS", "VERTEXAI_PROJECT", "VERTEXAI_LOCATION"]
            }
            Platform::OpenAi | Platform::Anthropic | Platform::Gemini | Platform::Ollama => &[],
        };
        self.keys.iter().chain(self.bases).chain(others).copied()
    }

    /// A name may begin with the API to use, as in `converse/NAME`. The route is empty if it does not.
    fn split_route<'a>(&self, name: &'a str) -> (&'a str, &'a str) {
        match (self.platform, name.split_once('/')) {
            (Platform::OpenAi | Platform::Azure, Some(parts @ ("responses", _)))
            | (Platform::Bedrock, Some(parts @ ("converse" | "invoke", _)))
            | (Platform::Vertex, Some(parts @ ("gemini", _))) => parts,
            _ => ("", name),
        }
    }

    /// Whether the provider serves from the user's own machine, where nothing is billed.
    pub(crate) fn is_local(&self) -> bool {
        self.platform == Platform::Ollama || self.name == "lm_studio"
    }
}

/// A model and its provider. It is serialised as it was written, such as `openai/gpt-5.4-mini`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub(crate) struct Model {
    pub(crate) written: String,
    pub(crate) provider: &'static Provider,
    /// The name by which the provider knows the model.
    pub(crate) name: String,
    /// Whether it is written `responses/NAME`, for OpenAI's Responses API.
    pub(crate) asks_for_responses: bool,
}

impl Model {
    /// Reads `provider/name`, or a bare name that only one provider uses.
    pub(crate) fn parse(written: &str) -> Option<Self> {
        let (provider, name) = match written.split_once('/') {
            Some(parts) => parts,
            None => (provider_of_bare_name(written)?, written),
        };
        let provider = Provider::named(provider)?;
        let (route, name) = provider.split_route(name);
        if name.is_empty() {
            return None;
        }
        let name = if provider.name == "fireworks_ai" { fireworks_name(name) } else { name.to_owned() };
        Some(Self { written: written.to_owned(), provider, name, asks_for_responses: route == "responses" })
    }

    /// Why `parse` gives nothing for a text.
    pub(crate) fn why_unknown(written: &str) -> String {
        match Self::unknown_provider_in(written) {
            Some(provider) => format!("unknown provider `{provider}`"),
            None => format!("cannot tell which provider serves `{written}`"),
        }
    }

    /// For a text that `parse` refuses: the provider that it names, if it has the form `provider/name`.
    pub(crate) fn unknown_provider_in(written: &str) -> Option<&str> {
        let (provider, name) = written.split_once('/')?;
        if name.is_empty() { None } else { Some(provider) }
    }
}

/// Fireworks knows its own models only by their paths.
fn fireworks_name(name: &str) -> String {
    if name.starts_with("accounts/") || name.contains('#') {
        name.to_owned()
    } else if name.starts_with("models/") || name.starts_with("routers/") {
        format!("accounts/fireworks/{name}")
    } else if name.ends_with("-fast") {
        format!("accounts/fireworks/routers/{name}")
    } else {
        format!("accounts/fireworks/models/{name}")
    }
}

fn provider_of_bare_name(name: &str) -> Option<&'static str> {
    for (provider, prefixes) in BARE_NAME_PREFIXES {
        if prefixes.iter().any(|prefix| name.starts_with(prefix)) {
            return Some(provider);
        }
    }
    None
}

impl TryFrom<String> for Model {
    type Error = String;

    fn try_from(written: String) -> Result<Self, String> {
        Self::parse(&written).ok_or_else(|| Self::why_unknown(&written))
    }
}

impl From<Model> for String {
    fn from(model: Model) -> Self {
        model.written
    }
}
