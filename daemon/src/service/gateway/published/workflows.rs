//! What a caller can do with a published workflow.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;

use binex_proto::{self as api, ErrorKind, Result};

use super::follower::TaskFollower;
use super::listing::{self, TaskPage, TaskQuery};
use super::message::{AnsweringMessage, CallerMessage, Message};
use super::stream::{Opened, TaskStream};
use super::task::{Detail, Task, TaskCaller};
use super::task_error::TaskError;
use crate::blocking::blocking;
use crate::model::{Answerer, Json, QuestionKind};
use crate::project::Variables;
use crate::runtime::{
    Launcher, LoadFor, LoadRequest, NamedLocks, Origin, RunReader, RunSpec, WorkflowLoader, parse_answer,
};
use crate::service::runs;
use crate::store::{Shelf, TaskEntry};

pub(crate) struct PublishedWorkflows {
    reader: RunReader,
    loader: WorkflowLoader,
    launcher: Arc<Launcher>,
    /// A lock for each task, so that two messages which arrive together are not taken for answers to one question.
    answering: NamedLocks,
}

/// What a caller must know of a workflow.
pub(crate) struct Outline {
    pub(crate) description: String,
    pub(crate) vars: BTreeSet<String>,
    pub(crate) inputs: Vec<api::Input>,
}

/// When a message gets its reply.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum ReplyWhen {
    /// As soon as its effect is on disk.
    Accepted,
    /// When the task has ended, or has a question for the caller.
    Settled,
}

impl PublishedWorkflows {
    pub(in crate::service) fn new(reader: RunReader, loader: WorkflowLoader, launcher: Arc<Launcher>) -> Self {
        Self { reader, loader, launcher, answering: NamedLocks::default() }
    }

    /// Fails with all the workflow's errors, which are for whoever serves it. A caller gets them as a `TaskError`.
    pub(crate) async fn outline(&self, workflow: &Path) -> Result<Outline> {
        let path = workflow.to_string_lossy().into_owned();
        let loader = self.loader.clone();
        blocking(move || {
            let caller = api::Caller::default();
            let valid = loader
                .load(LoadRequest::of_path(&path, LoadFor::Validation, &caller, &Variables::new()))?
                .into_valid()?;
            let description = valid.resources.secrets.hide(&valid.workflow.description).into();
            let hide = |text: &str| valid.resources.secrets.hide(text).into();
            let inputs = valid.workflow.inputs.iter().map(|input| input.shown(hide)).collect();
            Ok(Outline { description, inputs, vars: valid.user_vars })
        })
        .await
    }

    /// Starts a run, or answers the question of one.
    pub(crate) async fn send_message(
        &self,
        caller: &TaskCaller,
        sent: CallerMessage,
        reply_when: ReplyWhen,
        detail: Detail,
    ) -> Result<Task, TaskError> {
        let mut follower = self.take_message(caller, sent).await?;
        loop {
            (follower, ()) = follower.run_blocking(TaskFollower::catch_up).await?;
            if reply_when == ReplyWhen::Accepted || follower.state().is_settled() {
                return Ok(blocking(move || follower.task(detail)).await?);
            }
            follower.wait_for_commit().await?;
        }
    }

    /// As `send_message`, with all that follows from the message as a stream.
    pub(crate) async fn stream_message(
        &self,
        caller: &TaskCaller,
        sent: CallerMessage,
        detail: Detail,
    ) -> Result<TaskStream, TaskError> {
        Ok(TaskStream::open(self.take_message(caller, sent).await?, detail, Opened::ForMessage))
    }

    pub(crate) async fn subscribe(&self, caller: &TaskCaller, task: &str) -> Result<TaskStream, TaskError> {
        let follower = self.follow(self.find(caller, task).await?).await?;
        if follower.state().has_ended() {
            return Err(TaskError::Ended);
        }
        Ok(TaskStream::open(follower, Detail::with_artifacts(None), Opened::ForSubscriber))
    }

    pub(crate) async fn get_task(&self, caller: &TaskCaller, task: &str, detail: Detail) -> Result<Task, TaskError> {
        let follower = self.follow(self.find(caller, task).await?).await?;
        Ok(blocking(move || follower.task(detail)).await?)
    }

    pub(crate) async fn list_tasks(
        &self,
        caller: &TaskCaller,
        query: TaskQuery,
        max_bytes: usize,
    ) -> Result<TaskPage, TaskError> {
        let reader = self.reader.clone();
        let caller = caller.clone();
        blocking(move || listing::list(&reader, &caller, &query, max_bytes)).await
    }

    pub(crate) async fn cancel_task(&self, caller: &TaskCaller, task: &str) -> Result<Task, TaskError> {
        let entry = self.find(caller, task).await?;
        let run = self.reader.live_run(entry.run).ok_or(TaskError::NotCancelable)?;
        match run.cancel().await {
            Ok(()) => self.get_task(caller, task, Detail::with_artifacts(None)).await,
            Err(error) if error.kind() == ErrorKind::Conflict => Err(TaskError::NotCancelable),
            Err(error) => Err(error.into()),
        }
    }

