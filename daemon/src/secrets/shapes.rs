//! Secrets that are known by their shape, wherever they stand: passwords in URLs, authorization headers and PEM keys.
//!
//! One pass over the text finds the *cues*: short fixed strings, such as `://`, that come just before such a secret.
//! The text after each cue is then read by hand, and placeholders such as `YOUR_API_KEY` are passed over.

use std::ops::Range;
use std::sync::LazyLock;

use aho_corasick::{AhoCorasick, AhoCorasickKind, MatchKind};
use fancy_regex::Regex;

use super::names::is_secret_var;
use super::span::Span;

const PASSWORD: &str = "password";
const AUTHORIZATION: &str = "authorization";
const PRIVATE_KEY: &str = "private key";
pub(super) const LABELS: [&str; 3] = [PASSWORD, AUTHORIZATION, PRIVATE_KEY];

const AUTHORIZATION_SCHEMES: [&str; 6] = ["bearer", "basic", "token", "digest", "apikey", "key"];
// No search goes further than these from its cue, so that a text of nothing but cues takes linear time.
const MAX_URL_BYTES: usize = 512;
const MAX_SECRET_BYTES: usize = 16 << 10;

/// Whether more of the text may follow.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum End {
    Final,
    /// More may follow. What could still become a secret is reported as a span that reaches the end.
    Open,
}

#[derive(Clone, Copy)]
enum Shape {
    PasswordInUrl,
    AuthorizationHeader,
    PrivateKey,
}

/// The cues for a header leave out the first letter of its name, which comes in either case.
const CUES: [(&str, Shape); 5] = [
    ("://", Shape::PasswordInUrl),
    ("uthorization", Shape::AuthorizationHeader),
    ("UTHORIZATION", Shape::AuthorizationHeader),
    ("KEY-----", Shape::PrivateKey),
    ("KEY BLOCK-----", Shape::PrivateKey),
];

static CUE_FINDER: LazyLock<AhoCorasick> = LazyLock::new(|| {
    AhoCorasick::builder()
        .match_kind(MatchKind::LeftmostFirst)
        .kind(Some(AhoCorasickKind::ContiguousNFA))
        .build(CUES.map(|(cue, _)| cue))
        .expect("five short patterns")
});

/// The secrets that a text gives away by their shapes, in order.
pub(super) fn find(text: &str, end: End) -> Vec<Span> {
    let mut spans: Vec<Span> = Vec::new();
    for cue in CUE_FINDER.find_iter(text) {
        let is_inside_a_secret = spans.last().is_some_and(|last| cue.start() < last.range.end);
        if is_inside_a_secret {
            continue;
        }
        let (_, shape) = CUES[cue.pattern().as_usize()];
        if let Some(range) = shape.secret_after_cue(&text[..cue.start()], &text[cue.end()..], end) {
            spans.push(Span { range: shifted(range, cue.end()), label: shape.label().to_owned() });
        }
    }
    spans
}

impl Shape {
    fn label(self) -> &'static str {
        match self {
            Self::PasswordInUrl => PASSWORD,
            Self::AuthorizationHeader => AUTHORIZATION,
            Self::PrivateKey => PRIVATE_KEY,
        }
    }

    /// Where the secret stands in `after`, given the text on both sides of a cue.
    fn secret_after_cue(self, before: &str, after: &str, end: End) -> Option<Range<usize>> {
        match self {
            Self::PasswordInUrl => password_in_url(after, end),
            Self::AuthorizationHeader if starts_header_name(before) => credential_after_header_name(after, end),
            Self::PrivateKey if opens_private_key(before) => private_key_body(after, end),
            Self::AuthorizationHeader | Self::PrivateKey => None,
        }
    }
}

/// The secret in a JSON value whose key is the name of a header.
pub(super) fn secret_in_header(name: &str, value: &str) -> Option<Span> {
    let is_named = |header: &str| name.eq_ignore_ascii_case(header);
    let range = if is_named("authorization") || is_named("proxy-authorization") {
        credential_in(value, End::Final)?
    } else if is_named("x-api-key") && could_be_api_key(value) {
        0..value.len()
    } else {
        return None;
    };
    Some(Span { range, label: AUTHORIZATION.to_owned() })
}

