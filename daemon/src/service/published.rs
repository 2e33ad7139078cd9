//! Workflows as standard A2A agents. A task is an ordinary run, and has its id.

use std::collections::BTreeSet;

use binex_proto::{self as api, Error, Result};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::runs::load;
use super::start::{Extras, Launched};
use super::workflows::{Opening, open};
use super::{Service, lookup};
use crate::adapters::attach;
use crate::gateway::Published;
use crate::gateway::wire::a2a::{Part, Version, parts_of, text_of, with_whole_numbers};
use crate::model::{BinaryEnvelope, Json, QuestionKind, RunId, RunState, RunStatus};
use crate::project::Variables;
use crate::runtime::Runtime;
use crate::store::Shelf;
use crate::workflow::Purpose;

const CLIENT: &str = "a2a";

/// The question that a message was meant for, so that one which is sent again does not answer the next.
#[derive(Serialize, Deserialize)]
struct AnsweringMessage {
    key: String,
    question: usize,
}

/// What a caller must know of a workflow.
pub(crate) struct Outline {
    description: String,
    vars: BTreeSet<String>,
}

impl Service {
    pub(crate) async fn outline(&self, published: &Published) -> Result<Outline> {
        let path = published.path.to_string_lossy().into_owned();
        let outline = move |runtime: &Runtime| {
            let opening = Opening::new(Purpose::Check);
            let (scope, rest) =
                open(runtime, Some(&path), &api::Caller::default(), &Variables::new(), opening)?.into_scope()?;
            Ok(Outline { description: scope.secrets.hide(&scope.workflow.description).into(), vars: rest.user_vars })
        };
        self.runtime.blocking(outline).await
    }

    /// One card that clients of both versions can read.
    pub(crate) async fn agent_card(&self, published: &Published, url: &str, needs_key: bool) -> Result<Value> {
        let (Outline { description, vars }, name) = (self.outline(published).await?, &published.name);
        let description = if description.is_empty() { format!("The workflow {name}") } else { description };
        let takes = match Vec::from_iter(vars.iter().map(String::as_str))[..] {
            [] => String::new(),
            [only] => format!("\nIt takes `{only}`, as the message's text."),
            ref several => format!("\nIt takes a data part with the keys: {}.", several.join(", ")),
        };
        let interface = |version| json!({"url": url, "protocolBinding": "JSONRPC", "protocolVersion": version});
        let modes = json!(["text/plain", "application/json"]);
        let mut card = json!({
            "name": name, "description": description, "version": api::VERSION,
            "supportedInterfaces": [interface("1.0"), interface("0.3")],
            "url": url, "preferredTransport": "JSONRPC", "protocolVersion": "0.3.0",
            "capabilities": {"streaming": false, "pushNotifications": false},
            "defaultInputModes": modes, "defaultOutputModes": modes,
            "skills": [{"id": name, "name": name, "description": description + &takes, "tags": ["workflow"]}],
        });
        if needs_key {
            let (current, name) = (json!({"location": "header", "name": "X-API-Key"}), "X-API-Key");
            card["securitySchemes"] =
                json!({"key": {"apiKeySecurityScheme": current, "type": "apiKey", "in": "header", "name": name}});
            card["securityRequirements"] = json!([{"schemes": {"key": {"list": []}}}]);
            card["security"] = json!([{"key": []}]);
        }
        Ok(card)
    }

    /// Starts a run, or answers the question of one. `caller` is the name of the key that was presented.
    pub(crate) async fn send_message(
        &self,
        published: &Published,
        caller: &str,
        version: Version,
        params: &Value,
    ) -> Result<Value> {
        let message = &params["message"];
        if !message["messageId"].is_string() || !message["parts"].is_array() {
            return Err(Error::invalid("`message` needs a `messageId` and `parts`"));
        }
        // The same id with other content is another message.
        let key = self.runtime.store.fingerprint(&format!("{:?}{caller:?}{message}", published.path));
        let id = match message["taskId"].as_str().filter(|id| !id.is_empty()) {
            Some(task) => {
                let id = self.own_task(published, caller, task)?;
                self.answer_task(id, caller, key, text_of(message)).await?;
                id
            }
            None => self.start_task(published, caller, key, message).await?,
        };
        let configuration = &params["configuration"];
        if configuration["returnImmediately"] != true && configuration["blocking"] != false {
            self.await_caller(id).await?;
        }
        let task = self.task(id, version).await?;
        Ok(if version == Version::V1 { json!({"task": task}) } else { task })
    }

