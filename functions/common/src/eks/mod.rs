//! Looks up an EKS cluster and authenticates to it.

mod token;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use aws_config::SdkConfig;
use base64::prelude::*;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use tokio::time::timeout;

use crate::aws::{CALL_DEADLINE, describe};
use crate::{Aws, Cached, Moment, ServiceError, settings};

/// How long the endpoint and CA are cached. EKS publishes a new CA long before it uses it.
const REFRESH_AFTER: Duration = Duration::from_secs(3600);
/// The same after a failure. It limits calls in an outage: DescribeCluster's quota is the whole
/// account's.
const REFRESH_AFTER_FAILURE: Duration = Duration::from_secs(2);

pub(crate) struct Eks {
    aws: SdkConfig,
    client: aws_sdk_eks::Client,
    name: String,
    address: Cached<Address>,
    /// The address in the settings, and when it was read. With it, a cold start needs no call.
    given: Option<(Moment, Arc<Address>)>,
    /// Whether the given address has grown old, or a call to it has failed.
    doubted: AtomicBool,
}

struct Address {
    endpoint: http::Uri,
    authorities: Vec<Vec<u8>>,
}

impl Eks {
    /// `cluster` is the cluster's name or, as kubeconfig files spell it, its ARN.
    pub async fn new(aws: &Aws, cluster: &str) -> Self {
        let name = cluster.rsplit_once(":cluster/").map_or(cluster, |(_, name)| name).to_owned();
        let aws = aws.config().await.clone();
        // This reads the system's CAs. Doing it now keeps that work out of the first invocation.
        let client = aws_sdk_eks::Client::new(&aws);
        let given = given_address().map(|address| (Moment::now(), address.into()));
        let address = Cached::new(REFRESH_AFTER_FAILURE);
        Self { aws, client, name, address, given, doubted: false.into() }
    }

    /// Client settings with a new token. After a failure, the endpoint and CA are read again too.
    pub async fn config(
        &self,
        now: Moment,
        after_failure: bool,
    ) -> Result<kube::Config, ServiceError> {
        let (address, token) = tokio::try_join!(self.address(now, after_failure), self.token(now))?;
        let mut config = kube::Config::new(address.endpoint.clone());
        config.root_cert = Some(address.authorities.clone());
        config.auth_info.token = Some(token);
        Ok(config)
    }

    async fn address(
        &self,
        now: Moment,
        after_failure: bool,
    ) -> Result<Arc<Address>, ServiceError> {
        let max_age = if after_failure { REFRESH_AFTER_FAILURE } else { REFRESH_AFTER };
        let described = self.address.get_or_last(now, max_age, self.describe());
        let Some((since, given)) = &self.given else { return described.await };
        if after_failure || now.since(*since) > REFRESH_AFTER {
            self.doubted.store(true, Ordering::Relaxed);
        }
        if !self.doubted.load(Ordering::Relaxed) {
            return Ok(given.clone());
        }
        Ok(described.await.unwrap_or_else(|error| {
            tracing::warn!("going on with STARTLINE_EKS_ENDPOINT and STARTLINE_EKS_CA: {error}");
            given.clone()
        }))
    }

    async fn token(&self, now: Moment) -> Result<secrecy::SecretString, ServiceError> {
        let minting = token::mint(&self.aws, &self.name, now.wall());
        let token = timeout(CALL_DEADLINE, minting).await.context("AWS credentials came too late");
        token.flatten().map_err(|error| {
            ServiceError::new(format!("cannot sign in to the EKS cluster {}: {error:#}", self.name))
        })
    }

    async fn describe(&self) -> Result<Address, ServiceError> {
        let reply = Box::pin(self.client.describe_cluster().name(&self.name).send()).await;
        let reply = reply.map_err(|error| {
            ServiceError::new(format!(
                "cannot describe the EKS cluster {}: {}. Check STARTLINE_EKS_CLUSTER, and that \
                 the function's role has eks:DescribeCluster on it",
                self.name,
                describe(&error)
            ))
        })?;
        address_of(reply.cluster()).map_err(|error| {
            ServiceError::new(format!("the EKS cluster {} cannot be used: {error:#}", self.name))
        })
    }
}

fn address_of(cluster: Option<&aws_sdk_eks::types::Cluster>) -> Result<Address> {
    let (endpoint, bundle) = cluster
        .and_then(|it| it.endpoint().zip(it.certificate_authority()?.data()))
        .context("it has no endpoint yet; wait until it is ACTIVE")?;
    parse_address(endpoint, bundle)
}

/// A bad address is only logged, since DescribeCluster can stand in for it.
fn given_address() -> Option<Address> {
    let address = match (settings::var("STARTLINE_EKS_ENDPOINT"), settings::var("STARTLINE_EKS_CA"))
    {
        (None, None) => return None,
        (Some(endpoint), Some(bundle)) => parse_address(&endpoint, &bundle),
        _ => Err(anyhow::anyhow!("only one of them is set")),
    };
    let ignore = |error| {
        tracing::warn!(
            "STARTLINE_EKS_ENDPOINT and STARTLINE_EKS_CA are ignored, as {error:#}: set them to the \
             cluster's endpoint and certificateAuthority.data"
        );
    };
    address.map_err(ignore).ok()
}

fn parse_address(endpoint: &str, bundle: &str) -> Result<Address> {
    // While the CA rotates, the bundle holds both the old one and the new.
    let bundle = BASE64_STANDARD.decode(bundle).context("its CA bundle is not base64")?;
    let authorities = CertificateDer::pem_slice_iter(&bundle).map(|it| it.map(|der| der.to_vec()));
    let authorities: Vec<_> = authorities.collect::<Result<_, _>>()?;
    ensure!(!authorities.is_empty(), "its CA bundle holds no certificate");
    let endpoint = endpoint.parse().ok().filter(|it: &http::Uri| it.scheme_str() == Some("https"));
    Ok(Address { endpoint: endpoint.context("its endpoint is not an https URL")?, authorities })
}
