//! The pre-stop and post-stop hooks.

use super::event::{Action, Hook, Job, Note, Time};
use super::{Lifecycle, RunningHook, Stage};
use crate::process::{Pid, Status, Target};
use crate::signal::Signal;

impl Lifecycle<'_> {
    pub(super) fn begin_hook(&mut self, hook: Hook) {
        // A pre-stop hook can outlive its step, when the command ends under it.
        self.kill_hook();
        self.stage = Stage::Hook(hook);
        self.tell(Note::StepBegan(hook.step(), Some(self.plan.hook_timeout)));
        self.actions.push_back(Action::Start(Job::Hook(hook)));
    }

    pub(super) fn on_hook_started(&mut self, hook: Hook, result: Result<Pid, u8>, now: Time) {
        let deadline = now + self.plan.hook_timeout;
        match result {
            Ok(pid) => {
                self.hook = Some(RunningHook {
                    hook,
                    pid,
                    deadline,
                })
            }
            Err(code) => self.after_hook(hook, Some(Status::Exited(code)), now),
        }
    }

    /// Returns whether a hook had run out of time.
    pub(super) fn expire_hook(&mut self, now: Time) -> bool {
        let expired = self.hook.is_some_and(|hook| now >= hook.deadline);
        if expired {
            self.on_hook_end(None, now);
        }
        expired
    }

    /// With no status, the hook has run out of time.
    pub(super) fn on_hook_end(&mut self, status: Option<Status>, now: Time) {
        let Some(RunningHook { hook, pid, .. }) = self.hook.take() else {
            return;
        };
        match (status, hook) {
            (None, _) => self
                .actions
                .push_back(Action::Send(Target::Job(pid), Signal::KILL)),
            (Some(_), Hook::PreStop) => {}
            (Some(_), Hook::PostStop { .. }) => {
                self.actions
                    .push_back(Action::Send(Target::Remnant(pid), Signal::KILL));
            }
        }
        if self.stage == Stage::Hook(hook) {
            self.after_hook(hook, status, now);
        }
    }

    fn after_hook(&mut self, hook: Hook, status: Option<Status>, now: Time) {
        let failed = status != Some(Status::Exited(0));
        if failed {
            self.tell(Note::HookFailed(hook, status));
        }
        match hook {
            Hook::PreStop => self.begin_delay(now),
            Hook::PostStop { .. } => {
                self.verdict.post_stop_failed = failed;
                self.kill_everything(now);
            }
        }
    }

    pub(super) fn kill_hook(&mut self) {
        if let Some(RunningHook { pid, .. }) = self.hook.take() {
            self.actions
                .push_back(Action::Send(Target::Job(pid), Signal::KILL));
        }
    }
}
