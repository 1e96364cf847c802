//! The one thing that holds a job, in words. No I/O.

use serde::Serialize;
use startline_model::{
    Job, Labels, Reason, Record, RunnerName, Scope,
    routing::{Mismatch, Route},
    size::{Size, Sizes},
    text::counted,
};
use startline_planner::Counts;

pub use startline_model::text::sentence;

use super::listened;
use crate::{
    cause::Cause,
    view::{Problem, Set, View},
};

/// The similarity from which a label is suggested as the correct spelling of another.
const MIN_SIMILARITY: f64 = 0.85;

#[derive(Serialize)]
pub struct Verdict {
    pub cause: Cause,
    /// The whole answer in one line.
    pub answer: String,
    /// More on the cause, and the fix. `None` when nothing holds the job.
    pub advice: Option<String>,
    pub set: Option<String>,
    /// How many older jobs wait in that set.
    pub ahead: Option<usize>,
    /// What the answer cannot tell.
    pub unknown: Option<String>,
}

impl Verdict {
    pub fn fine(cause: Cause, answer: impl Into<String>) -> Self {
        Self { cause, answer: answer.into(), advice: None, set: None, ahead: None, unknown: None }
    }

    pub fn held(cause: Cause, answer: impl Into<String>, advice: impl Into<String>) -> Self {
        Self { advice: Some(advice.into()), ..Self::fine(cause, answer) }
    }
}

pub fn completed(record: &Record) -> Verdict {
    Verdict::fine(
        Cause::Completed,
        format!("It has ended: {}.", record.conclusion().unwrap_or("completed")),
    )
}

pub fn running(view: &View, record: &Record) -> Verdict {
    let ours = record.runner().and_then(RunnerName::parse);
    let set = ours.and_then(|runner| view.planner.set_of(&runner).map(String::from));
    let answer = match (record.runner(), &set) {
        (Some(runner), Some(_)) => format!("It is running in pod {runner}."),
        (Some(runner), None) => format!("It is running on {runner}, which is not one of our pods."),
        (None, _) => "It is running.".into(),
    };
    Verdict { set, ..Verdict::fine(Cause::Running, answer) }
}

pub fn awaiting_approval() -> Verdict {
    let advice = "Approve it on the run's page. If nothing is to approve, a timer or `concurrency` holds it.";
    Verdict::held(Cause::AwaitingApproval, "It awaits approval on GitHub.", advice)
}

/// `evidence` is what is wrong with the hook, if we could see that.
pub fn no_delivery(view: &View, set: &Set, evidence: Option<String>) -> Verdict {
    let mut advice = evidence.unwrap_or_else(|| {
        "`startline doctor` checks the hook and the function. Meanwhile the sweeper finds the job."
            .into()
    });
    if view.agent.has_teams() {
        advice += " It may also be another team's job, which -A shows to those who may see it.";
    }
    let answer = "GitHub has queued it, but no delivery has told us.";
    Verdict { set: Some(set.name.clone()), ..Verdict::held(Cause::NoDelivery, answer, advice) }
}

/// For a job that is stored, and that the planner counts as waiting.
pub fn waiting(view: &View, record: &Record, job: &Job) -> Verdict {
    let place = view.planner.place(&record.job_ref());
    let Some((set, ahead)) = place.and_then(|(route, ahead)| Some((view.set(&route.name)?, ahead)))
    else {
        return unmatched(view, &record.host, job);
    };
    // Only the runners of its own size can take it.
    let (starting, idle) = view.planner.runners_for(&record.job_ref()).unwrap_or_default();
    let line =
        Line { ahead, counts: Counts { starting, idle, ..set.counts }, labels: Some(&job.labels) };
    let verdict = obstacle_in(view, set, &line, true).unwrap_or_else(|| {
        if ahead < idle {
            let answer =
                format!("Set {} has a runner up; GitHub has yet to hand it over.", set.name);
            Verdict::fine(Cause::RunnerReady, answer)
        } else {
            Verdict::fine(
                Cause::RunnerStarting,
                format!("Set {} is starting its runner.", set.name),
            )
        }
    });
    let overflow = overflow(view, set, &record.host, job).filter(|_| set.problem.is_none());
    let advice = verdict.advice.map(|advice| advice + &overflow.unwrap_or_default());
    Verdict { set: Some(set.name.clone()), ahead: Some(ahead), advice, ..verdict }
}

