//! The settings of a `shell://` node, and how a value gets into its command.
//!
//! A value never becomes part of the script. It is passed in a variable, and the script names that variable in the way that
//! gives one literal word at that place.

use serde::{Deserialize, Serialize};

/// The name among a node's inputs of what its command reads. Each other input is a variable.
pub(crate) const STDIN_INPUT: &str = "<stdin>";

#[derive(Serialize, Deserialize)]
pub(crate) struct ShellSettings {
    pub(crate) script: String,
    /// From the workspace, or else from the workflow's folder.
    pub(crate) cwd: Option<String>,
    pub(crate) ok_codes: Vec<i32>,
    /// Only this block of `binex.observe` is recorded, counted from 1.
    pub(crate) observed_block: Option<u32>,
}

/// A script as far as it has been written, with what is open at its end.
#[derive(Default)]
pub(super) struct Script {
    pub(super) text: String,
    open: Vec<Open>,
    /// The here-documents whose text begins at the next line break.
    announced: Vec<Open>,
    /// How much of `text` has been read.
    position: usize,
}

#[derive(Clone, PartialEq)]
enum Open {
    SingleQuotes,
    DoubleQuotes,
    Parentheses,
    Backticks,
    Arithmetic,
    /// Here a `)` ends a pattern, and closes nothing.
    Case,
    Comment,
    HereDocument {
        end: String,
        is_quoted: bool,
    },
}

impl Script {
    /// Fails, with the name of the place, where no way of writing a variable gives its value as it is.
    pub(super) fn push_variable(&mut self, name: &str) -> Result<(), &'static str> {
        while self.position < self.text.len() {
            self.position += self.read_next();
        }
        let written = match self.open.last() {
            _ if self.position > self.text.len() => return Err("after a backslash"),
            _ if self.open.contains(&Open::Arithmetic) => return Err("in `$(( ))`"),
            Some(Open::HereDocument { is_quoted: true, .. }) => return Err("in a quoted here-document"),
            Some(Open::SingleQuotes) => format!("'\"${{{name}}}\"'"),
            Some(Open::DoubleQuotes | Open::HereDocument { .. }) => format!("${{{name}}}"),
            Some(Open::Parentheses | Open::Backticks | Open::Arithmetic | Open::Case | Open::Comment) | None => {
                format!("\"${{{name}}}\"")
            }
        };
        self.text += &written;
        self.position = self.text.len();
        Ok(())
    }

    /// Notes what opens or closes at `position`, and returns how many bytes that takes.
    fn read_next(&mut self) -> usize {
        let (before, rest) = self.text.split_at(self.position);
        let first = rest.chars().next().unwrap_or(' ');
        let innermost = self.open.last().cloned();
        let is_code = matches!(innermost, None | Some(Open::Parentheses | Open::Backticks | Open::Case));
        if let Some(Open::HereDocument { end, .. }) = &innermost
            && before.ends_with('\n')
            && let Some((line, _)) = rest.split_once('\n')
            && line.trim_start_matches('\t') == end
        {
            self.open.pop();
            return line.len();
        }
        match (&innermost, first) {
            (Some(Open::Comment), '\n') => {
                self.open.pop();
                return 0;
            }
            (Some(Open::SingleQuotes), '\'')
            | (Some(Open::DoubleQuotes), '"')
            | (Some(Open::Backticks), '`')
            | (Some(Open::Parentheses | Open::Arithmetic), ')') => drop(self.open.pop()),
            (Some(Open::SingleQuotes | Open::Comment | Open::HereDocument { is_quoted: true, .. }), _) => {}
            (_, '\\') => return 1 + rest[1..].chars().next().map_or(1, char::len_utf8),
            (_, '$') if rest.starts_with("$((") => {
                self.open.extend([Open::Parentheses, Open::Arithmetic]);
                return 3;
            }
            (_, '$') if rest.starts_with("$(") => {
                self.open.push(Open::Parentheses);
                return 2;
            }
            (_, 'c') if is_code && is_keyword("case", before, rest) => self.open.push(Open::Case),
            (Some(Open::Case), 'e') if is_keyword("esac", before, rest) => drop(self.open.pop()),
            (_, '`') => self.open.push(Open::Backticks),
            (Some(Open::Arithmetic), '(') => self.open.push(Open::Arithmetic),
            (_, '(') if is_code => self.open.push(Open::Parentheses),
            (_, '\'') if is_code => self.open.push(Open::SingleQuotes),
            (_, '"') if is_code => self.open.push(Open::DoubleQuotes),
            (_, '#') if is_code && (before.is_empty() || before.ends_with([' ', '\t', '\n', ';'])) => {
                self.open.push(Open::Comment);
            }
            (_, '\n') if is_code && !self.announced.is_empty() => self.open.push(self.announced.remove(0)),
            (_, '<') if is_code && rest.starts_with("<<<") => return 3,
            (_, '<') if is_code && rest.starts_with("<<") => {
                let from_word = rest[2..].trim_start_matches(['-', ' ', '\t']);
                let word = from_word.split([' ', '\t', '\n', ';', '|', '&', '<', '>', ')']).next().unwrap_or_default();
                let end = word.replace(['\'', '"', '\\'], "");
                self.announced.push(Open::HereDocument { is_quoted: end != word, end });
                return rest.len() - from_word.len() + word.len();
            }
            _ => {}
        }
        first.len_utf8()
    }
}

