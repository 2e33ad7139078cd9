//! `binex scaffold workflow`: writes a workflow file from arrows, or from a named pattern.

use std::io::IsTerminal;
use std::path::{Path, PathBuf};

use binex_proto::{Error, Result};
use indexmap::{IndexMap, IndexSet};
use serde_json::json;

use super::arrows::{self, Graph};
use crate::files::{self, NewFile};
use crate::print::{self, safe};
use crate::prompt;
use crate::session::Session;

const ECHO_AGENT: &str = "local://echo";
const INPUT_AGENT: &str = "human://input";
const APPROVAL_AGENT: &str = "human://approve";
const ENV_EXAMPLE: &str = "OPENAI_API_KEY=\nANTHROPIC_API_KEY=\nGEMINI_API_KEY=\n";

/// The name of each pattern, and its arrows.
const PATTERNS: &[(&str, &str)] = &[
    ("linear", "first -> second -> third"),
    ("fan-out", "plan -> part1, part2, part3"),
    ("fan-in", "part1, part2, part3 -> merge"),
    ("fan-out-fan-in", "plan -> part1, part2, part3 -> merge"),
    ("diamond", "top -> left, right -> bottom"),
    ("multi-stage", "start -> early1, early2 -> late1, late2 -> finish"),
    ("map-reduce", "divide -> map1, map2, map3 -> combine"),
    ("chain-with-review", "write -> review -> rewrite -> finish"),
    ("pipeline-with-validation", "input -> transform -> check -> deliver"),
    ("conditional-routing", "classify -> urgent, routine -> report"),
    ("error-handling", "prepare -> attempt -> tidy"),
    ("human-approval", "write -> approve -> send"),
    ("human-feedback", "write -> feedback -> rewrite -> deliver"),
    ("a2a-multi-agent", "delegate -> investigate -> assess"),
    ("research", "plan -> search1, search2 -> check -> summarize"),
    ("secure-pipeline", "fetch -> transform -> store"),
    ("multi-provider", "plan -> investigate -> summarize"),
    ("reflection", "write -> criticize -> rewrite"),
    ("plan-execute-verify", "plan -> execute -> verify"),
    ("dry-run-harness", "propose -> simulate -> approve -> execute"),
];

/// The agent of each node, by the node's id.
type Agents<'a> = IndexMap<&'a str, String>;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Several are merged into one graph
    arrows: Vec<String>,
    /// The file to write
    #[arg(long, default_value = "pipeline.yaml")]
    name: PathBuf,
    /// Start from a named shape
    #[arg(long)]
    pattern: Option<String>,
    /// List the named shapes
    #[arg(long)]
    list_patterns: bool,
    /// Ask for no models, and use local://echo
    #[arg(long)]
    no_interactive: bool,
    /// Also write .env.example
    #[arg(long)]
    env: bool,
}

pub(super) fn execute(session: &Session, args: Args) -> Result<()> {
    if args.list_patterns {
        list_patterns(session);
        return Ok(());
    }
    let mut lines = Vec::new();
    if let Some(pattern) = &args.pattern {
        lines.push(arrows_of_pattern(pattern)?);
    }
    lines.extend(args.arrows.iter().map(String::as_str));
    let graph = arrows::parse(&lines)?;
    let agents = choose_agents(session, &args, &graph);
    let name = args.name.file_stem().unwrap_or_default().to_string_lossy();
    let text = workflow_yaml(&name, &graph, &agents);
    let mut new_files = vec![NewFile { path: with_yaml_extension(&args.name), text: &text }];
    if args.env {
        new_files.push(NewFile { path: args.name.with_file_name(".env.example"), text: ENV_EXAMPLE });
    }
    files::create_all(session, &new_files, "Run it with `binex run FILE --var query=TEXT`.")
}

