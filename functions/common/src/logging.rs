//! Logging for a function's `main`.

use std::process::ExitCode;

pub use startline_process::log_json as init;

/// Runs `main` with logging on, and logs why it gave up if it does.
pub async fn run(main: impl Future<Output = anyhow::Result<()>>) -> ExitCode {
    if let Err(error) = init() {
        eprintln!("{error}");
    } else if let Err(error) = main.await {
        tracing::error!("{error:#}");
    } else {
        return ExitCode::SUCCESS;
    }
    ExitCode::FAILURE
}
