//! Keeps secrets in tools' results from the model, and markers from the tools.
//!
//! The author chose what is in the prompt, and did not choose what a tool finds. So the model sees a marker for each
//! secret in a result. `write_file` puts back what `read_file` hid, so that an edit does not destroy a file's secrets.
//! Any other call that holds a marker is refused: given the marker the tool would act on nonsense, and given the value
//! it could send the secret away.

use std::collections::{HashMap, HashSet};

use super::outcome::Outcome;
use crate::secrets::{Secrets, marker, markers_in};

/// What one conversation has hidden. Results are hidden in the order of the calls, so a restart gives the same labels.
#[derive(Default)]
pub(super) struct HiddenValues {
    /// Two secrets of one name get the labels `NAME` and `NAME 2`.
    by_label: HashMap<String, HiddenValue>,
    labels_by_text: HashMap<String, String>,
    /// The labels of text that looked like a marker when a tool gave it, and so stands for no secret.
    literal_labels: HashSet<String>,
}

struct HiddenValue {
    text: String,
    was_read_from_file: bool,
}

impl HiddenValues {
    /// Puts a marker in the place of each secret in a tool's result.
    pub(super) fn hide(&mut self, result: &str, is_a_file: bool, secrets: &Secrets) -> String {
        for (_, label) in markers_in(result) {
            if !self.by_label.contains_key(label) {
                self.literal_labels.insert(label.to_owned());
            }
        }
        let hidden = secrets.replace(result, |name, text| {
            let label = self.label_for(name, text);
            if is_a_file && let Some(value) = self.by_label.get_mut(&label) {
                value.was_read_from_file = true;
            }
            marker(&label)
        });
        hidden.into_owned()
    }

    /// Whether a model's reply holds the marker of something that was hidden from it.
    pub(super) fn is_repeated_in(&self, reply: &str) -> bool {
        markers_in(reply).iter().any(|(_, label)| self.by_label.contains_key(*label))
    }

    pub(super) fn refuse_markers(&self, arguments: &str, secrets: &Secrets) -> Outcome<()> {
        for (_, label) in markers_in(arguments) {
            if self.stands_for_secret(label, secrets) {
                return Err(format!("{} stands for a secret, which this tool cannot be given", marker(label)));
            }
        }
        Ok(())
    }

    /// Replaces the markers in what a model wants to write by the secrets that `read_file` hid.
    pub(super) fn restore_secrets(&self, content: &str, secrets: &Secrets) -> Outcome {
        let mut restored = String::new();
        let mut restored_labels = HashSet::new();
        let mut copied_up_to = 0;
        for (range, label) in markers_in(content) {
            if let Some(value) = self.by_label.get(label)
                && value.was_read_from_file
            {
                restored.push_str(&content[copied_up_to..range.start]);
                restored.push_str(&value.text);
                restored_labels.insert(label);
                copied_up_to = range.end;
            } else if self.stands_for_secret(label, secrets) {
                return Err(format!("{} can be written only after `read_file` has shown it", marker(label)));
            }
        }
        restored.push_str(&content[copied_up_to..]);

        if !restored_labels.is_empty() {
            // Some secrets are known only by what surrounds them. A password that is moved out of its URL would be
            // there for the next `read_file` to show.
            let shown = secrets.hide(&restored);
            for label in restored_labels {
                let secret = self.by_label[label].text.as_str();
                let is_exposed = shown.matches(secret).count() > content.matches(secret).count();
                if is_exposed {
                    return Err(format!("{} must stay in the URL, header or key that it was read in", marker(label)));
                }
            }
        }
        Ok(restored)
    }

    /// The label of a secret, which gets one when it is first seen.
    fn label_for(&mut self, name: &str, text: &str) -> String {
        if let Some(label) = self.labels_by_text.get(text) {
            return label.clone();
        }
        let label = self.free_label(name);
        self.labels_by_text.insert(text.to_owned(), label.clone());
        self.by_label.insert(label.clone(), HiddenValue { text: text.to_owned(), was_read_from_file: false });
        label
    }

    fn free_label(&self, name: &str) -> String {
        let mut label = name.to_owned();
        // Counting on from the number of hidden values nearly always finds a free label at once.
        let mut number = self.by_label.len().max(1);
        while self.by_label.contains_key(&label) || self.literal_labels.contains(&label) {
            number += 1;
            label = format!("{name} {number}");
        }
        label
    }

    fn stands_for_secret(&self, label: &str, secrets: &Secrets) -> bool {
        if self.by_label.contains_key(label) {
            return true;
        }
        !self.literal_labels.contains(label) && secrets.is_label(label)
    }
}
