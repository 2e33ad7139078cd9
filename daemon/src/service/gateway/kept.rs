//! The gateways that the daemon keeps running, with no client and across its restarts.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use binex_proto::{self as api, Error, Result};
use tokio_util::sync::DropGuard;

use crate::blocking::blocking;
use crate::gateway::GatewayFile;
use crate::runtime::{RunReader, project_around};
use crate::store::Shelf;

pub(crate) struct KeptGateways {
    reader: RunReader,
    /// By file. Dropping a guard stops its server.
    running: Mutex<HashMap<String, DropGuard>>,
}

impl KeptGateways {
    pub(in crate::service) fn new(reader: RunReader) -> Self {
        Self { reader, running: Mutex::default() }
    }

    /// The request as it is stored: with the whole path of its file, and without the client, whose variables will be gone.
    pub(crate) async fn without_client(&self, request: api::ServeGatewayRequest) -> Result<api::ServeGatewayRequest> {
        let (cwd, config) = (request.caller.unwrap_or_default().cwd, request.config);
        let path = blocking(move || gateway_file_path(&cwd, config)).await?;
        Ok(api::ServeGatewayRequest { caller: None, config: Some(path.to_string_lossy().into_owned()), ..request })
    }

    pub(crate) fn all(&self) -> Result<Vec<api::ServeGatewayRequest>> {
        Ok(self.reader.store().all(Shelf::Gateways)?)
    }

    /// Frees the port for a new server of the same file.
    pub(crate) fn pause(&self, request: &api::ServeGatewayRequest) -> bool {
        crate::lock(&self.running).remove(request.config()).is_some()
    }

    pub(crate) async fn keep(&self, request: &api::ServeGatewayRequest, server: DropGuard) -> Result<()> {
        self.reader.store().write_shelves(vec![Shelf::Gateways.put(request.config(), request)?]).await?;
        crate::lock(&self.running).insert(request.config().to_owned(), server);
        Ok(())
    }

    pub(crate) async fn stop_gateway(&self, request: api::ServeGatewayRequest) -> Result<api::Empty> {
        let request = self.without_client(request).await?;
        if !self.all()?.iter().any(|kept| kept.config == request.config) {
            return Err(Error::not_found(format!("the daemon keeps no gateway for {}", request.config())));
        }
        self.reader.store().write_shelves(vec![Shelf::Gateways.remove(request.config())?]).await?;
        self.pause(&request);
        Ok(api::Empty {})
    }
}

/// This blocks.
pub(super) fn gateway_file_path(cwd: &str, config: Option<String>) -> Result<PathBuf> {
    let path = match config {
        Some(config) => Path::new(cwd).join(config),
        None => GatewayFile::locate(&project_around(cwd)).ok_or_else(|| {
            Error::not_found("this project has no gateway.yaml")
                .with_hint("write one, with `agents: [{name, endpoint, capabilities}]`")
        })?,
    };
    Ok(path.canonicalize().unwrap_or(path))
}
