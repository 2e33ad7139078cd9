//! Reads a `shell://` node. Each value in its command becomes one of the node's inputs.

use super::loader::Loader;
use super::placeholder::{Place, Placeholder};
use crate::document::{Fields, Item, Piece, Read, scan};
use crate::workflow::shell::{STDIN_INPUT, Script};
use crate::workflow::{InputValue, ShellSettings};

/// The keys that only this scheme has.
pub(super) const SHELL_KEYS: [&str; 4] = ["command", "stdin", "cwd", "ok_codes"];

impl Loader<'_> {
    /// All but the script, which is read with the node's inputs.
    pub(super) fn shell(&mut self, item: &Item, target: &str, node: Fields) -> ShellSettings {
        if !target.is_empty() {
            self.findings.error(&item.span, "nothing follows `shell://`").hint("write the command in `command`");
        }
        let mut ok_codes = vec![0];
        if let Some(listed) = node.get("ok_codes") {
            let codes = self.list(Some(listed));
            ok_codes = codes.iter().filter_map(|code| Some(self.whole_number(code, 0)? as i32)).collect();
        }
        let config = node.get("config").and_then(|config| self.fields(config, &["observe"]));
        ShellSettings {
            script: String::new(),
            cwd: node.get("cwd").and_then(|cwd| self.text(cwd)),
            ok_codes,
            observed_block: config.and_then(|config| self.whole_number(config.get("observe")?, 1)),
        }
    }

    pub(super) fn script(&mut self, node: Fields, inputs: &mut Vec<(String, InputValue)>) -> Option<String> {
        if let Some(stdin) = node.get("stdin") {
            inputs.push((STDIN_INPUT.to_owned(), self.input_value(stdin, Place::Input)));
        }
        let item = node.get("command")?;
        let Some(command) = item.as_written().filter(|command| !command.trim().is_empty()) else {
            return self.expected(item, "a command");
        };
        let mut script = Script::default();
        let mut value_count = 0;
        for piece in scan(command) {
            match piece {
                Piece::Placeholder(written) if self.is_for_binex(item, written) => {
                    value_count += 1;
                    let name = format!("BINEX_ARG_{value_count}");
                    if let Err(place) = script.push_variable(&name) {
                        self.findings
                            .error(&item.span, format!("`{written}` cannot stand {place}"))
                            .hint(format!("put `NAME={written}` before it, and use `$NAME` there"));
                    }
                    inputs.push((name, InputValue::Text(self.template(item, written, Place::Input)?.into_one_word())));
                }
                Piece::Text(text) | Piece::Placeholder(text) => script.text += text,
            }
        }
        Some(script.text)
    }

    /// The shell has its own `${NAME}` and `${NAME%.txt}`.
    fn is_for_binex(&self, item: &Item, written: &str) -> bool {
        let inside = Placeholder { written, item, place: Place::Input }.inside();
        if self.current_node.splitter.is_some() && (inside == "item" || inside.starts_with("item[")) {
            return true;
        }
        let Some((name, _)) = inside.split_once('.') else { return false };
        self.ids.has_node(name) || name.chars().all(|character| character.is_alphanumeric() || "_-".contains(character))
    }
}
