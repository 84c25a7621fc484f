//! What holds for every order of signals, exits and times.
//!
//! `docs/stopping.md` defines the terms.

use super::kernel::{Delivery, Modelled};
use super::scenario::{Happening, scenario};
use super::world::{Entry, World};
use crate::config::{
    Budget, Check, CheckId, CheckKind, Phase, Restart, SecondSignal, ServiceSpec, ShutdownTimeout,
    budget,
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
struct PrintOnPanic<'w> {
    world: &'w World<'w>,
}

impl Drop for PrintOnPanic<'_> {
    #[allow(clippy::print_stderr)]
    fn drop(&mut self) {
        if !std::thread::panicking() {
            return;
        }
        for Entry { at, action, .. } in &self.world.record {
            if matches!(action, Action::Log(_) | Action::Send(..)) {
                eprintln!("{at:?} {action:?}");
            }
        }
    }
}

fn check_every_rule(world: &World<'_>) {
    let _printer = PrintOnPanic { world };
    let ending = world.ending.as_ref().expect("the run never ended");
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
    world.record.iter().filter_map(|entry| match &entry.action {
        Action::Log(note) => Some(note),
        _ => None,
    })
}

/// The places in the record of the notes that `is_wanted` accepts.
fn places(world: &World<'_>, is_wanted: impl Fn(&LogEvent) -> bool) -> Vec<usize> {
    let has_wanted_note = |&place: &usize| match &world.record[place].action {
        Action::Log(note) => is_wanted(note),
        _ => false,
    };
    (0..world.record.len()).filter(has_wanted_note).collect()
}

fn early_calls(world: &World<'_>) -> Vec<usize> {
    places(world, |note| matches!(note, LogEvent::EarlyCall(_)))
}

fn is_in_last_call(world: &World<'_>, place: usize) -> bool {
    let last_calls = places(world, |note| matches!(note, LogEvent::LastCall(_)));
    last_calls.iter().any(|&call| world.record[call].at == world.record[place - 1].at)
}

fn spec_of<'w>(world: &'w World<'_>, id: ServiceId) -> &'w ServiceSpec {
    &world.scenario.config.services[id.0 as usize]
}

fn phase_of(world: &World<'_>, modelled: &Modelled) -> Option<Phase> {
    match modelled.unit {
        Unit::Service(id) => Some(spec_of(world, id).phase),
        Unit::Hook(_) | Unit::Check(_) => None,
    }
}

fn has_unkillable(world: &World<'_>) -> bool {
    world.kernel.processes.iter().any(|modelled| modelled.program.unkillable)
}

fn stop_signals(modelled: &Modelled) -> impl Iterator<Item = &Delivery> {
    modelled.heard.iter().filter(|delivery| ![Signal::HUP, Signal::KILL].contains(&delivery.signal))
}

fn is_named(modelled: &Modelled, names: &[&str]) -> bool {
    names.iter().any(|name| modelled.process.details.cmdline == name.as_bytes())
}

fn reads_pipe(modelled: &Modelled) -> bool {
    modelled.process.details.stdin.as_ref().is_some_and(|stdin| stdin.pipe.is_some())
}

fn answers_every_order(world: &World<'_>) {
    let replies = world.record.iter().filter(|entry| matches!(entry.action, Action::Reply(..)));
    assert_eq!(replies.count(), world.orders);
}

fn ends_inside_the_budget(world: &World<'_>) {
    let Some(request) = world.requests.first() else {
        return;
    };
    let config = &world.scenario.config;
    let took = world.kernel.now - request.at;
    if let Some(grace) = config.options.grace {
        assert!(took < grace, "took {took:?} of {grace:?}");
        return;
    }

    // Scans pause just before any service's SIGKILL, which can hold up another phase that long.
    let pauses = LAST_SCAN_LEAD * (config.services.len() as u32 - 1);
    let limits =
        Budget::new(&config.options, &config.services).total().unwrap() - budget::MARGIN + pauses;
    // An unkillable or unseen process may end during the wait after SIGKILL. That is not logged.
    let waits = if world.scenario.blind || has_unkillable(world) {
        let phases = config.services.chunk_by(|one, next| one.phase == next.phase);
        phases.count() + 1
    } else {
        notes(world).filter(|note| matches!(note, LogEvent::Abandoned(_))).count()
    };
    assert!(took <= limits + KILL_WAIT * waits as u32, "took {took:?} of {limits:?}");
}

