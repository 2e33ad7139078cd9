//! The file format as types. The JSON Schema for editors is generated from them, and the loader takes its keys from it.
//!
//! No value of these types is ever made. The doc comments on them and their fields are the schema's descriptions.
#![expect(dead_code, reason = "the loader reads files itself, to report every problem at its line")]

use std::collections::BTreeMap;
use std::sync::LazyLock;

use schemars::JsonSchema;
use serde_json::Value;

use super::patterns::PATTERN_NAMES;

pub(crate) fn json_schema() -> &'static Value {
    static SCHEMA: LazyLock<Value> = LazyLock::new(|| schemars::schema_for!(Workflow).to_value());
    &SCHEMA
}

/// The keys of one of the mappings here, in the order of its fields.
pub(super) fn keys_of<Mapping: JsonSchema>() -> Vec<&'static str> {
    let root = json_schema();
    // `Workflow` is the root itself, and so is not among the definitions.
    let definition = root["$defs"].get(&*Mapping::schema_name()).unwrap_or(root);
    match definition["properties"].as_object() {
        Some(properties) => properties.keys().map(String::as_str).collect(),
        None => Vec::new(),
    }
}

/// A Binex workflow.
#[derive(JsonSchema)]
#[schemars(deny_unknown_fields, extend("patternProperties" = {"^x-": true}))]
pub(super) struct Workflow {
    version: Option<Or<u32, String>>,
    name: String,
    description: Option<String>,
    /// What a run is given, by name. Each is `${user.NAME}`.
    inputs: Option<BTreeMap<String, Or<InputType, Input>>>,
    /// The run's result, such as `${report.stdout}`.
    output: Option<Value>,
    /// The steps, by id.
    nodes: BTreeMap<String, Node>,
    defaults: Option<Defaults>,
    budget: Option<Budget>,
    /// The most nodes at once; or that by provider, with `default` for all together.
    concurrency: Option<Or<Count, BTreeMap<String, Count>>>,
    /// Told when a run ends or waits for a person.
    webhook: Option<Webhook>,
    /// A cron expression, for `binex scheduler add`.
    schedule: Option<Or<String, Schedule>>,
    /// The servers that `mcp://` tools name.
    mcp_servers: Option<BTreeMap<String, McpServer>>,
    /// A folder to copy, or the details.
    workspace: Option<Or<String, Workspace>>,
}

#[derive(JsonSchema)]
#[schemars(deny_unknown_fields, extend("patternProperties" = {"^x-": true, "^<<$": true}))]
pub(super) struct Node {
    id: Option<String>,
    /// Such as `llm://openai/gpt-5.4-mini`, `a2a://…`, `shell://`, `https://…`, `wait://event`, `local://module.function`, `human://approve` or `workflow://file.yaml`.
    agent: Option<String>,
    description: Option<String>,
    /// Text, or `file://path`.
    system_prompt: Option<String>,
    /// Values for the agent, which may hold `${node.output}`.
    inputs: Option<BTreeMap<String, Value>>,
    /// The names by which references may call its output.
    outputs: Option<Several<String>>,
    depends_on: Option<Several<String>>,
    /// Settings for the agent, or for the pattern.
    config: Option<BTreeMap<String, Value>>,
    /// For `shell://`. A `${…}` in it is always one literal word.
    command: Option<String>,
    /// For `shell://`: what the command reads.
    stdin: Option<Value>,
    /// For `shell://`: its folder, from the workspace or else from this file's.
    cwd: Option<String>,
    /// The exit codes or HTTP statuses that are a success. By default 0, or any status below 300.
    ok_codes: Option<Several<Count>>,
    /// For `wait://time`: how long, such as `15m`.
    r#for: Option<Or<String, f64>>,
    /// For `wait://time`: until when, such as `2027-01-31T09:00:00Z` or `09:00`.
    until: Option<String>,
    /// For `wait://event` and `human://`: how long it waits at most, such as `3d`.
    timeout: Option<Or<String, f64>>,
    on_timeout: Option<OnLimit>,
    /// Whether the node runs after a failure. Without `depends_on`, that is any failure in the workflow.
    run: Option<Run>,
    /// `false` leaves the node's calls to models unrecorded.
    record: Option<Flag>,
    /// Such as `${review.decision} == approved`, or `otherwise`.
    when: Option<Or<String, bool>>,
    retry_policy: Option<RetryPolicy>,
    /// For each attempt.
    deadline_ms: Option<Count>,
    heartbeat_timeout_ms: Option<Count>,
    /// In US dollars.
    budget: Option<Or<Amount, NodeBudget>>,
    cost: Option<Value>,
    /// Models to ask when this one fails.
    fallbacks: Option<Several<String>>,
    /// How a gateway chooses its agent.
    routing: Option<Value>,
    /// `hold` waits for `binex resume` after a crash, in place of running again.
    on_interrupt: Option<OnInterrupt>,
    r#type: Option<String>,
    /// `builtin://NAME`, `python://module.function` or `mcp://SERVER`.
    tools: Option<Several<Or<String, Tool>>>,
    /// A JSON Schema that the output must fit.
    output_schema: Option<Value>,
    repair: Option<Repair>,
    assertions: Option<Several<Assertion>>,
    /// Reuse the output of an earlier call with the same request.
    cache: Option<Flag>,
    /// Go back to an earlier node while a condition holds.
    back_edge: Option<BackEdge>,
    /// Run once for each item of a list: a node's id, a reference such as `${user.rows}`, or the list itself.
    foreach: Option<Or<String, Vec<Value>>>,
    max_items: Option<Count>,
    max_parallel: Option<Count>,
    /// The field that names each worker, such as `$.id`.
    item_key: Option<String>,
    on_item_failure: Option<OnItemFailure>,
    /// Expands the node into several.
    #[schemars(extend("enum" = PATTERN_NAMES))]
    pattern: Option<String>,
    /// For a pattern: a model in place of `agent`.
    model: Option<String>,
    /// For a pattern: changes to its steps, by name.
    steps: Option<BTreeMap<String, Step>>,
    workspace: Option<Access>,
    cao: Option<Value>,
}

