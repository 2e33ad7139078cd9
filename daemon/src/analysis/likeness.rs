//! How alike a run is to its baseline. This is the likeness of its least alike node, so that no number of unchanged
//! nodes can make up for one whose output has gone wrong.

use super::digest::{Digest, NodeDigest, NodeDigests, ids_in_either};
use super::json_similarity::compare_contents;
use super::ratio::{below_one, four_decimals};
use crate::model::Json;

const SPLITTER_AGENT: &str = "internal://foreach";
const GATHERER_AGENT: &str = "internal://foreach-aggregator";

pub(crate) struct Likeness {
    pub(crate) ratio: f64,
    /// The least alike node, unless all are unchanged. A node of a nested run is named `outer/inner`.
    pub(crate) node: Option<String>,
}

pub(crate) fn likeness(baseline: &Digest, run: &Digest) -> Likeness {
    least_alike(&baseline.nodes, &run.nodes)
}

fn least_alike(baseline: &NodeDigests, run: &NodeDigests) -> Likeness {
    let mut least = Likeness { ratio: 1.0, node: None };
    for id in ids_in_either(run, baseline) {
        let ratio = if let Some(old) = baseline.get(id)
            && let Some(new) = run.get(id)
        {
            if let Some(nested) = least_alike_nested(id, old, new)
                && nested.ratio < least.ratio
            {
                least = nested;
            }
            compare_nodes(old, new)
        } else if is_worker(id, baseline) || is_worker(id, run) {
            // A worker is named after its item, so a reworded item renames it. The gathered results hold its output.
            continue;
        } else {
            0.0
        };
        if ratio < least.ratio {
            least = Likeness { ratio: below_one(four_decimals(ratio)), node: Some(id.clone()) };
        }
    }
    least
}

/// Compares the nested runs of a `workflow://` node, if both sides have their nodes. A nested run that is played back
/// has none, and neither has one in a baseline of format 0.
fn least_alike_nested(id: &str, old: &NodeDigest, new: &NodeDigest) -> Option<Likeness> {
    if old.inner.is_empty() || new.inner.is_empty() {
        return None;
    }
    let Likeness { ratio, node } = least_alike(&old.inner, &new.inner);
    Some(Likeness { ratio, node: node.map(|inner| format!("{id}/{inner}")) })
}

fn is_worker(id: &str, run: &NodeDigests) -> bool {
    let Some((splitter, _item)) = id.rsplit_once("::") else { return false };
    run.get(splitter).is_some_and(|node| node.agent == SPLITTER_AGENT)
}

fn compare_nodes(old: &NodeDigest, new: &NodeDigest) -> f64 {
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

/// Of a gatherer only the results are compared, since the counts and keys beside them would make a change look smaller.
fn compared_content(node: &NodeDigest) -> Option<Json> {
    let content = node.content()?;
    if node.agent == GATHERER_AGENT
        && let Ok(gathered) = serde_json::from_str::<serde_json::Value>(content.raw())
    {
        return Some(Json::of(&gathered["results"]));
    }
    Some(content)
}
