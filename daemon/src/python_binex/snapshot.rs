//! Python Binex stored a workflow with its variables filled in. This finds their values again, secrets among them.
//!
//! Each scalar of that snapshot is paired with the text that the workflow's file has in the same place. The file's text
//! becomes a regex with a group for each `${user.…}` and `${env.…}`, and matching the scalar against it gives their
//! values. The file may have changed since the run. In a scalar that it does not explain, every word that looks like a
//! token is taken for a secret.

use fancy_regex::Regex;
use serde_json::Value;

use crate::document::{Piece, scan};
use crate::project::Variables;
use crate::secrets::{Secrets, has_secret_name, is_secret_var};

/// A word of at least this length looks like a token, if it mixes letters and digits.
const MIN_TOKEN_CHARS: usize = 16;
/// The keys whose values are not searched for tokens.
const NEVER_SECRET: [&str; 7] = ["agent", "fallbacks", "model", "judge_model", "id", "depends_on", "_pattern_group"];

#[derive(Default)]
pub(crate) struct Recovered {
    pub(crate) workflow: Value,
    /// The run's `--var`s, as far as the file still shows where they went.
    pub(crate) vars: Variables,
    pub(crate) secrets: Secrets,
}

impl Recovered {
    /// `file` is the workflow's text as it is today, and `secrets` are those that are known already.
    pub(crate) fn from(snapshot: &str, file: &str, secrets: Secrets) -> Self {
        let workflow: Value = serde_yaml::from_str(snapshot).unwrap_or_default();
        let file: Value = serde_yaml::from_str(file).unwrap_or_default();
        let mut scalars = Vec::new();
        collect_scalars("", &workflow, &file, &mut scalars);
        // A variable that stands alone in one text is certain, and then helps to read a text in which it has
        // neighbours.
        scalars.sort_by_key(|scalar| scalar.written.matches("${").count());

        let mut recovered = Self { workflow, vars: Variables::new(), secrets };
        for scalar in &scalars {
            recovered.read_scalar(scalar);
        }
        recovered
    }

    fn read_scalar(&mut self, scalar: &Scalar) {
        let is_explained = self.read_variables(scalar);
        if scalar.is_in_secret_place() {
            self.secrets.add(&scalar.secret_label(), &scalar.filled);
        } else if !is_explained && !NEVER_SECRET.contains(&scalar.key()) {
            for token in tokens_in(&scalar.filled) {
                self.secrets.add(&scalar.secret_label(), token);
            }
        }
    }

    /// Takes the values of the variables in a scalar. Returns whether the written text explains the filled one.
    fn read_variables(&mut self, scalar: &Scalar) -> bool {
        if !scalar.written.contains("${") {
            return scalar.filled == scalar.written;
        }
        let template = Template::new(scalar, &self.vars);
        let Some(shortest) = template.values_in(&scalar.filled, "(.*?)") else { return false };
        let Some(longest) = template.values_in(&scalar.filled, "(.*)") else { return false };
        for (variable, (shortest, longest)) in template.unknowns.iter().zip(shortest.into_iter().zip(longest)) {
            let was_never_filled_in = shortest == variable.placeholder;
            if was_never_filled_in {
                continue;
            }
            if let Some(label) = variable.secret_label() {
                self.secrets.add(&label, shortest);
                self.secrets.add(&label, longest);
            }
            // Where the two readings differ, the value stays unknown, and a replay asks for it.
            if variable.scope == Scope::User && shortest == longest {
                self.vars.insert(variable.name.to_owned(), shortest.to_owned());
            }
        }
        true
    }
}

/// A text or a number in the snapshot.
struct Scalar<'a> {
    /// The keys that lead to it, each after a dot, as in `.nodes.draft.agent`.
    path: String,
    /// Its text in the snapshot.
    filled: String,
    /// The text that the file has in its place, or an empty one.
    written: &'a str,
}

impl Scalar<'_> {
    fn key(&self) -> &str {
        self.path.rsplit_once('.').map_or("", |(_, key)| key)
    }

    fn parent_path(&self) -> &str {
        self.path.rsplit_once('.').map_or("", |(parent, _)| parent)
    }

    /// Whether its place in the workflow makes the whole value a secret.
    fn is_in_secret_place(&self) -> bool {
        let key = self.key();
        let parent = self.parent_path();
        let is_variable_or_header = parent.ends_with(".env") || parent.ends_with(".headers");
        let names_a_credential = has_secret_name(key) || key.eq_ignore_ascii_case("authorization");
        is_secret_var(key) || parent == ".webhook" || (is_variable_or_header && names_a_credential)
    }

    fn secret_label(&self) -> String {
        format!("api_key{}", self.path)
    }
}

