//! The log's words: a line for each of the lifecycle's notes, and the final outcome.

use super::reasons::{reason, reason_with_program};
use super::{cause_name, outcome_name, service_name};
use crate::config::budget::Stage;
use crate::config::{CheckKind, Config, Phase, ServiceId};
use crate::engine::{
    Cause, Decision, Hook, LogEvent, Outcome, ProcessInfo, ProcessList, RunResult, Time, Unit, Why,
};
use crate::types::process::ExitStatus;
use crate::types::signal::Signal;
use crate::types::text::{Limit, Seconds};
use log::Level::{self, Debug, Error, Info, Warn};
use std::fmt::Write;
use std::time::Duration;

/// Beyond this many, holds and changes of signal are logged only with `-v`.
const MOST_SURPRISES: usize = 20;

pub struct Messages<'p> {
    config: &'p Config,
    /// When a stop was requested or a service failed. Without one, the steps are debug detail.
    announced: Option<Time>,
    surprises: usize,
}

impl<'p> Messages<'p> {
    pub fn new(config: &'p Config) -> Self {
        Self {
            config,
            announced: None,
            surprises: 0,
        }
    }

    pub fn tell(&mut self, note: &LogEvent, now: Time) {
        if matches!(note, LogEvent::Requested(_) | LogEvent::GaveUpOn(..)) {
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

    pub fn end(&self, ending: RunResult, dropped: usize, now: Time) {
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
        let service = service_name(self.config, ending).unwrap_or_default();
        log::log!(
            if cut.is_empty() { level } else { Warn },
            elapsed_ms, outcome, exit_code, requests_cut, cause, service = service.as_str();
            "{words} {}{cut}, exit code {exit_code}", Seconds(elapsed)
        );
    }

    fn cut_words(&self, ending: RunResult) -> String {
        let service = &self.config.services[ending.cut.service];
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

    fn level(&self, note: &LogEvent) -> Level {
        let stage = if self.announced.is_some() {
            Info
        } else {
            Debug
        };
        match *note {
            LogEvent::Running
            | LogEvent::Started(..)
            | LogEvent::StageBegan(Stage::Stop(Phase::Command), _) => Debug,
            LogEvent::Killed(Unit::Check(_), _) => Level::Trace,
            LogEvent::Decided(..) if is_surprise(note) && self.surprises <= MOST_SURPRISES => stage,
            LogEvent::Decided(..) | LogEvent::WrapperEnded(_) => Debug,
            LogEvent::Restarting(_) | LogEvent::ReadyAgain(_) | LogEvent::Strays(..) => Info,
            LogEvent::Requested(_)
            | LogEvent::RepeatIgnored(_)
            | LogEvent::StageBegan(..)
            | LogEvent::Draining(..)
            | LogEvent::Asked(..) => stage,
            LogEvent::ServiceEnded {
                id,
                status,
                as_asked,
                restart_in,
                ..
            } => match status {
                ExitStatus::Exited(0) if restart_in == Some(Duration::ZERO) => Debug,
                _ if as_asked || self.announced.is_some() => stage,
                ExitStatus::Exited(_) | ExitStatus::Killed(Signal::INT | Signal::PIPE)
                    if self.config.command() == Some(id) =>
                {
                    Debug
                }
                ExitStatus::Exited(0) if self.config.services[id].is_step() => Debug,
                _ => Warn,
            },
            LogEvent::GaveUpOn(..) | LogEvent::MissedStart(_) | LogEvent::CannotRun(_) => Error,
            _ => Warn,
        }
    }

    fn words(&self, note: &LogEvent) -> String {
        let title = |id: ServiceId| self.config.services[id].title();
        match *note {
            LogEvent::Started(unit, pid) => format!("started {} as pid {pid}", self.title_of(unit)),
            LogEvent::CannotRun(ref words) => words.clone(),
            LogEvent::NeverPassed(id, ref why) => match id.kind {
                CheckKind::Ready => format!("{} is not ready yet: {why}", title(id.service)),
                CheckKind::Live => format!(
                    "{} has not passed its live check yet: {why}",
                    title(id.service)
                ),
            },
            LogEvent::CheckFailed(id, ref why) => match id.kind {
                CheckKind::Ready => format!("{} is no longer ready: {why}", title(id.service)),
                CheckKind::Live => format!(
                    "{} has failed its live check, and is being stopped: {why}",
                    title(id.service)
                ),
            },
            LogEvent::ReadyAgain(id) => format!("{} is ready again", title(id)),
            LogEvent::Running => "everything has been started".into(),
            LogEvent::Requested(signal) => format!("stop requested by {signal}; not ready"),
            LogEvent::Forced(signal) => {
                format!("second stop request ({signal}); killing everything")
            }
            LogEvent::RepeatIgnored(signal) => format!("second stop request ({signal}) ignored"),
            LogEvent::GaveUpOn(id, Cause::MaxRestarts) => format!(
                "stopping everything: {} is down, and has had its max-restarts",
                title(id)
            ),
            LogEvent::GaveUpOn(id, _) => format!("stopping everything: {} is down", title(id)),
            LogEvent::Restarting(id) => format!("restarting {}, as ordered", title(id)),
            LogEvent::MissedStart(id) => {
                let limit = Limit(self.config.services[id].start_timeout);
                format!(
                    "{} was not ready within its start-timeout of {limit}",
                    title(id)
                )
            }
            LogEvent::StageBegan(stage, limit) => self.step_words(stage, limit),
            LogEvent::Decided(ref process, decision, _) => decided(process, decision),
            LogEvent::WrapperEnded(id) => {
                format!("{} has ended; what it ran gives the result", title(id))
            }
            LogEvent::CutOff(id, code) => format!(
                "{} is no server, so it counts as cut off; if that is a clean stop for it, use -e {code}",
                title(id)
            ),
            LogEvent::EndedUnasked(id) => format!(
                "{} ended before its turn; systemd signals every process at once unless the unit has KillMode=mixed",
                title(id)
            ),
            LogEvent::Draining(id, limit) => format!(
                "drain: waiting until {} has no request in flight (limit {})",
                title(id),
                Limit(Some(limit))
            ),
            LogEvent::NothingListens(Some(id)) => format!(
                "{} listens on no socket, so there is nothing to drain",
                title(id)
            ),
            LogEvent::NothingListens(None) => {
                "nothing listens on a --drain-port; is it the server's own port?".into()
            }
            LogEvent::Asked(id, signal, limit) => {
                format!("sending {signal} to {} (limit {})", title(id), Limit(limit))
            }
            LogEvent::Strays(id, ref names) => format!(
                "orphans of no known service will stop with {}{}",
                title(id),
                list(names)
            ),
            LogEvent::LastCall(ref names) => {
                format!("last call, asking{}", list(names))
            }
            LogEvent::Killed(unit, ref names) => format!(
                "sending SIGKILL to what is left of {}{}",
                self.title_of(unit),
                list(names)
            ),
            LogEvent::Abandoned(ref names) => format!(
                "no longer waiting for what SIGKILL has not ended{}",
                list(names)
            ),
            LogEvent::ServiceEnded {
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
                let service = &self.config.services[id];
                let was_to_keep_running = service.phase != Phase::Command && !service.is_step();
                if restart_in == Some(Duration::ZERO) {
                    words += "; restarting it";
                } else if restart_in.is_some() {
                    let _ = write!(words, "; restarting it in {}", Limit(restart_in));
                } else if was_to_keep_running && is_final && status.code() == 0 {
                    words += "; a step needs once = true, and a server must stay in the foreground";
                }
                words
            }
            LogEvent::LeftoverFailed(pid, status) => {
                format!("pid {pid}, left by a wrapper, {status}")
            }
            LogEvent::OrphanReaped(pid, status) => {
                format!("reaped orphan {pid}, which {status}")
            }
            LogEvent::HookFailed(hook, status) => {
                let too_slow = || {
                    format!(
                        "was killed at its limit of {}",
                        Limit(Some(self.config.hook_timeout))
                    )
                };
                format!(
                    "{} failed: it {}",
                    hook.stage().title(),
                    status.map_or_else(too_slow, |status| status.to_string())
                )
            }
            LogEvent::HookCutShort => "pre-stop hook cut short, since the command has ended".into(),
            LogEvent::DrainRanOut(Some((0, requests))) => {
                format!("drain ran out; requests still in flight: {requests}")
            }
            LogEvent::DrainRanOut(Some((open, _))) => {
                format!("drain ran out; connections still open: {open}")
            }
            LogEvent::DrainRanOut(None) => {
                "drain ran out; connections cannot be counted here".into()
            }
        }
    }

    fn title_of(&self, unit: Unit) -> String {
        match unit {
            Unit::Service(id) => self.config.services[id].title(),
            Unit::Hook(Hook::PreStop) => "the pre-stop hook".into(),
            Unit::Hook(Hook::PostStop) => "the post-stop hook".into(),
            Unit::Check(id) => format!("the check of {}", self.config.services[id.service].title()),
        }
    }

    fn step_words(&self, stage: Stage, limit: Option<Duration>) -> String {
        let words = match stage {
            Stage::Drain if self.config.drain_ports.is_empty() => {
                "drain: waiting until no request is in flight".into()
            }
            Stage::Drain => {
                let ports: Vec<String> =
                    self.config.drain_ports.iter().map(u16::to_string).collect();
                format!(
                    "drain: waiting for connections to port {} to close",
                    ports.join(", ")
                )
            }
            Stage::Stop(Phase::Command) => "stopping the command and its descendants".into(),
            Stage::Stop(Phase::Numbered(_)) => format!("stopping {}", stage.title()),
            Stage::PreStopHook | Stage::PreStopDelay | Stage::PostStopHook => stage.title(),
        };
        format!("{words} (limit {})", Limit(limit))
    }
}

/// A hold, or another signal than the one received.
fn is_surprise(note: &LogEvent) -> bool {
    matches!(*note, LogEvent::Decided(_, decision, usual)
        if decision.why == Why::Held || (decision.why.is_asking() && decision.signal != usual))
}

fn decided(process: &ProcessInfo, decision: Decision) -> String {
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

fn named(process: &ProcessInfo) -> String {
    let name = process.name.replace("\\", "\\\\").replace("\"", "\\\"");
    format!("{} \"{name}\"", process.pid)
}

fn list(names: &ProcessList) -> String {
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
