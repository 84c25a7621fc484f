//! Counting the requests that a stop leaves unanswered.
//!
//! Each request that a scan finds in flight is followed until its connection ends. It was cut if
//! by then the server had sent nothing more.

use super::in_flight as traffic;
use super::in_flight::ConnectionWatch;
use crate::config::ServiceId;
use crate::engine::action::{Action, Actions};
use crate::engine::event::Time;
use crate::engine::exit::code::Cut;
use crate::types::socket::{Socket, SocketId, SocketState, TcpInfo};
use std::time::Duration;

/// The kernel tells of a connection's end a little later, from a queue of its own.
const LAST_WAIT: Duration = Duration::from_millis(50);

#[derive(Debug, Default)]
pub struct DroppedRequests {
    /// By cookie.
    followed: Vec<(TcpInfo, ServiceId)>,
    cut: Cut,
    is_subscribed: bool,
    /// Set once every server has gone.
    give_up: Option<Time>,
}

/// Stricter than a drain's test: here a doubt must not raise a false alarm. Where the clock cannot
/// tell, all the requests but one must have had replies of as many segments each.
fn awaits_reply(socket: &Socket) -> bool {
    let is_unanswered = |tcp_info: TcpInfo| {
        let (requests, replies) = (tcp_info.segments_received, tcp_info.segments_sent);
        let lacks_one =
            || replies.is_multiple_of(requests - 1) && !replies.is_multiple_of(requests);
        requests > 0
            && (socket.unread > 0 || traffic::client_spoke_last(tcp_info).unwrap_or_else(lacks_one))
    };
    socket.state == SocketState::Established && socket.tcp_info.is_some_and(is_unanswered)
}

impl DroppedRequests {
    pub fn cut(&self) -> Cut {
        self.cut
    }

    fn place(&self, key: SocketId) -> Result<usize, usize> {
        self.followed
            .binary_search_by_key(&key.cookie(), |it| it.0.id.cookie())
    }

    /// Takes the connections of a server that is being stopped, ahead of any signal to it.
    pub fn on_scan(
        &mut self,
        (id, sockets): (ServiceId, &[&Socket]),
        watch: &mut ConnectionWatch,
        now: Time,
        out: &mut Actions,
    ) {
        for (socket, tcp_info) in sockets
            .iter()
            .filter_map(|socket| Some((socket, socket.tcp_info?)))
        {
            match (self.place(tcp_info.id), awaits_reply(socket), socket.state) {
                (Ok(place), true, _) => self.followed[place] = (tcp_info, id),
                (Err(place), true, _) => self.followed.insert(place, (tcp_info, id)),
                // It was answered, or the client gave up.
                (Ok(place), false, SocketState::Established | SocketState::CloseWait) => {
                    _ = self.followed.remove(place)
                }
                (_, false, _) => self.on_closed(tcp_info),
            }
        }
        if sockets.iter().any(|socket| awaits_reply(socket)) {
            // So that the requests that come after these are seen too.
            watch.wait_for(sockets, awaits_reply, now);
            if !std::mem::replace(&mut self.is_subscribed, true) {
                out.push(Action::WatchClosedSockets);
            }
        }
    }

    /// Takes the last word on a connection.
    pub fn on_closed(&mut self, last: TcpInfo) {
        if let Ok(place) = self.place(last.id) {
            let (asked, service) = self.followed.remove(place);
            if asked.segments_sent == last.segments_sent {
                let count = self.cut.count + 1;
                self.cut = Cut { count, service };
            }
        }
    }

    pub fn on_rechecked(&mut self, socket: Option<&Socket>) {
        let is_closed =
            |socket: &&Socket| self.give_up.is_some() && socket.state != SocketState::Established;
        if let Some(tcp_info) = socket.filter(is_closed).and_then(|socket| socket.tcp_info) {
            self.on_closed(tcp_info);
        }
    }

    /// Every server has gone. Returns whether the count is final.
    pub fn settle(&mut self, now: Time, actions: &mut Actions) -> bool {
        if self.give_up.is_none() {
            self.followed
                .iter()
                .for_each(|it| actions.push(Action::Recheck(it.0.id)));
        }
        now >= *self.give_up.get_or_insert(now + LAST_WAIT) || self.followed.is_empty()
    }

    pub fn next_wake(&self) -> Option<Time> {
        self.give_up
    }
}
