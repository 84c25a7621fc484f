//! Guards and limits that real processes can hardly be made to show.

use super::driver::*;
use super::shapes::TERM;
use crate::config::ShutdownTimeout;
use crate::engine::*;
use crate::types::{Coverage, Pgid, Process, Sender, SigInfo};
use std::time::Duration;

#[test]
fn a_queued_signal_is_dropped_once_its_pid_is_free() {
    let mut config = lone();
    config.options.strategy = crate::config::Strategy::SingleChild;
    let mut driver = Driver::new(&config);
    assert_eq!(driver.signal(Signal::ALRM).exit(10, DONE).sent(), []);

    let config = lone();
    let mut driver = Driver::new(&config);
    let checked = Action::Send(crate::types::Target::Group(Pgid(10)), Signal::ALRM);
    assert_eq!(driver.signal(Signal::ALRM).exit(10, DONE).settle()[0], checked);
}

#[test]
fn a_new_holder_of_a_pid_is_asked_anew() {
    let config = lone();
    let mut driver = Driver::new(&config);
    driver.processes.push(process(11, 1, 10));
    assert_eq!(driver.exit(10, DONE).sent(), [(11, TERM)]);
    driver.processes[0].start_time += 1;
    assert_sent(driver.sent_within(1000), &[(soon_after(0), 11, TERM)]);
}

#[test]
fn a_group_id_is_not_kept_past_its_group() {
    let config = with_service(make_step);
    for (is_told, founder) in [(true, 12), (false, 10)] {
        let mut driver = Driver::new(&config);
        driver.exit(10, DONE).settle();
        if is_told {
            driver.tell(Event::GroupEmptied(Pgid(10)));
        }
        // The command's orphan has lost its tag. As the step's it would wait for phase 0.
        driver.processes.push(process(founder, 1, 10));
        let notes = driver.signal(TERM).notes();
        assert!(notes.iter().any(|note| matches!(note, LogEvent::Untraced(ServiceId(1), _))));
    }
}

#[test]
fn an_orphan_goes_with_the_owner_that_it_was_seen_under() {
    let mut config = with_service(|_| {});
    config.services[1].phase = config.services[0].phase;
    config.services[0].shutdown_timeout = ShutdownTimeout::After(Duration::from_secs(1));
    let mut driver = Driver::new(&config);
    driver.processes[0] = catching(TERM, process(10, 1, 10));
    driver.processes.push(catching(TERM, process(11, 10, 11)));
    driver.signal(TERM).settle();
    // As a stray the orphan would have the other service's 25 s.
    let sent = driver.exit(10, DONE).sent_within(1000);
    assert_eq!(sent.last(), Some(&(1000, -11, Signal::KILL)));
}

#[test]
fn an_orphan_goes_with_its_tag_or_its_group() {
    let config = with_service(|_| {});
    let tag = Some(Unit::Service(ServiceId(0)).tag());
    for orphan in [Process { tag, ..process(11, 1, 11) }, process(11, 1, 10)] {
        let mut driver = Driver::new(&config);
        driver.processes.push(orphan);
        assert_eq!(driver.signal(TERM).sent(), [(20, TERM)]);
        assert_eq!(driver.exit(20, DONE).sent(), [(10, TERM)]);
        let (_, pid, _) = driver.exit(10, DONE).sent_within(300)[0];
        assert_eq!(pid, 11);
    }
}

#[test]
fn a_partial_table_shows_neither_whom_to_ask_nor_that_all_are_gone() {
    let config = lone();
    let mut driver = Driver::new(&config);
    driver.coverage = Coverage::Partial;
    let scans = driver.exit(10, DONE).settle().iter();
    assert_eq!(scans.filter(|action| matches!(action, Action::Scan(_))).count(), 2);

    let mut driver = Driver::new(&config);
    driver.coverage = Coverage::Partial;
    let actions = driver.signal(TERM).settle();
    let asked = actions.iter().position(|action| matches!(action, Action::Send(..)));
    assert!(asked > actions.iter().rposition(|action| matches!(action, Action::Scan(_))));
}

#[test]
fn a_request_that_waited_behind_a_long_turn_is_still_a_duplicate() {
    let config = lone();
    let info = SigInfo { signal: TERM, sender: Sender::Other };
    for (came_at, is_forced) in [(99, false), (100, true)] {
        let mut driver = Driver::new(&config);
        driver.signal(TERM).sent_within(500);
        let sent_at = ms(came_at);
        let notes = driver.tell(Event::Signal(Received { info, sent_at, tty: None })).notes();
        assert_eq!(notes.contains(&LogEvent::Forced(TERM)), is_forced);
    }
}

#[test]
fn the_commands_failure_outranks_an_earlier_one_of_a_service() {
    let config = with_service(|_| {});
    let mut driver = Driver::new(&config);
    driver.signal(TERM).settle();
    driver.exit(10, ExitStatus::Exited(5)).exit(20, ExitStatus::Exited(6));
    assert_eq!(driver.ending(), Some((Outcome::Failed, 6)));
}

#[test]
fn an_owner_is_remembered_through_scans_that_could_not_have_shown_it() {
    let config = with_service(|_| {});
    for coverage in [Coverage::Complete, Coverage::Partial] {
        let mut driver = Driver::new(&config);
        driver.processes.push(process(11, 10, 11));
        driver.tell(STATUS);
        driver.wait(0).processes.retain(|process| process.pid == Pid(20));
        driver.signal(Signal::HUP).wait(0);
        driver.coverage = coverage;
        if coverage == Coverage::Partial {
            driver.tell(STATUS).wait(0);
        }
        driver.signal(TERM).wait(0).exit(20, DONE);
        let orphan = process(11, 1, 11);
        assert_eq!(driver.engine.tracker().unit_of(&orphan), Some(Unit::Service(ServiceId(0))));
        driver.coverage = Coverage::Complete;
        driver.settle();
        assert_eq!(driver.engine.tracker().unit_of(&orphan), None);
    }
}

#[test]
fn one_owners_end_does_not_lose_anothers_orphans() {
    let mut config = with_service(make_step);
    config.services[1].ready_check = Some(crate::config::Check::Exec(Vec::new()));
    let mut driver = Driver::new(&config);
    driver.processes.push(process(11, 10, 11));
    driver.tell(STATUS);
    driver.wait(0).exit(10, DONE).wait(0).exit(30, DONE).wait(0);
    for orphan in [process(11, 1, 11), process(12, 1, 10)] {
        assert_eq!(driver.engine.tracker().unit_of(&orphan), Some(Unit::Service(ServiceId(0))));
    }
}
