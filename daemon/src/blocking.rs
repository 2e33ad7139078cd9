//! Keeps slow work off the async threads, which all runs share.

/// Runs work that reads files, or whose time depends on users' input, on a thread of its own.
///
/// The work goes on if the future is dropped, so a deadline can give up on it but not stop it.
pub(crate) async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    match tokio::task::spawn_blocking(work).await {
        Ok(value) => value,
        Err(error) if error.is_panic() => std::panic::resume_unwind(error.into_panic()),
        // The process is exiting.
        Err(_) => std::future::pending().await,
    }
}
