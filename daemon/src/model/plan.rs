//! What a run's log says of each node before it runs. With this a run can be read without its workflow.

use serde::{Deserialize, Serialize};

use super::defaults::is_default;
use super::{Definition, NodeIndex};
use crate::secrets::Hidden;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct PlannedNode {
    pub(crate) id: String,
    pub(crate) agent: Hidden,
    /// The nodes that it directly depends on. A gatherer's workers are added to these as they are planned.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) after: Vec<NodeIndex>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) budget: Option<f64>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) definition: Option<Definition>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) role: NodeRole,
    /// The id of the pattern that it is a step of.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) group: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) run: RunRule,
}

/// The agent of the node that makes a workflow's `output`.
pub(crate) const OUTPUT_AGENT: &str = "internal://output";

/// What must have become of a node's dependencies for it to run.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum RunRule {
    #[default]
    OnSuccess,
    OnFailure,
    /// Also after a rejection or a cancel.
    Always,
    /// As `OnSuccess`, for a node that only follows nodes with `OnFailure`.
    OnFailurePath,
}

impl RunRule {
    /// Whether the node deals with how the work has ended, and is no part of that work.
    pub(crate) fn is_handler(self) -> bool {
        self != Self::OnSuccess
    }
}

/// A node's part in a `foreach`, which is a splitter, a worker for each item, and a gatherer.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum NodeRole {
    /// It has no part in one.
    #[default]
    Single,
    /// It turns a list into one artifact for each item.
    Splitter { gatherer: NodeIndex, worker_agent: Hidden },
    /// It works on the splitter's artifact at position `item`.
    Worker { splitter: NodeIndex, item: usize },
    /// It joins the workers' results, and is what later nodes depend on.
    Gatherer { splitter: NodeIndex },
}

impl PlannedNode {
    pub(crate) fn is_splitter(&self) -> bool {
        matches!(self.role, NodeRole::Splitter { .. })
    }

    pub(crate) fn is_gatherer(&self) -> bool {
        matches!(self.role, NodeRole::Gatherer { .. })
    }

    pub(crate) fn is_output(&self) -> bool {
        &*self.agent == OUTPUT_AGENT
    }

    pub(crate) fn is_worker(&self) -> bool {
        matches!(self.role, NodeRole::Worker { .. })
    }

    /// `None` unless the node is a worker.
    pub(crate) fn splitter_of_worker(&self) -> Option<NodeIndex> {
        if let NodeRole::Worker { splitter, .. } = self.role { Some(splitter) } else { None }
    }

    /// `None` unless the node is a splitter.
    pub(crate) fn gatherer_of_splitter(&self) -> Option<NodeIndex> {
        if let NodeRole::Splitter { gatherer, .. } = self.role { Some(gatherer) } else { None }
    }
}
