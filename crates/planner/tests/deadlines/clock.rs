//! A wall clock that is set moves the schedules, and no wait.

use jiff::{SignedDuration, Timestamp};
use startline_model::{
    CallError, Record, Sighting, Stage, Stored, Target,
    calls::ApiCall,
    schedule::{Bounds, Schedule, Timetable},
};
use startline_planner::{Event, Grace, PodState};

use crate::{Rig, rig::job_ref};

fn set_clock(rig: &mut Rig, ahead: i64) {
    rig.tell(Event::WallClockSet { ahead: SignedDuration::from_secs(ahead) });
}

#[test]
fn a_wait_takes_as_long_whichever_way_the_clock_is_set() {
    for ahead in [-600, 600] {
        let mut rig = Rig::new(1, None);
        rig.set_bounds(0, None);
        rig.run_to(10);
        set_clock(&mut rig, ahead);
        rig.run_to(100);
        assert_eq!(rig.deleted, [(30, Grace::Guarded)]);
    }
}

#[test]
fn a_schedule_follows_the_wall_clock() {
    let (time_zone, from) = ("UTC".into(), Some("1970-01-01T01:00".into()));
    let schedule = Schedule { time_zone, from, min_runners: Some(1), ..Schedule::default() };
    let (mut rig, mut set) = (Rig::new(0, None), Rig::set(0, None));
    set.policy.as_mut().unwrap().timetable =
        Timetable::new(Bounds::default(), &[schedule]).unwrap();
    rig.tell(Event::SetApplied(set));
    set_clock(&mut rig, 600);
    rig.run_to(4000);
    assert_eq!(rig.created, [3000]);
}

#[test]
fn the_time_that_a_rate_limit_names_is_by_the_wall_clock() {
    let mut rig = Rig::new(0, None);
    set_clock(&mut rig, 600);
    let until = rig.now() + SignedDuration::from_secs(660);
    rig.failing = Some((ApiCall::Register, CallError::WaitUntil(until)));
    rig.job(1, Stage::Queued, None);
    assert!(rig.report().hold.unwrap().message.contains("00:11:00"));
    rig.failing = None;
    rig.run_to(100);
    assert_eq!(rig.calls_of(ApiCall::Register), [0, 60]);
}

#[test]
fn a_stamp_that_is_ahead_counts_as_now() {
    let mut rig = Rig::new(0, None);
    set_clock(&mut rig, -600);
    rig.job(1, Stage::Completed, None);
    rig.run_to(2000);
    assert_eq!(rig.calls_of(ApiCall::DeleteTarget), [900]);
}

#[test]
fn a_stamp_is_converted_when_the_clock_was_set_and_capped_when_only_the_api_servers_is_ahead() {
    for (ahead, stamp, deleted_at) in [(600, 1000, 400 + 900), (0, 5000, 1000 + 900)] {
        let mut rig = Rig::new(0, None);
        rig.run_to(1000);
        set_clock(&mut rig, ahead);
        let completed = Some(Sighting::default());
        let record = Record { completed, ..Record::new(&job_ref(1)) };
        let created = Timestamp::from_second(stamp).unwrap();
        let target = &Target::new(record, Stored { created, ..Stored::default() });
        rig.tell(Event::TargetApplied { target, version: "1".into() });
        rig.run_to(6000);
        assert_eq!(rig.calls_of(ApiCall::DeleteTarget), [deleted_at]);
    }
}

#[test]
fn a_pod_whose_stamp_is_ahead_waits_no_longer_for_its_config() {
    let mut rig = Rig::new(0, None);
    (rig.fate, rig.hangs) = (PodState::Starting, Some(ApiCall::Register));
    rig.set_bounds(1, None);
    rig.edit(&rig.oldest_pod(), |pod| pod.created += SignedDuration::from_hours(1));
    rig.restart(Rig::set(1, None));
    rig.run_to(60);
    assert_eq!(rig.deleted, [(60, Grace::Guarded)]);
}