/// Before the last call, no child is signalled ahead of its parent, or behind its parent's back.
fn signals_in_the_order_of_the_tree(world: &World<'_>) {
    let scenario = world.scenario;
    let has_ctrl_c = scenario
        .happenings
        .iter()
        .any(|timed| matches!(timed.happening, Happening::Signal { is_typed: true, .. }));
    let signals_groups = scenario.config.options.strategy == crate::config::Strategy::WholeGroup;
    if scenario.blind || signals_groups || has_ctrl_c {
        return;
    }
    for index in 0..world.kernel.processes.len() {
        signals_child_in_its_turn(world, index);
    }
}

fn signals_child_in_its_turn(world: &World<'_>, index: usize) {
    let all = &world.kernel.processes;
    let child = &all[index];
    let pid = child.process.pid;
    let Some(parent_index) = child.forked_by else {
        return;
    };
    let Some(&Delivery { place, .. }) = stop_signals(child).next() else {
        return;
    };
    let parent = &all[parent_index];
    let is_orphan = parent.ended.is_some_and(|ended| ended < place);
    if is_orphan || is_named(parent, &["su"]) || is_in_last_call(world, place) {
        return;
    }

    // A signal that the parent would ignore is not sent, or leaves no trace.
    let details = &parent.process.details;
    let may_ignore =
        details.ignored != SignalSet::EMPTY || (parent.is_root && details.ignores(Signal::WINCH));
    let is_after_early_call = early_calls(world).iter().any(|&call| call < place);
    let is_before_parent = stop_signals(parent).next().is_none_or(|first| first.place > place);
    if is_after_early_call && is_named(parent, &["sh", "bash", "cron", "yarn"]) && is_before_parent
    {
        let is_graceful = child.process.details.catches(Signal::TERM);
        assert!(is_graceful || may_ignore, "pid {pid} would only die");
        return;
    }

    let Some(&Delivery { signal, .. }) =
        stop_signals(parent).find(|delivery| delivery.place < place)
    else {
        assert!(may_ignore, "pid {pid} came before its parent");
        return;
    };
    // A wrapper would pass INT on only to its shell, and the signal would go no further.
    if signal == Signal::INT && is_named(parent, &["yarn"]) && is_named(child, &["sh", "bash"]) {
        return;
    }
    if !is_named(parent, &["sh", "bash"]) {
        assert!(!details.catches(signal), "pid {pid} has a living handler");
    } else if details.catches(signal) && details.catches(Signal::TERM) {
        let has_children = all.iter().any(|other| other.forked_by == Some(index));
        let is_in_pipeline =
            all.iter().any(|other| other.forked_by == child.forked_by && reads_pipe(other));
        let is_finite = is_named(child, &["job"]) && child.process.details.listeners.is_empty();
        assert!(!is_finite || has_children || is_in_pipeline, "pid {pid} is a trap's job");
    }
}

/// A main process, or a daemon under `--wait-all`, that fails in the shutdown fails the run.
fn never_exits_0_after_a_failure(world: &World<'_>, ending: &RunResult) {
    let Some(request) = world.requests.first() else {
        return;
    };
    if ending.code != 0 {
        return;
    }

    let all = &world.kernel.processes;
    for modelled in all {
        let Unit::Service(id) = modelled.unit else {
            continue;
        };
        // These are the codes with which a scenario makes a process fail.
        let Some(ExitStatus::Exited(code @ (3 | 5))) = modelled.status else {
            continue;
        };
        let ended_at = modelled.ended_at.unwrap();
        if ended_at <= request.at || modelled.program.unkillable {
            continue;
        }

        let spec = spec_of(world, id);
        let has_launcher_ended = all.iter().any(|root| {
            root.is_root && root.unit == modelled.unit && ended_before(root, request.at)
        });
        let was_orphan =
            modelled.forked_by.is_some_and(|parent| ended_before(&all[parent], ended_at));
        let is_daemon = spec.wait_all && was_orphan && modelled.traceable && has_launcher_ended;
        if modelled.is_root || is_daemon {
            assert!(spec.ok_exits.contains(&code), "pid {} exited {code}", modelled.process.pid);
        }
    }
}

fn ended_before(modelled: &Modelled, time: Time) -> bool {
    modelled.ended_at.is_some_and(|ended_at| ended_at < time)
}

fn asks_nobody_twice_before_the_last_call(world: &World<'_>) {
    let early_call = early_calls(world).pop();
    for modelled in world.kernel.processes.iter().filter(|modelled| !modelled.program.unkillable) {
        let before =
            stop_signals(modelled).filter(|delivery| !is_in_last_call(world, delivery.place));
        let is_after_early_call = early_call
            .is_some_and(|call| stop_signals(modelled).any(|delivery| delivery.place > call));
        // Without `/proc`, PID 1 ends by signalling everyone. A known program may get a follow-up.
        let may_get_two =
            world.scenario.blind || (is_after_early_call && is_known_program(&modelled.process));
        let most = if may_get_two { 2 } else { 1 };
        assert!(before.count() <= most, "{:?}", modelled.heard);
    }
}

