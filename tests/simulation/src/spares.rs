//! Placeholders, volumes and snapshots, with what each volume holds and the promises about that.

use std::collections::BTreeMap;

use startline_model::{CallError, Origin, RunnerName, SetKey, size::Size};
use startline_planner::{
    CacheObject, CachePolicy, Event, Exit, Placeholder, PodState, Snapshot, SpareWrite, Volume,
};

use crate::{agent::Watch, nodes::Tenant, world::World};

#[derive(Default)]
pub struct Spares {
    pub placeholders: BTreeMap<String, Placeholder>,
    pub volumes: BTreeMap<String, (Volume, Contents)>,
    pub snapshots: BTreeMap<String, (Snapshot, Contents)>,
    pub forecast: String,
    /// The volumes of each pod that exists.
    mounts: BTreeMap<RunnerName, Vec<String>>,
}

#[derive(Clone, Copy)]
pub struct Contents {
    /// The least trusted of those that wrote them.
    writer: Option<Origin>,
    /// The least that the cache's mode allows.
    least_allowed: Origin,
    /// A job has begun to write them, and has not come to its end.
    is_torn: bool,
}

/// What GitHub would say of a run.
pub fn origin(run: u64) -> Origin {
    [Origin::Outside, Origin::Repository, Origin::DefaultBranch, Origin::DefaultBranch]
        [run as usize % 4]
}

/// What the agent knew of the set when it began a call.
pub struct Making {
    pub claim_uid: String,
    pub template: String,
    pub caches: Vec<CachePolicy>,
}

impl World {
    pub fn write_spare(
        &mut self,
        (key, name): (SetKey, String),
        write: SpareWrite,
        making: Option<Making>,
    ) -> Result<(), CallError> {
        let failed = |why: &str| Err(CallError::Retry(why.into()));
        // The garbage collector takes what a deleted Lease would own.
        let making = making.filter(|it| {
            self.cluster.claims.get(&key).is_some_and(|claim| claim.uid == it.claim_uid)
        });
        let is_at = |version: &str| {
            self.spares.volumes.get(&name).is_some_and(|(it, _)| it.version == version)
        };
        match (write, making) {
            (SpareWrite::CreatePlaceholder(size), Some(making)) => {
                self.create_placeholder(key, name, size, making.template)
            }
            (SpareWrite::DeletePlaceholder, _) => self.remove_placeholder(&name),
            (SpareWrite::CreateVolume { cache, pod, snapshot }, Some(making)) => {
                let Some(cache) = making.caches.iter().find(|it| it.name == cache) else {
                    return failed("no such cache");
                };
                let least_allowed = if cache.snapshots_from.is_some() {
                    Origin::DefaultBranch
                } else {
                    Origin::Repository
                };
                let restored = snapshot.and_then(|name| Some(self.spares.snapshots.get(&name)?.1));
                let contents =
                    restored.unwrap_or(Contents { writer: None, least_allowed, is_torn: false });
                let (claim_uid, settings) = (making.claim_uid, cache.settings.clone());
                let object = CacheObject {
                    key,
                    claim_uid,
                    name: name.clone(),
                    cache: cache.name.clone(),
                    settings,
                    created: self.now,
                };
                let volume = Volume {
                    object,
                    version: String::new(),
                    pod: Some(pod),
                    returned: None,
                    is_bound: false,
                };
                self.spares.volumes.insert(name.clone(), (volume, contents));
                self.edit_volume(&name, |_| {});
            }
            (SpareWrite::TakeVolume { version, pod }, _) if is_at(&version) => {
                self.edit_volume(&name, |it| it.pod = Some(pod))
            }
            (SpareWrite::ReturnVolume { version }, _) if is_at(&version) => {
                let now = self.now;
                self.edit_volume(&name, |it| (it.pod, it.returned) = (None, Some(now)));
            }
            (SpareWrite::DeleteVolume { version }, _) if is_at(&version) => {
                self.remove_volume(&name)
            }
            (SpareWrite::ReturnVolume { .. } | SpareWrite::DeleteVolume { .. }, _) => {}
            (SpareWrite::CreateSnapshot { .. }, Some(_)) => self.take_snapshot(name),
            (SpareWrite::DeleteSnapshot, _) => self.remove_snapshot(&name),
            _ => return failed("a conflict"),
        }
        Ok(())
    }

