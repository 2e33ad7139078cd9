//! `binex ui`: gets a link that signs a browser in, and opens it.

use std::process::{Command, Stdio};

use binex_proto::Result;

use crate::exit::Exit;
use crate::print::{note, out};
use crate::session::Session;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Only print the link
    #[arg(long)]
    no_browser: bool,
}

pub(crate) async fn execute(session: &Session, Args { no_browser }: Args) -> Result<Exit> {
    let link = session.daemon().await?.create_ui_link(session.caller.clone()).await?.into_inner();
    session.show(&link, |link| out!("{}", link.url));
    let wants_browser = !no_browser && !session.wants_json();
    let is_opened = wants_browser && open_in_browser(session, &link.url).is_ok();
    if !is_opened {
        note!("Open it within ten minutes. It signs one browser in.");
    }
    Ok(Exit::Success)
}

/// Other users can read a command line, so the browser is given a private file that leads to the link.
fn open_in_browser(session: &Session, url: &str) -> std::io::Result<()> {
    let page = session.home.path().join("open-ui.html");
    std::fs::write(&page, format!("<!doctype html><meta http-equiv=refresh content='0;url={url}'>"))?;
    let opener = if cfg!(target_os = "macos") { "open" } else { "xdg-open" };
    Command::new(opener).arg(page).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).spawn()?;
    Ok(())
}
