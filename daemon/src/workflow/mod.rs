//! From a workflow's text to a validated `Workflow`.

mod agent;
mod api_keys;
mod checks;
mod child;
mod condition;
mod cron;
mod decisions;
mod definition;
mod discover;
mod evaluate;
mod flow;
mod format;
mod graph;
mod load;
mod node;
mod outline;
mod overrides;
mod patterns;
mod policy;
mod python;
mod references;
mod remote;
mod spec;
mod template;
#[cfg(test)]
mod tests;
mod tools;
mod triggers;
mod workspace;

pub(crate) use agent::{Agent, BUILT_IN_SCHEMES, LlmSettings};
pub(crate) use api_keys::literal_api_keys;
pub(crate) use checks::{Assertion, Check, OutputSchema};
pub(crate) use condition::Condition;
pub(crate) use discover::discover;
pub(crate) use flow::{BackEdge, FanOut, OnItemFailure, OnLimit};
pub(crate) use format::json_schema;
pub(crate) use load::{Bindings, Loaded, Origin, Purpose, SETTINGS, load, unused_var_warning};
pub(crate) use policy::{Budget, Concurrency, MAX_CONCURRENCY, RetryPolicy};
pub(crate) use python::{FRAMEWORK_SCHEMES, PythonEntry, PythonSettings};
pub(crate) use remote::{RemoteSettings, target_url};
pub(crate) use spec::{Dependency, DependencyKind, Node, Pattern, SpecRole, Workflow};
pub(crate) use template::{InputValue, Reference, Template};
pub(crate) use tools::{BuiltIn, McpServer, ToolKind, ToolUse};
pub(crate) use triggers::{Schedule, WEBHOOK_SECRET, WEBHOOK_URL};
pub(crate) use workspace::{Access, WorkspaceSource};
