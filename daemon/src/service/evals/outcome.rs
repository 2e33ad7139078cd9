//! What a run came to, for an evaluation.
//!
//! An evaluation gives no approval that its case does not spell out, so its run ends at the question. A run that a
//! person did approve can still be a baseline: its log is added up without the answer and without all that followed
//! from it, which gives the state in which an evaluation's run would have stopped.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use binex_proto::{Error, Result, name_of};

use crate::analysis::Digest;
use crate::model::{
    ByNode, Change, Ending, Mode, NodeIndex, NodeState, Output, QuestionKind, RunId, RunInfo, RunState, RunStatus, Skip,
};
use crate::runtime::RunReader;
use crate::secrets::{Secrets, Unopened, markers_in};

/// The ids of the human nodes that a case answers.
pub(super) type Answered = BTreeSet<String>;

pub(super) struct Outcome {
    pub(super) id: RunId,
    pub(super) digest: Digest,
    /// The nodes that no other depends on, and those that the work after an approval would have received.
    pub(super) last_nodes: Vec<String>,
    /// Why the run is no success, if it neither completed nor stopped cleanly at its approvals.
    pub(super) problem: Option<String>,
    pub(super) state: RunState,
    /// For each node whose output holds a secret, its text as it was produced. `secrets` knows those.
    pub(super) real_texts: BTreeMap<String, Result<String, String>>,
    pub(super) secrets: Secrets,
}

impl Outcome {
    pub(super) fn of(reader: &RunReader, id: RunId, answered: &Answered) -> Result<Self> {
        let (info, blobs) = (reader.store().info(id)?, reader.store().blobs());
        let Stopped { state, held, mut children } = Stopped::of(reader, id, answered)?;
        let mut digest = Digest::of(&info, &state, blobs)?;
        let mut problem = problem_of(&state, &held);
        for (index, node) in state.nodes.iter_enumerated() {
            let Some(number) = node.last_question.filter(|&number| held.contains(&index) && state.is_open(number))
            else {
                continue;
            };
            let (question, shown) = (&state.questions[number].question, &mut digest.nodes[&node.plan.id]);
            shown.question = Some(question.text.to_string());
            // What a node has to show at its question stands for its output. A human node shows only its inputs.
            if let Some(child) = children.remove(&index) {
                problem = problem.or(child.problem.as_ref().map(|why| format!("in `{}`, {why}", node.plan.id)));
                shown.outputs = child.last_nodes.iter().flat_map(|id| child.digest.nodes[id].outputs.clone()).collect();
            } else if !is_human(node) {
                for (label, content) in &question.context {
                    shown.outputs.push(Output::new(&**label, blobs.shown(content)?));
                }
            }
        }
        let (mut real_texts, secrets) = (BTreeMap::new(), Secrets::default());
        for node in state.nodes.iter().filter(|node| !node.outputs().is_empty()) {
            let shown = &mut digest.nodes[&node.plan.id];
            if let Some(child) = node.child() {
                shown.inner = Self::of(reader, child, &Answered::new())?.digest.nodes;
            }
            if shown.outputs.iter().any(|output| !markers_in(output.content.raw()).is_empty()) {
                real_texts.insert(node.plan.id.clone(), real_text(reader, node, &secrets)?);
            }
        }
        Ok(Self { id, last_nodes: last_nodes(&state, &held, &digest), digest, problem, state, real_texts, secrets })
    }

