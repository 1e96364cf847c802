//! The proxy and the private CA, for the runner and for Docker's daemon.

use serde_json::json;
use startline_model::{Problem, text::tidy};

use super::{
    dind::DAEMON,
    secret::{self, CA, HTTP_PROXY, HTTPS_PROXY, OWN_SECRET},
    template::{Container, Named, PodSpec, literal},
};
use crate::{Proxy, ServerTls, invalid};

const CA_VOLUME: &str = "github-server-tls-cert";

/// `via_cluster_api` says that the runner calls the API server, which no proxy can reach.
pub fn add_proxy(proxy: &Proxy, via_cluster_api: bool, pod: &mut PodSpec, runner: &mut Container) {
    let hosts = proxy.no_proxy.iter().map(|host| tidy(host)).filter(|host| !host.is_empty());
    let mut direct: Vec<_> = hosts.map(literal).collect();
    if via_cluster_api {
        direct.push("$(KUBERNETES_SERVICE_HOST)".into());
    }
    // Programs disagree on the case of these names. Windows knows no case.
    let cases = if pod.is_windows() { 1 } else { 2 };
    for container in daemon(pod).into_iter().chain([runner]) {
        for (key, server) in [(HTTP_PROXY, &proxy.http), (HTTPS_PROXY, &proxy.https)] {
            for name in spellings(container, key).iter().take(cases).filter(|_| server.is_some()) {
                container.add_env_from(name, secret::reference(key));
            }
        }
        if !direct.is_empty() {
            for name in spellings(container, "no_proxy").iter().take(cases) {
                container.add_env(name, &direct.join(","));
            }
        }
    }
}

/// Both cases of a variable's name, or neither where the user has set one.
fn spellings(container: &Container, name: &str) -> Vec<String> {
    if container.env.iter().any(|variable| variable.name.eq_ignore_ascii_case(name)) {
        return Vec::new();
    }
    vec![name.to_owned(), name.to_uppercase()]
}

pub fn add_ca(tls: &ServerTls, pod: &mut PodSpec, runner: &mut Container) -> Result<(), Problem> {
    let Some(folder) = ca_folder(tls) else { return Ok(()) };
    if !folder.starts_with('/') && !pod.is_windows() {
        let cause = "must be an absolute path, like /usr/local/share/ca-certificates/";
        return Err(invalid("githubServerTLS.runnerMountPath", cause));
    }
    let file = tidy(&tls.certificate_from.config_map_key_ref.key);
    let path = format!("{}/{file}", folder.trim_end_matches(['/', '\\']));
    let mount =
        |path: &str| Named::mount(CA_VOLUME, path).with("subPath", file).with("readOnly", true);

    let source = json!({"secretName": OWN_SECRET, "items": [{"key": CA, "path": file}]});
    pod.add_volume(CA_VOLUME, "secret", source);
    runner.add_mount(mount(&path));
    runner.add_env("NODE_EXTRA_CA_CERTS", &literal(&path));
    runner.add_env("RUNNER_UPDATE_CA_CERTS", "1");
    if !file.ends_with(".crt") {
        // update-ca-certificates passes over any other name without a word.
        runner.volume_mounts.push(mount(&format!("{path}.crt")));
    }
    if let Some(daemon) = daemon(pod) {
        daemon.add_mount(mount("/etc/ssl/certs/github-server.pem"));
    }
    Ok(())
}

/// Without a folder, as in ARC, the CA is for the agent alone.
pub fn ca_folder(tls: &ServerTls) -> Option<&str> {
    tls.runner_mount_path.as_deref().map(tidy).filter(|folder| !folder.is_empty())
}

fn daemon(pod: &mut PodSpec) -> Option<&mut Container> {
    let mut containers = pod.init_containers.iter_mut().chain(&mut pod.containers);
    containers.find(|container| container.name == DAEMON)
}
