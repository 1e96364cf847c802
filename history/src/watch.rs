//! Follows one namespace's ScaleSets and ScaleTargets, and tells the writer what to keep.

use std::{convert::Infallible, pin::pin, sync::Arc, time::Duration};

use anyhow::Context;
use futures::{Stream, StreamExt};
use jiff::Timestamp;
use kube::{
    Api, Client, Config, Resource, ResourceExt,
    runtime::watcher::{self, Event},
};
use serde::de::DeserializeOwned;
use startline_cluster::{Decoded, ScaleSet, ScaleTarget, client};
use startline_model::Target;
use startline_report::JobRow;
use tokio::{
    sync::mpsc::Sender,
    time::{Instant, MissedTickBehavior, interval, sleep, timeout},
};

use crate::{
    History,
    batch::{IdleTotal, News},
    spans::{HOUR, floor},
};

/// The API server ends each watch after this long, so a longer silence is a dead connection.
const WATCH_SECONDS: u32 = 60;
const PAGE: u32 = 200;
const HEARTBEAT: Duration = Duration::from_secs(2);
const MAX_BACKOFF: Duration = Duration::from_secs(15);
/// After waiting for the writer for this long, the watch is far behind, and a list is surer.
const MAX_STALL: Duration = Duration::from_secs(10);

pub async fn client() -> anyhow::Result<Client> {
    let mut config =
        Config::infer().await.context("found no cluster; run it in a pod, or set KUBECONFIG")?;
    config.read_timeout = Some(Duration::from_secs(WATCH_SECONDS.into()) + client::CALL_TIMEOUT);
    client::new(config).context("cannot set up the Kubernetes client")
}

/// Every failure leads to a new list, from which on the namespace counts as covered again.
pub async fn follow(history: Arc<History>, client: Client, namespace: String, news: Sender<News>) {
    let (watch, mut backoff) = (Watch { history, client, namespace, news }, Duration::ZERO);
    loop {
        let began = Instant::now();
        let Err(interruption) = watch.list_and_follow().await;
        if let Interruption::Failed(cause) = interruption {
            let namespace = &watch.namespace;
            let problem = format!(
                "The history cannot watch namespace {namespace}: {cause}. Check the API server, and that the chart has given it its Role there."
            );
            tracing::warn!(namespace, "{problem}");
            watch.history.live.lock().namespace(namespace).problem = Some(problem);
        }
        let is_first = began.elapsed() > 2 * MAX_BACKOFF;
        backoff = if is_first {
            Duration::ZERO
        } else {
            (2 * backoff + Duration::from_millis(250)).min(MAX_BACKOFF)
        };
        sleep(backoff).await;
    }
}

enum Interruption {
    Failed(String),
    /// Nothing is wrong with the cluster, but events may have been missed.
    Behind,
}

struct Watch {
    history: Arc<History>,
    client: Client,
    namespace: String,
    news: Sender<News>,
}

/// An object, and whether it is deleted. `None` ends the list.
type Seen<K> = Result<Option<(K, bool)>, Interruption>;

impl Watch {
    async fn list_and_follow(&self) -> Result<Infallible, Interruption> {
        let (mut sets, mut targets) =
            (pin!(self.events::<ScaleSet>()), pin!(self.events::<ScaleTarget>()));
        // A job's set is found among the sets, so they come first.
        let mut listed = Vec::new();
        while let Some((set, _)) = listing(&mut sets).await? {
            listed.push(set);
        }
        self.history.live.lock().namespace(&self.namespace).clear();
        for set in listed {
            self.take_set(&set, false, true).await?;
        }
        // The agent keeps a completed target for this long, so the list has all since then.
        let since = (Timestamp::now() - self.history.settings.keep_completed).as_second();
        while let Some((target, _)) = listing(&mut targets).await? {
            self.take_target(target, false).await?;
        }
        self.history.live.lock().namespace(&self.namespace).problem = None;
        tracing::info!(namespace = self.namespace, "watching");

        let mut heartbeat = interval(HEARTBEAT);
        heartbeat.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let mut last_beat = Timestamp::now();
        loop {
            tokio::select! {
                Some(seen) = sets.next() => {
                    let (set, is_deleted) = seen?.ok_or(Interruption::Behind)?;
                    self.take_set(&set, is_deleted, false).await?;
                }
                Some(seen) = targets.next() => {
                    let (target, is_deleted) = seen?.ok_or(Interruption::Behind)?;
                    self.take_target(target, is_deleted).await?;
                }
                _ = heartbeat.tick() => {
                    let now = Timestamp::now();
                    // The process or its node was paused, and what waits in the sockets may be stale.
                    if now.duration_since(std::mem::replace(&mut last_beat, now)).unsigned_abs() > MAX_STALL {
                        return Err(Interruption::Behind);
                    }
                    self.send_levels().await?;
                    self.send(News::Covered(self.namespace.clone(), since..now.as_second())).await?;
                }
            }
        }
    }

