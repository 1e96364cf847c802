//! `startline status`: the sets, their runners and the jobs that wait.

use std::{
    collections::BTreeSet,
    time::{Duration, Instant},
};

use anyhow::Result;
use jiff::Timestamp;
use serde::Serialize;
use startline_cluster::HeadroomStatus;
use startline_model::{Labels, Phase, Reason, Stage, Target, text::counted};

use crate::{
    Outcome,
    cluster::{self, Cluster},
    objects::Unreadable,
    terminal::{
        self, BAD, BOLD, DIM, Format, GOOD, Page, Span, WARNING, age, headed, or_dash, plain, span,
    },
    view::{Problem, Selection, Set, Unseen, View, Views, Warning},
};

const JOBS_SHOWN: usize = 5;
const OBJECTS_SHOWN: usize = 20;
const SHORTEST_PAUSE: Duration = Duration::from_secs(2);

#[derive(clap::Args)]
pub struct Options {
    /// Keep it up to date until Ctrl-C
    #[arg(short, long)]
    watch: bool,
    #[command(flatten)]
    selection: Selection,
}

#[derive(PartialEq, Serialize)]
#[serde(untagged)]
enum Answer {
    One(Status),
    All { namespaces: Vec<Status>, unseen: Vec<Unseen> },
}

#[derive(Default, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
struct Status {
    namespace: String,
    leader: Option<String>,
    agent_problem: Option<String>,
    running: usize,
    awaiting_approval: usize,
    sets: Vec<SetLine>,
    /// Oldest first.
    waiting: Vec<JobLine>,
    unreadable: Vec<Unreadable>,
}

#[derive(Clone, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
struct SetLine {
    name: String,
    labels: Labels,
    /// `None` until an agent has tried it.
    ready: Option<bool>,
    waiting: usize,
    waiting_since: Option<Timestamp>,
    starting: usize,
    idle: usize,
    busy: usize,
    max_runners: Option<u32>,
    /// How many of the jobs that wait only the listener knows, and only by their number.
    unnamed: usize,
    /// More jobs may wait than the listener is told of.
    at_capacity: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    headroom: Option<HeadroomStatus>,
    problem: Option<Problem>,
    warnings: Vec<Warning>,
}

#[derive(Clone, PartialEq, Serialize)]
struct JobLine {
    id: u64,
    name: Option<String>,
    repository: Option<String>,
    set: Option<String>,
    since: Timestamp,
}

pub async fn run(options: &Options, cluster: &cluster::Options, format: Format) -> Result<Outcome> {
    let selection = &options.selection;
    let cluster = selection.connect(cluster).await?;
    let answer = Answer::of(selection.read(&cluster).await?, selection);
    if options.watch {
        return watch(&cluster, selection, answer, format).await;
    }
    terminal::answer(&answer, format, |answer| answer.page(cluster.now()))?;
    Ok(Outcome::success_if(answer.is_well()))
}

/// Prints the status until interrupted. A terminal is redrawn each time; a pipe gets only changes.
async fn watch(
    cluster: &Cluster,
    selection: &Selection,
    mut answer: Answer,
    format: Format,
) -> Result<Outcome> {
    let (mut shown, mut pause) = (None, SHORTEST_PAUSE);
    loop {
        let is_blank = format == Format::Text && terminal::clear_screen();
        if is_blank || shown.as_ref() != Some(&answer) {
            terminal::answer(&answer, format, |answer| answer.page(cluster.now()))?;
        }
        shown = Some(answer);
        answer = loop {
            tokio::time::sleep(pause).await;
            let began = Instant::now();
            match selection.read(cluster).await {
                Ok(views) => {
                    // The more there is to list, the more rarely we ask the API server for it.
                    pause = SHORTEST_PAUSE.max(began.elapsed() * 4);
                    break Answer::of(views, selection);
                }
                Err(error) => terminal::print_error(&error),
            }
        };
    }
}

impl Answer {
    fn of(Views { seen, unseen }: Views, selection: &Selection) -> Self {
        match selection.all_namespaces {
            true => Self::All { namespaces: seen.iter().map(Status::of).collect(), unseen },
            false => Self::One(Status::of(&seen[0])),
        }
    }

    fn is_well(&self) -> bool {
        match self {
            Self::One(status) => status.is_well(),
            Self::All { namespaces, unseen } => {
                unseen.is_empty() && namespaces.iter().all(Status::is_well)
            }
        }
    }

    fn page(&self, now: Timestamp) -> Page {
        match self {
            Self::One(status) => status.page(&format!("namespace {}", status.namespace), &[], now),
            Self::All { namespaces: all, unseen } => {
                Status::joined(all).page(&counted(all.len(), "namespace"), unseen, now)
            }
        }
    }
}

