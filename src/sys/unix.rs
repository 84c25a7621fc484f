//! Unix sockets that never block, and know who sent each message.

use crate::types::Pid;
use nix::errno::Errno;
use nix::sys::socket::{
    self, AddressFamily, Backlog, ControlMessage, ControlMessageOwned, MsgFlags, SockFlag,
    SockType, UnixAddr, sockopt,
};
use nix::sys::stat::{self, Mode};
use std::io::{IoSlice, IoSliceMut};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd, RawFd};
use std::path::Path;
use std::time::SystemTime;

/// The longest notification that systemd takes.
const MAX_MESSAGE: usize = 4096;
const MAX_NAMES_TRIED: u32 = 10_000;
const FLAGS: SockFlag = SockFlag::SOCK_CLOEXEC.union(SockFlag::SOCK_NONBLOCK);

/// What one read gave, and who sent it by the kernel's word.
pub struct Message {
    pub sender: Credentials,
    pub bytes: Vec<u8>,
}

pub struct UnixSocket {
    fd: OwnedFd,
}

/// Who sent a message. The kernel fills this in, so the sender cannot forge it.
#[derive(Clone, Copy)]
pub struct Credentials {
    /// 0 if the sender is outside this PID namespace.
    pub pid: Pid,
    pub uid: u32,
}

/// A name that starts with `@` is in the abstract namespace.
pub fn address(name: &[u8]) -> nix::Result<UnixAddr> {
    match name.strip_prefix(b"@") {
        Some(name) => UnixAddr::new_abstract(name),
        None => UnixAddr::new(name),
    }
}

/// The kind of address that lameduck's own sockets have.
pub fn numbered(number: u32) -> nix::Result<UnixAddr> {
    address(format!("@{number:05x}").as_bytes())
}

/// A socket that `bind` makes gets this mode. A later `chmod` could be led astray by a link.
pub fn with_mode<T>(mode: u32, bind: impl FnOnce() -> T) -> T {
    let umask = stat::umask(Mode::from_bits_truncate(!mode & 0o777));
    let bound = bind();
    stat::umask(umask);
    bound
}

pub fn send_with_descriptor(
    socket: impl AsFd,
    message: &[u8],
    descriptor: Option<BorrowedFd<'_>>,
) -> nix::Result<()> {
    let number = descriptor.map(|descriptor| [descriptor.as_raw_fd()]);
    let rights = number.as_ref().map(|number| ControlMessage::ScmRights(number));
    let socket = socket.as_fd().as_raw_fd();
    let pieces = [IoSlice::new(message)];
    socket::sendmsg::<()>(socket, &pieces, rights.as_slice(), MsgFlags::MSG_NOSIGNAL, None)
        .map(drop)
}

pub struct Received {
    pub length: usize,
    pub descriptor: Option<OwnedFd>,
}

pub fn receive_with_descriptor(socket: impl AsFd, buffer: &mut [u8]) -> nix::Result<Received> {
    let socket = socket.as_fd().as_raw_fd();
    let mut pieces = [IoSliceMut::new(buffer)];
    let mut control = nix::cmsg_space!(RawFd);
    let flags = MsgFlags::MSG_CMSG_CLOEXEC | MsgFlags::MSG_DONTWAIT;
    let message = socket::recvmsg::<()>(socket, &mut pieces, Some(&mut control), flags)?;
    let descriptor = match message.cmsgs().ok().and_then(|mut messages| messages.next()) {
        Some(ControlMessageOwned::ScmRights(numbers)) => {
            // SAFETY: the kernel has just made the descriptor for this process.
            numbers.first().map(|&number| unsafe { OwnedFd::from_raw_fd(number) })
        }
        _ => None,
    };
    Ok(Received { length: message.bytes, descriptor })
}

impl AsFd for UnixSocket {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.fd.as_fd()
    }
}

impl From<UnixSocket> for OwnedFd {
    fn from(UnixSocket { fd }: UnixSocket) -> Self {
        fd
    }
}

impl UnixSocket {
    fn open(kind: SockType) -> nix::Result<Self> {
        Self::wrap(socket::socket(AddressFamily::Unix, kind, FLAGS, None)?)
    }