#[derive(JsonSchema)]
#[schemars(untagged, inline)]
enum Or<A, B> {
    First(A),
    Second(B),
}

// A number or a flag may also be text, so that it can come from a variable.
type Count = Or<u32, String>;
type Amount = Or<f64, String>;
type Flag = Or<bool, String>;
/// A list, or a single value that stands for a list of one.
type Several<T> = Or<Vec<T>, T>;

/// Defines mappings in which every key is optional.
macro_rules! mappings {
    ($($name:ident { $($field:ident: $kind:ty),* })*) => {
        $(#[derive(JsonSchema)]
        #[schemars(deny_unknown_fields)]
        pub(super) struct $name { $($field: Option<$kind>),* })*
    };
}

mappings! {
    Defaults { deadline_ms: Count, retry_policy: RetryPolicy }
    RetryPolicy { max_retries: Count, backoff: Backoff }
    Budget { max_cost: Amount, currency: String, policy: Policy }
    NodeBudget { max_cost: Amount, policy: Policy }
    Webhook { url: String }
    Schedule { cron: String, timezone: String, vars: BTreeMap<String, Value> }
    Input { r#type: InputType, description: String, default: Value, r#enum: Vec<Value>, required: bool }
    McpServer { command: String, args: Vec<Value>, env: BTreeMap<String, Value>, url: String, headers: BTreeMap<String, String> }
    Workspace { source: Source, path: String, r#ref: String }
    Tool { tool: String, approve: Or<bool, Vec<String>>, name: String, description: String, parameters: BTreeMap<String, Value> }
    Repair { max_attempts: Count, escalate: Flag }
    BackEdge { target: String, when: Or<String, bool>, max_iterations: Count, on_limit: OnLimit }
    Step { prompt: String, system_prompt: String, model: String, max_retries: Count }
    Assertion {
        name: String, contains: Value, lacks: Value, matches: String, equals: Value, min_length: Count, max_length: Count,
        cost_max: Amount, latency_max_ms: Count, judge: String, judge_model: String
    }
}

/// Defines sets of words, which a file spells in snake case.
macro_rules! choices {
    ($($name:ident { $($choice:ident),* })*) => {
        $(#[derive(JsonSchema)]
        #[schemars(rename_all = "snake_case")]
        enum $name { $($choice),* })*
    };
}

choices! {
    Backoff { Exponential, Fixed }
    Policy { Warn, Stop }
    OnInterrupt { Retry, Hold }
    OnItemFailure { Fail, Continue, FailFast }
    OnLimit { Fail, Continue }
    Run { OnSuccess, OnFailure, Always }
    InputType { String, Number, Boolean, Json, File, Files, Table }
    Access { Read, Write }
    Source { Empty, Copy, Git }
}
