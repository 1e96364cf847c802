//! Where the App's key goes: Secrets in the cluster, or files that only their owner can read.
//! Nothing that exists is ever replaced.

use std::{
    collections::BTreeMap,
    fs::{self, File},
    io::Write,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail};
use k8s_openapi::api::core::v1::Secret;
use kube::api::{ObjectMeta, PostParams};
use secrecy::ExposeSecret;
use serde::Serialize;
use startline_cluster::client;
use startline_github::models::NewApp;
use startline_model::GithubUrl;

use super::Options;
use crate::{
    cluster::{self, Cluster, call, failure},
    terminal,
};

const CREDENTIAL_FILE: &str = "github.json";
const WEBHOOK_FILE: &str = "webhook-secret";

type Keys = BTreeMap<String, String>;

pub struct Store {
    /// With the name of the credential's Secret.
    cluster: Option<(Cluster, String)>,
    folder: Option<PathBuf>,
    has_hook: bool,
}

#[derive(Default, Serialize)]
pub struct Saved {
    pub secrets: Vec<String>,
    pub files: Vec<String>,
    /// The `aws` commands that put the files into Secrets Manager.
    pub commands: Vec<String>,
}

impl Store {
    /// Checks that each destination can be written.
    pub async fn prepare(options: &Options, cluster: &cluster::Options) -> Result<Self> {
        let has_hook = options.webhook_url.is_some();
        let mut store = Self { cluster: None, folder: options.dir.clone(), has_hook };
        if let Some(folder) = &store.folder {
            fs::create_dir_all(folder)
                .with_context(|| format!("cannot create {}", folder.display()))?;
            for file in [CREDENTIAL_FILE, WEBHOOK_FILE].map(|name| folder.join(name)) {
                write_private(&file, "")?;
                fs::remove_file(file)?;
            }
        }
        if options.secret.is_some() || store.folder.is_none() {
            let name = options.secret.clone().unwrap_or("github".into());
            store.cluster = Some((cluster.find_install().await?, name));
            let dry_run = PostParams { dry_run: true, ..PostParams::default() };
            store.create_secrets(Keys::new(), has_hook.then_some(""), &dry_run).await?;
        }
        Ok(store)
    }

    pub async fn save(&self, app: &NewApp, url: &GithubUrl) -> Result<Saved> {
        let credential = [
            ("github_app_id", app.id.to_string()),
            ("github_app_private_key", app.pem.expose_secret().to_owned()),
            // For the sweeper, which takes no URL from a set.
            ("github_config_url", url.to_string()),
        ];
        let credential = Keys::from(credential.map(|(key, value)| (key.to_owned(), value)));
        let webhook = app.webhook_secret.as_ref().filter(|_| self.has_hook);
        let webhook = webhook.map(ExposeSecret::expose_secret);

        let mut saved = Saved::default();
        let stored = async {
            if let Some(folder) = &self.folder {
                write_files(folder, &credential, webhook, &mut saved)?;
            }
            self.create_secrets(credential.clone(), webhook, &PostParams::default()).await
        };
        match stored.await {
            Ok(secrets) => Ok(Saved { secrets, ..saved }),
            Err(error) => {
                terminal::print_error(&error);
                let folder = PathBuf::from(format!("startline-app-{}", app.id));
                fs::create_dir_all(&folder)?;
                write_files(&folder, &credential, webhook, &mut saved)?;
                bail!(
                    "the App exists, but its key had to go to the folder {} instead",
                    folder.display()
                )
            }
        }
    }

    async fn create_secrets(
        &self,
        credential: Keys,
        webhook: Option<&str>,
        params: &PostParams,
    ) -> Result<Vec<String>> {
        let Some((cluster, name)) = &self.cluster else { return Ok(Vec::new()) };
        let webhook = webhook.map(|secret| Keys::from([("webhook_secret".into(), secret.into())]));
        let webhook = webhook.map(|keys| (format!("{name}-webhook"), keys));
        let (namespace, mut created) = (&cluster.namespace, Vec::new());
        for (name, keys) in [(name.clone(), credential)].into_iter().chain(webhook) {
            let place = format!("Secret {namespace}/{name}");
            let metadata = ObjectMeta { name: Some(name), ..ObjectMeta::default() };
            let secret = Secret { metadata, string_data: Some(keys), ..Secret::default() };
            if let Err(error) = call(cluster.api().create(params, &secret)).await {
                match client::status(&error) {
                    Some(409) => bail!("{place} exists; choose another name with --secret"),
                    Some(404) => bail!("there is no namespace {namespace}; create it, or pass -n"),
                    _ => return Err(failure(&format!("create {place}"), &error)),
                }
            }
            created.push(place);
        }
        Ok(created)
    }
}

fn write_files(
    folder: &Path,
    credential: &Keys,
    webhook: Option<&str>,
    saved: &mut Saved,
) -> Result<()> {
    let credential = serde_json::to_string(credential)?;
    let webhook = webhook.map(|secret| (WEBHOOK_FILE, "startline-webhook", secret));
    for (file, secret, content) in
        [(CREDENTIAL_FILE, "startline-github", &*credential)].into_iter().chain(webhook)
    {
        let file = folder.join(file);
        write_private(&file, content)?;
        let source = format!("file://{}", file.display()).replace('\'', r"'\''");
        saved.commands.push(format!(
            "aws secretsmanager create-secret --name {secret} --secret-string '{source}'"
        ));
        saved.files.push(file.display().to_string());
    }
    Ok(())
}

fn write_private(file: &Path, content: &str) -> Result<()> {
    let mut options = File::options();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    let opened = options.write(true).create_new(true).open(file);
    let written = opened.and_then(|mut file| file.write_all(content.as_bytes()));
    written.map_err(|error| {
        anyhow::anyhow!("cannot create {}: {error}; choose another --dir", file.display())
    })
}
