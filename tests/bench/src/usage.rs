//! A process's memory and CPU time, as Linux accounts for them.

use std::{fs, time::Duration};

/// What is resident now, in MiB, the program's own pages included.
pub fn resident(process: u32) -> f64 {
    status(process, "VmRSS:")
}

/// The most that was ever resident, in MiB.
pub fn peak(process: u32) -> f64 {
    status(process, "VmHWM:")
}

/// Of the threads that it has now.
pub fn cpu(process: u32) -> Duration {
    let nanos = |stat: String| stat.split(' ').next()?.parse::<u64>().ok();
    Duration::from_nanos(of_threads(process, "schedstat").filter_map(nanos).sum())
}

/// The one process that this one has started.
pub fn child(process: u32) -> u32 {
    of_threads(process, "children").find_map(|ids| ids.trim().parse().ok()).expect("one child")
}

fn status(process: u32, field: &str) -> f64 {
    let status = fs::read_to_string(format!("/proc/{process}/status")).expect("a live process");
    let value = status.lines().find_map(|line| line.strip_prefix(field)?.strip_suffix("kB"));
    value.and_then(|kib| kib.trim().parse::<f64>().ok()).expect("a size") / 1024.0
}

fn of_threads(process: u32, file: &str) -> impl Iterator<Item = String> {
    let threads = fs::read_dir(format!("/proc/{process}/task")).expect("a live process");
    threads.flatten().filter_map(move |thread| fs::read_to_string(thread.path().join(file)).ok())
}
