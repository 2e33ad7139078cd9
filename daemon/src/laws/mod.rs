//! The four laws, as properties of generated workflows on the real runtime.
//!
//! A case is made from its seed alone. `LAWS_SEED` sets the first seed and `LAWS_CASES` their number, and a failure names
//! its seed. A new feature joins `generator.rs`, and `oracle.rs` says what it must come to.

mod generator;
mod oracle;
mod outside;
mod supervision;
mod world;

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;

use self::generator::{Kind, Plan};
use self::world::{Observed, Start, World};
use crate::model::RunStatus;

const QUICK_CASES: u64 = 40;

fn for_each_case(check: impl Fn(&World, Plan, &mut Rng)) {
    let setting = |name| std::env::var(name).ok().map(|text| text.parse::<u64>().unwrap());
    let (first, world) = (setting("LAWS_SEED").unwrap_or(0), World::new());
    for seed in first..first + setting("LAWS_CASES").unwrap_or(QUICK_CASES) {
        let mut rng = Rng::with_seed(seed);
        let plan = Plan::random(&mut rng);
        let case = std::panic::AssertUnwindSafe(|| check(&world, plan.clone(), &mut rng));
        assert!(std::panic::catch_unwind(case).is_ok(), "LAWS_SEED={seed} LAWS_CASES=1 fails with {plan:?}");
    }
    world.assert_no_secret_is_stored();
}

/// The steps that were called or asked about.
fn worked(plan: &Plan, observed: &Observed) -> BTreeSet<String> {
    let tags = observed.journal.calls.iter().map(|(asked, _)| &asked.tag).chain(&observed.journal.questions);
    let is_step = |tag: &&String| *tag == "send" || plan.steps.iter().any(|step| step.script.tag == **tag);
    tags.filter(is_step).cloned().collect()
}

/// What holds of every run, however it was started, wrapped or interrupted.
fn assert_within_limits(plan: &Plan, observed: &Observed) {
    let journal = &observed.journal;
    assert!(journal.most_at_once <= plan.concurrency, "{} calls at once", journal.most_at_once);
    // Each crash loses the calls that are in flight, or whose cost is on its way to the disk.
    let lost = (journal.crashes * plan.concurrency) as f64;
    assert!(f64::from(journal.dollars) - observed.dollars_counted <= lost, "costs are missing: {observed:?}");
    assert!(observed.dollars_counted <= f64::from(journal.dollars), "costs are counted twice: {observed:?}");
    if let Some(budget) = plan.budget {
        assert!(observed.dollars_counted <= budget + plan.concurrency as f64, "over its budget: {observed:?}");
    }
    for step in &plan.steps {
        let calls: Vec<_> = journal.calls.iter().filter(|(asked, _)| asked.tag == step.script.tag).collect();
        if let (Some(budget), Kind::Tools { .. }) = (step.budget, step.kind) {
            assert!(calls.len() as f64 <= budget + 1.0 + lost, "over its own budget: {calls:?}");
        }
        let between_resumes = BTreeSet::from_iter(&calls);
        assert!(!step.holds || between_resumes.len() == calls.len(), "a held call was repeated unasked: {calls:?}");
    }
    let expected = oracle::expected(plan, journal.is_mended);
    assert!(worked(plan, observed).is_subset(&expected.worked), "work that must not be done was: {observed:?}");
    if observed.status == RunStatus::Completed {
        assert!(expected.completes, "it completed with failed work: {observed:?}");
    }
}

#[test]
fn success_is_earned() {
    for_each_case(|world, plan, _| {
        let (observed, expected) = (world.run(&plan, false), oracle::expected(&plan, false));
        assert_within_limits(&plan, &observed);
        if observed.status == RunStatus::Completed || !plan.has_budgets() {
            assert_eq!(worked(&plan, &observed), expected.worked);
            assert_eq!(observed.status, if expected.completes { RunStatus::Completed } else { RunStatus::Failed });
        }
    });
}

#[test]
fn a_restart_changes_nothing() {
    for_each_case(|world, plan, rng| {
        let crashes: Vec<_> = (0..rng.usize(1..5)).map(|_| rng.usize(1..14)).collect();
        let troubled = world.play(&plan, &world.project(&plan), Start::Run, false, &crashes);
        assert_within_limits(&plan, &troubled);
        if plan.has_budgets() {
            return;
        }
        let (calm, journal) = (world.run(&plan, false), &troubled.journal);
        assert_eq!((troubled.status, &troubled.files), (calm.status, &calm.files));
        assert_eq!(journal.distinct_calls(), calm.journal.distinct_calls());
        assert!(journal.calls.len() <= calm.journal.calls.len() + journal.crashes * plan.concurrency);
        // A crash can lose the answer that was on its way, and asks again about an approved call that was in flight.
        assert_eq!(BTreeSet::from_iter(&journal.questions), BTreeSet::from_iter(&calm.journal.questions));
        assert!(journal.questions.len() <= calm.journal.questions.len() + journal.crashes * (plan.concurrency + 1));
    });
}

#[test]
fn wrapping_changes_nothing() {
    for_each_case(|world, mut plan, rng| {
        plan.wrap_some(rng);
        let (wrapped, flat) = (world.run(&plan, false), world.run(&plan.unwrapped(), false));
        assert_within_limits(&plan, &wrapped);
        if plan.budget.is_some() {
            return;
        }
        assert_eq!((wrapped.status, wrapped.dollars_counted), (flat.status, flat.dollars_counted));
        assert_eq!(wrapped.journal.distinct_calls(), flat.journal.distinct_calls());
        assert_eq!((worked(&plan, &wrapped), &wrapped.files), (worked(&plan, &flat), &flat.files));
    });
}

/// A `foreach` that went on without an item names that item's error, and a run with it.
fn comparable_outputs(world: &World, observed: &Observed) -> BTreeMap<String, Vec<String>> {
    let run_ids = fancy_regex::Regex::new("run_[0-9a-f]{12}").unwrap();
    let mut outputs = world.outputs_of(observed.run);
    for text in outputs.values_mut().flatten() {
        *text = run_ids.replace_all(text, "run").into_owned();
    }
    outputs
}

#[test]
fn reuse_is_invisible() {
    for_each_case(|world, mut plan, rng| {
        plan.budget = None;
        for step in &mut plan.steps {
            step.budget = None;
            // Its author has said that a failed item may be done without, so a resume leaves it.
            step.script.is_broken &= step.kind != Kind::FanOut { continues: true };
        }
        let project = world.project(&plan);
        let first = world.play(&plan, &project, Start::Cached, false, &[]);
        let start = match (first.status, rng.bool()) {
            (RunStatus::Failed, true) => Start::Resume(first.run),
            (_, true) => Start::ReplayChanged(first.run),
            (_, false) => Start::Cached,
        };
        if rng.bool() {
            let edited = rng.usize(..plan.steps.len());
            plan.steps[edited].script.salt += 1;
            World::write(&plan, &project);
        }
        if matches!(start, Start::Cached) {
            let _ = std::fs::remove_dir_all(project.join("out"));
        }
        let (reusing, fresh) = (world.play(&plan, &project, start, true, &[]), world.run(&plan, true));
        assert_eq!((reusing.status, &reusing.files), (fresh.status, &fresh.files));
        assert_eq!(comparable_outputs(world, &reusing), comparable_outputs(world, &fresh));
        assert!(reusing.journal.distinct_calls().is_subset(&fresh.journal.distinct_calls()));
    });
}
