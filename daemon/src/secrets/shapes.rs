//! Secrets that are known by their shape, wherever they stand: passwords in URLs, authorization headers and PEM keys.

use std::ops::Range;
use std::sync::LazyLock;

use aho_corasick::{AhoCorasick, AhoCorasickKind, MatchKind};
use fancy_regex::Regex;

use super::finder::Span;
use super::names::is_secret_var;

const PASSWORD: &str = "password";
const AUTHORIZATION: &str = "authorization";
const PRIVATE_KEY: &str = "private key";
pub(super) const LABELS: [&str; 3] = [PASSWORD, AUTHORIZATION, PRIVATE_KEY];

const SCHEMES: [&str; 6] = ["bearer", "basic", "token", "digest", "apikey", "key"];
/// No search goes further from its cue, so that a text of nothing but cues takes linear time.
const MAX_URL_BYTES: usize = 512;
const MAX_SECRET_BYTES: usize = 16 << 10;

/// Whether more of the text may follow.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum End {
    Final,
    /// What could still become a secret is reported as a span that reaches the end.
    Open,
}

static CUES: LazyLock<AhoCorasick> = LazyLock::new(|| {
    let cues = ["://", "uthorization", "UTHORIZATION", "KEY-----", "KEY BLOCK-----"];
    let mut builder = AhoCorasick::builder();
    builder.match_kind(MatchKind::LeftmostFirst).kind(Some(AhoCorasickKind::ContiguousNFA));
    builder.build(cues).expect("five short patterns")
});

pub(super) fn find(text: &str, end: End) -> Vec<Span> {
    let mut spans: Vec<Span> = Vec::new();
    for cue in CUES.find_iter(text) {
        if spans.last().is_some_and(|last| cue.start() < last.range.end) {
            continue;
        }
        let rest = &text[cue.end()..];
        let (label, found) = match cue.pattern().as_usize() {
            0 => (PASSWORD, password_in(rest, end)),
            1 | 2 if starts_a_word(&text[..cue.start()]) => (AUTHORIZATION, after_header_name(rest, end)),
            3 | 4 if opens_private_key(&text[..cue.start()]) => (PRIVATE_KEY, key_body(rest, end)),
            _ => continue,
        };
        if let Some(range) = found {
            spans.push(Span { range: cue.end() + range.start..cue.end() + range.end, label: label.to_owned() });
        }
    }
    spans
}

/// The cue leaves out the first letter, which comes in either case. `prior_authorization` is no header.
fn starts_a_word(before: &str) -> bool {
    let Some(before) = before.strip_suffix(['a', 'A']) else { return false };
    before.ends_with("HTTP_")
        || before.ends_with("\\n")
        || !before.ends_with(|it: char| it.is_alphanumeric() || it == '_')
}

/// In a setting, a name may give a secret away: `?api_key=VALUE` in an address, or `--token VALUE` among arguments.
pub(super) fn named_in_setting(setting: &str) -> Vec<(&str, &str)> {
    static NAMED: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"(?:[?&]([\w-]+)=|--([\w-]+)(?:=|["']?(?:,\s*|\s+- | )["']?))(\w[\w.~+/=%-]*)"#)
            .expect("a tested pattern")
    });
    let mut found = Vec::new();
    for parts in NAMED.captures_iter(setting).flatten() {
        if let (Some(name), Some(value)) = (parts.get(1).or(parts.get(2)), parts.get(3))
            && is_secret_var(name.as_str())
            && !is_placeholder(value.as_str())
        {
            found.push((name.as_str(), value.as_str()));
        }
    }
    found
}

/// The secret in a JSON value whose key is that of a header.
pub(super) fn in_header(key: &str, value: &str) -> Option<Span> {
    let is_named = |name: &str| key.eq_ignore_ascii_case(name);
    let range = if is_named("authorization") || is_named("proxy-authorization") {
        credential_in(value, End::Final)?
    } else if is_named("x-api-key") && value.len() >= 8 && !value.contains(' ') && !is_placeholder(value) {
        0..value.len()
    } else {
        return None;
    };
    Some(Span { range, label: AUTHORIZATION.to_owned() })
}

