//! The list of tools: how each is described to a model, and which function serves it.

use binex_proto::{Error, Result, coerce_arguments};
use rmcp::model::{JsonObject, Tool, ToolAnnotations};
use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use schemars::{JsonSchema, Schema};
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::arguments::{
    AnswerPrompt, CancelRun, DebugNode, DiagnoseRun, DiffRuns, EvalRun, GetArtifact, GetRunStatus, GetWorkflow,
    ListRuns, ListWorkflows, ReplayNode, ResumeRun, RunWorkflow, SaveWorkflow, ValidateWorkflow,
};
use crate::call::{Call, Reply};
use crate::{authoring, reading, running};

/// Defines `tools` and `call_tool` from lines of the form `module::function(Arguments) Effect "Title";`. A tool has the
/// name of its function.
macro_rules! catalog {
    ($($module:ident::$tool:ident($arguments:ty) $effect:ident $title:literal;)*) => {
        pub(crate) fn tools() -> Vec<Tool> {
            vec![$(describe_tool(stringify!($tool), $title, Effect::$effect, schema_of::<$arguments>())),*]
        }

        /// Returns `None` if there is no such tool.
        pub(crate) async fn call_tool(call: &Call, name: &str, arguments: JsonObject) -> Option<Result<Reply>> {
            match name {
                $(stringify!($tool) => {
                    let reply = Box::pin(async { $module::$tool(call, parse_arguments(arguments)?).await });
                    Some(reply.await)
                })*
                _ => None,
            }
        }
    };
}

catalog! {
    reading::list_workflows(ListWorkflows) Reads "List workflows";
    authoring::get_workflow(GetWorkflow) Reads "Read a workflow";
    authoring::validate_workflow(ValidateWorkflow) Reads "Check a workflow's text";
    authoring::save_workflow(SaveWorkflow) Writes "Save a workflow";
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

/// What a tool does to runs, which decides the annotations that a host sees.
enum Effect {
    Reads,
    Runs,
    Stops,
    Writes,
}

/// The description of the arguments' schema becomes the tool's own.
fn describe_tool(name: &'static str, title: &str, effect: Effect, mut schema: JsonObject) -> Tool {
    let description = match schema.shift_remove("description") {
        Some(Value::String(description)) => description,
        _ => String::new(),
    };
    let annotations = match effect {
        Effect::Reads => ToolAnnotations::new().read_only(true).destructive(false).idempotent(true).open_world(false),
        // A workflow does whatever its author wrote, so running one is never promised to be harmless.
        Effect::Runs => ToolAnnotations::new().read_only(false).open_world(true),
        Effect::Writes => ToolAnnotations::new().read_only(false).destructive(true).open_world(false),
        Effect::Stops => ToolAnnotations::new().read_only(false).idempotent(true).open_world(false),
    };
    Tool::new(name, description, schema).with_title(title).with_annotations(annotations)
}

fn schema_of<T: JsonSchema>() -> JsonObject {
    let mut settings = SchemaSettings::draft2020_12().with_transform(RecursiveTransform(simplify_schema));
    settings.meta_schema = None;
    let mut schema = settings.into_generator().into_root_schema_for::<T>();
    std::mem::take(schema.ensure_object())
}

/// Leaves only the plainest JSON Schema, which is all that some models take.
fn simplify_schema(schema: &mut Schema) {
    for key in ["title", "format", "default"] {
        schema.remove(key);
    }
    // An optional argument has a list of types, such as `["string", "null"]`.
    if let Some(types) = schema.get("type")
        && let Some(first_type) = types.get(0)
    {
        schema.insert("type".into(), first_type.clone());
    }
    if let Some(Value::String(description)) = schema.get_mut("description") {
        *description = description.replace('\n', " ");
    }
}

fn parse_arguments<T: DeserializeOwned + JsonSchema>(mut arguments: JsonObject) -> Result<T> {
    coerce_arguments(&mut arguments, &schema_of::<T>());
    let text = Value::Object(arguments).to_string();
    serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_str(&text)).map_err(|cause| {
        let message = cause.to_string();
        // The position is one in `text`, which the model has never seen.
        let problem = message.rsplit_once(" at line ").map_or(message.as_str(), |(problem, _)| problem);
        Error::invalid(format!("bad arguments: {problem}"))
    })
}
