//! From a RunnerDeployment or a RunnerSet, with its HorizontalRunnerAutoscaler.

use anyhow::{Context, Result, bail};
use serde_json::{Value, json};
use startline_cluster::{ContainerMode, Dind, ScaleSetSpec, names::RUNNER_CONTAINER};

use super::{
    Options,
    fields::Fields,
    schedule,
    source::{DEPLOYMENT, Resource},
    template::Template,
};

/// A RunnerDeployment lists these of the runner's container, and of the pod, side by side.
const OF_RUNNER: [&str; 5] = ["imagePullPolicy", "env", "envFrom", "resources", "volumeMounts"];
const OF_POD: [&str; 17] = [
    "affinity",
    "automountServiceAccountToken",
    "dnsConfig",
    "dnsPolicy",
    "enableServiceLinks",
    "hostAliases",
    "imagePullSecrets",
    "initContainers",
    "nodeSelector",
    "priorityClassName",
    "runtimeClassName",
    "securityContext",
    "serviceAccountName",
    "terminationGracePeriodSeconds",
    "tolerations",
    "topologySpreadConstraints",
    "volumes",
];

const ARCS_OWN: &str = "only ARC's controller has a use for it";

pub fn convert(
    resource: &Resource,
    autoscaler: Option<&Resource>,
    options: &Options,
    notes: &mut Vec<String>,
) -> Result<ScaleSetSpec> {
    let mut from = Fields::new("spec", resource.spec.clone())?;
    // Without an autoscaler the number of runners is fixed, by default at one.
    if autoscaler.is_some() {
        from.leave_out(&["replicas"], "its autoscaler's bounds count", notes);
    }
    let replicas = from.count("replicas")?.unwrap_or(1);
    from.leave_out(&["selector", "serviceName", "effectiveTime"], ARCS_OWN, notes);
    let (mut runner, mut template) = if resource.kind == DEPLOYMENT {
        of_deployment(from, notes)?
    } else {
        of_runner_set(from, notes)?
    };
    notes.push(
        "unlike ARC's pod, it runs GitHub's run.sh and not summerwind's entrypoint: variables for \
         that, such as STARTUP_DELAY_IN_SECONDS, do nothing, the work folder is /home/runner/_work \
         and not /runner/_work, and it has a token only with an account of its own"
            .into(),
    );
    adapt_image(&mut runner, &mut template, notes)?;
    if runner.take("ephemeral")? == Some(false) {
        notes.push(format!(
            "{} is left out: every job gets a fresh runner",
            runner.path("ephemeral")
        ));
    }
    let mut spec = ScaleSetSpec {
        github_config_url: url(&mut runner, options)?,
        github_config_secret: secret(&mut runner, notes)?.unwrap_or_default(),
        labels: labels(runner.names("labels")?, &template, notes),
        runner_group: runner.take("group")?,
        min_runners: Some(replicas),
        max_runners: Some(replicas),
        container_mode: container_mode(&mut runner, &mut template, notes)?,
        template: Some(template.finish(notes)),
        ..ScaleSetSpec::default()
    };
    runner.close(notes);
    match autoscaler {
        Some(autoscaler) => scale(&mut spec, autoscaler, notes)?,
        None => notes.push(format!("it has no autoscaler, so minRunners and maxRunners are {replicas}; lower the first to scale to zero")),
    }
    if spec.github_config_secret.is_empty() {
        spec.github_config_secret.clone_from(&options.secret);
    }
    Ok(spec)
}

/// The runner's settings, and the pod.
fn of_deployment(mut from: Fields, notes: &mut Vec<String>) -> Result<(Fields, Template)> {
    let (mut outer, mut template) = (from.child("template")?, Template::default());
    template.add_metadata(outer.child("metadata")?, notes)?;
    let mut runner = outer.child("spec")?;
    for list in ["containers", "sidecarContainers"] {
        template.containers.extend(runner.take::<Vec<_>>(list)?.unwrap_or_default());
    }
    for name in OF_RUNNER {
        if let Some(value) = runner.any(name) {
            let own = template.container(RUNNER_CONTAINER).entry(name).or_insert(Value::Null);
            merge(own, value, &runner.path(name), notes);
        }
    }
    template
        .spec
        .extend(OF_POD.into_iter().filter_map(|name| Some((name.into(), runner.any(name)?))));
    from.close(notes);
    outer.close(notes);
    Ok((runner, template))
}

