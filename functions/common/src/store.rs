//! Routes a fact to its namespace and stores it there.

use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use startline_cluster::{ScaleSet, targets};
use startline_model::Fact;
use startline_model::routing::{Mismatch, Route, destinations};
use tokio::time::timeout;

use crate::sets::{Listing, Sets};
use crate::{Aws, Cluster, Fault, Moment, settings};

/// The oldest list of sets on which a namespace is denied a job.
const FRESH: Duration = Duration::from_secs(2);
/// The oldest on which the only namespace is given one. At worst that costs a needless write.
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
struct Survey {
    listings: Vec<Arc<Listing>>,
    fault: Option<Fault>,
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
    ) -> Result<Arc<Vec<ScaleSet>>, Fault> {
        let sets = self.sets.iter().find(|sets| sets.namespace == namespace);
        let sets =
            sets.ok_or_else(|| Fault::new(format!("add {namespace} to STARTLINE_NAMESPACES")))?;
        Ok(sets.get(&self.cluster, Moment::now(), max_age).await?.sets.clone())
    }

    /// Connects and lists the sets ahead of the first fact, which then shares the answer.
    pub async fn warm_up(&self) {
        self.survey(Moment::now(), FRESH).await;
    }

    /// Stores `fact` if it is ours. After an error it may or may not be stored: put it again.
    pub async fn put(&self, fact: &Fact) -> Result<Placement, Fault> {
        let now = Moment::now();
        // Choosing one of several namespaces denies the job to the others.
        let mut survey = self.survey(now, if self.sets.len() == 1 { RECENT } else { FRESH }).await;
        let mut chosen = survey.destinations(fact, &self.namespaces);
        if chosen.is_empty() {
            survey = self.survey(now, FRESH).await;
            chosen = survey.destinations(fact, &self.namespaces);
        }
        match (chosen.is_empty(), &survey.fault) {
            (true, None) => return Ok(Placement::NotOurs(survey.why_not(fact, &self.namespaces))),
            (true, Some(fault)) => return Err(fault.clone()),
            (false, Some(fault)) => tracing::warn!(job = fact.job.id, "{fault}"),
            (false, None) => {}
        }
        let writes = join_all(chosen.iter().map(|namespace| self.write(namespace, fact))).await;
        match Fault::join(writes.into_iter().filter_map(Result::err)) {
            Some(fault) => Err(fault),
            None => Ok(Placement::Stored(chosen)),
        }
    }

    /// [`Self::put`], for a caller with only so much time.
    pub async fn put_within(&self, limit: Duration, fact: &Fact) -> Result<Placement, Fault> {
        let put = timeout(limit, self.put(fact)).await;
        put.unwrap_or_else(|_| Err(Cluster::no_answer("store the event", limit)))
    }

    /// Proves with a dry run that every namespace can be read and written.
    pub async fn probe(&self, limit: Duration) -> Result<(), Fault> {
        let probe = async |sets: &Sets| {
            let namespace = &sets.namespace;
            sets.get(&self.cluster, Moment::now(), Duration::ZERO).await?;
            let dry_run = |client| async move { targets::probe(&client, namespace).await };
            self.cluster.call(&writing_in(namespace), dry_run).await
        };
        let probes = timeout(limit, join_all(self.sets.iter().map(probe))).await;
        let probes = probes.map_err(|_| Cluster::no_answer("probe the cluster", limit))?;
        Fault::join(probes.into_iter().filter_map(Result::err)).map_or(Ok(()), Err)
    }

    async fn survey(&self, now: Moment, max_age: Duration) -> Survey {
        let lists =
            join_all(self.sets.iter().map(|sets| sets.get(&self.cluster, now, max_age))).await;
        let fault = Fault::join(lists.iter().filter_map(|list| list.clone().err()));
        Survey { listings: lists.into_iter().flatten().collect(), fault }
    }

    async fn write(&self, namespace: &str, fact: &Fact) -> Result<(), Fault> {
        let apply =
            |client| async move { targets::apply(&client, namespace, fact).await.map(drop) };
        self.cluster.call(&writing_in(namespace), apply).await
    }
}

fn writing_in(namespace: &str) -> String {
    format!("write a ScaleTarget in namespace {namespace}")
}

impl Survey {
    fn routes(&self) -> impl Iterator<Item = &Route> {
        self.listings.iter().flat_map(|listing| &listing.routes)
    }

    fn destinations(&self, fact: &Fact, namespaces: &[String]) -> Vec<String> {
        destinations(fact, self.routes(), namespaces).into_iter().map(Into::into).collect()
    }

    /// That no set matches, and the near misses that an operator would want to hear of.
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
