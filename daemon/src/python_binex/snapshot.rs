//! Python Binex stored a workflow with its variables filled in. This finds their values again, secrets among them.

use fancy_regex::Regex;
use serde_json::Value;

use crate::document::{Piece, scan};
use crate::project::Variables;
use crate::secrets::{Secrets, has_secret_name, is_secret_var};

/// Where the file no longer tells, a word this long that mixes letters and digits is taken for a secret.
const SUSPECT_CHARS: usize = 16;
const NEVER_SECRET: [&str; 7] = ["agent", "fallbacks", "model", "judge_model", "id", "depends_on", "_pattern_group"];

#[derive(Default)]
pub(crate) struct Recovered {
    pub(crate) workflow: Value,
    /// The run's `--var`s, as far as the file still shows where they went.
    pub(crate) vars: Variables,
    pub(crate) secrets: Secrets,
}

/// A value of the snapshot, and what the file has in its place.
struct Pair<'a> {
    path: String,
    filled: String,
    written: &'a str,
}

impl Recovered {
    /// `file` is the workflow's text as it is today.
    pub(crate) fn from(snapshot: &str, file: &str, secrets: Secrets) -> Self {
        let [workflow, file] = [snapshot, file].map(|text| serde_yaml::from_str::<Value>(text).unwrap_or_default());
        let (mut pairs, mut recovered) = (Vec::new(), Self { secrets, ..Self::default() });
        pair_up("", &workflow, &file, &mut pairs);
        // A value that stands alone settles those that stand beside it elsewhere.
        pairs.sort_by_key(|pair| pair.written.matches("${").count());
        for Pair { path, filled, written } in pairs {
            let (parent, key) = path.rsplit_once('.').unwrap_or_default();
            let is_explained = recovered.read_variables(&filled, written, key == "system_prompt");
            let is_variable = parent.ends_with(".env") || parent.ends_with(".headers");
            if is_secret_var(key)
                || parent == ".webhook"
                || is_variable && (has_secret_name(key) || key.eq_ignore_ascii_case("authorization"))
            {
                recovered.secrets.add(&format!("api_key{path}"), &filled);
            } else if !is_explained && !NEVER_SECRET.contains(&key) {
                let is_mixed = |word: &&str| word.contains(char::is_alphabetic) && word.contains(char::is_numeric);
                let words = filled.split(|it: char| !it.is_ascii_alphanumeric() && !"_-".contains(it));
                words
                    .filter(|word| word.len() >= SUSPECT_CHARS)
                    .filter(is_mixed)
                    .for_each(|word| recovered.secrets.add(&format!("api_key{path}"), word));
            }
        }
        Self { workflow, ..recovered }
    }

    /// Returns whether the written text accounts for the filled one. A pattern adds to a prompt.
    fn read_variables(&mut self, filled: &str, written: &str, may_go_on: bool) -> bool {
        if !written.contains("${") {
            return filled == written;
        }
        let (mut parts, mut names) = (vec![String::new()], Vec::new());
        for Piece::Text(text) | Piece::Placeholder(text) in scan(written) {
            let name = text.strip_prefix("${").and_then(|rest| rest.strip_suffix('}')?.split_once('.'));
            let known = name.filter(|(scope, _)| *scope == "user").and_then(|(_, name)| self.vars.get(name));
            match name.filter(|(scope, _)| known.is_none() && matches!(*scope, "user" | "env")) {
                Some(name) => {
                    names.push(name);
                    parts.push(String::new());
                }
                None => parts
                    .last_mut()
                    .into_iter()
                    .for_each(|part| part.push_str(&fancy_regex::escape(known.map_or(text, String::as_str)))),
            }
        }
        let read = |gap: &str| {
            let regex =
                Regex::new(&format!("(?s)^{}{}$", parts.join(gap), if may_go_on { r"(?:\n\n.*)?" } else { "" }))
                    .ok()?;
            Some(Vec::from_iter(regex.captures(filled).ok()??.iter().skip(1).flatten().map(|value| value.as_str())))
        };
        let Some((shortest, longest)) = read("(.*?)").zip(read("(.*)")) else { return false };
        for ((scope, name), (value, other)) in names.into_iter().zip(shortest.into_iter().zip(longest)) {
            let label = if scope == "env" { name.to_owned() } else { format!("user.{name}") };
            if value == format!("${{{scope}.{name}}}") {
                continue;
            }
            if if scope == "env" { has_secret_name(name) } else { is_secret_var(name) } {
                [value, other].iter().for_each(|secret| self.secrets.add(&label, secret));
            }
            // Where two readings differ, a replay asks for the value.
            self.vars.extend((scope == "user" && value == other).then(|| (name.to_owned(), value.to_owned())));
        }
        true
    }
}

fn pair_up<'a>(path: &str, filled: &Value, written: &'a Value, pairs: &mut Vec<Pair<'a>>) {
    // The steps `ID.STEP` were written as the node `ID`.
    let beside =
        |key: &str| written.get(key).unwrap_or_else(|| &written[key.rsplit_once('.').map_or(key, |(id, _)| id)]);
    let mut add =
        |filled| pairs.push(Pair { path: path.to_owned(), filled, written: written.as_str().unwrap_or_default() });
    match filled {
        Value::String(text) => add(text.clone()),
        Value::Number(number) => add(number.to_string()),
        Value::Object(map) => {
            map.iter().for_each(|(key, value)| pair_up(&format!("{path}.{key}"), value, beside(key), pairs))
        }
        Value::Array(items) => {
            items.iter().enumerate().for_each(|(index, item)| pair_up(path, item, &written[index], pairs))
        }
        _ => {}
    }
}

#[test]
fn values_come_back_only_where_they_are_certain() {
    let file = "nodes: {p: {system_prompt: 'Use ${env.PAT_TOKEN}', inputs: {a: '${user.city} ${user.what}', b: '${user.city}', c: '${user.x} ${user.y}'}}}";
    let snapshot = r#"nodes:
      p.draft: {system_prompt: "Use t0ken\n\nWrite.", inputs: {a: New York hotels, b: New York, c: 1 2 3}}
      gone: {system_prompt: with ghp_0123456789abcdef}"#;
    let Recovered { vars, secrets, .. } = Recovered::from(snapshot, file, Secrets::default());
    assert_eq!(format!("{vars:?}"), r#"{"city": "New York", "what": "hotels"}"#);
    assert_eq!(
        &*secrets.hide("t0ken ghp_0123456789abcdef"),
        "<redacted PAT_TOKEN> <redacted api_key.nodes.gone.system_prompt>"
    );
}
