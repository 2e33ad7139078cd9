//! Keeps secrets in tools' results from the model, and markers from the tools.
//!
//! The author chose what is in the prompt, and did not choose what a tool finds. So the model sees a marker for each
//! secret in a result. `write_file` puts back what `read_file` hid, so that an edit does not destroy a file's secrets. Any
//! other call that holds a marker is refused: the tool would act on nonsense, or with the value could send it away.

use std::collections::{HashMap, HashSet};

use super::outcome::Outcome;
use crate::secrets::{Secrets, marker, markers_in};

/// What one conversation has hidden. Results pass through it in the order of the calls, so a restart makes the same.
#[derive(Default)]
pub(super) struct HiddenValues {
    /// By label. Two secrets of one name get the labels `NAME` and `NAME 2`.
    values: HashMap<String, HiddenValue>,
    labels: HashMap<String, String>,
    /// The labels of what only looks like a marker, and really stands so in a result.
    literal: HashSet<String>,
}

struct HiddenValue {
    text: String,
    was_read_from_file: bool,
}

impl HiddenValues {
    pub(super) fn hide(&mut self, result: &str, is_a_file: bool, secrets: &Secrets) -> String {
        for (_, label) in markers_in(result) {
            if !self.values.contains_key(label) {
                self.literal.insert(label.to_owned());
            }
        }
        let hidden = secrets.replace(result, |name, text| {
            let label = self.labels.get(text).cloned().unwrap_or_else(|| self.free_label(name));
            self.labels.insert(text.to_owned(), label.clone());
            let value = HiddenValue { text: text.to_owned(), was_read_from_file: false };
            self.values.entry(label.clone()).or_insert(value).was_read_from_file |= is_a_file;
            marker(&label)
        });
        hidden.into_owned()
    }

    fn free_label(&self, name: &str) -> String {
        let is_free = |label: &String| !self.values.contains_key(label) && !self.literal.contains(label);
        let numbered = (self.values.len().max(1) + 1..).map(|number| format!("{name} {number}"));
        std::iter::once(name.to_owned()).chain(numbered).find(is_free).unwrap_or_default()
    }

    fn stands_for_secret(&self, label: &str, secrets: &Secrets) -> bool {
        self.values.contains_key(label) || !self.literal.contains(label) && secrets.is_label(label)
    }

    pub(super) fn is_repeated_in(&self, reply: &str) -> bool {
        markers_in(reply).iter().any(|(_, label)| self.values.contains_key(*label))
    }

    pub(super) fn refuse_markers(&self, arguments: &str, secrets: &Secrets) -> Outcome<()> {
        match markers_in(arguments).into_iter().find(|(_, label)| self.stands_for_secret(label, secrets)) {
            Some((_, label)) => Err(format!("{} stands for a secret, which this tool cannot be given", marker(label))),
            None => Ok(()),
        }
    }

    pub(super) fn put_back(&self, content: &str, secrets: &Secrets) -> Outcome {
        let (mut whole, mut from, mut restored) = (String::new(), 0, HashSet::new());
        for (range, label) in markers_in(content) {
            match self.values.get(label) {
                Some(HiddenValue { text, was_read_from_file: true }) => {
                    whole.extend([&content[from..range.start], text]);
                    from = range.end;
                    restored.insert((label, text.as_str()));
                }
                _ if self.stands_for_secret(label, secrets) => {
                    return Err(format!("{} can be written only after `read_file` has shown it", marker(label)));
                }
                _ => {}
            }
        }
        whole.push_str(&content[from..]);
        // A password that is moved out of its URL would be there for the next `read_file` to show.
        if !restored.is_empty() {
            let shown = secrets.hide(&whole);
            let is_exposed = |text: &str| shown.matches(text).count() > content.matches(text).count();
            if let Some((label, _)) = restored.into_iter().find(|(_, text)| is_exposed(text)) {
                return Err(format!("{} must stay in the URL, header or key that it was read in", marker(label)));
            }
        }
        Ok(whole)
    }
}
