//! Nodes that are ready, and wait for room under the concurrency caps.
//!
//! Nodes that are under the same caps share a lane. Only the first node of each lane is ever looked at, so a full
//! provider holds up no other, and no step scans the queue.

use std::collections::{HashMap, VecDeque};

use indexmap::IndexMap;

use crate::model::{ByNode, NodeIndex, SpecIndex};
use crate::workflow::{Access, Agent, Node, Workflow};

/// The caps that a run shares with others: those of providers, and those of the runs that it is nested in.
pub(crate) trait SharedSlots {
    /// Takes a slot for a node. After a refusal, the driver advances the machine again when one is free.
    fn try_take(&mut self, agent: &Agent, node: NodeIndex) -> bool;
}

/// The positions in `Queue::room` of the caps that every run has.
const OVERALL: usize = 0;
const WORKSPACE: usize = 1;
/// A reader takes one slot of the workspace's cap, and a writer takes them all.
const WORKSPACE_SLOTS: usize = usize::MAX;

pub(super) struct Queue {
    lanes: Vec<Lane>,
    lane_of: ByNode<usize>,
    /// The free slots under each cap.
    room: Vec<usize>,
    held: ByNode<Held>,
    arrivals: u64,
}

/// Which of its lane's claims a node has.
#[derive(Clone, Copy, PartialEq)]
enum Held {
    Nothing,
    All,
    AllButOverall,
}

struct Lane {
    /// A node whose agent is under the same shared caps as those of all the lane's nodes.
    example: SpecIndex,
    claims: Vec<Claim>,
    waiting: VecDeque<Waiting>,
}

/// How many slots a running node takes under one cap.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Claim {
    cap: usize,
    slots: usize,
}

#[derive(Clone, Copy)]
struct Waiting {
    arrival: u64,
    node: NodeIndex,
}

impl Queue {
    pub(super) fn new(workflow: &Workflow) -> Self {
        let mut room = vec![workflow.concurrency.overall, WORKSPACE_SLOTS];
        let mut named_caps = HashMap::new();
        for (name, &slots) in &workflow.concurrency.by_provider {
            named_caps.insert(name.as_str(), room.len());
            room.push(slots);
        }
        let mut examples = IndexMap::new();
        let mut lane_of = ByNode::with_capacity(workflow.nodes.len());
        for (index, node) in workflow.nodes.iter_enumerated() {
            let mut claims = claims_of(node, &named_caps);
            if let Some(slots) = node.fan_out().and_then(|fan_out| fan_out.max_parallel) {
                claims.push(Claim { cap: room.len(), slots: 1 });
                room.push(slots);
            }
            let lane = examples.entry((Vec::from_iter(node.agent.cap_names()), claims));
            lane_of.push(lane.index());
            lane.or_insert(index);
        }
        let mut lanes = Vec::with_capacity(examples.len());
        for ((_, claims), example) in examples {
            lanes.push(Lane { example, claims, waiting: VecDeque::new() });
        }
        Self { lanes, held: vec![Held::Nothing; lane_of.len()].into(), lane_of, room, arrivals: 0 }
    }

    /// Takes in the run's next node, which is a worker of this splitter.
    pub(super) fn add_worker(&mut self, splitter: NodeIndex) {
        self.lane_of.push(self.lane_of[splitter]);
        self.held.push(Held::Nothing);
    }

    pub(super) fn push(&mut self, node: NodeIndex) {
        self.arrivals += 1;
        self.lanes[self.lane_of[node]].waiting.push_back(Waiting { arrival: self.arrivals, node });
    }

    pub(super) fn is_empty(&self) -> bool {
        self.lanes.iter().all(|lane| lane.waiting.is_empty())
    }

    /// Gives a slot to the node that has waited longest, of those for which there is one.
    pub(super) fn admit(&mut self, workflow: &Workflow, shared: &mut dyn SharedSlots) -> Option<NodeIndex> {
        let mut candidates = Vec::new();
        for lane in &self.lanes {
            if let Some(&first) = lane.waiting.front()
                && lane.claims.iter().all(|claim| self.room[claim.cap] >= claim.slots)
            {
                candidates.push((first, lane.example));
            }
        }
        candidates.sort_unstable_by_key(|(first, _)| first.arrival);
        for (Waiting { node, .. }, example) in candidates {
            if shared.try_take(&workflow.nodes[example].agent, node) {
                self.give_slot(node);
                return Some(node);
            }
        }
        None
    }

    fn give_slot(&mut self, node: NodeIndex) {
        let lane = &mut self.lanes[self.lane_of[node]];
        lane.waiting.pop_front();
        for claim in &lane.claims {
            self.room[claim.cap] -= claim.slots;
        }
        self.held[node] = Held::All;
    }

    /// Frees the node's slot, and returns whether it had one.
    pub(super) fn release(&mut self, node: NodeIndex) -> bool {
        let held = std::mem::replace(&mut self.held[node], Held::Nothing);
        if held == Held::Nothing {
            return false;
        }
        for claim in &self.lanes[self.lane_of[node]].claims {
            if held == Held::All || claim.cap != OVERALL {
                self.room[claim.cap] += claim.slots;
            }
        }
        true
    }

    /// For a `workflow://` node whose nested run is paused. It need not take that slot again, since the nested run's own
    /// nodes count against this run's `concurrency`.
    pub(super) fn release_overall_slot(&mut self, node: NodeIndex) {
        if self.held[node] == Held::All {
            self.held[node] = Held::AllButOverall;
            self.room[OVERALL] += 1;
        }
    }

    pub(super) fn remove(&mut self, is_meant: impl Fn(NodeIndex) -> bool) {
        for lane in &mut self.lanes {
            lane.waiting.retain(|waiting| !is_meant(waiting.node));
        }
    }
}

fn claims_of(node: &Node, named_caps: &HashMap<&str, usize>) -> Vec<Claim> {
    let mut claims = Vec::new();
    if !node.agent.only_waits() {
        for &cap in node.agent.cap_names().filter_map(|name| named_caps.get(name)) {
            claims.push(Claim { cap, slots: 1 });
        }
        claims.push(Claim { cap: OVERALL, slots: 1 });
    }
    match node.workspace {
        Some(Access::Write) => claims.push(Claim { cap: WORKSPACE, slots: WORKSPACE_SLOTS }),
        Some(Access::Read) => claims.push(Claim { cap: WORKSPACE, slots: 1 }),
        None => {}
    }
    claims
}
