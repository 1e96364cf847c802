//! GitHub's read-only REST routes, each with the type of its body. [`crate::Client::get`] calls
//! one.

use std::{fmt, ops::Deref};

use serde::de::DeserializeOwned;
use startline_model::{Scope, payload::WorkflowJob};
use url::form_urlencoded;

use crate::{
    Error,
    message::{Reply, Request},
    models::*,
};

/// A GET request whose body is a `T`.
pub struct Route<T> {
    pub(crate) request: Request,
    /// Authenticates as the App itself, not as its installation.
    pub(crate) as_app: bool,
    decode: Decode<T>,
}

type Decode<T> = fn(&Reply) -> Result<T, Error>;

impl<T: DeserializeOwned> Route<T> {
    fn new(path: impl Into<String>, as_app: bool) -> Self {
        Self { request: Request::get(path), as_app, decode: Reply::json }
    }
}

impl<T: DeserializeOwned> Route<Vec<T>> {
    fn list(path: String, as_app: bool) -> Self {
        Self { request: Request::get(path), as_app, decode: Reply::items }
    }
}

impl<T> Route<T> {
    /// Makes the request conditional. A 304 does not count against the rate limit.
    pub fn if_none_match(self, etag: Option<&str>) -> Self {
        Self { request: self.request.if_none_match(etag), ..self }
    }

    /// The path without its query.
    pub fn path(&self) -> &str {
        self.request.route()
    }

    pub(crate) fn response(&self, reply: Reply) -> Response<T> {
        Response { reply, as_app: self.as_app, decode: self.decode }
    }
}

/// GitHub's reply to a [`Route`]. Its status and headers are those of the [`Reply`] inside.
pub struct Response<T> {
    reply: Reply,
    as_app: bool,
    decode: Decode<T>,
}

pub enum Content<T> {
    Modified(T),
    /// The request's ETag is still current.
    NotModified,
    /// The resource is gone or has moved out of reach, or the credential may not see it.
    Hidden,
}

impl<T: DeserializeOwned> Response<T> {
    /// The result of a conditional request. An unexpected status is an error.
    pub fn content(&self) -> Result<Content<T>, Error> {
        match self.status {
            304 => Ok(Content::NotModified),
            _ => Ok(self.visible()?.map_or(Content::Hidden, Content::Modified)),
        }
    }

    /// The body, or `None` if the resource is [`Content::Hidden`]. Any other status is an error.
    pub fn visible(&self) -> Result<Option<T>, Error> {
        match self.status {
            200 | 403 | 404 | 410 | 451 => self.ok(),
            _ if self.is_redirect() => Ok(None),
            _ => Err(self.unexpected()),
        }
    }

    /// The body, or `None` for any status but 200.
    pub fn ok(&self) -> Result<Option<T>, Error> {
        (self.status == 200).then(|| (self.decode)(self)).transpose()
    }

    /// The route of the next page.
    pub fn next(&self) -> Option<Route<T>> {
        let request = Request::get(self.next_page()?);
        Some(Route { request, as_app: self.as_app, decode: self.decode })
    }

    /// The next page as text that can be stored, and passed to [`deliveries`] later.
    pub fn cursor(&self) -> Option<String> {
        Some(self.next_page()?.split_once('?')?.1.to_owned())
    }
}

impl<T> Deref for Response<T> {
    type Target = Reply;

    fn deref(&self) -> &Reply {
        &self.reply
    }
}

/// Identifies a webhook. It displays as its path, by which the sweeper's stored state is keyed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum HookRef {
    /// The App's own webhook.
    App,
    Account(Scope, u64),
}

impl fmt::Display for HookRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::App => f.write_str("/app/hook"),
            Self::Account(scope, id) => write!(f, "{}/hooks/{id}", scope.api_path()),
        }
    }
}

pub fn app() -> Route<App> {
    Route::new("/app", true)
}

pub fn app_hook_config() -> Route<HookConfig> {
    Route::new("/app/hook/config", true)
}

