//! The page "Over time": waits, concurrency, failures and cost for a range.

use askama::Template;
use axum::{extract::State, response::Response};
use startline_model::EndCause;
use startline_report::{By, Filter, Line, Query, Usage};

use super::{
    Asked, Failure, Shared,
    chart::{Chart, Series},
    link,
    page::{Frame, respond},
    read, words,
};
use crate::{History, answers::Point};

const USUAL_RANGE: &str = "7d";
const RANGES: [(&str, &str); 4] =
    [("24h", "24 hours"), ("7d", "7 days"), ("30d", "30 days"), ("90d", "90 days")];
const MOST_LINES: usize = 12;
const MOST_ADVICE: usize = 6;
const SECONDS: &[i64] = &[1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600];

#[derive(Template)]
#[template(path = "trends.html")]
struct Trends {
    frame: Frame,
    query: Query,
    has_teams: bool,
    found: Option<Found>,
}

struct Found {
    usage: Usage,
    charts: [Chart; 4],
}

impl Trends {
    /// Each one's link and label, and whether it is the present one.
    fn ranges(&self) -> [(String, &'static str, bool); 4] {
        RANGES.map(|(since, label)| {
            let query = Query { since: since.into(), until: String::new(), ..self.query.clone() };
            (link("/trends", &query), label, query == self.query)
        })
    }

    fn groupings(&self, usage: &Usage) -> [(String, &'static str, bool); 5] {
        By::ALL.map(|by| {
            let query = Query { by: by.as_str().into(), ..self.query.clone() };
            (link("/trends", &query) + "#cost", by.as_str(), by == usage.by)
        })
    }

    fn csv(&self) -> String {
        link("/usage.csv", &self.query)
    }

    fn jobs_of(&self, usage: &Usage, line: &Line) -> Option<String> {
        let (mut query, name) =
            (Query { by: String::new(), ..self.query.clone() }, line.name.clone());
        match (usage.by, line.name.split_once(" › ")) {
            _ if name.starts_with("(unknown)") => return None,
            (By::Workflow, Some((repository, workflow))) => {
                (query.repository, query.workflow) = (repository.into(), workflow.into())
            }
            (By::Repository | By::Workflow, _) => query.repository = name,
            (By::Set, _) => query.set = name.replace("(no set)", ""),
            (By::Team, _) => query.team = name,
            (By::Size, _) => return None,
        }
        Some(link("/jobs", &query))
    }
}

impl Found {
    fn lines(&self) -> &[Line] {
        &self.usage.lines[..self.usage.lines.len().min(MOST_LINES)]
    }

    /// How many lines are not shown, and their cost.
    fn rest(&self) -> Option<String> {
        let rest = self.usage.lines.get(MOST_LINES..).filter(|rest| !rest.is_empty())?;
        let cost = words::money(rest.iter().map(|line| line.cost).sum::<f64>());
        Some(format!("{} more cost {cost}.", words::count(rest.len() as i64)))
    }

    /// Of both kinds, if there are both.
    fn advice(&self) -> Vec<&startline_report::Advice> {
        let (starved, roomy): (Vec<_>, Vec<_>) =
            self.usage.advice.iter().partition(|it| it.peaks.out_of_memory > 0);
        let room = MOST_ADVICE - roomy.len().min(MOST_ADVICE / 2);
        starved.into_iter().take(room).chain(roomy).take(MOST_ADVICE).collect()
    }

    fn highest_cost(&self) -> f64 {
        self.lines().iter().chain(&self.usage.idle).map(|line| line.cost).fold(1e-9, f64::max)
    }

    fn failed_percent(&self) -> f64 {
        100.0 * self.usage.total.failed as f64 / self.usage.total.jobs.max(1) as f64
    }
}

pub async fn page(State(history): Shared, asked: Asked) -> Response {
    let (mut frame, (typed, filter)) =
        (Frame::new("/trends", "Over time"), read(asked, Some(USUAL_RANGE)));
    let Query { team, set, since, until, by, .. } = typed;
    let since =
        if since.trim().is_empty() && until.trim().is_empty() { USUAL_RANGE.into() } else { since };
    let query = Query { team, set, since, until, by, ..Query::default() };
    let found = match filter {
        Ok(filter) => find(&history, Filter { repository: None, workflow: None, ..filter }).await,
        Err(failure) => Err(failure),
    };
    let found = frame.or_fail(found);
    found.iter().for_each(|found| frame.tell(&found.usage.notices));
    let has_teams = history.settings.namespaces.len() > 1 || !query.team.is_empty();
    let page = Trends { frame, query, has_teams, found };
    respond(page.frame.status, &page)
}

async fn find(history: &History, filter: Filter) -> Result<Found, Failure> {
    let (usage, (points, step)) =
        tokio::try_join!(history.usage(&filter), history.points(&filter))?;
    let series = |name, colour, is_bar, value: &dyn Fn(&Point) -> Option<i64>| Series {
        name,
        colour,
        is_bar,
        values: points.iter().map(value).collect(),
    };
    let chart = |title, subtitle, mut series: Vec<Series>| {
        series.retain(|it| it.values.iter().any(Option::is_some));
        let (starts, gaps) =
            (points.iter().map(|it| it.start).collect(), usage.notices.gaps.clone());
        Chart { title, subtitle, series, starts, step, gaps, format: words::count, units: &[1] }
    };
    let any = |count: i64| (count > 0).then_some(count);
    let waits = vec![
        series("p95", 5, false, &|it| it.tally.wait_percentile(95)),
        series("p50", 1, false, &|it| it.tally.wait_percentile(50)),
    ];
    let concurrency = vec![
        series("Most at once", 1, true, &|it| Some(it.level?.busy)),
        series("Cap", 3, false, &|it| any(it.level?.cap)),
    ];
    let causes = EndCause::ALL.into_iter().zip(11..).map(|(cause, colour)| {
        series(cause.title(), colour, true, &|it| any(it.tally.cut_short_by(cause)))
    });
    let jobs = vec![
        series("Succeeded or cancelled", 4, true, &|it| {
            any(it.tally.jobs - it.tally.failed - it.tally.cut_short())
        }),
        series("Failed by themselves", 3, true, &|it| any(it.tally.failed)),
        series("Cut short", 5, true, &|it| any(it.tally.cut_short())),
    ];
    let charts = [
        Chart {
            format: words::duration,
            units: SECONDS,
            ..chart("Wait", "From queued to running", waits)
        },
        chart("Concurrency", "Running jobs against the cap", concurrency),
        chart("Jobs", "By the time of their end", jobs),
        chart("Failures by cause", "Jobs that their pod or node cut short", causes.collect()),
    ];
    Ok(Found { usage, charts })
}
