//! One of lameduck's own streams, and the services that share it equally.
//!
//! No pipe is read until the last batch has been written. So a slow reader fills the pipes and slows
//! the services, the loop never waits, and memory stays bounded.

use super::batch::Batch;
use super::source::{Found, Source};
use crate::config::ServiceId;
use crate::output::backlog;
use crate::runtime::capture::PAUSE;
use crate::runtime::capture::recent::SharedRecent;
use crate::sys::poll::{Interest, PollSet, Watchlist};
use crate::sys::streams::{MAX_LINE, Stream, Writer};
use crate::types::{Time, earliest};
use nix::errno::Errno;
use std::collections::{BTreeMap, BTreeSet};
use std::io;

/// A little less than an empty pipe takes.
const BATCH_SIZE: usize = 56 << 10;
/// Enough to empty a pipe of the usual size, even behind long prefixes.
const MAX_CATCH_UP_BATCHES: usize = 8;

pub type SourceId = u64;

pub struct Sink {
    stream: Stream,
    /// The streams of lameduck's own log that lead to the same place.
    own_streams: Vec<Stream>,
    sources: BTreeMap<SourceId, Source>,
    plain_sources: usize,
    watchlist: Watchlist,
    /// The sources whose last read got something. A busy source is left off the watchlist, because
    /// watching a pipe slows every write to it.
    busy: BTreeSet<SourceId>,
    /// The sources whose run has ended. No pipe signals that a last line will get no newline.
    ended: BTreeSet<SourceId>,
    /// The plain sources that have "final output": unwritten output of a run that has ended. Oldest
    /// first. Such output goes ahead of all else, as if the service had written to the stream
    /// itself.
    with_final_output: Vec<SourceId>,
    /// The sources with an unfinished line, and when the line is to be passed on as it is.
    line_deadlines: BTreeMap<SourceId, Time>,
    /// A lower [`Source::share`] is raised to this, so that an idle source builds up no credit.
    least_share: u64,
    paused_until: Option<Time>,
    batch: Batch,
    /// Whose output the batch has, in order.
    authors: Vec<Author>,
    buffer: Vec<u8>,
    recent: SharedRecent,
    /// How many bytes the reader has taken.
    pub bytes_written: u64,
    /// How many of the services' bytes could not be written.
    pub lost: usize,
    /// The reader has gone.
    pub is_broken: bool,
}

struct Author {
    service: ServiceId,
    bytes: usize,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Turn {
    share: u64,
    id: SourceId,
}

impl Sink {
    pub fn new(stream: Stream, own_streams: Vec<Stream>, recent: SharedRecent) -> io::Result<Self> {
        Ok(Self {
            stream,
            own_streams,
            sources: BTreeMap::new(),
            plain_sources: 0,
            watchlist: Watchlist::new()?,
            busy: BTreeSet::new(),
            ended: BTreeSet::new(),
            with_final_output: Vec::new(),
            line_deadlines: BTreeMap::new(),
            least_share: 0,
            paused_until: None,
            batch: Batch::default(),
            authors: Vec::new(),
            buffer: Vec::new(),
            recent,
            bytes_written: 0,
            lost: 0,
            is_broken: false,
        })
    }

    pub fn add(&mut self, id: SourceId, source: Source) -> io::Result<()> {
        self.watchlist.add(&source, id)?;
        if source.format.is_plain() {
            self.plain_sources += 1;
        }
        self.sources.insert(id, source);
        Ok(())
    }

    fn remove(&mut self, id: SourceId) {
        if let Some(source) = self.sources.remove(&id) {
            self.watchlist.remove(&source);
            if source.format.is_plain() {
                self.plain_sources -= 1;
            }
        }
        self.busy.remove(&id);
        self.ended.remove(&id);
        self.line_deadlines.remove(&id);
    }

    pub fn plain_sources(&self) -> usize {
        self.plain_sources
    }

    pub fn source(&self, id: SourceId) -> Option<&Source> {
        self.sources.get(&id)
    }

