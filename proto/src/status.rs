//! Which statuses mean that a run or a node has ended.

use crate::{NodeStatus, RunStatus};

impl RunStatus {
    pub fn is_final(self) -> bool {
        match self {
            Self::Running | Self::Waiting | Self::Interrupted => false,
            Self::Completed | Self::Failed | Self::OverBudget | Self::Cancelled | Self::Partial => true,
        }
    }
}

impl NodeStatus {
    pub fn is_final(self) -> bool {
        match self {
            Self::Requested | Self::Running | Self::Waiting | Self::Interrupted => false,
            Self::Completed | Self::Failed | Self::TimedOut | Self::Cancelled | Self::Skipped | Self::Blocked => true,
        }
    }
}
