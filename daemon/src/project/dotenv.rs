//! `.env` files, in the dialect of python-dotenv, for which users wrote them.
//!
//! A file is a series of statements. One that cannot be read is skipped, up to the end of the line on which it went
//! wrong, since many files are shell scripts too. If it looks meant to set a variable, the caller is told.
//!
//! The dotenvy crate would not do: it refuses unquoted spaces, drops `$word` from a password, and fills `${NAME}`
//! from the daemon's own variables.

use std::collections::BTreeMap;

use super::environment::Variables;

/// The most that all references in a file may bring in. Values that repeat each other can double with every line.
const MAX_FILLED_BYTES: usize = 16 << 20;
const NOT_AN_ASSIGNMENT: Reason = "it is not of the form NAME=value";

/// What is wrong with a statement, in words that follow "since".
type Reason = &'static str;

/// A statement that does not set the variable that it seems meant to. Its text is left out, as it may be a secret.
#[derive(Debug, PartialEq)]
pub(super) struct UnusableStatement {
    pub(super) first_line: usize,
    pub(super) last_line: usize,
    pub(super) reason: Reason,
}

/// Adds a file's variables to `known`, where those already set win. `${NAME}` looks in `fallback` last.
/// The lines of `text` end with `\n` alone.
pub(super) fn load(text: &str, known: &mut Variables, fallback: &Variables) -> Vec<UnusableStatement> {
    let mut scope = Scope { known, own: BTreeMap::new(), fallback, bytes_left: MAX_FILLED_BYTES };
    let mut reader = Reader { rest: text, line: 1 };
    let mut unusable = Vec::new();
    loop {
        reader.take_while(char::is_whitespace);
        if reader.rest.is_empty() {
            break;
        }
        let first_line = reader.line;
        let (statement, written) = reader.next_statement();
        if let Err(reason) = scope.apply(statement, written) {
            unusable.push(UnusableStatement { first_line, last_line: reader.line, reason });
        }
    }
    for (name, value) in scope.own {
        if let Some(value) = value {
            known.entry(name.to_owned()).or_insert(value);
        }
    }
    unusable
}

enum Statement<'a> {
    Comment,
    /// A name without `=`, which takes back an earlier value.
    Name(&'a str),
    Assignment {
        name: &'a str,
        value: String,
    },
    Malformed(Reason),
}

/// The variables that a file has set so far, and the others that its references can see.
struct Scope<'text, 'outer> {
    known: &'outer Variables,
    /// `None` for a name whose value was taken back.
    own: BTreeMap<&'text str, Option<String>>,
    fallback: &'outer Variables,
    /// What is left of `MAX_FILLED_BYTES`.
    bytes_left: usize,
}

impl<'text> Scope<'text, '_> {
    /// Fails for a statement that seems meant to set a variable, and sets no usable one. `written` is its text.
    fn apply(&mut self, statement: Statement<'text>, written: &str) -> Result<(), Reason> {
        let reason = match statement {
            Statement::Comment => return Ok(()),
            Statement::Assignment { name, value } => return self.assign(name, &value),
            Statement::Name(name) => {
                self.own.insert(name, None);
                NOT_AN_ASSIGNMENT
            }
            Statement::Malformed(reason) => reason,
        };
        if looks_like_a_setting(written) { Err(reason) } else { Ok(()) }
    }

    fn assign(&mut self, name: &'text str, value: &str) -> Result<(), Reason> {
        let filled = self.interpolate(value).ok_or("its references make it too large")?;
        self.own.insert(name, Some(filled));
        if !is_plain_name(name) {
            return Err("its name has characters that a variable's cannot have");
        }
        Ok(())
    }

    /// Fills in `${NAME}` and `${NAME:-default}`. Returns `None` if what they bring in is more than `bytes_left`.
    fn interpolate(&mut self, value: &str) -> Option<String> {
        let mut filled = String::new();
        let mut rest = value;
        while let Some((before, inside)) = rest.split_once("${")
            && let Some(name_end) = inside.find(['}', ':'])
        {
            let (name, after_name) = inside.split_at(name_end);
            let mut default = "";
            if let Some(after) = after_name.strip_prefix('}') {
                rest = after;
            } else if let Some(from_default) = after_name.strip_prefix(":-") {
                let Some((given, after)) = from_default.split_once('}') else { break };
                default = given;
                rest = after;
            } else {
                // The shell's other forms, such as `${NAME:?}`, stay as they are.
                filled.extend([before, "${", name]);
                rest = after_name;
                continue;
            }
            let found = self.value_of(name).unwrap_or(default);
            let bytes_left = self.bytes_left.checked_sub(found.len())?;
            filled.extend([before, found]);
            self.bytes_left = bytes_left;
        }
        filled.push_str(rest);
        Some(filled)
    }

    fn value_of(&self, name: &str) -> Option<&str> {
        if let Some(value) = self.known.get(name) {
            return Some(value);
        }
        if let Some(value) = self.own.get(name) {
            return Some(value.as_deref().unwrap_or(""));
        }
        self.fallback.get(name).map(String::as_str)
    }
}

struct Reader<'a> {
    rest: &'a str,
    /// The number of the line on which `rest` starts.
    line: usize,
}

