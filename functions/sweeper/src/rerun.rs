//! Whether a job whose node was lost is run again, and how.
//!
//! Nothing here goes by what an earlier pass did. GitHub's own list of attempts says whether the job
//! has run since, so no crash can make it run twice for one loss.

use startline_cluster::Retry;
use startline_github::{
    models::{AttemptJob, Run},
    reruns::Again,
};
use startline_model::Record;

/// A job whose target [`is_lost`](Record::is_lost).
pub struct Loss<'a> {
    pub record: &'a Record,
    pub retry: Option<&'a Retry>,
    /// How often the same job of this run was lost before.
    pub earlier: usize,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Verdict {
    Wait,
    /// In this attempt, whoever started it.
    RanAgain(u32),
    Skip(String),
    /// With its id in the run's latest attempt.
    Due(u64),
}

impl Loss<'_> {
    pub fn judge(&self, run: &Run, jobs: &[AttemptJob]) -> Verdict {
        let runner = self.record.pod.as_ref().map(|pod| pod.name.as_str());
        let ran_there = |it: &&AttemptJob| it.job.runner_name.as_deref() == runner;
        let lost = jobs.iter().filter(ran_there).min_by_key(|it| it.run_attempt);
        let later = |it: &&AttemptJob| {
            lost.is_some_and(|lost| {
                it.run_attempt > lost.run_attempt && it.job.name == lost.job.name
            })
        };
        // An attempt lists the jobs that it does not run with their earlier result.
        let is_copy = |it: &&AttemptJob| {
            let is_old = lost.is_some_and(|lost| it.job.started_at == lost.job.started_at);
            ran_there(it) || (is_old && it.job.conclusion.is_some() && it.job.runner_name.is_none())
        };
        let has_copy =
            |attempt| jobs.iter().filter(later).filter(is_copy).any(|it| it.run_attempt == attempt);
        let attempts = jobs.iter().filter(later).map(|it| it.run_attempt);
        if let Some(attempt) = attempts.filter(|attempt| !has_copy(*attempt)).min() {
            return Verdict::RanAgain(attempt);
        }
        if let Some(reason) = self.reason_against(run, lost) {
            return Verdict::Skip(reason);
        }
        // The list can lag behind the run.
        let is_current = jobs.iter().any(|it| it.run_attempt == run.run_attempt);
        match lost.filter(|it| it.job.conclusion.is_some()) {
            Some(lost) if run.status == "completed" && is_current => {
                let copy =
                    jobs.iter().filter(later).filter(is_copy).max_by_key(|it| it.run_attempt);
                Verdict::Due(copy.unwrap_or(lost).job.id)
            }
            _ => Verdict::Wait,
        }
    }

    fn reason_against(&self, run: &Run, lost: Option<&AttemptJob>) -> Option<String> {
        let Some(retry) = self.retry else {
            return Some("its set no longer has spec.retry".into());
        };
        let stored = self.record.job().and_then(|job| job.workflow.as_deref());
        let workflow = lost.and_then(|it| it.job.workflow_name.as_deref()).or(stored);
        // A listener's record may lack the result, and has the pod's end in place of the job's.
        let mut record = self.record.clone();
        lost.inspect(|it| record.add(&it.job.as_read(&record.host.clone(), "", None)));
        Some(match run.event.as_str() {
            _ if !record.is_lost() => "it had ended before its node went".into(),
            _ if retry.excludes(workflow.unwrap_or_default(), &run.path) => {
                "spec.retry.excludeWorkflows names its workflow".into()
            }
            _ if self.earlier >= retry.limit() => {
                format!("it has reached spec.retry.limit, which is {}", retry.limit())
            }
            _ if run.conclusion == "cancelled" => "its run was cancelled".into(),
            "merge_group" => "the merge queue has moved on by now".into(),
            _ => return None,
        })
    }
}

/// Whether a later run has taken this one's place. A new attempt could cancel that one, or deploy
/// older code over it.
pub fn is_superseded(run: &Run, like_it: &[Run]) -> bool {
    like_it.iter().any(|other| other.id > run.id && other.head_repository == run.head_repository)
}

/// One attempt can run one job, or all that did not succeed. The second also brings back what
/// `fail-fast` cancelled, but is only for a run in which nothing failed by itself. So it may take
/// an attempt for each lost job.
pub fn choose(run: &Run, jobs: &[AttemptJob], due: &[u64]) -> Option<Again> {
    let latest = || jobs.iter().filter(|it| it.run_attempt == run.run_attempt).map(|it| &it.job);
    let others = latest().filter(|job| !due.contains(&job.id));
    let conclusions = Vec::from_iter(others.filter_map(|job| job.conclusion.as_deref()));
    let has_failure =
        conclusions.iter().any(|it| !["success", "skipped", "cancelled"].contains(it));
    // A job that ran into its time limit is `cancelled` too, but `fail-fast` follows a loss.
    let first_loss =
        latest().filter(|job| due.contains(&job.id)).filter_map(|job| job.completed_at).min();
    let was_cancelled_before = latest().any(|job| {
        !due.contains(&job.id)
            && job.conclusion.as_deref() == Some("cancelled")
            && job.completed_at < first_loss
    });
    let is_listed = due.iter().all(|id| latest().any(|job| job.id == *id));
    let is_several = due.len() > 1 || conclusions.contains(&"cancelled");
    let first = Again::Job(*due.first()?);
    let takes_all = is_several && is_listed && !has_failure && !was_cancelled_before;
    Some(if takes_all { Again::FailedJobsOf(run.id) } else { first })
}

