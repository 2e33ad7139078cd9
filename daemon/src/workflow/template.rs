//! Text and data with places for other nodes' output.

use indexmap::IndexMap;

use crate::model::{Json, NodeIndex};

/// `${node.output}`.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Reference {
    pub(crate) node: NodeIndex,
    pub(crate) output: String,
    /// Where `output` stands in that node's `outputs`.
    pub(crate) position: Option<usize>,
}

impl Reference {
    /// Of the node's artifacts: the one of that type, else the one at that position, else the first.
    pub(crate) fn pick<'a, T>(&self, artifacts: &'a [T], kind_of: impl Fn(&T) -> &str) -> Option<&'a T> {
        let by_type = artifacts.iter().find(|artifact| kind_of(artifact) == self.output);
        by_type.or_else(|| artifacts.get(self.position?)).or(artifacts.first())
    }
}

#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct Template(pub(super) Vec<Segment>);

#[derive(Debug, Clone, PartialEq)]
pub(super) enum Segment {
    Text(String),
    Reference(Reference),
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
            Segment::Text(_) => None,
        })
    }

    /// Values are put in once and never scanned again.
    pub(crate) fn render(&self, resolve: &mut impl FnMut(&Reference) -> Json) -> String {
        self.0.iter().fold(String::new(), |text, segment| match segment {
            Segment::Text(literal) => text + literal,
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
