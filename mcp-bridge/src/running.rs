//! The tools that start, steer and stop runs.
//!
//! A tool that sets a run going then follows it: it waits, puts the run's questions to the person, and reports. A host
//! may repeat such a call to bring the person's answer (see `asking`). So each of these tools first checks for a
//! returned form, and then only goes on following the run, without starting anything again.

use binex_proto::{self as api, Error, ErrorKind, QuestionKind, Result, RunStatus, is_from_daemon};
use serde_json::{Value, json};
use tonic::Streaming;

use crate::arguments::{AnswerPrompt, CancelRun, EvalRun, ReplayNode, ResumeRun, RunWorkflow};
use crate::asking::{self, Answerer, Asked, FormOutcome, QuestionRef};
use crate::bridge::send;
use crate::call::{Call, PROGRESS_PERIOD, Reply};
use crate::reports;

const MAX_START_WARNINGS: usize = 10;
const MAX_WARNING_CHARS: usize = 300;

/// Which report a tool gives on the run that it followed.
enum ReportKind {
    Run,
    Replay,
}

pub(crate) async fn run_workflow(call: &Call, RunWorkflow { path, inputs, vars }: RunWorkflow) -> Result<Reply> {
    if let Some(form) = asking::submit_returned_form(call).await? {
        return follow_after_form(call, &form.run_id, form.outcome, ReportKind::Run).await;
    }
    let request = api::StartRunRequest { path, inputs, vars, ..start_request(call) };
    let started = send!(call.bridge, start_run(request))?;
    let mut reply = follow(call, &started.run.unwrap_or_default().run_id, ReportKind::Run).await?;
    if let Reply::Done(result) = &mut reply
        && let Value::Array(warnings) = &mut result["warnings"]
    {
        for warning in started.warnings.iter().take(MAX_START_WARNINGS) {
            warnings.push(Value::String(warning.message.chars().take(MAX_WARNING_CHARS).collect()));
        }
    }
    Ok(reply)
}

pub(crate) async fn replay_node(call: &Call, arguments: ReplayNode) -> Result<Reply> {
    if let Some(form) = asking::submit_returned_form(call).await? {
        return follow_after_form(call, &form.run_id, form.outcome, ReportKind::Replay).await;
    }
    let ReplayNode { run_id, node_id, model, prompt, call: number, reply, allow_drift, downstream } = arguments;
    let request = api::ReplayRequest {
        run: Some(call.bridge.run_ref(&run_id)),
        from: Some(node_id),
        only: !downstream,
        allow_drift,
        model: model.filter(|model| !model.trim().is_empty()),
        prompt,
        call: number.filter(|&number| number > 0),
        reply: reply.filter(|reply| !reply.is_empty()),
        start: Some(start_request(call)),
        ..Default::default()
    };
    let started = send!(call.bridge, replay(request))?;
    follow(call, &started.run.unwrap_or_default().run_id, ReportKind::Replay).await
}

pub(crate) async fn resume_run(call: &Call, ResumeRun { run_id }: ResumeRun) -> Result<Reply> {
    if let Some(form) = asking::submit_returned_form(call).await? {
        return follow_after_form(call, &form.run_id, form.outcome, ReportKind::Run).await;
    }
    let run = send!(call.bridge, get_run(call.bridge.run_ref(&run_id)))?;
    // Resuming an interrupted run may repeat a call that had taken effect, so the person decides, as for an approval.
    if run.status() == RunStatus::Interrupted && !call.bridge.options.allow_approvals {
        return Err(needs_a_person(format!(
            "Only a person can resume an interrupted run. They can run `binex resume {}` in a terminal.",
            run.run_id
        )));
    }
    let request = api::ResumeRequest {
        run: Some(call.bridge.run_ref(&run.run_id)),
        start: Some(start_request(call)),
        ..Default::default()
    };
    let started = send!(call.bridge, resume_run(request))?;
    follow(call, &started.run.unwrap_or_default().run_id, ReportKind::Run).await
}

pub(crate) async fn answer_prompt(call: &Call, arguments: AnswerPrompt) -> Result<Reply> {
    if let Some(form) = asking::submit_returned_form(call).await? {
        return follow_after_form(call, &form.run_id, form.outcome, ReportKind::Run).await;
    }
    let request = api::AnswerRequest {
        run: Some(call.bridge.run_ref(&arguments.run_id)),
        target: arguments.node_id.unwrap_or_default(),
        ..Default::default()
    };
    let api::OpenQuestion { run_id, question } = send!(call.bridge, find_question(request))?;
    let question = question.unwrap_or_default();
    // The model may not even reject, because a rejection too ends the node and lets what follows it run.
    let is_for_person = question.kind() == QuestionKind::Approval && !call.bridge.options.allow_approvals;
    if !is_for_person && let Some(text) = arguments.answer {
        let question = QuestionRef { run_id, question_id: question.id };
        asking::submit_answer(&call.bridge, &question, text, Answerer::Model).await?;
        return follow(call, &question.run_id, ReportKind::Run).await;
    }
    match asking::ask(call, &run_id, &question).await? {
        Asked::ByRepeat(request) => Ok(Reply::Ask(request)),
        Asked::DuringCall(outcome) => follow_after_form(call, &run_id, outcome, ReportKind::Run).await,
        Asked::CannotAsk if is_for_person => Err(needs_a_person(format!(
            "Only a person can decide an approval, and this host cannot ask them. They can run \
             `binex answer {run_id} {} yes` (or `no`) in a terminal.",
            question.id
        ))),
        Asked::CannotAsk => Err(Error::invalid("`answer` is needed, since this host cannot ask the person")),
    }
}

