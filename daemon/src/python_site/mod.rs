//! Where a project's Python runs, and which of the project's files it would load.
//!
//! A [`Site`] is an interpreter with its folders and variables. It finds the modules behind a dotted path by reading
//! their `import` lines, without starting Python. Fingerprints, the cache and the worker pool all depend on that.

mod import_roots;
mod imports;
mod modules;
mod site;
mod sources;
mod tokens;

pub(crate) use site::Site;
pub(crate) use sources::Sources;
