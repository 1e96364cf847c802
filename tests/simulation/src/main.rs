//! `soak` plays over a million jobs. `SEED JOBS` plays one seed, and tells all that happens.

use std::{process::ExitCode, thread};

use startline_simulation::{Case, Tally, run};

const SOAK: (u64, usize) = (2600, 500);
/// How many of those seeds also play every lasting fault on its own.
const ISOLATED: u64 = 20;

fn main() -> ExitCode {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let result = match &arguments[..] {
        [word] if word == "soak" => soak(),
        [seed, jobs] => match (seed.parse(), jobs.parse()) {
            (Ok(seed), Ok(jobs)) => {
                startline_simulation::narrate();
                run(seed, jobs)
            }
            _ => Err("the seed and the number of jobs must be whole numbers".into()),
        },
        _ => Err("usage: startline-simulation soak | SEED JOBS".into()),
    };
    match result {
        Ok(tally) => {
            print!("{tally}");
            ExitCode::SUCCESS
        }
        Err(broken) => {
            eprintln!("{broken}");
            ExitCode::FAILURE
        }
    }
}

/// Goes on after a failure, so that one run names every bad seed.
fn soak() -> Result<Tally, String> {
    let ((seeds, jobs), cores) = (SOAK, thread::available_parallelism().map_or(1, usize::from));
    let share = |first| {
        let cases = (first..ISOLATED).step_by(cores).flat_map(Case::all).map(Case::run);
        Vec::from_iter((first..seeds).step_by(cores).map(|seed| run(seed, jobs)).chain(cases))
    };
    let (mut total, mut failures) = (Tally::default(), Vec::new());
    thread::scope(|scope| {
        let threads: Vec<_> =
            (0..cores as u64).map(|first| scope.spawn(move || share(first))).collect();
        for result in threads.into_iter().flat_map(|thread| thread.join().expect("a seed panicked"))
        {
            match result {
                Ok(tally) => total.add(&tally),
                Err(failure) => failures.push(failure),
            }
        }
    });
    if failures.is_empty() { Ok(total) } else { Err(failures.join("\n")) }
}
