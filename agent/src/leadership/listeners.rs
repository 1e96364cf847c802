//! Keeps a listener running for each set that the planner wants one for, and passes their news on.

use std::collections::HashMap;

use startline_model::{Reason, SetKey, calls::ApiCall};
use startline_planner::{Event, ListenerNews};
use tokio::sync::{mpsc, watch};
use tracing::Instrument;

use super::Leadership;
use crate::listener::{Heard, Listener, Orders};

/// Dropping it ends the listeners, each of which then closes its session.
pub struct Listeners {
    running: HashMap<SetKey, (u64, watch::Sender<Orders>)>,
    started: u64,
    news: mpsc::UnboundedSender<Heard>,
}

impl Listeners {
    pub fn new(news: mpsc::UnboundedSender<Heard>) -> Self {
        Self { running: HashMap::new(), started: 0, news }
    }

    pub fn is_empty(&self) -> bool {
        self.running.is_empty()
    }
}

impl Leadership {
    pub(super) fn keep_listener(&mut self, key: &SetKey) {
        let orders = self.orders(key);
        let before = self.listeners.running.get(key).map(|(_, sender)| sender);
        if let Some((sender, orders)) = before.zip(orders.clone())
            && sender.borrow().listen.scale_set == orders.listen.scale_set
        {
            sender.send_if_modified(|old| std::mem::replace(old, orders).listen != old.listen);
            return;
        }
        if self.listeners.running.remove(key).is_some() {
            self.leftovers.look_now();
        }
        let (Some(orders), Some(set)) = (orders, self.planner.holder(key)) else { return };
        let (sender, orders) = watch::channel(orders);
        self.listeners.started += 1;
        let listener = Listener::new(
            (self.context.clone(), self.install.key_leases.clone()),
            orders,
            (key.clone(), self.listeners.started, self.listeners.news.clone()),
            self.statuses.last_session(set),
        );
        let span = tracing::info_span!("listener", set);
        self.context.listeners.spawn(listener.run().instrument(span));
        self.listeners.running.insert(key.clone(), (self.listeners.started, sender));
    }

    /// Whether one of the sets asks for the scale set with this identity.
    pub(super) fn names_scale_set(&self, identity: &SetKey) -> bool {
        let policies = self.sets.values().flatten().flat_map(|view| &view.set.policy);
        policies.flat_map(|it| &it.github_scale_set).any(|it| it.identity == *identity)
    }

    fn orders(&self, key: &SetKey) -> Option<Orders> {
        Some(Orders {
            listen: self.planner.listen(key)?.clone(),
            access: self.access.get(key)?.clone(),
            recipe: self.recipe(self.planner.holder(key)?).ok()?,
        })
    }

    pub(super) fn handle_heard(&mut self, Heard { key, serial, news }: Heard) {
        let is_current = self.listeners.running.get(&key).is_some_and(|(own, _)| *own == serial);
        let Some(set) = self.planner.holder(&key).filter(|_| is_current) else { return };
        match news {
            Ok(news) => {
                if let ListenerNews::Polled { jobs, .. } = &news {
                    self.job_metrics.hear(set, jobs, &self.context);
                    self.records.hear(jobs);
                }
                self.handle(Event::Listener { key: &key, news });
            }
            Err(fault) => {
                let message = format!("{fault}; if jobs wait, check GitHub's status and any proxy");
                tracing::warn!(namespace = self.context.namespace(), set, "{message}");
                self.context.metrics.call_failed(ApiCall::Listen);
                let note = self.statuses.warn(
                    set,
                    Reason::MessageUnreadable.as_str(),
                    &message,
                    self.clock.now(),
                );
                self.record_events(note);
            }
        }
    }
}
