//! The private CA, for the runner, git, Node.js and Docker's daemon. None of them needs sudo for
//! it.

use serde_json::json;
use startline_model::{Problem, text::tidy};

use super::{
    secret::{CA, OWN_NAME},
    template::{Container, Named, PodSpec, literal},
};
use crate::{ServerTls, invalid};

const FIELD: &str = "githubServerTLS.runnerMountPath";
const VOLUME: &str = "github-server-tls-cert";
const SYSTEM_FOLDER: &str = "/etc/ssl/certs";
/// Where the CA goes if the template fills the set's folder with a volume of its own.
const SPARE_FOLDER: &str = "/etc/startline";
const CERT_DIR: &str = "SSL_CERT_DIR";

/// The folder in which runners get the CA. Without one, as in ARC, only the agent uses the CA.
pub fn folder(tls: &ServerTls) -> Option<&str> {
    tls.runner_mount_path.as_deref().map(tidy).filter(|folder| !folder.is_empty())
}

pub fn install(tls: &ServerTls, pod: &mut PodSpec, runner: &mut Container) -> Result<(), Problem> {
    let Some(folder) = folder(tls) else { return Ok(()) };
    if pod.is_windows() {
        let cause = "a Windows runner trusts only its certificate store, which a mount cannot \
                     change; import the CA in your image, and remove this field";
        return Err(invalid(FIELD, cause));
    }
    if !folder.starts_with('/') {
        return Err(invalid(
            FIELD,
            "must be an absolute path, like /usr/local/share/ca-certificates/",
        ));
    }
    let file = tidy(&tls.certificate_from.config_map_key_ref.key);
    let source = json!({"secretName": OWN_NAME, "items": [{"key": CA, "path": file}]});
    pod.add_volume(VOLUME, "secret", source);

    let folder = mount_in(runner, pod, folder.trim_end_matches('/'), file);
    let path = format!("{folder}/{file}");
    if !file.ends_with(".crt") {
        // update-ca-certificates passes over any other name without a word.
        runner.add_mount(mount(&format!("{path}.crt"), file));
    }
    trust_folder(runner, folder);
    runner.add_env("GIT_SSL_CAINFO", &literal(&path));
    runner.add_env("NODE_EXTRA_CA_CERTS", &literal(&path));
    // With sudo, run.sh then installs it for every other program too.
    runner.add_env("RUNNER_UPDATE_CA_CERTS", "1");

    let is_taken = pod.daemon().is_some_and(|daemon| daemon.mount_at(SYSTEM_FOLDER).is_some());
    if let Some(daemon) = pod.daemon() {
        let folder = if is_taken { SPARE_FOLDER } else { SYSTEM_FOLDER };
        daemon.add_mount(mount(&format!("{folder}/github-server.pem"), file));
        if is_taken || daemon.variable(CERT_DIR).is_some() {
            trust_folder(daemon, folder);
        }
    }
    Ok(())
}

/// Mounts the CA file and returns its folder: the spare one, if the chosen one is in a read-only
/// volume.
fn mount_in<'a>(runner: &mut Container, pod: &PodSpec, folder: &'a str, file: &str) -> &'a str {
    let path = format!("{folder}/{file}");
    let above = runner.mount_above(&path).filter(|mount| mount.path() != path);
    let folder = match above {
        Some(own) if own.name == VOLUME && own.path() == folder => return folder,
        Some(own) if own.is_read_only() || !pod.is_empty_dir(&own.name) => SPARE_FOLDER,
        _ => folder,
    };
    runner.add_mount(mount(&format!("{folder}/{file}"), file));
    folder
}

fn mount(path: &str, file: &str) -> Named {
    Named::mount(VOLUME, path).with("subPath", file).with("readOnly", true)
}

/// Adds the folder to those in which .NET and Go look for roots.
fn trust_folder(container: &mut Container, folder: &str) {
    container.add_env(CERT_DIR, SYSTEM_FOLDER);
    let Some(variable) = container.env.iter_mut().find(|it| it.name == CERT_DIR) else { return };
    let (folders, ours) = (variable.text("value"), literal(folder));
    if !folders.is_empty() && !folders.split(':').any(|it| it.trim_end_matches('/') == ours) {
        variable.other.insert("value".into(), format!("{folders}:{ours}").into());
    }
}
