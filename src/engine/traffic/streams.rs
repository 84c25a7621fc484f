//! Counts the streams and downloads that a shutdown cuts.
//!
//! The kernel does not show where a reply ends. So a reply that is under way when its server is
//! signalled counts as cut, unless something shows that it came to an end by itself.

use super::in_flight::{MAX_STREAM_PAUSE, is_slow_reply, may_be_streaming};
use crate::config::ServiceId;
use crate::engine::tracking::UnitView;
use crate::engine::{Action, Context};
use crate::types::{Identity, Snapshot, Socket, SocketId, SocketState, TcpInfo, Time};
use std::collections::{BTreeMap, HashSet, VecDeque};
use std::rc::Rc;
use std::time::Duration;

/// A shorter gap between the last byte and the end is no pause. A client may take 40 ms to
/// acknowledge the end.
const MIN_PAUSE: Duration = Duration::from_millis(50);
/// A stream that ends this close to the signal, or to its server's exit, was ended by that.
const MOMENT: Duration = Duration::from_millis(250);

#[derive(Debug, Default)]
pub struct Streams {
    /// The streams, by the socket's cookie.
    followed: BTreeMap<u64, Stream>,
    /// The earliest is first.
    looks: VecDeque<Look>,
    have_servers_gone: bool,
    cut_by_service: BTreeMap<ServiceId, usize>,
}

/// A scan that a stream needs, a moment after its signal or its end.
#[derive(Clone, Copy, Debug)]
struct Look {
    at: Time,
    cookie: u64,
}

/// The processes of a service that listen. Any of them may be the one that sends a reply.
#[derive(Clone, Debug)]
pub struct Server {
    service: ServiceId,
    processes: Rc<[Identity]>,
}

