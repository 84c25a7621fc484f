//! lameduck's own lines, while their stream has no room for them. The oldest are lost first.

use crate::sys::poll::{Interest, PollSet};
use crate::sys::streams::Stream;
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

const MAX_SIZE: usize = 16 * 1024;

static BACKLOGS: Mutex<[Vec<u8>; 2]> = Mutex::new([Vec::new(), Vec::new()]);

fn with_backlog<T>(stream: Stream, action: impl FnOnce(&mut Vec<u8>) -> T) -> T {
    action(&mut BACKLOGS.lock().unwrap_or_else(PoisonError::into_inner)[stream.index()])
}

pub fn write(stream: Stream, line: &[u8]) {
    with_backlog(stream, |backlog| {
        backlog.extend(line);
        if let Some(excess) = backlog.len().checked_sub(MAX_SIZE) {
            let to_newline = backlog[excess..].iter().position(|&byte| byte == b'\n');
            backlog.drain(..=excess + to_newline.unwrap_or(0));
        }
    });
    flush();
}

fn waiting() -> impl Iterator<Item = Stream> {
    let has_lines = |&stream: &Stream| !with_backlog(stream, |it| it.is_empty());
    Stream::BOTH.into_iter().filter(has_lines)
}

pub fn is_empty() -> bool {
    waiting().next().is_none()
}

pub fn register(poll_set: &mut PollSet) {
    waiting().for_each(|stream| poll_set.add(stream, Interest::Write));
}

pub fn flush() {
    for stream in waiting() {
        with_backlog(stream, |backlog| stream.write_from(backlog));
    }
}

/// For when there is nothing to supervise, and so no loop to wait in.
pub fn wait_for_reader(limit: Duration) {
    let began = Instant::now();
    while let Some(left) = limit.checked_sub(began.elapsed()).filter(|_| !is_empty()) {
        let mut poll_set = PollSet::default();
        register(&mut poll_set);
        poll_set.wait(Some(left));
        flush();
    }
}
