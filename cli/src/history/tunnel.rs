//! A port on loopback that leads to the history's pod.

use std::net::Ipv4Addr;

use anyhow::{Context, Result, anyhow};
use k8s_openapi::api::core::v1::Pod;
use kube::api::Portforwarder;
use startline_cluster::{client, names::HISTORY_POD};
use tokio::net::{TcpListener, TcpStream};
use url::Url;

use super::NoHistory;
use crate::{
    cluster::{Cluster, call, failure},
    terminal,
};

/// It lasts as long as the process. Each connection gets a forward of its own, so the pod may restart.
pub async fn open(release: Cluster, port: u16) -> Result<Url> {
    let (name, _) = HISTORY_POD;
    let pod = call(release.api::<Pod>().get_opt(name)).await;
    let pod = pod.map_err(|error| {
        failure("reach the history, which is for the chart's history.viewers", &error)
    })?;
    let phase = pod
        .ok_or_else(|| anyhow!(NoHistory(release.namespace.clone())))?
        .status
        .and_then(|it| it.phase);
    anyhow::ensure!(
        phase.as_deref() == Some("Running"),
        "the history's pod does not run; see `kubectl -n {} describe pod {name}`",
        release.namespace
    );
    // A missing right is named now, not at the first connection.
    forward(&release).await?.abort();
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await;
    let listener = listener
        .with_context(|| format!("cannot listen on port {port}; choose another with --port"))?;
    let url = format!("http://{}/", listener.local_addr()?).parse()?;
    tokio::spawn(async move {
        while let Ok((socket, _)) = listener.accept().await {
            let release = release.clone();
            tokio::spawn(async move {
                match forward(&release).await {
                    Ok(forwarder) => relay(socket, forwarder).await,
                    Err(error) => terminal::print_error(&error),
                }
            });
        }
    });
    Ok(url)
}

async fn forward(release: &Cluster) -> Result<Portforwarder> {
    let (name, port) = HISTORY_POD;
    call(release.api::<Pod>().portforward(name, &[port])).await.map_err(|error| {
        let (cause, namespace) = (client::describe(&error), &release.namespace);
        anyhow!(
            "cannot forward a port to pod {name} in namespace {namespace}: {cause}; check that it runs, \
             and that you are among the chart's history.viewers"
        )
    })
}

async fn relay(mut socket: TcpStream, mut forwarder: Portforwarder) {
    if let Some(mut stream) = forwarder.take_stream(HISTORY_POD.1) {
        // Either side may hang up at any time.
        _ = tokio::io::copy_bidirectional(&mut socket, &mut stream).await;
    }
    forwarder.abort();
}
