//! A reference to another node's output, such as `${review.result.items[0]}`.
//!
//! A reference is resolved in two steps. `Reference::pick` chooses one of the node's artifacts by the output's name.
//! `Reference::value_in` then follows the path into that artifact's content, which may be JSON or a text that holds
//! JSON.

use indexmap::IndexMap;

use crate::model::{Json, Picked, SpecIndex, Subject};

/// These output names always mean a whole artifact, and never one of its fields.
const NAMES_OF_THE_WHOLE: [&str; 3] = ["result", "output", "text"];
/// The name of what a person wrote with a rejection. An output of this name need not be declared.
pub(super) const FEEDBACK: &str = "feedback";
const MAX_KEYS_IN_MESSAGE: usize = 12;

#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Reference {
    pub(crate) source: Source,
    pub(crate) node: SpecIndex,
    /// The name that follows the node's id.
    pub(crate) output: String,
    /// Where `output` stands in that node's `outputs`.
    pub(crate) position: Option<usize>,
    /// The other names in that node's `outputs`, if `output` is among them.
    pub(crate) other_outputs: Vec<String>,
    /// The way into structured output.
    pub(crate) path: Vec<Step>,
    /// Whether the reference ends in `?`, and so is null where the part is not there.
    pub(crate) is_optional: bool,
    /// The reference as its author typed it, for messages.
    pub(crate) typed: String,
}

/// What a reference reads of its node.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Source {
    Output,
    /// `${error.NODE}`: why it failed or was blocked.
    Error,
    /// `${previous.NODE.OUTPUT}`: its output in the workflow's last completed run.
    Previous,
    /// `${callback.NODE}`: the address that ends its wait.
    Callback,
    /// `${run.id}`, for which the node means nothing.
    RunId,
}

/// One step of a path into structured output.
#[derive(Debug, Clone, PartialEq)]
pub(crate) enum Step {
    /// A key, or a position in a list. A negative position counts from the end.
    Field(String),
    /// The items of a list, or else the lines of a text, that fall to one of several workers. `worker` counts from 0.
    Share { worker: usize, workers: usize },
    /// A text without the line breaks at its end, as a shell's `$(…)` gives it.
    WithoutLastLineBreaks,
}

/// A text holds this many JSON values, any of which a step could mean.
struct Ambiguous(usize);

impl Reference {
    /// A reference to a node's artifact of type `result`, or else its first. A part that is not there is no error.
    pub(super) fn to(node: SpecIndex) -> Self {
        Self {
            source: Source::Output,
            node,
            output: "result".into(),
            position: None,
            other_outputs: Vec::new(),
            path: Vec::new(),
            is_optional: true,
            typed: "the output".into(),
        }
    }

