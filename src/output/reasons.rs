//! The rule's decisions in words.

use crate::engine::{Decision, Exemption, Why};

pub fn reason(why: Why) -> &'static str {
    match why {
        Why::Root => "lameduck started it",
        Why::WithGroup => "the whole group is signalled at once",
        Why::InTurn => "its parent does not handle the signal",
        Why::EndlessForeground => "it never ends by itself, and its shell's trap waits for it",
        Why::InPlaceOfSu => "it is asked in the place of its parent",
        Why::Orphan => "it was left behind",
        Why::OnlyIdleClients => "only idle clients are left",
        Why::Replaced => "it has replaced the shell that was asked",
        Why::AlreadyAsked => "it has been asked",
        Why::Su => "what it runs is asked in its place",
        Why::Settling => "it is between two commands",
        Why::Held => "the signal would cut a request that is in flight",
        Why::Reader => "it reads a pipe, and may finish at the end of its input",
        Why::ParentsBusiness => "its parent sees to it",
        Why::BelowAnother => "its parent comes first",
        Why::TrapsBackground => "its shell's trap sees to it",
        Why::LeftToFinish => "it is left to finish, and its shell's trap runs after it",
        Why::NextAfterShell => "it is next, once its shell has gone",
        Why::Needed => "others may need it, and stop first",
        Why::MayHaveBeenTold => "its parent may have passed the signal on",
        Why::Exempt(Exemption::Told) => "its parent has passed the signal on",
        Why::Exempt(Exemption::StartedByTrap) => "a trap started it",
        Why::Exempt(Exemption::CronJob) => "a cron job is left to finish",
    }
}

/// The reason, and for a known program why it gets that signal.
pub fn reason_with_program(decision: Decision) -> String {
    let (reason, signal) = (reason(decision.why), decision.signal);
    match decision
        .program
        .filter(|_| decision.why != Why::OnlyIdleClients)
    {
        Some(program) => format!("{reason}; {program} stops best on {signal}"),
        None => reason.into(),
    }
}
