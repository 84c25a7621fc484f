//! Sends signals, with checks that none reaches a process that it is not meant for.

use crate::sys;
use crate::sys::{children, signals};
use crate::types::{Pid, Signal, Target};
use log::Level;
use nix::errno::Errno;

pub struct SignalSender {
    adopts_orphans: bool,
    has_been_denied: bool,
}

impl SignalSender {
    pub fn new(adopts_orphans: bool) -> Self {
        Self { adopts_orphans, has_been_denied: false }
    }

    /// A target that is already gone is no error.
    pub fn send(&mut self, target: Target, signal: Signal) {
        match self.deliver(target, signal) {
            Ok(()) | Err(Errno::ESRCH) => log::trace!("sent {signal} to {target}"),
            Err(errno) => {
                let level = if self.has_been_denied { Level::Debug } else { Level::Warn };
                self.has_been_denied = true;
                let why = sys::reason(errno);
                log::log!(level, "cannot send {signal} to {target}: {why}");
            }
        }
    }

    fn deliver(&self, target: Target, signal: Signal) -> nix::Result<()> {
        match target {
            Target::Process(pid) => signals::send_to_process(pid, signal),
            Target::Leader(pid) => {
                let to_group = signals::send_to_group(pid.as_pgid(), signal);
                if has_left_its_group(pid) {
                    signals::send_to_process(pid, signal)
                } else {
                    to_group
                }
            }
            Target::Group(group) if group == sys::own_group() => Ok(()),
            // With no child of lameduck's in the group, its id may have been reused.
            Target::Group(group) if self.adopts_orphans && !children::any_in_group(group) => Ok(()),
            Target::Group(group) => signals::send_to_group(group, signal),
            Target::Everyone if sys::own_pid() == Pid::INIT => signals::send_to_everyone(signal),
            Target::Everyone => Ok(()),
        }
    }

    pub fn relay_ctrl_c(&mut self, leader: Pid) {
        let target = Target::Leader(leader);
        if !has_left_its_group(leader) && signals::relay(leader.as_pgid(), Signal::INT).is_ok() {
            log::trace!("sent {} to {target}", Signal::INT);
        } else {
            self.send(target, Signal::INT);
        }
    }

    pub fn send_to_own_group(&self, signal: Signal) {
        if signal != Signal::INT || signals::relay(sys::own_group(), signal).is_err() {
            signals::send_to_own_group(signal);
        }
    }
}

fn has_left_its_group(pid: Pid) -> bool {
    sys::group_of(pid).is_some_and(|group| group != pid.as_pgid())
}
