//! The last output of each service, for `--logs`, and how much of its output was lost.

use super::ServiceStream;
use crate::config::ServiceId;
use crate::control::logs::{Chunk, Cursor};
use std::cell::RefCell;
use std::collections::{BTreeSet, HashMap, VecDeque};
use std::rc::Rc;
use std::time::{Duration, SystemTime};

pub const MAX_PER_SERVICE: usize = 64 << 10;
const MAX_MEMORY: usize = 4 << 20;
const MAX_CHUNK: usize = 4096;
/// Reads that follow each other more closely share a chunk, and so its time.
const RESOLUTION: Duration = Duration::from_millis(1);

/// Every pipe adds to the one store.
pub type SharedRecent = Rc<RefCell<RecentOutput>>;

#[derive(Default)]
pub struct RecentOutput {
    services: HashMap<ServiceId, Kept>,
    by_size: BTreeSet<Size>,
    memory: usize,
    next: Cursor,
    /// A client has seen the chunks before this, so they take no more bytes.
    first_unseen: Cursor,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Size {
    memory: usize,
    service: ServiceId,
}

#[derive(Default)]
struct Kept {
    chunks: VecDeque<Chunk>,
    bytes: usize,
    /// The memory that the chunks' bytes take, not counting the list of chunks.
    capacity: usize,
    /// How many bytes each stream has had in all.
    totals: [u64; 2],
    /// The bytes that could not be written to where they were to go.
    dropped: u64,
    has_gap_at_end: bool,
}

/// The end of one stream.
#[derive(Default)]
pub struct StreamEnd {
    pub bytes: Vec<u8>,
    pub total: u64,
}

impl Kept {
    fn memory(&self) -> usize {
        self.capacity + self.chunks.capacity() * size_of::<Chunk>()
    }

    fn push(&mut self, chunk: Chunk) {
        self.bytes += chunk.bytes.len();
        self.capacity += chunk.bytes.capacity();
        self.chunks.push_back(chunk);
    }

    fn pop_newest(&mut self) -> Option<Chunk> {
        let chunk = self.chunks.pop_back()?;
        self.bytes -= chunk.bytes.len();
        self.capacity -= chunk.bytes.capacity();
        Some(chunk)
    }

    fn drop_oldest(&mut self) {
        if let Some(chunk) = self.chunks.pop_front() {
            self.bytes -= chunk.bytes.len();
            self.capacity -= chunk.bytes.capacity();
        }
        match self.chunks.front_mut() {
            Some(oldest) => oldest.follows_gap = true,
            None => self.has_gap_at_end = true,
        }
        if self.chunks.len() <= self.chunks.capacity() / 4 {
            self.chunks.shrink_to(self.chunks.len() * 2);
        }
    }

    fn has_enough_without_oldest(&self) -> bool {
        self.chunks.front().is_some_and(|oldest| self.bytes - oldest.bytes.len() >= MAX_PER_SERVICE)
    }
}

impl RecentOutput {
    pub fn add(&mut self, from: ServiceStream, bytes: &[u8], time: SystemTime) {
        if bytes.is_empty() {
            return;
        }
        let Cursor(mut next) = self.next;
        let first_unseen = self.first_unseen;
        self.update(from.service, |kept| {
            kept.totals[from.stream.index()] += bytes.len() as u64;
            let goes_on = |last: &Chunk| {
                last.stream == from.stream
                    && last.cursor >= first_unseen
                    && last.bytes.len() + bytes.len() <= MAX_CHUNK
                    && time.duration_since(last.time).is_ok_and(|since| since < RESOLUTION)
            };
            if !kept.has_gap_at_end
                && kept.chunks.back().is_some_and(goes_on)
                && let Some(mut last) = kept.pop_newest()
            {
                last.bytes.extend_from_slice(bytes);
                kept.push(last);
            } else {
                for piece in bytes.chunks(MAX_CHUNK) {
                    let follows_gap = std::mem::take(&mut kept.has_gap_at_end);
                    kept.push(Chunk {
                        cursor: Cursor(next),
                        time,
                        stream: from.stream,
                        bytes: piece.into(),
                        follows_gap,
                    });
                    next += 1;
                }
            }
            while kept.has_enough_without_oldest() {
                kept.drop_oldest();
            }
        });
        self.next = Cursor(next);

        while self.memory > MAX_MEMORY
            && let Some(&largest) = self.by_size.last()
        {
            self.update(largest.service, Kept::drop_oldest);
        }
    }

    /// A run has ended, so the next one's first line is a new line.
    pub fn end_line(&mut self, from: ServiceStream) {
        let last = self.chunks(from.service).rfind(|chunk| chunk.stream == from.stream);
        if last.is_some_and(|chunk| !chunk.bytes.ends_with(b"\n")) {
            self.add(from, b"\n", SystemTime::now());
        }
    }

    /// Some output has gone by that was not added.
    pub fn add_gap(&mut self, service: ServiceId) {
        self.update(service, |kept| kept.has_gap_at_end = true);
    }

