//! One call to one agent, in Binex's own wire or in standard A2A.
//!
//! A caller hands over a `Task` and gets a `Returned`, whichever wire the agent's `Card` calls for. Binex's own wire
//! (`execute.rs`) is a single request that lasts as long as the work. Standard A2A (`standard.rs`) starts a task and
//! polls it. On either wire, a call that is dropped tells the agent to stop (`call.rs`).

pub(crate) mod a2a;
mod call;
mod card;
pub(crate) mod execute;
mod message;
mod request;
mod security;
mod standard;
mod task;

pub(super) use self::call::{cancel, send};
pub(super) use self::card::{Card, CardStatus};
pub(crate) use self::request::{CANCEL_TIMEOUT, fetch};
pub(crate) use self::task::{Asking, Returned, Task, WireArtifact, Work};
