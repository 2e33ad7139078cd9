//! The four laws, as properties of generated workflows on the real runtime.
//!
//! `generator.rs` makes a random plan, and `workflow_files.rs` writes it as a workflow. `world.rs` runs that workflow
//! against `fake_agents.rs`, and the result is compared with another run, or with what `oracle.rs` predicts. A new
//! feature is added to the generator and to the oracle.
//!
//! A case is made from its seed alone. `LAWS_SEED` sets the first seed and `LAWS_CASES` the number of cases, and a
//! failure names its seed.

mod fake_agents;
mod generator;
mod oracle;
mod program;
mod supervision;
mod workflow_files;
mod world;

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;

use self::generator::{Faults, Kind, Plan, SEND, Step};
use self::world::{Observed, Start, World};
use crate::model::RunStatus;

const QUICK_CASES: u64 = 40;

#[test]
fn success_is_earned() {
    for_each_case(|world, plan, _| {
        let observed = world.run(&plan, Faults::Present);
        let expected = oracle::expected(&plan, Faults::Present);
        assert_invariants(&plan, &observed);
        if observed.status == RunStatus::Completed || !plan.has_budgets() {
            assert_eq!(executed_steps(&plan, &observed), expected.executed_steps);
            assert_eq!(observed.status, if expected.completes { RunStatus::Completed } else { RunStatus::Failed });
        }
    });
}

#[test]
fn a_restart_changes_nothing() {
    for_each_case(|world, plan, rng| {
        let crash_count = rng.usize(1..5);
        let crashes: Vec<_> = (0..crash_count).map(|_| rng.usize(1..14)).collect();
        let crashed = world.run_in(&plan, &world.new_project(&plan), Start::Run, Faults::Present, &crashes);
        assert_invariants(&plan, &crashed);
        if plan.has_budgets() {
            return;
        }
        let undisturbed = world.run(&plan, Faults::Present);
        assert_eq!(crashed.status, undisturbed.status);
        assert_eq!(crashed.files, undisturbed.files);

        let crashed = crashed.journal;
        let undisturbed = undisturbed.journal;
        assert_eq!(crashed.distinct_calls(), undisturbed.distinct_calls());
        assert!(crashed.calls.len() <= undisturbed.calls.len() + crashed.crashes * plan.concurrency);
        // A crash can lose the answer that was on its way, and asks again about an approved call that was in flight.
        assert_eq!(BTreeSet::from_iter(&crashed.questions), BTreeSet::from_iter(&undisturbed.questions));
        assert!(crashed.questions.len() <= undisturbed.questions.len() + crashed.crashes * (plan.concurrency + 1));
    });
}

#[test]
fn wrapping_changes_nothing() {
    for_each_case(|world, mut plan, rng| {
        plan.wrap_some(rng);
        let wrapped = world.run(&plan, Faults::Present);
        let flat = world.run(&plan.unwrapped(), Faults::Present);
        assert_invariants(&plan, &wrapped);
        if plan.budget.is_some() {
            return;
        }
        assert_eq!(wrapped.status, flat.status);
        assert_eq!(wrapped.dollars_counted, flat.dollars_counted);
        assert_eq!(wrapped.journal.distinct_calls(), flat.journal.distinct_calls());
        assert_eq!(executed_steps(&plan, &wrapped), executed_steps(&plan, &flat));
        assert_eq!(wrapped.files, flat.files);
    });
}

#[test]
fn reuse_is_invisible() {
    for_each_case(|world, mut plan, rng| {
        plan.budget = None;
        for step in &mut plan.steps {
            step.budget = None;
            // A resume does not retry a failed item that its `foreach` went on without, so no such item may fail.
            if step.kind == (Kind::FanOut { continues: true }) {
                step.script.is_broken = false;
            }
        }
        let project = world.new_project(&plan);
        let first = world.run_in(&plan, &project, Start::Cached, Faults::Present, &[]);
        let start = random_reuse_of(&first, rng);
        if rng.bool() {
            let edited = rng.usize(..plan.steps.len());
            plan.steps[edited].script.salt += 1;
            World::write_workflows(&plan, &project);
        }
        if matches!(start, Start::Cached) {
            let _ = std::fs::remove_dir_all(project.join("out"));
        }
        let reusing = world.run_in(&plan, &project, start, Faults::Repaired, &[]);
        let fresh = world.run(&plan, Faults::Repaired);
        assert_eq!(reusing.status, fresh.status);
        assert_eq!(reusing.files, fresh.files);
        assert_eq!(comparable_outputs(world, &reusing), comparable_outputs(world, &fresh));
        assert!(reusing.journal.distinct_calls().is_subset(&fresh.journal.distinct_calls()));
    });
}

