use std::process::ExitCode;

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    if std::env::args().len() > 1 {
        eprintln!("startline-history takes no arguments. docs/history.md lists its settings.");
        return ExitCode::from(2);
    }
    let run = async {
        startline_process::log_json()?;
        startline_history::run().await
    };
    match run.await {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("startline-history: {error:#}");
            ExitCode::FAILURE
        }
    }
}
