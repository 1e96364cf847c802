//! `startline jobs`: the jobs that have ended, newest first.

use anyhow::Result;
use jiff::{SignedDuration, tz::TimeZone};
use startline_report::{JobRow, Jobs, Query};

use super::{Address, Scope, add_notices, print_csv};
use crate::{
    Outcome, cluster,
    terminal::{
        self, BAD, DIM, Format, GOOD, Page, Span, WARNING, age, headed, or_dash, plain, span,
    },
};

#[derive(clap::Args)]
pub struct Options {
    /// Parts of the repository's, the workflow's or the job's name; or the id or URL of a job or a run
    search: Vec<String>,
    #[command(flatten)]
    scope: Scope,
    /// Only those with this result, such as success, failure or cancelled
    #[arg(long)]
    result: Option<String>,
    /// Only those that this cut short, such as OutOfMemory or NodeLost
    #[arg(long)]
    cause: Option<String>,
    /// The most jobs to list
    #[arg(long, default_value_t = 30, value_parser = clap::value_parser!(u32).range(1..=100_000))]
    limit: u32,
    #[command(flatten)]
    address: Address,
}

pub async fn run(options: &Options, cluster: &cluster::Options, format: Format) -> Result<Outcome> {
    let [result, cause] =
        [&options.result, &options.cause].map(|it| it.clone().unwrap_or_default());
    let mut query = options.scope.query(Query {
        q: options.search.join(" "),
        result,
        cause,
        ..Query::default()
    })?;
    let history = options.address.connect(cluster, 0).await?;
    options.scope.narrow(&mut query, &history);
    let (mut all, wanted) = (Jobs::default(), options.limit as usize);
    loop {
        query.limit = (wanted - all.jobs.len()).min(Query::MOST_JOBS).to_string();
        let Jobs { jobs, next, notices } = history.ask("/api/jobs", &query).await?;
        let is_last = jobs.is_empty() || all.jobs.len() + jobs.len() >= wanted;
        all.jobs.extend(jobs);
        all.notices.gaps.extend(notices.gaps.into_iter().rev());
        all.notices.has_samples |= notices.has_samples;
        (all.notices.problems, all.next) = (notices.problems, next);
        match next.filter(|_| !is_last) {
            Some(next) => query.before = next.to_string(),
            None => break,
        }
    }
    match format {
        Format::Csv => print_csv(&all.jobs, &all.notices)?,
        _ => terminal::answer(&all, format, page)?,
    }
    Ok(Outcome::Success)
}

fn page(found: &Jobs) -> Page {
    let mut page = Page::default();
    let head = [
        "ENDED",
        "JOB",
        "RESULT",
        "WAITED",
        "RAN",
        "SET",
        "SIZE",
        "REPOSITORY",
        "WORKFLOW",
        "NAME",
    ];
    match &found.jobs[..] {
        [] => page.line([plain("No job that has ended matches.")]),
        jobs => page.table("", &headed(&head, jobs.iter().map(row))),
    }
    if found.next.is_some() {
        page.line([span(DIM, "There are more: raise --limit.")]);
    }
    add_notices(&mut page, &found.notices);
    page
}

fn row(job: &JobRow) -> Vec<Span> {
    let seconds = |seconds| age(SignedDuration::from_secs(seconds));
    let named = |name: &String| or_dash(Some(name).filter(|name| !name.is_empty()));
    vec![
        span(DIM, job.ended_at.to_zoned(TimeZone::system()).strftime("%F %R")),
        plain(job.job_id),
        match job.result.as_str() {
            _ if !job.cause.is_empty() => span(WARNING, &job.cause),
            "success" => span(GOOD, &job.result),
            "failure" | "timed_out" => span(BAD, &job.result),
            other => plain(other),
        },
        or_dash(job.wait_seconds.map(seconds)),
        plain(seconds(job.seconds)),
        named(&job.scale_set),
        named(&job.size()),
        named(&job.repository),
        named(&job.workflow),
        named(&job.name),
    ]
}
