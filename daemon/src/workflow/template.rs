//! Text and data with places for other nodes' output.

use indexmap::IndexMap;

use crate::model::{Json, Picked, SpecIndex, Subject};

/// `${node.output}`.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Reference {
    pub(crate) node: SpecIndex,
    pub(crate) output: String,
    /// Where `output` stands in that node's `outputs`.
    pub(crate) position: Option<usize>,
    /// The other names there.
    pub(crate) other_outputs: Vec<String>,
    /// The way into structured output.
    pub(crate) path: Vec<Step>,
    /// Whether it ends in `?`, and so is null where the part is not there.
    pub(crate) is_optional: bool,
    /// As its author typed it, for messages.
    pub(crate) typed: String,
}

#[derive(Debug, Clone, PartialEq)]
pub(crate) enum Step {
    /// A key, or a position in a list. A negative one counts from the end.
    Field(String),
    /// Of a list's items, or else of a text's lines: those that fall to one of several workers.
    Share { worker: usize, workers: usize },
}

impl Reference {
    /// A node's first artifact, or the one of type `result`. A part that is not there is no error.
    pub(super) fn to(node: SpecIndex) -> Self {
        let (output, typed) = ("result".into(), "the output".into());
        Self { node, output, position: None, other_outputs: Vec::new(), path: Vec::new(), is_optional: true, typed }
    }

    /// The value that it names, or `None` where it may be without one. An error says what is wrong, and what to do.
    pub(crate) fn value_in(&self, subject: &Subject<Json>) -> Result<Option<Json>, String> {
        let mut value = match subject {
            Subject::Content(content) => content.clone(),
            Subject::OfAnotherType(content) => self.own_field_of(content).unwrap_or_else(|| content.clone()),
            Subject::Absent => return Ok(None),
            Subject::AnotherOutput(content) if let Some(field) = self.own_field_of(content) => field,
            Subject::AnotherOutput(_) | Subject::NoOutput => {
                return self.missing("that node gave no such output".into());
            }
        };
        for step in &self.path {
            let part = match step {
                Step::Field(key) => field_of(&value, key),
                Step::Share { worker, workers } => share_of(&value, *worker, *workers),
            };
            value = match part {
                Ok(Some(part)) => part,
                Ok(None) => return self.missing(describe(&value)),
                Err(count) => {
                    return Err(format!(
                        "{} could mean any of {count} JSON values in that text; have the node give one alone",
                        self.typed
                    ));
                }
            };
        }
        Ok(Some(value))
    }

    /// In `${a.status}`, the name of no artifact means the field of that name, if there is one.
    fn own_field_of(&self, content: &Json) -> Option<Json> {
        const WORDS_FOR_THE_WHOLE: [&str; 3] = ["result", "output", "text"];
        if !self.path.is_empty() || WORDS_FOR_THE_WHOLE.contains(&self.output.as_str()) {
            return None;
        }
        serde_json::from_str::<IndexMap<String, Json>>(&content.text()).ok()?.swap_remove(&self.output)
    }

    /// The keys and positions of its path.
    pub(crate) fn fields(&self) -> Vec<&str> {
        self.path
            .iter()
            .filter_map(|step| if let Step::Field(key) = step { Some(key.as_str()) } else { None })
            .collect()
    }

    fn missing(&self, found: String) -> Result<Option<Json>, String> {
        if self.is_optional {
            return Ok(None);
        }
        let optional = format!("{}?}}", self.typed.trim_end_matches('}'));
        Err(format!("{} is not there: {found}; correct the reference, or write {optional} to allow null", self.typed))
    }

    /// Its one spelling for fingerprints, given its node's id.
    pub(crate) fn canonical(&self, id: &str) -> String {
        let mut text = format!("${{{id}.{}", self.output);
        for key in self.fields() {
            text.extend([".", key]);
        }
        text + "}"
    }

    /// Whether it names what a person wrote with a rejection.
    pub(crate) fn names_feedback(&self) -> bool {
        self.output == "feedback"
    }

    /// Of a completed node's artifacts: the one of that type, else the one at that position, else the first. One
    /// whose type is another of its `outputs` never stands in.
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
}

