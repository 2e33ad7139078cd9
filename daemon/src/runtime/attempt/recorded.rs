//! An offline evaluation: a baseline's replies stand in for models and remote agents, and all else really runs. A program
//! gets the baseline's replies from the recorder.

use super::parts::{Attempt, Outcome, Performer, recording_of};
use crate::adapters::{Call, store_attachments};
use crate::blocking::blocking;
use crate::model::{BaselineTape, Failure, FailureKind, Json, Question, QuestionKind, Request};
use crate::secrets::{marker, markers_in};
use crate::workflow::{Access, Agent};

pub(super) async fn play_back(attempt: &Attempt, call: &Call) -> Result<Outcome, Failure> {
    if attempt.spec().workspace == Some(Access::Write)
        && let Some(reader) = attempt.context.scope.offline_workspace_user()
    {
        let message = format!(
            "a baseline does not hold the files that it wrote, which `{}` may read; run the suite online",
            reader.id
        );
        return Err(Failure::new(FailureKind::Config, message));
    }
    let id = &call.request.id;
    let recording = recording_of(&attempt.context, &attempt.job)
        .ok_or_else(|| stale(&format!("the baseline has no reply for `{id}`")))?;
    let changed = request_today(attempt, call).await.changes_from(&recording.request);
    if !changed.is_empty() {
        return Err(stale(&format!("the request of `{id}` has changed, in its {}", changed.join(" and its "))));
    }

    let host = &call.host;
    let outputs = store_attachments(recording.outputs.clone(), &*host.content).await?;
    let Some(question) = &recording.question else { return Ok(Outcome::Outputs(outputs)) };
    let mut context = Vec::new();
    for output in outputs {
        context.push((host.hide(&output.kind), host.content.keep(output.content).await?));
    }
    Ok(Outcome::Ask(Question { kind: QuestionKind::Approval, text: host.hide(question), context, continuation: None }))
}

/// All that a program which really runs offline may be answered. `None` if its calls go to their providers, which is so in
/// any other run, and where the baseline is from before calls were recorded.
pub(super) fn baseline_tape(attempt: &Attempt) -> Option<BaselineTape> {
    if !attempt.context.scope.options.mode.is_play_back() || !attempt.spec().agent.is_program() {
        return None;
    }
    match recording_of(&attempt.context, &attempt.job) {
        Some(recording) => recording.tape.clone(),
        None => Some(BaselineTape::default()),
    }
}

async fn request_today(attempt: &Attempt, call: &Call) -> Request {
    let context = attempt.context.clone();
    let spec = attempt.job.spec;
    let definition = blocking(move || context.scope.definition_of(&context.scope.workflow.nodes[spec])).await;
    Request::new(&definition, call.request.received().map(|artifact| (artifact.kind.as_str(), &artifact.content)))
}

fn stale(why: &str) -> Failure {
    Failure::new(FailureKind::Config, format!("{why}; run the suite online, and bless it"))
}

/// An offline evaluation loads its workflow with a marker for each secret that is not set. A handler that really runs
/// must not be given one.
pub(super) fn refuse_unset_secrets(attempt: &Attempt, call: &Call) -> Result<(), Failure> {
    let agent = &attempt.spec().agent;
    let is_offline_program = attempt.context.scope.options.mode.is_play_back() && agent.is_program();
    if !is_offline_program || matches!(attempt.performer(), Performer::Recording) {
        return Ok(());
    }
    let config = if let Agent::Python(python) = agent { Some(&python.config) } else { None };
    let given = Json::of(&(&call.request.system_prompt, &call.request.inputs, config));
    for (_, name) in markers_in(given.raw()) {
        if call.host.resources.env.setting(name) == Some(&marker(name)) {
            return Err(Failure::new(FailureKind::Config, format!("it runs offline too, and needs {name}; set it")));
        }
    }
    Ok(())
}
