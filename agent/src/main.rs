use std::process::ExitCode;

use startline_agent::Mode;

const USAGE: &str = "\
Usage: startline-agent [drain]

Starts and retires runner pods for the ScaleSets in STARTLINE_NAMESPACE.
With `drain`, stops the agent's Deployment, retires every idle runner, and exits.";

#[tokio::main(worker_threads = 2)]
async fn main() -> ExitCode {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let mode = match arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        [] => Mode::Serve,
        ["drain"] => Mode::Drain,
        ["--version" | "-V"] => return say(concat!("startline-agent ", env!("CARGO_PKG_VERSION"))),
        ["--help" | "-h"] => return say(USAGE),
        _ => {
            eprintln!("{USAGE}");
            return ExitCode::from(2);
        }
    };
    if let Err(error) = startline_process::log_json() {
        eprintln!("{error}");
        return ExitCode::FAILURE;
    }
    match startline_agent::run(mode).await {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            tracing::error!("{error:#}");
            ExitCode::FAILURE
        }
    }
}

fn say(text: &str) -> ExitCode {
    println!("{text}");
    ExitCode::SUCCESS
}
