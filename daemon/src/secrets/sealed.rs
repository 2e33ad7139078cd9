//! Data as it is stored, with each secret in it encrypted, and all that can be done with it without the key.
//!
//! A sealed span is `START label | ciphertext END`, inside a JSON string. Three spans are special:
//!
//! - one without a label stands for `START` itself, so that no data can pass for a sealed span;
//! - one without a ciphertext is a secret that is known by name alone, as in a baseline or in format 1;
//! - one with `LOST` for a ciphertext is such a secret that nothing may be put in place of.

use std::borrow::Cow;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::names::has_secret_name;
use super::span::{Span, replace_spans};
use super::text::{Hidden, label_for, marker, markers_in, name_in_label};
use crate::json::{Json, Replacement, WeakJson};

/// `START` and `END` begin with characters that Unicode keeps for a program's own use.
pub(super) const START: &str = "\u{fdd0}sealed ";
const END: char = '\u{fdd1}';
const LOST: &str = "-";

/// JSON with a sealed span in place of each secret.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub(crate) struct Sealed(pub(super) Json);

/// Leads to a `Sealed` for as long as anyone holds it, or the plain content that it is.
pub(crate) struct WeakSealed(WeakJson);

impl WeakSealed {
    pub(crate) fn upgrade(&self) -> Option<Sealed> {
        self.0.upgrade().map(Sealed)
    }
}

/// Text with a sealed span in place of each secret.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub(crate) struct SealedText(pub(super) String);

/// A type that holds no text but `Sealed`, `SealedText`, `Hidden` and Binex's own.
pub(crate) trait SealedRecord: Serialize {}

/// What a sealed span holds of its secret.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum SpanKind {
    Encrypted,
    /// Only the name, by which a value may be looked up.
    ByName,
    /// Only the name, and no value may be put in its place.
    Lost,
}

impl Sealed {
    /// Reads back the text that `raw` gave to the store.
    pub(crate) fn from_stored(text: String) -> serde_json::Result<Self> {
        Json::parse(text).map(Self)
    }

    /// The JSON of a record whose every text is sealed or hidden already.
    pub(crate) fn of_hidden(text: &Hidden) -> Self {
        Self(Json::of(&text.without_markers()))
    }

    pub(crate) fn of_record(record: &impl SealedRecord) -> Self {
        Self(Json::of(record))
    }

    /// The stored text.
    pub(crate) fn raw(&self) -> &str {
        self.0.raw()
    }

    pub(crate) fn downgrade(&self) -> WeakSealed {
        WeakSealed(self.0.downgrade())
    }

    /// The content itself, unless it takes the key to read it.
    pub(crate) fn if_plain(&self) -> Option<&Json> {
        if self.raw().contains(START) { None } else { Some(&self.0) }
    }

    /// The content with a marker in place of each secret.
    pub(crate) fn shown(&self) -> Json {
        match self.if_plain() {
            Some(json) => json.clone(),
            None => self.0.rewritten(|scalar| Replacement::if_changed(spans_as_markers(scalar.text))),
        }
    }

    /// Turns the markers of content that was hidden, and not sealed, into spans. `kind_of` says what each marker stands
    /// for, given its label.
    pub(crate) fn with_markers_as_spans(&self, kind_of: impl Fn(&str) -> Option<SpanKind>) -> Self {
        Self(self.0.rewritten(|scalar| Replacement::if_changed(markers_as_spans(scalar.text, &kind_of))))
    }
}

impl SealedText {
    /// The text itself, unless it takes the key to read it.
    pub(crate) fn if_plain(&self) -> Option<&str> {
        if self.0.contains(START) { None } else { Some(&self.0) }
    }

    /// The text with a marker in place of each secret.
    pub(crate) fn shown(&self) -> Hidden {
        Hidden::new(spans_as_markers(&self.0).into_owned())
    }
}

/// Binex's own words hold no secret.
impl From<&'static str> for SealedText {
    fn from(text: &'static str) -> Self {
        Self(text.to_owned())
    }
}

/// A sealed span that was found in a text.
pub(super) struct SealedSpan<'a> {
    pub(super) range: Range<usize>,
    pub(super) label: &'a str,
    pub(super) ciphertext: &'a str,
}

impl SealedSpan<'_> {
    pub(super) fn kind(&self) -> SpanKind {
        match self.ciphertext {
            "" => SpanKind::ByName,
            LOST => SpanKind::Lost,
            _ => SpanKind::Encrypted,
        }
    }
}

/// A sealed span as it is stored.
pub(super) fn format_span(label: &str, ciphertext: &str) -> String {
    format!("{START}{label}|{ciphertext}{END}")
}

pub(super) fn sealed_spans_in(text: &str) -> Vec<SealedSpan<'_>> {
    let mut spans = Vec::new();
    let mut position = 0;
    while let Some(offset) = text[position..].find(START) {
        let start = position + offset;
        let Some((inside, after)) = text[start + START.len()..].split_once(END) else { break };
        position = text.len() - after.len();
        if let Some((label, ciphertext)) = inside.split_once('|') {
            spans.push(SealedSpan { range: start..position, label, ciphertext });
        }
    }
    spans
}

fn spans_as_markers(text: &str) -> Cow<'_, str> {
    let mut spans = Vec::new();
    for sealed in sealed_spans_in(text) {
        spans.push(Span { range: sealed.range, label: sealed.label.to_owned() });
    }
    replace_spans(text, &spans, |label, _| if label.is_empty() { START.to_owned() } else { marker(label) })
}

fn markers_as_spans(text: &str, kind_of: impl Fn(&str) -> Option<SpanKind>) -> Cow<'_, str> {
    let mut spans = Vec::new();
    for (range, label) in markers_in(text) {
        if kind_of(label).is_some() {
            spans.push(Span { range, label: label.to_owned() });
        }
    }
    replace_spans(text, &spans, |label, _| {
        let ciphertext = if kind_of(label) == Some(SpanKind::Lost) { LOST } else { "" };
        format_span(label, ciphertext)
    })
}

/// What a marker stands for in text that was only hidden. Returns `None` for text that merely looks like a marker, as
/// `<redacted name>` does.
///
/// Anyone could have written such a marker. So a credential that `is_guarded` picks is never put in its place.
pub(crate) fn span_for_marker(label: &str, is_guarded: impl Fn(&str) -> bool) -> Option<SpanKind> {
    let name = name_in_label(label);
    let is_well_formed = label_for(label) == label;
    let names_a_secret = is_name_given_by_binex(name) || is_secret_variable_name(name);
    if !is_well_formed || !names_a_secret {
        return None;
    }
    Some(if is_guarded(name) { SpanKind::Lost } else { SpanKind::ByName })
}

/// Whether a name is one that Binex makes up for a secret, such as `user.token` or `password in DATABASE_URL`.
fn is_name_given_by_binex(name: &str) -> bool {
    ["user.", "api_key.", "gateway."].iter().any(|prefix| name.starts_with(prefix)) || name.contains(" in ")
}

/// Whether a name is written like a variable's, and is one whose value Binex hides or has hidden in format 1.
fn is_secret_variable_name(name: &str) -> bool {
    const SECRET_PARTS_IN_FORMAT_1: [&str; 4] = ["KEY", "TOKEN", "SECRET", "PASSWORD"];
    let is_variable = !name.contains(' ') && (name.contains('_') || !name.contains(char::is_lowercase));
    let capitals = name.to_uppercase();
    let is_secret_in_format_1 = SECRET_PARTS_IN_FORMAT_1.iter().any(|part| capitals.contains(part));
    is_variable && (is_secret_in_format_1 || has_secret_name(name))
}
