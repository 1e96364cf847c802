//! What an answer cannot vouch for.

use std::fmt;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Notices {
    /// Times in the range whose jobs the history may have missed.
    pub gaps: Vec<Gap>,
    /// What keeps it from recording now, each with its fix.
    pub problems: Vec<String>,
    pub has_samples: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Gap {
    pub since: Timestamp,
    pub until: Timestamp,
    /// Nothing went wrong: it is the time before the history's first start, or past its retention.
    pub is_before_start: bool,
}

impl Notices {
    /// Each as a sentence.
    pub fn sentences(&self) -> Vec<String> {
        let samples =
            self.has_samples.then(|| "This includes sample jobs, which are made up.".into());
        let gaps = self.gaps.iter().map(Gap::to_string);
        self.problems.iter().cloned().chain(gaps).chain(samples).collect()
    }
}

impl fmt::Display for Gap {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [since, until] = [self.since, self.until].map(|time| time.strftime("%F %R"));
        match self.is_before_start {
            true => write!(f, "The history reaches back to {until} UTC."),
            false => write!(f, "Gap: jobs that ended from {since} to {until} UTC may be missing."),
        }
    }
}
