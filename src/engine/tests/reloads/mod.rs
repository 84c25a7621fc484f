//! What orders and reloads promise, over random graphs of steps, daemons, replicas and schedules.

mod files;
mod world;

use crate::config::{Kind, Restart, ServiceSpec};
use crate::control::protocol::Command;
use crate::control::reply::{Failure, Reply, ServiceOutcome, Success, Version};
use crate::control::status::ServiceState;
use crate::engine::{Intent, Service};
use files::{Behaviour, Edit, File, NAMES, comes_after, specs};
use proptest::collection::vec;
use proptest::prelude::*;
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use world::World;

const CASES: u32 = 400;
/// Longer than any chain of slow steps.
const SETTLING_MS: u64 = 300_000;

#[derive(Clone, Debug)]
enum Happening {
    Reload(Edit),
    Start(usize),
    Stop(usize),
    Restart(usize),
    Crash(usize),
}

#[derive(Clone, Debug)]
struct TimedHappening {
    happening: Happening,
    /// How long passes after the happening.
    millis: u64,
}

fn happenings() -> impl Strategy<Value = Vec<TimedHappening>> {
    let who = || 0..NAMES.len();
    let happening = prop_oneof![
        4 => files::edit(0.2).prop_map(Happening::Reload),
        2 => who().prop_map(Happening::Start),
        2 => who().prop_map(Happening::Stop),
        2 => who().prop_map(Happening::Restart),
        1 => who().prop_map(Happening::Crash),
    ];
    let millis = prop_oneof![Just(0), 0..1500u64, 0..60_000u64];
    let timed =
        (happening, millis).prop_map(|(happening, millis)| TimedHappening { happening, millis });
    vec(timed, 0..10)
}

fn names(who: usize) -> Vec<String> {
    vec![NAMES[who].into()]
}

fn outcomes(world: &World, client: u32) -> &[ServiceOutcome] {
    match world.replies.get(&client) {
        Some(Reply::Outcomes(outcomes)) => outcomes,
        _ => &[],
    }
}

/// Plays the happenings, and checks on the way that nothing undoes a stop. Returns the last file.
fn play(world: &mut World, mut file: File, happenings: &[TimedHappening]) -> File {
    let mut stopped = BTreeSet::new();
    for TimedHappening { happening, millis } in happenings {
        let runs_before = world.started.len();
        match *happening {
            Happening::Reload(ref edit) => {
                file = edit.apply_to(&file);
                world.reload(specs(&file));
            }
            Happening::Start(who) | Happening::Restart(who) => {
                stopped.retain(|id| {
                    world.engine.services().spec(*id).is_some_and(|spec| spec.group() != NAMES[who])
                });
                world.order(match happening {
                    Happening::Start(_) => Command::Start { names: names(who) },
                    _ => Command::Restart { names: names(who), rolling: true },
                });
            }
            Happening::Stop(who) => {
                stopped.extend(world.engine.services().named(NAMES[who]));
                world.order(Command::Stop { names: names(who) });
            }
            Happening::Crash(who) => {
                let services = world.services();
                let recovers = |name: &&String| services[*name].spec().restart == Restart::Always;
                let victim =
                    services.keys().filter(recovers).find(|name| name.starts_with(NAMES[who]));
                if let Some(name) = victim.cloned() {
                    world.crash(&name);
                }
            }
        }
        world.pass(*millis);
        for spec in stopped.iter().filter_map(|&id| world.engine.services().spec(id)) {
            let has_run = world.started[runs_before..].iter().any(|run| run.name == spec.name);
            assert!(!has_run, "{} was started after its stop", spec.name);
        }
    }
    file
}

fn summaries(world: &World) -> BTreeMap<String, ServiceState> {
    let summary = |state: ServiceState| match state {
        ServiceState::Running => ServiceState::Scheduled,
        state => state,
    };
    world.services().into_iter().map(|(name, service)| (name, summary(service.summary()))).collect()
}

fn started_world(file: &File) -> World {
    let mut world = World::start(specs(file));
    world.pass(SETTLING_MS);
    world
}

