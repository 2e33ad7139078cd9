//! Finds the entry of a tape that answers a request.
//!
//! A request is known by a hash of its normal form: first the exact one, and failing that the loose one. It is never matched
//! by its position or by likeness. Each entry answers once. Of several equal entries, the one from the same server and lane
//! is taken, and otherwise the first.

use std::collections::{HashMap, HashSet, VecDeque};
use std::sync::Mutex;

use blake3::Hash;
use jiff::civil::Date;

use crate::adapters::Host;
use crate::blocking::blocking;
use crate::model::{ChangedCall, Circumstances, Failure, Folders, Json, Note, Payload, Tape};
use crate::wires::NormalForm;

/// How many entries are compared with a request that matches none.
const MAX_COMPARED: usize = 50;

#[derive(Default)]
pub(super) struct Entries {
    all: Vec<Entry>,
    /// Each different set of days on which an entry was made.
    days: Vec<Vec<Date>>,
    servers: HashSet<String>,
    /// The last entry for each request that has only ever failed.
    errors: HashMap<Hash, usize>,
    /// The call that is to be changed, and its hashes.
    changed: Option<(usize, [Hash; 2])>,
    unused: Mutex<Unused>,
}

#[derive(Default)]
struct Unused {
    by_hash: HashMap<Hash, VecDeque<usize>>,
    positions: HashSet<usize>,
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
        let mut entries = Self::default();
        let own = tape.own.into_iter().map(|note| (note, true));
        for (note, is_noted) in own.chain(tape.inherited.into_iter().map(|note| (note, false))) {
            let Some(stored) = stored_in(&note) else { continue };
            let is_change_made = matches!(&note, Note::ChangedCall(changed) if answered.contains(&changed.id));
            if is_change_made || stored.circumstances.tasks.iter().any(|task| finished.contains(task)) {
                continue;
            }
            let form = form_of(&stored, folders, host).await?;
            let days = stored.circumstances.days.clone();
            let hashes = blocking(move || [form.hash(), form.loose(&days).hash()]).await;
            entries.add(note, is_noted, hashes);
        }
        Ok(entries)
    }

    fn add(&mut self, note: Note, is_noted: bool, hashes: [Hash; 2]) {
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

    /// An entry that is found is used up.
    pub(super) async fn take(&self, wanted: &Wanted<'_>) -> Found<'_> {
        if crate::lock(&self.unused).positions.is_empty() && self.errors.is_empty() {
            return Found::Nothing;
        }
        let (name, request) = (wanted.name.to_owned(), wanted.request.clone());
        let (exact, form) = blocking(move || {
            let form = NormalForm::of(&name, &request);
            (form.hash(), form)
        })
        .await;
        if let Some(entry) = self.take_by_hash(exact, wanted) {
            return Found::Entry(entry);
        }
        let (days, today) = (self.days.clone(), wanted.circumstances.days.clone());
        let loose = blocking(move || loose_hashes(&form, &days, &today)).await;
        if let Some(entry) = loose.iter().find_map(|&hash| self.take_by_hash(hash, wanted)) {
            return Found::Entry(entry);
        }
        match std::iter::once(&exact).chain(&loose).find_map(|hash| self.errors.get(hash)) {
            Some(&position) => Found::Error(&self.all[position]),
            None => Found::Nothing,
        }
    }

    fn take_by_hash(&self, hash: Hash, wanted: &Wanted) -> Option<&Entry> {
        let mut unused = crate::lock(&self.unused);
        let Unused { by_hash, positions } = &mut *unused;
        let candidates = by_hash.get_mut(&hash)?;
        while candidates.pop_front_if(|first| !positions.contains(first)).is_some() {}
        let server = server_of(wanted.url);
        let is_server_known = self.servers.contains(server);
        let mut best = None;
        for &position in candidates.iter().filter(|position| positions.contains(position)) {
            let stored = stored_in(&self.all[position].note)?;
            let has_same_server = !is_server_known || server_of(stored.url) == server;
            let fit = (has_same_server, shared_start(&stored.circumstances.lane, &wanted.circumstances.lane));
            if best.is_none_or(|(best_fit, _)| fit > best_fit) {
                best = Some((fit, position));
            }
            if fit == (true, usize::MAX) {
                break;
            }
        }
        let (_, position) = best?;
        positions.remove(&position);
        Some(&self.all[position])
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
        let today = &wanted.circumstances.days;
        let form = NormalForm::of(wanted.name, &hidden(wanted.request)).loose(today);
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
            let other = NormalForm::of(stored.name, &request).loose(&stored.circumstances.days);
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
fn loose_hashes(form: &NormalForm, recorded: &[Vec<Date>], today: &[Date]) -> Vec<Hash> {
    let mut hashes = Vec::new();
    for days in recorded {
        hashes.push(form.loose(days).hash());
        if days != today {
            hashes.push(form.loose(&[days, today].concat()).hash());
        }
    }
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

/// A lane is a path, of which the start says the most. Equal lanes share more than any others.
fn shared_start(one: &str, other: &str) -> usize {
    if one == other { usize::MAX } else { one.split('.').zip(other.split('.')).take_while(|(a, b)| a == b).count() }
}
