//! What runs a node. An adapter classifies its failures; retries of a node, deadlines and storage are not its concern.

mod a2a;
mod call;
mod fan_out;
mod human;
mod llm;
mod local;
mod log;
mod nested;
mod python;
mod recorded;
mod scope;
mod tools;

use std::sync::{Arc, OnceLock};

use async_trait::async_trait;

pub(crate) use a2a::{GATEWAY_KEY, attach, header_safe};
pub(crate) use call::{Call, Context, Host, InputArtifact};
pub(crate) use llm::{cost_of_tokens, estimate_cost};
pub(crate) use python::{Site, plugin_for};
pub(crate) use scope::Scope;

use crate::gateway::Gateways;
use crate::model::{Failure, Json, Output, Question};
use crate::workflow::{Agent, Node};

pub(crate) enum Reply {
    Outputs(Vec<Output<Json>>),
    /// The node fails, and this output is kept for debugging.
    Refused(Vec<Output<Json>>, Failure),
    /// The node's nested run skipped all its last nodes.
    Skipped,
    /// The node's nested run is interrupted, for this reason.
    Held(crate::secrets::Hidden),
    /// The node needs a person. It is executed again with the answer.
    Ask(Question),
    /// The daemon is stopping, and the work goes on at its next start.
    Suspended,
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

    /// Stops work that an attempt left with its agent, at a crash or a question.
    async fn recall(&self, _call: &Call) {}

    /// Completes if the attempt's open question comes to need no answer.
    async fn question_lapses(&self, _call: &Call) {
        std::future::pending().await
    }

    /// Whether the node's agent could take a call now. It must cost nothing.
    async fn health(&self, _scope: &Scope, _node: &Node) -> Health {
        Health::Alive
    }
}

pub(crate) struct Adapters {
    pub(crate) llm: llm::LlmAdapter,
    /// Starting a run is the service's job, so it supplies the adapter for `workflow://`.
    pub(crate) children: OnceLock<Box<dyn Adapter>>,
    a2a: a2a::A2aAdapter,
    pub(crate) gateways: Arc<Gateways>,
    pub(crate) python: Arc<python::PythonAdapter>,
    /// Takes the place of remote agents.
    #[cfg(test)]
    pub(crate) fake: OnceLock<Arc<dyn Adapter>>,
}

impl Adapters {
    pub(crate) fn new(home: &std::path::Path, http: crate::http::Clients) -> Self {
        let gateways = Arc::new(Gateways::new(http.clone()));
        let python = Arc::new(python::PythonAdapter::new(home.to_owned()));
        let tools = tools::Tools {
            http: http.clone(),
            python: python.clone(),
            home: home.canonicalize().unwrap_or(home.to_owned()),
        };
        Self {
            llm: llm::LlmAdapter::new(http, tools),
            children: OnceLock::new(),
            a2a: a2a::A2aAdapter(gateways.clone()),
            gateways,
            python,
            #[cfg(test)]
            fake: OnceLock::new(),
        }
    }

    pub(crate) fn for_call(&self, call: &Call) -> &dyn Adapter {
        let agent = &call.node().agent;
        if call.splits() {
            &fan_out::Splitter
        } else if call.is_played_back() {
            &recorded::RecordedAdapter
        } else {
            self.of(agent)
        }
    }

    pub(crate) fn of(&self, agent: &Agent) -> &dyn Adapter {
        match agent {
            Agent::Llm(_) => &self.llm,
            #[cfg(test)]
            Agent::A2a(_) if let Some(fake) = self.fake.get() => fake.as_ref(),
            Agent::A2a(_) => &self.a2a,
            Agent::Python(_) => &*self.python,
            Agent::Child(_) => self.children.get().expect("the service has set it").as_ref(),
            Agent::Gather => &fan_out::Gatherer,
            Agent::Human(_) => &human::HumanAdapter,
            Agent::Echo | Agent::Greeter | Agent::Responder => &local::LocalAdapter,
        }
    }
}
