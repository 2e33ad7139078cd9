//! Following a run to its end: progress and questions on stderr, then the result on stdout.
//!
//! A `Follower` runs a `Watcher` until the run stops or the person presses Ctrl-C, and then prints the result. The
//! watcher reads the run's events. It hands changes of nodes to `Progress` and questions to `Dialog`, and sends the
//! answers back. If the daemon dies, it reconnects and goes on after the last event that it saw.

mod dialog;
mod flags;
mod folding;
mod follower;
mod progress;
mod reconnect;
mod watcher;

pub(crate) use self::flags::FollowFlags;
pub(crate) use self::follower::{Follower, listen_for};
pub(crate) use self::reconnect::{Reconnector, reattach_hint};
