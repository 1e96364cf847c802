//! The ScaleTargets as a pass knows them, and its writes to them.

use std::collections::BTreeMap;

use jiff::Timestamp;
use kube::{Api, api::ListParams, core::DeserializeGuard};
use parking_lot::Mutex;
use startline_cluster::{ScaleTarget, targets};
use startline_function::{Fault, Placement, Store};
use startline_model::{Fact, JobRef, Stored, Target, routing};
use startline_sweeper::check::Update;

const PAGE: u32 = 500;

#[derive(Clone)]
pub struct Placed {
    pub namespace: String,
    pub target: Target,
}

pub struct Targets<'a> {
    store: &'a Store,
    /// A job can have a target in several namespaces.
    known: Mutex<BTreeMap<JobRef, BTreeMap<String, Target>>>,
}

impl<'a> Targets<'a> {
    pub fn new(store: &'a Store) -> Self {
        Self { store, known: Mutex::default() }
    }

    pub async fn load(&self, namespace: &str) -> Result<(), Fault> {
        let what = format!("list the ScaleTargets in namespace {namespace}");
        let mut params = ListParams::default().limit(PAGE);
        loop {
            let list = |client| async {
                Api::<DeserializeGuard<ScaleTarget>>::namespaced(client, namespace)
                    .list(&params)
                    .await
            };
            let page = self.store.cluster().call(&what, list).await?;
            page.items
                .into_iter()
                .filter_map(|item| item.0.ok())
                .for_each(|object| self.note(namespace, object.into()));
            match page.metadata.continue_.filter(|token| !token.is_empty()) {
                Some(token) => params = params.continue_token(&token),
                None => return Ok(()),
            }
        }
    }

    pub fn all(&self) -> Vec<Placed> {
        self.known.lock().values().flatten().map(placed).collect()
    }

    pub fn of(&self, job: &JobRef) -> Vec<Placed> {
        self.known.lock().get(job).into_iter().flatten().map(placed).collect()
    }

    /// Routes and stores a fact, as the webhook does. Returns the namespaces that wanted it.
    pub async fn put(&self, fact: &Fact) -> Result<Vec<String>, Fault> {
        let Placement::Stored(namespaces) = self.store.put(fact).await? else {
            return Ok(Vec::new());
        };
        // So that no other part takes the job for unknown, and stores and counts it again.
        let stored = Stored { created: Timestamp::now(), ..Stored::default() };
        let mut known = self.known.lock();
        for namespace in &namespaces {
            let target = known.entry(fact.job.clone()).or_default().entry(namespace.clone());
            target
                .or_insert_with(|| Target { record: fact.to_record(), stored: stored.clone() })
                .record
                .add(fact);
        }
        Ok(namespaces)
    }

    /// Stores a fact that no delivery brought. False if the job is someone else's.
    pub async fn recover(&self, fact: &Fact) -> Result<bool, Fault> {
        let namespaces = self.put(fact).await?;
        for namespace in &namespaces {
            self.mark_recovered(namespace, &fact.job).await?;
        }
        Ok(!namespaces.is_empty())
    }

    async fn mark_recovered(&self, namespace: &str, job: &JobRef) -> Result<(), Fault> {
        let mark = |client| async move { targets::mark_recovered(&client, namespace, job).await };
        self.store
            .cluster()
            .call(&format!("annotate a ScaleTarget in namespace {namespace}"), mark)
            .await
    }

    /// Writes to a target where it is, which routing may no longer choose.
    pub async fn update(
        &self,
        Placed { namespace, target }: &Placed,
        update: &Update,
    ) -> Result<(), Fault> {
        if let Some(fact) = &update.fact {
            // The runner's agent first: once the target has the fact, no pass writes it again.
            let runners = routing::runner_namespace(fact, self.store.namespaces());
            for namespace in runners
                .filter(|runners| runners != namespace)
                .into_iter()
                .chain([namespace.as_str()])
            {
                self.write(namespace, |client| async move {
                    targets::apply(&client, namespace, fact).await
                })
                .await?;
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

    async fn write<F>(
        &self,
        namespace: &str,
        request: impl Fn(kube::Client) -> F,
    ) -> Result<(), Fault>
    where
        F: Future<Output = kube::Result<ScaleTarget>>,
    {
        let what = format!("write a ScaleTarget in namespace {namespace}");
        self.note(namespace, self.store.cluster().call(&what, request).await?.into());
        Ok(())
    }

    fn note(&self, namespace: &str, target: Target) {
        self.known
            .lock()
            .entry(target.record.job_ref())
            .or_default()
            .insert(namespace.into(), target);
    }
}

fn placed((namespace, target): (&String, &Target)) -> Placed {
    Placed { namespace: namespace.clone(), target: target.clone() }
}