/// A sentence about the set that the job may overflow to.
fn overflow(view: &View, set: &Set, host: &str, job: &Job) -> Option<String> {
    let policy = set.parts.as_ref()?.set.policy.as_ref().ok()?;
    let other = view.set(&policy.overflow.as_ref()?.to)?;
    let state = match other.problem.as_ref().or(other.hold.as_ref()) {
        _ if other.route()?.size(&job.labels).is_some() => "takes no sized job that way".into(),
        _ if !other.route()?.matches(host, job) => "does not match this job".into(),
        Some(problem) => describe(&problem.reason, other).into(),
        None => format!("has {} starting", counted(other.counts.starting, "runner")),
    };
    Some(format!(" Its overflow, set {}, {state}.", other.name))
}

/// For a job that would be queued now.
pub fn hypothetical(view: &View, host: &str, job: &Job) -> Verdict {
    let Some(set) = view.would_route(host, job) else {
        return listened::hypothetical(view, host, job)
            .unwrap_or_else(|| unmatched(view, host, job));
    };
    let ahead = set.counts.waiting;
    let is_full = set.max_runners(view.now).is_some_and(|max| {
        set.counts.runners() >= max as usize && ahead >= set.counts.idle + set.counts.starting
    });
    let line = Line { ahead, counts: set.counts, labels: Some(&job.labels) };
    let verdict = obstacle_in(view, set, &line, true).unwrap_or_else(|| {
        let when = if is_full { ", and wait there: it is at maxRunners" } else { "" };
        let size = set.route().and_then(|route| route.size(&job.labels)?.ok());
        let size =
            size.filter(|it| *it != Size::default()).map(|it| format!(" with the size {it}"));
        let size = size.unwrap_or_default();
        Verdict::fine(Cause::WouldStart, format!("It would go to set {}{size}{when}.", set.name))
    });
    Verdict { set: Some(set.name.clone()), ahead: Some(ahead), ..verdict }
}

/// Unless the job's place `is_known`, the answer leaves it out.
pub fn obstacle(view: &View, set: &Set, ahead: usize, is_known: bool) -> Option<Verdict> {
    obstacle_in(view, set, &Line { ahead, counts: set.counts, labels: None }, is_known)
}

/// A job's place among those that the same runners can take.
struct Line<'a> {
    ahead: usize,
    counts: Counts,
    labels: Option<&'a Labels>,
}

fn obstacle_in(view: &View, set: &Set, line: &Line, is_known: bool) -> Option<Verdict> {
    let ahead = line.ahead;
    if let Err(why) = &view.agent.leader {
        let answer = "The agent is not running, so no runner starts.";
        return Some(Verdict::held(Cause::AgentNotRunning, answer, sentence(why)));
    }
    let hold = set.hold.as_ref().filter(|hold| reaches(hold, line));
    let Problem { reason, message } = set.problem.as_ref().or(hold)?;
    let line = match reason {
        Cause::Set(
            Reason::AtMaxRunners
            | Reason::AtInstallCap
            | Reason::AtNamespaceCap
            | Reason::QuotaExceeded
            | Reason::RateLimited,
        ) if is_known => match ahead {
            0 => ", and this job is next".into(),
            _ => format!(", with {} ahead of this one", counted(ahead, "job")),
        },
        _ => String::new(),
    };
    let answer = format!("Set {} {}{line}.", set.name, describe(reason, set));
    Some(Verdict::held(reason.clone(), answer, sentence(message)))
}

