//! The webhook's secrets: where they come from, and when they are read again.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::bail;
use secrecy::{ExposeSecret, SecretString};
use startline_function::{Aws, Cached, Moment, ServiceError, settings};
use startline_model::text::decode;
use startline_process::webhook_secret;
use tokio::io::AsyncReadExt;

use crate::signature::{Signature, Verified};

const VALUE: &str = "STARTLINE_WEBHOOK_SECRET";
const FILE: &str = "STARTLINE_WEBHOOK_SECRET_FILE";
const ARN: &str = "STARTLINE_WEBHOOK_SECRET_ARN";

/// Secrets Manager's limit, and so the limit for a file too.
const MAX_BYTES: usize = 64 * 1024;

pub struct Secrets {
    source: Source,
    known: Cached<Vec<SecretString>>,
}

enum Source {
    Value(SecretString),
    File(PathBuf),
    SecretsManager(Aws, String),
}

impl Secrets {
    /// Fails if no secret is set. Secrets Manager is not called yet: if it is down, a 503 with the
    /// cause in GitHub's delivery log tells more than a function that does not start.
    pub async fn from_env(aws: &Aws) -> anyhow::Result<Self> {
        let source = match [VALUE, FILE, ARN].map(settings::var) {
            [Some(value), None, None] => Source::Value(value.into()),
            [None, Some(path), None] => Source::File(path.into()),
            [None, None, Some(arn)] => Source::SecretsManager(aws.clone(), arn),
            [None, None, None] => bail!("there is no webhook secret: set {VALUE}, {FILE} or {ARN}"),
            _ => bail!("set only one of {VALUE}, {FILE} and {ARN}"),
        };
        if !matches!(source, Source::SecretsManager(..)) {
            source.read().await?;
        }
        Ok(Self { known: Cached::new(source.recheck_after()), source })
    }

    /// `None` if no secret signed `body`. A mismatch may mean a rotation, so the secrets are read
    /// again, but at a limited rate: anyone can send a bad signature.
    pub async fn verify<'a>(
        &self,
        signature: &Signature,
        body: &'a [u8],
    ) -> Result<Option<Verified<'a>>, ServiceError> {
        let now = Moment::now();
        for max_age in [self.source.trusted_for(), self.source.recheck_after()] {
            let secrets = self.known.get_or_last(now, max_age, self.read()).await?;
            if let Some(verified) = signature.verify(body, &secrets) {
                return Ok(Some(verified));
            }
        }
        Ok(None)
    }

    async fn read(&self) -> Result<Vec<SecretString>, ServiceError> {
        self.source.read().await.inspect_err(|error| tracing::error!("{error}"))
    }
}

impl Source {
    /// How long a secret that was taken out of the source may still be accepted.
    fn trusted_for(&self) -> Duration {
        match self {
            Self::SecretsManager(..) => Duration::from_secs(5 * 60),
            Self::Value(_) | Self::File(_) => Duration::from_secs(5),
        }
    }

    /// How long a secret that was put into the source may still be refused.
    fn recheck_after(&self) -> Duration {
        match self {
            Self::SecretsManager(..) => Duration::from_secs(5),
            Self::Value(_) | Self::File(_) => Duration::from_secs(1),
        }
    }

    async fn read(&self) -> Result<Vec<SecretString>, ServiceError> {
        let (setting, text) = match self {
            Self::Value(value) => (VALUE, value.clone()),
            Self::File(path) => (FILE, read_file(path).await?),
            Self::SecretsManager(aws, arn) => (ARN, aws.secret(arn).await?),
        };
        webhook_secret::parse(text.expose_secret())
            .map_err(|cause| ServiceError::new(format!("{setting}: {cause}")))
    }
}

async fn read_file(path: &Path) -> Result<SecretString, ServiceError> {
    let mut bytes = Vec::new();
    let read = async {
        let file = tokio::fs::File::open(path).await?;
        file.take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes).await
    };
    let cause = match read.await {
        Ok(..=MAX_BYTES) => match decode(&bytes) {
            Ok(text) => return Ok((&*text).into()),
            Err(_) => "it is not UTF-8 text".to_owned(),
        },
        Ok(_) => "it is over 64 KiB".to_owned(),
        Err(error) => error.to_string(),
    };
    Err(ServiceError::new(format!(
        "{FILE}: cannot read {path:?}: {cause}. Name a UTF-8 file with the secret"
    )))
}
