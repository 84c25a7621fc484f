//! Stops the services in the reverse of their starting order.

use crate::config::{Phase, ServiceId, Stage, Walk};
use crate::engine::service::ServiceManager;
use crate::engine::service::state::State;
use crate::engine::stop::params::ServiceToStop;
use crate::engine::{Context, LogEvent};

#[derive(Debug, Default)]
pub struct Teardown {
    order: Walk,
    /// The phase that the log last announced.
    phase: Option<Phase>,
}

impl Teardown {
    pub fn new(services: &ServiceManager) -> Self {
        Self { order: services.set().graph().stop_order(), phase: None }
    }

    pub fn is_finished(&self) -> bool {
        self.order.is_finished()
    }

    pub fn on_stopped(&mut self, id: ServiceId) {
        self.order.set_done(id, true);
    }

    /// Stops the services whose turn has come. Returns whether there were any.
    pub fn advance(&mut self, services: &mut ServiceManager, cx: &mut Context) -> bool {
        let mut due: Vec<ServiceToStop> = Vec::new();
        while let Some(id) = self.order.next() {
            // One that has exited is stopped too, since it may have left processes behind.
            let has_run = services.set().state(id) != State::Waiting;
            match has_run.then(|| services.to_stop(id)).flatten() {
                Some(service) => due.push(service),
                None => self.on_stopped(id),
            }
        }
        let Some(first) = due.first() else {
            return false;
        };
        let phase = first.spec.phase;
        if self.phase.replace(phase) != Some(phase) {
            let elapsed = cx.now - services.stops.shutdown().start.unwrap_or(cx.now);
            let limit = first.turn.limit(due.iter().map(|it| &*it.spec), elapsed);
            cx.log(LogEvent::StageBegan(Stage::Stop(phase), limit));
        }
        due.into_iter().for_each(|it| services.stops.drain_and_stop(it, cx));
        true
    }
}
