//! `--wait-all`: a command that lives on in its descendants.
//!
//! `driver.rs` explains the pids and times, and `docs/stopping.md` defines the terms.

use super::driver::*;
use super::shapes::*;
use crate::config::Strategy;
use crate::engine::*;
use crate::types::Coverage;

const ALRM: Signal = Signal::ALRM;

fn waiting(mut config: Config) -> Config {
    config.services.last_mut().unwrap().wait_all = true;
    config
}

/// The command has exited, and has left pids 11 and 12 in group 11.
fn launched(config: &Config, status: ExitStatus) -> Driver {
    let mut driver = running(config, [job(10, 1), process(11, 1, 11), process(12, 1, 11)]);
    assert_eq!(driver.exit(10, status).sent_within(1000), []);
    driver
}

#[test]
fn the_code_is_the_launchers_if_that_failed_and_else_the_last_daemons() {
    let config = waiting(lone());
    for (launcher, first, last, code) in [(0, 4, 5, 5), (0, 4, 0, 0), (3, 0, 5, 3)] {
        let mut driver = launched(&config, ExitStatus::Exited(launcher));
        assert_eq!(driver.exit(11, ExitStatus::Exited(first)).ending(), None);
        assert_eq!(
            driver.exit(12, ExitStatus::Exited(last)).ending(),
            Some((Outcome::Exited, code))
        );
    }
}

#[test]
fn in_a_stop_any_failure_counts_even_before_the_signal() {
    let config = waiting(lone()).with(|options| options.pre_stop_delay = ms(500));
    for (launcher, early, late, code) in [(0, 0, 0, 0), (0, 4, 0, 4), (0, 0, 5, 5), (3, 0, 0, 3)] {
        let mut driver = launched(&config, ExitStatus::Exited(launcher));
        driver.signal(TERM).wait(100).exit(11, ExitStatus::Exited(early));
        assert_eq!(driver.sent_within(400), [(1500, 12, TERM)]);
        assert_eq!(driver.exit(12, ExitStatus::Exited(late)).exit_code(), code);
    }
}

#[test]
fn a_services_orphan_is_not_the_commands_daemon() {
    let config = waiting(with_service(|_| {}));
    let mut driver = Driver::new(&config);
    driver.processes.extend([process(11, 1, 10), process(12, 1, 10)]);
    assert_eq!(driver.exit(20, DONE).sent(), [(10, TERM)]);

    let mut driver = Driver::new(&config);
    driver.processes.push(process(11, 1, 10));
    driver.signal(TERM).wait(0).exit(11, ExitStatus::Exited(4)).exit(20, DONE).wait(0);
    assert_eq!(driver.exit(10, DONE).ending(), Some((Outcome::Clean, 0)));
}

#[test]
fn signals_reach_each_daemons_group_once() {
    let mut config = waiting(lone());
    assert_eq!(launched(&config, DONE).signal(ALRM).sent(), [(-11, ALRM)]);
    let mut no_proc = launched(&config, DONE);
    no_proc.coverage = Coverage::NoProc;
    assert_eq!(no_proc.signal(ALRM).sent(), [(-10, ALRM)]);
    config.options.strategy = Strategy::SingleChild;
    assert_eq!(launched(&config, DONE).signal(ALRM).sent(), [(11, ALRM), (12, ALRM)]);
}

#[test]
fn daemons_are_polled_only_where_their_end_would_go_unheard() {
    let config = waiting(lone());
    for (adopts_orphans, scans) in [(true, 0), (false, 10)] {
        let mut driver = Driver::unstarted(&config, Host { adopts_orphans, ..SURROUNDINGS });
        driver.wait(0).processes.push(process(11, 1, 10));
        assert!(!driver.engine.traces_orphans());
        assert_eq!(driver.exit(10, DONE).wait(0).scans_within(1000).len(), scans);
        assert!(driver.engine.traces_orphans());
    }
}
