//! Keeps every set's status and metrics current, with at most one write a second for each.

mod compose;
mod publish;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use futures::{FutureExt, future::BoxFuture};
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::core::v1::ObjectReference;
use kube::{Resource, ResourceExt, runtime::events::EventType};
use startline_cluster::{ScaleSet, ScaleSetStatus, pod::Caveat};
use startline_model::{Problem, Reason, SetKey, budget::Pace};
use startline_observe::SetView;
use startline_planner::Planner;

use crate::context::Context;
use compose::Findings;

const BETWEEN_WRITES: SignedDuration = SignedDuration::from_secs(1);
/// How many warning Events one set may get in a period. The log and the metrics have every failure.
const WARNINGS: (usize, SignedDuration) = (10, SignedDuration::from_mins(1));

pub struct StatusWriter {
    context: Arc<Context>,
    entries: BTreeMap<String, Entry>,
    by_key: BTreeMap<SetKey, BTreeSet<String>>,
    /// The sets whose status may be out of date, by when they may be looked at.
    stale: BTreeSet<(Timestamp, String)>,
    crds: Option<Problem>,
}

#[derive(Default)]
struct Entry {
    reference: ObjectReference,
    generation: Option<i64>,
    key: Option<SetKey>,
    /// What the API server has.
    status: ScaleSetStatus,
    not_before: Timestamp,
    writing: bool,
    warnings: Pace,
}

pub struct Written {
    set: ObjectReference,
    /// `None` if the write failed.
    status: Option<ScaleSetStatus>,
}

impl StatusWriter {
    pub fn new(context: Arc<Context>) -> Self {
        let (entries, by_key, stale) = Default::default();
        Self { context, entries, by_key, stale, crds: None }
    }

    pub fn is_current(&self, set: &ScaleSet) -> bool {
        let entry = self.entries.get(&set.name_any());
        entry.is_some_and(|entry| entry.generation == set.metadata.generation)
    }

    pub fn put(&mut self, set: &ScaleSet, key: Option<SetKey>) {
        let name = set.name_any();
        self.unlist(&name);
        let entry = self.entries.entry(name.clone()).or_insert_with(|| Entry {
            reference: set.object_ref(&()),
            status: set.status.clone().unwrap_or_default(),
            ..Entry::default()
        });
        (entry.generation, entry.key) = (set.metadata.generation, key.clone());
        if let Some(key) = key {
            self.by_key.entry(key).or_default().insert(name);
        }
        // One set's status can name another, as a duplicate or as its overflow.
        self.touch_all();
    }

    pub fn forget(&mut self, name: &str) {
        self.unlist(name);
        self.entries.remove(name);
        self.context.metrics.forget(name);
        self.touch_all();
    }

    pub fn crds_lack(&mut self, fields: &[String]) {
        let problem = compose::crds_outdated(fields);
        if problem != self.crds {
            if let Some(Problem { reason, message }) = &problem {
                tracing::error!(%reason, "{message}");
            }
            self.crds = problem;
            self.touch_all();
        }
    }

    pub fn touch_key(&mut self, key: &SetKey) {
        for name in self.by_key.get(key).cloned().unwrap_or_default() {
            self.touch(name);
        }
    }

    pub fn next_wake(&self) -> Option<Timestamp> {
        self.stale.first().map(|(time, _)| *time)
    }

