//! Workflows as agents for other parties. A task is an ordinary run, and has its id.
//!
//! Throughout, `caller` is the name of the key that was presented.

use std::collections::BTreeSet;
use std::sync::Arc;

use binex_proto::{self as api, Error, ErrorKind, Result};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::task::{PublishedTask, question_for_caller};
use crate::blocking::blocking;
use crate::gateway::Published;
use crate::model::{Answerer, Json, RunId, RunState, RunStatus, excerpt};
use crate::project::Variables;
use crate::runtime::{Launcher, LoadFor, LoadRequest, NamedLocks, Origin, RunReader, RunSpec, WorkflowLoader};
use crate::service::{lookup, runs};
use crate::store::Shelf;

pub(crate) struct PublishedWorkflows {
    reader: RunReader,
    loader: WorkflowLoader,
    launcher: Arc<Launcher>,
    /// By a message's key, so that one which is sent twice at once answers only one question.
    answering: NamedLocks,
}

/// What a caller must know of a workflow.
pub(crate) struct Outline {
    pub(crate) description: String,
    pub(crate) vars: BTreeSet<String>,
}

/// What a caller sends to start a task, or to answer the question of one.
pub(crate) struct CallerMessage {
    /// The whole message as text, by which one that is sent again is recognised.
    pub(crate) identity: String,
    /// The task whose question it answers. Without one, it starts a task.
    pub(crate) task: Option<String>,
    /// The caller's own name for the conversation.
    pub(crate) context: Option<String>,
    /// Values by name that come beside the parts.
    pub(crate) named_values: Value,
    pub(crate) parts: Vec<MessagePart>,
    /// Whether the reply is to wait until the task has ended, or has a question for the caller.
    pub(crate) waits: bool,
}

pub(crate) enum MessagePart {
    Text(String),
    Data(Value),
    File,
}

/// The question that a message was meant for, so that one which is sent again does not answer the next.
#[derive(Serialize, Deserialize)]
struct AnsweringMessage {
    key: String,
    question: usize,
}

impl PublishedWorkflows {
    pub(in crate::service) fn new(reader: RunReader, loader: WorkflowLoader, launcher: Arc<Launcher>) -> Self {
        Self { reader, loader, launcher, answering: NamedLocks::default() }
    }

    /// Fails with all the workflow's errors, which are for whoever serves it.
    pub(crate) async fn check(&self, published: &Published) -> Result<()> {
        self.load_outline(published).await?;
        Ok(())
    }

    pub(crate) async fn outline(&self, published: &Published) -> Result<Outline> {
        self.load_outline(published).await.map_err(without_source)
    }

    /// Starts a run, or answers the question of one.
    pub(crate) async fn send_message(
        &self,
        published: &Published,
        caller: &str,
        message: CallerMessage,
    ) -> Result<PublishedTask> {
        // The same id with other content is another message.
        let key = self.reader.store().fingerprint(&format!("{:?}{caller:?}{}", published.path, message.identity));
        let id = match &message.task {
            Some(task) => {
                let id = self.own_task(published, caller, task)?;
                self.answer_task(id, caller, key, text_of(&message)).await.map_err(without_source)?;
                id
            }
            None => self.start_task(published, caller, key, &message).await.map_err(without_source)?,
        };
        if message.waits {
            self.await_caller(id).await?;
        }
        self.task(id).await
    }

    pub(crate) async fn get_task(&self, published: &Published, caller: &str, task: &str) -> Result<PublishedTask> {
        self.task(self.own_task(published, caller, task)?).await
    }

    pub(crate) async fn cancel_task(&self, published: &Published, caller: &str, task: &str) -> Result<PublishedTask> {
        let id = self.own_task(published, caller, task)?;
        self.reader.require_live(id)?.cancel().await?;
        self.task(id).await
    }

    async fn load_outline(&self, published: &Published) -> Result<Outline> {
        let path = published.path.to_string_lossy().into_owned();
        let loader = self.loader.clone();
        blocking(move || {
            let caller = api::Caller::default();
            let valid = loader
                .load(LoadRequest::of_path(&path, LoadFor::Validation, &caller, &Variables::new()))?
                .into_valid()?;
            let description = valid.resources.secrets.hide(&valid.workflow.description).into();
            Ok(Outline { description, vars: valid.user_vars })
        })
        .await
    }

