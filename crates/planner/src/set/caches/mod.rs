//! A set's cache volumes.
//!
//! A volume names its pod before that pod is made, and the name is taken off, by compare-and-swap,
//! only once the pod is gone and its job is known to be trusted. So whatever crashes, no volume is in
//! two pods, and none with unknown contents is free.

mod fate;
mod origins;
mod policy;
mod snapshots;
mod starts;

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use jiff::{SignedDuration, Timestamp};
use startline_model::{CallError, Origin, Problem, RunnerName, calls::ApiCall};

use crate::{
    context::Context,
    health::Health,
    input::CachePolicy,
    retry::{MAX_BACKOFF, Retry},
    set::{runners::Runners, setup::Setup},
    spare::{CacheReport, RunRef, SpareWrite, Volume},
    step::Step,
};
use fate::{Fate, fate};
use origins::Origins;
use policy::{is_fresh, policy_of};
use snapshots::Snapshots;
use starts::Starts;

/// How long a volume whose pod is gone waits to hear of its job. The sweeper needs some minutes to
/// find a delivery that was lost.
const MAX_UNKNOWN: SignedDuration = SignedDuration::from_mins(5);
/// One that came and went while the watch was down never shows.
const MAX_UNSEEN: SignedDuration = SignedDuration::from_hours(1);
const MOST_NEVER_MADE: usize = 64;

#[derive(Debug, Default)]
pub struct Caches {
    volumes: BTreeMap<String, Entry>,
    /// Those that were asked for, each with its cache and the time, until the watch shows them.
    unseen: BTreeMap<String, (String, Timestamp)>,
    snapshots: Snapshots,
    starts: Starts,
    origins: Origins,
    /// The last pods that were refused. The watch may show their volumes only later.
    never_made: VecDeque<RunnerName>,
}

#[derive(Debug)]
struct Entry {
    volume: Volume,
    call: Retry,
    /// The version that our last write replaced. Until the watch shows another, nothing is known.
    replaced: Option<String>,
    /// Since when its pod has been gone.
    left_at: Option<Timestamp>,
    verdict: Option<Verdict>,
}

/// What is known of a volume's last pod, apart from its job.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Verdict {
    NeverMade,
    /// It did not attach, or its snapshot has been asked for.
    Spent,
}

enum Next {
    Wait,
    Return,
    Snapshot,
    Delete,
}

impl Entry {
    fn is_current(&self) -> bool {
        self.replaced.as_ref() != Some(&self.volume.version)
    }

    fn is_free(&self) -> bool {
        self.volume.pod.is_none() && self.is_current() && !self.call.is_in_flight()
    }
}

/// The events.
impl Caches {
    pub fn observe(&mut self, volume: Volume) {
        let name = volume.object.name.clone();
        self.unseen.remove(&name);
        let same_use = self.volumes.remove(&name).filter(|it| it.volume.pod == volume.pod);
        let entry = match same_use {
            Some(before) => Entry { volume, ..before },
            None => Entry {
                volume,
                call: Retry::default(),
                replaced: None,
                left_at: None,
                verdict: None,
            },
        };
        self.volumes.insert(name, entry);
    }

    pub fn deleted(&mut self, name: &str) {
        self.volumes.remove(name);
    }

    pub fn snapshots_mut(&mut self) -> &mut Snapshots {
        &mut self.snapshots
    }

    pub fn origin_read(&mut self, run: &RunRef, result: Result<Origin, CallError>, now: Timestamp) {
        self.origins.read(run, result, now);
    }

    /// The spec or a Secret changed, so what failed may work now.
    pub fn reset(&mut self) {
        self.starts.resume();
        self.origins = Origins::default();
    }

    /// Returns the pod whose volumes are now settled, if any.
    pub fn written(
        &mut self,
        name: &str,
        write: SpareWrite,
        is_done: bool,
        now: Timestamp,
    ) -> Option<RunnerName> {
        match write {
            SpareWrite::CreateSnapshot { .. } | SpareWrite::DeleteSnapshot => {
                self.snapshots.written(name, &write, is_done, now);
                return None;
            }
            _ if let Some(entry) =
                self.volumes.get_mut(name).filter(|it| it.call.is_in_flight()) =>
            {
                if is_done {
                    entry.call.succeeded();
                } else {
                    entry.replaced = None;
                    entry.call.failed(now, MAX_BACKOFF);
                }
            }
            _ => {}
        }
        let (SpareWrite::CreateVolume { pod, .. } | SpareWrite::TakeVolume { pod, .. }) = write
        else {
            return None;
        };
        if !is_done {
            self.unseen.remove(name);
        }
        self.starts.call_finished(&pod, name, is_done).then_some(pod)
    }

    /// The API server refused the pod at the first try, so it never had its volumes.
    pub fn pod_refused(&mut self, pod: &RunnerName) {
        if self.starts.volumes_of(pod).next().is_none() {
            return;
        }
        self.never_made.push_front(pod.clone());
        self.never_made.truncate(MOST_NEVER_MADE);
    }
}

