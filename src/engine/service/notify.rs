//! sd_notify: what a service's message means, and what is passed on to systemd.

use crate::config::{Check, ServiceSpec};
use crate::control::status::Readiness;
use crate::engine::{Action, Context};

/// The keys that are passed on. `MAINPID` or `NOTIFYACCESS` would take the stop away from lameduck.
const RELAYED: &str = "READY RELOADING STOPPING MONOTONIC_USEC STATUS ERRNO BUSERROR VARLINKERROR \
    EXIT_STATUS WATCHDOG WATCHDOG_USEC EXTEND_TIMEOUT_USEC";

/// Talks to the systemd that started lameduck.
#[derive(Debug)]
pub struct Notifier {
    /// lameduck sends `READY=1` itself. With no ready check, only the command knows when it is
    /// ready.
    decides_readiness: bool,
    last_sent: Readiness,
}

impl Notifier {
    pub fn new(command: Option<&ServiceSpec>) -> Self {
        Self {
            decides_readiness: command
                .is_none_or(|spec| spec.ready_check.is_some() || spec.is_pause()),
            last_sent: Readiness::Starting,
        }
    }

    pub fn on_readiness(&mut self, readiness: Readiness, cx: &mut Context) {
        let message = match readiness {
            Readiness::Ready if self.decides_readiness => "READY=1",
            Readiness::Stopping => "STOPPING=1",
            Readiness::Starting | Readiness::Ready | Readiness::Unready => return,
        };
        if self.last_sent != readiness {
            self.last_sent = readiness;
            cx.push(Action::Notify(message.into()));
        }
    }

    /// Passes on a message from the command.
    pub fn relay(&self, message: &str, cx: &mut Context) {
        let relayed: Vec<&str> = message.lines().filter(|line| self.is_relayed(line)).collect();
        if !relayed.is_empty() {
            cx.push(Action::Notify(relayed.join("\n")));
        }
    }

    fn is_relayed(&self, line: &str) -> bool {
        let Some((key, _)) = line.split_once('=') else {
            return false;
        };
        if !matches!(key, "READY" | "RELOADING") {
            return RELAYED.split(' ').any(|relayed| relayed == key);
        }
        match self.last_sent {
            Readiness::Starting => !self.decides_readiness,
            Readiness::Ready | Readiness::Unready => true,
            Readiness::Stopping => false,
        }
    }
}

/// The service's health, if the message says and its ready check is `notify`.
pub fn health(spec: &ServiceSpec, message: &str) -> Option<bool> {
    if spec.ready_check != Some(Check::Notify) {
        return None;
    }
    message.lines().rev().find_map(|line| match line {
        "READY=1" => Some(true),
        "STOPPING=1" => Some(false),
        _ => None,
    })
}
