//! Formatted lines on their way out, and how much of the services' own text each stands for.

use crate::sys::streams::MAX_LINE;

#[derive(Default)]
pub struct Batch {
    /// Only the first `length` bytes count.
    bytes: Vec<u8>,
    length: usize,
    lines: Vec<Line>,
    written: usize,
}

/// Bytes that no other writer may split. In plain output, that can be several lines.
struct Line {
    end: u32,
    /// How many bytes the service wrote for it.
    raw_length: u32,
}

impl Batch {
    pub fn len(&self) -> usize {
        self.length
    }

    pub fn is_empty(&self) -> bool {
        self.length == 0
    }

    #[inline(always)]
    pub fn push(&mut self, piece: &[u8]) -> &mut Self {
        let end = self.length + piece.len();
        if end > self.bytes.len() {
            self.bytes.resize(end + MAX_LINE, 0);
        }
        copy(piece, &mut self.bytes[self.length..end]);
        self.length = end;
        self
    }

    #[inline(always)]
    pub fn end_line(&mut self, raw_length: usize) {
        self.lines.push(Line { end: self.length as u32, raw_length: raw_length as u32 });
    }

    fn first_ending_after(&self, offset: usize) -> usize {
        self.lines.partition_point(|line| line.end as usize <= offset)
    }

    /// Whether the last write stopped inside a line.
    pub fn is_mid_line(&self) -> bool {
        let line_start = match self.first_ending_after(self.written) {
            0 => 0,
            current => self.lines[current - 1].end as usize,
        };
        line_start != self.written
    }

    /// The rest of a line that has been begun, or else as many whole lines as fit in `most` bytes.
    pub fn next_piece(&self, most: usize) -> &[u8] {
        let first = self.first_ending_after(self.written);
        let last = if self.is_mid_line() {
            first
        } else {
            let first_too_far = self.first_ending_after(self.written + most.max(MAX_LINE));
            first_too_far.saturating_sub(1).max(first)
        };
        match self.lines.get(last) {
            Some(line) => &self.bytes[self.written..line.end as usize],
            None => &[],
        }
    }

    pub fn on_written(&mut self, length: usize) {
        self.written += length;
        if self.written == self.length {
            self.clear();
        }
    }

    /// How many of the services' bytes are still to be written.
    pub fn raw_length(&self) -> usize {
        let unwritten = &self.lines[self.first_ending_after(self.written)..];
        // Plain output is the service's own bytes, so a part of it that is written counts.
        unwritten
            .iter()
            .map(|line| line.raw_length.min(line.end - self.written as u32) as usize)
            .sum()
    }

    pub fn clear(&mut self) {
        self.lines.clear();
        self.length = 0;
        self.written = 0;
    }
}

/// Does what `copy_from_slice` does, but copies a short piece without a call to `memcpy`.
///
/// musl's `memcpy` is slow to start, and a prefixed line needs two copies. A copy whose size is a
/// constant compiles to a few moves. With lines of 80 bytes, 60% more get through in a second.
#[inline(always)]
fn copy(from: &[u8], to: &mut [u8]) {
    /// Copies the first `N` bytes and the last `N`, which covers a piece of `N` to `2 * N` bytes.
    #[inline(always)]
    fn both_ends<const N: usize>(from: &[u8], to: &mut [u8]) {
        if let (Some(from), Some(to)) = (from.first_chunk::<N>(), to.first_chunk_mut()) {
            *to = *from;
        }
        if let (Some(from), Some(to)) = (from.last_chunk::<N>(), to.last_chunk_mut()) {
            *to = *from;
        }
    }
    match from.len() {
        4..8 => both_ends::<4>(from, to),
        8..16 => both_ends::<8>(from, to),
        16..32 => both_ends::<16>(from, to),
        32..64 => both_ends::<32>(from, to),
        64..=128 => both_ends::<64>(from, to),
        _ => to.copy_from_slice(from),
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_piece_of_any_length_is_copied_whole() {
        for length in 0..=200 {
            let from = Vec::from_iter(1..=length);
            let mut to = vec![0; length.into()];
            super::copy(&from, &mut to);
            assert_eq!(from, to);
        }
    }
}
