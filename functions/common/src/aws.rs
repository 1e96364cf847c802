//! The AWS SDK's set-up, and reading from Secrets Manager.

use std::error::Error;
use std::sync::Arc;
use std::time::Duration;

use aws_config::retry::RetryConfig;
use aws_config::timeout::TimeoutConfig;
use aws_config::{Region, SdkConfig};
use aws_sdk_secretsmanager::error::ProvideErrorMetadata;
use secrecy::SecretString;
use startline_model::text::decode;
use tokio::sync::OnceCell;

use crate::ServiceError;

/// How long a call to AWS may take, retries included.
pub(crate) const CALL_DEADLINE: Duration = Duration::from_secs(3);

/// Access to AWS. It costs nothing until used, so functions that run elsewhere never touch the SDK.
#[derive(Clone, Default)]
pub struct Aws {
    config: Arc<OnceCell<SdkConfig>>,
}

impl From<SdkConfig> for Aws {
    fn from(config: SdkConfig) -> Self {
        Self { config: Arc::new(config.into()) }
    }
}

impl Aws {
    pub(crate) async fn config(&self) -> &SdkConfig {
        // A connection that died during a freeze uses up one attempt; leave time for another.
        let timeouts = TimeoutConfig::builder()
            .operation_attempt_timeout(CALL_DEADLINE / 2)
            .operation_timeout(CALL_DEADLINE);
        let retries = RetryConfig::standard().with_initial_backoff(Duration::from_millis(50));
        let load = || aws_config::from_env().timeout_config(timeouts.build()).retry_config(retries);
        self.config.get_or_init(|| Box::pin(load().load())).await
    }

    /// The current version of a Secrets Manager secret, whether saved as text or as binary.
    pub async fn secret(&self, id: &str) -> Result<SecretString, ServiceError> {
        let mut config = aws_sdk_secretsmanager::config::Builder::from(self.config().await);
        if let Some(region) = region_of(id) {
            config = config.region(Region::new(region.to_owned()));
        }
        let client = aws_sdk_secretsmanager::Client::from_conf(config.build());
        let secret =
            Box::pin(client.get_secret_value().secret_id(id).send()).await.map_err(|error| {
                ServiceError::new(format!(
                    "cannot read the secret {id}: {}. Check that it has a value, and that the \
                 function's role has secretsmanager:GetSecretValue on it and may use its KMS key",
                    describe(&error)
                ))
            })?;
        let text = match (secret.secret_string, secret.secret_binary) {
            (Some(text), _) => Some(text),
            (None, binary) => binary.and_then(|bytes| Some(decode(bytes.as_ref()).ok()?.into())),
        };
        text.map(SecretString::from).ok_or_else(|| {
            ServiceError::new(format!("the secret {id} is not text: save it as UTF-8"))
        })
    }
}

/// The region in an ARN. A secret is only found in its own region, which need not be the
/// function's.
fn region_of(arn: &str) -> Option<&str> {
    arn.strip_prefix("arn:")?.split(':').nth(2).filter(|region| !region.is_empty())
}

/// AWS's own words if it answered, or else what kept it from answering.
pub(crate) fn describe(error: &(impl ProvideErrorMetadata + Error + 'static)) -> String {
    match (error.code(), error.message()) {
        (Some(code), Some(message)) => format!("{code}: {}", message.trim_end_matches('.')),
        (Some(code), None) => code.to_owned(),
        (None, _) => anyhow::Chain::new(error).next_back().unwrap_or(error).to_string(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_is_read_in_the_region_that_its_arn_names() {
        let arn = "arn:aws-cn:secretsmanager:cn-north-1:111122223333:secret:webhook-AbCdEf";
        assert_eq!(region_of(arn), Some("cn-north-1"));
        assert_eq!(region_of("team/webhook"), None);
    }
}
