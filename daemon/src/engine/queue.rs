//! Nodes that are ready, waiting for room under the concurrency caps.

use std::collections::VecDeque;

use indexmap::IndexMap;

use super::SharedSlots;
use crate::model::NodeIndex;
use crate::workflow::Workflow;

const OVERALL: usize = 0;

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
    provider: String,
    caps: Vec<usize>,
    waiting: VecDeque<(u64, NodeIndex)>,
}

impl Queue {
    pub(super) fn new(workflow: &Workflow) -> Self {
        let named: IndexMap<_, _> = workflow.concurrency.by_provider.iter().collect();
        let room = [workflow.concurrency.overall].into_iter().chain(named.values().map(|&&cap| cap)).collect();
        let mut lanes = IndexMap::new();
        let mut lane_of = Vec::with_capacity(workflow.nodes.len());
        for agent in workflow.nodes.iter().map(|node| &node.agent) {
            let caps = agent.cap_names().filter_map(|name| Some(1 + named.keys().position(|key| *key == name)?));
            let caps: Vec<_> = if agent.is_human() { Vec::new() } else { caps.chain([OVERALL]).collect() };
            lane_of.push(lanes.insert_full((agent.provider(), caps), ()).0);
        }
        let lane = |(provider, caps): (&str, _)| Lane { provider: provider.to_owned(), caps, waiting: VecDeque::new() };
        let lanes = lanes.into_keys().map(lane).collect();
        Self { lanes, holds_slot: vec![false; lane_of.len()], lane_of, room, arrivals: 0 }
    }

    pub(super) fn push(&mut self, node: NodeIndex) {
        self.arrivals += 1;
        self.lanes[self.lane_of[node]].waiting.push_back((self.arrivals, node));
    }

    pub(super) fn is_empty(&self) -> bool {
        self.lanes.iter().all(|lane| lane.waiting.is_empty())
    }

    /// Gives a slot to the node that has waited longest, of those for which there is one.
    pub(super) fn admit(&mut self, shared: &mut dyn SharedSlots) -> Option<NodeIndex> {
        let with_room = self.lanes.iter().filter(|lane| lane.caps.iter().all(|&cap| self.room[cap] > 0));
        let mut heads: Vec<_> = with_room.filter_map(|lane| Some((*lane.waiting.front()?, &lane.provider))).collect();
        heads.sort_unstable();
        let ((_, node), _) = heads.into_iter().find(|&((_, node), provider)| shared.try_take(provider, node))?;
        let lane = &mut self.lanes[self.lane_of[node]];
        lane.waiting.pop_front();
        lane.caps.iter().for_each(|&cap| self.room[cap] -= 1);
        self.holds_slot[node] = true;
        Some(node)
    }

    /// Returns whether the node held a slot.
    pub(super) fn release(&mut self, node: NodeIndex) -> bool {
        let held = std::mem::take(&mut self.holds_slot[node]);
        if held {
            self.lanes[self.lane_of[node]].caps.iter().for_each(|&cap| self.room[cap] += 1);
        }
        held
    }

    pub(super) fn retain(&mut self, keep: impl Fn(NodeIndex) -> bool) {
        self.lanes.iter_mut().for_each(|lane| lane.waiting.retain(|&(_, node)| keep(node)));
    }
}
