//! The launcher, the reader and upkeep, each with the others at work.

use std::collections::HashSet;

use futures_util::FutureExt;
use futures_util::future::join_all;

use super::{Rig, end_of, on_paused_clock};
use crate::blocking::blocking;
use crate::model::{FailureKind, Json, Payload, RunId, RunInfo, RunSetup, RunState, RunStatus, Snapshot, Timestamp};
use crate::runtime::{Idempotency, Import, Rerun, RerunKind, RunSpec, Source};
use crate::secrets::Secrets;

const ONE_NODE: &str = "nodes: {a: {agent: AGENT}}";

fn keyed(rig: &Rig, request: &str) -> RunSpec {
    let mut spec = rig.spec(ONE_NODE);
    spec.settings.idempotency = Some(Idempotency { key: "key".into(), request: request.into() });
    spec
}

#[test]
fn one_key_starts_one_run_however_many_ask_at_once() {
    on_paused_clock(async |rig| {
        let specs: Vec<_> = (0..8).map(|_| keyed(rig, "same")).collect();
        let launches = join_all(specs.into_iter().map(|spec| rig.runtime.launcher.launch(spec))).await;
        let launches: Vec<_> = launches.into_iter().map(Result::unwrap).collect();
        assert_eq!(launches.iter().filter(|launched| launched.run.is_some()).count(), 1);
        assert!(launches.iter().all(|launched| launched.id == launches[0].id));

        let refusal = rig.runtime.launcher.launch(keyed(rig, "other")).await.err().unwrap();
        assert!(refusal.message.contains("with another request"), "{refusal}");
    });
}

#[test]
fn a_run_has_one_successor_however_many_resume_it_at_once() {
    on_paused_clock(async |rig| {
        let run = rig.start(ONE_NODE).await;
        rig.next_call().await.fail(FailureKind::Rejected);
        assert_eq!(end_of(&run).await, RunStatus::Failed);

        let source = || Source::Rerun(Rerun::new(run.info().id, RerunKind::Resume { from: None }, None));
        let specs: Vec<_> = (0..4).map(|_| RunSpec { source: source(), ..rig.spec(ONE_NODE) }).collect();
        let launches = join_all(specs.into_iter().map(|spec| rig.runtime.launcher.launch(spec))).await;
        assert_eq!(launches.iter().filter(|launched| launched.is_ok()).count(), 1);
    });
}

#[test]
fn a_refused_start_leaves_no_run() {
    on_paused_clock(async |rig| {
        let mut spec = rig.spec(ONE_NODE);
        spec.inputs.answers.insert("a".into(), "yes".into());
        let refusal = rig.runtime.launcher.launch(spec).await.err().unwrap();
        assert!(refusal.message.contains("no such node asks a question"), "{refusal}");
        assert_eq!(rig.store.runs(|_, _| true).count(), 0);
    });
}

#[test]
fn while_a_clean_up_chooses_a_replay_waits_and_a_new_run_does_not() {
    on_paused_clock(async |rig| {
        let clean_up = rig.runtime.upkeep.begin_clean_up().await;
        let (say_choosing, is_choosing) = tokio::sync::oneshot::channel();
        let (let_go, is_let_go) = std::sync::mpsc::channel::<()>();
        let choosing = std::thread::spawn(move || {
            clean_up.with_nothing_starting(|| {
                say_choosing.send(()).unwrap();
                is_let_go.recv().unwrap_err();
            });
        });
        is_choosing.await.unwrap();
        let run = rig.start(ONE_NODE).await;

        // A run that is not there would be refused at once, if the replay got as far as looking for it.
        let source = Source::Rerun(Rerun::new(run.info().id.successor(), RerunKind::Changed, None));
        let mut replay = Box::pin(rig.runtime.launcher.launch(RunSpec { source, ..rig.spec(ONE_NODE) }));
        for _ in 0..20 {
            assert!(replay.as_mut().now_or_never().is_none());
            rig.store.write_shelves(Vec::new()).await.unwrap();
        }
        drop(let_go);
        choosing.join().unwrap();
        assert!(replay.await.err().unwrap().message.contains("has been removed"));
    });
}

async fn add_empty_run(rig: &Rig, import: Import, id: RunId) {
    let info = RunInfo::new(id, "imported".into(), rig.folder.path().to_owned(), Timestamp(1));
    let snapshot = Secrets::default().seal(&Json::of(&Snapshot::default()), rig.store.key());
    let setup = RunSetup::new(Payload::Inline(snapshot), rig.folder.path().to_owned());
    let mut state = RunState::new(id);
    state.progress.status = RunStatus::Completed;
    blocking(move || import.add_run(&info, &setup, &[], &state)).await.unwrap();
}

#[test]
fn an_import_and_a_clean_up_tell_the_lists_by_themselves() {
    on_paused_clock(async |rig| {
        let mut changes = rig.runtime.reader.changes();
        let id = RunId::random();
        add_empty_run(rig, rig.runtime.upkeep.begin_import().await, id).await;
        assert!(changes.has_changed().unwrap());
        assert_eq!(rig.runtime.reader.summary(id).unwrap().1.status, RunStatus::Completed);

        changes.mark_unchanged();
        let clean_up = rig.runtime.upkeep.begin_clean_up().await;
        blocking(move || clean_up.remove_runs(&HashSet::from([id]))).await.unwrap();
        assert!(changes.has_changed().unwrap());
        assert!(rig.runtime.reader.summary(id).is_err());
    });
}

#[test]
fn no_two_runs_get_ids_of_one_slot() {
    on_paused_clock(async |rig| {
        let wanted = RunId::from_bytes([1, 2, 3, 4, 0, 0]);
        let import = rig.runtime.upkeep.begin_import().await;
        let reserved = import.reserve_id(wanted);
        assert_eq!(reserved.id(), wanted);
        assert_ne!(import.reserve_id(wanted.successor()).id().slot_range(), wanted.slot_range());

        add_empty_run(rig, import, wanted).await;
        drop(reserved);
        let import = rig.runtime.upkeep.begin_import().await;
        assert_ne!(import.reserve_id(wanted.successor()).id().slot_range(), wanted.slot_range());
    });
}
