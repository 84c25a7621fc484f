//! Runs in a child: finds what would keep a service from starting, without starting it.

use crate::config::{Argv, Check, Listen, ServiceSpec};
use crate::engine::{Depth, Engine, Scan, Unit};
use crate::runtime::scan::Scanner;
use crate::runtime::sockets::{self, KeptSockets};
use crate::sys::safe_path::{SafePath, is_kind};
use crate::sys::unix::{self, UnixSocket};
use crate::sys::{env_file, program, reason, tcp, users};
use crate::types::cannot_run;
use std::collections::HashMap;
use std::ffi::{OsStr, OsString};
use std::io;
use std::path::Path;
use std::time::Instant;

#[derive(Clone, Copy, PartialEq)]
pub enum EnvFiles {
    Needed,
    /// A service that starts before this one may write the env files.
    MayComeLater,
}

pub struct Preflight<'a> {
    engine: &'a Engine,
    kept: &'a KeptSockets,
    scanner: &'a mut Scanner,
    /// The ports that the services listen on, found at the first need.
    own_ports: Option<Vec<u16>>,
}

impl<'a> Preflight<'a> {
    pub fn new(engine: &'a Engine, kept: &'a KeptSockets, scanner: &'a mut Scanner) -> Self {
        Self { engine, kept, scanner, own_ports: None }
    }

    pub fn check(&mut self, spec: &ServiceSpec, env_files: EnvFiles) -> Result<(), String> {
        for file in spec.outputs.iter().filter_map(|output| output.file()) {
            file.check_writable()?;
        }
        for address in &spec.listen {
            self.check_socket(address).map_err(|error| sockets::cannot_listen(address, error))?;
        }
        if let Some(owner) = &spec.listen_owner {
            users::find(owner)?;
        }

        let account = spec.user.as_ref().map(users::find).transpose()?;
        let from_files = match env_file::read(&spec.env_files) {
            Ok(variables) => variables,
            // The file could set PATH, so the program cannot be looked for either.
            Err(_) if env_files == EnvFiles::MayComeLater => return Ok(()),
            Err(why) => return Err(why),
        };

        let search_path = search_path(spec, from_files);
        let check = || check_programs(spec, search_path.as_deref());
        match account {
            // A start as a user that lameduck cannot become fails by itself, and the reload then
            // undoes that change.
            Some(account) => users::acting_as(&account, check).unwrap_or(Ok(())),
            None => check(),
        }
    }

    /// A socket that lameduck or one of its services has now may be free by the service's turn.
    fn check_socket(&mut self, address: &Listen) -> io::Result<()> {
        match address {
            Listen::Tcp(_) if self.kept.has_port_of(address) => Ok(()),
            Listen::Tcp(addresses) => {
                let Err(error) = tcp::listen(addresses) else {
                    return Ok(());
                };
                if error.kind() == io::ErrorKind::AddrInUse && self.is_own_port(address) {
                    return Ok(());
                }
                Err(error)
            }
            Listen::Unix(path) => self.check_socket_path(path),
        }
    }

    fn check_socket_path(&mut self, path: &Path) -> io::Result<()> {
        let file = SafePath::find(path, false)?;
        let Some(status) = file.status()? else {
            return file.check_folder();
        };
        if !is_kind(&status, libc::S_IFSOCK) {
            return Err(nix::errno::Errno::EADDRINUSE.into());
        }
        if self.kept.has_file_at(path) {
            return Ok(());
        }
        let listener = unix::address(path.as_os_str().as_encoded_bytes())
            .and_then(|address| UnixSocket::connect(&address)?.peer_pid());
        match listener {
            Ok(pid) if self.scanner.our_child_above(pid).is_none() => {
                Err(nix::errno::Errno::EADDRINUSE.into())
            }
            _ => Ok(()),
        }
    }

    fn is_own_port(&mut self, address: &Listen) -> bool {
        let own_ports = self.own_ports.get_or_insert_with(|| {
            let units = self.engine.services().ids().into_iter().map(Unit::Service).collect();
            let scan = Scan { units, depth: Depth::Full, ..Scan::default() };
            let snapshot = self.scanner.scan(&scan, self.engine.tracker(), &[], Instant::now());
            let listeners =
                snapshot.processes.iter().flat_map(|process| &process.details.listeners);
            listeners.filter_map(|listener| listener.port()).collect()
        });
        address.port().is_some_and(|port| own_ports.contains(&port))
    }
}

fn search_path(spec: &ServiceSpec, mut from_files: HashMap<String, OsString>) -> Option<OsString> {
    if let Some((_, value)) = spec.env.iter().rfind(|(name, _)| name == "PATH") {
        return Some(value.clone());
    }
    from_files.remove("PATH").or_else(|| std::env::var_os("PATH"))
}

fn check_programs(spec: &ServiceSpec, search_path: Option<&OsStr>) -> Result<(), String> {
    let mut workdir = Path::new("");
    if let Some(folder) = &spec.workdir {
        workdir = &folder.path;
        program::check_folder(workdir)
            .map_err(|error| format!("workdir {folder}: {}", reason(error)))?;
    }

    let check_program = |argv: &Argv| match argv.first() {
        Some(name) => {
            program::check(name, search_path, workdir).map_err(|why| cannot_run(argv, &why))
        }
        None => Ok(()),
    };
    check_program(&spec.argv)?;
    for argv in spec.checks().filter_map(Check::argv) {
        // The service itself may make the program of its check, if that is given by a path.
        let is_path = argv.first().is_some_and(|name| name.as_encoded_bytes().contains(&b'/'));
        if !is_path {
            check_program(argv)?;
        }
    }
    Ok(())
}