/// The runner's settings and the pod of a RunnerSet, which has them beside a StatefulSet's.
fn of_runner_set(mut from: Fields, notes: &mut Vec<String>) -> Result<(Fields, Template)> {
    let mut template = Template::read(from.child("template")?, notes)?;
    template
        .spec
        .extend(from.any("serviceAccountName").map(|name| ("serviceAccountName".into(), name)));
    for mut claim in from.children("volumeClaimTemplates")? {
        let mut metadata = claim.child("metadata")?;
        let name: String = metadata.take("name")?.context("a volume claim has no name")?;
        let mut source = json!({"volumeClaimTemplate": {"spec": claim.any("spec")}});
        for field in ["labels", "annotations"] {
            if let Some(map) = metadata.any(field) {
                source["volumeClaimTemplate"]["metadata"][field] = map;
            }
        }
        claim.leave_out(&["apiVersion", "kind", "status"], "a volume has no such field", notes);
        metadata.close(notes);
        claim.close(notes);
        template.add_volume(json!({"name": name, "ephemeral": source}))?;
        notes.push(format!(
            "the volume {name} is new for each job: no claim is used again as a cache"
        ));
    }
    Ok((from, template))
}

/// Merges `more` into a container's field. Lists are joined; otherwise the container's value wins.
fn merge(own: &mut Value, more: Value, path: &str, notes: &mut Vec<String>) {
    match (own, more) {
        (Value::Array(own), Value::Array(more)) => own.extend(more),
        (own, more) if own.is_null() || *own == json!({}) => *own = more,
        _ => notes.push(format!("{path} is left out: the container has its own")),
    }
}

fn adapt_image(
    runner: &mut Fields,
    template: &mut Template,
    notes: &mut Vec<String>,
) -> Result<()> {
    let container = template.container(RUNNER_CONTAINER);
    let own = container.remove("image").and_then(|it| it.as_str().map(String::from));
    let own = own.filter(|it| !it.is_empty());
    if own.is_some() {
        runner.leave_out(&["image"], "the container has its own", notes);
    }
    let Some(image) = own.or(runner.take("image")?) else {
        notes.push("it names no image, so GitHub's takes the place of the controller's".into());
        return Ok(());
    };
    let arcs = ["summerwind/actions-runner", "actions-runner-controller/actions-runner"];
    if arcs.iter().any(|name| image.contains(name)) {
        notes.push(format!("the image {image} registers itself, so GitHub's takes its place"));
    } else {
        notes.push(format!(
            "the image {image} is kept, but must be based on GitHub's, not summerwind's"
        ));
        container.insert("image".into(), image.into());
    }
    Ok(())
}

fn url(runner: &mut Fields, options: &Options) -> Result<String> {
    let mut paths = Vec::new();
    for (field, prefix) in
        [("repository", ""), ("organization", ""), ("enterprise", "enterprises/")]
    {
        paths.extend(runner.take::<String>(field)?.map(|name| format!("{prefix}{}", name.trim())));
    }
    let [path] = &paths[..] else {
        bail!("it must name exactly one of repository, organization and enterprise");
    };
    Ok(format!("{}/{path}", options.github_url.origin().ascii_serialization()))
}

fn secret(from: &mut Fields, notes: &mut Vec<String>) -> Result<Option<String>> {
    let mut source = from.child("githubAPICredentialsFrom")?;
    let mut reference = source.child("secretRef")?;
    let name = reference.take("name")?;
    reference.close(notes);
    source.close(notes);
    Ok(name)
}

/// The runner's labels, with those that ARC's runners got implicitly: `self-hosted`, the OS and the
/// architecture.
fn labels(own: Vec<String>, template: &Template, notes: &mut Vec<String>) -> Vec<String> {
    let has = |label: &str| own.iter().any(|own| own.eq_ignore_ascii_case(label));
    let selected = |key| template.spec.get("nodeSelector")?.get(key)?.as_str();
    let is_windows = selected("kubernetes.io/os").map_or(has("windows"), |os| os == "windows");
    let architecture = match selected("kubernetes.io/arch") {
        Some("amd64") => "x64",
        Some(other) => other,
        None if has("arm64") => "arm64",
        None if has("x64") => "x64",
        None => {
            notes.push(
                "the label x64 is a guess, since no nodeSelector names an architecture".into(),
            );
            "x64"
        }
    };
    let implied = ["self-hosted", if is_windows { "windows" } else { "linux" }, architecture];
    implied.into_iter().filter(|label| !has(label)).map(String::from).chain(own.clone()).collect()
}

