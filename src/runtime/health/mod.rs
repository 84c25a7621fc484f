//! The network side of health: the checks that connect to a server, and the endpoint. None blocks.

mod endpoint;
mod head;
mod probe;
mod probes;
mod responder;

pub use endpoint::Endpoint;
pub use probe::Probe;
pub use probes::Probes;
pub use responder::Responder;
