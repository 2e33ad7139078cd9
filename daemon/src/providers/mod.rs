//! One call to a model, at any provider. It needs no workflow and no run.
//!
//! A [`ModelCall`] names a model and brings the variables, secrets and configuration to call it with. The [`ModelClient`]
//! finds the provider's address and key, sends the request, and tries again where that may help. Each cost, token and
//! notice goes to the call's [`Observer`]. Fallbacks, tools and repairs belong to the `llm://` adapter, which is one of
//! the callers. The judges are the others.

mod call;
mod client;
mod cloud_auth;
mod exchange;
mod google_account;
mod pricing;
mod sampling;
mod target;

pub(crate) use call::{ModelCall, Observer, OwnEndpoint};
pub(crate) use client::ModelClient;
pub(crate) use exchange::Completion;
pub(crate) use pricing::{Tokens, cost_of_reported, cost_of_tokens, estimate_cost, has_price};
pub(crate) use sampling::{RESPONSE_FORMAT, Sampling, drop_signatures};
