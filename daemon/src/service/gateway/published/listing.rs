//! A caller's tasks, a page at a time, with the latest change of status first.
//!
//! The store has an index of each caller's tasks, so other runs cost nothing. An ended task is placed by its run's small
//! record of progress. Only the tasks that this record cannot place, and those on the page, have their logs read.

use std::cmp::Reverse;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use binex_proto::Result;

use super::follower::TaskFollower;
use super::task::{Detail, Task, TaskCaller, TaskState, TaskStatus, parse_task_id};
use super::task_error::TaskError;
use crate::model::{RunId, RunStatus, Timestamp};
use crate::runtime::RunReader;
use crate::store::TaskEntry;

#[derive(Debug)]
pub(crate) struct TaskQuery {
    pub(crate) context: Option<String>,
    /// The states that a task may be in. `None` stands for all.
    pub(crate) states: Option<Vec<TaskState>>,
    /// The earliest time at which a task may have got its status.
    pub(crate) changed_since: Option<Timestamp>,
    pub(crate) page_size: usize,
    /// The `next_token` of the page before.
    pub(crate) page_token: Option<String>,
    pub(crate) detail: Detail,
}

pub(crate) struct TaskPage {
    pub(crate) tasks: Vec<Task>,
    /// `None` on the last page.
    pub(crate) next_token: Option<String>,
    pub(crate) page_size: usize,
    /// How many tasks match, on all pages.
    pub(crate) total: usize,
}

/// Where a task stands in the list. A page starts after a place, so that new tasks do not shift it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Place {
    changed_at: Timestamp,
    run: RunId,
}

struct Listed {
    place: Place,
    state: TaskState,
    source: Source,
}

/// Where the rest of a listed task is read from.
enum Source {
    Ended(TaskEntry),
    /// The task may go on meanwhile, and must be shown with the status by which it was filtered and placed.
    Followed(Box<TaskFollower>),
}

/// A page ends early once its tasks take `max_bytes`. This blocks.
pub(super) fn list(
    reader: &RunReader,
    caller: &TaskCaller,
    query: &TaskQuery,
    max_bytes: usize,
) -> Result<TaskPage, TaskError> {
    let last_of_page_before = query.page_token.as_deref().map(Place::of_token).transpose()?;
    let mut matches = Vec::new();
    for entry in caller.tasks(reader.store())? {
        if query.context.as_ref().is_some_and(|context| *context != entry.context) {
            continue;
        }
        let listed = Listed::read(reader, entry)?;
        if query.states.as_ref().is_none_or(|states| states.contains(&listed.state))
            && query.changed_since.is_none_or(|earliest| listed.place.changed_at >= earliest)
        {
            matches.push(listed);
        }
    }
    let total = matches.len();
    matches.retain(|listed| last_of_page_before.is_none_or(|last| listed.place < last));
    matches.sort_unstable_by_key(|listed| Reverse(listed.place));

    let mut tasks = Vec::new();
    let mut bytes = 0;
    let mut next_token = None;
    let mut last_place = None;
    for listed in matches {
        if tasks.len() == query.page_size || bytes >= max_bytes {
            next_token = last_place.map(Place::token);
            break;
        }
        let task = match listed.source {
            Source::Ended(entry) => TaskFollower::up_to_date(reader, entry)?.task(query.detail)?,
            Source::Followed(follower) => follower.task(query.detail)?,
        };
        bytes += task.size();
        tasks.push(task);
        last_place = Some(listed.place);
    }
    Ok(TaskPage { tasks, next_token, page_size: query.page_size, total })
}

impl Listed {
    fn read(reader: &RunReader, entry: TaskEntry) -> Result<Self> {
        let run = entry.run;
        let progress = reader.committed(run)?.progress;
        // A run that has ended on a rejection gives that or its spending as a reason.
        let may_be_rejected = progress.status == RunStatus::Completed && progress.reason.is_some();
        if !may_be_rejected
            && let Some(state) = TaskState::of_ended_run(progress.status)
            && let Some(changed_at) = progress.ended_at
        {
            return Ok(Self { place: Place { changed_at, run }, state, source: Source::Ended(entry) });
        }
        let follower = TaskFollower::up_to_date(reader, entry)?;
        let TaskStatus { state, since, .. } = follower.status();
        Ok(Self { place: Place { changed_at: since, run }, state, source: Source::Followed(Box::new(follower)) })
    }
}

impl Place {
    fn token(self) -> String {
        BASE64_URL_SAFE_NO_PAD.encode(format!("{} {}", self.changed_at.0, self.run))
    }

    fn of_token(token: &str) -> Result<Self, TaskError> {
        if let Ok(bytes) = BASE64_URL_SAFE_NO_PAD.decode(token)
            && let Some((micros, run)) = String::from_utf8_lossy(&bytes).split_once(' ')
            && let Ok(micros) = micros.parse()
            && let Some(run) = parse_task_id(run)
        {
            return Ok(Self { changed_at: Timestamp(micros), run });
        }
        Err(TaskError::Invalid("`pageToken` is not the `nextPageToken` of an earlier page".to_owned()))
    }
}
