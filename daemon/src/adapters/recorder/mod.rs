//! The recorder: a program's calls to models pass through the daemon, and each becomes a call of its node.
//!
//! An attempt that runs a program opens a [`Session`], and binds the program's [`Token`] to it. The program sends its calls
//! to the token's address on a loopback port (`endpoint.rs`), either because its HTTP client has been told to, or because a
//! variable such as `OPENAI_BASE_URL` leads there (`variables.rs`).
//!
//! For each call (`calls.rs`), the session first looks on the node's tape (`matching.rs`). A request that was answered before
//! gets the same reply, for nothing. Any other is held to the budgets and caps, and is passed on as it came (`relay.rs`). The
//! program gets the end of its reply only when the call is on disk.
//!
//! The same address keeps the results of `@binex.step`, and a graph's state (`progress.rs`).

mod addresses;
mod baseline;
mod calls;
mod changes;
mod endpoint;
mod incoming;
mod live_call;
mod matching;
mod outgoing;
mod progress;
mod refused;
mod relay;
mod responses;
mod seen_usage;
mod session;
mod usage;
mod variables;

pub(super) use changes::{changes_in, reply_with_text};
pub(crate) use endpoint::{Recorder, Token};
pub(crate) use session::Session;
pub(crate) use variables::Diversion;
