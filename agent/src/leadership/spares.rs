//! Runs the planner's steps for headroom and caches, and watches caches once a set has any.

use std::sync::{Arc, atomic::Ordering};

use futures::{FutureExt, future::BoxFuture};
use startline_cluster::ScaleSet;
use startline_model::{CallError, RunnerName, SetKey, calls::ApiCall};
use startline_observe::{Recipe, connection::naming};
use startline_planner::{Outcome, Permit, RunRef, SpareWrite};
use tokio::sync::watch;

use super::Leadership;
use crate::steps::{claims, spares};

/// Which kinds are watched. Without caches they cost nothing, and a cluster may lack snapshots.
#[derive(Default)]
pub struct CacheWatches {
    pub volumes: watch::Sender<bool>,
    pub snapshots: watch::Sender<bool>,
}

impl Leadership {
    pub(super) fn write_spare(
        &self,
        key: SetKey,
        name: String,
        write: SpareWrite,
    ) -> BoxFuture<'static, Outcome> {
        let context = self.context.clone();
        let recipe = self.planner.holder(&key).and_then(|set| self.recipe(set).ok());
        let owner = self.planner.claim(&key).map(|claim| claims::owner(&key, &claim.uid));
        async move {
            let making = recipe.as_ref().map(|recipe| &recipe.blueprint).zip(owner.as_ref());
            let result = spares::write(&context, (&key, &name), &write, making).await;
            Outcome::SpareWritten { key, name, write, result }
        }
        .boxed()
    }

    pub(super) fn read_origin(
        &self,
        key: SetKey,
        run: RunRef,
        asks_branch: bool,
        ticket: Permit,
    ) -> BoxFuture<'static, Outcome> {
        let account = self.account(&key, &ticket);
        async move {
            let read = async {
                let (_, caller) = account?;
                let origin = caller.account.client.origin(&run.repository, run.id, asks_branch);
                origin.await.map_err(|error| naming(&caller.account.secret, error))
            };
            let result = read.await.map_err(|error| match error {
                CallError::NeedsOperator(mut problem) => {
                    problem.message =
                        format!("cannot {}: {}", ApiCall::ReadOrigin.what(), problem.message);
                    problem.into()
                }
                other => other,
            });
            Outcome::OriginRead { key, run, ticket, result }
        }
        .boxed()
    }

    /// The set's recipe, with this runner's size and volumes.
    pub(super) fn recipe_of(
        &self,
        set: &str,
        key: &SetKey,
        name: &RunnerName,
    ) -> Result<Arc<Recipe>, CallError> {
        let mut recipe = self.recipe(set)?;
        if let Some(labels) = self.planner.runs_on(key, name) {
            let sized = self.sets.get(set).and_then(|view| view.as_ref().ok()?.recipe_for(labels));
            let gone =
                || CallError::Retry(format!("ScaleSet {set} no longer has the size {labels}"));
            recipe = sized.ok_or_else(gone)?.into();
        }
        for (cache, volume) in self.planner.volumes_of(key, name) {
            let recipe = Arc::make_mut(&mut recipe);
            recipe.blueprint = recipe.blueprint.clone().attaching(&cache, &volume);
        }
        // Only the kubernetes modes read Secrets.
        if recipe.blueprint.reads_secrets() && self.install.has_placeholders.load(Ordering::Relaxed)
        {
            let recipe = Arc::make_mut(&mut recipe);
            recipe.blueprint = recipe.blueprint.clone().clearing_its_node();
        }
        Ok(recipe)
    }

    /// Turns on what the set's headroom and caches need. Its status tells what a removed cache has left.
    pub(super) fn prepare_spares_of(&self, set: &ScaleSet) {
        self.install.has_placeholders.fetch_or(set.spec.headroom.is_some(), Ordering::Relaxed);
        let recipe = set.metadata.name.as_ref().and_then(|name| self.recipe(name).ok());
        let caches = recipe.iter().flat_map(|recipe| recipe.blueprint.caches());
        let left = set.status.iter().flat_map(|status| &status.caches);
        let has_snapshots =
            caches.map(|it| it.snapshots_from.is_some()).chain(left.map(|it| it.snapshots > 0));
        for has_snapshots in has_snapshots {
            self.cache_watches.volumes.send_replace(true);
            self.cache_watches.snapshots.send_modify(|is_on| *is_on |= has_snapshots);
        }
    }
}
