//! Proxies that make a loopback server look like one across a network.

use std::{
    io,
    net::SocketAddr,
    time::{Duration, Instant},
};

use startline_harness::Pki;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt, copy, copy_bidirectional},
    net::{TcpListener, TcpStream},
    sync::mpsc::unbounded_channel,
    task::{JoinSet, spawn_blocking},
};

/// Stops when dropped.
pub struct Proxy {
    pub address: SocketAddr,
    _server: JoinSet<()>,
}

impl Proxy {
    /// Adds `delay` to every round trip, TCP's and TLS's handshakes included.
    pub async fn delaying(server: SocketAddr, delay: Duration) -> Self {
        Self::start(server, move |client, server| delayed(client, server, delay)).await
    }

    /// Serves TLS for a server that does not.
    pub async fn with_tls(server: SocketAddr, pki: &Pki) -> Self {
        let tls = pki.acceptor();
        Self::start(server, move |client, mut server| {
            let handshake = tls.accept(client);
            async move { copy_bidirectional(&mut handshake.await?, &mut server).await.map(drop) }
        })
        .await
    }

    async fn start<F: Future<Output = io::Result<()>> + Send + 'static>(
        server: SocketAddr,
        relay: impl Fn(TcpStream, TcpStream) -> F + Send + 'static,
    ) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.expect("a port");
        let (address, mut task) = (listener.local_addr().expect("an address"), JoinSet::new());
        task.spawn(async move {
            let mut relays = JoinSet::new();
            while let Ok((client, _)) = listener.accept().await {
                let server = TcpStream::connect(server).await.expect("the server listens");
                client.set_nodelay(true).and(server.set_nodelay(true)).expect("open sockets");
                relays.spawn(relay(client, server));
            }
        });
        Self { address, _server: task }
    }
}

/// The whole delay falls on the way there. Loopback cannot slow TCP's handshake, so no byte sets out
/// before that would have ended. This is true to life for a client that has its first bytes ready,
/// or prepares them on another thread; it flatters one that only begins when `connect` returns.
async fn delayed(mut client: TcpStream, mut server: TcpStream, delay: Duration) -> io::Result<()> {
    let ((mut from_client, mut to_client), (mut from_server, mut to_server)) =
        (client.split(), server.split());
    let (sender, mut under_way) = unbounded_channel();
    let read = async move {
        let (mut buffer, connected) = (vec![0; 1 << 16], Instant::now() + delay);
        while let length @ 1.. = from_client.read(&mut buffer).await? {
            _ = sender.send((Instant::now().max(connected) + delay, buffer[..length].to_vec()));
        }
        Ok(())
    };
    let write = async {
        while let Some((due, bytes)) = under_way.recv().await {
            // Tokio's timers round up to a millisecond, which would add a twentieth.
            spawn_blocking(move || std::thread::sleep(due - Instant::now())).await?;
            to_server.write_all(&bytes).await?;
        }
        to_server.shutdown().await
    };
    tokio::try_join!(read, write, copy(&mut from_server, &mut to_client)).map(drop)
}