pub(crate) async fn cancel_run(call: &Call, CancelRun { run_id }: CancelRun) -> Result<Reply> {
    let run = call.bridge.daemon().await?.cancel_run(call.bridge.run_ref(&run_id)).await?.into_inner();
    report(call, &run.run_id, ReportKind::Run).await
}

pub(crate) async fn eval_run(call: &Call, EvalRun { suite_path }: EvalRun) -> Result<Reply> {
    let suite = api::SuiteRef { caller: Some(call.bridge.caller.clone()), path: suite_path };
    let request = api::EvalRequest { suite: Some(suite), detached: true, ..Default::default() };
    let mut events = send!(call.bridge, run_eval(request))?;
    let Ok(Some(mut latest)) = events.message().await else { return Err(evaluation_lost()) };
    loop {
        // Progress is sent after each event, and after each period in which none came.
        let wait = tokio::time::timeout(PROGRESS_PERIOD, next_eval_event(&mut events));
        let Some(waited) = call.before_deadline(wait).await else { break };
        if let Ok(event) = waited {
            latest = event?;
        }
        if let Some(result) = latest.result {
            return Ok(reports::evaluation(result).into_reply());
        }
        call.send_progress(latest.done, latest.total, format!("{} of {} cases", latest.done, latest.total)).await;
    }
    Ok(Reply::Done(json!({
        "eval_id": latest.eval_id,
        "status": "running",
        "done": latest.done,
        "total": latest.total,
        "next": "It goes on. Call eval_run again with the same suite_path to join it.",
    })))
}

async fn next_eval_event(events: &mut Streaming<api::EvalEvent>) -> Result<api::EvalEvent> {
    match events.message().await {
        Ok(Some(event)) => Ok(event),
        Err(status) if is_from_daemon(&status) => Err(status.into()),
        Ok(None) | Err(_) => Err(evaluation_lost()),
    }
}

fn evaluation_lost() -> Error {
    Error::unavailable("binexd stopped during the evaluation").with_hint("call eval_run to start it anew")
}

/// A request that can be sent again after a lost connection, and still start only one run.
fn start_request(call: &Call) -> api::StartRunRequest {
    let api::Caller { cwd, env } = call.bridge.caller.clone();
    api::StartRunRequest {
        cwd,
        env,
        idempotency_key: Some(uuid::Uuid::new_v4().to_string()),
        client: Some("mcp, in advance".into()),
        ..Default::default()
    }
}

/// Waits for a run and puts its questions to the person. It reports once the run has ended, a question stays
/// unanswered, or the call's time runs out.
async fn follow(call: &Call, run_id: &str, kind: ReportKind) -> Result<Reply> {
    while let Some(waited) = call.before_deadline(call.wait_for_run(run_id)).await {
        let run = waited?;
        if run.status() != RunStatus::Waiting {
            break;
        }
        let Some(question) = run.questions.first() else { break };
        match asking::ask(call, run_id, question).await? {
            Asked::ByRepeat(request) => return Ok(Reply::Ask(request)),
            Asked::DuringCall(FormOutcome::Answered) => {}
            Asked::DuringCall(FormOutcome::Unanswered) | Asked::CannotAsk => break,
        }
    }
    report(call, run_id, kind).await
}

/// A person who has left a form unanswered is not asked again in the same call.
async fn follow_after_form(call: &Call, run_id: &str, outcome: FormOutcome, kind: ReportKind) -> Result<Reply> {
    match outcome {
        FormOutcome::Answered => follow(call, run_id, kind).await,
        FormOutcome::Unanswered => report(call, run_id, kind).await,
    }
}

async fn report(call: &Call, run_id: &str, kind: ReportKind) -> Result<Reply> {
    let report = match kind {
        ReportKind::Run => reports::run(&call.bridge, run_id).await?,
        ReportKind::Replay => reports::replay(&call.bridge, run_id).await?,
    };
    Ok(report.into_reply())
}

/// The error for a step that the model may not take. `message` says how the person can take it.
fn needs_a_person(message: String) -> Error {
    Error::new(ErrorKind::Unsupported, message).with_hint("then call get_run_status with wait_seconds")
}
