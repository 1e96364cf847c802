//! All that is known about one job, and what follows from it.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{EndCause, Fact, Job, JobRef, PodRecord, Reading, Rerun, RerunState, Sighting, Stage};

/// How long an open target is kept. GitHub cancels a job after 24 hours queued, or 5 days running.
const LONGEST_WAIT: SignedDuration = SignedDuration::from_hours(25);
const LONGEST_RUN: SignedDuration = SignedDuration::from_hours(6 * 24);
/// How long a runner has to pick up a job that GitHub gave it.
const LONGEST_OFFER: SignedDuration = SignedDuration::from_mins(1);
/// How long a lost job's target waits for its run to end, and then counts against the set's limit.
const LONGEST_RERUN_WAIT: SignedDuration = SignedDuration::from_hours(24);

/// One job's demand for a runner: the stages at which it was seen, in no order.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Record {
    /// The GitHub host, such as `github.com`.
    pub host: String,
    /// The job's id on that host.
    pub job_id: u64,
    /// The job was held back, usually for an environment's approval.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub gated: Option<Sighting>,
    /// The job was ready for a runner.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub queued: Option<Sighting>,
    /// The job started, on a runner that GitHub did not name.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub started: Option<Sighting>,
    /// The job started on a named runner.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub assigned: Option<Sighting>,
    /// The job ended.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub completed: Option<Sighting>,
    /// What GitHub answered when the sweeper last asked about the job.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reading: Option<Reading>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pod: Option<Box<PodRecord>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rerun: Option<Box<Rerun>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub enum Phase {
    /// Not runnable yet.
    Gated,
    /// Runnable, and in need of a runner.
    Waiting,
    Running,
    Completed,
}

impl Record {
    pub fn new(job: &JobRef) -> Self {
        Self { host: job.host.clone(), job_id: job.id, ..Self::default() }
    }

    pub fn job_ref(&self) -> JobRef {
        JobRef { host: self.host.clone(), id: self.job_id }
    }

    /// Adds a fact, as the API server does when the fact is applied.
    pub fn add(&mut self, fact: &Fact) {
        let field = match fact.stage {
            Stage::Gated => &mut self.gated,
            Stage::Queued => &mut self.queued,
            Stage::Started => &mut self.started,
            Stage::Assigned => &mut self.assigned,
            Stage::Completed => &mut self.completed,
        };
        *field = Some(fact.sighting.clone());
    }

    pub fn sighting(&self, stage: Stage) -> Option<&Sighting> {
        match stage {
            Stage::Gated => self.gated.as_ref(),
            Stage::Queued => self.queued.as_ref(),
            Stage::Started => self.started.as_ref(),
            Stage::Assigned => self.assigned.as_ref(),
            Stage::Completed => self.completed.as_ref(),
        }
    }

    /// The job as it was queued, if that is known: `completed` may come without its labels.
    pub fn job(&self) -> Option<&Job> {
        [&self.queued, &self.gated, &self.assigned, &self.started, &self.completed]
            .into_iter()
            .find_map(|sighting| sighting.as_ref().map(|sighting| &sighting.job))
    }

    pub fn runner(&self) -> Option<&str> {
        [&self.assigned, &self.completed].into_iter().flatten().find_map(|s| s.runner.as_deref())
    }

    pub fn conclusion(&self) -> Option<&str> {
        self.completed.as_ref()?.conclusion.as_deref()
    }

    pub fn started_at(&self) -> Option<Timestamp> {
        [&self.assigned, &self.started].into_iter().flatten().find_map(|sighting| sighting.at)
    }

    /// What cut the job short. Whatever befell its pod after the job was over does not count.
    pub fn end_cause(&self) -> Option<EndCause> {
        let pod = self.pod.as_ref()?;
        // A signalled runner reports its job before it exits. One on a lost node reports nothing.
        let head_start = if pod.cause? == EndCause::NodeLost { 5 } else { 60 };
        let completed = self.completed.as_ref().and_then(|sighting| sighting.at);
        let lead = completed.zip(pod.ended).map(|(job, pod)| pod.duration_since(job).as_secs());
        let was_over = matches!(self.conclusion(), Some("success" | "skipped"))
            || lead.is_some_and(|lead| lead > head_start);
        pod.cause.filter(|_| !was_over)
    }

    /// Whether its node went under it, and its set asks for such jobs to be run again.
    pub fn is_lost(&self) -> bool {
        self.pod.as_ref().is_some_and(|pod| pod.retry)
            && self.end_cause().is_some_and(EndCause::is_node_loss)
    }

