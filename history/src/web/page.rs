//! What every page has around it.

use askama::Template;
use axum::{
    http::StatusCode,
    response::{Html, IntoResponse, Response},
};
use startline_report::Notices;

use super::{Failure, words};

pub struct Frame {
    /// The path of the tab that it belongs to.
    pub tab: &'static str,
    pub title: String,
    pub status: StatusCode,
    /// Each with its tone: `bad`, `warn` or `info`.
    pub banners: Vec<(&'static str, String)>,
}

impl Frame {
    pub const TABS: [(&str, &str); 3] = [("/", "Now"), ("/trends", "Over time"), ("/jobs", "Jobs")];
    const MOST_GAPS: usize = 3;

    pub fn new(tab: &'static str, title: &str) -> Self {
        Self { tab, title: title.into(), status: StatusCode::OK, banners: Vec::new() }
    }

    pub fn is_on(&self, tab: &str) -> bool {
        self.tab == tab
    }

    pub fn tell(&mut self, notices: &Notices) {
        self.banners.extend(notices.problems.iter().map(|problem| ("bad", problem.clone())));
        let gaps = Vec::from_iter(notices.gaps.iter().filter(|gap| !gap.is_before_start));
        let earlier = gaps.len().saturating_sub(Self::MOST_GAPS);
        self.banners.extend(gaps[earlier..].iter().map(|gap| ("warn", gap.to_string())));
        self.banners.extend(
            (earlier > 0).then(|| ("warn", format!("Earlier gaps in this range: {earlier}."))),
        );
        let samples = Notices { has_samples: notices.has_samples, ..Notices::default() };
        self.banners.extend(samples.sentences().into_iter().map(|it| ("info", it)));
    }

    /// The page is shown without its answer, so that its form can be corrected.
    pub fn or_fail<T>(&mut self, answer: Result<T, Failure>) -> Option<T> {
        let tell = |Failure(status, cause)| {
            self.status = status;
            self.banners.push(("bad", words::sentence(&cause)));
        };
        answer.map_err(tell).ok()
    }
}

pub fn respond(status: StatusCode, page: &impl Template) -> Response {
    match page.render() {
        Ok(html) => (status, Html(html)).into_response(),
        Err(error) => (StatusCode::INTERNAL_SERVER_ERROR, error.to_string()).into_response(),
    }
}

#[derive(Template)]
#[template(path = "missing.html")]
pub struct Missing {
    pub frame: Frame,
    pub hint: &'static str,
}

pub async fn not_found() -> Response {
    let page = Missing { frame: Frame::new("", "No such page"), hint: "Check the address." };
    respond(StatusCode::NOT_FOUND, &page)
}
