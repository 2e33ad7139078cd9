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
    fn read_new_text(&mut self) -> io::Result<String> {
        let mut file = File::open(&self.path)?;
        // A file that is shorter than what has been read is a new one, after the log was rotated.
        let start = if file.metadata()?.len() < self.position { 0 } else { self.position };
        file.seek(SeekFrom::Start(start))?;
        let mut text = String::new();
        file.read_to_string(&mut text)?;
        self.position = start + text.len() as u64;
        Ok(text)
    }
}
