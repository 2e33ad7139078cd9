//! A node's calls to models, and what else a program needs to start again without paying or acting twice.

use std::collections::BTreeSet;

use jiff::civil::{Date, Time};
use serde::{Deserialize, Serialize};

use super::defaults::is_default;
use super::{Cost, Json, Payload, Timestamp};
use crate::secrets::Hidden;
use crate::wire::Wire;

/// Tells an entry of a tape from every other, also where a later run has taken it over.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct EntryId(pub(crate) u64);

impl EntryId {
    pub(crate) fn random() -> Self {
        Self(fastrand::u64(..))
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct RecordedCall {
    pub(crate) id: EntryId,
    pub(crate) caller: Caller,
    pub(crate) model: Hidden,
    pub(crate) started_at: Timestamp,
    pub(crate) latency_ms: u64,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) source: ReplySource,
    /// A copy of the cost, which a note of its own has counted.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) cost: Option<Cost>,
    /// `None` for a call of which only a framework's report of its usage is known.
    pub(crate) exchange: Option<Exchange>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) stop_reason: Hidden,
    /// Why there is no whole reply.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) error: Option<Hidden>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Caller {
    /// An `llm://` node, in a round of its conversation.
    Node,
    /// The judge of one of the node's assertions.
    Judge,
    /// Users' code, or a program that the node runs.
    Program(Box<ProgramCall>),
    /// A framework, on a way that does not lead through the recorder.
    Unseen,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum ReplySource {
    #[default]
    Provider,
    /// An earlier run, or a baseline.
    PlayedBack,
    /// `replay --reply`.
    Given,
}

/// The bodies of a request and of its reply. A stream is kept as the whole reply that it adds up to, since a secret could
/// not be found in its pieces.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Exchange {
    pub(crate) wire: Wire,
    pub(crate) request: Payload,
    /// `None` if no reply came.
    pub(crate) status: Option<u16>,
    pub(crate) reply: Option<Payload>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct ProgramCall {
    /// Without its query, which may hold a key.
    pub(crate) url: Hidden,
    /// The model that the program named.
    pub(crate) asked_model: Hidden,
    /// The request as the program made it, if a replay has changed it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) unchanged: Option<Payload>,
    /// The variable whose value the program showed as its key.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) key_variable: Option<String>,
    pub(crate) circumstances: Circumstances,
}

/// What it takes, besides a request itself, to know it again in another run of its program.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Circumstances {
    /// Tells equal requests apart, where the program can say which is which.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) lane: String,
    /// The tools, steps and graph tasks within which it was made.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) tasks: Vec<String>,
    /// Today's date for the program, and in UTC if that is another.
    pub(crate) days: Vec<Date>,
    /// The same for the time, to the minute.
    pub(crate) times: BTreeSet<Time>,
    pub(crate) folders: Folders,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Folders {
    pub(crate) project: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) workspace: Option<String>,
}

/// A finished call of a function that is marked `@binex.step`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct KeptStep {
    pub(crate) id: EntryId,
    pub(crate) name: Hidden,
    pub(crate) arguments: Payload,
    pub(crate) result: Payload,
    pub(crate) circumstances: Circumstances,
    pub(crate) finished: FinishedTask,
    /// Whether its arguments hold the text of the reply that came last before it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) uses_last_reply: bool,
}

/// A piece of a graph's state, in the form that its checkpointer gave it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct GraphState {
    pub(crate) id: EntryId,
    pub(crate) state: Payload,
    /// Set if the piece holds the result of one of the graph's tasks.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) finished: Option<FinishedTask>,
}

/// A part of a program that does not run again, and so asks for none of its calls again.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct FinishedTask {
    pub(crate) id: String,
    /// For a node that writes to the workspace: a commit of its changes so far.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) workspace: Option<String>,
}

/// What a replay changes in a call.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct CallChanges {
    pub(crate) model: Option<String>,
    pub(crate) system_prompt: Option<String>,
    pub(crate) reply: Option<String>,
}

/// The one call of an earlier run that a replay changes.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct ChangedCall {
    pub(crate) id: EntryId,
    pub(crate) earlier: RecordedCall,
    /// Its number in the earlier run.
    pub(crate) number: u32,
    /// For an `llm://` node: how many of its replies had needed another by then.
    pub(crate) turns_before: usize,
    /// Whether no later call had begun when it ended.
    pub(crate) was_alone: bool,
    /// The `CallChanges`.
    pub(crate) changes: Payload,
}

impl RecordedCall {
    pub(crate) fn of_program(&self) -> Option<&ProgramCall> {
        if let Caller::Program(call) = &self.caller { Some(call) } else { None }
    }

    pub(crate) fn ended_at(&self) -> Timestamp {
        self.started_at + std::time::Duration::from_millis(self.latency_ms)
    }

    /// The same call in a run that does not make it again.
    pub(crate) fn played_back(&self) -> Self {
        Self { source: ReplySource::PlayedBack, cost: None, ..self.clone() }
    }
}

impl ProgramCall {
    /// The request as the program made it.
    pub(crate) fn own_request<'a>(&'a self, exchange: &'a Exchange) -> &'a Payload {
        self.unchanged.as_ref().unwrap_or(&exchange.request)
    }
}

impl Folders {
    /// What stands for the folders in a baseline, which is used on other machines.
    pub(crate) fn of_baseline() -> Self {
        Self { project: "${binex:project}".into(), workspace: Some("${binex:workspace}".into()) }
    }

    /// The JSON with each path in these folders moved to the other ones.
    pub(crate) fn move_paths(&self, json: Json, to: &Self) -> Json {
        let mut moves = Vec::from_iter(self.workspace.as_ref().zip(to.workspace.as_ref()));
        moves.push((&self.project, &to.project));
        moves.retain(|(from, to)| from != to && from.len() > 1);
        if moves.is_empty() {
            return json;
        }
        json.rewritten(|scalar| {
            let mut text = std::borrow::Cow::Borrowed(scalar.text);
            for (from, to) in &moves {
                if text.contains(*from) {
                    text = replace_folder(&text, from, to).into();
                }
            }
            crate::json::Replacement::if_changed(text)
        })
    }
}

/// `/app` is not replaced in `/apple`, nor in `/srv/app`.
fn replace_folder(text: &str, from: &str, to: &str) -> String {
    let is_in_name = |character: char| character.is_alphanumeric() || matches!(character, '_' | '-');
    let mut replaced = String::new();
    let mut copied_until = 0;
    for (start, _) in text.match_indices(from) {
        let (before, end) = (&text[..start], start + from.len());
        // A tool's arguments and results are often JSON within a text, in which a line ends with a letter.
        let starts_a_path = !before.ends_with(is_in_name) || before.ends_with("\\n");
        if starts_a_path && !text[end..].starts_with(is_in_name) {
            replaced.extend([&text[copied_until..start], to]);
            copied_until = end;
        }
    }
    replaced + &text[copied_until..]
}