/// The reconcile.
impl Caches {
    /// Gives a new runner its volumes, and says whether its pod must wait for calls. A cache that
    /// has none to give leaves it an empty folder.
    pub fn provide(
        &mut self,
        pod: &RunnerName,
        setup: &Setup,
        health: &mut Health,
        cx: &mut Context,
    ) -> bool {
        let caches = setup.policy().map_or(&[][..], |policy| &policy.caches);
        if caches.is_empty()
            || !self.starts.admit()
            || !health.admit(ApiCall::WriteVolume, cx.clock())
        {
            return false;
        }
        let mut has_calls = false;
        for cache in caches {
            let Some((name, write)) =
                self.take(pod, cache, setup, cx).or_else(|| self.create(pod, cache, setup, cx))
            else {
                continue;
            };
            self.starts.add(
                pod,
                &cache.name,
                &name,
                matches!(write, SpareWrite::TakeVolume { .. }),
            );
            self.starts.call_began(pod);
            health.began(ApiCall::WriteVolume, cx.now());
            cx.push(Step::Spare { key: setup.key().clone(), name, write });
            has_calls = true;
        }
        has_calls
    }

    /// The free volume that was used last, which has the most that the next job needs.
    fn take(
        &mut self,
        pod: &RunnerName,
        cache: &CachePolicy,
        setup: &Setup,
        cx: &Context,
    ) -> Option<(String, SpareWrite)> {
        let is_usable =
            |it: &&mut Entry| it.is_free() && is_fresh(&it.volume.object, cache, setup, cx.now());
        let free = self.volumes.values_mut().filter(|_| cache.snapshots_from.is_none());
        let entry = free
            .filter(is_usable)
            .max_by_key(|it| (it.call.failures() == 0, it.volume.returned))?;
        let version = entry.volume.version.clone();
        entry.replaced = Some(version.clone());
        entry.call.begin();
        Some((
            entry.volume.object.name.clone(),
            SpareWrite::TakeVolume { version, pod: pod.clone() },
        ))
    }

    fn create(
        &mut self,
        pod: &RunnerName,
        cache: &CachePolicy,
        setup: &Setup,
        cx: &Context,
    ) -> Option<(String, SpareWrite)> {
        self.unseen.retain(|_, (_, asked_at)| cx.now() < *asked_at + MAX_UNSEEN);
        if self.count(&cache.name) >= cache.max_volumes {
            return None;
        }
        let snapshot =
            self.snapshots.usable(cache, setup, cx.now()).first().map(|it| it.name.clone());
        let write =
            SpareWrite::CreateVolume { cache: cache.name.clone(), pod: pod.clone(), snapshot };
        // Not `<pod>-<cache>`, which Kubernetes gives to a pod's ephemeral volumes.
        let name = format!("{pod}-cache-{}", cache.name);
        self.unseen.insert(name.clone(), (cache.name.clone(), cx.now()));
        Some((name, write))
    }

    fn count(&self, cache: &str) -> usize {
        let seen = self.volumes.values().filter(|it| it.volume.object.cache == cache).count();
        seen + self.unseen.values().filter(|(own, _)| own == cache).count()
    }

    /// Returns what is worth a warning.
    pub fn reconcile(
        &mut self,
        setup: &Setup,
        runners: &mut Runners,
        cx: &mut Context,
    ) -> Vec<Problem> {
        // While the spec is invalid, what it wants is unknown.
        let is_invalid = setup.spec().is_some() && setup.policy().is_none();
        if is_invalid || setup.lease().claim().is_none() {
            return Vec::new();
        }
        let caches = setup.policy().map_or(&[][..], |policy| &policy.caches);
        self.follow_pods(runners, cx.now());
        let warnings = self.starts.give_up_overdue(caches, runners, cx.clock());
        self.snapshots.prune(setup, cx);
        let excess = self.excess(caches);
        for name in Vec::from_iter(self.volumes.keys().cloned()) {
            let entry = &self.volumes[&name];
            if !entry.is_current() || !entry.call.is_due(cx.clock()) {
                continue;
            }
            let next =
                if excess.contains(&name) { Next::Delete } else { self.next(&name, setup, cx) };
            self.act(name, next, cx);
        }
        warnings
    }

    fn follow_pods(&mut self, runners: &Runners, now: Timestamp) {
        for entry in self.volumes.values_mut() {
            let Volume { pod: Some(pod), object, returned, .. } = &entry.volume else { continue };
            let runner = runners.get(pod);
            entry.left_at = runner.is_none().then(|| entry.left_at.unwrap_or(now));
            if self.starts.is_given_up(pod) {
                entry.verdict = Some(Verdict::Spent);
            } else if runner.is_none() && self.never_made.contains(pod) {
                entry.verdict = Some(Verdict::NeverMade);
            } else if runner.is_some_and(|runner| runner.pod_uid().is_some()) {
                // An earlier leader may have started it.
                self.starts.add(pod, &object.cache, &object.name, returned.is_some());
            }
        }
        self.starts.retain(|pod| runners.get(pod).is_some());
    }

