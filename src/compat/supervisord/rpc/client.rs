//! The XML-RPC client, for a supervisorctl that can reach only the server's socket.

use super::{auth, http, routes, xml};
use crate::compat::supervisord::api::Fault;
use crate::compat::supervisord::file::Credentials;
use crate::sys::poll::Interest;
use crate::sys::stream_socket::StreamSocket;
use nix::errno::Errno;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value;
use std::io;
use std::net::TcpStream;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;

pub use routes::{FOLLOW_INTERVAL, MAIN_TAIL, PROGRAM_TAIL, follower};

const ESCAPED: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'/').remove(b':').remove(b'-').remove(b'_').remove(b'.');

#[derive(Clone)]
pub enum Address {
    Unix(PathBuf),
    /// `HOST:PORT`.
    Tcp(String),
}

pub struct Client {
    pub address: Address,
    pub credentials: Option<Credentials>,
}

pub enum Error {
    Io(io::Error),
    Unauthorized,
    /// Holds HTTP's code.
    Refused(u16),
    Malformed,
}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        Self::Io(error)
    }
}

impl From<Errno> for Error {
    fn from(errno: Errno) -> Self {
        Self::Io(errno.into())
    }
}

/// A response whose head has been read.
pub struct Response {
    socket: StreamSocket,
    received: Vec<u8>,
    length: Option<usize>,
}

impl Address {
    pub fn of_url(url: &str) -> Option<Self> {
        if let Some(path) = url.strip_prefix("unix://") {
            return Some(Self::Unix(path.into()));
        }
        let host = url.strip_prefix("http://")?.split('/').next()?;
        Some(Self::Tcp(if host.contains(':') { host.into() } else { format!("{host}:80") }))
    }

    pub fn url(&self) -> String {
        match self {
            Self::Unix(path) => format!("unix://{}", path.display()),
            Self::Tcp(host) => format!("http://{host}"),
        }
    }
}

impl Client {
    pub fn call(&self, method: &str, params: &[Value]) -> Result<Result<Value, Fault>, Error> {
        let mut response = self.request("POST", routes::CALLS, &xml::call(method, params))?;
        let length = response.length.ok_or(Error::Malformed)?;
        while response.received.len() < length {
            response.await_more()?;
        }
        xml::parse_response(&response.received).or(Err(Error::Malformed))
    }

    pub fn get(&self, path: &str) -> Result<Response, Error> {
        self.request("GET", &utf8_percent_encode(path, ESCAPED).to_string(), "")
    }

    fn request(&self, method: &str, target: &str, body: &str) -> Result<Response, Error> {
        let (socket, host) = match &self.address {
            Address::Unix(path) => (StreamSocket::new(UnixStream::connect(path)?), "localhost"),
            Address::Tcp(host) => (StreamSocket::new(TcpStream::connect(host)?), host.as_str()),
        };
        let authorization = match &self.credentials {
            Some(credentials) => format!("Authorization: {}\r\n", auth::header_for(credentials)),
            None => String::new(),
        };
        let request = format!(
            "{method} {target} HTTP/1.1\r\nHost: {host}\r\n{authorization}Content-Type: text/xml\r\nContent-Length: {}\r\n\r\n{body}",
            body.len()
        );
        socket.write_all(request.as_bytes(), None)?;

        let mut response = Response { socket, received: Vec::new(), length: None };
        while !response.take_head()? {
            response.await_more()?;
        }
        Ok(response)
    }
}

impl Response {
    fn await_more(&mut self) -> nix::Result<()> {
        self.socket.wait(Interest::Read, None)?;
        self.read_more().map(drop)
    }

    /// Returns whether anything has come.
    fn read_more(&mut self) -> nix::Result<bool> {
        match self.socket.read_into(&mut self.received) {
            Ok(0) => Err(Errno::ECONNRESET),
            Ok(_) => Ok(true),
            Err(Errno::EAGAIN) => Ok(false),
            Err(errno) => Err(errno),
        }
    }

    /// Returns false while the head is incomplete.
    fn take_head(&mut self) -> Result<bool, Error> {
        let mut headers = [httparse::EMPTY_HEADER; 64];
        let mut head = httparse::Response::new(&mut headers);
        let httparse::Status::Complete(length) =
            head.parse(&self.received).or(Err(Error::Malformed))?
        else {
            return Ok(false);
        };
        match head.code.unwrap_or_default() {
            200 => {}
            401 => return Err(Error::Unauthorized),
            code => return Err(Error::Refused(code)),
        }
        self.length = http::header(head.headers, "Content-Length").and_then(http::number);
        self.received.drain(..length);
        Ok(true)
    }

    /// Takes the first chunk off what has been received, if all of it has come.
    fn take_chunk(&mut self) -> Result<Option<String>, Error> {
        let size = httparse::parse_chunk_size(&self.received).or(Err(Error::Malformed))?;
        let httparse::Status::Complete((start, length)) = size else {
            return Ok(None);
        };
        let Some((chunk, rest)) = self.received[start..].split_at_checked(length as usize) else {
            return Ok(None);
        };
        let Some(rest) = rest.strip_prefix(b"\r\n") else {
            return Ok(None);
        };
        let text = String::from_utf8_lossy(chunk).into();
        self.received = rest.into();
        Ok(Some(text))
    }

    /// Reads the next chunk of a tail without waiting. The text is empty if none has come.
    pub fn read_chunk(&mut self) -> Result<String, Error> {
        loop {
            if let Some(text) = self.take_chunk()? {
                return Ok(text);
            }
            if !self.read_more()? {
                return Ok(String::new());
            }
        }
    }
}
