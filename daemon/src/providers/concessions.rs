//! What has been given up so that a model takes a request.
//!
//! No list of what each model accepts stays current, and servers of the user's own are in none. So a request has all that
//! the node asks for. If the refusal names a part of it as unsupported, the call goes again without that part, and so do
//! the later calls of the conversation. Each such change is told to the author.

use serde_json::Value;

use super::refusal::Refusal;
use crate::model::FailureKind;
use crate::wires::{Extra, Settings, Wire, plain_level};

/// How providers say that they do not take something.
const UNSUPPORTED: &[&str] = &[
    "unsupported",
    "not support",
    "n't support",
    "only support",
    "deprecated",
    "cannot both",
    "may only be",
    "not enabled",
    "not permitted",
    "not allow",
    "unrecognized",
    "unknown",
    "extraneous",
    // Claude cannot begin to think in the middle of a conversation that another model began.
    "expected `thinking`",
];

/// How errors speak of the files in a request.
const FILE_WORDS: &[&str] = &[
    "image",
    "images",
    "image_url",
    "input_image",
    "vision",
    "multimodal",
    "document",
    "audio",
    "input_audio",
    "file",
];

/// The settings that a call can do without, in the order in which they are given up, each with its names in errors.
const OPTIONAL_SETTINGS: &[(&str, &[&str])] = &[
    ("top_p", &["top_p", "topp"]),
    ("top_k", &["top_k", "topk"]),
    ("temperature", &["temperature"]),
    ("frequency_penalty", &["frequency_penalty", "frequencypenalty", "penalty"]),
    ("presence_penalty", &["presence_penalty", "presencepenalty", "penalty"]),
    ("stop", &["stop", "stop_sequences", "stopsequences"]),
    ("seed", &["seed", "random_seed"]),
    (
        "reasoning_effort",
        &[
            "reasoning_effort",
            "reasoningeffort",
            "effort",
            "thinking",
            "thinking_level",
            "thinking_budget",
            "thinkingconfig",
        ],
    ),
];

#[derive(Default)]
pub(crate) struct Concessions {
    /// Set once the other of OpenAI's two APIs has been turned to.
    pub(super) wire: Option<Wire>,
    pub(super) extras: Vec<Extra>,
    pub(super) default_limit: Option<u64>,
    settings: Vec<&'static str>,
    renames_token_limit: bool,
    /// Whether the effort is sent as the nearest of `low`, `medium` and `high`.
    has_plain_effort: bool,
    /// What the author has been told, so that each round of a conversation does not tell it again.
    told: Vec<String>,
}

/// What a refused request had.
pub(super) struct Sent<'a> {
    pub(super) wire: Wire,
    /// Whether the model may be asked through either of OpenAI's two APIs.
    pub(super) may_change_api: bool,
    pub(super) settings: &'a Settings,
    pub(super) extras: &'a [Extra],
}

impl Concessions {
    /// The settings that are still to be sent.
    pub(super) fn remaining(&self, asked: &Settings) -> Settings {
        let mut settings = asked.clone();
        settings.retain(|name, _| !self.settings.contains(&name.as_str()));
        if self.renames_token_limit
            && let Some(limit) = settings.shift_remove("max_tokens")
        {
            settings.insert("max_completion_tokens".into(), limit);
        }
        if self.has_plain_effort
            && let Some(Value::String(effort)) = settings.get_mut("reasoning_effort")
        {
            *effort = plain_level(effort).to_owned();
        }
        settings
    }

    /// Whether the author has yet to be told this. It then counts as told.
    pub(super) fn is_news(&mut self, notice: &String) -> bool {
        let is_news = !self.told.contains(notice);
        if is_news {
            self.told.push(notice.clone());
        }
        is_news
    }

    /// Gives up what the refusal names. Returns what was changed.
    pub(super) fn concede(&mut self, refusal: &Refusal, sent: &Sent) -> Option<String> {
        if let Some(wire) = self.other_api(refusal, sent) {
            self.wire = Some(wire);
            return Some(format!("asking again through {}", wire.name()));
        }
        let words = refusal.words.as_str();
        // Servers of the user's own report a bad request as a fault of theirs, and Bedrock one about caching as a 403.
        let may_be_about_request = matches!(refusal.failure.kind, FailureKind::Rejected | FailureKind::Server)
            || (refusal.status.is_some() && words.contains("prompt caching"));
        if !may_be_about_request {
            return None;
        }
        for &extra in sent.extras {
            if let Some(change) = self.concede_extra(extra, refusal) {
                return Some(change);
            }
        }
        if refusal.failure.kind != FailureKind::Rejected || !contains_any(words, UNSUPPORTED) {
            return None;
        }
        if words.contains("max_completion_tokens") && sent.settings.contains_key("max_tokens") {
            self.renames_token_limit = true;
            return Some("sending `max_completion_tokens` instead".into());
        }
        let (name, _) = OPTIONAL_SETTINGS
            .iter()
            .find(|(name, names)| sent.settings.contains_key(*name) && has_any(words, names))?;
        if *name == "reasoning_effort"
            && let Some(effort) = sent.settings[*name].as_str()
            && plain_level(effort) != effort
            && has_any(words, &[effort])
        {
            self.has_plain_effort = true;
            return Some(format!("asking again with `reasoning_effort: {}`", plain_level(effort)));
        }
        self.settings.push(name);
        Some(format!("asking again without `{name}`"))
    }