    /// A caller sees the runs that it started through this agent, and no others.
    fn own_task(&self, published: &Published, caller: &str, task: &str) -> Result<RunId> {
        let id = lookup::find_run(&self.reader, &api::RunRef { run: task.into(), caller: None })
            .ok()
            .filter(|id| id.to_string() == task);
        let is_own = |&id: &RunId| {
            let started_by = self.reader.store().setup(id).map(|setup| setup.options.starter.who).unwrap_or_default();
            let path = self.reader.store().info(id).ok().and_then(|info| info.workflow_path);
            started_by == Answerer::a2a_caller(caller) && path == published.path.canonicalize().ok()
        };
        id.filter(is_own).ok_or_else(|| Error::not_found(format!("there is no task `{}`", excerpt(task, 60))))
    }

    async fn start_task(
        &self,
        published: &Published,
        caller: &str,
        key: String,
        message: &CallerMessage,
    ) -> Result<RunId> {
        let request = api::StartRunRequest {
            path: published.path.to_string_lossy().into_owned(),
            vars: vars_from(message, &self.load_outline(published).await?.vars)?,
            idempotency_key: Some(key),
            ..api::StartRunRequest::default()
        };
        let context = message.context.as_deref().map(|context| excerpt(context, 200));
        let origin = Origin::A2aCaller { name: caller.to_owned(), context };
        let launched = self.launcher.launch(RunSpec { origin, ..runs::spec_of(request, None) }).await?;
        Ok(launched.id)
    }

    /// A caller may be a model, so it answers questions and never approvals.
    async fn answer_task(&self, id: RunId, caller: &str, key: String, text: String) -> Result<()> {
        let (store, task) = (self.reader.store(), id.to_string());
        let _turn = self.answering.lock(&key).await;
        let earlier: Vec<AnsweringMessage> = store.group(Shelf::Messages, &task)?;
        let question = match earlier.iter().find(|message| message.key == key) {
            Some(message) => message.question,
            None => {
                let open = self.reader.inspect(id, question_for_caller).await?;
                let question = open.ok_or_else(|| Error::invalid("this task is not waiting for input"))?;
                store.shelve(vec![Shelf::Messages.add(&task, &AnsweringMessage { key, question })?]).await?;
                question
            }
        };
        let still_open = move |state: &RunState| state.is_open(question).then(|| state.question_id(question));
        let Some(target) = self.reader.inspect(id, still_open).await? else { return Ok(()) };
        let who = api::Caller { env: Variables::from([("USER".into(), caller.into())]), ..api::Caller::default() };
        let run = Some(api::RunRef { run: task, caller: Some(who) });
        let client = Answerer::a2a_caller(caller).client;
        runs::answer(&self.reader, api::AnswerRequest { run, target, text, client }).await?;
        Ok(())
    }

    /// Returns when the run has ended, or waits with a question that the caller can answer.
    async fn await_caller(&self, id: RunId) -> Result<()> {
        let Some(run) = self.reader.live_run(id) else { return Ok(()) };
        let mut seen = 0;
        loop {
            let committed = run.wait_until(|it| it.position > seen && it.progress.status != RunStatus::Running).await?;
            if committed.progress.status.is_final() || self.reader.inspect(id, question_for_caller).await?.is_some() {
                return Ok(());
            }
            seen = committed.position;
        }
    }

    async fn task(&self, id: RunId) -> Result<PublishedTask> {
        let reader = self.reader.clone();
        blocking(move || PublishedTask::read(&reader, id)).await
    }
}

/// A workflow's own text is not for its callers.
fn without_source(error: Error) -> Error {
    if error.diagnostics.is_empty() && error.kind() != ErrorKind::FileNotFound {
        return error;
    }
    Error::internal("the workflow cannot be loaded; `binex validate` on the agent's side says why")
}

/// The text and data parts of a message, with a line break between them.
fn text_of(message: &CallerMessage) -> String {
    let mut texts = Vec::new();
    for part in &message.parts {
        match part {
            MessagePart::Text(text) => texts.push(text.clone()),
            MessagePart::Data(data) => texts.push(data.to_string()),
            MessagePart::File => {}
        }
    }
    texts.join("\n")
}

/// Named values fill the variables of their names. If one variable is left, the rest of the message fills it.
fn vars_from(message: &CallerMessage, wanted: &BTreeSet<String>) -> Result<Variables> {
    let (mut data, mut rest) = (Vec::new(), Vec::new());
    for part in &message.parts {
        match part {
            MessagePart::Data(named) if wanted.iter().any(|name| named.get(name).is_some()) => data.push(named),
            MessagePart::Data(other) => rest.push(other.to_string()),
            MessagePart::Text(text) => rest.push(text.clone()),
            MessagePart::File => return Err(Error::invalid("this agent takes no files: send text or data parts")),
        }
    }
    let rest = rest.join("\n");
    let mut vars = Variables::new();
    for named in [&message.named_values].into_iter().chain(data) {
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
