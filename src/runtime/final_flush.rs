//! From the end of the run to the exit, while the last lines wait for a slow reader or volume.

use super::capture::Capture;
use super::outputs::Outputs;
use crate::config::budget::READER_WAIT;
use crate::engine::{Deadlines, Engine, Outcome, RunResult};
use crate::output::backlog;
use crate::sys::folder::StartFolder;
use crate::types::{Limit, Time, earliest};
use std::ops::ControlFlow;
use std::time::Duration;

/// A shorter wait is not worth a line in the log.
const NOTABLE_WAIT: Duration = Duration::from_millis(500);
/// Even with a shutdown timeout of 0, a reader that keeps up is not given up on.
const MIN_STALL: Duration = Duration::from_millis(250);

/// lameduck gives up on the services' output this long before a deadline, so that a slow reader has
/// time to take the line about the outcome.
const LOG_RESERVE: Duration = Duration::from_millis(300);

pub struct FinalFlush {
    result: RunResult,
    deadlines: Deadlines,
    /// Bytes of the services' output that were lost on their way to an event listener.
    dropped_elsewhere: usize,
    /// How much the reader and the files had taken at the last look.
    progress: Option<u64>,
    progressed_at: Time,
    announce_at: Option<Time>,
    /// The outcome is logged only after the services' last lines.
    has_logged_outcome: bool,
    until: Option<Time>,
}

impl FinalFlush {
    pub fn new(
        result: RunResult,
        deadlines: Deadlines,
        dropped_elsewhere: usize,
        now: Time,
    ) -> Self {
        let deadline = earliest([deadlines.shutdown, deadlines.grace]);
        let until = deadline.map(|deadline| {
            let soonest = deadline.min(now + MIN_STALL);
            deadline.saturating_sub(LOG_RESERVE).max(soonest)
        });
        Self {
            result,
            deadlines,
            dropped_elsewhere,
            progress: None,
            progressed_at: now,
            announce_at: Some(now + NOTABLE_WAIT),
            has_logged_outcome: false,
            until,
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
        capture: &mut Capture,
        outputs: &mut Outputs,
        folder: &StartFolder,
        now: Time,
    ) -> ControlFlow<RunResult, Option<Time>> {
        if !self.has_logged_outcome {
            if let Some(until) = self.wait_for_output(capture, now) {
                let wake_at = earliest([finite(until), self.announce_at]);
                return ControlFlow::Continue(wake_at);
            }

            let dropped = capture.give_up() + self.dropped_elsewhere;
            if dropped > 0 && self.result.outcome == Outcome::Clean {
                self.result.outcome = Outcome::Incomplete;
            }
            outputs.log_outcome(&self.result, engine, dropped, now);
            outputs.write_files(folder, now);
            self.has_logged_outcome = true;
            self.until = earliest([self.deadlines.grace, Some(now + READER_WAIT)]);
        }

        if !backlog::is_empty() && self.until.is_none_or(|until| now < until) {
            return ControlFlow::Continue(self.until);
        }
        ControlFlow::Break(self.result.clone())
    }

    /// Returns how long to wait for the services' output if it makes no more progress, as a
    /// deadline. `None` means that the wait is over.
    fn wait_for_output(&mut self, capture: &Capture, now: Time) -> Option<Time> {
        let progress = capture.flush_progress()?;
        if self.progress != Some(progress) {
            self.progress = Some(progress);
            self.progressed_at = now;
        }
        let stalled_at = match self.deadlines.stall {
            Some(limit) => self.progressed_at + limit.max(MIN_STALL),
            None => Time::MAX,
        };
        let until = self.until.map_or(stalled_at, |deadline| deadline.min(stalled_at));
        if now >= until {
            return None;
        }

        let is_notable = self.announce_at.take_if(|at| now >= *at).is_some();
        if is_notable && capture.bytes_waiting() > 0 {
            let limit = Limit(finite(until).map(|until| until - now));
            log::warn!(
                "waiting for a reader or a log file to take {} bytes of the services' output (limit {limit})",
                capture.bytes_waiting()
            );
        }
        Some(until)
    }
}

/// `None` for `Time::MAX`, which stands for no limit.
fn finite(time: Time) -> Option<Time> {
    if time == Time::MAX { None } else { Some(time) }
}
