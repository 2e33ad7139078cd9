//! One call to a model, and whether two spans tell of the same one.

use super::conventions::REPLY_ID_PREFIXES;
use super::spans::Span;
use super::usage::{Usage, cached};
use crate::providers::Tokens;

/// A call has a few instrumentors at most.
pub(super) const MAX_SCOPES: usize = 8;

pub(super) struct Call<'a> {
    /// The position of the span that is billed for it: the outermost of a model, which mostly has the prompt too.
    pub(super) position: usize,
    pub(super) usage: Usage,
    pub(super) reply_id: Option<String>,
    /// The libraries that have reported it.
    pub(super) scopes: Vec<&'a str>,
}

impl<'a> Call<'a> {
    pub(super) fn of(span: &'a Span, position: usize) -> Self {
        Self { position, usage: Usage::of(span), reply_id: span.text(|it| it.response_id), scopes: vec![&span.scope] }
    }

    pub(super) fn merge(&mut self, outer: Self) {
        self.usage.complete_with(outer.usage);
        self.reply_id = self.reply_id.take().or(outer.reply_id);
        self.scopes.extend(outer.scopes);
        self.scopes.truncate(MAX_SCOPES);
    }

    /// Whether the provider gave the two replies ids of their own.
    pub(super) fn has_other_reply_than(&self, other: &Self) -> bool {
        let (Some(id), Some(other_id)) = (&self.reply_id, &other.reply_id) else { return false };
        // A library may add to an id.
        let differ = !id.starts_with(other_id) && !other_id.starts_with(id);
        differ && REPLY_ID_PREFIXES.iter().any(|start| id.starts_with(start) && other_id.starts_with(start))
    }

    pub(super) fn has_same_reply_as(&self, other: &Self) -> bool {
        self.reply_id.is_some() && self.reply_id == other.reply_id
    }

    /// One library reports a call once, so two of its spans are two calls, however alike.
    pub(super) fn is_of_same_model_by_other_library(&self, other: &Self) -> bool {
        !self.scopes.iter().any(|scope| other.scopes.contains(scope))
            && self.usage.price_names.iter().any(|name| other.usage.price_names.contains(name))
    }
}

pub(super) fn agree(a: Tokens, b: Tokens) -> bool {
    a.output == b.output && inputs_agree(a, b)
}

/// One of the two may have left the cached tokens out.
pub(super) fn inputs_agree(a: Tokens, b: Tokens) -> bool {
    a.input == b.input || a.input == b.input + cached(a) || b.input == a.input + cached(b)
}
