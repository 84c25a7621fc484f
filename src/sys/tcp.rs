//! TCP sockets that never block.

use nix::errno::Errno;
use nix::sys::socket::{
    self, AddressFamily, Backlog, SockFlag, SockType, SockaddrStorage, sockopt,
};
use std::io;
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::os::fd::{AsRawFd, OwnedFd};

fn open(address: SocketAddr) -> nix::Result<OwnedFd> {
    let family = match address {
        SocketAddr::V4(_) => AddressFamily::Inet,
        SocketAddr::V6(_) => AddressFamily::Inet6,
    };
    let flags = SockFlag::SOCK_NONBLOCK | SockFlag::SOCK_CLOEXEC;
    socket::socket(family, SockType::Stream, flags, None)
}

/// Listens on the first address whose family this machine has. `[::]` takes IPv4 as well.
pub fn listen(addresses: &[SocketAddr]) -> io::Result<TcpListener> {
    let mut result = Err(Errno::EADDRNOTAVAIL);
    for &address in addresses {
        result = listen_on(address);
        if !matches!(result, Err(Errno::EAFNOSUPPORT | Errno::EADDRNOTAVAIL)) {
            break;
        }
    }
    Ok(result?.into())
}

fn listen_on(address: SocketAddr) -> nix::Result<OwnedFd> {
    let fd = open(address)?;
    socket::setsockopt(&fd, sockopt::ReuseAddr, &true)?;
    if address.is_ipv6() {
        socket::setsockopt(&fd, sockopt::Ipv6V6Only, &false)?;
    }
    socket::bind(fd.as_raw_fd(), &SockaddrStorage::from(address))?;
    socket::listen(&fd, Backlog::MAXALLOWABLE)?;
    Ok(fd)
}

/// Begins to connect. The stream becomes writable when that has succeeded or failed.
pub fn connect(address: SocketAddr) -> io::Result<TcpStream> {
    let fd = open(address)?;
    match socket::connect(fd.as_raw_fd(), &SockaddrStorage::from(address)) {
        Ok(()) | Err(Errno::EINPROGRESS) => Ok(fd.into()),
        Err(errno) => Err(errno.into()),
    }
}
