//! The server's address families, and clients that hold connections without using them.

use std::net::SocketAddr;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::rig::{Delivery, Webhook, function, install};

async fn sending(address: SocketAddr, text: &str) -> TcpStream {
    let mut stream = TcpStream::connect(address).await.unwrap();
    stream.write_all(text.as_bytes()).await.unwrap();
    stream
}

/// All that the server sends before it closes the connection.
async fn rest(mut stream: TcpStream) -> String {
    let mut text = Vec::new();
    // It resets a connection that it has not read to the end.
    let _ = stream.read_to_end(&mut text).await;
    String::from_utf8(text).unwrap()
}

#[tokio::test]
async fn a_delivery_gets_through_while_more_connections_than_the_cap_are_held() {
    let install = install().await;
    let webhook = Webhook::server(function(&[&install])).await;
    let (address, pid) = (webhook.process().listening().await, webhook.process().id());
    let open_files = || std::fs::read_dir(format!("/proc/{pid}/fd")).unwrap().count();
    let mut held = Vec::new();
    for _ in 0..860 {
        held.push(sending(address, "").await);
    }
    webhook.send(&Delivery::job("queued", 1)).await.is(200, "stored");
    assert!((750..840).contains(&open_files()), "{} files are open", open_files());
}

#[tokio::test]
async fn a_head_that_is_too_large_or_never_ends_loses_its_connection() {
    let install = install().await;
    let webhook = Webhook::server(function(&[&install])).await;
    let address = webhook.process().listening().await;
    let head = |size| format!("GET /healthz HTTP/1.1\r\nx: {}", "x".repeat(size));
    let mut in_use = sending(address, &format!("{}\r\n\r\n", head(1))).await;
    let unfinished = sending(address, &head(1)).await;
    let began = tokio::time::Instant::now();

    assert!(rest(sending(address, &head(33 * 1024)).await).await.starts_with("HTTP/1.1 431"));
    assert_eq!(rest(unfinished).await, "");
    assert!(began.elapsed().as_secs() < 60, "it took the idle timeout");

    let last = format!("{}\r\nconnection: close\r\n\r\n", head(1));
    in_use.write_all(last.as_bytes()).await.unwrap();
    assert_eq!(rest(in_use).await.matches("HTTP/1.1 200").count(), 2);
}

#[tokio::test]
async fn large_unfinished_bodies_keep_out_no_usual_delivery() {
    let install = install().await;
    let webhook = Webhook::server(function(&[&install])).await;
    let address = webhook.process().listening().await;
    let start = "POST / HTTP/1.1\r\ncontent-length: 1048576\r\n\r\n";
    let mut held = Vec::new();
    for _ in 0..32 {
        held.push(sending(address, &format!("{start}{}", " ".repeat((1 << 20) - 1))).await);
    }
    webhook.send(&Delivery::job("queued", 1)).await.is(200, "stored");
}

#[tokio::test]
async fn a_port_alone_is_served_over_each_family_that_the_machine_has() {
    let install = install().await;
    let mut function = function(&[&install]);
    function.env("STARTLINE_LISTEN", ":0");
    let webhook = Webhook::server(function).await;
    let port = webhook.process().listening().await.port();
    for host in ["127.0.0.1", "::1"] {
        if std::net::TcpListener::bind((host, 0)).is_ok() {
            TcpStream::connect((host, port)).await.unwrap();
        }
    }
}
