//! `.env` files, in the dialect of python-dotenv, for which users wrote them.
//!
//! A file is a series of statements. One that cannot be read is skipped, up to the end of the line on which it went
//! wrong, since many files are shell scripts too. If it looks meant to set a variable, the caller hears of it.
//!
//! The dotenvy crate would not do: it refuses unquoted spaces, drops `$word` from a password, and fills `${NAME}`
//! from the daemon's own variables.

use std::collections::BTreeMap;

use super::Variables;

/// Values that repeat each other can double with every line.
const MAX_FILLED_BYTES: usize = 16 << 20;
const NOT_AN_ASSIGNMENT: &str = "it is not of the form NAME=value";

/// A statement that does not set the variable that it seems meant to. Its text is left out, as it may be a secret.
#[derive(Debug, PartialEq)]
pub(super) struct Lost {
    pub(super) first_line: usize,
    pub(super) last_line: usize,
    pub(super) reason: &'static str,
}

/// Adds a file's variables to `known`, where those already set win. `${NAME}` looks in `fallback` last.
/// Lines end with `\n` alone.
pub(super) fn load(text: &str, known: &mut Variables, fallback: &Variables) -> Vec<Lost> {
    // A name without `=` takes back an earlier value.
    let mut own = BTreeMap::<&str, Option<String>>::new();
    let (mut reader, mut lost) = (Reader { rest: text, line: 1 }, Vec::new());
    let mut room = MAX_FILLED_BYTES;
    loop {
        reader.take_while(char::is_whitespace);
        if reader.rest.is_empty() {
            break;
        }
        let (first_line, from_start) = (reader.line, reader.rest);
        let statement = reader.statement();
        reader.take_line();
        let written = &from_start[..from_start.len() - reader.rest.len()];
        let reason = match statement {
            Ok(Statement::Comment) => None,
            Ok(Statement::Name(name)) => {
                own.insert(name, None);
                looks_like_a_setting(written).then_some(NOT_AN_ASSIGNMENT)
            }
            Ok(Statement::Assignment(name, value)) => {
                let lookup = |name: &str| match (known.get(name), own.get(name)) {
                    (Some(value), _) => Some(value.as_str()),
                    (None, Some(value)) => Some(value.as_deref().unwrap_or("")),
                    (None, None) => fallback.get(name).map(String::as_str),
                };
                match interpolate(&value, lookup, &mut room) {
                    Some(value) => {
                        own.insert(name, Some(value));
                        (!is_plain_name(name)).then_some("its name has characters that a variable's cannot have")
                    }
                    None => Some("its references make it too large"),
                }
            }
            Err(reason) => looks_like_a_setting(written).then_some(reason),
        };
        if let Some(reason) = reason {
            lost.push(Lost { first_line, last_line: reader.line, reason });
        }
    }
    for (name, value) in own {
        if let Some(value) = value {
            known.entry(name.to_owned()).or_insert(value);
        }
    }
    lost
}

enum Statement<'a> {
    Comment,
    Name(&'a str),
    Assignment(&'a str, String),
}

struct Reader<'a> {
    rest: &'a str,
    line: usize,
}

impl<'a> Reader<'a> {
    /// Stops before a closing comment. An error says what is wrong at the place where it has stopped.
    fn statement(&mut self) -> Result<Statement<'a>, &'static str> {
        if self.rest.strip_prefix("export").is_some_and(|after| after.starts_with(is_blank)) {
            self.take("export".len());
            self.take_while(is_blank);
        }
        if self.rest.starts_with('#') {
            return Ok(Statement::Comment);
        }
        let name = self.name().ok_or(NOT_AN_ASSIGNMENT)?;
        if self.is_at_line_end() {
            return Ok(Statement::Name(name));
        }
        if !self.rest.starts_with('=') {
            return Err(NOT_AN_ASSIGNMENT);
        }
        self.take(1);
        let Some(quote @ ('"' | '\'')) = self.rest.trim_start_matches(is_blank).chars().next() else {
            return Ok(Statement::Assignment(name, without_comment(self.take_line()).trim().to_owned()));
        };
        self.take_while(is_blank);
        let value = self.quoted(quote).ok_or("its quote is never closed")?;
        if !self.is_at_line_end() {
            return Err("there is text after its closing quote");
        }
        Ok(Statement::Assignment(name, value))
    }

