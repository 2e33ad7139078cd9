//! Finds the entry of a tape that answers a request.
//!
//! A request is known by a hash of its normal form: first the exact one, and failing that the looser ones. It is never
//! matched by its position or by likeness. Each entry answers once, and only for its own server, unless that has moved.
//!
//! Of equal entries, a request gets the one from its own lane. One from another lane is left to that lane for a moment. If
//! it is claimed, the request was the one in flight, and is made anew. If not, the program's lanes differ from run to run,
//! as with workers on a queue, and from then on any lane will do.

use std::collections::{BTreeSet, HashMap, HashSet, VecDeque};
use std::sync::Mutex;
use std::time::Duration;

use blake3::Hash;
use jiff::civil::{Date, Time};
use tokio::sync::Notify;
use tokio::time::Instant;

use crate::adapters::Host;
use crate::blocking::blocking;
use crate::model::{ChangedCall, Circumstances, Failure, Folders, Json, Note, Payload, Tape};
use crate::wires::NormalForm;

/// How many entries are compared with a request that matches none.
const MAX_COMPARED: usize = 50;
/// How long an entry is left to its own lane.
const TIME_TO_CLAIM: Duration = Duration::from_secs(2);

#[derive(Default)]
pub(super) struct Entries {
    all: Vec<Entry>,
    /// Each different set of days on which an entry was made.
    days: Vec<Vec<Date>>,
    servers: HashSet<String>,
    /// The last entry for each request that has only ever failed.
    errors: HashMap<Hash, usize>,
    /// The call that is to be changed, and its hashes.
    changed: Option<(usize, [Hash; 3])>,
    /// The minutes in which the entries were made, and the requests since.
    clock: Mutex<BTreeSet<Time>>,
    unused: Mutex<Unused>,
    was_taken: Notify,
}

#[derive(Default)]
struct Unused {
    by_hash: HashMap<Hash, VecDeque<usize>>,
    positions: HashSet<usize>,
    may_cross_lanes: bool,
}

enum Candidate<'a> {
    Taken(&'a Entry),
    OfAnotherLane,
}

pub(super) struct Entry {
    /// A call, a step, or the call that is to be changed.
    pub(super) note: Note,
    /// Whether the node has it among its own notes.
    pub(super) is_noted: bool,
    position: usize,
}

/// A call or a step that a program asks for.
pub(super) struct Wanted<'a> {
    /// The model, or the step's function.
    pub(super) name: &'a str,
    pub(super) request: &'a Json,
    pub(super) url: &'a str,
    pub(super) circumstances: &'a Circumstances,
}

pub(super) enum Found<'a> {
    Entry(&'a Entry),
    /// The same request was made before, and got no whole reply.
    Error(&'a Entry),
    Nothing,
}

/// What an entry was asked.
struct Stored<'a> {
    name: &'a str,
    request: &'a Payload,
    url: &'a str,
    circumstances: &'a Circumstances,
}

impl Entries {
    pub(super) async fn load(tape: Tape, folders: &Folders, host: &Host) -> Result<Self, Failure> {
        let finished: HashSet<_> =
            tape.notes().filter_map(|note| Some(note.graph_state()?.finished.as_ref()?.id.clone())).collect();
        let answered: HashSet<_> =
            tape.notes().filter_map(Note::call).filter(|call| call.error.is_none()).map(|call| call.id).collect();
        let steps: HashSet<_> = tape.notes().filter_map(|note| Some(note.step()?.finished.id.clone())).collect();
        let clock = BTreeSet::from_iter(tape.notes().filter_map(Note::circumstances).flat_map(|it| it.times.clone()));
        let mut entries = Self { clock: Mutex::new(clock.clone()), ..Self::default() };
        let own = tape.own.into_iter().map(|note| (note, true));
        for (note, is_noted) in own.chain(tape.inherited.into_iter().map(|note| (note, false))) {
            let Some(stored) = stored_in(&note) else { continue };
            let is_change_made = matches!(&note, Note::ChangedCall(changed) if answered.contains(&changed.id));
            if is_change_made || stored.circumstances.tasks.iter().any(|task| finished.contains(task)) {
                continue;
            }
            // What was done within a finished step answers no request, and is only taken over with that step.
            if stored.circumstances.tasks.iter().any(|task| steps.contains(task)) {
                let position = entries.all.len();
                crate::lock(&entries.unused).positions.insert(position);
                entries.all.push(Entry { note, is_noted, position });
                continue;
            }
            let form = form_of(&stored, folders, host).await?;
            let (days, clock) = (stored.circumstances.days.clone(), clock.clone());
            let hashes = blocking(move || {
                let loose = form.loose(&days);
                [form.hash(), loose.hash(), loose.without_clock_readings(&clock).hash()]
            });
            entries.add(note, is_noted, hashes.await);
        }
        Ok(entries)
    }

