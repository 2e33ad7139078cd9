//! `binex freeze`: writes a lockfile, or checks a workflow against one. This blocks.

use binex_proto::{self as api, Error, Result};

use crate::runtime::{Lock, WorkflowLoader, lockfile_path};

pub(super) fn freeze(loader: &WorkflowLoader, request: api::FreezeRequest) -> Result<api::Frozen> {
    let caller = request.caller.unwrap_or_default();
    let lock = Lock::of(loader, &request.path, &caller)?;
    let path = lockfile_path(&request.lockfile, &caller);
    let mut drift = Vec::new();
    if request.check {
        drift = lock.drift_from(&path)?;
    } else {
        std::fs::write(&path, lock.text())
            .map_err(|cause| Error::conflict(format!("cannot write {}: {cause}", path.display())))?;
    }
    Ok(api::Frozen {
        lockfile: path.to_string_lossy().into_owned(),
        nodes: lock.node_count() as u32,
        unpinned: lock.unpinned(),
        drift,
    })
}
