//! The bearer token that EKS accepts: a presigned STS GetCallerIdentity request.
//!
//! Minting needs no network. EKS replays the request to STS with its own cluster's name in the
//! `x-k8s-aws-id` header, which we sign, so a token is good for one cluster only.

use std::time::{Duration, SystemTime};

use anyhow::{Context, Result};
use aws_config::SdkConfig;
use aws_credential_types::provider::ProvideCredentials;
use aws_sdk_sts::config::endpoint::{DefaultResolver, Params, ResolveEndpoint};
use aws_sigv4::http_request::{
    SignableBody, SignableRequest, SignatureLocation, SigningSettings, sign,
};
use aws_sigv4::sign::v4;
use base64::prelude::*;
use secrecy::SecretString;

/// A token for `cluster` that is good for 15 minutes from `now`.
pub async fn mint(aws: &SdkConfig, cluster: &str, now: SystemTime) -> Result<SecretString> {
    let region = aws.region().context("no region is set: set AWS_REGION")?.as_ref();
    let provider = aws.credentials_provider().context("there are no AWS credentials")?;
    let identity = provider.provide_credentials().await?.into();

    let mut settings = SigningSettings::default();
    settings.signature_location = SignatureLocation::QueryParams;
    // EKS requires this parameter and then ignores it.
    settings.expires_in = Some(Duration::from_secs(60));
    let params = v4::SigningParams::builder()
        .identity(&identity)
        .region(region)
        .name("sts")
        .time(now)
        .settings(settings)
        .build()?;

    let url = format!("{}/?Action=GetCallerIdentity&Version=2011-06-15", sts_url(region).await?);
    let headers = [("x-k8s-aws-id", cluster)].into_iter();
    let unsigned = SignableRequest::new("GET", &url, headers, SignableBody::empty())?;
    let (signature, _) = sign(unsigned, &params.into())?.into_parts();
    let mut request = http::Request::get(&url).body(())?;
    signature.apply_to_request_http1x(&mut request);
    Ok(format!("k8s-aws-v1.{}", BASE64_URL_SAFE_NO_PAD.encode(request.uri().to_string())).into())
}

/// The region's public STS address. EKS takes no other, so endpoint overrides do not apply.
async fn sts_url(region: &str) -> Result<String> {
    let params = Params::builder().region(region).build()?;
    let endpoint = ResolveEndpoint::resolve_endpoint(&DefaultResolver::new(), &params).await;
    Ok(endpoint.map_err(anyhow::Error::from_boxed)?.url().to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn each_partition_has_its_own_sts() {
        for (region, url) in [
            ("us-east-1", "https://sts.us-east-1.amazonaws.com"),
            ("us-gov-west-1", "https://sts.us-gov-west-1.amazonaws.com"),
            ("cn-north-1", "https://sts.cn-north-1.amazonaws.com.cn"),
        ] {
            assert_eq!(sts_url(region).await.unwrap(), url);
        }
    }
}
