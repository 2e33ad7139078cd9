//! From a `RunSpec` to a run that is on disk and has its task.
//!
//! 1. `launcher.rs` takes the locks, and gives back the earlier run if the idempotency key is known.
//! 2. `prepare.rs` makes a `NewRun`, off the async threads. It calls on:
//!    - `inherit.rs`, for what a replay or a resume takes from the earlier run;
//!    - `loading.rs` and `lockfile.rs`, to load the workflow and hold it to its lockfile;
//!    - `answers.rs`, to check the answers given in advance;
//!    - `forking.rs`, to have the engine end the nodes that need not run again;
//!    - `setup.rs`, to seal what is stored of the start.
//! 3. `launcher.rs` starts the run's task, and returns when its first commit is on disk.
//!
//! Nothing is spent or listed before step 3, so any refusal before it leaves no run behind.

mod answers;
mod call_fork;
mod forking;
mod imported;
mod inherit;
mod launcher;
mod loading;
mod lockfile;
mod prepare;
mod previous;
mod setup;

pub(crate) use answers::{answerer, parse_answer};
pub(crate) use launcher::Launcher;
pub(crate) use loading::{
    LoadFor, LoadRequest, LoadedFile, ValidWorkflow, WorkflowFile, WorkflowLoader, project_around,
};
pub(crate) use lockfile::{Lock, lockfile_path};
pub(crate) use prepare::gateway_url;
pub(super) use setup::may_read_any_variable;
