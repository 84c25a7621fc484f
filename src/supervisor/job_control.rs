//! Making the command behave at a terminal as it would without lameduck.
//!
//! The shell knows only lameduck's process group, and the command is in another. The terminal
//! serves one group at a time: that group may read it, and hears Ctrl-C and Ctrl-Z. So lameduck
//! lends the terminal to the command, and mirrors the command's stops to the shell.

use crate::plan::TerminalUse;
use crate::process::{Pid, Status, Target};
use crate::signal::Signal;
use crate::sys;
use crate::sys::signals::{self, Received, Sender};
use crate::sys::table::Table;
use crate::sys::terminal::{self, Terminal};

pub struct JobControl {
    terminal_use: TerminalUse,
    /// The command, from when it has been lent the terminal until that is taken back.
    borrower: Option<Pid>,
    /// The command should have the terminal whenever lameduck's job is in the foreground.
    wants_terminal: bool,
    /// A suspending signal that lameduck heard, as its whole job then did.
    heard_suspension: Option<Signal>,
    sent_interrupt: bool,
    seen_sigstop: bool,
    pub signalled_own_job: bool,
}

impl JobControl {
    pub fn new(terminal_use: TerminalUse) -> Self {
        Self {
            terminal_use,
            borrower: None,
            wants_terminal: false,
            heard_suspension: None,
            sent_interrupt: false,
            seen_sigstop: false,
            signalled_own_job: false,
        }
    }

    /// The terminal, if the command is to start in its foreground.
    pub fn terminal_for_start(&mut self) -> Option<Terminal> {
        let terminal = match self.terminal_use {
            TerminalUse::FromTheStart => Terminal::find(),
            TerminalUse::WhenInteractive => Terminal::interactive(),
            TerminalUse::WhenItAsks => None,
        };
        self.wants_terminal = terminal.is_some();
        terminal.filter(Terminal::is_ours)
    }

    /// Follows a start with the terminal. One that failed has left it with a group that is gone.
    pub fn on_started(&mut self, terminal: &Terminal, command: Option<Pid>) {
        self.borrower = command;
        if command.is_none() {
            terminal.give_to(sys::own_group());
        }
    }

    pub fn on_sent(&mut self, signal: Signal) {
        self.sent_interrupt |= signal == Signal::INT;
    }

    /// Returns whether the signal is still to be forwarded.
    pub fn on_signal(&mut self, received: Received, command: Option<Pid>) -> bool {
        match received.signal {
            // Another member of lameduck's job, such as a pager, wants the terminal back.
            Signal::TTIN | Signal::TTOU
                if received.sender == Sender::Kernel && self.take_back() =>
            {
                self.wants_terminal = false;
                self.signal_own_job(Signal::CONT);
                return false;
            }
            Signal::TSTP | Signal::TTIN | Signal::TTOU => {
                self.heard_suspension = Some(received.signal)
            }
            Signal::CONT => {
                self.heard_suspension = None;
                command.inspect(|&command| self.lend_if_wanted(command));
            }
            _ => {}
        }
        true
    }

    /// Whether this is a Ctrl-C typed at the terminal. An outer lameduck that kept the terminal
    /// passes one on by `kill`.
    pub fn is_typed(received: Received) -> bool {
        let relayed_by = |sender: Pid| {
            let mut table = Table::open()?;
            let (sender, this) = (table.process(sender)?, table.process(sys::own_pid())?);
            let has_terminal = Terminal::find()?.foreground() == Some(sender.group);
            Some(has_terminal && sender.pid == this.parent && sender.name == this.name)
        };
        received.signal == Signal::INT
            && match received.sender {
                Sender::Kernel => true,
                Sender::Process(sender) => relayed_by(sender) == Some(true),
                Sender::Other => false,
            }
    }

