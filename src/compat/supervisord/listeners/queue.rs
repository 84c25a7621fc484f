//! The events that wait for one pool of listeners, and the count of those that were dropped.

use super::events::Event;
use std::collections::VecDeque;

const MAX_BYTES: usize = 16 << 20;
/// The most output that supervisord puts in one event.
const MAX_OUTPUT_PER_EVENT: usize = 128 << 10;

#[derive(Default)]
pub struct EventQueue {
    events: VecDeque<Event>,
    bytes: usize,
    pub max_events: usize,
    next_serial: u64,
    /// How many events were dropped since the log last said so.
    pub dropped_events: usize,
    /// The bytes of the services' output in all the events that were ever dropped.
    pub dropped_output: usize,
}

impl EventQueue {
    pub fn is_empty(&self) -> bool {
        self.events.is_empty()
    }

    /// Past `max_events` or `MAX_BYTES`, the oldest events are dropped.
    pub fn push(&mut self, event: &Event) {
        let is_full = self.events.len() >= self.max_events;
        let is_joined = is_full && self.join_to_earlier(event);
        if !is_joined {
            self.bytes += event.payload.len();
            self.events.push_back(Event { pool_serial: self.next_serial, ..event.clone() });
            self.next_serial += 1;
        }
        while self.events.len() > self.max_events || self.bytes > MAX_BYTES {
            self.drop_oldest();
        }
    }

    /// lameduck reads in smaller pieces than supervisord, so more output must not mean more loss.
    /// Returns whether `event` has become a part of the last one from the same stream.
    fn join_to_earlier(&mut self, event: &Event) -> bool {
        const MAX_LOOKED_AT: usize = 64;
        let output = event.output();
        if output.is_empty() {
            return false;
        }
        let mut latest = self.events.iter_mut().rev().take(MAX_LOOKED_AT);
        match latest.find(|earlier| earlier.header() == event.header()) {
            Some(earlier) if earlier.output_length + output.len() <= MAX_OUTPUT_PER_EVENT => {
                earlier.payload += output;
                earlier.output_length += output.len();
                self.bytes += output.len();
                true
            }
            _ => false,
        }
    }

    pub fn pop(&mut self) -> Option<Event> {
        let event = self.events.pop_front()?;
        self.bytes -= event.payload.len();
        Some(event)
    }

    /// Takes back an event that a listener has not accepted.
    pub fn put_back(&mut self, event: Event) {
        self.bytes += event.payload.len();
        self.events.push_front(event);
    }

    fn drop_oldest(&mut self) {
        if let Some(event) = self.pop() {
            self.dropped_events += 1;
            self.dropped_output += event.output_length;
        }
    }

    /// Empties the queue. Only events with output count as dropped, since a listener never hears of
    /// its own end.
    pub fn clear(&mut self) {
        while let Some(event) = self.pop() {
            if event.output_length > 0 {
                self.dropped_events += 1;
            }
            self.dropped_output += event.output_length;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    proptest! {
        #![proptest_config(crate::seeded(200))]

        /// A step is a stream and a length to push, or with a length of 0 a pop.
        #[test]
        fn all_output_is_delivered_in_order_or_counted(
            max_events in 1..12usize,
            steps in proptest::collection::vec((0..3usize, prop_oneof![0..3usize, 0..60_000usize]), 0..90)
        ) {
            let mut queue = EventQueue { max_events, ..EventQueue::default() };
            let mut pushed = [String::new(), String::new(), String::new()];
            let mut popped = pushed.clone();
            let mut pop = |queue: &mut EventQueue| {
                let event = queue.pop()?;
                popped[event.header().parse::<usize>().unwrap()] += event.output();
                Some(())
            };
            for (number, (stream, length)) in steps.into_iter().enumerate() {
                if length == 0 {
                    pop(&mut queue);
                    continue;
                }
                // Each step has a higher letter, so output that is in order is sorted.
                let output = char::from(b' ' + number as u8).to_string().repeat(length);
                pushed[stream] += &output;
                // The header is the stream's number, which `pop` reads back.
                let payload = format!("{stream}{output}");
                let dropped_before = queue.dropped_events;
                let was_full = queue.events.len() == max_events;
                queue.push(&Event { name: String::new(), payload, output_length: length, serial: 0, pool_serial: 0 });
                prop_assert!(queue.events.len() <= max_events);
                prop_assert!(was_full || queue.dropped_events == dropped_before);
            }
            while pop(&mut queue).is_some() {}
            prop_assert!(popped.iter().all(|text| text.as_bytes().is_sorted()));
            prop_assert_eq!(popped.concat().len() + queue.dropped_output, pushed.concat().len());
            prop_assert_eq!(queue.bytes, 0);
        }
    }
}
