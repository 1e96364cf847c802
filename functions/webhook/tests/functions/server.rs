//! The plain HTTP server, with slow clients and at shutdown.

use std::net::SocketAddr;

use futures::future::join_all;
use startline_harness::eventually;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::rig::{Delivery, Webhook, function, install, target};

/// Connects and sends the head of a request. `framing` says how its body will come.
async fn begin(address: SocketAddr, delivery: &Delivery, framing: &str) -> TcpStream {
    let headers =
        delivery.headers().into_iter().map(|(name, value)| format!("{name}: {value}\r\n"));
    let head =
        format!("POST / HTTP/1.1\r\nhost: test\r\n{}{framing}\r\n\r\n", String::from_iter(headers));
    let mut stream = TcpStream::connect(address).await.unwrap();
    stream.write_all(head.as_bytes()).await.unwrap();
    stream
}

/// The status of the next reply, whose head is consumed.
async fn status(stream: &mut TcpStream) -> u16 {
    let mut head = String::new();
    while !head.ends_with("\r\n\r\n") {
        head.push(stream.read_u8().await.unwrap().into());
    }
    head.split(' ').nth(1).unwrap().parse().unwrap()
}

#[tokio::test]
async fn slow_and_oversized_bodies_are_refused_and_hold_up_nobody() {
    let install = install().await;
    let webhook = Webhook::server(function(&[&install])).await;
    let (address, job) = (webhook.process().listening().await, Delivery::job("queued", 1));

    let mut slow = begin(address, &job, "content-length: 100").await;
    slow.write_all(b"{").await.unwrap();
    webhook.send(&job).await.is(200, "stored");
    assert_eq!(status(&mut slow).await, 408);

    let mut announced = begin(address, &job, "content-length: 25000000").await;
    assert_eq!(status(&mut announced).await, 413, "before a byte of the body is sent");

    let mut endless = begin(address, &job, "transfer-encoding: chunked").await;
    let chunk = format!("10000\r\n{}\r\n", " ".repeat(0x10000));
    endless.write_all(chunk.repeat(17).as_bytes()).await.unwrap();
    assert_eq!(status(&mut endless).await, 413);
}

#[tokio::test]
async fn unfinished_bodies_together_cannot_fill_the_memory() {
    let install = install().await;
    let webhook = Webhook::server(function(&[&install])).await;
    let (address, job) = (webhook.process().listening().await, Delivery::job("queued", 1));
    let nearly_all = vec![b' '; (1 << 20) - 1];
    let unfinished = async |_| {
        let mut stream = begin(address, &job, "content-length: 1048576").await;
        stream.write_all(&nearly_all).await.unwrap();
        status(&mut stream).await
    };
    let statuses = join_all((0..40).map(unfinished)).await;
    assert!(statuses.iter().filter(|&&it| it == 503).count() >= 8, "{statuses:?}");
    webhook.send(&job).await.is(200, "stored");
}

#[tokio::test]
async fn a_delivery_that_is_under_way_at_shutdown_is_stored() {
    let install = install().await;
    let webhook = Webhook::server(function(&[&install])).await;
    let (process, job) = (webhook.process(), Delivery::job("queued", 1));
    let address = process.listening().await;
    // This one leaves an idle connection behind.
    webhook.send(&Delivery::ping()).await.is(200, "pong");
    let framing = format!("expect: 100-continue\r\ncontent-length: {}", job.body.len());
    let mut under_way = begin(address, &job, &framing).await;
    assert_eq!(status(&mut under_way).await, 100);

    let finish = async {
        eventually("the port to close", async || TcpStream::connect(address).await.is_err()).await;
        under_way.write_all(&job.body).await.unwrap();
        status(&mut under_way).await
    };
    let (exit, status) = tokio::join!(process.terminate(), finish);
    assert_eq!((exit.code(), status), (Some(0), 200));
    assert!(target(&install, 1).await.is_some());
}
