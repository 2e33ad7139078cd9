//! `binexd`. See docs/architecture.md for the map of these modules.

mod adapters;
mod analysis;
mod api;
mod blocking;
mod config;
mod document;
mod engine;
mod files;
mod gateway;
mod home_watch;
mod http;
mod json;
#[cfg(test)]
mod laws;
mod logging;
mod model;
mod otel;
mod project;
mod providers;
mod python_binex;
mod python_site;
mod runtime;
mod secrets;
mod server;
mod service;
mod store;
#[cfg(test)]
mod testing;
mod to_api;
mod wire;
mod wires;
mod workflow;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use server::main;

/// No lock guards data that a panic could leave half changed, so one run's fault need not spread.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
