//! One of lameduck's own streams, and the services that share it equally.
//!
//! No pipe is read until the last batch has been written. So a slow reader fills the pipes and slows
//! the services, the loop never waits, and memory stays bounded.

use super::batch::Batch;
use super::source::Source;
use crate::output::backlog;
use crate::sys::poll::{Interest, PollSet, Watchlist};
use crate::sys::streams::{MAX_LINE, Stream, Writer};
use crate::types::Time;
use std::collections::{BTreeMap, BTreeSet};
use std::io;

/// A little less than an empty pipe takes.
const BATCH_SIZE: usize = 56 << 10;

pub type SourceId = u64;

pub struct Sink {
    stream: Stream,
    /// The streams of lameduck's own log that lead to the same place.
    own_streams: Vec<Stream>,
    sources: BTreeMap<SourceId, Source>,
    watchlist: Watchlist,
    /// Those whose last read got something. They are left off the watchlist, because
    /// watching a pipe slows every write to it.
    busy: BTreeSet<SourceId>,
    /// Those whose last line may have no newline, and so is not signalled by their pipe.
    ended: BTreeSet<SourceId>,
    /// No source's share lags behind this, so none saves up while it is idle.
    least_share: u64,
    paused_until: Option<Time>,
    batch: Batch,
    buffer: Vec<u8>,
    /// How many bytes the reader has taken.
    pub progress: u64,
    /// How many of the services' bytes could not be written.
    pub lost: usize,
}

impl Sink {
    pub fn new(stream: Stream, own_streams: Vec<Stream>) -> io::Result<Self> {
        let (sources, busy, ended, batch, buffer) = Default::default();
        Ok(Self {
            stream,
            own_streams,
            sources,
            watchlist: Watchlist::new()?,
            busy,
            ended,
            least_share: 0,
            paused_until: None,
            batch,
            buffer,
            progress: 0,
            lost: 0,
        })
    }

    pub fn add(&mut self, id: SourceId, source: Source) -> io::Result<()> {
        self.watchlist.add(&source, id)?;
        self.sources.insert(id, source);
        Ok(())
    }

    pub fn source(&self, id: SourceId) -> Option<&Source> {
        self.sources.get(&id)
    }

    pub fn source_mut(&mut self, id: SourceId) -> Option<&mut Source> {
        self.sources.get_mut(&id)
    }

    /// A run has ended, and its last line with it.
    pub fn mark_end(&mut self, id: SourceId) {
        self.ended.extend(self.sources.get_mut(&id).is_some_and(Source::mark_end).then_some(id));
    }

    pub fn mark_all_ends(&mut self) {
        Vec::from_iter(self.sources.keys().copied()).into_iter().for_each(|id| self.mark_end(id));
    }

    /// Whether all that came before the marked ends has been written.
    pub fn is_flushed(&self) -> bool {
        self.ended.is_empty() && self.batch.is_empty()
    }

    pub fn is_waiting_for_reader(&self) -> bool {
        !self.batch.is_empty()
    }

    /// It has work that no descriptor will announce.
    fn has_work(&self) -> bool {
        self.batch.is_empty()
            && (!self.ended.is_empty() || (!self.busy.is_empty() && self.paused_until.is_none()))
    }

    pub fn next_wake(&self) -> Option<Time> {
        self.has_work().then_some(Time::ZERO).or(self.paused_until)
    }

    pub fn unwritten(&self) -> usize {
        self.batch.raw_length() + self.sources.values().map(Source::unwritten).sum::<usize>()
    }

    pub fn register(&self, poll_set: &mut PollSet) {
        if !self.batch.is_empty() {
            poll_set.add(self.stream, Interest::Write)
        } else if self.paused_until.is_none() {
            poll_set.add(&self.watchlist, Interest::Read)
        }
    }

    /// With `is_shared`, other processes write to the stream too.
    pub fn on_ready(&mut self, poll_set: &PollSet, is_shared: bool, now: Time) {
        let may_have_lines = self.paused_until.take_if(|it| now >= *it).is_some()
            || poll_set.is_ready(&self.watchlist);
        if self.has_work() || (self.batch.is_empty() && may_have_lines) {
            self.fill();
            self.paused_until =
                (1..MAX_LINE).contains(&self.batch.len()).then_some(now + super::PAUSE);
        }
        if !self.batch.is_empty() {
            self.write(is_shared);
        }
    }

    fn fill(&mut self) {
        let mut ready = Vec::new();
        for id in BTreeSet::from_iter(
            self.watchlist.ready(self.sources.len()).chain(self.ended.union(&self.busy).copied()),
        ) {
            if let Some(source) = self.sources.get_mut(&id) {
                source.share = source.share.max(self.least_share);
                ready.push((source.share, id));
            }
        }
        ready.sort_unstable();
        self.buffer.resize(BATCH_SIZE + MAX_LINE, 0);
        let quota = (BATCH_SIZE / ready.len().max(1)).max(MAX_LINE);
        let most_behind = ready.first().map_or(0, |it| it.0);
        for (share, id) in ready {
            // One that is ahead waits, even if there is room, until the others have caught up.
            let may_read =
                self.batch.len() < BATCH_SIZE && share <= most_behind + BATCH_SIZE as u64;
            let Some(source) = self.sources.get_mut(&id).filter(|_| may_read) else {
                break;
            };
            // A newcomer then starts just ahead of those who are waiting.
            self.least_share = most_behind.saturating_sub(1).max(self.least_share);
            let position = source.position;
            let is_open = source.read(quota, &mut self.buffer, &mut self.batch);
            if !is_open || !source.has_end_ahead() {
                self.ended.remove(&id);
            }
            if !is_open {
                self.watchlist.remove(&*source);
                self.busy.remove(&id);
                self.sources.remove(&id);
            } else if source.position > position {
                if self.busy.insert(id) {
                    self.watchlist.remove(&*source);
                }
            } else if self.busy.contains(&id) && self.watchlist.add(&*source, id).is_ok() {
                self.busy.remove(&id);
            }
        }
    }

    fn write(&mut self, is_shared: bool) {
        let mut writer = Writer::new(self.stream);
        while !self.batch.is_empty() {
            // lameduck's own lines go first, but never into the middle of another.
            if !self.batch.is_mid_line()
                && self.own_streams.iter().any(|&it| backlog::has_lines(it))
            {
                drop(writer);
                backlog::flush();
                writer = Writer::new(self.stream);
                if self.own_streams.iter().any(|&it| backlog::has_lines(it)) {
                    break;
                }
            }
            let piece = self.batch.next_piece(if is_shared { MAX_LINE } else { writer.room() });
            match writer.write(piece) {
                Ok(0) => break,
                Ok(length) => {
                    self.progress += length as u64;
                    self.batch.on_written(length);
                }
                Err(_) => {
                    self.lost += self.batch.raw_length();
                    self.batch.clear();
                }
            }
            self.own_streams
                .iter()
                .for_each(|&it| backlog::set_paused(it, self.batch.is_mid_line()));
        }
    }
}

impl Drop for Sink {
    fn drop(&mut self) {
        for &stream in self.own_streams.iter().filter(|_| self.batch.is_mid_line()) {
            backlog::end_foreign_line(stream);
        }
    }
}
