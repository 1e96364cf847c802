//! The `startline-sweeper` binary, which finds the jobs whose webhook deliveries were lost.

use std::process::ExitCode;

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    startline_function::logging::run(startline_sweeper::run()).await
}
