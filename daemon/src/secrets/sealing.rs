//! Data as it is stored, with each secret in it encrypted.
//!
//! A sealed span is `START label | ciphertext END`, inside a JSON string. The encryption is AES-SIV without a nonce, so
//! equal content stays equal and is still stored once. Four spans are special:
//!
//! - one without a label stands for `START` itself, so that no data can pass for a sealed span;
//! - one without a ciphertext is a secret that is known by name alone, as in a baseline or in format 1;
//! - one with `LOST` for a ciphertext is such a secret that nothing may be put in place of;
//! - one whose plaintext starts with `BARE` was a JSON number, and loses its quotes when it is opened.

use std::fmt;
use std::ops::Range;

use aes_siv::KeyInit;
use aes_siv::siv::Aes256Siv;
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use serde::{Deserialize, Serialize};

use super::finder::{self, Span};
use super::shapes::{self, End};
use super::{Hidden, Secrets, has_secret_name, marker, markers_in, text};
use crate::json::{Json, Replacement, Scalar};

/// These begin with characters that Unicode keeps for a program's own use.
const START: &str = "\u{fdd0}sealed ";
const END: char = '\u{fdd1}';
const LOST: &str = "-";
const QUOTED: u8 = b'"';
const BARE: u8 = b'0';

/// The home's key, which no backup or export holds.
pub(crate) struct SealKey([u8; 64]);

impl SealKey {
    pub(crate) fn derived_from(random: &str) -> Self {
        let mut key = [0; 64];
        blake3::Hasher::new_derive_key("binex sealed spans").update(random.as_bytes()).finalize_xof().fill(&mut key);
        Self(key)
    }

    pub(crate) fn encrypt(&self, plaintext: &[u8]) -> String {
        let sealed = Aes256Siv::new(&self.0.into()).encrypt::<_, &[u8]>([], plaintext);
        URL_SAFE_NO_PAD.encode(sealed.expect("it fails only for too many headers"))
    }

