//! The loop: it turns what happens into events, and the engine's actions into system calls.

mod capture;
mod check_output;
mod control;
mod fd_budget;
mod final_flush;
mod followers;
mod health;
mod healthcheck;
mod inputs;
mod launcher;
mod logs;
mod notify;
mod outputs;
mod ready_file;
mod reaper;
mod reloader;
mod report_file;
mod scan;
mod signal_sender;
mod sockets;
mod tty;
mod users;

pub use capture::{RotatingFile, WriteError};
pub use healthcheck::healthcheck;
pub use scan::memory::reserve as reserve_memory;

use crate::compat::supervisord::Facade;
use crate::config::output::Destination;
use crate::config::{Config, ServiceId, ServiceSpec, SignalPolicy};
use crate::control::logs::{Cursor, LogName};
use crate::control::protocol::{Query, Reconfigure, Request, Write};
use crate::control::reply::{Objection, Refusal, Reply, Subject};
use crate::control::status::Status;
use crate::engine::{Action, Engine, Event, Host, Received, RequestId, RunResult, Start, Unit};
use crate::output::metrics;
use crate::sys::diag::Diag;
use crate::sys::poll::{Interest, PollSet};
use crate::sys::signals::{self, SignalFd};
use crate::sys::spawn::Pipes;
use crate::sys::terminal::{self, Terminal};
use crate::sys::{self, children};
use crate::types::{Pid, Sender, SigInfo, Signal, SignalSet, Target, Time, earliest};
use capture::{Capture, LogOperation, ServiceStream, Tapped, Taps};
use control::ControlServer;
use fd_budget::FdBudget;
use final_flush::FinalFlush;
use followers::Followers;
use health::Probes;
use jiff::Timestamp;
use launcher::{Extras, Launcher};
use outputs::Outputs;
use reloader::{Finding, Reloader, Wanted};
use scan::Scanner;
use signal_sender::SignalSender;
use std::ops::ControlFlow;
use std::time::{Duration, Instant, SystemTime};

/// After a turn of the loop that took longer, it is not known when the pending signals were sent.
const LONG_TURN: Duration = Duration::from_millis(5);

/// Runs the configuration to its end. An error means that nothing was started.
/// `parent` is the pid of lameduck's parent, read as early as possible. `on_set_up` is called once
/// there can be no such error.
pub fn supervise(
    config: Config,
    facade: Facade,
    parent: Pid,
    on_set_up: impl FnOnce(),
) -> Result<RunResult, String> {
    let mut runtime = set_up(config, facade, parent)?;
    on_set_up();
    runtime.facade.on_begun();
    Ok(runtime.run())
}

/// Inlined, its locals would stay on the stack for the whole run.
#[inline(never)]
fn set_up(config: Config, mut facade: Facade, parent: Pid) -> Result<Box<Runtime>, String> {
    let signal_fd = SignalFd::open(SignalSet::FULL)
        .map_err(|error| format!("cannot read signals: {}", sys::reason(error)))?;
    users::verify(&config)?;
    let fd_budget = FdBudget::new(&config.options, &config.services)?;
    facade.listen()?;
    let mut launcher = Launcher::new(&config, fd_budget.inherited_limit);
    if let Some(signal) = config.options.parent_death_signal {
        signals::on_parent_death(signal, parent);
    }
    let mut scanner = Scanner::new(!config.runs_one_program(), config.options.health_port());
    let host = Host {
        is_pid_1: sys::own_pid() == Pid::INIT,
        adopts_orphans: scanner.adopts_orphans(),
        max_concurrent: fd_budget.max_concurrent,
        is_interactive: Terminal::is_interactive(),
        session: sys::own_session(),
    };
    let has_no_command = config.command().is_none_or(ServiceSpec::is_pause);
    let engine = Engine::new(config, host);
    let options = engine.options().clone();
    // The ports come first: if another lameduck has them, the files are probably that one's too.
    launcher.reconcile(&options, engine.services())?;
    let outputs = Outputs::open(&options, fd_budget.health_clients)?;
    scanner.responder = outputs.responder.clone();
    let reloader = Reloader::new(&options);
    let taps = if facade.wants_all_output() { Taps::All } else { Taps::OfLogEvents };
    let mut capture = Capture::new(options.log_format, taps);
    facade.open_log(|file| capture.open_own_log(file));
    if has_no_command {
        launcher.release_inherited();
    }
    let mut runtime = Box::new(Runtime {
        epoch: Instant::now(),
        started: SystemTime::now(),
        woke_at: Time::ZERO,
        launcher,
        reloader,
        reload_checks: reloader::Checks::default(),
        fd_budget,
        engine,
        events: Vec::new(),
        poll_set: PollSet::default(),
        signal_fd,
        signals: Vec::new(),
        // A child from before `exec lameduck` may be a zombie already.
        has_more_to_reap: children::any(),
        sender: SignalSender::new(host.adopts_orphans),
        capture,
        control: ControlServer::new(fd_budget.control_clients),
        final_flush: None,
        closed_sockets: None,
        scanner,
        followers: Followers::default(),
        probes: Probes::default(),
        outputs,
        facade,
    });
    runtime.reconcile_files_and_pipes();
    Ok(runtime)
}

