//! The page of one job: what became of it, its timeline, its pod and its other attempts.

use askama::Template;
use axum::{
    extract::{Path, State},
    http::StatusCode,
    response::Response,
};
use jiff::Timestamp;
use startline_model::memory;
use startline_report::{Filter, JobRow, Line, Notices, Prices, Query, Tally};

use super::{
    Failure, Shared, link,
    page::{Frame, Missing, respond},
    words,
};
use crate::History;

/// A bar of the timeline, placed in percent of the whole.
struct Part {
    label: String,
    seconds: i64,
    left: f64,
    width: f64,
    class: &'static str,
}

#[derive(Template)]
#[template(path = "job.html")]
struct Job {
    frame: Frame,
    job: JobRow,
    /// Oldest first, this one among them.
    attempts: Vec<JobRow>,
    prices: Prices,
}

impl Job {
    fn parts(&self) -> Vec<Part> {
        let job = &self.job;
        let until_end = |from: Timestamp| job.ended_at.duration_since(from).as_secs().max(0);
        let waited = job.wait_seconds.or(job.queued_at.map(until_end));
        let mut parts = match job.wait() {
            Some(wait) => wait
                .parts()
                .map(|(what, seconds)| (format!("Waited for {what}"), seconds, "wait"))
                .into(),
            None => Vec::from_iter(waited.map(|seconds| ("Waited".into(), seconds, "wait"))),
        };
        parts.extend(
            job.started_at.map(|started| ("Ran".into(), until_end(started), words::outcome(job).0)),
        );
        let whole = parts.iter().map(|part| part.1).sum::<i64>().max(1) as f64;
        let place = |left: &mut f64, (label, seconds, class): (String, i64, &'static str)| {
            let width = seconds as f64 * 100.0 / whole;
            *left += width;
            Some(Part { label, seconds, left: *left - width, width, class })
        };
        parts.into_iter().scan(0.0, place).collect()
    }

    fn facts(&self) -> Vec<(&'static str, String)> {
        let (job, mut tally) = (&self.job, Tally::default());
        tally.count(job, 1);
        let line = Line::new("", &tally, self.prices);
        let text = |text: &String| Some(text.clone()).filter(|text| !text.is_empty());
        let in_utc = |time| format!("{} UTC", words::moment(time));
        let is_sized = job.cpu_millis + job.memory_mib > 0;
        let cost = format!(
            "{}; {} on GitHub's runners",
            words::money(line.cost),
            words::money(line.hosted_cost)
        );
        let all = [
            ("Queued", job.queued_at.map(in_utc)),
            ("Started", job.started_at.map(in_utc)),
            ("Ended", Some(in_utc(job.ended_at))),
            ("Labels", text(&job.labels.replace(',', ", "))),
            ("Set", text(&job.scale_set).map(|set| format!("{}/{set}", job.namespace))),
            ("Cluster", text(&job.cluster)),
            (if job.ran_here() { "Pod" } else { "Runner, not ours" }, text(&job.runner)),
            ("Node", text(&job.node)),
            ("Requested", text(&job.size())),
            ("Memory limit", job.memory_limit_mib.map(memory)),
            ("Peak memory", job.peak_memory_mib.map(memory)),
            ("CPU time", job.cpu_seconds.map(words::duration)),
            ("Cost", is_sized.then_some(cost)),
        ];
        all.into_iter().filter_map(|(name, value)| Some((name, value?))).collect()
    }

    fn like_it(&self) -> String {
        let JobRow { repository, workflow, .. } = self.job.clone();
        link("/jobs", &Query { repository, workflow, ..Query::default() })
    }
}

pub async fn page(State(history): Shared, Path((host, id)): Path<(String, String)>) -> Response {
    let mut frame = Frame::new("/jobs", "No such job");
    let found = frame.or_fail(find(&history, &host, id.parse().unwrap_or(-1)).await);
    let Some((job, attempts)) = found.flatten() else {
        let status = if frame.status.is_success() { StatusCode::NOT_FOUND } else { frame.status };
        let hint = "A job is here from its end until the history's retention is over.";
        return respond(status, &Missing { frame, hint });
    };
    frame.title = words::job_name(&job).into();
    frame.tell(&Notices { has_samples: job.is_sample, ..Notices::default() });
    respond(StatusCode::OK, &Job { frame, job, attempts, prices: history.settings.prices })
}

async fn find(
    history: &History,
    host: &str,
    id: i64,
) -> Result<Option<(JobRow, Vec<JobRow>)>, Failure> {
    let by_id =
        |id| Filter { id: Some(id), until: Timestamp::now().as_second() + 1, ..Filter::default() };
    let mut found = history.store.jobs(&by_id(id), 10_000).await?.into_iter();
    let Some(job) = found.find(|job| job.job_id == id && job.host == host) else { return Ok(None) };
    let same_name = Filter { words: vec![job.name.clone()], ..by_id(job.run_id.unwrap_or(id)) };
    let mut attempts = history.store.jobs(&same_name, Query::MOST_JOBS).await?;
    attempts.retain(|other| other.is_attempt_of(&job));
    attempts.reverse();
    Ok(Some((job, attempts)))
}