    pub fn source_mut(&mut self, id: SourceId) -> Option<&mut Source> {
        self.sources.get_mut(&id)
    }

    /// Marks the end of a run, which also ends the run's last line.
    pub fn on_run_ended(&mut self, id: SourceId) {
        self.mark_end(id);
        let is_plain = self.sources.get(&id).is_some_and(|source| source.format.is_plain());
        let has_unwritten = self.ended.contains(&id) || !self.batch.is_empty();
        if is_plain && has_unwritten && !self.with_final_output.contains(&id) {
            self.with_final_output.push(id);
            self.update_log_pause();
        }
    }

    pub fn has_final_output(&self) -> bool {
        !self.with_final_output.is_empty()
    }

    /// lameduck's own lines go first, but not into the middle of a line or ahead of final output.
    fn is_log_paused(&self) -> bool {
        self.batch.is_mid_line() || self.has_final_output()
    }

    fn update_log_pause(&self) {
        for &stream in &self.own_streams {
            backlog::set_paused(stream, self.is_log_paused());
        }
    }

    fn mark_end(&mut self, id: SourceId) {
        if let Some(source) = self.sources.get_mut(&id) {
            source.mark_end();
            if source.is_finishing_run() {
                self.ended.insert(id);
            }
        }
    }

    pub fn mark_all_ends(&mut self) {
        let ids: Vec<SourceId> = self.sources.keys().copied().collect();
        for id in ids {
            self.mark_end(id);
        }
    }

    /// Whether all that came before the marked ends has been written.
    pub fn is_flushed(&self) -> bool {
        self.ended.is_empty() && self.batch.is_empty()
    }

    pub fn is_waiting_for_reader(&self) -> bool {
        !self.batch.is_empty()
    }

    /// When there is something to read that no descriptor will announce.
    pub fn next_wake(&self) -> Option<Time> {
        if !self.batch.is_empty() {
            return None;
        }
        if !self.ended.is_empty() || (!self.busy.is_empty() && self.paused_until.is_none()) {
            return Some(Time::ZERO);
        }
        earliest([self.paused_until, self.line_deadlines.values().copied().min()])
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
        let is_due = self.next_wake().is_some_and(|at| now >= at);
        if is_due || (self.batch.is_empty() && poll_set.is_ready(&self.watchlist)) {
            self.fill(now);
        }
        self.write(is_shared);
    }

    pub fn catch_up(&mut self, is_shared: bool, now: Time) {
        for _ in 0..MAX_CATCH_UP_BATCHES {
            if self.batch.is_empty() {
                self.fill(now);
            }
            self.write(is_shared);
            if self.ended.is_empty() || self.is_waiting_for_reader() {
                break;
            }
        }
    }

    /// The sources that may have something to pass on, beginning with the one that has passed on
    /// least.
    fn turns(&mut self, now: Time) -> Vec<Turn> {
        let first_ended = self.with_final_output.iter().copied().find(|id| self.ended.contains(id));
        let mut ids = BTreeSet::new();
        if let Some(id) = first_ended {
            ids.insert(id);
        } else {
            ids.extend(self.watchlist.ready(self.sources.len()));
            ids.extend(self.ended.union(&self.busy));
            let overdue = self.line_deadlines.iter().filter(|(_, deadline)| now >= **deadline);
            ids.extend(overdue.map(|(id, _)| id));
        }

        let mut turns = Vec::new();
        for id in ids {
            if let Some(source) = self.sources.get_mut(&id) {
                source.share = source.share.max(self.least_share);
                turns.push(Turn { share: source.share, id });
            }
        }
        turns.sort_unstable();
        turns
    }

