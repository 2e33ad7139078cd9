//! The arguments of each tool. The doc comments in this file are the descriptions that a model reads: a struct's
//! comment describes its tool, and a field's comment its argument.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;

/// List the workflow files under a folder, with their descriptions and `inputs`. Pass a `path` from here to run_workflow.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct ListWorkflows {
    /// The folder to search. Default: the project's; without one, every project that has run a workflow.
    pub(crate) base_dir: Option<String>,
}

/// Read a workflow's file: its `text`, `inputs` and problems, and the `version` that save_workflow needs to replace it.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct GetWorkflow {
    /// The workflow file: absolute, or relative to the project.
    pub(crate) path: String,
}

/// Check the YAML of a workflow without saving or running it. Before you write one, call this with `reference`.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct ValidateWorkflow {
    /// The YAML. Without it, the file at `path` is checked.
    pub(crate) text: Option<String>,
    /// Where it is or will be saved, for the files that it names.
    pub(crate) path: Option<String>,
    /// Also return the reference of the workflow format.
    #[serde(default)]
    pub(crate) reference: bool,
}

/// Save a valid workflow in the project. A workflow can run commands, so the person is asked first.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct SaveWorkflow {
    /// A .yaml file, relative to the project.
    pub(crate) path: String,
    /// The whole YAML.
    pub(crate) text: String,
    /// To replace a file: its `version`, from get_workflow or the last save.
    pub(crate) version: Option<String>,
}

/// Start a new run of a workflow, wait for it, and return its status, cost and final `outputs`. It may call paid
/// models. If the status is `running` or `waiting`, the run goes on: follow `next`, and do not call this again.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct RunWorkflow {
    /// The workflow file: absolute, or relative to the project.
    pub(crate) path: String,
    /// Answers in advance for human:// nodes, by node id. Give an approval (`yes`, or `no: feedback`) only if the
    /// person told you to. For a node left out, the person is asked.
    #[serde(default, deserialize_with = "binex_proto::scalars_as_text")]
    pub(crate) inputs: BTreeMap<String, String>,
    /// Values for the workflow's ${user.NAME} variables, by name; for a file, its path. Messages call these `--var`.
    #[serde(default, deserialize_with = "binex_proto::scalars_as_text")]
    pub(crate) vars: BTreeMap<String, String>,
}

/// Get a run's status, node counts, cost, times, open questions and, once it has ended, its final `outputs`.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct GetRunStatus {
    /// A run id, or `latest`.
    pub(crate) run_id: String,
    /// First wait up to this long for the run to end or to need a person.
    #[serde(default)]
    pub(crate) wait_seconds: f64,
}

/// List the most recent runs, newest first, or find those that hold a text.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct ListRuns {
    /// How many. Default: 10.
    pub(crate) limit: Option<std::num::NonZeroU32>,
    /// Only runs with this text in a prompt, output, tool call, error or variable, in any case. `found` says where.
    pub(crate) grep: Option<String>,
    /// Only runs that started within this span, such as `7d` or `12h`, or since this date.
    pub(crate) since: Option<String>,
    /// Only runs that started before this, which is written like `since`.
    pub(crate) until: Option<String>,
    /// `manual`, `schedule`, `webhook`, `eval`, `record`, `otel` or `python-binex`.
    pub(crate) source: Option<String>,
    /// Only runs with this status, such as `failed` or `waiting`.
    pub(crate) status: Option<String>,
    /// Only runs of the workflow with this name.
    pub(crate) workflow: Option<String>,
}

/// Look inside one node of a run: its inputs, the exact prompt, tool calls, outputs, latency, cost and error, and a
/// list of the `calls` that it or its code made to models.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct DebugNode {
    /// A run id, or `latest`.
    pub(crate) run_id: String,
    /// The node's id in the workflow. That of a recorded command is `main`.
    pub(crate) node_id: String,
    /// Show all of this one of its calls, from 1: its messages, tools and reply.
    pub(crate) call: Option<u32>,
}

/// Find why a run went wrong: the root cause, the nodes that it held up, slow nodes, and what to do. Start here.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct DiagnoseRun {
    /// A run id, or `latest`.
    pub(crate) run_id: String,
}

/// Compare two runs node by node: status, output similarity, latency and cost. Failed and changed nodes come first.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct DiffRuns {
    /// The baseline: a run id, or `latest`.
    pub(crate) run_id_a: String,
    /// The run to compare with it.
    pub(crate) run_id_b: String,
}

/// Run one node of an earlier run again, as a new run, optionally with another model or prompt. Earlier nodes'
/// outputs are reused; the file and the old run stay as they are. Returns `new_run_id` and `node_output`.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct ReplayNode {
    /// The earlier run: a run id, or `latest`.
    pub(crate) run_id: String,
    /// The node to run again.
    pub(crate) node_id: String,
    /// A model for this node, such as `openai/gpt-5.4-mini`.
    pub(crate) model: Option<String>,
    /// A system prompt for this node.
    pub(crate) prompt: Option<String>,
    /// Play back the node's calls before this one, from 1. `model` and `prompt` then change this call alone.
    pub(crate) call: Option<u32>,
    /// With `call`: the text that it gets in place of a model's reply.
    pub(crate) reply: Option<String>,
    /// Reuse the old output of earlier nodes even if they have been edited since.
    #[serde(default)]
    pub(crate) allow_drift: bool,
    /// Also run the nodes that follow it.
    #[serde(default)]
    pub(crate) downstream: bool,
}

/// Run an eval suite against its blessed baselines, and return each case's verdict, failures first. If the status
/// is `running`, call this again with the same path: that joins the evaluation, and repeats nothing.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct EvalRun {
    /// The suite's YAML file: absolute, or relative to the project.
    pub(crate) suite_path: String,
}

/// Get the whole content of an artifact, or of anything that another tool truncated or left out.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct GetArtifact {
    /// The id of an artifact, or the one in a truncation notice.
    pub(crate) artifact_id: String,
    /// Characters to skip.
    #[serde(default)]
    pub(crate) offset: usize,
    /// The most characters to return. Default: all. Read content of over 40,000 characters in pieces.
    pub(crate) limit: Option<usize>,
}

/// Answer a question of a `waiting` run, then wait as run_workflow does. Pass on only what the person said. An
/// approval is the person's to give: the host asks them, or the error says how they can.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct AnswerPrompt {
    /// A run id, or `latest`.
    pub(crate) run_id: String,
    /// The node that asks, or the question's id. Needed only if several questions are open.
    #[serde(alias = "question_id")]
    pub(crate) node_id: Option<String>,
    /// The text; for an approval `yes`, `no` or `no: feedback`. Leave it out to have the host ask the person.
    pub(crate) answer: Option<String>,
}

/// Finish a run that failed, was cancelled or ran over its budget, once the cause is mended. A new run reuses what had
/// finished and runs the rest; this waits as run_workflow does.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct ResumeRun {
    /// A run id, or `latest`.
    pub(crate) run_id: String,
}

/// Stop a run that has not ended. Calls in flight are abandoned; finished nodes keep their results.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct CancelRun {
    /// A run id, or `latest`.
    pub(crate) run_id: String,
}