    pub fn phase(&self) -> Phase {
        // A job that was seen both queued and gated may or may not be approved yet. Only the
        // sweeper's reading of its status tells which.
        let held = self.gated.is_some()
            && self.reading.as_ref().is_some_and(|reading| reading.job_status() == "waiting");
        if self.completed.is_some() {
            Phase::Completed
        } else if (self.started.is_some() || self.assigned.is_some()) && !self.is_back_in_queue() {
            Phase::Running
        } else if self.queued.is_some() && !held {
            Phase::Waiting
        } else {
            Phase::Gated
        }
    }

    /// Whether GitHub has requeued the job. It does so, without an event, when a runner does not pick
    /// the job up.
    fn is_back_in_queue(&self) -> bool {
        let Some(reading) =
            self.reading.as_ref().filter(|reading| reading.job_status() == "queued")
        else {
            return false;
        };
        self.assigned.as_ref().is_none_or(|assigned| {
            assigned.at.is_some_and(|at| reading.at.duration_since(at) > LONGEST_OFFER)
        })
    }
}

/// When the API server stored things, by its clock. GitHub's own times can be days older.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Stored {
    pub created: Timestamp,
    pub stages: BTreeMap<Stage, Timestamp>,
}

impl Stored {
    pub fn at(&self, stage: Stage) -> Timestamp {
        self.stages.get(&stage).copied().unwrap_or(self.created)
    }

