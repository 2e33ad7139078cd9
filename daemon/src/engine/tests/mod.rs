//! A driver without I/O: workflows and scripted replies in, the event log out.

mod cases;
mod flow;
mod handlers;
mod loop_limits;
mod properties;

use std::sync::Arc;
use std::time::Duration;

use super::*;
use crate::model::{
    Answer, Answerer, Change, Cost, Definition, Ending, Event, Failure, FailureKind, Json, NodeIndex, Note, Output,
    Payload, Phase, Question, QuestionKind, RunId, RunState, Starter, StoredOutput, Subject, Timestamp,
};
use crate::secrets::Secrets;
use crate::testing::sealed;
use crate::workflow::{Agent, Workflow};

struct NoCaps;

impl SharedSlots for NoCaps {
    fn try_take(&mut self, _: &Agent, _: NodeIndex) -> bool {
        true
    }
}

struct Rig {
    workflow: Arc<Workflow>,
    starter: Starter,
    machine: Machine,
    /// What has been committed, as it is stored.
    log: Vec<String>,
    jobs: Vec<Job>,
    timers: Vec<Input>,
    clock: i64,
}

const RUN: [u8; 6] = [1, 2, 3, 4, 5, 6];

impl Rig {
    fn new(text: &str) -> Self {
        Self::started_by(Starter::default(), text)
    }

    fn started_by(starter: Starter, text: &str) -> Self {
        let workflow = Arc::new(crate::testing::workflow(text));
        let ledger = planned(RunId::from_bytes(RUN), &workflow);
        let machine = Machine::new(workflow.clone(), Arc::default(), starter.clone(), ledger, Timestamp(0));
        let mut rig =
            Self { workflow, starter, machine, log: Vec::new(), jobs: Vec::new(), timers: Vec::new(), clock: 0 };
        rig.commit();
        rig
    }

    fn commit(&mut self) {
        self.machine.advance(&mut NoCaps, Timestamp(self.clock));
        let events = self.machine.ledger().take_unstored();
        self.log.extend(events.iter().map(|event| serde_json::to_string(event).unwrap()));
        for effect in self.machine.take_effects() {
            match effect {
                Effect::Execute(job) => self.jobs.push(job),
                Effect::Dismiss(node) => {
                    self.jobs.retain(|job| job.attempt.node != node);
                    self.timers.retain(|timer| !matches!(timer, Input::BackoffOver(waiting) if *waiting == node));
                }
                Effect::Recall(_) | Effect::WatchQuestion(..) => {}
                Effect::Fetch(node, _) => {
                    self.timers.push(Input::Fetched(node, Ok(vec![Subject::Content(Json::of("large"))])));
                }
                Effect::Later(_, input) => self.timers.push(*input),
            }
        }
    }

    fn send(&mut self, input: Input) -> &mut Self {
        self.clock += 1000;
        self.machine.handle(input, Timestamp(self.clock));
        self.commit();
        self
    }

    fn events(&self) -> impl Iterator<Item = Event> {
        self.log.iter().map(|line| serde_json::from_str(line).unwrap())
    }

    fn recovered(&self) -> RunState {
        let mut state = RunState::new(RunId::from_bytes(RUN));
        for event in self.events() {
            state.apply(event);
        }
        state
    }

    /// Loses all but the log.
    fn crash(&mut self) -> &mut Self {
        let ledger = Ledger::new(self.recovered());
        self.machine =
            Machine::new(self.workflow.clone(), Arc::default(), self.starter.clone(), ledger, Timestamp(self.clock));
        self.jobs.clear();
        self.timers.clear();
        self.commit();
        self
    }

    fn state(&self) -> &RunState {
        self.machine.state()
    }

    fn attempt(&self, name: &str) -> AttemptId {
        let node = self.state().node_named(name).unwrap();
        AttemptId { node, number: self.state().nodes[node].attempts.len() }
    }

    fn reply(&mut self, name: &str, text: &str) -> &mut Self {
        let attempt = self.attempt(name);
        match self.jobs.iter().rfind(|job| job.attempt == attempt).cloned() {
            Some(job) => self.produce(&job, vec![result(text)]),
            None => self.send(produced(attempt, vec![result(text)])),
        }
    }

    /// Ends an attempt as the runtime does, with the content that the node's back edges read.
    fn produce(&mut self, job: &Job, outputs: Vec<StoredOutput>) -> &mut Self {
        let mut back_edge_subjects = Vec::new();
        for subjects in job.back_edge_subjects(&self.workflow.nodes[job.spec], &outputs) {
            back_edge_subjects.push(subjects.into_iter().map(|subject| subject.map(content_of)).collect());
        }
        self.send(Input::AttemptEnded(job.attempt, AttemptResult::Produced { outputs, back_edge_subjects }))
    }

    fn fail(&mut self, name: &str, kind: FailureKind) -> &mut Self {
        self.send(failed(self.attempt(name), kind))
    }