    /// `None` for what another key has encrypted.
    pub(crate) fn decrypt(&self, ciphertext: &str) -> Option<Vec<u8>> {
        Aes256Siv::new(&self.0.into()).decrypt::<_, &[u8]>([], &URL_SAFE_NO_PAD.decode(ciphertext).ok()?).ok()
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub(crate) struct Sealed(Json);

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub(crate) struct SealedText(String);

/// A secret that cannot be had back.
#[derive(Debug)]
pub(crate) struct Unopened {
    pub(crate) label: String,
    pub(super) kind: SpanKind,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum SpanKind {
    Encrypted,
    ByName,
    Lost,
}

/// What a marker in text that was only hidden stands for, or `None` if it merely looks like one, as `<redacted name>` does.
///
/// Anyone could have written such a marker. So a credential that `is_guarded` picks is never put in its place.
pub(crate) fn span_for_marker(label: &str, is_guarded: impl Fn(&str) -> bool) -> Option<SpanKind> {
    let name = label.split(',').next().unwrap_or_default();
    let is_own_label =
        ["user.", "api_key.", "gateway."].iter().any(|start| name.starts_with(start)) || name.contains(" in ");
    let is_variable = !name.contains(' ') && (name.contains('_') || !name.contains(char::is_lowercase));
    // Format 1 knew its secrets by these parts of their names.
    let was_secret = ["KEY", "TOKEN", "SECRET", "PASSWORD"].iter().any(|word| name.to_uppercase().contains(word));
    if text::label_for(label) != label || !is_own_label && !(is_variable && (was_secret || has_secret_name(name))) {
        return None;
    }
    Some(if is_guarded(name) { SpanKind::Lost } else { SpanKind::ByName })
}

/// A type that holds no text but `Sealed`, `SealedText`, `Hidden` and Binex's own.
pub(crate) trait SealedRecord: Serialize {}

impl fmt::Display for Unopened {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let label = &self.label;
        match self.kind {
            SpanKind::Encrypted => write!(
                f,
                "the secret `{label}` was sealed under another key; copy `secret.key` from the home that stored it"
            ),
            SpanKind::ByName => write!(f, "the secret `{label}` was stored by its name alone; set it"),
            SpanKind::Lost => write!(f, "it held the secret `{label}`, which was not stored; run it online"),
        }
    }
}

impl Sealed {
    /// From the text that `raw` gave to the store.
    pub(crate) fn from_stored(text: String) -> serde_json::Result<Self> {
        Json::parse(text).map(Self)
    }

    /// For a record whose every text is sealed or hidden already.
    pub(crate) fn of_record(record: &impl SealedRecord) -> Self {
        Self(Json::of(record))
    }

    /// The stored text.
    pub(crate) fn raw(&self) -> &str {
        self.0.raw()
    }

    /// The content itself, unless it takes the key to read it.
    pub(crate) fn if_plain(&self) -> Option<&Json> {
        (!self.raw().contains(START)).then_some(&self.0)
    }

    /// With a marker in place of each secret.
    pub(crate) fn shown(&self) -> Json {
        match self.if_plain() {
            Some(json) => json.clone(),
            None => self.0.rewritten(|scalar| Replacement::if_changed(shown(scalar.text))),
        }
    }

    /// For content that was hidden and not sealed. `kind_of` says what each marker stands for, given its label.
    pub(crate) fn with_markers_as_spans(&self, kind_of: impl Fn(&str) -> Option<SpanKind>) -> Self {
        Self(self.0.rewritten(|scalar| Replacement::if_changed(markers_as_spans(scalar.text, &kind_of))))
    }
}

impl SealedText {
    pub(crate) fn if_plain(&self) -> Option<&str> {
        (!self.0.contains(START)).then_some(&self.0)
    }

    pub(crate) fn shown(&self) -> Hidden {
        Hidden::new(shown(&self.0).into_owned())
    }
}

/// Binex's own words hold no secret.
impl From<&'static str> for SealedText {
    fn from(text: &'static str) -> Self {
        Self(text.to_owned())
    }
}

impl Secrets {
    /// It also drops white space and needless escapes, behind which a secret could hide.
    pub(crate) fn seal(&self, json: &Json, key: &SealKey) -> Sealed {
        let finder = self.finder();
        Sealed(json.rewritten(|scalar| {
            let mut spans = finder.spans_in(scalar.text, End::Final);
            spans.extend(scalar.key.and_then(|name| shapes::in_header(name, scalar.text)));
            if let (true, Some(span)) = (scalar.is_bare, spans.first()) {
                return Some(Replacement::Text(sealed_span(&span.label, BARE, scalar.text, key)));
            }
            Replacement::if_changed(seal_spans(scalar.text, spans, key))
        }))
    }

    pub(crate) fn seal_text(&self, text: &str, key: &SealKey) -> SealedText {
        SealedText(seal_spans(text, self.finder().spans_in(text, End::Final), key).into_owned())
    }

    /// `by_name` gives the value for a span that the key cannot open. Each secret in the data is known from now on.
    pub(crate) fn open(&self, sealed: &Sealed, key: &SealKey, by_name: ByName) -> Result<Json, Unopened> {
        if let Some(json) = sealed.if_plain() {
            return Ok(json.clone());
        }
        let mut unopened = None;
        let json = sealed.0.rewritten(|Scalar { text, .. }| {
            if !text.contains(START) {
                return None;
            }
            self.open_spans(text, key, by_name).map_err(|missing| unopened = Some(missing)).ok()
        });
        unopened.map_or(Ok(json), Err)
    }

    pub(crate) fn open_text(&self, sealed: &SealedText, key: &SealKey, by_name: ByName) -> Result<String, Unopened> {
        let (Replacement::Text(text) | Replacement::Bare(text)) = self.open_spans(&sealed.0, key, by_name)?;
        Ok(text)
    }

