//! Problems found in a file, and how they are shown.

use std::borrow::Cow;
use std::collections::HashSet;

use annotate_snippets::{AnnotationKind, Level, Renderer, Snippet};
use binex_proto::{Diagnostic, Error, Severity};

use super::spelling::nearest;
use super::tree::Span;
use crate::model::excerpt;

/// The most errors that are shown, and the most warnings. More would be noise, and each costs a search for a
/// suggestion.
const MAX_SHOWN: usize = 100;
/// How much of a long line is shown on either side of a problem.
const CONTEXT_BYTES: usize = 100;
const MAX_MESSAGE_LENGTH: usize = 1000;

/// The problems of one file, in the order in which they were found.
#[derive(Debug, Default)]
pub(crate) struct Findings {
    list: Vec<Finding>,
    error_count: usize,
}

#[derive(Debug)]
pub(crate) struct Finding {
    severity: Severity,
    span: Span,
    message: String,
    hint: Option<String>,
    /// Whether this is among the first `MAX_SHOWN` findings of its severity.
    is_shown: bool,
}

impl Findings {
    pub(crate) fn error(&mut self, span: &Span, message: impl Into<String>) -> &mut Finding {
        self.add(Severity::Error, span, message)
    }

    pub(crate) fn warning(&mut self, span: &Span, message: impl Into<String>) -> &mut Finding {
        self.add(Severity::Warning, span, message)
    }

    pub(crate) fn add(&mut self, severity: Severity, span: &Span, message: impl Into<String>) -> &mut Finding {
        let is_error = severity == Severity::Error;
        let earlier_of_severity = if is_error { self.error_count } else { self.list.len() - self.error_count };
        let is_shown = earlier_of_severity < MAX_SHOWN;
        if is_error {
            self.error_count += 1;
        }
        self.list.push_mut(Finding { severity, span: span.clone(), message: message.into(), hint: None, is_shown })
    }

    pub(crate) fn has_errors(&self) -> bool {
        self.error_count > 0
    }

    /// The findings in file order. `mask` keeps secrets out of them.
    pub(crate) fn diagnostics(self, file: &str, source: &str, mask: impl Fn(&str) -> Cow<'_, str>) -> Vec<Diagnostic> {
        let (mut shown, hidden): (Vec<_>, Vec<_>) = self.list.into_iter().partition(|finding| finding.is_shown);
        shown.sort_by_key(|finding| finding.span.start);
        // Each YAML alias repeats the problems of its anchor, and one copy of them is enough.
        let mut seen = HashSet::new();
        shown.retain(|finding| seen.insert((finding.span.clone(), finding.message.clone())));
        let mut diagnostics: Vec<_> = shown.iter().map(|finding| finding.to_diagnostic(file, source, &mask)).collect();
        if !hidden.is_empty() {
            diagnostics.push(warning_without_position(file, format!("{} more problems are not shown", hidden.len())));
        }
        diagnostics
    }
}

impl Finding {
    /// Sets the hint, in place of any earlier one.
    pub(crate) fn hint(&mut self, hint: impl Into<String>) -> &mut Self {
        self.hint = Some(hint.into());
        self
    }

    /// If `written` is probably a typo of one of the names, hints at that name in place of any earlier hint.
    pub(crate) fn suggest<'a>(&mut self, written: &str, names: impl IntoIterator<Item = &'a str>) -> &mut Self {
        if self.is_shown
            && let Some(name) = nearest(written, names)
        {
            self.hint(format!("did you mean `{name}`?"));
        }
        self
    }

    fn to_diagnostic(&self, file: &str, source: &str, mask: impl Fn(&str) -> Cow<'_, str>) -> Diagnostic {
        let line = SourceLine::around(&self.span, source);
        let snippet = line.snippet(&mask);
        let message = excerpt(&mask(&self.message), MAX_MESSAGE_LENGTH);
        let hint = self.hint.as_deref().map(|hint| mask(hint).into_owned());

        let level = if self.severity == Severity::Error { Level::ERROR } else { Level::WARNING };
        let mark = AnnotationKind::Primary.span(snippet.marked);
        let mut report = level
            .primary_title(&message)
            .element(Snippet::source(&snippet.text).line_start(line.number).path(file).annotation(mark));
        if let Some(hint) = &hint {
            report = report.element(Level::HELP.with_name("hint").message(hint));
        }
        let rendered = Renderer::plain().render(&[report]);
        Diagnostic {
            severity: self.severity.into(),
            message,
            file: file.into(),
            line: line.number as u32,
            column: line.column() as u32,
            hint,
            rendered,
        }
    }
}

/// The line on which a span starts, in three parts.
struct SourceLine<'a> {
    /// From 1.
    number: usize,
    before: &'a str,
    /// As much of the span as is on this line.
    marked: &'a str,
    after: &'a str,
}

/// What is shown of a line, and the part of it to underline.
struct MarkedText {
    text: String,
    marked: Span,
}

impl<'a> SourceLine<'a> {
    fn around(span: &Span, source: &'a str) -> Self {
        let (up_to_span, from_span) = source.split_at(span.start);
        let number = up_to_span.bytes().filter(|&byte| byte == b'\n').count() + 1;
        let before = up_to_span.rsplit('\n').next().unwrap_or("");
        let rest_of_line = from_span.split('\n').next().unwrap_or("");
        let (marked, after) = rest_of_line.split_at(rest_of_line.floor_char_boundary(span.len()));
        Self { number, before, marked, after }
    }

    /// The column at which the span starts, from 1.
    fn column(&self) -> usize {
        self.before.chars().count() + 1
    }

    /// Each part is masked before it is cut to length, or half a secret could show.
    fn snippet(&self, mask: impl Fn(&str) -> Cow<'_, str>) -> MarkedText {
        let mut text = end_of(&mask(self.before)).to_owned();
        let start = text.len();
        text.push_str(start_of(&mask(self.marked)));
        let end = text.len();
        text.push_str(start_of(&mask(self.after)));
        MarkedText { text, marked: start..end }
    }
}

fn start_of(text: &str) -> &str {
    &text[..text.floor_char_boundary(CONTEXT_BYTES)]
}

fn end_of(text: &str) -> &str {
    &text[text.ceil_char_boundary(text.len().saturating_sub(CONTEXT_BYTES))..]
}

/// A warning about a file as a whole.
pub(crate) fn warning_without_position(file: &str, message: String) -> Diagnostic {
    let rendered = format!("warning: {message}");
    Diagnostic { severity: Severity::Warning.into(), message, rendered, file: file.to_owned(), ..Diagnostic::default() }
}

/// The error for a file that has problems.
pub(crate) fn refusal(file: &str, diagnostics: Vec<Diagnostic>) -> Error {
    let errors: Vec<_> = diagnostics.iter().filter(|found| found.severity() == Severity::Error).collect();
    let message = match errors[..] {
        [only] => format!("{file}:{}: {}", only.line, only.message),
        _ => format!("{file} has {} errors", errors.len()),
    };
    Error { diagnostics, ..Error::invalid(message) }
}
