//! From an AutoscalingRunnerSet, whose fields are nearly ours.

use anyhow::{Context, Result};
use serde_json::{Value, json};
use startline_cluster::{ContainerMode, Proxy, ProxyServer, ScaleSetSpec, names::RUNNER_CONTAINER};

use super::{fields::Fields, source::Resource, template::Template};

pub fn convert(resource: &Resource, notes: &mut Vec<String>) -> Result<ScaleSetSpec> {
    let mut from = Fields::new("spec", resource.spec.clone())?;
    let name = from.take("runnerScaleSetName")?.unwrap_or(resource.name.clone());
    let mut template = Template::read(from.child("template")?, notes)?;
    template.add_metadata(from.child("ephemeralRunnerMetadata")?, notes)?;
    adapt_account(&mut template, notes);
    keep_entrypoint(&mut template);
    // As an ordinary sidecar, the daemon would stop before the job does.
    let dind =
        template.find("dind").map(|_| ContainerMode { kind: "dind".into(), ..Default::default() });

    let spec = ScaleSetSpec {
        github_config_url: from
            .take("githubConfigUrl")?
            .context("spec.githubConfigUrl is missing")?,
        github_config_secret: (from.take("githubConfigSecret")?)
            .context("spec.githubConfigSecret is missing")?,
        labels: [vec![name], from.names("runnerScaleSetLabels")?].concat(),
        runner_group: from.take("runnerGroup")?,
        min_runners: from.take("minRunners")?,
        max_runners: from.take("maxRunners")?,
        proxy: proxy(from.child("proxy")?, notes)?,
        github_server_tls: from.take("githubServerTLS")?,
        container_mode: dind,
        template: Some(template.finish(notes)),
        ..ScaleSetSpec::default()
    };
    if from.any("vaultConfig").is_some() {
        let secret = &spec.github_config_secret;
        notes.push(format!("spec.vaultConfig is left out: have the vault fill a Secret {secret}"));
    }
    from.close(notes);
    Ok(spec)
}

/// Drops or flags the service account: ARC's chart makes one for each set, and removes it with the
/// release.
fn adapt_account(template: &mut Template, notes: &mut Vec<String>) {
    match template.spec.get("serviceAccountName").and_then(Value::as_str) {
        Some(name) if name.ends_with("-gha-rs-no-permission") => {
            template.spec.remove("serviceAccountName");
        }
        Some(name) => notes.push(format!(
            "the service account {name} and its rights must exist in the runners' namespace"
        )),
        None => {}
    }
}

/// Keeps a custom image's entrypoint. Without a command ARC runs that, and Startline runs `run.sh`.
fn keep_entrypoint(template: &mut Template) {
    let Some(runner) = template.find(RUNNER_CONTAINER) else { return };
    let image = runner.get("image").and_then(Value::as_str);
    if image.is_some_and(|image| !image.contains("/actions/actions-runner"))
        && !runner.contains_key("args")
    {
        runner.entry("command").or_insert(json!([]));
    }
}

fn proxy(mut from: Fields, notes: &mut Vec<String>) -> Result<Option<Proxy>> {
    let mut server = |scheme| {
        let mut server = from.child(scheme)?;
        let (url, credential_secret_ref) =
            (server.take("url")?, server.take("credentialSecretRef")?);
        server.close(notes);
        anyhow::Ok(url.map(|url| ProxyServer { url, credential_secret_ref }))
    };
    let proxy =
        Proxy { http: server("http")?, https: server("https")?, no_proxy: from.names("noProxy")? };
    from.close(notes);
    Ok(Some(proxy).filter(|proxy| *proxy != Proxy::default()))
}
