//! Finds the jobs whose events were lost. Under Lambda each invocation is one pass; elsewhere the process is.

mod areas;
mod asker;
mod checking;
mod memory;
mod pass;
mod recovering;
mod report;
mod scanning;
mod settings;
mod sources;
mod targets;

use std::{
    process::ExitCode,
    time::{Duration, SystemTime},
};

use lambda_runtime::{Diagnostic, LambdaEvent, service_fn};
use serde::de::IgnoredAny;
use startline_function::{logging, settings::under_lambda};
use tokio::time::sleep;

use pass::Sweeper;

/// Outside Lambda. A pass ends before the next minute's is due.
const LONGEST_PASS: Duration = Duration::from_secs(50);
/// Kept back from Lambda's deadline, to save our place.
const MARGIN: Duration = Duration::from_secs(9);

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    logging::run(async {
        let sweeper = Sweeper::from_env().await?;
        if under_lambda() {
            let invoke = service_fn(|event| invoke(&sweeper, event));
            return lambda_runtime::run(invoke).await.map_err(anyhow::Error::from_boxed);
        }
        let signal = startline_process::stop_signal()?;
        let stop = async {
            tokio::select! {
                () = signal => {}
                () = sleep(LONGEST_PASS) => {}
            }
        };
        sweeper.sweep(stop).await.map(drop)
    })
    .await
}

async fn invoke(
    sweeper: &Sweeper,
    event: LambdaEvent<IgnoredAny>,
) -> Result<report::Report, Diagnostic> {
    let left = event.context.deadline().duration_since(SystemTime::now()).unwrap_or_default();
    let outcome = sweeper.sweep(sleep(left - MARGIN.min(left / 3))).await;
    outcome.map_err(|error| Diagnostic {
        error_type: "SweepFailed".into(),
        error_message: format!("{error:#}"),
    })
}
