//! `--probe`: one check, for a HEALTHCHECK.

use super::attempt::{Attempt, Verdict};
use crate::plan::Check;
use crate::signal::Signal;
use crate::sys::children::{self, Change};
use crate::sys::poll::{Interest, Watchlist};
use crate::sys::signals::Inbox;
use crate::sys::{reason, spawn};
use crate::text::Limit;
use std::time::{Duration, Instant};

const LIMIT: Duration = Duration::from_secs(5);

pub fn probe(check: &Check) -> Verdict {
    let began = Instant::now();
    children::adopt_orphans();
    let mut inbox = Inbox::open().map_err(|error| reason(&error))?;
    let mut attempt = Attempt::begin(check, spawn::Streams::Output, &spawn::spawn)?;
    let (mut watchlist, mut received) = (Watchlist::default(), Vec::new());
    let why = loop {
        let Some(left) = LIMIT.checked_sub(began.elapsed()) else {
            break format!("no answer in {}", Limit(Some(LIMIT)));
        };
        watchlist.clear();
        watchlist.add(inbox.fd(), Interest::Read);
        attempt.watch(&mut watchlist);
        watchlist.wait(Some(left));
        inbox.read(false, &mut received);
        let mut signals = received.drain(..).map(|received| received.signal);
        if let Some(signal) =
            signals.find(|&signal| matches!(signal, Signal::TERM | Signal::INT | Signal::HUP))
        {
            break format!("cut short by {signal}");
        }
        while let Change::Ended { pid, status, .. } = children::next_change(false) {
            if attempt.pid() == Some(pid) {
                return Attempt::ended(pid, status);
            }
        }
        if let Some(verdict) = attempt.advance(&watchlist) {
            return verdict;
        }
    };
    attempt.abandon();
    Err(why)
}
