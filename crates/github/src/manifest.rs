//! The last step of GitHub's App manifest flow, and the only call that needs no credential.

use startline_model::GithubUrl;

use crate::{models::NewApp, routes::escape, transport::cause};

/// Exchanges the flow's code for the new App's key. An error quotes neither the code nor the body.
pub async fn convert_manifest(
    http: &reqwest::Client,
    github: &GithubUrl,
    code: &str,
) -> Result<NewApp, String> {
    let api = github.api_url();
    let request = http.post(format!("{api}/app-manifests/{}/conversions", escape(code))).body("");
    match request.header("accept", "application/vnd.github+json").send().await {
        Ok(reply) if reply.status() == 201 => {
            reply.json().await.map_err(|_| "its reply was not the JSON of an App".into())
        }
        Ok(reply) => Err(format!("it answered {}", reply.status())),
        Err(error) => Err(format!("cannot reach {api}: {}", cause(&error.without_url()))),
    }
}
