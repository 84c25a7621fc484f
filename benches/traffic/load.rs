//! Independent clients that together keep up a rate, for ten minutes at most.

use super::client::Client;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::SeqCst};
use std::thread;
use std::time::{Duration, Instant};

const LONGEST: Duration = Duration::from_secs(600);

pub struct Load {
    pub port: u16,
    pub connections: u32,
    pub per_second: u32,
    /// How long the server takes over each request.
    pub millis: u64,
}

/// Stops the clients after a panic too.
struct SetOnDrop<'a>(&'a AtomicBool);

impl Drop for SetOnDrop<'_> {
    fn drop(&mut self) {
        self.0.store(true, SeqCst);
    }
}

impl Load {
    /// Runs while `work` does. Returns its result, and how many requests were sent and lost.
    pub fn during<T>(&self, work: impl FnOnce() -> T) -> (T, u32, u32) {
        let (stop, sent, lost) = (AtomicBool::new(false), AtomicU32::new(0), AtomicU32::new(0));
        let (began, period) =
            (Instant::now(), Duration::from_secs(self.connections.into()) / self.per_second);
        let client = |index: u32| {
            let (mut client, mut took) = (Client::new(self.port), Duration::ZERO);
            for turn in 0.. {
                // Pauses vary. In step, clients would leave either no idle instant or a regular one.
                thread::sleep(period.saturating_sub(took).mul_f64(2.0 * fraction((index, turn))));
                if stop.load(SeqCst) || began.elapsed() > LONGEST {
                    break;
                }
                let asked = Instant::now();
                client.send(self.millis);
                sent.fetch_add(1, SeqCst);
                lost.fetch_add((!client.is_answered()).into(), SeqCst);
                took = asked.elapsed();
            }
        };
        let result = thread::scope(|scope| {
            let _stop = SetOnDrop(&stop);
            for index in 0..self.connections {
                scope.spawn(move || client(index));
            }
            work()
        });
        (result, sent.into_inner(), lost.into_inner())
    }
}

/// Spread evenly between 0 and 1, and the same in every run.
fn fraction(seed: (u32, u32)) -> f64 {
    let mut hasher = DefaultHasher::new();
    seed.hash(&mut hasher);
    hasher.finish() as f64 / u64::MAX as f64
}
