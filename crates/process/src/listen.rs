//! A listening socket for whichever address families the kernel has.

use std::{
    io::{self, ErrorKind},
    net::{Ipv4Addr, Ipv6Addr, SocketAddr},
};

use socket2::{Domain, Socket, Type};
use tokio::net::TcpListener;

/// Connections that may wait to be accepted. The kernel lowers it to `net.core.somaxconn`.
const BACKLOG: i32 = 4096;

/// Listens on `address`. `[::]` means every interface over both IPv6 and IPv4, or over IPv4 alone
/// on a kernel without IPv6. Call it within a Tokio runtime.
pub fn listen(address: SocketAddr) -> io::Result<TcpListener> {
    TcpListener::from_std(with_fallback(address, bind)?.into())
}

fn with_fallback<T>(
    address: SocketAddr,
    bind: impl Fn(SocketAddr) -> io::Result<T>,
) -> io::Result<T> {
    match bind(address) {
        Err(error) if is_everywhere(address) && error.kind() != ErrorKind::AddrInUse => {
            bind((Ipv4Addr::UNSPECIFIED, address.port()).into())
        }
        outcome => outcome,
    }
}

fn bind(address: SocketAddr) -> io::Result<Socket> {
    let socket = Socket::new(Domain::for_address(address), Type::STREAM, None)?;
    if is_everywhere(address) {
        // The default is the node's `net.ipv6.bindv6only`.
        socket.set_only_v6(false)?;
    }
    socket.set_reuse_address(true)?;
    socket.set_nonblocking(true)?;
    socket.bind(&address.into())?;
    socket.listen(BACKLOG)?;
    Ok(socket)
}

fn is_everywhere(address: SocketAddr) -> bool {
    address.ip() == Ipv6Addr::UNSPECIFIED
}

#[cfg(test)]
mod tests {
    use std::net::TcpStream;

    use super::*;

    fn address(text: &str) -> SocketAddr {
        text.parse().unwrap()
    }

    #[tokio::test]
    async fn every_interface_is_reached_over_each_family_that_the_machine_has() {
        let listener = listen(address("[::]:0")).unwrap();
        let port = listener.local_addr().unwrap().port();
        TcpStream::connect(("127.0.0.1", port)).unwrap();
        let has_ipv6 = std::net::TcpListener::bind("[::1]:0").is_ok();
        assert_eq!(TcpStream::connect(("::1", port)).is_ok(), has_ipv6);
    }

    #[test]
    fn without_ipv6_only_the_address_for_every_interface_falls_back() {
        let ipv4_only = |address: SocketAddr| match address {
            SocketAddr::V4(_) => Ok(address),
            SocketAddr::V6(_) => Err(ErrorKind::Unsupported.into()),
        };
        let bound = |text| with_fallback(address(text), ipv4_only).ok();
        assert_eq!(bound("[::]:80"), Some(address("0.0.0.0:80")));
        assert_eq!(bound("127.0.0.1:80"), Some(address("127.0.0.1:80")));
        assert_eq!(bound("[::1]:80"), None);
    }

    #[tokio::test]
    async fn a_port_that_is_taken_is_an_error() {
        let first = listen(address("[::]:0")).unwrap();
        let again = listen((Ipv6Addr::UNSPECIFIED, first.local_addr().unwrap().port()).into());
        assert_eq!(again.unwrap_err().kind(), ErrorKind::AddrInUse);
    }
}
