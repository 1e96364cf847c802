//! Numbers, times and results as the pages show them.

use std::borrow::Borrow;

use jiff::Timestamp;
pub use startline_model::text::sentence;
use startline_report::JobRow;

const NOTHING: &str = "–";

/// Like `12,345`.
pub fn count(number: impl Borrow<i64>) -> String {
    let digits = number.borrow().to_string();
    let groups = digits.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy);
    Vec::from_iter(groups).join(",")
}

pub fn amount(number: impl Borrow<f64>) -> String {
    let number = *number.borrow();
    if number < 100.0 { format!("{number:.1}") } else { count(number.round() as i64) }
}

pub fn money(dollars: impl Borrow<f64>) -> String {
    match *dollars.borrow() {
        small @ ..0.1 if small > 0.0 => format!("${small:.3}"),
        small @ ..1000.0 => format!("${small:.2}"),
        large => format!("${}", count(large.round() as i64)),
    }
}

/// In its two largest units.
pub fn duration(seconds: impl Borrow<i64>) -> String {
    let parts = match (*seconds.borrow()).max(0) {
        s @ ..60 => return format!("{s}s"),
        s @ ..3600 => [(s / 60, 'm'), (s % 60, 's')],
        s @ ..86_400 => [(s / 3600, 'h'), (s % 3600 / 60, 'm')],
        s => [(s / 86_400, 'd'), (s % 86_400 / 3600, 'h')],
    };
    let shown = parts.iter().filter(|(number, _)| *number > 0);
    Vec::from_iter(shown.map(|(number, unit)| format!("{number}{unit}"))).join(" ")
}

pub fn any_duration(seconds: impl Borrow<Option<i64>>) -> String {
    seconds.borrow().map_or(NOTHING.into(), duration)
}

pub fn moment(time: impl Borrow<Timestamp>) -> String {
    time.borrow().strftime("%b %-d, %T").to_string()
}

/// What became of a job in a word or two, and its tone.
pub fn outcome(job: &JobRow) -> (&'static str, &str) {
    match (job.end_cause(), job.result.as_str()) {
        (Some(cause), _) => ("warn", cause.title()),
        (_, "success") => ("good", "Succeeded"),
        (_, "failure") => ("bad", "Failed"),
        (_, "timed_out") => ("bad", "Timed out"),
        (_, "cancelled") => ("quiet", "Cancelled"),
        (_, "unknown") => ("quiet", "No result yet"),
        (_, other) => ("quiet", other),
    }
}

pub fn job_path(job: &JobRow) -> String {
    format!(
        "/jobs/{}/{}",
        String::from_iter(form_urlencoded::byte_serialize(job.host.as_bytes())),
        job.job_id
    )
}

pub fn job_name(job: &JobRow) -> &str {
    if job.name.is_empty() { "Unnamed job" } else { &job.name }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_are_short_enough_to_take_in_at_a_glance() {
        assert_eq!([0, 999, 1000, 5_000_000].map(count), ["0", "999", "1,000", "5,000,000"]);
        assert_eq!([0.0, 0.004, 12.5, 1234.5].map(money), ["$0.00", "$0.004", "$12.50", "$1,235"]);
        assert_eq!(
            [-1, 59, 60, 61, 7260, 90_000].map(duration),
            ["0s", "59s", "1m", "1m 1s", "2h 1m", "1d 1h"]
        );
    }
}