    fn name(&mut self) -> Option<&'a str> {
        let Some(after_quote) = self.rest.strip_prefix('\'') else {
            let name = self.take_while(|next| !next.is_whitespace() && next != '=' && next != '#');
            return (!name.is_empty()).then_some(name);
        };
        let (name, _) = after_quote.split_once('\'')?;
        if name.is_empty() {
            return None;
        }
        self.take(name.len() + 2);
        Some(name)
    }

    /// Reads from an opening quote to its closing one, which may be on a later line. Without one it reads nothing.
    fn quoted(&mut self, quote: char) -> Option<String> {
        let (mut value, mut characters) = (String::new(), self.rest[1..].chars());
        loop {
            match characters.next()? {
                '\\' => {
                    let next = characters.next()?;
                    match unescaped(next, quote) {
                        Some(meant) => value.push(meant),
                        None => value.extend(['\\', next]),
                    }
                }
                character if character == quote => break,
                character => value.push(character),
            }
        }
        self.take(self.rest.len() - characters.as_str().len());
        Some(value)
    }

    /// Passes over blanks, and tells whether at most a comment is left on the line.
    fn is_at_line_end(&mut self) -> bool {
        self.take_while(is_blank);
        self.rest.is_empty() || self.rest.starts_with(['#', '\n'])
    }

    fn take_line(&mut self) -> &'a str {
        self.take_while(|next| next != '\n')
    }

    fn take_while(&mut self, fits: impl Fn(char) -> bool) -> &'a str {
        self.take(self.rest.find(|next| !fits(next)).unwrap_or(self.rest.len()))
    }

    fn take(&mut self, bytes: usize) -> &'a str {
        let (taken, rest) = self.rest.split_at(bytes);
        self.rest = rest;
        self.line += taken.matches('\n').count();
        taken
    }
}

fn is_blank(character: char) -> bool {
    character.is_whitespace() && character != '\n'
}

/// What a character stands for after a backslash.
fn unescaped(character: char, quote: char) -> Option<char> {
    match (quote, character) {
        (_, '\\' | '\'') | ('"', '"') => Some(character),
        ('"', 'a') => Some('\x07'),
        ('"', 'b') => Some('\x08'),
        ('"', 'f') => Some('\x0c'),
        ('"', 'n') => Some('\n'),
        ('"', 'r') => Some('\r'),
        ('"', 't') => Some('\t'),
        ('"', 'v') => Some('\x0b'),
        _ => None,
    }
}

/// A `#` starts a comment only after a blank.
fn without_comment(line: &str) -> &str {
    let comment = line.match_indices('#').find(|&(at, _)| line[..at].ends_with(is_blank));
    comment.map_or(line, |(at, _)| &line[..at])
}

fn is_plain_name(name: &str) -> bool {
    !name.is_empty() && name.chars().all(|character| character.is_alphanumeric() || "_.-".contains(character))
}

/// Tells `NAME: value`, `NAME value` and `set NAME=value` from shell commands such as `set -a` and `source other.env`.
fn looks_like_a_setting(statement: &str) -> bool {
    let statement = without_comment(statement);
    let mut words = statement.split_whitespace().skip_while(|word| *word == "export");
    let (first, has_more) = (words.next().unwrap_or(""), words.next().is_some());
    let has_colon = first.split_once(':').is_some_and(|(name, _)| is_plain_name(name));
    let is_in_capitals = first.starts_with(char::is_uppercase) && !first.contains(char::is_lowercase);
    let is_shell_test = ["if", "elif", "[", "[[", "test"].contains(&first);
    statement.contains('=') && !is_shell_test || has_colon || is_in_capitals && has_more
}

