//! From the end of the run to the exit: the last lines may still be waiting for a slow reader.

use super::outputs::Outputs;
use super::prefixer::Prefixer;
use crate::config::budget::READER_WAIT;
use crate::engine::{RunResult, Time};
use crate::output::backlog;
use crate::sys::folder::StartFolder;

pub struct FinalFlush {
    ending: RunResult,
    ended_at: Time,
    /// When the grace is as good as used up.
    latest: Time,
    state: State,
}

enum State {
    /// The services' lines come before the outcome.
    Draining {
        until: Time,
    },
    Logging {
        until: Time,
    },
}

impl FinalFlush {
    /// `deadline` is that of the stop, if there is one to keep.
    pub fn new(ending: RunResult, (deadline, latest): (Time, Time), now: Time) -> Self {
        let state = State::Draining {
            until: deadline.min(latest),
        };
        Self {
            ending,
            ended_at: now,
            latest,
            state,
        }
    }

    /// Somebody wants lameduck gone.
    pub fn hurry(&mut self, now: Time) {
        if let State::Draining { until } = &mut self.state {
            *until = (*until).min(now + READER_WAIT);
        }
    }

    /// The ending once it is time to exit, or else when to come back at the latest.
    pub fn advance(
        &mut self,
        prefixer: &mut Prefixer,
        outputs: &mut Outputs<'_>,
        folder: &StartFolder,
        now: Time,
    ) -> Result<RunResult, Time> {
        if let State::Draining { until } = self.state {
            prefixer.drain();
            if !prefixer.is_done() && now < until {
                return Err(if prefixer.is_waiting_for_reader() {
                    until
                } else {
                    now
                });
            }
            outputs.end(self.ending, prefixer.give_up(), folder, self.ended_at);
            self.state = State::Logging {
                until: self.latest.min(now + READER_WAIT),
            };
        }
        match self.state {
            State::Logging { until } if !backlog::is_empty() && now < until => Err(until),
            _ => Ok(self.ending),
        }
    }
}
