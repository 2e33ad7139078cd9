//! The secrets that one run knows of: how it learns them, and how it finds and hides them in text.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use super::finder::{Finder, Secret, SecretKind};
use super::names::has_secret_name;
use super::shapes::{self, End};
use super::span::replace_spans;
use super::text::{Hidden, label_for, marker, name_in_label};
use super::trace::Trace;
use super::values::{is_distinctive, is_doubtful, is_everyday_text, is_unusual_password, looks_random};
use crate::json::{Json, Replacement};

/// The secret values that one run knows of. It learns more from the sealed data that it opens.
#[derive(Default)]
pub(crate) struct Secrets(Mutex<Known>);

#[derive(Default, Clone)]
struct Known {
    secrets: Vec<Secret>,
    /// Traces of the credentials that the run started with, and that a restart has taken out of memory.
    lost: Vec<Trace>,
    /// Built when it is first needed after a change.
    finder: Option<Arc<Finder>>,
}

impl Clone for Secrets {
    fn clone(&self) -> Self {
        Self(Mutex::new(crate::lock(&self.0).clone()))
    }
}

/// Learning secrets.
impl Secrets {
    /// An environment's secrets. `is_named` tells whether the workflow names a variable, itself or by its provider.
    pub(crate) fn of(variables: &BTreeMap<String, String>, is_named: impl Fn(&str) -> bool) -> Self {
        let secrets = Self::default();
        // The named variables go first, so that a value which two variables share gets the name that the workflow uses.
        for (name, value) in variables {
            if is_named(name) && has_secret_name(name) {
                secrets.add(name, value);
            }
        }
        for (name, value) in variables {
            if has_secret_name(name) && !is_everyday_text(name, value) {
                secrets.add(name, value);
            }
            secrets.add_shapes_in(name, value);
        }
        secrets
    }

    /// Adds a variable's value or an `api_key`. Either may be replaced by another without editing the workflow.
    pub(crate) fn add(&self, name: &str, value: &str) {
        self.insert(name, value, SecretKind::Replaceable);
    }

    /// Adds a secret that is part of a workflow, or of data.
    pub(crate) fn add_fixed(&self, name: &str, value: &str) {
        self.insert(name, value, SecretKind::Fixed);
    }

    /// Adds the passwords and tokens that a setting gives away by its shape, so that they are found outside it too.
    pub(crate) fn add_shapes_in(&self, name: &str, setting: &str) {
        for span in shapes::find(setting, End::Final) {
            let value = &setting[span.range];
            if is_secret_outside_setting(value, setting) {
                self.add_fixed(&format!("{} in {name}", span.label), value);
            }
        }
        for parameter in shapes::secret_parameters_in(setting) {
            if looks_random(parameter.value) {
                self.add_fixed(&format!("{} in {name}", parameter.name), parameter.value);
            }
        }
    }

    pub(crate) fn add_all(&self, other: &Self) {
        let other = crate::lock(&other.0).clone();
        for secret in other.secrets {
            self.insert(&secret.name, &secret.value, secret.kind);
        }
        self.add_traces(other.lost);
    }

    /// Adds secrets of which only traces are left, unless their values are known.
    pub(crate) fn add_traces(&self, traces: Vec<Trace>) {
        let mut known = crate::lock(&self.0);
        let present = known.traces_of_values();
        for trace in traces {
            if !present.contains(&trace) && !known.lost.contains(&trace) {
                known.lost.push(trace);
                known.finder = None;
            }
        }
    }

    /// Adds a secret that has just been opened from sealed data.
    pub(super) fn learn(&self, label: &str, value: &str) {
        // Each new secret costs a new finder, and a table of logins may have thousands. Those that are not learnt are
        // still found by their shapes.
        const MAX_LEARNT: usize = 200;
        if Self::is_shape(label) && (!looks_random(value) || self.count() >= MAX_LEARNT) {
            return;
        }
        if self.finder().known_in(value.as_bytes()).is_empty() {
            self.add_fixed(label, value);
        }
    }

    fn insert(&self, name: &str, value: &str, kind: SecretKind) {
        let value = value.trim();
        let mut known = crate::lock(&self.0);
        if is_distinctive(name, value) && !known.has_value(value) {
            known.secrets.push(Secret { name: label_for(name), value: value.to_owned(), kind });
            known.finder = None;
        }
    }
}

/// Telling what is known.
impl Secrets {
    /// Each name with its value.
    pub(crate) fn list(&self) -> Vec<(String, String)> {
        crate::lock(&self.0).secrets.iter().map(|secret| (secret.name.clone(), secret.value.clone())).collect()
    }

    /// What it takes to recognise these secrets again without their values. The traces must be stored sealed.
    pub(crate) fn traces(&self) -> Vec<Trace> {
        let known = crate::lock(&self.0);
        let mut traces = known.traces_of_values();
        traces.extend_from_slice(&known.lost);
        traces
    }

