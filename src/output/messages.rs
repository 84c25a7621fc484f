//! The log's words: a line for each of the lifecycle's notes, and the final outcome.

use super::reasons::{reason, reason_with_program};
use super::{cause_name, outcome_name, service_name};
use crate::config::budget::Step;
use crate::config::{Phase, Plan, Purpose, ServiceId};
use crate::engine::{Cause, Decision, Ending, Hook, Named, Names, Note, Outcome, Owner, Time, Why};
use crate::types::process::ExitStatus;
use crate::types::signal::Signal;
use crate::types::text::{Limit, Seconds};
use log::Level::{self, Debug, Error, Info, Warn};
use std::fmt::Write;
use std::time::Duration;

/// Beyond this many, holds and changes of signal are logged only with `-v`.
const MOST_SURPRISES: usize = 20;

pub struct Story<'p> {
    plan: &'p Plan,
    /// When a stop was requested or a service failed. Without one, the steps are debug detail.
    announced: Option<Time>,
    surprises: usize,
}

impl<'p> Story<'p> {
    pub fn new(plan: &'p Plan) -> Self {
        Self {
            plan,
            announced: None,
            surprises: 0,
        }
    }

    pub fn tell(&mut self, note: &Note, now: Time) {
        if matches!(note, Note::Requested(_) | Note::GaveUpOn(..)) {
            self.announced.get_or_insert(now);
        }
        self.surprises += usize::from(is_surprise(note));
        let level = self.level(note);
        if !log::log_enabled!(level) {
            return;
        }
        let words = self.words(note);
        match self.announced.map(|began| now.saturating_sub(began)) {
            Some(elapsed) => {
                let elapsed_ms = elapsed.as_millis() as u64;
                log::log!(level, elapsed_ms; "+{} {words}", Seconds(elapsed));
            }
            None => log::log!(level, "{words}"),
        }
    }

    pub fn end(&self, ending: Ending, dropped: usize, now: Time) {
        if dropped > 0 {
            log::warn!(
                "dropped {dropped} bytes of the services' output, which its reader did not take"
            );
        }
        let (level, words) = match ending.outcome {
            Outcome::Exited => (Debug, "ended after"),
            Outcome::Clean => (Info, "clean shutdown in"),
            Outcome::Failed if ending.interrupted => (Warn, "failed shutdown (interrupted) after"),
            Outcome::Failed => (Warn, "failed shutdown after"),
            Outcome::Forced => (Warn, "forced shutdown after"),
            Outcome::TimedOut => (Warn, "shutdown timed out after"),
        };
        let (cut, elapsed) = (
            self.cut_words(ending),
            now.saturating_sub(self.announced.unwrap_or_default()),
        );
        let (elapsed_ms, exit_code, requests_cut) = (
            elapsed.as_millis() as u64,
            ending.code,
            ending.cut.count as u64,
        );
        let (outcome, cause) = (outcome_name(ending.outcome), cause_name(ending.cause));
        let service = service_name(self.plan, ending).unwrap_or_default();
        log::log!(
            if cut.is_empty() { level } else { Warn },
            elapsed_ms, outcome, exit_code, requests_cut, cause, service = service.as_str();
            "{words} {}{cut}, exit code {exit_code}", Seconds(elapsed)
        );
    }

    fn cut_words(&self, ending: Ending) -> String {
        let service = &self.plan.services[ending.cut.service];
        let remedy = match ending.outcome {
            Outcome::Forced => "send only one stop request",
            Outcome::TimedOut => "raise the shutdown timeout",
            _ if service.drain.is_some() => "raise the drain's timeout or --pre-stop-delay",
            _ if service.phase == Phase::Command => "use --drain",
            _ => &format!("give {} drain = true", service.title()),
        };
        match ending.cut.count {
            0 => String::new(),
            1 => format!(", but 1 request in flight was cut ({remedy})"),
            count => format!(", but {count} requests in flight were cut ({remedy})"),
        }
    }

