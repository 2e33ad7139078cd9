//! Problems found in a file, and how they are shown.

use std::borrow::Cow;
use std::collections::HashSet;

use annotate_snippets::{AnnotationKind, Level, Renderer, Snippet};
use binex_proto::{Diagnostic, Error, Severity};

use super::Span;

/// More would be noise, and each costs a search for a suggestion.
const MAX_SHOWN: usize = 100;
/// How much of a long line is shown on either side of a problem.
const WINDOW: usize = 100;

#[derive(Debug, Default)]
pub(crate) struct Findings {
    list: Vec<Finding>,
    errors: usize,
}

#[derive(Debug)]
pub(crate) struct Finding {
    severity: Severity,
    span: Span,
    message: String,
    hint: Option<String>,
    /// Whether this is among the first findings of its severity, which alone are shown.
    shown: bool,
}

impl Finding {
    pub(crate) fn hint(&mut self, hint: impl Into<String>) -> &mut Self {
        self.hint = Some(hint.into());
        self
    }

    /// Hints at the name that `written` is probably a typo of, if there is one.
    pub(crate) fn suggest<'a>(&mut self, written: &str, names: impl IntoIterator<Item = &'a str>) -> &mut Self {
        match self.shown.then(|| nearest(written, names)).flatten() {
            Some(name) => self.hint(format!("did you mean `{name}`?")),
            None => self,
        }
    }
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
        let shown = if is_error { self.errors } else { self.list.len() - self.errors } < MAX_SHOWN;
        self.errors += usize::from(is_error);
        self.list.push_mut(Finding { severity, span: span.clone(), message: message.into(), hint: None, shown })
    }

    pub(crate) fn has_errors(&self) -> bool {
        self.errors > 0
    }

    /// The findings in file order. `mask` keeps secrets out of them.
    pub(crate) fn diagnostics(self, file: &str, source: &str, mask: impl Fn(&str) -> Cow<'_, str>) -> Vec<Diagnostic> {
        let (mut shown, hidden): (Vec<_>, Vec<_>) = self.list.into_iter().partition(|finding| finding.shown);
        shown.sort_by_key(|finding| finding.span.start);
        // An alias repeats its anchor's problems.
        let mut seen = HashSet::new();
        shown.retain(|finding| seen.insert((finding.span.clone(), finding.message.clone())));
        let mut diagnostics: Vec<_> = shown.iter().map(|finding| finding.describe(file, source, &mask)).collect();
        if !hidden.is_empty() {
            let message = format!("{} more problems are not shown", hidden.len());
            let rendered = format!("warning: {message}");
            let severity = Severity::Warning.into();
            diagnostics.push(Diagnostic { severity, message, rendered, file: file.into(), ..Diagnostic::default() });
        }
        diagnostics
    }
}

impl Finding {
    fn describe(&self, file: &str, source: &str, mask: impl Fn(&str) -> Cow<'_, str>) -> Diagnostic {
        let (before, after) = source.split_at(self.span.start);
        let line = before.bytes().filter(|&byte| byte == b'\n').count() + 1;
        let before = before.rsplit('\n').next().unwrap_or("");
        let after = after.split('\n').next().unwrap_or("");
        let column = before.chars().count() + 1;

        // Masking comes before cutting, or half a secret could show.
        let (marked, after) = after.split_at(after.floor_char_boundary(self.span.len()));
        let (before, marked, after) = (mask(before), mask(marked), mask(after));
        let before = &before[before.ceil_char_boundary(before.len().saturating_sub(WINDOW))..];
        let marked = &marked[..marked.floor_char_boundary(WINDOW)];
        let snippet = format!("{before}{marked}{}", &after[..after.floor_char_boundary(WINDOW)]);

        let message = crate::model::excerpt(&mask(&self.message), 1000);
        let hint = self.hint.as_deref().map(|hint| mask(hint).into_owned());
        let level = if self.severity == Severity::Error { Level::ERROR } else { Level::WARNING };
        let mark = AnnotationKind::Primary.span(before.len()..before.len() + marked.len());
        let report = level
            .primary_title(&message)
            .element(Snippet::source(&snippet).line_start(line).path(file).annotation(mark))
            .elements(hint.iter().map(|hint| Level::HELP.with_name("hint").message(hint)));
        let rendered = Renderer::plain().render(&[report]);
        let (line, column) = (line as u32, column as u32);
        Diagnostic { severity: self.severity.into(), message, file: file.into(), line, column, hint, rendered }
    }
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

/// The name that `written` is a near miss of.
pub(crate) fn nearest<'a>(written: &str, names: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let fold = |name: &str| name.to_lowercase().replace(['_', '-', ' '], "");
    let written = fold(written);
    let allowed = if written.len() <= 5 { 1 } else { 2 };
    names
        .into_iter()
        .map(|name| (fold(name), name))
        .filter(|(folded, _)| folded.len().abs_diff(written.len()) <= allowed)
        .map(|(folded, name)| (strsim::osa_distance(&written, &folded), name))
        .filter(|&(distance, _)| distance <= allowed)
        .min_by_key(|&(distance, _)| distance)
        .map(|(_, name)| name)
}
