//! Keeps secret values out of everything that is stored or shown.

use std::borrow::Cow;

use super::Environment;
use crate::model::Json;

const MARK: &str = "<redacted ";

/// Named secret values, longest first, so that one which contains another is masked whole.
#[derive(Clone, Default)]
pub(crate) struct Secrets(Vec<(String, String)>);

impl Secrets {
    /// The environment's secrets. `is_used` tells whether the workflow names a variable, itself or by its provider.
    pub(crate) fn of(env: &Environment, is_used: impl Fn(&str) -> bool) -> Self {
        let mut secrets = Self::default();
        let (used, ambient): (Vec<_>, Vec<_>) =
            env.0.iter().filter(|(name, _)| has_secret_name(name)).partition(|(name, _)| is_used(name));
        for (name, value) in
            used.into_iter().chain(ambient.into_iter().filter(|(name, value)| !is_everyday_text(name, value)))
        {
            secrets.add(name, value);
        }
        secrets
    }

    pub(crate) fn add(&mut self, name: &str, value: &str) {
        let value = value.trim();
        if is_distinctive(value) && !self.0.iter().any(|(_, known)| known == value) {
            let position = self.0.partition_point(|(_, known)| known.len() >= value.len());
            self.0.insert(position, (name.to_owned(), value.to_owned()));
        }
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|(name, value)| (name.as_str(), value.as_str()))
    }

    pub(crate) fn marker(name: &str) -> String {
        format!("{MARK}{name}>")
    }

    pub(crate) fn is_marked(text: &str) -> bool {
        text.contains(MARK)
    }

    /// A masked text as a workflow would write it, with a reference for each secret that is a variable.
    pub(crate) fn as_references(text: &str) -> String {
        let names = text
            .split(MARK)
            .skip(1)
            .filter_map(|rest| Some(rest.split_once('>')?.0))
            .filter(|name| !name.starts_with("api_key"));
        names.fold(text.to_owned(), |text, name| {
            text.replace(&Self::marker(name), &format!("${{{}{name}}}", if name.contains('.') { "" } else { "env." }))
        })
    }

    pub(crate) fn mask<'a>(&self, text: &'a str) -> Cow<'a, str> {
        self.iter().fold(text.into(), |text, (name, value)| {
            if text.contains(value) { text.replace(value, &Self::marker(name)).into() } else { text }
        })
    }

    /// The name of a secret that these bytes hold.
    pub(crate) fn found_in(&self, bytes: &[u8]) -> Option<String> {
        let text = String::from_utf8_lossy(bytes);
        self.iter().find(|(_, value)| text.contains(value)).map(|(name, _)| name.to_owned())
    }

    pub(crate) fn mask_json(&self, json: &Json) -> Json {
        json.normalized(|text| self.mask(text))
    }
}

pub(crate) fn has_secret_name(name: &str) -> bool {
    let name = name.to_uppercase();
    ["KEY", "TOKEN", "SECRET", "PASSWORD"].iter().any(|word| name.contains(word)) || name == "VERTEXAI_CREDENTIALS"
}

/// Whether a `--var` is a secret. The rule is narrower than for the environment: `keyword` and `issue_key` are not.
pub(crate) fn is_secret_var(name: &str) -> bool {
    let name = name.to_lowercase().replace(['_', '-'], "");
    ["apikey", "token", "secret", "password"].iter().any(|word| name.ends_with(word))
}

/// Masking a value such as `4096` or `none` would garble ordinary output.
fn is_distinctive(value: &str) -> bool {
    let has = |test: fn(&u8) -> bool| value.as_bytes().iter().any(test);
    value.len() >= 8 || value.len() >= 4 && has(u8::is_ascii_digit) && has(u8::is_ascii_alphabetic)
}

/// A shell holds such values as `SORT_KEY=created_at`, `KEYCLOAK_URL=http://…` and `POSTGRES_PASSWORD=postgres`.
fn is_everyday_text(name: &str, value: &str) -> bool {
    let name = name.to_uppercase().replace('_', "");
    let says_secret =
        ["APIKEY", "ACCESSKEY", "PRIVATEKEY", "TOKEN", "SECRET", "PASSWORD"].iter().any(|word| name.contains(word));
    let is_word = match says_secret {
        true => value.len() < 12 && value.bytes().all(|byte| byte.is_ascii_lowercase()),
        false => value.len() < 20 && !value.bytes().any(|byte| byte.is_ascii_digit()),
    };
    let is_address = value.starts_with("http") && value.contains("://") && !value.contains(['@', '?']);
    is_word || is_address || value.starts_with('/') && std::path::Path::new(value).exists()
}

/// Masks text that arrives in pieces, holding back an end that could be the start of a secret.
#[derive(Default)]
pub(crate) struct StreamMask {
    held: String,
}

impl StreamMask {
    pub(crate) fn push(&mut self, piece: &str, secrets: &Secrets) -> String {
        let mut text = secrets.mask(&(std::mem::take(&mut self.held) + piece)).into_owned();
        let longest = secrets.iter().next().map_or(0, |(_, value)| value.len());
        let may_start_secret = |&start: &usize| {
            text.is_char_boundary(start) && secrets.iter().any(|(_, value)| value.starts_with(&text[start..]))
        };
        if let Some(start) = (text.len().saturating_sub(longest)..text.len()).find(may_start_secret) {
            self.held = text.split_off(start);
        }
        text
    }

    pub(crate) fn finish(self) -> String {
        self.held
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::seeded;

    fn secrets() -> Secrets {
        let variables = [
            ("MY_KEY", "sk-\"é/1234"),
            ("DB_PASSWORD", "hunter2"),
            ("MAX_TOKENS", "4096"),
            ("POSTGRES_PASSWORD", "postgres"),
            ("SORT_KEY", "created_at"),
            ("PIN_SECRET", "918273645"),
            ("TOPIC", "sourdough-101"),
        ];
        let env = Environment(variables.into_iter().map(|(name, value)| (name.into(), value.into())).collect());
        Secrets::of(&env, |name| name == "MAX_TOKENS")
    }

    #[test]
    fn masks_secrets_and_leaves_ordinary_text() {
        let masked = secrets().mask("hunter2 4096 postgres created_at sourdough-101");
        assert_eq!(masked, "<redacted DB_PASSWORD> 4096 postgres created_at sourdough-101");
    }

    #[test]
    fn masks_json_however_it_is_escaped() {
        let json = Json::parse(r#"{"sk-\"\u00e9\/1234": ["x sk-\"é/1234", 1, 918273645]}"#.into()).unwrap();
        assert_eq!(
            secrets().mask_json(&json).raw(),
            r#"{"<redacted MY_KEY>":["x <redacted MY_KEY>",1,"<redacted PIN_SECRET>"]}"#
        );
    }

    proptest! {
        #![proptest_config(seeded(256))]

        #[test]
        fn a_stream_is_masked_like_its_whole(pieces in prop::collection::vec("(hun|ter|2|h|é| )", 0..20)) {
            let (secrets, mut mask) = (secrets(), StreamMask::default());
            let shown: String = pieces.iter().map(|piece| mask.push(piece, &secrets)).collect();
            prop_assert_eq!(shown + &mask.finish(), secrets.mask(&pieces.concat()).into_owned());
        }
    }
}
