//! sd_notify: what a service's message means, and what is passed on to systemd.

use crate::config::{Check, ServiceSpec};
use crate::control::status::Readiness;
use crate::engine::{Action, Context};

/// Not `MAINPID` or `NOTIFYACCESS`, which would take the stop away from lameduck.
const RELAYED: &str = "READY RELOADING STOPPING MONOTONIC_USEC STATUS ERRNO BUSERROR VARLINKERROR \
    EXIT_STATUS WATCHDOG WATCHDOG_USEC EXTEND_TIMEOUT_USEC";

/// Talks to the systemd that started lameduck.
#[derive(Debug)]
pub struct Notifier {
    /// lameduck sends `READY=1` itself. With no ready check, only the command knows when to.
    decides_readiness: bool,
    last_sent: Readiness,
}

impl Notifier {
    pub fn new(command: Option<&ServiceSpec>) -> Self {
        Self {
            decides_readiness: command.is_none_or(|it| it.ready_check.is_some() || it.is_pause()),
            last_sent: Readiness::Starting,
        }
    }

    pub fn on_readiness(&mut self, readiness: Readiness, cx: &mut Context) {
        let message = match readiness {
            Readiness::Ready if self.decides_readiness => "READY=1",
            Readiness::Stopping => "STOPPING=1",
            _ => return,
        };
        if std::mem::replace(&mut self.last_sent, readiness) != readiness {
            cx.push(Action::Notify(message.into()));
        }
    }

    /// Passes on a message from the command.
    pub fn relay(&self, message: &str, cx: &mut Context) {
        let is_relayed = |line: &&str| match (line.split_once('='), self.last_sent) {
            (Some(("READY" | "RELOADING", _)), Readiness::Stopping) => false,
            (Some(("READY" | "RELOADING", _)), Readiness::Starting) => !self.decides_readiness,
            (Some((key, _)), _) => RELAYED.split(' ').any(|relayed| relayed == key),
            (None, _) => false,
        };
        let relayed: Vec<&str> = message.lines().filter(is_relayed).collect();
        if !relayed.is_empty() {
            cx.push(Action::Notify(relayed.join("\n")));
        }
    }
}

/// The service's health, if the message says and its ready check is `notify`.
pub fn health(spec: &ServiceSpec, message: &str) -> Option<bool> {
    let health = message.lines().rev().find_map(|line| match line {
        "READY=1" => Some(true),
        "STOPPING=1" => Some(false),
        _ => None,
    });
    health.filter(|_| spec.ready_check == Some(Check::Notify))
}
