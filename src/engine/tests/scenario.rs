//! Arbitrary configurations, programs, and things that happen to them.
//!
//! The order in which values are drawn decides which cases a seed gives.

use crate::config::platform::DOCKER_LIMIT;
use crate::config::{
    self, Budget, Check, Config, Endpoint, Kind, Options, Phase, PlatformLimit, Restart,
    SecondSignal, ServiceSpec, ShutdownTimeout, TimeLimit,
};
use crate::types::{Address, Details, ExitStatus, Pipe, Signal, SignalSet, Stdin, Wchan};
use proptest::bool::weighted;
use proptest::collection::vec;
use proptest::option;
use proptest::prelude::*;
use proptest::sample::select;
use std::time::Duration;

pub const PORT: Address = Address::Tcp { ip: 0, port: 80 };

/// How a process behaves, and where it sits in its tree.
#[derive(Clone, Debug)]
pub struct Program {
    pub details: Details,
    /// How long the process takes to exit after a signal that it handles.
    pub drains_in: Option<Duration>,
    /// How long the process runs before it exits by itself.
    pub lives: Option<Duration>,
    pub code: u8,
    /// Stuck in the kernel, where even SIGKILL does nothing.
    pub unkillable: bool,
    pub parent_index: usize,
    pub own_group: bool,
    /// The process loses its tag, as it would under `su`.
    pub drops_tag: bool,
}

/// Each `usize` is a random number that picks a process or a service.
#[derive(Clone, Debug)]
pub enum Happening {
    Signal { signal: Signal, is_typed: bool },
    Crash(usize, ExitStatus),
    Fork(usize, Box<Program>),
    Health(usize, bool),
    Restart(usize),
    Start(usize),
    Stop(usize),
}

#[derive(Clone, Debug)]
pub struct TimedHappening {
    /// The time since the happening before.
    pub delay: Duration,
    pub happening: Happening,
}

#[derive(Clone, Debug)]
pub struct Scenario {
    pub config: Config,
    /// A process tree for each service, root first. A service with an empty tree fails to start.
    pub trees: Vec<Vec<Program>>,
    /// The tree of each hook and each `exec:` check.
    pub hook: Vec<Program>,
    /// The last happening is a stop request.
    pub happenings: Vec<TimedHappening>,
    pub connections_close_at: Duration,
    /// `/proc` cannot be read.
    pub blind: bool,
    pub cuts_scans: bool,
    pub is_pid_1: bool,
}

fn time() -> impl Strategy<Value = Duration> {
    prop_oneof![Just(0), 0..200u64, 0..3000u64, 0..30_000u64].prop_map(Duration::from_millis)
}

fn stop_signal() -> impl Strategy<Value = Signal> {
    select(vec![Signal::TERM, Signal::INT, Signal::WINCH, Signal::QUIT])
}

fn signal_set(most: usize) -> impl Strategy<Value = SignalSet> {
    vec(stop_signal(), 0..=most)
        .prop_map(|signals| signals.into_iter().fold(SignalSet::EMPTY, SignalSet::with))
}

fn cmdline() -> impl Strategy<Value = &'static str> {
    select(vec![
        "sh",
        "sh",
        "bash",
        "job",
        "job",
        "job",
        "job",
        "nginx",
        "postgres",
        "php-fpm",
        "su",
        "cron",
        "sleep\0inf",
        "yarn",
    ])
}

prop_compose! {
    fn stdin()(
        is_background in weighted(0.3),
        pipe in select(vec![None, None, None, None, None, Some(Pipe::Open), Some(Pipe::Closed)]),
    ) -> Stdin {
        let file = if pipe.is_some() { "pipe" } else { "/dev/null" };
        let mode = if is_background { libc::O_RDONLY } else { libc::O_WRONLY };
        Stdin { file: file.into(), mode, pipe }
    }
}

