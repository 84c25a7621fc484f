//! Whether a connection has a request in flight, judged from the kernel's counters alone.

use crate::types::{Address, Socket, SocketState, TcpInfo};
use std::collections::BTreeSet;
use std::time::Duration;

/// How soon after a request a TLS 1.3 server sends its session tickets.
const TICKET_DELAY: Duration = Duration::from_millis(4);
/// No TLS handshake is smaller.
const MIN_TLS_RECEIVED: u64 = 250;
const MIN_TLS_SENT: u64 = 800;
/// How long a new connection may stay silent before it counts as idle.
const FIRST_REQUEST_WAIT: Duration = Duration::from_secs(1);
/// A stream pauses for less than this.
pub const MAX_STREAM_PAUSE: Duration = Duration::from_secs(1);
/// What the server sends within this long of the client is taken for a whole reply.
const MAX_QUICK_REPLY: Duration = Duration::from_millis(500);

/// Whether a client may be waiting for the server. In doubt, the answer is yes.
pub fn is_in_flight(socket: &Socket) -> bool {
    has_request(socket) || may_be_streaming(socket)
}

/// Like [`is_in_flight`], but where the clock cannot tell, every reply is assumed to take the same
/// number of segments.
pub fn is_likely_in_flight(socket: &Socket) -> bool {
    likely_has_request(socket) || may_be_streaming(socket)
}

/// Like [`is_in_flight`], but a stream that is pausing does not count.
pub fn has_request(socket: &Socket) -> bool {
    judge(socket, |_| true)
}

/// Like [`is_likely_in_flight`], but a stream that is pausing does not count.
pub fn likely_has_request(socket: &Socket) -> bool {
    judge(socket, |info| !info.segments_sent.is_multiple_of(info.segments_received))
}

/// Whether the server may be pausing in the middle of a reply. A server that has just ended a slow
/// reply looks the same.
pub fn may_be_streaming(socket: &Socket) -> bool {
    let Some(info) = socket.tcp_info else {
        return false;
    };
    matches!(socket.state, SocketState::Established | SocketState::CloseWait)
        && info.segments_sent > 0
        && info.since_sent < MAX_STREAM_PAUSE
        && is_slow_reply(info)
}

/// Whether the server last sent long after the client did.
pub fn is_slow_reply(info: TcpInfo) -> bool {
    info.since_received > info.since_sent + MAX_QUICK_REPLY
}

fn judge(socket: &Socket, break_tie: fn(TcpInfo) -> bool) -> bool {
    // The kernel counts a FIN as a byte.
    let has_unread = socket.unread > u32::from(socket.state == SocketState::CloseWait);
    match (socket.state, socket.tcp_info) {
        (SocketState::Listening | SocketState::FinAcked, _) => false,
        // Unsent data is lost when the network namespace goes.
        (SocketState::FinSent, info) => info.is_none_or(|info| info.bytes_unsent > 1),
        (_, None) => true,
        (_, Some(info)) if socket.inode == 0 || has_unread || info.bytes_unsent > 0 => true,
        (state, Some(info)) if info.segments_received == 0 => {
            state == SocketState::Established
                && info.segments_sent == 0
                && info.since_received < FIRST_REQUEST_WAIT
        }
        (_, Some(info)) => {
            client_sent_last(info).unwrap_or_else(|| break_tie(info)) || may_be_after_tickets(info)
        }
    }
}

/// `None` if both sides sent data in the same tick of the kernel's clock, and nothing else tells.
pub fn client_sent_last(info: TcpInfo) -> Option<bool> {
    if info.since_received != info.since_sent || info.segments_sent == 0 {
        return Some(info.since_received <= info.since_sent);
    }
    // A new request would have carried the ACK for the reply before it. A later, bare ACK means
    // that the reply came last.
    let has_bare_ack = info.since_acknowledged < info.since_received;
    if has_bare_ack || info.segments_received == 1 { Some(false) } else { None }
}

/// A TLS 1.3 server sends its session tickets just after the first request has come, and so seems
/// to have answered it.
fn may_be_after_tickets(info: TcpInfo) -> bool {
    let is_handshake = (2..=4).contains(&info.segments_received)
        && (2..=4).contains(&info.segments_sent)
        && info.bytes_received >= MIN_TLS_RECEIVED
        && info.bytes_acknowledged >= MIN_TLS_SENT;
    is_handshake && info.since_received <= info.since_sent + TICKET_DELAY
}

/// The connections in `sockets` that came in through one of `listeners`.
pub fn accepted_by<'s>(listeners: &BTreeSet<&Address>, sockets: &'s [Socket]) -> Vec<&'s Socket> {
    let is_accepted =
        |socket: &&Socket| listeners.iter().any(|listener| listener.covers(&socket.address));
    sockets.iter().filter(is_accepted).collect()
}
