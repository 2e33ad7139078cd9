//! Nodes that are ready, waiting for room under the concurrency caps.

use std::collections::VecDeque;

use indexmap::IndexMap;

use super::SharedSlots;
use crate::model::NodeIndex;
use crate::workflow::{Access, Workflow};

const OVERALL: usize = 0;
/// A reader takes one slot of this cap, and a writer all of them.
const WORKSPACE: usize = 1;

/// Nodes under the same caps share a lane, so a full provider holds up no other, and no step scans the queue.
pub(super) struct Queue {
    lanes: Vec<Lane>,
    lane_of: Vec<usize>,
    /// The free slots under each cap.
    room: Vec<usize>,
    holds_slot: Vec<bool>,
    arrivals: u64,
}

struct Lane {
    /// A node whose agent stands for those of all its nodes.
    example: NodeIndex,
    /// Each cap that it is under, and how much of that a node takes.
    caps: Vec<(usize, usize)>,
    waiting: VecDeque<(u64, NodeIndex)>,
}

impl Queue {
    pub(super) fn new(workflow: &Workflow) -> Self {
        let named: IndexMap<_, _> = workflow.concurrency.by_provider.iter().collect();
        let mut room: Vec<_> =
            [workflow.concurrency.overall, usize::MAX].into_iter().chain(named.values().map(|&&cap| cap)).collect();
        let mut lanes = IndexMap::new();
        let mut lane_of = Vec::with_capacity(workflow.nodes.len());
        for (index, node) in workflow.nodes.iter().enumerate() {
            let caps = node.agent.cap_names().filter_map(|name| Some(2 + named.keys().position(|key| *key == name)?));
            let mut caps: Vec<_> =
                caps.chain([OVERALL]).filter(|_| !node.agent.is_human()).map(|cap| (cap, 1)).collect();
            caps.extend(node.workspace.map(|access| (WORKSPACE, if access == Access::Write { usize::MAX } else { 1 })));
            if let Some(most) = node.fan_out.as_ref().and_then(|fan_out| fan_out.max_parallel) {
                caps.push((room.len(), 1));
                room.push(most);
            }
            let lane = lanes.entry((Vec::from_iter(node.agent.cap_names()), caps));
            lane_of.push(lane.index());
            lane.or_insert(index);
        }
        let lanes =
            lanes.into_iter().map(|((_, caps), example)| Lane { example, caps, waiting: VecDeque::new() }).collect();
        Self { lanes, holds_slot: vec![false; lane_of.len()], lane_of, room, arrivals: 0 }
    }

    /// Makes a place for a worker of this node.
    pub(super) fn add_like(&mut self, node: NodeIndex) {
        self.lane_of.push(self.lane_of[node]);
        self.holds_slot.push(false);
    }

    pub(super) fn push(&mut self, node: NodeIndex) {
        self.arrivals += 1;
        self.lanes[self.lane_of[node]].waiting.push_back((self.arrivals, node));
    }

    pub(super) fn is_empty(&self) -> bool {
        self.lanes.iter().all(|lane| lane.waiting.is_empty())
    }

    /// Gives a slot to the node that has waited longest, of those for which there is one.
    pub(super) fn admit(&mut self, workflow: &Workflow, shared: &mut dyn SharedSlots) -> Option<NodeIndex> {
        let with_room =
            self.lanes.iter().filter(|lane| lane.caps.iter().all(|&(cap, needed)| self.room[cap] >= needed));
        let mut heads: Vec<_> = with_room.filter_map(|lane| Some((*lane.waiting.front()?, lane.example))).collect();
        heads.sort_unstable();
        let ((_, node), _) =
            heads.into_iter().find(|&((_, node), example)| shared.try_take(&workflow.nodes[example].agent, node))?;
        let lane = &mut self.lanes[self.lane_of[node]];
        lane.waiting.pop_front();
        lane.caps.iter().for_each(|&(cap, taken)| self.room[cap] -= taken);
        self.holds_slot[node] = true;
        Some(node)
    }

    /// Returns whether the node held a slot.
    pub(super) fn release(&mut self, node: NodeIndex) -> bool {
        let held = std::mem::take(&mut self.holds_slot[node]);
        if held {
            self.lanes[self.lane_of[node]].caps.iter().for_each(|&(cap, taken)| self.room[cap] += taken);
        }
        held
    }

    pub(super) fn retain(&mut self, keep: impl Fn(NodeIndex) -> bool) {
        self.lanes.iter_mut().for_each(|lane| lane.waiting.retain(|&(_, node)| keep(node)));
    }
}
