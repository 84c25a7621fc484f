//! supervisord's XML-RPC, over HTTP.
//!
//! lameduck only binds the sockets (`sockets.rs`) and keeps a child on them (`parent.rs`). That
//! child has no privileges, reads every request, and is a client of the control protocol.

mod auth;
mod child;
pub mod client;
mod connection;
mod http;
pub mod methods;
mod params;
mod parent;
mod routes;
mod sockets;
mod xml;

pub use parent::{RpcServer, SocketInUse};

/// The variable that tells a program where the server is.
pub const SERVER_URL: &str = "SUPERVISOR_SERVER_URL";