fn could_be_api_key(value: &str) -> bool {
    value.len() >= 8 && !value.contains(' ') && !is_placeholder(value)
}

/// A value with a name, in an address or among a command's arguments.
pub(super) struct Parameter<'a> {
    pub(super) name: &'a str,
    pub(super) value: &'a str,
}

/// The parameters in a setting whose names give a secret away: `?api_key=VALUE`, or `--token VALUE`.
pub(super) fn secret_parameters_in(setting: &str) -> Vec<Parameter<'_>> {
    // The groups are the name in a query, the name of an option, and the value.
    static PARAMETER: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"(?:[?&]([\w-]+)=|--([\w-]+)(?:=|["']?(?:,\s*|\s+- | )["']?))(\w[\w.~+/=%-]*)"#)
            .expect("a tested pattern")
    });
    let mut parameters = Vec::new();
    for groups in PARAMETER.captures_iter(setting).flatten() {
        if let Some(name) = groups.get(1).or(groups.get(2))
            && let Some(value) = groups.get(3)
            && is_secret_var(name.as_str())
            && !is_placeholder(value.as_str())
        {
            parameters.push(Parameter { name: name.as_str(), value: value.as_str() });
        }
    }
    parameters
}

/// The password in the text after `://`. A user name that is long and has no password is taken for a token.
fn password_in_url(rest: &str, end: End) -> Option<Range<usize>> {
    const SHORTEST_TOKEN: usize = 20;
    let near = first_bytes(rest, MAX_URL_BYTES);
    let authority = prefix_while(near, |it| !it.is_whitespace() && !"/?#\"`<>\\".contains(it));
    if end == End::Open && authority.len() == rest.len() {
        return Some(0..rest.len());
    }
    let (user_info, _host) = authority.rsplit_once('@')?;
    let range = match user_info.split_once(':') {
        Some((user, password)) if !password.is_empty() => user.len() + 1..user_info.len(),
        Some((user, _)) if user.len() >= SHORTEST_TOKEN => 0..user.len(),
        None if user_info.len() >= SHORTEST_TOKEN && user_info.contains(char::is_numeric) => 0..user_info.len(),
        _ => return None,
    };
    if is_placeholder(&rest[range.clone()]) {
        return None;
    }
    Some(range)
}

/// Whether the text before `uthorization` ends in an `A` that starts a word. `prior_authorization` is no header.
fn starts_header_name(before: &str) -> bool {
    let Some(before) = before.strip_suffix(['a', 'A']) else { return false };
    let is_inside_a_word = before.ends_with(|it: char| it.is_alphanumeric() || it == '_');
    let is_cgi_variable = before.ends_with("HTTP_");
    let follows_escaped_line_break = before.ends_with("\\n");
    !is_inside_a_word || is_cgi_variable || follows_escaped_line_break
}

/// The credential in the text after a header's name, as in `Authorization: Bearer …`, `"Authorization": "…"` or
/// `headers["Authorization"] = …`.
fn credential_after_header_name(rest: &str, end: End) -> Option<Range<usize>> {
    let is_padding = |character: char| " \t\"'\\]".contains(character);
    let near = first_bytes(rest, MAX_SECRET_BYTES);
    let value = near.trim_start_matches(is_padding).strip_prefix([':', '='])?.trim_start_matches(is_padding);
    let range = credential_in(value, end)?;
    Some(shifted(range, near.len() - value.len()))
}

/// The credential at the start of a header's value, after the scheme if there is one.
fn credential_in(value: &str, end: End) -> Option<Range<usize>> {
    let after_scheme = strip_scheme(value);
    let rest = after_scheme.unwrap_or(value);
    let start = value.len() - rest.len();
    let word = prefix_while(rest, |it| it.is_ascii_alphanumeric() || "-._~+/=:|".contains(it));
    if end == End::Open && word.len() == rest.len() {
        return Some(start..value.len());
    }
    let token = word.trim_end_matches(['.', ':']);
    let is_secret = if after_scheme.is_some() { is_token_after_scheme(token) } else { is_token_without_scheme(token) };
    if !is_secret || is_placeholder(token) {
        return None;
    }
    Some(start..start + token.len())
}

