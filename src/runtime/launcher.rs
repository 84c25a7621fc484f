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
use crate::sys::streams::Stream;
use crate::sys::terminal::Terminal;
use crate::sys::{self, descriptors};
use crate::types::{ExitStatus, Pid, cannot_run};
use std::io::{self, PipeReader, PipeWriter, Write};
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
    crlf_suspect: Option<CrlfSuspect>,
}

/// The command, if its `#!` line ends in CRLF.
struct CrlfSuspect {
    pid: Pid,
    /// The exit code that such a line causes.
    code: u8,
    program: Argv,
}

/// What the supervisord facade gives a child that is about to start.
pub struct Extras {
    /// These replace the pipes that the service's keys would give it.
    pub pipes: io::Result<Pipes>,
    /// The service's own `env` overrides these.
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

    /// Opens what the services will be handed, and closes what no service needs any longer.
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

    /// Opens any socket that this run of the service needs and that is missing.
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
            if start.wants_terminal { Terminal::find().filter(Terminal::is_ours) } else { None };
        let starts_command =
            matches!(unit, Unit::Service(_)) && spec.is_some_and(ServiceSpec::is_command);
        let go_ahead =
            if starts_command && capture.has_final_output() { self.open_go_ahead() } else { None };

        let mut launch = self.launch(unit, spec, engine.options(), &extras.variables);
        launch.terminal = terminal.as_ref();
        launch.go_ahead = go_ahead.as_ref();
        if let Some(code) = start.exit_code {
            launch.env.push(Variable::SetToNumber("EXIT_CODE", code.into()));
        }
        let program: Argv = launch.argv.iter().take(1).cloned().collect();

        let mut check_output = None;
        let spawned = match (unit, spec) {
            (Unit::Check(id), Some(spec)) if launch.argv.is_empty() => {
                let workdir = launch.workdir.map(|folder| &*folder.path);
                spawn::fork(&self.folder, launch.tag, &[], || {
                    healthcheck::in_child(spec.check(id.kind), workdir)
                })
            }
            (Unit::Service(id), Some(spec)) => pipes.and_then(|Pipes { input, output }| {
                let mut outputs = capture.redirects(id, spec, engine.services())?;
                if let Some(pipe) = &output {
                    outputs[Stream::Output.index()] = Redirect::Pipe(pipe.as_fd());
                }
                let input = input.as_ref().map(AsFd::as_fd).or(launch.input);
                spawn::spawn(&Launch { input, outputs, ..launch }, &self.folder)
            }),
            (Unit::Check(_), _) => descriptors::output_pipe().and_then(|pipe| {
                let outputs = [Redirect::Pipe(pipe.write_end.as_fd()), Redirect::Joined];
                let child = spawn::spawn(&Launch { outputs, ..launch }, &self.folder);
                check_output = Some(pipe.read_end);
                child
            }),
            (Unit::Hook(_), _) | (Unit::Service(_), None) => {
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
                events.push(not_forked(unit, &program, error));
                Err(spawn::CANNOT_RUN)
            }
        };
        let took_terminal = terminal.is_some();
        events.push(Event::Forked { unit, child, took_terminal });
        if starts_command {
            self.release_inherited();
        }
    }

    /// Returns the end that the command waits on. If no pipe can be made, the command does not
    /// wait.
    fn open_go_ahead(&mut self) -> Option<PipeReader> {
        let (read_end, write_end) = io::pipe().ok()?;
        self.go_ahead = Some(write_end);
        Some(read_end)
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
        let argv = match unit {
            Unit::Hook(Hook::PreStop) => options.pre_stop.as_ref(),
            Unit::Hook(Hook::PostStop) => options.post_stop.as_ref(),
            Unit::Check(id) => spec.and_then(|spec| spec.check(id.kind)).and_then(Check::argv),
            Unit::Service(_) => spec.map(|spec| &spec.argv),
        };
        let is_service = matches!(unit, Unit::Service(_));
        let is_command = is_service && spec.is_some_and(ServiceSpec::is_command);
        let streams = if is_command { Streams::Everything } else { Streams::Output };

        let mut launch = Launch::new(argv.map_or(&[], Vec::as_slice), streams);
        if self.uses_tags {
            launch.tag = Some(unit.tag());
        }
        launch.file_limit = self.inherited_limit;
        launch.user = match spec {
            Some(spec) => spec.user.as_ref(),
            None => options.user.as_ref(),
        };

        if let Some(socket) = &self.notify {
            let is_awaited = spec.is_some_and(|spec| spec.ready_check == Some(Check::Notify));
            if is_command || (is_service && is_awaited) {
                launch.env.push(Variable::Set("NOTIFY_SOCKET", socket.name().as_ref()));
            } else {
                launch.env.push(Variable::Unset("NOTIFY_SOCKET"));
            }
        }
        if is_command {
            pass_on_systemd_variables(&mut launch);
        }
        if let Some(spec) = spec {
            apply_spec(&mut launch, spec, variables);
            if is_service {
                self.pass_sockets(&mut launch, spec);
            }
        }
        launch
    }

    fn pass_sockets<'a>(&'a self, launch: &mut Launch<'a>, spec: &ServiceSpec) {
        if spec.input == InputSource::Socket {
            launch.input = self.sockets.of(spec).pop();
        } else if !spec.listen.is_empty() {
            launch.sockets = self.sockets.of(spec);
            launch.env.extend([
                Variable::SetToNumber("LISTEN_FDS", launch.sockets.len() as u32),
                Variable::SetToOwnPid("LISTEN_PID"),
                Variable::Unset("LISTEN_FDNAMES"),
                Variable::Unset("LISTEN_PIDFDID"),
            ]);
        }
    }

    /// Lets the command run once its output can no longer overtake that of the steps.
    pub fn release_command_if_due(&mut self, capture: &Capture) {
        if let Some(mut pipe) = self.go_ahead.take_if(|_| !capture.has_final_output()) {
            let _ = pipe.write(&[0]);
        }
    }

    pub fn register(&self, poll_set: &mut PollSet) {
        for pending in &self.pending {
            poll_set.add(&pending.child, Interest::Read);
        }
        self.check_outputs.register(poll_set);
        self.inputs.register(poll_set);
    }

    /// Reports the starts whose result is now known. Only children that `may_be_done` are read.
    pub fn collect(&mut self, may_be_done: impl Fn(&Spawned) -> bool, events: &mut Vec<Event>) {
        self.pending.retain_mut(|Pending { unit, child, program }| {
            if !may_be_done(child) {
                return true;
            }
            let Some(result) = child.result() else {
                return true;
            };

            if let Some(code) = result.code_of_crlf {
                self.crlf_suspect =
                    Some(CrlfSuspect { pid: child.pid, code, program: program.clone() });
            }
            let started = match result.failure {
                None => Ok(()),
                Some(mut error) => {
                    error.message = with_program(program, error.message);
                    Err(error)
                }
            };
            events.push(Event::Started(*unit, started));
            false
        });
    }

    /// Reports the result of the child's start, which the engine needs before the child's exit.
    pub fn on_reaped(&mut self, pid: Pid, status: ExitStatus, events: &mut Vec<Event>) {
        self.collect(|child| child.pid == pid, events);
        if let Some(printed) = self.check_outputs.on_reaped(pid) {
            events.push(Event::CheckOutput(printed.check, printed.text));
        }

        let Some(suspect) = self.crlf_suspect.take_if(|suspect| suspect.pid == pid) else {
            return;
        };
        if suspect.code == status.code() {
            log::error!("{}", cannot_run(&suspect.program, spawn::CRLF));
        }
    }
}

