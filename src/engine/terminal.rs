//! Who should have the terminal, and when to suspend.
//!
//! The shell knows only lameduck's process group, and the command is in another. The terminal
//! serves one group at a time: that group may read it, and hears Ctrl-C and Ctrl-Z. So lameduck
//! lends the terminal to the command, and mirrors the command's suspensions to the shell.

use super::action::{Action, Actions};
use super::event::{Host, Tty};
use crate::config::TerminalUse;
use crate::types::process::{ExitStatus, Pid, Sender, SigInfo, Target};
use crate::types::signal::{Signal, SignalSet};

#[derive(Debug)]
pub struct Terminal {
    is_pid_1: bool,
    command: Option<Pid>,
    is_lent: bool,
    /// The command should have the terminal whenever lameduck's job is in the foreground.
    is_wanted: bool,
    /// A suspending signal that lameduck heard, as its whole job then did.
    heard_suspension: Option<Signal>,
    suspension: Option<Suspension>,
    has_seen_sigstop: bool,
    has_sent_sigint: bool,
    /// Sent to lameduck's own group, so they come back.
    echoes: SignalSet,
    was_interrupted: bool,
}

/// Why lameduck has suspended itself.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Suspension {
    WithCommand,
    /// The command tried to use the terminal from the background.
    ForTerminal,
    Alone,
}

impl Terminal {
    pub fn new(terminal_use: TerminalUse, host: Host) -> Self {
        Self {
            is_pid_1: host.is_pid_1,
            command: None,
            is_lent: false,
            is_wanted: match terminal_use {
                TerminalUse::FromTheStart => true,
                TerminalUse::WhenInteractive => host.is_interactive,
                TerminalUse::WhenItAsks => false,
            },
            heard_suspension: None,
            suspension: None,
            has_seen_sigstop: false,
            has_sent_sigint: false,
            echoes: SignalSet::EMPTY,
            was_interrupted: false,
        }
    }

    pub fn is_wanted(&self) -> bool {
        self.is_wanted
    }

    pub fn is_lent(&self) -> bool {
        self.is_lent
    }

    /// Whether a Ctrl-C has been typed, be it lameduck or the command that heard it.
    pub fn was_interrupted(&self) -> bool {
        self.was_interrupted
    }

    pub fn on_command_forked(&mut self, command: Pid, took_terminal: bool) {
        (self.command, self.is_lent) = (Some(command), took_terminal);
    }

    /// Returns the action that is to be taken in the place of `action`.
    pub fn on_action(&mut self, action: Action) -> Action {
        match action {
            Action::Send(target, Signal::INT) => {
                self.has_sent_sigint = true;
                match target {
                    Target::Leader(leader) if self.was_interrupted => Action::RelayCtrlC(leader),
                    _ => action,
                }
            }
            _ => action,
        }
    }

    /// Takes a signal that has had an effect.
    pub fn on_heard(&mut self, received: SigInfo) {
        self.was_interrupted |= received.is_ctrl_c();
    }

    /// Returns whether the signal is still to be acted on.
    pub fn on_signal(&mut self, received: SigInfo, tty: Option<Tty>, out: &mut Actions) -> bool {
        let SigInfo { signal, sender } = received;
        match (signal, sender) {
            (_, Sender::Itself | Sender::Relay) if self.echoes.contains(signal) => {
                self.echoes = self.echoes.without(signal);
                return false;
            }
            // Another member of lameduck's job, such as a pager, wants the terminal back.
            (Signal::TTIN | Signal::TTOU, Sender::Kernel) if self.take_back(tty, out) => {
                self.is_wanted = false;
                self.signal_own_group(Signal::CONT, out);
                return false;
            }
            (Signal::TSTP | Signal::TTIN | Signal::TTOU, _) => self.heard_suspension = Some(signal),
            (Signal::CONT, _) => {
                self.heard_suspension = None;
                self.lend_if_wanted(tty, out);
                // The terminal stopped the whole group, so even under -c all of it is continued.
                if self.suspension.take().is_some() && self.command.is_some() {
                    self.resume(out);
                    return false;
                }
            }
            // `fg` on a running job sends no SIGCONT, so this key is the first news of it.
            (Signal::INT, Sender::Kernel) if self.is_wanted && tty.is_some() => {
                if let Some(command) = self.command {
                    self.lend_if_wanted(tty, out);
                    out.push(Action::RelayCtrlC(command));
                    return false;
                }
            }
            _ => {}
        }
        true
    }

