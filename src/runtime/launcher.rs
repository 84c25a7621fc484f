//! Starts the command, the services, the hooks and the `exec:` checks.

use super::capture::Capture;
use super::check_output::CheckOutputs;
use super::healthcheck;
use super::inputs::Inputs;
use super::notify::NotifySocket;
use super::sockets::KeptSockets;
use crate::config::{Argv, Check, Config, InputSource, Options, ServiceId, ServiceSpec};
use crate::engine::{CheckError, Engine, Event, Hook, ServiceSet, Start, Unit};
use crate::sys::folder::StartFolder;
use crate::sys::poll::{Interest, PollSet};
use crate::sys::spawn::{self, Launch, Pipes, Redirect, Spawned, Streams, Variable};
use crate::sys::terminal::Terminal;
use crate::sys::{self, descriptors};
use crate::types::{ExitStatus, Pid, cannot_run};
use std::io::{self, PipeWriter, Write};
use std::os::fd::AsFd;
use std::rc::Rc;

/// systemd sets these to the pid that its sockets and its watchdog are meant for.
const PID_VARIABLES: [&str; 2] = ["LISTEN_PID", "WATCHDOG_PID"];

pub struct Launcher {
    pub sockets: KeptSockets,
    pub check_outputs: CheckOutputs,
    folder: StartFolder,
    /// Something will be started, or written by a relative path, after the command has started.
    needs_folder: bool,
    has_only_command: bool,
    uses_tags: bool,
    pub notify: Option<NotifySocket>,
    inherited_limit: Option<usize>,
    pub inputs: Inputs,
    /// The children that have not yet said whether their program runs.
    pending: Vec<Pending>,
    /// The command waits on this for a slow reader to take what the steps before it wrote.
    go_ahead: Option<PipeWriter>,
    /// The command, if its `#!` line ends in CRLF: its pid, the code that this causes, and its name.
    crlf_suspect: Option<(Pid, u8, Argv)>,
}

/// What another part gives a child that is about to start.
pub struct Extras {
    /// In place of those that its keys would give it.
    pub pipes: io::Result<Pipes>,
    /// The service's own `env` beats these.
    pub variables: Vec<(&'static str, String)>,
}

struct Pending {
    unit: Unit,
    child: Spawned,
    program: Argv,
}

impl Launcher {
    pub fn new(config: &Config, inherited_limit: Option<usize>) -> Self {
        let mut files = config.options.ready_file.iter().chain(&config.options.report);
        Self {
            sockets: KeptSockets::default(),
            check_outputs: CheckOutputs::default(),
            notify: None,
            folder: StartFolder::default(),
            needs_folder: !config.runs_one_program() || files.any(|path| path.is_relative()),
            has_only_command: config.options.files.is_empty(),
            uses_tags: !config.runs_one_program(),
            inherited_limit,
            inputs: Inputs::default(),
            pending: Vec::new(),
            go_ahead: None,
            crlf_suspect: None,
        }
    }

    /// Opens what the services will be handed, and closes what none needs any longer.
    pub fn reconcile(&mut self, options: &Options, services: &ServiceSet) -> Result<(), String> {
        self.inputs.close_removed(services);
        let sockets = self.folder.visit(|| Ok(self.sockets.reconcile(services)));
        self.open_notify_socket(options, services.specs().map(|spec| &**spec))?;
        sockets.map_err(sys::reason)?
    }

    fn open_notify_socket<'a>(
        &mut self,
        options: &Options,
        specs: impl Iterator<Item = &'a ServiceSpec>,
    ) -> Result<(), String> {
        if self.notify.is_none() {
            self.notify = NotifySocket::open(options, specs)?;
        }
        Ok(())
    }

    /// Opens what this run of the service needs, if it is not there any longer or not yet.
    fn prepare_sockets(&mut self, spec: &ServiceSpec, engine: &Engine) -> io::Result<()> {
        self.open_notify_socket(engine.options(), [spec].into_iter()).map_err(io::Error::other)?;
        if spec.listen.is_empty() {
            return Ok(());
        }
        self.folder
            .visit(|| self.sockets.prepare_for(spec, engine.services()).map_err(io::Error::other))
    }

    pub fn folder(&self) -> &StartFolder {
        &self.folder
    }

    /// Once the command has the inherited descriptors and folder, lameduck's copies would only keep
    /// pipes open and mounts busy.
    pub fn release_inherited(&mut self) {
        descriptors::close_inherited(self.has_only_command);
        self.folder.leave(self.needs_folder);
    }

