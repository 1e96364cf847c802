//! Reads from GitHub for one part in one area, within the sweeper's share.

use std::cell::Cell;

use jiff::Timestamp;
use serde::{Deserialize, de::DeserializeOwned};
use startline_function::Fault;
use startline_github::{Client, Error, Reply, Request};
use startline_model::payload::WorkflowJob;
use startline_sweeper::share::{Part, Share};

use crate::{areas::Area, pass::Pass};

/// After this many failures in a row a part gives up until the next pass.
const MOST_FAILURES: u32 = 3;
/// GitHub lists 1,000 runs, and a run has a few thousand jobs at most.
const MOST_PAGES: usize = 100;
const NEEDS_ACTIONS: &str =
    "give the credential \"Actions: read\" on it (a classic token: the scope repo)";

/// Why a piece of work was not done.
pub enum Stop {
    /// The share is spent, or GitHub asks us to wait.
    Paused,
    /// The credential may not see it.
    Denied(String),
    Failed(String),
}

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        match error {
            Error::WaitUntil(_) => Self::Paused,
            other => Self::Failed(other.to_string()),
        }
    }
}

impl From<Fault> for Stop {
    fn from(fault: Fault) -> Self {
        Self::Failed(fault.to_string())
    }
}

impl Pass<'_> {
    pub fn note(&self, area: &Area<'_>, outcome: Result<(), Stop>) {
        let mut report = self.report.lock();
        match outcome {
            Ok(()) => {}
            Err(Stop::Paused) => report.unfinished = true,
            Err(Stop::Denied(message)) => report.off.add(&message),
            Err(Stop::Failed(message)) => report.errors.add(&format!("{}: {message}", area.url)),
        }
    }
}

#[derive(Clone)]
pub struct Asker<'a> {
    pub pass: &'a Pass<'a>,
    pub area: &'a Area<'a>,
    pub client: Client,
    part: Part,
    as_app: bool,
    failures: Cell<u32>,
}

/// One page of a list that GitHub wraps in an object.
#[derive(Deserialize)]
struct Wrapped<T> {
    #[serde(rename = "jobs", alias = "workflow_runs")]
    items: Vec<T>,
}

impl<'a> Asker<'a> {
    pub async fn new(pass: &'a Pass<'a>, area: &'a Area<'a>, part: Part) -> Result<Self, Stop> {
        let source = area.source;
        let client = pass
            .clients
            .get(&source.api_url(), &area.url, &source.credential, &source.network)
            .await?;
        Ok(Self { pass, area, client, part, as_app: false, failures: Cell::new(0) })
    }

    pub fn for_part(&self, part: Part) -> Self {
        Self { part, ..self.clone() }
    }

    /// Speaks as the App itself, which has a budget of its own.
    pub fn as_app(&self) -> Self {
        Self { as_app: true, ..self.clone() }
    }

    pub fn host(&self) -> &str {
        &self.area.url.host
    }

    /// Whether the repository is this area's, and not a narrower one's.
    pub fn looks_after(&self, host: &str, repository: &str) -> bool {
        self.pass.area_of(host, repository).is_some_and(|area| area.url == self.area.url)
    }

    /// To be asked before each piece of work.
    pub fn pace(&self) -> Result<(), Stop> {
        let allowed =
            self.share(|share, now| share.may_start(self.part, self.pass.settings.percent, now));
        if allowed { Ok(()) } else { Err(Stop::Paused) }
    }

    /// Reports a piece of work that failed, and lets the part go on unless too many have in a row.
    pub fn tolerate(&self, outcome: Result<(), Stop>) -> Result<(), Stop> {
        self.failures.update(|failures| if outcome.is_ok() { 0 } else { failures + 1 });
        if matches!(outcome, Err(Stop::Paused)) || self.failures.get() >= MOST_FAILURES {
            return outcome;
        }
        self.pass.note(self.area, outcome);
        Ok(())
    }

    /// See [`is_shown`] for the reply's status.
    pub async fn get(&self, path: &str, etag: Option<&str>) -> Result<Reply, Stop> {
        let _turn = self.pass.turns(self.area.source).acquire().await;
        if !self.share(|share, now| share.spend(self.part, self.pass.settings.percent, now)) {
            return Err(Stop::Paused);
        }
        let request = Request::get(path).if_none_match(etag);
        let (reply, rate) = if self.as_app {
            (self.client.call_as_app(&request).await, self.client.app_rate())
        } else {
            (self.client.call(&request).await, self.client.rate())
        };
        self.share(|share, now| share.observe(&rate, now));
        match &reply {
            Ok(reply) if reply.status == 304 => self.share(|share, _| share.refund(self.part)),
            _ => self.pass.report.lock().calls += 1,
        }
        Ok(reply?)
    }

    /// The items of `first` and of all pages after it, or an error: never a part of them.
    pub async fn all_pages<T: DeserializeOwned>(&self, first: &Reply) -> Result<Vec<T>, Stop> {
        let (mut items, mut next) = (first.json::<Wrapped<T>>()?.items, first.next_page());
        for _ in 0..MOST_PAGES {
            let Some(path) = next else { return Ok(items) };
            let reply = self.get(&path, None).await?;
            if reply.status != 200 {
                return Err(reply.unexpected().into());
            }
            items.extend(reply.json::<Wrapped<T>>()?.items);
            next = reply.next_page();
        }
        Err(Stop::Failed("one of GitHub's lists does not end".into()))
    }

    /// `None` if GitHub does not show the job.
    pub async fn job(&self, repository: &str, id: u64) -> Result<Option<WorkflowJob>, Stop> {
        let reply = self.get(&format!("{}/jobs/{id}", actions(repository)), None).await?;
        Ok(is_shown(&reply)?.then(|| reply.json()).transpose()?)
    }

    pub fn actions_denied(&self, repository: &str, reply: &Reply) -> Stop {
        let (host, said) = (self.host(), reply.summary());
        Stop::Denied(format!(
            "checks and the scan are off for {host}/{repository}, whose runs GitHub does not show ({said}): \
             unless it was deleted or renamed, {NEEDS_ACTIONS}"
        ))
    }

    fn share<T>(&self, act: impl FnOnce(&mut Share, Timestamp) -> T) -> T {
        let id = if self.as_app { self.client.app_budget_id() } else { self.client.budget_id() };
        act(self.pass.memory.lock().shares.entry(id).or_default(), Timestamp::now())
    }
}

/// False if what was asked for is gone, has moved or is not ours to see.
pub fn is_shown(reply: &Reply) -> Result<bool, Stop> {
    match reply.status {
        200 | 304 => Ok(true),
        301 | 403 | 404 | 410 | 451 => Ok(false),
        _ => Err(reply.unexpected().into()),
    }
}

/// The start of a repository's Actions routes. Its name can come from a target, which anyone
/// with the right can write, so nothing in it may act as part of a URL.
pub fn actions(repository: &str) -> String {
    let segment = |name: &str| match name.trim_matches('.') {
        "" => "-".into(),
        _ => name.replace(|c: char| !c.is_ascii_alphanumeric() && !"-_.".contains(c), "-"),
    };
    let (owner, name) = repository.split_once('/').unwrap_or_default();
    format!("/repos/{}/{}/actions", segment(owner), segment(name))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_repository_name_stays_two_segments() {
        assert_eq!(actions("acme/.github"), "/repos/acme/.github/actions");
        assert_eq!(actions("acme/../x?y#%2f"), "/repos/acme/..-x-y--2f/actions");
        assert_eq!(actions("../.."), "/repos/-/-/actions");
    }
}