    /// The known secret that a label stands for.
    pub(crate) fn named(&self, label: &str) -> Option<String> {
        self.finder().text_of(label).map(String::from)
    }

    fn open_spans(&self, text: &str, key: &SealKey, by_name: ByName) -> Result<Replacement, Unopened> {
        let (mut opened, mut from) = (String::with_capacity(text.len()), 0);
        for (range, label, ciphertext) in sealed_spans_in(text) {
            opened.push_str(&text[from..range.start]);
            from = range.end;
            if label.is_empty() {
                opened.push_str(START);
                continue;
            }
            let plaintext = key.decrypt(ciphertext).and_then(|bytes| String::from_utf8(bytes).ok());
            let (kind, value) = match plaintext.as_ref().and_then(|text| text.split_at_checked(1)) {
                Some((kind, value)) => (kind.as_bytes()[0], value.to_owned()),
                None => {
                    let kind = match ciphertext {
                        "" => SpanKind::ByName,
                        LOST => SpanKind::Lost,
                        _ => SpanKind::Encrypted,
                    };
                    let missing = Unopened { label: label.to_owned(), kind };
                    (QUOTED, by_name(&missing).ok_or(missing)?)
                }
            };
            self.learn(label, &value);
            if kind == BARE {
                return Ok(Replacement::Bare(value));
            }
            opened.push_str(&value);
        }
        Ok(Replacement::Text(opened + &text[from..]))
    }
}

pub(crate) type ByName<'a> = &'a dyn Fn(&Unopened) -> Option<String>;

impl Unopened {
    /// Its name, if nothing but that was stored.
    pub(crate) fn bare_name(&self) -> Option<&str> {
        (self.kind == SpanKind::ByName).then_some(&self.label)
    }
}

fn seal_spans<'a>(text: &'a str, mut spans: Vec<Span>, key: &SealKey) -> std::borrow::Cow<'a, str> {
    spans.extend(text.match_indices(START).map(|(at, _)| Span { range: at..at + START.len(), label: String::new() }));
    finder::replace(text, &finder::merged(spans), |label, secret| match label {
        "" => format!("{START}|{END}"),
        _ => sealed_span(label, QUOTED, secret, key),
    })
}

fn sealed_span(label: &str, kind: u8, secret: &str, key: &SealKey) -> String {
    format!("{START}{label}|{}{END}", key.encrypt(&[&[kind], secret.as_bytes()].concat()))
}

/// Each span's place, label and ciphertext.
fn sealed_spans_in(text: &str) -> Vec<(Range<usize>, &str, &str)> {
    let (mut spans, mut from) = (Vec::new(), 0);
    while let Some(start) = text[from..].find(START).map(|offset| from + offset) {
        let Some((inside, _)) = text[start + START.len()..].split_once(END) else { break };
        from = start + START.len() + inside.len() + END.len_utf8();
        spans.extend(inside.split_once('|').map(|(label, ciphertext)| (start..from, label, ciphertext)));
    }
    spans
}

fn shown(text: &str) -> std::borrow::Cow<'_, str> {
    let spans = sealed_spans_in(text).into_iter().map(|(range, label, _)| Span { range, label: label.to_owned() });
    finder::replace(
        text,
        &Vec::from_iter(spans),
        |label, _| if label.is_empty() { START.to_owned() } else { marker(label) },
    )
}

fn markers_as_spans(text: &str, kind_of: impl Fn(&str) -> Option<SpanKind>) -> std::borrow::Cow<'_, str> {
    let markers = markers_in(text).into_iter().filter(|(_, label)| kind_of(label).is_some());
    let spans = markers.map(|(range, label)| Span { range, label: label.to_owned() });
    finder::replace(text, &Vec::from_iter(spans), |label, _| {
        format!("{START}{label}|{}{END}", if kind_of(label) == Some(SpanKind::Lost) { LOST } else { "" })
    })
}
