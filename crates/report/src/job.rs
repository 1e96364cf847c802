//! One row of the table `jobs`.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use startline_model::{
    EndCause, Held, JobRef, Phase, RunnerName, Stage, Target, Wait, memory, text::printable,
};

use crate::Notices;

/// The result of a job whose end GitHub has not reported.
const UNKNOWN: &str = "unknown";
const LONGEST_TEXT: usize = 1000;
/// No job runs or waits for that long, so a larger number comes from an edit or a wrong clock.
const MOST_SECONDS: i64 = 31 * 24 * 3600;

/// Text that is not known is empty.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct JobRow {
    pub ended_at: Timestamp,
    pub job_id: i64,
    pub host: String,
    pub repository: String,
    pub workflow: String,
    pub name: String,
    pub run_id: Option<i64>,
    pub labels: String,
    pub result: String,
    /// The name of an [`EndCause`].
    pub cause: String,
    pub detail: String,
    /// What became of running it again, in words.
    pub rerun: String,
    pub cluster: String,
    pub namespace: String,
    pub scale_set: String,
    pub runner: String,
    pub node: String,
    pub queued_at: Option<Timestamp>,
    pub started_at: Option<Timestamp>,
    pub wait_seconds: Option<i64>,
    pub delivery_seconds: Option<i64>,
    pub cap_seconds: Option<i64>,
    pub node_seconds: Option<i64>,
    pub image_seconds: Option<i64>,
    /// For how long it held one of our pods.
    pub seconds: i64,
    pub cpu_millis: i64,
    pub memory_mib: i64,
    pub memory_limit_mib: Option<i64>,
    /// What the container requested whose peak was measured.
    pub runner_memory_mib: Option<i64>,
    pub peak_memory_mib: Option<i64>,
    pub cpu_seconds: Option<i64>,
    pub is_sample: bool,
}

/// A page of jobs, newest first.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Jobs {
    pub jobs: Vec<JobRow>,
    /// The `before` of the next page.
    pub next: Option<i64>,
    #[serde(flatten)]
    pub notices: Notices,
}

impl JobRow {
    /// `None` while the job is not over, or if it was never ours. Its `scale_set` is empty unless
    /// the agent has recorded its pod. A target that `is_deleted` will get no more news.
    pub fn new(target: &Target, namespace: &str, is_deleted: bool, now: Timestamp) -> Option<Self> {
        let (record, pod) = (&target.record, target.record.pod.as_deref());
        let text = |text: Option<&str>| printable(text.unwrap_or_default(), LONGEST_TEXT);
        let is_over = record.phase() == Phase::Completed || pod.is_some() || is_deleted;
        let job = record.job().filter(|_| is_over && record.conclusion() != Some("skipped"))?;
        let completed =
            record.completed.as_ref().map(|it| it.at.unwrap_or(target.stored.at(Stage::Completed)));
        let ended = pod.and_then(|pod| pod.ended).or(completed).unwrap_or(target.stored.latest());
        let (queued, started) =
            (target.runnable_at(), record.started_at().or(pod.and_then(|it| it.busy)));
        let between = |from: Timestamp, to: Timestamp| {
            (to.as_second() - from.as_second()).clamp(0, MOST_SECONDS)
        };
        let (cause, wait) =
            (record.end_cause(), Wait::of(target).filter(|it| it.total() < MOST_SECONDS));
        let measured = pod.and_then(|pod| pod.measured);
        let mut row = Self {
            ended_at: whole(ended.min(now)),
            job_id: record.job_id.try_into().ok()?,
            host: text(Some(&record.host)),
            repository: text(Some(&job.repository)),
            workflow: text(job.workflow.as_deref()),
            name: text(job.name.as_deref()),
            run_id: job.run_id.and_then(|id| id.try_into().ok()),
            labels: text(Some(&job.labels.as_slice().join(","))),
            result: text(record.conclusion().or(Some(UNKNOWN))).to_lowercase(),
            cause: text(cause.map(EndCause::as_str)),
            detail: text(cause.and(pod).and_then(|pod| pod.detail.as_deref())),
            rerun: text(record.rerun.as_ref().map(|rerun| rerun.message.as_str())),
            namespace: namespace.into(),
            scale_set: text(pod.map(|pod| pod.set.as_str())),
            runner: text(record.runner()),
            node: text(pod.and_then(|pod| pod.node.as_deref())),
            queued_at: queued.map(whole),
            started_at: started.map(whole),
            wait_seconds: queued.zip(started).map(|(queued, started)| between(queued, started)),
            delivery_seconds: wait.map(|wait| wait.delivery),
            cap_seconds: wait.map(|wait| wait.cap),
            node_seconds: wait.map(|wait| wait.node),
            image_seconds: wait.map(|wait| wait.image),
            cpu_millis: pod.map_or(0, |pod| pod.cpu_millis.into()),
            memory_mib: pod.map_or(0, |pod| pod.memory_mib.into()),
            memory_limit_mib: pod.and_then(|pod| pod.memory_limit_mib).map(Into::into),
            runner_memory_mib: measured.map(|it| it.requested_mib.into()),
            peak_memory_mib: measured.map(|it| it.peak_mib.into()),
            cpu_seconds: measured.map(|it| it.cpu_seconds.into()),
            ..Self::default()
        };
        row.seconds = match pod {
            Some(pod) => pod.busy_seconds().min(MOST_SECONDS),
            None => started.filter(|_| row.ran_here()).map_or(0, |started| between(started, ended)),
        };
        // A start or an end is stored wherever a set matches, whoever ran the job.
        // And a run's next attempt announces the end of each job that it does not run once more.
        let has_run_here = row.ran_here() && (pod.is_some() || record.assigned.is_some());
        (has_run_here || record.queued.is_some() || record.gated.is_some()).then_some(row)
    }

