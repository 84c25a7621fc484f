//! Starting the command, the services, the hooks and the checks.

use super::prefixer::Prefixer;
use crate::config::{Check, CheckId, Config, ServiceSpec};
use crate::engine::{Event, Hook, Start, Unit};
use crate::sys;
use crate::sys::descriptors;
use crate::sys::folder::StartFolder;
use crate::sys::poll::{Interest, PollSet};
use crate::sys::spawn;
use crate::sys::spawn::{Launch, Spawned, Streams, Variable};
use crate::sys::terminal::Terminal;
use crate::types::process::{ExitStatus, Pid};
use crate::types::text;
use std::ffi::OsString;

/// systemd sets these to the pid that it means its sockets and its watchdog for.
const PID_VARIABLES: [&str; 2] = ["LISTEN_PID", "WATCHDOG_PID"];

pub struct Launcher<'p> {
    config: &'p Config,
    folder: StartFolder,
    /// Where lameduck takes notifications.
    notify_socket: Option<OsString>,
    inherited_limit: Option<usize>,
    /// Those that have not yet said whether their program runs.
    pending: Vec<(Unit, Spawned)>,
    /// The command, and the exit code by which a CRLF in its `#!` line would show.
    suspect: Option<(Pid, u8)>,
}

impl<'p> Launcher<'p> {
    pub fn new(
        config: &'p Config,
        notify_socket: Option<OsString>,
        inherited_limit: Option<usize>,
    ) -> Self {
        let mut launcher = Self {
            config,
            folder: StartFolder::default(),
            notify_socket,
            inherited_limit,
            pending: Vec::new(),
            suspect: None,
        };
        if (config.command()).is_none_or(|id| config.services[id].is_pause()) {
            launcher.let_go_of_inheritance();
        }
        launcher
    }

    pub fn folder(&self) -> &StartFolder {
        &self.folder
    }

    /// Once the command has the inherited descriptors, lameduck's copies would only keep pipes
    /// and sockets open after the command closed them.
    fn let_go_of_inheritance(&mut self) {
        descriptors::close_inherited(self.config.services.len() == 1);
        let mut files = self.config.ready_file.iter().chain(&self.config.report);
        let will_return = !self.config.runs_one_program() || files.any(|path| path.is_relative());
        self.folder.leave(will_return);
    }

    fn is_command(&self, unit: Unit) -> bool {
        self.config.command().map(Unit::Service) == Some(unit)
    }

    /// Forks, and tells of the child or of why there is none.
    pub fn start(&mut self, start: Start, prefixer: &mut Prefixer, tell: &mut dyn FnMut(Event)) {
        let (config, unit) = (self.config, start.unit);
        let terminal = start.wants_terminal.then(Terminal::find).flatten();
        let terminal = terminal.filter(Terminal::is_ours);
        let exit_code = start.exit_code.map(|code| OsString::from(code.to_string()));
        let mut launch = Launch::new(words_of(config, unit), Streams::Output);
        launch.tag = (!config.runs_one_program()).then(|| unit.tag());
        (launch.terminal, launch.file_limit) = (terminal.as_ref(), self.inherited_limit);
        let service = match unit {
            Unit::Service(id) | Unit::Check(CheckId { service: id, .. }) => {
                Some(&config.services[id])
            }
            Unit::Hook(_) => None,
        };
        launch.user = service
            .map_or(&config.user, |service| &service.user)
            .as_ref();
        launch
            .env
            .extend(launch.user.map(|user| Variable::Set("HOME", &user.home)));
        let is_heard = self.is_command(unit)
            || matches!(unit, Unit::Service(id) if config.services[id].ready_check == Some(Check::Notify));
        launch
            .env
            .extend(self.notify_socket.as_ref().map(|socket| match is_heard {
                true => Variable::Set("NOTIFY_SOCKET", socket),
                false => Variable::Unset("NOTIFY_SOCKET"),
            }));
        match unit {
            _ if self.is_command(unit) => stand_in_for_lameduck(&mut launch),
            Unit::Service(id) => run_as(&config.services[id], &mut launch),
            Unit::Check(id) => {
                launch.streams = Streams::Nothing;
                run_as(&config.services[id.service], &mut launch);
            }
            Unit::Hook(_) => {
                let variable = exit_code
                    .as_ref()
                    .map(|code| Variable::Set("EXIT_CODE", code));
                launch.env.extend(variable);
            }
        }
        let prefixed = service.filter(|it| it.is_prefixed && matches!(unit, Unit::Service(_)));
        let spawned = prefixed.map(|it| prefixer.pipes_for(it)).transpose();
        let child = match spawned
            .and_then(|outputs| spawn::spawn(&Launch { outputs, ..launch }, &self.folder))
        {
            Ok(spawned) => {
                let pid = spawned.pid;
                self.pending.push((unit, spawned));
                Ok(pid)
            }
            Err(error) => {
                tell(Event::Started(
                    unit,
                    Err(cannot_run(config, unit, &sys::reason(&error))),
                ));
                Err(spawn::CANNOT_RUN)
            }
        };
        tell(Event::Forked {
            unit,
            child,
            took_terminal: terminal.is_some(),
        });
        if self.is_command(unit) {
            self.let_go_of_inheritance();
        }
    }

