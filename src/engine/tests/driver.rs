//! Feeds the engine events written out by hand, and collects its actions.

use crate::config;
pub use crate::config::TimeLimit;
use crate::config::{Check, CheckId, CheckKind, Phase};
use crate::control::protocol::Command;
use crate::engine::*;
use crate::types::{
    Coverage, Details, Pgid, Process, Sender, SigInfo, SignalSet, Socket, Stdin, Target, Wchan,
};
use std::ops::RangeInclusive;
use std::time::Duration;

pub const COMMAND: Pid = Pid(10);
pub const DONE: ExitStatus = ExitStatus::Exited(0);
pub const DIED: ExitStatus = ExitStatus::Killed(Signal::TERM);
pub const KILLED: ExitStatus = ExitStatus::Killed(Signal::KILL);
pub const TCP: Option<Check> = Some(Check::Tcp(crate::config::Endpoint::Addresses(Vec::new())));
pub const READY: CheckId = CheckId { service: ServiceId(0), kind: CheckKind::Ready };
pub const STATUS: Event = Event::Status {
    client: RequestId(1),
    names: Vec::new(),
    processes: crate::control::protocol::Processes::Yes,
};
pub const NEVER: [u64; 0] = [];
pub const SURROUNDINGS: Host = Host {
    is_pid_1: false,
    adopts_orphans: true,
    max_concurrent: 3,
    is_interactive: false,
    session: crate::types::Sid(0),
};

pub fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

impl Config {
    pub fn with(mut self, change: impl FnOnce(&mut Options)) -> Self {
        change(&mut self.options);
        self
    }
}

fn config_of(services: Vec<config::ServiceSpec>) -> Config {
    let options = Options::default();
    Config { options, services }
}

pub fn rolling_restart(name: &str) -> Event {
    Event::Command(RequestId(7), Command::Restart { names: vec![name.into()], rolling: true })
}

pub fn make_step(spec: &mut config::ServiceSpec) {
    (spec.kind, spec.is_server) = (config::Kind::Step, false);
}

pub fn lone() -> Config {
    config_of(vec![config::ServiceSpec::command(vec!["command".into()])])
}

pub fn under_docker(options: &mut Options) {
    options.platform_limit = config::PlatformLimit::Assumed;
    options.short_platform_limit = Some(config::platform::DOCKER_LIMIT);
}

pub fn in_docker() -> Config {
    lone().with(under_docker)
}

/// A service in phase 0, and after it the command.
pub fn with_service(change: impl FnOnce(&mut config::ServiceSpec)) -> Config {
    let mut service = config::ServiceSpec {
        name: "service".into(),
        phase: Phase::Numbered(0),
        is_server: true,
        ..config::ServiceSpec::command(vec!["service".into()])
    };
    change(&mut service);
    let mut config = lone();
    config.services.insert(0, service);
    config
}

/// One more than may start at once, in one phase and with no command.
pub fn four_services(change: impl FnOnce(&mut config::ServiceSpec)) -> Config {
    config_of(vec![with_service(change).services.remove(0); 4])
}

/// A process in the group `group`. With a parent of 1 it is lameduck's child.
pub fn process(pid: i32, parent: i32, group: i32) -> Process {
    Process {
        pid: Pid(pid),
        parent: Pid(parent),
        pgid: Pgid(group),
        start_time: 1,
        state: 'S',
        is_our_child: parent == 1,
        details: Details {
            caught: Some(SignalSet::EMPTY),
            stdin: Some(Stdin { file: "input".into(), ..Stdin::default() }),
            wchan: Wchan::Other,
            ..Details::default()
        },
        ..Process::default()
    }
}

pub fn catching(signal: Signal, mut process: Process) -> Process {
    process.details.caught = process.details.caught.map(|it| it.with(signal));
    process
}

pub struct Driver {
    pub engine: Engine,
    pub now: Time,
    /// What scans find.
    pub processes: Vec<Process>,
    pub coverage: Coverage,
    pub has_unlisted_child: bool,
    pub connections: Option<Vec<Socket>>,
    /// Children get pids from 10 up, in steps of 10.
    pub next_pid: i32,
    pub takes_terminal: bool,
    /// Otherwise a child is stuck before its `execve`.
    pub children_start: bool,
    pub scan_cost: Duration,
    pub actions: Vec<Action>,
}

