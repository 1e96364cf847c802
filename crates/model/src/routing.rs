//! Which set a job belongs to. The functions use it to pick the namespace, the agent the set.

use std::{cmp::Reverse, collections::BTreeSet, sync::Arc};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use wildmatch::WildMatch;

use crate::{
    Fact, GithubUrl, Job, Labels, RunnerName, Scope, SetKey, Stage,
    size::{Size, Sizes},
    text::tidy,
};

/// What routing needs to know of a ScaleSet.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Route {
    pub namespace: String,
    pub name: String,
    pub key: SetKey,
    pub url: GithubUrl,
    pub labels: Labels,
    pub priority: i32,
    pub repositories: Repositories,
    pub sizes: Option<Arc<Sizes>>,
    /// `Ready` is false: the set gets only the jobs that no working set matches.
    pub broken: bool,
}

/// Patterns over `owner/name`, or over the name alone if they have no slash; `*` is any text.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Repositories {
    /// Only these repositories' jobs start runners. Empty allows all.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub allow: Vec<String>,
    /// These repositories' jobs start no runners, even if allowed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub deny: Vec<String>,
    /// Public repositories' jobs start no runners, and one that GitHub hands to a runner all the
    /// same is stopped before its first step.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub deny_public: bool,
}

impl Repositories {
    pub fn refuse_as_public(&self, job: &Job) -> bool {
        self.deny_public && job.public
    }

    pub fn admit(&self, repository: &str) -> bool {
        let fits = |pattern: &String| {
            let pattern = tidy(pattern).trim_end_matches('/');
            let pattern = pattern.strip_suffix(".git").unwrap_or(pattern);
            let name = repository.rsplit('/').next().unwrap_or(repository);
            let subject = if pattern.contains('/') { repository } else { name };
            WildMatch::new_case_insensitive(pattern).matches(subject)
        };
        (self.allow.is_empty() || self.allow.iter().any(fits)) && !self.deny.iter().any(fits)
    }
}

/// Why a set does not match a job.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mismatch {
    Labels,
    Scope,
    Repository,
    /// All else fits, but the size that its label asks for.
    Size,
}

impl Route {
    /// See [`Sizes::asked`].
    pub fn size(&self, labels: &Labels) -> Option<Result<Size, String>> {
        self.sizes.as_ref()?.asked(&self.labels, labels)
    }

    /// Whether the labels are the set's, but for one that may ask for a size.
    pub fn has_labels(&self, labels: &Labels) -> bool {
        self.labels.cover(labels) || self.size(labels).is_some()
    }

    pub fn mismatch(&self, host: &str, job: &Job) -> Option<Mismatch> {
        let size = self.size(&job.labels);
        if size.is_none() && !self.labels.cover(&job.labels) {
            Some(Mismatch::Labels)
        } else if !self.url.covers(host, job) {
            Some(Mismatch::Scope)
        } else if !self.repositories.admit(&job.repository)
            || self.repositories.refuse_as_public(job)
        {
            Some(Mismatch::Repository)
        } else {
            size.and_then(Result::err).map(|_| Mismatch::Size)
        }
    }

    /// Whether the job is stored for this set if no other takes it. One with a wrong size is, so
    /// that its wait is shown, and ends when the set offers that size.
    pub fn is_meant_by(&self, host: &str, job: &Job) -> bool {
        matches!(self.mismatch(host, job), None | Some(Mismatch::Size))
    }

    pub fn matches(&self, host: &str, job: &Job) -> bool {
        self.mismatch(host, job).is_none()
    }

    /// The sort key among matching sets: the lowest wins. Each has all of the job's labels, so
    /// fewer labels means a closer fit.
    fn rank(&self) -> impl Ord {
        let fit = (self.url.scope.breadth(), self.labels.as_slice().len());
        (self.broken, Reverse(self.priority), fit, &self.key, &self.namespace, &self.name)
    }
}

/// The one set that starts a runner for the job, whatever the order of `routes`.
pub fn route<'a>(
    host: &str,
    job: &Job,
    routes: impl IntoIterator<Item = &'a Route>,
) -> Option<&'a Route> {
    routes.into_iter().filter(|route| route.matches(host, job)).min_by_key(|route| route.rank())
}

/// The fact under the name that a set still has for its repository, if no set takes it under the
/// new one. `moved` holds the sets whose repositories GitHub redirects, each with the new URL.
pub fn under_former_name<'a>(
    fact: &Fact,
    routes: impl IntoIterator<Item = &'a Route>,
    moved: impl IntoIterator<Item = &'a (Route, GithubUrl)>,
) -> Option<Fact> {
    let (host, job) = (&fact.job.host, &fact.sighting.job);
    let renamed = |(route, new): &'a (Route, GithubUrl)| {
        let is_repository = matches!(new.scope, Scope::Repository { .. });
        let mut fact = (is_repository && new.covers(host, job)).then(|| fact.clone())?;
        fact.sighting.job.repository = route.url.scope.to_string();
        route.matches(host, &fact.sighting.job).then_some((route, fact))
    };
    let (_, renamed) = moved.into_iter().filter_map(renamed).min_by_key(|(it, _)| it.rank())?;
    route(host, job, routes).is_none().then_some(renamed)
}

/// The namespace of the runner that the fact names, if that runner is ours.
pub fn runner_namespace<'a>(fact: &Fact, namespaces: &'a [String]) -> Option<&'a str> {
    let runner = RunnerName::parse(fact.sighting.runner.as_deref()?)?;
    namespaces.iter().map(String::as_str).find(|namespace| runner.belongs_to(namespace))
}

/// The namespaces in which to store a fact. None means that the job is someone else's.
///
/// A queued job goes to one namespace. Its start and end go to every namespace that could hold it,
/// since a set may have broken or recovered in between, and to the namespace of its runner.
pub fn destinations<'a>(
    fact: &Fact,
    routes: impl IntoIterator<Item = &'a Route>,
    namespaces: &'a [String],
) -> BTreeSet<&'a str> {
    let (host, job) = (&fact.job.host, &fact.sighting.job);
    let namespace = |route: &'a Route| route.namespace.as_str();
    let meant = routes.into_iter().filter(|route| route.is_meant_by(host, job));
    match fact.stage {
        Stage::Gated | Stage::Queued => {
            let best = meant.min_by_key(|route| (!route.matches(host, job), route.rank()));
            best.map(namespace).into_iter().collect()
        }
        Stage::Started | Stage::Assigned | Stage::Completed => {
            meant.map(namespace).chain(runner_namespace(fact, namespaces)).collect()
        }
    }
}

#[cfg(test)]
mod tests;
