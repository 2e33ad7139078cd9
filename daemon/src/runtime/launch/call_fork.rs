//! `replay --call`: finds a node as it was just before one of its calls, by adding up its run's log that far. This blocks.

use binex_proto::{Error, Result};

use super::inherit::EarlierRun;
use crate::engine::CallFork;
use crate::model::{
    CallChanges, Caller, Change, ChangedCall, EntryId, Event, Json, NodeIndex, NodeState, Note, RecordedCall, RunId,
    RunState,
};
use crate::runtime::reader::RunReader;
use crate::runtime::scope::Scope;
use crate::runtime::spec::AtCall;
use crate::store::{Lease, LogPosition};

/// If a loop has gone round since the call, the earlier run is put back to the end of that pass.
pub(super) fn prepare(
    reader: &RunReader,
    earlier: &mut EarlierRun,
    scope: &Scope,
    lease: &Lease,
) -> Result<Option<CallFork>> {
    let (Some(AtCall { number, changes }), Some(id)) = (earlier.kind.at_call(), earlier.kind.from()) else {
        return Ok(None);
    };
    // The fork says what is wrong with a name that is no node's.
    let Some(node) = earlier.state.node_named(id).map(|index| &earlier.state.nodes[index]) else { return Ok(None) };
    let call = node.call_numbered(*number).map_err(Error::not_found)?.clone();
    require_forkable(&call, *number)?;
    let was_alone = makes_one_call_at_a_time(node);
    let is_reused = node.reused_from.is_some();
    let history = History::read(reader, node.reused_from.unwrap_or(earlier.state.id), call.id)?;

    let mut changed = None;
    if *changes != CallChanges::default() {
        changed = Some(ChangedCall {
            id: EntryId::random(),
            earlier: call,
            number: *number,
            turns_before: history.before.checkpoints().filter(|note| matches!(note, Note::Turn(_))).count(),
            was_alone,
            changes: lease.keep(scope.resources.secrets.seal(&Json::of(changes), reader.store().key()))?,
        });
    }
    let History { before, at_end_of_pass } = history;
    let producer_of = |index: &NodeIndex| at_end_of_pass.nodes[*index].plan.id.clone();
    let feedback =
        before.feedback.iter().map(|(producer, artifact)| (producer_of(producer), artifact.clone())).collect();
    if !is_reused {
        earlier.state = at_end_of_pass;
    }
    Ok(Some(CallFork { before, feedback, changed }))
}

fn require_forkable(call: &RecordedCall, number: u32) -> Result<()> {
    let problem = match call.caller {
        Caller::Judge => "is a judge's",
        Caller::Unseen => "was not recorded",
        Caller::Program(_) if call.exchange.is_none() => "was not recorded",
        Caller::Node | Caller::Program(_) => return Ok(()),
    };
    Err(Error::invalid(format!("call {number} {problem}, so a replay cannot start there"))
        .with_hint("name another call"))
}

fn makes_one_call_at_a_time(node: &NodeState) -> bool {
    let calls = Vec::from_iter(node.calls().map(|(_, call)| call));
    let lane_of = |call: &RecordedCall| call.of_program().map(|program| program.circumstances.lane.clone());
    calls.windows(2).all(|pair| pair[0].ended_at() <= pair[1].started_at && lane_of(pair[0]) == lane_of(pair[1]))
}

struct History {
    before: NodeState,
    at_end_of_pass: RunState,
}

impl History {
    fn read(reader: &RunReader, run: RunId, call: EntryId) -> Result<Self> {
        let mut state = RunState::new(run);
        let mut found: Option<(NodeIndex, NodeState)> = None;
        for event in reader.store().events(run, 0, LogPosition::MAX)?.0 {
            let Event(_, change) = &event;
            if let Some((index, before)) = &found
                && let Change::Repeated { nodes, .. } = change
                && nodes.contains(&before.plan.splitter_of_worker().unwrap_or(*index))
            {
                break;
            }
            // A conversation that is taken over comes with the start of an attempt.
            let mut may_have_it = None;
            if let Change::AttemptStarted { node, .. } | Change::Reused { node, .. } = change {
                may_have_it = Some(*node);
            } else if let Change::Noted { node, note: Note::Call(noted) } = change
                && noted.id == call
            {
                may_have_it = Some(*node);
            }
            state.apply(event);
            if let (None, Some(index)) = (&found, may_have_it) {
                found = state.nodes[index].just_before_call(call).map(|before| (index, before));
            }
        }
        let (_, before) = found.ok_or_else(|| Error::internal(format!("the log of {run} does not have this call")))?;
        Ok(Self { before, at_end_of_pass: state })
    }
}