pub fn installation(scope: &Scope) -> Route<Installation> {
    Route::new(format!("{}/installation", scope.api_path()), true)
}

/// GitHub allows 20 webhooks for each event, so in practice one page holds them all.
pub fn hooks(scope: &Scope) -> Route<Vec<Hook>> {
    Route::list(format!("{}/hooks?per_page=100", scope.api_path()), false)
}

/// A page of the delivery log, newest first, from the top or from a [`Response::cursor`].
/// GitHub's filter `status=failure` is not used, since it may leave timeouts out.
pub fn deliveries(hook: &HookRef, cursor: Option<&str>) -> Route<Vec<Delivery>> {
    // A stored cursor may have been edited. GitHub's refusal of it tells the caller to start anew.
    let is_plain = |c: &char| c.is_ascii_alphanumeric() || "-_.~%&=+:/,".contains(*c);
    let query: String =
        cursor.unwrap_or("per_page=100").chars().filter(is_plain).take(1000).collect();
    Route::list(format!("{hook}/deliveries?{query}"), *hook == HookRef::App)
}

pub fn delivery(hook: &HookRef, id: u64) -> Route<DeliveryDetail> {
    Route::new(format!("{hook}/deliveries/{id}"), *hook == HookRef::App)
}

/// A page of the organization's repositories, by name. Pages count from 1.
pub fn repositories(organization: &str, page: u32) -> Route<Vec<Repository>> {
    repos(organization, &format!("sort=full_name&per_page=100&page={page}"))
}

/// The 30 repositories with the latest pushes.
pub fn pushed_repositories(organization: &str) -> Route<Vec<Repository>> {
    repos(organization, "sort=pushed&per_page=30")
}

/// At most one repository.
pub fn any_repository(organization: &str) -> Route<Vec<Repository>> {
    repos(organization, "per_page=1")
}

/// `name` is `owner/name`.
pub fn repository(name: &str) -> Route<Repository> {
    Route::new(repository_path(name), false)
}

pub fn default_branch(repository: &str) -> Route<DefaultBranch> {
    Route::new(repository_path(repository), false)
}

/// `kind` is `heads` or `tags`.
pub fn git_ref(repository: &str, kind: &str, name: &str) -> Route<GitRef> {
    // Git allows no space in a name, and no part that is `..`.
    let encoded = |part: &str| String::from_iter(form_urlencoded::byte_serialize(part.as_bytes()));
    let name = Vec::from_iter(name.replace("..", "-").split('/').map(encoded)).join("/");
    Route::new(format!("{}/git/ref/{kind}/{name}", repository_path(repository)), false)
}

/// Of two commits.
pub fn comparison(repository: &str, base: &str, head: &str) -> Route<Comparison> {
    let (repository, base, head) = (repository_path(repository), escape(base), escape(head));
    Route::new(format!("{repository}/compare/{base}...{head}?per_page=1"), false)
}

pub fn runner_group(organization: &str, id: u64) -> Route<RunnerGroup> {
    Route::new(format!("/orgs/{}/actions/runner-groups/{id}", escape(organization)), false)
}

/// A page of the repositories that a group admits. Pages count from 1.
pub fn group_repositories(organization: &str, id: u64, page: usize) -> Route<List<Repository>> {
    let group = runner_group(organization, id);
    Route::new(format!("{}/repositories?per_page=100&page={page}", group.path()), false)
}

pub fn runs(repository: &str, status: &str) -> Route<List<WorkflowRun>> {
    runs_page(repository, status, 1)
}

/// Newest first. Pages count from 1.
pub fn runs_page(repository: &str, status: &str, page: u32) -> Route<List<WorkflowRun>> {
    let query = format!("status={}&exclude_pull_requests=true&per_page=100", escape(status));
    let page = if page > 1 { format!("&page={page}") } else { String::new() };
    actions(repository, &format!("runs?{query}{page}"))
}