/// A process that ignores no stop signal gets one before SIGKILL, if there is time.
fn reaches_everyone_by_the_last_call(world: &World<'_>) {
    let config = &world.scenario.config;
    let has_time = |spec: &ServiceSpec| match spec.shutdown_timeout {
        ShutdownTimeout::After(limit) | ShutdownTimeout::ByDefault(limit) => {
            limit >= Duration::from_millis(50)
        }
        ShutdownTimeout::Shared | ShutdownTimeout::Never => true,
    };
    // The wait for a process that outlives SIGKILL can use up the grace.
    let may_use_up_grace = config.options.grace.is_some() && has_unkillable(world);
    if !config.services.iter().all(has_time) || may_use_up_grace || world.scenario.blind {
        return;
    }

    let all = &world.kernel.processes;
    for modelled in all {
        let was_born_with_its_root = all
            .iter()
            .any(|root| root.is_root && root.born == modelled.born && root.unit == modelled.unit);
        let hears_all = modelled.process.details.ignored == SignalSet::EMPTY && !modelled.is_root;
        let was_killed = modelled.heard.iter().any(|delivery| delivery.signal == Signal::KILL);
        if matches!(modelled.unit, Unit::Service(_))
            && was_born_with_its_root
            && hears_all
            && modelled.traceable
            && was_killed
        {
            let pid = modelled.process.pid;
            assert_ne!(stop_signals(modelled).count(), 0, "pid {pid} was never asked");
        }
    }
}

fn gives_one_outcome_that_matches_its_code(world: &World<'_>, ending: &RunResult) {
    let exits = world.record.iter().filter(|entry| matches!(entry.action, Action::Exit(_)));
    assert_eq!(exits.count(), 1);

    let requested_at = world.requests.first().map(|request| request.at);
    // A repeat within 100 ms is a duplicate, and forces nothing.
    let is_repeated = world
        .requests
        .iter()
        .any(|request| request.at - requested_at.unwrap() >= Duration::from_millis(100));
    let forces = is_repeated && world.scenario.config.options.second_signal == SecondSignal::Force;
    assert_eq!(ending.outcome == Outcome::Forced, forces);
    assert_eq!(ending.outcome == Outcome::Failed, ending.reason.is_some());

    match ending.outcome {
        Outcome::Exited => assert_eq!(requested_at, None),
        Outcome::Clean | Outcome::Incomplete => {
            assert!(ending.code == 0 && !overran_in_the_stop(world))
        }
        Outcome::Failed => assert_ne!(ending.code, 0),
        Outcome::Forced => assert_eq!(ending.code, 2),
        Outcome::TimedOut => {
            let overran = notes(world)
                .any(|note| matches!(note, LogEvent::LastCall(_) | LogEvent::Killed(..)));
            assert!(ending.code == 137 && overran && requested_at.is_some());
        }
    }
}

/// Whether a service needed the last call or SIGKILL in the stop, before the post-stop hook.
fn overran_in_the_stop(world: &World<'_>) -> bool {
    // A known program's follow-up signal is no overrun, even at the last call.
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
    let begins_hook =
        |note: &LogEvent| matches!(note, LogEvent::StageBegan(budget::Stage::PostStopHook, _));

    let stop_began = world.record.iter().position(|entry| entry.readiness == Readiness::Stopping);
    let stop_ended = places(world, begins_hook).pop().unwrap_or(usize::MAX);
    places(world, is_overrun).iter().any(|place| (stop_began.unwrap()..stop_ended).contains(place))
}

fn leaves_nothing_that_it_could_kill(world: &World<'_>) {
    if has_unkillable(world) {
        return;
    }
    let out_of_reach = world.scenario.blind && !world.scenario.is_pid_1;
    for left in world.kernel.living() {
        let in_known_group = left.in_roots_group && matches!(left.unit, Unit::Service(_));
        assert!(out_of_reach && !in_known_group, "pid {} was left", left.process.pid);
    }
}

fn is_never_ready_or_starting_after_a_request(world: &World<'_>) {
    let Some(request) = world.requests.first() else {
        return;
    };
    for entry in &world.record[request.place..] {
        assert!(!matches!(entry.action, Action::Start(Start { unit: Unit::Service(_), .. })));
        assert_eq!(entry.readiness, Readiness::Stopping);
    }
}

