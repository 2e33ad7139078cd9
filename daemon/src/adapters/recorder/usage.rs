//! Tells whether usage that a framework reports is that of calls which the recorder has seen, and so has counted already.
//!
//! A framework may report each call, or the sum of several. So each served call adds its output tokens to a pool for its
//! model, and a report is covered for as long as the pool lasts.

use super::session::Session;
use crate::model::{Caller, Cost, EntryId, Note, RecordedCall, ReplySource, Timestamp};
use crate::secrets::Hidden;
use crate::wires::Reply;

#[derive(Default)]
pub(super) struct SeenUsage {
    pools: Vec<Pool>,
    /// Whether a call has gone to a model without a price.
    pub(super) lacks_a_price: bool,
    has_embedded: bool,
}

struct Pool {
    /// The model as the program, Binex and the provider name it.
    names: Vec<String>,
    output_tokens: u64,
    unreported_calls: u64,
    /// Of those, the calls whose reply stated no usage. A framework may count their tokens by itself.
    uncounted_calls: u64,
}

impl Session {
    /// The program is getting this reply, live or played back.
    pub(super) fn note_served(&self, asked_for: &[&str], reply: Reply) {
        let names = Vec::from_iter(asked_for.iter().chain([&&*reply.model]).map(|name| bare(name).to_owned()));
        let mut state = self.state();
        let pools = &mut state.usage.pools;
        let pool = match pools.iter().position(|pool| pool.names == names) {
            Some(position) => &mut pools[position],
            None => pools.push_mut(Pool { names, output_tokens: 0, unreported_calls: 0, uncounted_calls: 0 }),
        };
        pool.output_tokens += reply.usage.output;
        pool.unreported_calls += 1;
        pool.uncounted_calls += u64::from(reply.usage.output == 0);
        state.last_text = reply.turn.text;
    }

    /// Counts usage that a framework reports, unless it is that of a recorded call. Returns whether it has counted it.
    pub(in crate::adapters) fn count_reported(&self, cost: Cost) -> bool {
        if self.has_seen(cost.model.as_deref(), cost.completion_tokens) {
            return false;
        }
        self.host.reporter.note(Note::Cost(cost.clone()));
        self.note_unseen(&cost.model.clone().unwrap_or_default(), Some(cost));
        true
    }

    /// Counts a cost that users' code states, unless its tokens are those of a recorded call that has a price.
    pub(in crate::adapters) fn count_declared(&self, cost: Cost) -> bool {
        let is_counted_already = cost.completion_tokens.is_some()
            && !self.state().usage.lacks_a_price
            && self.has_seen(cost.model.as_deref(), cost.completion_tokens);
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

    /// Each seen call covers one report. Either argument is `None` if the report does not have it.
    fn has_seen(&self, model: Option<&str>, output_tokens: Option<u64>) -> bool {
        let mut state = self.state();
        let is_its = |pool: &&mut Pool| model.is_none_or(|model| pool.names.iter().any(|name| name == bare(model)));
        for pool in state.usage.pools.iter_mut().filter(is_its).filter(|pool| pool.unreported_calls > 0) {
            match pool.output_tokens.checked_sub(output_tokens.unwrap_or(0)) {
                Some(left) => pool.output_tokens = left,
                None if pool.uncounted_calls > 0 => pool.uncounted_calls -= 1,
                None => continue,
            }
            pool.unreported_calls -= 1;
            return true;
        }
        false
    }
}

fn bare(model: &str) -> &str {
    model.rsplit('/').next().unwrap_or(model)
}
