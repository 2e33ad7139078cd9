//! The cost of a request that gets no whole reply.

use genai::chat::{ChatRequest, Usage};

use crate::providers::call::ModelCall;
use crate::providers::pricing::{self, Traffic, json_bytes};

/// Reports a call of unknown cost when it is dropped, unless it has been dismissed. So a call counts even if its
/// caller gave up on it, or if the model began to answer and never finished.
pub(super) struct UnfinishedCall<'a> {
    call: &'a ModelCall<'a>,
    request: &'a ChatRequest,
    received_bytes: usize,
    is_dismissed: bool,
}

impl<'a> UnfinishedCall<'a> {
    pub(super) fn new(call: &'a ModelCall<'a>, request: &'a ChatRequest) -> Self {
        Self { call, request, received_bytes: 0, is_dismissed: false }
    }

    pub(super) fn note_received(&mut self, bytes: usize) {
        self.received_bytes += bytes;
    }

    pub(super) fn has_received_anything(&self) -> bool {
        self.received_bytes > 0
    }

    /// Reports nothing, since the reply has ended or the request was refused.
    pub(super) fn dismiss(mut self) {
        self.is_dismissed = true;
    }
}

impl Drop for UnfinishedCall<'_> {
    fn drop(&mut self) {
        if self.is_dismissed {
            return;
        }
        let traffic = || Traffic { sent: json_bytes(self.request), received: self.received_bytes };
        let cost = pricing::cost_of(self.call.model, &Usage::default(), None, traffic, self.call.config);
        self.call.observer.cost(cost);
    }
}
