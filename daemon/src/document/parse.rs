//! Parses YAML or JSON text into a tree, and explains what is wrong with a text that is not well formed.

use std::cell::RefCell;

use serde::de::DeserializeSeed;

use super::builder::{BuildState, Builder};
use super::file::Format;
use super::findings::Findings;
use super::tree::Item;

/// Both parsers stop at 128 levels, but the YAML scanner first takes time quadratic in the depth of brackets. So a
/// text that is this deep is refused before the scanner sees it.
const MAX_SCANNED_DEPTH: usize = 1000;
/// How the parsers' messages end when a text is nested too deeply.
const TOO_DEEP: &str = "recursion limit exceeded";
/// How the YAML parser's message ends when aliases repeat too much.
const TOO_MANY_ALIASES: &str = "repetition limit exceeded";

struct SyntaxError {
    /// In bytes, from the start of the source.
    offset: usize,
    message: String,
}

/// Returns `None`, with the reason in `findings`, if the text is not well formed.
pub(crate) fn parse(source: &str, format: Format, max_bytes: u64, findings: &mut Findings) -> Option<Item> {
    let state = RefCell::new(BuildState::new(source, format, max_bytes, findings));
    let parsed = match format {
        Format::Yaml => parse_yaml(source, Builder(&state)),
        Format::Json => parse_json(source, Builder(&state)),
    };
    match parsed {
        Ok(root) => Some(root),
        Err(error) => {
            report_syntax_error(source, &error, findings);
            None
        }
    }
}

fn parse_yaml(source: &str, builder: Builder) -> Result<Item, SyntaxError> {
    if let Some(offset) = too_deep_bracket(source).or_else(|| too_deep_line(source)) {
        return Err(SyntaxError { offset, message: TOO_DEEP.into() });
    }
    builder.deserialize(serde_yaml::Deserializer::from_str(source)).map_err(|error| SyntaxError {
        offset: error.location().map_or(0, |location| location.index()),
        message: error.to_string(),
    })
}

/// The offset of the first bracket that opens too many levels.
fn too_deep_bracket(source: &str) -> Option<usize> {
    let mut depth = 0_usize;
    for (offset, byte) in source.bytes().enumerate() {
        match byte {
            b'[' | b'{' if depth == MAX_SCANNED_DEPTH => return Some(offset),
            b'[' | b'{' => depth += 1,
            b']' | b'}' => depth = depth.saturating_sub(1),
            _ => {}
        }
    }
    None
}

/// The offset of the first line that opens too many levels.
fn too_deep_line(source: &str) -> Option<usize> {
    let line = source.lines().find(|line| levels_opened_by(line) == MAX_SCANNED_DEPTH)?;
    Some(source.find(line).unwrap_or(0))
}

/// Each `- `, `? ` or `: ` at the start of a line opens a level, which the YAML scanner holds in memory.
fn levels_opened_by(line: &str) -> usize {
    line.split_whitespace().take(MAX_SCANNED_DEPTH).take_while(|word| matches!(*word, "-" | "?" | ":")).count()
}

fn parse_json(source: &str, builder: Builder) -> Result<Item, SyntaxError> {
    let mut parser = serde_json::Deserializer::from_str(source);
    let root = builder.deserialize(&mut parser).map_err(|error| json_syntax_error(source, &error))?;
    parser.end().map_err(|error| json_syntax_error(source, &error))?;
    Ok(root)
}

fn json_syntax_error(source: &str, error: &serde_json::Error) -> SyntaxError {
    let earlier_lines = source.split_inclusive('\n').take(error.line().saturating_sub(1));
    let line_start: usize = earlier_lines.map(str::len).sum();
    SyntaxError { offset: line_start + error.column().saturating_sub(1), message: error.to_string() }
}

fn report_syntax_error(source: &str, error: &SyntaxError, findings: &mut Findings) {
    let offset = source.floor_char_boundary(error.offset);
    let span = offset..offset;
    // The diagnostic shows the position itself.
    let message = error.message.split(" at line ").next().unwrap_or(&error.message);
    if message.ends_with(TOO_DEEP) {
        findings.error(&span, "the file is nested deeper than the limit of 128 levels").hint("flatten it");
    } else if message.ends_with(TOO_MANY_ALIASES) {
        findings.error(&span, "the file's aliases expand past the limit").hint("use fewer aliases within anchors");
    } else {
        let finding = findings.error(&span, format!("the file is not well formed: {message}"));
        if let Some(hint) = syntax_hint(source, offset) {
            finding.hint(hint);
        }
    }
}

