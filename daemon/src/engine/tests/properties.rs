//! Random graphs, with random failures, orders and crash points.

use proptest::prelude::*;
use proptest::sample::Index;

use super::*;
use crate::model::{Phase, RunStatus, SpecIndex};
use crate::testing::seeded;

#[derive(Debug, Clone)]
struct Shape {
    dependencies: Vec<Index>,
    reads: Option<Index>,
    when: Option<bool>,
    is_human: bool,
    holds: bool,
    attempts: u32,
    /// How many attempts fail before one succeeds.
    failures: u32,
}

fn shape() -> impl Strategy<Value = Shape> {
    let rare = || prop::bool::weighted(0.15);
    let links = (prop::collection::vec(any::<Index>(), 0..3), prop::option::weighted(0.2, any::<Index>()));
    let failures = prop_oneof![5 => Just(0), 1 => 1..4_u32];
    (links, prop::option::weighted(0.3, any::<bool>()), rare(), rare(), 1..4_u32, failures).prop_map(
        |((dependencies, reads), when, is_human, holds, attempts, failures)| Shape {
            dependencies,
            reads,
            when,
            is_human,
            holds,
            attempts,
            failures,
        },
    )
}

/// One of the nodes before the one of this number, if there are any.
pub(super) fn earlier_node(pick: &Index, number: usize) -> Option<String> {
    if number > 0 { Some(format!("n{}", pick.index(number))) } else { None }
}

fn text_of(shapes: &[Shape], head: &str) -> String {
    // Written last to first, so that file order is no help.
    let node = |(index, shape): (usize, &Shape)| {
        let earlier = |pick: &Index| earlier_node(pick, index);
        let dependencies: Vec<_> = shape.dependencies.iter().filter_map(earlier).collect();
        let when = shape.when.zip(dependencies.first()).map(|(holds, on)| format!("${{{on}.result}} == {holds}"));
        let keys = serde_json::json!({
            "agent": if shape.is_human { "human://input" } else { "local://echo" },
            "depends_on": dependencies,
            "inputs": {"x": shape.reads.as_ref().and_then(earlier).map(|node| format!("${{{node}.result}}"))},
            "when": when,
            "on_interrupt": if shape.holds { "hold" } else { "retry" },
            "retry_policy": {"max_retries": shape.attempts},
        });
        format!("  n{index}: {keys}\n")
    };
    format!("{head}\nnodes:\n{}", shapes.iter().enumerate().rev().map(node).collect::<String>())
}

/// Runs to the end. Each choice picks what happens next, and whether the daemon dies first.
pub(super) fn play_with(text: &str, choices: &[(Index, bool)], finish: impl Fn(&mut Rig, &Job)) -> Rig {
    let mut rig = Rig::new(text);
    for turn in 0.. {
        assert_eq!(&rig.recovered(), rig.state(), "the log gives back the state");
        let choice = choices.get(turn);
        if choice.is_some_and(|&(_, crashes)| crashes) {
            rig.crash();
        }
        let mut for_a_person: Vec<_> =
            rig.state().open_questions().map(|question| answered(question, "true")).collect();
        if rig.state().nodes.iter().any(|node| matches!(node.phase, Phase::Held { .. })) {
            for_a_person.push(Input::Release);
        }
        let (jobs, timers) = (rig.jobs.len(), rig.timers.len());
        let status = rig.state().progress.status;
        assert_eq!(status == RunStatus::Running, jobs + timers > 0, "a run is `running` just when it has work");
        if status.is_final() {
            break;
        }
        let count = jobs + timers + for_a_person.len();
        assert!(count > 0 && turn < 2000, "the run is stuck:\n{}", rig.story());
        match choice.map_or(0, |(pick, _)| pick.index(count)) {
            pick if pick < jobs => {
                let job = rig.jobs.remove(pick);
                finish(&mut rig, &job);
            }
            pick if pick < jobs + timers => {
                let timer = rig.timers.remove(pick - jobs);
                rig.send(timer);
            }
            pick => _ = rig.send(for_a_person.remove(pick - jobs - timers)),
        }
    }
    rig
}

fn play(text: &str, shapes: &[Shape], choices: &[(Index, bool)]) -> Rig {
    play_with(text, choices, |rig, job| finish(rig, job, &shapes[shapes.len() - 1 - usize::from(job.spec)]))
}

fn finish(rig: &mut Rig, job: &Job, shape: &Shape) {
    let outcome = match job.question.as_ref().and_then(|question| question.answer.as_ref()) {
        None if shape.is_human => asked(job.attempt),
        None if job.earlier_failures < shape.failures => failed(job.attempt, FailureKind::Server),
        _ => produced(job.attempt, vec![result("true")]),
    };
    if !shape.is_human {
        rig.send(Input::Noted(job.attempt, Note::Cost(Cost { amount: Some(1.0), ..Cost::default() })));
    }
    rig.send(outcome);
}