#[cfg(test)]
mod tests {
    use jiff::Timestamp;
    use startline_model::{EndCause, PodRecord, payload::WorkflowJob};

    use super::*;

    fn at(second: i64) -> Option<Timestamp> {
        Timestamp::from_second(second).ok()
    }

    fn job(id: u64, run_attempt: u32, name: &str, runner: &str, conclusion: &str) -> AttemptJob {
        let text = |text: &str| (!text.is_empty()).then(|| text.to_owned());
        let job = WorkflowJob {
            id,
            name: text(name),
            runner_name: text(runner),
            conclusion: text(conclusion),
            status: text(if conclusion.is_empty() { "queued" } else { "completed" }),
            started_at: at(id.cast_signed()),
            completed_at: at(1000),
            ..WorkflowJob::default()
        };
        AttemptJob { run_attempt, job }
    }

    fn run(run_attempt: u32) -> Run {
        Run {
            id: 9,
            run_attempt,
            status: "completed".into(),
            event: "push".into(),
            ..Run::default()
        }
    }

    /// The job `test` lost its pod `lost` at second 1000.
    fn judge(run: &Run, jobs: &[AttemptJob], earlier: usize) -> Verdict {
        let (name, cause) = ("lost".into(), Some(EndCause::NodeLost));
        let pod = PodRecord { name, cause, ended: at(1000), retry: true, ..PodRecord::default() };
        let record = Record { pod: Some(pod.into()), ..Record::default() };
        Loss { record: &record, retry: Some(&Retry::default()), earlier }.judge(run, jobs)
    }

    #[test]
    fn a_lost_job_is_due_until_an_attempt_has_really_run_it() {
        let lost = job(1, 1, "test", "lost", "failure");
        let with = |second: AttemptJob| judge(&run(2), &[lost.clone(), second], 0);
        assert_eq!(judge(&run(1), std::slice::from_ref(&lost), 0), Verdict::Due(1));
        assert_eq!(with(job(2, 2, "test", "", "")), Verdict::RanAgain(2));
        assert_eq!(with(job(2, 2, "test", "other", "failure")), Verdict::RanAgain(2));
        assert_eq!(with(job(2, 2, "test", "", "cancelled")), Verdict::RanAgain(2));
        assert_eq!(with(job(2, 2, "test", "lost", "failure")), Verdict::Due(2), "only a copy");
        assert_eq!(judge(&run(2), &[lost], 0), Verdict::Wait, "the list lags");
    }

    #[test]
    fn it_waits_for_the_run_and_is_skipped_for_a_reason() {
        let skipped = |run: Run, conclusion, earlier| match judge(
            &run,
            &[job(1, 1, "test", "lost", conclusion)],
            earlier,
        ) {
            Verdict::Skip(reason) => reason,
            other => format!("{other:?}"),
        };
        assert_eq!(skipped(Run { status: "waiting".into(), ..run(1) }, "failure", 0), "Wait");
        assert!(skipped(run(1), "success", 0).contains("ended before"));
        assert!(skipped(run(1), "failure", 1).contains("limit, which is 1"));
        assert!(
            skipped(Run { conclusion: "cancelled".into(), ..run(1) }, "failure", 0)
                .contains("cancelled")
        );
        assert!(
            skipped(Run { event: "merge_group".into(), ..run(1) }, "failure", 0)
                .contains("merge queue")
        );
    }

    #[test]
    fn all_failed_jobs_are_run_at_once_only_if_none_failed_by_itself() {
        let choice = |other: &str, ended, due: &[u64]| {
            let mut other = job(2, 1, "b", "y", other);
            other.job.completed_at = at(ended);
            choose(&run(1), &[job(1, 1, "a", "x", "failure"), other], due)
        };
        assert_eq!(choice("success", 1000, &[1]), Some(Again::Job(1)));
        assert_eq!(choice("failure", 1000, &[1]), Some(Again::Job(1)));
        assert_eq!(choice("failure", 1000, &[1, 2]), Some(Again::FailedJobsOf(9)));
        assert_eq!(choice("cancelled", 1001, &[1]), Some(Again::FailedJobsOf(9)), "fail-fast");
        assert_eq!(choice("cancelled", 900, &[1]), Some(Again::Job(1)), "its own time limit");
        assert_eq!(choice("failure", 1000, &[]), None);
    }

    #[test]
    fn a_forks_branch_of_the_same_name_supersedes_nothing() {
        use startline_github::models::RepositoryId;
        let from = |id, repository| Run {
            id,
            head_repository: Some(RepositoryId { id: repository }),
            ..run(1)
        };
        assert!(is_superseded(&from(5, 1), &[from(6, 1), from(5, 1)]));
        assert!(!is_superseded(&from(5, 1), &[from(6, 2), from(5, 1), from(4, 1)]));
    }
}
