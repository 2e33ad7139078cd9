//! The version of Binex, which a client states in every request.

pub const VERSION: &str = env!("CARGO_PKG_VERSION");

/// The request header in which a client states its version.
pub const VERSION_HEADER: &str = "binex-version";
