//! How a remote agent is chosen and spoken to.

use serde::{Deserialize, Serialize};

use crate::secrets::{Hidden, Secrets};

/// The protocol that a remote agent speaks.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) enum Protocol {
    Binex,
    /// A2A 1.0.
    A2a1,
    /// A2A 0.3.
    A2a03,
}

impl Protocol {
    /// The names that people may write. `None` means that the agent's card decides.
    pub(crate) const NAMES: &[(&str, Option<Self>)] = &[
        ("auto", None),
        ("binex", Some(Self::Binex)),
        ("a2a-1.0", Some(Self::A2a1)),
        ("a2a-0.3", Some(Self::A2a03)),
        ("1.0", Some(Self::A2a1)),
        ("0.3", Some(Self::A2a03)),
    ];

    /// The first of the protocol's `NAMES`.
    pub(crate) fn name(self) -> &'static str {
        let entry = Self::NAMES.iter().find(|(_, protocol)| *protocol == Some(self));
        entry.map_or("", |(name, _)| name)
    }
}

/// A node's `routing`. `gateway.yaml` decides the settings that the node leaves out.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Routing {
    pub(crate) prefer: Preference,
    /// The time limit for each try.
    pub(crate) timeout_ms: Option<u32>,
    pub(crate) retry_count: Option<u32>,
    pub(crate) failover: Option<bool>,
}

/// Which agent is tried first, of several that have a capability.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Preference {
    #[default]
    HighestPriority,
    LowestLatency,
}

/// One call that a gateway made, or an agent that it passed over.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Try<T = String> {
    pub(crate) agent: T,
    pub(crate) endpoint: T,
    pub(crate) was_called: bool,
    /// `None` if this agent served the task.
    pub(crate) error: Option<T>,
}

impl Try {
    pub(crate) fn hidden(&self, secrets: &Secrets) -> Try<Hidden> {
        Try {
            agent: secrets.hide(&self.agent),
            endpoint: secrets.hide(&self.endpoint),
            was_called: self.was_called,
            error: self.error.as_deref().map(|error| secrets.hide(error)),
        }
    }
}
