//! The lines that the benchmark prints.

use std::{fmt::Display, fs::read_to_string};

use crate::stats::{Runs, median};

pub fn machine() {
    let cpus = read_to_string("/proc/cpuinfo").unwrap_or_default();
    let model = cpus.lines().find_map(|line| line.strip_prefix("model name")?.split(':').nth(1));
    let cores = std::thread::available_parallelism().map_or(0, usize::from);
    let load = read_to_string("/proc/loadavg").unwrap_or_default();
    let load = load.split(' ').take(3).collect::<Vec<_>>().join(" ");
    println!("{cores} cores of {}; load average {load}", model.unwrap_or("a CPU").trim());
    println!("Figures are medians over runs; brackets hold the runs' lowest and highest ratio.");
    if cfg!(debug_assertions) {
        println!("This is a debug build: its timings mean nothing.");
    }
}

pub(crate) fn line(what: &str, figure: impl Display) {
    println!("  {what:<50}{figure}");
}

pub(crate) fn goal(what: &str, figure: impl Display, goal: impl Display, is_met: bool) {
    let verdict = if is_met { "met" } else { "MISSED" };
    line(what, format!("{:<40}{verdict}: {goal}", figure.to_string()));
}

pub(crate) fn at_most(what: &str, value: f64, most: f64, unit: &str) {
    let (figure, limit) = (format!("{value:.1} {unit}"), format!("at most {most} {unit}"));
    goal(what, figure, limit, value <= most);
}

/// Our percentile, then each floor's with the ratio of ours to it, run by run.
pub(crate) fn compare(ours: &Runs, floors: &[(&str, &Runs)], percent: usize, most: Option<f64>) {
    let ours = ours.each(percent);
    line(&format!("p{percent}"), time(&ours));
    for (name, floor) in floors {
        ratio(&format!("  floor: {name}"), &ours, &floor.each(percent), most);
    }
}

/// Prints `base`, and how many times that `values` are. Both are in milliseconds, by run.
pub(crate) fn ratio(what: &str, values: &[f64], base: &[f64], most: Option<f64>) {
    let ratios = || values.iter().zip(base).map(|(value, base)| value / base);
    let (low, high) = (ratios().fold(f64::MAX, f64::min), ratios().fold(0.0, f64::max));
    let ratio = median(ratios());
    let figure = format!("{:<12}{ratio:.2} x ({low:.2} to {high:.2})", time(base));
    match most {
        Some(most) => goal(what, figure, format!("at most {most} x"), ratio <= most),
        None => line(what, figure),
    }
}

/// The median of these milliseconds, to three digits.
pub(crate) fn time(runs: &[f64]) -> String {
    match median(runs.iter().copied()) {
        millis @ ..1.0 => format!("{:.0} us", millis * 1000.0),
        millis @ ..10.0 => format!("{millis:.2} ms"),
        millis @ ..100.0 => format!("{millis:.1} ms"),
        millis @ ..1000.0 => format!("{millis:.0} ms"),
        millis => format!("{:.2} s", millis / 1000.0),
    }
}