    fn create_placeholder(&mut self, key: SetKey, name: String, size: Size, template: String) {
        self.note(
            if size == Size::default() { "placeholders" } else { "placeholders with a size" },
            format_args!("{name}"),
        );
        let pod =
            Placeholder { key, name: name.clone(), size, template, state: PodState::Starting };
        self.spares.placeholders.insert(name.clone(), pod);
        self.set_placeholder(&name, PodState::Starting);
        if self.nodes.is_some() {
            return self.ask_for_node(Tenant::Placeholder(name));
        }
        if self.fault("placeholders preempted", 30.0) {
            let name = name.clone();
            self.after(0.0..=100.0, move |world| world.remove_placeholder(&name));
        }
        self.after(1.0..=80.0, move |world| world.run_placeholder(&name));
    }

    pub fn run_placeholder(&mut self, name: &str) {
        self.set_placeholder(name, PodState::Running);
        let (name, exit) = (name.to_owned(), Exit { code: Some(0), cause: "Completed".into() });
        self.after(3600.0..=3600.0, move |world| {
            world.leave_node(&Tenant::Placeholder(name.clone()));
            world.set_placeholder(&name, PodState::Ended(exit));
        });
    }

    pub fn set_placeholder(&mut self, name: &str, state: PodState) {
        if let Some(pod) = self.spares.placeholders.get_mut(name) {
            pod.state = state;
            let pod = pod.clone();
            self.show(Watch::Pods, |planner, now| {
                planner.handle(Event::PlaceholderApplied(pod), now)
            });
        }
    }

    pub fn remove_placeholder(&mut self, name: &str) {
        if let Some(Placeholder { key, name, .. }) = self.spares.placeholders.remove(name) {
            self.leave_node(&Tenant::Placeholder(name.clone()));
            self.show(Watch::Pods, move |planner, now| {
                planner.handle(Event::PlaceholderDeleted { key: &key, name: &name }, now)
            });
        }
    }

    fn edit_volume(&mut self, name: &str, edit: impl FnOnce(&mut Volume)) {
        let version = self.github.new_id().to_string();
        if let Some((volume, _)) = self.spares.volumes.get_mut(name) {
            edit(volume);
            volume.version = version;
            let volume = volume.clone();
            self.show(Watch::Volumes, |planner, now| {
                planner.handle(Event::VolumeApplied(volume), now)
            });
        }
    }

    fn remove_volume(&mut self, name: &str) {
        if let Some((Volume { object: CacheObject { key, name, .. }, .. }, _)) =
            self.spares.volumes.remove(name)
        {
            self.show(Watch::Volumes, move |planner, now| {
                planner.handle(Event::VolumeDeleted { key: &key, name: &name }, now)
            });
        }
    }

    fn take_snapshot(&mut self, name: String) {
        let Some((volume, contents)) = self.spares.volumes.get(&name) else { return };
        let object = CacheObject { created: self.now, ..volume.object.clone() };
        self.spares
            .snapshots
            .entry(name.clone())
            .or_insert((Snapshot { object, is_ready: false, error: None }, *contents));
        self.note("snapshots", format_args!("{name}"));
        self.show_snapshot(&name, false);
        if !self.fault("snapshots that never get ready", 3.0) {
            self.after(5.0..=120.0, move |world| world.show_snapshot(&name, true));
        }
    }

    fn show_snapshot(&mut self, name: &str, is_ready: bool) {
        if let Some((snapshot, _)) = self.spares.snapshots.get_mut(name) {
            snapshot.is_ready |= is_ready;
            let snapshot = snapshot.clone();
            self.show(Watch::Snapshots, |planner, now| {
                planner.handle(Event::SnapshotApplied(snapshot), now)
            });
        }
    }

    fn remove_snapshot(&mut self, name: &str) {
        if let Some((Snapshot { object: CacheObject { key, name, .. }, .. }, _)) =
            self.spares.snapshots.remove(name)
        {
            self.show(Watch::Snapshots, move |planner, now| {
                planner.handle(Event::SnapshotDeleted { key: &key, name: &name }, now)
            });
        }
    }

