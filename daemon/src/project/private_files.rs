//! The files that are known, by their names, to hold secrets.

/// Files and folders that no model may use, and that are not copied into a workspace.
pub(crate) const PRIVATE_FILES: &[&str] = &[".env", ".envrc", ".git", ".binex", ".ssh", ".aws", ".gnupg", ".netrc"];

pub(crate) fn is_private_file(name: &std::ffi::OsStr) -> bool {
    let name = name.to_string_lossy().to_lowercase();
    PRIVATE_FILES.contains(&name.as_str()) || name.starts_with(".env.") && name != ".env.example"
}
