//! The tools that start, steer and stop runs.

use std::time::Duration;

use binex_proto::{self as api, Error, ErrorKind, QuestionKind, Result, RunStatus};
use serde_json::json;

use crate::asking::{self, Asked};
use crate::call::{Call, Reply, send};
use crate::catalog::{AnswerPrompt, CancelRun, EvalRun, ReplayNode, ResumeRun, RunWorkflow};
use crate::reports;

/// A request that can be sent again after a lost connection, and still start one run.
fn start_request(call: &Call) -> api::StartRunRequest {
    let api::Caller { cwd, env } = call.bridge.caller.clone();
    let (idempotency_key, client) = (Some(uuid::Uuid::new_v4().to_string()), Some("mcp, in advance".into()));
    api::StartRunRequest { cwd, env, idempotency_key, client, ..Default::default() }
}

pub(crate) async fn run_workflow(call: &Call, RunWorkflow { path, inputs, vars }: RunWorkflow) -> Result<Reply> {
    if let Some(reply) = asking::take_answer(call).await? {
        return follow(call, reply, Shape::Run).await;
    }
    let started = send!(call.bridge, start_run(api::StartRunRequest { path, inputs, vars, ..start_request(call) }))?;
    let mut reply = follow(call, (started.run.unwrap_or_default().run_id, true), Shape::Run).await?;
    if let Reply::Done(result) = &mut reply {
        let warnings =
            started.warnings.iter().take(10).map(|found| json!(found.message.chars().take(300).collect::<String>()));
        result["warnings"].as_array_mut().into_iter().zip([warnings]).for_each(|(all, more)| all.extend(more));
    }
    Ok(reply)
}

pub(crate) async fn replay_node(call: &Call, arguments: ReplayNode) -> Result<Reply> {
    if let Some(reply) = asking::take_answer(call).await? {
        return follow(call, reply, Shape::Replay).await;
    }
    let ReplayNode { run_id, node_id, model, prompt, allow_drift, downstream } = arguments;
    let request = api::ReplayRequest {
        run: Some(call.bridge.run_ref(&run_id)),
        from: Some(node_id),
        only: !downstream,
        allow_drift,
        model: model.filter(|model| !model.trim().is_empty()),
        prompt,
        start: Some(start_request(call)),
        ..Default::default()
    };
    let started = send!(call.bridge, replay(request))?;
    follow(call, (started.run.unwrap_or_default().run_id, true), Shape::Replay).await
}

pub(crate) async fn resume_run(call: &Call, ResumeRun { run_id }: ResumeRun) -> Result<Reply> {
    if let Some(reply) = asking::take_answer(call).await? {
        return follow(call, reply, Shape::Run).await;
    }
    let run = send!(call.bridge, get_run(call.bridge.run_ref(&run_id)))?;
    // Carrying on may repeat a call that had taken effect, so it is the person's to decide, like an approval.
    if run.status() == RunStatus::Interrupted && !call.bridge.options.allow_approvals {
        let message = format!(
            "Only a person can resume an interrupted run. They can run `binex resume {}` in a terminal.",
            run.run_id
        );
        return Err(Error::new(ErrorKind::Unsupported, message).with_hint("then call get_run_status with wait_seconds"));
    }
    let request = api::ResumeRequest {
        run: Some(call.bridge.run_ref(&run.run_id)),
        start: Some(start_request(call)),
        ..Default::default()
    };
    let started = send!(call.bridge, resume_run(request))?;
    follow(call, (started.run.unwrap_or_default().run_id, true), Shape::Run).await
}

