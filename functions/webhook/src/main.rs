//! Turns GitHub's `workflow_job` deliveries into ScaleTargets.
//!
//! `lambda` and `server` carry HTTP to and from the one [`Handler`], which checks the signature,
//! decodes the event and stores it, or spools it if the cluster is away.

mod connections;
mod event;
mod handler;
mod lambda;
mod reply;
mod secrets;
mod server;
mod signature;

use std::process::ExitCode;
use std::sync::Arc;

use handler::Handler;
use startline_function::{logging, settings};

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    logging::run(async {
        let handler = Arc::new(Handler::from_env().await?);
        if settings::under_lambda() {
            lambda::run(handler).await
        } else {
            server::run(handler).await
        }
    })
    .await
}
