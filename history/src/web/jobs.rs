//! The page "Jobs": a search whose every filter is in the URL.

use askama::Template;
use axum::{extract::State, response::Response};
use startline_model::EndCause;
use startline_report::{Filter, Jobs, Query};

use super::{
    Asked, Shared, link,
    page::{Frame, respond},
    read, words,
};

const RESULTS: [(&str, &str); 4] = [
    ("success", "Succeeded"),
    ("failure", "Failed"),
    ("cancelled", "Cancelled"),
    ("unknown", "No result yet"),
];

#[derive(Template)]
#[template(path = "jobs.html")]
struct Search {
    frame: Frame,
    query: Query,
    filter: Filter,
    found: Option<Jobs>,
    has_teams: bool,
}

impl Search {
    /// Each option's value and label, and whether it is chosen.
    fn results(&self) -> Vec<(&str, &str, bool)> {
        let chosen = self.filter.result;
        let rare =
            chosen.filter(|it| RESULTS.iter().all(|(value, _)| value != it)).map(|it| (it, it));
        RESULTS
            .into_iter()
            .chain(rare)
            .map(|(value, label)| (value, label, chosen == Some(value)))
            .collect()
    }

    fn causes(&self) -> Vec<(&str, &str, bool)> {
        EndCause::ALL.map(|it| (it.as_str(), it.title(), self.filter.cause == Some(it))).into()
    }

    fn is_filtered(&self) -> bool {
        self.query.pairs().next().is_some()
    }

    fn older(&self) -> Option<String> {
        let before = self.found.as_ref()?.next?.to_string();
        Some(link("/jobs", &Query { before, ..self.query.clone() }))
    }

    fn newest(&self) -> Option<String> {
        self.filter
            .before
            .map(|_| link("/jobs", &Query { before: String::new(), ..self.query.clone() }))
    }
}

pub async fn page(State(history): Shared, asked: Asked) -> Response {
    let (mut frame, (query, filter)) = (Frame::new("/jobs", "Jobs"), read(asked, None));
    let filter = frame.or_fail(filter);
    let found = match &filter {
        Some(filter) => frame.or_fail(history.jobs(filter).await.map_err(Into::into)),
        None => None,
    };
    found.iter().for_each(|found| frame.tell(&found.notices));
    let has_teams = history.settings.namespaces.len() > 1 || !query.team.is_empty();
    let page = Search { frame, query, filter: filter.unwrap_or_default(), found, has_teams };
    respond(page.frame.status, &page)
}