/// Whether the set's `Scaling` reason applies to a job with `ahead` older ones before it. The
/// oldest jobs are the stalled ones, and the next get the runners that exist.
fn reaches(hold: &Problem, &Line { ahead, counts, labels }: &Line) -> bool {
    match hold.reason {
        Cause::Set(Reason::SizeFailing) => {
            labels.is_some_and(|it| hold.message.contains(&it.to_string()))
        }
        Cause::Set(Reason::JobsStalled) => ahead < counts.stalled,
        Cause::Set(Reason::RunnersOffline | Reason::ListenerSilent | Reason::SessionConflict) => {
            true
        }
        Cause::Set(
            Reason::AtMaxRunners
            | Reason::AtInstallCap
            | Reason::AtNamespaceCap
            | Reason::QuotaExceeded,
        ) => ahead >= counts.idle + counts.starting,
        // Any other reason may hold a pod that exists: it waits for a node, or for its registration.
        _ => ahead >= counts.idle,
    }
}

fn describe(cause: &Cause, set: &Set) -> &'static str {
    let otherwise = if set.problem.is_some() { "starts no runners" } else { "keeps jobs waiting" };
    let Cause::Set(reason) = cause else { return otherwise };
    match reason {
        Reason::InvalidSpec | Reason::InvalidTemplate => "has a mistake in its spec",
        Reason::Duplicate => "is the duplicate of another",
        Reason::Suspended => "is suspended",
        Reason::SecretMissing | Reason::SecretInvalid => "has no usable credential",
        Reason::CredentialRejected => "has a credential that GitHub rejects",
        Reason::CertificateInvalid | Reason::GitHubUnreachable => "cannot reach GitHub",
        Reason::PermissionDenied
        | Reason::AppNotInstalled
        | Reason::AppOnEnterprise
        | Reason::ScopeNotFound
        | Reason::JitUnsupported
        | Reason::RegistrationRefused => "cannot register runners",
        Reason::RunnerGroupMissing => "names a runner group that does not exist",
        Reason::ClusterRefused | Reason::PodRefused => "is refused by the cluster",
        Reason::ImagePullFailed => "cannot pull its image",
        Reason::PodNotStarting => "has pods that do not start",
        Reason::RunnerOutdated => "has a runner that is too old for GitHub",
        Reason::RunnerCrashing => "has runners that exit before any job",
        Reason::AtMaxRunners => "is at maxRunners",
        Reason::AtInstallCap => "is at the cap over all sets",
        Reason::AtNamespaceCap => "is at the cap of its namespace",
        Reason::QuotaExceeded => "has used up the namespace's quota",
        Reason::Unschedulable => "has no node for its pods",
        Reason::WaitingForAdmission => "has pods that wait for admission",
        Reason::SizeFailing => "cannot start a pod of this size",
        Reason::RateLimited => "waits for GitHub's rate limit",
        Reason::JobsStalled => "has idle runners, but GitHub does not give them this job",
        Reason::ListenerSilent => "hears nothing from GitHub's scale-set service",
        Reason::SessionConflict => "is kept out of its scale set by another listener",
        Reason::RunnersOffline => "has runners that GitHub sees as offline",
        _ => otherwise,
    }
}

/// Why no set takes the job, by the set that comes nearest.
pub fn unmatched(view: &View, host: &str, job: &Job) -> Verdict {
    let nearest = view.routes().min_by_key(|route| remoteness(route, host, job));
    let mut verdict = match nearest {
        _ if job.labels.as_slice().is_empty() => Verdict::held(
            Cause::NoLabels,
            "It asks for no label, so no set can tell that it is meant.",
            "Add a set's label to `runs-on`, or give that group's set `githubScaleSet: {}`: a runner \
             group alone is not in GitHub's event.",
        ),
        Some(route) => mismatched(route, host, job),
        None => Verdict::held(
            Cause::NoScaleSets,
            format!("Namespace {} has no ScaleSet that takes jobs.", view.namespace),
            format!(
                "Create one with the labels {}, or choose another namespace with -n.",
                job.labels
            ),
        ),
    };
    let unreadable = view.sets.iter().filter(|set| set.route().is_none());
    for (name, problem) in unreadable.filter_map(|set| Some((&set.name, set.problem.as_ref()?))) {
        *verdict.advice.get_or_insert_default() +=
            &format!(" Set {name} takes no jobs at all: {}.", problem.message);
    }
    verdict
}

