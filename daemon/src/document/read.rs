//! Typed reading. A reader reports what is wrong and returns `None`, so that one pass finds every problem.

use indexmap::map::Slice;

use super::findings::Findings;
use super::spelling::{most_similar, nearest};
use super::tree::{Entry, Item, Map, Span, Value};
use crate::model::excerpt;

/// How much of a wrong value a message quotes.
const MAX_QUOTED_LENGTH: usize = 60;

pub(crate) trait Read {
    fn findings(&mut self) -> &mut Findings;

    /// Fills in the variables that this kind of file allows. `None` means that one is missing, and was reported.
    fn expand(&mut self, _item: &Item, text: &str) -> Option<String> {
        Some(text.to_owned())
    }

    /// Reports that the item is not what was expected. The result is always `None`, for the caller to return.
    fn expected<T>(&mut self, item: &Item, what: &str) -> Option<T> {
        let found = match &item.value {
            Value::Null => "nothing".to_owned(),
            Value::List(_) => "a list".to_owned(),
            Value::Map(_) => "a mapping".to_owned(),
            Value::Bool(_) | Value::Number(_) | Value::Text(_) => {
                format!("`{}`", excerpt(item.as_written().unwrap_or_default(), MAX_QUOTED_LENGTH))
            }
        };
        self.findings().error(&item.span, format!("expected {what}, found {found}"));
        None
    }

    fn text(&mut self, item: &Item) -> Option<String> {
        match item.as_written() {
            Some(text) => self.expand(item, text),
            None => self.expected(item, "text"),
        }
    }

    /// Reads a scalar through `parse`. Numbers may be text too, so that they can come from variables.
    fn scalar<T>(&mut self, item: &Item, what: &str, parse: impl FnOnce(&str) -> Option<T>) -> Option<T> {
        let Some(written) = item.as_written() else { return self.expected(item, what) };
        let text = self.expand(item, written)?;
        if let Some(value) = parse(text.trim()) {
            return Some(value);
        }
        let expanded = Item { span: item.span.clone(), value: Value::Text(text) };
        self.expected(&expanded, what)
    }

    fn whole_number(&mut self, item: &Item, least: u32) -> Option<u32> {
        self.scalar(item, &format!("a whole number, {least} or more"), |text| parse_whole_number(text, least))
    }

    fn number(&mut self, item: &Item) -> Option<f64> {
        self.scalar(item, "a number", parse_number)
    }

    fn positive_number(&mut self, item: &Item) -> Option<f64> {
        self.scalar(item, "a number above 0", |text| parse_number(text).filter(|&number| number > 0.0))
    }

    fn non_negative_number(&mut self, item: &Item) -> Option<f64> {
        self.scalar(item, "a number, 0 or more", |text| parse_number(text).filter(|&number| number >= 0.0))
    }

    fn flag(&mut self, item: &Item) -> Option<bool> {
        self.scalar(item, "true or false", parse_flag)
    }

    /// Checks that `url`, which was read from `item`, is an HTTP address. Returns it without its trailing slash.
    fn url(&mut self, item: &Item, url: &str) -> Option<String> {
        let url = url.trim().trim_end_matches('/');
        if reqwest::Url::parse(url).is_ok_and(|url| matches!(url.scheme(), "http" | "https") && url.has_host()) {
            return Some(url.to_owned());
        }
        self.findings()
            .error(&item.span, format!("`{url}` is not an HTTP address"))
            .hint("write it as http://host:port");
        None
    }

    /// Reads an HTTP address and keeps its trailing slash, which the server that receives a request may care about.
    fn exact_url(&mut self, item: &Item) -> Option<String> {
        let url = self.text(item)?;
        self.url(item, &url)?;
        Some(url.trim().to_owned())
    }

    /// The value of the choice that the item names, in any letter case.
    fn choice<T: Copy>(&mut self, item: &Item, choices: &[(&str, T)]) -> Option<T> {
        let names: Vec<_> = choices.iter().map(|(name, _)| format!("`{name}`")).collect();
        self.scalar(item, &names.join(" or "), |text| {
            let (_, value) = choices.iter().find(|(name, _)| name.eq_ignore_ascii_case(text))?;
            Some(*value)
        })
    }

