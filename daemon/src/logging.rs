//! The daemon's log: `binexd.log` in the home, which is bounded in size, and stderr when in the foreground.

use std::io::IsTerminal;
use std::sync::Mutex;

use binex_proto::Home;
use file_rotate::compression::Compression;
use file_rotate::suffix::AppendCount;
use file_rotate::{ContentLimit, FileRotate};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt::{self, MakeWriter};
use tracing_subscriber::prelude::*;
use tracing_subscriber::{Layer, Registry};

const FILE_BYTES: usize = 10 << 20;
const OLDER_FILES: usize = 2;

pub(crate) fn start(home: &Home, is_detached: bool) {
    let level = std::env::var("BINEX_LOG").ok().and_then(|level| level.parse().ok()).unwrap_or(tracing::Level::INFO);
    let limit = ContentLimit::BytesSurpassed(FILE_BYTES);
    let file = FileRotate::new(home.log(), AppendCount::new(OLDER_FILES), limit, Compression::None, None);
    let mut layers = vec![layer(Mutex::new(file), false)];
    layers.extend((!is_detached).then(|| layer(std::io::stderr, std::io::stderr().is_terminal())));
    // Libraries log request bodies, which hold prompts and keys.
    tracing_subscriber::registry()
        .with(layers)
        .with(Targets::new().with_target(env!("CARGO_CRATE_NAME"), level))
        .init();
    std::panic::set_hook(Box::new(|panic| tracing::error!("{panic}")));
}

fn layer(
    writer: impl for<'a> MakeWriter<'a> + Send + Sync + 'static,
    has_colour: bool,
) -> Box<dyn Layer<Registry> + Send + Sync> {
    let layer = fmt::layer().with_writer(writer).with_ansi(has_colour).with_target(false);
    match std::env::var("BINEX_LOG_FORMAT").as_deref() {
        Ok("json") => layer.json().flatten_event(true).boxed(),
        _ => layer.boxed(),
    }
}
