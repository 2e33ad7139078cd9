//! `scaffold workflow`: arrows part layers, commas part nodes, and a node depends on the whole layer before it.

use std::io::IsTerminal;
use std::path::PathBuf;

use binex_proto::{Error, Result};
use indexmap::{IndexMap, IndexSet};
use serde_json::json;

use crate::print::{self, safe};
use crate::session::Session;

const ECHO: &str = "local://echo";
const SHAPES: &[(&str, &str)] = &[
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

/// Each node, with those that it depends on.
type Graph = IndexMap<String, IndexSet<String>>;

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

pub(super) fn execute(session: &Session, args: Args) -> Result<u8> {
    if args.list_patterns {
        let rows = SHAPES.iter().map(|&(name, arrows)| vec![name.to_owned(), arrows.to_owned()]);
        session
            .show(&IndexMap::<_, _>::from_iter(SHAPES.iter().copied()), |_| print::table(&["PATTERN", "ARROWS"], rows));
        return Ok(0);
    }
    let shape = args.pattern.map(|wanted| {
        let found = SHAPES.iter().find(|(name, _)| *name == wanted);
        found.ok_or_else(|| {
            Error::not_found(format!("there is no pattern `{wanted}`")).with_hint("--list-patterns lists them")
        })
    });
    let graph =
        parse(shape.transpose()?.map(|&(_, arrows)| arrows).into_iter().chain(args.arrows.iter().map(String::as_str)))?;
    let asks = !args.no_interactive && !session.json && std::io::stdin().is_terminal();
    let agents = graph
        .keys()
        .map(|id| {
            (id.as_str(), human_step(id).map_or_else(|| if asks { ask_model(id) } else { ECHO.into() }, String::from))
        })
        .collect();
    let name = args.name.file_stem().unwrap_or_default().to_string_lossy();
    let text = workflow(&name, &graph, &agents);
    let mut files = vec![(
        args.name.with_extension(args.name.extension().filter(|it| *it == "yml").unwrap_or("yaml".as_ref())),
        text.as_str(),
    )];
    files.extend(
        args.env.then(|| {
            (args.name.with_file_name(".env.example"), "OPENAI_API_KEY=\nANTHROPIC_API_KEY=\nGEMINI_API_KEY=\n")
        }),
    );
    super::scaffold::write_new(session, &files, "Run it with `binex run FILE --var query=TEXT`.")
}

fn parse<'a>(lines: impl Iterator<Item = &'a str>) -> Result<Graph> {
    let refusal = |problem: String| {
        Error::conflict(problem).with_hint("write it in quotes, as in \"plan -> search, read -> write\"")
    };
    let mut graph = Graph::new();
    for line in lines.map(|line| line.replace('→', "->")) {
        let mut before = Vec::new();
        for layer in line.split("->") {
            let names: Vec<_> = layer.split(',').map(|name| name.trim().to_owned()).collect();
            for name in &names {
                let is_plain = name.len() <= 100 && name.chars().all(|it| it.is_alphanumeric() || "_-".contains(it));
                if !is_plain || ["", "user", "env"].contains(&name.as_str()) {
                    return Err(refusal(format!("`{name}` cannot be a node's name")));
                }
                graph.entry(name.clone()).or_default().extend(before.iter().cloned());
            }
            before = names;
        }
    }
    let (mut placed, mut before) = (IndexSet::new(), None);
    while before.replace(placed.len()) != Some(placed.len()) {
        for (id, after) in &graph {
            if after.iter().all(|it| placed.contains(&it)) {
                placed.insert(id);
            }
        }
    }
    match graph.keys().find(|id| !placed.contains(id)) {
        Some(id) => Err(refusal(format!("the arrows before `{id}` go round in a cycle"))),
        None if graph.is_empty() => Err(refusal("there are no nodes".into())),
        None => Ok(graph),
    }
}

fn human_step(id: &str) -> Option<&'static str> {
    let says = |words: &[&str]| id.to_lowercase().split(['_', '-']).any(|word| words.contains(&word));
    let input = says(&["input", "feedback", "edit", "ask"]).then_some("human://input");
    input.or(says(&["approve", "confirm", "gate", "human", "review"]).then_some("human://approve"))
}

fn ask_model(id: &str) -> String {
    print::write_err(format_args!("Model for `{}`, such as openai/gpt-4o-mini [none]: ", safe(id)));
    match std::io::stdin().lines().next().and_then(Result::ok).unwrap_or_default().trim() {
        "" => ECHO.into(),
        uri if uri.contains("://") => uri.into(),
        model => format!("llm://{model}"),
    }
}

fn workflow(name: &str, graph: &Graph, agents: &IndexMap<&str, String>) -> String {
    // YAML would read some names, such as `1` or `null`, as other things.
    let quoted = |id: &str| {
        if id.starts_with(char::is_alphabetic) && !["null", "true", "false"].contains(&&*id.to_lowercase()) {
            id.to_owned()
        } else {
            json!(id).to_string()
        }
    };
    let mut text = format!("name: {}\n\nnodes:\n", json!(name));
    for (id, after) in graph {
        text += &format!("  {}:\n    agent: {}\n", quoted(id), json!(agents[id.as_str()]));
        if !after.is_empty() {
            text += &format!("    depends_on: [{}]\n", Vec::from_iter(after.iter().map(|id| quoted(id))).join(", "));
        }
        let gates = after
            .iter()
            .filter(|id| agents[id.as_str()] == "human://approve")
            .map(|id| format!("${{{id}.output}} == approved"));
        text.extend(gates.reduce(|all, gate| format!("{all} and {gate}")).map(|when| format!("    when: {when}\n")));
        let inputs: String = after.iter().map(|id| format!("      {}: ${{{id}.output}}\n", quoted(id))).collect();
        text += &format!(
            "    inputs:\n{}    outputs: [output]\n",
            if after.is_empty() { "      query: ${user.query}\n" } else { &inputs }
        );
    }
    text
}

#[cfg(test)]
use proptest::test_runner::{Config, RngSeed};

#[cfg(test)]
proptest::proptest! {
    #![proptest_config(match std::env::var_os("FUZZ") {
        Some(_) => Config { cases: u32::MAX, failure_persistence: None, ..Config::default() },
        None => Config { rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Config::default() },
    })]
    #[test]
    fn fuzz_arrows(text in "([a-cé ,>-]|->|→){0,16}") {
        for (id, after) in parse([text.as_str()].into_iter()).unwrap_or_default() {
            proptest::prop_assert!(text.contains(&id) && !after.contains(&id));
        }
    }
}