/// An error is the number of values in a text that have the field.
fn field_of(content: &Json, key: &str) -> Result<Option<Json>, usize> {
    let field = |json: &Json| {
        if !json.is_list() {
            return serde_json::from_str::<IndexMap<String, Json>>(json.raw()).ok()?.swap_remove(key);
        }
        let (items, position) = (items_of(json), key.parse::<isize>().ok()?);
        let from = if position < 0 { items.len() } else { 0 };
        items.into_iter().nth(from.checked_add_signed(position)?)
    };
    if !content.raw().starts_with('"') {
        return Ok(field(content));
    }
    match content.pick(|json| field(json).is_some()) {
        Picked::One { json, .. } => Ok(field(&json)),
        Picked::NoneFits(_) => Ok(None),
        Picked::Several(count) => Err(count),
    }
}

fn share_of(content: &Json, worker: usize, workers: usize) -> Result<Option<Json>, usize> {
    let all = match content.pick(Json::is_list) {
        Picked::One { json, .. } => items_of(&json),
        Picked::NoneFits(_) => content.text().lines().filter(|line| !line.trim().is_empty()).map(Json::of).collect(),
        Picked::Several(count) => return Err(count),
    };
    Ok(match &Vec::from_iter(all.into_iter().skip(worker).step_by(workers))[..] {
        [] => None,
        [only] => Some(only.clone()),
        several => Some(Json::of(several)),
    })
}

fn items_of(list: &Json) -> Vec<Json> {
    serde_json::from_str(list.raw()).unwrap_or_default()
}

/// What stands where a part was looked for.
fn describe(content: &Json) -> String {
    const MAX_KEYS: usize = 12;
    let Some((json, _)) = content.structured() else { return "it would be part of a text without such JSON".into() };
    if json.is_list() {
        return format!("the list has {} items", items_of(&json).len());
    }
    match serde_json::from_str::<IndexMap<String, Json>>(json.raw()) {
        Ok(map) if map.is_empty() => "the object is empty".into(),
        Ok(map) => format!("the keys are {}", Vec::from_iter(map.into_keys().take(MAX_KEYS)).join(", ")),
        Err(_) => "it would be part of a single value".into(),
    }
}

#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct Template(pub(super) Vec<Segment>);

#[derive(Debug, Clone, PartialEq)]
pub(super) enum Segment {
    Text(String),
    Reference(Reference),
    /// In a condition, the value of a variable that is compared. It is never read as part of the condition's syntax.
    Variable(String),
}

impl Template {
    pub(super) fn push_text(&mut self, text: &str) {
        match self.0.last_mut() {
            Some(Segment::Text(last)) => last.push_str(text),
            _ if text.is_empty() => {}
            _ => self.0.push(Segment::Text(text.to_owned())),
        }
    }

    pub(super) fn references(&self) -> impl Iterator<Item = &Reference> {
        self.0.iter().filter_map(|segment| match segment {
            Segment::Reference(reference) => Some(reference),
            Segment::Text(_) | Segment::Variable(_) => None,
        })
    }

    /// Values are put in once and never scanned again.
    pub(crate) fn render(&self, resolve: &mut impl FnMut(&Reference) -> Json) -> String {
        self.0.iter().fold(String::new(), |text, segment| match segment {
            Segment::Text(literal) | Segment::Variable(literal) => text + literal,
            Segment::Reference(reference) => text + &resolve(reference).text(),
        })
    }
}

#[derive(Debug, Clone, PartialEq)]
pub(crate) enum InputValue {
    Scalar(Json),
    Text(Template),
    List(Vec<InputValue>),
    Map(Vec<(String, InputValue)>),
}

impl InputValue {
    /// A value that is nothing but a reference keeps the JSON type of what it names.
    pub(crate) fn render(&self, resolve: &mut impl FnMut(&Reference) -> Json) -> Json {
        match self {
            Self::Scalar(json) => json.clone(),
            Self::Text(template) => match &template.0[..] {
                [Segment::Reference(reference)] => resolve(reference),
                _ => Json::of(&template.render(resolve)),
            },
            Self::List(values) => Json::of(&values.iter().map(|value| value.render(resolve)).collect::<Vec<_>>()),
            Self::Map(entries) => {
                Json::of(&entries.iter().map(|(key, value)| (key, value.render(resolve))).collect::<IndexMap<_, _>>())
            }
        }
    }

    pub(super) fn collect_references<'a>(&'a self, found: &mut Vec<&'a Reference>) {
        match self {
            Self::Scalar(_) => {}
            Self::Text(template) => found.extend(template.references()),
            Self::List(values) => values.iter().for_each(|value| value.collect_references(found)),
            Self::Map(entries) => entries.iter().for_each(|(_, value)| value.collect_references(found)),
        }
    }
}
