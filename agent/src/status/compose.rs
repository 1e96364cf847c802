//! A set's status, and the Events that a change of it deserves. No I/O.

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use startline_cluster::{
    CONFIGURED, CRDS_CURRENT, DRAINS_GUARDED, GithubScaleSetStatus, ISOLATED, LISTENING,
    MAINTAINED, READY, SCALING, STALLED, ScaleSetStatus,
};
use startline_model::{Problem, Reason, text::printable};
use startline_planner::{Report, SpareReport};

use super::{listening, spares};

const CONNECTING: &str = "the listener waits for its session, which an earlier one may still hold";

pub struct Findings<'a> {
    pub generation: Option<i64>,
    /// An error is a set without a key.
    pub report: Result<&'a Report, &'a Problem>,
    /// How jobs can reach the credentials, their node or other jobs.
    pub breach: Option<Problem>,
    pub has_listener: bool,
    pub has_sizes: bool,
    pub has_budget: bool,
    pub spares: SpareReport,
    pub group_repositories: Option<&'a [String]>,
    /// A setting that does not have the effect that it seems to.
    pub ignored: Option<&'a str>,
    /// What the spec asks for in vain, besides what the report says.
    pub misconfiguration: Option<&'a Problem>,
    /// The URL that GitHub redirects the set's calls to.
    pub moved_to: Option<&'a str>,
    pub left_behind: Option<&'a Problem>,
    pub crds: Option<&'a Problem>,
}

pub fn number(count: usize) -> u32 {
    u32::try_from(count).unwrap_or(u32::MAX)
}

/// An edit can leave a time that is before the year 0 in UTC. The API server would refuse every
/// status that carries it over.
pub fn can_be_written(status: &ScaleSetStatus) -> bool {
    serde_json::from_value::<ScaleSetStatus>(serde_json::json!(status)).is_ok()
}

pub fn status(findings: &Findings, before: &ScaleSetStatus, now: Timestamp) -> ScaleSetStatus {
    let report = findings.report.ok();
    let counts = report.map(|report| report.counts).unwrap_or_default();
    let second = Time(Timestamp::from_second(now.as_second()).unwrap_or(now));
    let condition = |(kind, fine, problem): Verdict| {
        let (status, reason, message) = match problem {
            Some(problem) => ("False", problem.reason.as_str(), problem.message),
            None if fine == CONNECTING => ("Unknown", Reason::Connecting.as_str(), fine),
            None => ("True", kind, fine),
        };
        let unchanged = before.condition(kind).filter(|before| before.status == status);
        Condition {
            type_: kind.into(),
            status: status.into(),
            reason: reason.into(),
            message,
            observed_generation: findings.generation,
            last_transition_time: unchanged.map_or(&second, |it| &it.last_transition_time).clone(),
        }
    };
    let busy_for = report.iter().flat_map(|report| &report.busy_for);
    let key = report.map(|report| report.key.to_string());
    let since = before.key_since.clone().filter(|_| before.key == key).unwrap_or(second.clone());
    let is_duplicate = |it: &Report| it.problem.iter().any(|it| it.reason == Reason::Duplicate);
    let github_scale_set = findings.has_listener.then(|| {
        let listening = report.and_then(|report| report.listening.as_ref());
        listening::status(listening, before.github_scale_set.as_ref(), now)
    });
    let mut verdicts = Vec::from(verdicts(findings, github_scale_set.as_ref()));
    github_scale_set.iter().for_each(|status| add_listening(&mut verdicts, report, status));
    ScaleSetStatus {
        github_scale_set,
        headroom: findings.spares.headroom.as_ref().map(spares::headroom),
        caches: findings.spares.caches.iter().map(spares::cache).collect(),
        idle_time: before.idle_time.clone(),
        key,
        key_since: report.is_some_and(|report| !is_duplicate(report)).then_some(since),
        group_repositories: findings.group_repositories.map(Into::into),
        observed_generation: findings.generation,
        waiting: number(counts.waiting),
        stalled: number(counts.stalled),
        runners: number(counts.runners()),
        starting: number(counts.starting),
        idle: number(counts.idle),
        busy: number(counts.busy),
        retiring: number(counts.retiring),
        busy_for: busy_for.map(|(set, count)| (set.clone(), number(*count))).collect(),
        moved_to: findings.moved_to.map(Into::into),
        conditions: with_stalled(verdicts.into_iter().map(condition).collect(), before),
    }
}