fn starts_each_phase_after_the_one_below(world: &World<'_>) {
    for started in &world.kernel.processes {
        let Some(phase) = phase_of(world, started) else {
            continue;
        };
        let pid = started.process.pid;
        for (index, spec) in world.scenario.config.services.iter().enumerate() {
            let id = ServiceId(index as u32);
            if spec.phase < phase {
                let was_ready = was_ready_before(world, id, started.born);
                assert!(was_ready, "pid {pid} started before service {id:?} was ready");
            }
        }
    }
}

fn was_ready_before(world: &World<'_>, id: ServiceId, place: usize) -> bool {
    let spec = spec_of(world, id);
    let processes_of =
        |unit| world.kernel.processes.iter().filter(move |modelled| modelled.unit == unit);
    let has_succeeded = |modelled: &Modelled| {
        modelled.status == Some(ExitStatus::Exited(0)) && modelled.ended < Some(place)
    };
    match spec.ready_check {
        Some(Check::Exec(_)) => {
            let check = Unit::Check(CheckId { service: id, kind: CheckKind::Ready });
            processes_of(check).any(|modelled| modelled.is_root && has_succeeded(modelled))
        }
        Some(_) => world.passed.iter().any(|check| check.service == id && check.place < place),
        None if spec.is_step() => processes_of(Unit::Service(id)).any(has_succeeded),
        None => processes_of(Unit::Service(id)).any(|modelled| modelled.born < place),
    }
}

fn asks_each_phase_after_the_one_above(world: &World<'_>) {
    for (place, entry) in world.record.iter().enumerate() {
        let Action::Log(LogEvent::StageBegan(budget::Stage::Stop(phase), _)) = entry.action else {
            continue;
        };
        for modelled in world.kernel.processes.iter().filter(|modelled| modelled.traceable) {
            let Unit::Service(id) = modelled.unit else {
                continue;
            };
            if spec_of(world, id).phase > phase {
                let is_waited_for = holds_up_lower_phases(world, id, modelled, place);
                assert!(!is_waited_for, "{phase:?} was asked too early");
            } else if !may_be_stopped_out_of_turn(world, id, modelled) {
                let is_in_turn =
                    |delivery: &Delivery| delivery.signal == Signal::HUP || delivery.place > place;
                assert!(modelled.heard.iter().all(is_in_turn));
            }
        }
    }
}

/// Whether, at `place`, the phases below must still wait for this process of the service `id`.
fn holds_up_lower_phases(
    world: &World<'_>,
    id: ServiceId,
    modelled: &Modelled,
    place: usize,
) -> bool {
    let is_alive = modelled.born <= place && modelled.ended.is_none_or(|ended| ended > place);
    let is_service_stuck = world
        .kernel
        .processes
        .iter()
        .any(|other| other.program.unkillable && other.unit == modelled.unit);
    let overtakings = places(world, |note| matches!(note, LogEvent::Overtaken(_)));
    let is_overtaken = spec_of(world, id).shutdown_timeout == ShutdownTimeout::Shared
        && overtakings.iter().any(|&overtaking| overtaking < place);
    is_alive && !is_service_stuck && !is_overtaken
}

/// A service that hangs or gets an order is stopped whenever that happens. So are the leftovers
/// of an instance that crashed.
fn may_be_stopped_out_of_turn(world: &World<'_>, id: ServiceId, modelled: &Modelled) -> bool {
    let spec = spec_of(world, id);
    let orders = [LogEvent::Restarting(id), LogEvent::Stopping(id), LogEvent::Starting(id)];
    let has_order = notes(world).any(|note| orders.contains(note)) || has_stop_order(world, id);
    let may_be_leftover = !modelled.is_root && spec.restart != Restart::Never;
    spec.live_check.is_some() || has_order || may_be_leftover
}

/// Reads the scenario, because the log shows no stop order for a service that has only leftovers.
fn has_stop_order(world: &World<'_>, id: ServiceId) -> bool {
    let count = world.scenario.config.services.len();
    world.scenario.happenings.iter().any(|timed| match timed.happening {
        Happening::Stop(who) => id == ServiceId((who % count) as u32),
        _ => false,
    })
}

fn waits_out_the_delay(world: &World<'_>) {
    let delay = world.record.iter().find(|entry| {
        matches!(entry.action, Action::Log(LogEvent::StageBegan(budget::Stage::PreStopDelay, _)))
    });
    let signal = world.record.iter().find(|entry| match entry.action {
        Action::Log(LogEvent::Signalling(id, ..)) => spec_of(world, id).is_command(),
        _ => false,
    });
    if let (Some(delay), Some(signal)) = (delay, signal) {
        assert!(signal.at >= delay.at + world.scenario.config.options.pre_stop_delay);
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
    for Entry { at, action, .. } in &world.record {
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
                assert!(held_signal_at.is_none_or(|signal_at| *at >= signal_at + timeout));
                return;
            }
            _ => {}
        }
    }
}
