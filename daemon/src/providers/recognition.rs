//! Which provider another program's call goes to, for its price and its cap.

use reqwest::Url;

use crate::model::{Model, Provider};
use crate::project::Environment;
use crate::wires::Wire;

/// The ends of the hosts of providers that have one for each account or region.
const HOST_ENDINGS: [(&str, &str); 5] = [
    (".openai.azure.com", "azure"),
    (".cognitiveservices.azure.com", "azure"),
    (".services.ai.azure.com", "azure"),
    ("aiplatform.googleapis.com", "vertex_ai"),
    (".together.xyz", "together_ai"),
];

/// A server that is not known counts as the provider whose wire it speaks, as a node's `api_base` does.
pub(crate) fn model_at(url: &Url, wire: Wire, name: &str, env: &Environment) -> Model {
    let of_wire = match wire {
        Wire::Chat | Wire::Responses => "openai",
        Wire::Anthropic => "anthropic",
        Wire::Gemini => "gemini",
        Wire::Converse => "bedrock",
        Wire::Ollama => "ollama",
    };
    let usual = Provider::named(of_wire).expect("each wire has its provider");
    let host = url.host_str().unwrap_or_default();
    let by_ending = HOST_ENDINGS.iter().find(|(ending, _)| host.ends_with(ending));
    let provider = match by_ending.and_then(|(_, name)| Provider::named(name)) {
        Some(provider) => provider,
        None => std::iter::once(usual).chain(Provider::all()).find(|it| serves(it, url, env)).unwrap_or(usual),
    };
    Model { written: format!("{}/{name}", provider.name), provider, name: name.to_owned(), asks_for_responses: false }
}

fn serves(provider: &Provider, url: &Url, env: &Environment) -> bool {
    let bases = provider.bases.iter().filter_map(|variable| env.setting(variable)).chain([provider.default_base]);
    let mut with_host = bases.filter(|base| base.contains(url.host_str().unwrap_or_default()));
    with_host.any(|base| Url::parse(base).is_ok_and(|base| base.origin() == url.origin()))
}
