//! What lists show of a run: what was fixed at its start, and how far it has come.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::{RunId, Spend, Timestamp};
use crate::secrets::Hidden;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct RunInfo {
    pub(crate) id: RunId,
    pub(crate) workflow_name: Hidden,
    pub(crate) workflow_path: Option<PathBuf>,
    pub(crate) workflow_hash: String,
    pub(crate) project: PathBuf,
    /// The project around the directory of the client that started the run.
    pub(crate) started_from: PathBuf,
    pub(crate) started_at: Timestamp,
    pub(crate) git: Option<Git>,
    pub(crate) budget: Option<f64>,
    /// The run that this one replays, and the node from which.
    pub(crate) forked_from: Option<(RunId, String)>,
    pub(crate) resumed_from: Option<RunId>,
    /// The suite and the case that it was run for.
    pub(crate) eval: Option<(String, String)>,
    /// `None` if a client, an evaluation or another run started it.
    pub(crate) source: Option<RunSource>,
    /// The run of which this one is a `workflow://` node.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) parent: Option<RunId>,
    /// Whether its workflow has an `output`.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) names_output: bool,
}

/// Where a run came from. The API shows these under their stored names.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum RunSource {
    Schedule,
    /// A command that `binex record` ran, or a replay of one.
    Record,
    /// A block of `with binex.observe(…)`, or a replay of one.
    Observe,
    /// The history of Python Binex.
    PythonBinex,
    /// A whole OpenTelemetry trace.
    OtelImport,
    /// A trace whose root span never reached the collector.
    OtelCollectorPartial,
    /// A delivery to one of the gateway's webhooks.
    Webhook,
}

impl RunSource {
    fn is_trace(self) -> bool {
        matches!(self, Self::OtelImport | Self::OtelCollectorPartial)
    }

    /// The id of a run from this source, as people see it.
    pub(crate) fn name_of_run(source: Option<Self>, id: RunId) -> String {
        if source.is_some_and(Self::is_trace) { id.to_string().replace("run_", "otel-") } else { id.to_string() }
    }
}

impl RunInfo {
    /// The run that this one replays or resumes.
    pub(crate) fn earlier_run(&self) -> Option<RunId> {
        self.forked_from.as_ref().map(|(run, _)| *run).or(self.resumed_from)
    }

    pub(crate) fn new(id: RunId, workflow_name: Hidden, project: PathBuf, started_at: Timestamp) -> Self {
        Self {
            id,
            workflow_name,
            workflow_path: None,
            workflow_hash: String::new(),
            started_from: project.clone(),
            project,
            started_at,
            git: None,
            budget: None,
            names_output: false,
            forked_from: None,
            resumed_from: None,
            eval: None,
            source: None,
            parent: None,
        }
    }

    /// Whether it was made from an OpenTelemetry trace, and so has no workflow.
    pub(crate) fn is_trace(&self) -> bool {
        self.source.is_some_and(RunSource::is_trace)
    }

    /// Whether its workflow is one that Binex wrote around a command.
    pub(crate) fn is_of_a_command(&self) -> bool {
        matches!(self.source, Some(RunSource::Record | RunSource::Observe))
    }

    pub(crate) fn is_from_python_binex(&self) -> bool {
        self.source == Some(RunSource::PythonBinex)
    }

    /// The run's id as people see it.
    pub(crate) fn name(&self) -> String {
        RunSource::name_of_run(self.source, self.id)
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Git {
    pub(crate) sha: String,
    pub(crate) dirty: bool,
}

/// How far a run has come.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Progress {
    pub(crate) status: RunStatus,
    pub(crate) reason: Option<Hidden>,
    pub(crate) ended_at: Option<Timestamp>,
    pub(crate) total: u32,
    pub(crate) completed: u32,
    pub(crate) failed: u32,
    pub(crate) skipped: u32,
    pub(crate) blocked: u32,
    pub(crate) cancelled: u32,
    pub(crate) open_questions: u32,
    pub(crate) spend: Spend,
}

impl Progress {
    pub(crate) fn unfinished(&self) -> u32 {
        self.total - self.completed - self.failed - self.skipped - self.blocked - self.cancelled
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum RunStatus {
    #[default]
    Running,
    /// Nothing can go on until a person answers.
    Waiting,
    /// Nothing can go on until a person resumes it, or brings its variables.
    Interrupted,
    Completed,
    Failed,
    OverBudget,
    Cancelled,
    /// An imported trace whose root span never came.
    Partial,
}

impl RunStatus {
    pub(crate) fn is_final(self) -> bool {
        !matches!(self, Self::Running | Self::Waiting | Self::Interrupted)
    }
}