/// Looks for the usual causes of a syntax error.
fn syntax_hint(source: &str, offset: usize) -> Option<String> {
    let line = line_at(source, offset);
    if line.trim_start_matches(' ').starts_with('\t') {
        return Some("indent with spaces, not tabs".into());
    }
    if source.lines().any(|line| line.starts_with("```")) {
        return Some("remove the ``` lines around it".into());
    }
    if let Some(offset) = misplaced_no_break_space(source) {
        let line_number = source[..offset].matches('\n').count() + 1;
        return Some(format!("line {line_number} has a no-break space; type a plain one"));
    }
    if line.contains("${") || line.matches(": ").count() > 1 {
        return Some("put quotes around a value that holds `: `, or that holds `${…}` inside `{ }` or `[ ]`".into());
    }
    None
}

fn line_at(source: &str, offset: usize) -> &str {
    let start = source[..offset].rfind('\n').map_or(0, |line_break| line_break + 1);
    source[start..].lines().next().unwrap_or("")
}

/// An offset in a line that has a no-break space where YAML needs a plain one: after a colon, or as indentation.
fn misplaced_no_break_space(source: &str) -> Option<usize> {
    if let Some(colon) = source.find(":\u{a0}") {
        return Some(colon);
    }
    let line_break = source.find("\n\u{a0}")?;
    Some(line_break + 1)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::document::Value;
    use crate::testing::{any_json, seeded};

    fn tree(source: &str, format: Format) -> Result<Item, String> {
        let mut findings = Findings::default();
        let item = parse(source, format, 1 << 20, &mut findings);
        match findings.diagnostics("f", source, |text| text.into()).pop() {
            Some(problem) => Err(format!("{}: {}", problem.line, problem.message)),
            None => Ok(item.unwrap()),
        }
    }

    fn plain(item: &Item) -> serde_json::Value {
        match &item.value {
            Value::Null => ().into(),
            Value::Bool(flag) => (*flag).into(),
            Value::Number(text) => serde_json::from_str(text).unwrap(),
            Value::Text(text) => text.as_str().into(),
            Value::List(items) => items.iter().map(plain).collect(),
            Value::Map(map) => map.iter().map(|(key, entry)| (key.clone(), plain(&entry.item))).collect(),
        }
    }

    #[test]
    fn merges_chain_and_own_keys_win() {
        let item = tree("a: &a {x: 1, y: 1}\nb: &b {<<: *a, y: 2}\nc: {z: 3, <<: [*b, {x: 9}]}", Format::Yaml).unwrap();
        assert_eq!(plain(item.get("c").unwrap()), serde_json::json!({"x": 1, "y": 2, "z": 3}));
    }

    #[test]
    fn scalars_keep_their_spelling() {
        let item = tree("a: 1.10\n007: 01234\nc: no\nd: [2.50, 2.5]", Format::Yaml).unwrap();
        let written = ["a", "007", "c"].map(|key| item.get(key).unwrap().as_written().unwrap());
        assert_eq!(written, ["1.10", "01234", "no"]);
        let Value::List(items) = &item.get("d").unwrap().value else { panic!("not a list") };
        assert_eq!([items[0].as_written(), items[1].as_written()], [Some("2.50"), Some("2.5")]);
    }

    #[test]
    fn a_repeated_key_is_reported_on_its_line() {
        assert_eq!(tree("é: 1\nb: 2\né: 3", Format::Yaml).unwrap_err(), "3: `é` is given twice");
        assert_eq!(tree("{\"a\": 1,\n\"a\": 2}", Format::Json).unwrap_err(), "2: `a` is given twice");
    }

    #[test]
    fn deep_and_exploding_files_are_refused() {
        assert!(tree(&"[".repeat(500_000), Format::Yaml).unwrap_err().contains("128 levels"));
        assert!(tree(&"[".repeat(500_000), Format::Json).unwrap_err().contains("128 levels"));
        let wide = format!("a: &a [{}]\nb: [{}]", "x,".repeat(2000), "*a,".repeat(2000));
        assert!(tree(&wide, Format::Yaml).unwrap_err().contains("expands past the size limit"));
    }

    proptest! {
        #![proptest_config(seeded(256))]

        #[test]
        fn both_formats_give_back_what_was_written(value in any_json()) {
            prop_assert_eq!(&plain(&tree(&value.to_string(), Format::Json).unwrap()), &value);
            prop_assert_eq!(&plain(&tree(&serde_yaml::to_string(&value).unwrap(), Format::Yaml).unwrap()), &value);
        }

        #[test]
        fn any_text_gives_a_tree_or_a_message(source in "[a-cé😀:\\- \n\t\\[\\]{},&*<|>!'\"#1.]{0,40}") {
            for format in [Format::Yaml, Format::Json] {
                prop_assert!(tree(&source, format).err().is_none_or(|message| message.len() > 10));
            }
        }
    }
}
