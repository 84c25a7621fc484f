//! What a run shows to the tools that were written for supervisord: its log, its pidfile, its
//! events and its XML-RPC server. The runtime uses them only through `Facade`.

use super::file::{Definition, Settings};
use super::listeners::Listeners;
use super::log::Log;
use super::pid_file::PidFile;
use super::rpc::{RpcServer, SERVER_URL, SocketInUse};
use super::state::States;
use crate::config::output::LogFile;
use crate::config::{ServiceId, ServiceSpec};
use crate::engine::{Engine, LogEvent, Service, ServiceSet, StateChanged};
use crate::sys::folder::StartFolder;
use crate::sys::poll::PollSet;
use crate::sys::spawn::Pipes;
use crate::sys::streams::Stream;
use crate::sys::unix::UnixSocket;
use crate::types::{FilePath, Pid, Signal, Time, Utf8Decoder, earliest, path_name};
use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::os::fd::OwnedFd;
use std::path::PathBuf;

#[derive(Default)]
pub struct Facade {
    /// The settings that are in force, but with the definitions of the last reading.
    settings: Settings,
    /// The settings of a reading that has not been applied as a whole.
    last_read: Option<Settings>,
    /// What relative paths start from.
    start_folder: PathBuf,
    /// There is a log only under supervisord's name.
    log: Option<Log>,
    states: States,
    decoders: BTreeMap<(ServiceId, Stream), Utf8Decoder>,
    listeners: Listeners,
    pid_file: PidFile,
    server: RpcServer,
}

impl Facade {
    /// The facade for a run under lameduck's own name.
    pub fn new(settings: Settings) -> Self {
        Self {
            settings,
            start_folder: std::env::current_dir().unwrap_or_default(),
            ..Self::default()
        }
    }

    pub(super) fn as_supervisord(settings: Settings, start_folder: PathBuf, log: Log) -> Self {
        Self { settings, start_folder, log: Some(log), ..Self::default() }
    }

    fn is_supervisord(&self) -> bool {
        self.log.is_some()
    }

    fn identifier(&self) -> String {
        self.settings.identifier.clone().unwrap_or("supervisor".into())
    }

    /// Binds the XML-RPC sockets. The programs can run without them, so only a second supervisord
    /// is an error.
    pub fn listen(&mut self) -> Result<(), String> {
        let Err(SocketInUse(path)) =
            self.server.reconcile(&self.settings.servers, self.identifier(), &self.start_folder)
        else {
            return Ok(());
        };
        let why = format!("another program is already listening on {}", path_name(&path));
        if self.is_supervisord() {
            return Err(why);
        }
        log::warn!("{why}");
        Ok(())
    }

    pub fn open_log(&mut self, open_pipe: impl FnOnce(LogFile) -> io::Result<OwnedFd>) {
        if let Some(log) = &mut self.log {
            log.open(open_pipe);
        }
    }

    pub fn log_path(&self) -> Option<FilePath> {
        self.log.as_ref()?.path()
    }

    pub fn wants_all_output(&self) -> bool {
        self.log.as_ref().is_some_and(Log::shows_output)
    }

    /// Nothing can keep the run from starting any more.
    pub fn on_begun(&mut self) {
        if let Some(log) = &mut self.log {
            log.on_begun();
        }
    }

    pub fn on_read(&mut self, mut settings: Settings) {
        self.settings.definitions = std::mem::take(&mut settings.definitions);
        self.last_read = Some(settings);
    }

    pub fn apply_last_read(&mut self) {
        let Some(read) = self.last_read.take() else {
            return;
        };
        self.settings.servers = read.servers;
        // Under supervisord's name, flags may have given the pidfile and the identifier.
        if !self.is_supervisord() {
            self.settings.pid_file = read.pid_file;
            self.settings.identifier = read.identifier;
        }
        if let Err(why) = self.listen() {
            log::warn!("{why}");
        }
    }

    pub fn reconcile(&mut self, engine: &Engine) {
        let services = engine.services();
        // Under lameduck's own name, the pidfile is there only for event listeners.
        let has_pid_file = self.is_supervisord() || services.specs().any(|spec| spec.is_listener());
        let pid_file = if has_pid_file { self.settings.pid_file.as_ref() } else { None };
        self.pid_file.reconcile(pid_file.map(|path| self.start_folder.join(path)));
        self.states.forget_removed(services);
        self.decoders.retain(|&(id, _), _| services.get(id).is_some());
        self.listeners.reconcile(engine, self.identifier());
    }

    /// Returns the pid of a new child.
    pub fn ensure_server(&mut self, folder: &StartFolder, now: Time) -> Option<Pid> {
        self.server.ensure_child(folder, now)
    }

