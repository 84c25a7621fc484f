//! `--probe`: one check, for a HEALTHCHECK.

use super::attempt::{Attempt, Verdict};
use crate::plan::Check;
use crate::signal::Signal;
use crate::sys::children::{self, Change};
use crate::sys::poll::{Interest, Watchlist};
use crate::sys::signals::Inbox;
use crate::sys::{reason, spawn};
use std::time::{Duration, Instant};

const LIMIT: Duration = Duration::from_secs(5);

pub fn probe(check: &Check) -> Verdict {
    let began = Instant::now();
    children::adopt_orphans();
    let mut inbox = Inbox::open().map_err(|error| reason(&error))?;
    let (streams, now) = (spawn::Streams::Output, Duration::ZERO);
    let mut attempt = Attempt::begin(check, streams, &spawn::spawn, LIMIT, now)?;
    let (mut watchlist, mut received) = (Watchlist::default(), Vec::new());
    loop {
        watchlist.clear();
        watchlist.add(inbox.fd(), Interest::Read);
        attempt.watch(&mut watchlist);
        watchlist.wait(Some(attempt.deadline.saturating_sub(began.elapsed())));
        inbox.read(false, &mut received);
        let mut signals = received.drain(..).map(|received| received.signal);
        if let Some(signal) =
            signals.find(|&signal| matches!(signal, Signal::TERM | Signal::INT | Signal::HUP))
        {
            return Err(format!("cut short by {signal}"));
        }
        while let Change::Ended { pid, status, .. } = children::next_change(false) {
            if attempt.pid() == Some(pid) {
                return attempt.ended(status);
            }
        }
        if let Some(verdict) = attempt.advance(&watchlist, began.elapsed()) {
            return verdict;
        }
    }
}
