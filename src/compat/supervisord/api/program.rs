//! A service as supervisord's clients know it.

use crate::compat::supervisord::log::local_zone;
use crate::compat::supervisord::state::State;
use crate::control::status::{Readiness, ServiceState, ServiceStatus, Status};
use crate::types::{ExitStatus, Pid};
use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde::{Deserialize, Serialize};
use std::sync::LazyLock;
use std::time::{Duration, SystemTime};

static ZONE: LazyLock<TimeZone> = LazyLock::new(local_zone);

/// What a name in a call stands for.
pub enum Name<'a> {
    Process {
        group: &'a str,
        process: &'a str,
    },
    /// `GROUP:` or `GROUP:*`.
    Group(&'a str),
}

impl<'a> Name<'a> {
    pub fn parse(name: &'a str) -> Self {
        match name.split_once(':') {
            Some((group, "" | "*")) => Self::Group(group),
            Some((group, process)) => Self::Process { group, process },
            None => Self::Process { group: name, process: name },
        }
    }

    pub fn join(group: &str, process: &str) -> String {
        if group == process { group.into() } else { format!("{group}:{process}") }
    }
}

pub struct Program {
    pub group: String,
    pub state: State,
    pub service: ServiceStatus,
    /// `last_start` and `last_exit` are by the wall clock.
    pub last_start: Option<SystemTime>,
    pub last_exit: Option<SystemTime>,
}

/// The reply of `getProcessInfo`.
#[derive(Clone, Serialize, Deserialize)]
pub struct ProcessInfo {
    pub name: String,
    pub group: String,
    start: u64,
    stop: u64,
    now: u64,
    pub state: i32,
    pub statename: String,
    spawnerr: String,
    exitstatus: i32,
    logfile: String,
    stdout_logfile: String,
    stderr_logfile: String,
    /// 0 while the program has no process.
    pub pid: i32,
    pub description: String,
}

impl Program {
    /// The programs, in the order that they start.
    pub fn all_of(status: Status) -> Vec<Self> {
        let of_service = |mut service: ServiceStatus| {
            // A script that has just started lameduck must not see a program as down while it
            // waits for its turn.
            let is_about_to_start =
                service.state == ServiceState::Waiting && status.readiness != Readiness::Stopping;
            Self {
                group: std::mem::take(&mut service.group),
                state: if is_about_to_start { State::Starting } else { State::of(service.state) },
                last_start: service.started_at.map(|at| status.started + at),
                last_exit: service
                    .last_exit
                    .map(|exit| status.started + status.uptime.saturating_sub(exit.ago)),
                service,
            }
        };
        status
            .services
            .into_iter()
            .filter(|service| service.phase.is_some())
            .map(of_service)
            .collect()
    }

    pub fn name_in_group(&self) -> &str {
        let name = &self.service.name;
        name.strip_prefix(&self.group).and_then(|rest| rest.strip_prefix(':')).unwrap_or(name)
    }

    pub fn is_named(&self, name: &str) -> bool {
        self.service.name == name
            || name.split_once(':') == Some((&self.group, self.name_in_group()))
    }

    pub fn has_process(&self) -> bool {
        self.service.pid.is_some()
    }

    pub fn will_restart(&self) -> bool {
        matches!(self.service.state, ServiceState::Restarting(_))
    }

    pub fn info(&self) -> ProcessInfo {
        let [output, errors] = self.service.log_files.clone().map(Option::unwrap_or_default);
        ProcessInfo {
            name: self.name_in_group().into(),
            group: self.group.clone(),
            start: self.last_start.map_or(0, seconds),
            stop: self.last_exit.map_or(0, seconds),
            now: seconds(SystemTime::now()),
            state: self.state as i32,
            statename: self.state.name().into(),
            spawnerr: self.spawn_error(),
            exitstatus: self.exit_status(),
            logfile: output.clone(),
            stdout_logfile: output,
            stderr_logfile: errors,
            pid: self.service.pid.map_or(0, |Pid(number)| number),
            description: self.description(),
        }
    }

    /// supervisord forgets the status at each start, and keeps no status from a failed start.
    fn exit_status(&self) -> i32 {
        let Some(exit) = self.service.last_exit else {
            return 0;
        };
        match self.state {
            State::Stopped | State::Exited => match exit.status {
                ExitStatus::Exited(code) => code.into(),
                ExitStatus::Killed(_) => -1,
            },
            State::Starting | State::Running | State::Backoff | State::Stopping | State::Fatal => 0,
        }
    }

    fn spawn_error(&self) -> String {
        match (self.state, &self.service.cannot_run) {
            (State::Fatal | State::Backoff, Some(error)) => error.message.clone(),
            (State::Fatal | State::Backoff, None) => {
                "Exited too quickly (process log may have details)".into()
            }
            (State::Exited, _) if self.service.has_last_run_failed => {
                format!("Bad exit code {}", self.exit_status())
            }
            (
                State::Exited | State::Stopped | State::Starting | State::Running | State::Stopping,
                _,
            ) => String::new(),
        }
    }

    fn description(&self) -> String {
        match (self.state, self.last_exit) {
            (State::Running, _) => {
                let pid = self.service.pid.unwrap_or_default();
                format!("pid {pid}, uptime {}", uptime(self.service.uptime.unwrap_or_default()))
            }
            (State::Fatal | State::Backoff, _) => self.spawn_error(),
            (State::Stopped | State::Exited, Some(time)) => {
                let time = Timestamp::try_from(time).unwrap_or_default();
                ZONE.to_datetime(time).strftime("%b %d %I:%M %p").to_string()
            }
            (State::Stopped | State::Exited, None) => "Not started".into(),
            (State::Starting | State::Stopping, _) => String::new(),
        }
    }
}

impl ProcessInfo {
    pub fn full_name(&self) -> String {
        Name::join(&self.group, &self.name)
    }

    /// Sorted by group and then by name, as `getAllProcessInfo` has them.
    pub fn of_all(programs: &[Program]) -> Vec<Self> {
        let mut infos: Vec<Self> = programs.iter().map(Program::info).collect();
        infos.sort_by(|one, other| {
            one.group.cmp(&other.group).then_with(|| one.name.cmp(&other.name))
        });
        infos
    }

    /// The lines of `supervisorctl status`.
    pub fn table(infos: &[Self]) -> Vec<String> {
        let longest = infos.iter().map(|info| info.full_name().chars().count()).max();
        let width = longest.unwrap_or(0).max(30) + 3;
        let line = |info: &Self| {
            format!("{:width$}{:10}{}", info.full_name(), info.statename, info.description)
        };
        infos.iter().map(line).collect()
    }
}

fn seconds(time: SystemTime) -> u64 {
    time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_secs()
}

/// As Python writes a `timedelta`.
fn uptime(uptime: Duration) -> String {
    let seconds = uptime.as_secs();
    let time = format!("{}:{:02}:{:02}", seconds / 3600 % 24, seconds / 60 % 60, seconds % 60);
    match seconds / 86400 {
        0 => time,
        1 => format!("1 day, {time}"),
        days => format!("{days} days, {time}"),
    }
}
