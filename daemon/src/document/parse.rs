//! Text to tree.
//!
//! serde reports no positions, but it lends plain strings straight out of the source, and where a slice points is
//! its position. Other values take the position of their key.

use std::cell::RefCell;
use std::fmt;

use serde::de::{self, DeserializeSeed, Deserializer, MapAccess, SeqAccess, Visitor};

use super::{Entry, Findings, Format, Item, Map, Span, Value};

/// How many times the file limit a tree may take once its aliases are expanded.
const EXPANSION: u64 = 16;
const BYTES_PER_ITEM: usize = size_of::<Item>();
/// Both parsers stop at 128 levels, but the YAML scanner first takes time quadratic in the depth of brackets.
const MAX_OPEN_BRACKETS: usize = 1000;

/// Returns `None`, with the reason in `findings`, if the text is not well formed.
pub(crate) fn parse(source: &str, format: Format, max_bytes: u64, findings: &mut Findings) -> Option<Item> {
    let state = State { source, format, last: 0..0, budget: max_bytes.saturating_mul(EXPANSION), findings };
    let state = RefCell::new(state);
    let parsed = match format {
        Format::Yaml => parse_yaml(source, Builder(&state)),
        Format::Json => parse_json(source, Builder(&state)),
    };
    let findings = state.into_inner().findings;
    parsed.map_err(|(offset, message)| report_syntax(source, offset, &message, findings)).ok()
}

fn parse_yaml(source: &str, builder: Builder) -> Result<Item, (usize, String)> {
    let mut depth = 0_usize;
    for (offset, byte) in source.bytes().enumerate() {
        match byte {
            b'[' | b'{' if depth == MAX_OPEN_BRACKETS => return Err((offset, "recursion limit exceeded".into())),
            b'[' | b'{' => depth += 1,
            b']' | b'}' => depth = depth.saturating_sub(1),
            _ => {}
        }
    }
    // Each `- ` or `? ` at the start of a line opens a level, which the scanner holds in memory.
    let opens = |line: &str| {
        line.split_whitespace().take(MAX_OPEN_BRACKETS).take_while(|word| matches!(*word, "-" | "?" | ":")).count()
    };
    if let Some(line) = source.lines().find(|line| opens(line) == MAX_OPEN_BRACKETS) {
        return Err((source.find(line).unwrap_or(0), "recursion limit exceeded".into()));
    }
    builder
        .deserialize(serde_yaml::Deserializer::from_str(source))
        .map_err(|error| (error.location().map_or(0, |place| place.index()), error.to_string()))
}

fn parse_json(source: &str, builder: Builder) -> Result<Item, (usize, String)> {
    let mut parser = serde_json::Deserializer::from_str(source);
    builder.deserialize(&mut parser).and_then(|item| parser.end().map(|()| item)).map_err(|error| {
        let line_start: usize = source.split_inclusive('\n').take(error.line().saturating_sub(1)).map(str::len).sum();
        (line_start + error.column().saturating_sub(1), error.to_string())
    })
}

fn report_syntax(source: &str, offset: usize, message: &str, findings: &mut Findings) {
    let offset = source.floor_char_boundary(offset);
    let span = offset..offset;
    let message = message.split(" at line ").next().unwrap_or(message);
    if message.ends_with("recursion limit exceeded") {
        findings.error(&span, "the file is nested deeper than the limit of 128 levels").hint("flatten it");
        return;
    }
    if message.ends_with("repetition limit exceeded") {
        findings.error(&span, "the file's aliases expand past the limit").hint("use fewer aliases within anchors");
        return;
    }
    let line = source[source[..offset].rfind('\n').map_or(0, |end| end + 1)..].lines().next().unwrap_or("");
    let finding = findings.error(&span, format!("the file is not well formed: {message}"));
    if line.trim_start_matches(' ').starts_with('\t') {
        finding.hint("indent with spaces, not tabs");
    } else if source.lines().any(|line| line.starts_with("```")) {
        finding.hint("remove the ``` lines around it");
    } else if let Some(at) = source.find(":\u{a0}").or(source.find("\n\u{a0}").map(|at| at + 1)) {
        finding.hint(format!("line {} has a no-break space; type a plain one", source[..at].matches('\n').count() + 1));
    } else if line.contains("${") || line.matches(": ").count() > 1 {
        finding.hint("put quotes around a value that holds `: `, or that holds `${…}` inside `{ }` or `[ ]`");
    }
}

struct State<'a> {
    source: &'a str,
    format: Format,
    /// The latest position that the parser revealed.
    last: Span,
    budget: u64,
    findings: &'a mut Findings,
}

#[derive(Clone, Copy)]
struct Builder<'a, 'b>(&'a RefCell<State<'b>>);

impl Builder<'_, '_> {
    fn last(self) -> Span {
        self.0.borrow().last.clone()
    }

    fn item<E: de::Error>(self, span: Span, text_bytes: usize, value: Value) -> Result<Item, E> {
        let mut state = self.0.borrow_mut();
        let too_large = || E::custom("it expands past the size limit; repeat less through aliases");
        state.budget = state.budget.checked_sub((BYTES_PER_ITEM + text_bytes) as u64).ok_or_else(too_large)?;
        Ok(Item { span, value })
    }

