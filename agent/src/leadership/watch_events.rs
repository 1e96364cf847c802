//! Passes what the watches show on to the planner, the status writer and the metrics.

use kube::ResourceExt;
use startline_cluster::ScaleSet;
use startline_observe::{SetView, connection::Connection};
use startline_planner::Event;

use super::{
    Leadership,
    watches::{OurPod, PodId, WatchEvent},
};
use crate::{Mode, watch::Watched};

impl Leadership {
    pub(super) fn handle_watch_event(&mut self, event: WatchEvent) {
        let kind = std::mem::discriminant(&event);
        match event {
            WatchEvent::Set(Watched::Listed)
            | WatchEvent::Target(Watched::Listed)
            | WatchEvent::Claim(Watched::Listed)
            | WatchEvent::Pod(Watched::Listed)
            | WatchEvent::Secret(Watched::Listed)
            | WatchEvent::ConfigMap(Watched::Listed)
            | WatchEvent::Rival(Watched::Listed) => _ = self.listed.insert(kind),
            WatchEvent::Rival(seen) => self.has_rival = matches!(seen, Watched::Applied(true)),
            WatchEvent::Set(Watched::Applied((object, faults))) => self.apply_set(&object, &faults),
            WatchEvent::Set(Watched::Deleted(name)) => {
                self.sets.remove(&name);
                self.statuses.forget(&name);
                self.handle(Event::SetDeleted { name: &name });
            }
            WatchEvent::Target(Watched::Applied(stored)) => {
                // One under an id of our own is our record of a job, and no news of it.
                let is_news = stored.target.record.job_ref().has_github_id();
                let is_counted = is_news && self.listed.contains(&kind);
                let metrics = is_counted.then_some(&self.context.metrics);
                self.records.target_applied(&stored.target);
                self.job_metrics.observe(&stored, &self.planner, metrics);
                self.handle(Event::TargetApplied {
                    target: &stored.target,
                    version: stored.version,
                });
                if is_news && !stored.recovered && !self.listeners.is_empty() {
                    self.handle(Event::Delivered(&stored.target));
                }
            }
            WatchEvent::Target(Watched::Deleted(job)) => {
                self.job_metrics.forget(&job);
                self.records.target_deleted(&job);
                self.handle(Event::TargetDeleted(&job));
            }
            WatchEvent::Claim(Watched::Applied(claim)) => self.handle(Event::ClaimApplied(claim)),
            WatchEvent::Claim(Watched::Deleted((key, uid))) => {
                self.handle(Event::ClaimDeleted { key: &key, uid: &uid })
            }
            WatchEvent::Pod(Watched::Applied((OurPod::Runner(pod), facts))) => {
                if pod.name.belongs_to(self.context.namespace()) {
                    self.records.pod_applied(&pod, *facts, self.now());
                }
                self.handle(Event::PodApplied(pod));
            }
            WatchEvent::Pod(Watched::Deleted(PodId::Runner(key, name, uid))) => {
                self.records.pod_deleted(&name, self.now());
                self.handle(Event::PodDeleted { key: &key, name: &name, uid: &uid })
            }
            WatchEvent::Pod(Watched::Applied((OurPod::Placeholder(pod), facts))) => {
                self.records.placeholder_applied(&pod.key, *facts, self.now());
                self.handle(Event::PlaceholderApplied(pod));
            }
            WatchEvent::Pod(Watched::Deleted(PodId::Placeholder(key, name))) => {
                self.records.placeholder_deleted(&key, &name, self.now());
                self.handle(Event::PlaceholderDeleted { key: &key, name: &name });
            }
            WatchEvent::Volume(Watched::Applied(volume)) => {
                self.handle(Event::VolumeApplied(volume))
            }
            WatchEvent::Volume(Watched::Deleted((key, name))) => {
                self.handle(Event::VolumeDeleted { key: &key, name: &name })
            }
            WatchEvent::Snapshot(Watched::Applied(it)) => self.handle(Event::SnapshotApplied(it)),
            WatchEvent::Snapshot(Watched::Deleted((key, name))) => {
                self.handle(Event::SnapshotDeleted { key: &key, name: &name })
            }
            WatchEvent::Secret(Watched::Applied(name) | Watched::Deleted(name)) => {
                self.check_again(|connection| connection.names_secret(&name));
            }
            WatchEvent::ConfigMap(Watched::Applied(name) | Watched::Deleted(name)) => {
                self.check_again(|connection| connection.names_config_map(&name));
            }
            WatchEvent::Budget(Watched::Applied((key, owner))) => {
                self.handle(Event::BudgetChanged { key: &key, intact_owner: owner.as_deref() });
                self.leftovers.budget_seen(&self.context, key);
            }
            WatchEvent::Budget(Watched::Deleted(key)) => {
                self.handle(Event::BudgetChanged { key: &key, intact_owner: None });
                self.leftovers.budget_gone(&key);
            }
            WatchEvent::Budget(Watched::Listed)
            | WatchEvent::Volume(Watched::Listed)
            | WatchEvent::Snapshot(Watched::Listed) => {}
        }
    }

    fn apply_set(&mut self, object: &ScaleSet, faults: &[String]) {
        // Most changes to a set are our own writes to its status.
        if self.statuses.is_current(object) {
            return self.statuses.observe(object);
        }
        let (team, seal) = (&self.context.team, &self.install.seal);
        let view = SetView::within(team, object, faults).map(|mut view| {
            let sealed = view.connection.as_ref().map(|it| seal.record(&team.name, it));
            view.set.connection = sealed.unwrap_or_default();
            if self.context.settings.measures_peaks {
                view.measure_peaks();
            }
            view
        });
        // A drain acts as if the sets were gone. They only vouch for what their claims record.
        if self.install.mode == Mode::Serve {
            self.statuses.put(object, view.as_ref().ok().map(|view| view.set.route.key.clone()));
            match &view {
                Ok(view) => self.handle(Event::SetApplied(view.set.clone())),
                Err(_) => self.handle(Event::SetDeleted { name: &object.name_any() }),
            }
        }
        self.sets.insert(object.name_any(), view);
        self.prepare_spares_of(object);
    }

    fn check_again(&mut self, is_affected: impl Fn(&Connection) -> bool) {
        for view in self.sets.values().flatten() {
            let is_held = self.planner.holder(&view.set.route.key) == Some(&view.set.route.name);
            if is_held && view.connection.as_ref().is_some_and(&is_affected) {
                self.planner.handle(Event::ReferenceChanged(&view.set.route.key), self.clock.now());
            }
        }
    }
}