    /// The command has been stopped by `signal`.
    pub fn on_stopped(&mut self, command: Pid, signal: Signal, is_stopping: bool) {
        let heard = self.heard_suspension.take();
        let terminal = Terminal::find();
        let is_ours = terminal.as_ref().is_some_and(Terminal::is_ours);
        let was_lent = self.lent_terminal().is_some();
        let first_sigstop =
            signal == Signal::STOP && !std::mem::replace(&mut self.seen_sigstop, true);
        let signal = match (signal, heard) {
            // Programs such as top answer Ctrl-Z by stopping themselves with SIGSTOP.
            (Signal::STOP, Some(heard)) => heard,
            (Signal::STOP, None) if was_lent => Signal::TSTP,
            // su does so to wait for the foreground.
            (Signal::STOP, None) if first_sigstop && is_ours => Signal::TTIN,
            (Signal::STOP, None) => return,
            _ => signal,
        };
        let asks_for_terminal = signal != Signal::TSTP && heard.is_none() && terminal.is_some();
        self.wants_terminal |= asks_for_terminal;
        if asks_for_terminal && (is_ours || was_lent) {
            return self.resume(command);
        }
        if may_suspend(signal, is_stopping) {
            self.take_back();
            let only_command_heard = heard.is_none() && (was_lent || asks_for_terminal);
            if signals::suspend_self(signal, only_command_heard) {
                // The SIGCONT that woke lameduck is forwarded like any other.
                return;
            }
        }
        // No shell could resume it. If continued, a background reader would only stop again,
        // unless its group is orphaned too: then the read fails, as it would without lameduck.
        if !asks_for_terminal || (!is_stopping && terminal::leave_session(command)) {
            self.resume(command);
        }
    }

    /// With no command to follow, lameduck answers a forwarded Ctrl-Z itself. Returns true if it
    /// could not stop, so that those it was forwarded to must be continued.
    pub fn suspend_alone(&mut self, is_stopping: bool) -> bool {
        self.heard_suspension.take().is_some_and(|signal| {
            !(may_suspend(signal, is_stopping) && signals::suspend_self(signal, false))
        })
    }

    /// Returns whether the command died of a Ctrl-C that only it heard.
    pub fn on_ended(&mut self, status: Status) -> bool {
        let had_terminal = self.take_back();
        let typed = had_terminal && status == Status::Killed(Signal::INT) && !self.sent_interrupt;
        if typed && sys::own_pid() != 1 {
            self.signal_own_job(Signal::INT);
        }
        typed
    }

    /// Returns whether the terminal was the command's to take.
    pub fn take_back(&mut self) -> bool {
        let Some(terminal) = self.lent_terminal() else {
            return false;
        };
        terminal.give_to(sys::own_group());
        self.borrower = None;
        true
    }

    /// The terminal, if it is with the command or was last with a group that is now gone. Anyone
    /// else who has it, such as the calling shell, keeps it.
    fn lent_terminal(&self) -> Option<Terminal> {
        let (command, terminal) = (self.borrower?, Terminal::find()?);
        let holder = terminal.foreground().filter(|&holder| holder > 1)?;
        let is_commands = holder == command || Some(holder) == sys::group_of(command);
        (is_commands || !signals::group_has_members(holder)).then_some(terminal)
    }

    fn signal_own_job(&mut self, signal: Signal) {
        self.signalled_own_job = true;
        signals::send_to_own_group(signal);
    }

    fn lend_if_wanted(&mut self, command: Pid) {
        let terminal = self.wants_terminal.then(Terminal::find).flatten();
        if let Some(terminal) = terminal.filter(Terminal::is_ours) {
            terminal.give_to(sys::group_of(command).unwrap_or(command));
            self.borrower = Some(command);
        }
    }

    fn resume(&mut self, command: Pid) {
        self.lend_if_wanted(command);
        let _ = signals::send(Target::Job(command), Signal::CONT, true);
    }
}

/// Only a person at the terminal may hold up a stop.
fn may_suspend(signal: Signal, is_stopping: bool) -> bool {
    let typed = || signal == Signal::TSTP && Terminal::find().is_some();
    sys::own_pid() != 1 && (!is_stopping || typed())
}