    /// Forks, and reports the child or why there is none.
    pub fn start(
        &mut self,
        start: Start,
        engine: &Engine,
        capture: &mut Capture,
        extras: Extras,
        events: &mut Vec<Event>,
    ) {
        let unit = start.unit;
        let spec = unit.service().and_then(|id| engine.services().spec(id)).map(Rc::as_ref);
        let pipes = match (unit, spec) {
            (Unit::Service(id), Some(spec)) => {
                extras.pipes.and_then(|given| self.open_pipes(id, spec, engine, given))
            }
            _ => Ok(Pipes::default()),
        };
        let terminal =
            start.wants_terminal.then(Terminal::find).flatten().filter(Terminal::is_ours);
        let mut go_ahead = None;
        if spec.is_some_and(ServiceSpec::is_command)
            && matches!(unit, Unit::Service(_))
            && capture.has_last_words()
            && let Ok((read_end, write_end)) = io::pipe()
        {
            go_ahead = Some(read_end);
            self.go_ahead = Some(write_end);
        }
        let mut launch = self.launch(unit, spec, engine.options(), &extras.variables);
        launch.terminal = terminal.as_ref();
        launch.go_ahead = go_ahead.as_ref();
        launch.env.extend(start.exit_code.map(|it| Variable::SetToNumber("EXIT_CODE", it.into())));
        let program: Argv = launch.argv.iter().take(1).cloned().collect();
        let is_command = launch.streams == Streams::Everything;

        let mut check_output = None;
        let spawned = match (unit, spec) {
            (Unit::Check(id), Some(spec)) if launch.argv.is_empty() => {
                let workdir = launch.workdir.map(|it| &*it.path);
                spawn::fork(&self.folder, launch.tag, &[], || {
                    healthcheck::in_child(spec.check(id.kind), workdir)
                })
            }
            (Unit::Service(id), Some(spec)) => pipes.and_then(|Pipes { input, output }| {
                let mut outputs = capture.redirects(id, spec, engine.services())?;
                outputs[0] = output.as_ref().map_or(outputs[0], |it| Redirect::Pipe(it.as_fd()));
                let input = input.as_ref().map(AsFd::as_fd).or(launch.input);
                spawn::spawn(&Launch { input, outputs, ..launch }, &self.folder)
            }),
            (Unit::Check(_), _) => descriptors::output_pipe().and_then(|pipe| {
                let outputs = [Redirect::Pipe(pipe.write_end.as_fd()), Redirect::Joined];
                let child = spawn::spawn(&Launch { outputs, ..launch }, &self.folder);
                check_output = Some(pipe.read_end);
                child
            }),
            _ => {
                capture.on_direct_writer();
                spawn::spawn(&launch, &self.folder)
            }
        };
        let child = match spawned {
            Ok(child) => {
                let pid = child.pid;
                if let (Unit::Check(id), Some(pipe)) = (unit, check_output) {
                    self.check_outputs.add(pid, id, pipe);
                }
                self.pending.push(Pending { unit, child, program });
                Ok(pid)
            }
            Err(error) => {
                let why = if program.is_empty() {
                    sys::reason(error)
                } else {
                    cannot_run(&program, &sys::reason(error))
                };
                events.push(match unit {
                    Unit::Check(id) => Event::Probed(id, Err(CheckError::NotRun(why))),
                    Unit::Service(_) | Unit::Hook(_) => Event::Started(unit, Err(why.into())),
                });
                Err(spawn::CANNOT_RUN)
            }
        };
        let took_terminal = terminal.is_some();
        events.push(Event::Forked { unit, child, took_terminal });
        if is_command {
            self.release_inherited();
        }
    }

    fn open_pipes(
        &mut self,
        id: ServiceId,
        spec: &ServiceSpec,
        engine: &Engine,
        mut given: Pipes,
    ) -> io::Result<Pipes> {
        self.prepare_sockets(spec, engine)?;
        if given.input.is_none() && spec.input == InputSource::Open {
            given.input = Some(self.inputs.open(id)?);
        }
        Ok(given)
    }

