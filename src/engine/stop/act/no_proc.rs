//! The stop for when processes cannot be listed: the main process, as any init would; once that
//! has exited, its group; and last whatever else PID 1 can reach.

use super::sent::Sent;
use crate::config::Strategy;
use crate::engine::Context;
use crate::engine::stop::decide::evidence::FORWARD_WAIT;
use crate::engine::stop::params::StopParams;
use crate::engine::tracking::KillTargets;
use crate::types::{Signal, Target, Time};

#[derive(Debug, Default)]
pub struct NoProc {
    main_gone_at: Option<Time>,
}

impl NoProc {
    /// Sends the signal that is due. Returns when the next one will be, if that depends on time.
    pub fn advance(
        &mut self,
        params: &StopParams,
        targets: KillTargets,
        sent: &mut Sent,
        cx: &mut Context,
    ) -> Option<Time> {
        if params.is_left_to_finish {
            return None;
        }
        match (targets.main, targets.pgid) {
            (Some(main), _) if !sent.to_main => {
                let target = match params.strategy {
                    Strategy::WholeGroup => Target::Leader(main),
                    Strategy::Rules | Strategy::SingleChild => Target::Process(main),
                };
                sent.to_main = true;
                sent.send(params, target, params.signal, cx);
            }
            (None, Some(pgid)) if sent.to_group.is_none() => {
                // If the main process forwarded the signal, its children get a moment to finish.
                let due = *self.main_gone_at.get_or_insert(cx.now) + FORWARD_WAIT;
                if sent.to_main && cx.now < due {
                    return Some(due);
                }
                sent.send(params, Target::Group(pgid), params.signal, cx);
            }
            (None, None) if targets.is_last && !sent.to_everyone => {
                sent.send(params, Target::Everyone, Signal::TERM, cx);
            }
            _ => {}
        }
        None
    }
}

/// Returns whether there was a group left to signal.
pub fn last_call(
    params: &StopParams,
    targets: KillTargets,
    sent: &mut Sent,
    cx: &mut Context,
) -> bool {
    let Some(pgid) = targets.pgid else {
        return false;
    };
    if sent.to_group.is_some() {
        return false;
    }
    sent.send(params, Target::Group(pgid), Signal::TERM, cx);
    true
}
