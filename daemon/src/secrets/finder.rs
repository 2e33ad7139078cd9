//! Finds secrets in text: known values in each form that programs give them, and the shapes of `shapes.rs`.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::{Arc, Mutex};

use aho_corasick::{AhoCorasick, AhoCorasickKind, MatchKind};
use base64::Engine;
use base64::engine::general_purpose::{STANDARD, STANDARD_NO_PAD};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use serde::{Deserialize, Serialize};

use super::shapes::{self, End};
use super::{Secret, names};

/// Runs from one shell have the same secrets, and building a finder takes longer than starting a run.
const MAX_SHARED: usize = 8;
const UNRESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');
/// A shorter piece of a secret would turn up by chance.
const SHORTEST_FORM: usize = 8;

pub(super) struct Span {
    pub(super) range: Range<usize>,
    /// What is shown in its place.
    pub(super) label: String,
}

/// Enough of a secret to recognise it, and too little to use it.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Trace {
    name: String,
    length: usize,
    /// A hash of its first bytes, which rules out nearly every place in a text at once.
    lead: u16,
    hash: String,
}

impl Trace {
    pub(super) fn of(name: &str, value: &str) -> Self {
        let bytes = value.as_bytes();
        Self { name: name.to_owned(), length: bytes.len(), lead: lead_of(bytes), hash: hash_of(bytes) }
    }
}

fn lead_of(bytes: &[u8]) -> u16 {
    const SCRAMBLE: u32 = 0x9e37_79b1;
    (bytes.first_chunk().map_or(0, |&first| u32::from_le_bytes(first)).wrapping_mul(SCRAMBLE) >> 16) as u16
}

fn hash_of(bytes: &[u8]) -> String {
    blake3::hash(bytes).to_hex()[..24].to_owned()
}

pub(super) struct Finder {
    secrets: Vec<Secret>,
    lost: Vec<Trace>,
    /// Each form with its label, sorted by form.
    forms: Vec<(String, String)>,
    automaton: Option<AhoCorasick>,
}

impl Finder {
    pub(super) fn shared(secrets: &[Secret], lost: &[Trace]) -> Arc<Self> {
        static RECENT: Mutex<Vec<Arc<Finder>>> = Mutex::new(Vec::new());
        if let Some(finder) = crate::lock(&RECENT).iter().find(|it| it.secrets == secrets && it.lost == lost) {
            return finder.clone();
        }
        let finder = Arc::new(Self::new(secrets, lost));
        let mut recent = crate::lock(&RECENT);
        recent.truncate(MAX_SHARED - 1);
        recent.insert(0, finder.clone());
        finder
    }

    fn new(secrets: &[Secret], lost: &[Trace]) -> Self {
        let mut forms: Vec<_> = secrets.iter().map(|secret| (secret.value.clone(), secret.name.clone())).collect();
        for Secret { name, value, .. } in secrets {
            for (form, kind) in other_forms_of(value) {
                forms.push((form, format!("{name}, {kind}")));
            }
        }
        // The sort is stable, so a value keeps its own name where it is also a form of another.
        forms.sort_by(|a, b| a.0.cmp(&b.0));
        forms.dedup_by(|later, first| later.0 == first.0);
        let automaton = (!forms.is_empty()).then(|| {
            let mut builder = AhoCorasick::builder();
            builder.match_kind(MatchKind::LeftmostLongest).kind(Some(AhoCorasickKind::ContiguousNFA));
            builder.build(forms.iter().map(|(form, _)| form)).expect("variables are far below the automaton's limits")
        });
        Self { secrets: secrets.to_vec(), lost: lost.to_vec(), forms, automaton }
    }

    pub(super) fn labels(&self) -> impl Iterator<Item = &str> {
        self.forms.iter().map(|(_, label)| label.as_str()).chain(self.lost.iter().map(|trace| trace.name.as_str()))
    }

    /// The text that a label stands for, if there is just one.
    pub(super) fn text_of(&self, label: &str) -> Option<&str> {
        let mut fitting = self.forms.iter().filter(|(_, known)| known == label);
        match (fitting.next(), fitting.next()) {
            (Some((form, _)), None) => Some(form),
            _ => None,
        }
    }

    pub(super) fn known_in(&self, bytes: &[u8]) -> Vec<Span> {
        let mut spans = Vec::new();
        for found in self.automaton.iter().flat_map(|automaton| automaton.find_iter(bytes)) {
            spans.push(Span { range: found.range(), label: self.forms[found.pattern()].1.clone() });
        }
        for trace in &self.lost {
            for (start, window) in bytes.windows(trace.length).enumerate() {
                if lead_of(window) == trace.lead && hash_of(window) == trace.hash {
                    spans.push(Span { range: start..start + trace.length, label: trace.name.clone() });
                }
            }
        }
        spans
    }