    pub fn pipes_for(&mut self, id: ServiceId, spec: &ServiceSpec) -> io::Result<Pipes> {
        if spec.is_listener() { self.listeners.connect(id, spec) } else { Ok(Pipes::default()) }
    }

    pub fn variables_for(&self, spec: &ServiceSpec) -> Vec<(&'static str, String)> {
        if !spec.has_identity_variables {
            return Vec::new();
        }
        let mut variables = vec![
            ("SUPERVISOR_ENABLED", "1".into()),
            ("SUPERVISOR_GROUP_NAME", spec.group().into()),
            ("SUPERVISOR_PROCESS_NAME", spec.name_in_group().into()),
        ];
        if let Some(url) = self.server.url() {
            variables.push((SERVER_URL, url));
        }
        variables
    }

    /// The programs of the last reading, and the services of files in another format.
    pub fn definitions(&self, services: &ServiceSet) -> Vec<String> {
        let definitions = &self.settings.definitions;
        let in_use: BTreeSet<&str> = services.configured().map(ServiceSpec::group).collect();
        let defined: BTreeSet<&str> =
            definitions.iter().map(|definition| definition.group.as_str()).collect();
        let is_of_other_format =
            |spec: &&ServiceSpec| !spec.has_identity_variables && !defined.contains(spec.group());
        let others: Vec<Definition> =
            services.configured().filter(is_of_other_format).map(Definition::of).collect();

        let mut all: Vec<&Definition> = definitions.iter().chain(&others).collect();
        all.sort_by_key(|definition| &definition.name);
        all.iter()
            .map(|definition| definition.to_json(in_use.contains(definition.group.as_str())))
            .collect()
    }

    pub fn on_state_changed(&mut self, change: &StateChanged, engine: &Engine) {
        if change.spec.is_command() {
            return;
        }
        let transitions = self.states.on_state_changed(change, engine.is_shutting_down());
        if let Some(log) = &mut self.log {
            log.on_state_changed(change, &transitions, engine.services());
        }
        self.listeners.on_state_changed(change, &transitions);
    }

    pub fn on_log_event(&mut self, event: &LogEvent, services: &ServiceSet) {
        if let Some(log) = &mut self.log {
            log.on_log_event(event, services);
        }
    }

    pub fn on_signal(&mut self, signal: Signal) {
        if let Some(log) = &mut self.log {
            log.on_signal(signal);
        }
    }

    pub fn on_output(&mut self, id: ServiceId, service: &Service, stream: Stream, bytes: &[u8]) {
        let text = self.decoders.entry((id, stream)).or_default().decode(bytes);
        if text.is_empty() {
            return;
        }
        if let Some(log) = &mut self.log {
            log.on_output(service.spec().name_in_group(), stream, &text);
        }
        if service.spec().log_events.contains(&stream) {
            self.listeners.on_output(service, stream, &text);
        }
    }

    pub fn on_remote_event(&mut self, kind: &str, text: &str) {
        self.listeners.on_remote_event(kind, text);
    }

    pub fn advance(&mut self, is_shutting_down: bool) {
        self.listeners.advance(is_shutting_down);
    }

    /// The listeners that are working through their events. `None` if the set has not changed.
    pub fn busy_listeners(
        &mut self,
        is_output_coming: impl FnOnce() -> bool,
        now: Time,
    ) -> Option<BTreeSet<ServiceId>> {
        self.listeners.busy(is_output_coming, now)
    }

    /// Every service has ended. Returns how many bytes of their output never reached a listener.
    pub fn finish(&mut self, now: Time) -> usize {
        self.server.finish(now);
        if let Some(log) = &mut self.log {
            log.flush();
        }
        self.listeners.finish()
    }

    /// Whether a reply may still be on its way to a client.
    pub fn is_finishing(&self, now: Time) -> bool {
        self.server.is_finishing(now)
    }

    pub fn register(&self, poll_set: &mut PollSet) {
        self.listeners.register(poll_set);
        self.server.register(poll_set);
        if let Some(log) = &self.log {
            log.register(poll_set);
        }
    }

    pub fn next_wake(&self, now: Time) -> Option<Time> {
        earliest([self.listeners.next_wake(now), self.server.next_wake(now)])
    }

    /// Returns the control connections that the XML-RPC server has made.
    pub fn on_ready(&mut self, poll_set: &PollSet, now: Time) -> Vec<UnixSocket> {
        self.listeners.on_ready(poll_set, now);
        if let Some(log) = &mut self.log {
            log.flush();
        }
        self.server.on_ready(poll_set)
    }
}