    /// A deployment's name says nothing of its model, and a proxy may have only Chat Completions.
    fn other_api(&self, refusal: &Refusal, sent: &Sent) -> Option<Wire> {
        if !sent.may_change_api || self.wire.is_some() {
            return None;
        }
        let names_responses = contains_any(&refusal.words, &["v1/responses", "responses api", "operationnotsupported"]);
        let has_no_such_path =
            matches!(refusal.status, Some(404 | 405 | 501)) && !refusal.words.contains("model_not_found");
        if sent.wire == Wire::Chat && names_responses {
            Some(Wire::Responses)
        } else if sent.wire == Wire::Responses && has_no_such_path {
            Some(Wire::Chat)
        } else {
            None
        }
    }

    fn concede_extra(&mut self, extra: Extra, refusal: &Refusal) -> Option<String> {
        let words = refusal.words.as_str();
        let is_rejection = refusal.failure.kind == FailureKind::Rejected;
        let (is_named, what) = match extra {
            // The schema is given up at the least sign, since it is in the prompt as well.
            Extra::Schema => (
                words.contains("response_format")
                    || is_rejection && contains_any(words, &["schema", "format", "json mode"]),
                "`response_format`",
            ),
            Extra::StreamedUsage => (words.contains("stream_options"), "`stream_options`"),
            Extra::CacheMarks => {
                (contains_any(words, &["cache_control", "cachepoint", "prompt caching"]), "prompt caching")
            }
            Extra::NativeTurns => (is_rejection && is_about_earlier_turns(words), "its earlier reasoning"),
            Extra::EncryptedReasoning => (is_rejection && words.contains("encrypted"), "encrypted reasoning"),
            // A passing fault of the server's may name a file too, in its traceback.
            Extra::ToolFiles => (
                (is_rejection || contains_any(words, &["not support", "unsupported"]))
                    && (has_any(words, FILE_WORDS) || words.contains("role 'user'")),
                "the files that its tools gave",
            ),
            Extra::DefaultLimit(sent) => return self.lower_default_limit(sent, words),
        };
        if !is_named {
            return None;
        }
        self.extras.push(extra);
        Some(format!("asking again without {what}"))
    }

    /// A refusal of too high a limit has the model's own maximum in it.
    fn lower_default_limit(&mut self, sent: u64, words: &str) -> Option<String> {
        if self.default_limit.is_some() || !contains_any(words, &["max_tokens", "maxtokens", "maximum tokens"]) {
            return None;
        }
        let numbers = tokens_of(words).filter_map(|token| token.parse::<u64>().ok());
        let maximum = numbers.filter(|number| (1024..sent).contains(number)).max()?;
        self.default_limit = Some(maximum);
        Some(format!("asking again with a limit of {maximum} tokens"))
    }
}

fn is_about_earlier_turns(words: &str) -> bool {
    let members = ["reasoning_content", "reasoning_details", "'reasoning'", "assistant.reasoning", "extra_content"];
    let is_refused_member = contains_any(words, &members) || words.contains("role:assistant");
    // Another model of the same provider cannot read these.
    let is_foreign =
        contains_any(words, &["invalid_encrypted_content", "invalid `signature`", "corrupted thought signature"]);
    is_foreign || (is_refused_member && contains_any(words, UNSUPPORTED))
}

fn tokens_of(words: &str) -> impl Iterator<Item = &str> {
    words.split(|character: char| !character.is_ascii_alphanumeric() && character != '_')
}

/// Whether one of `names` is there as a whole word.
fn has_any(words: &str, names: &[&str]) -> bool {
    tokens_of(words).any(|token| names.contains(&token))
}

fn contains_any(words: &str, phrases: &[&str]) -> bool {
    phrases.iter().any(|phrase| words.contains(phrase))
}
