//! A forward proxy that knows only CONNECT.

use std::{
    io,
    net::{Ipv4Addr, SocketAddr},
    sync::Arc,
};

use base64::{Engine, prelude::BASE64_STANDARD};
use parking_lot::Mutex;
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader, copy_bidirectional},
    net::{TcpListener, TcpStream},
};
use tokio_util::task::AbortOnDropHandle;

use crate::Github;

/// Tunnels every CONNECT to the double, whichever host it names. A client can thus use
/// `https://ghes.test` or `https://api.github.com` without a packet leaving the machine.
pub struct Proxy {
    address: SocketAddr,
    tunnels: Arc<Mutex<Vec<String>>>,
    _task: AbortOnDropHandle<()>,
}

impl Proxy {
    /// Given a `login` (`user:password`), the proxy refuses clients that lack it.
    pub async fn start(github: &Github, login: Option<&str>) -> Self {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await.expect("bind the proxy");
        let address = listener.local_addr().expect("a bound socket has an address");
        let tunnels = Arc::<Mutex<Vec<String>>>::default();
        let (upstream, log) = (github.address(), tunnels.clone());
        let login = login.map(|login| format!("Basic {}", BASE64_STANDARD.encode(login)));
        let task = tokio::spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                tokio::spawn(tunnel(client, upstream, login.clone(), log.clone()));
            }
        });
        Self { address, tunnels, _task: AbortOnDropHandle::new(task) }
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    /// The `host:port` of every tunnel so far.
    pub fn tunnels(&self) -> Vec<String> {
        self.tunnels.lock().clone()
    }
}

async fn tunnel(
    client: TcpStream,
    upstream: SocketAddr,
    login: Option<String>,
    log: Arc<Mutex<Vec<String>>>,
) -> io::Result<()> {
    let mut client = BufReader::new(client);
    let mut head = String::new();
    while client.read_line(&mut head).await? > "\r\n".len() {}
    let Some(target) = head.strip_prefix("CONNECT ").and_then(|rest| rest.split(' ').next()) else {
        return client
            .write_all(b"HTTP/1.1 405 Method Not Allowed\r\ncontent-length: 0\r\n\r\n")
            .await;
    };
    let mut headers = head.lines().filter_map(|line| line.split_once(": "));
    let given = headers
        .find(|(name, _)| name.eq_ignore_ascii_case("proxy-authorization"))
        .map(|(_, value)| value);
    if login.is_some() && given != login.as_deref() {
        return client
            .write_all(b"HTTP/1.1 407 Proxy Authentication Required\r\ncontent-length: 0\r\n\r\n")
            .await;
    }
    log.lock().push(target.into());
    let mut server = TcpStream::connect(upstream).await?;
    client.write_all(b"HTTP/1.1 200 Connection established\r\n\r\n").await?;
    copy_bidirectional(&mut client, &mut server).await.map(drop)
}
