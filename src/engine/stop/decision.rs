//! What the stop rule decides for one process, and why.

use crate::engine::event::Time;
use crate::types::signal::Signal;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Decision {
    pub why: Why,
    /// What it gets, whenever it is asked.
    pub signal: Signal,
    /// The known program whose own signal that is.
    pub program: Option<&'static str>,
    /// When the decision will change by time alone.
    pub until: Option<Time>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Why {
    Root,
    WithGroup,
    /// Its parent does not handle the signal.
    InTurn,
    EndlessForeground,
    InPlaceOfSu,
    Orphan,
    OnlyIdleClients,
    /// The shell that was asked has turned into a server.
    Replaced,

    AlreadyAsked,
    Su,
    Settling,
    Held,
    Reader,
    ParentsBusiness,
    /// Its parent has not been asked.
    BelowAnother,
    TrapsBackground,
    LeftToFinish,
    /// Its shell will die of the signal, and it is asked as an orphan.
    NextAfterShell,
    Needed,
    MayHaveBeenTold,
    Exempt(Exemption),
}

impl Why {
    pub fn is_asking(self) -> bool {
        matches!(
            self,
            Self::Root
                | Self::WithGroup
                | Self::InTurn
                | Self::EndlessForeground
                | Self::InPlaceOfSu
                | Self::Orphan
                | Self::OnlyIdleClients
                | Self::Replaced
        )
    }
}

/// Why a process, with all that it runs, is left until the last call.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Exemption {
    StartedByTrap,
    CronJob,
    /// Its parent passed the signal on.
    Told,
}
