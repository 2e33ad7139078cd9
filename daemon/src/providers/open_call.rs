//! A request that has been sent and not yet answered. The provider may bill it even if nobody waits for its reply.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use super::pricing::{self, Traffic};
use crate::config::Config;
use crate::model::{Cost, Model};
use crate::wires::Reply;

pub(crate) struct OpenCall {
    model: Model,
    config: Arc<Config>,
    sent_bytes: usize,
    received_bytes: AtomicUsize,
    /// Whoever sets this reports the cost, so that it is counted once.
    is_closed: AtomicBool,
}

impl OpenCall {
    pub(crate) fn new(model: &Model, config: &Arc<Config>, sent_bytes: usize) -> Self {
        Self {
            model: model.clone(),
            config: config.clone(),
            sent_bytes,
            received_bytes: AtomicUsize::new(0),
            is_closed: AtomicBool::new(false),
        }
    }

    /// The cost of the call if it ends here. `None` if it is closed already.
    pub(crate) fn abandon(&self) -> Option<Cost> {
        self.close_with(&Reply::default())
    }

    pub(crate) fn close_with(&self, reply: &Reply) -> Option<Cost> {
        if self.is_closed.swap(true, Ordering::Relaxed) {
            return None;
        }
        let traffic = Traffic { sent: self.sent_bytes, received: self.received_bytes() };
        Some(pricing::cost_of(&self.model, reply, traffic, &self.config))
    }

    /// For a request that the provider has refused, or never got.
    pub(crate) fn close_unbilled(&self) {
        self.is_closed.store(true, Ordering::Relaxed);
    }

    pub(crate) fn add_received(&self, bytes: usize) {
        self.received_bytes.fetch_add(bytes, Ordering::Relaxed);
    }

    pub(crate) fn set_received(&self, bytes: usize) {
        self.received_bytes.store(bytes, Ordering::Relaxed);
    }

    pub(crate) fn received_bytes(&self) -> usize {
        self.received_bytes.load(Ordering::Relaxed)
    }
}
