//! The two ends of a `foreach`: the step that splits the list, and the one that gathers the workers' results.

use std::collections::HashSet;

use async_trait::async_trait;
use serde::{Deserialize, Serialize};

use super::{Adapter, Call, Reply};
use crate::model::{Failure, FailureKind, Json, Output, python_hash};
use crate::workflow::{Agent, FanOut};

const MAX_KEY_CHARS: usize = 40;

#[derive(Serialize, Deserialize)]
struct Gathered {
    results: Vec<Json>,
    total: usize,
    succeeded: usize,
    failed: Vec<String>,
}

pub(super) struct Splitter;

#[async_trait]
impl Adapter for Splitter {
    async fn execute(&self, call: &Call) -> Result<Reply, Failure> {
        let fan_out = call.node().fan_out.as_ref().expect("only `foreach` nodes are split");
        // A source that was skipped has no items.
        let Some(list) = call.regular_and_fed().0.iter().find(|artifact| artifact.producer == fan_out.source) else {
            return Ok(Reply::Outputs(Vec::new()));
        };
        let (source, refused) = (call.producer_of(list), |problem| Failure::new(FailureKind::Rejected, problem));
        let items = match call.scope.workflow.nodes[fan_out.source].agent {
            Agent::Gather => serde_json::from_str::<Gathered>(list.content.raw()).ok().map(|gathered| gathered.results),
            _ => list.content.structured().and_then(|(json, _)| serde_json::from_str(json.raw()).ok()),
        };
        let items: Vec<Json> = items.ok_or_else(|| {
            refused(format!(
                "`foreach` needs a JSON array, and `{source}` gave: {}",
                call.scope.quote(&list.content.text())
            ))
        })?;
        if items.len() > fan_out.max_items {
            return Err(refused(format!(
                "`{source}` gave {} items, and `max_items` is {}; raise it",
                items.len(),
                fan_out.max_items
            )));
        }
        let mut taken = HashSet::from(["aggregate".to_owned()]);
        let outputs = items.into_iter().enumerate().map(|(index, item)| {
            let mut key = key_of(&item, fan_out);
            while !taken.insert(key.clone()) {
                key = format!("{key}-{index}");
            }
            Output { metadata: Some(Json::of(&key)), ..Output::new("foreach_item", item) }
        });
        Ok(Reply::Outputs(outputs.collect()))
    }
}

fn key_of(item: &Json, fan_out: &FanOut) -> String {
    let plain = |character: char| if character.is_alphanumeric() || character == '_' { character } else { '-' };
    let named = fan_out.item_key.as_ref().and_then(|path| path.reach(item));
    let named = named.map(|key| key.text().chars().take(MAX_KEY_CHARS).map(plain).collect::<String>());
    named
        .filter(|key| !key.is_empty())
        .unwrap_or_else(|| python_hash(&serde_json::from_str(item.raw()).unwrap_or_default())[..12].to_owned())
}

pub(super) struct Gatherer;

#[async_trait]
impl Adapter for Gatherer {
    async fn execute(&self, call: &Call) -> Result<Reply, Failure> {
        let results: Vec<_> = call.regular_and_fed().0.iter().map(|artifact| artifact.content.clone()).collect();
        let (succeeded, failed) = (results.len(), call.context.failed_workers.clone());
        let gathered = Gathered { results, total: succeeded + failed.len(), succeeded, failed };
        Ok(Reply::Outputs(vec![Output::new("result", Json::of(&gathered))]))
    }
}
