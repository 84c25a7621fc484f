//! The steps of a stop, and the requests that begin and force it.
//!
//! `driver.rs` explains the pids and times, and `docs/stopping.md` defines the terms.

use super::driver::*;
use super::shapes::*;
use crate::config::{Phase, SecondSignal, ShutdownTimeout, Stage};
use crate::engine::*;
use crate::types::Sender;

const PRE_STOP: Unit = Unit::Hook(Hook::PreStop);
const POST_STOP: Unit = Unit::Hook(Hook::PostStop);

fn with_steps(config: Config) -> Config {
    config.with(|options| {
        options.pre_stop = Some(Vec::new());
        options.pre_stop_delay = ms(2000);
        options.post_stop = Some(Vec::new());
    })
}

fn steps(driver: &mut Driver, millis: u64) -> Vec<(u64, Stage)> {
    driver.within(millis, |action| match *action {
        Action::Log(LogEvent::StageBegan(stage, _)) => Some(stage),
        _ => None,
    })
}

#[test]
fn each_step_waits_for_the_one_before_and_only_the_last_hook_gets_the_code() {
    let config = with_steps(lone());
    let mut driver = Driver::new(&config);
    assert!(driver.signal(TERM).settle().contains(&Action::Start(PRE_STOP.into())));
    driver.processes.push(process(21, 1, 20));
    assert_eq!(steps(driver.exit(21, DONE), 1000), []);
    assert_eq!(driver.exit(20, DONE).sent_within(5000), [(3000, 10, TERM)]);
    let start = Start { exit_code: Some(3), ..POST_STOP.into() };
    assert!(driver.exit(10, ExitStatus::Exited(3)).settle().contains(&Action::Start(start)));
    assert_eq!(driver.exit_within(1000), None);
    assert_eq!(driver.exit(30, DONE).ending(), Some((Outcome::Failed, 3)));
}

#[test]
fn a_pre_stop_hook_that_fails_or_hangs_is_logged_and_changes_no_code() {
    let config = lone().with(|options| options.pre_stop = Some(Vec::new()));
    let mut driver = stopping(&config, [job(10, 1)]);
    let notes = driver.wait(0).exit(20, ExitStatus::Exited(4)).notes();
    assert_eq!(notes[0], LogEvent::HookFailed(Hook::PreStop, Some(ExitStatus::Exited(4))));
    assert_eq!(driver.exit(10, DONE).ending(), Some((Outcome::Clean, 0)));

    let mut driver = stopping(&config, [job(10, 1)]);
    assert_eq!(driver.sent_within(5000)[..2], [(5000, -20, KILL), (5000, 10, TERM)]);
    assert!(driver.actions.contains(&Action::Log(LogEvent::HookFailed(Hook::PreStop, None))));
    assert_eq!(driver.exit(20, KILLED).exit(10, DONE).ending(), Some((Outcome::Clean, 0)));
}

#[test]
fn a_post_stop_hook_that_fails_or_hangs_fails_the_stop_but_its_leftovers_do_not() {
    let config = lone().with(|options| options.post_stop = Some(Vec::new()));
    let in_hook = || {
        let mut driver = stopping(&config, [job(10, 1)]);
        driver.wait(0).exit(10, DONE).settle();
        driver
    };
    assert_eq!(in_hook().exit(20, ExitStatus::Exited(4)).ending(), Some((Outcome::Failed, 1)));
    assert_eq!(in_hook().wait(5000).exit(20, KILLED).ending(), Some((Outcome::Failed, 1)));

    for orphan in [process(21, 1, 20), process(21, 1, 21)] {
        let mut driver = in_hook();
        driver.processes.push(orphan.clone());
        assert!(driver.exit(20, DONE).sent().contains(&(-orphan.pgid.0, KILL)));
        assert_eq!(driver.exit_within(100), None);
        assert_eq!(driver.exit(21, KILLED).ending(), Some((Outcome::Clean, 0)));
    }
}

#[test]
fn the_waits_end_with_the_command_and_its_hook_is_then_asked() {
    let config = with_steps(lone());
    let mut driver = stopping(&config, [job(10, 1)]);
    assert_eq!(driver.wait(100).exit(10, DONE).sent(), [(20, TERM)]);
    assert!(driver.actions.contains(&Action::Log(LogEvent::HookCutShort)));
    let notes = driver.exit(20, DIED).notes();
    assert_eq!(notes[0], LogEvent::StageBegan(Stage::PostStopHook, Some(ms(5000))));
}

#[test]
fn the_waits_are_only_for_a_request_that_comes_after_start_up() {
    let first_step = |driver: &mut Driver| {
        let (_, stage) = steps(driver, 0)[0];
        stage
    };
    let mut config = with_steps(with_service(|_| {}));
    assert_eq!(first_step(Driver::new(&config).exit(10, DONE)), Stage::Stop(Phase::Command));
    config.services[1].ready_check = TCP;
    assert_eq!(first_step(Driver::new(&config).signal(TERM)), Stage::PreStopHook);
    config.services[0].ready_check = TCP;
    let phase_0 = Stage::Stop(Phase::Numbered(0));
    assert_eq!(first_step(Driver::new(&config).signal(TERM)), phase_0);
    config.services.pop();
    assert_eq!(first_step(Driver::new(&config).signal(TERM)), phase_0);

    let config = with_steps(lone());
    let mut driver = Driver::unstarted(&config, SURROUNDINGS);
    driver.children_start = false;
    assert_eq!(first_step(driver.wait(0).signal(TERM)), Stage::Stop(Phase::Command));
}

