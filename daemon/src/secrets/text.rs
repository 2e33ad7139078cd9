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

    /// For a message that becomes data, where a marker could be taken for the value.
    pub(crate) fn without_markers(&self) -> String {
        let mut text = self.0.clone();
        for (range, _) in markers_in(&self.0).into_iter().rev() {
            text.replace_range(range, "…");
        }
        text
    }

    /// Cutting comes after hiding, or half a secret could show.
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
        let rest = &text[start + MARKER_START.len()..];
        let length = rest.bytes().take(MAX_LABEL_BYTES).position(|byte| b"<>\n".contains(&byte));
        if let Some(length) = length.filter(|&length| length > 0 && rest.as_bytes()[length] == b'>') {
            markers.push((start..start + MARKER_START.len() + length + 1, &rest[..length]));
        }
    }
    markers
}

/// A name without the characters that end a marker or a sealed span.
pub(super) fn label_for(name: &str) -> String {
    let plain =
        |character: char| if character.is_alphanumeric() || " ,.-".contains(character) { character } else { '_' };
    name.chars().map(plain).collect()
}
