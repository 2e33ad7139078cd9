//! Random graphs with failure paths and waits, in random orders and with crashes.

use proptest::prelude::*;
use proptest::sample::{Index, select};

use super::properties::{choices, earlier_node, play_with};
use super::*;
use crate::model::{RunRule, RunStatus};
use crate::testing::seeded;

/// A node's dependencies, its `run`, and what it does.
type Shape = (Vec<Index>, Option<&'static str>, &'static str);

fn shape() -> impl Strategy<Value = Shape> {
    let rule = prop::option::weighted(0.4, select(&["on_failure", "always"][..]));
    (prop::collection::vec(any::<Index>(), 0..3), rule, select(&["works", "works", "fails", "waits"][..]))
}

fn play(shapes: &[Shape], choices: &[(Index, bool)]) -> Rig {
    let mut text = "concurrency: 2\nnodes:\n".to_owned();
    for (index, (dependencies, rule, deed)) in shapes.iter().enumerate() {
        let dependencies = Vec::from_iter(dependencies.iter().filter_map(|pick| earlier_node(pick, index)));
        let rule = rule.filter(|_| !dependencies.is_empty());
        let mut keys = serde_json::json!({"agent": "local://echo", "depends_on": dependencies, "run": rule});
        if *deed == "waits" {
            (keys["agent"], keys["for"]) = ("wait://time".into(), "1h".into());
        }
        text += &format!("  n{index}: {keys}\n");
    }
    play_with(&text, choices, |rig, job| {
        let input = match shapes[usize::from(job.spec)].2 {
            "fails" => failed(job.attempt, FailureKind::Config),
            "waits" if !job.has_waited => {
                Input::AttemptEnded(job.attempt, AttemptResult::Waits(Some(Timestamp(i64::from(i32::MAX)))))
            }
            _ => produced(job.attempt, vec![result("done")]),
        };
        rig.send(input);
    })
}

proptest! {
    #![proptest_config(seeded(300))]

    #[test]
    fn a_handler_runs_when_it_should_and_never_hides_a_failure(
        shapes in prop::collection::vec(shape(), 1..12),
        choices in choices(),
    ) {
        let (troubled, calm) = (play(&shapes, &choices), play(&shapes, &[]));
        let nodes = &troubled.state().nodes;
        let has_failed = nodes.iter().any(|node| matches!(node.ending(), Some(Ending::Failed { .. })));
        prop_assert_eq!(troubled.state().progress.status, if has_failed { RunStatus::Failed } else { RunStatus::Completed });
        for (node, in_calm) in nodes.iter().zip(&calm.state().nodes) {
            let has_run = !node.attempts.is_empty();
            prop_assert_eq!(has_run, !in_calm.attempts.is_empty(), "{}", troubled.story());
            prop_assert!(has_run || node.plan.run != RunRule::Always, "{}", troubled.story());
            prop_assert!(has_failed || !has_run || node.plan.run != RunRule::OnFailure);
            let waits_begun = troubled.story().matches(&format!("{} waits\n", node.plan.id)).count();
            prop_assert!(waits_begun <= 1);
        }
    }
}