    /// The free volumes that are over a `maxVolumes` which was lowered, longest unused first.
    fn excess(&self, caches: &[CachePolicy]) -> BTreeSet<String> {
        let over = |cache: &CachePolicy| {
            let own = self.volumes.values().filter(|it| it.volume.object.cache == cache.name);
            let staying = Vec::from_iter(own.filter(|it| it.is_current()));
            let count = staying.len().saturating_sub(cache.max_volumes);
            let mut free =
                Vec::from_iter(staying.into_iter().filter(|it| count > 0 && it.is_free()));
            free.sort_by_key(|it| it.volume.returned);
            free.into_iter().take(count).map(|it| it.volume.object.name.clone())
        };
        caches.iter().flat_map(over).collect()
    }

    fn next(&mut self, name: &str, setup: &Setup, cx: &mut Context) -> Next {
        let Entry { volume, left_at, verdict, .. } = &self.volumes[name];
        if volume.pod.is_some() && left_at.is_none() {
            return Next::Wait;
        }
        let Some(cache) = policy_of(&volume.object, setup).filter(|_| volume.is_bound) else {
            return Next::Delete;
        };
        if let Some(snapshot) = self.snapshots.of_volume(name) {
            return if snapshot.is_ready { Next::Delete } else { Next::Wait };
        }
        let is_reused = cache.snapshots_from.is_none();
        if is_reused && cx.clock().reached(volume.object.created + cache.max_age) {
            return Next::Delete;
        }
        let Some((pod, left_at)) = volume.pod.as_ref().zip(*left_at) else {
            return if is_reused { Next::Wait } else { Next::Delete };
        };
        let is_trusted = match (verdict, fate(cache, cx.jobs().course_on(pod))) {
            (Some(verdict), _) => Some(*verdict == Verdict::NeverMade && is_reused),
            (None, Fate::KeepIf(..)) if self.snapshots.is_taking_one(cache) => Some(false),
            (None, Fate::KeepIf(run, least)) => {
                self.origins.get(run, setup, cx).map(|it| it >= least)
            }
            (None, Fate::Discard) => Some(false),
            (None, Fate::Unknown) => None,
        };
        match is_trusted {
            Some(true) if is_reused => Next::Return,
            Some(true) => Next::Snapshot,
            None if !cx.clock().reached(left_at + MAX_UNKNOWN) => Next::Wait,
            Some(false) | None => Next::Delete,
        }
    }

    fn act(&mut self, name: String, next: Next, cx: &mut Context) {
        let entry = self.volumes.get_mut(&name).expect("a known volume");
        let version = entry.volume.version.clone();
        let write = match next {
            Next::Wait => return,
            Next::Snapshot => {
                entry.verdict = Some(Verdict::Spent);
                return self.snapshots.take(&entry.volume.object, cx);
            }
            Next::Return => SpareWrite::ReturnVolume { version: version.clone() },
            Next::Delete => SpareWrite::DeleteVolume { version: version.clone() },
        };
        entry.replaced = Some(version);
        entry.call.begin();
        cx.push(Step::Spare { key: entry.volume.object.key.clone(), name, write });
    }
}

/// The queries.
impl Caches {
    /// Each with its cache's name.
    pub fn volumes_of(&self, pod: &RunnerName) -> impl Iterator<Item = (&String, &String)> {
        self.starts.volumes_of(pod)
    }

    /// Whether a volume waits for news of this runner's job.
    pub fn awaits(&self, pod: &RunnerName) -> bool {
        self.volumes.values().any(|entry| entry.volume.pod.as_ref() == Some(pod))
    }

    pub fn problem(&self) -> Option<Problem> {
        self.starts.problem().cloned().or_else(|| self.snapshots.problem())
    }

    /// For each cache of the spec, and any other that still has something.
    pub fn report(&self, setup: &Setup) -> Vec<CacheReport> {
        let (volumes, snapshots) =
            (self.volumes.values().map(|it| &it.volume), || self.snapshots.all());
        let named = setup.policy().into_iter().flat_map(|policy| &policy.caches).map(|it| &it.name);
        let objects = volumes.clone().map(|it| &it.object).chain(snapshots().map(|it| &it.object));
        let report = |name: &String| {
            let own = volumes.clone().filter(|it| it.object.cache == *name);
            let free = own.clone().filter(|it| it.pod.is_none()).count();
            let snapshots = snapshots().filter(|it| it.object.cache == *name).count();
            CacheReport { name: name.clone(), free, in_use: own.count() - free, snapshots }
        };
        BTreeSet::from_iter(named.chain(objects.map(|it| &it.cache)))
            .into_iter()
            .map(report)
            .collect()
    }
}
