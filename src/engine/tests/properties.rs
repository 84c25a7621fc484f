//! What holds for every order of signals, exits and times.

use super::kernel::Modelled;
use super::scenario::{Happening, scenario};
use super::world::World;
use crate::config::{
    Budget, Check, CheckId, CheckKind, Phase, SecondSignal, ShutdownTimeout, budget,
};
use crate::engine::stop::escalation::{KILL_WAIT, LAST_SCAN_LEAD};
use crate::engine::*;
use crate::seeded;
use crate::types::SignalSet;
use proptest::prelude::*;
use std::time::Duration;

proptest! {
    #![proptest_config(seeded(1500))]

    #[test]
    fn a_lone_command_is_stopped_by_the_rules(scenario in scenario(0)) {
        check_every_rule(&World::play(&scenario));
    }

    #[test]
    fn services_are_started_and_stopped_by_the_rules(scenario in scenario(5)) {
        check_every_rule(&World::play(&scenario));
    }
}

/// Shows the record of a scenario that fails.
struct Witness<'w>(&'w World<'w>);

impl Drop for Witness<'_> {
    #[allow(clippy::print_stderr)]
    fn drop(&mut self) {
        let logged =
            self.0.record.iter().filter(|it| matches!(it.1, Action::Log(_) | Action::Send(..)));
        for (at, action, _) in logged.filter(|_| std::thread::panicking()) {
            eprintln!("{at:?} {action:?}");
        }
    }
}

fn check_every_rule(world: &World<'_>) {
    let _witness = Witness(world);
    let ending = world.ending.as_ref().expect("it never ended");
    ends_inside_the_budget(world);
    asks_nobody_twice_before_the_last_call(world);
    gives_one_outcome_that_matches_its_code(world, ending);
    leaves_nothing_that_it_could_kill(world);
    is_never_ready_or_starting_after_a_request(world);
    starts_each_phase_after_the_one_below(world);
    answers_every_order(world);
    never_exits_0_after_a_failure(world, ending);
    signals_in_the_order_of_the_tree(world);
    if ending.outcome != Outcome::Forced {
        asks_each_phase_after_the_one_above(world);
        waits_out_the_delay(world);
        reaches_everyone_by_the_last_call(world);
        gives_a_written_timeout_from_the_signal(world);
    }
}

fn notes<'w>(world: &'w World<'_>) -> impl Iterator<Item = &'w LogEvent> {
    world.record.iter().filter_map(|(_, action, _)| match action {
        Action::Log(note) => Some(note),
        _ => None,
    })
}

fn phase_of(world: &World<'_>, modelled: &Modelled) -> Option<Phase> {
    match modelled.unit {
        Unit::Service(id) => Some(world.scenario.config.services[id.0 as usize].phase),
        Unit::Hook(_) | Unit::Check(_) => None,
    }
}

fn answers_every_order(world: &World<'_>) {
    assert_eq!(
        world.record.iter().filter(|it| matches!(it.1, Action::Reply(..))).count(),
        world.orders
    );
}

fn ends_inside_the_budget(world: &World<'_>) {
    let Some(&(requested, _)) = world.requests.first() else {
        return;
    };
    let config = &world.scenario.config;
    let took = world.kernel.now - requested;
    if let Some(grace) = config.options.grace {
        return assert!(took < grace, "took {took:?} of {grace:?}");
    }
    // Scans pause just before any service's SIGKILL, which can hold up another phase that long.
    let pauses = LAST_SCAN_LEAD * (config.services.len() as u32 - 1);
    let limits =
        Budget::new(&config.options, &config.services).total().unwrap() - budget::MARGIN + pauses;
    let waits = notes(world).filter(|note| matches!(note, LogEvent::Abandoned(_))).count() as u32;
    // What cannot be killed or seen may end by itself during a wait, which then leaves no note.
    let slow = world.scenario.blind || world.kernel.processes.iter().any(|m| m.program.unkillable);
    let waits = if slow {
        config.services.chunk_by(|a, b| a.phase == b.phase).count() as u32 + 1
    } else {
        waits
    };
    assert!(took <= limits + KILL_WAIT * waits, "took {took:?} of {limits:?}");
}

