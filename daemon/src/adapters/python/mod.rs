//! Users' Python: `local://` handlers, tools and plugins, the frameworks' included.
//!
//! Their code runs in worker processes, each of which serves one call at a time and speaks one line of JSON for each
//! message. For a call, the adapter leases a worker from the pool, has it import the target, sends the request, and
//! gives the worker back. A worker that is not given back is killed. The pool keeps workers warm between calls, for as
//! long as their interpreter, variables and code are unchanged.

mod abandoned;
mod adapter;
mod blobs;
mod call_request;
mod failures;
mod frames;
mod inbox;
mod interrupts;
mod loading;
mod pool;
mod process;
mod registry;
mod slow_imports;
mod worker;

pub(crate) use adapter::PythonAdapter;
pub(crate) use registry::plugin_for;
pub(super) use slow_imports::with_heartbeats;
