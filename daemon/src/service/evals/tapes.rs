//! Gives a baseline the calls and steps of its programs, so that their code can run offline. This blocks.

use binex_proto::Result;

use crate::analysis::Digest;
use crate::model::{
    BaselineCall, BaselineStep, BaselineTape, Caller, Circumstances, Exchange, Folders, NodeState, Note, Payload,
    RunState,
};
use crate::runtime::RunReader;
use crate::store::Contents;

pub(super) fn add_tapes(digest: &mut Digest, state: &RunState, reader: &RunReader) -> Result<()> {
    for (node_digest, node) in digest.nodes.values_mut().zip(&state.nodes) {
        if node_digest.request.is_some() {
            node_digest.tape = tape_of(node, node.pass, reader)?;
        }
        for recording in &mut node_digest.earlier {
            recording.tape = tape_of(node, recording.pass, reader)?;
        }
    }
    Ok(())
}

/// `None` for a node whose whole output is played back, or that runs no program.
fn tape_of(node: &NodeState, pass: u32, reader: &RunReader) -> Result<Option<BaselineTape>> {
    let notes = || node.attempts.iter().filter(|attempt| attempt.pass == pass).flat_map(|attempt| &attempt.notes);
    // The calls behind a cached output are in the run that made it.
    if let Some(run) = notes().find_map(|note| if let Note::CachedFrom(run) = note { Some(*run) } else { None })
        && let Ok(origin) = reader.state(run)
        && let Some(original) = origin.node_named(&node.plan.id)
    {
        return tape_of(&origin.nodes[original], pass, reader);
    }
    let agent = &node.plan.agent;
    let always_runs = (agent.starts_with("local://") && &**agent != "local://echo") || &**agent == "shell://";
    let entries = node.tape_of_pass(pass);
    let has_calls = entries.iter().filter_map(|note| note.call()).any(|call| call.of_program().is_some());
    let has_unseen_calls = notes().filter_map(Note::call).any(|call| call.caller == Caller::Unseen);
    if !always_runs && (!has_calls || has_unseen_calls || agent.starts_with("llm://")) {
        return Ok(None);
    }
    let mut tape = BaselineTape::default();
    for note in entries {
        add_entry(&mut tape, note, reader.store().contents())?;
    }
    tape.keys.sort();
    tape.keys.dedup();
    Ok(Some(tape))
}

fn add_entry(tape: &mut BaselineTape, note: &Note, contents: &Contents) -> Result<()> {
    let Some(Circumstances { lane, days, folders, .. }) = note.circumstances().cloned() else { return Ok(()) };
    let portable =
        |payload: &Payload| contents.shown(payload).map(|json| folders.move_paths(json, &Folders::of_baseline()));
    if let Note::Step(step) = note {
        let (arguments, result) = (portable(&step.arguments)?, portable(&step.result)?);
        tape.steps.push(BaselineStep { name: step.name.to_string(), days, lane, arguments, result });
    } else if let Some(call) = note.call()
        && let Some(program) = call.of_program()
        && let Some(exchange @ Exchange { wire, status: Some(status), reply: Some(reply), .. }) = &call.exchange
    {
        tape.keys.extend(program.key_variable.clone());
        tape.calls.push(BaselineCall {
            wire: *wire,
            url: program.url.to_string(),
            model: program.asked_model.to_string(),
            days,
            lane,
            request: portable(program.own_request(exchange))?,
            status: *status,
            reply: portable(reply)?,
            error: call.error.as_deref().map(String::from),
        });
    }
    Ok(())
}