impl Driver {
    /// With all that is due at once started.
    pub fn new(config: &Config) -> Self {
        Self::start(config, false, false)
    }

    pub fn start(config: &Config, is_pid_1: bool, is_interactive: bool) -> Self {
        let mut driver = Self::unstarted(config, Host { is_pid_1, is_interactive, ..SURROUNDINGS });
        driver.settle();
        driver
    }

    pub fn unstarted(config: &Config, host: Host) -> Self {
        Self {
            engine: Engine::new(config.clone(), host),
            now: Time::ZERO,
            processes: Vec::new(),
            coverage: Coverage::Complete,
            has_unlisted_child: false,
            connections: Some(Vec::new()),
            next_pid: COMMAND.0,
            takes_terminal: host.is_interactive,
            children_start: true,
            scan_cost: Duration::ZERO,
            actions: Vec::new(),
        }
    }

    pub fn tell(&mut self, event: Event) -> &mut Self {
        self.engine.handle(event, self.now);
        self
    }

    pub fn signal_from(&mut self, sender: Sender, signal: Signal, tty: Option<Tty>) -> &mut Self {
        let (received, came_at) = (SigInfo { signal, sender }, self.now);
        self.tell(Event::Signal(Received { info: received, sent_at: came_at, tty }))
    }

    pub fn signal(&mut self, signal: Signal) -> &mut Self {
        self.signal_from(Sender::Other, signal, None)
    }

    pub fn ctrl_c(&mut self) -> &mut Self {
        self.signal_from(Sender::Kernel, Signal::INT, None)
    }

    /// Its children become lameduck's.
    pub fn exit(&mut self, pid: i32, status: ExitStatus) -> &mut Self {
        let place = self.processes.iter().position(|it| it.pid == Pid(pid));
        let process = self.processes.remove(place.unwrap());
        for orphan in self.processes.iter_mut().filter(|it| it.parent == Pid(pid)) {
            (orphan.parent, orphan.is_our_child) = (Pid::INIT, true);
        }
        self.tell(Event::Exited(Exit { process, status, tty: None }))
    }

    pub fn answer_scan(&mut self) {
        let table = Snapshot {
            processes: self.processes.clone(),
            coverage: self.coverage,
            connections: self.connections.clone(),
            has_unlisted_child: self.has_unlisted_child,
            cost: self.scan_cost,
        };
        // Only one scan is cut short.
        if self.coverage == Coverage::Partial {
            self.coverage = Coverage::Complete;
        }
        self.tell(Event::Scanned(table));
    }

    /// Carries out all that is due, and returns it.
    pub fn settle(&mut self) -> &[Action] {
        self.actions.clear();
        while let Some(action) = self.engine.next_action(self.now) {
            assert!(self.actions.len() < 1000, "it spins");
            match action {
                Action::Start(Start { unit, wants_terminal, .. }) => {
                    let (child, took_terminal) =
                        (Ok(Pid(self.next_pid)), wants_terminal && self.takes_terminal);
                    self.processes.push(process(self.next_pid, 1, self.next_pid));
                    self.next_pid += 10;
                    self.tell(Event::Forked { unit, child, took_terminal });
                    if self.children_start {
                        self.tell(Event::Started(unit, Ok(())));
                    }
                }
                Action::Scan(_) => self.answer_scan(),
                Action::Recheck(key) => {
                    let is_it =
                        |it: &&Socket| it.tcp_info.is_some_and(|tcp_info| tcp_info.id == key);
                    let socket = self.connections.iter().flatten().find(is_it).cloned();
                    self.tell(Event::Rechecked(key, socket));
                }
                _ => {}
            }
            self.actions.push(action);
        }
        &self.actions
    }

    /// The signals that go out now, but for the SIGCONT after each.
    pub fn sent(&mut self) -> Vec<(i32, Signal)> {
        self.sent_within(0).into_iter().map(|it| (it.1, it.2)).collect()
    }

