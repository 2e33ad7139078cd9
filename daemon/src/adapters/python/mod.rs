//! Users' Python: `local://` handlers, tools and plugins, the frameworks' included.
//!
//! Their code runs in worker processes, each of which serves one call at a time and speaks one line of JSON for each
//! message. A pool keeps workers warm between calls, for as long as their interpreter, variables and code are unchanged.

mod adapter;
mod frames;
mod output;
mod pool;
mod process;
mod registry;
mod sdk;
mod worker;

pub(crate) use adapter::PythonAdapter;
pub(super) use adapter::while_beating;
pub(crate) use registry::plugin_for;
