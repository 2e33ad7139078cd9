//! Writing to stdout and stderr. Unlike `println!`, nothing here panics when a pipe or a terminal has closed.

use std::fmt::Display;
use std::io::{ErrorKind, Write};

use serde::Serialize;

/// Prints a line on stdout.
macro_rules! out {
    ($($format:tt)*) => { $crate::print::write_out(format_args!("{}\n", format_args!($($format)*))) };
}

/// Prints a line on stderr.
macro_rules! note {
    ($($format:tt)*) => { $crate::print::write_err(format_args!("{}\n", format_args!($($format)*))) };
}

pub(crate) use {note, out};

/// Ends the process if stdout cannot be written, unless the reason is that its reader has left.
pub(crate) fn write_out(text: impl Display) {
    if let Err(cause) = std::io::stdout().write_all(text.to_string().as_bytes())
        && cause.kind() != ErrorKind::BrokenPipe
    {
        note!("Error: cannot write the output: {cause}");
        std::process::exit(1);
    }
}

/// Ignores a failure, because stderr may be gone with its terminal.
pub(crate) fn write_err(text: impl Display) {
    let _ = std::io::stderr().write_all(text.to_string().as_bytes());
}

pub(crate) fn json(value: &impl Serialize) {
    match serde_json::to_string_pretty(value) {
        Ok(text) => out!("{text}"),
        Err(cause) => note!("Error: the reply is not JSON: {cause}"),
    }
}

pub(crate) fn table(header: &[&str], rows: impl IntoIterator<Item = Vec<String>>) {
    out!("{}", table_text(header, rows));
}

pub(crate) fn table_text(header: &[&str], rows: impl IntoIterator<Item = Vec<String>>) -> String {
    let mut table = comfy_table::Table::new();
    table.load_style(comfy_table::presets::NOTHING).set_header(header).add_rows(rows);
    for column in table.column_iter_mut() {
        column.set_padding((0, 2));
    }
    table.trim_fmt()
}