prop_compose! {
    fn details()(
        caught in signal_set(4),
        ignored in signal_set(1),
        cmdline in cmdline(),
        stdin in option::weighted(0.9, stdin()),
        listens in weighted(0.2),
    ) -> Details {
        Details {
            caught: Some(caught),
            ignored,
            cmdline: cmdline.into(),
            stdin,
            wchan: Wchan::Wait,
            listeners: if listens { vec![PORT] } else { Vec::new() },
            ..Details::default()
        }
    }
}

prop_compose! {
    fn program()(
        details in details(),
        drains_in in option::weighted(0.8, time()),
        lives in option::weighted(0.15, time()),
        code in select(vec![0, 0, 0, 3, 143]),
        unkillable in weighted(0.02),
        parent_index in 0..8usize,
        own_group in weighted(0.3),
        drops_tag in weighted(0.15),
    ) -> Program {
        Program { details, drains_in, lives, code, unkillable, parent_index, own_group, drops_tag }
    }
}

fn tree() -> impl Strategy<Value = Vec<Program>> {
    prop_oneof![1 => Just(Vec::new()), 30 => vec(program(), 1..6)]
}

/// What sets a service apart from a plain daemon.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Feature {
    Step,
    TcpReadyCheck,
    ExecReadyCheck,
    Drain,
    LiveCheck,
    MaxRestarts,
    Plain,
}

fn feature() -> impl Strategy<Value = Feature> {
    use Feature::*;
    let all = [Step, TcpReadyCheck, ExecReadyCheck, Drain, LiveCheck, MaxRestarts, Plain];
    (0..all.len() as u8).prop_map(move |index| all[usize::from(index)])
}

prop_compose! {
    fn service()(
        phase in -2..2i64,
        feature in feature(),
        restart in select(vec![Restart::Never, Restart::OnFailure, Restart::Always]),
        signal in stop_signal(),
        start in time(),
        stop in time(),
    ) -> ServiceSpec {
        let is_step = feature == Feature::Step && restart != Restart::Always;
        let mut spec = ServiceSpec {
            phase: Phase::Numbered(phase),
            kind: if is_step { Kind::Step } else { Kind::Daemon },
            restart,
            is_server: !is_step,
            start_timeout: Some(start + Duration::from_secs(1)),
            stop_signal: if signal == Signal::TERM { None } else { Some(signal) },
            shutdown_timeout: match stop.as_millis() % 3 {
                1 => ShutdownTimeout::Shared,
                2 => ShutdownTimeout::ByDefault(stop),
                _ => ShutdownTimeout::After(stop),
            },
            ..ServiceSpec::command(vec!["service".into()])
        };

        let tcp_check = Check::Tcp(Endpoint::Addresses(Vec::new()));
        match feature {
            Feature::TcpReadyCheck => spec.ready_check = Some(tcp_check),
            Feature::ExecReadyCheck => spec.ready_check = Some(Check::Exec(Vec::new())),
            Feature::Drain => {
                spec.drain = Some(TimeLimit { value: start, is_given: signal != Signal::INT });
            }
            Feature::LiveCheck => spec.live_check = Some(tcp_check),
            Feature::MaxRestarts => spec.max_restarts = Some(2),
            Feature::Step | Feature::Plain => {}
        }
        spec
    }
}

fn stop_strategy() -> impl Strategy<Value = config::Strategy> {
    use config::Strategy::{Rules, SingleChild, WholeGroup};
    select(vec![Rules, Rules, WholeGroup, SingleChild])
}

