//! What comes out of the engine.

use super::event::{RequestId, Unit};
use super::exit::code::RunResult;
use super::log_event::LogEvent;
use crate::config::{CheckId, ServiceId, ServiceSpec};
use crate::control::reply::Reply;
use crate::control::status::ServiceState;
use crate::types::{ExitStatus, Pgid, Pid, Signal, SocketId, Target, Time};
use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::rc::Rc;
use std::time::Duration;

#[derive(Clone, Debug, PartialEq)]
pub enum Action {
    Start(Start),
    Send(Target, Signal),
    /// Sends SIGINT in a form that another lameduck recognises as a typed Ctrl-C.
    RelayCtrlC(Pid),
    Scan(Scan),
    /// Reads one connection again.
    Recheck(SocketId),
    /// Subscribes to `Event::SocketClosed`.
    WatchClosedSockets,
    /// Sends a message to systemd.
    Notify(String),
    /// Runs a network check once, with this time limit.
    Probe(CheckId, Duration),
    CancelProbe(CheckId),
    Reply(RequestId, Reply),
    StateChanged(StateChanged),
    /// The services or the options have changed, so the runtime must make its resources fit them.
    Reconcile,
    /// Checks that these services could be started.
    Preflight(BTreeMap<ServiceId, Rc<ServiceSpec>>),
    /// Gives the terminal to this group, or with `None` to lameduck's own group.
    GiveTerminal(Option<Pgid>),
    /// Signals the shell job that lameduck is part of. SIGINT goes as a typed Ctrl-C.
    SignalOwnGroup(Signal),
    Suspend {
        signal: Signal,
        with_own_group: bool,
    },
    /// A group leader cannot call `setsid`, so lameduck first joins this group.
    LeaveSession(Pgid),
    Log(LogEvent),
    Exit(RunResult),
}

/// A service has gone from one state to another, or its main process has exited.
#[derive(Clone, Debug, PartialEq)]
pub struct StateChanged {
    pub id: ServiceId,
    pub spec: Rc<ServiceSpec>,
    pub from: ServiceState,
    pub to: ServiceState,
    /// The pid of the last run, even if that run has ended.
    pub pid: Option<Pid>,
    /// Given if the change is an exit.
    pub exit: Option<ExitStatus>,
    /// How many starts in a row have failed.
    pub failed_starts: u32,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Start {
    pub unit: Unit,
    /// The child gets the terminal, if lameduck is in the foreground.
    pub wants_terminal: bool,
    /// lameduck's own exit code, which only the post-stop hook is told.
    pub exit_code: Option<u8>,
}

impl From<Unit> for Start {
    fn from(unit: Unit) -> Self {
        Self { unit, wants_terminal: false, exit_code: None }
    }
}

/// How much is read of each process.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Depth {
    /// Only `/proc/PID/stat`.
    #[default]
    Stat,
    /// Also its arguments, and what it does with signals.
    Signals,
    /// Also its input, its listening sockets and their connections.
    Full,
    /// Also whether a listening process, or what it runs, is at work.
    Activity,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Scan {
    /// The units whose processes are wanted. Orphans of no known unit are always listed.
    pub units: BTreeSet<Unit>,
    pub depth: Depth,
    /// The sockets on these ports are wanted, whoever owns them.
    pub ports: Vec<u16>,
    /// When to stop reading, so that a deadline is kept.
    pub until: Option<Time>,
}

impl Scan {
    pub fn skips(&self, unit: Option<Unit>) -> bool {
        unit.is_some_and(|unit| !self.units.contains(&unit))
    }
}

/// What every part of the engine is handed: the time, and the queue for its actions.
#[derive(Debug, Default)]
pub struct Context {
    pub now: Time,
    actions: VecDeque<Decided>,
    /// When the action that was last taken from the queue was decided on.
    pub decided_at: Time,
}

#[derive(Debug)]
struct Decided {
    action: Action,
    at: Time,
}

impl Context {
    pub fn is_due(&self, timer: Option<Time>) -> bool {
        timer.is_some_and(|at| self.now >= at)
    }

    pub fn push(&mut self, action: Action) {
        self.actions.push_back(Decided { action, at: self.now });
    }

    pub fn pop(&mut self) -> Option<Action> {
        let Decided { action, at } = self.actions.pop_front()?;
        self.decided_at = at;
        Some(action)
    }

    pub fn has_actions(&self) -> bool {
        !self.actions.is_empty()
    }

    pub fn send(&mut self, target: Target, signal: Signal) {
        self.push(Action::Send(target, signal));
    }

    pub fn log(&mut self, event: LogEvent) {
        self.push(Action::Log(event));
    }

    /// `pid` has been reaped and may be reused, so no queued action may name it any longer.
    pub fn forget(&mut self, pid: Pid) {
        self.actions.retain_mut(|decided| match &mut decided.action {
            Action::Send(target, _) if *target == Target::Leader(pid) => {
                *target = Target::Group(pid.as_pgid());
                true
            }
            Action::Send(target, _) => *target != Target::Process(pid),
            Action::RelayCtrlC(leader) => *leader != pid,
            _ => true,
        });
    }
}
