//! The documentation says what the programs do.

use crate::harness::{Mock, REPOSITORY, Runnable, World};

fn reference(world: &World, command: &str) -> String {
    let help = world.binex(&format!("{command} -h")).exits(0).stdout;
    let is_global = |line: &&str| ["--json ", "--no-color ", "-h, --help "].iter().any(|flag| line.contains(flag));
    let own: Vec<_> = help.lines().filter(|line| command.is_empty() || !is_global(line)).map(str::trim_end).collect();
    let listed = help.lines().skip_while(|line| *line != "Commands:").skip(1).take_while(|line| !line.is_empty());
    let children = listed.filter_map(|line| line.split_whitespace().next()).filter(|name| *name != "help");
    let children: String = children.map(|name| reference(world, &format!("{command} {name}"))).collect();
    format!(
        "\n### binex{command}\n\n```text\n{}\n```\n{children}",
        own.join("\n").trim_end_matches("Options:").trim_end()
    )
}

#[test]
fn the_cli_reference_is_current() {
    let path = format!("{REPOSITORY}/docs/cli.md");
    let page = std::fs::read_to_string(&path).unwrap();
    let current = format!("{}-->\n{}", page.split_once("-->").unwrap().0, reference(&World::new(), ""));
    if std::env::var_os("UPDATE_DOCS").is_some() {
        std::fs::write(&path, &current).unwrap();
    }
    assert!(std::fs::read_to_string(&path).unwrap() == current, "run: UPDATE_DOCS=1 cargo test reference");
}

#[test]
fn the_readmes_workflow_runs() {
    let readme = std::fs::read_to_string(format!("{REPOSITORY}/README.md")).unwrap();
    let (world, model) = (World::new(), Mock::model("Soft rain"));
    world.write("haiku.yaml", readme.split("```yaml").nth(1).unwrap().split("```").next().unwrap());
    let mut command = world.command("run haiku.yaml --var topic=rain");
    command.env("OPENAI_BASE_URL", &model.url).fed("y\n").exits(0).says("3/3 completed");
    world.binex("trace node latest write").exits(0).says("Write a haiku about rain.");
}