    /// What `pick` finds in the actions of the next `millis`, each with its time.
    pub fn within<T>(&mut self, millis: u64, pick: impl Fn(&Action) -> Option<T>) -> Vec<(u64, T)> {
        let (mut picked, end) = (Vec::new(), self.now + ms(millis));
        loop {
            let now = self.now.as_millis() as u64;
            picked.extend(self.settle().iter().filter_map(&pick).map(|it| (now, it)));
            match self.engine.next_wake().filter(|&wake| wake <= end) {
                Some(wake) => {
                    assert!(wake > self.now, "it spins");
                    self.now = wake;
                }
                None => break,
            }
        }
        self.now = end;
        picked
    }

    pub fn wait(&mut self, millis: u64) -> &mut Self {
        self.within(millis, |_| None::<()>);
        self
    }

    /// When the actions that `are_wanted` come.
    pub fn times(&mut self, millis: u64, are_wanted: impl Fn(&Action) -> bool) -> Vec<u64> {
        let found = self.within(millis, |action| are_wanted(action).then_some(()));
        found.into_iter().map(|it| it.0).collect()
    }

    pub fn times_told(&mut self, millis: u64, note: LogEvent) -> Vec<u64> {
        self.times(millis, |action| matches!(action, Action::Log(it) if *it == note))
    }

    /// A group is negative, and everyone is 0.
    pub fn sent_within(&mut self, millis: u64) -> Vec<(u64, i32, Signal)> {
        let sent = self.within(millis, |action| match *action {
            Action::Send(_, Signal::CONT) => None,
            Action::Send(Target::Process(pid), signal) => Some((pid.0, signal)),
            Action::Send(Target::Leader(Pid(id)) | Target::Group(Pgid(id)), signal) => {
                Some((-id, signal))
            }
            Action::Send(Target::Everyone, signal) => Some((0, signal)),
            _ => None,
        });
        sent.into_iter().map(|(at, (whom, signal))| (at, whom, signal)).collect()
    }

    pub fn starts_within(&mut self, millis: u64) -> Vec<(u64, Unit)> {
        self.within(millis, |action| match action {
            Action::Start(start) => Some(start.unit),
            _ => None,
        })
    }

    pub fn scans_within(&mut self, millis: u64) -> Vec<(u64, Scan)> {
        self.within(millis, |action| match action {
            Action::Scan(scan) => Some(scan.clone()),
            _ => None,
        })
    }

    pub fn exit_within(&mut self, millis: u64) -> Option<(u64, RunResult)> {
        let mut exits = self.within(millis, |action| match action {
            Action::Exit(ending) => Some(ending.clone()),
            _ => None,
        });
        exits.pop()
    }

    pub fn readiness(&mut self) -> Readiness {
        self.settle();
        self.engine.readiness()
    }

    pub fn notes(&mut self) -> Vec<LogEvent> {
        let told = self.settle().iter().filter_map(|action| match action {
            Action::Log(note) => Some(note.clone()),
            _ => None,
        });
        told.collect()
    }

    /// The outcome and the code, if it exits now.
    pub fn ending(&mut self) -> Option<(Outcome, u8)> {
        match self.settle().last() {
            Some(Action::Exit(ending)) => Some((ending.outcome, ending.code)),
            _ => None,
        }
    }
}

/// Exactly these signals were sent, in this order, each within its bounds.
#[track_caller]
pub fn assert_sent(sent: Vec<(u64, i32, Signal)>, expected: &[(RangeInclusive<u64>, i32, Signal)]) {
    let mut pairs = sent.iter().zip(expected);
    let fits =
        pairs.all(|(it, wanted)| wanted.0.contains(&it.0) && (it.1, it.2) == (wanted.1, wanted.2));
    assert!(fits && sent.len() == expected.len(), "{sent:?} is not {expected:?}");
}

/// Not before `millis`, and no later than it takes a few scans to notice.
pub fn soon_after(millis: u64) -> RangeInclusive<u64> {
    millis..=millis + 300
}
