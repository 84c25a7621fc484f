//! lameduck's own lines, while their stream has no room for them. The oldest are lost first.

use crate::sys::poll::{Interest, Watchlist};
use crate::sys::streams::Stream;
use std::cell::RefCell;
use std::time::{Duration, Instant};

const LARGEST: usize = 16 * 1024;

thread_local! {
    static BACKLOGS: RefCell<[Vec<u8>; 2]> = const { RefCell::new([Vec::new(), Vec::new()]) };
}

pub fn write(stream: Stream, line: &[u8]) {
    BACKLOGS.with_borrow_mut(|backlogs| {
        let backlog = &mut backlogs[stream.index()];
        backlog.extend(line);
        if let Some(excess) = backlog.len().checked_sub(LARGEST) {
            let to_newline = backlog[excess..].iter().position(|&byte| byte == b'\n');
            backlog.drain(..=excess + to_newline.unwrap_or(0));
        }
    });
    flush();
}

fn waiting() -> impl Iterator<Item = Stream> {
    let has_lines = |stream: &Stream| BACKLOGS.with_borrow(|it| !it[stream.index()].is_empty());
    Stream::BOTH.into_iter().filter(has_lines)
}

pub fn is_empty() -> bool {
    waiting().next().is_none()
}

pub fn watch(watchlist: &mut Watchlist) {
    waiting().for_each(|stream| watchlist.add(stream.fd(), Interest::Write));
}

pub fn flush() {
    for stream in waiting() {
        BACKLOGS.with_borrow_mut(|backlogs| stream.write_from(&mut backlogs[stream.index()]));
    }
}

/// For when there is nothing to supervise, and so no loop to wait in.
pub fn wait_for_reader(limit: Duration) {
    let began = Instant::now();
    while let Some(left) = limit.checked_sub(began.elapsed()).filter(|_| !is_empty()) {
        let mut watchlist = Watchlist::default();
        watch(&mut watchlist);
        watchlist.wait(Some(left));
        flush();
    }
}
