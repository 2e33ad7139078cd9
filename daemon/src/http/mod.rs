//! Outgoing HTTP.
//!
//! Each run has its own proxy and CA settings, so the daemon keeps a client for each set of them (`clients.rs`). A
//! client for a model's own requests refuses private addresses (`public.rs`). `responses.rs` reads a body up to a
//! limit, and turns the errors of a request into failures.

mod clients;
mod public;
mod responses;

pub(crate) use self::clients::{ClientSettings, Clients, NETWORK_VARIABLES};
pub(crate) use self::public::require_public;
pub(crate) use self::responses::{read_body, root_cause, too_large, transport_failure};
