//! A watch on one kind of object that lasts through relists and outages.

use std::{
    collections::{HashMap, HashSet},
    fmt::Debug,
    pin::pin,
    time::Duration,
};

use backon::{BackoffBuilder, ExponentialBuilder};
use futures::StreamExt;
use kube::{
    Api, Resource, ResourceExt,
    runtime::watcher::{self, Event},
};
use serde::de::DeserializeOwned;

use crate::context::WATCH_SECONDS;

const BACKOFF: ExponentialBuilder = ExponentialBuilder::new()
    .with_min_delay(Duration::from_millis(100))
    .with_max_delay(Duration::from_secs(5))
    .without_max_times();
/// Small pages keep the peak of memory low when thousands of pods are listed.
const PAGE: u32 = 200;

pub enum Watched<Id, T> {
    Applied(T),
    Deleted(Id),
    /// Everything that existed when the watch began has been sent.
    Listed,
}

struct Known<Id> {
    uid: Option<String>,
    version: Option<String>,
    id: Id,
}

/// Sends every change, for ever. No object is kept: `read` takes what is needed, and its id.
pub async fn watch<K, Id, T>(
    api: Api<K>,
    labels: &str,
    read: impl Fn(K) -> Option<(Id, T)>,
    send: impl Fn(Watched<Id, T>),
) where
    K: Resource<DynamicType = ()> + Clone + DeserializeOwned + Debug + Send + 'static,
{
    let config = watcher::Config::default().labels(labels).timeout(WATCH_SECONDS).page_size(PAGE);
    let mut events = pin!(watcher::watcher(api, config));
    let mut known: HashMap<String, Known<Id>> = HashMap::new();
    let mut unlisted = HashSet::new();
    let mut backoff = BACKOFF.build();

    while let Some(event) = events.next().await {
        let (object, is_gone) = match event {
            Ok(Event::Apply(object) | Event::InitApply(object)) => (object, false),
            Ok(Event::Delete(object)) => (object, true),
            Ok(Event::Init) => {
                unlisted = known.keys().cloned().collect();
                continue;
            }
            Ok(Event::InitDone) => {
                let gone = std::mem::take(&mut unlisted)
                    .into_iter()
                    .filter_map(|name| known.remove(&name));
                gone.for_each(|before| send(Watched::Deleted(before.id)));
                send(Watched::Listed);
                continue;
            }
            Err(error) => {
                tracing::warn!(kind = %K::kind(&()), %error, "{}", advice(&error));
                tokio::time::sleep(backoff.next().unwrap_or_default()).await;
                continue;
            }
        };
        backoff = BACKOFF.build();
        let (name, uid, version) = (object.name_any(), object.uid(), object.resource_version());
        unlisted.remove(&name);
        if !is_gone && known.get(&name).is_some_and(|before| before.version == version) {
            continue;
        }
        let now = read(object);
        if let Some(before) =
            known.remove(&name).filter(|before| before.uid != uid || now.is_none())
        {
            send(Watched::Deleted(before.id));
        }
        // An object's last state matters too, such as a pod's exit code.
        let Some((id, value)) = now else { continue };
        send(Watched::Applied(value));
        if is_gone {
            send(Watched::Deleted(id));
        } else {
            known.insert(name, Known { uid, version, id });
        }
    }
}

fn advice(error: &watcher::Error) -> &'static str {
    let (watcher::Error::InitialListFailed(cause) | watcher::Error::WatchStartFailed(cause)) =
        error
    else {
        return "a watch broke; resuming it";
    };
    match startline_cluster::client::status(cause) {
        Some(403) => "cannot watch; give the agent the startline chart's Roles",
        Some(404) => "cannot watch; install the CRDs of the startline chart",
        _ => "cannot watch; trying again",
    }
}