fn list_patterns(session: &Session) {
    let patterns: IndexMap<_, _> = PATTERNS.iter().copied().collect();
    let rows = PATTERNS.iter().map(|&(name, arrows)| vec![name.to_owned(), arrows.to_owned()]);
    session.show(&patterns, |_| print::table(&["PATTERN", "ARROWS"], rows));
}

fn arrows_of_pattern(wanted: &str) -> Result<&'static str> {
    match PATTERNS.iter().find(|(name, _)| *name == wanted) {
        Some((_, arrows)) => Ok(arrows),
        None => {
            Err(Error::not_found(format!("there is no pattern `{wanted}`")).with_hint("--list-patterns lists them"))
        }
    }
}

fn with_yaml_extension(path: &Path) -> PathBuf {
    let is_yml = path.extension().is_some_and(|extension| extension == "yml");
    path.with_extension(if is_yml { "yml" } else { "yaml" })
}

fn choose_agents<'a>(session: &Session, args: &Args, graph: &'a Graph) -> Agents<'a> {
    let is_interactive = !args.no_interactive && !session.wants_json() && std::io::stdin().is_terminal();
    let mut agents = Agents::new();
    for id in graph.keys() {
        let agent = match human_agent(id) {
            Some(agent) => agent.to_owned(),
            None if is_interactive => ask_for_agent(id),
            None => ECHO_AGENT.to_owned(),
        };
        agents.insert(id, agent);
    }
    agents
}

/// The agent for a node whose name suggests that it is a person's step.
fn human_agent(id: &str) -> Option<&'static str> {
    if has_any_word(id, &["input", "feedback", "edit", "ask"]) {
        Some(INPUT_AGENT)
    } else if has_any_word(id, &["approve", "confirm", "gate", "human", "review"]) {
        Some(APPROVAL_AGENT)
    } else {
        None
    }
}

fn has_any_word(id: &str, words: &[&str]) -> bool {
    id.to_lowercase().split(['_', '-']).any(|word| words.contains(&word))
}

fn ask_for_agent(id: &str) -> String {
    let reply = prompt::ask(format_args!("Model for `{}`, such as openai/gpt-5.4-mini [none]: ", safe(id)));
    if reply.is_empty() {
        ECHO_AGENT.to_owned()
    } else if reply.contains("://") {
        reply
    } else {
        format!("llm://{reply}")
    }
}

fn workflow_yaml(name: &str, graph: &Graph, agents: &Agents) -> String {
    let mut text = format!("name: {}\n\nnodes:\n", json!(name));
    for (id, dependencies) in graph {
        text += &node_yaml(id, dependencies, agents);
    }
    text
}

fn node_yaml(id: &str, dependencies: &IndexSet<String>, agents: &Agents) -> String {
    let mut text = format!("  {}:\n    agent: {}\n", yaml_name(id), json!(agents[id]));
    if !dependencies.is_empty() {
        let names: Vec<_> = dependencies.iter().map(|dependency| yaml_name(dependency)).collect();
        text += &format!("    depends_on: [{}]\n", names.join(", "));
    }
    let approvals = dependencies.iter().filter(|dependency| agents[dependency.as_str()] == APPROVAL_AGENT);
    let conditions: Vec<_> = approvals.map(|approval| format!("${{{approval}.output}} == approved")).collect();
    if !conditions.is_empty() {
        text += &format!("    when: {}\n", conditions.join(" and "));
    }
    text += "    inputs:\n";
    if dependencies.is_empty() {
        text += "      query: ${user.query}\n";
    }
    for dependency in dependencies {
        text += &format!("      {}: ${{{dependency}.output}}\n", yaml_name(dependency));
    }
    text += "    outputs: [output]\n";
    text
}

/// Quotes a name that YAML would read as something else, such as `1` or `null`.
fn yaml_name(id: &str) -> String {
    let is_keyword = matches!(id.to_lowercase().as_str(), "null" | "true" | "false");
    if id.starts_with(char::is_alphabetic) && !is_keyword { id.to_owned() } else { json!(id).to_string() }
}
