use jiff::SignedDuration;
use serde_json::{Value, json};

use super::*;

const USUAL: Bounds = Bounds { min: 1, max: Some(20) };

fn timetable(schedules: Value) -> Result<Timetable, Problem> {
    Timetable::new(USUAL, &serde_json::from_value::<Vec<Schedule>>(schedules).unwrap())
}

fn recurring(zone: &str, start: &str, end: &str) -> Timetable {
    timetable(json!([{"timeZone": zone, "start": start, "end": end, "minRunners": 5}])).unwrap()
}

fn time(text: &str) -> Timestamp {
    format!("{text}:00Z").parse().unwrap()
}

/// Follows the timetable as the agent does, from one announced change to the next. Times are UTC.
fn changes(table: &Timetable, from: &str, until: &str) -> Vec<String> {
    let (mut bounds, mut next) = table.at(time(from));
    let mut seen = Vec::new();
    while let Some(now) = next.filter(|now| *now < time(until)) {
        let before = bounds;
        (bounds, next) = table.at(now);
        assert!(next.is_none_or(|next| next > now), "stuck at {now}");
        if bounds != before {
            seen.push(format!("{} {}", now.strftime("%m-%d %H:%M"), bounds.min));
        }
    }
    seen
}

#[test]
fn office_hours_follow_the_local_clock_into_summer_time() {
    let table = recurring("Europe/Berlin", "0 8 * * MON-FRI", "0 18 * * *");
    assert_eq!(
        changes(&table, "2026-03-27T00:00", "2026-03-31T00:00"),
        ["03-27 07:00 5", "03-27 17:00 1", "03-30 06:00 5", "03-30 16:00 1"],
    );
}

#[test]
fn a_skipped_start_comes_when_the_clocks_jump() {
    let table = recurring("America/New_York", "30 2 * * *", "0 4 * * *");
    assert_eq!(
        changes(&table, "2026-03-08T00:00", "2026-03-09T00:00"),
        ["03-08 07:00 5", "03-08 08:00 1"]
    );
}

#[test]
fn a_period_that_is_skipped_whole_does_not_last_all_day() {
    let table = recurring("America/New_York", "10 2 * * *", "40 2 * * *");
    assert_eq!(
        changes(&table, "2026-03-08T00:00", "2026-03-09T12:00"),
        ["03-09 06:10 5", "03-09 06:40 1"]
    );
}

#[test]
fn a_repeated_hour_counts_once() {
    let table = recurring("America/New_York", "10 1 * * *", "40 1 * * *");
    assert_eq!(
        changes(&table, "2026-11-01T00:00", "2026-11-02T00:00"),
        ["11-01 05:10 5", "11-01 05:40 1"]
    );
    assert_eq!(table.at(time("2026-11-01T06:20")), (USUAL, Some(time("2026-11-02T06:10"))));
}

/// So an agent that starts at any moment agrees with one that has been running.
#[test]
fn bounds_change_only_when_announced() {
    let jumps = [
        ("Europe/London", "2026-03-29T00:00"),
        ("Europe/London", "2026-10-24T23:00"),
        ("Australia/Lord_Howe", "2026-04-04T13:30"),
        ("America/Santiago", "2026-09-06T02:00"),
        ("America/Santiago", "2026-04-05T01:00"),
    ];
    let patterns = [
        ("*/20 * * * *", "10/20 * * * *"),
        ("30 1 * * *", "0 2 * * *"),
        ("0 0 * * *", "45 23 * * *"),
    ];
    for ((zone, from), (start, end)) in
        jumps.into_iter().flat_map(|jump| patterns.map(|p| (jump, p)))
    {
        let table = recurring(zone, start, end);
        let mut announced = table.at(time(from));
        for now in (0..240).map(|minute| time(from) + SignedDuration::from_mins(minute)) {
            if announced.1.unwrap() <= now {
                announced = table.at(now);
            }
            assert_eq!(table.at(now), announced, "{zone}, {start} to {end}, at {now}");
            assert!(announced.1.unwrap() > now);
        }
    }
}

#[test]
fn whole_days_run_into_each_other() {
    let table = recurring("UTC", "0 0 * * 1-5", "0 0 * * *");
    assert_eq!(
        changes(&table, "2026-06-07T12:00", "2026-06-14T12:00"),
        ["06-08 00:00 5", "06-13 00:00 1"]
    );
}

#[test]
fn the_first_schedule_in_the_list_counts() {
    let table = timetable(json!([
        {"timeZone": "+09:00", "from": "2026-12-25", "until": "2026-12-25T12:00:00Z", "maxRunners": 0},
        {"timeZone": "UTC", "start": "0 8 * * *", "end": "0 18 * * *", "until": "2026-12-26 09:00", "minRunners": 5},
    ]))
    .unwrap();
    assert_eq!(
        changes(&table, "2026-12-24T12:00", "2030-01-01T00:00"),
        ["12-24 15:00 0", "12-25 12:00 5", "12-25 18:00 1", "12-26 08:00 5", "12-26 09:00 1"],
    );
    assert_eq!(table.at(time("2026-12-25T00:00")).0, Bounds { min: 0, max: Some(0) });
    assert_eq!(table.at(time("2027-01-01T00:00")), (USUAL, None));
}

#[test]
fn spelling_does_not_count() {
    let typed = recurring("\u{feff}europe/berlin \r\n", " 0  8 * *\tmon-fri\n", "0 18 * * * ");
    let clean = recurring("Europe/Berlin", "0 8 * * MON-FRI", "0 18 * * *");
    let week = |table| changes(table, "2026-06-07T00:00", "2026-06-14T00:00");
    assert_eq!(week(&typed), week(&clean));
    assert_eq!(week(&typed).len(), 10);
}

#[test]
fn a_mistake_names_its_field() {
    let good = json!({"timeZone": "UTC", "start": "0 8 * * *", "end": "0 18 * * *", "from": "2026-01-01", "minRunners": 5});
    for (field, value, words) in [
        ("timeZone", json!("Berlin"), "Europe/Berlin"),
        ("timeZone", json!("UTC+2"), "+09:00"),
        ("start", json!("08:00"), "five cron fields"),
        ("start", json!("0 0 8 * * *"), "five cron fields"),
        ("start", json!("0 0 30 2 *"), "never comes"),
        ("start", Value::Null, "missing"),
        ("end", Value::Null, "missing"),
        ("end", json!("0 8 * * *"), "same as"),
        ("from", json!("24.12.2026"), "2030-12-24"),
        ("until", json!("2026-01-01"), "later than"),
        ("minRunners", json!(21), "above maxRunners"),
        ("minRunners", Value::Null, "nothing changes"),
    ] {
        let mut bad = good.clone();
        bad[field] = value;
        let message = timetable(json!([good, bad])).unwrap_err().message;
        assert!(message.starts_with(&format!("spec.schedules[1].{field}: ")), "{message}");
        assert!(message.contains(words), "{message}");
    }
}

#[test]
fn a_schedule_that_cannot_be_read_is_named_and_the_others_are_followed() {
    let schedule = |zone| json!({"timeZone": zone, "from": "2026-01-01T00:00", "minRunners": 5});
    let schedules: Vec<_> =
        serde_json::from_value(json!([schedule("Mars"), schedule("UTC")])).unwrap();
    let (table, problem) = Timetable::best_effort(USUAL, &schedules);
    assert!(problem.unwrap().message.starts_with("spec.schedules[0].timeZone"));
    assert_eq!(table.at(time("2026-02-01T00:00")).0, Bounds { min: 5, ..USUAL });
}
