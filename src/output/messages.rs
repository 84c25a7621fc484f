//! The log's words: a line for each of the engine's events, and one for the outcome.

use super::lifecycle::{self, Fields, Lifecycle, Line};
use super::{MAX_SERVICE_NAME, cause_name, outcome_name, service_name};
use crate::config::{CheckId, CheckKind, Kind, Options, Phase, ServiceId, ServiceSpec, Stage};
use crate::control::status::Readiness;
use crate::engine::{
    Cause, Decision, Doubt, Engine, LogEvent, Outcome, ProcessInfo, ProcessList, Reason, RunResult,
    ServiceSet, StateChanged, Unit, Verdict,
};
use crate::types::{ExitStatus, Limit, Pid, Seconds, Signal, Time, shorten};
use log::Level::{self, Debug, Error, Info, Trace, Warn};
use std::time::Duration;

/// Beyond this many, notable decisions (see `is_notable`) are logged only with `-v`.
const MAX_NOTABLE_DECISIONS: usize = 20;

const MAX_NAMED_LOSSES: usize = 3;

pub struct Messages {
    /// With a services file, each service's life is logged.
    has_services: bool,
    /// supervisord's log has the starts and exits, so lameduck's own lines for those are debug
    /// detail.
    is_lifecycle_elsewhere: bool,
    lifecycle: Lifecycle,
    /// The readiness that the log has last stated, or implied.
    readiness: Readiness,
    /// When a signal came or a service failed. Without either, the shutdown is debug detail.
    shutdown_start: Option<Time>,
    notable_decisions: usize,
}

impl Messages {
    pub fn new(options: &Options) -> Self {
        Self {
            has_services: !options.files.is_empty() && options.logs_lifecycle,
            is_lifecycle_elsewhere: !options.logs_lifecycle,
            lifecycle: Lifecycle::default(),
            readiness: Readiness::Starting,
            shutdown_start: None,
            notable_decisions: 0,
        }
    }

    pub fn on_state_changed(&mut self, change: &StateChanged, now: Time) {
        if !self.has_services {
            return;
        }
        if let Some(line) = self.lifecycle.on_state_changed(change) {
            self.write(Info, line, now);
        }
    }

    pub fn on_readiness(&mut self, readiness: Readiness, now: Time) {
        let has_changed = self.readiness != readiness;
        self.readiness = readiness;
        if !has_changed || !self.has_services {
            return;
        }
        if let Some(line) = lifecycle::on_readiness(readiness) {
            self.write(Info, line, now);
        }
    }

    pub fn log(&mut self, event: &LogEvent, engine: &Engine, now: Time) {
        if matches!(event, LogEvent::ShutdownSignal(_) | LogEvent::GaveUpOn(..)) {
            self.shutdown_start.get_or_insert(now);
        }
        if matches!(event, LogEvent::Unready(_)) {
            self.readiness = Readiness::Unready;
        }
        if is_notable(event) {
            self.notable_decisions += 1;
        }

        let level = self.level(event, engine.services());
        if !log::log_enabled!(level) {
            return;
        }
        let message = message(event, engine.options(), engine.services());
        let fields = lifecycle::fields(event, engine.services());
        self.write(level, Line { message, fields }, now);
    }

    fn write(&self, level: Level, line: Line, now: Time) {
        let Fields { event, mut service, pid, exit_code } = line.fields;
        shorten(&mut service, MAX_SERVICE_NAME);
        let elapsed = self.shutdown_start.map(|start| now.saturating_sub(start));
        let elapsed_ms = elapsed.map(|elapsed| elapsed.as_millis() as u64);
        let prefix = match elapsed {
            Some(elapsed) => format!("+{} ", Seconds(elapsed)),
            None => String::new(),
        };
        log::log!(
            level,
            elapsed_ms, event, service = service.as_str(), pid, exit_code;
            "{prefix}{}", line.message
        );
    }

