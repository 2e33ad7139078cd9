//! Typed reading. A reader reports what is wrong and returns `None`, so that one pass finds every problem.

use super::{Findings, Item, Map, Span, Value, nearest};

/// The share of letter pairs that two keys must have in common for one to be worth naming in place of the other.
const RELATED: f64 = 0.5;

pub(crate) trait Read {
    fn findings(&mut self) -> &mut Findings;

    /// Fills in the variables that this kind of file allows. `None` means that one is missing, and was reported.
    fn expand(&mut self, _item: &Item, text: &str) -> Option<String> {
        Some(text.to_owned())
    }

    fn expected<T>(&mut self, item: &Item, what: &str) -> Option<T> {
        let found = match &item.value {
            Value::Null => "nothing".to_owned(),
            Value::List(_) => "a list".to_owned(),
            Value::Map(_) => "a mapping".to_owned(),
            _ => format!("`{}`", crate::model::excerpt(item.as_written().unwrap_or_default(), 60)),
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
        parse(text.trim()).or_else(|| self.expected(&Item { span: item.span.clone(), value: Value::Text(text) }, what))
    }

    fn whole_number(&mut self, item: &Item, least: u32) -> Option<u32> {
        let fits = |number: &f64| number.fract() == 0.0 && (f64::from(least)..=f64::from(u32::MAX)).contains(number);
        let what = format!("a whole number, {least} or more");
        self.scalar(item, &what, |text| parse_number(text).filter(fits)).map(|number| number as u32)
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
        self.scalar(item, "true or false", |text| match text.to_lowercase().as_str() {
            "true" | "yes" | "on" | "1" => Some(true),
            "false" | "no" | "off" | "0" => Some(false),
            _ => None,
        })
    }

    /// An HTTP address, without its trailing slash.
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

    fn choice<T: Copy>(&mut self, item: &Item, choices: &[(&str, T)]) -> Option<T> {
        let names: Vec<_> = choices.iter().map(|(name, _)| format!("`{name}`")).collect();
        let pick = |text: &str| choices.iter().find(|(name, _)| name.eq_ignore_ascii_case(text)).map(|found| found.1);
        self.scalar(item, &names.join(" or "), pick)
    }

    /// A list, or one value standing for a list of one.
    fn list<'a>(&mut self, item: Option<&'a Item>) -> &'a [Item] {
        match item {
            None => &[],
            Some(Item { value: Value::List(items), .. }) => items,
            Some(item) => std::slice::from_ref(item),
        }
    }

    fn map<'a>(&mut self, item: &'a Item) -> Option<&'a Map> {
        item.as_map().or_else(|| self.expected(item, "a mapping"))
    }

    /// A mapping with fixed keys. An unknown key is an error when it looks like a typo, and otherwise a warning.
    fn fields<'a>(&mut self, item: &'a Item, known: &[&str]) -> Option<Fields<'a>> {
        for (key, span) in self.foreign_keys(item, known)? {
            let finding = self.findings().warning(span, format!("unknown key `{key}` is ignored"));
            let likeness = |name: &&str| strsim::sorensen_dice(key, name);
            let absent = known.iter().copied().filter(|name| item.get(name).is_none());
            if let Some(name) = absent.max_by(|a, b| likeness(a).total_cmp(&likeness(b)))
                && likeness(&name) >= RELATED
            {
                finding.hint(format!("the nearest valid key is `{name}`"));
            }
        }
        Some(Fields(item))
    }

    /// The same where an ignored key would be a check that is silently not made, so every unknown key is an error.
    fn exact_fields<'a>(&mut self, item: &'a Item, known: &[&str]) -> Option<Fields<'a>> {
        for (key, span) in self.foreign_keys(item, known)? {
            let hint = format!("the keys here are `{}`", known.join("`, `"));
            self.findings().error(span, format!("unknown key `{key}`")).hint(hint);
        }
        Some(Fields(item))
    }

    /// Reports the unknown keys that look like typos, and returns the others.
    fn foreign_keys<'a>(&mut self, item: &'a Item, known: &[&str]) -> Option<Vec<(&'a str, &'a Span)>> {
        let (map, mut foreign) = (self.map(item)?, Vec::new());
        // `x-` keys are the customary place for YAML anchors.
        for (key, entry) in map.iter().filter(|(key, _)| !known.contains(&key.as_str()) && !key.starts_with("x-")) {
            if let Some(name) = nearest(key, known.iter().copied().filter(|name| !map.contains_key(*name))) {
                let hint = format!("did you mean `{name}`?");
                self.findings().error(&entry.key_span, format!("unknown key `{key}`")).hint(hint);
            } else {
                foreign.push((key.as_str(), &entry.key_span));
            }
        }
        Some(foreign)
    }

    fn required<'a>(&mut self, fields: Fields<'a>, key: &str) -> Option<&'a Item> {
        let misspelt =
            || fields.0.as_map().is_some_and(|map| map.keys().any(|k| k != key && nearest(k, [key]).is_some()));
        let found = fields.get(key);
        if found.is_none() && !misspelt() {
            self.findings().error(&fields.0.span, format!("`{key}` is missing"));
        }
        found
    }
}

/// A mapping whose keys have been checked.
#[derive(Clone, Copy)]
pub(crate) struct Fields<'a>(&'a Item);

impl<'a> Fields<'a> {
    pub(crate) fn get(self, key: &str) -> Option<&'a Item> {
        self.0.get(key)
    }

    /// Where a key stands, if it has a value.
    pub(crate) fn key_span(self, key: &str) -> Option<&'a Span> {
        self.get(key).and(self.0.as_map()?.get(key)).map(|entry| &entry.key_span)
    }
}

/// For files without variables.
impl Read for Findings {
    fn findings(&mut self) -> &mut Findings {
        self
    }
}

fn parse_number(text: &str) -> Option<f64> {
    text.replace('_', "").parse().ok().filter(|number: &f64| number.is_finite())
}
