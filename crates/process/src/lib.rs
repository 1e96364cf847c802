//! What every Startline server does alike: read settings, log JSON, listen, and stop on a signal.

mod listen;
pub mod settings;
pub mod webhook_secret;

use tokio::signal::unix::{SignalKind, signal};
use tracing_subscriber::EnvFilter;

pub use listen::listen;
use settings::BadSetting;

/// Sends one flat JSON object per event to standard output, filtered by `STARTLINE_LOG`.
pub fn log_json() -> Result<(), BadSetting> {
    let filter = settings::parsed("STARTLINE_LOG", |text| {
        EnvFilter::try_new(text)
            .map_err(|error| format!("{error}; use a level such as info or debug"))
    })?;
    tracing_subscriber::fmt()
        .json()
        .flatten_event(true)
        .with_current_span(false)
        .with_span_list(false)
        .with_env_filter(filter.unwrap_or_else(|| EnvFilter::new("info")))
        .init();
    Ok(())
}

/// Resolves on SIGTERM or Ctrl-C. The handlers are in place once this returns, before any poll.
pub fn stop_signal() -> std::io::Result<impl Future<Output = ()>> {
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    })
}
