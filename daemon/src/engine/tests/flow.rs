//! Random graphs with loops and fan-outs, with random orders and crash points.

use std::collections::BTreeMap;

use proptest::prelude::*;
use proptest::sample::Index;

use super::properties::{choices, play_with};
use super::*;
use crate::model::RunStatus;
use crate::testing::{load_text, seeded};
use crate::workflow::Purpose;

/// A node's dependencies, where it goes back to, and whose list it runs for.
type Shape = (Vec<Index>, Option<Index>, Option<Index>);

fn text_of(shapes: &[Shape], concurrency: usize) -> String {
    let node = |(index, (dependencies, back, list)): (usize, &Shape)| {
        let earlier = |pick: &Index| (index > 0).then(|| format!("n{}", pick.index(index)));
        let edge = |pick: &Index| serde_json::json!({"target": format!("n{}", pick.index(index + 1)), "when": true, "max_iterations": 1 + index % 2});
        let keys = serde_json::json!({
            "agent": "local://echo",
            "depends_on": Vec::from_iter(dependencies.iter().filter_map(earlier)),
            "back_edge": back.as_ref().map(edge),
            "foreach": list.as_ref().and_then(earlier),
            "max_parallel": 2,
            "on_item_failure": "continue",
        });
        format!("  n{index}: {keys}\n")
    };
    format!("concurrency: {concurrency}\nnodes:\n{}", String::from_iter(shapes.iter().enumerate().map(node)))
}

/// Every list has three items, of which the last fails, and every loop runs to its limit.
fn finish(rig: &mut Rig, job: &Job) {
    let plan = &rig.state().nodes[job.attempt.node].plan;
    let received = Vec::from_iter(job.inputs.iter().map(|(_, input)| format!("{:?}", input.output.content))).concat();
    let output = |key| Output {
        metadata: Some(sealed(&key)),
        ..Output::new("result", Payload::Inline(sealed(&crate::model::short_hash(&received))))
    };
    let edge = rig.workflow.nodes.get(job.attempt.node).and_then(|spec| spec.back_edges.first());
    let input = match plan.item {
        Some((_, 2)) => Input::Failed(job.attempt, Failure { kind: FailureKind::Rejected, message: "".into() }),
        _ if plan.worker_agent.is_some() => {
            Input::Produced(job.attempt, (0..3).map(output).collect(), Verdict::Accepted)
        }
        _ if edge.is_some_and(|edge| job.context.repeats < edge.max_repeats) => {
            Input::Produced(job.attempt, vec![output(0)], Verdict::Repeat(0))
        }
        _ => Input::Produced(job.attempt, vec![output(0)], Verdict::Accepted),
    };
    rig.send(input);
}

fn results(rig: &Rig) -> BTreeMap<String, (u32, Vec<Payload>)> {
    let contents = |node: &crate::model::NodeState| {
        node.outputs().iter().map(|artifact| artifact.output.content.clone()).collect()
    };
    rig.state().nodes.iter().map(|node| (node.plan.id.clone(), (node.pass, contents(node)))).collect()
}

proptest! {
    #![proptest_config(seeded(400))]

    #[test]
    fn order_and_crashes_never_change_what_loops_and_workers_give(
        shapes in prop::collection::vec((prop::collection::vec(any::<Index>(), 0..3), prop::option::weighted(0.3, any::<Index>()), prop::option::weighted(0.2, any::<Index>())), 1..7),
        concurrency in 1..4_usize,
        choices in choices(),
    ) {
        let text = text_of(&shapes, concurrency);
        prop_assume!(load_text(&format!("name: t\n{text}"), &[], &[], Purpose::Run).workflow.is_some());
        let troubled = play_with(&text, &choices, finish);
        let progress = &troubled.state().progress;
        prop_assert_eq!((progress.status, progress.completed + progress.failed), (RunStatus::Completed, progress.total));
        prop_assert_eq!(results(&troubled), results(&play_with(&text, &[], finish)));
    }
}
