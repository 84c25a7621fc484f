//! The way to the server: the control protocol or HTTP. The actions make the same calls on both.

use crate::compat::supervisord::api::logs::Follower;
use crate::compat::supervisord::api::{Code, Fault, Server};
use crate::compat::supervisord::rpc::client::{self, Client, Response};
use crate::compat::supervisord::rpc::methods;
use crate::sys::reason;
use serde::de::DeserializeOwned;
use serde_json::Value;

pub const NEEDS_PASSWORD: &str = "Server requires authentication";

pub enum Link {
    /// By the control protocol, which needs no socket but is only for root and the server's user.
    Control(Server),
    Http(Client),
}

/// A log that is being followed.
pub enum Tail<'a> {
    Control(&'a Server, Follower),
    Http(Response),
}

impl Link {
    pub fn call<T: DeserializeOwned>(&self, method: &str, params: &[Value]) -> Result<T, Fault> {
        let result = match self {
            Self::Control(server) => methods::call_at_any_time(server, method, params)?.into(),
            Self::Http(client) => client.call(method, params)??,
        };
        serde_json::from_value(result).map_err(|_| client::Error::Malformed.into())
    }

    /// Calls a method whose result says nothing.
    pub fn order(&self, method: &str, params: &[Value]) -> Result<(), Fault> {
        self.call::<Value>(method, params).map(drop)
    }

    /// `path` is the tail's HTTP path, such as `/mainlogtail`.
    pub fn follow(&self, path: &str) -> Result<Tail<'_>, Fault> {
        match self {
            Self::Control(server) => Ok(Tail::Control(server, client::follower(server, path)?)),
            Self::Http(client) => Ok(Tail::Http(client.get(path)?)),
        }
    }
}

impl Tail<'_> {
    /// Never waits. The text is empty if nothing has come.
    pub fn read(&mut self) -> Result<String, Fault> {
        match self {
            Self::Control(server, follower) => follower.read(server),
            Self::Http(response) => Ok(response.read_chunk()?),
        }
    }
}

impl From<client::Error> for Fault {
    fn from(error: client::Error) -> Self {
        match error {
            client::Error::Io(error) => Code::Failed.with(reason(error)),
            client::Error::Unauthorized => Code::Failed.with(NEEDS_PASSWORD),
            client::Error::Refused(404) => Code::NoFile.into(),
            client::Error::Refused(code) => {
                Code::Failed.with(format!("the server answers with HTTP's code {code}"))
            }
            client::Error::Malformed => {
                Code::Failed.with("the server's answer is not supervisord's")
            }
        }
    }
}
