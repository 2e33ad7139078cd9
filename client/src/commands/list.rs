//! `binex list`: lists the workflow files under the current folder.

use std::path::Path;

use binex_proto::{Result, WorkflowEntry, WorkflowList};

use crate::exit::Exit;
use crate::print::{self, brief, note, out};
use crate::session::Session;

pub(crate) async fn execute(session: &Session) -> Result<Exit> {
    let list = session.daemon().await?.list_workflows(session.caller.clone()).await?.into_inner();
    session.show(&list, |list| print_list(list, &session.caller.cwd));
    if list.truncated {
        note!("warning: this folder is too large to search in full; run `binex list` in a smaller one");
    }
    Ok(Exit::Success)
}

fn print_list(list: &WorkflowList, cwd: &str) {
    if list.local.is_empty() && list.examples.is_empty() {
        out!("There are no workflow files under this folder.");
        return;
    }
    let entries = list.local.iter().chain(&list.examples);
    print::table(&["FILE", "NAME", "NODES", "DESCRIPTION"], entries.map(|entry| row(entry, cwd)));
}

fn row(entry: &WorkflowEntry, cwd: &str) -> Vec<String> {
    let path = Path::new(&entry.path);
    let path = path.strip_prefix(cwd).unwrap_or(path).to_string_lossy();
    vec![brief(&path, 200), brief(&entry.name, 40), entry.nodes.to_string(), brief(&entry.description, 80)]
}