fn check_order(rig: &Rig, concurrency: usize) {
    let nodes = &rig.workflow.nodes;
    let mut state = RunState::new(rig.state().id);
    for event in rig.events() {
        if let Change::AttemptStarted { node, .. } | Change::NodeEnded { node, .. } = event.1 {
            assert!(state.nodes[node].ending().is_none(), "a node ends once, and never starts after that");
        }
        if let Change::AttemptStarted { node, inputs, .. } = &event.1 {
            let spec = &nodes[state.spec_of(*node)];
            let sources = || spec.sources().map(|source| &state.nodes[source.in_run()]);
            assert!(sources().all(|source| matches!(source.ending(), Some(Ending::Completed(_) | Ending::Skipped(_)))));
            assert_eq!(
                *inputs,
                sources().flat_map(|source| source.outputs()).map(|input| input.id).collect::<Vec<_>>()
            );
            assert!(state.nodes[*node].failed_attempts() < spec.retry.attempts);
            let is_spent = rig.workflow.budget.is_some_and(|budget| state.progress.spend.known > budget.max_cost);
            assert!(!is_spent, "nothing starts once the budget is spent");
        }
        state.apply(event);
        let running = state.nodes.iter().zip(nodes).filter(|(n, spec)| n.is_running() && !spec.agent.is_human());
        assert!(running.count() <= concurrency);
    }
    assert_eq!(state.progress.unfinished(), 0);
}

fn outcomes(rig: &Rig) -> (RunStatus, Vec<std::mem::Discriminant<Ending>>) {
    let endings = rig.state().nodes.iter().map(|node| std::mem::discriminant(node.ending().unwrap()));
    (rig.state().progress.status, endings.collect())
}

pub(super) fn choices() -> impl Strategy<Value = Vec<(Index, bool)>> {
    prop::collection::vec((any::<Index>(), prop::bool::weighted(0.15)), 0..60)
}

proptest! {
    #![proptest_config(seeded(300))]

    #[test]
    fn order_and_crashes_never_change_how_a_run_ends(
        shapes in prop::collection::vec(shape(), 1..14),
        concurrency in 1..5_usize,
        choices in choices(),
    ) {
        let text = text_of(&shapes, &format!("concurrency: {concurrency}"));
        let troubled = play(&text, &shapes, &choices);
        check_order(&troubled, concurrency);
        prop_assert_eq!(outcomes(&troubled), outcomes(&play(&text, &shapes, &[])));
    }

    #[test]
    fn a_stop_budget_holds_through_retries_and_crashes(
        shapes in prop::collection::vec(shape(), 1..14),
        budget in 1..6,
        choices in choices(),
    ) {
        let text = text_of(&shapes, &format!("concurrency: 3\nbudget: {{max_cost: {budget}, policy: stop}}"));
        check_order(&play(&text, &shapes, &choices), 3);
    }
}

proptest! {
    #![proptest_config(seeded(200))]

    #[test]
    fn a_fork_reuses_only_what_nothing_new_feeds(
        shapes in prop::collection::vec(shape(), 1..14),
        chosen in any::<Index>(),
        only in prop::option::of(any::<bool>()),
    ) {
        let old = play(&text_of(&shapes, ""), &shapes, &[]);
        let node = SpecIndex::from(chosen.index(shapes.len()));
        let kind = only.map_or(ForkKind::Resume, |only| ForkKind::Replay { only, allow_drift: false });
        let fork = Fork { kind, chosen: [node].into(), chosen_worker: None, at_call: None };
        let mut ledger = planned(RunId::from_bytes([9; 6]), &old.workflow);
        prop_assert!(ledger.fork(&old.workflow, old.state(), &fork, Timestamp(0)).is_ok(), "nothing was edited");
        let new = &ledger.state().nodes;
        prop_assert!(new[node.in_run()].ending().is_none());
        for ((index, state), spec) in new.iter_enumerated().zip(&old.workflow.nodes) {
            let mut before = spec.after().map(|dependency| new[dependency.in_run()].ending());
            let is_left_out = |ending| matches!(ending, Some(&Ending::Skipped(crate::model::Skip::NotSelected)));
            match state.ending() {
                None => prop_assert!(!before.any(is_left_out), "what runs has all that it needs"),
                Some(Ending::Completed(_)) => {
                    prop_assert!(before.all(|ending| ending.is_some() && !is_left_out(ending)));
                    let ids = |it: &crate::model::NodeState| Vec::from_iter(it.outputs().iter().map(|output| output.id));
                    prop_assert_eq!(ids(state), ids(&old.state().nodes[index]));
                }
                Some(_) => {}
            }
        }
    }
}
