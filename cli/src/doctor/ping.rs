//! A signed ping, which has the function prove in a dry run that it can store a job.

use k8s_openapi::api::{apps::v1::Deployment, core::v1::Secret};
use secrecy::SecretString;
use serde_json::json;
use url::Url;

use super::finding::{Check, Finding};
use crate::{
    cause::Cause,
    cluster::Cluster,
    delivery::{self, Reply, SecretSource, origin},
};

pub async fn check(cluster: &Cluster, urls: &[Url], secret: Option<SecretString>) -> Finding {
    let check = Check::new("Webhook");
    // Of several hooks some are other services', which should get nothing that we have signed.
    let [url] = urls else { return check.skipped("name its URL with --webhook-url") };
    let secret = if secret.is_some() { secret } else { charts_secret(cluster).await };
    let Some(secret) = secret else {
        return check.skipped(format!("a ping needs its secret; {}", SecretSource::HOW));
    };
    let probe = json!({"startline": {"probe": true}}).to_string();
    match delivery::post(url, &secret, "ping", probe).await {
        Ok(reply) => judge(&check, &origin(url), &cluster.namespace, reply),
        Err(error) => check.failed(
            Cause::WebhookUnreachable,
            format!("{error}; check the URL, and that the function or its Ingress is up"),
        ),
    }
}

fn judge(check: &Check, at: &str, namespace: &str, reply: Reply) -> Finding {
    let Reply { status, outcome, message } = reply;
    match (outcome.as_deref(), status) {
        (Some("pong"), _) => {
            let served = message.rsplit_once(" in ").map_or("", |(_, namespaces)| namespaces);
            if served.split(", ").any(|served| served == namespace) {
                return check.ok(format!("{at} takes the secret, and can store jobs here"));
            }
            let fix = format!("add {namespace} to its STARTLINE_NAMESPACES");
            check.failed(Cause::NamespaceNotServed, format!("{at} serves only {served}; {fix}"))
        }
        (Some(_), 401) => check.failed(
            Cause::WebhookSecretWrong,
            format!("{at} has another secret than this; give it, GitHub and this command the same"),
        ),
        (Some(_), _) => check.failed(Cause::WebhookCannotStore, message),
        (None, _) => check.failed(
            Cause::WebhookUnreachable,
            format!("{at} answered {status}, but not as Startline; check the URL and what is in front of it"),
        ),
    }
}

/// The secret of a webhook that the chart runs in this cluster, if we may read it.
async fn charts_secret(cluster: &Cluster) -> Option<SecretString> {
    let webhook = cluster.get::<Deployment>("startline-webhook").await.ok()??;
    let volumes = webhook.spec?.template.spec?.volumes?;
    let source = volumes.into_iter().find(|volume| volume.name == "webhook-secret")?.secret?;
    let secret = cluster.get::<Secret>(&source.secret_name?).await.ok()??;
    let value = secret.data?.remove(&source.items?.first()?.key)?;
    delivery::secret("the Secret", str::from_utf8(&value.0).ok()?).ok()
}
