//! `--status`, `--restart` and `--signal`.
//!
//! `driver.rs` explains the pids and times, and `docs/stopping.md` defines the terms.

use super::driver::*;
use super::shapes::*;
use crate::config::{Restart, ShutdownTimeout, Strategy};
use crate::control::protocol::{NamedSignal, SignalScope};
use crate::control::reply::{Failure, Objection, Refusal, Reply, ServiceOutcome, Subject, Success};
use crate::control::status::{PastExit, ServiceStatus, Status};
use crate::engine::*;
use crate::types::{Coverage, Process};

/// The reply to an order about the first service.
fn done(config: &Config, result: Result<Success, Failure>) -> Reply {
    let service = Subject::of(&config.services[0]);
    Reply::Outcomes(vec![ServiceOutcome { service, result, version: None }])
}

fn answers(driver: &mut Driver, millis: u64) -> Vec<(u64, Reply)> {
    driver.within(millis, |action| match action {
        Action::Reply(_, answer) => Some(answer.clone()),
        _ => None,
    })
}

fn ask(driver: &mut Driver, request: Event) -> Option<Reply> {
    let (_, reply) = answers(driver.tell(request), 0).pop()?;
    Some(reply)
}

fn restart(driver: &mut Driver, name: &str) -> Option<Reply> {
    ask(driver, rolling_restart(name))
}

fn signal_to_service(signal: Signal) -> Event {
    let signals = vec![NamedSignal { name: "service".into(), signal }];
    Event::Command(RequestId(7), Command::Signal { signals, scope: SignalScope::Service })
}

fn status(driver: &mut Driver) -> Status {
    match ask(driver, STATUS) {
        Some(Reply::Status(status)) => status,
        other => panic!("{other:?}"),
    }
}

fn states(driver: &mut Driver) -> Vec<&'static str> {
    status(driver).services.iter().map(|service| service.state.word()).collect()
}

fn reasons(driver: &mut Driver) -> Vec<(i32, &'static str)> {
    let forecasts = &status(driver).services[0].processes;
    forecasts.iter().map(|forecast| (forecast.pid.0, &*forecast.rule.clone().leak())).collect()
}

#[test]
fn the_status_follows_a_service_through_its_life() {
    let config = with_service(|service| {
        service.ready_check = TCP;
        service.start_timeout = Some(ms(9000));
        service.restart = Restart::Always;
    });
    let mut driver = Driver::new(&config);
    assert_eq!(states(&mut driver), ["starting", "waiting"]);
    assert_eq!(states(driver.tell(Event::Probed(READY, Ok(()))).wait(0)), ["ready", "ready"]);
    for _ in 0..3 {
        driver.wait(1000).tell(Event::Probed(READY, Err(CheckError::Failed("no".into()))));
    }
    assert_eq!(states(&mut driver), ["unready", "ready"]);
    assert_eq!(states(driver.exit(10, KILLED)), ["restarting", "ready"]);
    let overview = status(driver.wait(150));
    let ServiceStatus { state, uptime, restarts, last_exit, .. } = overview.services[0];
    assert_eq!(
        (state.word(), uptime, restarts, last_exit),
        ("starting", Some(ms(50)), 1, Some(PastExit { status: KILLED, ago: ms(150) }))
    );
    assert_eq!(states(driver.exit(30, KILLED).signal(TERM).wait(0)), ["ended", "stopping"]);

    let config = with_service(make_step);
    let mut driver = Driver::new(&config);
    assert_eq!(states(&mut driver), ["running", "waiting"]);
    assert_eq!(states(driver.exit(10, DONE)), ["done", "ready"]);
    driver.coverage = Coverage::NoProc;
    assert!(!status(&mut driver).has_proc);
}

#[test]
fn a_service_whose_start_must_wait_has_not_restarted() {
    let config = four_services(|_| {});
    let mut driver = Driver::unstarted(&config, SURROUNDINGS);
    driver.children_start = false;
    assert_eq!(states(&mut driver)[3], "waiting");
}