    /// What its pod requested, like `8 CPU, 32 GiB`. Empty if that is nothing, or not known.
    pub fn size(&self) -> String {
        match self.cpu_millis + self.memory_mib {
            0 => String::new(),
            _ => format!("{} CPU, {}", self.cpu_millis as f64 / 1000.0, memory(self.memory_mib)),
        }
    }

    pub fn job_ref(&self) -> JobRef {
        JobRef { host: self.host.clone(), id: self.job_id.cast_unsigned() }
    }

    pub fn own_runner(&self) -> Option<RunnerName> {
        RunnerName::parse(&self.runner).filter(|runner| runner.belongs_to(&self.namespace))
    }

    pub fn ran_here(&self) -> bool {
        self.own_runner().is_some()
    }

    /// Of two rows for one job, as from two namespaces, the one that knows more is kept.
    pub fn knowledge(&self) -> impl Ord + use<> {
        let (has_pod, has_result) = (!self.node.is_empty(), self.result != UNKNOWN);
        let (has_id, has_set) = (self.job_ref().has_github_id(), !self.scale_set.is_empty());
        let is_named = !self.repository.is_empty();
        (is_named, has_pod, self.ran_here(), has_result, has_id, self.queued_at.is_some(), has_set)
    }

    /// Orders the jobs by their end, and those of one second by their id.
    pub fn position(&self) -> i64 {
        Self::first_position(self.ended_at.as_second()) | (self.job_id & 0xf_ffff)
    }

    pub fn first_position(second: i64) -> i64 {
        second << 20
    }

    /// Whether it is the same job of the same run. An attempt also lists the jobs that it does not
    /// run, and those are none.
    pub fn is_attempt_of(&self, other: &Self) -> bool {
        let is_same =
            (&self.host, self.run_id, &self.name) == (&other.host, other.run_id, &other.name);
        self.job_ref() == other.job_ref()
            || (is_same && self.run_id.is_some() && self.queued_at.is_some())
    }

    pub fn end_cause(&self) -> Option<EndCause> {
        (!self.cause.is_empty())
            .then(|| EndCause::parse(&self.cause).unwrap_or(EndCause::PodVanished))
    }

