//! Talking over loopback.

use std::net::{Ipv4Addr, SocketAddr, TcpListener, UdpSocket};

/// For a program that cannot listen on port 0: an address that stays ours until this process ends.
///
/// It lies below the range that Linux hands to outgoing connections, and holding the UDP port of
/// the same number keeps other test processes off it.
pub fn reserve_port() -> SocketAddr {
    for _ in 0..1000 {
        let address = SocketAddr::from((Ipv4Addr::LOCALHOST, fastrand::u16(20_000..32_000)));
        if let Ok(reservation) = UdpSocket::bind(address)
            && TcpListener::bind(address).is_ok()
        {
            std::mem::forget(reservation);
            return address;
        }
    }
    panic!("no free port on loopback");
}

/// A client for plain HTTP, which ignores any proxy in the environment.
pub fn http_client() -> reqwest::Client {
    let client = reqwest::Client::builder().no_proxy().tls_certs_only([]);
    client.timeout(crate::PATIENCE).build().expect("a client")
}