    fn limit(&mut self, name: &str, seconds: u64) -> &mut Self {
        let failure = Failure { kind: FailureKind::RateLimit, message: "limited".into() };
        self.send(Input::AttemptEnded(
            self.attempt(name),
            AttemptResult::Limited(Duration::from_secs(seconds), failure),
        ))
    }

    /// Lets time pass until the node's pause is over.
    fn sit_out(&mut self, name: &str) -> &mut Self {
        let Phase::Paused { until, .. } = self.state().nodes[self.attempt(name).node].phase else {
            panic!("{}", self.story())
        };
        self.clock = until.0;
        self.fire_timers()
    }

    fn spend(&mut self, name: &str, amount: Option<f64>) -> &mut Self {
        self.send(Input::Noted(self.attempt(name), Note::Cost(Cost { amount, ..Cost::default() })))
    }

    fn ask(&mut self, name: &str) -> &mut Self {
        self.send(asked(self.attempt(name)))
    }

    fn fire_timers(&mut self) -> &mut Self {
        for input in std::mem::take(&mut self.timers) {
            self.send(input);
        }
        self
    }

    fn story(&self) -> String {
        let name = |node: NodeIndex| &self.state().nodes[node].plan.id;
        let tell = |Event(_, change)| {
            Some(match change {
                Change::Planned(_)
                | Change::Noted { .. }
                | Change::CarriedOver(_)
                | Change::LoopResumed { .. }
                | Change::Continued { .. }
                | Change::Previous { .. }
                | Change::Restored
                | Change::ResumedAfterRestore
                | Change::EndedOnRejection(_)
                | Change::SpentBefore { .. } => {
                    return None;
                }
                Change::Repeated { by, .. } => format!("{} goes back", name(by)),
                Change::WaitBegan { node, .. } => format!("{} waits", name(node)),
                Change::WaitEnded { node } => format!("{} waits no more", name(node)),
                Change::Signalled { node, .. } => format!("{} signalled", name(node)),
                Change::CancelRequested => "cancel requested".to_owned(),
                Change::Reused { node, .. } => format!("{} reused", name(node)),
                Change::AttemptStarted { node, .. } => format!("{} started", name(node)),
                Change::AttemptFailed { node, .. } => format!("{} will retry", name(node)),
                Change::AttemptPaused { node, until, .. } => {
                    format!("{} paused until {} s", name(node), until.0 / 1_000_000)
                }
                Change::AttemptInterrupted { node, held, .. } => format!("{} interrupted, held: {held}", name(node)),
                Change::Released { node } => format!("{} released", name(node)),
                Change::Asked { node, .. } => format!("{} asked", name(node)),
                Change::QuestionWithdrawn { node } => format!("{} asks no more", name(node)),
                Change::Answered { node, answer, .. } => format!("{} answered {}", name(node), answer.shown().text()),
                Change::NodeEnded { node, ending } => match ending {
                    Ending::Completed(_) => format!("{} completed", name(node)),
                    Ending::Failed { failure, discarded } => {
                        format!("{} failed, keeping {}: {}", name(node), discarded.len(), failure.message)
                    }
                    Ending::Blocked(by) => format!("{} blocked by {}", name(node), name(by)),
                    Ending::Skipped(_) | Ending::Cancelled => format!("{} {ending:?}", name(node)),
                },
                Change::Warned(text) => format!("warning: {text}"),
                Change::StatusChanged { status, reason } => format!("run {status:?} {}", reason.unwrap_or_default()),
            })
        };
        self.events().filter_map(tell).map(|line| format!("{}\n", line.trim_end())).collect()
    }
}

fn planned(id: RunId, workflow: &Workflow) -> Ledger {
    Ledger::plan(id, workflow, &Secrets::default(), |_| Definition::default(), Timestamp(0))
}

fn result(text: &str) -> StoredOutput {
    Output::new("result", Payload::Inline(sealed(text)))
}

fn content_of(payload: Payload) -> Json {
    match payload {
        Payload::Inline(content) => content.shown(),
        Payload::Stored { .. } => Json::of("large"),
    }
}

/// For a node without back edges.
fn produced(attempt: AttemptId, outputs: Vec<StoredOutput>) -> Input {
    Input::AttemptEnded(attempt, AttemptResult::Produced { outputs, back_edge_subjects: Vec::new() })
}

fn failed(attempt: AttemptId, kind: FailureKind) -> Input {
    Input::AttemptEnded(attempt, AttemptResult::Failed(Failure { kind, message: "boom".into() }))
}

fn asked(attempt: AttemptId) -> Input {
    let question = Question { kind: QuestionKind::Input, text: "?".into(), context: vec![], continuation: None };
    Input::AttemptEnded(attempt, AttemptResult::Asked(question))
}

fn answered(question: usize, text: &'static str) -> Input {
    Input::Answered { question, answer: Answer::Text(text.into()), by: Answerer::default() }
}