impl Status {
    fn of(view: &View) -> Self {
        let waiting: Vec<_> = view.waiting().into_iter().map(|it| JobLine::of(it, view)).collect();
        Self {
            namespace: view.namespace.clone(),
            leader: view.agent.leader.clone().ok().flatten(),
            agent_problem: view.agent.leader.clone().err(),
            running: view.in_phase(Phase::Running).count() + view.running_without_target(),
            awaiting_approval: view.in_phase(Phase::Gated).count(),
            sets: view.sets.iter().map(|set| SetLine::of(set, &waiting, view.now)).collect(),
            waiting,
            unreadable: view.unreadable.clone(),
        }
    }

    /// All in one, with each set named as `namespace/name`.
    fn joined(all: &[Self]) -> Self {
        let mut joined = Self::default();
        for one in all {
            let full = |name: &String| format!("{}/{name}", one.namespace);
            joined.running += one.running;
            joined.awaiting_approval += one.awaiting_approval;
            (joined.sets)
                .extend(one.sets.iter().map(|it| SetLine { name: full(&it.name), ..it.clone() }));
            (joined.waiting).extend(
                one.waiting
                    .iter()
                    .map(|it| JobLine { set: it.set.as_ref().map(full), ..it.clone() }),
            );
            joined.unreadable.extend(one.unreadable.iter().cloned());
        }
        joined.waiting.sort_by_key(|job| job.since);
        let problems = BTreeSet::from_iter(all.iter().filter_map(|it| it.agent_problem.as_deref()));
        joined.agent_problem =
            (!problems.is_empty()).then(|| Vec::from_iter(problems).join(". And: "));
        joined
    }

    fn is_well(&self) -> bool {
        self.agent_problem.is_none()
            && !self.sets.iter().any(SetLine::is_broken)
            && self.unrouted().next().is_none()
            && self.unreadable.is_empty()
    }

    /// The waiting jobs that no set serves.
    fn unrouted(&self) -> impl Iterator<Item = &JobLine> {
        self.waiting.iter().filter(|job| job.set.is_none())
    }

    fn page(&self, place: &str, unseen: &[Unseen], now: Timestamp) -> Page {
        let mut page = Page::default();
        page.line([span(BOLD, format!("{} in {place}.", self.summary(now)))]);
        unseen.iter().for_each(|namespace| page.line([span(BAD, namespace)]));
        if let Some(problem) = &self.agent_problem {
            page.line([span(BAD, "The agent is not running: "), plain(problem)]);
        }
        if let Some(oldest) = self.unrouted().next() {
            let count = counted(self.unrouted().count(), "waiting job");
            let fix = format!("`startline explain {}` says why.", oldest.id);
            page.line([span(BAD, format!("No set serves {count}: ")), plain(fix)]);
        }
        self.unreadable.iter().take(OBJECTS_SHOWN).for_each(|it| page.line([span(BAD, it)]));
        if let Some(more @ 1..) = self.unreadable.len().checked_sub(OBJECTS_SHOWN) {
            page.line([span(DIM, format!("and {more} more, which `-o yaml` lists"))]);
        }
        page.gap();
        if self.sets.is_empty() {
            let has_odd = self.unreadable.iter().any(Unreadable::is_set);
            page.line([plain(if has_odd {
                "There is no other ScaleSet."
            } else {
                "There is no ScaleSet yet."
            })]);
        } else {
            let head = ["SET", "READY", "WAITING", "OLDEST", "STARTING", "IDLE", "BUSY", "MAX"];
            let rows = self.sets.iter().map(|set| set.row(now));
            page.table("", &headed(&[&head[..], &["LABELS"]].concat(), rows));
        }

        let problems: Vec<_> = self.sets.iter().flat_map(SetLine::problem_rows).collect();
        if !problems.is_empty() {
            page.gap();
            page.table("", &problems);
        }
        // The oldest of those that no set serves are shown, however many others are older.
        let routed = self.waiting.iter().filter(|job| job.set.is_some());
        let shown: Vec<_> =
            self.unrouted().take(JOBS_SHOWN).chain(routed.take(JOBS_SHOWN)).collect();
        if !shown.is_empty() {
            page.gap();
            let rows = shown.iter().map(|job| job.row(now));
            page.table("", &headed(&["JOB", "WAITED", "SET", "REPOSITORY", "NAME"], rows));
        }
        if self.waiting.len() > shown.len() {
            page.line([span(DIM, format!("and {} more", self.waiting.len() - shown.len()))]);
        }
        let headroom = self.sets.iter().flat_map(SetLine::headroom_notes);
        let notes = Vec::from_iter(headroom.chain(self.sets.iter().filter_map(SetLine::unknown)));
        if !notes.is_empty() {
            page.gap();
            notes.iter().for_each(|note| page.line([span(DIM, note)]));
        }
        page
    }