/// The places in the record of the notes that `is_wanted`.
fn places(world: &World<'_>, is_wanted: impl Fn(&LogEvent) -> bool) -> Vec<usize> {
    let is_it =
        |&place: &usize| matches!(&world.record[place].1, Action::Log(note) if is_wanted(note));
    (0..world.record.len()).filter(is_it).collect()
}

fn stop_signals(modelled: &Modelled) -> impl Iterator<Item = &(Signal, usize)> {
    let heard = modelled.heard.iter();
    heard.filter(|heard| ![Signal::HUP, Signal::KILL].contains(&heard.0))
}

fn is_in_last_call(world: &World<'_>, place: usize) -> bool {
    let last_calls = places(world, |note| matches!(note, LogEvent::LastCall(_)));
    last_calls.iter().any(|&it| world.record[it].0 == world.record[place - 1].0)
}

/// Before the last call, no child is signalled ahead of its parent, or behind its parent's back.
fn signals_in_the_order_of_the_tree(world: &World<'_>) {
    let (scenario, all) = (world.scenario, &world.kernel.processes);
    let is_ctrl_c = |it: &(Duration, Happening)| matches!(it.1, Happening::Signal(_, true));
    if scenario.blind
        || scenario.config.options.strategy == crate::config::Strategy::WholeGroup
        || scenario.happenings.iter().any(is_ctrl_c)
    {
        return;
    }
    for (index, child) in all.iter().enumerate() {
        let Some((parent, &(_, place))) =
            child.forked_by.map(|it| &all[it]).zip(stop_signals(child).next())
        else {
            continue;
        };
        let (details, pid) = (&parent.process.details, child.process.pid);
        let is_named = |it: &Modelled, names: &[&str]| {
            names.iter().any(|name| it.process.details.cmdline == name.as_bytes())
        };
        if parent.ended.is_some_and(|at| at < place)
            || is_named(parent, &["su"])
            || is_in_last_call(world, place)
        {
            continue;
        }
        let is_after_early_call = places(world, |note| matches!(note, LogEvent::EarlyCall(_)))
            .iter()
            .any(|&it| it < place);
        // A signal that it would ignore is not sent, or leaves no trace.
        let may_ignore = details.ignored != SignalSet::EMPTY
            || (parent.is_root && details.ignores(Signal::WINCH));
        if is_after_early_call
            && is_named(parent, &["sh", "bash", "cron", "yarn"])
            && stop_signals(parent).next().is_none_or(|it| it.1 > place)
        {
            assert!(
                child.process.details.catches(Signal::TERM) || may_ignore,
                "pid {pid} would only die"
            );
            continue;
        }
        let Some(&(signal, _)) = stop_signals(parent).find(|it| it.1 < place) else {
            assert!(may_ignore, "pid {pid} came before its parent");
            continue;
        };
        // A wrapper would pass INT on to its shell alone, where it would end.
        if signal == Signal::INT && is_named(parent, &["yarn"]) && is_named(child, &["sh", "bash"])
        {
            continue;
        }
        if !is_named(parent, &["sh", "bash"]) {
            assert!(!details.catches(signal), "pid {pid} has a living handler");
        } else if details.catches(signal) && details.catches(Signal::TERM) {
            let reads_pipe = |it: &Modelled| {
                it.process.details.stdin.as_ref().is_some_and(|it| it.pipe.is_some())
            };
            let is_alone = !all.iter().any(|it| {
                it.forked_by == Some(index) || (it.forked_by == child.forked_by && reads_pipe(it))
            });
            let is_finite = is_named(child, &["job"]) && child.process.details.listeners.is_empty();
            assert!(!(is_finite && is_alone), "pid {pid} is a trap's job");
        }
    }
}

