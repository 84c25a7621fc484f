//! Signals as plain values. nix's `Signal` cannot hold the real-time ones.

use std::fmt;

/// SIGRTMIN as glibc defines it. musl uses 35, but a name must mean one number in every build.
const RTMIN: i32 = 34;
const RTMAX: i32 = 64;

/// Names that signal-hook lacks.
const EXTRA_NAMES: [(i32, &str); 5] = [
    (libc::SIGSTKFLT, "SIGSTKFLT"),
    (libc::SIGPWR, "SIGPWR"),
    (libc::SIGIO, "SIGPOLL"),
    (libc::SIGABRT, "SIGIOT"),
    (libc::SIGCHLD, "SIGCLD"),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(try_from = "i32", into = "i32")]
pub struct Signal(u8);

impl From<Signal> for i32 {
    fn from(signal: Signal) -> Self {
        signal.number()
    }
}

impl TryFrom<i32> for Signal {
    type Error = &'static str;

    fn try_from(number: i32) -> Result<Self, Self::Error> {
        Self::new(number).ok_or("not a signal")
    }
}

impl Signal {
    pub const HUP: Self = Self(libc::SIGHUP as u8);
    pub const INT: Self = Self(libc::SIGINT as u8);
    pub const QUIT: Self = Self(libc::SIGQUIT as u8);
    pub const KILL: Self = Self(libc::SIGKILL as u8);
    pub const USR1: Self = Self(libc::SIGUSR1 as u8);
    pub const USR2: Self = Self(libc::SIGUSR2 as u8);
    pub const PIPE: Self = Self(libc::SIGPIPE as u8);
    pub const ALRM: Self = Self(libc::SIGALRM as u8);
    pub const TERM: Self = Self(libc::SIGTERM as u8);
    pub const CHLD: Self = Self(libc::SIGCHLD as u8);
    pub const CONT: Self = Self(libc::SIGCONT as u8);
    pub const STOP: Self = Self(libc::SIGSTOP as u8);
    pub const TSTP: Self = Self(libc::SIGTSTP as u8);
    pub const TTIN: Self = Self(libc::SIGTTIN as u8);
    pub const TTOU: Self = Self(libc::SIGTTOU as u8);
    pub const XFSZ: Self = Self(libc::SIGXFSZ as u8);
    pub const WINCH: Self = Self(libc::SIGWINCH as u8);

    pub fn new(number: i32) -> Option<Self> {
        if (1..=RTMAX).contains(&number) { Some(Self(number as u8)) } else { None }
    }

    pub fn all() -> impl Iterator<Item = Self> {
        (1..=RTMAX as u8).map(Self)
    }

    /// Looks up an upper-case name without its `SIG`: `TERM`, `RTMIN+3`.
    pub fn named(name: &str) -> Option<Self> {
        if let Some(suffix) = name.strip_prefix("RTMIN") {
            return Self::new(RTMIN + real_time_offset(suffix, '+')?);
        }
        if let Some(suffix) = name.strip_prefix("RTMAX") {
            let number = RTMAX - real_time_offset(suffix, '-')?;
            return if number >= RTMIN { Self::new(number) } else { None };
        }
        Self::all()
            .find(|signal| signal.names().any(|known| known.strip_prefix("SIG") == Some(name)))
    }

    /// The usual name comes first.
    fn names(self) -> impl Iterator<Item = &'static str> {
        let usual = signal_hook::low_level::signal_name(self.number());
        let extra = EXTRA_NAMES
            .iter()
            .filter(move |&&(number, _)| number == self.number())
            .map(|&(_, name)| name);
        usual.into_iter().chain(extra)
    }

    pub fn number(self) -> i32 {
        self.0.into()
    }

    /// The code that a shell reports for a process that died of this signal.
    pub fn exit_code(self) -> u8 {
        128 + self.0
    }

    pub fn ignored_by_default(self) -> bool {
        use libc::{SIGCHLD, SIGCONT, SIGURG, SIGWINCH};
        matches!(self.number(), SIGCHLD | SIGCONT | SIGURG | SIGWINCH)
    }

    pub fn suspends_by_default(self) -> bool {
        matches!(self, Self::STOP | Self::TSTP | Self::TTIN | Self::TTOU)
    }

    pub fn dumps_core_by_default(self) -> bool {
        use libc::{SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGQUIT, SIGSEGV};
        use libc::{SIGSYS, SIGTRAP, SIGXCPU, SIGXFSZ};
        [SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGQUIT, SIGSEGV, SIGSYS, SIGTRAP, SIGXCPU, SIGXFSZ]
            .contains(&self.number())
    }
}

/// Parses what follows `RTMIN` or `RTMAX`: nothing, or `sign` and a number.
fn real_time_offset(suffix: &str, sign: char) -> Option<i32> {
    if suffix.is_empty() {
        return Some(0);
    }
    let offset: u8 = suffix.strip_prefix(sign)?.parse().ok()?;
    Some(offset.into())
}

impl fmt::Display for Signal {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.names().next(), self.number()) {
            (Some(name), _) => out.write_str(name),
            (None, RTMIN) => out.write_str("SIGRTMIN"),
            (None, number @ RTMIN..) => write!(out, "SIGRTMIN+{}", number - RTMIN),
            (None, number) => write!(out, "signal {number}"),
        }
    }
}

/// A set of signals in the kernel's layout: bit 0 is signal 1.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct SignalSet(pub u64);

impl SignalSet {
    pub const EMPTY: Self = Self(0);
    pub const FULL: Self = Self(u64::MAX);

    fn bit(signal: Signal) -> u64 {
        1 << (signal.number() - 1)
    }

    #[must_use]
    pub fn with(self, signal: Signal) -> Self {
        Self(self.0 | Self::bit(signal))
    }

    #[must_use]
    pub fn without(self, signal: Signal) -> Self {
        Self(self.0 & !Self::bit(signal))
    }

    pub fn contains(self, signal: Signal) -> bool {
        self.0 & Self::bit(signal) != 0
    }

    pub fn iter(self) -> impl Iterator<Item = Signal> {
        Signal::all().filter(move |&signal| self.contains(signal))
    }
}
