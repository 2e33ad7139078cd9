//! Printing errors and diagnostics, on stderr.

use binex_proto::{Diagnostic, Error, Severity};
use console::{Style, style};

use super::streams::note;
use super::text::safe;

pub(crate) fn error(error: &Error) {
    diagnostics(&error.diagnostics);
    note!("{} {}", style("Error:").for_stderr().red().bold(), safe(&error.message));
    if let Some(hint) = &error.hint {
        note!("{} {}", style("hint:").for_stderr().cyan(), safe(hint));
    }
}

pub(crate) fn diagnostics(diagnostics: &[Diagnostic]) {
    for diagnostic in diagnostics {
        let rendered = safe(&diagnostic.rendered);
        let title_end = rendered.find('\n').unwrap_or(rendered.len());
        let (title, snippet) = rendered.split_at(title_end);
        let colour = match diagnostic.severity() {
            Severity::Error => Style::new().red(),
            Severity::Warning => Style::new().yellow(),
        };
        note!("{}{snippet}\n", colour.for_stderr().bold().apply_to(title));
    }
}
