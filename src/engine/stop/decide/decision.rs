//! What the stop rule decides for one process, and why.
//!
//! `engine/mod.rs` defines "stop rule" and "follow-up".

use crate::types::{Signal, Time};
use std::time::Duration;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Decision {
    /// The name of the rule that matched.
    pub rule: &'static str,
    pub verdict: Verdict,
    /// The rule's sentence, for the log and `--status`.
    pub reason: &'static str,
    pub exemption: Option<Exemption>,
    /// The signal that the process gets, whenever its turn comes.
    pub signal: Signal,
    /// The known program whose own stop signal `signal` is.
    pub program: Option<&'static str>,
    /// When the decision may change by time alone.
    pub until: Option<Time>,
    /// How much longer the signal may be held. `None` if it is not held, or the hold has no limit.
    pub hold_limit: Option<Duration>,
}

impl Decision {
    /// The rule's sentence, and what is special about this process.
    pub fn explanation(self) -> String {
        let Self { reason, signal, .. } = self;
        let is_due = !matches!(self.verdict, Verdict::LastCall | Verdict::Bypass);
        match (self.exemption, self.program) {
            (Some(Exemption::StartedByTrap), _) => format!("a trap started it, so {reason}"),
            (Some(Exemption::CronJob), _) => format!("it is a scheduled job, so {reason}"),
            (Some(Exemption::AlreadyStopping), _) => {
                format!("its parent has passed the signal on, so {reason}")
            }
            (None, Some(program)) if is_due => {
                format!("{reason}; {program} stops best on {signal}")
            }
            (None, _) => reason.into(),
        }
    }
}

/// When the process gets its signal.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Verdict {
    Now,
    /// The process has had its signal, and now gets the follow-up.
    FollowUp,
    Sent,
    /// In a moment, so the wait is not worth a line in the log.
    Soon,
    /// Once no request is in flight.
    Hold,
    /// Once its parent has exited.
    Next,
    /// Once other processes have exited.
    Later,
    /// The process's children are signalled in its place.
    Bypass,
    LastCall,
}

impl Verdict {
    pub fn sends(self) -> bool {
        matches!(self, Self::Now | Self::FollowUp)
    }
}

/// Why a process, with all that it runs, is left to finish.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Exemption {
    StartedByTrap,
    CronJob,
    /// The process's parent forwarded the signal.
    AlreadyStopping,
}
