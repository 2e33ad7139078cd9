//! What a program has finished besides its calls: steps, the states of a graph, and a thread that outlasts the run.

use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use serde::{Deserialize, Serialize};

use super::incoming::Hints;
use super::matching::{Entry, Found, Wanted};
use super::refused::Refused;
use super::session::Session;
use crate::adapters::{OpenedThread, ThreadEnd};
use crate::model::{Circumstances, EntryId, Failure, FinishedTask, GraphState, Json, KeptStep, Note};

/// The other end is in `python/_binex_recorder/link.py`.
#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Message {
    FindStep {
        name: String,
        arguments: Json,
    },
    KeepStep {
        name: String,
        arguments: Json,
        result: Json,
        task: String,
    },
    /// Gives the states so far, and puts the workspace back as the last of them left it.
    ReadGraph {},
    KeepGraph {
        state: Json,
        finished_task: Option<String>,
    },
    OpenThread {
        name: String,
    },
    /// Says what the graph starts from.
    BeginThread {
        state: Json,
    },
    /// This and the next take effect once the node's output has passed its checks.
    SaveThread {
        state: Json,
    },
    AddToThread {
        additions: Json,
    },
    EnterBlock {},
    Warn {
        text: String,
    },
}

#[derive(Serialize)]
struct Answer {
    /// Empty if nothing was found.
    found: Vec<Json>,
    is_offline: bool,
}

impl Session {
    pub(super) async fn take_progress(&self, headers: &HeaderMap, body: &[u8]) -> Result<Response, Refused> {
        let message = serde_json::from_slice(body)
            .map_err(|cause| Refused::new(StatusCode::BAD_REQUEST, self.host.resources.quote(&cause.to_string())))?;
        let circumstances = Hints::of(headers).circumstances(&self.folders, self.own_task.as_ref());
        self.host.reporter.progress();
        let found = match message {
            Message::FindStep { name, arguments } => Ok(self.find_step(&name, &arguments, &circumstances).await?),
            Message::KeepStep { name, arguments, result, task } => {
                self.keep_step(&name, [arguments, result], task, circumstances).await.map(|()| Vec::new())
            }
            Message::ReadGraph {} => self.read_graph().await,
            Message::KeepGraph { state, finished_task } => {
                self.keep_graph(state, finished_task).await.map(|()| Vec::new())
            }
            Message::OpenThread { name } => self.open_thread(&name).await,
            Message::BeginThread { state } => self.begin_thread(state).await.map(|()| Vec::new()),
            Message::SaveThread { state } => self.save_thread(state).await.map(|()| Vec::new()),
            Message::AddToThread { additions } => {
                self.host.threads.hold_end(ThreadEnd::Additions(additions));
                Ok(Vec::new())
            }
            Message::EnterBlock {} => {
                self.state().has_entered_block = true;
                Ok(Vec::new())
            }
            Message::Warn { text } => {
                self.host.reporter.warn(&text);
                Ok(Vec::new())
            }
        };
        let found = found.map_err(|failure| self.refuse(failure))?;
        Ok(axum::Json(Answer { found, is_offline: self.is_offline }).into_response())
    }

    async fn find_step(
        &self,
        name: &str,
        arguments: &Json,
        circumstances: &Circumstances,
    ) -> Result<Vec<Json>, Refused> {
        // After a refusal the node fails, so nothing more may take effect.
        if let Some(refusal) = self.refusal() {
            return Err(self.refuse(refusal));
        }
        let wanted = Wanted { name, request: &self.comparable(arguments), url: "", circumstances };
        let Found::Entry(entry @ Entry { note: Note::Step(step), .. }) = self.entries.take(&wanted).await else {
            self.refuse_if_it_must_match(&wanted).await?;
            return Ok(Vec::new());
        };
        for inner in self.entries.take_within(&step.finished.id) {
            self.adopt(inner);
        }
        self.adopt(entry);
        let result = async {
            self.restore_workspace(&step.finished).await?;
            self.fetch_for_program(&step.result, &step.circumstances).await
        };
        Ok(vec![result.await.map_err(|failure| self.refuse(failure))?])
    }

    async fn keep_step(
        &self,
        name: &str,
        [arguments, result]: [Json; 2],
        task: String,
        circumstances: Circumstances,
    ) -> Result<(), Failure> {
        let reply = Json::of(&self.last_text().trim());
        let reply = reply.raw().trim_matches('"');
        let step = KeptStep {
            uses_last_reply: !reply.is_empty() && arguments.raw().contains(reply),
            id: EntryId::random(),
            name: self.host.hide(name),
            arguments: self.host.content.keep(arguments).await?,
            result: self.host.content.keep_to_be_repeated(result).await?,
            circumstances,
            finished: self.finished(task).await?,
        };
        self.host.reporter.commit(Note::Step(Box::new(step))).await;
        Ok(())
    }

    async fn read_graph(&self) -> Result<Vec<Json>, Failure> {
        if let Some(last) = self.graph.iter().rev().find_map(|state| state.finished.as_ref()) {
            self.restore_workspace(last).await?;
        }
        let mut states = Vec::new();
        for GraphState { state, .. } in &self.graph {
            states.push(self.host.content.fetch(state.clone()).await?);
        }
        // The calls that are not made again were changed when they were made.
        self.state().has_changed_a_call |= !states.is_empty();
        Ok(states)
    }

    async fn keep_graph(&self, state: Json, finished_task: Option<String>) -> Result<(), Failure> {
        // A task that has got over a refusal must run again.
        if self.refusal().is_some() {
            return Ok(());
        }
        let state = self.host.content.keep_to_be_repeated(state).await?;
        let finished = match finished_task {
            Some(task) => Some(self.finished(task).await?),
            None => None,
        };
        self.host.reporter.commit(Note::Graph(Box::new(GraphState { id: EntryId::random(), state, finished }))).await;
        Ok(())
    }

    /// Gives whether it is a branch, and then its state if Binex holds one.
    async fn open_thread(&self, name: &str) -> Result<Vec<Json>, Failure> {
        let OpenedThread { state, is_branch } = self.host.threads.open(name).await?;
        let mut found = vec![Json::of(&is_branch)];
        if let Some(state) = state {
            found.push(self.host.content.fetch(state).await?);
        }
        Ok(found)
    }

    async fn begin_thread(&self, state: Json) -> Result<(), Failure> {
        self.host.threads.note_start(&self.host.content.keep(state).await?).await
    }

    async fn save_thread(&self, state: Json) -> Result<(), Failure> {
        self.host.threads.hold_end(ThreadEnd::State(self.host.content.keep(state).await?));
        Ok(())
    }

    /// A workspace is rolled back when its writer stops short, so what a task that does not run again wrote must be saved.
    async fn finished(&self, id: String) -> Result<FinishedTask, Failure> {
        let workspace = if self.writes_workspace { Some(self.host.resources.workspace.save().await?) } else { None };
        Ok(FinishedTask { id, workspace })
    }

    async fn restore_workspace(&self, task: &FinishedTask) -> Result<(), Failure> {
        match &task.workspace {
            Some(commit) if self.writes_workspace => self.host.resources.workspace.restore(commit).await,
            Some(_) | None => Ok(()),
        }
    }
}
