//! The page "Now": each set, and each job that waits.

use askama::Template;
use axum::{extract::State, response::Response};
use jiff::Timestamp;
use startline_report::{Notices, Query};

use super::{
    Shared, link,
    page::{Frame, respond},
    words,
};
use crate::live::{Set, WaitingJob};

const MOST_WAITING: usize = 100;

#[derive(Template)]
#[template(path = "now.html")]
struct Now {
    frame: Frame,
    /// Those that need attention first.
    sets: Vec<Set>,
    has_teams: bool,
    oldest: Vec<WaitingJob>,
    /// Waiting jobs that are not among the `oldest`, or that only a listener counts.
    unlisted: i64,
    totals: Totals,
    now: Timestamp,
}

struct Totals {
    waiting: i64,
    starting: i64,
    idle: i64,
    busy: i64,
}

impl Now {
    fn waited(&self, waiting: &WaitingJob) -> String {
        words::any_duration(waiting.job.queued_at.map(|at| self.now.duration_since(at).as_secs()))
    }

    fn jobs_of(set: &Set) -> String {
        link(
            "/jobs",
            &Query { team: set.namespace.clone(), set: set.name.clone(), ..Query::default() },
        )
    }
}

pub async fn page(State(history): Shared) -> Response {
    let mut frame = Frame::new("/", "Now");
    frame.tell(&Notices { problems: history.problems(), ..Notices::default() });
    let live = history.live.lock();
    let (mut sets, (oldest, named)) =
        (Vec::from_iter(live.sets().cloned()), live.waiting(MOST_WAITING));
    drop(live);
    sets.sort_by_cached_key(|set| {
        (set.hold().is_none(), set.status.waiting + set.status.runners == 0)
    });
    let sum = |count: fn(&Set) -> u32| sets.iter().map(|set| i64::from(count(set))).sum::<i64>();
    let waiting = sum(|set| set.status.waiting).max(named as i64);
    let totals = Totals {
        waiting,
        starting: sum(|set| set.status.starting),
        idle: sum(|set| set.status.idle),
        busy: sum(|set| set.status.busy),
    };
    let (has_teams, unlisted) =
        (history.settings.namespaces.len() > 1, waiting - oldest.len() as i64);
    let page = Now { frame, sets, has_teams, oldest, unlisted, totals, now: Timestamp::now() };
    respond(page.frame.status, &page)
}
