use startline_model::{ClaimId, EndCause, GithubUrl, JobChange, Labels, Sighting, Stored};

use super::*;
use crate::input::PodState;

fn at(second: i64) -> Timestamp {
    Timestamp::from_second(second).unwrap()
}

fn now(second: i64) -> Now {
    Now { steady: at(second), wall: at(second) }
}

/// One pod with 2 cores, which got its node at second 100.
struct Rig {
    records: Records,
    pod: Pod,
    has_listener: bool,
}

impl Rig {
    fn new() -> Self {
        let url: GithubUrl = "github.com/acme".parse().unwrap();
        let pod = Pod {
            key: SetKey::new(&url, None, &Labels::default()),
            name: RunnerName::new("linux", &ClaimId::new("ci", "uid"), 1),
            uid: "uid".into(),
            created: at(90),
            template: String::new(),
            runner_id: None,
            scale_set: None,
            runs_on: None,
            busy: false,
            job_id: None,
            retiring: None,
            deleting: None,
            state: PodState::Running,
            disruption: None,
            stops_itself: false,
            has_old_guard: false,
            is_edited: false,
            lacks_secret: false,
        };
        let mut rig = Self { records: Records::default(), pod, has_listener: false };
        rig.see(None, None, 100);
        rig
    }

    fn see(&mut self, cause: Option<EndCause>, ended: Option<i64>, second: i64) {
        let record = PodRecord {
            name: self.pod.name.to_string(),
            cpu_millis: 2000,
            scheduled: Some(at(100)),
            ended: ended.map(at),
            cause,
            ..PodRecord::default()
        };
        let facts = PodFacts { record, has_ended: ended.is_some(), listened_job: None };
        self.records.pod_applied(&self.pod, facts, now(second));
    }

    /// Job 7 started on it at second 130.
    fn name(&mut self, edit: impl FnOnce(&mut Record)) {
        let runner = Some(self.pod.name.to_string());
        let assigned = Some(Sighting { at: Some(at(130)), runner, ..Sighting::default() });
        let mut record = Record { job_id: 7, assigned, ..Record::default() };
        edit(&mut record);
        self.records.target_applied(&Target::new(record, Stored::default()));
    }

    fn all_due(&mut self, second: i64) -> Vec<RecordWrite> {
        let set = |_: &SetKey| {
            Some(RecordedSet {
                name: "linux",
                host: "github.com",
                has_retry: true,
                has_listener: self.has_listener,
            })
        };
        self.records.take_writes(set, now(second))
    }

    fn due(&mut self, second: i64) -> Option<RecordWrite> {
        self.all_due(second).pop()
    }

    fn write(&mut self, second: i64) -> Option<Record> {
        let write = self.due(second)?;
        self.records.written(&write, true, now(second));
        Some(write.record)
    }

    fn cause(&mut self, second: i64) -> Option<EndCause> {
        self.write(second)?.pod?.cause
    }

    fn idle(&mut self, counted_until: Option<i64>, second: i64) -> i64 {
        let held = self.records.take_idle(&self.pod.key, counted_until.map(at), now(second));
        assert_eq!(held.cpu_milli_seconds, 2000 * held.pod_seconds);
        held.pod_seconds
    }

    fn delete(&mut self, second: i64) {
        self.records.pod_deleted(&self.pod.name, now(second));
    }
}

#[test]
fn a_job_costs_one_write_and_its_time_and_the_idle_time_add_up_to_the_pods() {
    let mut rig = Rig::new();
    rig.name(|_| {});
    assert_eq!(rig.write(130), None);
    rig.see(None, Some(200), 201);
    let pod = rig.write(201).unwrap().pod.unwrap();
    rig.see(None, Some(200), 202);
    rig.delete(203);
    assert_eq!(rig.write(300), None);
    assert_eq!((pod.busy_seconds(), rig.idle(None, 300), pod.retry), (70, 30, false));
    assert!(rig.records.pods.is_empty() && rig.records.next_wake().is_none());
}

#[test]
fn a_job_that_is_heard_of_after_its_pod_takes_its_time_back_from_the_idle_time() {
    let mut rig = Rig::new();
    rig.see(None, Some(200), 200);
    rig.delete(201);
    assert_eq!((rig.write(201), rig.idle(None, 210)), (None, 100));
    rig.name(|_| {});
    assert_eq!(rig.write(900).unwrap().pod.unwrap().busy_seconds(), 70);
    assert_eq!(rig.idle(Some(210), 900), -70);
}

#[test]
fn a_new_leader_counts_and_writes_nothing_twice() {
    let mut rig = Rig::new();
    assert_eq!(rig.idle(Some(110), 125), 15);
    rig.see(Some(EndCause::PodDeleted), Some(200), 300);
    rig.name(|record| record.pod = Some(Box::default()));
    assert_eq!((rig.write(300), rig.idle(Some(125), 300)), (None, 5));
}

#[test]
fn a_cause_that_is_named_late_replaces_a_vague_one_and_our_own_deletion_does_not() {
    let mut rig = Rig::new();
    rig.name(|_| {});
    rig.see(Some(EndCause::RunnerCrashed), Some(200), 200);
    assert_eq!(rig.cause(200), Some(EndCause::RunnerCrashed));
    rig.see(Some(EndCause::PodDeleted), Some(200), 201);
    assert_eq!(rig.write(201), None);
    rig.see(Some(EndCause::EvictedForDisk), Some(200), 202);
    assert_eq!(rig.cause(202), Some(EndCause::EvictedForDisk));
}

