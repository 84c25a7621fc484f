//! `[unix_http_server]` and `[inet_http_server]`.

use super::section::Section;
use crate::config::error::ConfigError;
use crate::config::values;
use crate::sys::ask_child::ask_child;
use crate::sys::safe_path::without_group;
use crate::sys::users::{self, Account};
use crate::types::FilePath;
use serde::{Deserialize, Serialize};
use std::net::{IpAddr, Ipv4Addr, SocketAddr, ToSocketAddrs};

const MAX_SERVERS: usize = 16;
const DEFAULT_MODE: u32 = 0o700;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct HttpServer {
    pub address: ServerAddress,
    pub credentials: Option<Credentials>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub enum ServerAddress {
    Unix {
        file: FilePath,
        mode: u32,
        owner: Option<Account>,
    },
    /// `host` is the host name in the URL that the programs are given.
    Tcp {
        address: SocketAddr,
        host: String,
    },
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Credentials {
    pub username: String,
    /// In a server's section, the password may be `{SHA}` and a hash.
    pub password: String,
}

/// Adds the servers that `servers` lacks. A section's name may go on after a colon.
pub(super) fn read_all(
    top: &Section<'_>,
    servers: &mut Vec<HttpServer>,
) -> Result<(), ConfigError> {
    for kind in ["unix_http_server", "inet_http_server"] {
        let of_kind =
            top.ini.sections.iter().filter(|section| section.name.split(':').next() == Some(kind));
        for (index, header) in of_kind.enumerate() {
            let section = top.at(&header.name);
            if index == MAX_SERVERS {
                let why = format!("more than {MAX_SERVERS} sections of this kind");
                return Err(section.error("name", &why));
            }
            let credentials = credentials(&section)?;
            let address = if kind == "unix_http_server" {
                unix_address(&section)?
            } else {
                tcp_address(&section, credentials.as_ref())?
            };
            let Some(address) = address else {
                continue;
            };
            if !servers.iter().any(|server| server.address == address) {
                servers.push(HttpServer { address, credentials });
            }
        }
    }
    Ok(())
}

/// An empty username turns authentication off, as it does in supervisord.
fn credentials(section: &Section<'_>) -> Result<Option<Credentials>, ConfigError> {
    match (section.text("username")?, section.text("password")?) {
        (None, None) => Ok(None),
        (Some(username), Some(_)) if username.is_empty() => Ok(None),
        (Some(username), Some(password)) => Ok(Some(Credentials { username, password })),
        (Some(_), None) => Err(section.error("username", "it needs a password too")),
        (None, Some(_)) => Err(section.error("password", "it needs a username too")),
    }
}

fn unix_address(section: &Section<'_>) -> Result<Option<ServerAddress>, ConfigError> {
    let Some(file) = section.optional_path("file")? else {
        section.warn("file", "missing, so nothing listens");
        return Ok(None);
    };
    let mut mode = section.get("chmod", socket_mode)?.unwrap_or(DEFAULT_MODE);
    let owner = match section.get("chown", values::user)?.map(|user| users::find(&user)) {
        Some(Err(why)) => {
            section.warn(
                "chown",
                &format!("{why}, so the socket keeps its owner, and its group is shut out"),
            );
            mode = without_group(mode);
            None
        }
        Some(Ok(account)) => Some(account),
        None => None,
    };
    Ok(Some(ServerAddress::Unix { file, mode, owner }))
}

/// Real configurations have modes such as 4770, whose first digit means nothing for a socket.
fn socket_mode(typed: &[u8]) -> values::Parsed<u32> {
    let mode = u32::from_str_radix(values::keyword(typed).trim_start_matches("0o"), 8);
    mode.map(|mode| mode & 0o777).or(Err("not an octal number"))
}

fn tcp_address(
    section: &Section<'_>,
    credentials: Option<&Credentials>,
) -> Result<Option<ServerAddress>, ConfigError> {
    let Some(text) = section.text("port")? else {
        section.warn("port", "missing, so nothing listens");
        return Ok(None);
    };
    let text = values::keyword(text.as_bytes());
    let (host, port) = text.rsplit_once(':').unwrap_or(("", &text));
    let port = values::port(port.as_bytes()).map_err(|why| section.error("port", why))?;

    let at = |ip: IpAddr, host: &str| {
        Ok(Some(ServerAddress::Tcp { address: SocketAddr::new(ip, port), host: host.into() }))
    };
    let ip: Option<IpAddr> = match host {
        "" | "*" => Some(Ipv4Addr::UNSPECIFIED.into()),
        "localhost" => Some(Ipv4Addr::LOCALHOST.into()),
        _ => host.trim_start_matches('[').trim_end_matches(']').parse().ok(),
    };

    let has_password = credentials.is_some_and(|credentials| !credentials.password.is_empty());
    if !has_password && !ip.is_some_and(|ip| ip.is_loopback()) {
        let why = format!(
            "with no password, it is bound on 127.0.0.1:{port} only; add a username and a password"
        );
        section.warn("port", &why);
        return at(Ipv4Addr::LOCALHOST.into(), "127.0.0.1");
    }
    match ip.or_else(|| resolve(host)) {
        Some(ip) if ip.is_unspecified() => at(ip, "localhost"),
        Some(ip) => at(ip, host),
        None => {
            section.warn("port", "its host is not known, so nothing listens");
            Ok(None)
        }
    }
}

/// supervisord listens only on IPv4.
fn resolve(host: &str) -> Option<IpAddr> {
    let look_up = || {
        let mut addresses = (host, 0).to_socket_addrs().ok()?;
        addresses.find(SocketAddr::is_ipv4).map(|address| address.ip())
    };
    ask_child(look_up).ok()?
}
