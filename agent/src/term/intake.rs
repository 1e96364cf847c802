//! Passing what the watches show on to the planner.

use jiff::Timestamp;
use kube::ResourceExt;
use startline_cluster::ScaleSet;
use startline_observe::{SetView, connection::Connection};

use super::{Term, feed::News};
use crate::{Mode, watch::Seen};

impl Term {
    pub(super) fn hear(&mut self, news: News) {
        let (kind, now) = (std::mem::discriminant(&news), Timestamp::now());
        match news {
            News::Set(Seen::Listed)
            | News::Target(Seen::Listed)
            | News::Claim(Seen::Listed)
            | News::Pod(Seen::Listed)
            | News::Secret(Seen::Listed)
            | News::ConfigMap(Seen::Listed) => _ = self.listed.insert(kind),
            News::Set(_) if self.mode == Mode::Drain => {}
            News::Set(Seen::Put(object)) => self.put_set(&object),
            News::Set(Seen::Gone(name)) => {
                self.sets.remove(&name);
                self.board.forget(&name);
                self.planner.forget_set(&name);
            }
            News::Target(Seen::Put(stored)) => {
                let metrics = self.listed.contains(&kind).then_some(&self.context.metrics);
                self.meter.see(&stored, &self.planner, metrics);
                self.planner.put_target(&stored.target, stored.version, now);
            }
            News::Target(Seen::Gone(job)) => {
                self.meter.forget(&job);
                self.planner.forget_target(&job);
            }
            News::Claim(Seen::Put(claim)) => self.planner.put_claim(claim),
            News::Claim(Seen::Gone((key, uid))) => self.planner.forget_claim(&key, &uid),
            News::Pod(Seen::Put(pod)) => self.planner.put_pod(pod, now),
            News::Pod(Seen::Gone((key, name))) => self.planner.forget_pod(&key, &name),
            News::Secret(Seen::Put(name) | Seen::Gone(name)) => {
                self.check_again(|connection| connection.names_secret(&name));
            }
            News::ConfigMap(Seen::Put(name) | Seen::Gone(name)) => {
                self.check_again(|connection| connection.names_config_map(&name));
            }
            News::Crds(missing) => self.board.crds_lack(&missing),
        }
    }

    fn put_set(&mut self, object: &ScaleSet) {
        // Most changes to a set are our own writes to its status.
        if self.board.is_current(object) {
            return;
        }
        let view = SetView::new(object);
        self.board.put(object, view.as_ref().ok().map(|view| view.set.route.key.clone()));
        match &view {
            Ok(view) => self.planner.put_set(view.set.clone()),
            Err(_) => self.planner.forget_set(&object.name_any()),
        }
        self.sets.insert(object.name_any(), view);
    }

    fn check_again(&mut self, is_affected: impl Fn(&Connection) -> bool) {
        for view in self.sets.values().flatten() {
            let is_held = self.planner.holder(&view.set.route.key) == Some(&view.set.route.name);
            if is_held && view.connection.as_ref().is_some_and(&is_affected) {
                self.planner.inputs_changed(&view.set.route.key);
            }
        }
    }
}
