//! The loop: it turns the world into events, and the lifecycle's actions into calls.

pub mod fd_budget;
pub mod final_flush;
pub mod health;
pub mod healthcheck;
pub mod launcher;
pub mod listeners;
pub mod notify;
pub mod outputs;
pub mod prefixer;
pub mod probes;
pub mod ready_file;
pub mod reaper;
pub mod report_file;
pub mod scanner;
pub mod signal_sender;
pub mod tty;
pub mod users;

pub use healthcheck::probe;

use crate::config::{Config, Listen};
use crate::control;
use crate::engine::{Action, Engine, Event, Host, RunResult, Time};
use crate::output::status;
use crate::sys;
use crate::sys::children;
use crate::sys::diag::Diag;
use crate::sys::poll::{Interest, PollSet};
use crate::sys::signals;
use crate::sys::signals::SignalFd;
use crate::sys::terminal;
use crate::sys::terminal::Terminal;
use crate::types::process::{Pid, Sender, SigInfo};
use crate::types::signal::{Signal, SignalSet};
use fd_budget::FdBudget;
use final_flush::FinalFlush;
use launcher::Launcher;
use notify::NotifySocket;
use outputs::Outputs;
use prefixer::Prefixer;
use probes::Probes;
use scanner::Scanner;
use signal_sender::SignalSender;
use std::time::{Duration, Instant};

/// A turn that takes longer than this blurs when the signals behind it arrived.
const LONG_TURN: Duration = Duration::from_millis(5);

/// Runs the plan to its end. An error means that nothing was started.
/// `parent` is the pid of lameduck's parent, read as early as possible.
pub fn supervise(config: &Config, parent: Pid) -> Result<RunResult, String> {
    let signal_fd = SignalFd::open(SignalSet::FULL)
        .map_err(|error| format!("cannot read signals: {}", sys::reason(&error)))?;
    users::rehearse(config)?;
    let fd_budget = FdBudget::of(config)?;
    let notify = NotifySocket::open(config)?;
    let outputs = Outputs::open(config, fd_budget.health_clients)?;
    if let Some(signal) = config.parent_death_signal {
        signals::on_parent_death(signal, parent);
    }
    let tree = Scanner::begin(
        !config.runs_one_program(),
        config.health_listen.as_ref().map(Listen::port),
    );
    let host = Host {
        is_pid_1: sys::own_pid() == Pid::INIT,
        adopts_orphans: tree.adopts_orphans(),
        most_at_once: fd_budget.at_once,
        is_interactive: Terminal::is_interactive(),
    };
    let mut supervisor = Runtime {
        config,
        epoch: Instant::now(),
        woke_at: Time::ZERO,
        engine: Engine::new(config, host),
        poll_set: PollSet::default(),
        signal_fd,
        received: Vec::new(),
        // A child from before `exec lameduck` may be a zombie already.
        has_more_to_reap: children::any(),
        sender: SignalSender::new(host.adopts_orphans),
        launcher: Launcher::new(
            config,
            notify.as_ref().map(|it| it.name().into()),
            fd_budget.inherited_limit,
        ),
        prefixer: Prefixer::default(),
        control: control::Server::new(fd_budget.control_clients),
        final_flush: None,
        notify,
        closures: None,
        tree,
        dials: Probes::default(),
        outputs,
    };
    Ok(supervisor.run())
}

struct Runtime<'p> {
    config: &'p Config,
    epoch: Instant,
    woke_at: Time,
    engine: Engine<'p>,
    poll_set: PollSet,
    signal_fd: SignalFd,
    received: Vec<SigInfo>,
    has_more_to_reap: bool,
    sender: SignalSender,
    launcher: Launcher<'p>,
    tree: Scanner,
    prefixer: Prefixer,
    control: control::Server,
    final_flush: Option<FinalFlush>,
    dials: Probes<'p>,
    notify: Option<NotifySocket>,
    closures: Option<Diag>,
    outputs: Outputs<'p>,
}