/// What systemd meant for lameduck is meant for the command.
fn pass_on_systemd_variables(launch: &mut Launch<'_>) {
    for name in PID_VARIABLES {
        if sys::is_named_by(name) {
            launch.env.push(Variable::SetToOwnPid(name));
        }
    }
    // LISTEN_PIDFDID names lameduck too and cannot be rewritten, but is checked only if it is set.
    if sys::is_named_by("LISTEN_PID") {
        launch.env.push(Variable::Unset("LISTEN_PIDFDID"));
    }
}

/// Sets what a service shares with its checks.
fn apply_spec<'a>(
    launch: &mut Launch<'a>,
    spec: &'a ServiceSpec,
    variables: &'a [(&'static str, String)],
) {
    if let Some(replica) = spec.replica {
        launch.env.push(Variable::SetToNumber("REPLICA", replica));
    }
    launch.env.extend(variables.iter().map(|(name, value)| Variable::Set(name, value.as_ref())));
    launch.env.extend(spec.env.iter().map(|(name, value)| Variable::Set(name, value)));
    launch.keeps_home = spec.keeps_home;
    launch.workdir = spec.workdir.as_ref();
    launch.env_files = &spec.env_files;
    launch.umask = spec.umask;
}

/// The event that says why there is no child.
fn not_forked(unit: Unit, program: &Argv, error: io::Error) -> Event {
    let why = with_program(program, sys::reason(error));
    match unit {
        Unit::Check(id) => Event::Probed(id, Err(CheckError::NotRun(why))),
        Unit::Service(_) | Unit::Hook(_) => Event::Started(unit, Err(why.into())),
    }
}

/// A child that only forks has no program to name.
fn with_program(program: &Argv, why: String) -> String {
    if program.is_empty() { why } else { cannot_run(program, &why) }
}