    fn events<K>(&self) -> impl Stream<Item = Seen<K>> + use<K>
    where
        K: Resource<DynamicType = (), Scope = kube::core::NamespaceResourceScope>,
        K: Clone + DeserializeOwned + std::fmt::Debug + Send + 'static,
    {
        let api = Api::<Decoded<K>>::namespaced(self.client.clone(), &self.namespace);
        let config = watcher::Config::default().timeout(WATCH_SECONDS).page_size(PAGE);
        watcher::watcher(api, config).filter_map(|event| {
            // The agent names an object that cannot be read.
            std::future::ready(match event {
                Ok(Event::Init) => None,
                Ok(Event::InitDone) => Some(Ok(None)),
                Ok(Event::InitApply(it) | Event::Apply(it)) => {
                    it.object.ok().map(|it| Ok(Some((it, false))))
                }
                Ok(Event::Delete(it)) => it.object.ok().map(|it| Ok(Some((it, true)))),
                Err(watcher::Error::WatchError(status)) if status.code == 410 => {
                    Some(Err(Interruption::Behind))
                }
                Err(error) => Some(Err(Interruption::Failed(cause(error)))),
            })
        })
    }

    async fn take_set(
        &self,
        set: &ScaleSet,
        is_deleted: bool,
        is_listed: bool,
    ) -> Result<(), Interruption> {
        if is_deleted {
            self.history.live.lock().namespace(&self.namespace).remove_set(&set.name_any());
            return Ok(());
        }
        self.history.live.lock().namespace(&self.namespace).put_set(set);
        let totals = set.status.as_ref().and_then(|it| it.idle_time.clone()).unwrap_or_default();
        // A set without totals starts from nothing.
        let until = totals.until.clone().or(set.creation_timestamp());
        let until = until.map_or(0, |time| time.0.min(Timestamp::now()).as_second());
        let (namespace, held) = (self.namespace.clone(), totals.held());
        let total = IdleTotal { namespace, set: set.name_any(), until, held, is_listed };
        self.send(News::Idle(set.uid().unwrap_or_default(), total)).await?;
        if is_listed { Ok(()) } else { self.send_levels().await }
    }

    async fn take_target(&self, object: ScaleTarget, is_deleted: bool) -> Result<(), Interruption> {
        let (target, now, settings) =
            (Target::from(object), Timestamp::now(), &self.history.settings);
        let mut row = JobRow::new(&target, &self.namespace, is_deleted, now);
        {
            let mut live = self.history.live.lock();
            let namespace = live.namespace(&self.namespace);
            namespace.put_target(&target, is_deleted);
            if let Some((row, job)) =
                row.as_mut().filter(|it| it.scale_set.is_empty()).zip(target.record.job())
            {
                row.scale_set = namespace.set_of(row, job).unwrap_or_default().into();
            }
        }
        let Some(row) = row.filter(|it| it.ended_at.as_second() >= settings.oldest(now)) else {
            return Ok(());
        };
        self.send(News::Job(JobRow { cluster: settings.cluster.clone(), ..row }.into())).await
    }

    async fn send_levels(&self) -> Result<(), Interruption> {
        let hour = floor(Timestamp::now().as_second(), HOUR);
        let highs = self.history.live.lock().new_highs(&self.namespace, hour);
        for (place, level) in highs {
            self.send(News::Level(place, level)).await?;
        }
        Ok(())
    }

    /// Waits while the writer has all that it may hold. Only this process waits then.
    async fn send(&self, news: News) -> Result<(), Interruption> {
        let began = Instant::now();
        let is_sent = self.news.send(news).await.is_ok();
        if is_sent && began.elapsed() < MAX_STALL { Ok(()) } else { Err(Interruption::Behind) }
    }
}

async fn listing<K>(events: &mut (impl Stream<Item = Seen<K>> + Unpin)) -> Seen<K> {
    let silence =
        || Err(Interruption::Failed(client::describe(&client::no_answer(client::CALL_TIMEOUT))));
    timeout(client::CALL_TIMEOUT, events.next()).await.ok().flatten().unwrap_or_else(silence)
}

fn cause(error: watcher::Error) -> String {
    match error {
        watcher::Error::InitialListFailed(cause)
        | watcher::Error::WatchStartFailed(cause)
        | watcher::Error::WatchFailed(cause) => client::describe(&cause),
        other => other.to_string(),
    }
}
