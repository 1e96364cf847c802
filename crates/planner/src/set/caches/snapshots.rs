//! The snapshots of a set's caches. A cache takes one at a time, and keeps its last two.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use startline_model::{Problem, Reason};

use super::policy::{is_fresh, policy_of};
use crate::{
    context::Context,
    input::CachePolicy,
    retry::{MAX_BACKOFF, Retry},
    set::setup::Setup,
    spare::{CacheObject, Snapshot, SpareWrite},
    step::Step,
};

/// A volume may still be restored from the one before the newest.
const KEPT: usize = 2;
const MAX_PENDING: SignedDuration = SignedDuration::from_hours(1);

#[derive(Debug, Default)]
pub struct Snapshots(BTreeMap<String, (Snapshot, Retry)>);

impl Snapshots {
    pub fn observe(&mut self, snapshot: Snapshot) {
        let call = self.0.remove(&snapshot.object.name).map(|(_, call)| call).unwrap_or_default();
        self.0.insert(snapshot.object.name.clone(), (snapshot, call));
    }

    pub fn deleted(&mut self, name: &str) {
        self.0.remove(name);
    }

    pub fn all(&self) -> impl Iterator<Item = &Snapshot> {
        self.0.values().map(|(snapshot, _)| snapshot)
    }

    /// The one that was made of this volume.
    pub fn of_volume(&self, name: &str) -> Option<&Snapshot> {
        self.0.get(name).map(|(snapshot, _)| snapshot)
    }

    pub fn is_taking_one(&self, cache: &CachePolicy) -> bool {
        self.all().any(|it| it.object.settings == cache.settings && !it.is_ready)
    }

    /// The cache's snapshots that a volume can be made from, newest first.
    pub fn usable(&self, cache: &CachePolicy, setup: &Setup, now: Timestamp) -> Vec<&CacheObject> {
        let ready = self.all().filter(|it| it.is_ready).map(|it| &it.object);
        let mut usable = Vec::from_iter(ready.filter(|it| is_fresh(it, cache, setup, now)));
        usable.sort_by_key(|it| std::cmp::Reverse(it.created));
        usable
    }

    /// It counts from now on, so that a slow watch causes no second one.
    pub fn take(&mut self, volume: &CacheObject, cx: &mut Context) {
        let (object, mut call) =
            (CacheObject { created: cx.now(), ..volume.clone() }, Retry::default());
        call.begin();
        self.0
            .insert(volume.name.clone(), (Snapshot { object, is_ready: false, error: None }, call));
        let write = SpareWrite::CreateSnapshot { cache: volume.cache.clone() };
        cx.push(Step::Spare { key: volume.key.clone(), name: volume.name.clone(), write });
    }

    pub fn written(&mut self, name: &str, write: &SpareWrite, is_done: bool, now: Timestamp) {
        let Some((_, call)) = self.0.get_mut(name) else { return };
        match (write, is_done) {
            (SpareWrite::CreateSnapshot { .. }, true) => call.succeeded(),
            (SpareWrite::DeleteSnapshot, false) => call.failed(now, MAX_BACKOFF),
            _ => self.deleted(name),
        }
    }

    pub fn prune(&mut self, setup: &Setup, cx: &mut Context) {
        let is_kept = |Snapshot { object, is_ready, .. }: &Snapshot, cx: &mut Context| {
            policy_of(object, setup).is_some_and(|cache| {
                let lifetime = if *is_ready { cache.max_age } else { MAX_PENDING };
                let newer = self.usable(cache, setup, cx.now()).iter().position(|it| *it == object);
                !cx.clock().reached(object.created + lifetime) && newer < Some(KEPT)
            })
        };
        for name in Vec::from_iter(
            self.all().filter(|it| !is_kept(it, cx)).map(|it| it.object.name.clone()),
        ) {
            if self.0.get_mut(&name).is_some_and(|(_, call)| call.try_begin(cx.clock())) {
                cx.push(Step::Spare {
                    key: setup.key().clone(),
                    name,
                    write: SpareWrite::DeleteSnapshot,
                });
            }
        }
    }

    pub fn problem(&self) -> Option<Problem> {
        let (name, error) =
            self.all().find_map(|it| Some((&it.object.name, it.error.as_ref()?)))?;
        let message = format!(
            "VolumeSnapshot {name} is not ready: {error}; check the cache's volumeSnapshotClassName \
             and the storage driver"
        );
        Some(Problem::new(Reason::CacheUnavailable, message))
    }
}
