//! The promises of orders and reloads, over random graphs of steps, daemons, replicas and schedules.

mod files;
mod world;

use crate::config::{Kind, Restart, ServiceSpec};
use crate::control::protocol::Command;
use crate::control::reply::{Failure, Reply, ServiceOutcome, Success, Version};
use crate::control::status::ServiceState;
use crate::engine::Intent;
use files::{Behaviour, Edit, File, NAMES, comes_after, specs};
use proptest::collection::vec;
use proptest::prelude::*;
use std::collections::{BTreeMap, BTreeSet};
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

/// Each with the milliseconds that pass after it.
fn happenings() -> impl Strategy<Value = Vec<(Happening, u64)>> {
    let who = || 0..NAMES.len();
    let happening = prop_oneof![
        4 => files::edit(0.2).prop_map(Happening::Reload),
        2 => who().prop_map(Happening::Start),
        2 => who().prop_map(Happening::Stop),
        2 => who().prop_map(Happening::Restart),
        1 => who().prop_map(Happening::Crash),
    ];
    vec((happening, prop_oneof![Just(0), 0..1500u64, 0..60_000u64]), 0..10)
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
fn play(world: &mut World, mut file: File, happenings: &[(Happening, u64)]) -> File {
    let mut stopped = BTreeSet::new();
    for (happening, millis) in happenings {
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

proptest! {
    #![proptest_config(crate::seeded(CASES))]

    #[test]
    fn every_order_returns_and_so_does_the_stop(file in files::file(0.0), happenings in happenings(), waits: bool) {
        let mut world = World::start(specs(&file));
        play(&mut world, file, &happenings);
        if waits {
            world.await_replies();
        }
        world.terminate();
        world.pass(SETTLING_MS);
        prop_assert!(world.result.is_some() && world.unanswered.is_empty());
    }

    #[test]
    fn an_order_waits_only_for_orders_about_the_same_services(file in files::file(0.0), edit in files::edit(0.2), millis in 0..5000u64) {
        let mut world = started_world(&file);
        // A failure in start-up ends the run.
        prop_assume!(world.engine.services().has_started());
        let new = specs(&edit.apply_to(&file));
        let bystanders: Vec<String> = world
            .services()
            .into_iter()
            .filter(|(_, service)| service.summary() == ServiceState::Ready && new.contains(service.spec()))
            .map(|(name, _)| name)
            .collect();
        world.reload(new);
        world.pass(millis);
        for name in bystanders {
            let client = world.order(Command::Restart { names: vec![name], rolling: true });
            // The slowest stop, and the longest proof that a start has worked.
            world.pass(6000);
            prop_assert_eq!(&outcomes(&world, client)[0].result, &Ok(Success::Restarted));
        }
    }

    #[test]
    fn a_reload_ends_as_a_start_would_but_for_what_was_done_by_hand(file in files::file(0.0), happenings in happenings(), edit in files::edit(0.0)) {
        let mut world = World::start(specs(&file));
        let file = files::mended(&edit.apply_to(&play(&mut world, file, &happenings)));
        world.await_replies();
        world.pass(SETTLING_MS);
        prop_assume!(!world.engine.is_shutting_down() && world.engine.services().has_started());
        let done: Vec<ServiceSpec> = world.services().values().filter(|service| service.summary() == ServiceState::Done).map(|service| ServiceSpec::clone(service.spec())).collect();
        let by_hand: BTreeMap<String, Intent> = world.services().into_iter().map(|(name, service)| (name, service.intent())).filter(|(_, intent)| matches!(intent, Intent::Started | Intent::Stopped)).collect();
        let (runs_before, signals_before) = (world.started.len(), world.signalled.len());
        let client = world.reload(specs(&file));
        world.await_replies();
        world.pass(SETTLING_MS);

        let is_stopped = |name: &String| by_hand.get(name) == Some(&Intent::Stopped);
        for outcome in outcomes(&world, client) {
            // Only a service that is meant to be down can keep a working one from its new version.
            let is_excused = matches!(outcome.result, Ok(_) | Err(Failure::Needs(_) | Failure::ComesAfter(_) | Failure::OtherReplica | Failure::TakenBack | Failure::KeptBack));
            prop_assert!(is_excused, "{outcome:?}");
        }
        let has_service_down = by_hand.keys().any(is_stopped) || specs(&file).iter().any(|spec| !spec.autostart);
        if outcomes(&world, client).iter().any(|outcome| outcome.result.is_err()) {
            prop_assert!(has_service_down, "{:?}", outcomes(&world, client));
            return Ok(());
        }
        let fresh = started_world(&file);
        let (actual, expected) = (summaries(&world), summaries(&fresh));
        prop_assert!(actual.keys().eq(expected.keys()), "{actual:?}");
        for (name, service) in world.services() {
            prop_assert_eq!(service.spec(), fresh.services()[&name].spec());
            let waits = has_service_down && [actual[&name], expected[&name]].contains(&ServiceState::Waiting);
            let stays_done = done.contains(service.spec());
            let state = actual[&name];
            match by_hand.get(&name) {
                _ if stays_done => prop_assert_eq!(state, ServiceState::Done),
                Some(Intent::Stopped) => prop_assert_eq!(state, ServiceState::Stopped),
                _ if waits => {}
                Some(_) => prop_assert!(matches!(state, ServiceState::Ready | ServiceState::Scheduled | ServiceState::Done), "{name}: {state:?}"),
                None => prop_assert_eq!(state, expected[&name], "{}", name),
            }
        }
        prop_assert!(!world.started[runs_before..].iter().any(|run| done.contains(run)), "a step ran again");
        let is_good_job = |run: &&std::rc::Rc<ServiceSpec>| run.kind == Kind::Scheduled && Behaviour::of(run).is_good();
        prop_assert_eq!(world.signalled[signals_before..].iter().find(is_good_job), None);
    }

    #[test]
    fn a_reload_that_fails_leaves_running_whatever_was_running(file in files::file(0.0), edit in files::edit(0.4)) {
        let mut world = started_world(&file);
        let before: BTreeMap<String, (ServiceState, ServiceSpec)> = world.services().into_iter().map(|(name, service)| (name, (service.summary(), ServiceSpec::clone(service.spec())))).collect();
        prop_assume!(before.values().all(|(state, _)| *state != ServiceState::Waiting));
        let was_ready = world.engine.readiness();
        let new = specs(&edit.apply_to(&file));
        let runs_before = world.started.len();
        let client = world.reload(new.clone());
        world.await_replies();
        let outcomes = outcomes(&world, client).to_vec();
        if outcomes.iter().all(|outcome| outcome.result.is_ok()) && world.replies.contains_key(&client) {
            return Ok(());
        }
        world.pass(SETTLING_MS);
        prop_assert!(!world.engine.is_shutting_down() && !world.is_reloading());
        prop_assert_eq!(world.engine.readiness(), was_ready);

        let after = world.services();
        let outcome_of = |name: &str| outcomes.iter().find(|outcome| outcome.service.name == name);
        for (name, (_, old)) in before.iter().filter(|(_, (state, _))| *state == ServiceState::Ready) {
            // Its successor has its port.
            let has_port = |service: &&crate::engine::Service| service.spec().listen.iter().any(|socket| old.listen.iter().any(|held| held.overlaps(socket)));
            if outcome_of(name).is_some_and(|outcome| matches!(outcome.result, Ok(Success::Removed | Success::Stopped))) && after.values().any(has_port) {
                continue;
            }
            let service = after[name];
            let has_moved = outcome_of(name).is_some_and(|outcome| outcome.result.is_ok());
            prop_assert!(service.is_ready() || (has_moved && !service.spec().is_daemon()), "{name}: {service:?}");
            prop_assert_eq!(**service.spec() == *old, !has_moved, "{}", name);
            if let Some(outcome) = outcome_of(name) {
                prop_assert_eq!(outcome.version, Some(if has_moved { Version::New } else { Version::Old }));
            }
        }
        let has_failed = |spec: &&ServiceSpec| outcome_of(&spec.name).is_some_and(|outcome| matches!(outcome.result, Err(Failure::Setback(_) | Failure::CannotRun(_))));
        for failed in new.iter().filter(has_failed) {
            for later in new.iter().filter(|later| comes_after(later, failed, &new)) {
                let is_changed = before.get(&later.name).is_none_or(|(_, old)| old != later);
                let has_run = world.started[runs_before..].iter().any(|run| **run == *later);
                prop_assert!(!(is_changed && has_run), "{} ran after {} failed", later.name, failed.name);
                if !before.contains_key(&later.name) && later.autostart {
                    prop_assert_eq!(after[&later.name].summary(), ServiceState::Waiting);
                }
            }
        }
        let is_missing = |run: &std::rc::Rc<ServiceSpec>| Behaviour::of(run) == Behaviour::IsMissing;
        prop_assert!(!world.started[runs_before..].iter().any(is_missing), "it was not checked first");
    }
}
