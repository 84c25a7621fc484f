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
    suspended: bool,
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
            suspended: false,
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
        if command.is_none() && terminal.foreground().is_some_and(is_gone) {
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
                let was_suspended = std::mem::take(&mut self.suspended);
                match command {
                    // The terminal stopped the whole group, so even under -c all of it is continued.
                    Some(command) if was_suspended => {
                        self.resume(command);
                        return false;
                    }
                    Some(command) => self.lend_if_wanted(command),
                    None => {}
                }
            }
            // `fg` on a running job sends no SIGCONT, so this key is the first news of it.
            Signal::INT if received.sender == Sender::Kernel && self.wants_terminal => {
                if let Some(command) = command {
                    self.lend_if_wanted(command);
                    let _ = signals::send(Target::Job(command), Signal::INT, true);
                    return false;
                }
            }
            _ => {}
        }
        true
    }

    /// Whether this is a Ctrl-C typed at the terminal. Another lameduck in the foreground job,
    /// around this one or beside it, passes one on by `kill`, and may be gone by now.
    pub fn is_typed(received: Received) -> bool {
        let relayed_by = |sender: Pid| {
            let foreground = Terminal::find()?.foreground()?;
            let mut table = Table::open()?;
            let this = table.process(sys::own_pid())?;
            // The key may already have ended the job's leader, and the shell taken the terminal.
            let was_foreground = this.group == foreground || table.process(this.group).is_none();
            Some(match table.process(sender) {
                Some(sender) => {
                    sender.name == this.name && [this.group, foreground].contains(&sender.group)
                }
                None => sender != 0 && was_foreground,
            })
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
            // In the background, such a program has answered TTIN or TTOU by stopping itself.
            (Signal::STOP, None) if terminal.is_some() && !is_ours && does_job_control(command) => {
                Signal::TTIN
            }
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
                // The SIGCONT that woke lameduck is still to be read, and resumes the command.
                self.suspended = true;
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

    /// Returns whether the command seems to have ended by a Ctrl-C that only it heard.
    pub fn on_ended(&mut self, status: Status) -> bool {
        let typed =
            self.take_back() && status.code() == Signal::INT.exit_code() && !self.sent_interrupt;
        // Not for an exit with 130, which a shell also gives long after a Ctrl-C in its last job.
        if typed && status == Status::Killed(Signal::INT) && sys::own_pid() != 1 {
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
        let holder = terminal.foreground().filter(|&holder| holder > 0)?;
        let is_commands = holder == command || Some(holder) == sys::group_of(command);
        (is_commands || is_gone(holder)).then_some(terminal)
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

fn does_job_control(pid: Pid) -> bool {
    let habits = Table::open()
        .and_then(|mut table| table.process(pid).map(|process| table.habits(&process)));
    habits.is_some_and(|habits| habits.handles.contains(Signal::TTIN))
}

/// Groups 0 and 1 cannot be asked about, and count as there.
fn is_gone(group: Pid) -> bool {
    group > 1 && !signals::group_has_members(group)
}
