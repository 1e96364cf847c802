//! Learns the new name of a repository or organization from GitHub's redirects.

use std::time::{Duration, Instant};

use parking_lot::Mutex;
use serde::Deserialize;
use startline_model::GithubUrl;

use crate::Reply;

/// A second rename leaves the redirect as it is, since that names an id.
const LOOK_AGAIN_AFTER: Duration = Duration::from_mins(10);
const RETRY_AFTER: Duration = Duration::from_secs(10);

/// Where one scope has moved to, if anywhere.
#[derive(Default)]
pub(crate) struct Moves(Mutex<Option<Move>>);

struct Move {
    /// The scope's new path, such as `/repositories/42`.
    path: String,
    url: Option<GithubUrl>,
    next_lookup: Instant,
}

/// The name in the body of a repository or an organization.
#[derive(Deserialize)]
struct Named {
    #[serde(alias = "login")]
    full_name: String,
}

impl Moves {
    pub fn url(&self) -> Option<GithubUrl> {
        self.0.lock().as_ref()?.url.clone()
    }

    /// Records how a call under `old` was answered. Returns a path whose body the caller is to
    /// pass to [`Moves::name`], if the new name is due for a lookup.
    pub fn observe(&self, old: &GithubUrl, reply: &Reply) -> Option<String> {
        let rest = reply.route.strip_prefix(&old.scope.api_path())?;
        // `/repos/acme/api-docs` is not under `/repos/acme/api`.
        let is_under = rest.is_empty() || rest.starts_with('/');
        if !is_under || reply.is_redirect() {
            return None;
        }
        let mut known = self.0.lock();
        let Some(answered) = &reply.redirected_to else {
            // It was renamed back, or another took the old name.
            known.take_if(|_| (200..300).contains(&reply.status));
            return None;
        };
        let (path, now) = (answered.strip_suffix(rest)?, Instant::now());
        known.take_if(|known| known.path != path);
        let known = known.get_or_insert(Move { path: path.into(), url: None, next_lookup: now });
        (known.next_lookup <= now).then(|| {
            known.next_lookup = now + RETRY_AFTER;
            path.into()
        })
    }

    pub fn name(&self, old: &GithubUrl, reply: &Reply) {
        let url = reply.json().ok().and_then(|Named { full_name }| sibling(old, &full_name));
        if let (Some(url), Some(known)) = (url, self.0.lock().as_mut()) {
            known.url = Some(url).filter(|url| url != old);
            known.next_lookup = Instant::now() + LOOK_AGAIN_AFTER;
        }
    }
}

/// The URL of the repository or organization with this name, on the same host as `url`.
pub(crate) fn sibling(url: &GithubUrl, name: &str) -> Option<GithubUrl> {
    let mut sibling = url.clone();
    sibling.scope = format!("https://github.com/{name}").parse::<GithubUrl>().ok()?.scope;
    (sibling.scope.breadth() == url.scope.breadth()).then_some(sibling)
}
