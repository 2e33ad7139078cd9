//! The one validator, used by `validate`, by every new run and by recovery.
//!
//! `load`, in `whole.rs`, parses the text, and a `Loader` then reads the tree in these steps:
//!
//! 1. `top_level.rs` reads the workflow's own keys, and runs the steps below.
//! 2. `outline.rs` lists the nodes, with patterns and `foreach` expanded, so that any node can refer to any other.
//! 3. `overrides.rs` applies a replay's changes to them.
//! 4. `node.rs` reads each node, with the help of one file for each group of keys.
//! 5. `handlers.rs`, `otherwise.rs` and `output.rs` add what follows from several nodes together.
//! 6. `reference_edges.rs` and `loops.rs` add the dependencies that references and loops imply.
//!
//! A method that reads a value reports what is wrong with it and returns `None`. Its caller goes on with the next
//! value, so that one pass finds every problem.

mod agent;
mod checks;
mod child;
mod conditions;
mod decisions;
mod flow;
mod graph;
mod handlers;
mod http;
mod inputs;
mod llm;
mod loader;
mod loops;
mod node;
mod node_edits;
mod node_ids;
mod options;
mod otherwise;
mod outline;
mod output;
mod overrides;
mod patterns;
mod placeholder;
mod policy;
mod prompts;
mod python;
mod raw_node;
mod recent;
mod reference_edges;
mod references;
mod remote;
mod shell;
mod templates;
mod tools;
mod top_level;
mod triggers;
mod wait;
mod whole;
mod wiring;
mod workspace;

pub(crate) use self::loader::GivenInputs;
pub(crate) use self::options::{Bindings, Origin, Purpose};
pub(crate) use self::recent::RecentLoads;
pub(crate) use self::whole::{Loaded, load, unused_var_warning};
