//! Finds the `wait://event` node that a signal is for, and gives it the signal.

use binex_proto::{self as api, Error, Result};

use crate::model::{Json, NodeIndex, RunId, RunState};
use crate::runtime::{Callback, RunReader};
use crate::service::lookup::{find_by_id, find_node};

const EVENT_AGENT: &str = "wait://event";
const MAX_DATA_BYTES: usize = 1 << 20;

/// A node, and what would become of a signal for it now.
struct Target {
    node: NodeIndex,
    pass: u32,
    has_signal: bool,
    ignores_signal: bool,
}

/// A node that the run does not have is looked for in its nested runs.
pub(super) async fn signal(reader: &RunReader, run: RunId, node: String, data: String) -> Result<api::Signalled> {
    let mut to_visit = vec![run];
    let mut holders = Vec::new();
    while let Some(visited) = to_visit.pop() {
        let id = node.clone();
        let look = move |state: &RunState| {
            let unended = state.nodes.iter().filter(|node| !node.has_ended());
            (state.node_named(&id).is_some(), Vec::from_iter(unended.filter_map(|node| node.child())))
        };
        match reader.inspect(visited, look).await? {
            (true, _) => holders.push(visited),
            (false, children) => to_visit.extend(children),
        }
    }
    match holders[..] {
        [] => deliver(reader, run, node, None, data).await,
        [only] => deliver(reader, only, node, None, data).await,
        [first, ..] => Err(Error::invalid(format!("{} nested runs have a node `{node}`", holders.len()))
            .with_hint(format!("name one of them, such as {first}"))),
    }
}

/// The node that gave the address out is not run again by a resume, so the address leads on to the run's successor.
pub(super) async fn call_back(
    reader: &RunReader,
    (run, node, pass): (&str, String, u32),
    token: &str,
    data: String,
) -> Result<api::Signalled> {
    let callback = find_by_id(reader, run).ok().map(|run| Callback { run, node, pass });
    let Some(Callback { mut run, node, .. }) = callback.filter(|callback| callback.has_token(token, reader.store()))
    else {
        return Err(Error::not_found("there is no such callback"));
    };
    while let Some(successor) = reader.store().successor(run)? {
        run = successor;
    }
    deliver(reader, run, node, Some(pass), data).await
}

async fn deliver(
    reader: &RunReader,
    run: RunId,
    node: String,
    pass: Option<u32>,
    data: String,
) -> Result<api::Signalled> {
    if data.len() > MAX_DATA_BYTES {
        return Err(
            Error::invalid("a signal's data may be 1 MiB at most").with_hint("send where the data can be found")
        );
    }
    let id = node.clone();
    let target = reader.inspect(run, move |state| target_in(state, &id)).await??;
    let is_for_another_pass = pass.is_some_and(|pass| pass != target.pass);
    let ignored = target.ignores_signal || is_for_another_pass;
    // Whoever is too late must be able to tell that from having sent it twice.
    if ignored && !target.has_signal && !is_for_another_pass {
        return Err(Error::conflict(format!("`{node}` in {run} waits no longer")));
    }
    if !ignored {
        let data = if data.trim().is_empty() { Json::null() } else { Json::or_text(data) };
        reader.require_live(run)?.signal(target.node, pass, data).await?;
    }
    Ok(api::Signalled { run_id: run.to_string(), node, ignored })
}

fn target_in(state: &RunState, id: &str) -> Result<Target> {
    let node = find_node(state, id)?;
    if &*state.nodes[node].plan.agent != EVENT_AGENT {
        let hint = if state.nodes[node].plan.is_splitter() {
            "name one of its workers"
        } else {
            "`binex answer` answers a question"
        };
        return Err(Error::invalid(format!("`{id}` is no `{EVENT_AGENT}` node")).with_hint(hint));
    }
    let has_signal = state.signals.contains_key(&node);
    Ok(Target { node, pass: state.nodes[node].pass, has_signal, ignores_signal: state.ignores_signal(node) })
}