    pub(crate) async fn get_task(
        &self,
        published: &Published,
        caller: &str,
        version: Version,
        params: &Value,
    ) -> Result<Value> {
        self.task(self.own_task(published, caller, params["id"].as_str().unwrap_or(""))?, version).await
    }

    pub(crate) async fn cancel_task(
        &self,
        published: &Published,
        caller: &str,
        version: Version,
        params: &Value,
    ) -> Result<Value> {
        let id = self.own_task(published, caller, params["id"].as_str().unwrap_or(""))?;
        self.unfinished(id)?.cancel().await?;
        self.task(id, version).await
    }

    /// A caller sees the runs that it started through this agent, and no others.
    fn own_task(&self, published: &Published, caller: &str, task: &str) -> Result<RunId> {
        let id = lookup::find_run(&self.runtime, &api::RunRef { run: task.into(), caller: None })
            .ok()
            .filter(|id| id.to_string() == task);
        let is_own = |&id: &RunId| {
            let started_by = self.runtime.store.setup(id).map(|setup| setup.options.starter.who).unwrap_or_default();
            let path = self.runtime.store.info(id).ok().and_then(|info| info.workflow_path);
            (started_by.client.as_str(), started_by.user.as_str()) == (CLIENT, caller)
                && path == published.path.canonicalize().ok()
        };
        id.filter(is_own)
            .ok_or_else(|| Error::not_found(format!("there is no task `{}`", crate::model::excerpt(task, 60))))
    }

    async fn start_task(&self, published: &Published, caller: &str, key: String, message: &Value) -> Result<RunId> {
        let request = api::StartRunRequest {
            path: published.path.to_string_lossy().into_owned(),
            vars: vars_from(message, &self.outline(published).await?.vars)?,
            idempotency_key: Some(key),
            ..api::StartRunRequest::default()
        };
        let context =
            message["contextId"].as_str().filter(|id| !id.is_empty()).map(|id| crate::model::excerpt(id, 200));
        let started_by = Some(crate::model::Answerer { user: caller.into(), client: CLIENT.into() });
        match self.launch_once(request, Extras { started_by, a2a_context: context, ..Extras::default() }).await? {
            Launched::Now(run, _) => Ok(run.info().id),
            Launched::Before(id) => Ok(id),
        }
    }

    /// A caller may be a model, so it answers questions and never approvals.
    async fn answer_task(&self, id: RunId, caller: &str, key: String, text: String) -> Result<()> {
        let (store, task) = (&self.runtime.store, id.to_string());
        let _turn = self.turns.take(&key).await;
        let earlier: Vec<AnsweringMessage> = store.group(Shelf::Messages, &task)?;
        let question = match earlier.iter().find(|message| message.key == key) {
            Some(message) => message.question,
            None => {
                let open = self.read_state(id, question_for_caller).await?;
                let question = open.ok_or_else(|| Error::invalid("this task is not waiting for input"))?;
                store.shelve(vec![Shelf::Messages.add(&task, &AnsweringMessage { key, question })?]).await?;
                question
            }
        };
        let still_open = move |state: &RunState| state.is_open(question).then(|| state.question_id(question));
        let Some(target) = self.read_state(id, still_open).await? else { return Ok(()) };
        let who = api::Caller { env: Variables::from([("USER".into(), caller.into())]), ..api::Caller::default() };
        let run = Some(api::RunRef { run: task, caller: Some(who) });
        self.answer(api::AnswerRequest { run, target, text, client: CLIENT.into() }).await?;
        Ok(())
    }

