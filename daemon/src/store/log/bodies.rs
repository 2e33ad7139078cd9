//! What each kind of record holds. A head is in postcard's form, and so its fields must stay as they are.
//!
//! | Kind | Head | Then |
//! |---|---|---|
//! | `Info` | [`InfoHead`] | a `RunInfo` in JSON |
//! | `Setup`, `Progress` | | a `RunSetup` or a `Progress` in JSON. A later one takes the place of an earlier |
//! | `Environment` | | a `Payload` in JSON, which is of no use once the run has ended |
//! | `Events` | [`EventsHead`] | the events of one commit, a line of JSON each |
//! | `Spent` | | a list of [`Spent`] in JSON |
//! | `Value` | [`ValueHead`] | the value in JSON, or nothing if it is removed |
//! | `Content` | [`ContentHead`] | the bytes that are not copied from other content |
//! | `RunsRemoved` | | a list of runs in JSON. All their records before this one are dead |

use serde::{Deserialize, Serialize};

use super::record::{Address, Kind, NewRecord, Record};
use crate::model::{Change, ContentId, Cost, Event, NodeIndex, Note, RunId, Spend, Timestamp};
use crate::store::error::Result;

/// A position in a run's log, counted in commits.
pub(crate) type LogPosition = u32;

#[derive(Serialize, Deserialize)]
pub(in crate::store) struct InfoHead {
    /// The time by which the run is listed.
    pub(in crate::store) listed_at: Timestamp,
}

#[derive(Serialize, Deserialize)]
pub(in crate::store) struct EventsHead {
    /// The run's commit before this one. A log is read from its end.
    pub(in crate::store) previous: Address,
    /// The run's position after this commit.
    pub(in crate::store) position: LogPosition,
}

#[derive(Serialize, Deserialize)]
pub(in crate::store) struct ValueHead<'a> {
    pub(in crate::store) key: &'a [u8],
}

#[derive(Serialize, Deserialize)]
pub(in crate::store) struct ContentHead {
    pub(in crate::store) id: ContentId,
    pub(in crate::store) size: usize,
    /// Whether it takes the place of an earlier record of this content. Otherwise the first record counts, so that no two
    /// contents can come to copy from each other.
    pub(in crate::store) replaces: bool,
    /// The longest chain of copies that leads from it.
    pub(in crate::store) depth: u32,
    /// In order, and without overlaps.
    pub(in crate::store) copies: Vec<CopiedPart>,
}

/// A stretch of a content that is also in another, its base.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(in crate::store) struct CopiedPart {
    pub(in crate::store) at: usize,
    pub(in crate::store) length: usize,
    pub(in crate::store) base: ContentId,
    pub(in crate::store) at_in_base: usize,
}

/// One billed call, as the sums of spending count it.
#[derive(Serialize, Deserialize)]
pub(crate) struct Spent {
    pub(in crate::store) at: Timestamp,
    pub(in crate::store) model: String,
    pub(in crate::store) spend: Spend,
}

impl Spent {
    /// A call that names no model counts under its `agent`. `None` for one that was free.
    pub(crate) fn of(at: Timestamp, agent: &str, cost: &Cost) -> Option<Self> {
        if cost.amount == Some(0.0) {
            return None;
        }
        let mut spend = Spend::default();
        spend.add(cost);
        Some(Self { at, model: cost.model.as_deref().unwrap_or(agent).to_owned(), spend })
    }

    pub(in crate::store) fn in_events<'a>(events: &[Event], agent_of: impl Fn(NodeIndex) -> &'a str) -> Vec<Self> {
        let mut spent = Vec::new();
        for Event(at, change) in events {
            if let Change::Noted { node, note: Note::Cost(cost) } = change {
                spent.extend(Self::of(*at, agent_of(*node), cost));
            }
        }
        spent
    }
}

/// `write_rest` adds what follows the head.
pub(in crate::store) fn new_record(
    kind: Kind,
    owner: Option<RunId>,
    head: &impl Serialize,
    write_rest: impl FnOnce(&mut Vec<u8>) -> Result<()>,
) -> Result<NewRecord> {
    NewRecord::new(kind, owner, |body| {
        postcard::to_io(head, &mut *body)?;
        write_rest(body)
    })
}

/// For the kinds that have no head.
pub(in crate::store) fn new_record_of_json(
    kind: Kind,
    owner: Option<RunId>,
    value: &impl Serialize,
) -> Result<NewRecord> {
    NewRecord::new(kind, owner, |body| Ok(serde_json::to_writer(body, value)?))
}

/// A record's head, and what follows it.
pub(in crate::store) fn split_body<'a, Head: Deserialize<'a>>(record: Record<'a>) -> Result<(Head, &'a [u8])> {
    Ok(postcard::take_from_bytes(record.body())?)
}
