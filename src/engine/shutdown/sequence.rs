//! The stages of the shutdown: pre-stop hook, delay, drain, the services, post-stop hook.

use super::hooks::Hooks;
use super::teardown::Teardown;
use crate::config::{Options, ServiceId, Stage};
use crate::engine::exit::code::Cause;
use crate::engine::service::ServiceManager;
use crate::engine::stop::set::Gone;
use crate::engine::{Context, Hook, LogEvent};
use crate::types::{Time, earliest};
use std::rc::Rc;

/// The stages, in the order in which they come.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
enum State {
    NotBegun,
    PreStopHook,
    Delay(Time),
    Drain,
    Services,
    PostStopHook,
    /// SIGKILL has gone to all that a hook left, or to everything after a second signal.
    Killing,
    /// Only stops that are under way are still waited for.
    Finishing,
    Ended,
}

/// What the engine has to do for the sequence.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Progress {
    Advanced,
    StartHook(Hook),
    Exit,
}

#[derive(Debug)]
pub struct Sequence {
    pub hooks: Hooks,
    options: Rc<Options>,
    state: State,
    teardown: Teardown,
}

impl Sequence {
    pub fn new(options: Rc<Options>) -> Self {
        Self {
            hooks: Hooks::default(),
            options,
            state: State::NotBegun,
            teardown: Teardown::default(),
        }
    }

    pub fn set_options(&mut self, options: Rc<Options>) {
        self.options = options;
    }

    pub fn has_ended(&self) -> bool {
        self.state == State::Ended
    }

    pub fn next_wake(&self) -> Option<Time> {
        match self.state {
            State::Delay(until) => earliest([Some(until), self.hooks.deadline()]),
            State::Services => earliest([self.teardown.next_wake(), self.hooks.deadline()]),
            State::NotBegun
            | State::PreStopHook
            | State::Drain
            | State::PostStopHook
            | State::Killing
            | State::Finishing
            | State::Ended => self.hooks.deadline(),
        }
    }

    pub fn kill_everything(&mut self, services: &mut ServiceManager, cx: &mut Context) {
        self.hooks.kill(cx);
        self.state = State::Killing;
        if let Some(&last) = services.set().ids().last() {
            services.stops.kill_everything(last, cx.now);
        }
    }

    pub fn on_gone(
        &mut self,
        id: ServiceId,
        gone: Gone,
        services: &mut ServiceManager,
        cx: &mut Context,
    ) {
        if gone.was_for_shutdown {
            self.teardown.on_stopped(id);
        }
        // The final SIGKILL is for what a hook left, or the exit is forced anyway.
        if self.state != State::Killing && (gone.was_for_shutdown || gone.timed_out) {
            services.on_stopped(id, gone, cx);
        }
    }

    /// `None` while the current stage goes on.
    pub fn advance(&mut self, services: &mut ServiceManager, cx: &mut Context) -> Option<Progress> {
        self.hooks.advance(cx);
        // The first three stages let the traffic move away, so they are skipped if there is no
        // traffic.
        if self.state < State::Services && !may_have_traffic(services) {
            self.hooks.cut_short(cx);
            return Some(self.stop_services(services, cx));
        }

        let is_waiting = match self.state {
            State::NotBegun => false,
            State::PreStopHook | State::PostStopHook => self.hooks.is_awaited(),
            State::Delay(until) => cx.now < until,
            State::Drain => services.stops.is_draining(),
            State::Services => {
                if self.teardown.advance(services, cx) {
                    return Some(Progress::Advanced);
                }
                // The post-stop hook is told the exit code, which a cut request can change.
                !self.teardown.is_finished() || !services.stops.traffic.dropped.settle(cx)
            }
            State::Killing | State::Finishing => {
                services.stops.trees.units().next().is_some()
                    || !services.stops.traffic.dropped.settle(cx)
            }
            State::Ended => true,
        };
        if is_waiting {
            return None;
        }
        Some(self.begin_next(services, cx))
    }

    fn begin_next(&mut self, services: &mut ServiceManager, cx: &mut Context) -> Progress {
        let options = self.options.clone();
        let set = services.set();
        let drained =
            set.command().filter(|&id| set.spec(id).is_some_and(|spec| spec.drain.is_some()));
        let has_drain = drained.is_some() || !options.drain_ports.is_empty();
        let delay = options.pre_stop_delay;
        match self.state {
            State::NotBegun if options.pre_stop.is_some() => {
                self.state = State::PreStopHook;
                return self.start_hook(Hook::PreStop, cx);
            }
            State::NotBegun | State::PreStopHook if !delay.is_zero() => {
                self.state = State::Delay(cx.now + delay);
                cx.log(LogEvent::StageBegan(Stage::PreStopDelay, Some(delay)));
            }
            State::NotBegun | State::PreStopHook | State::Delay(_) if has_drain => {
                self.state = State::Drain;
                let all = set.ids();
                services.stops.begin_drain_stage(drained, all, cx);
            }
            State::NotBegun | State::PreStopHook | State::Delay(_) | State::Drain => {
                return self.stop_services(services, cx);
            }
            State::Services if options.post_stop.is_some() => {
                self.state = State::PostStopHook;
                return self.start_hook(Hook::PostStop, cx);
            }
            State::Services => self.state = State::Finishing,
            State::PostStopHook => self.kill_everything(services, cx),
            State::Killing | State::Finishing | State::Ended => {
                self.hooks.kill(cx);
                self.state = State::Ended;
                return Progress::Exit;
            }
        }
        Progress::Advanced
    }

    fn start_hook(&mut self, hook: Hook, cx: &mut Context) -> Progress {
        // The pre-stop hook may still be running, if it was cut short.
        self.hooks.kill(cx);
        cx.log(LogEvent::StageBegan(hook.stage(), Some(self.options.hook_timeout.value)));
        Progress::StartHook(hook)
    }

    fn stop_services(&mut self, services: &mut ServiceManager, cx: &mut Context) -> Progress {
        services.stops.cancel_drains();
        self.state = State::Services;
        self.teardown = Teardown::new(services);
        self.teardown.advance(services, cx);
        Progress::Advanced
    }
}

fn may_have_traffic(services: &ServiceManager) -> bool {
    let set = services.set();
    services.results().origin().cause == Cause::Signal && set.has_started() && set.may_serve()
}
