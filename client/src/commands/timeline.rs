//! `trace timeline` and `trace graph`.

use std::collections::HashMap;

use binex_proto::{Graph, NodeStatus, Timeline, TimelineEntry, Timestamp, name_of};

use crate::print::{self, brief, out, safe};

pub(super) fn draw(timeline: &Timeline) {
    let run = timeline.run.clone().unwrap_or_default();
    let micros = |at: Option<Timestamp>| at.map(|at| at.unix_micros);
    let start = micros(run.started_at).unwrap_or(0);
    let end = micros(run.completed_at).unwrap_or_else(|| jiff::Timestamp::now().as_microsecond());
    let names =
        timeline.entries.iter().map(|entry| console::measure_text_width(&entry.task_id)).max().unwrap_or(0).min(30);
    let width = usize::from(console::Term::stdout().size().1).saturating_sub(names + 24).clamp(10, 100);
    let column =
        |at: i64| ((at - start).max(0) as f64 / (end - start).max(1) as f64 * width as f64).min(width as f64) as usize;
    out!(
        "{}  {}  {}  {}\n",
        run.run_id,
        safe(&run.workflow_name),
        name_of(run.status()),
        print::duration((end - start).max(0) as u64 / 1000)
    );
    for entry in &timeline.entries {
        let (mark, colour) = print::node_mark(entry.status());
        let bar = micros(entry.started_at).map_or(String::new(), |started| {
            let from = column(started).min(width - 1);
            let length = column(micros(entry.timestamp).unwrap_or(end)).saturating_sub(from).max(1);
            " ".repeat(from) + &(if entry.critical { "█" } else { "░" }).repeat(length)
        });
        let detail = if entry.status() == NodeStatus::Completed {
            print::duration(entry.latency_ms)
        } else {
            name_of(entry.status())
        };
        let name = console::pad_str(&brief(&entry.task_id, names), names, console::Alignment::Left, None).into_owned();
        out!("{} {name} │{}│ {detail}", colour.apply_to(mark), colour.apply_to(format!("{bar:width$}")));
    }
    let path: Vec<_> = timeline
        .entries
        .iter()
        .filter(|entry| entry.critical)
        .map(|entry: &TimelineEntry| entry.task_id.as_str())
        .collect();
    out!("\nCritical path (█): {}", safe(&path.join(" → ")));
}

pub(super) fn list_graph(graph: &Graph) {
    let mut sources: HashMap<_, Vec<_>> = HashMap::new();
    graph.edges.iter().for_each(|edge| sources.entry(&edge.to).or_default().push(edge.from.as_str()));
    for node in &graph.nodes {
        let (mark, colour) = print::node_mark(node.status());
        let after = sources.get(&node.id).map_or(String::new(), |sources| format!("  ← {}", sources.join(", ")));
        out!("{} {}{}", colour.apply_to(mark), safe(&node.id), safe(&after));
    }
}

pub(super) fn mermaid(graph: &Graph) {
    // Names go into labels only, with all that Mermaid could read as syntax written as an entity.
    let escape =
        |c: char| if c.is_alphanumeric() || " _-.".contains(c) { c.to_string() } else { format!("#{};", u32::from(c)) };
    let numbers: HashMap<_, _> = graph.nodes.iter().zip(0..).map(|(node, number)| (&node.id, number)).collect();
    out!("flowchart TD");
    for node in &graph.nodes {
        out!(
            "  n{}[\"{}\"]:::{}",
            numbers[&node.id],
            node.id.chars().map(escape).collect::<String>(),
            name_of(node.status())
        );
    }
    graph.edges.iter().for_each(|edge| out!("  n{} --> n{}", numbers[&edge.from], numbers[&edge.to]));
    out!(
        "  classDef completed stroke:#2a2\n  classDef failed,timed_out stroke:#d22\n  classDef skipped,blocked stroke-dasharray:4"
    );
}
