//! Sets the modes of files, and removes folders whatever their modes are.

use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

pub(super) const OWNER_ALL: u32 = 0o700;
pub(super) const OWNER_READ_WRITE: u32 = 0o600;
pub(super) const OWNER_READ: u32 = 0o400;

pub(super) fn set_mode(path: &Path, mode: u32) -> io::Result<()> {
    fs::set_permissions(path, Permissions::from_mode(mode))
}

/// Removes a folder, even if some of the folders in it forbid that. Errors are ignored.
pub(crate) fn remove_all(root: &Path) {
    let mut folders = vec![root.to_owned()];
    while let Some(folder) = folders.pop() {
        let _ = set_mode(&folder, OWNER_ALL);
        let Ok(entries) = fs::read_dir(folder) else { continue };
        for entry in entries.flatten() {
            if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                folders.push(entry.path());
            }
        }
    }
    let _ = fs::remove_dir_all(root);
}
