//! A server's requests in flight: spotting them, waiting for them, and counting the lost.

pub mod drain;
pub mod dropped;
pub mod in_flight;
mod streams;
pub mod watch;

/// What the stops of all units share.
#[derive(Debug, Default)]
pub struct Traffic {
    pub watch: watch::ConnectionWatch,
    pub dropped: dropped::DroppedRequests,
}
