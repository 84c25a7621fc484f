//! Guards and limits that real processes can hardly be made to show.
//!
//! `driver.rs` explains the pids and times, and `docs/stopping.md` defines the terms.

use super::driver::*;
use super::shapes::TERM;
use crate::config::ShutdownTimeout;
use crate::engine::*;
use crate::types::{Coverage, Pgid, Process, Sender, SigInfo};
use std::time::Duration;

const LAMEDUCK: i32 = 1;
// The first two children that the driver starts. Each leads a group whose id is its pid.
const FIRST: i32 = 10;
const SECOND: i32 = 20;
/// A descendant of the first child, which becomes an orphan.
const ORPHAN: i32 = 11;

#[test]
fn a_queued_signal_is_dropped_once_its_pid_is_free() {
    let mut config = lone();
    config.options.strategy = crate::config::Strategy::SingleChild;
    let mut driver = Driver::new(&config);
    assert_eq!(driver.signal(Signal::ALRM).exit(FIRST, DONE).sent(), []);

    let config = lone();
    let mut driver = Driver::new(&config);
    // The signal may still go to the group, since a `Target::Group` is checked for reuse first.
    let send_to_group = Action::Send(crate::types::Target::Group(Pgid(FIRST)), Signal::ALRM);
    assert_eq!(driver.signal(Signal::ALRM).exit(FIRST, DONE).settle()[0], send_to_group);
}

#[test]
fn a_new_holder_of_a_pid_is_signalled_anew() {
    let config = lone();
    let mut driver = Driver::new(&config);
    driver.processes.push(process(ORPHAN, LAMEDUCK, FIRST));
    assert_eq!(driver.exit(FIRST, DONE).sent(), [(ORPHAN, TERM)]);
    // A new start time means that another process now has the pid.
    driver.processes[0].start_time += 1;
    assert_sent(driver.sent_within(1000), &[(soon_after(0), ORPHAN, TERM)]);
}

#[test]
fn a_group_id_is_not_kept_past_its_group() {
    let config = with_service(make_step);
    // The engine hears that the step's group has emptied, or sees the step's pid in use again.
    for (hears_group_emptied, orphan_pid) in [(true, 12), (false, FIRST)] {
        let mut driver = Driver::new(&config);
        driver.exit(FIRST, DONE).settle();
        if hears_group_emptied {
            driver.tell(Event::GroupEmptied(Pgid(FIRST)));
        }
        // An orphan of the command has lost its tag, and its group reuses the step's group id.
        // If it were counted as the step's process, it would wait for phase 0.
        driver.processes.push(process(orphan_pid, LAMEDUCK, FIRST));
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
    driver.processes[0] = catching(TERM, process(FIRST, LAMEDUCK, FIRST));
    driver.processes.push(catching(TERM, process(ORPHAN, FIRST, ORPHAN)));
    driver.signal(TERM).settle();
    // If its owner were forgotten, the orphan would get the other service's timeout of 25 s.
    let sent = driver.exit(FIRST, DONE).sent_within(1000);
    let orphans_group = -ORPHAN;
    assert_eq!(sent.last(), Some(&(1000, orphans_group, Signal::KILL)));
}

#[test]
fn an_orphan_goes_with_its_tag_or_its_group() {
    let config = with_service(|_| {});
    let tag = Some(Unit::Service(ServiceId(0)).tag());
    let tagged = Process { tag, ..process(ORPHAN, LAMEDUCK, ORPHAN) };
    let in_services_group = process(ORPHAN, LAMEDUCK, FIRST);
    for orphan in [tagged, in_services_group] {
        let mut driver = Driver::new(&config);
        driver.processes.push(orphan);
        assert_eq!(driver.signal(TERM).sent(), [(SECOND, TERM)]);
        assert_eq!(driver.exit(SECOND, DONE).sent(), [(FIRST, TERM)]);
        let (_, pid, _) = driver.exit(FIRST, DONE).sent_within(300)[0];
        assert_eq!(pid, ORPHAN);
    }
}

#[test]
fn a_partial_scan_is_repeated_before_the_run_ends_or_a_signal_goes_out() {
    let config = lone();
    let mut driver = Driver::new(&config);
    driver.coverage = Coverage::Partial;
    let scans = driver.exit(FIRST, DONE).settle().iter();
    assert_eq!(scans.filter(|action| matches!(action, Action::Scan(_))).count(), 2);

    let mut driver = Driver::new(&config);
    driver.coverage = Coverage::Partial;
    let actions = driver.signal(TERM).settle();
    let first_signal = actions.iter().position(|action| matches!(action, Action::Send(..)));
    let last_scan = actions.iter().rposition(|action| matches!(action, Action::Scan(_)));
    assert!(first_signal.unwrap() > last_scan.unwrap());
}

#[test]
fn a_request_that_waited_behind_a_long_turn_is_still_a_duplicate() {
    let config = lone();
    let info = SigInfo { signal: TERM, sender: Sender::Other };
    // A repeat within this many milliseconds of the first request is a duplicate.
    let window = 100;
    for (came_at, is_forced) in [(window - 1, false), (window, true)] {
        let mut driver = Driver::new(&config);
        // The engine reads the second request only after 500 ms.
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
    driver.exit(FIRST, ExitStatus::Exited(5)).exit(SECOND, ExitStatus::Exited(6));
    assert_eq!(driver.ending(), Some((Outcome::Failed, 6)));
}

#[test]
fn an_owner_is_remembered_through_scans_that_could_not_have_shown_it() {
    let config = with_service(|_| {});
    for coverage in [Coverage::Complete, Coverage::Partial] {
        let mut driver = Driver::new(&config);
        driver.processes.push(process(ORPHAN, FIRST, ORPHAN));
        // `--status` scans every unit, so the engine sees the process under the service.
        driver.tell(STATUS).wait(0);
        // From here on, scans find only the command.
        driver.processes.retain(|process| process.pid == Pid(SECOND));
        // The scan for SIGHUP skips the service.
        driver.signal(Signal::HUP).wait(0);
        driver.coverage = coverage;
        if coverage == Coverage::Partial {
            // This scan includes the service, but is cut short.
            driver.tell(STATUS).wait(0);
        }
        // The scan for the command's stop skips the service too.
        driver.signal(TERM).wait(0).exit(SECOND, DONE);
        let orphan = process(ORPHAN, LAMEDUCK, ORPHAN);
        assert_eq!(driver.engine.tracker().unit_of(&orphan), Some(Unit::Service(ServiceId(0))));
        // The scan for the service's stop is the first that could have found the process.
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
    driver.processes.push(process(ORPHAN, FIRST, ORPHAN));
    // `--status` scans every unit, so the engine sees the process under the step.
    driver.tell(STATUS).wait(0);
    // The step ends, and then the command's ready check does.
    let ready_check = 30;
    driver.exit(FIRST, DONE).wait(0).exit(ready_check, DONE).wait(0);
    for orphan in [process(ORPHAN, LAMEDUCK, ORPHAN), process(12, LAMEDUCK, FIRST)] {
        assert_eq!(driver.engine.tracker().unit_of(&orphan), Some(Unit::Service(ServiceId(0))));
    }
}
