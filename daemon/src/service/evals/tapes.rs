//! Gives a baseline the calls and steps of its programs, so that their code can run offline. This blocks.

use std::collections::HashSet;

use binex_proto::Result;

use crate::analysis::Digest;
use crate::model::{
    BaselineCall, BaselineStep, BaselineTape, Caller, Circumstances, Continuation, Exchange, Folders, Json, NodeIndex,
    Note, Payload, Question, RecordedCall, RunState,
};
use crate::runtime::RunReader;
use crate::store::Contents;

pub(super) fn add_tapes(digest: &mut Digest, state: &RunState, reader: &RunReader) -> Result<()> {
    for (node_digest, (index, node)) in digest.nodes.values_mut().zip(state.nodes.iter_enumerated()) {
        if node_digest.request.is_some() {
            node_digest.tape = tape_of(state, index, node.pass, reader)?;
        }
        for recording in &mut node_digest.earlier {
            recording.tape = tape_of(state, index, recording.pass, reader)?;
        }
    }
    Ok(())
}

/// `None` for a node whose whole output is played back, or that runs no program.
fn tape_of(state: &RunState, index: NodeIndex, pass: u32, reader: &RunReader) -> Result<Option<BaselineTape>> {
    let node = &state.nodes[index];
    let notes = || node.attempts.iter().filter(|attempt| attempt.pass == pass).flat_map(|attempt| &attempt.notes);
    // The calls behind a cached output are in the run that made it.
    if let Some(run) = notes().find_map(|note| if let Note::CachedFrom(run) = note { Some(*run) } else { None })
        && let Ok(origin) = reader.state(run)
        && let Some(original) = origin.node_named(&node.plan.id)
    {
        return tape_of(&origin, original, pass, reader);
    }
    let agent = &node.plan.agent;
    let always_runs = (agent.starts_with("local://") && &**agent != "local://echo") || &**agent == "shell://";
    let entries = node.tape_of_pass(pass);
    let has_calls = entries.iter().filter_map(|note| note.call()).any(|call| call.of_program().is_some());
    let has_unseen_calls = notes().filter_map(Note::call).any(|call| call.caller == Caller::Unseen);
    if !always_runs
        && (!has_calls || has_unseen_calls || agent.starts_with("llm://") || has_asked(state, index, reader))
    {
        return Ok(None);
    }
    // A step that is played back asks for nothing that it did within.
    let steps: HashSet<_> = entries.iter().filter_map(|note| Some(&note.step()?.finished.id)).collect();
    let mut tape = BaselineTape::default();
    for note in &entries {
        tape.keys.extend(note.call().and_then(|call| call.of_program()?.key_variable.clone()));
        if note.circumstances().is_some_and(|it| !it.tasks.iter().any(|task| steps.contains(task))) {
            add_entry(&mut tape, note, reader.store().contents())?;
        }
    }
    tape.keys.sort();
    tape.keys.dedup();
    Ok(Some(tape))
}

/// A person's answer was for one run. Played back to a graph, it would let every evaluation do what the question guards.
fn has_asked(state: &RunState, index: NodeIndex, reader: &RunReader) -> bool {
    let node = &state.nodes[index];
    if let Some(run) = node.reused_from
        && let Ok(origin) = reader.state(run)
        && let Some(original) = origin.node_named(&node.plan.id)
    {
        return has_asked(&origin, original, reader);
    }
    let is_interrupt = |question: &Question| matches!(question.continuation, Some(Continuation::GraphInterrupt(_)));
    state.questions.iter().any(|asked| asked.node == index && is_interrupt(&asked.question))
}

fn add_entry(tape: &mut BaselineTape, note: &Note, contents: &Contents) -> Result<()> {
    let Some(Circumstances { lane, days, times, folders, .. }) = note.circumstances().cloned() else { return Ok(()) };
    let portable =
        |payload: &Payload| contents.shown(payload).map(|json| folders.move_paths(json, &Folders::of_baseline()));
    if let Note::Step(step) = note {
        let (arguments, result) = (portable(&step.arguments)?, portable(&step.result)?);
        tape.steps.push(BaselineStep { name: step.name.to_string(), days, times, lane, arguments, result });
    } else if let Some(call) = note.call()
        && let Some(program) = call.of_program()
        && let Some(exchange @ Exchange { wire, status: Some(status), reply: Some(reply), .. }) = &call.exchange
    {
        // A replay may have changed the call. The reply belongs to what was sent, so only code that sends that gets it.
        let request = portable(&exchange.request)?;
        let model =
            if program.unchanged.is_some() { model_in(&request, call) } else { program.asked_model.to_string() };
        tape.calls.push(BaselineCall {
            wire: *wire,
            url: program.url.to_string(),
            model,
            days,
            times,
            lane,
            request,
            status: *status,
            reply: portable(reply)?,
            error: call.error.as_deref().map(String::from),
        });
    }
    Ok(())
}

/// The model's name as a program would write it. Gemini's is not in the request.
fn model_in(request: &Json, call: &RecordedCall) -> String {
    let body: serde_json::Value = serde_json::from_str(request.raw()).unwrap_or_default();
    body["model"].as_str().or(call.model.rsplit('/').next()).unwrap_or_default().to_owned()
}
