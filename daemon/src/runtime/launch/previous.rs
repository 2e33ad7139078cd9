//! `${previous.…}`: copies what a workflow reads of its last completed run into the new run's log. This blocks.
//!
//! So the values stay the same through restarts, whatever other runs end or are removed meanwhile.

use std::collections::BTreeSet;

use binex_proto::Result;

use crate::engine::Ledger;
use crate::model::{RunInfo, RunState, RunStatus, Timestamp};
use crate::runtime::reader::RunReader;
use crate::store::{Lease, ListPosition};
use crate::workflow::{Node, Workflow};

/// A replay or a resume reads what its `earlier` run read. An evaluation reads nothing, so that it can be repeated.
pub(super) fn note(
    reader: &RunReader,
    workflow: &Workflow,
    info: &RunInfo,
    earlier: Option<&RunState>,
    ledger: &mut Ledger,
    lease: &Lease,
) -> Result<()> {
    let read: BTreeSet<_> = workflow.nodes.iter().flat_map(Node::reads_previous).collect();
    if read.is_empty() || info.eval.is_some() {
        return Ok(());
    }
    let last = if earlier.is_none() { last_completed(reader, info)? } else { None };
    let Some(state) = earlier.or(last.as_ref()) else { return Ok(()) };
    for node in read {
        let Some(same) = state.node_named(&workflow.nodes[node].id) else { continue };
        let mut outputs = match earlier {
            Some(earlier) => earlier.previous.get(&same).cloned().unwrap_or_default(),
            None => state.nodes[same].outputs().iter().map(|artifact| artifact.output.clone()).collect(),
        };
        for output in &mut outputs {
            output.content = lease.keep(reader.store().contents().fetch(&output.content)?)?;
        }
        if !outputs.is_empty() {
            ledger.note_previous(info.started_at, node.in_run(), outputs);
        }
    }
    Ok(())
}

/// A replay is an experiment, and does not count. Nor does its resume.
fn last_completed(reader: &RunReader, new: &RunInfo) -> Result<Option<RunState>> {
    let store = reader.store();
    let completed = store.runs_before(ListPosition::at_time(Timestamp(i64::MAX)), |series, status| {
        status == RunStatus::Completed
            && *series.workflow_name == *new.workflow_name
            && series.project == new.project
            && !series.is_of_evaluation
    });
    for run in completed {
        if store.info(run.id)?.workflow_path == new.workflow_path && !store.setup(run.id)?.options.branches_threads {
            return Ok(Some(reader.state(run.id)?));
        }
    }
    Ok(None)
}
