//! Keeps every set's status and metrics current, with at most one write a second for each.

mod compose;
mod idle;
mod listening;
pub mod publish;
mod spares;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use futures::{FutureExt, future::BoxFuture};
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::{api::core::v1::ObjectReference, apimachinery::pkg::apis::meta::v1::Condition};
use kube::{Resource, ResourceExt, runtime::events::EventType};
use startline_cluster::{ScaleSet, ScaleSetStatus, pod::Caveat};
use startline_model::{CallError, Problem, Reason, SetKey, budget::Pace, calls::ApiCall};
use startline_observe::SetView;
use startline_planner::{Now, Planner, Records};

use crate::context::Context;
use compose::Findings;
pub use compose::crds_outdated;
use idle::IdleTotals;
pub use publish::Note;

const BETWEEN_WRITES: SignedDuration = SignedDuration::from_secs(1);
const MAX_BACKOFF: SignedDuration = SignedDuration::from_secs(30);
/// How many warning Events one set may get in a period. The log and the metrics have every failure.
const WARNINGS: (usize, SignedDuration) = (10, SignedDuration::from_mins(1));

pub struct StatusWriter {
    context: Arc<Context>,
    entries: BTreeMap<String, Entry>,
    by_key: BTreeMap<SetKey, BTreeSet<String>>,
    /// The sets whose status may be out of date, by when they may be looked at.
    stale: BTreeSet<(Timestamp, String)>,
    crds: Option<Problem>,
    left_behind: Option<Problem>,
    /// Of the Events on objects other than sets.
    other_warnings: Pace,
}

#[derive(Default)]
struct Entry {
    reference: ObjectReference,
    generation: Option<i64>,
    key: Option<SetKey>,
    /// What we last wrote, or found at first.
    status: ScaleSetStatus,
    /// What the watch has shown since the last review, which someone else may have written.
    watched: Option<ScaleSetStatus>,
    /// Where GitHub redirects its calls. What its status said stands until a call has been made.
    moved_to: Option<String>,
    /// What its runner group admits. What its status said stands until that has been read.
    group_repositories: Option<Vec<String>>,
    idle: IdleTotals,
    not_before: Timestamp,
    writing: bool,
    /// Writes that failed in a row.
    failures: u32,
    warnings: Pace,
}

pub struct Written {
    set: ObjectReference,
    status: Result<ScaleSetStatus, CallError>,
}

impl StatusWriter {
    pub fn new(context: Arc<Context>) -> Self {
        let (entries, by_key, stale, other_warnings) = Default::default();
        Self { context, entries, by_key, stale, crds: None, left_behind: None, other_warnings }
    }

    pub fn is_current(&self, set: &ScaleSet) -> bool {
        let entry = self.entries.get(&set.name_any());
        entry.is_some_and(|entry| entry.generation == set.metadata.generation)
    }

    /// Takes in a set whose spec has not changed.
    pub fn observe(&mut self, set: &ScaleSet) {
        let Some(entry) = self.entries.get_mut(&set.name_any()) else { return };
        let status = set.status.clone().unwrap_or_default();
        let is_news = status != entry.status;
        entry.watched = Some(status);
        if is_news {
            self.touch(set.name_any());
        }
    }

