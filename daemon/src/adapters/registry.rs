//! The daemon's adapters, and which of them serves an agent.

use std::path::Path;
use std::sync::Arc;

use super::a2a::A2aAdapter;
use super::adapter::Adapter;
use super::http::HttpAdapter;
use super::human::HumanAdapter;
use super::llm::LlmAdapter;
use super::local::LocalAdapter;
use super::python::PythonAdapter;
use super::recorder::Recorder;
use super::shell::{ShellAdapter, Terminals};
use super::tools::Tools;
use super::wait::WaitAdapter;
use crate::gateway::Gateways;
use crate::http::Clients;
use crate::providers::ModelClient;
use crate::workflow::Agent;

pub(crate) struct Adapters {
    pub(crate) models: Arc<ModelClient>,
    pub(crate) gateways: Arc<Gateways>,
    pub(crate) python: Arc<PythonAdapter>,
    pub(crate) terminals: Arc<Terminals>,
    http: HttpAdapter,
    llm: LlmAdapter,
    shell: ShellAdapter,
    remote: Arc<dyn Adapter>,
}

impl Adapters {
    pub(crate) fn new(home: &Path) -> Self {
        let http = Clients::default();
        let models = Arc::new(ModelClient::new(http.clone()));
        let gateways = Arc::new(Gateways::new(http.clone()));
        let recorder = Recorder::new(http.clone(), models.clone(), home);
        let python = Arc::new(PythonAdapter::new(home, recorder.clone()));
        let terminals = Arc::new(Terminals::default());
        let tools =
            Tools { http: http.clone(), python: python.clone(), home: home.canonicalize().unwrap_or(home.to_owned()) };
        Self {
            http: HttpAdapter { clients: http },
            llm: LlmAdapter { client: models.clone(), tools },
            remote: Arc::new(A2aAdapter { gateways: gateways.clone() }),
            shell: ShellAdapter { recorder, terminals: terminals.clone() },
            terminals,
            models,
            gateways,
            python,
        }
    }

    /// Has a fake serve every `a2a://` node.
    #[cfg(test)]
    pub(crate) fn with_remote(self, remote: Arc<dyn Adapter>) -> Self {
        Self { remote, ..self }
    }

    /// `None` for the steps that the runtime does itself, since they work on runs and call no agent.
    pub(crate) fn of(&self, agent: &Agent) -> Option<&dyn Adapter> {
        match agent {
            Agent::Llm(_) => Some(&self.llm),
            Agent::A2a(_) => Some(&*self.remote),
            Agent::Python(_) => Some(&*self.python),
            Agent::Shell(_) => Some(&self.shell),
            Agent::Human(_) => Some(&HumanAdapter),
            Agent::Http(_) => Some(&self.http),
            Agent::Wait(_) => Some(&WaitAdapter),
            Agent::Echo | Agent::Output | Agent::Greeter | Agent::Responder => Some(&LocalAdapter),
            Agent::Child(_) | Agent::Gather => None,
        }
    }
}