/// A main process, or a daemon under `--wait-all`, that fails in the shutdown fails the run.
fn never_exits_0_after_a_failure(world: &World<'_>, ending: &RunResult) {
    let (Some(&(signalled_at, _)), 0) = (world.requests.first(), ending.code) else {
        return;
    };
    let all = &world.kernel.processes;
    for modelled in
        all.iter().filter(|it| it.ended_at > Some(signalled_at) && !it.program.unkillable)
    {
        let (Unit::Service(id), Some(ExitStatus::Exited(code @ (3 | 5)))) =
            (modelled.unit, modelled.status)
        else {
            continue;
        };
        let spec = &world.scenario.config.services[id.0 as usize];
        let has_launched = |it: &Modelled| {
            it.is_root
                && it.unit == modelled.unit
                && it.ended_at.is_some_and(|at| at < signalled_at)
        };
        let was_orphan = modelled
            .forked_by
            .is_some_and(|it| all[it].ended_at.is_some_and(|at| Some(at) < modelled.ended_at));
        let is_daemon =
            spec.wait_all && was_orphan && modelled.traceable && all.iter().any(has_launched);
        assert!(
            !(modelled.is_root || is_daemon) || spec.ok_exits.contains(&code),
            "pid {} exited {code}",
            modelled.process.pid
        );
    }
}

fn asks_nobody_twice_before_the_last_call(world: &World<'_>) {
    for modelled in world.kernel.processes.iter().filter(|it| !it.program.unkillable) {
        let before = stop_signals(modelled).filter(|heard| !is_in_last_call(world, heard.1));
        // Without `/proc`, PID 1 ends by signalling everyone. A known program may get a follow-up.
        let early_call = places(world, |note| matches!(note, LogEvent::EarlyCall(_))).pop();
        let is_after_early_call =
            early_call.is_some_and(|at| stop_signals(modelled).any(|it| it.1 > at));
        let may_get_two =
            world.scenario.blind || (is_after_early_call && is_known_program(&modelled.process));
        assert!(before.count() <= 1 + usize::from(may_get_two), "{:?}", modelled.heard);
    }
}

/// Whoever would have heard a stop signal has had one before SIGKILL, if there was time for it.
fn reaches_everyone_by_the_last_call(world: &World<'_>) {
    let has_time = |id: ServiceId| {
        let timeout = world.scenario.config.services[id.0 as usize].shutdown_timeout;
        !matches!(timeout, ShutdownTimeout::After(limit) | ShutdownTimeout::ByDefault(limit) if limit < Duration::from_millis(50))
    };
    let are_all_given_time = (0..world.scenario.config.services.len() as u32).map(ServiceId).all(has_time)
        // The wait for a process that outlives SIGKILL can use up the grace.
        && !(world.scenario.config.options.grace.is_some() && world.kernel.processes.iter().any(|it| it.program.unkillable));
    for modelled in
        world.kernel.processes.iter().filter(|_| are_all_given_time && !world.scenario.blind)
    {
        let was_born_with_its_root = world
            .kernel
            .processes
            .iter()
            .any(|it| it.is_root && it.born == modelled.born && it.unit == modelled.unit);
        let hears_all = modelled.process.details.ignored == SignalSet::EMPTY && !modelled.is_root;
        if matches!(modelled.unit, Unit::Service(_))
            && was_born_with_its_root
            && hears_all
            && modelled.traceable
            && modelled.heard.iter().any(|heard| heard.0 == Signal::KILL)
        {
            assert_ne!(
                stop_signals(modelled).count(),
                0,
                "pid {} was never asked",
                modelled.process.pid
            );
        }
    }
}