/// `rest` follows `://`. A user name that is long and stands alone is a token.
fn password_in(rest: &str, end: End) -> Option<Range<usize>> {
    const SHORTEST_TOKEN: usize = 20;
    let near = &rest[..rest.floor_char_boundary(MAX_URL_BYTES)];
    let length = near.find(|it: char| it.is_whitespace() || "/?#\"`<>\\".contains(it));
    if length.is_none() && near.len() == rest.len() && end == End::Open {
        return Some(0..rest.len());
    }
    let (user_info, _host) = near[..length.unwrap_or(near.len())].rsplit_once('@')?;
    let range = match user_info.split_once(':') {
        Some((user, password)) if !password.is_empty() => user.len() + 1..user_info.len(),
        Some((user, _)) if user.len() >= SHORTEST_TOKEN => 0..user.len(),
        None if user_info.len() >= SHORTEST_TOKEN && user_info.contains(char::is_numeric) => 0..user_info.len(),
        _ => return None,
    };
    (!is_placeholder(&rest[range.clone()])).then_some(range)
}

/// `rest` follows the word, as in `Authorization: Bearer …`, `"Authorization": "…"` or `headers["Authorization"] = …`.
fn after_header_name(rest: &str, end: End) -> Option<Range<usize>> {
    let is_padding = |it: char| " \t\"'\\]".contains(it);
    let near = &rest[..rest.floor_char_boundary(MAX_SECRET_BYTES)];
    let value = near.trim_start_matches(is_padding).strip_prefix([':', '='])?.trim_start_matches(is_padding);
    let start = near.len() - value.len();
    credential_in(value, end).map(|range| start + range.start..start + range.end)
}

fn credential_in(value: &str, end: End) -> Option<Range<usize>> {
    let scheme = value.split_once(' ').filter(|(first, _)| SCHEMES.iter().any(|name| first.eq_ignore_ascii_case(name)));
    let rest = scheme.map_or(value, |(_, rest)| rest.trim_start_matches(' '));
    let start = value.len() - rest.len();
    let length = rest.find(|it: char| !it.is_ascii_alphanumeric() && !"-._~+/=:|".contains(it));
    if length.is_none() && end == End::Open {
        return Some(start..value.len());
    }
    let token = rest[..length.unwrap_or(rest.len())].trim_end_matches(['.', ':']);
    // Prose has `Authorization: required`, and code has `authorization = request.headers`.
    let is_mixed =
        token.contains(char::is_numeric) || scheme.is_some() && token.chars().skip(1).any(char::is_uppercase);
    // Without a scheme, a short one is more likely the number of a permit.
    let is_secret = match scheme {
        Some(_) => token.len() >= 16 || token.len() >= 8 && is_mixed,
        None => token.len() >= 16 && is_mixed,
    };
    (is_secret && !is_placeholder(token)).then(|| start..start + token.len())
}

/// What manuals and templates write where a secret would stand.
fn is_placeholder(text: &str) -> bool {
    let lower = text.to_lowercase();
    let is_shouted_name = text.contains('_') && text.chars().all(|it| it.is_ascii_uppercase() || it == '_');
    text.starts_with(['$', '{', '[']) && (text.ends_with(['}', ']']) || !text.chars().any(char::is_lowercase))
        || text.chars().all(|it| "*xX.".contains(it))
        || is_shouted_name
        || lower.starts_with("your")
        || matches!(lower.as_str(), "password" | "pass" | "passwd" | "pwd" | "pw" | "secret" | "token" | "%s")
}

fn opens_private_key(before: &str) -> bool {
    let near = &before[before.ceil_char_boundary(before.len().saturating_sub(40))..];
    near.rsplit_once("-----").is_some_and(|(_, title)| title.starts_with("BEGIN ") && !title.contains("PUBLIC"))
}

/// `rest` follows the opening line. The body may be indented, have its line breaks escaped, or lack its end.
fn key_body(rest: &str, end: End) -> Option<Range<usize>> {
    const SHORTEST_BODY: usize = 16;
    const CLOSING: &str = "-----END";
    let near = &rest[..rest.floor_char_boundary(MAX_SECRET_BYTES)];
    let stop = near.find("-----");
    let may_yet_end = stop.is_none_or(|stop| near.len() < stop + CLOSING.len());
    if may_yet_end && near.len() == rest.len() && end == End::Open {
        return Some(0..rest.len());
    }
    let is_base64 = |it: char| it.is_ascii_alphanumeric() || "+/=\\\r\n".contains(it);
    let body = match stop {
        Some(stop) if near[stop..].starts_with(CLOSING) => &near[..stop],
        _ => &near[..near.find(|it| !is_base64(it)).unwrap_or(near.len())],
    };
    let start = body.len() - body.trim_start().len();
    let has_key_material = body.split(|it: char| !it.is_ascii_alphanumeric()).any(|run| run.len() >= SHORTEST_BODY);
    has_key_material.then(|| start..body.trim_end().len())
}
