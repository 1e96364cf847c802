//! What a pass did, and what kept it from doing more.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use serde::Serialize;
use startline_function::metrics::{self, Metric};
use startline_model::{GithubUrl, text::printable};

use crate::error::Error;

const MOST_MESSAGES: usize = 50;

pub enum Counter {
    /// Failed deliveries whose event is now stored.
    Recovered,
    /// Jobs that only the scan found.
    Found,
    Checked,
    /// Targets that were out of date.
    Corrected,
    /// Attempts that were started for lost jobs.
    Reruns,
    /// Calls that counted against the rate limit.
    Calls,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    started: Timestamp,
    recovered: usize,
    found: usize,
    checked: usize,
    corrected: usize,
    reruns: usize,
    calls: usize,
    /// Time or the rate limit ran out. The next pass goes on from there.
    unfinished: bool,
    /// By the URL of an organization or repository: when a scan last got through all of it.
    last_full_pass: BTreeMap<String, Option<Timestamp>>,
    /// The parts that are off, and the objects that are set aside, until an operator acts.
    off: BTreeSet<String>,
    /// Any error makes the pass a failure.
    errors: BTreeSet<String>,
}

impl Report {
    pub fn start() -> Self {
        Self { started: Timestamp::now(), ..Self::default() }
    }

    pub fn started(&self) -> Timestamp {
        self.started
    }

    pub fn count(&mut self, counter: Counter) {
        match counter {
            Counter::Recovered => self.recovered += 1,
            Counter::Found => self.found += 1,
            Counter::Checked => self.checked += 1,
            Counter::Corrected => self.corrected += 1,
            Counter::Reruns => self.reruns += 1,
            Counter::Calls => self.calls += 1,
        }
    }

    pub fn set_unfinished(&mut self) {
        self.unfinished = true;
    }

    pub fn add_scope(&mut self, url: &GithubUrl) {
        self.last_full_pass.insert(url.to_string(), None);
    }

    /// Looks up the last full scan of each added scope, by its URL.
    pub fn set_last_full_passes(&mut self, mut of: impl FnMut(&str) -> Option<Timestamp>) {
        self.last_full_pass.iter_mut().for_each(|(url, last)| *last = of(url));
    }

    pub fn add_off(&mut self, message: &str) {
        self.off.extend((self.off.len() < MOST_MESSAGES).then(|| printable(message, 1000)));
    }

    pub fn add_error(&mut self, message: &str) {
        self.errors.extend((self.errors.len() < MOST_MESSAGES).then(|| printable(message, 1000)));
    }

    /// Records why a step in the scope at `url` was not done.
    pub fn add_failure(&mut self, url: &GithubUrl, error: Error) {
        match error {
            Error::RateLimited => self.set_unfinished(),
            Error::Forbidden(message) => self.add_off(&message),
            Error::Rejected(message) | Error::Failed(message) => {
                self.add_error(&format!("{url}: {message}"))
            }
        }
    }

    /// Logs the report and emits its metrics. Fails if the pass had an error.
    pub fn publish(self) -> anyhow::Result<Self> {
        let Self { recovered, found, checked, corrected, reruns, calls, unfinished, .. } = self;
        self.off.iter().for_each(|message| tracing::warn!("{message}"));
        self.errors.iter().for_each(|message| tracing::error!("{message}"));
        // Of the scope that is furthest behind. `None` if one has never been scanned in full.
        let oldest = self.last_full_pass.values().min().copied().flatten();
        let last_full_pass = oldest.map(|at| format!("{at:.0}"));
        tracing::info!(
            recovered,
            found,
            checked,
            corrected,
            reruns,
            calls,
            unfinished,
            last_full_pass,
            "swept"
        );

        let mut all = vec![
            Metric::count("Recovered", recovered),
            Metric::count("Found", found),
            Metric::count("Checked", checked),
            Metric::count("Corrected", corrected),
            Metric::count("Calls", calls),
            Metric::count("Unfinished", unfinished.into()),
            Metric::count("PartsOff", self.off.len()),
        ];
        let age = oldest.map(|at| Timestamp::now().duration_since(at).unsigned_abs());
        all.extend(age.map(|age| Metric::millis("FullPassAge", age)));
        metrics::emit(&all);
        match self.errors.first() {
            Some(error) => anyhow::bail!("the pass failed in part: {error}"),
            None => Ok(self),
        }
    }
}
