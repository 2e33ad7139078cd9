//! A table, whose columns are styled by what they hold.

use maud::{Markup, html};

/// Each row has one cell for each column.
pub(super) fn table<const COLUMNS: usize>(
    columns: [Column; COLUMNS],
    rows: impl IntoIterator<Item = [Markup; COLUMNS]>,
) -> Markup {
    html! {
        div.card.scrolls {
            table {
                thead {
                    tr { @for column in &columns { th class=(column.class()) { (column.heading) } } }
                }
                tbody {
                    @for row in rows {
                        tr { @for (cell, column) in row.iter().zip(&columns) { td class=(column.class()) { (cell) } } }
                    }
                }
            }
        }
    }
}

pub(super) struct Column {
    heading: &'static str,
    is_number: bool,
    is_minor: bool,
}

impl Column {
    pub(super) fn text(heading: &'static str) -> Self {
        Self { heading, is_number: false, is_minor: false }
    }

    /// A column that is aligned as numbers are.
    pub(super) fn number(heading: &'static str) -> Self {
        Self { heading, is_number: true, is_minor: false }
    }

    /// Leaves the column out on a phone.
    pub(super) fn minor(self) -> Self {
        Self { is_minor: true, ..self }
    }

    fn class(&self) -> &'static str {
        match (self.is_number, self.is_minor) {
            (true, true) => "number minor",
            (true, false) => "number",
            (false, true) => "minor",
            (false, false) => "",
        }
    }
}