    fn summary(&self, now: Timestamp) -> String {
        let mut summary = format!("{} running, ", counted(self.running, "job"));
        let unnamed: usize = self.sets.iter().map(|set| set.unnamed).sum();
        summary += &match self.waiting.first() {
            _ if unnamed > 0 => format!("{} waiting", self.waiting.len() + unnamed),
            Some(oldest) => {
                let longest = age(now.duration_since(oldest.since));
                format!("{} waiting (oldest {longest})", self.waiting.len())
            }
            None => "none waiting".into(),
        };
        if self.awaiting_approval > 0 {
            summary += &format!(", {} awaiting approval", self.awaiting_approval);
        }
        summary
    }
}

impl SetLine {
    fn headroom_notes(&self) -> Vec<String> {
        let Some(HeadroomStatus { wanted, held, runs, .. }) = &self.headroom else {
            return Vec::new();
        };
        let expected = runs.iter().map(|run| {
            let (jobs, size) = (
                counted(run.jobs as usize, "job"),
                if run.size.is_empty() { "" } else { " of size " },
            );
            format!(
                "  Run {} of {} › {} should add {jobs}{size}{}.",
                run.run_id, run.repository, run.workflow, run.size
            )
        });
        let all = format!(
            "Set {} holds {held} of {}.",
            self.name,
            counted(*wanted as usize, "placeholder")
        );
        [all].into_iter().chain(expected).collect()
    }

    fn of(set: &Set, waiting: &[JobLine], now: Timestamp) -> Self {
        let named = waiting.iter().filter(|job| job.set.as_ref() == Some(&set.name));
        let oldest = named.clone().next();
        Self {
            unnamed: if set.listens() {
                set.counts.waiting.saturating_sub(named.count())
            } else {
                0
            },
            at_capacity: set
                .listener()
                .is_some_and(|it| it.at_capacity && it.webhook_heard.is_none()),
            name: set.name.clone(),
            labels: set.object.spec.labels.iter().collect(),
            ready: if set.problem.is_some() {
                Some(false)
            } else {
                set.is_reviewed().then_some(true)
            },
            waiting: set.counts.waiting,
            waiting_since: oldest.map(|job| job.since),
            starting: set.counts.starting,
            idle: set.counts.idle,
            busy: set.counts.busy,
            max_runners: set.max_runners(now),
            problem: set.problem.clone().or(set.hold.clone()),
            headroom: set.object.status.as_ref().and_then(|status| status.headroom.clone()),
            warnings: set.warnings.clone(),
        }
    }

    /// What its listener cannot tell.
    fn unknown(&self) -> Option<String> {
        let unnamed = format!(
            "counts {} for it, without names or ages",
            counted(self.unnamed, "waiting job")
        );
        let beyond = "need not tell of jobs beyond maxRunners, so more may wait";
        let parts = [(self.unnamed > 0).then_some(&*unnamed), self.at_capacity.then_some(beyond)];
        let parts = Vec::from_iter(parts.into_iter().flatten()).join(", and ");
        (!parts.is_empty()).then(|| format!("{}: GitHub's scale-set service {parts}.", self.name))
    }

    /// Whether the set hears of no jobs, or is not ready other than by being suspended.
    fn is_broken(&self) -> bool {
        let is_meant = self.problem.as_ref().is_some_and(|it| it.is(Reason::Suspended));
        (self.ready == Some(false) && !is_meant)
            || self.problem.as_ref().is_some_and(Problem::is_deafness)
    }

    fn row(&self, now: Timestamp) -> Vec<Span> {
        let ready = match self.ready {
            Some(true) => span(GOOD, "yes"),
            Some(false) => span(BAD, "no"),
            None => span(DIM, "-"),
        };
        vec![
            plain(&self.name),
            ready,
            plain(self.waiting),
            or_dash(self.waiting_since.map(|since| age(now.duration_since(since)))),
            plain(self.starting),
            plain(self.idle),
            plain(self.busy),
            or_dash(self.max_runners),
            plain(self.labels.as_slice().join(",")),
        ]
    }

    fn problem_rows(&self) -> impl Iterator<Item = Vec<Span>> {
        let style = if self.is_broken() { BAD } else { WARNING };
        let problem = self.problem.iter().map(move |problem| (style, problem));
        let warnings = self.warnings.iter().map(|warning| (WARNING, &warning.problem));
        problem.chain(warnings).map(|(style, Problem { reason, message })| {
            vec![plain(&self.name), span(style, reason.as_str()), plain(message)]
        })
    }
}

impl JobLine {
    fn of(target: &Target, view: &View) -> Self {
        let (record, job) = (&target.record, target.record.job());
        let route = job.and_then(|job| view.route(&record.host, job));
        Self {
            id: record.job_id,
            name: job.and_then(|job| job.name.clone()),
            repository: job.map(|job| job.repository.clone()),
            set: route.map(|set| set.name.clone()),
            since: target.stored.at(Stage::Queued),
        }
    }

    fn row(&self, now: Timestamp) -> Vec<Span> {
        vec![
            plain(self.id),
            plain(age(now.duration_since(self.since))),
            self.set.as_ref().map_or(span(WARNING, "none"), plain),
            or_dash(self.repository.as_ref()),
            or_dash(self.name.as_ref()),
        ]
    }
}
