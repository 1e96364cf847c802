//! Docker's socket, which the runner and the daemon must find in the same file of one volume.

use serde_json::json;
use startline_model::{Problem, text::tidy};

use super::template::{Container, Named, PodSpec, literal, refused};

const VOLUME: &str = "dind-sock";
const HOST: &str = "DOCKER_HOST";
/// Also where the runner expects the daemon to find it, when it hands it to a job's container.
const USUAL_PATH: &str = "/var/run/docker.sock";

/// Mounts the socket's folder in both containers. Returns the flags that make dockerd listen
/// there, which are for a daemon without flags of its own.
pub fn connect(
    pod: &mut PodSpec,
    daemon: &mut Container,
    runner: &mut Container,
) -> Result<Vec<String>, Problem> {
    let fixed = daemon.has_own_flags().then(|| own_hosts(daemon));
    let wanted = runner.variable(HOST).map(|variable| tidy(variable.text("value")).to_owned());
    let fixed_path = fixed.iter().flatten().find_map(|host| host.strip_prefix("unix://"));
    let path = match wanted.as_deref().map(|host| (host, host.strip_prefix("unix://"))) {
        Some((_, Some(path))) => path.to_owned(),
        Some((host, None)) => return Ok(over_network(host, fixed.as_deref(), daemon)),
        None if fixed.is_some() && fixed_path.is_none() => {
            let host = fixed.iter().flatten().next().expect("a daemon listens somewhere");
            runner.add_env(HOST, &host.replace("0.0.0.0", "127.0.0.1"));
            return Ok(over_network(host, fixed.as_deref(), daemon));
        }
        None => {
            let (folder, file) = split(fixed_path.unwrap_or(USUAL_PATH));
            format!("{}/{file}", runner.mount_of(VOLUME).map_or(folder, Named::path))
        }
    };
    runner.add_env(HOST, &format!("unix://{path}"));
    let ((folder, file), own_mount) = (split(&path), daemon.mount_of(VOLUME).cloned());
    let shared = runner.add_mount(Named::mount(VOLUME, folder));
    pod.add_volume(&shared.name, "emptyDir", json!({}));

    let daemon_path = match (&fixed, fixed_path, own_mount) {
        (Some(_), Some(fixed), _) if split(fixed).1 == file => fixed.to_owned(),
        (Some(hosts), ..) => {
            let cause = format!(
                "the container `dind` listens on {}, but the runner's {HOST} is unix://{path}; \
                 give both the same socket",
                hosts.join(" and ")
            );
            return Err(refused("spec.containers[runner].env", cause));
        }
        (None, _, Some(own)) if own.name == shared.name => format!("{}/{file}", own.path()),
        (None, ..) => path.clone(),
    };
    if daemon.add_mount(shared.clone().writable_at(split(&daemon_path).0)).name != shared.name {
        let cause = format!(
            "the runner and `dind` have Docker's socket in different volumes; mount `{}` in both",
            shared.name
        );
        return Err(refused("spec.containers[runner].volumeMounts", cause));
    }
    let mut paths = vec![daemon_path.as_str()];
    if !matches!(daemon_path.as_str(), USUAL_PATH | "/run/docker.sock") {
        // For the probe.
        daemon.add_env(HOST, &format!("unix://{daemon_path}"));
        paths.push(USUAL_PATH);
    }
    Ok(paths.iter().map(|path| format!("--host=unix://{path}")).collect())
}

/// The runner's host is not a socket. A daemon with our flags listens there if it is on loopback.
fn over_network(host: &str, fixed: Option<&[String]>, daemon: &mut Container) -> Vec<String> {
    if let Some([only]) = fixed.filter(|hosts| !hosts[0].starts_with("unix://")) {
        daemon.add_env(HOST, &only.replace("0.0.0.0", "127.0.0.1"));
    }
    let port = ["tcp://localhost:", "tcp://127.0.0.1:"].iter().find_map(|it| host.strip_prefix(it));
    let on_loopback = port.map(|port| format!("--host=tcp://127.0.0.1:{}", literal(port)));
    let without_tls = on_loopback.iter().flat_map(|host| [host.clone(), "--tls=false".into()]);
    [format!("--host=unix://{USUAL_PATH}")].into_iter().chain(without_tls).collect()
}

/// Where a daemon with flags of its own listens.
fn own_hosts(daemon: &Container) -> Vec<String> {
    let words = daemon.command.iter().chain(&daemon.args).flatten();
    let words: Vec<_> = words.flat_map(|word| word.split([' ', '\n', '='])).collect();
    let hosts = words.windows(2).filter(|pair| matches!(pair[0], "--host" | "-H"));
    let hosts: Vec<_> = hosts.map(|pair| pair[1].to_owned()).collect();
    if hosts.is_empty() { vec![format!("unix://{USUAL_PATH}")] } else { hosts }
}

/// A path's folder and file.
fn split(path: &str) -> (&str, &str) {
    path.rsplit_once('/').unwrap_or(("", path))
}