    pub fn log_outcome(
        &self,
        result: &RunResult,
        services: &ServiceSet,
        has_dropped_output: bool,
        now: Time,
    ) {
        let (level, words) = match result.outcome {
            Outcome::Exited => (Debug, "ended after"),
            Outcome::Clean => (Info, "clean shutdown in"),
            Outcome::Incomplete => (Warn, "incomplete shutdown after"),
            Outcome::Failed if result.interrupted => (Warn, "failed shutdown (interrupted) after"),
            Outcome::Failed => (Warn, "failed shutdown after"),
            Outcome::Forced => (Warn, "forced shutdown after"),
            Outcome::TimedOut => (Warn, "shutdown timed out after"),
        };

        let mut faults = faults(result, services);
        if has_dropped_output && result.outcome != Outcome::Exited {
            faults.push("some output could not be written".into());
        }
        let level = if faults.is_empty() { level } else { Warn };
        let faults =
            if faults.is_empty() { String::new() } else { format!(": {}", faults.join("; ")) };

        let elapsed = now.saturating_sub(self.shutdown_start.unwrap_or_default());
        let service = service_name(services, result).unwrap_or_default();
        log::log!(
            level,
            elapsed_ms = elapsed.as_millis() as u64,
            outcome = outcome_name(result.outcome),
            exit_code = result.code,
            requests_cut = result.dropped.count,
            cause = cause_name(result.cause),
            service = service.as_str();
            "{words} {}{faults}, exit code {}", Seconds(elapsed), result.code
        );
    }

    fn level(&self, event: &LogEvent, services: &ServiceSet) -> Level {
        use LogEvent::*;
        let of_shutdown = if self.shutdown_start.is_some() { Info } else { Debug };
        let is_command = |id| services.spec(id).is_some_and(|spec| spec.is_command());
        let is_job = |id| services.spec(id).is_some_and(|spec| spec.kind != Kind::Daemon);
        let is_routine = |id| {
            self.has_services && services.spec(id).is_some_and(|spec| spec.kind != Kind::Scheduled)
        };

        let level = match *event {
            Killed(Unit::Check(_), _) => Trace,
            _ if self.is_lifecycle_elsewhere && is_of_lifecycle(event) => Debug,
            Started(Unit::Service(id), _) if is_routine(id) => Info,
            // The change of state has its own line.
            ReadyAgain(_) if self.has_services => Trace,
            Unready(_) if self.has_services => Info,
            Decided(..) if is_notable(event) && self.notable_decisions <= MAX_NOTABLE_DECISIONS => {
                of_shutdown
            }
            AllStarted | Started(..) | Decided(..) | WrapperEnded(_) => Debug,
            StageBegan(Stage::Stop(Phase::Command), _) => Debug,
            Starting(_) | Stopping(_) | Restarting(_) | ReadyAgain(_) | Untraced(..) => Info,
            Unready(id) if is_command(id) => Debug,
            Unready(_) => Info,
            ShutdownSignal(_) | RepeatIgnored(_) | StageBegan(..) | Draining(..)
            | Signalling(..) => of_shutdown,
            ServiceEnded {
                status: ExitStatus::Exited(0),
                restart_in: Some(Duration::ZERO),
                ..
            } => Debug,
            ServiceEnded { was_stopped, .. } if was_stopped || self.shutdown_start.is_some() => {
                of_shutdown
            }
            ServiceEnded { id, status, .. } => match status {
                // A shell would not remark on these either.
                ExitStatus::Exited(_) | ExitStatus::Killed(Signal::INT | Signal::PIPE)
                    if is_command(id) =>
                {
                    Debug
                }
                ExitStatus::Exited(0) if is_job(id) => Debug,
                _ => Warn,
            },
            GaveUpOn(..) | MissedStart(_) | CannotRun(_) => Error,
            _ => Warn,
        };

        // With a services file, the end of an unscheduled service is never only debug detail.
        match *event {
            ServiceEnded { id, .. } if is_routine(id) => level.min(Info),
            _ => level,
        }
    }
}

fn is_of_lifecycle(event: &LogEvent) -> bool {
    use LogEvent::*;
    match *event {
        // This line says that lameduck did not send the signal, which nothing else would.
        ServiceEnded {
            status: ExitStatus::Killed(Signal::KILL),
            was_stopped: false,
            was_sent_kill: false,
            ..
        } => false,
        ServiceEnded { .. }
        | Starting(_)
        | Stopping(_)
        | Restarting(_)
        | LeftDown(..)
        | Unready(_) => true,
        _ => false,
    }
}