    fn fill(&mut self, now: Time) {
        self.authors.clear();
        let turns = self.turns(now);
        let quota = (BATCH_SIZE / turns.len().max(1)).max(MAX_LINE);
        let most_behind = turns.first().map_or(0, |turn| turn.share);
        if !self.has_final_output() {
            // A newcomer then starts just ahead of the sources that are waiting.
            self.least_share = most_behind.saturating_sub(1).max(self.least_share);
        }
        for turn in turns {
            // A source that is ahead waits, even if there is room, until the others have caught up.
            if self.batch.len() >= BATCH_SIZE || turn.share > most_behind + BATCH_SIZE as u64 {
                break;
            }
            self.read(turn.id, quota, now);
        }

        let is_small = (1..MAX_LINE).contains(&self.batch.len());
        self.paused_until = if is_small { Some(now + PAUSE) } else { None };
    }

    fn read(&mut self, id: SourceId, quota: usize, now: Time) {
        let Some(source) = self.sources.get_mut(&id) else {
            return;
        };
        let passed_on = source.passed_on();
        let found = source.read(
            quota,
            &mut self.buffer,
            &mut self.batch,
            &mut self.recent.borrow_mut(),
            now,
        );
        let bytes = (source.passed_on() - passed_on) as usize;
        self.authors.push(Author { service: source.from.service, bytes });

        if !source.is_finishing_run() {
            self.ended.remove(&id);
        }
        match source.line_deadline {
            Some(deadline) => self.line_deadlines.insert(id, deadline),
            None => self.line_deadlines.remove(&id),
        };

        match found {
            Found::Bytes => {
                if self.busy.insert(id) {
                    self.watchlist.remove(&*source);
                }
            }
            Found::Nothing => {
                if self.busy.contains(&id) && self.watchlist.add(&*source, id).is_ok() {
                    self.busy.remove(&id);
                }
            }
            Found::End => self.remove(id),
        }
    }

    fn has_log_lines(&self) -> bool {
        self.own_streams.iter().copied().any(backlog::has_lines)
    }

    fn write(&mut self, is_shared: bool) {
        let mut writer = Writer::new(self.stream);
        while !self.batch.is_empty() {
            if !self.is_log_paused() && self.has_log_lines() {
                drop(writer);
                backlog::flush();
                writer = Writer::new(self.stream);
                if self.has_log_lines() {
                    break;
                }
            }

            let most = if is_shared { MAX_LINE } else { writer.room() };
            let piece = self.batch.next_piece(most);
            match writer.write(piece) {
                Ok(0) => break,
                Ok(length) => {
                    for &stream in &self.own_streams {
                        backlog::on_foreign_write(stream, piece[length - 1]);
                    }
                    self.bytes_written += length as u64;
                    self.batch.on_written(length);
                }
                Err(errno) => {
                    self.drop_batch();
                    if errno == Errno::EPIPE {
                        self.on_reader_gone();
                    }
                }
            }
            self.update_log_pause();
        }

        if self.batch.is_empty() && self.has_final_output() {
            self.with_final_output.retain(|id| self.ended.contains(id));
            self.update_log_pause();
        }
    }

    fn drop_batch(&mut self) {
        let mut unwritten = self.batch.raw_length();
        self.lost += unwritten;
        self.batch.clear();
        for author in self.authors.drain(..).rev() {
            let dropped = author.bytes.min(unwritten);
            self.recent.borrow_mut().add_dropped(author.service, dropped as u64);
            unwritten -= dropped;
        }
    }

    /// Closes the plain pipes, so that their services get SIGPIPE as if they wrote to the stream.
    fn on_reader_gone(&mut self) {
        self.is_broken = true;
        let plain = self.sources.iter().filter(|(_, source)| source.format.is_plain());
        let ids: Vec<SourceId> = plain.map(|(&id, _)| id).collect();
        for id in ids {
            if let Some(source) = self.sources.get(&id) {
                self.lost += source.unwritten();
                self.recent
                    .borrow_mut()
                    .add_dropped(source.from.service, source.unwritten() as u64);
            }
            self.remove(id);
        }
    }
}

impl Drop for Sink {
    fn drop(&mut self) {
        for &stream in &self.own_streams {
            backlog::set_paused(stream, false);
            if self.batch.is_mid_line() {
                backlog::end_foreign_line(stream);
            }
        }
    }
}
