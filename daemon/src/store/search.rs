//! Finds the runs that may hold a text, by reading the whole log on all cores.
//!
//! No index of words is kept, so a step pays nothing for search. Content is looked through as it is stored: only its own
//! bytes are read, and a hit in a base is passed on to each content that copies that part of it.

use std::collections::{HashMap, HashSet};
use std::ops::Range;
use std::sync::Mutex;

use regex::bytes::Regex;

use super::content::{MARGIN, Stretch, stretches_of};
use super::error::{Result, StoreError};
use super::handle::Store;
use super::log::{ContentHead, CopiedPart, EventsHead, Found, Kind, Record, scan, split_body};
use super::sweep::contents_named_in;
use crate::model::{ContentId, Event, RunId, RunSetup};

const MAX_THREADS: usize = 8;

/// A text to find.
pub(crate) trait Sought: Sync {
    /// Matches some part of the text as it is stored in JSON, of at most [`Store::LONGEST_PART`] bytes.
    fn stored_part(&self) -> &Regex;

    /// Whether the text is in the event itself. Content that it only names does not count.
    fn is_in_event(&self, event: &Event) -> bool;

    fn is_in_setup(&self, setup: &RunSetup) -> bool;
}

/// What one thread has found.
#[derive(Default)]
struct Findings {
    runs: HashSet<RunId>,
    /// From the first hit in a content to the last.
    hits: HashMap<ContentId, Range<usize>>,
    copies: Vec<(ContentId, CopiedPart)>,
    named: Vec<(RunId, ContentId)>,
}

impl Store {
    pub(crate) const LONGEST_PART: usize = MARGIN;

    /// Every run that holds the text, and few others. This blocks.
    pub(crate) fn runs_that_may_hold(&self, sought: &dyn Sought) -> Result<HashSet<RunId>> {
        let numbers = Mutex::new(self.records.segments.numbers()?.into_iter());
        let thread_count = std::thread::available_parallelism().map_or(1, usize::from).min(MAX_THREADS);
        let mut all = Findings::default();
        std::thread::scope(|scope| {
            let next_segment = || crate::lock(&numbers).next();
            let search = move || self.search_segments(std::iter::from_fn(next_segment), sought);
            for thread in Vec::from_iter((0..thread_count).map(|_| scope.spawn(search))) {
                all.add(thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?);
            }
            Ok::<_, StoreError>(())
        })?;
        all.pass_hits_to_copies();
        for (run, content) in &all.named {
            if all.hits.contains_key(content) {
                all.runs.insert(*run);
            }
        }
        Ok(all.runs)
    }

    fn search_segments(&self, numbers: impl Iterator<Item = u32>, sought: &dyn Sought) -> Result<Findings> {
        let mut findings = Findings::default();
        // Threads that share a pattern wait for each other.
        let pattern = sought.stored_part().clone();
        let mut buffer = Vec::new();
        for number in numbers {
            self.records.segments.read_whole(number, &mut buffer)?;
            for found in scan(&buffer) {
                if let Found::Record(record) = found {
                    findings.search(record, &pattern, sought)?;
                }
            }
        }
        Ok(findings)
    }
}

impl Findings {
    fn search(&mut self, record: Record, pattern: &Regex, sought: &dyn Sought) -> Result<()> {
        if record.kind == Kind::Content {
            let (head, own) = split_body::<ContentHead>(record)?;
            self.search_content(&head, own, pattern);
            return Ok(());
        }
        let Some(run) = record.owner() else { return Ok(()) };
        let mut is_found = false;
        if record.kind == Kind::Events {
            let (_, lines) = split_body::<EventsHead>(record)?;
            self.named.extend(contents_named_in(lines).map(|content| (run, content)));
            is_found = pattern.is_match(lines) && !self.runs.contains(&run) && is_in_a_line(lines, pattern, sought);
        } else if record.kind == Kind::Setup && pattern.is_match(record.body()) {
            is_found = serde_json::from_slice(record.body()).is_ok_and(|setup| sought.is_in_setup(&setup));
        }
        if is_found {
            self.runs.insert(run);
        }
        Ok(())
    }

    fn search_content(&mut self, head: &ContentHead, own: &[u8], pattern: &Regex) {
        self.copies.extend(head.copies.iter().map(|&copy| (head.id, copy)));
        for stretch in stretches_of(head) {
            if let Stretch::Own { at, length, at_in_record } = stretch {
                let mut hits = pattern.find_iter(&own[at_in_record..][..length]);
                if let Some(first) = hits.next() {
                    // A later hit may overlap the last one that is reported.
                    let end = hits.last().unwrap_or(first).end() + MARGIN;
                    self.widen(head.id, at + first.start()..at + end);
                }
            }
        }
    }

    /// Returns whether that has changed anything.
    fn widen(&mut self, content: ContentId, hit: Range<usize>) -> bool {
        let before = self.hits.get(&content).cloned();
        let after = before.clone().map_or(hit.clone(), |old| old.start.min(hit.start)..old.end.max(hit.end));
        self.hits.insert(content, after.clone());
        before != Some(after)
    }

    fn add(&mut self, other: Self) {
        self.runs.extend(other.runs);
        self.copies.extend(other.copies);
        self.named.extend(other.named);
        for (content, hit) in other.hits {
            self.widen(content, hit);
        }
    }

    fn pass_hits_to_copies(&mut self) {
        if self.hits.is_empty() {
            return;
        }
        let mut copies_of = HashMap::<ContentId, Vec<_>>::new();
        for (content, copy) in std::mem::take(&mut self.copies) {
            copies_of.entry(copy.base).or_default().push((content, copy));
        }
        let mut to_visit = Vec::from_iter(self.hits.keys().copied());
        while let Some(base) = to_visit.pop() {
            let hit = self.hits[&base].clone();
            for &(content, copy) in copies_of.get(&base).into_iter().flatten() {
                // The two are alike for a margin beyond each end of the copy.
                let start = hit.start.max(copy.at_in_base - MARGIN);
                let end = hit.end.min(copy.at_in_base + copy.length + MARGIN);
                let is_copied = start < copy.at_in_base + copy.length && end > copy.at_in_base;
                if is_copied && self.widen(content, start + copy.at - copy.at_in_base..end + copy.at - copy.at_in_base)
                {
                    to_visit.push(content);
                }
            }
        }
    }
}

/// The pattern also matches the names and the structure of events, so each event that it matches is read.
fn is_in_a_line(lines: &[u8], pattern: &Regex, sought: &dyn Sought) -> bool {
    let mut matching = lines.split(|&byte| byte == b'\n').filter(|line| pattern.is_match(line));
    matching.any(|line| serde_json::from_slice(line).is_ok_and(|event| sought.is_in_event(&event)))
}
