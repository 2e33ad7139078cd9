//! Reads the top-level `inputs`.

use binex_proto as api;
use indexmap::IndexMap;

use crate::document::{Findings, Item, Read, Span, Value};
use crate::model::Json;
use crate::workflow::format::{self, keys_of};

const TYPES: &[(&str, InputType)] = &[
    ("string", InputType::String),
    ("number", InputType::Number),
    ("boolean", InputType::Boolean),
    ("json", InputType::Json),
    ("file", InputType::File),
    ("files", InputType::Files),
    ("table", InputType::Table),
];

#[derive(Debug, Clone)]
pub(crate) struct Input {
    pub(crate) name: String,
    pub(in crate::workflow) kind: InputType,
    pub(crate) description: String,
    /// As a `--var` would give it.
    pub(in crate::workflow) default: Option<String>,
    /// The only values that it may have, unless this is empty.
    pub(in crate::workflow) choices: Vec<String>,
    /// An input that is not required, and has no default, may be null.
    pub(crate) is_required: bool,
    pub(in crate::workflow) span: Span,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(in crate::workflow) enum InputType {
    String,
    Number,
    Boolean,
    Json,
    File,
    Files,
    Table,
}

impl Input {
    /// Whether a `--var` gives its path.
    pub(crate) fn is_read_from_a_file(&self) -> bool {
        matches!(self.kind, InputType::File | InputType::Files | InputType::Table)
    }

    pub(crate) fn type_name(&self) -> &'static str {
        TYPES.iter().find(|(_, kind)| *kind == self.kind).map_or("", |(name, _)| name)
    }

    /// `hide` takes the secrets out of a text.
    pub(crate) fn shown(&self, hide: impl Fn(&str) -> String) -> api::Input {
        api::Input {
            name: self.name.clone(),
            r#type: self.type_name().to_owned(),
            description: hide(&self.description),
            required: self.is_required,
            default: self.default.as_deref().map(&hide),
            choices: self.choices.iter().map(|choice| hide(choice)).collect(),
        }
    }
}

/// What has not the form of a declaration is ignored with a warning, since a file may have used the key for its own notes.
pub(in crate::workflow) fn declared_inputs(item: &Item, findings: &mut Findings) -> Vec<Input> {
    const FORM: &str = "write each input as `NAME: {type: string}`";
    let Some(entries) = item.as_map() else {
        findings.warning(&item.span, "`inputs` is not a mapping, and is ignored").hint(FORM);
        return Vec::new();
    };
    let mut inputs = Vec::new();
    for (name, entry) in entries {
        let mut input = Input {
            name: name.clone(),
            kind: InputType::String,
            description: String::new(),
            default: None,
            choices: Vec::new(),
            is_required: true,
            span: entry.key_span.clone(),
        };
        if let Some(&(_, kind)) = TYPES.iter().find(|(name, _)| Some(*name) == entry.item.as_written()) {
            input.kind = kind;
        } else if entry.item.as_map().is_some() {
            read_details(&mut input, &entry.item, findings);
        } else if !entry.item.is_null() {
            findings.warning(&entry.key_span, format!("`{name}` declares no input, and is ignored")).hint(FORM);
            continue;
        }
        inputs.push(input);
    }
    inputs
}

fn read_details(input: &mut Input, item: &Item, findings: &mut Findings) {
    let Some(fields) = findings.fields(item, &keys_of::<format::Input>()) else { return };
    input.kind = fields.get("type").and_then(|kind| findings.choice(kind, TYPES)).unwrap_or(InputType::String);
    input.description = fields.get("description").and_then(|text| findings.text(text)).unwrap_or_default();
    input.choices = findings.texts(fields.get("enum"));
    input.default = fields.get("default").map(|default| match default.as_written() {
        Some(text) => text.to_owned(),
        None => json_of(default).raw().to_owned(),
    });
    let says_required = fields.get("required").and_then(|flag| findings.flag(flag));
    let has_null_default = item.as_map().is_some_and(|keys| keys.contains_key("default"));
    input.is_required = input.default.is_none() && says_required.unwrap_or(!has_null_default);
}

fn json_of(item: &Item) -> Json {
    match &item.value {
        Value::Null => Json::null(),
        Value::Bool(flag) => Json::of(flag),
        Value::Number(text) => Json::or_text(text.clone()),
        Value::Text(text) => Json::of(text),
        Value::List(items) => Json::of(&Vec::from_iter(items.iter().map(json_of))),
        Value::Map(map) => Json::of(&map.iter().map(|(key, it)| (key, json_of(&it.item))).collect::<IndexMap<_, _>>()),
    }
}
