//! The hook that is running, and its time limit.

use crate::engine::{Context, Hook, LogEvent};
use crate::types::{ExitStatus, Pid, Signal, Target, Time};

#[derive(Debug, Default)]
pub struct Hooks {
    running: Option<Running>,
    post_stop_failed: bool,
}

#[derive(Debug)]
struct Running {
    hook: Hook,
    pid: Pid,
    deadline: Time,
    /// The shutdown goes on without the pre-stop hook if the command exits meanwhile.
    is_awaited: bool,
}

impl Hooks {
    pub fn is_awaited(&self) -> bool {
        self.running.as_ref().is_some_and(|running| running.is_awaited)
    }

    pub fn deadline(&self) -> Option<Time> {
        self.running.as_ref().map(|running| running.deadline)
    }

    pub fn post_stop_failed(&self) -> bool {
        self.post_stop_failed
    }

    pub fn on_forked(&mut self, hook: Hook, pid: Pid, deadline: Time) {
        self.running = Some(Running { hook, pid, deadline, is_awaited: true });
    }

    pub fn on_exit(&mut self, pid: Pid, status: ExitStatus, cx: &mut Context) {
        if let Some(running) = self.running.take_if(|running| running.pid == pid)
            && running.is_awaited
            && status != ExitStatus::Exited(0)
        {
            self.fail(running.hook, Some(status), cx);
        }
    }

    pub fn advance(&mut self, cx: &mut Context) {
        if cx.is_due(self.deadline())
            && let Some(hook) = self.kill(cx)
        {
            self.fail(hook, None, cx);
        }
    }

    pub fn cut_short(&mut self, cx: &mut Context) {
        if let Some(running) = self.running.as_mut().filter(|running| running.is_awaited) {
            running.is_awaited = false;
            cx.log(LogEvent::HookCutShort);
        }
    }

    /// Returns the hook, if it was still waited for.
    pub fn kill(&mut self, cx: &mut Context) -> Option<Hook> {
        let running = self.running.take()?;
        cx.send(Target::Leader(running.pid), Signal::KILL);
        if running.is_awaited { Some(running.hook) } else { None }
    }

    /// With no status, the hook has run out of time.
    pub fn fail(&mut self, hook: Hook, status: Option<ExitStatus>, cx: &mut Context) {
        self.post_stop_failed |= hook == Hook::PostStop;
        cx.log(LogEvent::HookFailed(hook, status));
    }
}