fn gives_one_outcome_that_matches_its_code(world: &World<'_>, ending: &RunResult) {
    let exits = world.record.iter().filter(|(_, action, _)| matches!(action, Action::Exit(_)));
    assert_eq!(exits.count(), 1);
    let first = world.requests.first().map(|request| request.0);
    let repeated = world
        .requests
        .iter()
        .any(|request| request.0 - first.unwrap() >= Duration::from_millis(100));
    let forces = repeated && world.scenario.config.options.second_signal == SecondSignal::Force;
    assert_eq!(ending.outcome == Outcome::Forced, forces);
    assert_eq!(ending.outcome == Outcome::Failed, ending.reason.is_some());
    let overran =
        notes(world).any(|note| matches!(note, LogEvent::LastCall(_) | LogEvent::Killed(..)));
    let is_after_hook =
        |note: &LogEvent| matches!(note, LogEvent::StageBegan(budget::Stage::PostStopHook, _));
    // A known program's follow-up is its own stop, even at the last call.
    let is_known = |named: &ProcessInfo| {
        let mut all = world.kernel.processes.iter().map(|modelled| &modelled.process);
        all.any(|process| process.pid == named.pid && is_known_program(process))
    };
    let is_overrun = |note: &LogEvent| match note {
        LogEvent::LastCall(signalled) => {
            signalled.count == 0 || !signalled.first.iter().all(is_known)
        }
        other => matches!(other, LogEvent::Killed(Unit::Service(_), _)),
    };
    let stop_began = world.record.iter().position(|it| it.2 == Readiness::Stopping);
    let stop_ended = places(world, is_after_hook).pop().unwrap_or(usize::MAX);
    let in_stop = |place: &usize| (stop_began.unwrap()..stop_ended).contains(place);
    match ending.outcome {
        Outcome::Exited => assert_eq!(first, None),
        Outcome::Clean | Outcome::Incomplete => {
            assert!(ending.code == 0 && !places(world, is_overrun).iter().any(in_stop))
        }
        Outcome::Failed => assert_ne!(ending.code, 0),
        Outcome::Forced => assert_eq!(ending.code, 2),
        Outcome::TimedOut => assert!(ending.code == 137 && overran && first.is_some()),
    }
}

fn leaves_nothing_that_it_could_kill(world: &World<'_>) {
    let out_of_reach = world.scenario.blind && !world.scenario.is_pid_1;
    let stuck = world.kernel.processes.iter().any(|modelled| modelled.program.unkillable);
    for left in world.kernel.living().filter(|_| !stuck) {
        let in_known_group = left.in_roots_group && matches!(left.unit, Unit::Service(_));
        assert!(out_of_reach && !in_known_group, "pid {} was left", left.process.pid);
    }
}

fn is_never_ready_or_starting_after_a_request(world: &World<'_>) {
    let Some(&(_, place)) = world.requests.first() else {
        return;
    };
    for (_, action, readiness) in &world.record[place..] {
        let starts_service =
            matches!(action, Action::Start(it) if matches!(it.unit, Unit::Service(_)));
        assert!(!starts_service && *readiness == Readiness::Stopping);
    }
}

fn starts_each_phase_after_the_one_below(world: &World<'_>) {
    let services = &world.scenario.config.services;
    for started in &world.kernel.processes {
        let Some(phase) = phase_of(world, started) else {
            continue;
        };
        for (id, below) in services
            .iter()
            .zip((0..).map(ServiceId))
            .map(|(spec, id)| (id, spec))
            .filter(|(_, below)| below.phase < phase)
        {
            let mut instances =
                world.kernel.processes.iter().filter(|m| m.unit == Unit::Service(id));
            let was_ready = match below.ready_check {
                Some(Check::Exec(_)) => world.kernel.processes.iter().any(|m| {
                    let has_passed = m.is_root && m.status == Some(ExitStatus::Exited(0));
                    m.unit == Unit::Check(CheckId { service: id, kind: CheckKind::Ready })
                        && has_passed
                        && m.ended < Some(started.born)
                }),
                Some(_) => {
                    world.passed.iter().any(|&(passed, at)| passed == id && at < started.born)
                }
                None if below.is_step() => instances.any(|m| {
                    m.status == Some(ExitStatus::Exited(0)) && m.ended < Some(started.born)
                }),
                None => instances.any(|m| m.born < started.born),
            };
            assert!(
                was_ready,
                "pid {} started before service {id:?} was ready",
                started.process.pid
            );
        }
    }
}