#[derive(Debug)]
struct Stream {
    server: Server,
    /// The connection's counters when it first looked like a stream.
    first: TcpInfo,
    /// When last seen the stream had a backlog, or had sent again and not fallen silent.
    is_flowing: bool,
    /// When the server was signalled, if the stream had outlasted a wait and was still flowing.
    outlasted_at: Option<Time>,
    state: State,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum State {
    /// A drain or a hold keeps the signal from the server, so the stop did not cause any end.
    Held,
    /// The server closed the connection before the signal, and the kernel has the rest to send.
    Written,
    /// The stream outlasted the wait, and has yet to be seen open a moment after the signal.
    JustSignalled,
    Signalled,
    /// Both sides have closed the connection. The ending holds unless the client was first.
    BothClosed(Ending),
    /// The stream ended at this time, and is whole if its server runs on.
    Ended(Time),
    /// The stream was cut, and scans may still list it.
    Counted,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Ending {
    Whole,
    Cut,
    /// The close came straight after the last byte, as it also does when a fast stream's server
    /// exits.
    Prompt,
}

impl Server {
    pub fn of(service: ServiceId, view: UnitView<'_>) -> Self {
        let listening =
            view.processes.iter().filter(|process| process.details.addresses().next().is_some());
        Self { service, processes: listening.map(|process| process.identity()).collect() }
    }
}

impl Streams {
    pub fn cut_by_service(&self) -> &BTreeMap<ServiceId, usize> {
        &self.cut_by_service
    }

    /// Takes one connection of a server. The server counts as signalled, unless
    /// [`Self::on_held`] follows.
    pub fn on_scan(&mut self, server: &Server, socket: &Socket, cx: &mut Context) {
        let Some(info) = socket.tcp_info else {
            return;
        };
        let cookie = info.id.cookie();
        let is_closed = matches!(socket.state, SocketState::FinSent | SocketState::FinAcked);
        if !is_closed && !has_backlog(info) {
            // The client has the whole reply, or gave up.
            if socket.state != SocketState::Established {
                self.forget(info.id);
                return;
            }
            if self.followed.get(&cookie).is_some_and(|stream| stream.has_client_spoken(info)) {
                self.forget(info.id);
            }
        }
        if has_backlog(info) || may_be_streaming(socket) {
            self.followed.entry(cookie).or_insert_with(|| Stream {
                server: server.clone(),
                first: info,
                is_flowing: false,
                outlasted_at: None,
                state: if is_closed { State::Written } else { State::Signalled },
            });
        }
        if is_closed {
            self.on_seen_closed(info, socket.state, cx);
            return;
        }
        let Some(stream) = self.followed.get_mut(&cookie) else {
            return;
        };
        stream.is_flowing =
            has_backlog(info) || (stream.has_sent_again(info) && may_be_streaming(socket));
        // A worker that has gone by now did not carry this stream.
        stream.server = server.clone();
        match stream.state {
            State::Held if stream.is_flowing => {
                stream.state = State::JustSignalled;
                stream.outlasted_at = Some(cx.now);
                self.looks.push_back(Look { at: cx.now + MOMENT, cookie });
            }
            State::Held => stream.state = State::Signalled,
            State::JustSignalled if cx.is_due(stream.signal_effect_end()) => {
                stream.state = State::Signalled;
            }
            State::JustSignalled
            | State::Written
            | State::Signalled
            | State::BothClosed(_)
            | State::Ended(_)
            | State::Counted => {}
        }
    }

    /// The server of these connections has not been signalled yet.
    pub fn on_held(&mut self, sockets: &[&Socket]) {
        for info in sockets.iter().filter_map(|socket| socket.tcp_info) {
            if let Some(stream) = self.followed.get_mut(&info.id.cookie())
                && matches!(stream.state, State::JustSignalled | State::Signalled)
            {
                stream.state = State::Held;
                stream.outlasted_at = None;
            }
        }
        // No scan is spent on a look that the hold has made needless.
        while let Some(look) = self.looks.back()
            && self.followed.get(&look.cookie).is_some_and(|stream| stream.state == State::Held)
        {
            self.looks.pop_back();
        }
    }

    /// The server has closed the connection, but the kernel may have more of the reply to send.
    fn on_seen_closed(&mut self, info: TcpInfo, state: SocketState, cx: &mut Context) {
        if !has_backlog(info) {
            self.on_ended(info, state, cx);
            return;
        }
        let Some(stream) = self.followed.get_mut(&info.id.cookie()) else {
            return;
        };
        stream.is_flowing = true;
        match stream.state {
            State::Held => stream.state = State::Written,
            State::JustSignalled => self.conclude(info.id.cookie(), Ending::Cut, cx.now),
            State::Written
            | State::Signalled
            | State::BothClosed(_)
            | State::Ended(_)
            | State::Counted => {}
        }
    }

    /// Takes the counters of a connection on which nothing more will be sent.
    pub fn on_ended(&mut self, last: TcpInfo, state: SocketState, cx: &mut Context) {
        let Some(stream) = self.followed.get_mut(&last.id.cookie()) else {
            return;
        };
        let ending = match stream.state {
            State::Held | State::Written => Ending::Whole,
            State::JustSignalled => Ending::Cut,
            State::Signalled => stream.ending(last, state, cx.now),
            State::BothClosed(_) | State::Ended(_) | State::Counted => return,
        };
        if ending != Ending::Whole && !has_backlog(last) && stream.has_client_closed(last) {
            stream.state = State::BothClosed(ending);
            cx.push(Action::Recheck(last.id));
        } else {
            self.conclude(last.id.cookie(), ending, cx.now);
        }
    }

    pub fn on_rechecked(&mut self, id: SocketId, socket: Option<&Socket>, cx: &mut Context) {
        let Some(stream) = self.followed.get(&id.cookie()) else {
            return;
        };
        if let State::BothClosed(ending) = stream.state {
            // Only the side that closed first keeps a socket, in TIME_WAIT.
            let ending = if socket.is_some() { ending } else { Ending::Whole };
            self.conclude(id.cookie(), ending, cx.now);
        } else if let Some(&Socket { state, tcp_info: Some(info), .. }) = socket
            && matches!(state, SocketState::FinSent | SocketState::FinAcked)
        {
            self.on_seen_closed(info, state, cx);
        }
    }

    fn conclude(&mut self, cookie: u64, ending: Ending, now: Time) {
        let Some(stream) = self.followed.get_mut(&cookie) else {
            return;
        };
        match ending {
            Ending::Whole => {
                self.followed.remove(&cookie);
            }
            Ending::Prompt if !self.have_servers_gone => {
                stream.state = State::Ended(now);
                self.looks.push_back(Look { at: now + MOMENT, cookie });
            }
            Ending::Prompt | Ending::Cut => stream.count_in(&mut self.cut_by_service),
        }
    }

    pub fn next_look(&self) -> Option<Time> {
        self.looks.front().map(|look| look.at)
    }

    /// Judges the streams that ended a moment ago.
    pub fn judge_ended(&mut self, snapshot: &Snapshot, cx: &mut Context) {
        if !cx.is_due(self.next_look()) {
            return;
        }
        let living = snapshot.processes.iter().filter(|process| !process.is_zombie);
        let living: HashSet<Identity> = living.map(|process| process.identity()).collect();
        while let Some(&Look { at, cookie }) = self.looks.front()
            && at <= cx.now
        {
            self.looks.pop_front();
            let Some(stream) = self.followed.get(&cookie) else {
                continue;
            };
            if let State::Ended(ended_at) = stream.state
                && ended_at + MOMENT <= cx.now
            {
                let runs_on = stream.server.processes.iter().all(|id| living.contains(id));
                self.conclude(cookie, if runs_on { Ending::Whole } else { Ending::Cut }, cx.now);
            }
        }
    }

    pub fn on_servers_gone(&mut self) {
        self.have_servers_gone = true;
        self.looks.clear();
        for stream in self.followed.values_mut() {
            if matches!(stream.state, State::Ended(_)) {
                stream.count_in(&mut self.cut_by_service);
            }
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
        self.followed.values().filter(|stream| stream.is_in_doubt()).map(|stream| stream.first.id)
    }

    /// The kernel has not said how the remaining streams ended, so nothing shows that the flowing
    /// ones finished.
    pub fn give_up(&mut self) {
        for mut stream in std::mem::take(&mut self.followed).into_values() {
            let has_ended = matches!(stream.state, State::BothClosed(_));
            if stream.is_in_doubt() && (stream.is_flowing || has_ended) {
                stream.count_in(&mut self.cut_by_service);
            }
        }
    }
}

impl Stream {
    fn count_in(&mut self, cut_by_service: &mut BTreeMap<ServiceId, usize>) {
        self.state = State::Counted;
        *cut_by_service.entry(self.server.service).or_default() += 1;
    }

    fn is_in_doubt(&self) -> bool {
        !matches!(self.state, State::Held | State::Counted)
    }

    fn has_sent_again(&self, info: TcpInfo) -> bool {
        info.segments_sent != self.first.segments_sent
    }

    /// The kernel counts a FIN as a byte, and counts no bytes that come after the server's close.
    fn has_client_spoken(&self, info: TcpInfo) -> bool {
        info.bytes_received > self.first.bytes_received + 1
    }

    fn has_client_closed(&self, info: TcpInfo) -> bool {
        info.bytes_received == self.first.bytes_received + 1
    }

    fn signal_effect_end(&self) -> Option<Time> {
        Some(self.outlasted_at? + MOMENT)
    }

    fn ending(&self, last: TcpInfo, state: SocketState, now: Time) -> Ending {
        let last_sent_at = now.saturating_sub(last.since_sent);
        let stopped_at_signal = self.signal_effect_end().is_some_and(|end| last_sent_at < end);
        if has_backlog(last) || stopped_at_signal {
            return Ending::Cut;
        }
        let was_streaming =
            self.has_sent_again(last) && is_slow_reply(last) && !self.has_client_spoken(last);
        let pause = last_pause(last, state);
        if !was_streaming || pause >= MAX_STREAM_PAUSE {
            Ending::Whole
        } else if pause >= MIN_PAUSE {
            Ending::Cut
        } else {
            Ending::Prompt
        }
    }
}

/// Whether the kernel has data that it could not send yet. A FIN counts as a byte.
fn has_backlog(info: TcpInfo) -> bool {
    info.bytes_unsent > 1
}

/// From the server's last byte to its close.
fn last_pause(last: TcpInfo, state: SocketState) -> Duration {
    // The kernel keeps no time for the close, but it does for the client's acknowledgement of the
    // close.
    let since_close = match state {
        SocketState::FinAcked => last.since_acknowledged + last.round_trip,
        _ => last.round_trip,
    };
    last.since_sent.saturating_sub(since_close)
}
