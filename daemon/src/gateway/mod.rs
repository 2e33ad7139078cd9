//! Reaching remote agents: their wires, their health, and the routing of a task to one that can take it.
//!
//! A `Peer` is the agent at one `Address`, with its card and its health. `wire/` makes one call to it. A `Gateway` is
//! the agents of one `gateway.yaml`: the prober checks their health in the background, and the router picks one of them
//! for a task and fails over to the next. `Gateways` holds the peers and the gateways, so that all runs share them.

mod address;
mod agents;
mod candidates;
mod config;
mod config_reader;
mod external;
mod file;
mod peer;
mod prober;
mod registry;
mod router;
pub(crate) mod wire;

pub(crate) use address::Address;
pub(crate) use agents::Gateway;
pub(crate) use config::{IncomingWebhook, Published};
pub(crate) use external::ExternalGateway;
pub(crate) use file::{GatewayFile, literal_secrets};
pub(crate) use peer::Peer;
pub(crate) use registry::Gateways;
pub(crate) use router::{Routed, Target, Unrouted};
