//! The agents that could take a task, and the order in which they are tried.

use std::sync::Arc;

use binex_proto::Health;
use reqwest::Client;

use super::agents::RegisteredAgent;
use super::peer::Peer;
use crate::model::{Preference, Try};

/// The agents that have not been tried yet for one task.
pub(super) struct Candidates<'a> {
    /// In the order of the file.
    pub(super) untried: Vec<Candidate<'a>>,
    pub(super) preference: Preference,
    /// Whether the task is meant for one agent in particular, which is then tried even if it is down.
    pub(super) is_agent_fixed: bool,
    /// Whether another agent may be tried after one has failed.
    pub(super) may_fail_over: bool,
}

pub(super) struct Candidate<'a> {
    pub(super) name: &'a str,
    pub(super) peer: Arc<Peer>,
    pub(super) client: Client,
    pub(super) priority: i32,
}

/// An agent's place in the order of trying. The fields are compared from the top, and the lowest rank goes first.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Rank {
    /// Alive comes before degraded.
    health: Health,
    /// The priority or the latency, whichever the task prefers.
    preferred_measure: i128,
    other_measure: i128,
    /// The position among the untried agents.
    position: usize,
}

impl<'a> Candidates<'a> {
    /// Removes the agent to try next. Health changes while a task is tried, so each next agent is chosen afresh.
    pub(super) fn take_best(&mut self) -> Option<Candidate<'a>> {
        let best = self.best()?;
        Some(self.untried.remove(best.position))
    }

    /// Whether another agent would be tried if the present one failed.
    pub(super) fn has_spare(&self) -> bool {
        self.may_fail_over && self.best().is_some()
    }

    fn best(&self) -> Option<Rank> {
        let ranks = self.untried.iter().enumerate().map(|(position, it)| it.rank(self.preference, position));
        ranks.filter(|rank| self.is_agent_fixed || rank.health != Health::Down).min()
    }
}

impl<'a> Candidate<'a> {
    pub(super) fn registered(agent: &RegisteredAgent<'a>) -> Self {
        Self {
            name: &agent.entry.name,
            peer: agent.peer.clone(),
            client: agent.client.clone(),
            priority: agent.entry.priority,
        }
    }

    pub(super) fn endpoint(&self) -> &str {
        &self.peer.address.endpoint
    }

    /// The record of a call to this agent.
    pub(super) fn called(&self, error: Option<String>) -> Try {
        Try { agent: self.name.to_owned(), endpoint: self.endpoint().to_owned(), was_called: true, error }
    }

    /// The record of this agent not being called, because it is down.
    pub(super) fn passed_over(&self, problem: &str) -> Try {
        let error = format!("passed over, since it is down: {problem}");
        Try { was_called: false, ..self.called(Some(error)) }
    }

    fn rank(&self, preference: Preference, position: usize) -> Rank {
        let condition = self.peer.condition();
        let health = condition.health;
        let priority = i128::from(self.priority);
        let latency = condition.latency.map_or(i128::MAX, |latency| latency.as_millis() as i128);
        match preference {
            Preference::HighestPriority => {
                Rank { health, preferred_measure: priority, other_measure: latency, position }
            }
            Preference::LowestLatency => Rank { health, preferred_measure: latency, other_measure: priority, position },
        }
    }
}