/// For the last line: why the shutdown failed, and what was lost.
fn faults(result: &RunResult, services: &ServiceSet) -> Vec<String> {
    let mut faults = Vec::new();
    if let Some(why) = result.reason.as_ref().and_then(|reason| why_it_failed(reason, services)) {
        faults.push(why);
    }
    if let Some(dropped) = dropped_requests(result, services) {
        faults.push(dropped);
    }
    if result.outcome == Outcome::Exited {
        return faults;
    }

    for lost in result.lost.iter().take(MAX_NAMED_LOSSES) {
        let is_the_reason =
            matches!(&result.reason, Some(Reason::DescendantFailed(_, failed)) if failed == lost);
        if !is_the_reason {
            faults.push(format!("{} {}", quoted(lost.pid, &lost.name), lost.status));
        }
    }
    faults
}

/// `None` if the reason is a lost request or process, which `faults` names anyway.
fn why_it_failed(reason: &Reason, services: &ServiceSet) -> Option<String> {
    let title = |id: &ServiceId| services.spec(*id).map_or("a service".into(), |spec| spec.title());
    Some(match reason {
        Reason::CtrlC => "Ctrl-C was typed".into(),
        Reason::Down(id, cause) => format!("{} {}", title(id), how_it_went_down(*cause)),
        Reason::Failed(id, status) => format!("while stopping, {} {status}", title(id)),
        // An exit before the service's turn comes with no pid.
        Reason::DescendantFailed(id, failed) if failed.pid == Pid::default() => {
            format!("a process of {} {}", title(id), failed.status)
        }
        Reason::DescendantFailed(id, failed) => {
            format!("{} of {} {}", quoted(failed.pid, &failed.name), title(id), failed.status)
        }
        Reason::CutOff(id, Doubt::Job) => format!("{} was stopped before its end", title(id)),
        Reason::CutOff(id, Doubt::Script) => {
            format!("{} was stopped in the middle of a script", title(id))
        }
        Reason::CutOff(id, Doubt::Request) => {
            format!("{} may have had requests in flight", title(id))
        }
        Reason::CutOff(_, Doubt::Loss) => return None,
        Reason::PostStopHook => "the post-stop hook did not succeed".into(),
    })
}

fn how_it_went_down(cause: Cause) -> &'static str {
    match cause {
        Cause::Exited | Cause::Signal | Cause::StepsDone => "ended without being asked to",
        Cause::StartTimeout => "missed its start-timeout",
        Cause::LiveCheck => "failed its live check",
        Cause::MaxRestarts => "used up its max-restarts",
        Cause::MaxFailures => "failed too often in a row",
    }
}

fn dropped_requests(result: &RunResult, services: &ServiceSet) -> Option<String> {
    let spec = services.spec(result.dropped.service?)?;
    let remedy = match result.outcome {
        Outcome::Forced => "send only one stop request",
        Outcome::TimedOut => "raise the shutdown timeout",
        _ if spec.drain.is_some() => "raise the drain's timeout or --pre-stop-delay",
        _ if spec.is_command() => "use --drain",
        _ => &format!("give {} drain = true", spec.title()),
    };
    Some(match result.dropped.count {
        1 => format!("1 request in flight was cut ({remedy})"),
        count => format!("{count} requests in flight were cut ({remedy})"),
    })
}

