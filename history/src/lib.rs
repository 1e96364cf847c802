//! `startline-history`: a read-only watcher that keeps a row for each job, and serves the page.
//!
//! ```text
//! watch ──▶ writer ──one transaction──▶ store ◀── answers ◀── web
//!   └─────▶ live ─────────────────────────────────────────────┘
//! ```
//!
//! Nothing else waits for it. [`batch`], `changes`, `spans`, `gaps` and `live` decide, without I/O.

mod answers;
pub mod batch;
mod changes;
mod gaps;
mod live;
mod settings;
mod spans;
mod store;
mod watch;
mod web;
mod writer;

use std::sync::Arc;

use anyhow::Context;
use parking_lot::Mutex;
use tokio::sync::mpsc;

use live::Live;
use settings::Settings;
pub use store::Store;

/// What the parts share.
struct History {
    settings: Settings,
    store: Store,
    live: Mutex<Live>,
    /// Why the last write failed, with the fix.
    write_problem: Mutex<Option<String>>,
}

/// Returns after a stop signal, once what was seen is written.
pub async fn run() -> anyhow::Result<()> {
    let (settings, stop) = (Settings::from_env()?, startline_process::stop_signal()?);
    let client = watch::client().await?;
    let listener = startline_process::listen(settings.listen).with_context(|| {
        format!("cannot listen on {}; choose another STARTLINE_LISTEN", settings.listen)
    })?;
    let history = Arc::new(History {
        store: Store::new(&settings.database)?,
        live: Mutex::new(Live::new(&settings.namespaces, settings.max_runners)),
        write_problem: Mutex::default(),
        settings,
    });
    tracing::info!(address = %listener.local_addr()?, "listening");

    let (news, inbox) = mpsc::channel(256);
    let namespaces = history.settings.namespaces.iter();
    let watches = namespaces
        .map(|it| watch::follow(history.clone(), client.clone(), it.clone(), news.clone()));
    let _watches = tokio::task::JoinSet::from_iter(watches);
    tokio::select! {
        () = writer::run(&history, inbox, stop) => Ok(()),
        served = axum::serve(listener, web::routes(history.clone())) => Ok(served?),
    }
}