/// The sort key by which the set that comes nearest to a job is first.
pub fn remoteness(route: &Route, host: &str, job: &Job) -> (usize, bool, u32, usize) {
    let (lacking, unlike) = distance(route, job);
    (lacking, !route.url.covers(host, job), unlike, route.labels.as_slice().len())
}

fn mismatched(route: &Route, host: &str, job: &Job) -> Verdict {
    let (Route { name, url, labels, .. }, repository) = (route, &job.repository);
    match route.mismatch(host, job) {
        Some(Mismatch::Scope) => {
            let unknown = matches!(url.scope, Scope::Enterprise(_)) && job.enterprise.is_none();
            let hint =
                if unknown { " If it is in that enterprise, pass --enterprise." } else { "" };
            Verdict::held(
                Cause::OutOfScope,
                format!("Set {name} has its labels, but serves {url}, not {host}/{repository}."),
                format!("Add a set whose githubConfigUrl covers the repository.{hint}"),
            )
        }
        Some(Mismatch::Repository) if route.repositories.refuse_as_public(job) => Verdict::held(
            Cause::PublicRepository,
            format!(
                "Set {name} has its labels, but refuses public repositories, as {repository} is."
            ),
            "Use GitHub's hosted runners, or a set without repositories.denyPublic.",
        ),
        None => Verdict::held(
            Cause::GroupExcludesRepository,
            format!("Set {name} has its labels, but its runner group leaves out {repository}."),
            "Have an owner add the repository to that group, or use another set's labels.",
        ),
        Some(Mismatch::Repository) => Verdict::held(
            Cause::RepositoryExcluded,
            format!("Set {name} has its labels, but leaves out {repository}."),
            "Change that set's spec.repositories, or use another set's labels.",
        ),
        Some(Mismatch::Size) => Verdict::held(
            Cause::InvalidSize,
            format!("Set {name} cannot give it the size in {}.", job.labels),
            sentence(&route.size(&job.labels).and_then(Result::err).unwrap_or_default()),
        ),
        Some(Mismatch::Labels) if Sizes::default().asked(labels, &job.labels).is_some() => {
            Verdict::held(
                Cause::InvalidSize,
                format!("It asks for a size with {}, but set {name} offers none.", job.labels),
                format!("Add spec.sizes to that set, or use only {labels} in `runs-on`."),
            )
        }
        Some(Mismatch::Labels) => {
            let lacking: Vec<_> = lacking(route, job).map(|label| format!("{label:?}")).collect();
            let guess = self::lacking(route, job).map(|label| most_similar(route, label));
            let guess = guess
                .filter(|(likeness, _)| *likeness >= MIN_SIMILARITY)
                .map(|(_, own)| own)
                .next();
            let guess = guess.map(|own| format!("Did you mean {own:?}? ")).unwrap_or_default();
            Verdict::held(
                Cause::NoSuchLabel,
                format!(
                    "No set has all of its labels; the nearest, {name}, lacks {}.",
                    lacking.join(" and ")
                ),
                format!("{guess}Use only {labels} in `runs-on`, or add to that set's spec.labels."),
            )
        }
    }
}

fn lacking<'a>(route: &'a Route, job: &'a Job) -> impl Iterator<Item = &'a String> {
    job.labels.as_slice().iter().filter(|label| !route.has_labels(&[label].iter().collect()))
}

fn most_similar<'a>(route: &'a Route, label: &str) -> (f64, &'a str) {
    let own = route.labels.as_slice().iter().map(|own| (strsim::jaro_winkler(own, label), &**own));
    own.max_by(|a, b| a.0.total_cmp(&b.0)).unwrap_or_default()
}

/// How many of the job's labels the set lacks, and how unlike its own they are.
fn distance(route: &Route, job: &Job) -> (usize, u32) {
    let unlike: f64 = lacking(route, job).map(|label| 1.0 - most_similar(route, label).0).sum();
    (lacking(route, job).count(), (unlike * 100.0) as u32)
}
