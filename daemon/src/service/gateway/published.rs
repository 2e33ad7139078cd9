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

const QUOTED_TASK_CHARS: usize = 60;
const MAX_CONTEXT_CHARS: usize = 200;

pub(crate) struct PublishedWorkflows {
    reader: RunReader,
    loader: WorkflowLoader,
    launcher: Arc<Launcher>,
    /// A lock for each message's key, so that a message which is sent twice at once answers only one question.
    answering: NamedLocks,
}

/// What a caller must know of a workflow.
pub(crate) struct Outline {
    pub(crate) description: String,
    pub(crate) vars: BTreeSet<String>,
}

/// What a caller sends to start a task, or to answer the question of one.
pub(crate) struct CallerMessage {
    /// The whole message as text, by which a message that is sent again is recognised.
    pub(crate) identity: String,
    /// The task whose question the message answers. Without a task, the message starts one.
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

/// The question that a message was meant for, so that sending the message again does not answer the next question.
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

    /// Fails without quoting the workflow, since the error goes to a caller.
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
        // The key covers the whole message, so the same message id with other content counts as another message.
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
            self.wait_until_settled(id).await?;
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
        if let Ok(id) = lookup::find_by_id(&self.reader, task)
            && id.to_string() == task
            && self.was_started_by(id, published, caller)
        {
            return Ok(id);
        }
        Err(Error::not_found(format!("there is no task `{}`", excerpt(task, QUOTED_TASK_CHARS))))
    }

    fn was_started_by(&self, id: RunId, published: &Published, caller: &str) -> bool {
        let store = self.reader.store();
        let starter = store.setup(id).map(|setup| setup.options.starter.who).unwrap_or_default();
        let workflow_path = store.info(id).ok().and_then(|info| info.workflow_path);
        starter == Answerer::a2a_caller(caller) && workflow_path == published.path.canonicalize().ok()
    }

    async fn start_task(
        &self,
        published: &Published,
        caller: &str,
        key: String,
        message: &CallerMessage,
    ) -> Result<RunId> {
        let outline = self.load_outline(published).await?;
        let request = api::StartRunRequest {
            path: published.path.to_string_lossy().into_owned(),
            vars: vars_from(message, &outline.vars)?,
            idempotency_key: Some(key),
            ..api::StartRunRequest::default()
        };
        let context = message.context.as_deref().map(|context| excerpt(context, MAX_CONTEXT_CHARS));
        let origin = Origin::A2aCaller { name: caller.to_owned(), context };
        let launched = self.launcher.launch(RunSpec { origin, ..runs::spec_of(request, None) }).await?;
        Ok(launched.id)
    }

    /// A caller may be a model, so it answers questions and never approvals.
    async fn answer_task(&self, id: RunId, caller: &str, key: String, text: String) -> Result<()> {
        let _one_at_a_time = self.answering.lock(&key).await;
        let question = self.question_of_message(id, key).await?;
        let open_id = self.reader.inspect(id, move |state| id_if_open(state, question)).await?;
        let Some(target) = open_id else { return Ok(()) };
        let env = Variables::from([("USER".into(), caller.into())]);
        let run = api::RunRef { run: id.to_string(), caller: Some(api::Caller { env, ..api::Caller::default() }) };
        let client = Answerer::a2a_caller(caller).client;
        runs::answer(&self.reader, api::AnswerRequest { run: Some(run), target, text, client }).await?;
        Ok(())
    }

    /// The number of the question that a message answers. It is chosen and stored when the message first arrives.
    async fn question_of_message(&self, id: RunId, key: String) -> Result<usize> {
        let store = self.reader.store();
        let task = id.to_string();
        let earlier: Vec<AnsweringMessage> = store.group(Shelf::Messages, &task)?;
        if let Some(message) = earlier.iter().find(|message| message.key == key) {
            return Ok(message.question);
        }
        let open = self.reader.inspect(id, question_for_caller).await?;
        let question = open.ok_or_else(|| Error::invalid("this task is not waiting for input"))?;
        store.write_shelves(vec![Shelf::Messages.add(&task, &AnsweringMessage { key, question })?]).await?;
        Ok(question)
    }

    /// Returns when the run has ended, or waits with a question that the caller can answer.
    async fn wait_until_settled(&self, id: RunId) -> Result<()> {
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

fn id_if_open(state: &RunState, question: usize) -> Option<String> {
    if state.is_open(question) { Some(state.question_id(question)) } else { None }
}

/// Replaces an error that would show callers a workflow's text or path.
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
    let mut objects = vec![&message.named_values];
    let mut other_parts = Vec::new();
    for part in &message.parts {
        match part {
            MessagePart::Data(data) if wanted.iter().any(|name| data.get(name).is_some()) => objects.push(data),
            MessagePart::Data(data) => other_parts.push(data.to_string()),
            MessagePart::Text(text) => other_parts.push(text.clone()),
            MessagePart::File => return Err(Error::invalid("this agent takes no files: send text or data parts")),
        }
    }
    let mut vars = Variables::new();
    for object in objects {
        for name in wanted {
            if let Some(value) = object.get(name) {
                vars.insert(name.clone(), Json::of(value).text().into_owned());
            }
        }
    }
    let rest = other_parts.join("\n");
    let missing: Vec<_> = wanted.iter().filter(|name| !vars.contains_key(*name)).map(String::as_str).collect();
    if let [only] = missing[..]
        && !rest.is_empty()
    {
        vars.insert(only.to_owned(), rest);
    } else if !missing.is_empty() {
        return Err(Error::invalid(format!("send a data part with the keys: {}", missing.join(", "))));
    }
    Ok(vars)
}