    pub fn watch(&self, poll_set: &mut PollSet) {
        for (_, spawned) in &self.pending {
            poll_set.add(spawned.fd(), Interest::Read);
        }
    }

    /// Tells of each start, among those that `may_have_answered`, whose result is now known.
    pub fn collect(
        &mut self,
        may_have_answered: &dyn Fn(&Spawned) -> bool,
        tell: &mut dyn FnMut(Event),
    ) {
        self.pending.retain_mut(|(unit, spawned)| {
            let Some(answer) = may_have_answered(spawned)
                .then(|| spawned.answer())
                .flatten()
            else {
                return true;
            };
            self.suspect = self
                .suspect
                .or(answer.code_of_crlf.map(|code| (spawned.pid, code)));
            let failure = answer.failure.map(|it| cannot_run(self.config, *unit, &it));
            tell(Event::Started(*unit, failure.map_or(Ok(()), Err)));
            false
        });
    }

    /// A start's result must be told before the exit.
    pub fn on_reaped(&mut self, pid: Pid, status: ExitStatus, tell: &mut dyn FnMut(Event)) {
        self.collect(&|spawned| spawned.pid == pid, tell);
        let suspect = self.suspect.take_if(|suspect| suspect.0 == pid);
        if let Some(command) = self.config.command()
            && suspect == Some((pid, status.code()))
        {
            log::error!(
                "{}",
                cannot_run(self.config, Unit::Service(command), spawn::CRLF)
            );
        }
    }
}

fn words_of(config: &Config, unit: Unit) -> &[OsString] {
    match unit {
        Unit::Service(id) => &config.services[id].argv,
        Unit::Hook(Hook::PreStop) => config.pre_stop.as_deref().unwrap_or_default(),
        Unit::Hook(Hook::PostStop) => config.post_stop.as_deref().unwrap_or_default(),
        Unit::Check(id) => match config.check(id) {
            Some(Check::Exec(words)) => words,
            _ => &[],
        },
    }
}

fn cannot_run(config: &Config, unit: Unit, cause: &str) -> String {
    text::cannot_run(words_of(config, unit), cause)
}

fn stand_in_for_lameduck(launch: &mut Launch<'_>) {
    launch.streams = Streams::Everything;
    let renamed = PID_VARIABLES
        .into_iter()
        .filter(|name| sys::is_named_by(name));
    launch.env.extend(renamed.map(Variable::SetToOwnPid));
    // It names lameduck by other means, and is checked only where it is set.
    if sys::is_named_by("LISTEN_PID") {
        launch.env.push(Variable::Unset("LISTEN_PIDFDID"));
    }
}

fn run_as<'a>(service: &'a ServiceSpec, launch: &mut Launch<'a>) {
    let set = |(name, value): &'a (String, OsString)| Variable::Set(name, value.as_ref());
    launch.env.extend(
        service
            .replica
            .map(|number| Variable::SetToNumber("REPLICA", number)),
    );
    launch.env.extend(service.env.iter().map(set));
    launch.workdir = service.workdir.as_deref();
}
