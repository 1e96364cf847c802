//! Docker's socket, which the runner and the daemon must find in the same file of one volume.

use serde_json::json;
use startline_model::text::tidy;

use super::{
    Caveat,
    template::{Container, Named, PodSpec, literal},
};

const VOLUME: &str = "dind-sock";
const HOST: &str = "DOCKER_HOST";
/// Also where the runner expects the daemon to find it, when it hands it to a job's container.
const USUAL_PATH: &str = "/var/run/docker.sock";

/// The result of mounting the socket's folder in both containers.
pub struct Connection {
    /// The flags that make dockerd listen there, for a daemon without flags of its own.
    pub flags: Vec<String>,
    pub caveat: Option<Caveat>,
}

pub fn connect(pod: &mut PodSpec, daemon: &mut Container, runner: &mut Container) -> Connection {
    let fixed = daemon.has_own_flags().then(|| own_hosts(daemon));
    let fixed_paths: Vec<_> = fixed.iter().flatten().filter_map(|it| socket_path(it)).collect();
    if let Some(hosts) = fixed.as_ref().filter(|hosts| hosts.iter().all(|it| it.starts_with("tcp")))
    {
        let host = hosts[0].replace("0.0.0.0", "127.0.0.1");
        runner.add_env(HOST, &host);
        daemon.add_env(HOST, &host);
    }
    let (folder, file) = split(fixed_paths.first().unwrap_or(&USUAL_PATH));
    let implied = format!("{}/{file}", runner.mount_of(VOLUME).map_or(folder, Named::path));
    runner.add_env(HOST, &format!("unix://{implied}"));
    let host = runner.variable(HOST).map_or("", |it| tidy(it.text("value"))).to_owned();
    let (folder, file) = split(socket_path(&host).unwrap_or(&implied));

    let shared = runner.add_mount(Named::mount(VOLUME, folder));
    pod.add_volume(&shared.name, "emptyDir", json!({}));
    let same_file = fixed_paths.iter().find(|path| split(path).1 == file);
    let folder = match same_file {
        Some(path) => split(path).0,
        None => daemon.mount_of(&shared.name).map_or(folder, Named::path),
    };
    let (folder, path) = (folder.to_owned(), format!("{folder}/{file}"));
    let is_shared = daemon.add_mount(shared.clone().writable_at(&folder)).name == shared.name;
    let meets = is_shared && (same_file.is_some() || fixed_paths.is_empty());

    let mut flags = vec![format!("--host=unix://{path}")];
    if meets && !matches!(path.as_str(), USUAL_PATH | "/run/docker.sock") {
        // For the probe.
        daemon.add_env(HOST, &format!("unix://{path}"));
        flags.push(format!("--host=unix://{USUAL_PATH}"));
    }
    let port = ["tcp://localhost:", "tcp://127.0.0.1:"].iter().find_map(|it| host.strip_prefix(it));
    if let Some(port) = port {
        flags.extend([format!("--host=tcp://127.0.0.1:{}", literal(port)), "--tls=false".into()]);
    }
    let caveat = (!meets && port.is_none()).then(|| {
        Caveat::Ignored(format!(
            "the container `dind` does not listen at the runner's {HOST}, {host}; give both the \
             same socket, in the volume `{}`",
            shared.name
        ))
    });
    Connection { flags, caveat }
}

/// The path in a host such as `unix:///run/docker.sock`, if it is in a folder that can be mounted.
fn socket_path(host: &str) -> Option<&str> {
    host.strip_prefix("unix://").filter(|path| split(path).0.starts_with('/'))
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
