//! Reads an ended run as an evaluation sees it.
//!
//! An evaluation gives no approval that its case does not spell out, so its run ends at the question. A run that a
//! person did approve can still be a baseline: its log is added up without the answer and without all that followed
//! from it, which gives the state in which an evaluation's run would have stopped.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use binex_proto::Result;

use super::problem::problem_of;
use crate::analysis::Digest;
use crate::model::{ByNode, Change, Event, NodeIndex, NodeState, Output, QuestionKind, RunId, RunState, RunStatus};
use crate::runtime::RunReader;
use crate::secrets::{Secrets, Unopened, markers_in};

/// The ids of the human nodes that a case answers.
pub(super) type AnsweredNodes = BTreeSet<String>;

pub(super) struct Outcome {
    pub(super) id: RunId,
    pub(super) digest: Digest,
    /// The nodes that no other depends on, and those whose outputs the work after an approval would have received.
    pub(super) last_nodes: Vec<String>,
    /// Why the run is no success, if it neither completed nor stopped cleanly at its approvals.
    pub(super) problem: Option<String>,
    pub(super) state: RunState,
    /// The text of each node whose output holds a secret. In `digest`, a marker stands in place of the secret.
    pub(super) unmasked_texts: BTreeMap<String, UnmaskedText>,
    /// The secrets that are in `unmasked_texts`.
    pub(super) secrets: Secrets,
}

/// A node's output as it was produced, with its secrets.
pub(super) enum UnmaskedText {
    Available(String),
    /// The output was played back from a baseline, which has only the label of a secret.
    SecretMissing {
        label: String,
    },
}

impl Outcome {
    pub(super) fn of(reader: &RunReader, id: RunId, answered: &AnsweredNodes) -> Result<Self> {
        let info = reader.store().info(id)?;
        let UntilApprovals { state, held, asking_children, .. } = UntilApprovals::read(reader, id, answered)?;
        let mut outcome = Self {
            id,
            digest: Digest::of(&info, &state, reader.store().contents())?,
            last_nodes: Vec::new(),
            problem: problem_of(&state, &held),
            state,
            unmasked_texts: BTreeMap::new(),
            secrets: Secrets::default(),
        };
        outcome.add_open_approvals(reader, &held, asking_children)?;
        outcome.add_nested_runs_and_unmasked_texts(reader)?;
        outcome.last_nodes = last_nodes(&outcome.state, &held, &outcome.digest);
        Ok(outcome)
    }

    /// Adds each open approval to the digest. What a node has to show at its question stands for its output.
    fn add_open_approvals(
        &mut self,
        reader: &RunReader,
        held: &HashSet<NodeIndex>,
        mut asking_children: BTreeMap<NodeIndex, Self>,
    ) -> Result<()> {
        for (index, node) in self.state.nodes.iter_enumerated() {
            let Some(number) = node.last_question else { continue };
            if !held.contains(&index) || !self.state.is_open(number) {
                continue;
            }
            let question = &self.state.questions[number].question;
            let node_digest = &mut self.digest.nodes[&node.plan.id];
            node_digest.question = Some(question.text.to_string());
            if let Some(child) = asking_children.remove(&index) {
                if self.problem.is_none()
                    && let Some(why) = &child.problem
                {
                    self.problem = Some(format!("in `{}`, {why}", node.plan.id));
                }
                node_digest.outputs =
                    child.last_nodes.iter().flat_map(|id| child.digest.nodes[id].outputs.clone()).collect();
            } else if !is_human(node) {
                // A human node is left out, since all that it shows is its inputs.
                for (label, content) in &question.context {
                    node_digest.outputs.push(Output::new(&**label, reader.store().contents().shown(content)?));
                }
            }
        }
        Ok(())
    }

    fn add_nested_runs_and_unmasked_texts(&mut self, reader: &RunReader) -> Result<()> {
        for node in self.state.nodes.iter().filter(|node| !node.outputs().is_empty()) {
            let node_digest = &mut self.digest.nodes[&node.plan.id];
            if let Some(child) = node.child() {
                node_digest.inner = Self::of(reader, child, &AnsweredNodes::new())?.digest.nodes;
            }
            let holds_secret = node_digest.outputs.iter().any(|output| !markers_in(output.content.raw()).is_empty());
            if holds_secret {
                self.unmasked_texts.insert(node.plan.id.clone(), unmask(reader, node, &self.secrets)?);
            }
        }
        Ok(())
    }
}

/// Opens the secrets in a node's outputs, and adds them to `secrets`.
fn unmask(reader: &RunReader, node: &NodeState, secrets: &Secrets) -> Result<UnmaskedText> {
    let store = reader.store();
    let mut texts = Vec::new();
    for artifact in node.outputs() {
        let sealed = store.contents().fetch(&artifact.output.content)?;
        match secrets.open(&sealed, store.key(), &|_| None) {
            Ok(json) => texts.push(json.text().into_owned()),
            Err(Unopened { label, .. }) => return Ok(UnmaskedText::SecretMissing { label }),
        }
    }
    Ok(UnmaskedText::Available(texts.join("\n")))
}

