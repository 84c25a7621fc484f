//! From the end of the run to the exit, while the last lines wait for a slow reader.

use super::outputs::Outputs;
use super::prefixer::Prefixer;
use crate::config::budget::READER_WAIT;
use crate::engine::{Deadlines, Engine, RunResult};
use crate::output::backlog;
use crate::sys::folder::StartFolder;
use crate::types::{Time, earliest};
use std::ops::ControlFlow;

pub struct FinalFlush {
    result: RunResult,
    ended_at: Time,
    grace_ends: Option<Time>,
    /// The outcome is logged only after the services' last lines.
    has_logged_outcome: bool,
    until: Option<Time>,
}

impl FinalFlush {
    pub fn new(result: RunResult, deadlines: Deadlines, now: Time) -> Self {
        Self {
            result,
            ended_at: now,
            grace_ends: deadlines.grace,
            has_logged_outcome: false,
            until: earliest([deadlines.shutdown, deadlines.grace]),
        }
    }

    /// A shutdown signal has come, so somebody wants lameduck gone.
    pub fn hurry(&mut self, now: Time) {
        self.until = earliest([self.until, Some(now + READER_WAIT)]);
    }

    /// Breaks when it is time to exit. Otherwise says when to call again at the latest.
    pub fn advance(
        &mut self,
        engine: &Engine,
        prefixer: &mut Prefixer,
        outputs: &mut Outputs,
        folder: &StartFolder,
        now: Time,
    ) -> ControlFlow<RunResult, Option<Time>> {
        let has_time = |until: Option<Time>| until.is_none_or(|until| now < until);
        if !self.has_logged_outcome {
            prefixer.drain();
            if !prefixer.is_done() && has_time(self.until) {
                return ControlFlow::Continue(if prefixer.is_waiting_for_reader() {
                    self.until
                } else {
                    Some(now)
                });
            }
            outputs.log_outcome(&self.result, engine, prefixer.give_up(), self.ended_at);
            outputs.write_files(folder, now);
            self.has_logged_outcome = true;
            self.until = earliest([self.grace_ends, Some(now + READER_WAIT)]);
        }
        if !backlog::is_empty() && has_time(self.until) {
            return ControlFlow::Continue(self.until);
        }
        ControlFlow::Break(self.result.clone())
    }
}
