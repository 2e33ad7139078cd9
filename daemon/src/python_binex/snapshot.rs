//! Python Binex stored a workflow with its variables filled in. This finds their values again, secrets among them.

use serde_json::Value;

use crate::document::{Piece, scan};
use crate::project::{Secrets, Variables, has_secret_name, is_secret_var};

#[derive(Default)]
pub(crate) struct Recovered {
    pub(crate) workflow: Value,
    /// The run's `--var`s, as far as the file still shows where they went.
    pub(crate) vars: Variables,
    pub(crate) secrets: Secrets,
}

impl Recovered {
    /// `file` is the workflow's text as it is today.
    pub(crate) fn from(snapshot: &str, file: &str, secrets: Secrets) -> Self {
        let parse = |text| serde_yaml::from_str::<Value>(text).unwrap_or_default();
        let (mut workflow, mut recovered) = (parse(snapshot), Self { secrets, ..Self::default() });
        recovered.compare("", &mut workflow, &parse(file));
        Self { workflow, ..recovered }
    }

    fn compare(&mut self, path: &str, filled: &mut Value, written: &Value) {
        match filled {
            Value::Object(map) => {
                map.iter_mut().for_each(|(key, value)| self.compare(&format!("{path}.{key}"), value, &written[key]))
            }
            Value::Array(items) => {
                items.iter_mut().enumerate().for_each(|(index, item)| self.compare(path, item, &written[index]))
            }
            Value::String(text) => {
                self.read_variables(text, written.as_str().unwrap_or_default());
                let (parent, key) = path.rsplit_once('.').unwrap_or_default();
                let is_variable = parent.ends_with(".env") || parent.ends_with(".headers");
                if is_secret_var(key)
                    || is_variable && (has_secret_name(key) || key.eq_ignore_ascii_case("authorization"))
                {
                    self.secrets.add(&format!("api_key{path}"), text);
                }
            }
            Value::Number(number) => self.read_variables(&number.to_string(), written.as_str().unwrap_or_default()),
            _ => {}
        }
    }

    fn read_variables(&mut self, filled: &str, written: &str) {
        let (mut pattern, mut names) = (String::from("(?s)^"), Vec::new());
        for piece in scan(written) {
            let (Piece::Text(text) | Piece::Placeholder(text)) = piece;
            let name = text
                .strip_prefix("${")
                .and_then(|rest| rest.strip_suffix('}')?.split_once('.'))
                .filter(|(scope, _)| matches!(*scope, "user" | "env"));
            pattern.push_str(&name.map_or(fancy_regex::escape(text), |_| "(.*?)".into()));
            names.extend(name);
        }
        let regex = (!names.is_empty()).then(|| fancy_regex::Regex::new(&(pattern + "$")).ok()).flatten();
        let Some(found) = regex.and_then(|regex| regex.captures(filled).ok()?) else { return };
        for ((scope, name), value) in names.into_iter().zip(found.iter().skip(1).flatten()) {
            match (scope, value.as_str()) {
                (_, unset) if unset == format!("${{{scope}.{name}}}") => {}
                ("env", value) if has_secret_name(name) => self.secrets.add(name, value),
                ("env", _) => {}
                (_, value) => {
                    self.secrets.add(&format!("user.{name}"), if is_secret_var(name) { value } else { "" });
                    self.vars.insert(name.to_owned(), value.to_owned());
                }
            }
        }
    }
}