struct Runtime {
    epoch: Instant,
    /// The same moment by the wall clock.
    started: SystemTime,
    woke_at: Time,
    engine: Engine,
    /// The events that the engine has not been handed yet.
    events: Vec<Event>,
    poll_set: PollSet,
    signal_fd: SignalFd,
    signals: Vec<SigInfo>,
    has_more_to_reap: bool,
    sender: SignalSender,
    launcher: Launcher,
    scanner: Scanner,
    capture: Capture,
    control: ControlServer,
    final_flush: Option<FinalFlush>,
    followers: Followers,
    probes: Probes,
    reloader: Reloader,
    reload_checks: reloader::Checks,
    fd_budget: FdBudget,
    closed_sockets: Option<Diag>,
    outputs: Outputs,
    facade: Facade,
}

impl Runtime {
    fn run(&mut self) -> RunResult {
        loop {
            self.engine
                .set_clock(Timestamp::try_from(SystemTime::now()).unwrap_or_default(), self.now());
            // Before any start, which could take the last process that a limit allows.
            self.capture.ensure_writer(self.launcher.folder(), &mut self.scanner, self.woke_at);
            if let Some(pid) = self.facade.ensure_server(self.launcher.folder(), self.woke_at) {
                self.scanner.add_helper(pid);
            }
            let has_more_actions = self.run_actions();
            let now = self.now();
            self.launcher.on_output_passed(&self.capture);
            self.serve_metrics(now);
            self.answer_followers(now, now);
            if self.engine.is_shutting_down() {
                self.launcher.sockets.on_shutdown();
            }
            let folder = self.launcher.folder();
            self.outputs.write_files(folder, now);
            let mut wake_at = (has_more_actions || self.has_more_to_reap).then_some(now);
            if let Some(flush) = &mut self.final_flush {
                match flush.advance(&self.engine, &mut self.capture, &mut self.outputs, folder, now)
                {
                    ControlFlow::Break(_) if self.facade.is_finishing(now) => {}
                    ControlFlow::Break(result) => {
                        self.answer_followers(Time::MAX, now);
                        return result;
                    }
                    ControlFlow::Continue(at) => wake_at = earliest([wake_at, at]),
                }
            }
            let signals_sent_at = self.wait(wake_at);
            self.read_events(signals_sent_at);
        }
    }

    fn now(&self) -> Time {
        self.epoch.elapsed()
    }

    fn reconcile_files_and_pipes(&mut self) {
        if self.engine.options().files.is_empty() {
            return;
        }
        let services = self.engine.services();
        self.facade.reconcile(&self.engine);
        let max_plain_pipes = self.fd_budget.max_plain_pipes(services.specs().map(|spec| &**spec));
        self.capture.reconcile(services, max_plain_pipes);
    }

    fn dispatch(&mut self, now: Time) {
        self.events.drain(..).for_each(|event| self.engine.handle(event, now));
    }

