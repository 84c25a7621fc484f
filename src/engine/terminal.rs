//! Who should have the terminal, and when to suspend.
//!
//! The shell knows only lameduck's process group, and the command is in another. The terminal
//! serves one group at a time: that group may read it, and gets Ctrl-C and Ctrl-Z. So lameduck
//! lends the terminal to the command, and mirrors the command's suspensions to the shell.

use crate::config::TerminalUse;
use crate::engine::{Action, Context, Host, Suspension, Tty};
use crate::types::{ExitStatus, Pid, Sender, SigInfo, Signal, SignalSet, Target};

#[derive(Debug)]
pub struct Terminal {
    is_pid_1: bool,
    command: Option<Pid>,
    is_lent: bool,
    /// The command should have the terminal whenever lameduck's job is in the foreground.
    is_wanted: bool,
    /// A suspending signal that lameduck received. The rest of its job then got it too.
    received_suspension: Option<Signal>,
    suspended: Option<Suspended>,
    has_seen_sigstop: bool,
    has_sent_sigint: bool,
    /// lameduck receives these signals too, and must not act on them.
    sent_to_own_group: SignalSet,
    ctrl_c_was_typed: bool,
}

/// Why lameduck has suspended itself.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Suspended {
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
                TerminalUse::OnDemand => false,
            },
            received_suspension: None,
            suspended: None,
            has_seen_sigstop: false,
            has_sent_sigint: false,
            sent_to_own_group: SignalSet::EMPTY,
            ctrl_c_was_typed: false,
        }
    }

    pub fn is_wanted(&self) -> bool {
        self.is_wanted
    }

    pub fn is_lent(&self) -> bool {
        self.is_lent
    }

    /// A Ctrl-C counts whether lameduck or the command received it.
    pub fn ctrl_c_was_typed(&self) -> bool {
        self.ctrl_c_was_typed
    }

    pub fn on_command_forked(&mut self, command: Pid, took_terminal: bool) {
        self.command = Some(command);
        self.is_lent = took_terminal;
    }

    /// Turns a SIGINT for a whole group into a relayed Ctrl-C, if it began as one.
    pub fn on_action(&mut self, action: Action) -> Action {
        let Action::Send(target, Signal::INT) = action else {
            return action;
        };
        self.has_sent_sigint = true;
        match target {
            Target::Leader(leader) if self.ctrl_c_was_typed => Action::RelayCtrlC(leader),
            _ => action,
        }
    }

    pub fn note_ctrl_c(&mut self, received: SigInfo) {
        self.ctrl_c_was_typed |= received.is_ctrl_c();
    }

    /// Returns whether the signal is still to be handled, because it has not been dealt with here.
    pub fn on_signal(&mut self, received: SigInfo, tty: Option<Tty>, cx: &mut Context) -> bool {
        let SigInfo { signal, sender } = received;
        match (signal, sender) {
            (_, Sender::Itself | Sender::Relay) if self.sent_to_own_group.contains(signal) => {
                self.sent_to_own_group = self.sent_to_own_group.without(signal);
                return false;
            }
            // Another member of lameduck's job, such as a pager, wants the terminal back.
            (Signal::TTIN | Signal::TTOU, Sender::Kernel) if self.is_with_command(tty) => {
                self.take_back(tty, cx);
                self.is_wanted = false;
                self.signal_own_group(Signal::CONT, cx);
                return false;
            }
            (Signal::TSTP | Signal::TTIN | Signal::TTOU, _) => {
                self.received_suspension = Some(signal)
            }
            (Signal::CONT, _) => {
                self.received_suspension = None;
                self.lend_if_wanted(tty, cx);
                // The terminal stopped the whole group, so even under -c all of it is continued.
                let was_suspended = self.suspended.take().is_some();
                if was_suspended && self.command.is_some() {
                    self.resume(cx);
                    return false;
                }
            }
            // `fg` on a running job sends no SIGCONT, so this Ctrl-C is the first sign that the
            // job is in the foreground.
            (Signal::INT, Sender::Kernel) if self.is_wanted && tty.is_some() => {
                if let Some(command) = self.command {
                    self.lend_if_wanted(tty, cx);
                    cx.push(Action::RelayCtrlC(command));
                    return false;
                }
            }
            _ => {}
        }
        true
    }

    pub fn on_command_suspended(
        &mut self,
        Suspension { signal, handles_ttin, tty }: Suspension,
        is_shutting_down: bool,
        cx: &mut Context,
    ) {
        let received = self.received_suspension.take();
        let is_ours = tty.is_some_and(|tty| tty.is_ours);
        let was_lent = self.is_with_command(tty);
        let is_first_sigstop = signal == Signal::STOP && !self.has_seen_sigstop;
        self.has_seen_sigstop |= signal == Signal::STOP;

        let signal = match (signal, received) {
            // Programs such as top answer Ctrl-Z by stopping themselves with SIGSTOP.
            (Signal::STOP, Some(received)) => received,
            (Signal::STOP, None) if was_lent => Signal::TSTP,
            // su stops itself to wait for the foreground.
            (Signal::STOP, None) if is_first_sigstop && is_ours => Signal::TTIN,
            // In the background, such a program has answered TTIN or TTOU by stopping itself.
            (Signal::STOP, None) if tty.is_some() && !is_ours && handles_ttin => Signal::TTIN,
            (Signal::STOP, None) => return,
            _ => signal,
        };

        let asks_for_terminal = signal != Signal::TSTP && received.is_none() && tty.is_some();
        self.is_wanted |= asks_for_terminal;
        if asks_for_terminal && (is_ours || was_lent) {
            self.lend_if_wanted(tty, cx);
            self.resume(cx);
            return;
        }

        self.suspended =
            Some(if asks_for_terminal { Suspended::ForTerminal } else { Suspended::WithCommand });
        if !self.may_suspend(signal, tty, is_shutting_down) {
            self.on_not_suspended(tty, is_shutting_down, cx);
            return;
        }
        self.take_back(tty, cx);
        cx.push(Action::Suspend {
            signal,
            // If only the command got the signal, the rest of lameduck's job needs it too.
            with_own_group: received.is_none() && (was_lent || asks_for_terminal),
        });
    }

    /// With no command to follow, lameduck answers a forwarded Ctrl-Z itself. Returns true if it
    /// cannot suspend itself, in which case the services must be continued.
    pub fn after_forwarding(
        &mut self,
        tty: Option<Tty>,
        is_shutting_down: bool,
        cx: &mut Context,
    ) -> bool {
        if self.command.is_some() {
            return false;
        }
        let Some(signal) = self.received_suspension.take() else {
            return false;
        };
        if !self.may_suspend(signal, tty, is_shutting_down) {
            return true;
        }
        self.suspended = Some(Suspended::Alone);
        cx.push(Action::Suspend { signal, with_own_group: false });
        false
    }

    /// No shell could resume lameduck, so it stays awake. Returns true if the services are to be
    /// continued.
    pub fn on_not_suspended(
        &mut self,
        tty: Option<Tty>,
        is_shutting_down: bool,
        cx: &mut Context,
    ) -> bool {
        match (self.suspended.take(), self.command) {
            (Some(Suspended::Alone), _) => return true,
            (Some(Suspended::WithCommand), _) => {
                self.lend_if_wanted(tty, cx);
                self.resume(cx);
            }
            // If continued, a background reader would only stop again, unless its group is
            // orphaned too: then the read fails, as it would without lameduck.
            (Some(Suspended::ForTerminal), Some(command)) if !is_shutting_down => {
                cx.push(Action::LeaveSession(command.as_pgid()));
            }
            (Some(Suspended::ForTerminal) | None, _) => {}
        }
        false
    }

    pub fn resume(&self, cx: &mut Context) {
        if let Some(command) = self.command {
            cx.send(Target::Leader(command), Signal::CONT);
        }
    }

    pub fn on_command_exit(&mut self, status: ExitStatus, tty: Option<Tty>, cx: &mut Context) {
        let had_terminal = self.take_back(tty, cx);
        let seems_typed =
            had_terminal && status.code() == Signal::INT.exit_code() && !self.has_sent_sigint;
        // An exit with 130 is not passed on: a shell also gives it long after a Ctrl-C in its last
        // job.
        if seems_typed && status == ExitStatus::Killed(Signal::INT) && !self.is_pid_1 {
            self.signal_own_group(Signal::INT, cx);
        }
        self.ctrl_c_was_typed |= seems_typed;
        self.command = None;
        self.is_lent = false;
    }

    /// Takes the terminal back from a command that SIGKILL did not end.
    pub fn on_end(&mut self, cx: &mut Context) {
        if self.is_lent {
            cx.push(Action::GiveTerminal(None));
        }
    }

    /// Only a person at the terminal may hold up a stop.
    fn may_suspend(&self, signal: Signal, tty: Option<Tty>, is_shutting_down: bool) -> bool {
        !self.is_pid_1 && (!is_shutting_down || (signal == Signal::TSTP && tty.is_some()))
    }

    /// Whether the terminal is with the command, or was last with a group that is now gone.
    /// Anyone else who has it, such as the calling shell, keeps it.
    fn is_with_command(&self, tty: Option<Tty>) -> bool {
        let Some(tty) = tty else {
            return false;
        };
        let command_groups = [self.command.map(Pid::as_pgid), tty.command_group];
        let is_in_foreground = command_groups.contains(&Some(tty.foreground));
        self.is_lent && (is_in_foreground || tty.foreground_is_empty)
    }

    /// Takes the terminal back if the command has it. Returns whether it did.
    fn take_back(&mut self, tty: Option<Tty>, cx: &mut Context) -> bool {
        let was_with_command = self.is_with_command(tty);
        if was_with_command {
            self.is_lent = false;
            cx.push(Action::GiveTerminal(None));
        }
        was_with_command
    }

    fn lend_if_wanted(&mut self, tty: Option<Tty>, cx: &mut Context) {
        let (Some(tty), Some(command)) = (tty, self.command) else {
            return;
        };
        if tty.is_ours && self.is_wanted {
            self.is_lent = true;
            let group = tty.command_group.unwrap_or(command.as_pgid());
            cx.push(Action::GiveTerminal(Some(group)));
        }
    }

    fn signal_own_group(&mut self, signal: Signal, cx: &mut Context) {
        self.sent_to_own_group = self.sent_to_own_group.with(signal);
        cx.push(Action::SignalOwnGroup(signal));
    }
}
