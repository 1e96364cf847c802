//! One thing that we have learned about a job. Facts are what the functions store and spool.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{JobRef, Record, Sighting};

/// Each stage has its own field on the target and its own field manager, so that facts commute.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Stage {
    /// Held back, usually for an environment's approval.
    Gated,
    /// Ready for a runner.
    Queued,
    /// Started, on a runner that GitHub did not name.
    Started,
    /// Started on a named runner.
    Assigned,
    Completed,
}

impl Stage {
    pub const ALL: [Self; 5] =
        [Self::Gated, Self::Queued, Self::Started, Self::Assigned, Self::Completed];

    /// Also the name of its field on the target.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Gated => "gated",
            Self::Queued => "queued",
            Self::Started => "started",
            Self::Assigned => "assigned",
            Self::Completed => "completed",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Fact {
    pub job: JobRef,
    pub stage: Stage,
    /// Replaces an earlier sighting of the same stage as a whole.
    pub sighting: Sighting,
}

impl Fact {
    /// The record of a job of which only this is known.
    pub fn to_record(&self) -> Record {
        let mut record = Record::new(&self.job);
        record.add(self);
        record
    }
}

/// What GitHub answered when the sweeper last asked about the job.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[schemars(extend("x-kubernetes-map-type" = "atomic"))]
pub struct Reading {
    /// The job's status, such as `queued` or `waiting`.
    pub status: String,
    /// When the sweeper asked.
    pub at: Timestamp,
}