/// The nodes whose outputs count as the output of the run, in the run's order.
fn last_nodes(state: &RunState, held: &HashSet<NodeIndex>, digest: &Digest) -> Vec<String> {
    let mut last: HashSet<_> = state.terminal_nodes().map(|node| &node.plan.id).collect();
    for &index in held {
        let node = &state.nodes[index];
        if node.is_asking() && !digest.nodes[&node.plan.id].outputs.is_empty() {
            last.insert(&node.plan.id);
        } else if node.ending().is_none() {
            let dependencies = node.plan.after.iter().map(|&before| &state.nodes[before].plan);
            // A splitter's output is only its workers' input, so it counts only if a person is asked about it.
            last.extend(dependencies.filter(|plan| !plan.is_splitter() || is_human(node)).map(|plan| &plan.id));
        }
    }
    digest.nodes.keys().filter(|id| last.contains(id)).cloned().collect()
}

fn is_human(node: &NodeState) -> bool {
    node.plan.agent.starts_with("human://")
}

/// A run's state without the answers to its approvals, and without all that followed from them.
struct UntilApprovals {
    state: RunState,
    /// The nodes that ask for an approval, and all that must wait for them. Their later events are left out.
    held: HashSet<NodeIndex>,
    /// The outcome of the nested run of each `workflow://` node that asks for an approval.
    asking_children: BTreeMap<NodeIndex, Outcome>,
    /// For each node, the nodes that wait for it directly.
    dependents: ByNode<Vec<NodeIndex>>,
}

impl UntilApprovals {
    fn read(reader: &RunReader, id: RunId, answered: &AnsweredNodes) -> Result<Self> {
        let mut run = Self {
            state: RunState::new(id),
            held: HashSet::new(),
            asking_children: BTreeMap::new(),
            dependents: ByNode::new(),
        };
        let (events, _) = reader.store().events(id, 0, reader.committed(id)?.position)?;
        for event in events {
            run.apply_unless_held(event, reader, answered)?;
        }
        if !run.held.is_empty() {
            run.state.progress.status = RunStatus::Waiting;
        }
        Ok(run)
    }

    fn apply_unless_held(&mut self, event: Event, reader: &RunReader, answered: &AnsweredNodes) -> Result<()> {
        let Event(_, change) = &event;
        match change {
            Change::Planned(_) => {
                self.state.apply(event);
                self.link_new_nodes();
            }
            Change::Asked { node, question } if !self.held.contains(node) => {
                let node = *node;
                let is_approval = question.kind == QuestionKind::Approval;
                self.state.apply(event);
                if is_approval {
                    self.hold_if_unanswered(node, reader, answered)?;
                }
            }
            // The loop would not have gone round, so its nodes stay as they are.
            Change::Repeated { by, nodes, .. } if self.held.contains(by) => self.hold_with_dependents(nodes.clone()),
            Change::AttemptStarted { node, .. }
            | Change::Noted { node, .. }
            | Change::AttemptFailed { node, .. }
            | Change::AttemptPaused { node, .. }
            | Change::AttemptInterrupted { node, .. }
            | Change::Released { node }
            | Change::QuestionWithdrawn { node }
            | Change::Continued { node, .. }
            | Change::Asked { node, .. }
            | Change::Answered { node, .. }
            | Change::NodeEnded { node, .. }
            | Change::Reused { node, .. }
            | Change::WaitBegan { node, .. }
            | Change::WaitEnded { node, .. }
            | Change::Signalled { node, .. }
            | Change::LoopResumed { node, .. } => {
                if !self.held.contains(node) {
                    self.state.apply(event);
                }
            }
            Change::Repeated { .. }
            | Change::Restored
            | Change::ResumedAfterRestore
            | Change::EndedOnRejection(_)
            | Change::SpentBefore { .. }
            | Change::CarriedOver(_)
            | Change::Warned(_)
            | Change::Previous { .. }
            | Change::CancelRequested
            | Change::StatusChanged { .. } => {
                self.state.apply(event);
            }
        }
        Ok(())
    }

    /// Adds the nodes that have just been planned to `dependents`. The workers of a held splitter are held too.
    fn link_new_nodes(&mut self) {
        let first_new = self.dependents.len();
        self.dependents.resize(self.state.nodes.len(), Vec::new());
        for (index, node) in self.state.nodes.iter_enumerated().skip(first_new) {
            for &dependency in &node.plan.after {
                self.dependents[dependency].push(index);
            }
            if let Some(splitter) = node.plan.splitter_of_worker() {
                self.dependents[index].extend(self.state.gatherer_of(node));
                if self.held.contains(&splitter) {
                    self.held.insert(index);
                }
            }
        }
    }

    /// Holds a node that has just asked for an approval, if an evaluation would end at that approval.
    fn hold_if_unanswered(&mut self, index: NodeIndex, reader: &RunReader, answered: &AnsweredNodes) -> Result<()> {
        let node = &self.state.nodes[index];
        if is_human(node) {
            // A case answers all workers of a `foreach` under the id of their splitter.
            let answered_as = &self.state.nodes[node.plan.splitter_of_worker().unwrap_or(index)];
            if answered.contains(&answered_as.plan.id) {
                return Ok(());
            }
        } else if let Some(child) = node.child() {
            let child = Outcome::of(reader, child, &AnsweredNodes::new())?;
            // A `workflow://` node also asks whether to go on after a restart, which is no approval of the workflow's.
            if child.digest.questions().is_empty() {
                return Ok(());
            }
            self.asking_children.insert(index, child);
        }
        self.hold_with_dependents(vec![index]);
        Ok(())
    }

    fn hold_with_dependents(&mut self, mut nodes: Vec<NodeIndex>) {
        while let Some(node) = nodes.pop() {
            if self.held.insert(node) {
                nodes.extend(&self.dependents[node]);
            }
        }
    }
}
