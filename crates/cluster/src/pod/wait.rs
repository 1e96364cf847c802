//! A wait for the network. It runs in the runner's own container, since an init container would
//! wait in vain for a mesh sidecar that starts after it.

use startline_model::{GithubUrl, Problem, duration, text::tidy};

use super::template::{Container, PodSpec, literal};
use crate::{ScaleSetSpec, invalid};

const SCRIPT: &str = include_str!("wait.sh");

pub fn install(spec: &ScaleSetSpec, pod: &PodSpec, runner: &mut Container) -> Result<(), Problem> {
    let Some(wait) = &spec.wait_for_network else { return Ok(()) };
    if pod.is_windows() {
        return Err(invalid(
            "waitForNetwork",
            "works on Linux only; wait in the image's entrypoint",
        ));
    }
    let Some(command) = runner.command.take().filter(|command| !command.is_empty()) else {
        let cause = "cannot know the image's entrypoint; give the container `runner` a `command`";
        return Err(invalid("waitForNetwork", cause));
    };
    let timeout = duration::parse(wait.timeout.as_deref().unwrap_or("1m"))
        .map_err(|cause| invalid("waitForNetwork.timeout", cause))?;
    let url = match &wait.url {
        Some(url) => web_url("waitForNetwork.url", url)?,
        None => github_probe(spec)?,
    };
    let seconds = timeout.as_secs().to_string();
    let words = ["/bin/sh", "-c", SCRIPT, "startline-wait", &literal(&url), &seconds];
    runner.command = Some(words.map(String::from).into_iter().chain(command).collect());
    Ok(())
}

/// The default URL to wait for. Only this path does not count against the anonymous rate limit,
/// which jobs share.
fn github_probe(spec: &ScaleSetSpec) -> Result<String, Problem> {
    let api = match spec.github_api_url.as_deref().filter(|url| !tidy(url).is_empty()) {
        Some(url) => web_url("githubApiUrl", url)?,
        None => (spec.github_config_url.parse::<GithubUrl>())
            .map_err(|cause| invalid("githubConfigUrl", cause))?
            .api_url(),
    };
    Ok(format!("{}/rate_limit", api.trim_end_matches('/')))
}

pub fn web_url(field: &str, typed: &str) -> Result<String, Problem> {
    match url::Url::parse(tidy(typed)) {
        Ok(url) if matches!(url.scheme(), "http" | "https") => Ok(url.into()),
        _ => Err(invalid(field, "must be a URL that starts with https:// or http://")),
    }
}
