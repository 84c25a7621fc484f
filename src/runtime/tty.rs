//! Reads the terminal's state, and hands it over.

use crate::engine::Tty;
use crate::sys;
use crate::sys::signals;
use crate::sys::terminal::Terminal;
use crate::types::{Pgid, Pid, Signal};

/// Whether a terminal can be the source of `signal`.
pub fn may_send(signal: Signal) -> bool {
    signal.suspends_by_default() || matches!(signal, Signal::INT | Signal::CONT | Signal::WINCH)
}

pub fn state(command: Option<Pid>) -> Option<Tty> {
    let terminal = Terminal::find()?;
    let foreground = terminal.foreground()?;
    Some(Tty {
        is_ours: terminal.is_ours(),
        is_sized: terminal.is_sized(),
        foreground,
        // Groups 0 and 1 cannot be asked about.
        foreground_is_empty: foreground > Pgid(1) && !signals::group_has_members(foreground),
        command_group: command.and_then(sys::group_of),
    })
}

/// With no group, the terminal goes to lameduck's own group.
pub fn give_to(group: Option<Pgid>) {
    if let Some(terminal) = Terminal::find() {
        terminal.give_to(group.unwrap_or_else(sys::own_group));
    }
}
