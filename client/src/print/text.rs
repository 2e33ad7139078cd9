//! Preparing text for a terminal. Nothing here prints.

use std::borrow::Cow;
use std::fmt::Display;

use console::Style;

/// Shows control characters instead of letting the terminal obey them.
pub(crate) fn safe(text: &str) -> Cow<'_, str> {
    if !text.contains(needs_escape) {
        return Cow::Borrowed(text);
    }
    let mut escaped = String::new();
    for character in text.replace("\r\n", "\n").chars() {
        if needs_escape(character) {
            escaped.extend(character.escape_default());
        } else {
            escaped.push(character);
        }
    }
    Cow::Owned(escaped)
}

fn needs_escape(character: char) -> bool {
    match character {
        '\n' | '\t' => false,
        // These two override the direction of the text that follows.
        '\u{202d}' | '\u{202e}' => true,
        other => other.is_control(),
    }
}

/// The first line of a text, made safe and cut to a width.
pub(crate) fn brief(text: &str, width: usize) -> String {
    let first_line = text.lines().next().unwrap_or("");
    console::truncate_str(&safe(first_line), width, "…").into_owned()
}

pub(crate) fn heading(title: &str) -> String {
    format!("── {} ──", safe(title))
}

pub(crate) fn size(bytes: u64) -> String {
    indicatif::HumanBytes(bytes).to_string()
}

/// A line of a unified diff, made safe, and green if it was added or red if it was removed.
pub(crate) fn coloured_diff_line(line: &str) -> impl Display {
    let colour = match line.chars().next() {
        Some('+') => Style::new().green(),
        Some('-') => Style::new().red(),
        _ => Style::new(),
    };
    colour.apply_to(safe(line))
}
