use std::path::Path;

use binex_proto::{Result, WorkflowEntry};

use crate::print::{self, brief, note, out};
use crate::session::Session;

pub(crate) async fn execute(session: &Session) -> Result<u8> {
    let found = session.daemon().await?.list_workflows(session.caller.clone()).await?.into_inner();
    let row = |entry: &WorkflowEntry| {
        let path = Path::new(&entry.path);
        let path = path.strip_prefix(&session.caller.cwd).unwrap_or(path).to_string_lossy();
        vec![brief(&path, 200), brief(&entry.name, 40), entry.nodes.to_string(), brief(&entry.description, 80)]
    };
    session.show(&found, |found| {
        if found.local.is_empty() && found.examples.is_empty() {
            return out!("There are no workflow files under this folder.");
        }
        print::table(&["FILE", "NAME", "NODES", "DESCRIPTION"], found.local.iter().chain(&found.examples).map(row));
    });
    if found.truncated {
        note!("warning: this folder is too large to search in full; run `binex list` in a smaller one");
    }
    Ok(0)
}
