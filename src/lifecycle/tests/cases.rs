//! Guards and limits that real processes can hardly be made to show.

use super::driver::*;
use crate::lifecycle::*;
use crate::plan::{Check, CheckId, Purpose, Restart, ShutdownTimeout};
use crate::process::{Coverage, Group, Process, Sender};
use std::time::Duration;

const TERM: Signal = Signal::TERM;
const READY: CheckId = CheckId {
    service: 0,
    purpose: Purpose::Ready,
};
const DONE: Status = Status::Exited(0);

#[test]
fn a_queued_signal_is_dropped_once_its_pid_is_free() {
    let mut plan = lone();
    plan.reach = crate::plan::Reach::SingleChild;
    let mut driver = Driver::new(&plan);
    assert_eq!(driver.signal(Signal::ALRM).exit(10, DONE).sent(), []);

    let plan = lone();
    let mut driver = Driver::new(&plan);
    let checked = Action::Send(crate::process::Target::Group(Group(10)), Signal::ALRM);
    assert_eq!(
        driver.signal(Signal::ALRM).exit(10, DONE).settle()[0],
        checked
    );
}

#[test]
fn a_new_holder_of_a_pid_is_asked_anew() {
    let plan = lone();
    let mut driver = Driver::new(&plan);
    driver.processes.push(process(11, 1, 10));
    assert_eq!(driver.exit(10, DONE).sent(), [(11, TERM)]);
    driver.processes[0].started += 1;
    assert_eq!(driver.sent_within(100), [(100, 11, TERM)]);
}

#[test]
fn a_group_id_is_not_kept_past_its_group() {
    let plan = with_service(|step| step.once = true);
    for (is_told, founder) in [(true, 12), (false, 10)] {
        let mut driver = Driver::new(&plan);
        driver.exit(10, DONE).settle();
        if is_told {
            driver.tell(Event::GroupEmptied(Group(10)));
        }
        // The command's orphan has lost its tag. As the step's it would wait for phase 0.
        driver.processes.push(process(founder, 1, 10));
        let notes = driver.signal(TERM).notes();
        assert!(notes.iter().any(|note| matches!(note, Note::Strays(1, _))));
    }
}

#[test]
fn an_orphan_goes_with_the_owner_that_it_was_seen_under() {
    let mut plan = with_service(|_| {});
    plan.services[1].phase = plan.services[0].phase;
    plan.services[0].shutdown_timeout = ShutdownTimeout::After(Duration::from_secs(1));
    let mut driver = Driver::new(&plan);
    driver.processes[0] = catching(TERM, process(10, 1, 10));
    driver.processes.push(catching(TERM, process(11, 10, 11)));
    driver.signal(TERM).settle();
    // As a stray it would have the other service's 25 s.
    let sent = driver.exit(10, DONE).sent_within(1000);
    assert_eq!(sent.last(), Some(&(1000, -11, Signal::KILL)));
}

#[test]
fn an_orphan_goes_with_its_tag_or_its_group() {
    let plan = with_service(|_| {});
    let tag = Some(Owner::Service(0).tag());
    for orphan in [
        Process {
            tag,
            ..process(11, 1, 11)
        },
        process(11, 1, 10),
    ] {
        let mut driver = Driver::new(&plan);
        driver.processes.push(orphan);
        assert_eq!(driver.signal(TERM).sent(), [(20, TERM)]);
        assert_eq!(driver.exit(20, DONE).sent(), [(10, TERM)]);
        assert_eq!(driver.exit(10, DONE).sent_within(300)[0].1, 11);
    }
}

#[test]
fn a_partial_table_shows_neither_whom_to_ask_nor_that_all_are_gone() {
    let plan = lone();
    let mut driver = Driver::new(&plan);
    driver.coverage = Coverage::Partial;
    let scans = driver.exit(10, DONE).settle().iter();
    assert_eq!(scans.filter(|it| matches!(it, Action::Scan(_))).count(), 2);

    let mut driver = Driver::new(&plan);
    driver.coverage = Coverage::Partial;
    let actions = driver.signal(TERM).settle();
    let asked = actions.iter().position(|it| matches!(it, Action::Send(..)));
    assert!(asked > actions.iter().rposition(|it| matches!(it, Action::Scan(_))));
}

#[test]
fn a_request_that_waited_behind_a_long_turn_is_still_a_duplicate() {
    let plan = lone();
    let received = Received {
        signal: TERM,
        sender: Sender::Other,
    };
    for (came_at, is_forced) in [(99, false), (100, true)] {
        let mut driver = Driver::new(&plan);
        driver.signal(TERM).sent_within(500);
        let came_at = Duration::from_millis(came_at);
        let notes = driver
            .tell(Event::Signal {
                received,
                came_at,
                tty: None,
            })
            .notes();
        assert_eq!(notes.contains(&Note::Forced(TERM)), is_forced);
    }
}