    fn add(&mut self, note: Note, is_noted: bool, hashes: [Hash; 3]) {
        let position = self.all.len();
        let Some(Stored { url, circumstances, .. }) = stored_in(&note) else { return };
        self.servers.insert(server_of(url).to_owned());
        if !self.days.contains(&circumstances.days) {
            self.days.push(circumstances.days.clone());
        }
        if note.call().is_some_and(|call| call.error.is_some()) {
            self.errors.extend(hashes.map(|hash| (hash, position)));
        } else {
            let mut unused = crate::lock(&self.unused);
            unused.positions.insert(position);
            for hash in HashSet::from(hashes) {
                unused.by_hash.entry(hash).or_default().push_back(position);
            }
        }
        if let Note::ChangedCall(_) = note {
            self.changed = Some((position, hashes));
        }
        self.all.push(Entry { note, is_noted, position });
    }

    /// For a tape on which no call is missing, so that no request can take the place of another.
    pub(super) fn allow_any_lane(&self) {
        crate::lock(&self.unused).may_cross_lanes = true;
    }

    /// An entry that is found is used up.
    pub(super) async fn take(&self, wanted: &Wanted<'_>) -> Found<'_> {
        if crate::lock(&self.unused).positions.is_empty() && self.errors.is_empty() {
            return Found::Nothing;
        }
        crate::lock(&self.clock).extend(&wanted.circumstances.times);
        let (name, request) = (wanted.name.to_owned(), wanted.request.clone());
        let (exact, form) = blocking(move || {
            let form = NormalForm::of(&name, &request);
            (form.hash(), form)
        })
        .await;
        if let Some(entry) = self.take_or_leave(exact, wanted).await {
            return Found::Entry(entry);
        }
        let (days, today, clock) = (self.days.clone(), wanted.circumstances.days.clone(), self.clock());
        let loose = blocking(move || loose_hashes(&form, &days, &today, &clock)).await;
        for &hash in &loose {
            if let Some(entry) = self.take_or_leave(hash, wanted).await {
                return Found::Entry(entry);
            }
        }
        let errors = std::iter::once(&exact).chain(&loose).filter_map(|hash| Some(&self.all[*self.errors.get(hash)?]));
        match errors.into_iter().find(|entry| self.is_for_server_of(entry, wanted)) {
            Some(entry) => Found::Error(entry),
            None => Found::Nothing,
        }
    }

    fn clock(&self) -> BTreeSet<Time> {
        crate::lock(&self.clock).clone()
    }

    /// `None` if there is no such entry, or if the lanes whose entries they are have claimed them all.
    async fn take_or_leave(&self, hash: Hash, wanted: &Wanted<'_>) -> Option<&Entry> {
        let deadline = Instant::now() + TIME_TO_CLAIM;
        loop {
            let was_taken = self.was_taken.notified();
            if let Candidate::Taken(entry) = self.take_by_hash(hash, wanted)? {
                self.was_taken.notify_waiters();
                return Some(entry);
            }
            if tokio::time::timeout_at(deadline, was_taken).await.is_err() {
                self.allow_any_lane();
            }
        }
    }

    fn take_by_hash(&self, hash: Hash, wanted: &Wanted) -> Option<Candidate<'_>> {
        let mut unused = crate::lock(&self.unused);
        let Unused { by_hash, positions, may_cross_lanes } = &mut *unused;
        let candidates = by_hash.get_mut(&hash)?;
        while candidates.pop_front_if(|first| !positions.contains(first)).is_some() {}
        let mut best = None;
        for entry in candidates.iter().filter(|position| positions.contains(position)).map(|&it| &self.all[it]) {
            let fit = shared_start(&entry.note.circumstances()?.lane, &wanted.circumstances.lane);
            if !self.is_for_server_of(entry, wanted) || best.is_some_and(|(best_fit, _)| fit <= best_fit) {
                continue;
            }
            best = Some((fit, entry));
            if fit == SAME_LANE {
                break;
            }
        }
        let (fit, entry) = best?;
        if fit != SAME_LANE && !*may_cross_lanes {
            return Some(Candidate::OfAnotherLane);
        }
        positions.remove(&entry.position);
        Some(Candidate::Taken(entry))
    }

    /// A server that the tape does not know is taken for one that has moved.
    fn is_for_server_of(&self, entry: &Entry, wanted: &Wanted) -> bool {
        let server = server_of(wanted.url);
        !self.servers.contains(server) || stored_in(&entry.note).is_some_and(|stored| server_of(stored.url) == server)
    }

