//! Finds a text in a run's variables, prompts, calls to models and tools, outputs and errors, in any case.
//!
//! All is searched as people see it, with a marker in place of each secret. So no secret can be found.

use binex_proto::{self as api, Error};
use regex::Regex;

use super::calls::{messages_in, text_with_tools};
use crate::model::{
    Artifact, ByNode, Change, Ending, Event, Exchange, Json, Message, NodeIndex, Note, Payload, RecordedCall, RunId,
    RunSetup, RunState, ToolCall,
};
use crate::store::{LogPosition, Result, Sought, Store};
use crate::wires::Wire;

const MAX_TEXT_CHARS: usize = 1000;
/// How much of a long line is shown on each side of the text.
const CONTEXT_CHARS: usize = 60;

pub(crate) struct Search {
    whole: Regex,
    stored_part: regex::bytes::Regex,
}

/// A place in an event that is searched.
enum Place<'a> {
    Prompt(&'a Payload),
    ToolCall(&'a Payload),
    Output(&'a Payload),
    /// A program's request to a model. A model node's is in its prompt and its tool calls.
    Request(Wire, &'a Payload),
    Reply(Wire, &'a Payload),
    /// What a person is shown with a question.
    Context(&'a Payload),
    Question(&'a str),
    Error(&'a str),
}

/// A find in one of a node's calls.
struct InCall {
    found: api::Found,
    is_of_program: bool,
}

impl InCall {
    /// Names the call by its number, which takes the whole log to know.
    fn of(found: api::Found, place: &Place, events: &[Event], run: RunId) -> Option<Self> {
        let mut state = RunState::new(run);
        for event in events {
            state.apply(event.clone());
        }
        let has_the_place = |call: &RecordedCall| places_in_call(call).iter().any(|it| it.payload() == place.payload());
        let calls =
            state.nodes.iter().filter(|node| node.plan.id == found.node).flat_map(|node| (1..).zip(node.calls()));
        let (number, (_, call)) = calls.into_iter().find(|(_, (_, call))| has_the_place(call))?;
        Some(Self {
            is_of_program: call.of_program().is_some(),
            found: api::Found { part: format!("call {number}"), ..found },
        })
    }
}

impl Search {
    pub(crate) fn of(text: &str) -> binex_proto::Result<Self> {
        if text.is_empty() || text.chars().count() > MAX_TEXT_CHARS {
            return Err(Error::invalid(format!("the text to find must have 1 to {MAX_TEXT_CHARS} characters")));
        }
        let part = part_that_json_keeps(text);
        // The text is all quotes and the like, each of which JSON writes with one of these.
        let stored_part = if part.is_empty() { r#"["\\]"#.to_owned() } else { pattern_in_any_case(part) };
        let unusable = |cause| Error::invalid(format!("this text cannot be searched for: {cause}"));
        Ok(Self {
            whole: Regex::new(&pattern_in_any_case(text)).map_err(unusable)?,
            stored_part: regex::bytes::Regex::new(&stored_part).map_err(unusable)?,
        })
    }

    /// What is damaged is passed over. This blocks.
    pub(crate) fn first_in(&self, store: &Store, run: RunId) -> Result<Option<api::Found>> {
        match self.first_in_records(store, run) {
            Err(error) if error.is_damage() || store.listed(run).is_none() => Ok(None),
            outcome => outcome,
        }
    }

    fn first_in_records(&self, store: &Store, run: RunId) -> Result<Option<api::Found>> {
        if let Some(found) = self.in_variables(&store.setup(run)?) {
            return Ok(Some(found));
        }
        let (events, _) = store.events(run, 0, LogPosition::MAX)?;
        let mut ids = ByNode::<&str>::new();
        let mut in_a_call = None;
        for Event(_, change) in &events {
            if let Change::Planned(nodes) = change {
                ids.extend(nodes.iter().map(|node| node.id.as_str()));
            }
            let (node, places) = places_in(change);
            for place in places {
                let content = place.payload().map(|payload| store.contents().shown(payload)).transpose()?;
                if let Some(found) = self.in_place(&place, content.as_ref()) {
                    let node = node.and_then(|node| ids.get(node)).copied().unwrap_or_default();
                    let found = api::Found { node: node.to_owned(), part: place.name().to_owned(), ..found };
                    // A model node's last reply is also its output, which says more.
                    if !matches!(place, Place::Request(..) | Place::Reply(..)) {
                        return Ok(Some(
                            in_a_call.filter(|call: &InCall| call.is_of_program).map_or(found, |call| call.found),
                        ));
                    }
                    in_a_call = in_a_call.or_else(|| InCall::of(found, &place, &events, run));
                }
            }
        }
        Ok(in_a_call.map(|call| call.found))
    }

    fn in_variables(&self, setup: &RunSetup) -> Option<api::Found> {
        let (name, found) = setup.vars.iter().find_map(|(name, value)| Some((name, self.in_text(&value.shown())?)))?;
        Some(api::Found { node: name.clone(), part: "variable".to_owned(), ..found })
    }

    /// `content` is that of the place's payload.
    fn in_place(&self, place: &Place, content: Option<&Json>) -> Option<api::Found> {
        let content = content.filter(|content| self.stored_part.is_match(content.raw().as_bytes()));
        match place {
            Place::Question(text) | Place::Error(text) => self.in_text(text),
            Place::Output(_) | Place::Context(_) => self.in_json(content?),
            Place::Request(wire, _) => {
                let request = wire.read_request(content?.raw()).ok()?;
                messages_in(&request)
                    .iter()
                    .find_map(|said| self.in_text(&said.turn.map_or(said.text.clone(), text_with_tools)))
            }
            Place::Reply(wire, _) => {
                let turn = wire.read_reply(content?.raw()).ok()?.turn;
                self.in_text(&text_with_tools(&turn)).or_else(|| self.in_text(&turn.thinking))
            }
            Place::Prompt(_) => match serde_json::from_str::<Vec<Message>>(content?.raw()) {
                Ok(messages) => messages.iter().find_map(|message| self.in_text(&message.content)),
                Err(_) => self.in_json(content?),
            },
            Place::ToolCall(_) => match serde_json::from_str::<ToolCall>(content?.raw()) {
                Ok(call) => self.in_text(&call.name).or(self.in_json(&call.arguments)).or(self.in_text(&call.result)),
                Err(_) => self.in_json(content?),
            },
        }
    }

    /// Looks at each text in it, and then at the JSON as a whole.
    fn in_json(&self, json: &Json) -> Option<api::Found> {
        let mut found = None;
        json.rewritten(|scalar| {
            if found.is_none() && scalar.key.is_some() {
                found = self.in_text(scalar.text);
            }
            None
        });
        found.or_else(|| self.in_text(&json.text()))
    }

    fn in_text(&self, text: &str) -> Option<api::Found> {
        let hit = self.whole.find(text)?;
        let before = text[..hit.start()].rsplit(['\n', '\r']).next().unwrap_or_default().trim_start();
        let after = text[hit.end()..].split(['\n', '\r']).next().unwrap_or_default().trim_end();
        Some(api::Found {
            before: match before.char_indices().nth_back(CONTEXT_CHARS) {
                Some((at, _)) => format!("…{}", &before[at..]),
                None => before.to_owned(),
            },
            text: hit.as_str().replace(['\n', '\r'], " "),
            after: match after.char_indices().nth(CONTEXT_CHARS) {
                Some((at, _)) => format!("{}…", &after[..at]),
                None => after.to_owned(),
            },
            ..api::Found::default()
        })
    }
}

impl Sought for Search {
    fn stored_part(&self) -> &regex::bytes::Regex {
        &self.stored_part
    }

    fn is_in_event(&self, Event(_, change): &Event) -> bool {
        let (_, places) = places_in(change);
        places.iter().any(|place| {
            let content =
                if let Some(Payload::Inline(content)) = place.payload() { Some(content.shown()) } else { None };
            self.in_place(place, content.as_ref()).is_some()
        })
    }

    fn is_in_setup(&self, setup: &RunSetup) -> bool {
        self.in_variables(setup).is_some()
    }
}

impl Place<'_> {
    fn payload(&self) -> Option<&Payload> {
        match self {
            Self::Prompt(payload)
            | Self::ToolCall(payload)
            | Self::Output(payload)
            | Self::Request(_, payload)
            | Self::Reply(_, payload)
            | Self::Context(payload) => Some(payload),
            Self::Question(_) | Self::Error(_) => None,
        }
    }

    fn name(&self) -> &'static str {
        match self {
            Self::Prompt(_) | Self::Question(_) | Self::Context(_) => "prompt",
            Self::Request(..) | Self::Reply(..) => "call",
            Self::ToolCall(_) => "tool call",
            Self::Output(_) => "output",
            Self::Error(_) => "error",
        }
    }
}

/// The node that a change is about, and all in it that is searched.
fn places_in(change: &Change) -> (Option<NodeIndex>, Vec<Place<'_>>) {
    match change {
        Change::Noted { node, note } => (Some(*node), places_in_note(note)),
        Change::NodeEnded { node, ending } => (Some(*node), places_in_ending(ending)),
        Change::Reused { node, notes, ending, .. } => {
            (Some(*node), notes.iter().flat_map(places_in_note).chain(places_in_ending(ending)).collect())
        }
        Change::AttemptFailed { node, failure, discarded } => {
            (Some(*node), outputs(discarded).chain([Place::Error(&failure.message)]).collect())
        }
        Change::AttemptPaused { node, failure, .. } => (Some(*node), vec![Place::Error(&failure.message)]),
        Change::Asked { node, question } => {
            let context = question.context.iter().map(|(_, content)| Place::Context(content));
            (Some(*node), std::iter::once(Place::Question(&question.text)).chain(context).collect())
        }
        Change::Continued { node, checkpoints } => (Some(*node), checkpoints.iter().flat_map(places_in_note).collect()),
        Change::StatusChanged { reason, .. } => (None, Vec::from_iter(reason.as_deref().map(Place::Error))),
        Change::Planned(_)
        | Change::AttemptStarted { .. }
        | Change::AttemptInterrupted { .. }
        | Change::Released { .. }
        | Change::Answered { .. }
        | Change::QuestionWithdrawn { .. }
        | Change::Repeated { .. }
        | Change::LoopResumed { .. }
        | Change::Restored
        | Change::ResumedAfterRestore
        | Change::EndedOnRejection(_)
        | Change::CarriedOver(_)
        | Change::SpentBefore { .. }
        | Change::WaitBegan { .. }
        | Change::WaitEnded { .. }
        | Change::Signalled { .. }
        | Change::Previous { .. }
        | Change::CancelRequested
        | Change::Warned(_) => (None, Vec::new()),
    }
}

fn places_in_note(note: &Note) -> Vec<Place<'_>> {
    if let Note::Prompt(payload) | Note::Stdin(payload) = note {
        vec![Place::Prompt(payload)]
    } else if let Note::Tool(payload) = note {
        vec![Place::ToolCall(payload)]
    } else {
        note.call().map(places_in_call).unwrap_or_default()
    }
}

fn places_in_call(call: &RecordedCall) -> Vec<Place<'_>> {
    let Some(Exchange { wire, request, reply, .. }) = &call.exchange else { return Vec::new() };
    let request = call.of_program().map(|_| Place::Request(*wire, request));
    request.into_iter().chain(reply.iter().map(|reply| Place::Reply(*wire, reply))).collect()
}

fn places_in_ending(ending: &Ending) -> Vec<Place<'_>> {
    match ending {
        Ending::Completed(artifacts) => outputs(artifacts).collect(),
        Ending::Failed { failure, discarded } => outputs(discarded).chain([Place::Error(&failure.message)]).collect(),
        Ending::Skipped(_) | Ending::Blocked(_) | Ending::Cancelled => Vec::new(),
    }
}

fn outputs(artifacts: &[Artifact]) -> impl Iterator<Item = Place<'_>> {
    artifacts.iter().map(|artifact| Place::Output(&artifact.output.content))
}

/// The longest stretch of a text that has no quote or the like, cut so that the store can look for it however it is escaped.
fn part_that_json_keeps(text: &str) -> &str {
    let is_escaped = |character: char| character == '"' || character == '\\' || character.is_control();
    let longest = text.split(is_escaped).max_by_key(|part| part.len()).unwrap_or_default();
    let mut bytes = 0;
    for (at, character) in longest.char_indices() {
        bytes += if character.is_ascii() { 1 } else { character.len_utf16() * r"\\u00fc".len() };
        if bytes > Store::LONGEST_PART {
            return &longest[..at];
        }
    }
    longest
}

/// Also matches the text as it stands in JSON that a program has made into a text, as `json.dumps` does.
fn pattern_in_any_case(text: &str) -> String {
    let mut pattern = String::new();
    for character in text.chars() {
        let itself = regex::escape(&character.to_string());
        if character == '"' {
            pattern += r#"\\?""#;
        } else if character.is_ascii() {
            // Unicode's rules would add the Kelvin sign and the like, and make the search several times slower.
            pattern += &format!("(?i-u:{itself})");
        } else {
            let [lower, upper] = [character.to_lowercase().to_string(), character.to_uppercase().to_string()];
            pattern +=
                &format!("(?:(?i:{itself})|(?i-u:{}|{}))", pattern_of_escapes(&lower), pattern_of_escapes(&upper));
        }
    }
    pattern
}

fn pattern_of_escapes(text: &str) -> String {
    text.encode_utf16().map(|unit| format!(r"\\\\?u{unit:04x}")).collect()
}
