//! Feeds the engine events written out by hand, and collects its actions.
//!
//! What the driver collects comes back as rows, such as `(millisecond, pid, signal)`, so that a
//! test can compare it with a table of literals.
//!
//! The numbers in these tests follow one scheme:
//!
//! - Pid 1 is lameduck. Its children get pids 10, 20, 30 in the order in which they start, and each
//!   leads a group with the same id. So a lone command is 10. After a service, the command is 20.
//! - Tests add descendants by hand, as 11, 12 or 21. `process` takes a pid, a parent and a group.
//!   The functions in `shapes.rs` take a pid and a parent, and put the process in group 10.
//! - As a signal's target, -10 is the process group 10, and 0 is every process.
//! - Times are milliseconds. By default SIGKILL comes 25 s after the stop signal, the last call
//!   comes 2 s before SIGKILL, and lameduck gives up 2 s after SIGKILL.
//! - The exit codes 130, 137 and 143 stand for SIGINT, SIGKILL and SIGTERM.
//!
//! An event only changes the engine's state. Scans, starts and signals happen in `settle`, and in
//! the methods that call it, such as `sent`, `notes` and `wait`. So `wait(0)` runs what is due.

use crate::config;
pub use crate::config::TimeLimit;
use crate::config::{Check, CheckId, CheckKind, Phase};
use crate::control::protocol::Command;
use crate::engine::*;
use crate::types::{
    Coverage, Details, Pgid, Process, Sender, SigInfo, SignalSet, Socket, SocketId, Stdin, Target,
    Wchan,
};
use std::ops::RangeInclusive;
use std::time::Duration;

pub const COMMAND: Pid = Pid(10);
pub const DONE: ExitStatus = ExitStatus::Exited(0);
/// The process died of the stop signal.
pub const DIED: ExitStatus = ExitStatus::Killed(Signal::TERM);
pub const KILLED: ExitStatus = ExitStatus::Killed(Signal::KILL);
pub const TCP: Option<Check> = Some(Check::Tcp(crate::config::Endpoint::Addresses(Vec::new())));
pub const READY: CheckId = CheckId { service: ServiceId(0), kind: CheckKind::Ready };
/// A `--status` request. It makes the engine scan every unit.
pub const STATUS: Event = Event::Status {
    client: RequestId(1),
    names: Vec::new(),
    processes: crate::control::protocol::Processes::Yes,
};
/// The times of an action that does not happen.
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
    spec.kind = config::Kind::Step;
    spec.is_server = false;
}

/// A command, and no services.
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

/// One more service than may start at once, in one phase and with no command.
pub fn four_services(change: impl FnOnce(&mut config::ServiceSpec)) -> Config {
    config_of(vec![with_service(change).services.remove(0); 4])
}

/// A process in the group `group`. A parent of 1 makes it lameduck's child.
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
    if let Some(caught) = &mut process.details.caught {
        *caught = caught.with(signal);
    }
    process
}

/// The end of the run, and the millisecond at which it came.
#[derive(Debug, PartialEq)]
pub struct TimedExit {
    pub at: u64,
    pub result: RunResult,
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
    /// If false, each child is stuck before its `execve`.
    pub children_start: bool,
    pub scan_cost: Duration,
    pub actions: Vec<Action>,
}

impl Driver {
    /// Makes an engine, and starts all that is due at once.
    pub fn new(config: &Config) -> Self {
        Self::start(config, SURROUNDINGS)
    }

    pub fn start(config: &Config, host: Host) -> Self {
        let mut driver = Self::unstarted(config, host);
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
        let info = SigInfo { signal, sender };
        self.tell(Event::Signal(Received { info, sent_at: self.now, tty }))
    }

    pub fn signal(&mut self, signal: Signal) -> &mut Self {
        self.signal_from(Sender::Other, signal, None)
    }

    pub fn ctrl_c(&mut self) -> &mut Self {
        self.signal_from(Sender::Kernel, Signal::INT, None)
    }

    /// Ends a process. lameduck adopts its children.
    pub fn exit(&mut self, pid: i32, status: ExitStatus) -> &mut Self {
        let place = self.processes.iter().position(|process| process.pid == Pid(pid));
        let process = self.processes.remove(place.unwrap());
        for orphan in self.processes.iter_mut().filter(|process| process.parent == Pid(pid)) {
            orphan.parent = Pid::INIT;
            orphan.is_our_child = true;
        }
        self.tell(Event::Exited(Exit { process, status, tty: None }))
    }

