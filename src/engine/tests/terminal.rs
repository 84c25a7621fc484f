//! The lending of the terminal, state by state.
//!
//! `driver.rs` explains the pids and times, and `docs/stopping.md` defines the terms.

use super::driver::*;
use crate::engine::*;
use crate::types::{Pgid, Process, Sender, Target};

const INTERACTIVE: Host = Host { is_interactive: true, ..SURROUNDINGS };
// Who has the terminal: lameduck (group 5), the command (10), or the shell (3).
const OURS: Option<Tty> = tty(5, true);
const COMMANDS: Option<Tty> = tty(10, false);
const SHELLS: Option<Tty> = tty(3, false);
const LEND: Action = Action::GiveTerminal(Some(Pgid(10)));
const TAKE_BACK: Action = Action::GiveTerminal(None);
const RESUME: Action = Action::Send(Target::Leader(COMMAND), Signal::CONT);

const fn tty(foreground: i32, is_ours: bool) -> Option<Tty> {
    Some(Tty {
        is_ours,
        is_sized: true,
        foreground: Pgid(foreground),
        foreground_is_empty: false,
        command_group: None,
    })
}

fn suspend(signal: Signal, with_own_group: bool) -> Action {
    Action::Suspend { signal, with_own_group }
}

fn suspended(signal: Signal, tty: Option<Tty>) -> Event {
    Event::Suspended(Suspension { signal, handles_ttin: false, tty })
}

#[test]
fn a_ctrl_z_that_only_the_command_heard_suspends_the_whole_job_until_fg() {
    let config = lone();
    for signal in [Signal::TSTP, Signal::STOP] {
        let mut driver = Driver::start(&config, INTERACTIVE);
        assert_eq!(
            driver.tell(suspended(signal, COMMANDS)).settle(),
            [TAKE_BACK, suspend(Signal::TSTP, true)]
        );
        assert_eq!(driver.signal_from(Sender::Other, Signal::CONT, OURS).settle(), [LEND, RESUME]);
    }
}

#[test]
fn a_ctrl_z_that_lameduck_heard_suspends_it_alone() {
    let config = lone();
    let mut driver = Driver::new(&config);
    driver.signal_from(Sender::Kernel, Signal::TSTP, OURS).settle();
    assert_eq!(driver.tell(suspended(Signal::STOP, OURS)).settle(), [suspend(Signal::TSTP, false)]);
    assert_eq!(driver.tell(Event::NotSuspended(OURS)).settle(), [RESUME]);
}

#[test]
fn pid_1_never_suspends_and_a_stop_yields_only_to_ctrl_z() {
    let config = lone();
    let mut driver = Driver::start(&config, Host { is_pid_1: true, ..INTERACTIVE });
    assert_eq!(driver.tell(suspended(Signal::TSTP, COMMANDS)).settle(), [RESUME]);
    for (signal, tty, expected) in [
        (Signal::TSTP, OURS, vec![suspend(Signal::TSTP, false)]),
        (Signal::TSTP, None, vec![RESUME]),
        (Signal::TTIN, SHELLS, vec![]),
    ] {
        let mut driver = Driver::new(&config);
        driver.signal(Signal::TERM).settle();
        assert_eq!(driver.tell(suspended(signal, tty)).settle(), expected);
    }
}

#[test]
fn a_command_that_asks_gets_the_terminal_or_waits_for_the_foreground() {
    let config = lone();
    for signal in [Signal::TTIN, Signal::STOP] {
        assert_eq!(Driver::new(&config).tell(suspended(signal, OURS)).settle(), [LEND, RESUME]);
    }
    assert_eq!(Driver::new(&config).tell(suspended(Signal::STOP, SHELLS)).settle(), []);
    let mut driver = Driver::new(&config);
    driver.tell(Event::Suspended(Suspension {
        signal: Signal::STOP,
        handles_ttin: true,
        tty: SHELLS,
    }));
    assert_eq!(driver.settle(), [suspend(Signal::TTIN, true)]);
    assert_eq!(driver.tell(Event::NotSuspended(SHELLS)).settle(), [Action::LeaveSession(Pgid(10))]);
    assert_eq!(driver.tell(Event::LeftSession).settle(), [RESUME]);
}

#[test]
fn a_pager_gets_the_terminal_back_and_the_echo_is_dropped() {
    let config = lone();
    let mut driver = Driver::start(&config, INTERACTIVE);
    driver.signal_from(Sender::Kernel, Signal::TTIN, COMMANDS);
    assert_eq!(driver.settle(), [TAKE_BACK, Action::SignalOwnGroup(Signal::CONT)]);
    assert_eq!(driver.signal_from(Sender::Itself, Signal::CONT, OURS).settle(), []);
    assert_eq!(driver.signal_from(Sender::Other, Signal::CONT, OURS).settle(), [RESUME]);
}

