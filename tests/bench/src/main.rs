use std::{process::ExitCode, time::Instant};

use startline_bench::{Size, measures::Measure, report};

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    let (mut size, mut chosen) = (Size::Full, Vec::new());
    let arguments = std::env::args().skip(1).collect::<Vec<_>>().join(" ").to_lowercase();
    for word in arguments.replace(',', " ").split_whitespace() {
        match (word, Measure::named(word)) {
            (_, Some(measure)) => chosen.push(measure),
            ("--small", _) => size = Size::Small,
            ("--help" | "-h", _) => {
                println!("{}", usage());
                return ExitCode::SUCCESS;
            }
            _ => {
                eprintln!("There is no measure {word:?}.\n\n{}", usage());
                return ExitCode::from(2);
            }
        }
    }
    if chosen.is_empty() {
        chosen.extend(Measure::usual());
    }

    let began = Instant::now();
    report::machine();
    for measure in chosen {
        measure.run(size).await;
    }
    println!("\nTook {:.0?}.", began.elapsed());
    ExitCode::SUCCESS
}

fn usage() -> String {
    let lines = Measure::ALL.map(|(_, name, title)| format!("\n  {name:<8}{title}")).concat();
    format!(
        "Usage: startline-bench [--small] [measure]...\n\n\
         Runs all but `long` if none is named. --small does a tenth of the work.\n{lines}"
    )
}
