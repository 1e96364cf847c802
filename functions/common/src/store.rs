//! Routes a fact (one job at one stage) to a namespace, and stores it there in the job's
//! ScaleTarget.

use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use startline_cluster::{ScaleSet, targets};
use startline_model::Fact;
use startline_model::routing::{Mismatch, Route, destinations, under_former_name};
use tokio::time::timeout;

use crate::sets::{Listing, Sets};
use crate::{Aws, Cluster, Moment, ServiceError, settings};

/// How old the list of sets may be when a job is turned away, or given to one of several
/// namespaces.
const FRESH: Duration = Duration::from_secs(2);
/// How old it may be when the only namespace is given a job. At worst that costs a needless write.
const RECENT: Duration = Duration::from_secs(60);

pub struct Store {
    cluster: Cluster,
    namespaces: Vec<String>,
    sets: Vec<Sets>,
}

#[derive(Debug, PartialEq)]
pub enum Placement {
    /// The fact is in each of these namespaces.
    Stored(Vec<String>),
    /// Every namespace was read and none wants the job, for the reason given.
    NotOurs(String),
}

/// The sets of the namespaces that could be read, and why the others could not.
struct Listings {
    listings: Vec<Arc<Listing>>,
    error: Option<ServiceError>,
}

impl Store {
    pub async fn from_env(aws: &Aws) -> anyhow::Result<Self> {
        let namespaces = settings::namespaces()?;
        Ok(Self::new(Cluster::from_env(aws).await?, namespaces))
    }

    pub fn new(cluster: Cluster, namespaces: Vec<String>) -> Self {
        let sets = namespaces.iter().cloned().map(Sets::new).collect();
        Self { cluster, namespaces, sets }
    }

    pub fn cluster(&self) -> &Cluster {
        &self.cluster
    }

    pub fn namespaces(&self) -> &[String] {
        &self.namespaces
    }

    /// One namespace's sets, from a list that is at most `max_age` old.
    pub async fn sets(
        &self,
        namespace: &str,
        max_age: Duration,
    ) -> Result<Arc<Vec<ScaleSet>>, ServiceError> {
        Ok(self.listing(namespace, max_age).await?.sets.clone())
    }

    /// The namespace's sets that take no part in routing, each by name and with the cause.
    pub async fn unusable_sets(&self, namespace: &str) -> Result<Vec<String>, ServiceError> {
        Ok(self.listing(namespace, RECENT).await?.unusable.clone())
    }

    async fn listing(
        &self,
        namespace: &str,
        max_age: Duration,
    ) -> Result<Arc<Listing>, ServiceError> {
        let sets = self.sets.iter().find(|sets| sets.namespace == namespace);
        let sets = sets
            .ok_or_else(|| ServiceError::new(format!("add {namespace} to STARTLINE_NAMESPACES")))?;
        sets.get(&self.cluster, Moment::now(), max_age).await
    }

    /// Connects and lists the sets ahead of the first fact, which then shares the answer.
    pub async fn warm_up(&self) {
        self.list_sets(Moment::now(), FRESH).await;
    }

    /// Stores `fact` if it is ours. After an error it may or may not be stored: put it again.
    pub async fn put(&self, fact: &Fact) -> Result<Placement, ServiceError> {
        let now = Moment::now();
        // Choosing one of several namespaces denies the job to the others.
        let mut listed =
            self.list_sets(now, if self.sets.len() == 1 { RECENT } else { FRESH }).await;
        let mut chosen = listed.destinations(fact, &self.namespaces);
        if chosen.is_empty() {
            listed = self.list_sets(now, FRESH).await;
            chosen = listed.destinations(fact, &self.namespaces);
        }
        let renamed = listed.under_former_name(fact);
        let fact = renamed.as_ref().unwrap_or(fact);
        match (chosen.is_empty(), &listed.error) {
            (true, None) => return Ok(Placement::NotOurs(listed.why_not(fact, &self.namespaces))),
            (true, Some(error)) => return Err(error.clone()),
            (false, Some(error)) => tracing::warn!(job = fact.job.id, "{error}"),
            (false, None) => {}
        }
        let writes = join_all(chosen.iter().map(|namespace| self.write(namespace, fact))).await;
        match ServiceError::join(writes.into_iter().filter_map(Result::err)) {
            Some(error) => Err(error),
            None => Ok(Placement::Stored(chosen)),
        }
    }

