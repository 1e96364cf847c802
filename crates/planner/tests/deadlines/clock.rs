//! A wall clock that is set moves the schedules, and no wait.

use jiff::SignedDuration;
use startline_model::{
    CallError, Stage,
    calls::ApiCall,
    schedule::{Bounds, Schedule, Timetable},
};
use startline_planner::{Event, Grace};

use crate::Rig;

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
