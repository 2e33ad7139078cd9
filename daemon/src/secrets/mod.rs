//! Secrets, kept out of all that is stored or shown, and left alone on the data's path.
//!
//! A node, a tool and a condition get exactly what was produced. On its way to the store, data is *sealed*: each span
//! that holds a secret is encrypted under the home's key, and is opened again only for a node that receives it. Where
//! sealed data is shown, such a span reads `<redacted NAME>`. Text that only people read, such as a log line or an error,
//! is *hidden* in the same way at once, and for good.
//!
//! The stored records hold `Sealed`, `SealedText` and `Hidden`, which only this module can make.

mod files;
mod finder;
mod names;
mod sealing;
mod shapes;
mod stream;
#[cfg(test)]
mod tests;
mod text;

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

pub(crate) use self::files::SealedFile;
pub(crate) use self::finder::Trace;
use self::finder::{Finder, Span};
pub(crate) use self::names::{has_secret_name, is_credential, is_secret_var};
pub(crate) use self::sealing::{
    ByName, SealKey, Sealed, SealedRecord, SealedText, SpanKind, Unopened, span_for_marker,
};
pub(crate) use self::stream::StreamMask;
pub(crate) use self::text::{Hidden, marker, markers_in};
use crate::json::Json;

/// The secret values that one run knows of. It learns more from the sealed data that it opens.
#[derive(Default)]
pub(crate) struct Secrets(Mutex<Known>);

#[derive(Default, Clone)]
struct Known {
    values: Vec<Secret>,
    /// Of the credentials that the run started with, and that a restart has taken out of memory.
    lost: Vec<Trace>,
    /// Made when it is first needed after a change.
    finder: Option<Arc<Finder>>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
struct Secret {
    name: String,
    value: String,
    /// Whether fingerprints know it by its name alone, so that a new key is no edit and a baseline needs no key.
    is_replaceable: bool,
}

impl Clone for Secrets {
    fn clone(&self) -> Self {
        Self(Mutex::new(crate::lock(&self.0).clone()))
    }
}

impl Secrets {
    /// An environment's secrets. `is_named` tells whether the workflow names a variable, itself or by its provider.
    pub(crate) fn of(variables: &BTreeMap<String, String>, is_named: impl Fn(&str) -> bool) -> Self {
        let secrets = Self::default();
        // A value that two variables share goes by the name that the workflow uses.
        for (name, value) in variables.iter().filter(|(name, _)| is_named(name) && has_secret_name(name)) {
            secrets.add(name, value);
        }
        for (name, value) in variables {
            if has_secret_name(name) && !names::is_everyday_text(name, value) {
                secrets.add(name, value);
            }
            secrets.add_shapes_in(name, value);
        }
        secrets
    }

    /// A variable's value or an `api_key`, either of which may be replaced by another without editing the workflow.
    pub(crate) fn add(&self, name: &str, value: &str) {
        self.insert(name, value, true);
    }

    /// A secret that is part of a workflow, or of data.
    pub(crate) fn add_fixed(&self, name: &str, value: &str) {
        self.insert(name, value, false);
    }

    /// The passwords and tokens that a setting gives away by its shape, so that they are known without it too.
    pub(crate) fn add_shapes_in(&self, name: &str, setting: &str) {
        for span in shapes::find(setting, shapes::End::Final) {
            let value = &setting[span.range];
            // In `airflow:airflow@db/airflow` the word is the name of many things, and is hidden in that place alone.
            if is_unusual(value) && (looks_random(value) || !setting.contains(&format!("//{value}:"))) {
                self.add_fixed(&format!("{} in {name}", span.label), value);
            }
        }
        for (label, value) in shapes::named_in_setting(setting) {
            if looks_random(value) {
                self.add_fixed(&format!("{label} in {name}"), value);
            }
        }
    }

    pub(crate) fn add_all(&self, other: &Self) {
        let Known { values, lost, .. } = crate::lock(&other.0).clone();
        for Secret { name, value, is_replaceable } in values {
            self.insert(&name, &value, is_replaceable);
        }
        self.look_out_for(lost);
    }

    fn insert(&self, name: &str, value: &str, is_replaceable: bool) {
        let (mut known, value) = (crate::lock(&self.0), value.trim());
        if names::is_distinctive(name, value) && !known.values.iter().any(|secret| secret.value == value) {
            known.values.push(Secret { name: text::label_for(name), value: value.to_owned(), is_replaceable });
            known.finder = None;
        }
    }

    /// Each name with its value.
    pub(crate) fn list(&self) -> Vec<(String, String)> {
        crate::lock(&self.0).values.iter().map(|secret| (secret.name.clone(), secret.value.clone())).collect()
    }

    /// What it takes to recognise these secrets again without their values. It must be stored sealed.
    pub(crate) fn traces(&self) -> Vec<Trace> {
        let known = crate::lock(&self.0);
        known.values.iter().map(|secret| Trace::of(&secret.name, &secret.value)).chain(known.lost.clone()).collect()
    }

