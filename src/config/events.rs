//! The events that an event listener can subscribe to, by supervisord's names.

use super::values::{self, Parsed};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

pub const DEFAULT_BUFFER: u32 = 10;
pub const MAX_BUFFER: u32 = 100_000;

/// Each name also stands for the longer ones that start with it.
pub const NAMES: [&str; 27] = [
    "EVENT",
    "PROCESS_STATE",
    "PROCESS_STATE_STOPPED",
    "PROCESS_STATE_EXITED",
    "PROCESS_STATE_STARTING",
    "PROCESS_STATE_STOPPING",
    "PROCESS_STATE_BACKOFF",
    "PROCESS_STATE_FATAL",
    "PROCESS_STATE_RUNNING",
    "PROCESS_STATE_UNKNOWN",
    "PROCESS_LOG",
    "PROCESS_LOG_STDOUT",
    "PROCESS_LOG_STDERR",
    "SUPERVISOR_STATE_CHANGE",
    "SUPERVISOR_STATE_CHANGE_RUNNING",
    "SUPERVISOR_STATE_CHANGE_STOPPING",
    "TICK",
    "TICK_5",
    "TICK_60",
    "TICK_3600",
    "PROCESS_GROUP",
    "PROCESS_GROUP_ADDED",
    "PROCESS_GROUP_REMOVED",
    "PROCESS_COMMUNICATION",
    "PROCESS_COMMUNICATION_STDOUT",
    "PROCESS_COMMUNICATION_STDERR",
    "REMOTE_COMMUNICATION",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct EventType(pub &'static str);

impl Serialize for EventType {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.name().serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for EventType {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::parse(String::deserialize(deserializer)?.as_bytes()).map_err(de::Error::custom)
    }
}

impl EventType {
    pub fn parse(typed: &[u8]) -> Parsed<Self> {
        let typed = values::trim(typed);
        let name = NAMES.into_iter().find(|name| name.as_bytes().eq_ignore_ascii_case(typed));
        name.map(Self).ok_or("not an event such as PROCESS_STATE, PROCESS_LOG or TICK_60")
    }

    pub fn name(self) -> &'static str {
        let Self(name) = self;
        name
    }

    pub fn covers(self, event: &str) -> bool {
        if self.name() == "EVENT" {
            return true;
        }
        event.strip_prefix(self.name()).is_some_and(|rest| rest.is_empty() || rest.starts_with('_'))
    }

    pub fn is_ever_sent(self) -> bool {
        !self.name().starts_with("PROCESS_COMMUNICATION")
    }
}