    /// Returns whether it stopped early. It does after a start, so that a run of starts cannot keep
    /// a signal waiting.
    fn run_actions(&mut self) -> bool {
        loop {
            let now = self.now();
            self.update_facade(now);
            let action = self.engine.next_action(now);
            // First, so that readiness fails before anything else of a shutdown happens.
            self.outputs.set_readiness(self.engine.readiness());
            let Some(action) = action else {
                self.outputs.log_readiness(now);
                return false;
            };
            let yields =
                matches!(action, Action::Start(_) | Action::Reconcile | Action::Suspend { .. });
            self.perform(action, now);
            self.outputs.responder.serve_if_overdue();
            self.dispatch(self.now());
            if yields {
                return true;
            }
        }
    }

    /// Before each decision, so that no listener is stopped with events still on their way to it.
    fn update_facade(&mut self, now: Time) {
        for Tapped { from, bytes } in self.capture.take_tapped() {
            if let Some(service) = self.engine.services().get(from.service) {
                self.facade.on_output(from.service, service, from.stream, &bytes);
            }
        }
        let is_shutting_down = self.engine.is_shutting_down();
        self.facade.advance(is_shutting_down);
        if is_shutting_down
            && let Some(busy) = self.facade.busy_listeners(|| self.capture.are_taps_behind(), now)
        {
            self.engine.handle(Event::InputPending(busy), now);
        }
    }

    fn start(&mut self, start: Start, now: Time) {
        self.capture.catch_up(now);
        // A hook may read these files.
        self.outputs.write_files(self.launcher.folder(), now);
        let spec = start.unit.service().and_then(|id| self.engine.services().spec(id));
        let extras = Extras {
            pipes: match (start.unit, spec) {
                (Unit::Service(id), Some(spec)) => self.facade.pipes_for(id, spec),
                _ => Ok(Pipes::default()),
            },
            variables: spec.map(|spec| self.facade.variables_for(spec)).unwrap_or_default(),
        };
        self.launcher.start(start, &self.engine, &mut self.capture, extras, &mut self.events);
    }

    fn perform(&mut self, action: Action, now: Time) {
        let Self { engine, events, .. } = self;
        match action {
            Action::Start(start) => self.start(start, now),
            // It would kill the writer of the log files. Scans find the rest.
            Action::Send(Target::Everyone, Signal::KILL) if self.scanner.has_helpers_and_proc() => {
            }
            Action::Send(target, signal) => self.sender.send(target, signal),
            Action::RelayCtrlC(leader) => self.sender.relay_ctrl_c(leader),
            Action::Scan(scan) => {
                reaper::find_emptied_groups(engine, now);
                events.push(Event::Scanned(self.scanner.scan(
                    &scan,
                    engine.tracker(),
                    &self.launcher.sockets.inodes(),
                    self.epoch,
                )));
            }
            Action::Recheck(id) => {
                events.push(Event::Rechecked(id, Diag::open().and_then(|it| it.find(id))))
            }
            Action::WatchClosedSockets => self.closed_sockets = Diag::for_closed_sockets(),
            Action::Notify(message) => {
                if let Some(notify) = &mut self.launcher.notify {
                    notify.send(message);
                }
            }
            Action::Probe(id, timeout) => {
                if let Some(check) =
                    engine.services().spec(id.service).and_then(|it| it.check(id.kind))
                {
                    self.probes.start(id, check, timeout, now);
                }
            }
            Action::CancelProbe(id) => self.probes.cancel(id),
            Action::Reply(client, reply) => {
                self.reloader.on_reply(client, &self.outputs.responder);
                self.reply(client, reply, now);
            }
            Action::StateChanged(change) => {
                if change.exit.is_some() {
                    self.capture.on_run_ended(change.id);
                    // The run's last words come before any line or event about its exit.
                    self.capture.catch_up(now);
                    self.update_facade(now);
                }
                self.facade.on_state_changed(&change, &self.engine);
                self.outputs.on_state_changed(&change, now);
            }
            Action::Reconcile => {
                // A socket may not be free yet. The start that needs it tries again, and says why it fails.
                let _ = self.launcher.reconcile(engine.options(), engine.services());
                self.reconcile_files_and_pipes();
            }
            Action::Preflight(specs) => {
                let parts = reloader::Parts {
                    engine,
                    launcher: &self.launcher,
                    capture: &self.capture,
                    scanner: &mut self.scanner,
                };
                events.extend(self.reload_checks.begin(specs, parts, now).map(Event::Preflight));
            }
            Action::GiveTerminal(pgid) => tty::give_to(pgid),
            Action::SignalOwnGroup(signal) => self.sender.send_to_own_group(signal),
            Action::Suspend { signal, with_own_group } => {
                if !signals::suspend_self(signal, with_own_group) {
                    events.push(Event::NotSuspended(tty::state(engine.command_pid())));
                }
            }
            Action::LeaveSession(via) => {
                events.extend(terminal::leave_session(via).then_some(Event::LeftSession))
            }
            Action::Log(event) => {
                self.capture.catch_up(now);
                self.facade.on_log_event(&event, engine.services());
                self.outputs.log(&event, engine, engine.decided_at());
            }
            Action::Exit(result) => {
                self.outputs.record_result(&result, engine, now);
                let dropped = self.facade.finish(now);
                self.capture.drain();
                let deadlines = engine.deadlines(result.outcome);
                self.final_flush = Some(FinalFlush::new(result, deadlines, dropped, now));
            }
        }
    }

