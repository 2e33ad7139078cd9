//! The address at which the gateway takes one signal for one pass of a `wait://event` node. Nobody can guess it.

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use subtle::ConstantTimeEq;

use crate::model::RunId;
use crate::store::Store;

pub(crate) struct Callback {
    pub(crate) run: RunId,
    pub(crate) node: String,
    pub(crate) pass: u32,
}

impl Callback {
    pub(super) fn path(&self, store: &Store) -> String {
        let node = utf8_percent_encode(&self.node, NON_ALPHANUMERIC);
        format!("/callbacks/{}/{node}/{}/{}", self.run, self.pass, self.token(store))
    }

    pub(crate) fn has_token(&self, offered: &str, store: &Store) -> bool {
        self.token(store).as_bytes().ct_eq(offered.as_bytes()).into()
    }

    fn token(&self, store: &Store) -> String {
        store.fingerprint(&format!("callback\0{}\0{}\0{}", self.run, self.pass, self.node))
    }
}
