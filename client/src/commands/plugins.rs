//! `binex plugins`: lists a project's Python plugins, or checks those that a workflow needs.

use binex_proto::{Plugin, PluginCheck, PluginList, Result, ValidateRequest};
use console::style;

use super::vars::Vars;
use crate::exit::Exit;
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

pub(crate) async fn execute(session: &Session, command: Command) -> Result<Exit> {
    let mut daemon = session.daemon().await?;
    let caller = session.caller.clone();
    match command {
        Command::List => {
            let list = daemon.list_plugins(caller).await?.into_inner();
            session.show(&list, print_list);
            Ok(Exit::Success)
        }
        Command::Check { file, vars } => {
            let request =
                ValidateRequest { caller: Some(caller), path: file, vars: vars.to_map()?, ..Default::default() };
            let check = daemon.check_plugins(request).await?.into_inner();
            session.show(&check, print_check);
            Ok(if check.ok { Exit::Success } else { Exit::Failure })
        }
    }
}

fn print_list(list: &PluginList) {
    let built_in = list.builtins.iter().map(|adapter| vec![format!("{}://", adapter.prefix), "built in".to_owned()]);
    let plugins = list.plugins.iter().map(plugin_row);
    print::table(&["SCHEME", "FROM"], built_in.chain(plugins));
    out!("\nPython: {}", safe(&list.interpreter));
}

fn plugin_row(plugin: &Plugin) -> Vec<String> {
    let scheme = format!("{}://", plugin.prefix);
    let package = format!("{} {}", plugin.package, plugin.version);
    let mut row = vec![brief(&scheme, 80), brief(&package, 80)];
    if let Some(problem) = &plugin.problem {
        row.push(brief(problem, 80));
    }
    row
}

fn print_check(check: &PluginCheck) {
    for node in &check.nodes {
        let title = format!("{}  {}", node.node, node.agent);
        match &node.problem {
            None => out!("{} {} ({})", style("✓").green(), safe(&title), safe(&node.adapter)),
            Some(problem) => {
                out!("{} {}\n    {}", style("✗").red(), safe(&title), safe(problem).replace('\n', "\n    "));
            }
        }
    }
    if let Some(interpreter) = &check.interpreter {
        out!("\nPython: {}", safe(interpreter));
    }
}
