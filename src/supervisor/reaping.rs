//! Children that have ended or stopped, turned into events.

use super::Supervisor;
use crate::lifecycle::Event;
use crate::process::{Pid, Status};
use crate::sys::children::{self, Change};
use crate::sys::program;

/// Reaping yields after this many, so that a stream of orphans cannot hold up a deadline.
const REAPS_PER_TURN: usize = 256;

impl Supervisor<'_> {
    pub(super) fn reap(&mut self) {
        if !self.more_to_reap {
            return;
        }
        let mut stopped_by = None;
        for _ in 0..REAPS_PER_TURN {
            match children::next_change(self.census.is_blind) {
                Change::Ended { pid, .. }
                    if self.monitors.is_empty() && self.lifecycle.is_indifferent_to(pid) => {}
                Change::Ended { pid, status, group } => self.on_reaped(pid, status, group),
                Change::Stopped { pid, signal } if Some(pid) == self.lifecycle.command_pid() => {
                    stopped_by = Some(signal);
                }
                Change::Stopped { .. } => {}
                change @ (Change::Nothing | Change::NoChildren) => {
                    if matches!(change, Change::NoChildren)
                        && self.census.is_empty_without_children()
                    {
                        self.tell_lifecycle(Event::Childless);
                    }
                    self.more_to_reap = false;
                    break;
                }
            }
        }
        // Last, since lameduck may stop here too, and must read its signals first on waking.
        if let Some((command, signal)) = self.lifecycle.command_pid().zip(stopped_by) {
            self.job_control
                .on_stopped(command, signal, self.lifecycle.is_stopping());
        }
    }

    fn on_reaped(&mut self, pid: Pid, status: Status, group: Option<Pid>) {
        let now = self.now();
        if let Some((id, monitor)) = self
            .monitors
            .iter_mut()
            .find(|(_, monitor)| monitor.pid() == Some(pid))
        {
            let change = monitor.on_exit(status, now);
            return change
                .into_iter()
                .for_each(|healthy| self.lifecycle.handle(Event::Health(*id, healthy), now));
        }
        self.census.on_reaped(pid);
        if self.lifecycle.command_pid() == Some(pid) {
            self.on_command_reaped(status);
        }
        self.lifecycle
            .handle(Event::Exited { pid, status, group }, now);
    }

    fn on_command_reaped(&mut self, status: Status) {
        if self.job_control.on_ended(status) {
            self.tell_lifecycle(Event::Interrupted);
        }
        if let Some(program) = &self.program
            && let Some(fault) = program::line_ending_fault(program, status.code())
        {
            log::error!("cannot run \"{}\": {fault}", program.display());
        }
    }
}
