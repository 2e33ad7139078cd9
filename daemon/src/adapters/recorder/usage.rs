//! Counts the usage that frameworks and users' code report, beside that of recorded calls.

use super::session::Session;
use crate::model::{Caller, Cost, EntryId, Note, RecordedCall, ReplySource, Timestamp};
use crate::secrets::Hidden;
use crate::wires::Reply;

impl Session {
    /// The program is getting this reply, live or played back.
    pub(super) fn note_served(&self, asked_for: &[&str], reply: Reply) {
        let mut state = self.state();
        state.usage.add(asked_for, &reply);
        state.last_text = reply.turn.text;
    }

    /// Counts usage that a framework reports, unless it is that of a recorded call. Returns whether it has counted it.
    pub(in crate::adapters) fn count_reported(&self, cost: Cost) -> bool {
        if self.state().usage.covers(cost.model.as_deref(), cost.completion_tokens) {
            return false;
        }
        self.host.reporter.note(Note::Cost(cost.clone()));
        self.note_unseen(&cost.model.clone().unwrap_or_default(), Some(cost));
        true
    }

    /// Counts a cost that users' code states, unless its tokens are those of a recorded call that has a price.
    pub(in crate::adapters) fn count_declared(&self, cost: Cost) -> bool {
        let is_counted_already = {
            let seen = &mut self.state().usage;
            cost.completion_tokens.is_some()
                && !seen.lacks_a_price
                && seen.covers(cost.model.as_deref(), cost.completion_tokens)
        };
        if !is_counted_already {
            self.host.reporter.note(Note::Cost(cost));
        }
        !is_counted_already
    }

    /// Embeddings are not recorded. The first is listed, which shows that the node's code cannot run offline.
    pub(super) fn note_embedding(&self) {
        if !std::mem::replace(&mut self.state().usage.has_embedded, true) {
            self.note_unseen("embeddings", None);
        }
    }

    fn note_unseen(&self, model: &str, cost: Option<Cost>) {
        self.host.reporter.note(Note::Call(Box::new(RecordedCall {
            id: EntryId::random(),
            caller: Caller::Unseen,
            model: self.host.hide(model),
            started_at: Timestamp::now(),
            latency_ms: 0,
            source: ReplySource::Provider,
            cost: cost.map(|cost| cost.hidden(&self.host.resources.secrets)),
            exchange: None,
            stop_reason: Hidden::default(),
            error: None,
        })));
    }
}
