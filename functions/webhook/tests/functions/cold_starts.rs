//! Cold starts with the endpoint and CA that Terraform gave the function.

use std::process::Command;

use startline_aws_double::Call;
use startline_harness::Install;

use crate::rig::{Account, Delivery, Webhook, function, install};

fn with_address(account: &Account, install: &Install) -> Command {
    let (cluster, mut function) = (account.eks.description(), account.host(function(&[install])));
    function.env("STARTLINE_EKS_ENDPOINT", cluster["endpoint"].as_str().unwrap());
    function.env("STARTLINE_EKS_CA", cluster["certificateAuthority"]["data"].as_str().unwrap());
    function
}

#[tokio::test]
async fn a_cold_start_needs_no_describe_cluster_and_outlasts_its_refusal() {
    let install = install().await;
    let account = Account::with(&install.cluster).await;
    account.aws.deny(Call::DescribeCluster);
    let webhook = Webhook::lambda(with_address(&account, &install)).await;
    webhook.send(&Delivery::job("queued", 1)).await.is(200, "stored");
    let described = account.aws.count(Call::DescribeCluster);

    account.eks.silence_open_connections();
    webhook.send(&Delivery::job("queued", 2)).await.is(200, "stored");
    assert!(account.aws.count(Call::DescribeCluster) > described, "a failure makes it ask");
}

#[tokio::test]
async fn describe_cluster_replaces_an_address_that_is_outdated_or_malformed() {
    let install = install().await;
    let account = Account::with(&install.cluster).await;
    let (outdated, mut malformed) =
        (with_address(&account, &install), with_address(&account, &install));
    malformed.env("STARTLINE_EKS_CA", "not base64");
    account.eks.rotate_ca();
    for function in [outdated, malformed] {
        Webhook::lambda(function).await.send(&Delivery::job("queued", 1)).await.is(200, "stored");
    }
}