/// Adds `Stalled` if only an edit of the spec can make the set ready. Any other cause may pass while
/// Helm waits, as when a Secret is filled a moment later.
fn with_stalled(mut conditions: Vec<Condition>, before: &ScaleSetStatus) -> Vec<Condition> {
    let needs_edit = |reason| {
        use Reason::{InvalidSpec, InvalidTemplate, NotAllowed, PlainHttp};
        matches!(
            Reason::parse(reason),
            Some(InvalidSpec | InvalidTemplate | NotAllowed | PlainHttp)
        )
    };
    if let Some(ready) = conditions.iter().find(|it| it.type_ == READY && needs_edit(&it.reason)) {
        let since = before.condition(STALLED).unwrap_or(ready).last_transition_time.clone();
        let (type_, status) = (STALLED.into(), "True".into());
        conditions.push(Condition { type_, status, last_transition_time: since, ..ready.clone() });
    }
    conditions
}

/// A condition's type, its message when true, and what makes it false.
type Verdict = (&'static str, String, Option<Problem>);

fn verdicts(findings: &Findings, listener: Option<&GithubScaleSetStatus>) -> [Verdict; 7] {
    let report = findings.report.ok();
    let problem =
        findings.report.map_or_else(|problem| Some(problem.clone()), |r| r.problem.clone());
    let warning = report.and_then(|report| Some(report.warning.as_ref()?.message.as_str()));
    let ready = match warning.or(findings.ignored) {
        Some(warning) => format!("the set starts runners, but: {}", printable(warning, 1000)),
        None => "the set starts a runner for each of its jobs".into(),
    };
    let hold = problem.clone().or_else(|| report?.hold.clone());
    let guarded = match findings.has_budget {
        true => "a drain waits for running jobs",
        false => {
            "there is no disruption budget, but an evicted pod finishes its job unless the drain \
                  sets a deadline"
        }
    };
    let isolated = "jobs get no rights over the GitHub credentials, their node or other jobs";
    let misconfiguration = findings.misconfiguration.or_else(|| report?.misconfiguration.as_ref());
    let moved = findings.moved_to.map(|url| {
        let message = format!(
            "GitHub redirects this set's calls to {url}, and stops once the old name is used again; \
             change spec.githubConfigUrl to that"
        );
        Problem::new(Reason::ScopeMoved, message)
    });
    let unheard = listener.filter(|it| findings.has_sizes && it.webhook_heard.is_none()).map(|_| {
        let message = "a scale set's labels are fixed, so only the webhook can tell of a sized job, \
                       and it has told of none of this set's jobs in the last day; set the webhook \
                       up, or remove spec.sizes and make a set for each size";
        Problem::new(Reason::SizesNeedWebhook, message)
    });
    let unguarded = report.and_then(|report| report.unguarded.as_ref()).map(|it| {
        let message = format!("a drain could evict running jobs, since the agent {}", it.message);
        Problem::new(it.reason, message)
    });
    let neglect = report.and_then(|report| report.neglect.as_ref()).or(findings.left_behind);
    [
        (READY, ready, problem),
        (SCALING, "no job waits for more than a pod's start".into(), hold),
        (ISOLATED, isolated.into(), findings.breach.clone()),
        (
            CRDS_CURRENT,
            "the CRDs have every field that the agent knows".into(),
            findings.crds.cloned(),
        ),
        (
            CONFIGURED,
            "the set follows all of its spec".into(),
            moved.or(misconfiguration.cloned()).or(unheard),
        ),
        (DRAINS_GUARDED, guarded.into(), unguarded),
        (MAINTAINED, "runners are recorded and cleaned up".into(), neglect.cloned()),
    ]
}

/// A set whose only source fails gets no jobs, so `Scaling` says so too.
fn add_listening(
    verdicts: &mut Vec<Verdict>,
    report: Option<&Report>,
    status: &GithubScaleSetStatus,
) {
    let [(.., not_ready), (.., hold), ..] = &mut verdicts[..] else { return };
    let (fine, problem) = match report.and_then(|report| report.listening.as_ref()) {
        None => (CONNECTING, not_ready.clone()),
        Some(listening) => match listening::verdict(listening, status) {
            None => (CONNECTING, None),
            Some(verdict) => (verdict.as_ref().map_or("", |fine| fine), verdict.err()),
        },
    };
    let stops_jobs =
        |it: &Problem| status.webhook_heard.is_none() && it.reason != Reason::JobsNotOffered;
    *hold = hold.take().or(problem.clone().filter(stops_jobs));
    verdicts.push((LISTENING, fine.into(), problem));
}

/// The conditions that are worth an Event: those with a new reason, and `Ready` when it is first
/// true.
pub fn changes<'a>(before: &ScaleSetStatus, after: &'a ScaleSetStatus) -> Vec<&'a Condition> {
    let is_mirror = |status: &ScaleSetStatus, kind: &str| {
        let mirrors =
            |other| status.problem(other).is_some_and(|it| Some(it) == status.problem(kind));
        match kind {
            SCALING | STALLED if status.problem(READY).is_some() => true,
            SCALING => mirrors(LISTENING),
            _ => kind == LISTENING && mirrors(READY),
        }
    };
    let is_news = |now: &&Condition| {
        let then = before.condition(&now.type_).filter(|_| !is_mirror(before, &now.type_));
        let is_new = match then {
            Some(then) => {
                then.reason != now.reason || (now.status == "True" && then.message != now.message)
            }
            None => now.status == "False" || now.type_ == READY,
        };
        // Where Events are refused, that Event would make the condition false again.
        let is_muted = now.type_ == MAINTAINED && now.status == "True";
        is_new && !is_muted && !is_mirror(after, &now.type_)
    };
    after.conditions.iter().filter(is_news).collect()
}