    fn level(&self, note: &Note) -> Level {
        let step = if self.announced.is_some() {
            Info
        } else {
            Debug
        };
        match *note {
            Note::Running | Note::Started(..) | Note::StepBegan(Step::Stop(Phase::Command), _) => {
                Debug
            }
            Note::Killed(Owner::Check(_), _) => Level::Trace,
            Note::Decided(..) if is_surprise(note) && self.surprises <= MOST_SURPRISES => step,
            Note::Decided(..) | Note::WrapperEnded(_) => Debug,
            Note::Restarting(_) | Note::ReadyAgain(_) | Note::Strays(..) => Info,
            Note::Requested(_)
            | Note::RepeatIgnored(_)
            | Note::StepBegan(..)
            | Note::Draining(..)
            | Note::Asked(..) => step,
            Note::ServiceEnded {
                id,
                status,
                as_asked,
                restart_in,
                ..
            } => match status {
                ExitStatus::Exited(0) if restart_in == Some(Duration::ZERO) => Debug,
                _ if as_asked || self.announced.is_some() => step,
                ExitStatus::Exited(_) | ExitStatus::Killed(Signal::INT | Signal::PIPE)
                    if self.plan.command() == Some(id) =>
                {
                    Debug
                }
                ExitStatus::Exited(0) if self.plan.services[id].once => Debug,
                _ => Warn,
            },
            Note::GaveUpOn(..) | Note::MissedStart(_) | Note::CannotRun(_) => Error,
            _ => Warn,
        }
    }

    fn words(&self, note: &Note) -> String {
        let title = |id: ServiceId| self.plan.services[id].title();
        match *note {
            Note::Started(owner, pid) => format!("started {} as pid {pid}", self.title_of(owner)),
            Note::CannotRun(ref words) => words.clone(),
            Note::NeverPassed(id, ref why) => match id.purpose {
                Purpose::Ready => format!("{} is not ready yet: {why}", title(id.service)),
                Purpose::Live => format!(
                    "{} has not passed its live check yet: {why}",
                    title(id.service)
                ),
            },
            Note::CheckFailed(id, ref why) => match id.purpose {
                Purpose::Ready => format!("{} is no longer ready: {why}", title(id.service)),
                Purpose::Live => format!(
                    "{} has failed its live check, and is being stopped: {why}",
                    title(id.service)
                ),
            },
            Note::ReadyAgain(id) => format!("{} is ready again", title(id)),
            Note::Running => "everything has been started".into(),
            Note::Requested(signal) => format!("stop requested by {signal}; not ready"),
            Note::Forced(signal) => format!("second stop request ({signal}); killing everything"),
            Note::RepeatIgnored(signal) => format!("second stop request ({signal}) ignored"),
            Note::GaveUpOn(id, Cause::MaxRestarts) => format!(
                "stopping everything: {} is down, and has had its max-restarts",
                title(id)
            ),
            Note::GaveUpOn(id, _) => format!("stopping everything: {} is down", title(id)),
            Note::Restarting(id) => format!("restarting {}, as ordered", title(id)),
            Note::MissedStart(id) => {
                let limit = Limit(self.plan.services[id].start_timeout);
                format!(
                    "{} was not ready within its start-timeout of {limit}",
                    title(id)
                )
            }
            Note::StepBegan(step, limit) => self.step_words(step, limit),
            Note::Decided(ref process, decision, _) => decided(process, decision),
            Note::WrapperEnded(id) => {
                format!("{} has ended; what it ran gives the result", title(id))
            }
            Note::CutOff(id, code) => format!(
                "{} is no server, so it counts as cut off; if that is a clean stop for it, use -e {code}",
                title(id)
            ),
            Note::EndedUnasked(id) => format!(
                "{} ended before its turn; systemd signals every process at once unless the unit has KillMode=mixed",
                title(id)
            ),
            Note::Draining(id, limit) => format!(
                "drain: waiting until {} has no request in flight (limit {})",
                title(id),
                Limit(Some(limit))
            ),
            Note::NothingListens(Some(id)) => format!(
                "{} listens on no socket, so there is nothing to drain",
                title(id)
            ),
            Note::NothingListens(None) => {
                "nothing listens on a --drain-port; is it the server's own port?".into()
            }
            Note::Asked(id, signal, limit) => {
                format!("sending {signal} to {} (limit {})", title(id), Limit(limit))
            }
            Note::Strays(id, ref names) => format!(
                "orphans of no known service will stop with {}{}",
                title(id),
                list(names)
            ),
            Note::LastCall(ref names) => {
                format!("last call, asking{}", list(names))
            }
            Note::Killed(owner, ref names) => format!(
                "sending SIGKILL to what is left of {}{}",
                self.title_of(owner),
                list(names)
            ),
            Note::Abandoned(ref names) => format!(
                "no longer waiting for what SIGKILL has not ended{}",
                list(names)
            ),
            Note::ServiceEnded {
                id,
                status,
                as_asked,
                restart_in,
                is_final,
            } => {
                let mut words = format!("{} {status}", title(id));
                if status == ExitStatus::Killed(Signal::KILL) && !as_asked {
                    words += ", which lameduck did not send (out of memory?)";
                }
                let service = &self.plan.services[id];
                let was_to_keep_running = service.phase != Phase::Command && !service.once;
                if restart_in == Some(Duration::ZERO) {
                    words += "; restarting it";
                } else if restart_in.is_some() {
                    let _ = write!(words, "; restarting it in {}", Limit(restart_in));
                } else if was_to_keep_running && is_final && status.code() == 0 {
                    words += "; a step needs once = true, and a server must stay in the foreground";
                }
                words
            }
            Note::LeftoverFailed(pid, status) => {
                format!("pid {pid}, left by a wrapper, {status}")
            }
            Note::OrphanReaped(pid, status) => {
                format!("reaped orphan {pid}, which {status}")
            }
            Note::HookFailed(hook, status) => {
                let too_slow = || {
                    format!(
                        "was killed at its limit of {}",
                        Limit(Some(self.plan.hook_timeout))
                    )
                };
                format!(
                    "{} failed: it {}",
                    hook.step().title(),
                    status.map_or_else(too_slow, |status| status.to_string())
                )
            }
            Note::HookCutShort => "pre-stop hook cut short, since the command has ended".into(),
            Note::DrainRanOut(Some((0, requests))) => {
                format!("drain ran out; requests still in flight: {requests}")
            }
            Note::DrainRanOut(Some((open, _))) => {
                format!("drain ran out; connections still open: {open}")
            }
            Note::DrainRanOut(None) => "drain ran out; connections cannot be counted here".into(),
        }
    }

