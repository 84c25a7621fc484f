//! Keeps probes answered while the loop is at a long job, such as a scan of many services.

use super::Endpoint;
use crate::control::status::Readiness;
use crate::sys::poll::PollSet;
use crate::types::Time;
use std::cell::RefCell;
use std::rc::Rc;
use std::time::{Duration, Instant};

const INTERVAL: Duration = Duration::from_millis(1);

/// A handle on the endpoint, if there is one.
#[derive(Clone, Default)]
pub struct Responder {
    shared: Option<Rc<RefCell<Shared>>>,
}

struct Shared {
    endpoint: Endpoint,
    /// When the endpoint was last served, by the system's clock and by the loop's.
    served_at: Instant,
    loop_time: Time,
}

impl Responder {
    pub fn new(endpoint: Endpoint) -> Self {
        let shared = Shared { endpoint, served_at: Instant::now(), loop_time: Time::ZERO };
        Self { shared: Some(Rc::new(RefCell::new(shared))) }
    }

    pub fn register(&self, poll_set: &mut PollSet) {
        if let Some(shared) = &self.shared {
            shared.borrow().endpoint.register(poll_set);
        }
    }

    pub fn next_wake(&self) -> Option<Time> {
        self.shared.as_ref()?.borrow().endpoint.next_wake()
    }

    pub fn set_readiness(&self, readiness: Readiness) {
        if let Some(shared) = &self.shared {
            shared.borrow_mut().endpoint.readiness = readiness;
        }
    }

    pub fn wants_metrics(&self) -> bool {
        self.shared.as_ref().is_some_and(|shared| shared.borrow().endpoint.wants_metrics())
    }

    pub fn serve_metrics(&self, page: &str) {
        if let Some(shared) = &self.shared {
            shared.borrow_mut().endpoint.serve_metrics(page);
        }
    }

    pub fn serve(&self, poll_set: &PollSet, now: Time) {
        if let Some(shared) = &self.shared {
            shared.borrow_mut().serve(poll_set, now);
        }
    }

    /// Call this between the steps of a long job.
    pub fn serve_if_overdue(&self) {
        let Some(shared) = &self.shared else {
            return;
        };
        let mut shared = shared.borrow_mut();
        let elapsed = shared.served_at.elapsed();
        if elapsed >= INTERVAL {
            let mut poll_set = PollSet::default();
            shared.endpoint.register(&mut poll_set);
            poll_set.wait(Some(Duration::ZERO));
            let now = shared.loop_time + elapsed;
            shared.serve(&poll_set, now);
        }
    }
}

impl Shared {
    fn serve(&mut self, poll_set: &PollSet, now: Time) {
        self.endpoint.serve(poll_set, now);
        self.served_at = Instant::now();
        self.loop_time = now;
    }
}