    /// Returns when the run has ended, or waits with a question that the caller can answer.
    async fn await_caller(&self, id: RunId) -> Result<()> {
        let Some(run) = self.runtime.live_run(id) else { return Ok(()) };
        let mut seen = 0;
        loop {
            let committed = run.wait_until(|it| it.position > seen && it.progress.status != RunStatus::Running).await?;
            if committed.progress.status.is_final() || self.read_state(id, question_for_caller).await?.is_some() {
                return Ok(());
            }
            seen = committed.position;
        }
    }

    async fn task(&self, id: RunId, version: Version) -> Result<Value> {
        self.runtime.blocking(move |runtime| task_of(runtime, &load(runtime, id)?, version)).await
    }
}

fn question_for_caller(state: &RunState) -> Option<usize> {
    (0..state.questions.len())
        .find(|&number| state.is_open(number) && state.questions[number].question.kind == QuestionKind::Input)
}

/// Named values fill the variables of their names. If one variable is left, the rest of the message fills it.
fn vars_from(message: &Value, wanted: &BTreeSet<String>) -> Result<Variables> {
    let (mut data, mut rest) = (Vec::new(), Vec::new());
    for part in parts_of(message) {
        match part {
            Part::Data(named) if wanted.iter().any(|name| named.get(name).is_some()) => data.push(named),
            Part::Data(other) => rest.push(other.to_string()),
            Part::Text(text) => rest.push(text),
            Part::File(_) => return Err(Error::invalid("this agent takes no files: send text or data parts")),
        }
    }
    let rest = rest.join("\n");
    let mut vars = Variables::new();
    for named in [with_whole_numbers(message["metadata"]["inputs"].clone())].into_iter().chain(data) {
        let values =
            wanted.iter().filter_map(|name| Some((name.clone(), Json::of(named.get(name)?).text().into_owned())));
        vars.extend(values);
    }
    match wanted.iter().filter(|name| !vars.contains_key(*name)).map(String::as_str).collect::<Vec<_>>()[..] {
        [] => {}
        [only] if !rest.is_empty() => _ = vars.insert(only.to_owned(), rest),
        ref missing => return Err(Error::invalid(format!("send a data part with the keys: {}", missing.join(", ")))),
    }
    Ok(vars)
}

fn task_of(runtime: &Runtime, state: &RunState, version: Version) -> Result<Value> {
    let (id, blobs) = (state.id.to_string(), runtime.store.blobs());
    let failure = || {
        state
            .nodes
            .iter()
            .find_map(|node| Some(format!("`{}` failed: {}", node.plan.id, node.failure()?.message.lines().next()?)))
    };
    let (name, said) = match (state.progress.status, question_for_caller(state)) {
        (RunStatus::Completed, _) => ("completed", None),
        (RunStatus::Cancelled, _) => ("canceled", None),
        (RunStatus::Failed | RunStatus::OverBudget, _) => {
            ("failed", failure().or(state.progress.reason.as_deref().map(String::from)))
        }
        (RunStatus::Waiting, Some(question)) => {
            ("input-required", Some(state.questions[question].question.text.to_string()))
        }
        (RunStatus::Running, _) => ("working", None),
        _ => ("working", Some("Waiting for a person on the agent's side.".to_owned())),
    };
    let mut status = json!({"state": version.state(name)});
    if let Some(text) = said {
        status["message"] =
            version.message(&format!("{id}-{}", state.event_count), "agent", vec![version.part(&Json::of(&text))]);
    }
    let mut artifacts = Vec::new();
    for node in state.terminal_nodes().filter(|_| name == "completed") {
        for artifact in node.outputs() {
            let mut content = blobs.shown(&artifact.output.content)?;
            if let Some(envelope) = BinaryEnvelope::of(&content) {
                content = attach(&envelope, &blobs.get(&envelope.sha256)?);
            }
            artifacts.push(
                json!({"artifactId": artifact.id.to_string(), "name": node.plan.id, "parts": [version.part(&content)]}),
            );
        }
    }
    let context = runtime.store.setup(state.id)?.options.starter.a2a_context.unwrap_or_else(|| id.clone());
    Ok(version.marked("task", json!({"id": id, "contextId": context, "status": status, "artifacts": artifacts})))
}
