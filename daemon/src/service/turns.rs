//! Locks by name, which exist only while they are held or awaited.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, Weak};

use tokio::sync::OwnedMutexGuard;

#[derive(Default)]
pub(super) struct Turns(Mutex<HashMap<String, Weak<tokio::sync::Mutex<()>>>>);

impl Turns {
    pub(super) async fn take(&self, name: &str) -> OwnedMutexGuard<()> {
        let turn = {
            let mut all = crate::lock(&self.0);
            all.retain(|_, turn| turn.strong_count() > 0);
            let turn = all.get(name).and_then(Weak::upgrade).unwrap_or_default();
            all.insert(name.to_owned(), Arc::downgrade(&turn));
            turn
        };
        turn.lock_owned().await
    }
}