prop_compose! {
    fn config(most_services: usize)(
        mut services in vec(service(), 0..=most_services),
        stop_signal in option::of(stop_signal()),
        timeout in time(),
        with_command in 0..4u8,
        [has_pre_stop, drains_port, has_post_stop] in any::<[bool; 3]>(),
        pre_stop_delay in time(),
        drain_timeout in time(),
        hook_timeout in time(),
        spare_grace in option::of(time()),
        strategy in stop_strategy(),
        second_signal in select(vec![SecondSignal::Force, SecondSignal::Ignore]),
        mode in 0..8u8,
        ok_exits in select(vec![vec![], vec![], vec![3], vec![5, 143]]),
    ) -> Config {
        services.sort_by_key(|service| service.phase);
        for (id, service) in services.iter_mut().enumerate() {
            service.name = id.to_string();
        }
        // `with_command`: 0 is no command, 1 has a default timeout, and 2 and 3 have a written one.
        // `mode`: 0 and 1 are `--wait-all`, 2 is a batch, 3 is a server. Even modes are in Docker.
        if with_command > 0 || services.is_empty() {
            let shutdown_timeout = match spare_grace {
                Some(_) if with_command == 1 => ShutdownTimeout::Shared,
                None if with_command == 1 => ShutdownTimeout::ByDefault(timeout),
                _ => ShutdownTimeout::After(timeout),
            };
            services.push(ServiceSpec {
                stop_signal,
                shutdown_timeout,
                wait_all: mode < 2,
                is_server: mode == 3,
                ok_exits,
                ..ServiceSpec::command(vec!["command".into()])
            });
        }

        let is_in_docker = mode % 2 == 0;
        let mut options = Options {
            pre_stop: if has_pre_stop { Some(Vec::new()) } else { None },
            post_stop: if has_post_stop { Some(Vec::new()) } else { None },
            drain_ports: if drains_port { vec![80] } else { Vec::new() },
            batch: mode == 2,
            pre_stop_delay,
            drain_timeout: TimeLimit::given(drain_timeout),
            hook_timeout: TimeLimit::given(hook_timeout),
            platform_limit: if is_in_docker && spare_grace.is_none() {
                PlatformLimit::Assumed
            } else {
                PlatformLimit::Known
            },
            short_platform_limit: if is_in_docker { Some(DOCKER_LIMIT) } else { None },
            strategy,
            second_signal,
            ..Options::default()
        };
        if let Some(spare) = spare_grace {
            // A budget is smaller under a grace, so a dummy grace is set to work the budget out.
            options.grace = Some(Duration::ZERO);
            options.grace = Some(Budget::new(&options, &services).total().unwrap() + spare);
        }
        Config { options, services }
    }
}

fn sent(signal: Signal) -> Happening {
    Happening::Signal { signal, is_typed: false }
}

fn happening() -> impl Strategy<Value = Happening> {
    let who = any::<usize>;
    let status = select(vec![
        ExitStatus::Exited(0),
        ExitStatus::Exited(5),
        ExitStatus::Killed(Signal::KILL),
    ]);
    prop_oneof![
        1 => Just(sent(Signal::TERM)),
        1 => any::<bool>().prop_map(|is_typed| Happening::Signal { signal: Signal::INT, is_typed }),
        1 => Just(sent(Signal::HUP)),
        3 => (who(), status).prop_map(|(who, status)| Happening::Crash(who, status)),
        2 => who().prop_map(Happening::Restart),
        1 => who().prop_map(Happening::Start),
        1 => who().prop_map(Happening::Stop),
        2 => (who(), program()).prop_map(|(who, program)| Happening::Fork(who, Box::new(program))),
        4 => (who(), weighted(0.8)).prop_map(|(who, is_up)| Happening::Health(who, is_up)),
    ]
}

prop_compose! {
    fn timed_happening()(delay in time(), happening in happening()) -> TimedHappening {
        TimedHappening { delay, happening }
    }
}

prop_compose! {
    pub fn scenario(most_services: usize)(
        config in config(most_services),
        trees in vec(tree(), most_services + 1),
        hook in vec(program(), 1..3),
        connections_close_at in time(),
        blind in weighted(0.15),
        is_pid_1 in any::<bool>(),
        cuts_scans in any::<bool>(),
        mut happenings in vec(timed_happening(), 0..10),
        last_delay in time(),
    ) -> Scenario {
        happenings.push(TimedHappening { delay: last_delay, happening: sent(Signal::TERM) });
        Scenario {
            config,
            trees,
            hook,
            cuts_scans,
            happenings,
            connections_close_at,
            blind,
            is_pid_1,
        }
    }
}
