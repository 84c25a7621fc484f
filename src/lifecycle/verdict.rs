//! The facts that decide the exit code, and their ranking.

use super::event::{Ending, Outcome};
use crate::signal::Signal;

const FORCED: u8 = 2;

#[derive(Debug, Default)]
pub struct Verdict {
    /// There is a stop to account for: one was requested, or a service failed.
    pub announced: bool,
    pub forced: bool,
    /// Set when something ended with no request. Nothing in the stop that follows changes it.
    pub settled: Option<u8>,
    pub interrupted: bool,
    pub command_failure: Option<u8>,
    /// Under `--batch`, the code of a command or a step that the stop cut off.
    pub cut_off: Option<u8>,
    pub service_failure: Option<u8>,
    pub timed_out: bool,
    /// A failure after the last call, which a timeout outranks.
    pub late_failure: Option<u8>,
    pub post_stop_failed: bool,
}

impl Verdict {
    pub fn ending(&self) -> Ending {
        let own = self.settled.or(self.command_failure).or(self.cut_off);
        let (outcome, code) = match own.or(self.service_failure) {
            _ if self.forced => (Outcome::Forced, FORCED),
            _ if self.interrupted => (Outcome::Failed, Signal::INT.exit_code()),
            Some(code) => self.by_code(code),
            None if self.timed_out => (Outcome::TimedOut, Signal::KILL.exit_code()),
            None => self.by_code(self.late_failure.unwrap_or(0)),
        };
        Ending {
            outcome: if self.announced {
                outcome
            } else {
                Outcome::Exited
            },
            code,
            interrupted: self.interrupted && !self.forced,
        }
    }

    fn by_code(&self, code: u8) -> (Outcome, u8) {
        match code {
            0 if self.post_stop_failed => (Outcome::Failed, 1),
            0 => (Outcome::Clean, 0),
            code => (Outcome::Failed, code),
        }
    }
}
