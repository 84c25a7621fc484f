//! How one lameduck sends a request, such as `--status`, to another that is running.
//!
//! The running one listens on nothing. The client listens on an abstract socket, and queues a
//! SIGURG that carries the socket's number. So only someone who may signal lameduck can ask at
//! all, and no other container on the same network can take lameduck's place.
//!
//! lameduck connects and sends a byte. Each side then checks the other's credentials. The client
//! sends one request, and lameduck one reply.

pub mod channel;
pub mod client;
pub mod find;
pub mod logs;
pub mod protocol;
pub mod reply;
pub mod status;
