//! Counts the streamed replies that a shutdown cuts.
//!
//! A connection that may be streaming has proved it once it sends again. It was cut if it then ends
//! in one of its pauses, since a server that finishes a reply closes straight after the last byte.

use super::in_flight::{MAX_STREAM_PAUSE, may_be_streaming};
use crate::config::ServiceId;
use crate::types::{Socket, SocketId, SocketState, TcpInfo, Time};
use std::collections::BTreeMap;
use std::time::Duration;

/// A shorter gap between the last byte and the end is no pause. A client may take 40 ms to
/// acknowledge the end.
const MIN_PAUSE: Duration = Duration::from_millis(50);
/// A stream that outlasted its wait, and ends this soon after the signal, was ended by the signal.
const SIGNAL_EFFECT: Duration = Duration::from_millis(250);

#[derive(Debug, Default)]
pub struct Streams {
    /// By the socket's cookie.
    followed: BTreeMap<u64, Stream>,
    cut_by_service: BTreeMap<ServiceId, usize>,
}

#[derive(Debug)]
struct Stream {
    service: ServiceId,
    /// Its counters when it first looked like a stream.
    first: TcpInfo,
    /// At the last scan it had sent again, and had not fallen silent.
    is_flowing: bool,
    state: State,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum State {
    /// A drain or a hold keeps the signal from its server, so its end is none of the stop's doing.
    Held,
    /// Its server was signalled at this time, while it was flowing.
    Outlasted(Time),
    Signalled,
}

impl Streams {
    pub fn cut_by_service(&self) -> &BTreeMap<ServiceId, usize> {
        &self.cut_by_service
    }

    /// Takes one connection of a server. That counts as signalled, unless [`Self::on_held`] follows.
    pub fn on_scan(&mut self, service: ServiceId, socket: &Socket, now: Time) {
        let Some(info) = socket.tcp_info else {
            return;
        };
        match socket.state {
            SocketState::Established => {}
            // The client has all of it, or gave up.
            SocketState::CloseWait | SocketState::Listening => return self.forget(info.id),
            SocketState::FinSent | SocketState::FinAcked => {
                return self.on_ended(info, socket.state, now);
            }
        }
        let cookie = info.id.cookie();
        if self.followed.get(&cookie).is_some_and(|stream| stream.has_client_spoken(info)) {
            self.forget(info.id);
        }
        if may_be_streaming(socket) {
            let stream = Stream { service, first: info, is_flowing: false, state: State::Held };
            self.followed.entry(cookie).or_insert(stream);
        }
        if let Some(stream) = self.followed.get_mut(&cookie) {
            stream.is_flowing = stream.has_sent_again(info) && may_be_streaming(socket);
            if stream.state == State::Held {
                stream.state =
                    if stream.is_flowing { State::Outlasted(now) } else { State::Signalled };
            }
        }
    }

    /// The server of these connections has not been signalled yet.
    pub fn on_held(&mut self, sockets: &[&Socket]) {
        for info in sockets.iter().filter_map(|socket| socket.tcp_info) {
            if let Some(stream) = self.followed.get_mut(&info.id.cookie()) {
                stream.state = State::Held;
            }
        }
    }

    /// Takes the counters of a connection that the server has closed.
    pub fn on_ended(&mut self, last: TcpInfo, state: SocketState, now: Time) {
        if let Some(stream) = self.followed.remove(&last.id.cookie())
            && stream.was_cut(last, state, now)
        {
            *self.cut_by_service.entry(stream.service).or_default() += 1;
        }
    }

    pub fn forget(&mut self, id: SocketId) {
        self.followed.remove(&id.cookie());
    }

    pub fn is_following_any(&self) -> bool {
        !self.followed.is_empty()
    }

    /// The connections that may yet turn out to have been cut.
    pub fn in_doubt(&self) -> impl Iterator<Item = SocketId> {
        let signalled = self.followed.values().filter(|stream| stream.state != State::Held);
        signalled.map(|stream| stream.first.id)
    }

    /// The kernel has not said how the rest ended, so nothing shows that the flowing ones finished.
    pub fn give_up(&mut self) {
        for stream in std::mem::take(&mut self.followed).into_values() {
            if stream.is_flowing && stream.state != State::Held {
                *self.cut_by_service.entry(stream.service).or_default() += 1;
            }
        }
    }
}

impl Stream {
    fn has_sent_again(&self, info: TcpInfo) -> bool {
        info.segments_sent != self.first.segments_sent
    }

    fn has_client_spoken(&self, info: TcpInfo) -> bool {
        info.segments_received != self.first.segments_received
    }

    fn was_cut(&self, last: TcpInfo, state: SocketState, now: Time) -> bool {
        match self.state {
            State::Held => false,
            State::Outlasted(at) if now < at + SIGNAL_EFFECT => true,
            State::Outlasted(_) | State::Signalled => {
                self.has_sent_again(last)
                    && !self.has_client_spoken(last)
                    && (MIN_PAUSE..MAX_STREAM_PAUSE).contains(&last_pause(last, state))
            }
        }
    }
}

/// From the server's last byte to its close.
fn last_pause(last: TcpInfo, state: SocketState) -> Duration {
    // The kernel keeps no time for the close, but it does for the client's acknowledgement of that.
    let since_close = match state {
        SocketState::FinAcked => last.since_acknowledged + last.round_trip,
        _ => last.round_trip,
    };
    last.since_sent.saturating_sub(since_close)
}