/// At most one run. A 200 shows that the credential may read the repository's Actions.
pub fn any_run(repository: &str) -> Route<List<WorkflowRun>> {
    actions(repository, "runs?per_page=1")
}

pub fn run(repository: &str, id: u64) -> Route<WorkflowRun> {
    actions(repository, &format!("runs/{id}"))
}

pub fn run_detail(repository: &str, id: u64) -> Route<Run> {
    actions(repository, &format!("runs/{id}"))
}

pub fn run_origin(repository: &str, id: u64) -> Route<RunOrigin> {
    actions(repository, &format!("runs/{id}"))
}

/// The latest runs of the same workflow for the same branch and event, newest first.
pub fn runs_like(repository: &str, run: &Run) -> Route<List<Run>> {
    let mut query = form_urlencoded::Serializer::new(String::new());
    query.extend_pairs(run.head_branch.iter().map(|branch| ("branch", branch)));
    query.extend_pairs([
        ("event", &*run.event),
        ("exclude_pull_requests", "true"),
        ("per_page", "30"),
    ]);
    actions(repository, &format!("workflows/{}/runs?{}", run.workflow_id, query.finish()))
}

/// Like [`all_jobs`], with the attempt of each.
pub fn attempts(repository: &str, run: u64) -> Route<List<AttemptJob>> {
    actions(repository, &format!("runs/{run}/jobs?filter=all&per_page=100"))
}

/// The jobs of the run's latest attempt.
pub fn latest_jobs(repository: &str, run: u64) -> Route<List<WorkflowJob>> {
    actions(repository, &format!("runs/{run}/jobs?per_page=100"))
}

/// The jobs of all of the run's attempts.
pub fn all_jobs(repository: &str, run: u64) -> Route<List<WorkflowJob>> {
    actions(repository, &format!("runs/{run}/jobs?filter=all&per_page=100"))
}

pub fn job(repository: &str, id: u64) -> Route<WorkflowJob> {
    actions(repository, &format!("jobs/{id}"))
}

pub fn runner_deprecation(scope: &Scope, version: &str) -> Route<RunnerDeprecation> {
    let (scope, version) = (scope.api_path(), escape(version));
    Route::new(format!("{scope}/actions/runners/deprecations/{version}"), false)
}

fn repos(organization: &str, query: &str) -> Route<Vec<Repository>> {
    Route::list(format!("/orgs/{}/repos?{query}", escape(organization)), false)
}

/// A route under the Actions of a repository, which is given as `owner/name`.
fn actions<T: DeserializeOwned>(repository: &str, rest: &str) -> Route<T> {
    Route::new(actions_path(repository, rest), false)
}

pub(crate) fn actions_path(repository: &str, rest: &str) -> String {
    format!("{}/actions/{rest}", repository_path(repository))
}

fn repository_path(repository: &str) -> String {
    let (owner, name) = repository.split_once('/').unwrap_or_default();
    format!("/repos/{}/{}", escape(owner), escape(name))
}

/// Makes one path segment of a name, which may come from a payload or a ScaleTarget.
pub(crate) fn escape(name: &str) -> String {
    match name.trim_matches('.') {
        "" => "-".into(),
        _ => name.replace(|c: char| !c.is_ascii_alphanumeric() && !"-_.".contains(c), "-"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_repository_name_stays_two_segments() {
        assert_eq!(job("acme/.github", 1).path(), "/repos/acme/.github/actions/jobs/1");
        assert_eq!(job("acme/../x?y#%2f", 1).path(), "/repos/acme/..-x-y--2f/actions/jobs/1");
        assert_eq!(job("../..", 1).path(), "/repos/-/-/actions/jobs/1");
    }

    #[test]
    fn the_paths_that_key_the_sweepers_state_never_change() {
        let acme = Scope::Organization("acme".into());
        assert_eq!(hooks(&acme).path(), "/orgs/acme/hooks");
        assert_eq!(HookRef::Account(acme, 7).to_string(), "/orgs/acme/hooks/7");
        assert_eq!(HookRef::App.to_string(), "/app/hook");
    }
}