impl<'a> Reader<'a> {
    /// Reads a statement and the rest of the line on which it ends. Returns the statement, and all the text that was
    /// read.
    fn next_statement(&mut self) -> (Statement<'a>, &'a str) {
        let from_start = self.rest;
        let statement = self.statement().unwrap_or_else(Statement::Malformed);
        self.take_line();
        (statement, &from_start[..from_start.len() - self.rest.len()])
    }

    /// Stops before a closing comment. An error says what is wrong at the place where the reader has stopped.
    fn statement(&mut self) -> Result<Statement<'a>, Reason> {
        if self.rest.strip_prefix("export").is_some_and(|after| after.starts_with(is_blank)) {
            self.take("export".len());
            self.take_while(is_blank);
        }
        if self.rest.starts_with('#') {
            return Ok(Statement::Comment);
        }
        let name = self.name().ok_or(NOT_AN_ASSIGNMENT)?;
        self.take_while(is_blank);
        if self.is_at_line_end() {
            return Ok(Statement::Name(name));
        }
        if !self.rest.starts_with('=') {
            return Err(NOT_AN_ASSIGNMENT);
        }
        self.take("=".len());
        Ok(Statement::Assignment { name, value: self.value()? })
    }

    /// Reads a name, which may stand in single quotes.
    fn name(&mut self) -> Option<&'a str> {
        let Some(after_quote) = self.rest.strip_prefix('\'') else {
            let name = self.take_while(|next| !next.is_whitespace() && next != '=' && next != '#');
            return if name.is_empty() { None } else { Some(name) };
        };
        let (name, _) = after_quote.split_once('\'')?;
        if name.is_empty() {
            return None;
        }
        self.take(name.len() + "''".len());
        Some(name)
    }

    fn value(&mut self) -> Result<String, Reason> {
        let Some(quote @ ('"' | '\'')) = self.rest.trim_start_matches(is_blank).chars().next() else {
            return Ok(without_comment(self.take_line()).trim().to_owned());
        };
        self.take_while(is_blank);
        let value = self.quoted(quote).ok_or("its quote is never closed")?;
        self.take_while(is_blank);
        if !self.is_at_line_end() {
            return Err("there is text after its closing quote");
        }
        Ok(value)
    }

    /// Reads from an opening quote to its closing one, which may be on a later line. Without one it reads nothing.
    fn quoted(&mut self, quote: char) -> Option<String> {
        let mut value = String::new();
        let mut characters = self.rest[1..].chars();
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

    /// Whether at most a comment is left on the line.
    fn is_at_line_end(&self) -> bool {
        self.rest.is_empty() || self.rest.starts_with(['#', '\n'])
    }

    fn take_line(&mut self) -> &'a str {
        self.take_while(|next| next != '\n')
    }

    fn take_while(&mut self, fits: impl Fn(char) -> bool) -> &'a str {
        let length = self.rest.find(|next| !fits(next)).unwrap_or(self.rest.len());
        self.take(length)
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

/// What a character stands for after a backslash, inside this kind of quote. `None` if the two stay as they are.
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
    for (position, _) in line.match_indices('#') {
        let before = &line[..position];
        if before.ends_with(is_blank) {
            return before;
        }
    }
    line
}

fn is_plain_name(name: &str) -> bool {
    !name.is_empty() && name.chars().all(|character| character.is_alphanumeric() || "_.-".contains(character))
}

/// Tells `NAME: value`, `NAME value` and `set NAME=value` from shell commands such as `set -a` and `source other.env`.
fn looks_like_a_setting(statement: &str) -> bool {
    let statement = without_comment(statement);
    let mut words = statement.split_whitespace().skip_while(|word| *word == "export");
    let first = words.next().unwrap_or("");
    let has_second_word = words.next().is_some();
    let is_shell_test = ["if", "elif", "[", "[[", "test"].contains(&first);
    let is_in_capitals = first.starts_with(char::is_uppercase) && !first.contains(char::is_lowercase);

    let sets_with_equals = statement.contains('=') && !is_shell_test;
    let sets_with_colon = first.split_once(':').is_some_and(|(name, _)| is_plain_name(name));
    let sets_with_space = is_in_capitals && has_second_word;
    sets_with_equals || sets_with_colon || sets_with_space
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::seeded;

    /// The variables as `NAME=value`, and the first line of each statement that is reported.
    fn read(text: &str) -> (Vec<String>, Vec<usize>) {
        let mut known = Variables::from([("SET".into(), "wins".into())]);
        let unusable = load(text, &mut known, &Variables::from([("HOME".into(), "/me".into())]));
        assert_eq!(known.remove("SET").unwrap(), "wins");
        let variables = known.iter().map(|(name, value)| format!("{name}={value}")).collect();
        (variables, unusable.iter().map(|statement| statement.first_line).collect())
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
        let unusable = load("A=\"open\nB=2\nC=\"3\"\nD=4", &mut Variables::new(), &Variables::new());
        assert_eq!(
            unusable,
            [UnusableStatement { first_line: 1, last_line: 3, reason: "there is text after its closing quote" }]
        );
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