    fn title_of(&self, owner: Owner) -> String {
        match owner {
            Owner::Service(id) => self.plan.services[id].title(),
            Owner::Hook(Hook::PreStop) => "the pre-stop hook".into(),
            Owner::Hook(Hook::PostStop) => "the post-stop hook".into(),
            Owner::Check(id) => format!("the check of {}", self.plan.services[id.service].title()),
        }
    }

    fn step_words(&self, step: Step, limit: Option<Duration>) -> String {
        let words = match step {
            Step::Drain if self.plan.drain_ports.is_empty() => {
                "drain: waiting until no request is in flight".into()
            }
            Step::Drain => {
                let ports: Vec<String> = self.plan.drain_ports.iter().map(u16::to_string).collect();
                format!(
                    "drain: waiting for connections to port {} to close",
                    ports.join(", ")
                )
            }
            Step::Stop(Phase::Command) => "stopping the command and its descendants".into(),
            Step::Stop(Phase::Numbered(_)) => format!("stopping {}", step.title()),
            Step::PreStopHook | Step::PreStopDelay | Step::PostStopHook => step.title(),
        };
        format!("{words} (limit {})", Limit(limit))
    }
}

/// A hold, or another signal than the one received.
fn is_surprise(note: &Note) -> bool {
    matches!(*note, Note::Decided(_, decision, usual)
        if decision.why == Why::Held || (decision.why.is_asking() && decision.signal != usual))
}

fn decided(process: &Named, decision: Decision) -> String {
    let (process, signal) = (named(process), decision.signal);
    match decision.why {
        Why::Held => format!("holding {signal} for {process} until no request is in flight"),
        why if why.is_asking() => format!(
            "asking {process} with {signal}: {}",
            reason_with_program(decision)
        ),
        why => format!("not asking {process} now: {}", reason(why)),
    }
}

fn named(process: &Named) -> String {
    let name = process.name.replace("\\", "\\\\").replace("\"", "\\\"");
    format!("{} \"{name}\"", process.pid)
}

fn list(names: &Names) -> String {
    let mut text = String::new();
    for process in &names.first {
        let joint = if text.is_empty() { ':' } else { ',' };
        let _ = write!(text, "{joint} {} ({})", named(process), process.state);
    }
    if names.count > names.first.len() {
        let _ = write!(text, " and {} more", names.count - names.first.len());
    }
    text
}
