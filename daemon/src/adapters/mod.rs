//! What calls a node's agent: one adapter for each scheme.
//!
//! An adapter is given a [`Call`], which has two halves. The [`AttemptRequest`] is plain data: it says what to do, and
//! could be sent to another machine. The [`Host`] is what this machine adds: the run's variables and connections, and
//! small traits through which the adapter reports, stores content and asks whether it may spend. An adapter sees neither
//! the workflow nor the store.
//!
//! An adapter classifies its failures. Retries, deadlines, the cache and checks of the output are the runtime's job.

mod a2a;
mod adapter;
mod attachments;
mod call;
mod host;
mod http;
mod human;
mod llm;
mod local;
mod log;
mod mcp_client;
mod printed;
mod python;
mod recorder;
mod registry;
mod request;
mod resources;
mod sdk;
mod shell;
mod tool_output;
mod tools;
mod wait;

pub(crate) use a2a::{GATEWAY_KEY, header_safe};
pub(crate) use adapter::{Adapter, Health, Reply};
pub(crate) use attachments::{attach, store_attachments};
pub(crate) use call::Call;
pub(crate) use host::{
    BudgetGuard, CallSlot, Content, Host, OpenedThread, Reporter, RunFiles, StoredFile, ThreadEnd, Threads,
    TrustedFiles,
};
pub(crate) use llm::{Asked, ask_judge};
pub(crate) use python::{PythonAdapter, plugin_for};
pub(crate) use registry::Adapters;
pub(crate) use request::{Answered, AttemptRequest, InputArtifact, NodeSettings};
pub(crate) use resources::{GatewayUse, Resources};
pub(crate) use shell::{Ended, Invocation, Terminals};
