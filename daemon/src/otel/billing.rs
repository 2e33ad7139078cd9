//! Counts each call to a model once, however many spans report it.
//!
//! Usage is repeated in three ways. An agent's span gives the total of the calls under it. Two instrumentors, such as a
//! framework's and an SDK's, put one's span of a call inside the other's. Or they put the two side by side, if the
//! outer one does not pass its context on. The first two are found on a walk up the tree, and the third by time.
//!
//! The calls that a tool makes are its own: a span above the tool is not taken to repeat them, unless its numbers do.

use super::conventions::Kind;
use super::spans::Span;
use super::tree::Tree;
use super::usage::{Usage, cached};
use crate::providers::Tokens;

/// How many of the calls that started before it a call is compared with. This keeps the time linear.
const MAX_COMPARED: usize = 256;
/// A call has a few instrumentors at most.
const MAX_SCOPES: usize = 8;

/// One call to a model.
pub(super) struct Call<'a> {
    /// The position of the span that is billed for it: the outermost of a model, which mostly has the prompt too.
    pub(super) position: usize,
    pub(super) usage: Usage,
    /// The libraries that have reported it.
    scopes: Vec<&'a str>,
}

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
        let call = Call { position, usage: Usage::of(span), scopes: vec![&span.scope] };
        if call.usage.is_known() {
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
        // Instrumentors count a stream's output in different ways, so the input decides.
        if !call.usage.has_tokens() || !inner.usage.has_tokens() || inputs_agree(tokens, inner.usage.tokens) {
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
        Kind::Model => below.has_direct_call && is_the_sum,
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

fn agree(a: Tokens, b: Tokens) -> bool {
    a.output == b.output && inputs_agree(a, b)
}

/// One of the two may have left the cached tokens out.
fn inputs_agree(a: Tokens, b: Tokens) -> bool {
    a.input == b.input || a.input == b.input + cached(a) || b.input == a.input + cached(b)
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

fn merge_side_by_side<'a>(mut calls: Vec<Call<'a>>, spans: &[Span]) -> Vec<Call<'a>> {
    calls.sort_by_key(|call| call.position);
    let mut distinct: Vec<Call> = Vec::new();
    for call in calls {
        match distinct.iter_mut().rev().take(MAX_COMPARED).find(|earlier| earlier.is_seen_again_in(&call, spans)) {
            // The span that starts later is nearer to the wire, so its counts are the ones to keep.
            Some(earlier) => {
                let outer = std::mem::replace(earlier, Call { position: earlier.position, ..call });
                earlier.merge(outer);
            }
            None => distinct.push(call),
        }
    }
    distinct
}

impl Call<'_> {
    fn merge(&mut self, outer: Self) {
        self.usage.complete_with(outer.usage);
        self.scopes.extend(outer.scopes);
        self.scopes.truncate(MAX_SCOPES);
    }

    /// Whether another library reports the same reply of the same model, at the same time. One library reports a call
    /// once, so two of its spans are two calls, however alike.
    fn is_seen_again_in(&self, later: &Self, spans: &[Span]) -> bool {
        let (span, later_span) = (&spans[self.position], &spans[later.position]);
        let is_alike = later_span.start < span.end
            && self.usage.has_tokens()
            && inputs_agree(self.usage.tokens, later.usage.tokens)
            && !self.scopes.iter().any(|scope| later.scopes.contains(scope))
            && self.usage.price_names.iter().any(|name| later.usage.price_names.contains(name));
        if !is_alike {
            return false;
        }
        // A framework may make up an id of its own, so ids that differ prove nothing.
        let id = span.text(|it| it.response_id);
        agree(self.usage.tokens, later.usage.tokens) || (id.is_some() && id == later_span.text(|it| it.response_id))
    }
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
