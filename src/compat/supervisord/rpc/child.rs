//! The loop of the server's process. The loop reads requests, and gives each whole one to a thread.

use super::connection::{Connection, Request};
use super::http::Status;
use super::routes::{self, Site};
use super::sockets::Socket;
use crate::compat::supervisord::api::Server;
use crate::sys::poll::{Interest, PollSet};
use crate::sys::stream_socket::StreamSocket;
use nix::errno::Errno;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::thread::{self, Scope};
use std::time::{Duration, Instant};

/// Past this many connections with no thread, the oldest that is still sending is closed.
const MAX_CONNECTIONS: usize = 256;
const MAX_CALLS: usize = 64;
/// Followers of a log have a limit of their own, since they never end.
const MAX_FOLLOWERS: usize = 32;
/// How soon to look again while there is no free thread or descriptor.
const RETRY_INTERVAL: Duration = Duration::from_millis(5);

#[derive(Default)]
struct Threads {
    calls: AtomicUsize,
    followers: AtomicUsize,
}

/// Returns once lameduck has asked this process to finish, and the requests under way have been
/// answered.
pub fn serve(sockets: &[Socket], server: &Server) {
    let site = Site { server, is_closing: AtomicBool::new(false) };
    let threads = Threads::default();
    thread::scope(|scope| {
        let mut connections: Vec<Connection<'_>> = Vec::new();
        let mut poll_set = PollSet::default();
        loop {
            wait(&mut poll_set, sockets, server, &connections);
            if server.connector().is_some_and(|connector| poll_set.is_ready(connector)) {
                site.is_closing.store(true, Relaxed);
                return;
            }

            let now = Instant::now();
            for connection in &mut connections {
                if now >= connection.deadline {
                    connection.on_deadline();
                } else if poll_set.is_ready(&connection.socket) {
                    connection.read();
                }
            }
            connections.retain(|connection| !connection.is_closed());
            for socket in sockets.iter().filter(|socket| poll_set.is_ready(&socket.listener)) {
                accept(socket, &mut connections);
            }
            hand_over(&mut connections, scope, &site, &threads);
        }
    });
}

fn wait(
    poll_set: &mut PollSet,
    sockets: &[Socket],
    server: &Server,
    connections: &[Connection<'_>],
) {
    poll_set.clear();
    if let Some(connector) = server.connector() {
        poll_set.add(connector, Interest::Read);
    }
    let now = Instant::now();
    let mut wake_at: Option<Instant> = None;
    let mut complete = 0;
    for connection in connections {
        let mut deadline = connection.deadline;
        if connection.complete().is_some() {
            complete += 1;
            deadline = now + RETRY_INTERVAL;
        } else {
            poll_set.add(&connection.socket, Interest::Read);
        }
        if wake_at.is_none_or(|earliest| deadline < earliest) {
            wake_at = Some(deadline);
        }
    }
    if complete < MAX_CONNECTIONS {
        for socket in sockets {
            poll_set.add(&socket.listener, Interest::Read);
        }
    }
    poll_set.wait(wake_at.map(|at| at.saturating_duration_since(now)));
}

fn accept<'a>(socket: &'a Socket, connections: &mut Vec<Connection<'a>>) {
    let accepted = StreamSocket::accept(&socket.listener);
    let lacks_descriptors = matches!(accepted, Err(Errno::EMFILE | Errno::ENFILE));
    if lacks_descriptors || connections.len() >= MAX_CONNECTIONS {
        let oldest = connections.iter().position(|connection| connection.complete().is_none());
        if let Some(oldest) = oldest {
            connections.remove(oldest);
        }
    }

    match accepted {
        Ok(accepted) => {
            let mut connection = Connection::new(accepted, socket.password.as_ref());
            // Usually the request has come already.
            connection.read();
            connections.push(connection);
        }
        Err(Errno::EAGAIN) => {}
        Err(_) => thread::sleep(RETRY_INTERVAL),
    }
}

/// Gives each complete request a thread, while threads are free.
fn hand_over<'scope>(
    connections: &mut Vec<Connection<'_>>,
    scope: &'scope Scope<'scope, '_>,
    site: &'scope Site<'_>,
    threads: &'scope Threads,
) {
    let mut index = 0;
    while let Some(connection) = connections.get_mut(index) {
        let Some(count) = admit(connection, threads) else {
            index += 1;
            continue;
        };
        if let Some(request) = connections.remove(index).into_request() {
            answer_in_thread(Arc::new(request), count, scope, site);
        }
    }
}

/// Returns the count to charge, if the request is complete and may have a thread now. A call past
/// the limit waits, but a follower is refused.
fn admit<'a>(connection: &mut Connection<'_>, threads: &'a Threads) -> Option<&'a AtomicUsize> {
    let head = connection.complete()?;
    if routes::is_endless(head) {
        if threads.followers.load(Relaxed) < MAX_FOLLOWERS {
            return Some(&threads.followers);
        }
        connection.refuse(Status::Unavailable);
    } else if threads.calls.load(Relaxed) < MAX_CALLS {
        return Some(&threads.calls);
    }
    None
}

fn answer_in_thread<'scope>(
    request: Arc<Request>,
    count: &'scope AtomicUsize,
    scope: &'scope Scope<'scope, '_>,
    site: &'scope Site<'_>,
) {
    count.fetch_add(1, Relaxed);
    let shared = request.clone();
    let spawned = thread::Builder::new().spawn_scoped(scope, move || {
        routes::answer(&shared, site);
        count.fetch_sub(1, Relaxed);
    });
    if spawned.is_ok() {
        return;
    }
    // With no thread, the loop itself answers: at the limit on processes, an operator must still be
    // able to stop a program.
    count.fetch_sub(1, Relaxed);
    if routes::is_endless(&request.head) {
        routes::refuse(&request, Status::Unavailable);
    } else {
        routes::answer(&request, site);
    }
}
