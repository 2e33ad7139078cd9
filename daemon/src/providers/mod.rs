//! One call to a model, at any provider. It needs no workflow and no run.
//!
//! A [`ModelCall`] names a model and brings the variables, secrets and configuration to call it with. The [`ModelClient`]
//! finds the provider's address and key (`target.rs`), has `wires` write the request, and sends it (`exchange.rs`). If the
//! provider refuses, `refusal.rs` says what kind of failure that is, and the client waits or gives something up
//! (`concessions.rs`) where that may help. Each cost, token and notice goes to the call's [`Observer`].
//!
//! Fallbacks, tools and repairs belong to the `llm://` adapter, which is one of the callers. The judges are the others.

mod call;
mod client;
mod cloud_auth;
mod concessions;
mod exchange;
mod google_account;
mod open_call;
mod openings;
mod pricing;
mod recognition;
mod refusal;
mod target;
#[cfg(test)]
mod tests;
mod usable;

pub(crate) use call::{Exchanged, ModelCall, Observer, OnUsageLimit, OwnEndpoint};
pub(crate) use client::ModelClient;
pub(crate) use concessions::Concessions;
pub(crate) use open_call::OpenCall;
pub(crate) use pricing::{Tokens, cost_of_reported, cost_of_tokens, estimate_cost, has_price};
pub(crate) use recognition::model_at;
pub(crate) use refusal::Refusal;
pub(crate) use target::wire_of;
