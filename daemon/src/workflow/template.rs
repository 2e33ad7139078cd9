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
    /// The way into structured output.
    pub(crate) path: Vec<Step>,
}

#[derive(Debug, Clone, PartialEq)]
pub(crate) enum Step {
    /// A key, or a position in a list.
    Field(String),
    /// Of a list's items, or else of a text's lines: those that fall to one of several workers.
    Share { worker: usize, workers: usize },
}

impl Reference {
    /// A node's first artifact, or the one of type `result`.
    pub(super) fn to(node: NodeIndex) -> Self {
        Self { node, output: "result".into(), position: None, path: Vec::new() }
    }

    /// The part of its artifact's content that it names, if that is there.
    pub(crate) fn reach(&self, content: &Json) -> Option<Json> {
        self.path.iter().try_fold(content.clone(), |content, step| {
            let structured = content.structured().map(|(json, _)| json);
            let list = || serde_json::from_str::<Vec<Json>>(structured.as_ref()?.raw()).ok();
            match step {
                Step::Field(key) => match list() {
                    Some(items) => items.into_iter().nth(key.parse().ok()?),
                    None => serde_json::from_str::<IndexMap<String, Json>>(structured?.raw()).ok()?.swap_remove(key),
                },
                Step::Share { worker, workers } => {
                    let lines =
                        || content.text().lines().filter(|line| !line.trim().is_empty()).map(Json::of).collect();
                    match &Vec::from_iter(list().unwrap_or_else(lines).into_iter().skip(*worker).step_by(*workers))[..]
                    {
                        [] => None,
                        [only] => Some(only.clone()),
                        several => Some(Json::of(several)),
                    }
                }
            }
        })
    }

    /// As it is written, given its node's id.
    pub(crate) fn written(&self, id: &str) -> String {
        let fields = self
            .path
            .iter()
            .filter_map(|step| if let Step::Field(key) = step { Some(format!(".{key}")) } else { None });
        format!("${{{id}.{}{}}}", self.output, String::from_iter(fields))
    }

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
