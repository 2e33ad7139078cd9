use binex_proto::{PluginCheck, PluginList, Result, ValidateRequest};
use console::style;

use super::Vars;
use crate::print::{self, brief, out, safe};
use crate::session::Session;

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// List the schemes that this project's Python can serve
    List,
    /// Import all that a workflow's nodes name; exit 1 if anything is missing
    Check {
        file: String,
        #[command(flatten)]
        vars: Vars,
    },
}

pub(crate) async fn execute(session: &Session, command: Command) -> Result<u8> {
    let (mut daemon, caller) = (session.daemon().await?, session.caller.clone());
    let Command::Check { file, vars } = command else {
        session.show(&daemon.list_plugins(caller).await?.into_inner(), list);
        return Ok(0);
    };
    let request = ValidateRequest { caller: Some(caller), path: file, vars: vars.into_map(), probe: false };
    let checked = daemon.check_plugins(request).await?.into_inner();
    session.show(&checked, check);
    Ok((!checked.ok).into())
}

fn list(list: &PluginList) {
    let built_in = list.builtins.iter().map(|adapter| vec![format!("{}://", adapter.prefix), "built in".to_owned()]);
    let plugins = list.plugins.iter().map(|plugin| {
        let package = format!("{} {}", plugin.package, plugin.version);
        let cells = [format!("{}://", plugin.prefix), package].into_iter().chain(plugin.problem.clone());
        cells.map(|cell| brief(&cell, 80)).collect()
    });
    print::table(&["SCHEME", "FROM"], built_in.chain(plugins));
    out!("\nPython: {}", safe(&list.interpreter));
}

fn check(checked: &PluginCheck) {
    for node in &checked.nodes {
        let about = format!("{}  {}", node.node, node.agent);
        match &node.problem {
            None => out!("{} {} ({})", style("✓").green(), safe(&about), safe(&node.adapter)),
            Some(problem) => {
                out!("{} {}\n    {}", style("✗").red(), safe(&about), safe(problem).replace('\n', "\n    "))
            }
        }
    }
    checked.interpreter.iter().for_each(|interpreter| out!("\nPython: {}", safe(interpreter)));
}
