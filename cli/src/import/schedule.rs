//! From a scheduled override to a schedule. Both keep a fixed offset from UTC all year.

use anyhow::{Context, Result, bail, ensure};
use jiff::{
    RoundMode, Span, Timestamp, ToSpan, Unit, Zoned, ZonedRound, fmt::temporal::Pieces,
    tz::TimeZone,
};
use startline_cluster::ScaleSetSpec;
use startline_model::schedule::Schedule;

use super::fields::Fields;

/// The last day that every month has.
const LAST_SAFE_DAY: i8 = 28;

#[derive(Clone, Copy, PartialEq)]
enum Frequency {
    Daily,
    Weekly,
    Monthly,
    Yearly,
}

/// Converts an override. `None`, with a note, if cron cannot express it.
pub fn convert(
    mut from: Fields,
    set: &ScaleSetSpec,
    notes: &mut Vec<String>,
) -> Result<Option<Schedule>> {
    let start =
        moment(&mut from, "startTime", None)?.with_context(|| from.path("startTime is missing"))?;
    let zone = Some(start.time_zone());
    let end =
        moment(&mut from, "endTime", zone)?.with_context(|| from.path("endTime is missing"))?;
    ensure!(start < end, from.path("endTime is not after its startTime"));
    let mut rule = from.child("recurrenceRule")?;
    let (frequency, last_start) =
        (Frequency::read(&mut rule)?, moment(&mut rule, "untilTime", zone)?);

    let min_runners = from.count("minReplicas")?.or(set.min_runners).unwrap_or_default();
    let mut schedule = Schedule {
        time_zone: start.strftime("%:z").to_string().replace("+00:00", "UTC"),
        from: Some(text(&start)),
        until: Some(text(&end)),
        min_runners: Some(min_runners),
        // In ARC the minimum wins.
        max_runners: set.max_runners.filter(|max| *max < min_runners).map(|_| min_runners),
        ..Schedule::default()
    };
    if let Some(frequency) = frequency {
        let last_end =
            last_start.map(|last| frequency.last_end(&start, &end, &last)).transpose()?;
        schedule.until = last_end.as_ref().map(text);
        // One that lasts until the next begins never ends.
        if end < start.checked_add(frequency.period())? {
            if frequency == Frequency::Monthly && !fits_every_month(&start, &end) {
                let cause = "months differ in length; write a schedule for it by hand";
                notes.push(format!(
                    "{} is left out: {cause}",
                    from.path("recurrenceRule, and its override,")
                ));
                return Ok(None);
            }
            (schedule.start, schedule.end) =
                (Some(frequency.cron(&start)), Some(frequency.cron(&end)));
        }
    }
    rule.close(notes);
    from.close(notes);
    Ok(Some(schedule))
}

/// Takes a time field, rounded to the minute: cron has no seconds, and people end a day at
/// 23:59:59.
fn moment(from: &mut Fields, name: &str, zone: Option<&TimeZone>) -> Result<Option<Zoned>> {
    let Some(text) = from.take::<String>(name)? else { return Ok(None) };
    let read = || {
        let offset = Pieces::parse(text.trim()).ok()?.to_numeric_offset()?;
        let zone = zone.cloned().unwrap_or(TimeZone::fixed(offset));
        let minute = ZonedRound::new().smallest(Unit::Minute).mode(RoundMode::HalfExpand);
        text.trim().parse::<Timestamp>().ok()?.to_zoned(zone).round(minute).ok()
    };
    let fix = || {
        format!(
            "{}: write {text:?} with its offset, like 2030-12-24T08:00:00+01:00",
            from.path(name)
        )
    };
    read().with_context(fix).map(Some)
}

fn text(moment: &Zoned) -> String {
    moment.strftime("%FT%R").to_string()
}

fn fits_every_month(start: &Zoned, end: &Zoned) -> bool {
    start.month() == end.month() && end.day() <= LAST_SAFE_DAY
}

