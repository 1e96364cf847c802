//! A set with a listener, whose news the tests make up.

use startline_model::{
    CallError, Job, JobChange, JobMessage, Reason, RunnerName, SetKey, Stage, Statistics,
    calls::ApiCall,
};
use startline_planner::{Action, Event, GithubScaleSet, ListenerNews, PodState, Set, Step};

use crate::rig::Rig;

const SCALE_SET: u64 = 7;

fn listening(mut set: Set) -> Set {
    let (name, url) = (set.route.name.clone(), &set.route.url);
    let identity = SetKey::of_scale_set(url, None, &name);
    set.policy.as_mut().unwrap().github_scale_set = Some(GithubScaleSet { name, identity });
    set
}

fn counts(assigned: usize, running: usize) -> Statistics {
    Statistics { available: 0, assigned, running }
}

fn message(change: JobChange, id: &str, runner: Option<&RunnerName>) -> JobMessage {
    let job =
        Job { repository: "acme/web".into(), labels: ["linux"].iter().collect(), ..Job::default() };
    let runner = runner.map(ToString::to_string);
    JobMessage {
        change,
        id: id.into(),
        job,
        runner,
        queued_at: None,
        started_at: None,
        conclusion: None,
    }
}

impl Rig {
    fn connected(min: u32, max: Option<u32>) -> Self {
        let mut rig = Self::without_sets(None);
        rig.connect(Self::set(min, max));
        rig
    }

    fn connect(&mut self, set: Set) {
        let (key, labels) = (&set.route.key.clone(), set.route.labels.clone());
        self.apply(listening(set));
        let opened = ListenerNews::Opened { session: "a".into(), statistics: counts(0, 0) };
        for news in [ListenerNews::Found { id: SCALE_SET, labels }, opened] {
            self.tell(Event::Listener { key, news });
        }
    }

    fn hear(&mut self, news: ListenerNews) {
        self.tell(Event::Listener { key: &Self::key(), news });
    }

    fn polled(&mut self, statistics: Statistics, jobs: &[JobMessage]) {
        self.hear(ListenerNews::Polled { statistics: Some(statistics), jobs: jobs.into() });
    }

    fn fail_polls(&mut self) {
        (0..3).for_each(|_| {
            self.hear(ListenerNews::Failed(ApiCall::Listen, CallError::Retry("500".into())))
        });
    }

    fn listening_reason(&self) -> Option<Reason> {
        self.report().listening?.problem.map(|problem| problem.reason)
    }

    /// Whether each registration was for a member of the scale set.
    fn members(&self) -> Vec<bool> {
        let is_member = |step: &Step| match step {
            Step::Runner { action: Action::Register { ticket, .. }, .. } => {
                Some(ticket.scale_set().is_some())
            }
            _ => None,
        };
        self.steps.iter().filter_map(is_member).collect()
    }
}

#[test]
fn the_capacity_is_the_cap_and_never_zero() {
    for (max, capacity) in [(None, usize::MAX), (Some(5), 5), (Some(0), 1)] {
        assert_eq!(
            Rig::connected(0, max).planner().listen(&Rig::key()).unwrap().capacity,
            capacity
        );
    }
}

#[test]
fn the_two_counts_are_never_added_and_a_start_counts_once_whoever_tells_of_it() {
    for listener_is_first in [true, false] {
        let mut rig = Rig::connected(0, None);
        (1..=2).for_each(|id| rig.job(id, Stage::Queued, None));
        rig.polled(counts(3, 0), &[]);
        rig.job(3, Stage::Queued, None);
        let runner = rig.oldest_pod();
        for is_listener in [listener_is_first, !listener_is_first] {
            match is_listener {
                true => {
                    rig.polled(counts(3, 1), &[message(JobChange::Started, "a", Some(&runner))])
                }
                false => rig.job(1, Stage::Assigned, Some(&runner)),
            }
            assert_eq!((rig.created.len(), rig.counts().waiting), (3, 2));
        }
    }
}

#[test]
fn another_session_is_named_after_five_minutes() {
    let mut rig = Rig::without_sets(None);
    rig.apply(listening(Rig::set(0, None)));
    rig.hear(ListenerNews::Conflict("409".into()));
    rig.run_to(299);
    assert_eq!(rig.listening_reason(), None);
    rig.run_to(300);
    assert_eq!(rig.listening_reason(), Some(Reason::SessionConflict));
}

#[test]
fn an_assignment_that_the_statistics_lack_counts_for_five_minutes() {
    let mut rig = Rig::connected(0, None);
    rig.fate = PodState::Starting;
    rig.polled(counts(0, 0), &[message(JobChange::Assigned, "a", None)]);
    rig.run_to(1000);
    assert_eq!((rig.created, rig.deleted[0].0), (vec![0], 300 + 30));
}