    /// When the last fact arrived. The sweeper's readings do not count.
    pub fn latest(&self) -> Timestamp {
        self.stages.values().copied().fold(self.created, Timestamp::max)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Target {
    pub record: Record,
    pub stored: Stored,
}

impl Target {
    /// Leaves out a reading that is older than a fact which contradicts it: the later one wins.
    pub fn new(mut record: Record, stored: Stored) -> Self {
        // The API server's stamps are whole seconds.
        let stored_in = |stage| stored.stages.get(&stage).map(|at| at.as_second());
        record.reading.take_if(|reading| {
            let asked_in = Some(reading.at.as_second());
            match reading.job_status() {
                "queued" => stored_in(Stage::Started).max(stored_in(Stage::Assigned)) >= asked_in,
                "waiting" => stored_in(Stage::Queued) > asked_in,
                _ => false,
            }
        });
        Self { record, stored }
    }

    /// From when the job waited for a runner. A gated job was created long before its approval.
    pub fn runnable_at(&self) -> Option<Timestamp> {
        let created = self.record.queued.as_ref()?.at.filter(|_| self.record.gated.is_none());
        Some(created.unwrap_or(self.stored.at(Stage::Queued)))
    }

    /// When the target may be deleted. A completed one stays so that a late `queued` cannot
    /// revive it; an open one, until GitHub must have given the job up.
    pub fn expires_at(&self, keep_completed: SignedDuration) -> Timestamp {
        let skipped = self.record.rerun.as_ref().filter(|it| it.state == RerunState::Skipped);
        let (since, kept) = match self.record.phase() {
            Phase::Completed if self.record.is_lost() => {
                let completed = self.stored.at(Stage::Completed);
                let latest = completed.checked_add(LONGEST_RERUN_WAIT).unwrap_or(Timestamp::MAX);
                match skipped {
                    Some(rerun) => (rerun.at.clamp(completed, latest), keep_completed),
                    None => (completed, LONGEST_RERUN_WAIT.max(keep_completed)),
                }
            }
            Phase::Completed => (self.stored.at(Stage::Completed), keep_completed),
            Phase::Running => (self.stored.latest(), LONGEST_RUN),
            Phase::Waiting | Phase::Gated => (self.stored.latest(), LONGEST_WAIT),
        };
        since.checked_add(kept).unwrap_or(Timestamp::MAX)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(second: i64) -> Timestamp {
        Timestamp::from_second(second).unwrap()
    }

    /// Seen at these stages at second 1000, and then read by the sweeper.
    fn record(stages: &[Stage], reading: Option<(&str, i64)>) -> Record {
        let job = JobRef { host: "github.com".into(), id: 1 };
        let reading =
            reading.map(|(status, second)| Reading { status: status.into(), at: at(second) });
        let mut record = Record { reading, ..Record::new(&job) };
        for &stage in stages {
            let sighting = Sighting { at: Some(at(1000)), ..Sighting::default() };
            record.add(&Fact { job: job.clone(), stage, sighting });
        }
        record
    }

    #[test]
    fn the_phase_follows_from_the_stages_and_the_last_reading() {
        use Stage::*;
        for (stages, reading, phase) in [
            (&[Gated][..], None, Phase::Gated),
            (&[Gated, Queued], None, Phase::Waiting),
            (&[Gated, Queued], Some(("waiting", 2000)), Phase::Gated),
            (&[Queued, Started], None, Phase::Running),
            (&[Queued, Started], Some(("queued", 2000)), Phase::Waiting),
            (&[Queued, Assigned], Some(("queued", 990)), Phase::Running),
            (&[Queued, Assigned], Some(("queued", 1060)), Phase::Running),
            (&[Queued, Assigned], Some(("queued", 1061)), Phase::Waiting),
            (&[Completed, Queued], Some(("queued", 2000)), Phase::Completed),
        ] {
            assert_eq!(record(stages, reading).phase(), phase, "{stages:?} {reading:?}");
        }
    }

    #[test]
    fn a_target_expires_by_when_its_last_fact_was_stored() {
        let expiry = |stage| {
            let stored = Stored { created: at(0), stages: [(stage, at(100))].into() };
            let target = Target { record: record(&[stage], None), stored };
            target.expires_at(SignedDuration::from_mins(15)).as_second() - 100
        };
        let hour = 3600;
        let expiries = [Stage::Queued, Stage::Assigned, Stage::Completed].map(expiry);
        assert_eq!(expiries, [25 * hour, 6 * 24 * hour, hour / 4]);
    }

    #[test]
    fn of_a_reading_and_a_fact_the_later_one_wins() {
        use Stage::*;
        for (stages, status, stored_at, phase) in [
            ([Queued, Started], "queued", 1999, Phase::Waiting),
            ([Queued, Started], "queued", 2000, Phase::Running),
            ([Queued, Assigned], "queued", 1999, Phase::Waiting),
            ([Queued, Assigned], "queued", 2001, Phase::Running),
            ([Queued, Assigned], "queued, deleted", 1999, Phase::Waiting),
            ([Queued, Assigned], "queued, deleted", 2001, Phase::Running),
            ([Gated, Queued], "waiting", 2000, Phase::Gated),
            ([Gated, Queued], "waiting", 2001, Phase::Waiting),
        ] {
            let stamps = [(stages[0], at(1000)), (stages[1], at(stored_at))];
            let stored = Stored { created: at(1000), stages: stamps.into() };
            let target = Target::new(record(&stages, Some((status, 2000))), stored);
            assert_eq!(target.record.phase(), phase, "{stages:?} {status} {stored_at}");
        }
    }

    /// Its pod ended at second 1000.
    fn cut_short(cause: EndCause, conclusion: &str, completed: i64) -> Record {
        let (at, conclusion) = (Some(at(completed)), Some(conclusion.into()));
        let ended = Some(self::at(1000));
        let pod = PodRecord { cause: Some(cause), ended, retry: true, ..PodRecord::default() };
        let completed = Some(Sighting { at, conclusion, ..Sighting::default() });
        Record { completed, pod: Some(pod.into()), ..Record::default() }
    }

    #[test]
    fn a_job_that_was_over_did_not_die_of_what_befell_its_pod() {
        use EndCause::*;
        for (cause, conclusion, completed, counts) in [
            (OutOfMemory, "failure", 1600, true),
            (OutOfMemory, "success", 1000, false),
            (NodeReclaimed, "cancelled", 940, true),
            (PodDeleted, "failure", 939, false),
            (NodeLost, "failure", 995, true),
            (NodeLost, "failure", 994, false),
        ] {
            let found = cut_short(cause, conclusion, completed).end_cause();
            assert_eq!(found, counts.then_some(cause), "{cause:?} {conclusion} {completed}");
        }
    }

    #[test]
    fn a_lost_jobs_target_stays_for_a_day_unless_its_rerun_is_skipped() {
        let expiry = |cause, state: Option<RerunState>| {
            let rerun =
                |state| Rerun { state, message: String::new(), attempt: None, at: at(5000) };
            let rerun = state.map(rerun).map(Box::new);
            let record = Record { rerun, ..cut_short(cause, "failure", 1000) };
            let target = Target::new(record, Stored { created: at(1000), ..Stored::default() });
            target.expires_at(SignedDuration::from_secs(900)).as_second()
        };
        assert_eq!(expiry(EndCause::NodeLost, None), 87_400);
        assert_eq!(expiry(EndCause::NodeLost, Some(RerunState::Started)), 87_400);
        assert_eq!(expiry(EndCause::NodeLost, Some(RerunState::Skipped)), 5900);
        assert_eq!(expiry(EndCause::OutOfMemory, None), 1900);
    }

    #[test]
    fn a_target_from_the_end_of_time_has_an_expiry() {
        let stored = Stored { created: Timestamp::MAX, ..Stored::default() };
        let target = Target::new(record(&[Stage::Queued], None), stored);
        assert_eq!(target.expires_at(SignedDuration::ZERO), Timestamp::MAX);
    }
}