    /// What the garbage collector does after a Lease.
    pub fn collect_spares(&mut self, key: &SetKey) {
        let Spares { placeholders, volumes, snapshots, .. } = &self.spares;
        let objects = volumes
            .values()
            .map(|(it, _)| &it.object)
            .chain(snapshots.values().map(|(it, _)| &it.object));
        let names = objects
            .map(|it| (&it.key, &it.name))
            .chain(placeholders.values().map(|it| (&it.key, &it.name)));
        for name in
            Vec::from_iter(names.filter(|(own, _)| *own == key).map(|(_, name)| name.clone()))
        {
            self.remove_placeholder(&name);
            self.remove_volume(&name);
            self.remove_snapshot(&name);
        }
    }

    /// Says whether they attach.
    pub fn mount(&mut self, pod: &RunnerName, volumes: Vec<String>) -> bool {
        let mut attaches = true;
        for name in &volumes {
            if let Some((other, _)) = self.spares.mounts.iter().find(|(_, own)| own.contains(name))
            {
                self.break_promise(format!("volume {name} is in {other} and in {pod}"));
            }
            attaches &= self.spares.volumes.contains_key(name)
                && !self.fault("volumes that never attach", 1.0);
            self.edit_volume(name, |volume| volume.is_bound |= attaches);
        }
        self.spares.mounts.insert(pod.clone(), volumes);
        attaches
    }

    pub fn unmount(&mut self, pod: &RunnerName) {
        self.spares.mounts.remove(pod);
    }

    pub fn begin_writing(&mut self, pod: &RunnerName, run: u64) {
        for name in self.spares.mounts.get(pod).cloned().unwrap_or_default() {
            let Some((_, contents)) = self.spares.volumes.get_mut(&name) else { continue };
            let found @ Contents { writer, least_allowed, .. } = *contents;
            (contents.writer, contents.is_torn) =
                (Some(writer.unwrap_or(origin(run)).min(origin(run))), true);
            match writer {
                _ if found.is_torn => {
                    self.break_promise(format!("{pod} got {name} after a job that was cut short"))
                }
                Some(writer) if writer < least_allowed => {
                    self.break_promise(format!("{pod} got {name}, which {writer:?} wrote"))
                }
                Some(_) if least_allowed == Origin::DefaultBranch => {
                    self.tally.count("jobs with a restored volume")
                }
                Some(_) => self.tally.count("jobs with a reused volume"),
                None => {}
            }
        }
    }

    pub fn end_writing(&mut self, pod: &RunnerName) {
        for name in self.spares.mounts.get(pod).into_iter().flatten() {
            self.spares.volumes.entry(name.clone()).and_modify(|(_, it)| it.is_torn = false);
        }
    }

    /// With no jobs, a set has its `min` placeholders, and no volume that is neither free nor mounted.
    pub fn spare_unrest(&self) -> Option<String> {
        let Spares { placeholders, volumes, snapshots, mounts, .. } = &self.spares;
        let is_stray = |it: &&Volume| it.pod.iter().any(|pod| !mounts.contains_key(pod));
        if let Some(volume) = volumes.values().map(|(it, _)| it).find(is_stray) {
            return Some(format!("a volume is left over: {volume:?}"));
        }
        self.cluster.sets.values().find_map(|set| {
            let (key, policy) = (&set.route.key, set.policy.as_ref().ok()?);
            let live = self.cluster.pods.values().filter(|it| it.pod.key == *key).count();
            let room = self.cluster.kinds[key]
                .2
                .max
                .map_or(usize::MAX, |max| (max as usize).saturating_sub(live));
            let held = placeholders.values().filter(|it| it.key == *key).count();
            let free = volumes
                .values()
                .filter(|(it, _)| it.object.key == *key && it.pod.is_none())
                .count();
            let taken = snapshots.values().filter(|(it, _)| it.object.key == *key).count();
            let most: usize = policy
                .caches
                .iter()
                .filter(|it| it.snapshots_from.is_none())
                .map(|it| it.max_volumes)
                .sum();
            (held != policy.headroom.map_or(0, |it| it.min.min(room)) || free > most || taken > 2)
                .then(|| {
                    format!(
                        "set {} has {held} placeholders, {free} free volumes and {taken} snapshots",
                        set.route.name
                    )
                })
        })
    }
}