#[test]
fn the_status_shows_the_tree_with_each_port_once_and_signals_nobody() {
    let config = lone();
    let processes = [named(10, 1, "sh"), listening(server(11, 10)), job(12, 10), server(13, 11)];
    let mut driver = running(&config, processes);
    let forecasts = &status(&mut driver).services[0].processes;
    let rows: Vec<_> = forecasts
        .iter()
        .map(|forecast| (forecast.pid.0, forecast.depth, forecast.ports.clone()))
        .collect();
    assert_eq!(rows, [(10, 0, vec![]), (11, 1, vec![80]), (13, 2, vec![]), (12, 1, vec![])]);
    assert!(matches!(driver.actions[..], [Action::Scan(_), Action::Reply(..)]));
}

#[test]
fn the_status_gives_the_reasons_that_a_stop_would_have_or_has() {
    let mut config = lone();
    let processes = [
        Process { state: 'R', ..named(10, 1, "sh") },
        background(process(11, 10, 11)),
        job(12, 10),
        piped(job(13, 10)),
        piped(server(14, 10)),
    ];
    let next = "parent-dies-first";
    let with_group = "whole-group";
    assert_eq!(
        reasons(&mut running(&config, processes.clone())),
        [(10, "main"), (11, "background-later"), (12, next), (13, "reads-a-pipe"), (14, next)]
    );
    let mut driver =
        stopping(&config, [trap(10, 1), background(job(11, 10)), job(12, 10), piped(job(13, 10))]);
    assert_eq!(
        reasons(driver.wait(0)),
        [
            (10, "signalled"),
            (11, "trap-handles-it"),
            (12, "job-may-finish"),
            (13, "job-may-finish")
        ]
    );
    config.options.strategy = Strategy::WholeGroup;
    let mut driver = running(&config, &processes[..3]);
    assert_eq!(
        reasons(&mut driver),
        [(10, with_group), (11, "background-later"), (12, with_group)]
    );
    assert_eq!(reasons(driver.signal(TERM).wait(0))[2], (12, "signalled"));
}

#[test]
fn a_restart_is_answered_once_the_new_instance_is_ready() {
    let config = with_service(|service| {
        service.ready_check = TCP;
        service.drain = Some(TimeLimit::given(ms(500)));
    });
    let mut driver = Driver::new(&config);
    driver.tell(Event::Probed(READY, Ok(()))).wait(0);
    driver.processes[0] = server(10, 1);
    driver.connections = Some(vec![busy()]);
    assert_eq!(restart(&mut driver, "service"), None);
    assert_eq!(states(&mut driver), ["stopping", "ready"]);
    assert_eq!(driver.sent_within(1000), [(500, 10, TERM)]);
    assert_eq!(answers(driver.exit(10, ExitStatus::Exited(3)), 100), []);
    driver.tell(Event::Probed(READY, Ok(())));
    assert_eq!(answers(&mut driver, 0), [(1100, done(&config, Ok(Success::Restarted)))]);
    assert_eq!(driver.next_pid, 40);
}

#[test]
fn a_second_restart_waits_for_the_first_and_one_in_a_pause_ends_the_pause() {
    let config = with_service(|service| service.restart = Restart::Always);
    let mut driver = Driver::new(&config);
    restart(&mut driver, "service");
    restart(driver.wait(10_000), "service");
    assert_eq!(driver.sent_within(15_000)[0], (25_000, -10, Signal::KILL));

    let mut driver = Driver::new(&config);
    driver.exit(10, KILLED).wait(10);
    restart(&mut driver, "service");
    assert_eq!(answers(&mut driver, 2000), [(1010, done(&config, Ok(Success::Restarted)))]);
}

