//! Sending the signals, holding them back, and escalating to SIGKILL.

mod cut;
pub mod escalation;
pub mod hold;
mod no_proc;
mod sent;
mod signaller;
