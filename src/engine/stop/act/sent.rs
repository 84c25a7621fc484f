//! Sends one unit's stop signals, and remembers those that went to more than one process.

use crate::engine::stop::params::StopParams;
use crate::engine::{Context, LogEvent};
use crate::types::{Pgid, Signal, SignalSet, Target};

#[derive(Debug, Default)]
pub struct Sent {
    /// Every signal that went to anyone.
    pub signals: SignalSet,
    pub to_main: bool,
    /// A group that was signalled as a whole. The next scan moves this into the history.
    pub to_group: Option<Pgid>,
    pub to_everyone: bool,
}

impl Sent {
    pub fn send(&mut self, params: &StopParams, target: Target, signal: Signal, cx: &mut Context) {
        let is_logged = params.is_logged && self.signals == SignalSet::EMPTY;
        if is_logged && let Some(id) = params.service {
            cx.log(LogEvent::Signalling(id, signal, params.timeout));
        }
        self.signals = self.signals.with(signal);
        match target {
            Target::Process(_) => {}
            Target::Leader(main) => self.to_group = Some(main.as_pgid()),
            Target::Group(pgid) => self.to_group = Some(pgid),
            Target::Everyone => self.to_everyone = true,
        }
        cx.send(target, signal);
        // A suspended process could not act on the signal.
        cx.send(target, Signal::CONT);
    }
}
