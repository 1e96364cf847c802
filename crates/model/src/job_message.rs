//! What GitHub's scale-set service says about a scale set's jobs.

use jiff::Timestamp;

use crate::Job;

/// A scale set's counts of jobs. They name no job, and no repository.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Statistics {
    /// They match the scale set, and are not assigned to it yet.
    pub available: usize,
    /// They wait for one of its runners, or run on one.
    pub assigned: usize,
    /// They run, or are about to.
    pub running: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum JobChange {
    /// With the id by which it is acquired. Only GitHub Enterprise Server asks for that.
    Available(i64),
    Assigned,
    Started,
    /// Also when an assignment lapses, and now and then while the job still runs.
    Completed,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct JobMessage {
    pub change: JobChange,
    /// The service's own id for the job. No webhook or REST call knows it.
    pub id: String,
    /// Its `workflow` is the name of the workflow's file.
    pub job: Job,
    pub runner: Option<String>,
    /// By GitHub's clock, as is `started_at`.
    pub queued_at: Option<Timestamp>,
    pub started_at: Option<Timestamp>,
    /// How it ended, in the words of a webhook's `conclusion`.
    pub conclusion: Option<String>,
}
