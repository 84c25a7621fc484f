//! The steps of a stop: hook, delay, drain, each phase in falling order, hook.

use super::hooks::Hooks;
use crate::config::budget;
use crate::config::budget::Step;
use crate::config::{Phase, Plan};
use crate::engine::action::Actions;
use crate::engine::event::{Hook, Time};
use crate::engine::log_event::Note;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Stage {
    /// No step has begun.
    Running,
    In(Step),
    /// The steps are over, or a second request cut them off. Only SIGKILL is still waited for.
    Clearing,
    Ended,
}

/// What the sequence calls for next, beyond its own hooks and waits.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Call {
    /// It has only moved on.
    Nothing,
    StartHook(Hook),
    BeginDrain,
    StopPhase(Phase),
    KillEverything,
    Exit,
}

/// How things stood when the stop began.
#[derive(Clone, Copy, Debug)]
pub struct Beginning {
    pub at: Time,
    /// Only so many of the services have anything to stop.
    pub reached: usize,
    /// Without it, the steps that are there for its sake are left out.
    pub has_traffic: bool,
}

/// What the steps wait for.
#[derive(Clone, Copy)]
pub struct Awaited {
    /// A service that could serve a request.
    pub server: bool,
    pub drain: bool,
    /// A stop whose turn it is.
    pub phase: bool,
    pub any_stop: bool,
}

#[derive(Debug)]
pub struct Sequence<'p> {
    plan: &'p Plan,
    stage: Stage,
    /// The last comes next.
    steps_to_come: Vec<Step>,
    step_began: Time,
    hooks: Hooks,
}

impl<'p> Sequence<'p> {
    pub fn new(plan: &'p Plan) -> Self {
        Self {
            plan,
            stage: Stage::Running,
            steps_to_come: Vec::new(),
            step_began: Time::ZERO,
            hooks: Hooks::new(plan.hook_timeout),
        }
    }

    pub fn hooks(&mut self) -> &mut Hooks {
        &mut self.hooks
    }

    pub fn has_ended(&self) -> bool {
        self.stage == Stage::Ended
    }

    fn choose_steps(&mut self, beginning: Beginning) {
        let unreached = self.plan.services.get(beginning.reached).map(|it| it.phase);
        let is_needed = |step: &Step| match (*step, unreached) {
            (Step::Stop(phase), Some(unreached)) => phase < unreached,
            (step, _) => beginning.has_traffic || !step.is_wait(),
        };
        let steps = budget::steps(self.plan).into_iter().map(|(step, _)| step);
        self.steps_to_come = steps.filter(is_needed).rev().collect();
    }

    pub fn cut_off(&mut self, actions: &mut Actions) {
        self.hooks.kill(actions);
        self.stage = Stage::Clearing;
    }

    pub fn end(&mut self, actions: &mut Actions) {
        self.hooks.kill(actions);
        self.stage = Stage::Ended;
    }

    fn delay_ends(&self) -> Option<Time> {
        let is_in_delay = self.stage == Stage::In(Step::PreStopDelay);
        is_in_delay.then(|| self.step_began + self.plan.pre_stop_delay)
    }

    pub fn next_wake(&self) -> Option<Time> {
        let timers = [self.delay_ends(), self.hooks.deadline()];
        timers.into_iter().flatten().min()
    }

    /// `None` while the current step goes on.
    pub fn advance(
        &mut self,
        beginning: Beginning,
        awaited: Awaited,
        now: Time,
        actions: &mut Actions,
    ) -> Option<Call> {
        self.hooks.advance(now, actions);
        match self.stage {
            Stage::Running => self.choose_steps(beginning),
            Stage::Ended => return None,
            Stage::In(step) if step.is_wait() && !awaited.server => {
                self.hooks.cut_short(actions);
                self.steps_to_come.retain(|step| !step.is_wait());
            }
            Stage::In(Step::PreStopHook | Step::PostStopHook) if self.hooks.is_awaited() => {
                return None;
            }
            Stage::In(Step::PreStopDelay) if Some(now) < self.delay_ends() => return None,
            Stage::In(Step::Drain) if awaited.drain => return None,
            Stage::In(Step::Stop(_)) if awaited.phase || awaited.drain => return None,
            Stage::In(Step::PostStopHook) => return Some(Call::KillEverything),
            Stage::Clearing if awaited.any_stop => return None,
            Stage::Clearing => return Some(Call::Exit),
            Stage::In(_) => {}
        }
        Some(self.begin_next_step(now, actions))
    }

    fn begin_next_step(&mut self, now: Time, actions: &mut Actions) -> Call {
        let Some(step) = self.steps_to_come.pop() else {
            self.stage = Stage::Clearing;
            return Call::Nothing;
        };
        (self.stage, self.step_began) = (Stage::In(step), now);
        let (limit, call) = match step {
            Step::PreStopHook => (self.plan.hook_timeout, Call::StartHook(Hook::PreStop)),
            Step::PreStopDelay => (self.plan.pre_stop_delay, Call::Nothing),
            Step::Drain => (self.plan.drain_timeout, Call::BeginDrain),
            Step::Stop(phase) => return Call::StopPhase(phase),
            Step::PostStopHook => {
                // A pre-stop hook can outlive its step.
                self.hooks.kill(actions);
                (self.plan.hook_timeout, Call::StartHook(Hook::PostStop))
            }
        };
        actions.tell(Note::StepBegan(step, Some(limit)));
        call
    }
}