pub fn crds_outdated(missing: &[String]) -> Option<Problem> {
    let message = format!(
        "the cluster's CRDs are older than the agent and would drop {}; {}",
        missing.iter().take(8).cloned().collect::<Vec<_>>().join(", "),
        startline_cluster::crds::APPLY
    );
    (!missing.is_empty()).then(|| Problem::new(Reason::CrdOutdated, message))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(second: i64) -> Timestamp {
        Timestamp::from_second(second).unwrap()
    }

    fn broken(
        reason: Reason,
        message: &str,
        before: &ScaleSetStatus,
        second: i64,
    ) -> ScaleSetStatus {
        let problem = Problem::new(reason, message);
        let findings = Findings {
            generation: Some(1),
            report: Err(&problem),
            breach: None,
            has_listener: false,
            has_sizes: false,
            has_budget: true,
            spares: SpareReport::default(),
            group_repositories: None,
            ignored: None,
            misconfiguration: None,
            moved_to: None,
            left_behind: None,
            crds: None,
        };
        status(&findings, before, at(second))
    }

    #[test]
    fn a_stored_time_before_the_year_0_is_not_carried_over() {
        for (time, expected) in
            [("0000-01-01T00:00:00+23:59", false), ("0000-01-01T00:00:00Z", true)]
        {
            let condition = serde_json::json!({"type": "Ready", "lastTransitionTime": time});
            for status in [
                serde_json::json!({"keySince": time}),
                serde_json::json!({"conditions": [condition]}),
            ] {
                assert_eq!(can_be_written(&serde_json::from_value(status).unwrap()), expected);
            }
        }
    }

    #[test]
    fn the_same_findings_give_the_same_status_later() {
        let first = broken(Reason::InvalidSpec, "x", &ScaleSetStatus::default(), 1);
        assert_eq!(broken(Reason::InvalidSpec, "x", &first, 2), first);
    }

    #[test]
    fn a_problem_is_one_event_until_its_reason_changes() {
        let none = ScaleSetStatus::default();
        let first = broken(Reason::SecretMissing, "x", &none, 1);
        let kinds =
            |before, after| Vec::from_iter(changes(before, after).iter().map(|c| c.type_.clone()));
        assert_eq!(kinds(&none, &first), [READY]);
        let reworded = broken(Reason::SecretMissing, "y", &first, 2);
        assert!(kinds(&first, &reworded).is_empty());
        let other = broken(Reason::SecretInvalid, "y", &first, 2);
        assert_eq!(kinds(&first, &other), [READY]);
    }
}