    /// For when the call that is to be changed has failed, since the program may try it again.
    pub(super) fn await_change_again(&self) {
        let Some((position, hashes)) = self.changed else { return };
        let mut unused = crate::lock(&self.unused);
        unused.positions.insert(position);
        for hash in hashes {
            unused.by_hash.entry(hash).or_default().push_back(position);
        }
    }

    /// Uses up the entries that were made within a task.
    pub(super) fn take_within(&self, task: &String) -> Vec<&Entry> {
        let mut unused = crate::lock(&self.unused);
        let is_within = |entry: &&Entry| entry.note.circumstances().is_some_and(|it| it.tasks.contains(task));
        self.all.iter().filter(is_within).filter(|entry| unused.positions.remove(&entry.position)).collect()
    }

    /// The call that is to be changed, if the program has yet to make it.
    pub(super) fn awaited_change(&self) -> Option<&ChangedCall> {
        let unused = crate::lock(&self.unused);
        let (position, _) = self.changed.filter(|(position, _)| unused.positions.contains(position))?;
        if let Note::ChangedCall(changed) = &self.all[position].note { Some(changed) } else { None }
    }

    /// How a request differs from the entry that is most like it. `None` if no entry is of its kind.
    pub(super) async fn difference_from_nearest(
        &self,
        wanted: &Wanted<'_>,
        folders: &Folders,
        host: &Host,
    ) -> Option<String> {
        let hidden = |json: &Json| host.content.seal(json).shown();
        let (today, clock) = (&wanted.circumstances.days, self.clock());
        let form = NormalForm::of(wanted.name, &hidden(wanted.request)).loose(today).without_clock_readings(&clock);
        let lines: HashSet<_> = form.lines().into_iter().collect();
        let mut candidates = Vec::from_iter(&self.all);
        {
            let unused = crate::lock(&self.unused);
            candidates.sort_by_key(|entry| !unused.positions.contains(&entry.position));
        }
        let of_its_kind = candidates.iter().filter_map(|entry| stored_in(&entry.note));
        let mut nearest: Option<(usize, NormalForm)> = None;
        for stored in of_its_kind.filter(|stored| stored.url.is_empty() == wanted.url.is_empty()).take(MAX_COMPARED) {
            let request = host.content.fetch(stored.request.clone()).await.ok()?;
            let request = hidden(&stored.circumstances.folders.move_paths(request, folders));
            let other =
                NormalForm::of(stored.name, &request).loose(&stored.circumstances.days).without_clock_readings(&clock);
            let distance = lines.symmetric_difference(&other.lines().into_iter().collect()).count();
            if nearest.as_ref().is_none_or(|(least, _)| distance < *least) {
                nearest = Some((distance, other));
            }
        }
        let (distance, nearest) = nearest?;
        if distance == 0 {
            return Some("it is made more often than it was".to_owned());
        }
        Some(format!("it differs from the nearest in this:\n{}", form.difference_from(&nearest)))
    }
}

/// A request may hold the day of the recording, in a reply that was played back, beside today's date.
fn loose_hashes(form: &NormalForm, recorded: &[Vec<Date>], today: &[Date], clock: &BTreeSet<Time>) -> Vec<Hash> {
    let mut forms = Vec::new();
    for days in recorded {
        forms.push(form.loose(days));
        if days != today {
            forms.push(form.loose(&[days, today].concat()));
        }
    }
    let mut hashes = Vec::from_iter(forms.iter().map(NormalForm::hash));
    hashes.extend(forms.into_iter().map(|form| form.without_clock_readings(clock).hash()));
    hashes
}

async fn form_of(stored: &Stored<'_>, folders: &Folders, host: &Host) -> Result<NormalForm, Failure> {
    let request = host.content.fetch(stored.request.clone()).await?;
    Ok(NormalForm::of(stored.name, &stored.circumstances.folders.move_paths(request, folders)))
}

fn stored_in(note: &Note) -> Option<Stored<'_>> {
    let circumstances = note.circumstances()?;
    if let Note::Step(step) = note {
        return Some(Stored { name: &step.name, request: &step.arguments, url: "", circumstances });
    }
    let call = if let Note::ChangedCall(changed) = note { &changed.earlier } else { note.call()? };
    let program = call.of_program()?;
    let request = program.own_request(call.exchange.as_ref()?);
    Some(Stored { name: &program.asked_model, request, url: &program.url, circumstances })
}

fn server_of(url: &str) -> &str {
    url.split('/').nth(2).unwrap_or_default()
}

const SAME_LANE: usize = usize::MAX;

/// A lane is a path, of which the start says the most.
fn shared_start(one: &str, other: &str) -> usize {
    if one == other { SAME_LANE } else { one.split('.').zip(other.split('.')).take_while(|(a, b)| a == b).count() }
}
