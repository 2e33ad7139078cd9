//! Finds a text in a run's variables, prompts, tool calls, outputs and errors, in any case.
//!
//! All is searched as people see it, with a marker in place of each secret. So no secret can be found.

use binex_proto::{self as api, Error};
use regex::Regex;

use crate::model::{
    Artifact, ByNode, Change, Ending, Event, Json, Message, NodeIndex, Note, Payload, RunId, RunSetup, ToolCall,
};
use crate::store::{LogPosition, Result, Sought, Store};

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
    Question(&'a str),
    Error(&'a str),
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
        for Event(_, change) in &events {
            if let Change::Planned(nodes) = change {
                ids.extend(nodes.iter().map(|node| node.id.as_str()));
            }
            let (node, places) = places_in(change);
            for place in places {
                let content = place.payload().map(|payload| store.contents().shown(payload)).transpose()?;
                if let Some(found) = self.in_place(&place, content.as_ref()) {
                    let node = node.and_then(|node| ids.get(node)).copied().unwrap_or_default();
                    return Ok(Some(api::Found { node: node.to_owned(), part: place.name().to_owned(), ..found }));
                }
            }
        }
        Ok(None)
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
            Place::Output(_) => self.in_json(content?),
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
            text: hit.as_str().to_owned(),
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
            Self::Prompt(payload) | Self::ToolCall(payload) | Self::Output(payload) => Some(payload),
            Self::Question(_) | Self::Error(_) => None,
        }
    }

    fn name(&self) -> &'static str {
        match self {
            Self::Prompt(_) | Self::Question(_) => "prompt",
            Self::ToolCall(_) => "tool call",
            Self::Output(_) => "output",
            Self::Error(_) => "error",
        }
    }
}

/// The node that a change is about, and all in it that is searched.
fn places_in(change: &Change) -> (Option<NodeIndex>, Vec<Place<'_>>) {
    match change {
        Change::Noted { node, note } => (Some(*node), Vec::from_iter(place_in_note(note))),
        Change::NodeEnded { node, ending } => (Some(*node), places_in_ending(ending)),
        Change::Reused { node, notes, ending, .. } => {
            (Some(*node), notes.iter().filter_map(place_in_note).chain(places_in_ending(ending)).collect())
        }
        Change::AttemptFailed { node, failure, discarded } => {
            (Some(*node), outputs(discarded).chain([Place::Error(&failure.message)]).collect())
        }
        Change::AttemptPaused { node, failure, .. } => (Some(*node), vec![Place::Error(&failure.message)]),
        Change::Asked { node, question } => (Some(*node), vec![Place::Question(&question.text)]),
        Change::StatusChanged { reason, .. } => (None, Vec::from_iter(reason.as_deref().map(Place::Error))),
        Change::Planned(_)
        | Change::AttemptStarted { .. }
        | Change::AttemptInterrupted { .. }
        | Change::Released { .. }
        | Change::Answered { .. }
        | Change::QuestionWithdrawn { .. }
        | Change::Repeated { .. }
        | Change::LoopResumed { .. }
        | Change::Continued { .. }
        | Change::Restored
        | Change::ResumedAfterRestore
        | Change::EndedOnRejection(_)
        | Change::CarriedOver(_)
        | Change::SpentBefore { .. }
        | Change::Warned(_) => (None, Vec::new()),
    }
}

fn place_in_note(note: &Note) -> Option<Place<'_>> {
    if let Note::Prompt(payload) = note {
        Some(Place::Prompt(payload))
    } else if let Note::Tool(payload) = note {
        Some(Place::ToolCall(payload))
    } else {
        None
    }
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

/// The longest stretch of a text that JSON does not escape, cut to what the store can look for. A letter's other case may
/// take a byte more.
fn part_that_json_keeps(text: &str) -> &str {
    let is_escaped = |character: char| character == '"' || character == '\\' || character.is_control();
    let longest = text.split(is_escaped).max_by_key(|part| part.len()).unwrap_or_default();
    let max_bytes = if longest.is_ascii() { Store::LONGEST_PART } else { Store::LONGEST_PART * 2 / 3 };
    &longest[..longest.floor_char_boundary(max_bytes)]
}

/// Unicode's rules for ASCII letters would add the Kelvin sign and the like, and make the search several times slower.
fn pattern_in_any_case(text: &str) -> String {
    let mut pattern = String::new();
    for character in text.chars() {
        let flags = if character.is_ascii() { "i-u" } else { "i" };
        pattern += &format!("(?{flags}:{})", regex::escape(&character.to_string()));
    }
    pattern
}
