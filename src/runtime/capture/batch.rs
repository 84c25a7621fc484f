//! Formatted lines on their way out, and how much of the services' own text each stands for.

use crate::sys::streams::MAX_LINE;

#[derive(Default)]
pub struct Batch {
    bytes: Vec<u8>,
    /// For each line, where it ends and how many bytes the service wrote for it.
    lines: Vec<(u32, u32)>,
    written: usize,
}

impl Batch {
    pub fn len(&self) -> usize {
        self.bytes.len()
    }

    pub fn is_empty(&self) -> bool {
        self.bytes.is_empty()
    }

    #[inline(always)]
    pub fn push_line(&mut self, pieces: &[&[u8]], raw_length: usize) {
        for piece in pieces {
            self.bytes.extend_from_slice(piece);
        }
        self.lines.push((self.bytes.len() as u32, raw_length as u32));
    }

    fn first_ending_after(&self, offset: usize) -> usize {
        self.lines.partition_point(|it| it.0 as usize <= offset)
    }

    /// A write has stopped inside a line.
    pub fn is_mid_line(&self) -> bool {
        let before = self.first_ending_after(self.written).checked_sub(1);
        before.map_or(0, |it| self.lines[it].0 as usize) != self.written
    }

    /// The rest of a line that has been begun, or else as many whole lines as fit in `most` bytes.
    pub fn next_piece(&self, most: usize) -> &[u8] {
        let first = self.first_ending_after(self.written);
        let last = if self.is_mid_line() {
            first
        } else {
            self.first_ending_after(self.written + most.max(MAX_LINE)).saturating_sub(1).max(first)
        };
        self.lines.get(last).map_or(&[], |it| &self.bytes[self.written..it.0 as usize])
    }

    pub fn on_written(&mut self, length: usize) {
        self.written += length;
        if self.written == self.bytes.len() {
            self.clear();
        }
    }

    /// How many of the services' bytes are still to be written.
    pub fn raw_length(&self) -> usize {
        self.lines[self.first_ending_after(self.written)..].iter().map(|it| it.1 as usize).sum()
    }

    pub fn clear(&mut self) {
        self.bytes.clear();
        self.lines.clear();
        self.written = 0;
    }
}
