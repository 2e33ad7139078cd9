//! Text for people, and the markers that stand in it for secrets.

use std::fmt;
use std::ops::{Deref, Range};

use serde::{Deserialize, Serialize};

const MARKER_START: &str = "<redacted ";
const MAX_LABEL_BYTES: usize = 300;

/// Text with a marker in place of each secret.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub(crate) struct Hidden(String);

impl Hidden {
    pub(super) fn new(text: String) -> Self {
        Self(text)
    }

    /// The text with `…` for each marker. In a message that becomes data, a marker could be taken for the value.
    pub(crate) fn without_markers(&self) -> String {
        let mut text = self.0.clone();
        for (range, _) in markers_in(&self.0).into_iter().rev() {
            text.replace_range(range, "…");
        }
        text
    }

    /// Shortens the text. Only hidden text is cut, since half a secret would not be found and could show.
    pub(crate) fn cut_to(self, characters: usize) -> Self {
        match self.0.char_indices().nth(characters) {
            Some((end, _)) => Self(format!("{}…", &self.0[..end])),
            None => self,
        }
    }
}

/// Binex's own words hold no secret.
impl From<&'static str> for Hidden {
    fn from(text: &'static str) -> Self {
        Self(text.to_owned())
    }
}

impl From<Hidden> for String {
    fn from(hidden: Hidden) -> Self {
        hidden.0
    }
}

impl Deref for Hidden {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for Hidden {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

pub(crate) fn marker(label: &str) -> String {
    format!("{MARKER_START}{label}>")
}

/// Where each marker in a text stands, and its label.
pub(crate) fn markers_in(text: &str) -> Vec<(Range<usize>, &str)> {
    let mut markers = Vec::new();
    for (start, _) in text.match_indices(MARKER_START) {
        let label_start = start + MARKER_START.len();
        if let Some(label) = label_at_start_of(&text[label_start..]) {
            let end = label_start + label.len() + ">".len();
            markers.push((start..end, label));
        }
    }
    markers
}

/// The label that a text starts with, if a `>` closes it on the same line.
fn label_at_start_of(text: &str) -> Option<&str> {
    let length = text.bytes().take(MAX_LABEL_BYTES).position(|byte| matches!(byte, b'<' | b'>' | b'\n'))?;
    let is_closed = text.as_bytes()[length] == b'>';
    if is_closed && length > 0 { Some(&text[..length]) } else { None }
}

/// A name with `_` in place of each character that could end a marker or a sealed span.
pub(super) fn label_for(name: &str) -> String {
    let is_allowed = |character: char| character.is_alphanumeric() || " ,.-".contains(character);
    name.replace(|character| !is_allowed(character), "_")
}

/// The secret's name in a label. The label `MY_KEY, base64` also describes the form in which `MY_KEY` was found.
pub(super) fn name_in_label(label: &str) -> &str {
    label.split(',').next().unwrap_or_default()
}
