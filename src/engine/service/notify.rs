//! systemd's notifications: what a service's message means, and what is passed on.

use super::set::Readiness;
use crate::config::{Check, Config, ServiceId};
use crate::engine::action::{Action, Actions};

/// Not `MAINPID` or `NOTIFYACCESS`, which would take the stop away from lameduck.
const RELAYED: &str = "READY RELOADING STOPPING MONOTONIC_USEC STATUS ERRNO BUSERROR VARLINKERROR \
    EXIT_STATUS WATCHDOG WATCHDOG_USEC EXTEND_TIMEOUT_USEC";

#[derive(Debug)]
pub struct Notifier<'p> {
    config: &'p Config,
    told: Readiness,
}

impl<'p> Notifier<'p> {
    pub fn new(config: &'p Config) -> Self {
        let told = Readiness::Starting;
        Self { config, told }
    }

    /// With no check to go by, only the command knows when it is ready.
    fn speaks_for_command(&self) -> bool {
        let command = self.config.command().map(|id| &self.config.services[id]);
        command.is_none_or(|command| command.ready_check.is_some() || command.is_pause())
    }

    pub fn on_readiness(&mut self, readiness: Readiness, actions: &mut Actions) {
        let message = match readiness {
            _ if readiness == self.told || self.config.notify_socket.is_none() => return,
            Readiness::Ready if self.speaks_for_command() => "READY=1",
            Readiness::Stopping => "STOPPING=1",
            _ => return,
        };
        self.told = readiness;
        actions.push(Action::Notify(message.into()));
    }

    /// Returns the service's health, if the message says and its check is `notify`.
    pub fn on_message(&self, id: ServiceId, message: &str, actions: &mut Actions) -> Option<bool> {
        let is_relayed = |line: &&str| match (line.split_once('='), self.told) {
            (Some(("READY" | "RELOADING", _)), Readiness::Stopping) => false,
            (Some(("READY" | "RELOADING", _)), Readiness::Starting) => !self.speaks_for_command(),
            (Some((key, _)), _) => RELAYED.split(' ').any(|relayed| relayed == key),
            (None, _) => false,
        };
        let relayed: Vec<&str> = message.lines().filter(is_relayed).collect();
        if !relayed.is_empty()
            && self.config.notify_socket.is_some()
            && self.config.command() == Some(id)
        {
            actions.push(Action::Notify(relayed.join("\n")));
        }
        let health = message.lines().rev().find_map(|line| match line {
            "READY=1" => Some(true),
            "STOPPING=1" => Some(false),
            _ => None,
        });
        health.filter(|_| self.config.services[id].ready_check == Some(Check::Notify))
    }
}