    fn number<E: de::Error>(self, text: String) -> Result<Item, E> {
        self.item(self.last(), text.len(), Value::Number(text))
    }

    /// The way a float is spelt just after its key, so that `1.10` does not turn into `1.1`.
    fn spelling_of(self, number: f64) -> Option<String> {
        let mut state = self.0.borrow_mut();
        let (source, start) = (state.source, state.last.end);
        let nearby = &source[start..source.floor_char_boundary(start + 200)];
        let word = nearby
            .split(|c: char| c.is_whitespace() || ":,[]{}".contains(c))
            .find(|word| serde_json::from_str::<f64>(word).is_ok_and(|spelt| spelt == number))?;
        state.last = span_within(source, word)?;
        Some(word.to_owned())
    }
}

fn span_within(source: &str, part: &str) -> Option<Span> {
    let start = part.as_ptr().addr().checked_sub(source.as_ptr().addr())?;
    (start + part.len() <= source.len()).then(|| start..start + part.len())
}

impl<'de> DeserializeSeed<'de> for Builder<'_, '_> {
    type Value = Item;

    fn deserialize<D: Deserializer<'de>>(self, input: D) -> Result<Item, D::Error> {
        input.deserialize_any(self)
    }
}

/// Reads a key as text, whatever it looks like.
struct Key<'a, 'b>(Builder<'a, 'b>);

impl<'de> DeserializeSeed<'de> for Key<'_, '_> {
    type Value = Item;

    fn deserialize<D: Deserializer<'de>>(self, input: D) -> Result<Item, D::Error> {
        input.deserialize_str(self.0)
    }
}

impl<'de> Visitor<'de> for Builder<'_, '_> {
    type Value = Item;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("plain data (quote text that starts with `!`, or that is in `{ }` or `[ ]`)")
    }

    fn visit_unit<E: de::Error>(self) -> Result<Item, E> {
        self.item(self.last(), 0, Value::Null)
    }

    fn visit_none<E: de::Error>(self) -> Result<Item, E> {
        self.visit_unit()
    }

    fn visit_bool<E: de::Error>(self, flag: bool) -> Result<Item, E> {
        self.item(self.last(), 0, Value::Bool(flag))
    }

    fn visit_i64<E: de::Error>(self, number: i64) -> Result<Item, E> {
        self.number(number.to_string())
    }

    fn visit_u64<E: de::Error>(self, number: u64) -> Result<Item, E> {
        self.number(number.to_string())
    }

    fn visit_i128<E: de::Error>(self, number: i128) -> Result<Item, E> {
        self.number(number.to_string())
    }

    fn visit_u128<E: de::Error>(self, number: u128) -> Result<Item, E> {
        self.number(number.to_string())
    }

    fn visit_f64<E: de::Error>(self, number: f64) -> Result<Item, E> {
        if !number.is_finite() {
            return self.visit_str(&number.to_string());
        }
        self.number(self.spelling_of(number).unwrap_or_else(|| format!("{number:?}")))
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Item, E> {
        self.item(self.last(), text.len(), Value::Text(text.to_owned()))
    }

    fn visit_borrowed_str<E: de::Error>(self, text: &'de str) -> Result<Item, E> {
        let span = span_within(self.0.borrow().source, text);
        if let Some(span) = span {
            self.0.borrow_mut().last = span;
        }
        self.visit_str(text)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut elements: A) -> Result<Item, A::Error> {
        let span = self.last();
        let mut items = Vec::new();
        while let Some(item) = elements.next_element_seed(self)? {
            items.push(item);
        }
        items.shrink_to_fit();
        self.item(span, 0, Value::List(items))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Item, A::Error> {
        let span = self.last();
        let mut own = Map::new();
        let mut inherited = Map::new();
        while let Some(Item { span: key_span, value: Value::Text(key) }) = entries.next_key_seed(Key(self))? {
            let item = entries.next_value_seed(self)?;
            let mut state = self.0.borrow_mut();
            if key == "<<" && state.format == Format::Yaml {
                inherit(&mut inherited, item, state.findings);
            } else if own.contains_key(&key) {
                state.findings.error(&key_span, format!("`{key}` is given twice")).hint("remove or rename one of them");
            } else {
                own.insert(key, Entry { key_span, item });
            }
        }
        let map = if inherited.is_empty() { own } else { inherited.into_iter().chain(own).collect() };
        self.item(span, 0, Value::Map(Box::new(map)))
    }
}

/// Takes in the mappings behind a `<<`. The first to name a key wins.
fn inherit(inherited: &mut Map, item: Item, findings: &mut Findings) {
    match item.value {
        Value::Map(map) => map.into_iter().for_each(|(key, entry)| _ = inherited.entry(key).or_insert(entry)),
        Value::List(items) => items.into_iter().for_each(|item| inherit(inherited, item, findings)),
        _ => _ = findings.error(&item.span, "`<<` merges mappings only"),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::{any_json, seeded};

    fn tree(source: &str, format: Format) -> Result<Item, String> {
        let mut findings = Findings::default();
        let item = parse(source, format, 1 << 20, &mut findings);
        let problem = findings.diagnostics("f", source, |text| text.into()).pop();
        problem.map_or_else(|| Ok(item.unwrap()), |problem| Err(format!("{}: {}", problem.line, problem.message)))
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
