//! The ScaleSets of one namespace, as last listed.

use std::sync::Arc;
use std::time::Duration;

use kube::api::ListParams;
use kube::core::DeserializeGuard;
use kube::{Api, ResourceExt};
use startline_cluster::ScaleSet;
use startline_model::routing::Route;
use tokio::time::timeout;

use crate::{Cached, Cluster, Moment, ServiceError};

/// The timeout of a list. If one namespace hangs, there is still time to store a job in another.
const LIST_DEADLINE: Duration = Duration::from_millis(4500);

pub(crate) struct Sets {
    pub namespace: String,
    listing: Cached<Listing>,
}

pub(crate) struct Listing {
    pub sets: Arc<Vec<ScaleSet>>,
    pub routes: Vec<Route>,
    /// The sets that take no part in routing, each with the cause.
    pub unusable: Vec<String>,
}

impl Sets {
    pub fn new(namespace: String) -> Self {
        Self { namespace, listing: Cached::new(Duration::from_secs(1)) }
    }

    pub async fn get(
        &self,
        cluster: &Cluster,
        now: Moment,
        max_age: Duration,
    ) -> Result<Arc<Listing>, ServiceError> {
        self.listing.get(now, max_age, self.list(cluster)).await
    }

    async fn list(&self, cluster: &Cluster) -> Result<Listing, ServiceError> {
        let what = format!("list the ScaleSets in namespace {}", self.namespace);
        let list = cluster.call(&what, |client| async {
            Api::namespaced(client, &self.namespace).list(&ListParams::default()).await
        });
        let list = timeout(LIST_DEADLINE, Box::pin(list)).await;
        Ok(Listing::of(list.map_err(|_| Cluster::no_answer(&what, LIST_DEADLINE))??.items))
    }
}

impl Listing {
    /// Sorts the sets into usable and unusable, so that one invalid set does not block the others.
    fn of(items: Vec<DeserializeGuard<ScaleSet>>) -> Self {
        let (mut sets, mut routes, mut unusable) = (Vec::new(), Vec::new(), Vec::new());
        for item in items {
            let name = format!("{}/{}", item.namespace().unwrap_or_default(), item.name_any());
            match item.0 {
                Ok(set) => {
                    match set.route() {
                        Ok(route) => routes.push(route),
                        Err(problem) => unusable.push(format!("{name} is unusable: {problem}")),
                    }
                    sets.push(set);
                }
                Err(invalid) => unusable.push(format!("{name} is unusable: {}", invalid.error)),
            }
        }
        Self { sets: sets.into(), routes, unusable }
    }
}
