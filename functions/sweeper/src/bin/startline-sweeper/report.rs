//! What a pass did, and what kept it from doing more.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use serde::Serialize;
use startline_function::metrics::{self, Metric};
use startline_model::text::printable;

const MOST_MESSAGES: usize = 50;

#[derive(Clone, Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    pub started: Timestamp,
    /// Failed deliveries whose event is now stored.
    pub recovered: usize,
    /// Jobs of which only the scan knew.
    pub found: usize,
    pub checked: usize,
    /// Targets that were behind GitHub.
    pub corrected: usize,
    /// Calls that cost budget.
    pub calls: usize,
    /// Time or budget ran out. The next pass goes on from there.
    pub unfinished: bool,
    /// By organization or repository: when a scan last got through all of it.
    pub last_full_pass: BTreeMap<String, Option<Timestamp>>,
    /// Parts that are off until someone acts.
    pub off: Messages,
    /// What failed. Any makes the pass a failure.
    pub errors: Messages,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct Messages(BTreeSet<String>);

impl Messages {
    pub fn add(&mut self, message: &str) {
        if self.0.len() < MOST_MESSAGES {
            self.0.insert(printable(message, 1000));
        }
    }
}

impl Report {
    /// Logs the report and emits its metrics.
    pub fn publish(self) -> anyhow::Result<Self> {
        let Self { recovered, found, checked, corrected, calls, unfinished, .. } = self;
        self.off.0.iter().for_each(|message| tracing::warn!("{message}"));
        self.errors.0.iter().for_each(|message| tracing::error!("{message}"));
        // The area that is furthest behind; none if one has never been scanned in full.
        let oldest = self.last_full_pass.values().min().copied().flatten();
        let last_full_pass = oldest.map(|at| format!("{at:.0}"));
        tracing::info!(
            recovered,
            found,
            checked,
            corrected,
            calls,
            unfinished,
            last_full_pass,
            "swept"
        );

        let counts = [
            ("Recovered", recovered),
            ("Found", found),
            ("Checked", checked),
            ("Corrected", corrected),
            ("Calls", calls),
            ("Unfinished", unfinished.into()),
            ("PartsOff", self.off.0.len()),
        ];
        let age = oldest.map(|at| {
            Metric::millis("FullPassAge", Timestamp::now().duration_since(at).unsigned_abs())
        });
        metrics::emit(
            &counts
                .map(|(name, count)| Metric::count(name, count))
                .into_iter()
                .chain(age)
                .collect::<Vec<_>>(),
        );
        match self.errors.0.first() {
            Some(error) => anyhow::bail!("the pass failed in part: {error}"),
            None => Ok(self),
        }
    }
}