    /// The one place where lameduck sleeps. It reads the signals, and returns the earliest time at
    /// which they may have been sent.
    fn wait(&mut self, wake_at: Option<Time>) -> Time {
        let (now, last_woke_at) = (self.now(), self.woke_at);
        // Signals that came during a long turn get the time of its start. Otherwise a slow scan
        // would make a duplicate look like a second shutdown signal.
        let was_long = now > last_woke_at + LONG_TURN && self.engine.is_shutting_down();
        let wake_at = earliest([
            wake_at,
            was_long.then_some(now),
            self.engine.next_wake(),
            self.probes.next_wake(),
            self.followers.next_wake(),
            self.control.next_wake(),
            self.capture.next_wake(),
            self.reloader.next_wake(),
            self.reload_checks.next_wake(),
            self.facade.next_wake(now),
            self.launcher.notify.as_ref().and_then(|it| it.next_wake(now)),
            self.outputs.next_wake(),
        ]);
        let poll_set = &mut self.poll_set;
        poll_set.clear();
        self.launcher.register(poll_set);
        self.probes.register(poll_set);
        self.capture.register(poll_set);
        self.control.register(poll_set);
        self.reloader.register(poll_set);
        self.reload_checks.register(poll_set);
        self.facade.register(poll_set);
        self.outputs.register(poll_set);
        self.launcher.notify.iter().for_each(|it| it.register(poll_set));
        self.closed_sockets.iter().for_each(|it| poll_set.add(it, Interest::Read));
        // When only a signal can come, a blocking read saves a system call.
        if wake_at.is_none() && poll_set.is_empty() {
            self.signal_fd.read(true, &mut self.signals);
        } else {
            poll_set.add(&self.signal_fd, Interest::Read);
            poll_set.wait(wake_at.map(|at| at.saturating_sub(now)));
            if poll_set.is_ready(&self.signal_fd) {
                self.signal_fd.read(false, &mut self.signals);
            }
        }
        self.woke_at = self.now();
        if was_long { last_woke_at } else { self.woke_at }
    }

