//! Arbitrary plans, programs, and things that happen to them.

use crate::config::platform::DOCKER_LIMIT;
use crate::config::{
    Budget, Check, Config, Options, Phase, PlatformLimit, Restart, SecondSignal, ServiceSpec,
    ShutdownTimeout, Strategy, TimeLimit,
};
use crate::types::{Address, Details, ExitStatus, Pipe, Signal, SignalSet, Stdin, Wchan};
use proptest::collection::vec;
use proptest::option;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::strategy::Strategy as _;
use std::time::Duration;

pub const PORT: Address = Address::Tcp { ip: 0, port: 80 };

/// How a process behaves, and where it sits in its tree.
#[derive(Clone, Debug)]
pub struct Program {
    pub details: Details,
    /// How long it takes to exit after a signal that it handles.
    pub drains_in: Option<Duration>,
    /// When it exits by itself.
    pub lives: Option<Duration>,
    pub code: u8,
    /// Stuck in the kernel, where even SIGKILL does nothing.
    pub unkillable: bool,
    pub parent_index: usize,
    pub own_group: bool,
    /// As `su` does.
    pub drops_tag: bool,
}

#[derive(Clone, Debug)]
pub enum Happening {
    Signal(Signal, bool),
    Crash(usize, ExitStatus),
    Fork(usize, Box<Program>),
    Health(usize, bool),
    Restart(usize),
    Start(usize),
    Stop(usize),
}

#[derive(Clone, Debug)]
pub struct Scenario {
    pub config: Config,
    /// A process tree for each service, root first. An empty one cannot be started.
    pub trees: Vec<Vec<Program>>,
    /// The tree of each hook and each `exec:` check.
    pub hook: Vec<Program>,
    /// Each with the time since the one before. The last is a stop request.
    pub happenings: Vec<(Duration, Happening)>,
    pub connections_close_at: Duration,
    pub blind: bool,
    pub cuts_scans: bool,
    pub is_pid_1: bool,
}

fn time() -> impl proptest::strategy::Strategy<Value = Duration> {
    prop_oneof![Just(0), 0..200u64, 0..3000u64, 0..30_000u64].prop_map(Duration::from_millis)
}

fn stop_signal() -> impl proptest::strategy::Strategy<Value = Signal> {
    select(vec![Signal::TERM, Signal::INT, Signal::WINCH, Signal::QUIT])
}

fn program() -> impl proptest::strategy::Strategy<Value = Program> {
    let set = |most| {
        vec(stop_signal(), 0..=most)
            .prop_map(|all| all.into_iter().fold(SignalSet::EMPTY, SignalSet::with))
    };
    let rarely = |share| proptest::bool::weighted(share);
    let name = select(vec![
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
    ]);
    let pipe = select(vec![None, None, None, None, None, Some(Pipe::Open), Some(Pipe::Closed)]);
    let input = option::weighted(0.9, (rarely(0.3), pipe)).prop_map(|input| {
        let (is_background, pipe) = input?;
        let file = if pipe.is_some() { "pipe" } else { "/dev/null" }.into();
        Some(Stdin { file, mode: (!is_background).into(), pipe })
    });
    let details = (set(4), set(1), name, input, rarely(0.2)).prop_map(
        |(caught, ignored, name, input, listens)| Details {
            caught: Some(caught),
            ignored,
            cmdline: name.into(),
            stdin: input,
            wchan: Wchan::Wait,
            listeners: Vec::from_iter(listens.then_some(PORT)),
            ..Details::default()
        },
    );
    let fate = (
        option::weighted(0.8, time()),
        option::weighted(0.15, time()),
        select(vec![0, 0, 0, 3, 143]),
    );
    (details, fate, rarely(0.02), 0..8usize, rarely(0.3), rarely(0.15)).prop_map(
        |(details, (drains_in, lives, code), unkillable, parent_index, own_group, drops_tag)| {
            Program {
                details,
                drains_in,
                lives,
                code,
                unkillable,
                parent_index,
                own_group,
                drops_tag,
            }
        },
    )
}

fn tree() -> impl proptest::strategy::Strategy<Value = Vec<Program>> {
    prop_oneof![1 => Just(Vec::new()), 30 => vec(program(), 1..6)]
}

fn service() -> impl proptest::strategy::Strategy<Value = ServiceSpec> {
    let restart = select(vec![Restart::Never, Restart::OnFailure, Restart::Always]);
    (-2..2i64, 0..7u8, restart, stop_signal(), time(), time()).prop_map(
        |(phase, kind, restart, signal, start, stop)| ServiceSpec {
            phase: Phase::Numbered(phase),
            live_check: (kind == 4)
                .then(|| Check::Tcp(crate::config::Endpoint::Addresses(Vec::new()))),
            max_restarts: (kind == 5).then_some(2),
            drain: (kind == 3)
                .then_some(TimeLimit { value: start, is_given: signal != Signal::INT }),
            kind: if kind == 0 && restart != Restart::Always {
                crate::config::Kind::Step
            } else {
                crate::config::Kind::Daemon
            },
            ready_check: match kind {
                1 => Some(Check::Tcp(crate::config::Endpoint::Addresses(Vec::new()))),
                2 => Some(Check::Exec(Vec::new())),
                _ => None,
            },
            restart,
            is_server: kind != 0 || restart == Restart::Always,
            start_timeout: Some(start + Duration::from_secs(1)),
            stop_signal: Some(signal).filter(|&it| it != Signal::TERM),
            shutdown_timeout: if stop.as_millis() % 3 == 1 {
                ShutdownTimeout::Shared
            } else if stop.as_millis() % 3 == 2 {
                ShutdownTimeout::ByDefault(stop)
            } else {
                ShutdownTimeout::After(stop)
            },
            ..ServiceSpec::command(vec!["service".into()])
        },
    )
}

