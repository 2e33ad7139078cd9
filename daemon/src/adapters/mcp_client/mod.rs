//! The client of a workflow's `mcp_servers`.
//!
//! A server is either a program that speaks over stdin and stdout (`program.rs`), or a URL. A URL is tried with
//! streamable HTTP first (`streamable.rs`), and then with the older transport of server-sent events (`sse.rs`). Each of
//! the three gives a `Session`, on which `handshake.rs` agrees on a revision of the protocol. A run's `Connection` is
//! such a session with the server's tools.
//!
//! rmcp matches replies to requests, answers the server's own requests, and keeps the sessions of streamable HTTP. The
//! bytes are read here (`messages.rs`), so that the limit on their size holds while they come in, and no reply is lost.

mod connections;
mod handshake;
mod listing;
mod messages;
mod program;
mod remote;
mod result;
mod session;
mod sse;
mod streamable;

pub(super) use self::connections::{Connection, McpConnections, Surroundings};