fn message(event: &LogEvent, options: &Options, services: &ServiceSet) -> String {
    use LogEvent::*;
    let is_command = |id| services.spec(id).is_some_and(|spec| spec.is_command());
    let title = |id| services.spec(id).map(|spec| spec.title()).unwrap_or_default();
    let must_keep_running = |id| services.spec(id).is_some_and(|spec| is_essential_daemon(spec));
    let title_of = |unit: Unit| match unit {
        Unit::Service(id) => title(id),
        Unit::Hook(hook) => format!("the {}", hook.stage().title()),
        Unit::Check(id) => format!("the check of {}", title(id.service)),
    };
    let of_check = |id: CheckId, if_ready: &str, if_live: &str, why: &str| match id.kind {
        CheckKind::Ready => format!("{} {if_ready}: {why}", title(id.service)),
        CheckKind::Live => format!("{} {if_live}: {why}", title(id.service)),
    };

    match *event {
        Started(Unit::Service(id), pid) if lifecycle::is_restart(id, services) => {
            format!("restarted {} as pid {pid}", title(id))
        }
        Started(unit, pid) => format!("started {} as pid {pid}", title_of(unit)),
        CannotRun(ref why) => why.clone(),
        NeverPassed(id, ref why) => {
            of_check(id, "is not ready yet", "has not passed its live check yet", why)
        }
        CheckFailed(id, ref why) => of_check(
            id,
            "is no longer ready",
            "has failed its live check, and is being stopped",
            why,
        ),
        CheckNotRun(id, ref why) => {
            format!("{} counts as neither passed nor failed: {why}", title_of(Unit::Check(id)))
        }
        ReadyAgain(id) => format!("{} is ready again", title(id)),
        AllStarted => "everything has been started".into(),
        ShutdownSignal(signal) => format!("stop requested by {signal}; not ready"),
        Forced(signal) => format!("second stop request ({signal}); killing everything"),
        RepeatIgnored(signal) => format!("second stop request ({signal}) ignored"),
        GaveUpOn(id, cause) => {
            format!("stopping everything: {} is down{}", title(id), used_up(cause))
        }
        LeftDown(id, cause) => {
            format!("going on without {}, which is down{}", title(id), used_up(cause))
        }
        Unready(id) => format!("not ready, because of {}", title(id)),
        Starting(id) => format!("starting {}, on request", title(id)),
        Stopping(id) => format!("stopping {}, on request", title(id)),
        RunSkipped(id, Some(need)) => {
            format!("skipping a run of {}, since {} is not ready", title(id), title(need))
        }
        RunSkipped(id, None) => {
            format!("skipping a run of {}, since the last one has not ended", title(id))
        }
        Restarting(id) => format!("restarting {}, on request", title(id)),
        MissedStart(id) => {
            let limit = Limit(services.spec(id).and_then(|spec| spec.start_timeout));
            let what = if services.spec(id).is_some_and(|spec| spec.is_daemon()) {
                "was not ready within"
            } else {
                "ran for longer than"
            };
            format!("{} {what} its start-timeout of {limit}", title(id))
        }
        StageBegan(stage, limit) => {
            format!("{} (limit {})", stage_began(stage, options), Limit(limit))
        }
        Decided(ref process, decision, _) => decided(process, decision),
        WrapperEnded(id) => format!("{} has ended; what it ran gives the result", title(id)),
        Interrupted(id, code, Doubt::Script) => {
            let remedy = if is_command(id) {
                &format!("; if that is a clean stop for it, use -e {code}")
            } else {
                ""
            };
            format!("{} is a script, and lines of it may have been skipped{remedy}", title(id))
        }
        Interrupted(id, code, Doubt::Request) => format!(
            "{} had connections open whose requests cannot be seen; if they were idle, use -e {code}",
            title(id)
        ),
        Interrupted(id, code, _) if is_command(id) => {
            format!(
                "the command is no server, so it counts as cut off; if that is a clean stop for it, use -e {code}"
            )
        }
        Interrupted(id, ..) => format!("{} had not finished, so it counts as cut off", title(id)),
        EndedBeforeTurn(id) => format!(
            "{} ended before its turn; systemd signals every process at once unless the unit has KillMode=mixed",
            title(id)
        ),
        Draining(id, limit) => format!(
            "drain: waiting until {} has no request in flight (limit {})",
            title(id),
            Limit(Some(limit))
        ),
        NothingListens(Some(id)) => {
            format!("{} listens on no socket, so there is nothing to drain", title(id))
        }
        NothingListens(None) => {
            "nothing listens on a --drain-port; is it the server's own port?".into()
        }
        Signalling(id, signal, limit) => {
            format!("sending {signal} to {} (limit {})", title(id), Limit(limit))
        }
        Untraced(id, ref processes) => {
            format!("orphans of no known service will stop with {}{}", title(id), list(processes))
        }
        EarlyCall(ref processes) => format!(
            "early call, since Docker kills at 10s (if your limit is longer, give --grace or --shutdown-timeout); still running{}",
            list(processes)
        ),
        Overtaken(id) => format!("the next services no longer wait for {}", title(id)),
        LastCall(ref processes) => format!("last call, signalling{}", list(processes)),
        Killed(unit, ref processes) => {
            format!("sending SIGKILL to what is left of {}{}", title_of(unit), list(processes))
        }
        Abandoned(ref processes) => {
            format!("no longer waiting for what SIGKILL has not ended{}", list(processes))
        }
        ServiceEnded { id, status, was_stopped, was_sent_kill, restart_in, is_final } => {
            let was_killed =
                status == ExitStatus::Killed(Signal::KILL) && !was_stopped && !was_sent_kill;
            let killer =
                if was_killed { ", which lameduck did not send (out of memory?)" } else { "" };
            let next = match restart_in {
                Some(Duration::ZERO) => "; restarting it",
                Some(_) => &format!("; restarting it in {}", Limit(restart_in)),
                None if is_final && status.code() == 0 && must_keep_running(id) => {
                    "; a step needs once = true, and a server must stay in the foreground"
                }
                None => "",
            };
            format!("{} {status}{killer}{next}", title(id))
        }
        WrappedFailed(pid, status) => format!("pid {pid}, which was left behind, {status}"),
        OrphanReaped(pid, status) => format!("reaped orphan {pid}, which {status}"),
        HookFailed(hook, Some(status)) => format!("{} failed: it {status}", hook.stage().title()),
        HookFailed(hook, None) => {
            let hook = hook.stage().title();
            let limit = Limit(Some(options.hook_timeout.value));
            format!("{hook} failed: it was killed at its limit of {limit}")
        }
        HookCutShort => "pre-stop hook cut short, since the command has ended".into(),
        DrainRanOut { open: 0, in_flight: requests } => {
            format!("drain ran out; requests still in flight: {requests}")
        }
        DrainRanOut { open, .. } => format!("drain ran out; connections still open: {open}"),
        DrainRanOutUncounted => "drain ran out; connections cannot be counted here".into(),
    }
}

