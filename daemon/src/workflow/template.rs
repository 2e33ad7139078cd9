//! Text and data with places for other nodes' output.

use indexmap::IndexMap;

use super::reference::{Reference, Step};
use crate::model::Json;

/// A text whose variables have been filled in, and whose references are filled in when its node runs.
#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct Template {
    pub(super) segments: Vec<Segment>,
}

#[derive(Debug, Clone, PartialEq)]
pub(super) enum Segment {
    Text(String),
    Reference(Reference),
    /// In a condition, the value of a variable that is compared. It is never read as part of the condition's syntax.
    Variable(String),
}

impl Template {
    pub(super) fn push_text(&mut self, text: &str) {
        if let Some(Segment::Text(last)) = self.segments.last_mut() {
            last.push_str(text);
        } else if !text.is_empty() {
            self.segments.push(Segment::Text(text.to_owned()));
        }
    }

    /// For a command's argument, a part of an address or a header, where the line break after a command's output is not meant.
    pub(super) fn into_one_word(mut self) -> Self {
        for segment in &mut self.segments {
            if let Segment::Reference(reference) = segment
                && reference.output == "stdout"
            {
                reference.path.push(Step::WithoutLastLineBreaks);
            }
        }
        self
    }

    pub(super) fn references(&self) -> impl Iterator<Item = &Reference> {
        self.segments.iter().filter_map(|segment| match segment {
            Segment::Reference(reference) => Some(reference),
            Segment::Text(_) | Segment::Variable(_) => None,
        })
    }

    /// Values are put in once, and are never scanned for placeholders of their own.
    pub(crate) fn render(&self, resolve: &mut impl FnMut(&Reference) -> Json) -> String {
        let mut text = String::new();
        for segment in &self.segments {
            match segment {
                Segment::Text(literal) | Segment::Variable(literal) => text.push_str(literal),
                Segment::Reference(reference) => text.push_str(&resolve(reference).text()),
            }
        }
        text
    }

    /// Renders the text with nothing in the place of any reference.
    pub(super) fn render_without_references(&self) -> String {
        self.render(&mut |_| Json::null())
    }
}

/// A JSON value whose strings are templates.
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
            Self::Text(template) => match &template.segments[..] {
                [Segment::Reference(reference)] => resolve(reference),
                _ => Json::of(&template.render(resolve)),
            },
            Self::List(values) => {
                let list: Vec<_> = values.iter().map(|value| value.render(resolve)).collect();
                Json::of(&list)
            }
            Self::Map(entries) => {
                let object: IndexMap<_, _> = entries.iter().map(|(key, value)| (key, value.render(resolve))).collect();
                Json::of(&object)
            }
        }
    }

    /// Renders the value with null in the place of any reference.
    pub(super) fn render_without_references(&self) -> Json {
        self.render(&mut |_| Json::null())
    }

    pub(super) fn collect_references<'a>(&'a self, found: &mut Vec<&'a Reference>) {
        match self {
            Self::Scalar(_) => {}
            Self::Text(template) => found.extend(template.references()),
            Self::List(values) => {
                for value in values {
                    value.collect_references(found);
                }
            }
            Self::Map(entries) => {
                for (_, value) in entries {
                    value.collect_references(found);
                }
            }
        }
    }
}
