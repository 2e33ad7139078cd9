//! End-to-end tests of the real programs. Each owns a daemon, a temporary folder and loopback mocks.

mod agents;
mod cli;
mod daemon;
mod docs;
mod durability;
mod eval;
mod examples;
mod frameworks;
mod gateway;
mod handlers;
mod harness;
mod humans;
mod inspect;
mod mcp;
mod mcp_hosts;
mod models;
mod otel;
mod plugins;
mod providers;
mod replay;
mod secrets;
mod standard_a2a;
mod workers;