    /// Signals come before reaping, because a platform that signals every process may have ended
    /// the command with the same signal.
    fn read_events(&mut self, signals_sent_at: Time) {
        let (now, poll_set, events) = (self.woke_at, &self.poll_set, &mut self.events);
        // A child that has sent a signal has started, even if the poll just missed that.
        let has_signals = self.signals.iter().any(|it| it.signal != Signal::CHLD);
        self.launcher.collect(|it| has_signals || poll_set.is_ready(it), events);
        self.launcher.check_outputs.on_ready(poll_set);
        self.probes.on_ready(poll_set, now, events);
        for (client, request) in self.control.on_ready(poll_set, now) {
            self.on_request(client, request, now);
        }
        self.advance_reload(now);
        let poll_set = &self.poll_set;
        let events = &mut self.events;
        for connection in self.facade.on_ready(poll_set, now) {
            self.control.adopt(connection, now);
        }
        self.launcher.inputs.flush();
        self.capture.on_ready(poll_set, now);
        for (client, reply) in self.capture.take_replies() {
            self.control.reply(client, &reply, now);
        }
        if let Some(notify) = &mut self.launcher.notify {
            notify.on_ready(poll_set, &mut self.scanner, events);
        }
        if let Some(diag) = self.closed_sockets.as_ref().filter(|it| poll_set.is_ready(it)) {
            diag.read_closed(|socket| events.extend(socket.tcp_info.map(Event::SocketClosed)));
        }
        for info in std::mem::take(&mut self.signals) {
            self.on_signal(info, signals_sent_at);
        }
        self.dispatch(now);
        self.outputs.set_readiness(self.engine.readiness());
        if self.has_more_to_reap {
            self.has_more_to_reap = reaper::reap(
                &mut self.engine,
                &mut self.launcher,
                &mut self.scanner,
                &mut self.capture,
                now,
            );
        }
        self.outputs.on_ready(&self.poll_set, self.engine.readiness(), now);
    }

    fn on_request(&mut self, client: RequestId, request: Request, now: Time) {
        let reply = match request {
            Request::Query(Query::Status { names, processes }) => {
                return self.events.push(Event::Status { client, names, processes });
            }
            Request::Command(command) => return self.events.push(Event::Command(client, command)),
            Request::Query(Query::Readiness) => Some(Reply::Readiness(self.engine.readiness())),
            Request::Query(Query::Definitions) => {
                Some(Reply::Definitions(self.facade.definitions(self.engine.services())))
            }
            Request::Query(Query::ReadLog { log, range }) => {
                self.on_log_request(client, log, LogOperation::Read(range), now)
            }
            Request::Write(Write::ClearLog(log)) => {
                self.on_log_request(client, log, LogOperation::Clear, now)
            }
            Request::Write(Write::Input { name, text }) => {
                Some(self.write_input(&name, &text).map_or_else(Reply::Refused, |()| Reply::Done))
            }
            Request::Write(Write::Event { kind, text }) => {
                self.facade.on_remote_event(&kind, &text);
                Some(Reply::Done)
            }
            Request::Query(Query::MoreLogs { names, from }) => {
                return self.followers.add(client, names, from, now);
            }
            Request::Query(Query::Logs { names }) => {
                self.capture.catch_up(now);
                Some(logs::recent(&names, Cursor::default(), self.engine.services(), &self.capture))
            }
            Request::Query(Query::Changes) => self.reloader.on_request(client, Wanted::Changes),
            Request::Query(Query::ReloadPlan) => self.reloader.on_request(client, Wanted::Plan),
            Request::Reconfigure(how) => self.reloader.on_request(client, Wanted::Reconfigure(how)),
        };
        if let Some(reply) = reply {
            self.reply(client, reply, now);
        }
    }

    fn on_log_request(
        &mut self,
        client: RequestId,
        log: LogName,
        operation: LogOperation,
        now: Time,
    ) -> Option<Reply> {
        if self.final_flush.is_some() {
            return Some(Reply::Refused(Refusal::ShuttingDown));
        }
        self.capture.catch_up(now);
        match log {
            LogName::Own => match self.facade.log_path() {
                Some(path) => self.capture.ask_about_file(client, path, operation),
                None => Some(Reply::Refused(Refusal::NoLog)),
            },
            LogName::Service { name, stream } => match self.service_named(&name) {
                Ok(service) => {
                    let from = ServiceStream { service, stream };
                    logs::operate(
                        client,
                        from,
                        operation,
                        self.engine.services(),
                        &mut self.capture,
                    )
                }
                Err(refusal) => Some(Reply::Refused(refusal)),
            },
        }
    }

    fn write_input(&mut self, name: &str, text: &str) -> Result<(), Refusal> {
        let id = self.service_named(name)?;
        if let Some(service) = self.engine.services().get(id)
            && !service.state().has_process()
        {
            return Err(Refusal::Objection(Subject::of(service.spec()), Objection::NotRunning));
        }
        self.launcher.inputs.write(id, text.as_bytes())
    }

