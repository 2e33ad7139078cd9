//! `binex daemon logs`: shows the end of the daemon's log file, and can follow it.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::PathBuf;
use std::time::Duration;

use binex_proto::{Error, Result};

use crate::print::{self, out, safe};
use crate::session::Session;

const POLL_PERIOD: Duration = Duration::from_millis(200);

#[derive(clap::Args)]
pub(crate) struct Args {
    #[arg(short = 'n', long, default_value_t = 50)]
    lines: usize,
    /// Keep showing what is added
    #[arg(short, long)]
    follow: bool,
}

pub(super) async fn execute(session: &Session, args: Args) -> Result<()> {
    let mut log = LogReader { path: session.home.log(), position: 0 };
    let text = log
        .read_new_text()
        .map_err(|cause| Error::not_found(format!("cannot read {}: {cause}", log.path.display())))?;
    let lines: Vec<_> = text.lines().collect();
    let last_lines = &lines[lines.len().saturating_sub(args.lines)..];
    session.show(last_lines, print_lines);
    if args.follow && !session.wants_json() {
        loop {
            tokio::time::sleep(POLL_PERIOD).await;
            if let Ok(text) = log.read_new_text() {
                print::write_out(safe(&text));
            }
        }
    }
    Ok(())
}

fn print_lines(lines: &[&str]) {
    for line in lines {
        out!("{}", safe(line));
    }
}

struct LogReader {
    path: PathBuf,
    /// How many bytes of the file have been read.
    position: u64,
}

impl LogReader {
    /// Bytes that are not UTF-8 are read as the replacement character.
    fn read_new_text(&mut self) -> io::Result<String> {
        let mut file = File::open(&self.path)?;
        // A file that is shorter than what has been read is a new one, after the log was rotated.
        let start = if file.metadata()?.len() < self.position { 0 } else { self.position };
        file.seek(SeekFrom::Start(start))?;
        let mut bytes = Vec::new();
        file.read_to_end(&mut bytes)?;
        let finished = without_unfinished_character(&bytes);
        self.position = start + finished.len() as u64;
        Ok(String::from_utf8_lossy(finished).into_owned())
    }
}

/// The daemon may be halfway through writing a character, which is then left for the next read.
fn without_unfinished_character(bytes: &[u8]) -> &[u8] {
    let Some(last_chunk) = bytes.utf8_chunks().last() else { return bytes };
    let ending = last_chunk.invalid();
    let is_unfinished = str::from_utf8(ending).is_err_and(|error| error.error_len().is_none());
    if is_unfinished { &bytes[..bytes.len() - ending.len()] } else { bytes }
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    #[test]
    fn reading_goes_on_past_a_bad_byte_and_waits_for_the_rest_of_a_character() {
        let mut file = tempfile::NamedTempFile::new().unwrap();
        let mut log = LogReader { path: file.path().to_owned(), position: 0 };
        file.write_all(b"a\xffb\n\xc3").unwrap();
        assert_eq!(log.read_new_text().unwrap(), "a\u{fffd}b\n");
        file.write_all(b"\xa9\n").unwrap();
        assert_eq!(log.read_new_text().unwrap(), "é\n");
    }
}
