//! Requests and replies, and their form on the socket: JSON, and then a NUL.

use crate::sys::streams::Stream;
use crate::types::Signal;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ControlRequest {
    pub order: Order,
    pub as_json: bool,
}

/// The strings are the names of services.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Order {
    /// With no name, of all.
    Status(Vec<String>),
    Start(Vec<String>),
    Stop(Vec<String>),
    Restart(Vec<String>),
    Signal(Vec<(String, Signal)>),
    Reload,
    // These are supervisorctl's.
    /// The reply is a [`super::programs::Listing`] in JSON.
    Programs,
    /// The reply is a [`super::programs::Tail`] in JSON.
    Tail(String, Stream),
    /// Stops them all, and only then starts them.
    StopAndStart(Vec<String>),
    SignalMain(Vec<String>, Signal),
    /// Changes nothing. The reply has, in JSON, each group that differs in the files.
    Reread,
    /// Stops these groups, or with `None` all, and starts them as the files now have them.
    Replace(Option<Vec<String>>),
    /// Drops this group until the next reload.
    Remove(String),
}

impl Order {
    pub fn reads_files(&self) -> bool {
        matches!(self, Self::Reload | Self::Reread | Self::Replace(_) | Self::Remove(_))
    }
}

impl From<Order> for ControlRequest {
    fn from(order: Order) -> Self {
        Self { order, as_json: false }
    }
}

/// What the client prints. It fails if there is any error.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ReplyText {
    pub output: String,
    pub warnings: Vec<String>,
    pub errors: Vec<String>,
}

impl ReplyText {
    pub fn error(why: impl Into<String>) -> Self {
        Self { errors: vec![why.into()], ..Self::default() }
    }
}

/// `None` means that lameduck has no room for the request yet, and has done nothing.
pub type Response = Option<ReplyText>;

pub fn encode(message: &impl Serialize) -> Vec<u8> {
    let mut bytes = serde_json::to_vec(message).unwrap_or_default();
    bytes.push(0);
    bytes
}

/// `None` while the message is incomplete.
pub fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Option<serde_json::Result<T>> {
    bytes.strip_suffix(b"\0").map(serde_json::from_slice)
}
