//! The providers of models, their environment variables, and how a model is written. The names are LiteLLM's.

use serde::{Deserialize, Serialize};

/// A service or a local server that runs models.
#[derive(Debug, PartialEq)]
pub(crate) struct Provider {
    pub(crate) name: &'static str,
    pub(crate) wire: Wire,
    /// The variables that may hold the API key, in order of preference.
    pub(crate) keys: &'static [&'static str],
    /// The variables that may hold the base URL, in order of preference.
    pub(crate) bases: &'static [&'static str],
    /// The base URL when no variable gives one. Empty if the provider has no single address.
    pub(crate) default_base: &'static str,
    /// The provider's name in the price table. Empty if the table cannot know its prices.
    pub(crate) price_list: &'static str,
}

/// The HTTP API that a provider speaks.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Wire {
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
    wire: Wire,
    keys: &'static [&'static str],
    bases: &'static [&'static str],
    default_base: &'static str,
    price_list: &'static str,
) -> Provider {
    Provider { name, wire, keys, bases, default_base, price_list }
}

#[rustfmt::skip]
static PROVIDERS: &[Provider] = &[
    provider("openai", Wire::OpenAi, &["OPENAI_API_KEY"], &["OPENAI_BASE_URL", "OPENAI_API_BASE"], "https://api.openai.com/v1", "openai"),
    provider("anthropic", Wire::Anthropic, &["ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"], &["ANTHROPIC_API_BASE", "ANTHROPIC_BASE_URL"], "https://api.anthropic.com", "anthropic"),
    provider("gemini", Wire::Gemini, &["GEMINI_API_KEY", "GOOGLE_API_KEY"], &["GEMINI_API_BASE"], "https://generativelanguage.googleapis.com/v1beta", "google"),
    provider("azure", Wire::Azure, &["AZURE_API_KEY", "AZURE_OPENAI_API_KEY", "AZURE_AD_TOKEN"], &["AZURE_API_BASE"], "", "azure"),
    provider("bedrock", Wire::Bedrock, &["AWS_BEARER_TOKEN_BEDROCK"], &["AWS_BEDROCK_RUNTIME_ENDPOINT"], "", "aws"),
    provider("vertex_ai", Wire::Vertex, &[], &["VERTEXAI_API_BASE"], "", "google"),
    provider("ollama", Wire::Ollama, &["OLLAMA_API_KEY"], &["OLLAMA_API_BASE"], "http://localhost:11434", ""),
    provider("ollama_chat", Wire::Ollama, &["OLLAMA_API_KEY"], &["OLLAMA_API_BASE"], "http://localhost:11434", ""),
    provider("openrouter", Wire::OpenAi, &["OPENROUTER_API_KEY", "OR_API_KEY"], &["OPENROUTER_API_BASE"], "https://openrouter.ai/api/v1", "openrouter"),
    provider("groq", Wire::OpenAi, &["GROQ_API_KEY"], &["GROQ_API_BASE"], "https://api.groq.com/openai/v1", "groq"),
    provider("mistral", Wire::OpenAi, &["MISTRAL_API_KEY"], &["MISTRAL_API_BASE"], "https://api.mistral.ai/v1", "mistral"),
    provider("deepseek", Wire::OpenAi, &["DEEPSEEK_API_KEY"], &["DEEPSEEK_API_BASE"], "https://api.deepseek.com/beta", "deepseek"),
    provider("xai", Wire::OpenAi, &["XAI_API_KEY"], &["XAI_API_BASE"], "https://api.x.ai/v1", "x-ai"),
    provider("together_ai", Wire::OpenAi, &["TOGETHER_API_KEY", "TOGETHERAI_API_KEY", "TOGETHER_AI_API_KEY"], &["TOGETHER_AI_API_BASE"], "https://api.together.ai/v1", "together"),
    provider("fireworks_ai", Wire::OpenAi, &["FIREWORKS_API_KEY", "FIREWORKS_AI_API_KEY"], &["FIREWORKS_API_BASE"], "https://api.fireworks.ai/inference/v1", "fireworks"),
    provider("cerebras", Wire::OpenAi, &["CEREBRAS_API_KEY"], &["CEREBRAS_API_BASE"], "https://api.cerebras.ai/v1", "cerebras"),
    provider("perplexity", Wire::OpenAi, &["PERPLEXITYAI_API_KEY", "PERPLEXITY_API_KEY"], &["PERPLEXITY_API_BASE"], "https://api.perplexity.ai", "perplexity"),
    provider("cohere_chat", Wire::OpenAi, &["COHERE_API_KEY", "CO_API_KEY"], &["COHERE_API_BASE"], "https://api.cohere.ai", "cohere"),
    provider("hosted_vllm", Wire::OpenAi, &["HOSTED_VLLM_API_KEY"], &["HOSTED_VLLM_API_BASE"], "", ""),
    provider("lm_studio", Wire::OpenAi, &["LM_STUDIO_API_KEY"], &["LM_STUDIO_API_BASE"], "", ""),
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

    fn named(name: &str) -> Option<&'static Self> {
        PROVIDERS.iter().find(|provider| provider.name == name)
    }

    /// Every variable that decides where a call goes, and as whom.
    pub(crate) fn variables(&self) -> impl Iterator<Item = &'static str> {
        let others: &[&str] = match self.wire {
            Wire::Azure => &["AZURE_API_VERSION"],
            Wire::Bedrock => {
                &["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN", "AWS_REGION_NAME", "AWS_REGION"]
            }
            Wire::Vertex => {
                &["VERTEXAI_CREDENTIALS", "GOOGLE_APPLICATION_CREDENTIALS", "VERTEXAI_PROJECT", "VERTEXAI_LOCATION"]
            }
            Wire::OpenAi | Wire::Anthropic | Wire::Gemini | Wire::Ollama => &[],
        };
        self.keys.iter().chain(self.bases).chain(others).copied()
    }

    /// Whether the provider serves from the user's own machine, where nothing is billed.
    pub(crate) fn is_local(&self) -> bool {
        self.wire == Wire::Ollama || self.name == "lm_studio"
    }
}

/// A model and its provider. It is serialised as it was written, such as `openai/gpt-4o-mini`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub(crate) struct Model {
    pub(crate) written: String,
    pub(crate) provider: &'static Provider,
    /// The name by which the provider knows the model.
    pub(crate) name: String,
}

impl Model {
    /// Reads `provider/name`, or a bare name that only one provider uses.
    pub(crate) fn parse(written: &str) -> Option<Self> {
        let (provider, name) = match written.split_once('/') {
            Some(parts) => parts,
            None => (provider_of_bare_name(written)?, written),
        };
        if name.is_empty() {
            return None;
        }
        Some(Self { written: written.to_owned(), provider: Provider::named(provider)?, name: name.to_owned() })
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
