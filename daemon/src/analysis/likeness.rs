//! How alike a run is to its baseline. This is the likeness of its least alike node, so that no number of unchanged
//! nodes can make up for one whose output has gone wrong.

use indexmap::IndexMap;

use super::similarity::compare_contents;
use super::{Digest, NodeDigest};
use crate::model::Json;

const SPLITTER: &str = "internal://foreach";
const GATHERER: &str = "internal://foreach-aggregator";

pub(crate) struct Likeness {
    pub(crate) ratio: f64,
    /// The least alike node, unless all are unchanged.
    pub(crate) node: Option<String>,
}

type Nodes = IndexMap<String, NodeDigest>;

pub(crate) fn likeness(baseline: &Digest, run: &Digest) -> Likeness {
    of_nodes(&baseline.nodes, &run.nodes)
}

fn of_nodes(baseline: &Nodes, run: &Nodes) -> Likeness {
    let mut least = Likeness { ratio: 1.0, node: None };
    for id in run.keys().chain(baseline.keys().filter(|id| !run.contains_key(*id))) {
        let ratio = match (baseline.get(id), run.get(id)) {
            (Some(old), Some(new)) => {
                // A nested run that is played back has no nodes, and neither has one in the first baselines.
                if !old.inner.is_empty() && !new.inner.is_empty() {
                    let inside = of_nodes(&old.inner, &new.inner);
                    if inside.ratio < least.ratio {
                        least = Likeness { node: inside.node.map(|inner| format!("{id}/{inner}")), ..inside };
                    }
                }
                of_node(old, new)
            }
            // A worker is named after its item, so a reworded item renames it. The gathered results hold its output.
            _ if is_worker(id, baseline) || is_worker(id, run) => continue,
            _ => 0.0,
        };
        if ratio < least.ratio {
            least = Likeness { ratio: ((ratio * 1e4).round() / 1e4).min(0.9999), node: Some(id.clone()) };
        }
    }
    least
}

fn is_worker(id: &str, run: &Nodes) -> bool {
    let parent = id.rsplit_once("::").and_then(|(parent, _)| run.get(parent));
    parent.is_some_and(|parent| parent.agent == SPLITTER)
}

fn of_node(old: &NodeDigest, new: &NodeDigest) -> f64 {
    // A model's question names the tool that it wants to call.
    let wants_another_tool = new.agent.starts_with("llm://") && old.question != new.question;
    if old.status != new.status || wants_another_tool {
        return 0.0;
    }
    match (compared_content(old), compared_content(new)) {
        (None, None) => 1.0,
        (Some(old), Some(new)) => compare_contents(&old, &new),
        (None, Some(_)) | (Some(_), None) => 0.0,
    }
}

/// The counts and keys beside a fan-out's results would only water a change down.
fn compared_content(node: &NodeDigest) -> Option<Json> {
    let content = node.content()?;
    if node.agent == GATHERER
        && let Ok(gathered) = serde_json::from_str::<serde_json::Value>(content.raw())
    {
        return Some(Json::of(&gathered["results"]));
    }
    Some(content)
}
