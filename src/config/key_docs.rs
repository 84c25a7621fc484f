//! How a key is described to people and to editors.

use crate::sys::streams::Stream;

pub struct KeyDoc {
    pub name: &'static str,
    /// A good value, in TOML.
    pub example: &'static str,
    pub topic: Topic,
    pub shape: Shape,
    /// The default, in Markdown, with nothing but code and links from docs/services.md.
    pub default: &'static str,
    /// What the key does, in Markdown too.
    pub meaning: &'static str,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Topic {
    Program,
    Start,
    Failures,
    Stop,
    /// The behaviours of another supervisor, one key for each.
    Policies,
}

/// The values that a key takes.
pub enum Shape {
    Switch,
    Text,
    Word(&'static [&'static str]),
    Integer,
    Count {
        least: u32,
    },
    ExitCode,
    Mode,
    Duration,
    DurationOrNone,
    Signal,
    User,
    Socket,
    Command,
    Check,
    /// Where this stream goes.
    Outlet(Stream),
    Variables,
    /// One such value, or an array of them.
    List(&'static Shape),
}
