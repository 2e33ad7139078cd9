//! The two ends of a `foreach`: the step that splits the list, and the one that gathers the workers' results.

use std::collections::HashSet;

use async_trait::async_trait;
use binex_proto::name_of;

use super::{Adapter, Call, Reply};
use crate::engine::WorkerEnd;
use crate::model::{
    EndStatus, Failure, FailureKind, Gathered, GatheredItem, Json, Output, Picked, Subject, excerpt, python_hash,
};
use crate::workflow::{Agent, FanOut, OnItemFailure};

const MAX_KEY_CHARS: usize = 40;
/// How much of a worker's error its item repeats.
const MAX_ERROR_CHARS: usize = 500;

pub(super) struct Splitter;

#[async_trait]
impl Adapter for Splitter {
    async fn execute(&self, call: &Call) -> Result<Reply, Failure> {
        let fan_out = call.node().fan_out().expect("only `foreach` nodes are split");
        let source = &call.scope.workflow.nodes[fan_out.source];
        let refused = |problem| Failure::new(FailureKind::Input, problem);
        if call.context.empty_sources.contains(&fan_out.source) {
            return Err(refused(format!("`foreach` needs a JSON array, and `{}` gave no output", source.id)));
        }
        // A source that was skipped has no items.
        let Some(list) = call.regular_and_fed().0.iter().find(|artifact| artifact.producer == fan_out.source) else {
            return Ok(Reply::Outputs(Vec::new()));
        };
        let items: Option<Vec<Json>> = match (&source.agent, list.content.pick(Json::is_list)) {
            (Agent::Gather, _) => serde_json::from_str::<Gathered>(list.content.raw()).ok().map(|all| all.results),
            (_, Picked::One { json, .. }) => serde_json::from_str(json.raw()).ok(),
            (_, Picked::NoneFits(_)) => None,
            (_, Picked::Several(count)) => {
                return Err(refused(format!(
                    "`foreach` needs one JSON array, and the text of `{}` holds {count}; give it an `output_schema`",
                    source.id
                )));
            }
        };
        let Some(items) = items else {
            let given = call.scope.quote(&list.content.text());
            return Err(refused(format!("`foreach` needs a JSON array, and `{}` gave: {given}", source.id)));
        };
        if items.len() > fan_out.max_items {
            let (count, most) = (items.len(), fan_out.max_items);
            return Err(refused(format!("`{}` gave {count} items, and `max_items` is {most}; raise it", source.id)));
        }
        let mut taken = HashSet::from(["aggregate".to_owned()]);
        let outputs = items.into_iter().enumerate().map(|(index, item)| {
            let mut key = key_of(&item, fan_out, call);
            while !taken.insert(key.clone()) {
                key = format!("{key}-{index}");
            }
            Output { metadata: Some(Json::of(&key)), ..Output::new("foreach_item", item) }
        });
        Ok(Reply::Outputs(outputs.collect()))
    }
}

fn key_of(item: &Json, fan_out: &FanOut, call: &Call) -> String {
    let plain = |character: char| if character.is_alphanumeric() || character == '_' { character } else { '-' };
    let named = fan_out.item_key.as_ref().and_then(|path| path.value_in(&Subject::Content(item.clone())).ok()?);
    match named.as_ref().map(Json::text) {
        // A key becomes part of an id, which is shown everywhere.
        Some(key) if !key.is_empty() && *call.scope.secrets.hide(&key) == *key => {
            key.chars().take(MAX_KEY_CHARS).map(plain).collect()
        }
        _ => python_hash(&serde_json::from_str(item.raw()).unwrap_or_default())[..12].to_owned(),
    }
}

pub(super) struct Gatherer;

#[async_trait]
impl Adapter for Gatherer {
    async fn execute(&self, call: &Call) -> Result<Reply, Failure> {
        let workers = &call.context.workers;
        let results: Vec<_> = call.regular_and_fed().0.iter().map(|artifact| artifact.content.clone()).collect();
        let (mut items, mut remaining) = (Vec::with_capacity(workers.len()), results.iter());
        for worker in workers {
            items.push(GatheredItem {
                key: worker.key.clone(),
                item: Some(call.host.fetch(worker.item.clone()).await?),
                status: name_of(worker.status),
                result: if worker.has_result { remaining.next().cloned() } else { None },
                error: worker.error.as_ref().map(|error| excerpt(&error.without_markers(), MAX_ERROR_CHARS)),
            });
        }
        let failed: Vec<_> = workers.iter().filter(|worker| has_failed(worker)).collect();
        let gathered = Gathered {
            results,
            total: workers.len(),
            succeeded: workers.iter().filter(|worker| worker.status == EndStatus::Completed).count(),
            failed: failed.iter().map(|worker| worker.id.clone()).collect(),
            items: Some(items),
        };
        let outputs = vec![Output::new("result", Json::of(&gathered))];
        let Some(first) = failed.first() else { return Ok(Reply::Outputs(outputs)) };

        let summary = format!("{} of {} items failed", failed.len(), workers.len());
        if failed.iter().any(|worker| worker.was_stopped_by_run_budget) {
            let failure = Failure::new(FailureKind::Budget, format!("{summary}, since the run's budget is spent"));
            return Ok(Reply::Refused(outputs, failure));
        }
        let fan_out = call.node().splitter().and_then(|splitter| call.scope.workflow.nodes[splitter].fan_out());
        let on_failure = fan_out.map(|fan_out| fan_out.on_failure);
        if on_failure == Some(OnItemFailure::Continue) && failed.len() < workers.len() {
            call.host.warn(&format!("{summary}, and the run went on without them"));
            return Ok(Reply::Outputs(outputs));
        }
        let error = excerpt(first.error.as_deref().unwrap_or("it was cancelled"), MAX_ERROR_CHARS);
        Ok(Reply::Refused(outputs, Failure::new(FailureKind::Items, format!("{summary}; `{}`: {error}", first.id))))
    }
}

/// A worker whose nested run skipped its last nodes has no result, and has not failed either.
fn has_failed(worker: &WorkerEnd) -> bool {
    worker.was_stopped_by_run_budget || !matches!(worker.status, EndStatus::Completed | EndStatus::Skipped)
}
