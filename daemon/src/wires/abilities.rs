//! What each family of models needs and takes, by its name and version.
//!
//! A row that is out of date costs one refused request: what a provider refuses is given up, and the call goes again.

use std::ops::Range;

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) struct Abilities {
    pub(crate) api: Api,
    pub(super) thinking: Thinking,
    /// The most tokens in a reply, for the wires that need a limit or would pick a low one.
    pub(super) max_output: Option<u64>,
    /// Whether Chat Completions takes its limit only as `max_completion_tokens`.
    pub(super) has_completion_limit: bool,
    /// Whether its prompts are cached only where they are marked.
    pub(crate) needs_cache_marks: bool,
    /// Whether Bedrock gives it only the text of a PDF, without pictures or scanned pages, unless citations are on.
    pub(super) sees_pdfs_only_with_citations: bool,
}

/// Which of OpenAI's two APIs serves a model.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Api {
    Either,
    ResponsesForToolsWithEffort,
    ResponsesForTools,
    ResponsesOnly,
}

/// How a model is told how hard to think.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Thinking {
    /// By a number of tokens, which cannot be under `least`.
    Budget { least: u64 },
    /// By a level, of which `lowest` is the lowest that it has.
    Level { lowest: &'static str },
    /// Claude's way from 4.6 on. `can_stop` is false for the models that always think.
    Adaptive { can_stop: bool },
    /// By the name of the effort.
    Effort,
    /// Amazon's way.
    Nova,
}

struct Row {
    /// The name has all of these words. The version follows the first.
    words: &'static [&'static str],
    /// Versions in hundredths, so that 4.6 is 406.
    versions: Range<u32>,
    abilities: Abilities,
}

/// A name without a version, such as `gemini-flash-latest`, fits only the rows that take every version.
const ANY: Range<u32> = 0..u32::MAX;
const LAST: u32 = u32::MAX - 1;

const UNKNOWN: Abilities = Abilities {
    api: Api::Either,
    thinking: Thinking::Budget { least: 0 },
    max_output: None,
    has_completion_limit: false,
    needs_cache_marks: false,
    sees_pdfs_only_with_citations: false,
};
const BUDGET: Thinking = UNKNOWN.thinking;
const ALWAYS_THINKS: Thinking = Thinking::Adaptive { can_stop: false };

/// The first row that fits counts.
#[rustfmt::skip]
const TABLE: &[Row] = &[
    row(&["gpt", "oss"], ANY, thinks(Thinking::Effort)),
    row(&["codex"], ANY, openai(Api::ResponsesOnly)),
    row(&["gpt", "pro"], ANY, openai(Api::ResponsesOnly)),
    row(&["gpt", "daybreak"], ANY, openai(Api::ResponsesOnly)),
    row(&["gpt", "healthcare"], ANY, openai(Api::ResponsesOnly)),
    row(&["gpt"], 506..LAST, openai(Api::ResponsesForTools)),
    row(&["gpt"], 504..506, openai(Api::ResponsesForToolsWithEffort)),
    row(&["gpt"], 500..504, openai(Api::Either)),
    row(&["o1", "pro"], ANY, openai(Api::ResponsesOnly)),
    row(&["o3", "pro"], ANY, openai(Api::ResponsesOnly)),
    row(&["o3", "research"], ANY, openai(Api::ResponsesOnly)),
    row(&["o4", "research"], ANY, openai(Api::ResponsesOnly)),
    row(&["o1"], ANY, openai(Api::Either)),
    row(&["o3"], ANY, openai(Api::Either)),
    row(&["o4"], ANY, openai(Api::Either)),

    row(&["claude"], 300..305, early_claude(4096)),
    row(&["claude"], 305..307, early_claude(8192)),
    row(&["claude", "opus"], 400..405, claude(BUDGET, 32_000)),
    row(&["claude"], 307..406, claude(BUDGET, 64_000)),
    row(&["claude", "sonnet"], 406..407, claude(Thinking::Adaptive { can_stop: true }, 64_000)),
    row(&["claude", "fable"], ANY, claude(ALWAYS_THINKS, 128_000)),
    row(&["claude", "mythos"], ANY, claude(ALWAYS_THINKS, 128_000)),
    row(&["claude", "opus"], 505..LAST, claude(ALWAYS_THINKS, 128_000)),
    row(&["claude", "sonnet"], 505..LAST, claude(ALWAYS_THINKS, 128_000)),
    row(&["claude"], 406..LAST, claude(Thinking::Adaptive { can_stop: true }, 128_000)),
    row(&["claude"], ANY, claude(BUDGET, 64_000)),

    row(&["gemini", "pro"], 100..300, thinks(Thinking::Budget { least: 128 })),
    row(&["gemini"], 100..300, thinks(BUDGET)),
    row(&["gemini", "flash"], 300..307, thinks(Thinking::Level { lowest: "minimal" })),
    row(&["gemini"], ANY, thinks(Thinking::Level { lowest: "low" })),

    row(&["nova"], 200..LAST, thinks(Thinking::Nova)),
];

