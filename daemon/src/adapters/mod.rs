//! What runs a node. An adapter classifies its failures; retries of a node, deadlines and storage are not its concern.

mod a2a;
mod call;
mod http;
mod human;
mod llm;
mod local;
mod log;
mod python;

use async_trait::async_trait;

pub(crate) use call::{Call, Host, InputArtifact, Scope};
pub(crate) use http::{NETWORK_VARIABLES, too_large};
pub(crate) use python::{Site, plugin_for};

use crate::model::{Failure, Json, Output, Question};
use crate::workflow::{Agent, Node};

pub(crate) enum Reply {
    Outputs(Vec<Output<Json>>),
    /// The node needs a person. It is executed again with the answer.
    Ask(Question),
}

pub(crate) enum Health {
    Alive,
    Degraded(String),
    Down(String),
}

#[async_trait]
pub(crate) trait Adapter: Send + Sync {
    /// The future is dropped on a cancel or a deadline.
    async fn execute(&self, call: &Call) -> Result<Reply, Failure>;

    /// Stops whatever dropping `execute` did not.
    async fn cancel(&self, _call: &Call) {}

    /// Whether the node's agent could take a call now. It must cost nothing.
    async fn health(&self, _scope: &Scope, _node: &Node) -> Health {
        Health::Alive
    }
}

pub(crate) struct Adapters {
    llm: llm::LlmAdapter,
    a2a: a2a::A2aAdapter,
    pub(crate) python: python::PythonAdapter,
}

impl Adapters {
    pub(crate) fn new(home: &std::path::Path) -> Self {
        let http = http::Clients::default();
        Self {
            llm: llm::LlmAdapter::new(http.clone()),
            a2a: a2a::A2aAdapter::new(http),
            python: python::PythonAdapter::new(home.to_owned()),
        }
    }

    pub(crate) fn of(&self, agent: &Agent) -> &dyn Adapter {
        match agent {
            Agent::Llm(_) => &self.llm,
            Agent::A2a(_) => &self.a2a,
            Agent::Python(_) => &self.python,
            Agent::Human(_) => &human::HumanAdapter,
            Agent::Echo | Agent::Greeter | Agent::Responder => &local::LocalAdapter,
        }
    }
}
