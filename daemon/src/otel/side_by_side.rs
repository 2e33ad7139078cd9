//! Finds the calls that two instrumentors report in spans of which neither is under the other.
//!
//! Such spans overlap in time, and have the same reply or the same counts. A program may have thousands of calls in
//! flight, so the earlier ones are filed by those two things, and within that by the library that reported them.

use std::collections::{BTreeMap, HashMap, VecDeque};

use super::call::{Call, MAX_SCOPES, agree, inputs_agree};
use super::spans::Span;
use super::usage::cached;

/// How many calls of one library and with the same counts a call is compared with. This keeps the time linear.
const MAX_COMPARED: usize = 256;

#[derive(PartialEq, Eq, Hash)]
enum Key {
    Reply(String),
    Counts { input: u64, output: u64 },
}

/// The indexes of the calls that each library has reported, oldest first.
type ByScope<'a> = BTreeMap<&'a str, VecDeque<usize>>;

pub(super) fn merge_side_by_side<'a>(mut calls: Vec<Call<'a>>, spans: &'a [Span]) -> Vec<Call<'a>> {
    calls.sort_by_key(|call| call.position);
    let mut distinct: Vec<Call> = Vec::new();
    let mut filed: HashMap<Key, ByScope> = HashMap::new();
    for call in calls {
        let span = &spans[call.position];
        let keys = keys_of(&call);
        let found = keys.iter().find_map(|key| first_report_of(&call, filed.get_mut(key)?, &distinct, spans));
        for key in keys {
            filed.entry(key).or_default().entry(&span.scope).or_default().push_back(found.unwrap_or(distinct.len()));
        }
        if let Some(index) = found {
            // The span that starts later is nearer to the wire, so its counts are the ones to keep.
            let earlier = &mut distinct[index];
            let outer = std::mem::replace(earlier, Call { position: earlier.position, ..call });
            earlier.merge(outer);
        } else {
            distinct.push(call);
        }
    }
    distinct
}

/// The surest key comes first.
fn keys_of(call: &Call) -> Vec<Key> {
    let tokens = call.usage.tokens;
    let mut keys = Vec::from_iter(call.reply_id.clone().map(Key::Reply));
    if call.usage.has_tokens() {
        keys.push(Key::Counts { input: tokens.input, output: tokens.output });
    }
    if cached(tokens) > 0 {
        keys.push(Key::Counts { input: tokens.input.saturating_sub(cached(tokens)), output: tokens.output });
    }
    keys
}

/// The index of the earlier call that is the same as this one.
fn first_report_of(call: &Call, candidates: &mut ByScope, earlier: &[Call], spans: &[Span]) -> Option<usize> {
    let span = &spans[call.position];
    let end_of = |index: usize| spans[earlier[index].position].end;
    let is_open = |index: usize| span.start < end_of(index);
    for (scope, indexes) in candidates.iter_mut().take(MAX_SCOPES) {
        if call.scopes.contains(scope) {
            continue;
        }
        while indexes.front().is_some_and(|&index| !is_open(index)) {
            indexes.pop_front();
        }
        let places = 0..indexes.len().min(MAX_COMPARED);
        let matches = places.filter(|&place| is_open(indexes[place]) && are_one_call(&earlier[indexes[place]], call));
        // Of calls that are alike, it is the one that ends soonest after this one. That leaves the longer for the rest.
        let closest = matches.min_by_key(|&place| (end_of(indexes[place]) < span.end, end_of(indexes[place])));
        // A third library may yet report it, so a call stays filed, behind those that have no second report.
        if let Some(place) = closest {
            let index = indexes.remove(place)?;
            indexes.push_back(index);
            return Some(index);
        }
    }
    None
}

fn are_one_call(earlier: &Call, later: &Call) -> bool {
    let (tokens, later_tokens) = (earlier.usage.tokens, later.usage.tokens);
    if !earlier.is_of_same_model_by_other_library(later) || earlier.has_other_reply_than(later) {
        return false;
    }
    // Some servers give every reply the same id, so the inputs must agree too.
    agree(tokens, later_tokens) || (earlier.has_same_reply_as(later) && inputs_agree(tokens, later_tokens))
}