// rustfmt does not reach into the macro, so each body is a function of its own.
proptest! {
    #![proptest_config(crate::seeded(CASES))]

    #[test]
    fn every_order_returns_and_so_does_the_stop(
        file in files::file(0.0),
        happenings in happenings(),
        waits: bool,
    ) {
        check_that_all_returns(file, &happenings, waits)?;
    }

    #[test]
    fn an_order_waits_only_for_orders_about_the_same_services(
        file in files::file(0.0),
        edit in files::edit(0.2),
        millis in 0..5000u64,
    ) {
        check_restarts_during_reload(&file, &edit, millis)?;
    }

    #[test]
    fn a_reload_ends_as_a_start_would_but_for_what_was_done_by_hand(
        file in files::file(0.0),
        happenings in happenings(),
        edit in files::edit(0.0),
    ) {
        check_reload_against_start(file, &happenings, &edit)?;
    }

    #[test]
    fn a_reload_that_fails_leaves_running_whatever_was_running(
        file in files::file(0.0),
        edit in files::edit(0.4),
    ) {
        check_failed_reload(&file, &edit)?;
    }
}

type TestResult = Result<(), TestCaseError>;

fn check_that_all_returns(file: File, happenings: &[TimedHappening], waits: bool) -> TestResult {
    let mut world = World::start(specs(&file));
    play(&mut world, file, happenings);
    if waits {
        world.await_replies();
    }
    world.terminate();
    world.pass(SETTLING_MS);
    prop_assert!(world.result.is_some() && world.unanswered.is_empty());
    Ok(())
}

fn check_restarts_during_reload(file: &File, edit: &Edit, millis: u64) -> TestResult {
    let mut world = started_world(file);
    // A failure in start-up ends the run.
    prop_assume!(world.engine.services().has_started());
    let new = specs(&edit.apply_to(file));
    let bystanders: Vec<String> = world
        .services()
        .into_iter()
        .filter(|(_, service)| {
            service.summary() == ServiceState::Ready && new.contains(service.spec())
        })
        .map(|(name, _)| name)
        .collect();

    world.reload(new);
    world.pass(millis);
    for name in bystanders {
        let client = world.order(Command::Restart { names: vec![name], rolling: true });
        // The slowest stop takes 3 s, and a new instance must then stay up for at most 3 s.
        world.pass(6000);
        prop_assert_eq!(&outcomes(&world, client)[0].result, &Ok(Success::Restarted));
    }
    Ok(())
}

/// Only a service that is meant to be down can keep another from getting its new version.
fn is_caused_by_another_service(failure: &Failure) -> bool {
    matches!(
        failure,
        Failure::Needs(_)
            | Failure::ComesAfter(_)
            | Failure::OtherReplica
            | Failure::TakenBack
            | Failure::KeptBack
    )
}

fn check_reload_against_start(
    file: File,
    happenings: &[TimedHappening],
    edit: &Edit,
) -> TestResult {
    let mut world = World::start(specs(&file));
    let last_file = play(&mut world, file, happenings);
    let file = files::mended(&edit.apply_to(&last_file));
    world.await_replies();
    world.pass(SETTLING_MS);
    prop_assume!(!world.engine.is_shutting_down() && world.engine.services().has_started());

    let mut done = Vec::new();
    let mut by_hand = BTreeMap::new();
    for (name, service) in world.services() {
        if service.summary() == ServiceState::Done {
            done.push(ServiceSpec::clone(service.spec()));
        }
        if matches!(service.intent(), Intent::Started | Intent::Stopped) {
            by_hand.insert(name, service.intent());
        }
    }
    let runs_before = world.started.len();
    let signals_before = world.signalled.len();

    let client = world.reload(specs(&file));
    world.await_replies();
    world.pass(SETTLING_MS);

    let outcomes = outcomes(&world, client);
    for outcome in outcomes {
        if let Err(failure) = &outcome.result {
            prop_assert!(is_caused_by_another_service(failure), "{outcome:?}");
        }
    }
    let has_service_down = by_hand.values().any(|intent| *intent == Intent::Stopped)
        || specs(&file).iter().any(|spec| !spec.autostart);
    if outcomes.iter().any(|outcome| outcome.result.is_err()) {
        prop_assert!(has_service_down, "{outcomes:?}");
        return Ok(());
    }

    let fresh = started_world(&file);
    let actual = summaries(&world);
    let expected = summaries(&fresh);
    prop_assert!(actual.keys().eq(expected.keys()), "{actual:?}");
    for (name, service) in world.services() {
        prop_assert_eq!(service.spec(), fresh.services()[&name].spec());
        let state = actual[&name];
        let waits = has_service_down && [state, expected[&name]].contains(&ServiceState::Waiting);
        let is_up =
            matches!(state, ServiceState::Ready | ServiceState::Scheduled | ServiceState::Done);
        match by_hand.get(&name) {
            _ if done.contains(service.spec()) => prop_assert_eq!(state, ServiceState::Done),
            Some(Intent::Stopped) => prop_assert_eq!(state, ServiceState::Stopped),
            _ if waits => {}
            Some(_) => prop_assert!(is_up, "{name}: {state:?}"),
            None => prop_assert_eq!(state, expected[&name], "{}", name),
        }
    }

    let runs = &world.started[runs_before..];
    prop_assert!(!runs.iter().any(|run| done.contains(run)), "a step ran again");
    let is_good_job =
        |run: &&Rc<ServiceSpec>| run.kind == Kind::Scheduled && Behaviour::of(run).is_good();
    prop_assert_eq!(world.signalled[signals_before..].iter().find(is_good_job), None);
    Ok(())
}