    /// The known secret that a label stands for.
    pub(crate) fn named(&self, label: &str) -> Option<String> {
        self.finder().text_of(label).map(String::from)
    }

    /// Whether `<redacted LABEL>` stands for a secret here, and is not just text that looks so.
    pub(crate) fn is_label(&self, label: &str) -> bool {
        Self::is_shape(label) || self.finder().has_label(label)
    }

    /// Whether a label is that of a secret which was found by its shape, such as `password`.
    pub(crate) fn is_shape(label: &str) -> bool {
        shapes::LABELS.contains(&label)
    }

    fn count(&self) -> usize {
        crate::lock(&self.0).secrets.len()
    }

    pub(super) fn finder(&self) -> Arc<Finder> {
        let Known { secrets, lost, finder } = &mut *crate::lock(&self.0);
        finder.get_or_insert_with(|| Finder::shared(secrets, lost)).clone()
    }
}

/// Finding and hiding secrets.
impl Secrets {
    pub(crate) fn hide(&self, text: &str) -> Hidden {
        Hidden::new(self.replace(text, |label, _| marker(label)).into_owned())
    }

    /// Puts something else in place of each secret. `substitute` gets the secret's label and its text.
    pub(crate) fn replace<'a>(&self, text: &'a str, substitute: impl FnMut(&str, &str) -> String) -> Cow<'a, str> {
        replace_spans(text, &self.finder().spans_in(text, End::Final), substitute)
    }

    /// The label of a secret in the bytes of a file. A file cannot always be sealed and may have to be left out, so a
    /// value that may well be no secret, such as a short `PARTITION_KEY`, does not count.
    pub(crate) fn found_in(&self, bytes: &[u8]) -> Option<String> {
        let found = self.found_as_written_in(bytes);
        if found.is_some() || !bytes.contains(&0) {
            return found;
        }
        // In UTF-16 and UTF-32, zeros stand between the bytes of ASCII text.
        let mut without_zeros = bytes.to_vec();
        without_zeros.retain(|&byte| byte != 0);
        self.found_as_written_in(&without_zeros)
    }

    fn found_as_written_in(&self, bytes: &[u8]) -> Option<String> {
        let finder = self.finder();
        for span in finder.known_in(bytes) {
            let name = name_in_label(&span.label);
            let may_be_no_secret = finder.text_of(name).is_some_and(|value| is_doubtful(name, value));
            if !may_be_no_secret {
                return Some(span.label);
            }
        }
        let text = String::from_utf8_lossy(bytes);
        for span in shapes::find(&text, End::Final) {
            if looks_random(&text[span.range]) {
                return Some(span.label);
            }
        }
        None
    }

    /// The start of a text. The cut comes before a secret and not inside it, since half a secret would not be found.
    pub(crate) fn cut(&self, text: &str, characters: usize) -> String {
        // What closes a shape, such as the `@` after a password, must stay with it.
        const CLOSING_BYTES: usize = 16;
        let Some((mut end, _)) = text.char_indices().nth(characters) else { return text.to_owned() };
        for span in self.finder().spans_in(text, End::Final) {
            if span.range.start < end && end < span.range.end + CLOSING_BYTES {
                end = span.range.start;
                break;
            }
        }
        format!("{}…", &text[..end])
    }

    /// JSON for a fingerprint, with the names of replaceable secrets in place of their values.
    pub(crate) fn by_name(&self, json: &Json) -> Json {
        let mut secrets = crate::lock(&self.0).secrets.clone();
        secrets.retain(|secret| secret.kind == SecretKind::Replaceable);
        // The longest go first, so that a secret which contains another is replaced whole.
        secrets.sort_by_key(|secret| Reverse(secret.value.len()));
        json.rewritten(|scalar| {
            let mut text = Cow::Borrowed(scalar.text);
            for Secret { name, value, .. } in &secrets {
                if text.contains(value) {
                    text = text.replace(value, &marker(name)).into();
                }
            }
            Replacement::if_changed(text)
        })
    }
}

impl Known {
    fn has_value(&self, value: &str) -> bool {
        self.secrets.iter().any(|secret| secret.value == value)
    }

    fn traces_of_values(&self) -> Vec<Trace> {
        self.secrets.iter().map(|secret| Trace::of(&secret.name, &secret.value)).collect()
    }
}

/// Whether a value that a shape gives away in a setting is to be hidden wherever else it turns up.
fn is_secret_outside_setting(value: &str, setting: &str) -> bool {
    if !is_unusual_password(value) {
        return false;
    }
    if looks_random(value) {
        return true;
    }
    // In `airflow:airflow@db/airflow` the word is the name of many things, so it is hidden in that one place alone.
    let is_also_user_name = setting.contains(&format!("//{value}:"));
    !is_also_user_name
}
