//! What `explain` prints: the verdict, the job, and what happened to it when.

use jiff::{Timestamp, tz::TimeZone};
use serde::Serialize;
use startline_model::{Job, Record, Sighting, Stage, Stored};

use super::{ended::Ended, verdict::Verdict};
use crate::{
    objects::Unreadable,
    terminal::{BOLD, DIM, GOOD, Page, WARNING, age, plain, span},
    view::{Problem, Unseen, View, Warning},
};

#[derive(Serialize)]
pub struct Explanation {
    #[serde(flatten)]
    pub verdict: Verdict,
    pub namespace: String,
    pub id: Option<u64>,
    pub job: Option<Job>,
    pub timeline: Vec<TimelineEntry>,
    /// Once its pod has ended.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ended: Option<Box<Ended>>,
    /// The conditions of the job's set that are not true, and do not hold it.
    warnings: Vec<Warning>,
    /// What the answer could not take into account.
    unreadable: Vec<Unreadable>,
    pub unseen: Vec<Unseen>,
}

#[derive(Serialize)]
pub struct TimelineEntry {
    at: Timestamp,
    stage: Stage,
    what: String,
    /// When the cluster heard of it. `None` if only GitHub knows.
    stored: Option<Timestamp>,
}

pub fn timeline(record: &Record, stored: Option<&Stored>) -> Vec<TimelineEntry> {
    let moment = |stage| {
        let Sighting { at, runner, conclusion, .. } = record.sighting(stage)?;
        let what = match (stage, runner, conclusion) {
            (Stage::Gated, ..) => "held for approval".into(),
            (Stage::Queued, ..) => "queued".into(),
            (Stage::Started, ..) if record.assigned.is_some() => return None,
            (Stage::Completed, _, Some(conclusion)) => format!("ended: {conclusion}"),
            (Stage::Completed, ..) => "ended".into(),
            (_, Some(runner), _) => format!("started on {runner}"),
            (_, None, _) => "started".into(),
        };
        let stored = stored.and_then(|stored| stored.stages.get(&stage).copied());
        // A gated job's `queued` carries the time of its creation, not of its approval.
        let at =
            at.filter(|_| stage != Stage::Queued || record.gated.is_none() || stored.is_none());
        Some(TimelineEntry { at: at.or(stored)?, stage, what, stored })
    };
    Stage::ALL.into_iter().filter_map(moment).collect()
}

impl Explanation {
    pub fn new(view: &View, verdict: Verdict, id: Option<u64>, job: Option<Job>) -> Self {
        let set = verdict.set.as_ref().and_then(|name| view.set(name));
        let warnings = set.map(|set| set.warnings.clone()).unwrap_or_default();
        let (namespace, unreadable) = (view.namespace.clone(), view.unreadable.clone());
        let (timeline, unseen) = (Vec::new(), Vec::new());
        Self { verdict, namespace, id, job, timeline, ended: None, warnings, unreadable, unseen }
    }

    /// `views` are all that were read.
    pub fn page(&self, views: &[View]) -> Page {
        let view = views.iter().find(|view| view.namespace == self.namespace).unwrap_or(&views[0]);
        let (mut page, verdict) = (Page::default(), &self.verdict);
        let tone = if verdict.advice.is_some() { WARNING } else { GOOD };
        let cause = span(tone.bold(), format!("{}: ", verdict.cause.as_str()));
        page.line([cause, span(BOLD, &verdict.answer)]);
        if let Some(advice) = &verdict.advice {
            page.line([plain(advice)]);
        }

        let mut facts = Vec::new();
        if let Some(job) = &self.job {
            let names = [Some(&job.repository), job.workflow.as_ref(), job.name.as_ref()];
            let names = names.into_iter().flatten().cloned().collect::<Vec<_>>().join(" › ");
            facts.push(("Job", self.id.map_or(names.clone(), |id| format!("{names} ({id})"))));
            facts.push(("Labels", job.labels.as_slice().join(", ")));
        }
        if let Some(ended) = &self.ended {
            facts.extend(ended.facts());
        } else if let Some(set) = verdict.set.as_ref().and_then(|name| view.set(name)) {
            let place =
                if views.len() > 1 { format!("{}/", view.namespace) } else { String::new() };
            let (name, counts) = (place + &set.name, set.counts);
            let (busy, idle, starting) = (counts.busy, counts.idle, counts.starting);
            let runners = format!("{busy} busy, {idle} idle, {starting} starting");
            facts.push(("Set", format!("{name}: {runners}, {} waiting", counts.waiting)));
        }
        facts.extend(verdict.unknown.clone().map(|unknown| ("Unknown", unknown)));
        for Warning { problem: Problem { reason, message }, .. } in &self.warnings {
            facts.push(("Warning", format!("{}: {message}", reason.as_str())));
        }
        facts.extend(self.unreadable.iter().map(|object| ("Warning", object.to_string())));
        facts.extend(self.unseen.iter().map(|namespace| ("Warning", namespace.to_string())));
        let facts = facts.into_iter().map(|(name, fact)| vec![span(DIM, name), plain(fact)]);
        let moments = self.timeline.iter().map(|moment| {
            let at = moment.at.to_zoned(TimeZone::system());
            vec![
                span(DIM, at.strftime("%H:%M:%S")),
                plain(moment.describe(view.now, self.ended.is_some())),
            ]
        });
        let rows: Vec<_> = facts.chain(moments).collect();
        if !rows.is_empty() {
            page.gap();
            page.table("  ", &rows);
        }
        page
    }
}

impl TimelineEntry {
    fn describe(&self, now: Timestamp, is_over: bool) -> String {
        let delivery = match self.stored.map(|stored| stored.duration_since(self.at)) {
            Some(delay) if delay.as_secs() < 2 => String::new(),
            Some(delay) => format!("; we heard of it {} later", age(delay)),
            None if is_over => String::new(),
            None => "; only GitHub knows of it".into(),
        };
        format!("{}, {} ago{delivery}", self.what, age(now.duration_since(self.at)))
    }
}
