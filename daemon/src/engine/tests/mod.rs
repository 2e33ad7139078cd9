//! A driver without I/O: workflows and scripted replies in, the event log out.

mod cases;
mod flow;
mod properties;

use std::sync::Arc;

use super::*;
use crate::model::{
    Change, Cost, Ending, Event, Failure, FailureKind, Output, QuestionKind, RunId, RunState, Timestamp,
};
use crate::testing::{hidden, sealed};
use crate::workflow::Workflow;

struct NoCaps;

impl SharedSlots for NoCaps {
    fn try_take(&mut self, _: &Agent, _: NodeIndex) -> bool {
        true
    }
}

struct Rig {
    workflow: Arc<Workflow>,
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
        let workflow = Arc::new(crate::testing::workflow(text));
        let ledger = Machine::plan(
            RunId::from_bytes(RUN),
            &workflow,
            |node| (hidden(&node.uri), Default::default()),
            Timestamp(0),
        );
        let machine = Machine::new(workflow.clone(), Arc::default(), ledger, Default::default(), Timestamp(0));
        let mut rig = Self { workflow, machine, log: Vec::new(), jobs: Vec::new(), timers: Vec::new(), clock: 0 };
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
                    self.timers.push(Input::Fetched(node, Ok(vec![Subject::Content(Json::of("large"))])))
                }
                Effect::Later(_, input) => self.timers.push(input),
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
        self.events().for_each(|event| state.apply(event));
        state
    }

    /// Loses all but the log.
    fn crash(&mut self) -> &mut Self {
        let ledger = Ledger::new(self.recovered());
        self.machine =
            Machine::new(self.workflow.clone(), Arc::default(), ledger, Default::default(), Timestamp(self.clock));
        (self.jobs, self.timers) = (Vec::new(), Vec::new());
        self.commit();
        self
    }

    fn state(&self) -> &RunState {
        &self.machine.ledger.state
    }

    fn attempt(&self, name: &str) -> AttemptId {
        let node = self.state().node_named(name).unwrap();
        AttemptId { node, number: self.state().nodes[node].attempts.len() }
    }

    fn reply(&mut self, name: &str, text: &str) -> &mut Self {
        self.send(produced(self.attempt(name), text))
    }

    fn fail(&mut self, name: &str, kind: FailureKind) -> &mut Self {
        self.send(Input::Failed(self.attempt(name), Failure { kind, message: "boom".into() }))
    }

    fn spend(&mut self, name: &str, amount: Option<f64>) -> &mut Self {
        self.send(Input::Noted(self.attempt(name), Note::Cost(Cost { amount, ..Cost::default() })))
    }

    fn ask(&mut self, name: &str) -> &mut Self {
        self.send(asked(self.attempt(name)))
    }

    fn fire_timers(&mut self) -> &mut Self {
        std::mem::take(&mut self.timers).into_iter().for_each(|input| _ = self.send(input));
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
                | Change::Restored
                | Change::ResumedAfterRestore
                | Change::EndedOnRejection(_)
                | Change::SpentBefore { .. } => {
                    return None;
                }
                Change::Repeated { by, .. } => format!("{} goes back", name(by)),
                Change::Reused { node, .. } => format!("{} reused", name(node)),
                Change::AttemptStarted { node, .. } => format!("{} started", name(node)),
                Change::AttemptFailed { node, .. } => format!("{} will retry", name(node)),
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
                    other => format!("{} {other:?}", name(node)),
                },
                Change::Warned(text) => format!("warning: {text}"),
                Change::StatusChanged { status, reason } => format!("run {status:?} {}", reason.unwrap_or_default()),
            })
        };
        self.events().filter_map(tell).map(|line| format!("{}\n", line.trim_end())).collect()
    }
}

fn produced(attempt: AttemptId, text: &str) -> Input {
    Input::Produced(attempt, vec![Output::new("result", Payload::Inline(sealed(text)))], Verdict::Accepted)
}

fn asked(attempt: AttemptId) -> Input {
    Input::Asked(attempt, Question { kind: QuestionKind::Input, text: "?".into(), context: vec![], continuation: None })
}

fn answered(question: usize, text: &'static str) -> Input {
    Input::Answered { question, answer: Answer::Text(text.into()), by: Answerer::default() }
}
