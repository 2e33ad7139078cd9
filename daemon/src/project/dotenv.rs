//! `.env` files, in the dialect of python-dotenv, for which users wrote them.
//!
//! The dotenvy crate would not do: it refuses unquoted spaces, drops `$word` from a password, and fills `${NAME}`
//! from the daemon's own variables.

use super::Variables;

/// Adds a file's variables to `known`, where those already set win. An error gives the line and what is wrong.
pub(super) fn load(text: &str, known: &mut Variables) -> Result<(), (usize, &'static str)> {
    let mut own = Variables::new();
    let mut rest = text;
    loop {
        rest = rest.trim_start();
        let (line, after_line) = rest.split_once('\n').unwrap_or((rest, ""));
        let fail = |problem| (text[..text.len() - rest.len()].matches('\n').count() + 1, problem);
        if line.is_empty() {
            break;
        }
        let statement = line.strip_prefix("export ").unwrap_or(line);
        let (name, value) = statement.split_once('=').map_or((statement, None), |(name, value)| (name, Some(value)));
        let name = name.trim();
        if line.starts_with('#') {
            rest = after_line;
            continue;
        }
        if name.is_empty() || name.contains(char::is_whitespace) {
            return Err(fail("expected NAME=value"));
        }
        let Some(value) = value else {
            rest = after_line;
            continue;
        };
        let from_value = &rest[line.len() - value.trim_start().len()..];
        let (value, after) = match from_value.chars().next() {
            Some(quote @ ('"' | '\'')) => quoted(&from_value[1..], quote).map_err(fail)?,
            _ => (unquoted(value).to_owned(), after_line),
        };
        own.insert(name.to_owned(), interpolate(&value, |name| known.get(name).or(own.get(name))));
        rest = after;
    }
    own.into_iter().for_each(|(name, value)| _ = known.entry(name).or_insert(value));
    Ok(())
}

fn unquoted(value: &str) -> &str {
    let comment = value.match_indices('#').find(|&(at, _)| value[..at].ends_with(char::is_whitespace));
    value[..comment.map_or(value.len(), |(at, _)| at)].trim()
}

/// The value up to the closing quote, and the text after that line.
fn quoted(text: &str, quote: char) -> Result<(String, &str), &'static str> {
    let mut value = String::new();
    let mut characters = text.chars();
    while let Some(character) = characters.next() {
        if character == quote {
            let (trailer, after) = characters.as_str().split_once('\n').unwrap_or((characters.as_str(), ""));
            let trailer = trailer.trim();
            let is_clean = trailer.is_empty() || trailer.starts_with('#');
            return is_clean.then_some((value, after)).ok_or("unexpected text after the closing quote");
        }
        let escaped = match characters.clone().next().filter(|_| character == '\\') {
            Some(next) if next == quote || next == '\\' => Some(next),
            Some('n') if quote == '"' => Some('\n'),
            Some('r') if quote == '"' => Some('\r'),
            Some('t') if quote == '"' => Some('\t'),
            _ => None,
        };
        value.push(escaped.inspect(|_| _ = characters.next()).unwrap_or(character));
    }
    Err("the quote is never closed")
}

/// Fills in `${NAME}` and `${NAME:-default}`.
fn interpolate<'a>(value: &str, lookup: impl Fn(&str) -> Option<&'a String>) -> String {
    let mut filled = String::new();
    let mut rest = value;
    while let Some((before, (inside, after))) = rest.split_once("${").and_then(|(b, a)| Some((b, a.split_once('}')?))) {
        let (name, default) = inside.split_once(":-").unwrap_or((inside, ""));
        filled.extend([before, lookup(name).map_or(default, String::as_str)]);
        rest = after;
    }
    filled + rest
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::seeded;

    #[test]
    fn reads_the_forms_that_people_write() {
        let text = "# note\nexport A = two words # why\nB=pa$$word#1\nC=\"x\\ny\" # c\nD='a\\nb\nc'\nE=\nF\n\
                    G=${A}/${SET}/${NONE:-d}\nSET=loses\nH=1\nH=2";
        let mut known = Variables::from([("SET".into(), "wins".into())]);
        load(text, &mut known).unwrap();
        let found: Vec<_> = known.iter().map(|(name, value)| format!("{name}={value}")).collect();
        let expected =
            ["A=two words", "B=pa$$word#1", "C=x\ny", "D=a\\nb\nc", "E=", "G=two words/wins/d", "H=2", "SET=wins"];
        assert_eq!(found, expected);
    }

    #[test]
    fn an_error_names_its_line() {
        assert_eq!(load("A=1\n\nB=\"open\nC=3", &mut Variables::new()), Err((3, "the quote is never closed")));
        assert_eq!(load("KEY: value", &mut Variables::new()), Err((1, "expected NAME=value")));
    }

    proptest! {
        #![proptest_config(seeded(512))]

        #[test]
        fn a_quoted_value_comes_back_whole(value in "[a-cé \"'\\\\#=\n$]{0,16}", noise in "[ab=é\"'\\\\ #\n${}]{0,20}") {
            let mut known = Variables::new();
            load(&format!("K=\"{}\"\nL=1", value.replace('\\', "\\\\").replace('"', "\\\"")), &mut known).unwrap();
            prop_assert_eq!(&known["K"], &value);
            prop_assert!(load(&noise, &mut known).err().is_none_or(|(line, _)| line <= noise.lines().count()));
        }
    }
}