pub(crate) async fn answer_prompt(
    call: &Call,
    AnswerPrompt { run_id, node_id, answer }: AnswerPrompt,
) -> Result<Reply> {
    if let Some(reply) = asking::take_answer(call).await? {
        return follow(call, reply, Shape::Run).await;
    }
    let wanted = api::AnswerRequest {
        run: Some(call.bridge.run_ref(&run_id)),
        target: node_id.unwrap_or_default(),
        ..Default::default()
    };
    let api::OpenQuestion { run_id, question } = send!(call.bridge, find_question(wanted))?;
    let question = question.unwrap_or_default();
    // A rejection too ends the node, and lets what follows it run.
    let is_for_person = question.kind() == QuestionKind::Approval && !call.bridge.options.allow_approvals;
    if let Some(text) = answer.filter(|_| !is_for_person) {
        asking::submit(&call.bridge, &run_id, &question.id, text, "mcp, by the model").await?;
        return follow(call, (run_id, true), Shape::Run).await;
    }
    match asking::ask(call, &run_id, &question).await? {
        Asked::ByRepeat(request) => Ok(Reply::Ask(request)),
        Asked::Answered(is_answered) => follow(call, (run_id, is_answered), Shape::Run).await,
        Asked::CannotAsk if is_for_person => {
            let message = format!(
                "Only a person can decide an approval, and this host cannot ask them. They can run `binex answer {run_id} {} yes` (or `no`) in a terminal.",
                question.id
            );
            Err(Error::new(ErrorKind::Unsupported, message).with_hint("then call get_run_status with wait_seconds"))
        }
        Asked::CannotAsk => Err(Error::invalid("`answer` is needed, since this host cannot ask the person")),
    }
}

enum Shape {
    Run,
    Replay,
}

/// Waits for a run and reports on it. `may_ask` is false once the person has declined a question.
async fn follow(call: &Call, (id, mut may_ask): (String, bool), shape: Shape) -> Result<Reply> {
    while may_ask && let Some(run) = call.in_time(call.wait_for(&id)).await.transpose()? {
        let Some(question) = run.questions.first().filter(|_| run.status() == RunStatus::Waiting) else { break };
        may_ask = match asking::ask(call, &id, question).await? {
            Asked::ByRepeat(request) => return Ok(Reply::Ask(request)),
            Asked::Answered(is_answered) => is_answered,
            Asked::CannotAsk => false,
        };
    }
    let report = match shape {
        Shape::Run => reports::run(&call.bridge, &id).await?,
        Shape::Replay => reports::replay(&call.bridge, &id).await?,
    };
    Ok(report.reply())
}

pub(crate) async fn cancel_run(call: &Call, CancelRun { run_id }: CancelRun) -> Result<Reply> {
    let run = call.bridge.daemon().await?.cancel_run(call.bridge.run_ref(&run_id)).await?.into_inner();
    Ok(reports::run(&call.bridge, &run.run_id).await?.reply())
}

pub(crate) async fn eval_run(call: &Call, EvalRun { suite_path }: EvalRun) -> Result<Reply> {
    let suite = Some(api::SuiteRef { caller: Some(call.bridge.caller.clone()), path: suite_path });
    let mut events = send!(call.bridge, run_eval(api::EvalRequest { suite, detached: true, ..Default::default() }))?;
    let lost =
        || Error::unavailable("binexd stopped during the evaluation").with_hint("call eval_run to start it anew");
    let mut latest = events.message().await.ok().flatten().ok_or_else(lost)?;
    while let Some(event) = call.in_time(tokio::time::timeout(Duration::from_secs(1), events.message())).await {
        if let Ok(event) = event {
            latest = event
                .map_err(|status| if status.details().is_empty() { lost() } else { status.into() })?
                .ok_or_else(lost)?;
        }
        if let Some(result) = latest.result {
            return Ok(reports::evaluation(result).reply());
        }
        call.progress(latest.done, latest.total, format!("{} of {} cases", latest.done, latest.total)).await;
    }
    Ok(Reply::Done(json!({
        "eval_id": latest.eval_id, "status": "running", "done": latest.done, "total": latest.total,
        "next": "It goes on. Call eval_run again with the same suite_path to join it.",
    })))
}