/// A service as it was before a reload.
struct OldService {
    state: ServiceState,
    spec: ServiceSpec,
}

fn outcome_of<'a>(outcomes: &'a [ServiceOutcome], name: &str) -> Option<&'a ServiceOutcome> {
    outcomes.iter().find(|outcome| outcome.service.name == name)
}

fn check_failed_reload(file: &File, edit: &Edit) -> TestResult {
    let mut world = started_world(file);
    let mut before = BTreeMap::new();
    for (name, service) in world.services() {
        let spec = ServiceSpec::clone(service.spec());
        before.insert(name, OldService { state: service.summary(), spec });
    }
    prop_assume!(before.values().all(|old| old.state != ServiceState::Waiting));
    let was_ready = world.engine.readiness();
    let runs_before = world.started.len();

    let new = specs(&edit.apply_to(file));
    let client = world.reload(new.clone());
    world.await_replies();
    let outcomes = outcomes(&world, client).to_vec();
    if outcomes.iter().all(|outcome| outcome.result.is_ok()) && world.replies.contains_key(&client)
    {
        return Ok(());
    }
    world.pass(SETTLING_MS);
    prop_assert!(!world.engine.is_shutting_down() && !world.is_reloading());
    prop_assert_eq!(world.engine.readiness(), was_ready);

    let after = world.services();
    for (name, old) in &before {
        if old.state == ServiceState::Ready {
            check_still_running(&old.spec, outcome_of(&outcomes, name), &after)?;
        }
    }

    let runs = &world.started[runs_before..];
    let has_failed = |spec: &&ServiceSpec| {
        let result = outcome_of(&outcomes, &spec.name).map(|outcome| &outcome.result);
        matches!(result, Some(Err(Failure::Setback(_) | Failure::CannotRun(_))))
    };
    for failed in new.iter().filter(has_failed) {
        for later in new.iter().filter(|later| comes_after(later, failed, &new)) {
            let is_changed = before.get(&later.name).is_none_or(|old| old.spec != *later);
            let has_run = runs.iter().any(|run| **run == *later);
            prop_assert!(
                !(is_changed && has_run),
                "{} ran after {} failed",
                later.name,
                failed.name
            );
            if !before.contains_key(&later.name) && later.autostart {
                prop_assert_eq!(after[&later.name].summary(), ServiceState::Waiting);
            }
        }
    }
    let has_run_missing = runs.iter().any(|run| Behaviour::of(run) == Behaviour::IsMissing);
    prop_assert!(!has_run_missing, "a missing program was not checked first");
    Ok(())
}

/// A service that was ready before a failed reload runs in the version that its outcome names.
fn check_still_running(
    old: &ServiceSpec,
    outcome: Option<&ServiceOutcome>,
    after: &BTreeMap<String, &Service>,
) -> TestResult {
    let result = outcome.map(|outcome| &outcome.result);
    let has_old_port = |service: &&Service| {
        let sockets = &service.spec().listen;
        sockets.iter().any(|socket| old.listen.iter().any(|held| held.overlaps(socket)))
    };
    // The service may have made way for a successor on the same port.
    let is_gone = matches!(result, Some(Ok(Success::Removed | Success::Stopped)));
    if is_gone && after.values().any(has_old_port) {
        return Ok(());
    }

    let name = &old.name;
    let service = after[name];
    let has_moved = matches!(result, Some(Ok(_)));
    let is_daemon_no_more = has_moved && !service.spec().is_daemon();
    prop_assert!(service.is_ready() || is_daemon_no_more, "{name}: {service:?}");
    prop_assert_eq!(**service.spec() == *old, !has_moved, "{}", name);
    if let Some(outcome) = outcome {
        let version = if has_moved { Version::New } else { Version::Old };
        prop_assert_eq!(outcome.version, Some(version));
    }
    Ok(())
}
