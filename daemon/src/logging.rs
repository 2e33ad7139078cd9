//! The daemon's log: `binexd.log` in the home, which is bounded in size, and stderr when in the foreground.

use std::io::IsTerminal;
use std::sync::Mutex;

use binex_proto::Home;
use file_rotate::compression::Compression;
use file_rotate::suffix::AppendCount;
use file_rotate::{ContentLimit, FileRotate};
use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt::{self, MakeWriter};
use tracing_subscriber::prelude::*;
use tracing_subscriber::{Layer, Registry};

const MAX_FILE_BYTES: usize = 10 << 20;
const OLDER_FILES_KEPT: usize = 2;

#[derive(PartialEq, Eq)]
enum Style {
    Plain,
    Coloured,
}

pub(crate) fn start(home: &Home, is_detached: bool) {
    let limit = ContentLimit::BytesSurpassed(MAX_FILE_BYTES);
    let file = FileRotate::new(home.log(), AppendCount::new(OLDER_FILES_KEPT), limit, Compression::None, None);
    let mut layers = vec![layer(Mutex::new(file), Style::Plain)];
    if !is_detached {
        let style = if std::io::stderr().is_terminal() { Style::Coloured } else { Style::Plain };
        layers.push(layer(std::io::stderr, style));
    }
    // Libraries are left out because they log request bodies, which hold prompts and keys.
    let only_this_crate = Targets::new().with_target(env!("CARGO_CRATE_NAME"), chosen_level().unwrap_or(Level::INFO));
    tracing_subscriber::registry().with(layers).with(only_this_crate).init();
    std::panic::set_hook(Box::new(|panic| tracing::error!("{panic}")));
}

fn chosen_level() -> Option<Level> {
    std::env::var("BINEX_LOG").ok()?.parse().ok()
}

fn layer(
    writer: impl for<'a> MakeWriter<'a> + Send + Sync + 'static,
    style: Style,
) -> Box<dyn Layer<Registry> + Send + Sync> {
    let layer = fmt::layer().with_writer(writer).with_ansi(style == Style::Coloured).with_target(false);
    let wants_json = std::env::var("BINEX_LOG_FORMAT").is_ok_and(|format| format == "json");
    if wants_json { layer.json().flatten_event(true).boxed() } else { layer.boxed() }
}