    /// In order, and apart from each other.
    pub(super) fn spans_in(&self, text: &str, end: End) -> Vec<Span> {
        let mut spans = self.known_in(text.as_bytes());
        spans.extend(shapes::find(text, end));
        merged(spans)
    }

    /// Where the end of a text could be the start of a known secret, from `from` on.
    pub(super) fn start_of_unfinished(&self, text: &str, from: usize) -> Option<usize> {
        let longest_lost = self.lost.iter().map(|trace| trace.length).max().unwrap_or(0);
        let may_start_one = |&start: &usize| {
            let rest = &text[start..];
            let after = self.forms.partition_point(|(form, _)| form.as_str() <= rest);
            rest.len() < longest_lost || self.forms.get(after).is_some_and(|(form, _)| form.starts_with(rest))
        };
        (from..text.len()).filter(|&start| text.is_char_boundary(start)).find(may_start_one)
    }
}

/// Spans that overlap become one, under the label of the first. Among equals that is a known secret's.
pub(super) fn merged(mut spans: Vec<Span>) -> Vec<Span> {
    spans.sort_by_key(|span| (span.range.start, std::cmp::Reverse(span.range.end)));
    spans.dedup_by(|later, first| {
        let overlaps = later.range.start < first.range.end;
        if overlaps && later.range.end > first.range.end {
            first.range.end = later.range.end;
            first.label.push_str(" and more");
        }
        overlaps
    });
    spans
}

pub(super) fn replace<'a>(
    text: &'a str,
    spans: &[Span],
    mut substitute: impl FnMut(&str, &str) -> String,
) -> Cow<'a, str> {
    if spans.is_empty() {
        return text.into();
    }
    let (mut replaced, mut from) = (String::with_capacity(text.len()), 0);
    for Span { range, label } in spans {
        replaced.push_str(&text[from..range.start]);
        replaced.push_str(&substitute(label, &text[range.clone()]));
        from = range.end;
    }
    replaced.push_str(&text[from..]);
    replaced.into()
}

/// How a secret looks in a URL, a header, a JSON text or a log, and the parts of it that are secrets by themselves.
fn other_forms_of(value: &str) -> Vec<(String, &'static str)> {
    let in_url = utf8_percent_encode(value, UNRESERVED).to_string();
    let escaped = serde_json::Value::from(value).to_string();
    let escaped = escaped[1..escaped.len() - 1].to_owned();
    let as_ascii = |unit: u16| if unit < 0x80 { char::from(unit as u8).to_string() } else { format!("\\u{unit:04x}") };
    let mut forms = vec![
        (in_url.replace("%2F", "/"), "URL-encoded"),
        (in_url.replace("%20", "+"), "URL-encoded"),
        (in_url, "URL-encoded"),
        (percent_decode_str(value).decode_utf8_lossy().into_owned(), "URL-decoded"),
        (escaped.encode_utf16().map(as_ascii).collect(), "escaped"),
        (escaped.replace('/', "\\/"), "escaped"),
        (escaped, "escaped"),
        (value.replace('\\', "\\\\").replace('\'', "\\'"), "escaped"),
        (STANDARD.encode(value), "base64"),
    ];
    // Inside longer data, as in `user:password`, a secret starts at any of three places in a group. The characters at
    // its two ends depend on its neighbours.
    for (offset, shared_at_start) in [(0, 0), (1, 2), (2, 3)] {
        let encoded = STANDARD_NO_PAD.encode([&[0; 2][..offset], value.as_bytes()].concat());
        let own = encoded[shared_at_start..(offset + value.len()) * 8 / 6].to_owned();
        forms.extend([(own.replace('+', "-").replace('/', "_"), "base64"), (own, "base64")]);
    }
    if let Ok(fields) = serde_json::from_str::<serde_json::Map<_, _>>(value) {
        let secret = fields.iter().filter(|(name, _)| names::is_secret_var(name));
        forms.extend(
            secret
                .filter_map(|(_, field)| field.as_str().filter(|text| !text.starts_with("http")))
                .map(|text| (text.trim().to_owned(), "in part")),
        );
    } else if value.contains('\n') {
        let lines = value.lines().map(str::trim).filter(|line| !line.starts_with("-----"));
        forms.extend(lines.map(|line| (line.to_owned(), "one line")));
    } else if value.split(',').all(|part| part.len() >= SHORTEST_FORM) {
        forms.extend(value.split(',').map(|part| (part.trim().to_owned(), "in part")));
    }
    forms.retain(|(form, _)| form.len() >= SHORTEST_FORM && form != value);
    forms
}
