//! From a workflow's text to a validated `Workflow`.
//!
//! The files here define what a loaded workflow is made of, with `Workflow` and `Node` in `spec.rs`, and what can be
//! done with those parts during a run: rendering a `Template`, evaluating a `Condition`, fingerprinting a node. `load/`
//! builds all of them from a file's text and reports every problem that it finds. Nothing else here depends on `load/`.

mod agent;
mod checks;
mod condition;
mod condition_syntax;
mod cron;
mod definition;
mod discover;
mod evaluate;
mod flow;
mod format;
mod http;
mod inputs;
mod load;
mod of_command;
mod patterns;
mod policy;
mod python;
mod reference;
mod remote;
mod schedule;
mod settings;
mod shell;
mod spec;
mod template;
#[cfg(test)]
mod tests;
mod tools;
mod wait;
mod workspace;
mod written_secrets;

pub(crate) use agent::{Agent, BUILT_IN_SCHEMES, LlmSettings, SCHEMES_LEFT_TO_PLUGINS};
pub(crate) use checks::{Assertion, Check, OutputSchema};
pub(crate) use condition::Condition;
pub(crate) use discover::discover;
pub(crate) use flow::{BackEdge, FanOut, List, OnItemFailure, OnLimit};
pub(crate) use format::json_schema;
pub(crate) use http::{HttpSettings, in_url, setting_input, url_input};
pub(crate) use inputs::{Input, InputFiles};
pub(crate) use load::{Bindings, GivenInputs, Loaded, Origin, Purpose, RecentLoads, load, unused_var_warning};
pub(crate) use of_command::{COMMAND_NODE, COMMAND_VAR, RecordedCommand, STDIN_VAR};
pub(crate) use policy::{Budget, Concurrency, RetryPolicy};
pub(crate) use python::{FRAMEWORK_SCHEMES, PythonEntry, PythonSettings};
pub(crate) use reference::{Reference, Source as ReferenceSource};
pub(crate) use remote::{RemoteSettings, target_url};
pub(crate) use schedule::Schedule;
pub(crate) use settings::{MAX_CONCURRENCY, SETTINGS, WEBHOOK_SECRET, WEBHOOK_URL};
pub(crate) use shell::{STDIN_INPUT, ShellSettings};
pub(crate) use spec::{Dependency, DependencyKind, Node, Pattern, SpecRole, Workflow};
pub(crate) use template::{InputValue, Template};
pub(crate) use tools::{BuiltIn, McpServer, ToolKind, ToolUse};
pub(crate) use wait::{OnTimeout, Wait, parse_duration, parse_time};
pub(crate) use workspace::{Access, WorkspaceSource};
pub(crate) use written_secrets::literal_api_keys;