    /// [`Self::put`], for a caller with only so much time.
    pub async fn put_within(
        &self,
        limit: Duration,
        fact: &Fact,
    ) -> Result<Placement, ServiceError> {
        let put = timeout(limit, self.put(fact)).await;
        put.unwrap_or_else(|_| Err(Cluster::no_answer("store the event", limit)))
    }

    /// Proves with a dry run that every namespace can be read and written.
    pub async fn probe(&self, limit: Duration) -> Result<(), ServiceError> {
        let probe = async |sets: &Sets| {
            let namespace = &sets.namespace;
            sets.get(&self.cluster, Moment::now(), Duration::ZERO).await?;
            let dry_run = |client| async move { targets::probe(&client, namespace).await };
            self.cluster.call(&writing_in(namespace), dry_run).await
        };
        let probes = timeout(limit, join_all(self.sets.iter().map(probe))).await;
        let probes = probes.map_err(|_| Cluster::no_answer("probe the cluster", limit))?;
        ServiceError::join(probes.into_iter().filter_map(Result::err)).map_or(Ok(()), Err)
    }

    async fn list_sets(&self, now: Moment, max_age: Duration) -> Listings {
        let lists =
            join_all(self.sets.iter().map(|sets| sets.get(&self.cluster, now, max_age))).await;
        let error = ServiceError::join(lists.iter().filter_map(|list| list.clone().err()));
        Listings { listings: lists.into_iter().flatten().collect(), error }
    }

    async fn write(&self, namespace: &str, fact: &Fact) -> Result<(), ServiceError> {
        let apply = |client| async move { targets::store(&client, namespace, fact).await };
        self.cluster.call(&writing_in(namespace), apply).await
    }
}

fn writing_in(namespace: &str) -> String {
    format!("write a ScaleTarget in namespace {namespace}")
}

impl Listings {
    fn routes(&self) -> impl Iterator<Item = &Route> {
        self.listings.iter().flat_map(|listing| &listing.routes)
    }

    fn under_former_name(&self, fact: &Fact) -> Option<Fact> {
        under_former_name(fact, self.routes(), self.listings.iter().flat_map(|it| &it.moved))
    }

    fn destinations(&self, fact: &Fact, namespaces: &[String]) -> Vec<String> {
        let renamed = self.under_former_name(fact);
        let fact = renamed.as_ref().unwrap_or(fact);
        destinations(fact, self.routes(), namespaces).into_iter().map(Into::into).collect()
    }

    /// The message for a job that no set matches, with the sets that almost do.
    fn why_not(&self, fact: &Fact, namespaces: &[String]) -> String {
        let job = &fact.sighting.job;
        let (namespaces, labels, repository) =
            (namespaces.join(", "), &job.labels, &job.repository);
        let verdict = format!("no ScaleSet in {namespaces} takes {labels} jobs of {repository}");
        let near_miss = |route: &Route| {
            let field = match route.mismatch(&fact.job.host, job)? {
                Mismatch::Labels => return None,
                Mismatch::Scope => "githubConfigUrl",
                Mismatch::Repository => "repositories",
            };
            let Route { namespace, name, .. } = route;
            Some(format!(
                "{namespace}/{name} has the labels, but spec.{field} leaves that repository out"
            ))
        };
        let unusable = self.listings.iter().flat_map(|listing| listing.unusable.iter().cloned());
        let notes = self.routes().filter_map(near_miss).chain(unusable).take(3);
        std::iter::once(verdict).chain(notes).collect::<Vec<_>>().join("; ")
    }
}
