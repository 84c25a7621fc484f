//! Requests and replies, and their form on the socket.

use crate::types::Signal;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ControlRequest {
    Status { as_json: bool },
    Restart(String),
    Signal(String, Signal),
}

impl ControlRequest {
    pub fn encode(&self) -> String {
        match self {
            Self::Status { as_json } => format!("status {as_json}"),
            Self::Restart(name) => format!("restart {name}"),
            Self::Signal(name, signal) => format!("{} {name}", signal.number()),
        }
    }

    pub fn decode(line: &str) -> Option<Self> {
        Some(match line.split_once(' ')? {
            ("status", as_json) => Self::Status { as_json: as_json == "true" },
            ("restart", name) => Self::Restart(name.into()),
            (number, name) => Self::Signal(name.into(), Signal::new(number.parse().ok()?)?),
        })
    }
}

/// What the client prints, or its error.
pub type ReplyText = Result<String, String>;

pub fn encode_reply(reply: &ReplyText) -> Vec<u8> {
    let (Ok(text) | Err(text)) = reply;
    format!("{}{text}\0", u8::from(reply.is_err())).into_bytes()
}

/// `None` while the reply is incomplete.
pub fn decode_reply(bytes: &[u8]) -> Option<ReplyText> {
    let (code, text) = bytes.strip_suffix(b"\0")?.split_first()?;
    let text = String::from_utf8_lossy(text).into();
    Some(if *code == b'0' { Ok(text) } else { Err(text) })
}