fn for_each_case(check: impl Fn(&World, Plan, &mut Rng)) {
    let first_seed = number_from_env("LAWS_SEED").unwrap_or(0);
    let case_count = number_from_env("LAWS_CASES").unwrap_or(QUICK_CASES);
    let world = World::new();
    for seed in first_seed..first_seed + case_count {
        let mut rng = Rng::with_seed(seed);
        let plan = Plan::random(&mut rng);
        let case = std::panic::AssertUnwindSafe(|| check(&world, plan.clone(), &mut rng));
        assert!(std::panic::catch_unwind(case).is_ok(), "LAWS_SEED={seed} LAWS_CASES=1 fails with {plan:?}");
    }
    world.assert_no_secret_is_stored();
}

fn number_from_env(name: &str) -> Option<u64> {
    let text = std::env::var(name).ok()?;
    Some(text.parse().unwrap())
}

/// Chooses how a second run reuses the work of the first: through the cache, or as a resume or a replay.
fn random_reuse_of(first: &Observed, rng: &mut Rng) -> Start {
    let is_fork = rng.bool();
    if !is_fork {
        Start::Cached
    } else if first.status == RunStatus::Failed {
        Start::Resume(first.run)
    } else {
        Start::ReplayChanged(first.run)
    }
}

/// Checks what holds of every run, however it was started, wrapped or interrupted.
fn assert_invariants(plan: &Plan, observed: &Observed) {
    let journal = &observed.journal;
    assert!(journal.most_at_once <= plan.concurrency, "{} calls at once", journal.most_at_once);
    let dollars_spent = f64::from(journal.dollars);
    let most_lost = most_lost_calls(plan, observed);
    assert!(dollars_spent - observed.dollars_counted <= most_lost, "costs are missing: {observed:?}");
    assert!(observed.dollars_counted <= dollars_spent, "costs are counted twice: {observed:?}");
    if let Some(budget) = plan.budget {
        assert!(observed.dollars_counted <= budget + plan.concurrency as f64, "over its budget: {observed:?}");
    }
    for step in &plan.steps {
        assert_step_invariants(step, plan, observed);
    }
    let expected = oracle::expected(plan, journal.faults);
    let executed = executed_steps(plan, observed);
    assert!(executed.is_subset(&expected.executed_steps), "work that must not be done was: {observed:?}");
    if observed.status == RunStatus::Completed {
        assert!(expected.completes, "it completed with failed work: {observed:?}");
    }
}

fn assert_step_invariants(step: &Step, plan: &Plan, observed: &Observed) {
    let calls: Vec<_> = observed.journal.calls.iter().filter(|call| call.request.tag == step.script.tag).collect();
    if let Some(budget) = step.budget
        && matches!(step.kind, Kind::Tools { .. } | Kind::Program)
    {
        let most_calls = budget + 1.0 + most_lost_calls(plan, observed);
        assert!(calls.len() as f64 <= most_calls, "over its own budget: {calls:?}");
    }
    if step.holds {
        // Two calls are equal only if no resume came between them.
        let distinct_calls = BTreeSet::from_iter(&calls);
        assert!(distinct_calls.len() == calls.len(), "a held call was repeated unasked: {calls:?}");
    }
}

/// Each crash loses the calls that are in flight, or whose cost is on its way to the disk.
fn most_lost_calls(plan: &Plan, observed: &Observed) -> f64 {
    (observed.journal.crashes * plan.concurrency) as f64
}

/// The tags of the steps that were called or asked about.
fn executed_steps(plan: &Plan, observed: &Observed) -> BTreeSet<String> {
    let tags = observed.journal.calls.iter().map(|call| &call.request.tag).chain(&observed.journal.questions);
    let is_step = |tag: &&String| *tag == SEND || plan.steps.iter().any(|step| step.script.tag == **tag);
    tags.filter(is_step).cloned().collect()
}

/// A run's outputs with run ids masked. A `foreach` that went on without an item quotes an error that names a run.
fn comparable_outputs(world: &World, observed: &Observed) -> BTreeMap<String, Vec<String>> {
    let run_ids = fancy_regex::Regex::new("run_[0-9a-f]{12}").unwrap();
    let mut outputs = world.outputs_of(observed.run);
    for text in outputs.values_mut().flatten() {
        *text = run_ids.replace_all(text, "run").into_owned();
    }
    outputs
}