#[test]
fn a_count_that_sticks_stalls_after_five_minutes_and_keeps_one_spare() {
    let mut rig = Rig::connected(0, None);
    rig.polled(counts(10, 0), &[]);
    rig.run_to(299);
    assert_eq!((rig.pods.len(), rig.reasons()), (10, (None, None)));
    rig.run_to(3600);
    assert_eq!((rig.pods.len(), rig.reasons()), (1, (None, Some(Reason::JobsStalled))));
    rig.polled(counts(12, 0), &[]);
    assert_eq!(rig.pods.len(), 3);
}

#[test]
fn the_last_count_stands_while_polls_fail() {
    let mut rig = Rig::connected(0, None);
    rig.fate = PodState::Starting;
    rig.polled(counts(2, 0), &[]);
    rig.fail_polls();
    rig.hear(ListenerNews::Read(counts(0, 0)));
    rig.run_to(280);
    assert_eq!((rig.pods.len(), rig.listening_reason()), (2, Some(Reason::ListenerSilent)));
}

#[test]
fn plain_runners_give_way_to_members_once_github_is_seen_to_have_assigned_their_jobs() {
    let mut rig = Rig::connected(0, None);
    rig.fail_polls();
    (1..=2).for_each(|id| rig.job(id, Stage::Queued, None));
    rig.hear(ListenerNews::Read(counts(1, 0)));
    rig.run_to(100);
    assert_eq!((rig.members(), rig.created), (vec![false, false, true], vec![0, 0, 10]));
}

#[test]
fn a_job_that_the_service_is_silent_about_gets_a_plain_runner_after_twenty_seconds() {
    let mut rig = Rig::connected(0, None);
    rig.run_to(100);
    rig.job(1, Stage::Queued, None);
    rig.run_to(200);
    assert_eq!((rig.members(), &rig.created), (vec![true, false], &vec![100, 120]));
    assert_eq!(rig.listening_reason(), Some(Reason::JobsNotOffered));
}

#[test]
fn a_job_is_left_to_the_set_that_github_chose_for_three_minutes() {
    let mut rig = Rig::connected(0, None);
    let wide = Rig::labelled("wide", &["linux", "gpu"], 0, None);
    rig.connect(wide.clone());
    rig.fate = PodState::Starting;
    let jobs = vec![message(JobChange::Assigned, "a", None)];
    let news = ListenerNews::Polled { statistics: Some(counts(1, 0)), jobs };
    rig.tell(Event::Listener { key: &wide.route.key, news });
    rig.job(1, Stage::Queued, None);
    rig.run_to(200);
    assert_eq!((rig.pods_of("linux").len(), rig.created), (1, vec![0, 180]));
}

#[test]
fn a_start_that_was_taken_for_another_jobs_holds_that_job_back_for_three_minutes_at_most() {
    let mut rig = Rig::connected(0, None);
    rig.polled(counts(1, 0), &[]);
    let runner = rig.oldest_pod();
    rig.polled(counts(1, 1), &[message(JobChange::Started, "a", Some(&runner))]);
    rig.job(2, Stage::Queued, None);
    rig.run_to(185);
    assert_eq!(rig.created, [0, 180]);
}

#[test]
fn a_job_that_a_new_session_lacks_gets_a_plain_runner_after_ten_seconds_and_a_new_job_a_member_at_once()
 {
    let mut rig = Rig::without_sets(None);
    rig.fate = PodState::Starting;
    rig.job(1, Stage::Queued, None);
    rig.connect(Rig::set(0, None));
    rig.run_to(5);
    rig.job(2, Stage::Queued, None);
    rig.polled(counts(1, 0), &[message(JobChange::Assigned, "b", None)]);
    rig.run_to(50);
    rig.job(3, Stage::Queued, None);
    assert_eq!((rig.members(), rig.created), (vec![true, false, true], vec![5, 10, 50]));
}

#[test]
fn jobs_that_seem_not_offered_share_one_plain_runner_until_it_gets_one_of_them() {
    let mut rig = Rig::connected(0, None);
    rig.run_to(100);
    (1..=10).for_each(|id| rig.job(id, Stage::Queued, None));
    rig.run_to(200);
    assert_eq!(rig.members()[10..], [false]);
    let plain = rig.pods.keys().max_by_key(|name| name.serial()).unwrap().clone();
    rig.job(1, Stage::Assigned, Some(&plain));
    rig.run_to(220);
    assert_eq!(rig.members()[10..], [false; 10]);
}