#[test]
fn the_back_off_doubles_to_ten_seconds_and_starts_over_after_a_long_run() {
    let plan = with_service(|service| service.restart = Restart::Always);
    let mut driver = Driver::new(&plan);
    let mut pid = 10;
    let mut crash_after = |millis: u64| {
        driver.sent_within(millis);
        let notes = driver.exit(pid, Status::Exited(1)).notes();
        let Note::ServiceEnded {
            restart_in: Some(pause),
            ..
        } = notes[0]
        else {
            panic!("{notes:?}")
        };
        pid = driver.next_pid;
        driver.sent_within(pause.as_millis() as u64 - 1);
        assert_eq!(
            (driver.next_pid, driver.lifecycle.readiness()),
            (pid, Readiness::Unready)
        );
        driver.sent_within(1);
        pause.as_millis()
    };
    let pauses = [0, 0, 0, 0, 0, 0, 0, 0, 9_999, 10_000, 0].map(&mut crash_after);
    assert_eq!(
        pauses,
        [
            100, 200, 400, 800, 1600, 3200, 6400, 10_000, 10_000, 100, 200
        ]
    );
}

#[test]
fn the_commands_failure_outranks_an_earlier_one_of_a_service() {
    let plan = with_service(|_| {});
    let mut driver = Driver::new(&plan);
    driver.signal(TERM).settle();
    driver
        .exit(10, Status::Exited(5))
        .exit(20, Status::Exited(6));
    assert_eq!(driver.ending(), Some((Outcome::Failed, 6)));
}

#[test]
fn the_last_call_comes_a_tenth_before_the_deadline_and_two_seconds_at_most() {
    for (timeout, last_call) in [(10_000, 9_000), (60_000, 58_000)] {
        let mut plan = lone();
        plan.services[0].shutdown_timeout = ShutdownTimeout::After(Duration::from_millis(timeout));
        let mut driver = Driver::new(&plan);
        driver.processes = vec![catching(TERM, process(10, 1, 10)), process(11, 10, 10)];
        let sent = driver.signal(TERM).sent_within(timeout);
        assert_eq!(
            sent[..3],
            [
                (0, 10, TERM),
                (last_call, 11, TERM),
                (timeout, -10, Signal::KILL)
            ]
        );
    }
}

#[test]
fn what_sigkill_does_not_end_is_waited_for_two_seconds_or_as_the_grace_allows() {
    for (grace, given_up) in [(None, 27_000), (Some(26), 25_700)] {
        let mut plan = lone();
        plan.grace = grace.map(Duration::from_secs);
        let mut driver = Driver::new(&plan);
        driver.signal(TERM).sent_within(given_up - 1);
        driver.now += Duration::from_millis(1);
        assert_eq!(driver.ending(), Some((Outcome::TimedOut, 137)));
    }
}

#[test]
fn a_check_is_tried_quickly_until_it_passes_and_fails_after_three_tries() {
    let mut plan = lone();
    plan.services[0].ready_check = Some(Check::Tcp(Vec::new()));
    let mut driver = Driver::new(&plan);
    let mut answer = |passes: bool| {
        driver.tell(Event::Dialled(
            READY,
            passes.then_some(()).ok_or(String::new()),
        ));
        let before = std::mem::replace(&mut driver.now, driver.lifecycle.next_wake().unwrap());
        assert!(
            driver
                .settle()
                .contains(&Action::Dial(READY, Duration::from_secs(2)))
        );
        (
            (driver.now - before).as_millis(),
            driver.lifecycle.readiness().word(),
        )
    };
    assert_eq!(
        [false; 7].map(&mut answer).map(|it| it.0),
        [5, 10, 20, 40, 80, 100, 100]
    );
    let seen = [true, false, false, false, true].map(&mut answer);
    assert_eq!(
        seen.map(|it| it.1),
        ["ready", "ready", "ready", "unready", "ready"]
    );
    assert_eq!(seen.map(|it| it.0), [1000; 5]);
    assert!(
        driver
            .signal(TERM)
            .settle()
            .contains(&Action::HangUp(READY))
    );
}

#[test]
fn a_hung_check_is_killed_and_the_next_try_waits_until_it_has_gone() {
    let mut plan = lone();
    plan.services[0].ready_check = Some(Check::Exec(Vec::new()));
    let mut driver = Driver::new(&plan);
    assert_eq!(driver.sent_within(3000)[0], (2000, -20, Signal::KILL));
    assert_eq!(driver.next_pid, 30);
    driver.exit(20, Status::Killed(Signal::KILL)).settle();
    assert_eq!(driver.next_pid, 40);
}
