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
mod queries;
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
use crate::config::{Config, ServiceSpec, SignalPolicy};
use crate::control::logs::{Cursor, LogName};
use crate::control::protocol::{Query, Reconfigure, Request, Write};
use crate::control::reply::{Refusal, Reply};
use crate::engine::{Action, Engine, Event, Host, Received, RequestId, RunResult, Start, Unit};
use crate::sys::diag::Diag;
use crate::sys::poll::{Interest, PollSet};
use crate::sys::signals::{self, SignalFd};
use crate::sys::spawn::Pipes;
use crate::sys::terminal::{self, Terminal};
use crate::sys::{self, children};
use crate::types::{Pid, Sender, SigInfo, Signal, SignalSet, Target, Time, earliest};
use capture::{Capture, FileReply, LogOperation, Tapped, Taps};
use control::{ControlServer, Incoming};
use fd_budget::FdBudget;
use final_flush::FinalFlush;
use health::Probes;
use jiff::Timestamp;
use launcher::{Extras, Launcher};
use outputs::Outputs;
use queries::Queries;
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

/// If this were inlined, its locals would stay on the stack for the whole run.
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

    // The ports come first: if another lameduck has them, it probably has the files too.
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
        queries: Queries::new(SystemTime::now()),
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
        probes: Probes::default(),
        outputs,
        facade,
    });
    runtime.reconcile_files_and_pipes();
    Ok(runtime)
}

struct Runtime {
    epoch: Instant,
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
    queries: Queries,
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
            let wall_clock = Timestamp::try_from(SystemTime::now()).unwrap_or_default();
            self.engine.set_clock(wall_clock, self.now());

            // Helpers come before any start, which could take the last process that a limit allows.
            self.capture.ensure_writer(self.launcher.folder(), &mut self.scanner, self.woke_at);
            if let Some(pid) = self.facade.ensure_server(self.launcher.folder(), self.woke_at) {
                self.scanner.add_helper(pid);
            }

            let has_more_actions = self.run_actions();
            let now = self.now();
            self.launcher.release_command_if_due(&self.capture);
            self.answer_waiting_queries(now);
            if self.engine.is_shutting_down() {
                self.launcher.sockets.on_shutdown();
            }
            let folder = self.launcher.folder();
            self.outputs.write_files(folder, now);

            let has_more_work = has_more_actions || self.has_more_to_reap;
            let mut wake_at = if has_more_work { Some(now) } else { None };
            if let Some(flush) = &mut self.final_flush {
                let Self { engine, capture, outputs, control, queries, .. } = self;
                match flush.advance(engine, capture, outputs, folder, now) {
                    ControlFlow::Break(_) if self.facade.is_finishing(now) => {}
                    ControlFlow::Break(result) => {
                        queries.answer_followers(
                            Time::MAX,
                            engine.services(),
                            capture,
                            control,
                            now,
                        );
                        return result;
                    }
                    ControlFlow::Continue(at) => wake_at = earliest([wake_at, at]),
                }
            }