    pub fn answer_scan(&mut self) {
        let snapshot = Snapshot {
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
        self.tell(Event::Scanned(snapshot));
    }

    fn spawn(&mut self, unit: Unit, wants_terminal: bool) {
        let pid = self.next_pid;
        self.next_pid += 10;
        self.processes.push(process(pid, 1, pid));

        let took_terminal = wants_terminal && self.takes_terminal;
        self.tell(Event::Forked { unit, child: Ok(Pid(pid)), took_terminal });
        if self.children_start {
            self.tell(Event::Started(unit, Ok(())));
        }
    }

    fn recheck(&mut self, id: SocketId) {
        let has_id = |socket: &&Socket| socket.tcp_info.is_some_and(|tcp_info| tcp_info.id == id);
        let socket = self.connections.iter().flatten().find(has_id).cloned();
        self.tell(Event::Rechecked(id, socket));
    }

    /// Carries out the actions that are due, and returns them.
    pub fn settle(&mut self) -> &[Action] {
        self.actions.clear();
        while let Some(action) = self.engine.next_action(self.now) {
            assert!(self.actions.len() < 1000, "the engine spins");
            match action {
                Action::Start(Start { unit, wants_terminal, .. }) => {
                    self.spawn(unit, wants_terminal)
                }
                Action::Scan(_) => self.answer_scan(),
                Action::Recheck(id) => self.recheck(id),
                _ => {}
            }
            self.actions.push(action);
        }
        &self.actions
    }

    /// The signals that go out now, with their targets. SIGCONT is left out.
    pub fn sent(&mut self) -> Vec<(i32, Signal)> {
        self.sent_within(0).into_iter().map(|(_, pid, signal)| (pid, signal)).collect()
    }

    /// What `pick` finds in the actions of the next `millis`, each with its time.
    pub fn within<T>(&mut self, millis: u64, pick: impl Fn(&Action) -> Option<T>) -> Vec<(u64, T)> {
        let mut picked = Vec::new();
        let end = self.now + ms(millis);
        loop {
            let now = self.now.as_millis() as u64;
            picked.extend(self.settle().iter().filter_map(&pick).map(|found| (now, found)));
            match self.engine.next_wake() {
                Some(wake) if wake <= end => {
                    assert!(wake > self.now, "the engine spins");
                    self.now = wake;
                }
                _ => break,
            }
        }
        self.now = end;
        picked
    }

    pub fn wait(&mut self, millis: u64) -> &mut Self {
        self.within(millis, |_| None::<()>);
        self
    }

    /// The times, in the next `millis`, of the actions that `is_wanted` accepts.
    pub fn times(&mut self, millis: u64, is_wanted: impl Fn(&Action) -> bool) -> Vec<u64> {
        let actions = self.within(millis, |action| Some(action.clone()));
        actions.into_iter().filter(|(_, action)| is_wanted(action)).map(|(at, _)| at).collect()
    }

    pub fn times_logged(&mut self, millis: u64, note: LogEvent) -> Vec<u64> {
        self.times(millis, |action| matches!(action, Action::Log(logged) if *logged == note))
    }

    /// The signals of the next `millis`, each with its time and its target. A group's id is
    /// negative, and 0 stands for every process.
    pub fn sent_within(&mut self, millis: u64) -> Vec<(u64, i32, Signal)> {
        let sent = self.within(millis, |action| match *action {
            Action::Send(_, Signal::CONT) => None,
            Action::Send(Target::Process(Pid(pid)), signal) => Some((pid, signal)),
            Action::Send(Target::Leader(Pid(id)) | Target::Group(Pgid(id)), signal) => {
                Some((-id, signal))
            }
            Action::Send(Target::Everyone, signal) => Some((0, signal)),
            _ => None,
        });
        sent.into_iter().map(|(at, (whom, signal))| (at, whom, signal)).collect()
    }

    /// When the first signal of the next `millis` goes out.
    pub fn first_signal_at(&mut self, millis: u64) -> u64 {
        let (at, _, _) = self.sent_within(millis)[0];
        at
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

    pub fn exit_within(&mut self, millis: u64) -> Option<TimedExit> {
        let mut exits = self.within(millis, |action| match action {
            Action::Exit(result) => Some(result.clone()),
            _ => None,
        });
        let (at, result) = exits.pop()?;
        Some(TimedExit { at, result })
    }

    /// The result of a run that must end in the next `millis`.
    #[track_caller]
    pub fn result_within(&mut self, millis: u64) -> RunResult {
        self.exit_within(millis).expect("the run goes on").result
    }

    /// The code of a run that must end now.
    #[track_caller]
    pub fn exit_code(&mut self) -> u8 {
        let (_, code) = self.ending().expect("the run goes on");
        code
    }

    pub fn readiness(&mut self) -> Readiness {
        self.settle();
        self.engine.readiness()
    }

    /// The log events of the actions that are due.
    pub fn notes(&mut self) -> Vec<LogEvent> {
        let logged = self.settle().iter().filter_map(|action| match action {
            Action::Log(note) => Some(note.clone()),
            _ => None,
        });
        logged.collect()
    }

    /// The outcome and the code, if the run ends now.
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
    let fits = sent.iter().zip(expected).all(
        |((at, pid, signal), (bounds, wanted_pid, wanted_signal))| {
            bounds.contains(at) && pid == wanted_pid && signal == wanted_signal
        },
    );
    assert!(fits && sent.len() == expected.len(), "{sent:?} is not {expected:?}");
}

/// Not before `millis`, and no later than it takes a few scans to notice.
pub fn soon_after(millis: u64) -> RangeInclusive<u64> {
    millis..=millis + 300
}
