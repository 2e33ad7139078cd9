//! The output of a `foreach`.

use serde::{Deserialize, Serialize};

use super::Json;

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Gathered {
    /// The results of the workers that completed.
    pub(crate) results: Vec<Json>,
    pub(crate) total: usize,
    pub(crate) succeeded: usize,
    /// The ids of the other workers.
    pub(crate) failed: Vec<String>,
    /// Every worker, in the order of the list.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) items: Option<Vec<GatheredItem>>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct GatheredItem {
    pub(crate) key: String,
    pub(crate) item: Option<Json>,
    pub(crate) status: String,
    pub(crate) result: Option<Json>,
    pub(crate) error: Option<String>,
}

impl Gathered {
    /// Where every worker has a result, `items` says every result a second time. Prompts and fingerprints do without it.
    pub(crate) fn without_repetition(content: &Json) -> Json {
        if content.raw().starts_with(r#"{"results":"#)
            && let Ok(gathered) = serde_json::from_str::<Self>(content.raw())
            && gathered.results.len() == gathered.total
        {
            return Json::of(&Self { items: None, ..gathered });
        }
        content.clone()
    }
}
