//! Reads a task from its run's log, one change of status at a time.
//!
//! The statuses and their times come from the stored events. So every stream of a task has the same updates in the same
//! order, however slow its reader is, and a task reads the same after a restart.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use binex_proto::{Error, Result};

use super::artifacts::{TaskArtifact, artifacts_of};
use super::message::{AnsweringMessage, Message};
use super::task::{Artifacts, Detail, Task, TaskState, TaskStatus};
use crate::blocking::blocking;
use crate::model::{Event, FailureKind, QuestionKind, RunState, RunStatus, Timestamp};
use crate::runtime::RunReader;
use crate::store::{LogPosition, Shelf, TaskEntry};

pub(super) struct TaskFollower {
    reader: RunReader,
    pub(super) entry: TaskEntry,
    /// How far the log has been read.
    position: LogPosition,
    /// The events that have been read, and are not yet in `run`. They end where a commit does.
    unapplied: VecDeque<Event>,
    run: RunState,
    /// The last event that may have changed the stage.
    last_change: Moment,
    stage: Stage,
    stage_began: Moment,
    /// The questions that have been put to the caller.
    asked: BTreeSet<usize>,
    /// No question before this one can be for the caller any more.
    next_question: usize,
}

/// What a task's status is made from.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Stage {
    Working {
        completed_nodes: u32,
    },
    /// The run waits for something that the caller may not give, such as an approval.
    WaitingForPerson,
    Asking {
        question: usize,
    },
    Ended(TaskState),
}

/// A place in a run's log.
#[derive(Clone, Copy)]
struct Moment {
    at: Timestamp,
    event_count: u64,
}

/// Following the log.
impl TaskFollower {
    /// The task as it was before its first event.
    pub(super) fn at_start(reader: &RunReader, entry: TaskEntry) -> Result<Self> {
        let start = Moment { at: reader.store().info(entry.run)?.started_at, event_count: 0 };
        Ok(Self {
            reader: reader.clone(),
            run: RunState::new(entry.run),
            entry,
            position: 0,
            unapplied: VecDeque::new(),
            last_change: start,
            stage: Stage::Working { completed_nodes: 0 },
            stage_began: start,
            asked: BTreeSet::new(),
            next_question: 0,
        })
    }

    /// The task as it is now. This blocks.
    pub(super) fn up_to_date(reader: &RunReader, entry: TaskEntry) -> Result<Self> {
        let mut follower = Self::at_start(reader, entry)?;
        follower.catch_up()?;
        Ok(follower)
    }

    /// Does something that blocks, off the async threads. Returns the follower with the outcome.
    pub(super) async fn run_blocking<T: Send + 'static>(
        mut self,
        work: impl FnOnce(&mut Self) -> Result<T> + Send + 'static,
    ) -> Result<(Self, T)> {
        blocking(move || work(&mut self).map(|outcome| (self, outcome))).await
    }

    /// This blocks.
    pub(super) fn catch_up(&mut self) -> Result<()> {
        self.read_log()?;
        while self.advance() {}
        Ok(())
    }

    /// Reads what has been committed since the last read. This blocks.
    pub(super) fn read_log(&mut self) -> Result<()> {
        let end = self.reader.committed(self.entry.run)?.position;
        let (events, position) = self.reader.store().events(self.entry.run, self.position, end)?;
        self.unapplied.extend(events);
        self.position = position;
        Ok(())
    }

    /// Goes on to the task's next status. Returns whether the events that have been read hold one.
    pub(super) fn advance(&mut self) -> bool {
        let summary = |run: &RunState| (run.progress.status, run.progress.completed, run.progress.open_questions);
        while let Some(event) = self.unapplied.pop_front() {
            let Event(at, _) = event;
            let status_before = self.run.progress.status;
            let summary_before = summary(&self.run);
            self.run.apply(event);
            if summary(&self.run) != summary_before {
                self.last_change = Moment { at, event_count: self.run.event_count };
            }
            // A waiting run closes its questions before it says why, so halfway through a commit it may seem to wait
            // for something else.
            let status = self.run.progress.status;
            let is_halfway = status != RunStatus::Running && status == status_before && !self.unapplied.is_empty();
            if !is_halfway && self.update_stage() {
                return true;
            }
        }
        false
    }

    /// Returns whether the stage has changed.
    fn update_stage(&mut self) -> bool {
        let status = self.run.progress.status;
        let stage = if status == RunStatus::Completed && !self.run.open_rejections.is_empty() {
            Stage::Ended(TaskState::Rejected)
        } else if let Some(state) = TaskState::of_ended_run(status) {
            Stage::Ended(state)
        } else if status == RunStatus::Running {
            Stage::Working { completed_nodes: self.run.progress.completed }
        } else if status == RunStatus::Waiting
            && let Some(question) = self.first_question_for_caller()
        {
            self.asked.insert(question);
            Stage::Asking { question }
        } else {
            Stage::WaitingForPerson
        };
        if stage == self.stage {
            return false;
        }
        self.stage = stage;
        self.stage_began = self.last_change;
        true
    }

    /// The first open question that asks for input. A caller may be a model, so it is never given an approval.
    fn first_question_for_caller(&mut self) -> Option<usize> {
        while let Some(asked) = self.run.questions.get(self.next_question) {
            if asked.question.kind == QuestionKind::Input && self.run.is_open(self.next_question) {
                return Some(self.next_question);
            }
            self.next_question += 1;
        }
        None
    }

    /// Returns when the log has more than has been read. The task must not have ended.
    pub(super) async fn wait_for_commit(&self) -> Result<()> {
        match self.reader.require_live(self.entry.run) {
            Ok(run) => run.wait_until(|committed| committed.position > self.position).await.map(drop),
            Err(_) if self.reader.committed(self.entry.run)?.progress.status.is_final() => Ok(()),
            Err(error) => Err(error),
        }
    }
}