/// The text after a scheme such as `Bearer`, if a header's value starts with one.
fn strip_scheme(value: &str) -> Option<&str> {
    let (first_word, rest) = value.split_once(' ')?;
    let is_scheme = AUTHORIZATION_SCHEMES.iter().any(|scheme| first_word.eq_ignore_ascii_case(scheme));
    if is_scheme { Some(rest.trim_start_matches(' ')) } else { None }
}

/// After a scheme, a long word is a token. A shorter one is if it has a digit or an inner capital, as prose does not.
fn is_token_after_scheme(word: &str) -> bool {
    let is_mixed = word.contains(char::is_numeric) || word.chars().skip(1).any(char::is_uppercase);
    let shortest = if is_mixed { 8 } else { 16 };
    word.len() >= shortest
}

/// Without a scheme, a token needs a digit: prose has `Authorization: required`, and code has
/// `authorization = request.headers`. It must also be long, since a short one is more likely the number of a permit.
fn is_token_without_scheme(word: &str) -> bool {
    word.len() >= 16 && word.contains(char::is_numeric)
}

/// Whether the text before `KEY-----` ends in the opening line of a key that is not public.
fn opens_private_key(before: &str) -> bool {
    const MAX_TITLE_BYTES: usize = 40;
    let near = &before[before.ceil_char_boundary(before.len().saturating_sub(MAX_TITLE_BYTES))..];
    near.rsplit_once("-----").is_some_and(|(_, title)| title.starts_with("BEGIN ") && !title.contains("PUBLIC"))
}

/// The body in the text after a key's opening line. It may be indented, have its line breaks escaped, or lack its end.
fn private_key_body(rest: &str, end: End) -> Option<Range<usize>> {
    const SHORTEST_BODY: usize = 16;
    const CLOSING: &str = "-----END";
    let near = first_bytes(rest, MAX_SECRET_BYTES);
    let next_dashes = near.find("-----");
    let closing_may_follow = next_dashes.is_none_or(|dashes| near.len() < dashes + CLOSING.len());
    if end == End::Open && closing_may_follow && near.len() == rest.len() {
        return Some(0..rest.len());
    }
    let body = match next_dashes {
        Some(dashes) if near[dashes..].starts_with(CLOSING) => &near[..dashes],
        _ => prefix_while(near, |it| it.is_ascii_alphanumeric() || "+/=\\\r\n".contains(it)),
    };
    let has_key_material = body.split(|it: char| !it.is_ascii_alphanumeric()).any(|run| run.len() >= SHORTEST_BODY);
    if !has_key_material {
        return None;
    }
    let start = body.len() - body.trim_start().len();
    Some(start..body.trim_end().len())
}

/// Whether a text is what manuals and templates write where a secret would stand.
fn is_placeholder(text: &str) -> bool {
    const STOCK_WORDS: [&str; 8] = ["password", "pass", "passwd", "pwd", "pw", "secret", "token", "%s"];
    let lowercase = text.to_lowercase();
    let is_template_variable =
        text.starts_with(['$', '{', '[']) && (text.ends_with(['}', ']']) || !text.contains(char::is_lowercase));
    let is_masked = text.chars().all(|it| "*xX.".contains(it));
    let is_name_in_capitals = text.contains('_') && text.chars().all(|it| it.is_ascii_uppercase() || it == '_');
    let is_stock_word = lowercase.starts_with("your") || STOCK_WORDS.contains(&lowercase.as_str());
    is_template_variable || is_masked || is_name_in_capitals || is_stock_word
}

/// At most this many bytes from the start of a text, without cutting a character in two.
fn first_bytes(text: &str, count: usize) -> &str {
    &text[..text.floor_char_boundary(count)]
}

/// The start of a text, up to the first character that does not fit.
fn prefix_while(text: &str, fits: impl Fn(char) -> bool) -> &str {
    let length = text.find(|character| !fits(character)).unwrap_or(text.len());
    &text[..length]
}

fn shifted(range: Range<usize>, offset: usize) -> Range<usize> {
    offset + range.start..offset + range.end
}
