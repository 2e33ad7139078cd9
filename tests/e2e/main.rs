//! End-to-end tests of the real programs. Each owns a daemon, a temporary folder and loopback mocks.

mod agents;
mod cli;
mod daemon;
mod docs;
mod durability;
mod examples;
mod frameworks;
mod gateway;
mod handlers;
mod harness;
mod humans;
mod models;
mod plugins;
mod providers;
mod secrets;
mod standard_a2a;
mod workers;
