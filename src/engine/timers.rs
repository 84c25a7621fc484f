//! At most one timer for each key, with the first to expire always at hand.

use crate::types::Time;
use std::collections::{BTreeMap, BTreeSet};

/// Timers sort by their time first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Timer<K> {
    pub at: Time,
    pub key: K,
}

#[derive(Debug)]
pub struct Timers<K> {
    by_time: BTreeSet<Timer<K>>,
    by_key: BTreeMap<K, Time>,
}

impl<K> Default for Timers<K> {
    fn default() -> Self {
        Self { by_time: BTreeSet::new(), by_key: BTreeMap::new() }
    }
}

impl<K: Copy + Ord> Timers<K> {
    pub fn set(&mut self, key: K, at: Option<Time>) {
        if let Some(old) = self.by_key.remove(&key) {
            self.by_time.remove(&Timer { at: old, key });
        }
        if let Some(at) = at {
            self.by_key.insert(key, at);
            self.by_time.insert(Timer { at, key });
        }
    }

    pub fn get(&self, key: K) -> Option<Time> {
        self.by_key.get(&key).copied()
    }

    /// The earliest first.
    pub fn iter(&self) -> impl Iterator<Item = Timer<K>> {
        self.by_time.iter().copied()
    }

    pub fn next(&self) -> Option<Time> {
        self.by_time.first().map(|timer| timer.at)
    }

    /// The key of the earliest timer, if that is due. The timer stays set.
    pub fn first_due(&self, now: Time) -> Option<K> {
        self.by_time.first().filter(|timer| timer.at <= now).map(|timer| timer.key)
    }
}