#[test]
fn a_silent_node_is_lost_once_the_job_has_ended_and_not_if_it_comes_back() {
    for comes_back in [false, true] {
        let mut rig = Rig::new();
        rig.name(|_| {});
        rig.see(Some(EndCause::NodeLost), None, 200);
        assert_eq!(rig.write(200), None);
        if comes_back {
            rig.see(None, None, 250);
        }
        rig.name(|record| record.completed = Some(Sighting::default()));
        let pod = rig.write(800).and_then(|record| record.pod);
        let lost = (!comes_back).then_some((Some(EndCause::NodeLost), true));
        assert_eq!(pod.map(|pod| (pod.cause, pod.retry)), lost);
    }
}

#[test]
fn a_write_that_fails_is_repeated_ever_more_rarely_and_in_the_end_given_up() {
    let mut rig = Rig::new();
    rig.name(|_| {});
    rig.delete(200);
    let mut tries = Vec::new();
    for second in 200..2000 {
        if let Some(write) = rig.due(second) {
            assert_eq!(write.record.pod.as_ref().unwrap().cause, Some(EndCause::PodVanished));
            rig.records.written(&write, false, now(second));
            tries.push(second);
        }
    }
    assert_eq!((&tries[..5], tries.last()), (&[200, 201, 203, 207, 215][..], Some(&1371)));
    assert!(rig.records.pods.is_empty());
}

#[test]
fn a_job_that_only_the_listener_knows_gets_a_completed_target_until_a_real_one_comes() {
    let mut rig = Rig::new();
    let mut message = JobMessage {
        change: JobChange::Started,
        id: "guid".into(),
        job: Job { repository: "acme/api".into(), ..Job::default() },
        runner: Some(rig.pod.name.to_string()),
        queued_at: Some(at(80)),
        started_at: Some(at(130)),
        conclusion: None,
    };
    rig.records.hear(std::slice::from_ref(&message));
    rig.see(None, Some(200), 200);
    assert_eq!((rig.write(200), rig.records.next_wake()), (None, Some(at(205))));
    let first = rig.write(205).unwrap();
    assert!(first.completed.is_some() && !first.job_ref().has_github_id());

    (message.change, message.conclusion) = (JobChange::Completed, Some("failure".into()));
    rig.records.hear(&[message]);
    let second = rig.write(300).unwrap();
    assert_eq!((second.job_id, second.conclusion()), (first.job_id, Some("failure")));
    rig.name(|_| {});
    assert_eq!((rig.write(400).unwrap().job_id, rig.write(500)), (7, None));
}

#[test]
fn an_ended_pod_stays_until_it_is_recorded_but_not_for_long() {
    for (is_written, until) in [(true, 200), (false, 210)] {
        let mut rig = Rig::new();
        rig.name(|_| {});
        rig.see(None, Some(200), 200);
        let write = rig.due(200).unwrap();
        assert!(rig.records.holds_pod(&rig.pod.name));
        if is_written {
            rig.records.written(&write, true, now(200));
        }
        let is_free =
            |second: &i64| rig.due(*second).is_none() && !rig.records.holds_pod(&rig.pod.name);
        assert_eq!((200..300).find(is_free), Some(until));
    }
}

#[test]
fn pods_that_wait_for_their_turn_to_be_recorded_stay_too() {
    for (is_answered, until) in [(true, 203), (false, 210)] {
        let mut rig = Rig::new();
        let claim = ClaimId::new("ci", "uid");
        let jobs = 1..=2 * WRITES_AT_ONCE as u64 + 1;
        let pods = Vec::from_iter(jobs.clone().map(|job| RunnerName::new("linux", &claim, job)));
        for (job, pod) in jobs.zip(&pods) {
            rig.pod.name = pod.clone();
            rig.name(|record| record.job_id = job);
            rig.see(None, Some(200), 200);
        }
        let mut unrecorded = BTreeSet::from_iter(&pods);
        for second in 200..until {
            let writes = rig.all_due(second);
            let held = pods.iter().filter(|pod| rig.records.holds_pod(pod));
            assert_eq!(BTreeSet::from_iter(held), unrecorded);
            assert!(writes.len() <= WRITES_AT_ONCE);
            for write in writes.iter().filter(|_| is_answered) {
                assert!(unrecorded.remove(&write.runner));
                rig.records.written(write, true, now(second));
            }
        }
        assert_eq!((rig.due(until), unrecorded.is_empty()), (None, is_answered));
        assert!(!pods.iter().any(|pod| rig.records.holds_pod(pod)));
    }
}

#[test]
fn a_listeners_job_counts_even_if_only_its_runners_log_tells_of_it() {
    let mut rig = Rig::new();
    rig.has_listener = true;
    rig.see(None, Some(200), 200);
    assert!(rig.write(200).is_none() && !rig.records.holds_pod(&rig.pod.name));

    rig.records.job_logged(&rig.pod.name);

    assert!(rig.write(201).is_none() && rig.records.holds_pod(&rig.pod.name));
    assert_eq!(rig.write(205).unwrap().job(), Some(&Job::default()));
}