impl Frequency {
    fn read(rule: &mut Fields) -> Result<Option<Self>> {
        let Some(text) = rule.take::<String>("frequency")? else { return Ok(None) };
        Ok(Some(match text.trim().to_lowercase().as_str() {
            "daily" => Self::Daily,
            "weekly" => Self::Weekly,
            "monthly" => Self::Monthly,
            "yearly" => Self::Yearly,
            _ => bail!("{} is none of Daily, Weekly, Monthly and Yearly", rule.path("frequency")),
        }))
    }

    fn period(self) -> Span {
        match self {
            Self::Daily => 1.day(),
            Self::Weekly => 1.week(),
            Self::Monthly => 1.month(),
            Self::Yearly => 1.year(),
        }
    }

    fn cron(self, at: &Zoned) -> String {
        let format = match self {
            Self::Daily => "%-M %-H * * *",
            Self::Weekly => "%-M %-H * * %^a",
            Self::Monthly => "%-M %-H %-d * *",
            Self::Yearly => "%-M %-H %-d %-m *",
        };
        at.strftime(format).to_string()
    }

    /// The end of the last repeat. ARC's `untilTime` limits when one may start, and ours when it
    /// ends.
    fn last_end(self, start: &Zoned, end: &Zoned, last_start: &Zoned) -> Result<Zoned> {
        let repeats: i32 = match self {
            Self::Daily => start.until((Unit::Day, last_start))?.get_days(),
            Self::Weekly => start.until((Unit::Week, last_start))?.get_weeks(),
            Self::Monthly => start.until((Unit::Month, last_start))?.get_months(),
            Self::Yearly => start.until((Unit::Year, last_start))?.get_years().into(),
        };
        Ok(end.checked_add(self.period().checked_mul(repeats.max(0).into())?)?)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};
    use startline_model::schedule::{Bounds, Timetable};

    use super::*;

    fn converted(start: &str, end: &str, rule: Value) -> Option<Schedule> {
        let from =
            json!({"startTime": start, "endTime": end, "minReplicas": 5, "recurrenceRule": rule});
        let set = ScaleSetSpec { max_runners: Some(3), ..ScaleSetSpec::default() };
        convert(Fields::new("it", from).unwrap(), &set, &mut Vec::new()).unwrap()
    }

    /// Holds a schedule to ARC's rule, hour by hour: an override lasts from each start to its end.
    #[test]
    fn a_schedule_holds_exactly_when_the_override_did() {
        let (start, until) = ("2030-03-02T22:00:00+09:00", "2031-03-02T23:00:00+09:00");
        let first =
            start.parse::<Timestamp>().unwrap().to_zoned(TimeZone::fixed(jiff::tz::offset(9)));
        let cases = [("Daily", 1.day(), 5), ("Daily", 1.day(), 24), ("weekly", 1.week(), 50)];
        let longer = [("Monthly", 1.month(), 75), ("Yearly", 1.year(), 200)];
        for (frequency, period, hours) in cases.into_iter().chain(longer) {
            let end = (first.timestamp() + hours.hours()).to_string();
            let schedule =
                converted(start, &end, json!({"frequency": frequency, "untilTime": until}));
            let timetable = Timetable::new(Bounds::default(), &[schedule.unwrap()]).unwrap();
            let starts = (0..).map(|n: i64| (&first + period * n).timestamp());
            let starts: Vec<_> = starts.take_while(|at| *at <= until.parse().unwrap()).collect();

            for hour in (-30..100).chain((100..8700).step_by(53)).chain(8700..9000) {
                let now = first.timestamp() + hour.hours();
                let held =
                    starts.iter().any(|start| (*start..*start + hours.hours()).contains(&now));
                let expected =
                    if held { Bounds { min: 5, max: Some(5) } } else { Bounds::default() };
                assert_eq!(timetable.at(now).0, expected, "{frequency} for {hours} h, at {now}");
            }
        }
    }

    #[test]
    fn a_monthly_one_across_a_months_end_is_left_out() {
        let (start, end) = ("2030-01-30T00:00:00Z", "2030-02-02T00:00:00Z");
        assert_eq!(converted(start, end, json!({"frequency": "Monthly"})), None);
        assert!(converted(start, end, json!({})).is_some());
    }
}