    pub fn on_command_suspended(
        &mut self,
        (signal, handles_ttin): (Signal, bool),
        tty: Option<Tty>,
        is_stopping: bool,
        out: &mut Actions,
    ) {
        let heard = self.heard_suspension.take();
        let is_ours = tty.is_some_and(|tty| tty.is_ours);
        let was_lent = self.is_with_command(tty);
        let is_first_sigstop =
            signal == Signal::STOP && !std::mem::replace(&mut self.has_seen_sigstop, true);
        let signal = match (signal, heard) {
            // Programs such as top answer Ctrl-Z by stopping themselves with SIGSTOP.
            (Signal::STOP, Some(heard)) => heard,
            (Signal::STOP, None) if was_lent => Signal::TSTP,
            // su does so to wait for the foreground.
            (Signal::STOP, None) if is_first_sigstop && is_ours => Signal::TTIN,
            // In the background, such a program has answered TTIN or TTOU by stopping itself.
            (Signal::STOP, None) if tty.is_some() && !is_ours && handles_ttin => Signal::TTIN,
            (Signal::STOP, None) => return,
            _ => signal,
        };
        let asks_for_terminal = signal != Signal::TSTP && heard.is_none() && tty.is_some();
        self.is_wanted |= asks_for_terminal;
        if asks_for_terminal && (is_ours || was_lent) {
            self.lend_if_wanted(tty, out);
            return self.resume(out);
        }
        self.suspension = Some(match asks_for_terminal {
            true => Suspension::ForTerminal,
            false => Suspension::WithCommand,
        });
        if !self.may_suspend(signal, tty, is_stopping) {
            self.on_not_suspended(tty, is_stopping, out);
            return;
        }
        self.take_back(tty, out);
        out.push(Action::Suspend {
            signal,
            // Only the command heard it.
            with_own_group: heard.is_none() && (was_lent || asks_for_terminal),
        });
    }

    /// With no command to follow, lameduck answers a forwarded Ctrl-Z itself. Returns true if it
    /// may not, so that those it was forwarded to must be continued.
    pub fn after_forwarding(
        &mut self,
        tty: Option<Tty>,
        stopping: bool,
        out: &mut Actions,
    ) -> bool {
        let Some(signal) = self.heard_suspension.take_if(|_| self.command.is_none()) else {
            return false;
        };
        if !self.may_suspend(signal, tty, stopping) {
            return true;
        }
        self.suspension = Some(Suspension::Alone);
        let with_own_group = false;
        out.push(Action::Suspend {
            signal,
            with_own_group,
        });
        false
    }

    /// No shell could resume lameduck, so it stays awake. Returns true if the services are to be
    /// continued.
    pub fn on_not_suspended(
        &mut self,
        tty: Option<Tty>,
        stopping: bool,
        out: &mut Actions,
    ) -> bool {
        match (self.suspension.take(), self.command) {
            (Some(Suspension::Alone), _) => return true,
            (Some(Suspension::WithCommand), _) => {
                self.lend_if_wanted(tty, out);
                self.resume(out);
            }
            // If continued, a background reader would only stop again, unless its group is
            // orphaned too: then the read fails, as it would without lameduck.
            (Some(Suspension::ForTerminal), Some(command)) if !stopping => {
                out.push(Action::LeaveSession(command.as_pgid()));
            }
            _ => {}
        }
        false
    }

    pub fn resume(&self, out: &mut Actions) {
        if let Some(command) = self.command {
            out.send(Target::Leader(command), Signal::CONT);
        }
    }

    pub fn on_command_exit(&mut self, status: ExitStatus, tty: Option<Tty>, out: &mut Actions) {
        let seems_typed = self.take_back(tty, out)
            && status.code() == Signal::INT.exit_code()
            && !self.has_sent_sigint;
        // Not for an exit with 130, which a shell also gives long after a Ctrl-C in its last job.
        if seems_typed && status == ExitStatus::Killed(Signal::INT) && !self.is_pid_1 {
            self.signal_own_group(Signal::INT, out);
        }
        self.was_interrupted |= seems_typed;
        (self.command, self.is_lent) = (None, false);
    }

    /// For a command that SIGKILL did not end.
    pub fn on_end(&mut self, out: &mut Actions) {
        if self.is_lent {
            out.push(Action::GiveTerminal(None));
        }
    }

    /// Only a person at the terminal may hold up a stop.
    fn may_suspend(&self, signal: Signal, tty: Option<Tty>, is_stopping: bool) -> bool {
        !self.is_pid_1 && (!is_stopping || (signal == Signal::TSTP && tty.is_some()))
    }

    /// Whether the terminal is with the command, or was last with a group that is now gone.
    /// Anyone else who has it, such as the calling shell, keeps it.
    fn is_with_command(&self, tty: Option<Tty>) -> bool {
        let groups = |tty: Tty| [self.command.map(Pid::as_pgid), tty.command_group];
        let has_it = |tty: Tty| groups(tty).contains(&Some(tty.foreground));
        self.is_lent && tty.is_some_and(|tty| has_it(tty) || tty.foreground_is_empty)
    }

    /// Returns whether the terminal was the command's to take.
    fn take_back(&mut self, tty: Option<Tty>, out: &mut Actions) -> bool {
        let was_with_command = self.is_with_command(tty);
        if was_with_command {
            self.is_lent = false;
            out.push(Action::GiveTerminal(None));
        }
        was_with_command
    }

    fn lend_if_wanted(&mut self, tty: Option<Tty>, out: &mut Actions) {
        if let Some((tty, command)) = tty.zip(self.command)
            && tty.is_ours
            && self.is_wanted
        {
            self.is_lent = true;
            let group = tty.command_group.unwrap_or(command.as_pgid());
            out.push(Action::GiveTerminal(Some(group)));
        }
    }

    fn signal_own_group(&mut self, signal: Signal, out: &mut Actions) {
        self.echoes = self.echoes.with(signal);
        out.push(Action::SignalOwnGroup(signal));
    }
}