fn config(most_services: usize) -> impl proptest::strategy::Strategy<Value = Config> {
    let services = (vec(service(), 0..=most_services), option::of(stop_signal()), time(), 0..4u8);
    let steps = (any::<[bool; 3]>(), time(), time(), time(), option::of(time()));
    let strategy =
        select(vec![Strategy::Rules, Strategy::Rules, Strategy::WholeGroup, Strategy::SingleChild]);
    let second = select(vec![SecondSignal::Force, SecondSignal::Ignore]);
    (services, steps, strategy, second, 0..8u8, select(vec![vec![], vec![], vec![3], vec![5, 143]]))
        .prop_map(|(services, steps, strategy, second_signal, mode, ok_exits)| {
            let (mut services, stop_signal, timeout, with_command) = services;
            let ([pre_stop, drain, post_stop], pre_stop_delay, drain_timeout, hook_timeout, spare) =
                steps;
            services.sort_by_key(|service| service.phase);
            for (id, service) in services.iter_mut().enumerate() {
                service.name = id.to_string();
            }
            if with_command > 0 || services.is_empty() {
                let shutdown_timeout = match spare {
                    Some(_) if with_command == 1 => ShutdownTimeout::Shared,
                    None if with_command == 1 => ShutdownTimeout::ByDefault(timeout),
                    _ => ShutdownTimeout::After(timeout),
                };
                services.push(ServiceSpec {
                    stop_signal,
                    shutdown_timeout,
                    wait_all: mode < 2,
                    is_server: mode == 3,
                    ok_exits: ok_exits.clone(),
                    ..ServiceSpec::command(vec!["command".into()])
                });
            }
            let mut options = Options {
                pre_stop: pre_stop.then(Vec::new),
                post_stop: post_stop.then(Vec::new),
                drain_ports: Vec::from_iter(drain.then_some(80)),
                batch: mode == 2,
                pre_stop_delay,
                drain_timeout: TimeLimit::given(drain_timeout),
                hook_timeout: TimeLimit::given(hook_timeout),
                platform_limit: if spare.is_none() && mode % 2 == 0 {
                    PlatformLimit::Assumed
                } else {
                    PlatformLimit::Known
                },
                short_platform_limit: (mode % 2 == 0).then_some(DOCKER_LIMIT),
                strategy,
                second_signal,
                ..Options::default()
            };
            // The least that a grace must leave is less than the default.
            options.grace = spare.map(|_| Duration::ZERO);
            options.grace =
                spare.map(|spare| Budget::new(&options, &services).total().unwrap() + spare);
            Config { options, services }
        })
}

fn happening() -> impl proptest::strategy::Strategy<Value = Happening> {
    let status = select(vec![
        ExitStatus::Exited(0),
        ExitStatus::Exited(5),
        ExitStatus::Killed(Signal::KILL),
    ]);
    prop_oneof![
           1 => Just(Happening::Signal(Signal::TERM, false)),
           1 => any::<bool>().prop_map(|typed| Happening::Signal(Signal::INT, typed)),
           1 => Just(Happening::Signal(Signal::HUP, false)),
           3 => (any::<usize>(), status).prop_map(|(who, status)| Happening::Crash(who, status)),
           2 => any::<usize>().prop_map(Happening::Restart),
    1 => any::<usize>().prop_map(Happening::Start),
    1 => any::<usize>().prop_map(Happening::Stop),
           2 => (any::<usize>(), program()).prop_map(|(who, program)| Happening::Fork(who, Box::new(program))),
           4 => (any::<usize>(), proptest::bool::weighted(0.8)).prop_map(|(who, up)| Happening::Health(who, up)),
       ]
}

pub fn scenario(most_services: usize) -> impl proptest::strategy::Strategy<Value = Scenario> {
    let world = (
        vec(tree(), most_services + 1),
        vec(program(), 1..3),
        time(),
        proptest::bool::weighted(0.15),
        any::<bool>(),
        any::<bool>(),
    );
    (config(most_services), world, vec((time(), happening()), 0..10), time()).prop_map(
        |(config, world, mut happenings, last)| {
            let (trees, hook, connections_close_at, blind, is_pid_1, cuts_scans) = world;
            happenings.push((last, Happening::Signal(Signal::TERM, false)));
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
        },
    )
}
