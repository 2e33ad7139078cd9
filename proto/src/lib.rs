//! The API between `binexd` and its clients, and how a client finds or starts the daemon.
//!
//! The API's types are generated from `binex.proto`. The same types travel over gRPC and print as the JSON of the CLI
//! and the HTTP API. The files here add methods to them, and hold what the daemon and its clients must agree on: the
//! layout of a home, the kinds of error, and how figures are written.

mod check;
mod connect;
mod decision;
mod environment;
mod error;
pub mod figures;
mod found;
mod generated;
mod home;
mod json;
mod service;
mod start;
mod status;
mod version;

pub use connect::{Client, connect, connect_or_start, wait_until_stopped};
pub use decision::Decision;
pub use environment::{
    CERTIFICATE_FILE_VARIABLES, CERTIFICATE_FOLDERS_VARIABLE, DAEMON_VARIABLES, Replaced, UMASK_VARIABLE,
    current_umask, current_variables, is_base_variable, is_certificate_variable, resolve_certificate_paths,
};
pub use error::{Result, is_from_daemon};
pub use generated::*;
pub use home::{Home, user_folder};
pub use json::{Json, Timestamp, coerce_arguments, name_of, scalars_as_text};
pub use service::{Manager, ServiceUnit};
pub use start::daemon_program;
pub use version::{VERSION, VERSION_HEADER};
