//! GitHub's refusals, each with its cause and its fix.

use startline_model::{GithubUrl, Reason, Scope};

use crate::{Error, Reply, needs_operator};

/// The error for a failed call about runners.
pub(crate) fn refusal(reply: &Reply, url: &GithubUrl) -> Error {
    let (said, needs) = (reply.summary(), permission(&url.scope));
    let (reason, message) = match reply.status {
        _ if reply.is_redirect() => return redirected(reply),
        400 | 422 => (
            Reason::InvalidSpec,
            format!(
                "GitHub calls a request about the runners of {url} invalid ({said}): check githubConfigUrl and githubApiUrl"
            ),
        ),
        403 | 451 => (
            Reason::PermissionDenied,
            format!(
                "GitHub does not let the credential manage the runners of {url} ({said}): {needs}"
            ),
        ),
        404 | 410 => (
            Reason::ScopeNotFound,
            format!(
                "GitHub shows the credential no runners at {url} ({said}): check githubConfigUrl, which must have the new name after a rename; if that is right, {needs}"
            ),
        ),
        _ => return reply.unexpected(),
    };
    needs_operator(reason, message)
}

pub(crate) fn redirected(reply: &Reply) -> Error {
    // Only the origin: a sign-in page's URL can hold a secret.
    let to = reply.header("location").and_then(|location| url::Url::parse(location).ok());
    let to = to.map(|url| format!(" to {}", url.origin().ascii_serialization()));
    let message = format!(
        "GitHub redirects {}{} ({}), and the credential follows only a few redirects within the API's URL: \
         check githubApiUrl and any proxy, and after a move change githubConfigUrl",
        reply.route,
        to.unwrap_or_default(),
        reply.status,
    );
    needs_operator(Reason::ScopeNotFound, message)
}

pub(crate) fn renamed(url: &GithubUrl, installed_on: &GithubUrl) -> Error {
    let message = format!(
        "GitHub does not show {url}, and the App's installation is on {installed_on}: if the organization was \
         renamed, set githubConfigUrl to that; otherwise correct or remove github_app_installation_id"
    );
    needs_operator(Reason::ScopeNotFound, message)
}

fn permission(scope: &Scope) -> &'static str {
    match scope {
        Scope::Repository { .. } => {
            "give it the repository permission \"Administration: read and write\" (a classic token: the scope repo)"
        }
        Scope::Organization(_) => {
            "give it the organization permission \"Self-hosted runners: read and write\" (a classic token: the scope admin:org)"
        }
        Scope::Enterprise(_) => "use a classic token with the scope manage_runners:enterprise",
    }
}

pub(crate) fn read_only(url: &GithubUrl) -> Error {
    let message = format!(
        "the credential may list the runners of {url} but not change them: {}",
        permission(&url.scope)
    );
    needs_operator(Reason::PermissionDenied, message)
}

pub(crate) fn token_rejected(reply: &Reply) -> Error {
    let fix = "it has expired, was revoked or is another server's; put a new one in the Secret";
    needs_operator(
        Reason::CredentialRejected,
        format!("GitHub rejected github_token ({}): {fix}", reply.summary()),
    )
}

pub(crate) fn new_token_rejected(reply: &Reply) -> Error {
    let fix = "check GitHub's status, and that no proxy changes the Authorization header";
    needs_operator(
        Reason::CredentialRejected,
        format!("GitHub rejects the token that it just gave the App ({}): {fix}", reply.summary()),
    )
}

pub(crate) fn not_installed(url: &GithubUrl) -> Error {
    let fix =
        "install it there from the App's settings, or correct githubConfigUrl, as after a rename";
    needs_operator(
        Reason::AppNotInstalled,
        format!("the GitHub App is not installed on {url}: {fix}"),
    )
}

pub(crate) fn app_on_enterprise() -> Error {
    let message = "GitHub does not let Apps manage an enterprise's runners: set github_token to a classic token \
        with the scope manage_runners:enterprise, or use one set per organization";
    needs_operator(Reason::AppOnEnterprise, message)
}

pub(crate) fn group_missing(url: &GithubUrl, wanted: &str, existing: &[&str]) -> Error {
    let message = format!(
        "{url} has no runner group {wanted}: create it, or set runnerGroup to one of: {}",
        existing.join(", ")
    );
    needs_operator(Reason::RunnerGroupMissing, message)
}

pub(crate) fn registration_refused(reply: &Reply) -> Error {
    let fix = "check the set's labels, and that its runner group is not full";
    needs_operator(
        Reason::RegistrationRefused,
        format!("GitHub refused to register a runner ({}): {fix}", reply.summary()),
    )
}

/// Fails for an Enterprise Server that is too old for JIT runners. Every reply names its version.
pub(crate) fn require_jit(reply: &Reply) -> Result<(), Error> {
    let numbers = reply
        .header("x-github-enterprise-version")
        .unwrap_or_default()
        .split(|c: char| !c.is_ascii_digit());
    match numbers.filter_map(|number| number.parse::<u32>().ok()).collect::<Vec<_>>()[..] {
        [major, minor, ..] if (major, minor) < (3, 10) => Err(needs_operator(
            Reason::JitUnsupported,
            format!(
                "GitHub Enterprise Server {major}.{minor} has no just-in-time runners: upgrade it to 3.10 or later"
            ),
        )),
        _ => Ok(()),
    }
}