fn container_mode(
    runner: &mut Fields,
    template: &mut Template,
    notes: &mut Vec<String>,
) -> Result<Option<ContainerMode>> {
    let mode = runner.take::<String>("containerMode")?;
    if mode.as_ref().is_some_and(|it| it.trim().eq_ignore_ascii_case("kubernetes")) {
        let of_docker = ["dockerEnabled", "dockerdWithinRunnerContainer"];
        runner.leave_out(&of_docker, "the mode kubernetes has no Docker", notes);
        notes.push(
            "the runner's service account and its Role must exist in the runners' namespace".into(),
        );
        let kubernetes_mode_work_volume_claim = runner.any("workVolumeClaimTemplate");
        let kind = "kubernetes".into();
        return Ok(Some(ContainerMode { kind, kubernetes_mode_work_volume_claim, dind: None }));
    }
    if mode.is_some() {
        notes.push(format!("{} is left out: it is not kubernetes", runner.path("containerMode")));
    }
    let is_inside = runner.take("dockerdWithinRunnerContainer")? == Some(true);
    if !runner.take("dockerEnabled")?.unwrap_or(true) && !is_inside {
        return Ok(None);
    }
    if is_inside {
        notes.push(
            "Docker's daemon moves to a sidecar; give it resources in containerMode.dind".into(),
        );
    }
    if let Some(daemon) = template.find("docker") {
        daemon.insert("name".into(), "dind".into());
    }
    for (theirs, ours) in [("dockerEnv", "env"), ("dockerVolumeMounts", "volumeMounts")] {
        if let Some(value) = runner.any(theirs) {
            let own = template.container("dind").entry(ours).or_insert(Value::Null);
            merge(own, value, &runner.path(theirs), notes);
        }
    }
    template.start_daemon_last();
    let mtu: Option<u32> = runner.take("dockerMTU")?;
    // Each job has a network of its own, for which the daemon's `--mtu` does not count.
    let flags = ["--mtu", "--default-network-opt=bridge=com.docker.network.driver.mtu"];
    let dind = Dind {
        image: None,
        resources: runner.any("dockerdContainerResources"),
        registry_mirror: runner.take("dockerRegistryMirror")?,
        extra_args: mtu.iter().flat_map(|mtu| flags.map(|flag| format!("{flag}={mtu}"))).collect(),
    };
    let dind = Some(dind).filter(|dind| *dind != Dind::default());
    Ok(Some(ContainerMode { kind: "dind".into(), dind, ..ContainerMode::default() }))
}

fn scale(spec: &mut ScaleSetSpec, autoscaler: &Resource, notes: &mut Vec<String>) -> Result<()> {
    let mut from = Fields::new("the autoscaler's spec", autoscaler.spec.clone())?;
    (spec.min_runners, spec.max_runners) = (from.count("minReplicas")?, from.count("maxReplicas")?);
    if spec.min_runners.is_none() {
        notes.push("its autoscaler has no minReplicas, which is 1 in ARC and 0 here".into());
    }
    let delay: Option<u32> = from.take("scaleDownDelaySecondsAfterScaleOut")?;
    spec.scale_down_delay = delay.map(|seconds| format!("{seconds}s"));
    match secret(&mut from, notes)? {
        Some(secret) if spec.github_config_secret.is_empty() => spec.github_config_secret = secret,
        Some(secret) if secret != spec.github_config_secret => {
            notes
                .push(format!("the autoscaler's Secret {secret} is left out: the runners' serves"));
        }
        _ => {}
    }
    for period in from.children("scheduledOverrides")? {
        spec.schedules.extend(schedule::convert(period, spec, notes)?);
    }
    from.leave_out(&["metrics", "scaleUpTriggers"], "each queued job starts a runner", notes);
    from.leave_out(&["capacityReservations"], ARCS_OWN, notes);
    // These joined the two.
    let mut target = from.child("scaleTargetRef")?;
    _ = (target.any("kind"), target.any("name"));
    target.close(notes);
    from.close(notes);
    Ok(())
}