    /// An earlier run as a baseline. What it reused counts with the cost and the time that it once took.
    pub(super) fn for_baseline(reader: &RunReader, id: RunId, answered: &Answered) -> Result<Self> {
        let mut outcome = Self::of(reader, id, answered)?;
        refuse_offline(reader, &reader.store().info(id)?)?;
        let origins: BTreeSet<_> = outcome.state.nodes.iter().filter_map(|node| node.reused_from).collect();
        for origin in origins {
            refuse_offline(reader, &reader.store().info(origin)?)?;
            let earlier = Self::of(reader, origin, answered)?;
            let mut reuses_an_approval = false;
            for node in outcome.state.nodes.iter().filter(|node| node.reused_from == Some(origin)) {
                let Some(old) = earlier.digest.nodes.get(&node.plan.id) else { continue };
                reuses_an_approval |= old.question.is_some();
                outcome.digest.nodes[&node.plan.id].take_measures_of(old);
            }
            if !reuses_an_approval {
                continue;
            }
            // The earlier run holds what came before the approval, unless this one has done part of that again.
            let had_ended: HashSet<_> =
                earlier.state.nodes.iter().filter(|node| node.ending().is_some()).map(|node| &node.plan.id).collect();
            let is_redone = |node: &NodeState| {
                node.reused_from.is_none() && !node.attempts.is_empty() && had_ended.contains(&node.plan.id)
            };
            if outcome.state.nodes.iter().any(is_redone) {
                return Err(Error::invalid(format!("{id} has its approval from {origin}, and differs from that run"))
                    .with_hint("`binex eval run` the suite, and bless that run"));
            }
            return Self::for_baseline(reader, origin, answered);
        }
        Ok(outcome)
    }
}

fn real_text(reader: &RunReader, node: &NodeState, secrets: &Secrets) -> Result<Result<String, String>> {
    let mut texts = Vec::new();
    for artifact in node.outputs() {
        match secrets.open(&reader.store().blobs().fetch(&artifact.output.content)?, reader.store().key(), &|_| None) {
            Ok(json) => texts.push(json.text().into_owned()),
            Err(Unopened { label, .. }) => {
                let id = &node.plan.id;
                return Ok(Err(format!(
                    "the output of `{id}` held `{label}`, which a baseline leaves out; run the suite online"
                )));
            }
        }
    }
    Ok(Ok(texts.join("\n")))
}

fn refuse_offline(reader: &RunReader, info: &RunInfo) -> Result<()> {
    let options = reader.store().setup(info.id)?.options;
    if matches!(options.mode, Mode::CacheOnly | Mode::PlayBack(_)) {
        return Err(Error::invalid(format!(
            "{} ran offline, so its replies, costs and times are not real",
            info.name()
        ))
        .with_hint("use a run that was made online"));
    }
    Ok(())
}

/// A run's state without what came of its approvals.
struct Stopped {
    state: RunState,
    /// The nodes that ask for an approval, and all that must wait for them.
    held: HashSet<NodeIndex>,
    /// For each `workflow://` node that asks, what its run came to.
    children: BTreeMap<NodeIndex, Outcome>,
}

impl Stopped {
    fn of(reader: &RunReader, id: RunId, answered: &Answered) -> Result<Self> {
        let mut stopped = Self { state: RunState::new(id), held: HashSet::new(), children: BTreeMap::new() };
        let mut dependents = ByNode::new();
        for event in reader.store().events(id, 0, reader.committed(id)?.position)?.0 {
            match &event.1 {
                Change::Planned(_) => {
                    stopped.state.apply(event);
                    stopped.add_planned(&mut dependents);
                }
                Change::Asked { node, question } if !stopped.held.contains(node) => {
                    let (node, kind) = (*node, question.kind);
                    stopped.state.apply(event);
                    if kind == QuestionKind::Approval && stopped.stops_at(reader, node, answered)? {
                        stopped.hold(vec![node], &dependents);
                    }
                }
                // The loop would not have gone round, so its nodes stay as they are.
                Change::Repeated { by, nodes, .. } if stopped.held.contains(by) => {
                    stopped.hold(nodes.clone(), &dependents);
                }
                Change::AttemptStarted { node, .. }
                | Change::Noted { node, .. }
                | Change::AttemptFailed { node, .. }
                | Change::AttemptInterrupted { node, .. }
                | Change::Released { node }
                | Change::QuestionWithdrawn { node }
                | Change::Continued { node, .. }
                | Change::Asked { node, .. }
                | Change::Answered { node, .. }
                | Change::NodeEnded { node, .. }
                | Change::Reused { node, .. }
                | Change::LoopResumed { node, .. } => {
                    if !stopped.held.contains(node) {
                        stopped.state.apply(event);
                    }
                }
                Change::Repeated { .. }
                | Change::Restored
                | Change::ResumedAfterRestore
                | Change::EndedOnRejection(_)
                | Change::SpentBefore { .. }
                | Change::CarriedOver(_)
                | Change::Warned(_)
                | Change::StatusChanged { .. } => {
                    stopped.state.apply(event);
                }
            }
        }
        if !stopped.held.is_empty() {
            stopped.state.progress.status = RunStatus::Waiting;
        }
        Ok(stopped)
    }

