//! What comes out of the lifecycle.

use super::control::reply::Reply;
use super::event::{RequestId, Time, Unit};
use super::exit::code::RunResult;
use super::log_event::LogEvent;
use crate::config::CheckId;
use crate::types::process::{Pgid, Pid, Target};
use crate::types::signal::Signal;
use crate::types::socket::SocketId;
use std::collections::VecDeque;
use std::time::Duration;

#[derive(Clone, Debug, PartialEq)]
pub enum Action {
    Start(Start),
    Send(Target, Signal),
    /// SIGINT, in a form that another lameduck knows for a typed Ctrl-C.
    RelayCtrlC(Pid),
    Scan(Scan),
    /// Looks at one connection again.
    Recheck(SocketId),
    /// From now on `Event::Closed` is wanted.
    WatchClosedSockets,
    /// To systemd.
    Notify(String),
    /// Begins a try of a service's network check, which may take this long.
    Probe(CheckId, Duration),
    CancelProbe(CheckId),
    Reply(RequestId, Reply),
    /// With no group, to lameduck's own.
    GiveTerminal(Option<Pgid>),
    /// To the shell job that lameduck is part of. SIGINT goes as a typed Ctrl-C.
    SignalOwnGroup(Signal),
    Suspend {
        signal: Signal,
        with_own_group: bool,
    },
    /// By way of this group, since a group's founder cannot.
    LeaveSession(Pgid),
    Log(LogEvent),
    Exit(RunResult),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Start {
    pub unit: Unit,
    /// It is to have the terminal, if that is lameduck's to give.
    pub wants_terminal: bool,
    /// For the post-stop hook.
    pub exit_code: Option<u8>,
}

impl From<Unit> for Start {
    fn from(unit: Unit) -> Self {
        Self {
            unit,
            wants_terminal: false,
            exit_code: None,
        }
    }
}

/// How much is read of each process.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Depth {
    Outline,
    /// Also its arguments, and what it does with signals.
    Signals,
    /// Also its input, its listeners and their connections.
    Full,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Scan {
    pub depth: Depth,
    /// Whose sockets are wanted, whoever has them.
    pub ports: Vec<u16>,
    /// When to stop reading, so that a deadline is kept.
    pub until: Option<Time>,
}

/// The actions that have been decided on and not yet carried out.
#[derive(Debug, Default)]
pub struct Actions(VecDeque<Action>);

impl Actions {
    pub fn push(&mut self, action: Action) {
        self.0.push_back(action);
    }

    pub fn pop(&mut self) -> Option<Action> {
        self.0.pop_front()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn send(&mut self, target: Target, signal: Signal) {
        self.push(Action::Send(target, signal));
    }

    /// Asks `target` to stop. SIGCONT follows, so that a suspended process can act on it.
    pub fn ask(&mut self, target: Target, signal: Signal) {
        self.send(target, signal);
        self.send(target, Signal::CONT);
    }

    pub fn tell(&mut self, note: LogEvent) {
        self.push(Action::Log(note));
    }

    /// `pid` has been reaped and is free for reuse, so nothing that is still queued may name it.
    pub fn forget(&mut self, pid: Pid) {
        self.0.retain_mut(|action| match action {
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
