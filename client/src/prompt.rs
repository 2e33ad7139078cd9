//! A command's own questions to the person. The questions of a run are asked in `follow`.

use std::fmt::Display;

use crate::print::write_err;

/// Prints a prompt on stderr, and reads a line. Returns it trimmed, or an empty text if no line can be read.
pub(crate) fn ask(prompt: impl Display) -> String {
    write_err(prompt);
    let mut line = String::new();
    match std::io::stdin().read_line(&mut line) {
        Ok(_) => line.trim().to_owned(),
        Err(_) => String::new(),
    }
}
