//! Outgoing HTTP.
//!
//! Each run has its own proxy and CA settings, so the daemon keeps a client for each set of them (`clients.rs`). A
//! client for a model's own requests refuses private addresses (`public.rs`). `responses.rs` reads a body up to a
//! limit, and turns the errors of a request into failures.
//!
//! For TLS, `trust.rs` reads the certificates that a run trusts, `tls.rs` holds a server to them with the help of
//! `certificate.rs`, and `refusal.rs` explains a refusal.

mod certificate;
mod clients;
mod login;
mod public;
mod refusal;
mod resets;
mod responses;
mod tls;
mod trust;

pub(crate) use self::clients::{ClientSettings, Clients, is_network_variable};
pub(crate) use self::login::{basic_authorization, take_login};
pub(crate) use self::public::require_public;
pub(crate) use self::resets::{end_of_limit, retry_after};
pub(crate) use self::responses::{read_body, root_cause, too_large, transport_failure};
pub(crate) use self::trust::TrustPaths;
