//! Counting the requests that a stop leaves unanswered.
//!
//! Each request that a scan finds in flight is followed until its connection ends. It was cut if
//! by then the server had sent nothing more.

use super::action::{Action, Actions};
use super::event::Time;
use super::traffic::{self, Watch};
use crate::socket::{Key, Socket, State, Talk};
use std::time::Duration;

/// The kernel tells of a connection's end a little later, from a queue of its own.
const LAST_WAIT: Duration = Duration::from_millis(50);

#[derive(Debug, Default)]
pub struct Cuts {
    /// By cookie.
    followed: Vec<Talk>,
    count: usize,
    is_subscribed: bool,
    /// Set once every server has gone.
    give_up: Option<Time>,
}

/// Stricter than a drain's test: here a doubt must not raise a false alarm.
fn is_request(socket: &Socket) -> bool {
    let is_unanswered = |talk: Talk| {
        talk.segments_received > 0 && (socket.unread > 0 || traffic::client_spoke_last(talk, true))
    };
    socket.state == State::Open && socket.talk.is_some_and(is_unanswered)
}

impl Cuts {
    pub fn count(&self) -> usize {
        self.count
    }

    fn place(&self, key: Key) -> Result<usize, usize> {
        self.followed
            .binary_search_by_key(&key.cookie(), |talk| talk.key.cookie())
    }

    /// Takes the connections of a server that is being stopped, ahead of any signal to it.
    pub fn on_scan(
        &mut self,
        sockets: &[&Socket],
        watch: &mut Watch,
        now: Time,
        out: &mut Actions,
    ) {
        for (socket, talk) in sockets
            .iter()
            .filter_map(|socket| Some((socket, socket.talk?)))
        {
            match (self.place(talk.key), is_request(socket), socket.state) {
                (Ok(place), true, _) => self.followed[place] = talk,
                (Err(place), true, _) => self.followed.insert(place, talk),
                // It was answered, or the client gave up.
                (Ok(place), false, State::Open | State::ClientDone) => {
                    _ = self.followed.remove(place)
                }
                (_, false, _) => self.on_closed(talk),
            }
        }
        if sockets.iter().any(|socket| is_request(socket)) {
            // So that the requests that come after these are seen too.
            watch.wait_for(sockets, is_request, now);
            if !std::mem::replace(&mut self.is_subscribed, true) {
                out.push(Action::HearOfClosures);
            }
        }
    }

    /// Takes the last word on a connection.
    pub fn on_closed(&mut self, last: Talk) {
        if let Ok(place) = self.place(last.key) {
            let asked = self.followed.remove(place);
            self.count += usize::from(asked.segments_sent == last.segments_sent);
        }
    }

    pub fn on_rechecked(&mut self, socket: Option<&Socket>) {
        let is_closed = |socket: &&Socket| self.give_up.is_some() && socket.state != State::Open;
        if let Some(talk) = socket.filter(is_closed).and_then(|socket| socket.talk) {
            self.on_closed(talk);
        }
    }

    /// Every server has gone. Returns whether the count is final.
    pub fn settle(&mut self, now: Time, actions: &mut Actions) -> bool {
        if self.give_up.is_none() {
            self.followed
                .iter()
                .for_each(|talk| actions.push(Action::Recheck(talk.key)));
        }
        now >= *self.give_up.get_or_insert(now + LAST_WAIT) || self.followed.is_empty()
    }

    pub fn next_wake(&self) -> Option<Time> {
        self.give_up
    }
}