fn collect_scalars<'a>(path: &str, filled: &Value, written: &'a Value, scalars: &mut Vec<Scalar<'a>>) {
    let scalar = |filled| Scalar { path: path.to_owned(), filled, written: written.as_str().unwrap_or_default() };
    match filled {
        Value::String(text) => scalars.push(scalar(text.clone())),
        Value::Number(number) => scalars.push(scalar(number.to_string())),
        Value::Object(fields) => {
            for (key, field) in fields {
                collect_scalars(&format!("{path}.{key}"), field, written_field(written, key), scalars);
            }
        }
        Value::Array(items) => {
            for (index, item) in items.iter().enumerate() {
                collect_scalars(path, item, &written[index], scalars);
            }
        }
        Value::Null | Value::Bool(_) => {}
    }
}

/// What the file has for a key of the snapshot. The steps `ID.STEP` of a pattern were written as the one node `ID`.
fn written_field<'a>(written: &'a Value, key: &str) -> &'a Value {
    if written.get(key).is_none()
        && let Some((node_id, _step)) = key.rsplit_once('.')
    {
        return &written[node_id];
    }
    &written[key]
}

fn tokens_in(text: &str) -> impl Iterator<Item = &str> {
    let is_separator = |character: char| !character.is_ascii_alphanumeric() && !"_-".contains(character);
    text.split(is_separator).filter(|word| looks_like_token(word))
}

fn looks_like_token(word: &str) -> bool {
    word.len() >= MIN_TOKEN_CHARS && word.contains(char::is_alphabetic) && word.contains(char::is_numeric)
}

/// A written text, cut at the variables whose values are unknown.
struct Template<'a> {
    /// The text before, between and after the unknowns, as regexes.
    literals: Vec<String>,
    unknowns: Vec<Variable<'a>>,
    /// A regex for what may follow the text.
    suffix: &'static str,
}

impl<'a> Template<'a> {
    fn new(scalar: &Scalar<'a>, known: &Variables) -> Self {
        let mut literals = Vec::new();
        let mut unknowns = Vec::new();
        let mut literal = String::new();
        for Piece::Text(text) | Piece::Placeholder(text) in scan(scalar.written) {
            let Some(variable) = Variable::parse(text) else {
                literal.push_str(&fancy_regex::escape(text));
                continue;
            };
            if variable.scope == Scope::User
                && let Some(value) = known.get(variable.name)
            {
                literal.push_str(&fancy_regex::escape(value));
            } else {
                literals.push(std::mem::take(&mut literal));
                unknowns.push(variable);
            }
        }
        literals.push(literal);
        // A workflow pattern adds paragraphs to the system prompt of each of its steps.
        let suffix = if scalar.key() == "system_prompt" { r"(?:\n\n.*)?" } else { "" };
        Self { literals, unknowns, suffix }
    }

    /// The value of each unknown, where `group` is the regex for one value. Returns `None` if the text does not match.
    fn values_in<'t>(&self, filled: &'t str, group: &str) -> Option<Vec<&'t str>> {
        let regex = Regex::new(&format!("(?s)^{}{}$", self.literals.join(group), self.suffix)).ok()?;
        let Ok(Some(captures)) = regex.captures(filled) else { return None };
        Some(captures.iter().skip(1).flatten().map(|value| value.as_str()).collect())
    }
}

struct Variable<'a> {
    /// The whole `${scope.name}`.
    placeholder: &'a str,
    scope: Scope,
    name: &'a str,
}

#[derive(PartialEq, Eq)]
enum Scope {
    User,
    Env,
}

impl<'a> Variable<'a> {
    fn parse(placeholder: &'a str) -> Option<Self> {
        let (scope, name) = placeholder.strip_prefix("${")?.strip_suffix('}')?.split_once('.')?;
        let scope = match scope {
            "user" => Scope::User,
            "env" => Scope::Env,
            _ => return None,
        };
        Some(Self { placeholder, scope, name })
    }

    /// The label under which the value is hidden, if the variable's name makes it a secret.
    fn secret_label(&self) -> Option<String> {
        match self.scope {
            Scope::Env if has_secret_name(self.name) => Some(self.name.to_owned()),
            Scope::User if is_secret_var(self.name) => Some(format!("user.{}", self.name)),
            Scope::Env | Scope::User => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_come_back_only_where_they_are_certain() {
        let file = "nodes:
          p:
            system_prompt: 'Use ${env.PAT_TOKEN}'
            inputs: {a: '${user.city} ${user.what}', b: '${user.city}', c: '${user.x} ${user.y}'}";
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
}
