//! The ScaleTargets: a cache that lasts for one pass, and the writes that update it.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use kube::{Api, ResourceExt, api::ListParams};
use parking_lot::Mutex;
use startline_cluster::{Decoded, ScaleTarget, targets};
use startline_function::{Placement, Served, ServiceError, Store};
use startline_model::{Fact, JobRef, Record, Rerun, Stored, Target, Team, routing};

use crate::check::Update;

const PAGE: u32 = 500;
/// A stored time that is further ahead than this was edited, or taken from a wrong clock.
pub const MOST_AHEAD: SignedDuration = SignedDuration::from_hours(3);

#[derive(Clone)]
pub struct NamespacedTarget {
    pub namespace: String,
    pub target: Target,
}

pub struct Targets<'a> {
    store: &'a Store,
    /// Every namespace that is served.
    namespaces: Vec<String>,
    has_teams: bool,
    /// A job can have a target in several namespaces.
    known: Mutex<BTreeMap<JobRef, BTreeMap<String, Target>>>,
}

impl<'a> Targets<'a> {
    pub fn new(store: &'a Store, served: &Served) -> Self {
        let namespaces = served.teams.iter().map(|team| team.name.clone()).collect();
        Self { store, namespaces, has_teams: served.has_teams, known: Mutex::default() }
    }

    pub fn namespaces(&self) -> &[String] {
        &self.namespaces
    }

    pub fn has_teams(&self) -> bool {
        self.has_teams
    }

    /// Returns the targets that are set aside, each by name and with the cause.
    pub async fn load(&self, team: &Team) -> Result<Vec<String>, ServiceError> {
        let namespace = &team.name;
        let is_foreign = |it: &Record| it.job().is_some_and(|job| !team.covers(&it.host, job));
        let what = format!("list the ScaleTargets in namespace {namespace}");
        let (mut params, mut odd) = (ListParams::default().limit(PAGE), Vec::new());
        loop {
            let list = async |client| {
                Api::<Decoded<ScaleTarget>>::namespaced(client, namespace).list(&params).await
            };
            let page = self.store.cluster().call(&what, list).await?;
            for item in page.items {
                let complaint = item.complaint();
                match item.object.ok().filter(|_| complaint.is_none()) {
                    // What we learned of its job would be written to another object.
                    Some(object) if object.name_any() != object.spec.0.job_ref().target_name() => {
                        let name = object.name_any();
                        odd.push(format!(
                            "{namespace}/{name} is not named after its host and jobId"
                        ));
                    }
                    // Our credential would tell the team about a job that is not its own.
                    Some(object) if is_foreign(&object.spec.0) => {
                        let name = object.name_any();
                        odd.push(format!(
                            "{namespace}/{name} is outside its namespace's githubScopes"
                        ));
                    }
                    Some(object) => self.cache(namespace, object.into()),
                    None => odd.extend(complaint),
                }
            }
            match page.metadata.continue_.filter(|token| !token.is_empty()) {
                Some(token) => params = params.continue_token(&token),
                None => return Ok(odd),
            }
        }
    }

    pub fn by_job(&self) -> Vec<Vec<NamespacedTarget>> {
        self.known.lock().values().map(|held| held.iter().map(namespaced).collect()).collect()
    }

    pub fn all(&self) -> Vec<NamespacedTarget> {
        self.known.lock().values().flatten().map(namespaced).collect()
    }

    pub fn of(&self, job: &JobRef) -> Vec<NamespacedTarget> {
        self.known.lock().get(job).into_iter().flatten().map(namespaced).collect()
    }

    /// Routes and stores a fact, as the webhook does. Returns the namespaces that wanted it.
    pub async fn put(&self, fact: &Fact) -> Result<Vec<String>, ServiceError> {
        let Placement::Stored(namespaces) = self.store.put(fact).await? else {
            return Ok(Vec::new());
        };
        // Cache it, so that no other part of the pass stores and counts the job again.
        let stored = Stored { created: Timestamp::now(), ..Stored::default() };
        let mut known = self.known.lock();
        for namespace in &namespaces {
            let target = known.entry(fact.job.clone()).or_default().entry(namespace.clone());
            let new = || Target { record: fact.to_record(), stored: stored.clone() };
            target.or_insert_with(new).record.add(fact);
        }
        Ok(namespaces)
    }

    /// Stores a fact in this namespace, whatever routing would choose.
    pub async fn put_in(&self, namespace: &str, fact: &Fact) -> Result<(), ServiceError> {
        self.write(
            namespace,
            |client| async move { targets::apply(&client, namespace, fact).await },
        )
        .await
    }

    /// Stores a fact that no delivery brought. False if the job is someone else's.
    pub async fn recover(&self, fact: &Fact) -> Result<bool, ServiceError> {
        let namespaces = self.put(fact).await?;
        for namespace in &namespaces {
            self.mark_recovered(namespace, &fact.job).await?;
        }
        Ok(!namespaces.is_empty())
    }

    async fn mark_recovered(&self, namespace: &str, job: &JobRef) -> Result<(), ServiceError> {
        let mark = |client| async move { targets::mark_recovered(&client, namespace, job).await };
        let what = format!("annotate a ScaleTarget in namespace {namespace}");
        self.store.cluster().call(&what, mark).await
    }

    /// Writes to a target in its own namespace, even if routing would now choose another.
    pub async fn update(
        &self,
        NamespacedTarget { namespace, target }: &NamespacedTarget,
        update: &Update,
    ) -> Result<(), ServiceError> {
        if let Some(fact) = &update.fact {
            // The runner's namespace goes first: once the target has the fact, no pass writes it
            // again.
            let runners = routing::runner_namespace(fact, &self.namespaces);
            let other = runners.filter(|runners| runners != namespace);
            for namespace in other.into_iter().chain([namespace.as_str()]) {
                self.put_in(namespace, fact).await?;
            }
            self.mark_recovered(namespace, &fact.job).await?;
        }
        if let Some(reading) = &update.reading {
            let job = &target.record.job_ref();
            let apply = |client| async move {
                targets::apply_reading(&client, namespace, job, reading.clone()).await
            };
            self.write(namespace, apply).await?;
        }
        Ok(())
    }

    pub async fn set_rerun(
        &self,
        NamespacedTarget { namespace, target }: &NamespacedTarget,
        rerun: &Rerun,
    ) -> Result<(), ServiceError> {
        let job = &target.record.job_ref();
        let set = |client| async move { targets::set_rerun(&client, namespace, job, rerun).await };
        self.write(namespace, set).await
    }

    async fn write<F>(
        &self,
        namespace: &str,
        request: impl Fn(kube::Client) -> F,
    ) -> Result<(), ServiceError>
    where
        F: Future<Output = kube::Result<ScaleTarget>>,
    {
        let what = format!("write a ScaleTarget in namespace {namespace}");
        self.cache(namespace, self.store.cluster().call(&what, request).await?.into());
        Ok(())
    }

    fn cache(&self, namespace: &str, mut target: Target) {
        // A time in the future would put off the target's checks until then.
        let is_ahead = |at: Timestamp| at.duration_since(Timestamp::now()) > MOST_AHEAD;
        target.record.reading.take_if(|reading| is_ahead(reading.at));
        target.stored.stages.retain(|_, at| !is_ahead(*at));
        let mut known = self.known.lock();
        known.entry(target.record.job_ref()).or_default().insert(namespace.into(), target);
    }
}

fn namespaced((namespace, target): (&String, &Target)) -> NamespacedTarget {
    NamespacedTarget { namespace: namespace.clone(), target: target.clone() }
}
