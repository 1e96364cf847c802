//! Asks the API server whether the agent and the functions may do their work.

use anyhow::Result;
use futures::future::try_join_all;
use k8s_openapi::api::{
    authorization::v1::{ResourceAttributes, SubjectAccessReview, SubjectAccessReviewSpec},
    rbac::v1::{RoleBinding, Subject},
};
use kube::{Api, api::PostParams};
use startline_cluster::names::{LEADER_LEASE, NAMESPACES, SEAL_KEY, SWEEPER_STATE};

use super::finding::{Check, Finding};
use crate::{
    cause::Cause,
    cluster::{Cluster, call, failure},
    view::Agent,
};

/// An API group, a resource, the one name that it is limited to, and verbs. A test holds these
/// lists to the chart's Roles.
type Rule = (&'static str, &'static str, Option<&'static str>, &'static [&'static str]);

const LEASES: &str = "coordination.k8s.io";
const SETS: &[Rule] = &[
    ("startline.dev", "scalesets", None, &["list", "watch"]),
    ("startline.dev", "scalesets/status", None, &["patch"]),
    ("startline.dev", "scaletargets", None, &["list", "watch", "create", "patch", "delete"]),
    ("", "secrets", None, &["get", "list", "watch"]),
    ("", "configmaps", None, &["get", "list", "watch"]),
    ("events.k8s.io", "events", None, &["create"]),
];
const SEAL: Rule = ("", "secrets", Some(SEAL_KEY), &["patch"]);
const ALL_LEASES: Rule =
    (LEASES, "leases", None, &["get", "list", "watch", "create", "update", "delete"]);
const RELEASE_ALONE: &[Rule] = &[
    SEAL,
    (LEASES, "leases", None, &["create", "list"]),
    (LEASES, "leases", Some(LEADER_LEASE), &["get", "update"]),
];
const RELEASE_WITH_TEAMS: &[Rule] = &[SEAL, ALL_LEASES];
const TEAM: &[Rule] = &[(LEASES, "leases", None, &["get", "list", "watch"])];
const RUNNERS: &[Rule] = &[
    ("", "pods", None, &["get", "list", "watch", "create", "patch", "delete"]),
    ("", "pods/log", None, &["get"]),
    ("", "secrets", None, &["create", "deletecollection"]),
    ("batch", "jobs", None, &["deletecollection"]),
    ("", "persistentvolumeclaims", None, &["list", "watch", "create", "patch", "delete"]),
    ALL_LEASES,
];
const TARGETS: &[Rule] = &[
    ("startline.dev", "scalesets", None, &["list"]),
    ("startline.dev", "scaletargets", None, &["get", "list", "create", "patch"]),
];
const FUNCTIONS_IN_RELEASE: &[Rule] = &[
    ("", "configmaps", Some(SWEEPER_STATE), &["get", "patch", "update"]),
    ("", "configmaps", Some(NAMESPACES), &["get"]),
];
const FUNCTIONS_BINDING: &str = "startline-functions";
const RESTORE: &str = "`helm upgrade` the startline chart to restore its Roles";

pub async fn check(cluster: &Cluster, agent: &Agent, needs_functions: bool) -> [Finding; 2] {
    let (of_agent, of_functions) = (Check::new("Agent's rights"), Check::new("Functions' rights"));
    let found = tokio::join!(
        agents(&of_agent, cluster, agent),
        functions(&of_functions, cluster, agent, needs_functions)
    );
    [
        found.0.unwrap_or_else(|error| of_agent.skipped(error.to_string())),
        found.1.unwrap_or_else(|error| of_functions.skipped(error.to_string())),
    ]
}

async fn agents(check: &Check, cluster: &Cluster, agent: &Agent) -> Result<Finding> {
    let Some(name) = agent.account.clone() else {
        return Ok(check.skipped("you can see no Deployment that names its account"));
    };
    let namespace = Some(agent.install.clone());
    let account = Subject { kind: "ServiceAccount".into(), name, namespace, api_group: None };
    let leases = match (agent.is_at_home(), agent.has_teams()) {
        (true, false) => RELEASE_ALONE,
        (true, true) => RELEASE_WITH_TEAMS,
        (false, _) => TEAM,
    };
    let verbs: &[_] = match agent.keeps_budgets {
        true => &["get", "list", "watch", "create", "update"],
        false => &["list", "watch", "delete"],
    };
    let budgets = [("policy", "poddisruptionbudgets", None, verbs)];
    let mut lacking = Vec::new();
    for (namespace, needs) in [
        (&*cluster.namespace, [SETS, leases].concat()),
        (agent.team.runner_namespace(), [RUNNERS, &budgets].concat()),
    ] {
        lacking.extend(lacks(cluster, &account, namespace, &needs).await?);
    }
    Ok(match &lacking[..] {
        [] => check.ok(format!("{} has all that it needs", account.name)),
        all => check.failed(Cause::AgentRightsMissing, format!("{}; {RESTORE}", all.join("; "))),
    })
}

async fn functions(
    check: &Check,
    cluster: &Cluster,
    agent: &Agent,
    is_needed: bool,
) -> Result<Finding> {
    let needs = [TARGETS, if agent.is_at_home() { FUNCTIONS_IN_RELEASE } else { &[] }].concat();
    let release = cluster.in_namespace(&agent.install);
    let binding = release.get::<RoleBinding>(FUNCTIONS_BINDING).await?;
    let subjects = binding.and_then(|binding| binding.subjects).unwrap_or_default();
    let mut lacking = Vec::new();
    for subject in &subjects {
        lacking.extend(lacks(cluster, subject, &cluster.namespace, &needs).await?);
    }
    let names: Vec<_> = subjects.iter().map(|subject| subject.name.as_str()).collect();
    Ok(match (&names[..], &lacking[..]) {
        ([], _) if !is_needed => check.ok("none are needed, since every set listens"),
        ([], _) => check.failed(
            Cause::FunctionRightsMissing,
            "no one may store jobs; set functions.group or webhook.enabled in the startline chart",
        ),
        (names, []) => check.ok(format!("{} may store jobs", names.join(" and "))),
        (_, all) => {
            check.failed(Cause::FunctionRightsMissing, format!("{}; {RESTORE}", all.join("; ")))
        }
    })
}

/// The rules that the subject lacks, such as `startline-agent may not create/delete pods in ci`.
async fn lacks(
    cluster: &Cluster,
    who: &Subject,
    namespace: &str,
    needs: &[Rule],
) -> Result<Option<String>> {
    let denied = try_join_all(needs.iter().map(async |need @ (_, resource, _, verbs)| {
        let reviews = verbs.iter().map(|verb| may(cluster, who, attributes(namespace, need, verb)));
        let answers = verbs.iter().zip(try_join_all(reviews).await?);
        let verbs: Vec<_> = answers.filter(|(_, may)| !may).map(|(verb, _)| *verb).collect();
        anyhow::Ok((!verbs.is_empty()).then(|| format!("{} {resource}", verbs.join("/"))))
    }));
    let denied: Vec<_> = denied.await?.into_iter().flatten().collect();
    Ok((!denied.is_empty())
        .then(|| format!("{} may not {} in {namespace}", who.name, denied.join(", "))))
}

fn attributes(namespace: &str, (group, path, name, _): &Rule, verb: &str) -> ResourceAttributes {
    let mut path = path.split('/').map(String::from);
    ResourceAttributes {
        namespace: Some(namespace.into()),
        group: Some((*group).into()),
        resource: path.next(),
        subresource: path.next(),
        name: name.map(Into::into),
        verb: Some(verb.into()),
        ..ResourceAttributes::default()
    }
}

async fn may(cluster: &Cluster, who: &Subject, what: ResourceAttributes) -> Result<bool> {
    let (name, home) = (&who.name, who.namespace.as_ref().unwrap_or(&cluster.namespace));
    let (user, mut groups) = match who.kind.as_str() {
        "Group" => (None, vec![name.clone()]),
        "User" => (Some(name.clone()), vec![]),
        _ => (
            Some(format!("system:serviceaccount:{home}:{name}")),
            vec!["system:serviceaccounts".into(), format!("system:serviceaccounts:{home}")],
        ),
    };
    groups.push("system:authenticated".into());
    let (groups, resource_attributes) = (Some(groups), Some(what));
    let spec = SubjectAccessReviewSpec { user, groups, resource_attributes, ..Default::default() };
    let review = SubjectAccessReview { spec, ..Default::default() };
    let reviews = Api::<SubjectAccessReview>::all(cluster.client.clone());
    let answer = call(reviews.create(&PostParams::default(), &review)).await;
    let answer = answer.map_err(|error| failure("ask about others' rights", &error))?;
    Ok(answer.status.is_some_and(|status| status.allowed))
}