#[test]
fn a_death_by_sigint_is_a_ctrl_c_only_if_the_command_had_the_terminal() {
    let config = lone();
    for (status, tty, is_passed_on, interrupted) in [
        (ExitStatus::Killed(Signal::INT), COMMANDS, true, true),
        (ExitStatus::Exited(130), COMMANDS, false, true),
        (ExitStatus::Killed(Signal::INT), SHELLS, false, false),
        (ExitStatus::Exited(1), COMMANDS, false, false),
    ] {
        let mut driver = Driver::start(&config, INTERACTIVE);
        let process = Process { pid: COMMAND, ..Process::default() };
        let actions = driver
            .tell(Event::Exited(Exit { process, status, tty }))
            .tell(Event::Childless)
            .settle();
        assert_eq!(actions.contains(&Action::SignalOwnGroup(Signal::INT)), is_passed_on);
        let Some(Action::Exit(result)) = actions.last() else { panic!("the run goes on") };
        assert_eq!(result.interrupted, interrupted);
    }
}

#[test]
fn with_no_command_lameduck_answers_ctrl_z_itself() {
    let mut config = with_service(|_| {});
    config.services.pop();
    let mut driver = Driver::new(&config);
    assert_eq!(driver.signal(Signal::TSTP).settle().last(), Some(&suspend(Signal::TSTP, false)));
    assert_eq!(driver.tell(Event::NotSuspended(None)).settle(), [RESUME]);
    driver.signal(Signal::TSTP).settle();
    assert_eq!(driver.signal(Signal::CONT).settle(), [RESUME]);
    assert_eq!(
        Driver::start(&config, Host { is_pid_1: true, ..SURROUNDINGS })
            .signal(Signal::TSTP)
            .settle()
            .last(),
        Some(&RESUME)
    );
}

#[test]
fn only_the_command_is_started_with_the_terminal_and_it_is_taken_back_at_the_end() {
    let config = with_service(|_| {});
    for is_interactive in [false, true] {
        let mut driver = Driver::unstarted(&config, Host { is_interactive, ..SURROUNDINGS });
        let wishes = driver.within(0, |action| match action {
            Action::Start(start) => Some(start.wants_terminal),
            _ => None,
        });
        assert_eq!(wishes, [(0, false), (0, is_interactive)]);
        assert_eq!(driver.engine.has_lent_terminal(), is_interactive);
        let taken_back = driver.signal(Signal::TERM).times(60_000, |action| *action == TAKE_BACK);
        assert_eq!(taken_back.len(), usize::from(is_interactive));
    }
}

#[test]
fn a_ctrl_c_stops_the_whole_group_unless_the_command_should_have_heard_it() {
    let config = lone();
    let relay = Action::RelayCtrlC(COMMAND);
    let mut driver = Driver::new(&config);
    assert!(driver.signal_from(Sender::Kernel, Signal::INT, OURS).settle().contains(&relay));
    assert!(driver.engine.is_shutting_down());

    let mut driver = Driver::start(&config, INTERACTIVE);
    assert_eq!(driver.signal_from(Sender::Kernel, Signal::INT, OURS).settle(), [LEND, relay]);
    assert!(!driver.engine.is_shutting_down());
    driver.signal_from(Sender::Kernel, Signal::INT, OURS).exit(10, DONE);
    assert!(!driver.settle().contains(&Action::RelayCtrlC(COMMAND)));
}

#[test]
fn a_sigint_that_lameduck_passed_on_is_not_taken_for_a_key() {
    let mut config = lone();
    config.options.stop_on = config.options.stop_on.without(Signal::INT);
    let mut driver = Driver::start(&config, INTERACTIVE);
    assert_eq!(driver.signal(Signal::INT).sent(), [(-10, Signal::INT)]);
    let process = driver.processes.remove(0);
    let status = ExitStatus::Killed(Signal::INT);
    driver.tell(Event::Exited(Exit { process, status, tty: COMMANDS }));
    assert!(!driver.result_within(0).interrupted);
}

#[test]
fn only_the_first_sigstop_asks_for_the_terminal() {
    let config = lone();
    let mut driver = Driver::new(&config);
    assert_eq!(driver.tell(suspended(Signal::STOP, SHELLS)).settle(), []);
    assert_eq!(driver.tell(suspended(Signal::STOP, OURS)).settle(), []);
}

#[test]
fn a_key_that_another_lameduck_relays_is_no_echo() {
    let config = lone();
    let mut driver = Driver::new(&config);
    driver.signal_from(Sender::Relay, Signal::INT, None);
    assert!(driver.settle().contains(&Action::RelayCtrlC(COMMAND)));
}

#[test]
fn a_ctrl_c_after_the_command_has_ended_well_interrupts_nothing() {
    let config = with_service(|_| {});
    let mut driver = Driver::new(&config);
    driver.exit(20, DONE).wait(0).ctrl_c();
    assert_eq!(driver.exit(10, DONE).ending(), Some((Outcome::Clean, 0)));
}