    /// The items of an optional list. A single value stands for a list of one.
    fn list<'a>(&mut self, item: Option<&'a Item>) -> &'a [Item] {
        let Some(item) = item else { return &[] };
        if let Value::List(items) = &item.value { items } else { std::slice::from_ref(item) }
    }

    /// The texts of an optional list. An item that is no text is reported and left out.
    fn texts(&mut self, item: Option<&Item>) -> Vec<String> {
        self.list(item).iter().filter_map(|item| self.text(item)).collect()
    }

    fn map<'a>(&mut self, item: &'a Item) -> Option<&'a Map> {
        match item.as_map() {
            Some(map) => Some(map),
            None => self.expected(item, "a mapping"),
        }
    }

    /// The entries of an optional mapping. Any other value is reported, and has no entries.
    fn entries<'a>(&mut self, item: Option<&'a Item>) -> &'a Slice<String, Entry> {
        match item.and_then(|item| self.map(item)) {
            Some(map) => map.as_slice(),
            None => Slice::new(),
        }
    }

    /// A mapping with fixed keys. An unknown key is an error when it looks like a typo, and otherwise a warning.
    fn fields<'a>(&mut self, item: &'a Item, known: &[&str]) -> Option<Fields<'a>> {
        for (key, span) in self.foreign_keys(item, known)? {
            let finding = self.findings().warning(span, format!("unknown key `{key}` is ignored"));
            let unused_keys = known.iter().copied().filter(|name| item.get(name).is_none());
            if let Some(name) = most_similar(key, unused_keys) {
                finding.hint(format!("the nearest valid key is `{name}`"));
            }
        }
        Some(Fields(item))
    }

    /// Like `fields`, but every unknown key is an error. This is for mappings in which an ignored key would be a check
    /// that is silently not made.
    fn exact_fields<'a>(&mut self, item: &'a Item, known: &[&str]) -> Option<Fields<'a>> {
        for (key, span) in self.foreign_keys(item, known)? {
            let hint = format!("the keys here are `{}`", known.join("`, `"));
            self.findings().error(span, format!("unknown key `{key}`")).hint(hint);
        }
        Some(Fields(item))
    }

    /// Reports the unknown keys that look like typos, and returns the other unknown keys.
    fn foreign_keys<'a>(&mut self, item: &'a Item, known: &[&str]) -> Option<Vec<(&'a str, &'a Span)>> {
        let map = self.map(item)?;
        let mut foreign = Vec::new();
        for (key, entry) in map {
            // `x-` keys are the customary place for YAML anchors.
            if known.contains(&key.as_str()) || key.starts_with("x-") {
                continue;
            }
            let unused_keys = known.iter().copied().filter(|name| !map.contains_key(*name));
            if let Some(name) = nearest(key, unused_keys) {
                let hint = format!("did you mean `{name}`?");
                self.findings().error(&entry.key_span, format!("unknown key `{key}`")).hint(hint);
            } else {
                foreign.push((key.as_str(), &entry.key_span));
            }
        }
        Some(foreign)
    }

    /// A key that is only misspelt is not reported as missing, since the typo has been reported already.
    fn required<'a>(&mut self, fields: Fields<'a>, key: &str) -> Option<&'a Item> {
        let found = fields.get(key);
        if found.is_none() && !fields.has_typo_of(key) {
            self.findings().error(&fields.0.span, format!("`{key}` is missing"));
        }
        found
    }
}

/// The reader for files without variables.
impl Read for Findings {
    fn findings(&mut self) -> &mut Findings {
        self
    }
}

/// A mapping whose keys have been checked.
#[derive(Clone, Copy)]
pub(crate) struct Fields<'a>(&'a Item);

impl<'a> Fields<'a> {
    /// The value under a key, unless it is missing or null.
    pub(crate) fn get(self, key: &str) -> Option<&'a Item> {
        self.0.get(key)
    }

    /// Where a key stands, if it has a value.
    pub(crate) fn key_span(self, key: &str) -> Option<&'a Span> {
        let entry = self.0.as_map()?.get(key)?;
        if entry.item.is_null() { None } else { Some(&entry.key_span) }
    }

    fn has_typo_of(self, key: &str) -> bool {
        let Some(map) = self.0.as_map() else { return false };
        map.keys().any(|written| written != key && nearest(written, [key]).is_some())
    }
}

fn parse_number(text: &str) -> Option<f64> {
    text.replace('_', "").parse().ok().filter(|number: &f64| number.is_finite())
}

fn parse_whole_number(text: &str, least: u32) -> Option<u32> {
    let number = parse_number(text)?;
    let is_in_range = (f64::from(least)..=f64::from(u32::MAX)).contains(&number);
    if is_in_range && number.fract() == 0.0 { Some(number as u32) } else { None }
}

fn parse_flag(text: &str) -> Option<bool> {
    match text.to_lowercase().as_str() {
        "true" | "yes" | "on" | "1" => Some(true),
        "false" | "no" | "off" | "0" => Some(false),
        _ => None,
    }
}