const fn row(words: &'static [&'static str], versions: Range<u32>, abilities: Abilities) -> Row {
    Row { words, versions, abilities }
}

const fn openai(api: Api) -> Abilities {
    Abilities { api, thinking: Thinking::Effort, has_completion_limit: true, ..UNKNOWN }
}

const fn claude(thinking: Thinking, max_output: u64) -> Abilities {
    Abilities {
        thinking,
        max_output: Some(max_output),
        needs_cache_marks: true,
        sees_pdfs_only_with_citations: true,
        ..UNKNOWN
    }
}

const fn early_claude(max_output: u64) -> Abilities {
    Abilities { sees_pdfs_only_with_citations: false, ..claude(BUDGET, max_output) }
}

const fn thinks(thinking: Thinking) -> Abilities {
    Abilities { thinking, ..UNKNOWN }
}

impl Abilities {
    pub(crate) fn of(model: &str) -> Self {
        let name = model.to_ascii_lowercase();
        let words: Vec<_> = name.split(|character: char| !character.is_ascii_alphanumeric()).collect();
        TABLE.iter().find(|row| row.fits(&words)).map_or(UNKNOWN, |row| row.abilities)
    }
}

impl Row {
    fn fits(&self, words: &[&str]) -> bool {
        let Some(family) = words.iter().position(|word| *word == self.words[0]) else { return false };
        let has_words = self.words.iter().all(|word| words.contains(word));
        let has_version = version_in(&words[family + 1..]).is_some_and(|version| self.versions.contains(&version));
        has_words && (self.versions == ANY || has_version)
    }
}

/// Reads the `4-6` of `opus-4-6-20260205`, or the `5.6` of `5.6-luna`. A date is no version, and nor is `4o`.
fn version_in(words: &[&str]) -> Option<u32> {
    let start = words.iter().take(2).position(|word| number_of(word, 1).is_some())?;
    let major = number_of(words[start], 1)?;
    let minor = words.get(start + 1).and_then(|word| number_of(word, 2));
    Some(major * 100 + minor.unwrap_or(0))
}

fn number_of(word: &str, max_digits: usize) -> Option<u32> {
    if word.len() <= max_digits { word.parse().ok() } else { None }
}

/// The tokens of thinking that an effort stands for.
pub(super) fn budget_of(effort: &str) -> u64 {
    match effort {
        "none" => 0,
        "minimal" | "low" => 1024,
        "medium" => 8000,
        _ => 24_000,
    }
}

/// The nearest of `low`, `medium` and `high`.
pub(crate) fn plain_level(effort: &str) -> &str {
    match effort {
        "none" | "minimal" => "low",
        "xhigh" | "max" => "high",
        level => level,
    }
}