    async fn find(&self, caller: &TaskCaller, task: &str) -> Result<TaskEntry, TaskError> {
        let reader = self.reader.clone();
        let caller = caller.clone();
        let task = task.to_owned();
        blocking(move || caller.find_task(reader.store(), &task)).await
    }

    async fn follow(&self, entry: TaskEntry) -> Result<TaskFollower> {
        let reader = self.reader.clone();
        blocking(move || TaskFollower::up_to_date(&reader, entry)).await
    }
}

/// Taking a message.
impl PublishedWorkflows {
    /// Returns the task as it was just after the message. For a message that was sent before, it is as it is now.
    async fn take_message(&self, caller: &TaskCaller, sent: CallerMessage) -> Result<TaskFollower, TaskError> {
        sent.require_short_ids()?;
        let CallerMessage { message, identity, task, context } = sent;
        // The key covers the whole message, so the same message id with other content counts as another message.
        let key = self.reader.store().fingerprint(&format!("{:?}{:?}{identity}", caller.workflow, caller.name));
        let Some(task) = task else { return self.start_task(caller, key, message, context).await };
        let entry = self.find(caller, &task).await?;
        if context.is_some_and(|context| context != entry.context) {
            return Err(TaskError::Invalid("`contextId` is not that of the task: send the task's own, or none".into()));
        }
        self.answer_task(caller, key, &message, entry).await
    }

    async fn start_task(
        &self,
        caller: &TaskCaller,
        key: String,
        message: Message,
        context: Option<String>,
    ) -> Result<TaskFollower, TaskError> {
        // This comes first, so that a message finds its task again whatever has become of the workflow's file.
        if let Some(earlier) = self.launcher.run_with_key(&key).await? {
            return Ok(self.follow(self.find(caller, &earlier.to_string()).await?).await?);
        }
        let outline = self.outline(&caller.workflow).await?;
        let optional = outline.inputs.into_iter().filter(|input| !input.required).map(|input| input.name).collect();
        let (vars, message) = blocking(move || (message.vars(&outline.vars, &optional), Json::of(&message))).await;
        let request = api::StartRunRequest {
            path: caller.workflow.to_string_lossy().into_owned(),
            vars: vars?,
            idempotency_key: Some(key),
            ..api::StartRunRequest::default()
        };
        let origin = Origin::A2aCaller { name: caller.name.clone(), context, message };
        let launched = self.launcher.launch(RunSpec { origin, ..runs::spec_of(request, None) }).await?;
        let entry = self.find(caller, &launched.id.to_string()).await?;
        let is_new = launched.run.is_some();
        Ok(if is_new { TaskFollower::at_start(&self.reader, entry)? } else { self.follow(entry).await? })
    }

    async fn answer_task(
        &self,
        caller: &TaskCaller,
        key: String,
        message: &Message,
        entry: TaskEntry,
    ) -> Result<TaskFollower, TaskError> {
        let _one_at_a_time = self.answering.lock(&entry.run.to_string()).await;
        let follower = self.follow(entry).await?;
        let (follower, earlier) = follower.run_blocking(|follower| follower.answering_messages()).await?;
        let question = match earlier.iter().find(|record| record.key == key) {
            Some(record) if follower.is_open(record.question) => record.question,
            Some(_) => return Ok(follower),
            None => self.assign_question(&follower, key, message).await?,
        };
        self.give_answer(caller, &follower, question, message.text()).await?;
        let pass_the_answer = move |follower: &mut TaskFollower| {
            follower.read_log()?;
            while follower.is_open(question) && follower.advance() {}
            Ok(())
        };
        let (follower, ()) = follower.run_blocking(pass_the_answer).await?;
        Ok(follower)
    }

    /// Chooses the question that a new message answers, and stores that choice.
    async fn assign_question(
        &self,
        follower: &TaskFollower,
        key: String,
        message: &Message,
    ) -> Result<usize, TaskError> {
        if follower.state().has_ended() {
            return Err(TaskError::Ended);
        }
        let question = follower.question_to_answer().ok_or_else(not_waiting_for_input)?;
        parse_answer(QuestionKind::Input, &message.text()).map_err(|error| TaskError::Invalid(error.message))?;
        let record = AnsweringMessage::new(key, question, message);
        self.reader.store().write_shelves(vec![Shelf::Messages.add(follower.entry.run, &record)?]).await?;
        Ok(question)
    }

    async fn give_answer(
        &self,
        caller: &TaskCaller,
        follower: &TaskFollower,
        question: usize,
        text: String,
    ) -> Result<(), TaskError> {
        let Answerer { user, client } = Answerer::a2a_caller(&caller.name);
        let env = Variables::from([("USER".into(), user)]);
        let run = api::RunRef {
            run: follower.entry.run.to_string(),
            caller: Some(api::Caller { env, ..api::Caller::default() }),
        };
        let request = api::AnswerRequest { run: Some(run), target: follower.question_id(question), text, client };
        match runs::answer(&self.reader, request).await {
            Ok(_) => Ok(()),
            // A person has just answered or cancelled, or must first resume the run.
            Err(error) if error.kind() == ErrorKind::Conflict => Err(not_waiting_for_input()),
            Err(error) => Err(error.into()),
        }
    }
}

fn not_waiting_for_input() -> TaskError {
    TaskError::Invalid("this task is not waiting for input".to_owned())
}
