//! The steps of a stop: hook, delay, drain, each phase in falling order, hook.

use super::hooks::Hooks;
use crate::config::budget;
use crate::config::budget::Stage;
use crate::config::{Config, Phase};
use crate::engine::action::Actions;
use crate::engine::event::{Hook, Time};
use crate::engine::log_event::LogEvent;

#[derive(Clone, Copy, Debug, PartialEq)]
enum State {
    /// No step has begun.
    Running,
    In(Stage),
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
    config: &'p Config,
    state: State,
    /// The last comes next.
    stages_to_come: Vec<Stage>,
    stage_began: Time,
    hooks: Hooks,
}

impl<'p> Sequence<'p> {
    pub fn new(config: &'p Config) -> Self {
        Self {
            config,
            state: State::Running,
            stages_to_come: Vec::new(),
            stage_began: Time::ZERO,
            hooks: Hooks::new(config.hook_timeout),
        }
    }

    pub fn hooks(&mut self) -> &mut Hooks {
        &mut self.hooks
    }

    pub fn has_ended(&self) -> bool {
        self.state == State::Ended
    }

    fn choose_stages(&mut self, beginning: Beginning) {
        let unreached = self
            .config
            .services
            .get(beginning.reached)
            .map(|it| it.phase);
        let is_needed = |stage: &Stage| match (*stage, unreached) {
            (Stage::Stop(phase), Some(unreached)) => phase < unreached,
            (stage, _) => beginning.has_traffic || !stage.is_wait(),
        };
        let steps = budget::steps(self.config)
            .into_iter()
            .map(|(stage, _)| stage);
        self.stages_to_come = steps.filter(is_needed).rev().collect();
    }

    pub fn cut_off(&mut self, actions: &mut Actions) {
        self.hooks.kill(actions);
        self.state = State::Clearing;
    }

    pub fn end(&mut self, actions: &mut Actions) {
        self.hooks.kill(actions);
        self.state = State::Ended;
    }

    fn delay_ends(&self) -> Option<Time> {
        let is_in_delay = self.state == State::In(Stage::PreStopDelay);
        is_in_delay.then(|| self.stage_began + self.config.pre_stop_delay)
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
        match self.state {
            State::Running => self.choose_stages(beginning),
            State::Ended => return None,
            State::In(stage) if stage.is_wait() && !awaited.server => {
                self.hooks.cut_short(actions);
                self.stages_to_come.retain(|stage| !stage.is_wait());
            }
            State::In(Stage::PreStopHook | Stage::PostStopHook) if self.hooks.is_awaited() => {
                return None;
            }
            State::In(Stage::PreStopDelay) if Some(now) < self.delay_ends() => return None,
            State::In(Stage::Drain) if awaited.drain => return None,
            State::In(Stage::Stop(_)) if awaited.phase || awaited.drain => return None,
            State::In(Stage::PostStopHook) => return Some(Call::KillEverything),
            State::Clearing if awaited.any_stop => return None,
            State::Clearing => return Some(Call::Exit),
            State::In(_) => {}
        }
        Some(self.begin_next_stage(now, actions))
    }

    fn begin_next_stage(&mut self, now: Time, actions: &mut Actions) -> Call {
        let Some(stage) = self.stages_to_come.pop() else {
            self.state = State::Clearing;
            return Call::Nothing;
        };
        (self.state, self.stage_began) = (State::In(stage), now);
        let (limit, call) = match stage {
            Stage::PreStopHook => (self.config.hook_timeout, Call::StartHook(Hook::PreStop)),
            Stage::PreStopDelay => (self.config.pre_stop_delay, Call::Nothing),
            Stage::Drain => (self.config.drain_timeout, Call::BeginDrain),
            Stage::Stop(phase) => return Call::StopPhase(phase),
            Stage::PostStopHook => {
                // A pre-stop hook can outlive its step.
                self.hooks.kill(actions);
                (self.config.hook_timeout, Call::StartHook(Hook::PostStop))
            }
        };
        actions.tell(LogEvent::StageBegan(stage, Some(limit)));
        call
    }
}