            let signals_sent_at = self.wait(wake_at);
            self.read_events(signals_sent_at);
        }
    }

    fn answer_waiting_queries(&mut self, now: Time) {
        let Self { engine, launcher, capture, control, outputs, queries, .. } = self;
        let parts = queries::Parts { engine, launcher, capture };
        queries.serve_metrics(&outputs.responder, parts, now);
        queries.answer_followers(now, engine.services(), capture, control, now);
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
        for event in self.events.drain(..) {
            self.engine.handle(event, now);
        }
    }

    /// Returns whether there may be more actions. A start ends the turn, so that a run of starts
    /// cannot keep a signal waiting.
    fn run_actions(&mut self) -> bool {
        loop {
            let now = self.now();
            self.update_facade(now);
            let action = self.engine.next_action(now);
            // Readiness is set first, so that it fails before anything else of a shutdown happens.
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

    /// Runs before each decision, so that no event listener is stopped with events on their way to
    /// it.
    fn update_facade(&mut self, now: Time) {
        for Tapped { from, bytes } in self.capture.take_tapped() {
            if let Some(service) = self.engine.services().get(from.service) {
                self.facade.on_output(from.service, service, from.stream, &bytes);
            }
        }
        let is_shutting_down = self.engine.is_shutting_down();
        self.facade.advance(is_shutting_down);
        if is_shutting_down
            && let Some(busy) =
                self.facade.busy_listeners(|| self.capture.has_uncopied_output(), now)
        {
            self.engine.handle(Event::InputPending(busy), now);
        }
    }

    fn start(&mut self, start: Start, now: Time) {
        self.capture.catch_up(now);
        // A hook may read these files.
        self.outputs.write_files(self.launcher.folder(), now);

        let spec = start.unit.service().and_then(|id| self.engine.services().spec(id));
        let mut extras = Extras { pipes: Ok(Pipes::default()), variables: Vec::new() };
        if let Some(spec) = spec {
            if let Unit::Service(id) = start.unit {
                extras.pipes = self.facade.pipes_for(id, spec);
            }
            extras.variables = self.facade.variables_for(spec);
        }
        self.launcher.start(start, &self.engine, &mut self.capture, extras, &mut self.events);
    }

    fn perform(&mut self, action: Action, now: Time) {
        let Self { engine, events, .. } = self;
        match action {
            Action::Start(start) => self.start(start, now),
            // This signal would kill the writer of the log files. Scans find the other processes.
            Action::Send(Target::Everyone, Signal::KILL) if self.scanner.has_helpers_and_proc() => {
            }
            Action::Send(target, signal) => self.sender.send(target, signal),
            Action::RelayCtrlC(leader) => self.sender.relay_ctrl_c(leader),
            Action::Scan(scan) => {
                reaper::find_emptied_groups(engine, now);
                let kept_sockets = self.launcher.sockets.inodes();
                let snapshot =
                    self.scanner.scan(&scan, engine.tracker(), &kept_sockets, self.epoch);
                events.push(Event::Scanned(snapshot));
            }
            Action::Recheck(id) => {
                let socket = Diag::open().and_then(|diag| diag.find(id));
                events.push(Event::Rechecked(id, socket));
            }
            Action::WatchClosedSockets => self.closed_sockets = Diag::for_closed_sockets(),
            Action::Notify(message) => {
                if let Some(notify) = &mut self.launcher.notify {
                    notify.send(message);
                }
            }
            Action::Probe(id, timeout) => {
                let spec = engine.services().spec(id.service);
                if let Some(check) = spec.and_then(|spec| spec.check(id.kind)) {
                    self.probes.start(id, check, timeout, now);
                }
            }
            Action::CancelProbe(id) => self.probes.cancel(id),
            Action::Reply(client, mut reply) => {
                self.reloader.on_reply(client, &self.outputs.responder);
                if let Reply::Status(status) = &mut reply {
                    let parts =
                        queries::Parts { engine, launcher: &self.launcher, capture: &self.capture };
                    self.queries.complete_status(status, parts);
                }
                self.control.reply(client, &reply, now);
            }
            Action::StateChanged(change) => {
                if change.exit.is_some() {
                    self.capture.on_run_ended(change.id);
                    // The run's final output comes before any line or event about its exit.
                    self.capture.catch_up(now);
                    self.update_facade(now);
                }
                self.facade.on_state_changed(&change, &self.engine);
                self.outputs.on_state_changed(&change, now);
            }
            Action::Reconcile => {
                // A socket may not be free yet. The start that needs it tries again, and reports
                // any error.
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
                if let Some(faults) = self.reload_checks.begin(specs, parts, now) {
                    events.push(Event::Preflight(faults));
                }
            }
            Action::GiveTerminal(pgid) => tty::give_to(pgid),
            Action::SignalOwnGroup(signal) => self.sender.send_to_own_group(signal),
            Action::Suspend { signal, with_own_group } => {
                if !signals::suspend_self(signal, with_own_group) {
                    events.push(Event::NotSuspended(tty::state(engine.command_pid())));
                }
            }
            Action::LeaveSession(via) => {
                if terminal::leave_session(via) {
                    events.push(Event::LeftSession);
                }
            }
            Action::Log(event) => {
                self.capture.catch_up(now);
                self.facade.on_log_event(&event, engine.services());
                self.outputs.log(&event, engine, engine.decided_at());
            }
            Action::Exit(result) => {
                self.outputs.record_result(&result, engine, now);
                let dropped = self.facade.finish(now);
                self.capture.begin_drain();
                let deadlines = engine.deadlines(result.outcome);
                self.final_flush = Some(FinalFlush::new(result, deadlines, dropped, now));
            }
        }
    }

    /// The one place where lameduck sleeps. Reads the signals, and returns the earliest time at
    /// which they may have been sent.
    fn wait(&mut self, wake_at: Option<Time>) -> Time {
        let now = self.now();
        let last_woke_at = self.woke_at;
        // Signals that came during a long turn get the time at which the turn began. Otherwise a
        // slow scan would make a duplicate look like a second shutdown signal.
        let was_long = now > last_woke_at + LONG_TURN && self.engine.is_shutting_down();
        let mut wake_at = earliest([wake_at, self.next_wake(now)]);
        if was_long {
            wake_at = earliest([wake_at, Some(now)]);
        }

        self.fill_poll_set();
        let poll_set = &mut self.poll_set;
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

    fn next_wake(&self, now: Time) -> Option<Time> {
        earliest([
            self.engine.next_wake(),
            self.probes.next_wake(),
            self.queries.next_wake(),
            self.control.next_wake(),
            self.capture.next_wake(),
            self.reloader.next_wake(),
            self.reload_checks.next_wake(),
            self.facade.next_wake(now),
            self.launcher.notify.as_ref().and_then(|notify| notify.next_wake(now)),
            self.outputs.next_wake(),
        ])
    }

    /// Adds every descriptor except the signal descriptor.
    fn fill_poll_set(&mut self) {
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
        if let Some(notify) = &self.launcher.notify {
            notify.register(poll_set);
        }
        if let Some(diag) = &self.closed_sockets {
            poll_set.add(diag, Interest::Read);
        }
    }

    /// Signals come before reaping, because a platform that signals every process may have ended
    /// the command with the same signal.
    fn read_events(&mut self, signals_sent_at: Time) {
        let now = self.woke_at;
        self.read_starts_and_checks(now);
        for Incoming { client, request } in self.control.on_ready(&self.poll_set, now) {
            self.on_request(client, request, now);
        }
        self.advance_reload(now);
        for connection in self.facade.on_ready(&self.poll_set, now) {
            self.control.adopt(connection, now);
        }

        self.launcher.inputs.flush();
        self.capture.on_ready(&self.poll_set, now);
        for FileReply { client, reply } in self.capture.take_replies() {
            self.control.reply(client, &reply, now);
        }

        if let Some(notify) = &mut self.launcher.notify {
            notify.on_ready(&self.poll_set, &mut self.scanner, &mut self.events);
        }
        self.read_closed_sockets();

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

    fn read_starts_and_checks(&mut self, now: Time) {
        let Self { poll_set, events, .. } = self;
        // A child that has sent a signal has started, even if the poll just missed that.
        let has_signals = self.signals.iter().any(|info| info.signal != Signal::CHLD);
        self.launcher.collect(|child| has_signals || poll_set.is_ready(child), events);
        self.launcher.check_outputs.on_ready(poll_set);
        self.probes.on_ready(poll_set, now, events);
    }

    fn read_closed_sockets(&mut self) {
        let Some(diag) = &self.closed_sockets else {
            return;
        };
        if !self.poll_set.is_ready(diag) {
            return;
        }
        diag.read_closed(|socket| {
            if let Some(tcp_info) = socket.tcp_info {
                self.events.push(Event::SocketClosed(tcp_info));
            }
        });
    }

    /// Hands the request to the part that answers it. Some parts answer only later.
    fn on_request(&mut self, client: RequestId, request: Request, now: Time) {
        let reply = match request {
            Request::Query(Query::Status { names, processes }) => {
                self.events.push(Event::Status { client, names, processes });
                None
            }
            Request::Command(command) => {
                self.events.push(Event::Command(client, command));
                None
            }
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
                match self.launcher.inputs.write_to(&name, &text, self.engine.services()) {
                    Ok(()) => Some(Reply::Done),
                    Err(refusal) => Some(Reply::Refused(refusal)),
                }
            }
            Request::Write(Write::Event { kind, text }) => {
                self.facade.on_remote_event(&kind, &text);
                Some(Reply::Done)
            }
            Request::Query(Query::MoreLogs { names, from }) => {
                self.queries.follow(client, names, from, now);
                None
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
            self.control.reply(client, &reply, now);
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
            LogName::Service { name, stream } => {
                let services = self.engine.services();
                logs::operate(client, &name, stream, operation, services, &mut self.capture)
            }
        }
    }

    fn advance_reload(&mut self, now: Time) {
        if let Some(faults) = self.reload_checks.advance(&self.scanner, now) {
            self.events.push(Event::Preflight(faults));
        }

        let Self { engine, launcher, capture, scanner, .. } = self;
        let finding =
            self.reloader.advance(reloader::Parts { engine, launcher, capture, scanner }, now);
        if let Some(settings) = self.reloader.settings.take() {
            self.facade.on_read(settings);
        }

        match finding {
            Some(Finding::Reply(client, reply)) => self.control.reply(client, &reply, now),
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
        let signal = info.signal;
        if signal == Signal::CHLD {
            self.has_more_to_reap = true;
            return;
        }
        if let Sender::Client(number) = info.sender {
            self.control.on_wake(number, self.woke_at);
            return;
        }

        let options = self.engine.options();
        let is_stop_signal = options.stop_on.contains(signal);
        let is_from_failed_write =
            matches!((signal, info.sender), (Signal::PIPE | Signal::XFSZ, Sender::Itself));
        match &mut self.final_flush {
            Some(flush) if is_stop_signal => flush.hurry(self.woke_at),
            _ if is_from_failed_write => {}
            _ if options.signal_policy == SignalPolicy::Handle && !is_stop_signal => {
                self.handle_signal(signal)
            }
            _ => {
                let tty = if tty::may_send(signal) {
                    tty::state(self.engine.command_pid())
                } else {
                    None
                };
                self.events.push(Event::Signal(Received { info, sent_at, tty }));
            }
        }
    }

    fn handle_signal(&mut self, signal: Signal) {
        self.facade.on_signal(signal);
        match signal {
            Signal::HUP => {
                let replace_all = Wanted::Reconfigure(Reconfigure::Replace(None));
                self.reloader.on_request(RequestId::NONE, replace_all);
            }
            Signal::USR2 => self.capture.reopen_files(),
            _ => {}
        }
    }
}