fn is_essential_daemon(spec: &ServiceSpec) -> bool {
    !spec.is_command() && spec.kind == Kind::Daemon && spec.is_essential
}

fn used_up(cause: Cause) -> &'static str {
    match cause {
        Cause::MaxRestarts => ", and has had its max-restarts",
        Cause::MaxFailures => ", and has failed too often in a row",
        Cause::Signal
        | Cause::Exited
        | Cause::StartTimeout
        | Cause::LiveCheck
        | Cause::StepsDone => "",
    }
}

fn stage_began(stage: Stage, options: &Options) -> String {
    let ports = Vec::from_iter(options.drain_ports.iter().map(u16::to_string)).join(", ");
    match stage {
        Stage::Drain if ports.is_empty() => "drain: waiting until no request is in flight".into(),
        Stage::Drain => format!("drain: waiting for connections to port {ports} to close"),
        Stage::Stop(Phase::Command) => "stopping the command and its descendants".into(),
        Stage::Stop(Phase::Numbered(_)) => format!("stopping {}", stage.title()),
        Stage::PreStopHook | Stage::PreStopDelay | Stage::PostStopHook => stage.title(),
    }
}

/// Whether a stop signal is held back or is not the usual one. A user would not expect either.
fn is_notable(event: &LogEvent) -> bool {
    let LogEvent::Decided(_, decision, usual_signal) = *event else {
        return false;
    };
    let sends_other_signal = decision.verdict.sends() && decision.signal != usual_signal;
    decision.verdict == Verdict::Hold || sends_other_signal
}

fn decided(process: &ProcessInfo, decision: Decision) -> String {
    let process = quoted(process.pid, &process.name);
    let signal = decision.signal;
    match decision.verdict {
        Verdict::Hold => format!(
            "holding {signal} for {process} until no request is in flight (limit {})",
            Limit(decision.hold_limit)
        ),
        Verdict::Now | Verdict::FollowUp => {
            format!("signalling {process} with {signal}: {}", decision.explanation())
        }
        Verdict::Sent
        | Verdict::Soon
        | Verdict::Next
        | Verdict::Later
        | Verdict::Bypass
        | Verdict::LastCall => format!("not signalling {process} now: {}", decision.explanation()),
    }
}

fn quoted(pid: Pid, name: &str) -> String {
    let name = name.replace('\\', "\\\\").replace('"', "\\\"");
    format!("{pid} \"{name}\"")
}

fn list(processes: &ProcessList) -> String {
    if processes.count == 0 {
        return String::new();
    }
    let describe = |process: &ProcessInfo| {
        format!("{} ({})", quoted(process.pid, &process.name), process.state)
    };
    let named = Vec::from_iter(processes.first.iter().map(describe)).join(", ");
    match processes.count - processes.first.len() {
        0 => format!(": {named}"),
        more => format!(": {named} and {more} more"),
    }
}
