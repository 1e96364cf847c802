//! `startline usage`: who used how much, what it cost, and which pods have the wrong size.

use anyhow::Result;
use jiff::SignedDuration;
use startline_report::{Line, Prices, Query, Usage};

use super::{Address, Scope, add_notices, print_csv};
use crate::{
    Outcome, cluster,
    terminal::{self, BOLD, DIM, Format, Page, Span, age, headed, or_dash, plain, span},
};

/// Of each kind. The JSON has more.
const MOST_ADVICE: usize = 5;

#[derive(clap::Args)]
#[command(after_help = "Without --since, it is about the last 30 days.")]
pub struct Options {
    /// A line for each repository, workflow, set, team or size
    #[arg(long, default_value = "repository")]
    by: String,
    #[command(flatten)]
    scope: Scope,
    #[command(flatten)]
    address: Address,
}

pub async fn run(options: &Options, cluster: &cluster::Options, format: Format) -> Result<Outcome> {
    let mut query = options.scope.query(Query { by: options.by.clone(), ..Query::default() })?;
    let history = options.address.connect(cluster, 0).await?;
    options.scope.narrow(&mut query, &history);
    let usage: Usage = history.ask("/api/usage", &query).await?;
    match format {
        Format::Csv => print_csv(usage.all_lines(), &usage.notices)?,
        _ => terminal::answer(&usage, format, page)?,
    }
    Ok(Outcome::Success)
}

fn page(usage: &Usage) -> Page {
    let (mut page, by) = (Page::default(), usage.by.as_str().to_uppercase());
    let [since, until] = [usage.since, usage.until].map(|time| time.strftime("%F %R"));
    let Prices { core_hour, gib_hour } = usage.prices;
    page.line([plain(format!(
        "From {since} to {until} UTC, at ${core_hour} a core-hour and ${gib_hour} a GiB-hour."
    ))]);
    page.gap();
    let head = [
        &by,
        "JOBS",
        "MINUTES",
        "CORE-HOURS",
        "GIB-HOURS",
        "WAIT-P50",
        "WAIT-P95",
        "COST",
        "ON-GITHUB",
    ];
    page.table("", &headed(&head, usage.all_lines().map(row)));

    let (starved, roomy): (Vec<_>, Vec<_>) =
        usage.advice.iter().partition(|it| it.peaks.out_of_memory > 0);
    for kind in [starved, roomy].into_iter().filter(|kind| !kind.is_empty()) {
        page.gap();
        for advice in kind.iter().take(MOST_ADVICE) {
            page.line([span(BOLD, advice.job()), plain(format!(" {}", advice.message))]);
        }
        if kind.len() > MOST_ADVICE {
            page.line([span(DIM, "-o json has more of these.")]);
        }
    }
    if !usage.notices.sentences().is_empty() {
        page.gap();
        add_notices(&mut page, &usage.notices);
    }
    page
}

fn row(line: &Line) -> Vec<Span> {
    let wait = |seconds: Option<i64>| or_dash(seconds.map(|it| age(SignedDuration::from_secs(it))));
    let of_jobs = |text: String| or_dash((line.jobs > 0).then_some(text));
    vec![
        plain(&line.name),
        of_jobs(line.jobs.to_string()),
        plain(format!("{:.1}", line.minutes)),
        plain(format!("{:.2}", line.core_hours)),
        plain(format!("{:.2}", line.gib_hours)),
        wait(line.wait_p50_seconds),
        wait(line.wait_p95_seconds),
        plain(format!("${:.2}", line.cost)),
        of_jobs(format!("${:.2}", line.hosted_cost)),
    ]
}
