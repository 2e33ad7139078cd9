//! Counts each call to a model once, however many spans report it.
//!
//! Usage is repeated in three ways. An agent's span gives the total of the calls under it. Two instrumentors, such as a
//! framework's and an SDK's, put one's span of a call inside the other's. Or they put the two side by side, if the
//! outer one does not pass its context on. The first two are found here, on a walk up the tree, and the third in
//! `side_by_side.rs`.
//!
//! The calls that a tool makes are its own: a span above the tool is not taken to repeat them, unless its numbers do.

use super::call::{Call, agree, inputs_agree};
use super::conventions::Kind;
use super::side_by_side::merge_side_by_side;
use super::spans::Span;
use super::tree::Tree;
use crate::providers::Tokens;

/// The calls at or under a span.
#[derive(Clone, Copy, Default)]
struct Subtotal {
    count: usize,
    /// The index of one of them.
    any_call: usize,
    input: u64,
    output: u64,
    /// Whether any of them is reached without passing a tool's span.
    has_direct_call: bool,
    /// The same for the spans of models, whether or not they report usage.
    has_direct_model: bool,
}

/// A call whose usage no span reports is among them, since its cost is unknown, which is not the same as free.
pub(super) fn calls_in(tree: &Tree) -> Vec<Call<'_>> {
    let top_down = tree.top_down();
    let kinds: Vec<_> = tree.spans.iter().map(Span::kind).collect();
    let mut calls: Vec<Call> = Vec::new();
    let mut unreported = Vec::new();
    let mut subtotals = vec![Subtotal::default(); tree.spans.len()];
    for &position in top_down.iter().rev() {
        let (span, kind) = (&tree.spans[position], kinds[position]);
        let mut below = subtotals[position];
        let call = Call::of(span, position);
        let is_total_of_earlier_run = span.has_calls_in_earlier_run && kind != Kind::Model;
        if call.usage.is_known() && !is_total_of_earlier_run {
            add_unless_repeated(call, kind, &mut below, &mut calls);
        } else if kind == Kind::Model && !below.has_direct_model && !below.has_direct_call && span.failure().is_none() {
            unreported.push(call);
        }
        if let Some(parent) = tree.parents[position] {
            subtotals[parent].add_child(below, kind);
        }
    }

    let is_covered = covered_by_ancestor(tree, &top_down, &kinds, &calls);
    let mut calls = merge_side_by_side(calls, &tree.spans);
    calls.extend(unreported.into_iter().filter(|call| !is_covered[call.position]));
    calls
}

fn add_unless_repeated<'a>(call: Call<'a>, kind: Kind, below: &mut Subtotal, calls: &mut Vec<Call<'a>>) {
    let tokens = call.usage.tokens;
    if below.count == 1 && below.has_direct_call {
        let inner = &mut calls[below.any_call];
        if wraps(&call, kind, inner) {
            if kind == Kind::Model {
                inner.position = call.position;
            }
            inner.merge(call);
            return;
        }
    }
    let sum = Tokens { input: below.input, output: below.output, cache_read: 0, cache_write: 0 };
    let is_the_sum = below.count > 0 && (agree(tokens, sum) || !call.usage.has_tokens());
    let is_total = match kind {
        // With one call below, that has just been found to be another call.
        Kind::Model => below.has_direct_call && is_the_sum && below.count > 1,
        Kind::Tool | Kind::Other => below.has_direct_call || is_the_sum,
    };
    if is_total {
        return;
    }
    below.count += 1;
    below.any_call = calls.len();
    below.input += tokens.input;
    below.output += tokens.output;
    below.has_direct_call = true;
    calls.push(call);
}

/// Whether a span tells of the one call that is under it.
fn wraps(outer: &Call, kind: Kind, inner: &Call) -> bool {
    // A stream's span may stay current while the program makes another call.
    if outer.has_other_reply_than(inner) {
        return false;
    }
    // Instrumentors count a stream's output in different ways, so the input decides. Some estimate that too.
    !outer.usage.has_tokens()
        || !inner.usage.has_tokens()
        || inputs_agree(outer.usage.tokens, inner.usage.tokens)
        || (kind == Kind::Model && outer.is_of_same_model_by_other_library(inner))
}

/// For each span, whether a span above it is billed for its work.
fn covered_by_ancestor(tree: &Tree, top_down: &[usize], kinds: &[Kind], calls: &[Call]) -> Vec<bool> {
    let mut is_covered = vec![false; tree.spans.len()];
    for call in calls {
        is_covered[call.position] = true;
    }
    for &position in top_down {
        if let Some(parent) = tree.parents[position]
            && is_covered[parent]
            && kinds[position] != Kind::Tool
        {
            is_covered[position] = true;
        }
    }
    is_covered
}

impl Subtotal {
    fn add_child(&mut self, child: Self, kind: Kind) {
        if child.count > 0 {
            self.any_call = child.any_call;
        }
        self.count += child.count;
        self.input += child.input;
        self.output += child.output;
        if kind != Kind::Tool {
            self.has_direct_call |= child.has_direct_call;
            self.has_direct_model |= child.has_direct_model || kind == Kind::Model;
        }
    }
}