    /// Binds a socket to a free abstract name of five hex digits. gVisor would not pick such a
    /// name.
    fn named(kind: SockType) -> nix::Result<Self> {
        let socket = Self::open(kind)?;
        let first = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().subsec_micros();
        for number in first..first + MAX_NAMES_TRIED {
            match socket::bind(socket.fd.as_raw_fd(), &numbered(number)?) {
                Err(Errno::EADDRINUSE) => {}
                Err(errno) => return Err(errno),
                Ok(()) => return Ok(socket),
            }
        }
        Err(Errno::EADDRINUSE)
    }

    pub fn pair() -> nix::Result<(Self, Self)> {
        let (one, other) = socket::socketpair(AddressFamily::Unix, SockType::Stream, None, FLAGS)?;
        Ok((Self::wrap(one)?, Self::wrap(other)?))
    }

    /// Fails if `fd` is no Unix socket.
    pub fn wrap(fd: OwnedFd) -> nix::Result<Self> {
        socket::setsockopt(&fd, sockopt::PassCred, &true)?;
        Ok(Self { fd })
    }

    pub fn for_datagrams() -> nix::Result<Self> {
        Self::named(SockType::Datagram)
    }

    /// Any user may write to the socket. This fails if anything is at `path`, a link included.
    pub fn for_datagrams_at(path: &Path) -> nix::Result<Self> {
        let socket = Self::open(SockType::Datagram)?;
        let address = UnixAddr::new(path)?;
        with_mode(0o666, || socket::bind(socket.fd.as_raw_fd(), &address))?;
        Ok(socket)
    }

    pub fn listen() -> nix::Result<Self> {
        let socket = Self::named(SockType::Stream)?;
        socket::listen(&socket.fd, Backlog::MAXALLOWABLE)?;
        Ok(socket)
    }

    pub fn accept(&self) -> nix::Result<Self> {
        Self::wrap(socket::accept4(&self.fd, FLAGS)?)
    }

    pub fn connect(to: &UnixAddr) -> nix::Result<Self> {
        let socket = Self::open(SockType::Stream)?;
        socket::connect(socket.fd.as_raw_fd(), to)?;
        Ok(socket)
    }

    /// The process that listens at the other end. 0 if it is outside this PID namespace.
    pub fn peer_pid(&self) -> nix::Result<Pid> {
        Ok(Pid(socket::getsockopt(&self.fd, sockopt::PeerCredentials)?.pid()))
    }

    /// The socket's abstract name, with its `@`.
    pub fn name(&self) -> nix::Result<String> {
        let address: UnixAddr = socket::getsockname(self.fd.as_raw_fd())?;
        Ok(format!("@{}", String::from_utf8_lossy(address.as_abstract().unwrap_or_default())))
    }

    pub fn send_to(&self, message: &[u8], to: &UnixAddr) -> nix::Result<()> {
        socket::sendto(self.fd.as_raw_fd(), message, to, MsgFlags::MSG_NOSIGNAL).map(drop)
    }

    pub fn send(&self, bytes: &[u8]) -> nix::Result<usize> {
        socket::send(self.fd.as_raw_fd(), bytes, MsgFlags::MSG_NOSIGNAL | MsgFlags::MSG_DONTWAIT)
    }

    /// There is no room for descriptors that come with a message, so the kernel closes them.
    pub fn receive(&self) -> nix::Result<Message> {
        #[repr(C)]
        struct Control {
            header: libc::cmsghdr,
            credentials: libc::ucred,
        }

        let mut message = vec![0u8; MAX_MESSAGE];
        let mut piece =
            libc::iovec { iov_base: message.as_mut_ptr().cast(), iov_len: message.len() };
        // SAFETY: all zeroes is valid for both of its fields.
        let mut control: Control = unsafe { std::mem::zeroed() };
        // SAFETY: all zeroes is a valid header.
        let mut header: libc::msghdr = unsafe { std::mem::zeroed() };
        header.msg_iov = &raw mut piece;
        header.msg_iovlen = 1;
        header.msg_control = (&raw mut control).cast();
        header.msg_controllen = size_of::<Control>() as _;

        // SAFETY: the header points to live locals of the sizes given.
        let length = unsafe { libc::recvmsg(self.fd.as_raw_fd(), &mut header, libc::MSG_DONTWAIT) };
        let length = Errno::result(length)?;
        if control.header.cmsg_type != libc::SCM_CREDENTIALS && length > 0 {
            return Err(Errno::EPROTO);
        }

        message.truncate(length as usize);
        let libc::ucred { pid, uid, .. } = control.credentials;
        Ok(Message { sender: Credentials { pid: Pid(pid), uid }, bytes: message })
    }
}