    fn launch<'a>(
        &'a self,
        unit: Unit,
        spec: Option<&'a ServiceSpec>,
        options: &'a Options,
        variables: &'a [(&'static str, String)],
    ) -> Launch<'a> {
        let (argv, streams) = match (unit, spec) {
            (Unit::Hook(Hook::PreStop), _) => (options.pre_stop.as_ref(), Streams::Output),
            (Unit::Hook(Hook::PostStop), _) => (options.post_stop.as_ref(), Streams::Output),
            (Unit::Check(id), _) => {
                (spec.and_then(|it| it.check(id.kind)?.argv()), Streams::Output)
            }
            (Unit::Service(_), Some(spec)) if spec.is_command() => {
                (Some(&spec.argv), Streams::Everything)
            }
            (Unit::Service(_), _) => (spec.map(|it| &it.argv), Streams::Output),
        };
        let mut launch = Launch::new(argv.map_or(&[], Vec::as_slice), streams);
        launch.tag = self.uses_tags.then(|| unit.tag());
        launch.file_limit = self.inherited_limit;
        launch.user = spec.map_or(&options.user, |it| &it.user).as_ref();
        let env = &mut launch.env;
        if let Some(socket) = &self.notify {
            let may_notify = matches!(unit, Unit::Service(_))
                && spec.is_some_and(|it| it.is_command() || it.ready_check == Some(Check::Notify));
            env.push(if may_notify {
                Variable::Set("NOTIFY_SOCKET", socket.name().as_ref())
            } else {
                Variable::Unset("NOTIFY_SOCKET")
            });
        }
        if streams == Streams::Everything {
            let for_lameduck = PID_VARIABLES.into_iter().filter(|it| sys::is_named_by(it));
            env.extend(for_lameduck.map(Variable::SetToOwnPid));
            // This names lameduck too and cannot be rewritten, but is checked only if it is set.
            env.extend(sys::is_named_by("LISTEN_PID").then_some(Variable::Unset("LISTEN_PIDFDID")));
        }
        if let Some(spec) = spec {
            env.extend(spec.replica.map(|it| Variable::SetToNumber("REPLICA", it)));
            env.extend(variables.iter().map(|(name, value)| Variable::Set(name, value.as_ref())));
            launch.keeps_home = spec.keeps_home;
            env.extend(spec.env.iter().map(|(name, value)| Variable::Set(name, value)));
            (launch.workdir, launch.env_files, launch.umask) =
                (spec.workdir.as_ref(), &spec.env_files, spec.umask);
            if matches!(unit, Unit::Service(_)) && spec.input == InputSource::Socket {
                launch.input = self.sockets.of(spec).pop();
            } else if matches!(unit, Unit::Service(_)) && !spec.listen.is_empty() {
                launch.sockets = self.sockets.of(spec);
                env.extend([
                    Variable::SetToNumber("LISTEN_FDS", launch.sockets.len() as u32),
                    Variable::SetToOwnPid("LISTEN_PID"),
                    Variable::Unset("LISTEN_FDNAMES"),
                    Variable::Unset("LISTEN_PIDFDID"),
                ]);
            }
        }
        launch
    }

    /// Lets the command run once its output can no longer overtake that of the steps.
    pub fn on_output_passed(&mut self, capture: &Capture) {
        if let Some(mut pipe) = self.go_ahead.take_if(|_| !capture.has_last_words()) {
            let _ = pipe.write(&[0]);
        }
    }

    pub fn register(&self, poll_set: &mut PollSet) {
        self.pending.iter().for_each(|it| poll_set.add(&it.child, Interest::Read));
        self.check_outputs.register(poll_set);
        self.inputs.register(poll_set);
    }

    /// Reports the starts whose result is now known. Only children that `may_be_done` are read.
    pub fn collect(&mut self, may_be_done: impl Fn(&Spawned) -> bool, events: &mut Vec<Event>) {
        self.pending.retain_mut(|Pending { unit, child, program }| {
            let Some(result) = may_be_done(child).then(|| child.result()).flatten() else {
                return true;
            };
            if let Some(code) = result.code_of_crlf {
                self.crlf_suspect = Some((child.pid, code, program.clone()));
            }
            let mut failure = result.failure;
            if let Some(error) = &mut failure
                && !program.is_empty()
            {
                error.message = cannot_run(program, &error.message);
            }
            events.push(Event::Started(*unit, failure.map_or(Ok(()), Err)));
            false
        });
    }

    /// Reports the result of the child's start, which the engine needs before its exit.
    pub fn on_reaped(&mut self, pid: Pid, status: ExitStatus, events: &mut Vec<Event>) {
        self.collect(|child| child.pid == pid, events);
        if let Some(printed) = self.check_outputs.on_reaped(pid) {
            events.push(Event::CheckOutput(printed.check, printed.text));
        }
        if let Some((_, code, program)) = self.crlf_suspect.take_if(|it| it.0 == pid)
            && code == status.code()
        {
            log::error!("{}", cannot_run(&program, spawn::CRLF));
        }
    }
}
