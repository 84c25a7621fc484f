//! When the traffic has gone.

use super::action::Actions;
use super::event::Time;
use super::note::Note;
use super::traffic::Watch;
use crate::socket::{Socket, State};
use std::time::Duration;

#[derive(Debug, Default)]
pub struct Drain(Option<Waiting>);

#[derive(Debug)]
struct Waiting {
    until: Time,
    has_looked: bool,
}

/// Whether its client may still be waiting for something from this side.
fn is_open(socket: &Socket) -> bool {
    socket.state != State::Listening && (socket.state != State::Acknowledged || socket.inode != 0)
}

impl Drain {
    pub fn begin(&mut self, timeout: Duration, now: Time) {
        let (until, has_looked) = (now + timeout, false);
        self.0 = Some(Waiting { until, has_looked });
    }

    pub fn cancel(&mut self) {
        self.0 = None;
    }

    pub fn is_over(&self) -> bool {
        self.0.is_none()
    }

    pub fn scan_due(&self) -> Option<Time> {
        let due = |waiting: &Waiting| {
            if waiting.has_looked {
                waiting.until
            } else {
                Time::ZERO
            }
        };
        self.0.as_ref().map(due)
    }

    /// `sockets` are those of the drained ports, or `None` if the kernel will not tell.
    pub fn on_scan(
        &mut self,
        sockets: Option<Vec<&Socket>>,
        watch: &mut Watch,
        now: Time,
        actions: &mut Actions,
    ) {
        let Some(waiting) = &mut self.0 else { return };
        if !std::mem::replace(&mut waiting.has_looked, true)
            && sockets.as_ref().is_some_and(Vec::is_empty)
        {
            actions.tell(Note::NothingListens);
        }
        let open = sockets
            .as_ref()
            .map(|all| all.iter().filter(|it| is_open(it)).count());
        match open {
            Some(0) => {}
            _ if now < waiting.until => {
                return watch.wait_for(&sockets.unwrap_or_default(), is_open, now);
            }
            _ => actions.tell(Note::DrainRanOut(open)),
        }
        self.0 = None;
    }
}