    /// Links the nodes that have just been planned to those before them.
    fn add_planned(&mut self, dependents: &mut ByNode<Vec<NodeIndex>>) {
        let first = dependents.len();
        dependents.resize(self.state.nodes.len(), Vec::new());
        for (index, node) in self.state.nodes.iter_enumerated().skip(first) {
            for &dependency in &node.plan.after {
                dependents[dependency].push(index);
            }
            if let Some(splitter) = node.plan.splitter_of_worker() {
                dependents[index].extend(self.state.gatherer_of(node));
                if self.held.contains(&splitter) {
                    self.held.insert(index);
                }
            }
        }
    }

    /// Whether an evaluation would end at the approval that a node has just asked for.
    fn stops_at(&mut self, reader: &RunReader, index: NodeIndex, answered: &Answered) -> Result<bool> {
        let node = &self.state.nodes[index];
        if is_human(node) {
            let described_by = &self.state.nodes[node.plan.splitter_of_worker().unwrap_or(index)];
            return Ok(!answered.contains(&described_by.plan.id));
        }
        let Some(child) = node.child() else { return Ok(true) };
        // A `workflow://` node also asks whether to go on after a restart, which is no approval of the workflow's.
        let child = Outcome::of(reader, child, &Answered::new())?;
        if child.digest.questions().is_empty() {
            return Ok(false);
        }
        self.children.insert(index, child);
        Ok(true)
    }

    fn hold(&mut self, mut nodes: Vec<NodeIndex>, dependents: &ByNode<Vec<NodeIndex>>) {
        while let Some(node) = nodes.pop() {
            if self.held.insert(node) {
                nodes.extend(&dependents[node]);
            }
        }
    }
}

fn is_human(node: &NodeState) -> bool {
    node.plan.agent.starts_with("human://")
}

fn problem_of(state: &RunState, held: &HashSet<NodeIndex>) -> Option<String> {
    if held.is_empty() && state.progress.status == RunStatus::Completed {
        return None;
    }
    let ended = match held.is_empty() {
        true => format!("the run ended {}", name_of(state.progress.status)),
        false => "the run did not get cleanly to its approval".to_owned(),
    };
    for node in &state.nodes {
        let is_gathered = state.gatherer_of(node).is_some_and(|gatherer| !state.nodes[gatherer].outputs().is_empty());
        if !is_gathered && let Some(failure) = node.failure() {
            return Some(format!("{ended}: `{}`: {}", node.plan.id, failure.message));
        }
    }
    if let Some(asked) =
        state.questions.iter().find(|it| it.answer.is_none() && it.question.kind == QuestionKind::Input)
    {
        let id = &state.nodes[asked.node].plan.id;
        return Some(format!("`{id}` asks a question that the case's `inputs` do not answer: {}", asked.question.text));
    }
    if held.is_empty() {
        return Some(ended);
    }
    for (index, node) in state.nodes.iter_enumerated() {
        match node.ending() {
            Some(Ending::Skipped(Skip::OverBudget)) => return Some(format!("{ended}: its budget is spent")),
            None | Some(Ending::Cancelled) if !held.contains(&index) => {
                return Some(format!("{ended}: `{}` did not finish", node.plan.id));
            }
            _ => {}
        }
    }
    None
}

fn last_nodes(state: &RunState, held: &HashSet<NodeIndex>, digest: &Digest) -> Vec<String> {
    let mut last: HashSet<_> = state.terminal_nodes().map(|node| &node.plan.id).collect();
    for node in held.iter().map(|&index| &state.nodes[index]) {
        if node.is_asking() && !digest.nodes[&node.plan.id].outputs.is_empty() {
            last.insert(&node.plan.id);
        } else if node.ending().is_none() {
            let received = node.plan.after.iter().map(|&before| &state.nodes[before].plan);
            // The output of a `foreach` node itself is only its workers' input.
            last.extend(received.filter(|plan| !plan.is_splitter() || is_human(node)).map(|plan| &plan.id));
        }
    }
    digest.nodes.keys().filter(|id| last.contains(id)).cloned().collect()
}