fn asks_each_phase_after_the_one_above(world: &World<'_>) {
    let traceable =
        || world.kernel.processes.iter().filter(|m| m.traceable && phase_of(world, m).is_some());
    for (place, (_, action, _)) in world.record.iter().enumerate() {
        let &Action::Log(LogEvent::StageBegan(budget::Stage::Stop(phase), _)) = action else {
            continue;
        };
        for modelled in
            traceable().filter(|modelled| modelled.born <= place && !modelled.program.unkillable)
        {
            let gone = modelled.ended.is_some_and(|at| at <= place);
            let forked_by_stuck = world
                .kernel
                .processes
                .iter()
                .any(|m| m.program.unkillable && m.unit == modelled.unit);
            let has_shared_deadline = matches!(modelled.unit, Unit::Service(id) if world.scenario.config.services[id.0 as usize].shutdown_timeout == ShutdownTimeout::Shared);
            let is_overtaken = has_shared_deadline
                && places(world, |it| matches!(it, LogEvent::Overtaken(_)))
                    .iter()
                    .any(|&it| it < place);
            assert!(
                gone || forked_by_stuck || is_overtaken || phase_of(world, modelled) <= Some(phase),
                "{phase:?} was asked too early"
            );
        }
        // A lower phase hears nothing yet, but for the leftovers of an instance that crashed.
        let restarts = |m: &Modelled| matches!(m.unit, Unit::Service(id) if world.scenario.config.services[id.0 as usize].restart != crate::config::Restart::Never);
        // One that hangs, or is told to restart, is stopped whenever that happens.
        let is_recalled = |m: &Modelled| matches!(m.unit, Unit::Service(id) if world.scenario.config.services[id.0 as usize].live_check.is_some() || notes(world).any(|it| [LogEvent::Restarting(id), LogEvent::Stopping(id), LogEvent::Starting(id)].contains(it)));
        for root in traceable().filter(|m| {
            !is_recalled(m)
                && !is_told_to_stop(world, m.unit)
                && (m.is_root || !restarts(m))
                && phase_of(world, m) <= Some(phase)
        }) {
            assert!(root.heard.iter().all(|&(signal, at)| signal == Signal::HUP || at > place));
        }
    }
}

/// The log does not show this for a service that has only leftovers.
fn is_told_to_stop(world: &World<'_>, unit: Unit) -> bool {
    let count = world.scenario.config.services.len();
    world.scenario.happenings.iter().any(|(_, happening)| {
        matches!(happening, Happening::Stop(who) if unit == Unit::Service(ServiceId((who % count) as u32)))
    })
}

fn waits_out_the_delay(world: &World<'_>) {
    let began = |stage: budget::Stage| {
        let is_step = |entry: &&(Time, Action, Readiness)| matches!(entry.1, Action::Log(LogEvent::StageBegan(began, _)) if began == stage);
        world.record.iter().find(is_step).map(|entry| entry.0)
    };
    let asked = world.record.iter().find(|(_, action, _)| {
        matches!(action, Action::Log(LogEvent::Signalling(id, ..)) if world.scenario.config.services[id.0 as usize].is_command())
    });
    if let Some((delay_began, asked)) = began(budget::Stage::PreStopDelay).zip(asked) {
        assert!(asked.0 >= delay_began + world.scenario.config.options.pre_stop_delay);
    }
}

fn gives_a_written_timeout_from_the_signal(world: &World<'_>) {
    let config = &world.scenario.config;
    let [command] = &config.services[..] else {
        return;
    };
    let ShutdownTimeout::After(timeout) = command.shutdown_timeout else {
        return;
    };
    let mut held_signal_at = None;
    let mut was_held = false;
    for (at, action, _) in &world.record {
        match action {
            // What a hook has left is killed under the command's name.
            Action::Log(LogEvent::StageBegan(budget::Stage::PostStopHook, _)) => return,
            Action::Log(LogEvent::Decided(_, decision, _)) => {
                was_held |= decision.verdict == Verdict::Hold;
            }
            Action::Log(LogEvent::Signalling(..)) if was_held => held_signal_at = Some(*at),
            // A restart is a stop of its own.
            Action::Start(Start { unit: Unit::Service(_), .. })
            | Action::Log(LogEvent::StageBegan(budget::Stage::Stop(_), _)) => {
                held_signal_at = None;
                was_held = false;
            }
            Action::Log(LogEvent::Killed(Unit::Service(_), _)) => {
                return assert!(held_signal_at.is_none_or(|signal_at| *at >= signal_at + timeout));
            }
            _ => {}
        }
    }
}
