//! Seals the secrets in data, and opens them again. `sealed.rs` describes the stored form.
//!
//! What is encrypted is one byte, `TEXT_TAG` or `NUMBER_TAG`, and then the secret. A JSON number that holds a secret is
//! sealed whole, as a string, and loses its quotes when it is opened.

use std::borrow::Cow;
use std::fmt;

use super::key::SealKey;
use super::known::Secrets;
use super::sealed::{START, Sealed, SealedSpan, SealedText, SpanKind, format_span, sealed_spans_in};
use super::shapes::{self, End};
use super::span::{Span, merge_spans, replace_spans};
use crate::json::{Json, Replacement};

const TEXT_TAG: u8 = b'"';
const NUMBER_TAG: u8 = b'0';

/// Gives the value for a span that the key cannot open, if there is one.
pub(crate) type ByName<'a> = &'a dyn Fn(&Unopened) -> Option<String>;

/// A secret whose value cannot be had back.
#[derive(Debug)]
pub(crate) struct Unopened {
    pub(crate) label: String,
    pub(super) kind: SpanKind,
}

/// The content of one sealed span.
struct Plaintext {
    tag: u8,
    secret: String,
}

impl Secrets {
    /// Sealing also drops white space and needless escapes, behind which a secret could hide.
    pub(crate) fn seal(&self, json: &Json, key: &SealKey) -> Sealed {
        let finder = self.finder();
        Sealed(json.rewritten(|scalar| {
            let mut spans = finder.spans_in(scalar.text, End::Final);
            if let Some(name) = scalar.key
                && let Some(span) = shapes::secret_in_header(name, scalar.text)
            {
                spans.push(span);
            }
            if scalar.is_number
                && let Some(span) = spans.first()
            {
                return Some(Replacement::Text(encrypt_span(&span.label, NUMBER_TAG, scalar.text, key)));
            }
            Replacement::if_changed(seal_spans(scalar.text, spans, key))
        }))
    }

    pub(crate) fn seal_text(&self, text: &str, key: &SealKey) -> SealedText {
        let spans = self.finder().spans_in(text, End::Final);
        SealedText(seal_spans(text, spans, key).into_owned())
    }

    /// Gives the data as it was before it was sealed. Each secret in the data is added to these secrets.
    pub(crate) fn open(&self, sealed: &Sealed, key: &SealKey, by_name: ByName) -> Result<Json, Unopened> {
        if let Some(json) = sealed.if_plain() {
            return Ok(json.clone());
        }
        let mut last_unopened = None;
        let json = sealed.0.rewritten(|scalar| {
            if !scalar.text.contains(START) {
                return None;
            }
            match self.open_spans(scalar.text, key, by_name) {
                Ok(opened) => Some(opened),
                Err(unopened) => {
                    last_unopened = Some(unopened);
                    None
                }
            }
        });
        match last_unopened {
            Some(unopened) => Err(unopened),
            None => Ok(json),
        }
    }

    pub(crate) fn open_text(&self, sealed: &SealedText, key: &SealKey, by_name: ByName) -> Result<String, Unopened> {
        Ok(self.open_spans(&sealed.0, key, by_name)?.into_text())
    }

    fn open_spans(&self, text: &str, key: &SealKey, by_name: ByName) -> Result<Replacement, Unopened> {
        let mut opened = String::with_capacity(text.len());
        let mut copied_until = 0;
        for span in sealed_spans_in(text) {
            opened.push_str(&text[copied_until..span.range.start]);
            copied_until = span.range.end;
            if span.label.is_empty() {
                opened.push_str(START);
                continue;
            }
            let Plaintext { tag, secret } = open_span(&span, key, by_name)?;
            self.learn(span.label, &secret);
            if tag == NUMBER_TAG {
                return Ok(Replacement::Number(secret));
            }
            opened.push_str(&secret);
        }
        opened.push_str(&text[copied_until..]);
        Ok(Replacement::Text(opened))
    }
}

impl Unopened {
    /// The secret's name, if nothing but that was stored.
    pub(crate) fn bare_name(&self) -> Option<&str> {
        match self.kind {
            SpanKind::ByName => Some(&self.label),
            SpanKind::Encrypted | SpanKind::Lost => None,
        }
    }
}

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

/// Encrypts these spans of a text. Each `START` that the text has of its own becomes a span without a label.
fn seal_spans<'a>(text: &'a str, mut spans: Vec<Span>, key: &SealKey) -> Cow<'a, str> {
    for (start, _) in text.match_indices(START) {
        spans.push(Span { range: start..start + START.len(), label: String::new() });
    }
    replace_spans(text, &merge_spans(spans), |label, secret| {
        if label.is_empty() { format_span("", "") } else { encrypt_span(label, TEXT_TAG, secret, key) }
    })
}

fn encrypt_span(label: &str, tag: u8, secret: &str, key: &SealKey) -> String {
    let plaintext = [&[tag], secret.as_bytes()].concat();
    format_span(label, &key.encrypt(&plaintext))
}

fn open_span(span: &SealedSpan, key: &SealKey, by_name: ByName) -> Result<Plaintext, Unopened> {
    if let Some(plaintext) = decrypt_span(span, key) {
        return Ok(plaintext);
    }
    let unopened = Unopened { label: span.label.to_owned(), kind: span.kind() };
    match by_name(&unopened) {
        Some(secret) => Ok(Plaintext { tag: TEXT_TAG, secret }),
        None => Err(unopened),
    }
}

fn decrypt_span(span: &SealedSpan, key: &SealKey) -> Option<Plaintext> {
    let text = String::from_utf8(key.decrypt(span.ciphertext)?).ok()?;
    let (tag, secret) = text.split_at_checked(1)?;
    Some(Plaintext { tag: tag.as_bytes()[0], secret: secret.to_owned() })
}
