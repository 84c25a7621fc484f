//! The network side of health: the checks that dial a server, and the endpoint. Nothing here blocks.

pub mod endpoint;
pub mod head;
pub mod probe;

pub use endpoint::Endpoint;
pub use probe::Probe;
