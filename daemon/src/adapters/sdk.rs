//! The worker, its `binex` package and the recorder's hooks, which travel inside this binary.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use crate::model::{Failure, FailureKind};

macro_rules! embed {
    ($($path:literal),* $(,)?) => { &[$(($path, include_str!(concat!("../../python/", $path)))),*] };
}

/// Each file's path and text.
const FILES: &[(&str, &str)] = embed![
    "__main__.py",
    "_binex_recorder/__init__.py",
    "_binex_recorder/children.py",
    "_binex_recorder/clients.py",
    "_binex_recorder/install.py",
    "_binex_recorder/link.py",
    "_binex_recorder/places.py",
    "binex/__init__.py",
    "binex/_calling.py",
    "binex/_frameworks/__init__.py",
    "binex/_frameworks/autogen.py",
    "binex/_frameworks/base.py",
    "binex/_frameworks/crewai.py",
    "binex/_frameworks/graph_interrupts.py",
    "binex/_frameworks/graph_journal.py",
    "binex/_frameworks/graph_run.py",
    "binex/_frameworks/graph_values.py",
    "binex/_frameworks/langchain.py",
    "binex/_identity.py",
    "binex/_json.py",
    "binex/_observe.py",
    "binex/_run.py",
    "binex/_step.py",
    "binex/_worker/__init__.py",
    "binex/_worker/channel.py",
    "binex/_worker/errors.py",
    "binex/_worker/serve.py",
    "binex/_worker/sources.py",
    "binex/_worker/state.py",
    "binex/adapters/__init__.py",
    "binex/adapters/base.py",
    "binex/adapters/local.py",
    "binex/artifacts/__init__.py",
    "binex/artifacts/binary.py",
    "binex/models/__init__.py",
    "binex/models/_base.py",
    "binex/models/agent.py",
    "binex/models/artifact.py",
    "binex/models/cost.py",
    "binex/models/task.py",
    "binex/tools.py",
    "binex/trace.py",
    "hooks/node.cjs",
    "hooks/sitecustomize.py",
];

pub(super) struct Sdk {
    home: PathBuf,
    /// `None` until the files have been unpacked.
    folder: Mutex<Option<PathBuf>>,
}

impl Sdk {
    pub(super) fn new(home: &Path) -> Self {
        Self { home: home.to_owned(), folder: Mutex::default() }
    }

    /// The first call unpacks the files.
    pub(super) fn folder(&self) -> Result<PathBuf, Failure> {
        // Holding the lock keeps one program from starting on files that another call is still writing.
        let mut unpacked = crate::lock(&self.folder);
        if let Some(folder) = &*unpacked {
            return Ok(folder.clone());
        }
        let folder = unpack(&self.home).map_err(|cause| {
            Failure::new(FailureKind::Internal, format!("cannot unpack the Python package: {cause}"))
        })?;
        Ok(unpacked.insert(folder).clone())
    }
}

/// Writes the files under `home`, in a folder named after their content, and returns that folder.
fn unpack(home: &Path) -> io::Result<PathBuf> {
    let folder = home.join("python").join(&hash_of_files().to_hex()[..16]);
    for (path, text) in FILES {
        let path = folder.join(path);
        let is_intact = std::fs::read(&path).is_ok_and(|found| found == text.as_bytes());
        if !is_intact {
            std::fs::create_dir_all(path.parent().unwrap_or(&folder))?;
            std::fs::write(path, text)?;
        }
    }
    Ok(folder)
}

fn hash_of_files() -> blake3::Hash {
    let mut hasher = blake3::Hasher::new();
    for (path, text) in FILES {
        hasher.update(path.as_bytes());
        hasher.update(text.as_bytes());
    }
    hasher.finalize()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_module_is_embedded_and_the_versions_agree() {
        let package = Path::new(env!("CARGO_MANIFEST_DIR")).join("python");
        let folders = ["binex", "_binex_recorder", "hooks"].map(|name| package.join(name));
        for entry in folders.iter().flat_map(walkdir::WalkDir::new).map(Result::unwrap) {
            let is_module = entry.path().extension().is_some_and(|extension| extension == "py");
            assert!(!is_module || FILES.iter().any(|(path, _)| entry.path().ends_with(path)), "{entry:?}");
        }
        assert!(FILES.iter().any(|(_, text)| text.contains(&format!("__version__ = \"{}\"", binex_proto::VERSION))));
    }
}