#[test]
fn a_pause_has_its_delay_though_it_runs_nothing() {
    let mut config = lone().with(|options| options.pre_stop_delay = ms(2000));
    config.services[0].argv.clear();
    let exit = Driver::new(&config).signal(TERM).exit_within(3000);
    assert_eq!(exit.map(|exit| (exit.at, exit.result.code)), Some((2000, 0)));
}

#[test]
fn a_second_request_kills_everything_and_runs_no_more_steps() {
    let config = with_steps(with_service(|_| {}));
    let mut driver = Driver::new(&config);
    let sent = driver.signal(TERM).wait(100).signal(TERM).sent();
    for whom in [-10, -20, -30] {
        assert!(sent.contains(&(whom, KILL)), "{sent:?}");
    }
    driver.exit(10, KILLED).exit(30, KILLED);
    assert_eq!(driver.signal(TERM).times_logged(100, LogEvent::Forced(TERM)), NEVER);
    assert_eq!(driver.exit(20, KILLED).ending(), Some((Outcome::Forced, 2)));
    assert_eq!(driver.next_pid, 40);
    let late = Event::Started(POST_STOP, Err("no such program".into()));
    assert_eq!(driver.tell(late).settle(), []);
}

#[test]
fn a_platforms_repeat_is_ignored_but_another_signal_or_a_key_forces() {
    let is_forced = |second_signal, first, sender, second| {
        let config = lone().with(|options| options.second_signal = second_signal);
        let mut driver = Driver::new(&config);
        let notes = driver.signal(first).wait(100).signal_from(sender, second, None).notes();
        assert_ne!(
            notes.contains(&LogEvent::Forced(second)),
            notes.contains(&LogEvent::RepeatIgnored(second))
        );
        notes.contains(&LogEvent::Forced(second))
    };
    let int = Signal::INT;
    let unless_repeated = SecondSignal::ForceUnlessRepeated;
    assert!(!is_forced(unless_repeated, int, Sender::Other, int));
    assert!(!is_forced(unless_repeated, int, Sender::Other, TERM));
    assert!(is_forced(unless_repeated, TERM, Sender::Other, int));
    assert!(is_forced(unless_repeated, int, Sender::Kernel, int));
    assert!(!is_forced(SecondSignal::Ignore, TERM, Sender::Kernel, int));
}

#[test]
fn the_grace_is_counted_from_the_request_and_keeps_no_time_for_a_finished_step() {
    for (leaves_daemon, limit) in [(false, 27_000), (true, 22_000)] {
        let mut config = with_service(|step| {
            make_step(step);
            step.shutdown_timeout = ShutdownTimeout::After(ms(5000));
        });
        config.options.grace = Some(ms(30_000));
        config.options.pre_stop_delay = ms(2000);
        config.services[1].shutdown_timeout = ShutdownTimeout::Shared;
        let mut driver = Driver::new(&config);
        if leaves_daemon {
            driver.processes.push(process(11, 1, 10));
        }
        driver.exit(10, DONE).wait(1000).signal(TERM);
        let began = LogEvent::StageBegan(Stage::Stop(Phase::Command), Some(ms(limit)));
        assert_eq!(driver.times_logged(2000, began), [3000]);
    }
}

#[test]
fn the_last_output_may_take_what_the_stop_has_left() {
    let config = lone().with(|options| options.grace = Some(ms(60_000)));
    let mut driver = Driver::new(&config);
    driver.wait(1000).signal(TERM);
    let deadlines = |outcome| {
        let deadlines = driver.engine.deadlines(outcome);
        (deadlines.shutdown, deadlines.grace)
    };
    let grace = Some(ms(60_700));
    assert_eq!(deadlines(Outcome::Clean), (Some(ms(26_700)), grace));
    assert_eq!(deadlines(Outcome::Forced), (Some(Time::ZERO), grace));
    assert_eq!(deadlines(Outcome::Exited), (None, None));
}

#[test]
fn a_second_request_does_not_wait_for_the_timeout_that_is_running() {
    let config = lone();
    let mut driver = stopping(&config, [server(10, 1)]);
    assert_eq!(driver.wait(100).signal(TERM).sent()[0], (-10, KILL));
    let notes = driver.exit(10, KILLED).notes();
    assert!(matches!(notes[..], [LogEvent::ServiceEnded { was_stopped: true, .. }]), "{notes:?}");
}

#[test]
fn an_orphan_that_comes_after_the_last_child_has_gone_is_still_stopped() {
    let mut config = lone();
    config.services[0].argv.clear();
    let mut driver = Driver::new(&config);
    driver.tell(Event::Childless).wait(100).processes.push(process(50, 1, 50));
    assert_eq!(driver.signal(TERM).sent(), [(50, TERM)]);
    assert!(driver.wait(100).signal(TERM).sent().contains(&(-50, KILL)));
}
