//! Random graphs with loops and fan-outs, with random orders and crash points.

use std::collections::BTreeMap;

use proptest::prelude::*;
use proptest::sample::Index;

use super::properties::{choices, earlier_node, play_with};
use super::*;
use crate::model::{NodeRole, RunStatus};
use crate::testing::{load_text, seeded};
use crate::workflow::Purpose;

/// A node's dependencies, where it goes back to, and whose list it runs for.
type Shape = (Vec<Index>, Option<Index>, Option<Index>);

fn text_of(shapes: &[Shape], concurrency: usize) -> String {
    let node = |(index, (dependencies, back, list)): (usize, &Shape)| {
        let earlier = |pick: &Index| earlier_node(pick, index);
        let edge = |pick: &Index| {
            serde_json::json!({
                "target": format!("n{}", pick.index(index + 1)),
                "when": format!("${{n{index}.result}} != done"),
                "max_iterations": 1 + index % 2,
                "on_limit": "continue",
            })
        };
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
    let received = Vec::from_iter(
        job.inputs.iter().chain(&job.feedback).map(|input| format!("{:?}", input.artifact.output.content)),
    )
    .concat();
    let output = |key| Output {
        metadata: Some(sealed(&key)),
        ..Output::new("result", Payload::Inline(sealed(&crate::model::short_hash(&received))))
    };
    match rig.state().nodes[job.attempt.node].plan.role {
        NodeRole::Worker { item: 2, .. } => rig.send(failed(job.attempt, FailureKind::Rejected)),
        NodeRole::Splitter { .. } => rig.produce(job, (0..3).map(output).collect()),
        NodeRole::Single | NodeRole::Worker { .. } | NodeRole::Gatherer { .. } => rig.produce(job, vec![output(0)]),
    };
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
        for (index, spec) in troubled.workflow.nodes.iter_enumerated() {
            let passes = troubled.state().nodes[index.in_run()].pass;
            prop_assert!(spec.back_edges.iter().all(|edge| passes >= edge.max_repeats), "a loop runs to its limit");
        }
        prop_assert_eq!(results(&troubled), results(&play_with(&text, &[], finish)));
    }
}
