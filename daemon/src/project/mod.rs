//! Where a workflow lives, and the variables that it runs with.
//!
//! A `Project` is found from a workflow's folder. It decides which `.env` goes into a run's `Environment`, and which
//! Python runs its code. The daemon serves many projects at once, so none of this is a setting of the daemon's own
//! process: each program that a run starts is given its variables and its `Umask`. `workspace/` has the folder that a
//! run's nodes share.

mod dotenv;
mod environment;
mod environment_sources;
mod git;
mod interpreter;
mod private_files;
mod process;
mod root;
mod umask;
mod uv;
mod workspace;

pub(crate) use environment::{Environment, Variables};
pub(crate) use environment_sources::Environments;
pub(crate) use git::GitProbe;
pub(crate) use interpreter::find_interpreter;
pub(crate) use private_files::{PRIVATE_FILES, is_private_file};
pub(crate) use process::{ProcessGroup, describe_exit, suspend_tree};
pub(crate) use root::{Project, is_outside_projects, require_folder};
pub(crate) use umask::Umask;
pub(crate) use uv::uv_workspace_of;
pub(crate) use workspace::{Changes, Role, Seed, StoppingProcess, Visit, Workspace, remove_all, unusable_workspace};