    pub(crate) fn look_out_for(&self, traces: Vec<Trace>) {
        let mut known = crate::lock(&self.0);
        let present: Vec<_> = known.values.iter().map(|secret| Trace::of(&secret.name, &secret.value)).collect();
        for trace in traces {
            if !present.contains(&trace) && !known.lost.contains(&trace) {
                known.lost.push(trace);
                known.finder = None;
            }
        }
    }

    fn finder(&self) -> Arc<Finder> {
        let Known { values, lost, finder } = &mut *crate::lock(&self.0);
        finder.get_or_insert_with(|| Finder::shared(values, lost)).clone()
    }

    /// The name of a secret in the bytes of a file. A file cannot always be sealed and may have to be left out, so a
    /// value that may well be no secret, such as a short `PARTITION_KEY`, does not count.
    pub(crate) fn found_in(&self, bytes: &[u8]) -> Option<String> {
        let finder = self.finder();
        let is_doubtful = |span: &Span| {
            let name = span.label.split(',').next().unwrap_or_default();
            finder.text_of(name).is_some_and(|value| names::is_doubtful(name, value))
        };
        if let Some(span) = finder.known_in(bytes).into_iter().find(|span| !is_doubtful(span)) {
            return Some(span.label);
        }
        let text = String::from_utf8_lossy(bytes);
        let mut shaped = shapes::find(&text, shapes::End::Final).into_iter();
        shaped.find(|span| looks_random(&text[span.range.clone()])).map(|span| span.label)
    }

    /// The start of a text. It ends before a secret and not inside it, where half of it would no longer be found.
    pub(crate) fn cut(&self, text: &str, characters: usize) -> String {
        let Some((end, _)) = text.char_indices().nth(characters) else { return text.to_owned() };
        // What closes a shape, such as the `@` after a password, must stay with it.
        const CLOSING_BYTES: usize = 16;
        let spans = self.finder().spans_in(text, shapes::End::Final);
        let is_cut = |span: &&Span| span.range.start < end && end < span.range.end + CLOSING_BYTES;
        format!("{}…", &text[..spans.iter().find(is_cut).map_or(end, |span| span.range.start)])
    }

    pub(crate) fn is_shape(label: &str) -> bool {
        shapes::LABELS.contains(&label)
    }

    pub(crate) fn hide(&self, text: &str) -> Hidden {
        Hidden::new(self.replace(text, |label, _| marker(label)).into_owned())
    }

    /// Puts something else in place of each secret. `substitute` gets its label and its text.
    pub(crate) fn replace<'a>(&self, text: &'a str, substitute: impl FnMut(&str, &str) -> String) -> Cow<'a, str> {
        finder::replace(text, &self.finder().spans_in(text, shapes::End::Final), substitute)
    }

    /// Whether `<redacted LABEL>` stands for a secret here, and is not just text that looks so.
    pub(crate) fn is_label(&self, label: &str) -> bool {
        shapes::LABELS.contains(&label) || self.finder().labels().any(|known| known == label)
    }

    /// JSON for a fingerprint, with the names of replaceable secrets in place of their values.
    pub(crate) fn by_name(&self, json: &Json) -> Json {
        let mut secrets = crate::lock(&self.0).values.clone();
        secrets.retain(|secret| secret.is_replaceable);
        // One that contains another is replaced whole.
        secrets.sort_by_key(|secret| std::cmp::Reverse(secret.value.len()));
        json.rewritten(|scalar| {
            let mut text = Cow::Borrowed(scalar.text);
            for Secret { name, value, .. } in &secrets {
                if text.contains(value) {
                    text = text.replace(value, &marker(name)).into();
                }
            }
            crate::json::Replacement::if_changed(text)
        })
    }

    fn learn(&self, label: &str, value: &str) {
        // Each one costs a new finder, and a table of logins may have thousands. Their shapes still give those away.
        const MAX_LEARNT: usize = 200;
        if Self::is_shape(label) && (!looks_random(value) || crate::lock(&self.0).values.len() >= MAX_LEARNT) {
            return;
        }
        if self.finder().known_in(value.as_bytes()).is_empty() {
            self.add_fixed(label, value);
        }
    }
}

/// Manuals and test set-ups are full of such values as `test123` and `myapp_db`. Where taking one for a secret would
/// cost a file, or hide that word everywhere, it takes more.
fn looks_random(value: &str) -> bool {
    let kinds: [fn(char) -> bool; 3] = [char::is_lowercase, char::is_uppercase, char::is_numeric];
    let has_all_kinds = kinds.iter().all(|&kind| value.contains(kind));
    value.len() >= 8 && has_all_kinds || value.len() >= 20 && value.contains(char::is_numeric) || value.len() >= 40
}

/// Whether a value that stands where a secret would is more than a word such as `postgres`.
fn is_unusual(value: &str) -> bool {
    !names::is_everyday_text("PASSWORD", value) && names::is_distinctive("PASSWORD", value)
}
