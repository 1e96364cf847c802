//! Following one kind of object, through relists and outages.

use std::{
    collections::{HashMap, HashSet},
    fmt::Debug,
    pin::pin,
    time::Duration,
};

use futures::StreamExt;
use kube::{
    Api, Resource, ResourceExt,
    runtime::watcher::{self, Event},
};
use serde::de::DeserializeOwned;

use crate::context::WATCH_SECONDS;

const LONGEST_PAUSE: Duration = Duration::from_secs(5);
/// Small pages keep the peak of memory low when thousands of pods are listed.
const PAGE: u32 = 200;

pub enum Seen<Id, T> {
    Put(T),
    Gone(Id),
    /// Everything that existed when the watch began has been told.
    Listed,
}

struct Known<Id> {
    uid: Option<String>,
    version: Option<String>,
    id: Id,
}

/// Tells every change, for ever. No object is kept: `read` takes what is needed, and its id.
pub async fn follow<K, Id, T>(
    api: Api<K>,
    labels: &str,
    read: impl Fn(K) -> Option<(Id, T)>,
    tell: impl Fn(Seen<Id, T>),
) where
    K: Resource<DynamicType = ()> + Clone + DeserializeOwned + Debug + Send + 'static,
{
    let config = watcher::Config::default().labels(labels).timeout(WATCH_SECONDS).page_size(PAGE);
    let mut events = pin!(watcher::watcher(api, config));
    let mut known: HashMap<String, Known<Id>> = HashMap::new();
    let mut unlisted = HashSet::new();
    let mut pause = Duration::ZERO;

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
                gone.for_each(|before| tell(Seen::Gone(before.id)));
                tell(Seen::Listed);
                continue;
            }
            Err(error) => {
                tracing::warn!(kind = %K::kind(&()), %error, "{}", advice(&error));
                pause = (pause * 2 + Duration::from_millis(100)).min(LONGEST_PAUSE);
                tokio::time::sleep(pause).await;
                continue;
            }
        };
        pause = Duration::ZERO;
        let (name, uid, version) = (object.name_any(), object.uid(), object.resource_version());
        unlisted.remove(&name);
        if !is_gone && known.get(&name).is_some_and(|before| before.version == version) {
            continue;
        }
        let now = read(object);
        if let Some(before) =
            known.remove(&name).filter(|before| before.uid != uid || now.is_none())
        {
            tell(Seen::Gone(before.id));
        }
        // An object's last state can be news too, such as a pod's exit code.
        let Some((id, value)) = now else { continue };
        tell(Seen::Put(value));
        if is_gone {
            tell(Seen::Gone(id));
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
