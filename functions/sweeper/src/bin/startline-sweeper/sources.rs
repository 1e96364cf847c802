//! The sweeper's credentials. They are read on every pass, so a rotation needs no restart.

use std::{collections::BTreeMap, fmt, io::ErrorKind, path::Path};

use anyhow::{Context, Result, anyhow, bail};
use secrecy::ExposeSecret;
use serde_json::Value;
use startline_function::Aws;
use startline_github::{Credential, Network};
use startline_model::{GithubUrl, text::tidy};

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
/// What a Kubernetes Secret can hold.
const LARGEST_FILE: u64 = 1 << 20;

type Keys = BTreeMap<String, Vec<u8>>;

pub enum Place {
    SecretsManager(String),
    Folder(String),
}

pub struct Source {
    pub name: String,
    /// What it serves. Without one, it serves every set whose API is its own.
    pub url: Option<GithubUrl>,
    pub api_override: Option<String>,
    pub credential: Credential,
    pub network: Network,
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (Self::SecretsManager(name) | Self::Folder(name)) = self;
        f.write_str(name)
    }
}

impl Source {
    pub async fn read(place: &Place, aws: &Aws, is_only_one: bool) -> Result<Self> {
        let keys = match place {
            Place::SecretsManager(arn) => from_json(aws.secret(arn).await?.expose_secret()),
            Place::Folder(folder) => from_folder(Path::new(folder)),
        };
        let source = keys.and_then(|keys| Self::parse(place.to_string(), &keys, is_only_one));
        source.with_context(|| format!("the secret {place} cannot be used"))
    }

    pub fn parse(name: String, keys: &Keys, is_only_one: bool) -> Result<Self> {
        let text = |key: &str| {
            let value = String::from_utf8_lossy(keys.get(key)?);
            Some(tidy(&value).to_owned()).filter(|value| !value.is_empty())
        };
        let credential = Credential::from_secret(keys)?;
        let url = text("github_config_url")
            .map(|url| url.parse())
            .transpose()
            .context("github_config_url")?;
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
        Ok(Self { name, url, api_override: text("github_api_url"), credential, network })
    }

    /// Never taken from a ScaleSet, or whoever can write one could have the credential sent to them.
    pub fn api_url(&self) -> String {
        let derived = || self.url.as_ref().map(GithubUrl::api_url);
        self.api_override
            .clone()
            .or_else(derived)
            .unwrap_or_else(|| "https://api.github.com".into())
    }
}

fn from_json(text: &str) -> Result<Keys> {
    // Not serde's message, which may quote the secret.
    let object: BTreeMap<String, Value> = serde_json::from_str(tidy(text)).map_err(|_| {
        anyhow!(r#"it is no JSON object: write it like {{"github_token": "..."}}, with \n for the line breaks of a key"#)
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
                bail!("{key} is no file of up to 1 MiB")
            }
            _ => {
                _ = keys.insert(
                    key.into(),
                    std::fs::read(path).with_context(|| format!("cannot read {key}"))?,
                )
            }
        }
    }
    Ok(keys)
}

#[cfg(test)]
pub mod tests {
    use super::*;

    pub fn source(json: &str) -> Result<Source> {
        Source::parse(json.into(), &from_json(json)?, true)
    }

    #[test]
    fn json_is_read_as_consoles_save_it() {
        let json = "\u{feff}{\" GITHUB_TOKEN\": \"t\\n\", \"github_app_id\": null, \"no_proxy\": [\"a\", \"b\"],\r\n\
            \"github_config_url\": \" https://Git.Test/Acme/ \"}\r\n";
        let source = source(json).unwrap();
        assert_eq!(source.api_url(), "https://git.test/api/v3");
        assert_eq!(source.network.no_proxy, ["a,b"]);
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
            let error = format!("{:#}", source(json).err().unwrap());
            assert!(error.contains(fix) && !error.contains("hunter2"), "{error}");
        }
    }
}
