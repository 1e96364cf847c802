//! Reaching the cluster with DescribeCluster and an IAM token.

use std::time::Duration;

use aws_config::{BehaviorVersion, Region, SdkConfig};
use aws_credential_types::Credentials;
use aws_credential_types::provider::SharedCredentialsProvider;
use jiff::{SignedDuration, Timestamp};
use startline_aws_double::{self as double, AwsDouble, Call, token};
use startline_function::{Aws, Cluster, Moment};
use startline_harness::{Install, eventually, next_second, throughout};

use crate::rig::{Account, Delivery, SECRET, Webhook, function, install, target};

async fn warm_function() -> (Install, Account, Webhook) {
    let install = install().await;
    let account = Account::with(&install.cluster).await;
    let webhook = Webhook::lambda(account.host(function(&[&install]))).await;
    webhook.send(&Delivery::job("queued", 1)).await.is(200, "stored");
    (install, account, webhook)
}

#[tokio::test]
async fn endpoint_and_token_are_kept_across_invocations() {
    let (install, account, webhook) = warm_function().await;
    let before = (account.aws.count(Call::DescribeCluster), account.eks.tokens());
    account.eks.take_requests();

    // A token names the second in which it was minted.
    next_second().await;
    webhook.send(&Delivery::job("queued", 2)).await.is(200, "stored");
    assert_eq!((account.aws.count(Call::DescribeCluster), account.eks.tokens()), before);
    let write = format!("PATCH {}/github.com-2", install.path("scaletargets"));
    assert_eq!(account.eks.take_requests(), [write]);
}

#[tokio::test]
async fn the_token_is_good_for_one_cluster_and_fifteen_minutes() {
    let (_install, account, _webhook) = warm_function().await;
    let (token, now) = (account.eks.tokens().into_iter().next().unwrap(), Timestamp::now());
    token::check(&token, "ci", now).unwrap();
    let refusal = |cluster, at| token::check(&token, cluster, at).unwrap_err().to_string();
    assert_eq!(refusal("production", now), "the signature does not match");
    assert_eq!(refusal("ci", now + SignedDuration::from_mins(16)), "the token has expired");
}

fn sdk_for(double: &AwsDouble) -> Aws {
    let session = Some(double::SESSION_TOKEN.into());
    let keys =
        Credentials::new(double::ACCESS_KEY_ID, double::SECRET_ACCESS_KEY, session, None, "test");
    let config = SdkConfig::builder()
        .behavior_version(BehaviorVersion::latest())
        .endpoint_url(double.url())
        .region(Region::new(double::REGION))
        .credentials_provider(SharedCredentialsProvider::new(keys));
    config.build().into()
}

#[tokio::test]
async fn the_token_is_renewed_in_time_and_after_a_long_freeze() {
    let account = Account::with(&startline_harness::Cluster::shared().await).await;
    let arn = format!("arn:aws:eks:{}:{}:cluster/ci", double::REGION, double::ACCOUNT);
    let cluster = Cluster::eks(&sdk_for(&account.aws), &arn).await;
    let first = cluster.client().await.unwrap();
    first.apiserver_version().await.unwrap();

    let mut now = Moment::now();
    for minutes in [4, 4, 4, 4, 4, 16, 36 * 60] {
        let frozen = Duration::from_secs(minutes * 60);
        now = now + frozen;
        account.eks.advance_clock(frozen);
        cluster.client_at(now).await.unwrap().apiserver_version().await.unwrap();
    }
    assert!(first.apiserver_version().await.is_err(), "the first token should have expired");
    assert_eq!(account.eks.tokens().len(), 5, "at 0, 8, 16 and 36 minutes, and after the freeze");
}

#[tokio::test]
async fn a_connection_that_died_during_a_freeze_loses_no_job() {
    let (install, account, webhook) = warm_function().await;
    account.eks.silence_open_connections();
    webhook.send(&Delivery::job("queued", 2)).await.is(200, "stored");
    assert!(target(&install, 2).await.is_some());
}

#[tokio::test]
async fn the_first_delivery_after_a_ca_rotation_is_stored() {
    let (_install, account, webhook) = warm_function().await;
    // The function keeps the cluster's description for at least this long, whatever fails.
    let described = account.aws.count(Call::DescribeCluster);
    let is_kept = async || account.aws.count(Call::DescribeCluster) == described;
    throughout(Duration::from_secs(2), "no new DescribeCluster", is_kept).await;
    account.eks.rotate_ca();
    webhook.send(&Delivery::job("queued", 2)).await.is(200, "stored");
}

#[tokio::test]
async fn trouble_with_describe_cluster_does_not_stop_a_warm_function() {
    let (_install, account, webhook) = warm_function().await;
    account.aws.deny(Call::DescribeCluster);
    account.eks.silence_open_connections();
    webhook.send(&Delivery::job("queued", 2)).await.is(200, "stored");
    assert!(account.aws.count(Call::DescribeCluster) > 1);
}

#[tokio::test]
async fn each_missing_right_is_named_with_its_fix() {
    let install = install().await;
    let account = Account::with(&install.cluster).await;
    account.aws.deny(Call::DescribeCluster);
    account.eks.set_access_entry(false);
    let webhook = Webhook::lambda(account.host(function(&[&install]))).await;
    let send = async || webhook.send(&Delivery::job("queued", 1)).await;
    send().await.is(503, "failed").says("eks:DescribeCluster");

    account.aws.allow(Call::DescribeCluster);
    eventually("the next fix", async || send().await.message.contains("EKS access entry")).await;
    account.eks.set_access_entry(true);
    eventually("the job to be stored", async || send().await.status == 200).await;
}

#[tokio::test]
async fn a_cold_function_asks_for_its_secret_and_its_cluster_side_by_side() {
    let install = install().await;
    let account = Account::with(&install.cluster).await;
    account.aws.hold_until_all_arrive(&[Call::GetSecretValue, Call::DescribeCluster]);
    let mut function = account.host(function(&[&install]));
    function.env_remove("STARTLINE_WEBHOOK_SECRET");
    function.env("STARTLINE_WEBHOOK_SECRET_ARN", account.aws.put_secret("webhook", SECRET));
    Webhook::lambda(function).await.send(&Delivery::job("queued", 1)).await.is(200, "stored");
}