    /// Chooses among a completed node's artifacts: the one whose type is the output's name, else the one at the
    /// output's position, else the first. An artifact whose type is another of the node's `outputs` never stands in.
    pub(crate) fn pick<'a, T>(&self, artifacts: &'a [T], kind_of: impl Fn(&T) -> &str) -> Subject<&'a T> {
        let Some(first) = artifacts.first() else { return Subject::NoOutput };
        if let Some(by_type) = artifacts.iter().find(|artifact| kind_of(artifact) == self.output) {
            return Subject::Content(by_type);
        }
        // A decision must not pass for the feedback that did not come with it.
        if self.names_feedback() && kind_of(first) == "decision" {
            return Subject::Absent;
        }
        let stand_in = self.position.and_then(|position| artifacts.get(position)).unwrap_or(first);
        if self.other_outputs.iter().any(|name| name == kind_of(stand_in)) {
            return Subject::AnotherOutput(stand_in);
        }
        Subject::OfAnotherType(stand_in)
    }

    /// The value that the reference names, or `None` where it is allowed to have none. An error says what is wrong, and
    /// what to do.
    pub(crate) fn value_in(&self, subject: &Subject<Json>) -> Result<Option<Json>, String> {
        let output = match subject {
            Subject::Absent => return Ok(None),
            Subject::Null => return Ok(Some(Json::null())),
            Subject::Content(content) => Some(content.clone()),
            Subject::OfAnotherType(content) => Some(self.output_as_field(content).unwrap_or_else(|| content.clone())),
            Subject::AnotherOutput(content) => self.output_as_field(content),
            Subject::NoOutput => None,
        };
        match output {
            Some(output) => self.follow_path(output),
            None => self.missing("that node gave no such output"),
        }
    }

    /// When no artifact has the type `status`, `${a.status}` means the field of that name, if there is one.
    fn output_as_field(&self, content: &Json) -> Option<Json> {
        if !self.path.is_empty() || NAMES_OF_THE_WHOLE.contains(&self.output.as_str()) {
            return None;
        }
        parse_object(&content.text())?.swap_remove(&self.output)
    }

    fn follow_path(&self, mut value: Json) -> Result<Option<Json>, String> {
        for step in &self.path {
            let part = match step {
                Step::Field(key) => find_field(&value, key),
                Step::Share { worker, workers } => find_share(&value, *worker, *workers),
                Step::WithoutLastLineBreaks => Ok(Some(Json::of(value.text().trim_end_matches(['\r', '\n'])))),
            };
            match part {
                Ok(Some(part)) => value = part,
                Ok(None) => return self.missing(&describe_shape(&value)),
                Err(Ambiguous(count)) => {
                    let typed = &self.typed;
                    return Err(format!(
                        "{typed} could mean any of {count} JSON values in that text; have the node give one alone"
                    ));
                }
            }
        }
        Ok(Some(value))
    }

    /// The result when the value is not there, which is an error unless the reference is optional.
    fn missing(&self, reason: &str) -> Result<Option<Json>, String> {
        if self.is_optional {
            return Ok(None);
        }
        let optional = format!("{}?}}", self.typed.trim_end_matches('}'));
        Err(format!("{} is not there: {reason}; correct the reference, or write {optional} to allow null", self.typed))
    }

    /// The keys and list positions in the path.
    pub(crate) fn fields(&self) -> Vec<&str> {
        let mut fields = Vec::new();
        for step in &self.path {
            if let Step::Field(key) = step {
                fields.push(key.as_str());
            }
        }
        fields
    }

    /// The one spelling that fingerprints use, however the reference was typed. `id` is that of its node.
    pub(crate) fn canonical(&self, id: &str) -> String {
        let mut text = match self.source {
            Source::Output => format!("${{{id}.{}", self.output),
            Source::Previous => format!("${{previous.{id}.{}", self.output),
            Source::Error => format!("${{error.{id}"),
            Source::Callback => format!("${{callback.{id}"),
            Source::RunId => "${run.id".to_owned(),
        };
        for key in self.fields() {
            text.push('.');
            text.push_str(key);
        }
        text.push('}');
        text
    }

    pub(crate) fn reads_output_of(&self, node: SpecIndex) -> bool {
        self.source == Source::Output && self.node == node
    }

    /// Whether its node must have ended before it can be read.
    pub(super) fn awaits_its_node(&self) -> bool {
        matches!(self.source, Source::Output | Source::Error)
    }

    /// Whether the reference names what a person wrote with a rejection.
    pub(crate) fn names_feedback(&self) -> bool {
        self.output == FEEDBACK
    }
}

/// Finds a field of structured content, or of the one JSON value in a text that has the field.
fn find_field(content: &Json, key: &str) -> Result<Option<Json>, Ambiguous> {
    if !content.is_string() {
        return Ok(field_of(content, key));
    }
    match content.pick(|json| field_of(json, key).is_some()) {
        Picked::One { json, .. } => Ok(field_of(&json, key)),
        Picked::NoneFits(_) => Ok(None),
        Picked::Several(count) => Err(Ambiguous(count)),
    }
}

fn field_of(json: &Json, key: &str) -> Option<Json> {
    if !json.is_list() {
        return parse_object(json.raw())?.swap_remove(key);
    }
    let position: isize = key.parse().ok()?;
    let items = items_of(json);
    let index = if position < 0 { items.len().checked_add_signed(position)? } else { position.unsigned_abs() };
    items.into_iter().nth(index)
}

/// Items go to the workers in turn. A worker that gets a single item gets it as it is, and not in a list.
fn find_share(content: &Json, worker: usize, workers: usize) -> Result<Option<Json>, Ambiguous> {
    let items = match content.pick(Json::is_list) {
        Picked::One { json, .. } => items_of(&json),
        Picked::NoneFits(_) => content.text().lines().filter(|line| !line.trim().is_empty()).map(Json::of).collect(),
        Picked::Several(count) => return Err(Ambiguous(count)),
    };
    let share: Vec<_> = items.into_iter().skip(worker).step_by(workers).collect();
    match &share[..] {
        [] => Ok(None),
        [only] => Ok(Some(only.clone())),
        several => Ok(Some(Json::of(several))),
    }
}

/// Describes the content in which a part was looked for and not found.
fn describe_shape(content: &Json) -> String {
    let Some((json, _)) = content.structured() else { return "it would be part of a text without such JSON".into() };
    if json.is_list() {
        return format!("the list has {} items", items_of(&json).len());
    }
    let Some(object) = parse_object(json.raw()) else { return "it would be part of a single value".into() };
    if object.is_empty() {
        return "the object is empty".into();
    }
    let keys: Vec<_> = object.into_keys().take(MAX_KEYS_IN_MESSAGE).collect();
    format!("the keys are {}", keys.join(", "))
}

fn items_of(list: &Json) -> Vec<Json> {
    serde_json::from_str(list.raw()).unwrap_or_default()
}

fn parse_object(text: &str) -> Option<IndexMap<String, Json>> {
    serde_json::from_str(text).ok()
}