    pub fn put(&mut self, set: &ScaleSet, key: Option<SetKey>) {
        let name = set.name_any();
        self.unlist(&name);
        let entry = self.entries.entry(name.clone()).or_insert_with(|| {
            let status = set.status.clone().filter(compose::can_be_written).unwrap_or_default();
            let idle = IdleTotals::new(status.idle_time.clone());
            Entry { reference: set.object_ref(&()), status, idle, ..Entry::default() }
        });
        let has_same_key = entry.status.key == key.as_ref().map(ToString::to_string);
        entry.moved_to = entry.status.moved_to.clone().filter(|_| has_same_key);
        let is_limited = has_same_key && !self.context.team.runner_groups.is_empty();
        if entry.key != key {
            entry.group_repositories =
                entry.status.group_repositories.clone().filter(|_| is_limited);
        }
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
            self.crds = problem;
            self.touch_all();
        }
    }

    pub fn runners_left_behind(&mut self, problem: Option<Problem>) {
        if problem != self.left_behind {
            self.left_behind = problem;
            self.touch_all();
        }
    }

    /// The set is reviewed anyway after the call that told this.
    pub fn scope_moved(&mut self, set: &str, to: Option<String>) {
        if let Some(entry) = self.entries.get_mut(set) {
            entry.moved_to = to;
        }
    }

    /// The message session that the set's status names, which may be an earlier leader's.
    pub fn last_session(&self, set: &str) -> Option<String> {
        self.entries.get(set)?.status.github_scale_set.as_ref()?.session.clone()
    }

    pub fn group_admits(&mut self, key: &SetKey, repositories: &[String]) {
        for name in self.by_key.get(key).into_iter().flatten() {
            let Some(entry) = self.entries.get_mut(name) else { continue };
            entry.group_repositories = Some(repositories.into());
        }
        self.touch_key(key);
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
        (planner, records): (&Planner, &mut Records),
        sets: &BTreeMap<String, Result<SetView, Problem>>,
        now: Now,
    ) -> Vec<BoxFuture<'static, Written>> {
        let mut writes = Vec::new();
        while self.next_wake().is_some_and(|time| time <= now.steady) {
            let Some((_, name)) = self.stale.pop_first() else { break };
            let Some(view) = sets.get(&name) else { continue };
            writes.extend(self.review(&name, view, (planner, records), now));
        }
        writes
    }

    /// Returns the Events that the write deserves.
    pub fn written(&mut self, Written { set, status }: Written, now: Timestamp) -> Vec<Note> {
        let name = set.name.clone().unwrap_or_default();
        let entry = self.entries.get_mut(&name).filter(|entry| entry.reference.uid == set.uid);
        let Some(entry) = entry else { return Vec::new() };
        entry.failures = if status.is_ok() { 0 } else { entry.failures + 1 };
        let pause = BETWEEN_WRITES * (1 << entry.failures.saturating_sub(1).min(5));
        (entry.writing, entry.not_before) = (false, now + pause.min(MAX_BACKOFF));
        let notes = match status {
            Ok(after) => {
                let before = std::mem::replace(&mut entry.status, after);
                compose::changes(&before, &entry.status)
                    .into_iter()
                    .map(|it| note(&set, it))
                    .collect()
            }
            // The set cannot show this in its status.
            Err(error) if entry.failures == 1 => {
                let Problem { reason, message } = ApiCall::WriteStatus.problem(&error);
                Vec::from_iter(self.warn(&name, reason.as_str(), &message, now))
            }
            Err(_) => Vec::new(),
        };
        self.touch(name);
        notes
    }

    /// A warning Event on a set, unless it has had too many lately.
    pub fn warn(&mut self, set: &str, reason: &str, message: &str, now: Timestamp) -> Option<Note> {
        let entry = self.entries.get_mut(set)?;
        warning(&mut entry.warnings, entry.reference.clone(), reason, message, now)
    }

    /// The same on any other object.
    pub fn warn_about(
        &mut self,
        object: ObjectReference,
        reason: &str,
        message: &str,
        now: Timestamp,
    ) -> Option<Note> {
        warning(&mut self.other_warnings, object, reason, message, now)
    }

    fn review(
        &mut self,
        name: &str,
        view: &Result<SetView, Problem>,
        (planner, records): (&Planner, &mut Records),
        now: Now,
    ) -> Option<BoxFuture<'static, Written>> {
        let entry = self.entries.get_mut(name).filter(|entry| !entry.writing)?;
        let report = planner.report(name).filter(|report| report.settled);
        let recipe = view.as_ref().ok().and_then(|view| view.recipe.as_ref());
        let findings = Findings {
            generation: entry.generation,
            report: match view {
                Ok(_) => Ok(report.as_ref()?),
                Err(problem) => Err(problem),
            },
            breach: recipe
                .and_then(|recipe| recipe.breach(&self.context.team, &self.context.teams.borrow())),
            has_listener: view.as_ref().is_ok_and(|view| view.has_listener),
            has_sizes: view.as_ref().is_ok_and(|view| view.set.route.sizes.is_some()),
            spares: planner.spare_report(name).unwrap_or_default(),
            has_budget: self.context.settings.has_disruption_budgets,
            group_repositories: entry.group_repositories.as_deref(),
            ignored: recipe.and_then(|recipe| {
                recipe.blueprint.caveats().iter().find_map(|caveat| match caveat {
                    Caveat::Ignored(message) => Some(message.as_str()),
                    Caveat::Exposed(_) => None,
                })
            }),
            misconfiguration: view.as_ref().ok().and_then(|view| view.misconfiguration.as_ref()),
            moved_to: entry.moved_to.as_deref(),
            left_behind: self.left_behind.as_ref(),
            crds: self.crds.as_ref(),
        };
        let mut after = compose::status(&findings, &entry.status, now.wall);
        if let Some(key) = entry.key.as_ref().filter(|key| planner.holder(key) == Some(name)) {
            if entry.idle.take_due(now) || after != entry.status {
                after.idle_time = entry.idle.update(records, key, now);
            }
            self.stale.extend(entry.idle.arrange_look(now).map(|time| (time, name.to_owned())));
        }
        let problems: Vec<Reason> =
            after.conditions.iter().filter_map(|c| Some(after.problem(&c.type_)?.reason)).collect();
        self.context.metrics.report(name, report.as_ref(), &problems);
        let stored = entry.watched.take().unwrap_or_else(|| entry.status.clone());
        if after == entry.status && after == stored && entry.failures == 0 {
            return None;
        }
        entry.writing = true;
        let (context, set) = (self.context.clone(), entry.reference.clone());
        let write = async move {
            let status = publish::status(&context, &set, &stored, &after).await.map(|()| after);
            Written { set, status }
        };
        Some(write.boxed())
    }

    fn touch(&mut self, name: String) {
        // A write in flight ends with another look.
        if let Some(entry) = self.entries.get(&name).filter(|entry| !entry.writing) {
            self.stale.insert((entry.not_before, name));
        }
    }

    pub fn touch_all(&mut self) {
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

fn warning(
    pace: &mut Pace,
    object: ObjectReference,
    reason: &str,
    message: &str,
    now: Timestamp,
) -> Option<Note> {
    let (most, per) = WARNINGS;
    pace.allows(most, per, now).ok()?;
    pace.end(true, now);
    Some(Note { object, type_: EventType::Warning, reason: reason.into(), message: message.into() })
}

fn note(set: &ObjectReference, change: &Condition) -> Note {
    let (reason, message) = (change.reason.clone(), change.message.clone());
    tracing::info!(
        namespace = set.namespace,
        set = set.name,
        condition = change.type_,
        reason,
        "{message}"
    );
    let type_ = if change.status == "False" { EventType::Warning } else { EventType::Normal };
    Note { object: set.clone(), type_, reason, message }
}
