//! Whether an agent leads, and if not, why.

use anyhow::Result;
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::{
    apps::v1::Deployment,
    coordination::v1::{Lease, LeaseSpec},
    core::v1::{Pod, PodSpec},
};
use kube::{ResourceExt, api::ApiResource};
use startline_cluster::names::LEADER_LEASE;

use crate::{
    cluster::{AGENT, Cluster},
    objects::Unreadable,
    terminal::age,
};

/// The allowed difference between our clock and the agent's.
const LEEWAY: SignedDuration = SignedDuration::from_secs(5);
/// A renewal that lies further ahead was not written by any agent's clock.
const FURTHEST_AHEAD: SignedDuration = SignedDuration::from_hours(24);

pub struct Agent {
    /// Who holds the Lease, or why no one does, with the fix.
    pub leader: Result<String, String>,
    pub runner_namespace: String,
    /// The service account, if the chart's Deployment is there to name it.
    pub account: Option<String>,
    pub unreadable: Vec<Unreadable>,
}

impl Agent {
    pub async fn read(cluster: &Cluster) -> Result<Self> {
        let namespace = &cluster.namespace;
        let leases = ApiResource::erase::<Lease>(&());
        let (lease, deployments, pods) = tokio::try_join!(
            cluster.get_any::<Lease>(&leases, namespace, LEADER_LEASE),
            cluster.list::<Deployment>(namespace, AGENT),
            cluster.list::<Pod>(namespace, AGENT),
        )?;
        let (mut unreadable, now) = (Vec::new(), cluster.now());
        let lease =
            lease.set_aside(&mut unreadable).pop().and_then(|it| it.spec).unwrap_or_default();
        let (deployments, pods) =
            (deployments.set_aside(&mut unreadable), pods.set_aside(&mut unreadable));
        let deployment = deployments.first();
        let pod = deployment.and_then(|it| it.spec.as_ref()?.template.spec.as_ref());
        let leader = holder(&lease, now).ok_or_else(|| {
            let last = lease.renew_time.as_ref().map(|time| now.duration_since(time.0));
            absence(namespace, deployment, &pods, last.filter(|it| !it.is_negative()).map(age))
        });
        Ok(Self {
            leader,
            runner_namespace: pod.and_then(runner_namespace).unwrap_or(namespace.clone()),
            account: pod.map(|pod| pod.service_account_name.clone().unwrap_or("default".into())),
            unreadable,
        })
    }
}

fn holder(lease: &LeaseSpec, now: Timestamp) -> Option<String> {
    let lasts = SignedDuration::from_secs(lease.lease_duration_seconds?.into()) + LEEWAY;
    let is_held =
        (-FURTHEST_AHEAD..=lasts).contains(&now.duration_since(lease.renew_time.as_ref()?.0));
    lease.holder_identity.clone().filter(|holder| is_held && !holder.is_empty())
}

fn runner_namespace(pod: &PodSpec) -> Option<String> {
    let mut variables = pod.containers.iter().flat_map(|container| container.env.iter().flatten());
    variables.find(|variable| variable.name == "STARTLINE_RUNNER_NAMESPACE")?.value.clone()
}

fn absence(
    namespace: &str,
    deployment: Option<&Deployment>,
    pods: &[Pod],
    last_led: Option<String>,
) -> String {
    let Some(deployment) = deployment else {
        return format!(
            "namespace {namespace} has no agent; install the startline chart there, or choose \
             another with -n"
        );
    };
    let (name, kubectl) = (deployment.name_any(), format!("kubectl -n {namespace}"));
    if deployment.spec.as_ref().and_then(|spec| spec.replicas) == Some(0) {
        return format!(
            "its Deployment is scaled to 0; run `{kubectl} scale deployment/{name} --replicas=1`"
        );
    }
    if let Some((pod, problem)) = pods.iter().find_map(|pod| Some((pod.name_any(), problem(pod)?)))
    {
        return format!("its pod does not start: {problem}; see `{kubectl} describe pod {pod}`");
    }
    let when = last_led.map_or("none has led yet".into(), |age| format!("one last led {age} ago"));
    format!("{when}; see `{kubectl} logs deployment/{name}`")
}

fn problem(pod: &Pod) -> Option<String> {
    let status = pod.status.as_ref()?;
    let mut containers = status.container_statuses.iter().flatten();
    let waiting = containers.find_map(|it| it.state.as_ref()?.waiting.as_ref()?.reason.clone());
    let mut conditions = status.conditions.iter().flatten();
    let unscheduled = conditions.find(|it| it.type_ == "PodScheduled" && it.status == "False");
    waiting.or_else(|| unscheduled?.message.clone())
}
