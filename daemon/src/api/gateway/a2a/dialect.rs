//! The three spellings of A2A's objects. Version 1.0 has one for both bindings, and version 0.3 has one for each.

use serde_json::Value;

use crate::gateway::wire::a2a::Version;
use crate::service::published::{Role, TaskState};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Dialect {
    V1,
    V03JsonRpc,
    /// The JSON form of 0.3's protobuf messages, from which 1.0 is descended.
    V03HttpJson,
}

impl Dialect {
    /// The version whose spelling of roles and states this dialect has.
    fn spelling(self) -> Version {
        match self {
            Self::V1 | Self::V03HttpJson => Version::V1,
            Self::V03JsonRpc => Version::V03,
        }
    }

    /// Whether the JSON stands for protobuf messages, in which an enum may be given by number and every number is a double.
    pub(super) fn is_protobuf(self) -> bool {
        self != Self::V03JsonRpc
    }

    /// The field of a message that holds its parts.
    pub(super) fn parts_field(self) -> &'static str {
        if self == Self::V03HttpJson { "content" } else { "parts" }
    }

    pub(super) fn role(self, role: Role) -> String {
        self.spelling().role(match role {
            Role::Caller => "user",
            Role::Agent => "agent",
        })
    }

    pub(super) fn state(self, state: TaskState) -> String {
        self.spelling().state(match state {
            TaskState::Working => "working",
            TaskState::InputRequired => "input-required",
            TaskState::Completed => "completed",
            TaskState::Rejected => "rejected",
            TaskState::Failed => "failed",
            TaskState::Cancelled if self == Self::V03HttpJson => "cancelled",
            TaskState::Cancelled => "canceled",
        })
    }

    /// Adds an object's `kind`, in the dialect that has one.
    pub(super) fn marked(self, kind: &str, object: Value) -> Value {
        self.spelling().marked(kind, object)
    }
}