    /// The writes that are due. Each must come back to [`StatusWriter::written`].
    pub fn take_writes(
        &mut self,
        planner: &Planner,
        sets: &BTreeMap<String, Result<SetView, Problem>>,
        now: Timestamp,
    ) -> Vec<BoxFuture<'static, Written>> {
        let mut writes = Vec::new();
        while self.next_wake().is_some_and(|time| time <= now) {
            let Some((_, name)) = self.stale.pop_first() else { break };
            writes.extend(sets.get(&name).and_then(|view| self.review(&name, view, planner, now)));
        }
        writes
    }

    pub fn written(&mut self, Written { set, status }: Written, now: Timestamp) {
        let name = set.name.unwrap_or_default();
        if let Some(entry) =
            self.entries.get_mut(&name).filter(|entry| entry.reference.uid == set.uid)
        {
            if let Some(status) = status {
                entry.status = status;
            }
            (entry.writing, entry.not_before) = (false, now + BETWEEN_WRITES);
            self.touch(name);
        }
    }

    /// The call that records a warning on a set, unless it has had too many lately.
    pub fn warn(
        &mut self,
        set: &str,
        reason: &'static str,
        message: &str,
        now: Timestamp,
    ) -> Option<BoxFuture<'static, ()>> {
        let (entry, (most, per)) = (self.entries.get_mut(set)?, WARNINGS);
        entry.warnings.allows(most, per, now).ok()?;
        entry.warnings.end(true, now);
        let (context, set, message) =
            (self.context.clone(), entry.reference.clone(), message.to_owned());
        Some(async move { publish::event(&context, &set, EventType::Warning, reason, &message).await }.boxed())
    }

    fn review(
        &mut self,
        name: &str,
        view: &Result<SetView, Problem>,
        planner: &Planner,
        now: Timestamp,
    ) -> Option<BoxFuture<'static, Written>> {
        let entry = self.entries.get_mut(name).filter(|entry| !entry.writing)?;
        let report = planner.report(name).filter(|report| report.settled);
        let recipe = view.as_ref().ok().and_then(|view| view.recipe.as_ref());
        let shares_namespace = self.context.settings.runner_namespace == self.context.namespace();
        let findings = Findings {
            generation: entry.generation,
            report: match view {
                Ok(_) => Ok(report.as_ref()?),
                Err(problem) => Err(problem),
            },
            exposed: shares_namespace
                && recipe.is_some_and(|recipe| recipe.blueprint.reads_secrets()),
            ignored: recipe.and_then(|recipe| {
                recipe.blueprint.caveats().iter().find_map(|caveat| match caveat {
                    Caveat::Ignored(message) => Some(message.as_str()),
                    Caveat::Exposed(_) => None,
                })
            }),
            crds: self.crds.as_ref(),
        };
        let after = compose::status(&findings, &entry.status, now);
        let problems: Vec<Reason> =
            after.conditions.iter().filter_map(|c| Some(after.problem(&c.type_)?.reason)).collect();
        self.context.metrics.report(name, report.as_ref(), &problems);
        if after == entry.status {
            return None;
        }
        entry.writing = true;
        let (set, before) = (entry.reference.clone(), entry.status.clone());
        Some(write(self.context.clone(), set, before, after).boxed())
    }

    fn touch(&mut self, name: String) {
        // A write in flight ends with another look.
        if let Some(entry) = self.entries.get(&name).filter(|entry| !entry.writing) {
            self.stale.insert((entry.not_before, name));
        }
    }

    fn touch_all(&mut self) {
        for name in Vec::from_iter(self.entries.keys().cloned()) {
            self.touch(name);
        }
    }

    fn unlist(&mut self, name: &str) {
        self.by_key.retain(|_, names| {
            names.remove(name);
            !names.is_empty()
        });
    }
}

async fn write(
    context: Arc<Context>,
    set: ObjectReference,
    before: ScaleSetStatus,
    after: ScaleSetStatus,
) -> Written {
    if !publish::status(&context, &set, &before, &after).await {
        return Written { set, status: None };
    }
    for change in compose::changes(&before, &after) {
        let reason = &change.reason;
        let type_ = if change.status == "False" { EventType::Warning } else { EventType::Normal };
        tracing::info!(set = set.name, condition = change.type_, reason, "{}", change.message);
        publish::event(&context, &set, type_, reason, &change.message).await;
    }
    Written { set, status: Some(after) }
}
