//! The sweeper's credentials. They are read on every pass, so a rotation needs no restart.

use std::{collections::BTreeMap, fmt, io::ErrorKind, path::Path};

use anyhow::{Context, Result, anyhow, bail};
use secrecy::ExposeSecret;
use serde_json::Value;
use startline_function::Aws;
use startline_github::{Client, Clients, Credential, Network};
use startline_model::{
    CallError, GithubUrl,
    text::{decode, tidy},
};
use tokio::sync::Semaphore;

const KEYS: [&str; 10] = [
    "github_token",
    "github_app_id",
    "github_app_private_key",
    "github_app_installation_id",
    "github_config_url",
    "github_api_url",
    "github_ca_cert",
    "http_proxy",
    "https_proxy",
    "no_proxy",
];
/// Concurrent calls per credential. The agent needs most of GitHub's limit of 100.
const CALLS_AT_ONCE: usize = 8;
/// The size limit of a Kubernetes Secret.
const LARGEST_FILE: u64 = 1 << 20;

type Keys = BTreeMap<String, Vec<u8>>;

/// Where a secret is stored: an ARN, or the folder of a mounted Secret.
pub enum Location {
    SecretsManager(String),
    Folder(String),
}

/// A GitHub credential, with the scope that it serves and its network settings.
pub struct GithubSecret {
    url: Option<GithubUrl>,
    api_override: Option<String>,
    credential: Credential,
    network: Network,
    permits: Semaphore,
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (Self::SecretsManager(name) | Self::Folder(name)) = self;
        f.write_str(name)
    }
}

impl GithubSecret {
    pub async fn read(location: &Location, aws: &Aws, is_only_one: bool) -> Result<Self> {
        let keys = match location {
            Location::SecretsManager(arn) => from_json(aws.secret(arn).await?.expose_secret()),
            Location::Folder(folder) => from_folder(Path::new(folder)),
        };
        let secret = keys.and_then(|keys| Self::parse(&keys, is_only_one));
        secret.with_context(|| format!("the secret {location} cannot be used"))
    }

    fn parse(keys: &Keys, is_only_one: bool) -> Result<Self> {
        let text = |key: &str| {
            let (Ok(value) | Err(value)) = decode(keys.get(key)?);
            Some(tidy(&value).to_owned()).filter(|value| !value.is_empty())
        };
        let credential = Credential::from_secret(keys)?;
        let url = text("github_config_url").map(|url| url.parse());
        let url = url.transpose().context("github_config_url")?;
        if url.is_none() && !is_only_one {
            bail!(
                "it is one of several, so it must say what it serves: add github_config_url, such as https://github.com/ORG"
            );
        }
        let network = Network {
            ca_pem: text("github_ca_cert"),
            http_proxy: text("http_proxy").map(Into::into),
            https_proxy: text("https_proxy").map(Into::into),
            no_proxy: text("no_proxy").into_iter().collect(),
        };
        let permits = Semaphore::new(CALLS_AT_ONCE);
        Ok(Self { url, api_override: text("github_api_url"), credential, network, permits })
    }

    /// The scope that it serves. Without one, it serves every set that uses the same API.
    pub fn url(&self) -> Option<&GithubUrl> {
        self.url.as_ref()
    }

    /// Whether it may be used for a set whose agent calls this API.
    pub fn fits_api(&self, set_api: &str) -> bool {
        let plain = |api: &str| tidy(api).trim_end_matches('/').to_lowercase();
        plain(&self.api_url()) == plain(set_api)
            || (self.url.is_some() && self.api_override.is_some())
    }

    pub async fn connect(&self, clients: &Clients, url: &GithubUrl) -> Result<Client, CallError> {
        clients.get(&self.api_url(), url, &self.credential, &self.network).await
    }

    /// Waits until another call may start. Hold the result until that call has ended.
    pub async fn permit(&self) -> impl Sized {
        self.permits.acquire().await
    }

    /// Never taken from a ScaleSet, or whoever can write one could have the credential sent to
    /// them.
    fn api_url(&self) -> String {
        let url = self.api_override.clone().or_else(|| self.url().map(GithubUrl::api_url));
        url.unwrap_or_else(|| "https://api.github.com".into())
    }
}

fn from_json(text: &str) -> Result<Keys> {
    // Not serde's message, which may quote the secret.
    let object: BTreeMap<String, Value> = serde_json::from_str(tidy(text)).map_err(|_| {
        anyhow!(r#"it is not a JSON object: write it like {{"github_token": "..."}}, with \n for the line breaks of a key"#)
    })?;
    let plain = |value: &Value| value.as_str().map_or_else(|| value.to_string(), String::from);
    let entry = |(key, value): (String, Value)| {
        let text = match &value {
            Value::Null => String::new(),
            Value::Array(items) => items.iter().map(plain).collect::<Vec<_>>().join(","),
            other => plain(other),
        };
        (tidy(&key).to_lowercase(), text.into_bytes())
    };
    Ok(object.into_iter().map(entry).collect())
}

fn from_folder(folder: &Path) -> Result<Keys> {
    if !folder.is_dir() {
        bail!(
            "there is no such folder: mount the Secret there, or correct STARTLINE_GITHUB_SECRET_DIRS"
        );
    }
    let mut keys = Keys::new();
    for key in KEYS {
        let path = folder.join(key);
        match path.metadata() {
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            Ok(file) if !file.is_file() || file.len() > LARGEST_FILE => {
                bail!("{key} is not a file of at most 1 MiB")
            }
            _ => {
                let value = std::fs::read(path).with_context(|| format!("cannot read {key}"))?;
                keys.insert(key.into(), value);
            }
        }
    }
    Ok(keys)
}

#[cfg(test)]
pub mod tests {
    use super::*;

    pub fn secret(json: &str) -> Result<GithubSecret> {
        GithubSecret::parse(&from_json(json)?, true)
    }

    #[test]
    fn json_is_read_as_consoles_save_it() {
        let json = "\u{feff}{\" GITHUB_TOKEN\": \"t\\n\", \"github_app_id\": null, \"no_proxy\": [\"a\", \"b\"],\r\n\
            \"github_config_url\": \" https://Git.Test/Acme/ \"}\r\n";
        let secret = secret(json).unwrap();
        assert_eq!(secret.api_url(), "https://git.test/api/v3");
        assert_eq!(secret.network.no_proxy, ["a,b"]);
        assert_eq!(
            from_json(r#"{"github_app_id": 1234567}"#).unwrap()["github_app_id"],
            b"1234567"
        );
    }

    #[test]
    fn a_bad_secret_is_explained_and_not_quoted() {
        for (json, fix) in [
            ("ghp_hunter2", "JSON object"),
            (r#""ghp_hunter2""#, "JSON object"),
            (r#"{"token": "ghp_hunter2"}"#, "set github_token"),
            (
                r#"{"github_token": "t", "github_config_url": "https://x:hunter2@github.com/a"}"#,
                "github_config_url",
            ),
        ] {
            let error = format!("{:#}", secret(json).err().unwrap());
            assert!(error.contains(fix) && !error.contains("hunter2"), "{error}");
        }
    }
}
