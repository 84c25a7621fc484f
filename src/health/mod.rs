//! The network side of health: the checks that dial a server, and the endpoint. Nothing here blocks.

mod dial;
mod endpoint;
mod head;

pub use dial::Dial;
pub use endpoint::Endpoint;
