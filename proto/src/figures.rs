//! Times and money as people read them, at a terminal and in the browser alike.

use crate::{Call, RequestedTool};

pub fn duration(milliseconds: u64) -> String {
    match milliseconds {
        0..1000 => format!("{milliseconds} ms"),
        1000..120_000 => format!("{:.1} s", milliseconds as f64 / 1000.0),
        _ => format!("{} min", milliseconds / 60_000),
    }
}

pub fn local_time(at: crate::Timestamp) -> String {
    at.instant().to_zoned_datetime(jiff::tz::TimeZone::system()).strftime("%F %T").to_string()
}

pub fn dollars(amount: f64) -> String {
    let decimals = if amount > 0.0 && amount < 0.001 { 6 } else { 4 };
    format!("${amount:.decimals$}")
}

/// The sum of the known costs, marked if there are calls without a price. An unknown price is never shown as zero.
pub fn cost(known: f64, unpriced_calls: u32) -> String {
    if unpriced_calls == 0 {
        dollars(known)
    } else if known > 0.0 {
        format!("{} + unknown", dollars(known))
    } else {
        "unknown".to_owned()
    }
}

/// An evaluation's counts and cost on one line. A case whose asserts hold counts as passed, even without a baseline.
pub fn eval_summary(result: &crate::EvalResult) -> String {
    let by_asserts = result.passed_without_baseline;
    let mut summary = format!("{} passed", result.passed + by_asserts);
    if by_asserts > 0 {
        summary += &format!(" ({by_asserts} on asserts alone, without a baseline)");
    }
    summary += &format!(", {} failed", result.failed);
    if result.flaky > 0 {
        summary += &format!(" ({} flaky)", result.flaky);
    }
    if result.no_baseline > by_asserts {
        summary += &format!(", {} with no assert and no baseline", result.no_baseline - by_asserts);
    }
    format!("{summary}; cost {}", cost(result.total_cost, result.unpriced_calls))
}

/// A call's time, tokens and cost, or else where its reply came from.
pub fn call_facts(call: &Call) -> String {
    let mut facts = Vec::new();
    match call.source.as_str() {
        "provider" => facts.push(duration(call.latency_ms)),
        other => facts.push(other.replace('_', " ")),
    }
    if let (Some(prompt), Some(completion)) = (call.prompt_tokens, call.completion_tokens) {
        facts.push(format!("{prompt} tokens in, {completion} out"));
    }
    match call.cost {
        Some(amount) if amount > 0.0 => facts.push(dollars(amount)),
        Some(_) => {}
        None => facts.push("cost unknown".to_owned()),
    }
    facts.join(", ")
}

/// A call's reply with a line for each tool that it asks for, and then its error.
pub fn call_outcome(call: &Call) -> String {
    let mut lines = vec![call.reply.clone()];
    lines.extend(call.tool_calls.iter().map(tool_request));
    lines.extend(call.error.iter().map(|error| format!("failed: {error}")));
    lines.retain(|line| !line.is_empty());
    lines.join("\n")
}

pub fn tool_request(RequestedTool { name, arguments }: &RequestedTool) -> String {
    format!("{name}({})", arguments.as_ref().map_or("", |json| &json.text))
}
