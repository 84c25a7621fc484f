//! What the file says of supervisord itself, and not of its programs.

use super::definition::Definition;
use super::http_server::{Credentials, HttpServer};
use super::include::Document;
use super::program;
use crate::compat::supervisord::log::Level;
use crate::config::error::ConfigError;
use crate::config::output::LogFile;
use crate::config::{load, values};
use crate::types::User;
use serde::{Deserialize, Serialize};
use std::path::{Path, PathBuf};

/// What a run shows to supervisord's tools, whether it is called as lameduck or as supervisord.
#[derive(Default, Serialize, Deserialize)]
pub struct Settings {
    pub pid_file: Option<PathBuf>,
    pub identifier: Option<String>,
    /// The Unix sockets of each file come before its ports.
    pub servers: Vec<HttpServer>,
    pub definitions: Vec<Definition>,
}

/// How the process begins, under supervisord's name. A key that is not given is `None`.
pub struct Startup {
    pub stays_in_foreground: bool,
    pub is_silent: bool,
    pub user: Option<User>,
    pub directory: Option<PathBuf>,
    pub umask: Option<u32>,
    pub log: LogFile,
    pub log_level: Level,
    pub min_descriptors: Option<u32>,
    pub min_processes: Option<u32>,
}

/// Where the file says that the server is, and the credentials for a client.
#[derive(Default)]
pub struct ServerPlace {
    pub url: Option<String>,
    pub socket: Option<PathBuf>,
    /// The `port` of `[inet_http_server]`, which may have a host in front.
    pub port: Option<String>,
    pub pid_file: Option<PathBuf>,
    pub username: Option<String>,
    pub password: Option<String>,
}

impl ServerPlace {
    /// Ignores faults in the file, which must not cut a client off from a server that is running.
    pub fn read(path: &Path) -> Result<Self, String> {
        let document = Document::read_up_to_fault(path, load::source(path)?);
        let mut top = document.section("supervisord");
        let environment = top
            .text_expanded_twice("environment")
            .and_then(|text| top.variables(text))
            .unwrap_or_default();
        top.environments.push(&environment);

        let text = |section: &str, key: &str| top.at(section).text(key).unwrap_or_default();
        let path = |section: &str, key: &str| {
            let file = top.at(section).optional_path(key).unwrap_or_default();
            file.map(|file| file.path)
        };
        Ok(Self {
            url: text("supervisorctl", "serverurl"),
            socket: path("unix_http_server", "file"),
            port: text("inet_http_server", "port"),
            pid_file: path("supervisord", "pidfile"),
            username: text("supervisorctl", "username"),
            password: text("supervisorctl", "password"),
        })
    }

    pub fn credentials(&self) -> Option<Credentials> {
        Some(Credentials { username: self.username.clone()?, password: self.password.clone()? })
    }
}

impl Startup {
    pub fn of(document: &Document) -> Result<Self, ConfigError> {
        let own = document.section("supervisord");
        let log =
            own.optional_path("logfile")?.unwrap_or_else(|| own.path("logfile", "supervisord.log"));
        Ok(Self {
            stays_in_foreground: own.get("nodaemon", values::switch)?.unwrap_or(false),
            is_silent: own.get("silent", values::switch)?.unwrap_or(false),
            user: own.get("user", values::user)?,
            directory: own.optional_path("directory")?.map(|folder| folder.path),
            umask: own.get("umask", values::umask)?,
            log: program::log_file(&own, "logfile", log)?,
            log_level: own.get("loglevel", Level::parse)?.unwrap_or(Level::Info),
            min_descriptors: own.get("minfds", values::count)?,
            min_processes: own.get("minprocs", values::count)?,
        })
    }
}
