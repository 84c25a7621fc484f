//! Kept-alive HTTP on loopback, for the benchmarks: a node server, and clients for it.

pub mod client;
pub mod load;

use crate::support::Scratch;

/// A folder in which `node server.js PORT` runs.
pub fn server_folder() -> Scratch {
    let folder = Scratch::new();
    folder.write("server.js", include_str!("server.js"));
    folder
}
