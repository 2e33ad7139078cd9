//! The certificates that a run trusts: the system's, and those that its own variables name.
//!
//! The files are read here and not by a TLS library, since those take `SSL_CERT_FILE` and `SSL_CERT_DIR` from the
//! process, and would so lend the daemon's to every run.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use binex_proto::{CERTIFICATE_FILE_VARIABLES, CERTIFICATE_FOLDERS_VARIABLE};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;

use crate::project::Environment;

/// Where the distributions of Linux keep their roots. The first file that exists is read, and each folder.
const SYSTEM_FILES: [&str; 5] = [
    "/etc/ssl/certs/ca-certificates.crt",
    "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem",
    "/etc/pki/tls/certs/ca-bundle.crt",
    "/etc/ssl/ca-bundle.pem",
    "/etc/ssl/cert.pem",
];
const SYSTEM_FOLDERS: [&str; 2] = ["/etc/ssl/certs", "/etc/pki/tls/certs"];
/// A bundle of all public roots is about 200 KB.
const MAX_FILE_BYTES: u64 = 16 << 20;

pub(super) type Certificates = Vec<CertificateDer<'static>>;

/// The files and folders that a run's variables name.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) struct TrustPaths {
    files: Vec<NamedPath>,
    folders: Vec<NamedPath>,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
struct NamedPath {
    variable: &'static str,
    path: PathBuf,
}

/// What a run's files and folders hold.
#[derive(Debug, Default)]
pub(super) struct OwnCertificates {
    pub(super) certificates: Certificates,
    /// A sentence for each path that gave nothing. These matter only once a server is refused.
    pub(super) problems: Vec<String>,
}

impl TrustPaths {
    pub(crate) fn of(env: &Environment) -> Self {
        let mut paths = Self { files: Vec::new(), folders: Vec::new() };
        for variable in CERTIFICATE_FILE_VARIABLES {
            if let Some(path) = env.setting(variable) {
                paths.files.push(NamedPath { variable, path: path.into() });
            }
        }
        let folders = env.setting(CERTIFICATE_FOLDERS_VARIABLE).unwrap_or_default();
        for folder in folders.split(':').filter(|folder| !folder.is_empty()) {
            paths.folders.push(NamedPath { variable: CERTIFICATE_FOLDERS_VARIABLE, path: folder.into() });
        }
        paths
    }

    /// Whether a certificate at this path would be trusted. The path has its links followed.
    pub(crate) fn includes(&self, path: &Path) -> bool {
        let leads_to = |named: &Path, target: &Path| named.canonicalize().unwrap_or(named.to_owned()) == target;
        let is_in_folder = |folder: &NamedPath| path.parent().is_some_and(|parent| leads_to(&folder.path, parent));
        self.folders.iter().any(is_in_folder) || self.all_files().iter().any(|file| leads_to(file, path))
    }

    fn all_files(&self) -> Vec<PathBuf> {
        let mut paths = Vec::from_iter(self.files.iter().map(|file| file.path.clone()));
        for folder in &self.folders {
            paths.extend(entries_of(&folder.path).unwrap_or_default());
        }
        paths
    }

    /// A number that changes whenever a file does, the system's included. No file is read for it.
    pub(super) fn version(&self) -> u64 {
        let mut paths = Vec::from_iter(SYSTEM_FILES.iter().chain(&SYSTEM_FOLDERS).map(PathBuf::from));
        paths.extend(self.all_files());
        let mut hasher = DefaultHasher::new();
        for path in paths {
            let stamp = path.metadata().ok().map(|file| (file.ino(), file.len(), file.ctime(), file.ctime_nsec()));
            (path, stamp).hash(&mut hasher);
        }
        hasher.finish()
    }

    /// Fails if files are named and none can be read. A folder may be missing, as it may for OpenSSL.
    pub(super) fn read(&self) -> Result<OwnCertificates, String> {
        let mut own = OwnCertificates::default();
        let mut has_readable_file = false;
        for file in &self.files {
            let found = certificates_in_file(&file.path);
            has_readable_file |= found.is_ok();
            own.add(file, found);
        }
        if !self.files.is_empty() && !has_readable_file {
            return Err(format!("{}; correct the variable, or unset it", own.problems.join("; ")));
        }
        for folder in &self.folders {
            own.add(folder, certificates_in_folder(&folder.path));
        }
        Ok(own)
    }
}

impl OwnCertificates {
    fn add(&mut self, source: &NamedPath, found: io::Result<Certificates>) {
        let problem = match found {
            Ok(certificates) if certificates.is_empty() => "holds no certificate in PEM form".to_owned(),
            Ok(certificates) => return self.certificates.extend(certificates),
            Err(cause) => format!("cannot be read: {cause}"),
        };
        self.problems.push(format!("{} names {}, which {problem}", source.variable, source.path.display()));
    }
}

/// The roots of a system that keeps them in files.
pub(super) fn system_certificates() -> Certificates {
    let bundle = SYSTEM_FILES.iter().find_map(|file| certificates_in_file(Path::new(file)).ok());
    let mut certificates = bundle.unwrap_or_default();
    for folder in SYSTEM_FOLDERS {
        certificates.extend(certificates_in_folder(Path::new(folder)).unwrap_or_default());
    }
    certificates
}

/// Whatever else the folder holds, such as keys, notes and broken links, is passed over.
fn certificates_in_folder(folder: &Path) -> io::Result<Certificates> {
    let files = entries_of(folder)?;
    Ok(files.iter().flat_map(|file| certificates_in_file(file).unwrap_or_default()).collect())
}

fn entries_of(folder: &Path) -> io::Result<Vec<PathBuf>> {
    Ok(folder.read_dir()?.flatten().map(|entry| entry.path()).collect())
}

fn certificates_in_file(path: &Path) -> io::Result<Certificates> {
    // Opening a pipe or a device could block for ever.
    let metadata = path.metadata()?;
    if !metadata.is_file() {
        return Err(io::Error::other("it is not a file"));
    }
    if metadata.len() > MAX_FILE_BYTES {
        return Err(io::Error::other(format!("it is over {} MiB", MAX_FILE_BYTES >> 20)));
    }
    let bytes = std::fs::read(path)?;
    let pem = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes);
    Ok(CertificateDer::pem_slice_iter(pem).flatten().collect())
}

#[cfg(target_os = "linux")]
#[test]
fn the_systems_roots_are_found() {
    let mut roots = rustls::RootCertStore::empty();
    roots.add_parsable_certificates(system_certificates());
    assert!(!roots.is_empty(), "install the package ca-certificates");
}
