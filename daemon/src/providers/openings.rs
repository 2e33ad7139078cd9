//! Remembers how recent prompts began, to tell which are worth caching.
//!
//! Anthropic charges a quarter more for what it caches, and a tenth for what it reads back. So only an opening that
//! repeats is marked. A node knows that of its own rounds and items, and this knows it across nodes and runs.

use std::collections::HashMap;
use std::sync::Mutex;
use std::time::Duration;

use tokio::time::Instant;

use crate::wires::{Message, Part, Repeated, Request};

/// How long Anthropic keeps a prompt.
const CACHE_LIFE: Duration = Duration::from_secs(300);
const MAX_REMEMBERED: usize = 10_000;

#[derive(Default)]
pub(super) struct Openings(Mutex<HashMap<blake3::Hash, Instant>>);

impl Openings {
    /// How much of the request's opening was sent to this model a short while ago. It then counts as sent now.
    pub(super) fn repeated_in(&self, model: &str, request: &Request) -> Repeated {
        let mut hasher = blake3::Hasher::new();
        hasher.update(model.as_bytes());
        for tool in &request.tools {
            hasher.update(tool.name.as_bytes()).update(tool.description.as_bytes());
        }
        hasher.update(request.system_prompt().unwrap_or_default().as_bytes());
        let system = hasher.finalize();
        hasher.update(b"\0").update(first_part_of(request).as_bytes());
        let first_part = hasher.finalize();

        let now = Instant::now();
        let mut sent = crate::lock(&self.0);
        if sent.len() >= MAX_REMEMBERED {
            sent.clear();
        }
        let mut repeated = Repeated::Nothing;
        for (hash, extent) in [(system, Repeated::System), (first_part, Repeated::FirstPart)] {
            if sent.insert(hash, now).is_some_and(|before| now - before < CACHE_LIFE) {
                repeated = extent;
            }
        }
        repeated
    }
}

fn first_part_of(request: &Request) -> &str {
    for message in &request.messages {
        if let Message::User(parts) = message
            && let Some(Part::Text(text)) = parts.first()
        {
            return text;
        }
    }
    ""
}
