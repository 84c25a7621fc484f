//! The hook that is running, and its time limit.

use crate::engine::action::Actions;
use crate::engine::event::{Hook, Time};
use crate::engine::log_event::LogEvent;
use crate::types::process::{ExitStatus, Pid, Target};
use crate::types::signal::Signal;
use std::time::Duration;

#[derive(Debug)]
pub struct Hooks {
    timeout: Duration,
    running: Option<Running>,
    post_stop_failed: bool,
}

#[derive(Debug)]
struct Running {
    hook: Hook,
    pid: Pid,
    deadline: Time,
    /// A pre-stop hook outlives its step when the command ends under it.
    is_awaited: bool,
}

impl Hooks {
    pub fn new(timeout: Duration) -> Self {
        Self {
            timeout,
            running: None,
            post_stop_failed: false,
        }
    }

    pub fn is_awaited(&self) -> bool {
        self.running.as_ref().is_some_and(|it| it.is_awaited)
    }

    pub fn deadline(&self) -> Option<Time> {
        self.running.as_ref().map(|running| running.deadline)
    }

    pub fn post_stop_failed(&self) -> bool {
        self.post_stop_failed
    }

    pub fn on_forked(&mut self, hook: Hook, pid: Pid, now: Time) {
        self.running = Some(Running {
            hook,
            pid,
            deadline: now + self.timeout,
            is_awaited: true,
        });
    }

    pub fn on_exit(&mut self, pid: Pid, status: ExitStatus, actions: &mut Actions) {
        if let Some(running) = self.running.take_if(|running| running.pid == pid)
            && running.is_awaited
            && status != ExitStatus::Exited(0)
        {
            self.fail(running.hook, Some(status), actions);
        }
    }

    pub fn advance(&mut self, now: Time, actions: &mut Actions) {
        if self.deadline().is_some_and(|deadline| now >= deadline)
            && let Some(hook) = self.kill(actions)
        {
            self.fail(hook, None, actions);
        }
    }

    pub fn cut_short(&mut self, actions: &mut Actions) {
        if let Some(running) = self.running.as_mut().filter(|running| running.is_awaited) {
            running.is_awaited = false;
            actions.tell(LogEvent::HookCutShort);
        }
    }

    /// Returns the hook, if it was still waited for.
    pub fn kill(&mut self, actions: &mut Actions) -> Option<Hook> {
        let running = self.running.take()?;
        actions.send(Target::Leader(running.pid), Signal::KILL);
        running.is_awaited.then_some(running.hook)
    }

    /// With no status, it has run out of time.
    pub fn fail(&mut self, hook: Hook, status: Option<ExitStatus>, actions: &mut Actions) {
        self.post_stop_failed |= hook == Hook::PostStop;
        actions.tell(LogEvent::HookFailed(hook, status));
    }
}