/// A word is a keyword only where a command begins.
fn is_keyword(word: &str, before: &str, rest: &str) -> bool {
    let Some(after) = rest.strip_prefix(word) else { return false };
    let ends_word = after.is_empty() || after.starts_with([' ', '\t', '\n', ';', '&', '|', ')', '`', '<', '>']);
    let trimmed = before.trim_end_matches([' ', '\t']);
    let word_before = trimmed.rsplit([' ', '\t', '\n', ';', '(']).next().unwrap_or_default();
    let follows_keyword = trimmed.len() < before.len()
        && ["if", "then", "elif", "else", "while", "until", "do", "!", "{"].contains(&word_before);
    ends_word && (trimmed.is_empty() || trimmed.ends_with(['\n', ';', '&', '|', '(', ')', '`']) || follows_keyword)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::seeded;

    /// `@` stands for the value.
    fn script_of(template: &str) -> Result<String, &'static str> {
        let mut script = Script::default();
        for (position, text) in template.split('@').enumerate() {
            if position > 0 {
                script.push_variable("V")?;
            }
            script.text += text;
        }
        Ok(script.text)
    }

    #[test]
    fn a_place_where_a_value_would_not_stay_text_is_refused() {
        for template in ["echo $(( (1) + @ ))", "cat <<'END'\n@\nEND\n", "echo \\@"] {
            assert!(script_of(template).is_err(), "{template}");
        }
    }

    proptest! {
        #![proptest_config(seeded(24))]

        #[test]
        fn a_value_is_one_literal_word_wherever_it_stands(value in r#"[ab '"$`\\;*()é\n|&~-]{0,12}x"#) {
            let templates = [
                "printf '[%s]' @",
                "printf '[%s]' \"@\"",
                "printf '[%s]' '@'",
                "printf '%s' \"$(printf '[%s]' @)\"",
                "printf '%s' \"`printf '[%s]' '@'`\"",
                "printf '%s' \"$(case a in b) ;; (c) ;; a) printf '[%s]' @;; esac)\"",
                "printf '%s' \"$(if :; then case a in a) : case x; esac; fi)[@]\"",
                ": \"it's\" $((1 << 2)) \\\" # it's\nprintf '[%s]' @",
                ": <<'END' # \"\nit's\nEND\nprintf '[%s]' @",
                "printf '%s' \"$(cat <<-END\n\t[@]\n\tEND\n)\"",
            ];
            for template in templates {
                let mut shell = std::process::Command::new("/bin/sh");
                let printed = shell.args(["-c", &script_of(template).unwrap()]).env("V", &value).output().unwrap().stdout;
                prop_assert_eq!(String::from_utf8(printed).unwrap(), format!("[{value}]"), "{}", template);
            }
        }
    }
}
