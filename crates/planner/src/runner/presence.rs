//! What GitHub says about a runner.

use jiff::Timestamp;
use startline_model::ListedRunner;

/// What the audits of GitHub's whole runner list have shown.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Listing {
    /// Not listed yet, or busy.
    Other,
    /// The last audit found it online and without a job.
    Free,
    /// Every audit since then has found it offline, although its container ran.
    OfflineSince(Timestamp),
}

/// A read of this one runner, before its pod is deleted or that pod's grace period is cut.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Lookup {
    pub since: Timestamp,
    pub answer: Option<Presence>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Presence {
    Absent,
    Offline,
    Online,
    Busy,
}

impl From<Option<&ListedRunner>> for Presence {
    fn from(row: Option<&ListedRunner>) -> Self {
        match row {
            Some(row) if row.busy => Self::Busy,
            Some(row) if row.online => Self::Online,
            Some(_) => Self::Offline,
            None => Self::Absent,
        }
    }
}
