//! Tells whether usage that a framework reports is that of calls which the recorder has seen, and so has counted already.
//!
//! A framework may report each call, or the sum of several. So each served call adds its output tokens to a pool for its
//! model, and a report is covered for as long as the pool lasts.

use crate::wires::Reply;

#[derive(Default)]
pub(super) struct SeenUsage {
    pools: Vec<Pool>,
    /// Whether a call has gone to a model without a price.
    pub(super) lacks_a_price: bool,
    pub(super) has_embedded: bool,
}

struct Pool {
    /// The model as the program, Binex and the provider name it.
    names: Vec<String>,
    output_tokens: u64,
    unreported_calls: u64,
    /// Of those, the calls whose reply stated no usage. A framework may count their tokens by itself.
    uncounted_calls: u64,
}

impl SeenUsage {
    pub(super) fn add(&mut self, asked_for: &[&str], reply: &Reply) {
        let names = Vec::from_iter(asked_for.iter().chain([&&*reply.model]).map(|name| bare(name).to_owned()));
        let pool = match self.pools.iter().position(|pool| pool.names == names) {
            Some(position) => &mut self.pools[position],
            None => self.pools.push_mut(Pool { names, output_tokens: 0, unreported_calls: 0, uncounted_calls: 0 }),
        };
        pool.output_tokens += reply.usage.output;
        pool.unreported_calls += 1;
        pool.uncounted_calls += u64::from(reply.usage.output == 0);
    }

    /// Each seen call covers one report. Either argument is `None` if the report does not have it.
    pub(super) fn covers(&mut self, model: Option<&str>, output_tokens: Option<u64>) -> bool {
        let is_its = |pool: &&mut Pool| model.is_none_or(|model| pool.names.iter().any(|name| name == bare(model)));
        for pool in self.pools.iter_mut().filter(is_its).filter(|pool| pool.unreported_calls > 0) {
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