#[test]
fn a_restart_that_cannot_be_is_refused_with_the_reason() {
    let reason = |answer| match answer {
        Some(Reply::Refused(Refusal::Objection(_, why))) => why,
        other => panic!("{other:?}"),
    };
    let mut config = with_service(make_step);
    let mut driver = Driver::new(&config);
    assert_eq!(
        restart(&mut driver, "nobody"),
        Some(Reply::Refused(Refusal::UnknownName {
            name: "nobody".into(),
            known: vec!["service".into(), "command".into()]
        }))
    );
    assert_eq!(reason(restart(&mut driver, "service")), Objection::RestartOfStep);
    assert_eq!(reason(restart(&mut driver, "command")), Objection::RestartOfCommand);
    config.services[1].name = "later".into();
    config.services[1].phase = crate::config::Phase::Numbered(1);
    let mut driver = Driver::new(&config);
    assert_eq!(reason(restart(&mut driver, "later")), Objection::NotStartedYet);
    assert_eq!(restart(driver.exit(10, DONE).wait(0), "later"), None);
    let unanswered = answers(driver.signal(TERM), 0).pop().map(|(_, reply)| reply);
    assert!(
        matches!(unanswered, Some(Reply::Outcomes(all)) if all[0].result == Err(Failure::Shutdown))
    );
    assert_eq!(reason(restart(&mut driver, "later")), Objection::RestartDuringStop);
}

#[test]
fn a_signal_goes_to_the_named_service_alone_if_that_runs() {
    let config = with_service(|service| service.restart = Restart::Always);
    let mut driver = Driver::new(&config);
    assert_eq!(driver.tell(signal_to_service(TERM)).sent(), [(-10, TERM)]);
    assert_eq!(
        driver.actions[0],
        Action::Reply(RequestId(7), done(&config, Ok(Success::Signalled(TERM))))
    );
    assert_eq!(driver.readiness(), Readiness::Ready);
    assert_eq!(
        ask(driver.exit(10, DIED), signal_to_service(TERM)),
        Some(Reply::Refused(Refusal::Objection(
            Subject::of(&config.services[0]),
            Objection::NotRunning
        )))
    );
}

#[test]
fn a_signal_reaches_a_service_that_is_being_restarted() {
    let config = with_service(|_| {});
    let mut driver = Driver::new(&config);
    restart(&mut driver, "service");
    assert_eq!(driver.tell(signal_to_service(Signal::KILL)).sent(), [(-10, Signal::KILL)]);
}

#[test]
fn a_restart_that_overruns_in_a_stop_times_that_out_even_before_its_turn() {
    let config =
        with_service(|service| service.shutdown_timeout = ShutdownTimeout::After(ms(1000)));
    // The service ends by SIGKILL or after the last call, and before or after the command does.
    for (ended_at, status) in [(1000, KILLED), (950, DONE)] {
        for order in [[10, 20], [20, 10]] {
            let mut driver = Driver::new(&config);
            driver.processes[0] = server(10, 1);
            driver.processes.push(job(11, 10));
            restart(&mut driver, "service");
            driver.wait(300).signal(TERM).wait(ended_at - 300).exit(11, status);
            for pid in order {
                driver.wait(0).exit(pid, if pid == 10 { status } else { DONE });
            }
            assert_eq!(driver.ending(), Some((Outcome::TimedOut, 137)), "{status} {order:?}");
        }
    }
}

#[test]
fn a_restart_that_is_still_draining_leaves_the_service_to_its_turn_in_a_stop() {
    let mut config = with_service(|service| service.drain = Some(TimeLimit::given(ms(500))));
    config.options.pre_stop_delay = ms(5000);
    let mut driver = Driver::new(&config);
    driver.processes[0] = server(10, 1);
    driver.connections = Some(vec![busy()]);
    driver.processes.push(process(50, 1, 50));
    restart(&mut driver, "service");
    assert_eq!(driver.signal(TERM).sent_within(5000), [(5000, 20, TERM)]);
    driver.exit(50, DONE).exit(20, DONE);
    assert_eq!(driver.sent_within(1000), [(5500, 10, TERM)]);
}
