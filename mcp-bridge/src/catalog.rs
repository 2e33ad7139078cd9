//! The tools, as a model reads about them. A tool's description is the comment on its arguments.

use std::collections::BTreeMap;

use binex_proto::{Error, Result, coerce_arguments};
use rmcp::model::{JsonObject, Tool, ToolAnnotations};
use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use schemars::{JsonSchema, Schema};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::call::{Call, Reply};
use crate::{reading, running};

/// List the workflow files under a folder, with their names and descriptions. Pass a `path` from here to run_workflow.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct ListWorkflows {
    /// The folder to search. Default: the project's; without one, every project that has run a workflow.
    pub(crate) base_dir: Option<String>,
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
    /// Values for the workflow's ${user.NAME} variables, by name. Messages call these `--var`.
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

/// List the most recent runs, newest first.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct ListRuns {
    /// How many. Default: 10.
    pub(crate) limit: Option<std::num::NonZeroU32>,
}

/// Look inside one node of a run: its inputs, the exact prompt, tool calls, outputs, latency, cost and error.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct DebugNode {
    /// A run id, or `latest`.
    pub(crate) run_id: String,
    /// The node's id in the workflow.
    pub(crate) node_id: String,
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
    /// A model for this node, such as `openai/gpt-4o-mini`.
    pub(crate) model: Option<String>,
    /// A system prompt for this node.
    pub(crate) prompt: Option<String>,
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

enum Effect {
    Reads,
    Runs,
    Stops,
}

macro_rules! catalog {
    ($($module:ident::$tool:ident($arguments:ty) $effect:ident $title:literal;)*) => {
        pub(crate) fn tools() -> Vec<Tool> {
            vec![$(tool(stringify!($tool), $title, Effect::$effect, schema_of::<$arguments>())),*]
        }

        /// `None` if there is no such tool.
        pub(crate) async fn call(call: &Call, name: &str, arguments: JsonObject) -> Option<Result<Reply>> {
            match name {
                $(stringify!($tool) => Some(Box::pin(async { $module::$tool(call, read(arguments)?).await }).await),)*
                _ => None,
            }
        }
    };
}

catalog! {
    reading::list_workflows(ListWorkflows) Reads "List workflows";
    running::run_workflow(RunWorkflow) Runs "Run a workflow";
    reading::get_run_status(GetRunStatus) Reads "Get a run's status";
    reading::list_runs(ListRuns) Reads "List runs";
    reading::debug_node(DebugNode) Reads "Debug a node";
    reading::diagnose_run(DiagnoseRun) Reads "Diagnose a run";
    reading::diff_runs(DiffRuns) Reads "Compare two runs";
    running::replay_node(ReplayNode) Runs "Replay a node";
    running::resume_run(ResumeRun) Runs "Resume a run";
    running::eval_run(EvalRun) Runs "Run an eval suite";
    reading::get_artifact(GetArtifact) Reads "Get an artifact";
    running::answer_prompt(AnswerPrompt) Runs "Answer a run's question";
    running::cancel_run(CancelRun) Stops "Cancel a run";
}

fn tool(name: &'static str, title: &str, effect: Effect, mut schema: JsonObject) -> Tool {
    let description = schema.shift_remove("description").as_ref().and_then(Value::as_str).unwrap_or("").to_owned();
    // A workflow does whatever its author wrote, so running one is never promised to be harmless.
    let annotations = match effect {
        Effect::Reads => ToolAnnotations::new().read_only(true).destructive(false).idempotent(true).open_world(false),
        Effect::Runs => ToolAnnotations::new().read_only(false).open_world(true),
        Effect::Stops => ToolAnnotations::new().read_only(false).idempotent(true).open_world(false),
    };
    Tool::new(name, description, schema).with_title(title).with_annotations(annotations)
}

/// Only the plainest JSON Schema, which is all that some models take.
fn schema_of<T: JsonSchema>() -> JsonObject {
    let plain = RecursiveTransform(|schema: &mut Schema| {
        ["title", "format", "default"].into_iter().for_each(|key| _ = schema.remove(key));
        if let Some(first) = schema.get("type").and_then(|types| types.get(0)).cloned() {
            schema.insert("type".into(), first);
        }
        if let Some(Value::String(text)) = schema.get_mut("description") {
            *text = text.replace('\n', " ");
        }
    });
    let settings = SchemaSettings::draft2020_12().with(|settings| settings.meta_schema = None).with_transform(plain);
    std::mem::take(settings.into_generator().into_root_schema_for::<T>().ensure_object())
}

fn read<T: DeserializeOwned + JsonSchema>(mut arguments: JsonObject) -> Result<T> {
    coerce_arguments(&mut arguments, &schema_of::<T>());
    let text = Value::Object(arguments).to_string();
    serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_str(&text)).map_err(|cause| {
        let said = cause.to_string();
        Error::invalid(format!(
            "bad arguments: {}",
            said.rsplit_once(" at line ").map_or(&*said, |(problem, _)| problem)
        ))
    })
}
