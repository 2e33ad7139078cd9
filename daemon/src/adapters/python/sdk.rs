//! The worker and its `binex` package, which travel inside this binary.

use std::io;
use std::path::{Path, PathBuf};

macro_rules! embed {
    ($($path:literal),* $(,)?) => { &[$(($path, include_str!(concat!("../../../python/", $path)))),*] };
}

/// Each file's path and text.
const FILES: &[(&str, &str)] = embed![
    "__main__.py",
    "binex/__init__.py",
    "binex/_calling.py",
    "binex/_frameworks/__init__.py",
    "binex/_frameworks/autogen.py",
    "binex/_frameworks/base.py",
    "binex/_frameworks/crewai.py",
    "binex/_frameworks/langchain.py",
    "binex/_json.py",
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
];

/// Writes the files under `home`, in a folder named after their content, and returns that folder.
pub(super) fn unpack(home: &Path) -> io::Result<PathBuf> {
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
        let package = Path::new(env!("CARGO_MANIFEST_DIR")).join("python/binex");
        for entry in walkdir::WalkDir::new(package).into_iter().map(Result::unwrap) {
            let is_module = entry.path().extension().is_some_and(|extension| extension == "py");
            assert!(!is_module || FILES.iter().any(|(path, _)| entry.path().ends_with(path)), "{entry:?}");
        }
        assert!(FILES.iter().any(|(_, text)| text.contains(&format!("__version__ = \"{}\"", binex_proto::VERSION))));
    }
}