    /// What cut it short, as a sentence.
    pub fn story(&self) -> Option<String> {
        let node = Some(self.node.as_str()).filter(|node| !node.is_empty());
        Some(self.end_cause()?.story(node, self.memory_limit_mib))
    }

    pub fn wait(&self) -> Option<Wait> {
        let (delivery, cap) = (self.delivery_seconds?, self.cap_seconds?);
        let (node, image) = (self.node_seconds?, self.image_seconds?);
        let runner = (self.wait_seconds? - delivery - cap - node - image).max(0);
        Some(Wait { delivery, cap, node, image, runner })
    }

    pub fn held(&self) -> Held {
        Held::new(self.seconds, self.cpu_millis, self.memory_mib)
    }

    /// Its page at GitHub, or its run's. `None` if a name could make that any other page.
    pub fn url(&self) -> Option<String> {
        let is_plain = |text: &str, others: &str| {
            !text.trim_matches('.').is_empty()
                && text.chars().all(|c| c.is_ascii_alphanumeric() || others.contains(c))
        };
        let (owner, name) = self.repository.split_once('/')?;
        let is_safe =
            is_plain(&self.host, "-.:") && is_plain(owner, "-_.") && is_plain(name, "-_.");
        let run = format!("https://{}/{owner}/{name}/actions/runs/{}", self.host, self.run_id?);
        let has_id = self.job_ref().has_github_id();
        (is_safe && !self.is_sample)
            .then(|| if has_id { format!("{run}/job/{}", self.job_id) } else { run })
    }
}

fn whole(time: Timestamp) -> Timestamp {
    Timestamp::from_second(time.as_second()).unwrap_or(time)
}

#[cfg(test)]
mod tests {
    use startline_model::{ClaimId, Job, Record, Sighting, Stored};

    use super::*;

    fn row(stages: &[Stage], runner: &str, is_deleted: bool) -> Option<JobRow> {
        let mut record = Record { host: "github.com".into(), job_id: 7, ..Record::default() };
        for (index, &stage) in (0..).zip(stages) {
            let job = Job {
                repository: "acme/api".into(),
                run_id: Some(3),
                name: Some("a\0b".into()),
                ..Job::default()
            };
            let (at, runner) = (Timestamp::from_second(100 * index).ok(), Some(runner.into()));
            let sighting = Sighting { job, at, runner, conclusion: None };
            record.add(&startline_model::Fact { job: record.job_ref(), stage, sighting });
        }
        JobRow::new(&Target::new(record, Stored::default()), "ci", is_deleted, Timestamp::MAX)
    }

    #[test]
    fn a_job_has_a_row_once_it_is_over_if_it_waited_or_ran_here() {
        use Stage::*;
        let ours = RunnerName::new("linux", &ClaimId::new("ci", "uid"), 1).to_string();
        let seconds = |stages: &[Stage], runner: &str, is_deleted| {
            Some(row(stages, runner, is_deleted)?.seconds)
        };
        assert_eq!(seconds(&[Queued, Assigned], &ours, false), None);
        assert_eq!(seconds(&[Queued], "", true), Some(0), "its end never came");
        assert_eq!(seconds(&[Assigned, Completed], &ours, false), Some(100));
        assert_eq!(seconds(&[Queued, Assigned, Completed], "theirs", false), Some(0));
        assert_eq!(seconds(&[Assigned, Completed], "theirs", false), None);
    }

    #[test]
    fn names_stay_text_in_the_database_and_in_the_link() {
        let row = row(&[Stage::Queued, Stage::Completed], "", false).unwrap();
        assert_eq!(row.name, "a b", "PostgreSQL refuses a NUL");
        assert_eq!(row.url().unwrap(), "https://github.com/acme/api/actions/runs/3/job/7");
        for repository in ["../..", "acme/a?b", "acme/api/x", "acme/\"x"] {
            assert_eq!(JobRow { repository: repository.into(), ..row.clone() }.url(), None);
        }
        assert_eq!(JobRow { host: "github.com@evil.test".into(), ..row }.url(), None);
    }
}