/// The task, as far as the log has been followed.
impl TaskFollower {
    pub(super) fn state(&self) -> TaskState {
        match self.stage {
            Stage::Working { .. } | Stage::WaitingForPerson => TaskState::Working,
            Stage::Asking { .. } => TaskState::InputRequired,
            Stage::Ended(state) => state,
        }
    }

    /// The question that a new message would answer. It has been put to the caller, and is still open.
    pub(super) fn question_to_answer(&self) -> Option<usize> {
        self.asked.last().copied().filter(|&question| self.is_open(question))
    }

    pub(super) fn is_open(&self, question: usize) -> bool {
        question < self.run.questions.len() && self.run.is_open(question)
    }

    pub(super) fn question_id(&self, question: usize) -> String {
        self.run.question_id(question)
    }

    pub(super) fn status(&self) -> TaskStatus {
        let remark = |text| Message::of_agent(format!("{}-{}", self.entry.run, self.stage_began.event_count), text);
        let message = match self.stage {
            Stage::Asking { question } => Some(self.question_message(question)),
            Stage::WaitingForPerson => Some(remark("Waiting for a person on the agent's side.".to_owned())),
            Stage::Ended(TaskState::Rejected) => Some(remark(
                "A person on the agent's side has rejected a step, so what follows it did not run.".to_owned(),
            )),
            Stage::Ended(TaskState::Failed) => why_failed(&self.run).map(remark),
            Stage::Working { completed_nodes: 0 } | Stage::Ended(_) => None,
            Stage::Working { completed_nodes } => Some(remark(format!("Steps completed: {completed_nodes}."))),
        };
        TaskStatus { state: self.state(), since: self.stage_began.at, message }
    }

    /// This blocks.
    pub(super) fn task(&self, detail: Detail) -> Result<Task> {
        let artifacts = match detail.artifacts {
            Artifacts::Included => Some(self.artifacts()?),
            Artifacts::Omitted => None,
        };
        let history = self.history(detail.history_length.unwrap_or(usize::MAX))?;
        Ok(Task { id: self.entry.run, context: self.entry.context.clone(), status: self.status(), history, artifacts })
    }

    /// There are none until the run has completed, since a loop may replace an output. This blocks.
    pub(super) fn artifacts(&self) -> Result<Vec<TaskArtifact>> {
        if !matches!(self.state(), TaskState::Completed | TaskState::Rejected) {
            return Ok(Vec::new());
        }
        artifacts_of(&self.run, self.reader.store())
    }

    /// The latest messages, oldest first.
    fn history(&self, max_length: usize) -> Result<Vec<Message>> {
        let mut history = self.questions_and_answers()?;
        if history.len() >= max_length {
            history.drain(..history.len() - max_length);
        } else if let Some(first) = self.first_message()? {
            history.insert(0, first);
        }
        Ok(history)
    }

    /// `None` for a run that was stored in format 1.
    fn first_message(&self) -> Result<Option<Message>> {
        let store = self.reader.store();
        let Some(payload) = store.setup(self.entry.run)?.options.starter.a2a_message else { return Ok(None) };
        serde_json::from_str(store.contents().shown(&payload)?.raw()).map_err(|cause| {
            Error::internal(format!("the message that started {} cannot be read: {cause}", self.run.id))
        })
    }

    /// What a person on the agent's side has answered is left out.
    fn questions_and_answers(&self) -> Result<Vec<Message>> {
        let mut records = self.answering_messages()?;
        records.sort_by_key(|record| record.received_at);
        let mut latest_records: BTreeMap<_, _> = records.into_iter().map(|record| (record.question, record)).collect();
        let mut messages = Vec::new();
        for (question, asked) in self.run.questions.iter().enumerate() {
            if let Some(given) = &asked.answer
                && given.by.is_a2a_caller()
                && let Some(record) = latest_records.remove(&question)
            {
                messages.push(self.question_message(question));
                messages.push(record.into_message(given.answer.shown().text()));
            } else if self.asked.contains(&question) && self.stage != (Stage::Asking { question }) {
                messages.push(self.question_message(question));
            }
        }
        Ok(messages)
    }

    /// This blocks.
    pub(super) fn answering_messages(&self) -> Result<Vec<AnsweringMessage>> {
        Ok(self.reader.store().group(Shelf::Messages, self.entry.run)?)
    }

    fn question_message(&self, question: usize) -> Message {
        Message::of_agent(self.question_id(question), self.run.questions[question].question.text.to_string())
    }
}

/// The first line of the first failure that the run has not gone on without, or else the run's own reason.
fn why_failed(state: &RunState) -> Option<String> {
    for node in &state.nodes {
        if let Some(failure) = node.failure()
            && !state.is_tolerated(node)
            && let Some(line) = failure.message.lines().next()
        {
            // These quote the agent's own paths, settings and workflows.
            let is_private = matches!(failure.kind, FailureKind::Config | FailureKind::Internal);
            let line =
                if is_private { "the fault is on the agent's side, where `binex diagnose` says why" } else { line };
            return Some(format!("`{}` failed: {line}", node.plan.id));
        }
    }
    state.progress.reason.as_deref().map(String::from)
}
