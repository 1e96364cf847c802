//! Times at which a set has other bounds.
//!
//! Schedules are read off a wall clock that never runs backwards. So a time that daylight saving
//! skips is reached when the clocks jump, and one that it repeats is reached once, the first time.

use croner::{
    Cron,
    parser::{CronParser, Seconds, Year},
};
use jiff::Timestamp;
// croner speaks jiff 1, and Kubernetes' types jiff 0.2.
use jiff1::{
    SignedDuration, Timestamp as Instant,
    civil::DateTime,
    fmt::temporal::DateTimeParser,
    tz::{AmbiguousOffset, TimeZone, TimeZoneDatabase},
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Problem, Reason, text::tidy};

#[cfg(test)]
mod tests;

const SECOND: SignedDuration = SignedDuration::from_secs(1);

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Schedule {
    /// Such as `Europe/Berlin` or `UTC`, or a fixed offset such as `+09:00`.
    pub time_zone: String,
    /// When it begins each time, as five cron fields: `0 8 * * MON-FRI`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub start: Option<String>,
    /// When it ends each time, in the same form.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub end: Option<String>,
    /// It does not count before this: `2030-12-24`, `2030-12-24T18:00`, or with an offset.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub from: Option<String>,
    /// It no longer counts from this moment on. A date alone means the start of that day.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub until: Option<String>,
    /// Idle runners kept ready meanwhile. Default: the set's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub min_runners: Option<u32>,
    /// The most pods meanwhile. Default: the set's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub max_runners: Option<u32>,
}

/// How many runners a set keeps idle, and how many pods it may have.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Bounds {
    pub min: u32,
    pub max: Option<u32>,
}

/// A set's bounds over time.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Timetable {
    usual: Bounds,
    periods: Vec<Period>,
}

impl Timetable {
    /// Fails if any schedule cannot be followed as it is written.
    pub fn new(usual: Bounds, schedules: &[Schedule]) -> Result<Self, Problem> {
        match Self::read(usual, schedules) {
            (timetable, None) => Ok(timetable),
            (_, Some((fault, _))) => Err(Problem::new(Reason::InvalidSpec, fault)),
        }
    }

    /// Follows the schedules as far as it can, and names the first that it cannot follow in full.
    pub fn best_effort(usual: Bounds, schedules: &[Schedule]) -> (Self, Option<Problem>) {
        let (timetable, fault) = Self::read(usual, schedules);
        let message = fault.map(|(fault, meanwhile)| format!("{fault}. Until then {meanwhile}"));
        (timetable, message.map(|message| Problem::new(Reason::InvalidSchedule, message)))
    }