/// Fills in `${NAME}` and `${NAME:-default}`. `None` if what they bring does not fit in `room`, which it uses up.
fn interpolate<'a>(value: &'a str, lookup: impl Fn(&str) -> Option<&'a str>, room: &mut usize) -> Option<String> {
    let (mut filled, mut rest) = (String::new(), value);
    while let Some((before, inside)) = rest.split_once("${")
        && let Some(name_end) = inside.find(['}', ':'])
    {
        let (name, after_name) = inside.split_at(name_end);
        let (default, after) = if let Some(after) = after_name.strip_prefix('}') {
            ("", after)
        } else if let Some(from_default) = after_name.strip_prefix(":-") {
            let Some(parts) = from_default.split_once('}') else { break };
            parts
        } else {
            // The shell's other forms, such as `${NAME:?}`, stay as they are.
            filled.extend([before, "${", name]);
            rest = after_name;
            continue;
        };
        let found = lookup(name).unwrap_or(default);
        *room = room.checked_sub(found.len())?;
        filled.extend([before, found]);
        rest = after;
    }
    Some(filled + rest)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::seeded;

    /// The variables as `NAME=value`, and the first line of each statement that is reported.
    fn read(text: &str) -> (Vec<String>, Vec<usize>) {
        let mut known = Variables::from([("SET".into(), "wins".into())]);
        let lost = load(text, &mut known, &Variables::from([("HOME".into(), "/me".into())]));
        assert_eq!(known.remove("SET").unwrap(), "wins");
        let variables = known.iter().map(|(name, value)| format!("{name}={value}")).collect();
        (variables, lost.iter().map(|lost| lost.first_line).collect())
    }

    #[test]
    fn reads_the_forms_that_people_write() {
        let cases: &[(&str, &[&str])] = &[
            ("# note\nexport A = two words # why\nexport\tB=pa$$word#1", &["A=two words", "B=pa$$word#1"]),
            ("A=\"x\\ny\\'\\q\" # c\nB='a\\nb\nc\\''", &["A=x\ny'\\q", "B=a\\nb\nc'"]),
            ("A=\nB= # note\nC=#1\n'D'=1", &["A=", "B=", "C=#1", "D=1"]),
            ("A=1\nB=${A}/${SET}/${NONE:-d}/${HOME}/${A:?}\nSET=loses", &["A=1", "B=1/wins/d//me/${A:?}"]),
            ("A=1\nA=2\nB=1\nB", &["A=2"]),
            ("set -a\nNAME # note\nNAME # a=b\nsource other.env\nunset X\nA=1\nset +a", &["A=1"]),
            ("[section]\nif [ \"$X\" = y ]; then\n  A=1\nfi", &["A=1"]),
        ];
        for (text, expected) in cases {
            let (variables, reported) = read(text);
            assert_eq!(variables, *expected, "{text}");
            assert!(reported.is_empty(), "{text}");
        }
    }

    #[test]
    fn a_line_that_loses_a_variable_is_skipped_and_reported() {
        for line in ["B=\"open", "B='x' y", "B: x", "b:x", "B x", "export B x", "set B=x", "MY B=x", "=x"] {
            assert_eq!(read(&format!("A=1\n\n{line}\nC=3")), (vec!["A=1".into(), "C=3".into()], vec![3]), "{line}");
        }
        assert_eq!(read("\"B\"=x\nC+=y").1, [1, 2]);
    }

    #[test]
    fn an_open_quote_is_reported_with_the_lines_that_it_swallows() {
        let lost = load("A=\"open\nB=2\nC=\"3\"\nD=4", &mut Variables::new(), &Variables::new());
        assert_eq!(lost, [Lost { first_line: 1, last_line: 3, reason: "there is text after its closing quote" }]);
    }

    #[test]
    fn references_cannot_fill_the_memory() {
        let (variables, reported) = read(&format!("A=x\n{}", "A=${A}${A}\n".repeat(60)));
        assert!(variables[0].len() <= MAX_FILLED_BYTES && !reported.is_empty());
    }

    proptest! {
        #![proptest_config(seeded(512))]

        #[test]
        fn a_quoted_value_comes_back_whole(value in "[a-cé \"'\\\\#=\n$]{0,16}", noise in "[ab=é\"'\\\\ #\n${}:-]{0,20}") {
            let text = format!("K=\"{}\"\nL=1", value.replace('\\', "\\\\").replace('"', "\\\""));
            prop_assert_eq!(read(&text).0, [format!("K={value}"), "L=1".into()]);
            prop_assert!(read(&noise).1.iter().all(|&line| line <= noise.lines().count()));
        }
    }
}
