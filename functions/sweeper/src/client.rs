//! A GitHub client that stays within the sweeper's share of the rate limit.

use std::cell::Cell;

use jiff::Timestamp;
use serde::de::DeserializeOwned;
use startline_github::{
    Client,
    models::List,
    reruns::{Again, RerunAnswer},
    routes::{Response, Route},
};

use crate::{
    error::Error,
    pass::Pass,
    report::Counter,
    scopes::SweptScope,
    share::{Part, Share},
};

/// After this many failures in a row a part gives up until the next pass.
const MOST_FAILURES: u32 = 10;
/// After this many, a repository's other runs wait for the next pass.
pub const MOST_FAILURES_A_REPOSITORY: u32 = 3;
/// GitHub lists 1,000 runs, and a run has a few thousand jobs at most.
const MOST_PAGES: usize = 100;

/// Makes the calls of one part of a pass, for one organization or repository.
#[derive(Clone)]
pub struct BudgetedClient<'a> {
    pass: &'a Pass<'a>,
    scope: &'a SweptScope<'a>,
    client: Client,
    part: Part,
    as_app: bool,
    failures: Cell<u32>,
}

impl<'a> BudgetedClient<'a> {
    pub async fn new(
        pass: &'a Pass<'a>,
        scope: &'a SweptScope<'a>,
        part: Part,
    ) -> Result<Self, Error> {
        let client = pass.connect(scope).await?;
        Ok(Self { pass, scope, client, part, as_app: false, failures: Cell::new(0) })
    }

    pub fn for_part(&self, part: Part) -> Self {
        Self { part, ..self.clone() }
    }

    /// A client for the App's own routes, which have their own rate limit. `None` for a token.
    pub fn as_app(&self) -> Option<Self> {
        self.client.is_app().then(|| Self { as_app: true, ..self.clone() })
    }

    pub fn pass(&self) -> &'a Pass<'a> {
        self.pass
    }

    pub fn url(&self) -> &startline_model::GithubUrl {
        &self.scope.url
    }

    /// Names the rate limit that this client's calls count against.
    pub fn budget_id(&self) -> String {
        if self.as_app { self.client.app_budget_id() } else { self.client.budget_id() }
    }

    /// Whether the repository is in this client's scope, and not in a narrower one.
    pub fn is_responsible_for(&self, host: &str, repository: &str) -> bool {
        self.pass.scope_of(host, repository).is_some_and(|scope| scope.url == self.scope.url)
    }

    /// Fails if the part has used its share for now. Call it before each step.
    pub fn check_budget(&self) -> Result<(), Error> {
        let percent = self.pass.settings().percent;
        let allowed = self.share(|share, now| share.may_start(self.part, percent, now));
        if allowed { Ok(()) } else { Err(Error::RateLimited) }
    }

    /// Whether the part can afford work that may wait.
    pub fn has_spare_budget(&self) -> bool {
        self.share(|share, now| share.has_spare(self.part, self.pass.settings().percent, now))
    }

    pub fn report(&self, error: Error) {
        self.pass.report().add_failure(self.url(), error);
    }

    /// Reports a failed step and lets the part go on, unless it is rate-limited or keeps failing.
    pub fn tolerate(&self, result: Result<(), Error>) -> Result<(), Error> {
        match result {
            Err(Error::RateLimited | Error::Rejected(_)) => return result,
            Err(Error::Failed(_)) => self.failures.update(|failures| failures + 1),
            // A refusal is about one repository, and shows that GitHub answers.
            Ok(()) | Err(Error::Forbidden(_)) => self.failures.set(0),
        }
        if self.failures.get() >= MOST_FAILURES {
            return result;
        }
        result.unwrap_or_else(|error| self.report(error));
        Ok(())
    }

    /// Makes one call, and charges it to the part's share unless GitHub answers 304.
    pub async fn get<T>(&self, route: Route<T>) -> Result<Response<T>, Error> {
        let _permit = self.scope.secret.permit().await;
        self.spend()?;
        let response = self.client.get(&route).await;
        let rate = if self.as_app { self.client.app_rate() } else { self.client.rate() };
        self.share(|share, now| share.observe(&rate, now));
        match &response {
            Ok(response) if response.status == 304 => {
                self.share(|share, _| share.refund(self.part))
            }
            _ => self.pass.report().count(Counter::Calls),
        }
        Ok(response?)
    }

    /// The sweeper's only write to GitHub.
    pub async fn rerun(&self, repository: &str, what: Again) -> Result<RerunAnswer, Error> {
        let _permit = self.scope.secret.permit().await;
        self.spend()?;
        self.pass.report().count(Counter::Calls);
        Ok(self.client.rerun(repository, what).await?)
    }

    /// The items of `first` and of all pages from `next` on, or an error: never only some of them.
    pub async fn all_pages<T: DeserializeOwned>(
        &self,
        first: List<T>,
        mut next: Option<Route<List<T>>>,
    ) -> Result<Vec<T>, Error> {
        let mut items = first.items;
        for _ in 0..MOST_PAGES {
            let Some(route) = next else { return Ok(items) };
            let response = self.get(route).await?;
            items.extend(response.ok()?.ok_or_else(|| response.unexpected())?.items);
            next = response.next();
        }
        Err(Error::Failed("one of GitHub's lists does not end".into()))
    }

    /// The error for a repository whose runs GitHub refused to list.
    pub fn actions_forbidden(&self, repository: &str, said: &str) -> Error {
        let host = &self.url().host;
        Error::Forbidden(format!(
            "checks and the scan are off for {host}/{repository}, whose runs GitHub does not show ({said}): \
             unless it was deleted, give the credential \"Actions: read\" on it (a classic token: the scope repo)"
        ))
    }

    fn spend(&self) -> Result<(), Error> {
        let percent = self.pass.settings().percent;
        let is_granted = self.share(|share, now| share.spend(self.part, percent, now));
        if is_granted { Ok(()) } else { Err(Error::RateLimited) }
    }

    fn share<T>(&self, act: impl FnOnce(&mut Share, Timestamp) -> T) -> T {
        act(self.pass.state().share(self.budget_id()), Timestamp::now())
    }
}
