//! Node ids for spans, whose names may be any text and need not be distinct.

use std::collections::HashMap;
use std::sync::LazyLock;

use fancy_regex::Regex;

const MAX_ID_CHARS: usize = 64;

/// Makes distinct node ids from the names of spans: `llm_call`, `llm_call-2` and so on.
#[derive(Default)]
pub(super) struct NodeIds {
    /// Each id that is taken, with the last number that was tried after it.
    last_numbers: HashMap<String, usize>,
}

impl NodeIds {
    pub(super) fn new_id(&mut self, span_name: &str) -> String {
        let base = id_from_name(span_name);
        let mut id = base.clone();
        while self.last_numbers.contains_key(&id) {
            let number = self.last_numbers.entry(base.clone()).or_insert(1);
            *number += 1;
            id = format!("{base}-{number}");
        }
        self.last_numbers.insert(id.clone(), 1);
        id
    }
}

fn id_from_name(name: &str) -> String {
    // Unlike `char::is_alphanumeric`, `\w` takes the combining marks without which many scripts cannot be written.
    static WORD: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"[\w-]+").expect("a tested pattern"));
    let lowercase = name.to_lowercase();
    let words: Vec<_> = WORD.find_iter(&lowercase).flatten().map(|word| word.as_str()).collect();
    let id: String = words.join("_").trim_matches('_').chars().take(MAX_ID_CHARS).collect();
    if id.is_empty() { "span".to_owned() } else { id }
}
