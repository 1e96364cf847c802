//! `soak` plays over a million jobs. `waits` measures headroom. `SEED JOBS [KIND]` plays one seed, and tells all that happens.

use std::{process::ExitCode, thread};

use jiff::SignedDuration;
use startline_simulation::{
    Case, Day, EQUIPPED, Sources, Tally, Thrift, Waits, run, run_equipped, run_with,
};

const SOAK: (u64, usize) = (2600, 500);
/// How many of those seeds also play every lasting fault on its own.
const ISOLATED: u64 = 20;
/// How many are also played with the listener alone, with both sources, and with equipped sets.
const LISTENING: u64 = 500;
/// Tune the forecast on lower seeds, so that these can judge it.
const JUDGED: std::ops::Range<u64> = 3000..3005;
const USAGE: &str =
    "usage: startline-simulation soak | waits | SEED JOBS [webhook | listener | both | equipped]";

fn main() -> ExitCode {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let result = match &arguments[..] {
        [word] if word == "soak" => soak(),
        [word] if word == "waits" => waits(),
        [seed, jobs] => replay(seed, jobs, Sources::Webhook.name()),
        [seed, jobs, sources] => replay(seed, jobs, sources),
        _ => Err(USAGE.into()),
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

fn replay(seed: &str, jobs: &str, sources: &str) -> Result<Tally, String> {
    let (Ok(seed), Ok(jobs)) = (seed.parse(), jobs.parse()) else {
        return Err("the seed and the number of jobs must be whole numbers".into());
    };
    startline_simulation::narrate();
    if sources.eq_ignore_ascii_case(EQUIPPED) {
        return run_equipped(seed, jobs);
    }
    let sources = Sources::ALL.into_iter().find(|it| it.name().eq_ignore_ascii_case(sources));
    run_with(seed, jobs, sources.ok_or(USAGE)?)
}

fn waits() -> Result<Tally, String> {
    for scale_down in [1, 10].map(SignedDuration::from_mins) {
        println!(
            "Empty nodes go after {scale_down:#}. Idle time and nodes are in pod-minutes a job.\n"
        );
        for thread in
            Day::ALL.map(|day| thread::spawn(move || Waits::measure(day, scale_down, JUDGED)))
        {
            println!("{}", thread.join().expect("a day panicked")?);
        }
    }
    Ok(Tally::default())
}

/// Goes on after a failure, so that one run names every bad seed.
fn soak() -> Result<Tally, String> {
    let ((seeds, jobs), cores) = (SOAK, thread::available_parallelism().map_or(1, usize::from));
    let share = |first| {
        let cases = (first..ISOLATED).step_by(cores).flat_map(Case::all).map(Case::run);
        let listening = (first..LISTENING).step_by(cores).flat_map(|seed| {
            [Sources::Listener, Sources::Both].map(|sources| run_with(seed, jobs, sources))
        });
        let usual = (first..seeds).step_by(cores).map(|seed| run(seed, jobs));
        let equipped = (first..LISTENING).step_by(cores).map(|seed| run_equipped(seed, jobs));
        Vec::from_iter(usual.chain(listening).chain(equipped).chain(cases))
    };
    println!("Pods a job: {}", Thrift::measure(0..ISOLATED, false)?.judge()?);
    println!("The same where two sets match a job: {}", Thrift::measure(0..ISOLATED, true)?);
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