    /// With the first fault, and what is done about it.
    fn read(usual: Bounds, schedules: &[Schedule]) -> (Self, Option<(String, &'static str)>) {
        let (mut periods, mut first) = (Vec::new(), None);
        for (index, schedule) in schedules.iter().enumerate() {
            let fault = match Period::new(usual, schedule) {
                Ok(period) => {
                    let cap = period.bounds.min;
                    periods.push(period);
                    schedule.min_runners.filter(|min| *min > cap).map(|min| {
                        let cause =
                            format!("{min} is above maxRunners, {cap}; raise that here too");
                        (("minRunners", cause), "maxRunners counts")
                    })
                }
                Err(error) => Some((error, "this schedule is left out")),
            };
            first = first.or(fault.map(|((field, cause), meanwhile)| {
                (format!("spec.schedules[{index}].{field}: {cause}"), meanwhile)
            }));
        }
        (Self { usual, periods }, first)
    }

    /// The bounds in force, and when they may change next.
    pub fn at(&self, now: Timestamp) -> (Bounds, Option<Timestamp>) {
        let Ok(now) = Instant::from_second(now.as_second()) else { return (self.usual, None) };
        let current = self.periods.iter().find(|period| period.holds(now));
        let next = self.periods.iter().filter_map(|period| period.next_change(now)).min();
        (
            current.map_or(self.usual, |period| period.bounds),
            next.and_then(|next| Timestamp::from_second(next.as_second()).ok()),
        )
    }
}

/// A checked [`Schedule`].
#[derive(Clone, Debug, PartialEq)]
struct Period {
    bounds: Bounds,
    zone: TimeZone,
    start_and_end: Option<(Cron, Cron)>,
    from: Option<Instant>,
    until: Option<Instant>,
}

/// A field, and what is wrong with it.
type FieldError = (&'static str, String);

impl Period {
    fn new(usual: Bounds, schedule: &Schedule) -> Result<Self, FieldError> {
        let zone = read_zone(&schedule.time_zone)?;
        let moment = |field, typed: &Option<String>| {
            typed.as_deref().map(|typed| read_moment(field, typed, &zone)).transpose()
        };
        let (from, until) = (moment("from", &schedule.from)?, moment("until", &schedule.until)?);
        if from.zip(until).is_some_and(|(from, until)| until <= from) {
            return Err(("until", "must be later than `from`".into()));
        }
        let start_and_end = match (&schedule.start, &schedule.end) {
            (Some(start), Some(end)) => Some((read_cron("start", start)?, read_cron("end", end)?)),
            (None, None) if from.or(until).is_some() => None,
            (Some(_), None) => {
                return Err(("end", "is missing; say when it ends each time".into()));
            }
            (None, _) => {
                return Err((
                    "start",
                    "is missing; give `start` and `end`, or `from` and `until`".into(),
                ));
            }
        };
        if start_and_end.as_ref().is_some_and(|(start, end)| start == end) {
            return Err(("end", "is the same as `start`, so it would never end".into()));
        }
        Ok(Self { bounds: read_bounds(usual, schedule)?, zone, start_and_end, from, until })
    }

    fn holds(&self, now: Instant) -> bool {
        let clock = wall_clock(&self.zone, now);
        let last = |cron: &Cron| cron.find_previous_occurrence(&clock, true).ok();
        self.from.is_none_or(|from| from <= now)
            && self.until.is_none_or(|until| now < until)
            // Where one time ends as the next begins, as from midnight to midnight, it goes on.
            && self.start_and_end.as_ref().is_none_or(|(start, end)| last(start) >= last(end))
    }

    fn next_change(&self, now: Instant) -> Option<Instant> {
        if self.until.is_some_and(|until| until <= now) {
            return None;
        }
        if self.from.is_some_and(|from| now < from) {
            return self.from;
        }
        let clock = wall_clock(&self.zone, now);
        (self.start_and_end.iter().flat_map(|(start, end)| [start, end]))
            .filter_map(|cron| reached(&self.zone, cron.find_next_occurrence(&clock, false).ok()?))
            .chain(self.until)
            .min()
    }
}

/// The latest time that the zone's clocks have shown so far.
fn wall_clock(zone: &TimeZone, now: Instant) -> DateTime {
    let last_jump = zone.preceding(now.checked_add(SECOND).unwrap_or(now)).next();
    let just_before = last_jump.and_then(|jump| jump.timestamp().checked_sub(SECOND).ok());
    zone.to_datetime(now).max(zone.to_datetime(just_before.unwrap_or(now)))
}

/// When [`wall_clock`] gets to `time`.
fn reached(zone: &TimeZone, time: DateTime) -> Option<Instant> {
    let candidates = zone.to_ambiguous_timestamp(time);
    let earlier = candidates.earlier().ok()?;
    match candidates.offset() {
        AmbiguousOffset::Gap { .. } => Some(zone.following(earlier).next()?.timestamp()),
        _ => Some(earlier),
    }
}

fn read_zone(typed: &str) -> Result<TimeZone, FieldError> {
    let name = tidy(typed);
    // Never as a POSIX rule, in which UTC+2 lies west of Greenwich.
    let zone = if name.starts_with(['+', '-']) {
        DateTimeParser::new().parse_time_zone(name)
    } else {
        TimeZoneDatabase::bundled().get(name)
    };
    zone.map_err(|_| {
        (
            "timeZone",
            format!("{name:?} is unknown; use a name like Europe/Berlin or UTC, or +09:00"),
        )
    })
}

fn read_moment(field: &'static str, typed: &str, zone: &TimeZone) -> Result<Instant, FieldError> {
    let text = tidy(typed);
    let moment = text.parse().ok().or_else(|| reached(zone, text.parse().ok()?));
    // Whole seconds, like all other times here.
    (moment.and_then(|moment| Instant::from_second(moment.as_second()).ok())).ok_or_else(|| {
        (field, format!("{text:?} is not a time like 2030-12-24 or 2030-12-24T18:00"))
    })
}

fn read_cron(field: &'static str, typed: &str) -> Result<Cron, FieldError> {
    let text = typed.split_whitespace().map(tidy).collect::<Vec<_>>().join(" ");
    let parser = CronParser::builder().seconds(Seconds::Disallowed).year(Year::Disallowed);
    let cron = parser.sloppy_ranges(true).build().parse(&text).map_err(|cause| {
        (field, format!("{text:?} is not five cron fields like \"0 8 * * MON-FRI\": {cause}"))
    })?;
    match cron.find_next_occurrence(&jiff1::civil::datetime(2000, 1, 1, 0, 0, 0, 0), true) {
        Ok(_) => Ok(cron),
        Err(_) => Err((field, format!("{text:?} names a day that never comes"))),
    }
}

fn read_bounds(usual: Bounds, schedule: &Schedule) -> Result<Bounds, FieldError> {
    let max = schedule.max_runners.or(usual.max);
    let cap = max.unwrap_or(u32::MAX);
    match (schedule.min_runners, schedule.max_runners) {
        (None, None) => Err(("minRunners", "give this or `maxRunners`, or nothing changes".into())),
        (min, _) => Ok(Bounds { min: min.unwrap_or(usual.min).min(cap), max }),
    }
}
