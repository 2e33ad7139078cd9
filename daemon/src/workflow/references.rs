//! Reads `${…}`: fills in `env` and `user`, and resolves node references to their nodes.

use binex_proto::Severity;

use super::load::{Loader, Purpose};
use super::template::{InputValue, Reference, Segment, Step, Template};
use crate::document::{Item, Piece, Span, Value, nearest, scan};
use crate::model::{Json, SpecIndex};

/// Where a text stands, which decides what its placeholders may be.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Place {
    /// A setting: variables only, and all must be set.
    Setting,
    /// Text for people, such as a description: variables only.
    Label,
    /// Settings for user code: variables only.
    Config,
    /// Text that names no node stays as it is.
    Prompt,
    Input,
    Condition,
}

impl Loader<'_> {
    /// `None` if a variable that the text cannot do without is missing.
    pub(super) fn template(&mut self, item: &Item, text: &str, place: Place) -> Option<Template> {
        let mut template = Template::default();
        let mut complete = true;
        let pieces = scan(text);
        for (index, piece) in pieces.iter().enumerate() {
            let written = match *piece {
                Piece::Text(text) => {
                    template.push_text(text);
                    continue;
                }
                Piece::Placeholder(written) => written,
            };
            let inside = written[2..written.len() - 1].trim();
            let at = |loader: &Self| loader.span_of(item, written);
            match inside.split_once('.') {
                Some((scope @ ("env" | "user"), name)) => {
                    let value = self.variable(scope, name).unwrap_or_else(|| {
                        self.report_unset(&at(self), scope, name, place);
                        complete = false;
                        written
                    });
                    if place == Place::Condition && is_compared(&template, pieces.get(index + 1)) {
                        template.0.push(Segment::Variable(value.to_owned()));
                    } else {
                        template.push_text(value);
                    }
                }
                _ if matches!(place, Place::Prompt | Place::Input)
                    && let Some(item) = self.item_reference(inside) =>
                {
                    template.0.push(Segment::Reference(item));
                }
                Some(_) if !matches!(place, Place::Setting | Place::Label | Place::Config) => {
                    match self.reference(inside, place, at) {
                        Some(reference) => template.0.push(Segment::Reference(reference)),
                        None if place == Place::Condition => return None,
                        None => template.push_text(written),
                    }
                }
                _ => {
                    if matches!(place, Place::Prompt | Place::Input) && self.index_of(inside).is_some() {
                        self.findings
                            .add(
                                self.purpose.severity_of_new_rules(),
                                &at(self),
                                format!("`{written}` names no output"),
                            )
                            .hint(format!("write `${{{inside}.result}}`, or `$${{` for a literal `${{`"));
                    }
                    template.push_text(written);
                }
            }
        }
        (complete || place != Place::Setting).then_some(template)
    }

    pub(super) fn plain_text(&mut self, item: &Item, text: &str, place: Place) -> Option<String> {
        if !text.contains("${") {
            return Some(text.to_owned());
        }
        Some(self.template(item, text, place)?.render(&mut |_| Json::null()))
    }

    /// Any value, with its variables filled in.
    pub(super) fn plain_json(&mut self, item: &Item) -> Json {
        self.input_value(item, Place::Config).render(&mut |_| Json::null())
    }

    pub(super) fn input_value(&mut self, item: &Item, place: Place) -> InputValue {
        match &item.value {
            Value::Null => InputValue::Scalar(Json::null()),
            Value::Bool(flag) => InputValue::Scalar(Json::of(flag)),
            Value::Number(text) => InputValue::Scalar(Json::parse(text.clone()).unwrap_or_else(|_| Json::of(text))),
            Value::Text(text)
                if place == Place::Input
                    && let Some(json) = self.structured_variable(text) =>
            {
                InputValue::Scalar(json)
            }
            Value::Text(text) => InputValue::Text(self.template(item, text, place).unwrap_or_default()),
            Value::List(items) => InputValue::List(items.iter().map(|item| self.input_value(item, place)).collect()),
            Value::Map(map) => InputValue::Map(
                map.iter().map(|(key, entry)| (key.clone(), self.input_value(&entry.item, place))).collect(),
            ),
        }
    }

    /// An input that is only a `${user.*}` keeps the JSON type that it had in the workflow above.
    fn structured_variable(&mut self, text: &str) -> Option<Json> {
        let name =
            text.strip_prefix("${user.")?.strip_suffix('}').filter(|name| self.structured_vars.contains(*name))?;
        match self.variable("user", name)? {
            "" => Some(Json::null()),
            json => Json::parse(json.to_owned()).ok(),
        }
    }

    fn report_unset(&mut self, span: &Span, scope: &str, name: &str, place: Place) {
        let severity = if self.purpose.only_checks() {
            Severity::Warning
        } else if scope == "env" || place == Place::Setting {
            Severity::Error
        } else if place == Place::Label || self.is_echo {
            Severity::Warning
        } else {
            self.purpose.severity_of_new_rules()
        };
        self.unset_count += 1;
        if scope == "user" && self.purpose == Purpose::Form {
            return;
        }
        if scope == "user" && severity == Severity::Error {
            self.unset_vars.insert(name.to_owned());
        }
        let finding = self.findings.add(severity, span, format!("`${{{scope}.{name}}}` is not set"));
        if scope == "env" {
            finding.hint(format!("export {name}, or add it to the project's .env"));
        } else {
            let given = self.bindings.vars.keys().map(String::as_str);
            let note = nearest(name, given).map_or(String::new(), |near| format!(" (you passed `{near}`)"));
            finding.hint(format!("pass --var {name}=VALUE{note}"));
        }
    }

    /// `${item}`, in a `foreach` node.
    fn item_reference(&self, typed: &str) -> Option<Reference> {
        let (inside, is_optional) = without_question_mark(typed);
        let rest = inside.strip_prefix("item").filter(|rest| rest.is_empty() || rest.starts_with(['.', '[']))?;
        let node = self.fanning_out.filter(|_| !self.outputs.contains_key("item"))?;
        Some(Reference { path: path_of(rest), is_optional, typed: format!("${{{typed}}}"), ..Reference::to(node) })
    }

    /// The id that a reference starts with, its node, and the rest. An id may hold dots, so the longest is meant.
    fn split_at_node<'t>(&self, text: &'t str) -> Option<(&'t str, SpecIndex, &'t str)> {
        text.rmatch_indices('.')
            .find_map(|(dot, _)| Some((&text[..dot], self.index_of(&text[..dot])?, &text[dot + 1..])))
    }

    /// In a prompt, `${order.id}` may be code for the model to read, so only a near miss of a node's id is an error.
    fn report_no_node(&mut self, inside: &str, place: Place, at: impl Fn(&Self) -> Span) {
        const SHORTEST_NEAR_MISS: usize = 4;
        let id = inside.strip_prefix("node.").unwrap_or(inside).split('.').next().unwrap_or_default();
        let ids = || self.outputs.keys().chain(self.groups.keys()).map(String::as_str).chain(["user", "env"]);
        let mut severity = Severity::Error;
        if place == Place::Prompt {
            if id.chars().count() < SHORTEST_NEAR_MISS || nearest(id, ids()).is_none() {
                return;
            }
            severity = self.purpose.severity_of_new_rules();
        }
        let span = at(self);
        self.findings
            .add(severity, &span, format!("`${{{inside}}}` names no node"))
            .hint("write `$${` for a literal `${`")
            .suggest(id, ids());
    }

    fn reference(&mut self, typed: &str, place: Place, at: impl Fn(&Self) -> Span) -> Option<Reference> {
        let (inside, is_optional) = without_question_mark(typed);
        let found = self.split_at_node(inside).or_else(|| self.split_at_node(inside.strip_prefix("node.")?));
        let Some((id, node, rest)) = found else {
            self.report_no_node(inside, place, at);
            return None;
        };
        let declared = &self.outputs[usize::from(node)];
        let end = rest.find(['.', '[']).filter(|_| !declared.iter().any(|name| name == rest));
        let (output, path) = rest.split_at(end.unwrap_or(rest.len()));
        let position = declared.iter().position(|name| name == output);
        let other_outputs = declared.iter().filter(|name| position.is_some() && *name != output).cloned().collect();
        if position.is_none() && !declared.is_empty() && output != "feedback" {
            let severity = if place == Place::Input { Severity::Error } else { Severity::Warning };
            self.findings
                .add(severity, &at(self), format!("`{id}` declares no output `{output}`"))
                .hint(format!("its outputs are: {}", declared.join(", ")))
                .suggest(output, declared.iter().map(String::as_str));
        }
        Some(Reference {
            node,
            output: output.to_owned(),
            position,
            other_outputs,
            path: path_of(path),
            is_optional,
            typed: format!("${{{typed}}}"),
        })
    }

    /// Where a placeholder stands within a value, which may be a block below its key.
    fn span_of(&self, item: &Item, written: &str) -> Span {
        let start = item.span.start;
        let reach = start + 4 * item.as_written().map_or(0, str::len) + 200;
        let nearby = &self.source[start..self.source.floor_char_boundary(reach)];
        nearby.find(written).map_or(item.span.clone(), |at| start + at..start + at + written.len())
    }
}

/// Whether a variable that follows the template so far is the left side of a comparison.
fn is_compared(so_far: &Template, next: Option<&Piece>) -> bool {
    let before = match &so_far.0[..] {
        [] => "",
        [.., Segment::Text(text)] => text,
        [.., Segment::Reference(_) | Segment::Variable(_)] => return false,
    };
    matches!(next, Some(Piece::Text(after)) if super::condition::is_compared(before, after))
}

fn without_question_mark(typed: &str) -> (&str, bool) {
    typed.strip_suffix('?').map_or((typed, false), |inside| (inside, true))
}

/// Reads `.items[0].name`.
fn path_of(written: &str) -> Vec<Step> {
    written.split(['.', '[', ']']).filter(|key| !key.is_empty()).map(|key| Step::Field(key.to_owned())).collect()
}