    fn service_named(&self, name: &str) -> Result<ServiceId, Refusal> {
        let found = self.engine.services().iter().find(|(_, service)| service.spec().name == name);
        let (id, _) =
            found.ok_or_else(|| Refusal::UnknownName { name: name.into(), known: Vec::new() })?;
        Ok(id)
    }

    fn reply(&mut self, client: RequestId, mut reply: Reply, now: Time) {
        if let Reply::Status(status) = &mut reply {
            self.complete(status);
        }
        self.control.reply(client, &reply, now);
    }

    /// Adds what the engine does not know.
    fn complete(&self, status: &mut Status) {
        let folder = self.launcher.folder().path();
        status.started = self.started;
        status.files =
            self.engine.options().files.iter().map(|path| folder.join(path).into()).collect();
        status.output_bytes_waiting = self.capture.bytes_waiting();
        for service in &mut status.services {
            service.dropped_bytes = self.capture.recent.borrow().dropped(service.id);
            if let Some(spec) = self.engine.services().spec(service.id) {
                let files = spec.outputs.each_ref().map(Destination::file);
                service.log_files =
                    files.map(|file| Some(folder.join(&file?.path.path).to_string_lossy().into()));
            }
        }
    }

    fn answer_followers(&mut self, due_by: Time, now: Time) {
        for follower in self.followers.take_due(due_by) {
            let reply =
                logs::recent(&follower.names, follower.from, self.engine.services(), &self.capture);
            self.reply(follower.client, reply, now);
        }
    }

    fn serve_metrics(&self, now: Time) {
        let responder = &self.outputs.responder;
        if responder.with_endpoint(|endpoint| endpoint.wants_metrics()) == Some(true) {
            let mut status = self.engine.status(now);
            self.complete(&mut status);
            let page = metrics::text(&status, self.started);
            responder.with_endpoint(|endpoint| endpoint.serve_metrics(&page));
        }
    }

    fn advance_reload(&mut self, now: Time) {
        self.events.extend(self.reload_checks.advance(&self.scanner, now).map(Event::Preflight));
        let Self { engine, launcher, capture, scanner, .. } = self;
        let finding =
            self.reloader.advance(reloader::Parts { engine, launcher, capture, scanner }, now);
        if let Some(settings) = self.reloader.settings.take() {
            self.facade.on_read(settings);
        }
        match finding {
            Some(Finding::Reply(client, reply)) => self.reply(client, reply, now),
            Some(Finding::Apply { client, reconfiguration, is_whole }) => {
                if is_whole {
                    self.facade.apply_last_read();
                }
                self.events.push(Event::Reconfigure(client, reconfiguration));
            }
            None => {}
        }
    }

    fn on_signal(&mut self, info: SigInfo, sent_at: Time) {
        match (info.signal, info.sender, &mut self.final_flush) {
            (Signal::CHLD, ..) => self.has_more_to_reap = true,
            (_, Sender::Client(number), _) => self.control.on_wake(number, self.woke_at),
            (signal, _, Some(flush)) if self.engine.options().stop_on.contains(signal) => {
                flush.hurry(self.woke_at)
            }
            // From a failed write to the log.
            (Signal::PIPE | Signal::XFSZ, Sender::Itself, _) => {}
            (signal, ..)
                if self.engine.options().signal_policy == SignalPolicy::Handle
                    && !self.engine.options().stop_on.contains(signal) =>
            {
                self.handle_signal(signal)
            }
            (signal, ..) => {
                let tty =
                    tty::may_send(signal).then(|| tty::state(self.engine.command_pid())).flatten();
                self.events.push(Event::Signal(Received { info, sent_at, tty }));
            }
        }
    }

    fn handle_signal(&mut self, signal: Signal) {
        self.facade.on_signal(signal);
        match signal {
            Signal::HUP => {
                self.reloader
                    .on_request(RequestId::NONE, Wanted::Reconfigure(Reconfigure::Replace(None)));
            }
            Signal::USR2 => self.capture.reopen_files(),
            _ => {}
        }
    }
}