/// Why the carrying out of actions has paused.
enum Pause {
    Idle,
    /// What came in meanwhile is read first, so that no run of starts or scans can hide a signal.
    ToListen,
    Exit(RunResult),
}

impl Runtime<'_> {
    fn run(&mut self) -> RunResult {
        loop {
            let (pause, now) = (self.act(), self.now());
            let folder = self.launcher.folder();
            self.outputs.write_files(folder, now);
            if let Pause::Exit(ending) = pause {
                self.outputs.record_end(ending, 0, folder, now);
                let deadlines = self.engine.deadlines(ending.outcome);
                self.final_flush = Some(FinalFlush::new(ending, deadlines, now));
            }
            let leave = |it: &mut FinalFlush| {
                it.advance(&mut self.prefixer, &mut self.outputs, folder, now)
            };
            let leave_at = match self.final_flush.as_mut().map(leave) {
                Some(Ok(ending)) => return ending,
                Some(Err(at)) => Some(at).filter(|&at| at != Time::MAX),
                None => None,
            };
            let is_busy = matches!(pause, Pause::ToListen) || self.has_more_to_reap;
            let signals_came_at = self.wait(is_busy.then_some(now).or(leave_at));
            self.listen(signals_came_at);
        }
    }

    fn now(&self) -> Time {
        self.epoch.elapsed()
    }

    fn tell(&mut self, event: Event) {
        self.engine.handle(event, self.epoch.elapsed());
    }

    fn act(&mut self) -> Pause {
        loop {
            let now = self.now();
            let action = self.engine.next_action(now);
            // First, so that readiness fails before anything else of a stop happens.
            self.outputs.show(self.engine.readiness());
            let Some(action) = action else {
                return Pause::Idle;
            };
            if let Some(pause) = self.carry_out(action, now) {
                return pause;
            }
        }
    }

    fn carry_out(&mut self, action: Action, now: Time) -> Option<Pause> {
        match action {
            Action::Start(start) => {
                // A hook may look at them.
                self.outputs.write_files(self.launcher.folder(), now);
                let tell = &mut |event: Event| self.engine.handle(event, now);
                self.launcher.start(start, &mut self.prefixer, tell);
                return Some(Pause::ToListen);
            }
            Action::Send(target, signal) => self.sender.send(target, signal),
            Action::RelayCtrlC(leader) => self.sender.relay_ctrl_c(leader),
            Action::Scan(scan) => {
                reaper::find_emptied_groups(&mut self.engine, now);
                let table = self.tree.scan(&scan, self.engine.tracker(), self.epoch);
                self.tell(Event::Scanned(table));
            }
            Action::Recheck(key) => {
                let socket = Diag::open().and_then(|diag| diag.find(key));
                self.tell(Event::Rechecked(key, socket));
            }
            Action::WatchClosedSockets => self.closures = Diag::of_closures(),
            Action::Notify(message) => self.notify.as_mut()?.send(message),
            Action::Probe(id, limit) => {
                let check = self.config.check(id)?;
                self.dials.begin(id, check, limit, now);
            }
            Action::Reply(request_id, answer) => {
                self.control
                    .answer(request_id, status::words(self.config, &answer), now)
            }
            Action::CancelProbe(id) => self.dials.hang_up(id),
            Action::GiveTerminal(group) => tty::give_to(group),
            Action::SignalOwnGroup(signal) => self.sender.send_to_own_group(signal),
            Action::Suspend {
                signal,
                with_own_group,
            } => {
                if !signals::suspend_self(signal, with_own_group) {
                    self.tell(Event::NotSuspended(tty::look(self.engine.command_pid())));
                }
                return Some(Pause::ToListen);
            }
            Action::LeaveSession(via) if terminal::leave_session(via) => {
                self.tell(Event::LeftSession)
            }
            Action::LeaveSession(_) => {}
            Action::Log(note) => self.outputs.tell(&note, now),
            Action::Exit(ending) => return Some(Pause::Exit(ending)),
        }
        None
    }

    /// The one place where lameduck sleeps. It reads signals, and returns the time to put on them.
    fn wait(&mut self, at_the_latest: Option<Time>) -> Time {
        let (now, last_woke_at) = (self.now(), self.woke_at);
        // What came in during a long turn gets the time of its start. Otherwise a slow scan
        // would turn a duplicate request into a second one.
        let is_backlog = now > last_woke_at + LONG_TURN && self.engine.is_stopping();
        let wakes = [
            at_the_latest,
            is_backlog.then_some(now),
            self.engine.next_wake(),
            self.dials.next_wake(),
            self.control.next_wake(),
            self.notify.as_ref().and_then(|it| it.next_wake(now)),
            self.outputs.next_wake(),
        ];
        let timeout = (wakes.into_iter().flatten().min()).map(|wake| wake.saturating_sub(now));
        self.poll_set.clear();
        self.launcher.watch(&mut self.poll_set);
        self.dials.watch(&mut self.poll_set);
        self.prefixer.watch(&mut self.poll_set);
        self.control.watch(&mut self.poll_set);
        if let Some(notify) = &self.notify {
            notify.watch(&mut self.poll_set);
        }
        if let Some(closures) = &self.closures {
            self.poll_set.add(closures.fd(), Interest::Read);
        }
        self.outputs.watch(&mut self.poll_set);
        // When only a signal can come, the read does the waiting too.
        if timeout.is_none() && self.poll_set.is_empty() {
            self.signal_fd.read(true, &mut self.received);
        } else {
            self.poll_set.add(self.signal_fd.fd(), Interest::Read);
            self.poll_set.wait(timeout);
            if self.poll_set.is_ready(self.signal_fd.fd()) {
                self.signal_fd.read(false, &mut self.received);
            }
        }
        self.woke_at = self.now();
        if is_backlog {
            last_woke_at
        } else {
            self.woke_at
        }
    }

    /// Signals come before reaping: a platform that signals every process may have ended the
    /// command.
    fn listen(&mut self, came_at: Time) {
        let (now, engine, poll_set) = (self.woke_at, &mut self.engine, &self.poll_set);
        let tell = &mut |event: Event| engine.handle(event, now);
        // A program that has sent a signal has started, whatever the poll saw an instant before.
        let has_signals = self.received.iter().any(|it| it.signal != Signal::CHLD);
        self.launcher
            .collect(&|it| has_signals || poll_set.is_ready(it.fd()), tell);
        self.dials.advance(poll_set, now, tell);
        self.control.listen(poll_set, now, tell);
        self.prefixer.listen(poll_set);
        if let Some(notify) = &mut self.notify {
            notify.listen(poll_set, &mut self.tree, tell);
        }
        if let Some(closures) = self
            .closures
            .as_ref()
            .filter(|it| poll_set.is_ready(it.fd()))
        {
            closures.closures(&mut |socket| {
                socket
                    .tcp_info
                    .map(Event::Closed)
                    .into_iter()
                    .for_each(&mut *tell)
            });
        }
        for received in self.received.drain(..) {
            match (received.signal, received.sender) {
                (Signal::CHLD, _) => self.has_more_to_reap = true,
                (_, Sender::Client(name)) => self.control.on_wake(name, now),
                (signal, _)
                    if self.final_flush.is_some() && self.config.stop_on.contains(signal) =>
                {
                    self.final_flush.iter_mut().for_each(|it| it.hurry(now));
                }
                // From a failed write to the log.
                (Signal::PIPE | Signal::XFSZ, Sender::Itself) => {}
                (signal, _) => {
                    let tty =
                        tty::is_sent_by_terminals(signal).then(|| tty::look(engine.command_pid()));
                    let tty = tty.flatten();
                    engine.handle(
                        Event::Signal {
                            received,
                            came_at,
                            tty,
                        },
                        now,
                    );
                }
            }
        }
        if self.has_more_to_reap {
            self.has_more_to_reap = reaper::reap(engine, &mut self.launcher, &mut self.tree, now);
        }
        self.outputs.listen(poll_set, engine.readiness(), now);
    }
}
