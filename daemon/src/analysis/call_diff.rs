//! How the calls of one node differ between two runs.
//!
//! Calls that ask the same are paired first, so that parallel calls which ended in another order are no difference. The
//! others are paired in their order.

use std::collections::{HashMap, HashSet, VecDeque};

use binex_proto as api;

use super::calls::{reply_of, request_of, text_with_tools};
use crate::model::{Folders, NodeState, Note, RecordedCall, RunState, excerpt};
use crate::store::{Contents, Result};
use crate::wires::NormalForm;

const MAX_REPLY_CHARS: usize = 500;
/// Every call after the first that differs is likely to, and each comparison reads two whole conversations.
const MAX_REQUESTS_COMPARED: usize = 20;

struct Made<'a> {
    number: u32,
    call: &'a RecordedCall,
    request: blake3::Hash,
    reply: String,
}

/// Adds the calls to each step whose node is in both runs. This blocks.
pub(crate) fn add_calls(diff: &mut api::Diff, runs: [&RunState; 2], contents: &Contents) -> Result<()> {
    let [a, b] = runs.map(|run| HashMap::<_, _>::from_iter(run.nodes.iter().map(|node| (&node.plan.id, node))));
    // The one call of a model's node is told by the node's own prompt and output.
    let has_more_to_tell =
        |node: &NodeState| node.call_count > 1 || node.calls().any(|(_, call)| call.of_program().is_some());
    for step in &mut diff.steps {
        if let (Some(a), Some(b)) = (a.get(&step.task_id), b.get(&step.task_id))
            && [a, b].iter().all(|node| node.call_count > 0)
            && (has_more_to_tell(a) || has_more_to_tell(b))
        {
            step.calls = differing(made_by(a, contents)?, made_by(b, contents)?, contents)?;
        }
    }
    Ok(())
}

/// The calls that led to the node's last result.
fn made_by<'a>(node: &'a NodeState, contents: &Contents) -> Result<Vec<Made<'a>>> {
    let mut standing: HashSet<_> = node.tape_of_pass(node.pass).into_iter().filter_map(Note::id_on_tape).collect();
    if !node.has_completed() {
        standing.extend(node.calls().last().map(|(_, call)| call.id));
    }
    let mut made = Vec::new();
    for (number, (_, call)) in (1..).zip(node.calls()) {
        let was_made_up_for = call.error.is_some() && (number < node.call_count || node.has_completed());
        if standing.contains(&call.id)
            && !was_made_up_for
            && let Some(form) = form_of(call, contents)?
        {
            let reply = match &call.error {
                Some(error) => error.to_string(),
                None => reply_of(call, contents)?.map(|(_, reply)| text_with_tools(&reply.turn)).unwrap_or_default(),
            };
            made.push(Made { number, call, request: form.hash(), reply });
        }
    }
    Ok(made)
}

fn form_of(call: &RecordedCall, contents: &Contents) -> Result<Option<NormalForm>> {
    let Some((body, _)) = request_of(call, contents)? else { return Ok(None) };
    let circumstances = call.of_program().map(|program| program.circumstances.clone()).unwrap_or_default();
    let body = circumstances.folders.move_paths(body, &Folders::of_baseline());
    let loose = NormalForm::of(&call.model, &body).loose(&circumstances.days);
    Ok(Some(loose.without_clock_readings(&circumstances.times).without_streaming()))
}

fn differing(a: Vec<Made>, b: Vec<Made>, contents: &Contents) -> Result<Vec<api::CallDiff>> {
    let mut by_request = HashMap::<_, VecDeque<_>>::new();
    for made in &a {
        by_request.entry(made.request).or_default().push_back(made);
    }
    let mut pairs = Vec::new();
    for made in &b {
        let equals = by_request.entry(made.request).or_default();
        let with_same_reply = equals.iter().position(|other| other.reply == made.reply);
        pairs.push((equals.remove(with_same_reply.unwrap_or(0)), Some(made)));
    }
    let mut unpaired = Vec::from_iter(by_request.into_values().flatten());
    unpaired.sort_by_key(|made| std::cmp::Reverse(made.number));
    for (other, _) in pairs.iter_mut().filter(|(other, _)| other.is_none()) {
        *other = unpaired.pop();
    }
    pairs.extend(unpaired.into_iter().rev().map(|made| (Some(made), None)));

    let mut diffs = Vec::new();
    for (a, b) in pairs {
        let mut diff = describe(a, b);
        if let (Some(a), Some(b)) = (a, b)
            && diff.request_changed
            && diffs.len() < MAX_REQUESTS_COMPARED
            && let Some((old, new)) = form_of(a.call, contents)?.zip(form_of(b.call, contents)?)
        {
            diff.request_diff = Some(new.difference_from(&old));
        }
        if diff.request_changed || diff.reply_changed {
            diffs.push(diff);
        }
    }
    Ok(diffs)
}

fn describe(a: Option<&Made>, b: Option<&Made>) -> api::CallDiff {
    api::CallDiff {
        call_a: a.map(|made| made.number),
        call_b: b.map(|made| made.number),
        model_a: a.map(|made| made.call.model.to_string()),
        model_b: b.map(|made| made.call.model.to_string()),
        request_changed: a.map(|made| made.request) != b.map(|made| made.request),
        reply_changed: a.map(|made| &made.reply) != b.map(|made| &made.reply),
        request_diff: None,
        reply_a: a.map(|made| excerpt(&made.reply, MAX_REPLY_CHARS)),
        reply_b: b.map(|made| excerpt(&made.reply, MAX_REPLY_CHARS)),
    }
}
