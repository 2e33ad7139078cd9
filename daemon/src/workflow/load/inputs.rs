//! Gives each of a workflow's `inputs` its value, and fills those into `${user.…}`.

use std::path::Path;

use super::loader::Loader;
use super::options::{Origin, Purpose};
use super::placeholder::{Namespace, Place, Placeholder};
use super::references::reference_with_path;
use crate::document::Item;
use crate::model::{Json, SpecIndex, Subject};
use crate::workflow::Input;
use crate::workflow::inputs::{FileReader, InputType, declared_inputs, value_of};

/// What a `${user.…}` turns out to be.
pub(super) enum Declared {
    Value(Json),
    /// It names an input that has no value. If that is a problem, it has been reported.
    WithoutValue,
    No,
}

impl Loader<'_> {
    pub(super) fn read_inputs(&mut self, item: &Item) {
        for input in declared_inputs(item, &mut self.findings) {
            let given = self.use_variable(Namespace::User, &input.name);
            // The node above a nested run has passed null.
            let given = given.filter(|text| !text.is_empty() || !self.structured_vars.contains(&input.name));
            let value = match (given, &input.default) {
                (Some(text), _) => self.given_value(&input, text),
                (None, Some(default)) => {
                    let written = item.get(&input.name).and_then(|details| details.get("default")).unwrap_or(item);
                    let text = self.plain_text(written, default, Place::Setting);
                    text.and_then(|text| self.default_value(&input, &text))
                }
                (None, None) if input.is_required => self.report_missing(&input),
                (None, None) => Some(Json::null()),
            };
            // Whoever resumes the run may name files, so what a stranger has sent must not read back as a path.
            if let Some(value) = &value
                && given.is_some()
                && (input.is_read_from_a_file() || input.kind == InputType::Json)
            {
                self.inputs.read_from_files.insert(input.name.clone(), value.raw().to_owned());
            }
            self.inputs.values.extend(value.map(|value| (input.name.clone(), value)));
            self.inputs.declared.push(input);
        }
    }

    fn given_value(&mut self, input: &Input, text: &str) -> Option<Json> {
        // The node above a nested run has passed a text, which is JSON's string.
        let is_from_a_node = self.bindings.input_files.is_none_or(|files| files.given_from.is_none());
        if input.kind == InputType::Json && is_from_a_node {
            return Some(Json::or_text(text.to_owned()).compact());
        }
        self.checked_value(input, text, self.bindings.input_files.and_then(|files| files.given_from), "the input")
    }

    fn default_value(&mut self, input: &Input, text: &str) -> Option<Json> {
        if input.is_read_from_a_file() && self.bindings.input_files.is_none() && !text.starts_with(['[', '{']) {
            return None;
        }
        let folder = if let Origin::File(path) | Origin::Stored(path) = self.origin { path.parent() } else { None };
        self.checked_value(input, text, folder, "the default of")
    }

    fn checked_value(&mut self, input: &Input, text: &str, folder: Option<&Path>, what: &str) -> Option<Json> {
        let place = folder.zip(self.bindings.input_files);
        let mut reader = place.map(|(folder, files)| FileReader::new(folder, files.blobs, self.limits));
        let value = match value_of(input, text, reader.as_mut()) {
            Ok(value) => value,
            Err(problem) => {
                self.findings.error(&input.span, format!("{what} `{}`: {problem}", input.name));
                return None;
            }
        };
        if let Some(reader) = reader.filter(|reader| reader.has_read) {
            self.inputs.read_from_files.insert(input.name.clone(), value.raw().to_owned());
            self.inputs.binaries.extend(reader.binaries);
            self.inputs.depends_on_files = true;
        }
        Some(value)
    }

    fn report_missing(&mut self, input: &Input) -> Option<Json> {
        if let Purpose::Run | Purpose::Recovery = self.purpose {
            let Input { name, description, .. } = input;
            let what = if input.is_read_from_a_file() { "PATH" } else { "VALUE" };
            let about = if description.is_empty() { String::new() } else { format!(" ({description})") };
            self.unset_vars.insert(name.clone());
            self.findings
                .error(&input.span, format!("the input `{name}` is not given"))
                .hint(format!("pass --var {name}={what}{about}"));
        }
        None
    }

    /// A path may follow the input's name. Without one, a file stands for its content.
    pub(super) fn declared_value(&mut self, placeholder: Placeholder) -> Declared {
        let Some((Namespace::User, written)) = placeholder.variable() else { return Declared::No };
        let written = written.trim_end_matches('?');
        let path_after = |input: &Input| {
            written.strip_prefix(&input.name).filter(|path| path.is_empty() || path.starts_with(['.', '[']))
        };
        let found = self.inputs.declared.iter().filter_map(|input| Some((input, path_after(input)?)));
        let Some((input, path)) = found.min_by_key(|(_, path)| path.len()) else { return Declared::No };
        let Some(value) = self.inputs.values.get(&input.name) else {
            self.unset_count += 1;
            return Declared::WithoutValue;
        };
        if value.is_null() {
            return Declared::Value(Json::null());
        }
        let path = if input.kind == InputType::File && path.is_empty() { "content" } else { path };
        match reference_with_path(placeholder, SpecIndex::from(0), path).value_in(&Subject::Content(value.clone())) {
            Ok(part) => Declared::Value(part.unwrap_or_else(Json::null)),
            Err(problem) => {
                self.findings.error(&placeholder.span_in(self.source), problem);
                Declared::WithoutValue
            }
        }
    }
}