    pub fn add_dropped(&mut self, service: ServiceId, bytes: u64) {
        if bytes > 0 {
            self.update(service, |kept| kept.dropped += bytes);
        }
    }

    fn update(&mut self, service: ServiceId, change: impl FnOnce(&mut Kept)) {
        let kept = self.services.entry(service).or_default();
        self.by_size.remove(&Size { memory: kept.memory(), service });
        self.memory -= kept.memory();
        change(kept);
        self.memory += kept.memory();
        self.by_size.insert(Size { memory: kept.memory(), service });
    }

    pub fn retain(&mut self, is_wanted: impl Fn(ServiceId) -> bool) {
        self.services.retain(|&service, _| is_wanted(service));
        self.by_size.retain(|size| is_wanted(size.service));
        self.memory = self.by_size.iter().map(|size| size.memory).sum();
    }

    pub fn dropped(&self, service: ServiceId) -> u64 {
        self.services.get(&service).map_or(0, |kept| kept.dropped)
    }

    /// Oldest first.
    pub fn chunks(&self, service: ServiceId) -> impl DoubleEndedIterator<Item = &Chunk> {
        self.services.get(&service).into_iter().flat_map(|kept| &kept.chunks)
    }

    /// Returns the cursor of all that is still to come.
    pub fn mark_seen(&mut self) -> Cursor {
        self.first_unseen = self.next;
        self.next
    }

    /// The stream begins anew, as an emptied file would.
    pub fn clear(&mut self, from: ServiceStream) {
        self.update(from.service, |kept| {
            let mut chunks = std::mem::take(&mut kept.chunks);
            chunks.retain(|chunk| chunk.stream != from.stream);
            kept.bytes = 0;
            kept.capacity = 0;
            kept.totals[from.stream.index()] = 0;
            for chunk in chunks {
                kept.push(chunk);
            }
        });
    }

    pub fn end_of(&self, from: ServiceStream) -> StreamEnd {
        let Some(kept) = self.services.get(&from.service) else {
            return StreamEnd::default();
        };
        let chunks = kept.chunks.iter().filter(|chunk| chunk.stream == from.stream);
        StreamEnd {
            bytes: chunks.flat_map(|chunk| &chunk.bytes).copied().collect(),
            total: kept.totals[from.stream.index()],
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sys::streams::Stream;
    use proptest::prelude::*;

    fn output(service: u32) -> ServiceStream {
        ServiceStream { service: ServiceId(service), stream: Stream::Output }
    }

    proptest! {
        #![proptest_config(crate::seeded(50))]

        #[test]
        fn the_end_is_kept_and_a_follower_misses_nothing_without_being_told(
            // Each read: its length, the milliseconds before it, and whether a follower then looks.
            reads in proptest::collection::vec((prop_oneof![1..100usize, 1..60_000usize], 0..3u64, any::<bool>()), 1..30)
        ) {
            let mut recent = RecentOutput::default();
            let mut all = Vec::new();
            let mut time = SystemTime::UNIX_EPOCH;
            let mut cursor = Cursor::default();
            let mut seen = 0;
            for (length, millis, is_followed) in reads {
                // A prime period, so that the pattern never lines up with the chunks.
                const PERIOD: usize = 251;
                let offsets = (all.len()..).take(length);
                let bytes = Vec::from_iter(offsets.map(|at| (at % PERIOD) as u8));
                time += Duration::from_millis(millis);
                recent.add(output(0), &bytes, time);
                all.extend(bytes);
                let end = recent.end_of(output(0)).bytes;
                prop_assert!(all.ends_with(&end));
                prop_assert!((all.len().min(MAX_PER_SERVICE)..MAX_PER_SERVICE + MAX_CHUNK).contains(&end.len()));
                if is_followed {
                    let new = Vec::from_iter(recent.chunks(ServiceId(0)).filter(|chunk| chunk.cursor >= cursor));
                    let length: usize = new.iter().map(|chunk| chunk.bytes.len()).sum();
                    prop_assert!(length == all.len() - seen || (length < all.len() - seen && new[0].follows_gap));
                    cursor = recent.mark_seen();
                    seen = all.len();
                }
            }
        }
    }

    #[test]
    fn past_the_limit_the_largest_are_trimmed_first() {
        const FLOODING_SERVICES: u32 = 200;
        let mut recent = RecentOutput::default();
        recent.add(output(0), b"last words\n", SystemTime::UNIX_EPOCH);
        for service in 1..=FLOODING_SERVICES {
            recent.add(output(service), &[b'x'; MAX_PER_SERVICE], SystemTime::UNIX_EPOCH);
        }
        let kept_length = |service| recent.end_of(output(service)).bytes.len();
        let lengths = Vec::from_iter((1..=FLOODING_SERVICES).map(kept_length));
        assert!(lengths.iter().sum::<usize>() <= MAX_MEMORY);
        // An equal share of the memory is about 20 KiB, give or take a chunk.
        assert!(lengths.iter().all(|length| (16 << 10..=24 << 10).contains(length)), "{lengths:?}");
        assert_eq!(recent.end_of(output(0)).bytes, b"last words\n");
    }
}
