//! The pipes of `input = "open"`, and what clients send down them.

use super::queries::service_named;
use crate::config::ServiceId;
use crate::control::reply::{Objection, Refusal, Subject};
use crate::engine::ServiceSet;
use crate::sys::descriptors;
use crate::sys::poll::PollSet;
use crate::sys::write_queue::{Closed, WriteQueue};
use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::os::fd::OwnedFd;

/// The most bytes that may wait, for all the services together.
const MAX_UNSENT: usize = 16 << 20;

#[derive(Default)]
pub struct Inputs {
    pipes: BTreeMap<ServiceId, WriteQueue>,
    /// The services whose pipe has been too full for a write.
    behind: BTreeSet<ServiceId>,
}

impl Inputs {
    /// Returns the standard input of the service's next run.
    pub fn open(&mut self, id: ServiceId) -> io::Result<OwnedFd> {
        let pipe = descriptors::input_pipe()?;
        self.pipes.insert(id, WriteQueue::new(pipe.write_end));
        Ok(pipe.read_end)
    }

    pub fn close_removed(&mut self, services: &ServiceSet) {
        self.pipes.retain(|&id, _| services.get(id).is_some());
    }

    pub fn write_to(
        &mut self,
        name: &str,
        text: &str,
        services: &ServiceSet,
    ) -> Result<(), Refusal> {
        let id = service_named(name, services)?;
        match services.get(id) {
            Some(service) if !service.state().has_process() => {
                Err(Refusal::Objection(Subject::of(service.spec()), Objection::NotRunning))
            }
            _ => self.write(id, text.as_bytes()),
        }
    }

    fn write(&mut self, id: ServiceId, bytes: &[u8]) -> Result<(), Refusal> {
        let unsent: usize = self.queues_behind().map(WriteQueue::unsent).sum();
        let queue = self.pipes.get_mut(&id).ok_or(Refusal::InputClosed)?;
        if queue.unsent() > 0 && unsent + bytes.len() > MAX_UNSENT {
            return Err(Refusal::InputFull);
        }
        queue.write(bytes).map_err(|Closed| Refusal::InputClosed)?;
        if queue.unsent() > 0 {
            self.behind.insert(id);
        }
        Ok(())
    }

    fn queues_behind(&self) -> impl Iterator<Item = &WriteQueue> {
        self.behind.iter().filter_map(|id| self.pipes.get(id))
    }

    pub fn register(&self, poll_set: &mut PollSet) {
        for queue in self.queues_behind() {
            queue.register(poll_set);
        }
    }

    pub fn flush(&mut self) {
        self.behind.retain(|id| {
            let Some(queue) = self.pipes.get_mut(id) else {
                return false;
            };
            let is_open = queue.flush().is_ok();
            is_open && queue.unsent() > 0
        });
    }
}
