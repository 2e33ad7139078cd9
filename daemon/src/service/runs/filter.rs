//! The conditions that a run must meet to be listed. The store's index answers all of them.

use std::path::PathBuf;

use binex_proto::{self as api, Error, Result};
use jiff::tz::TimeZone;
use jiff::{Span, SpanRelativeTo};

use crate::model::{RunSource, RunStatus, Timestamp};
use crate::service::lookup::list_scope;
use crate::store::{ListedRun, Series};

pub(super) struct Filter<'a> {
    /// `None` stands for every project.
    project: Option<PathBuf>,
    workflow: Option<&'a str>,
    pub(super) with_children: bool,
    status: Option<RunStatus>,
    source: Option<Source>,
    /// Text to find in the run's id or its workflow's name, in lower case.
    text: Option<String>,
    pub(super) since: Timestamp,
    pub(super) until: Timestamp,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Source {
    Manual,
    Schedule,
    Webhook,
    Eval,
    Record,
    Otel,
    PythonBinex,
}

impl<'a> Filter<'a> {
    /// This blocks.
    pub(super) fn of(request: &'a api::ListRunsRequest) -> Result<Self> {
        let time = |name, written: &Option<String>| written.as_deref().map(|text| parse_time(name, text)).transpose();
        Ok(Self {
            project: if request.all { None } else { list_scope(&request.cwd) },
            workflow: request.workflow.as_deref(),
            with_children: request.with_children,
            status: request.status.as_deref().map(parse_status).transpose()?,
            source: request.source.as_deref().map(parse_source).transpose()?,
            text: request.text.as_deref().map(str::to_lowercase),
            since: time("since", &request.since)?.unwrap_or(Timestamp(i64::MIN)),
            until: time("until", &request.until)?.unwrap_or(Timestamp(i64::MAX)),
        })
    }

    /// Whether any run of this series and status may fit.
    pub(super) fn admits(&self, series: &Series, status: RunStatus) -> bool {
        self.status.is_none_or(|wanted| wanted == status)
            && (self.with_children || !series.is_nested)
            && self.workflow.is_none_or(|name| *name == *series.workflow_name)
            && self.source.is_none_or(|source| source == Source::of(series))
            && series.is_in(self.project.as_deref())
            && self.text.as_ref().is_none_or(|text| may_be_in_an_id(text) || is_in_name(text, series))
    }

    pub(super) fn fits(&self, run: &ListedRun) -> bool {
        let has_text = |text: &String| {
            is_in_name(text, &run.series) || RunSource::name_of_run(run.series.source, run.id).contains(text)
        };
        self.admits(&run.series, run.status)
            && (self.since..self.until).contains(&run.position.at)
            && self.text.as_ref().is_none_or(has_text)
    }
}

impl Source {
    fn of(series: &Series) -> Self {
        match series.source {
            Some(RunSource::Schedule) => Self::Schedule,
            Some(RunSource::Webhook) => Self::Webhook,
            Some(RunSource::OtelImport | RunSource::OtelCollectorPartial) => Self::Otel,
            Some(RunSource::Record | RunSource::Observe) => Self::Record,
            Some(RunSource::PythonBinex) => Self::PythonBinex,
            None if series.is_of_evaluation => Self::Eval,
            None => Self::Manual,
        }
    }
}

fn is_in_name(text: &str, series: &Series) -> bool {
    series.workflow_name.to_lowercase().contains(text)
}

/// An id is `run_` or `otel-`, and then hex digits.
fn may_be_in_an_id(text: &str) -> bool {
    let before_digits = text.trim_end_matches(|character: char| character.is_ascii_hexdigit());
    ["run_", "otel-"].iter().any(|prefix| prefix.contains(text) || prefix.ends_with(before_digits))
}

fn parse_status(name: &str) -> Result<RunStatus> {
    serde_json::from_value(name.to_lowercase().into())
        .map_err(|cause| Error::invalid(format!("no such status: {cause}")))
}

fn parse_source(name: &str) -> Result<Source> {
    Ok(match name {
        "manual" => Source::Manual,
        "schedule" => Source::Schedule,
        "webhook" => Source::Webhook,
        "eval" => Source::Eval,
        "record" | "observe" => Source::Record,
        "otel" | "otel-import" => Source::Otel,
        "python-binex" => Source::PythonBinex,
        _ => {
            return Err(Error::invalid(format!("`{name}` is no source of runs"))
                .with_hint("use manual, schedule, webhook, eval, record, otel or python-binex"));
        }
    })
}

/// A span counts back from now. A date or a time without an offset is in the daemon's time zone.
fn parse_time(name: &str, written: &str) -> Result<Timestamp> {
    let written = written.trim();
    let back_from_now = || {
        let span = written.parse::<Span>().ok()?.to_duration(SpanRelativeTo::days_are_24_hours()).ok()?;
        jiff::Timestamp::now().checked_sub(span.abs()).ok()
    };
    // The last days of the year 9999, which people write for "never", are past the last timestamp.
    let local = || Some(TimeZone::system().to_timestamp(written.parse().ok()?).unwrap_or(jiff::Timestamp::MAX));
    match written.parse::<jiff::Timestamp>().ok().or_else(back_from_now).or_else(local) {
        Some(time) => Ok(Timestamp(time.as_microsecond())),
        None => Err(Error::invalid(format!("`{name}` cannot be `{written}`"))
            .with_hint("give a span such as 30m, 12h, 7d or 2w, or a date such as 2027-01-31")),
    }
}
