//! What systemd is told, and what a service tells lameduck.
//!
//! `driver.rs` explains the pids and times, and `docs/stopping.md` defines the terms.

use super::driver::*;
use super::shapes::TERM;
use crate::config::Check;
use crate::engine::*;

fn under_systemd(config: Config) -> Config {
    config.with(|options| options.notify_socket = Some(b"socket".into()))
}

/// The messages that go to systemd now.
fn notified(driver: &mut Driver) -> Vec<String> {
    let messages = driver.within(0, |action| match action {
        Action::Notify(message) => Some(message.clone()),
        _ => None,
    });
    messages.into_iter().map(|(_, message)| message).collect()
}

/// What goes to systemd after the process `sender` has sent `message` to lameduck.
fn relayed(driver: &mut Driver, sender: i32, message: &str) -> Vec<String> {
    notified(driver.tell(Event::Notified(process(sender, 1, sender), message.into())))
}

#[test]
fn with_no_check_the_command_says_when_it_is_ready() {
    let config = under_systemd(lone());
    let mut driver = Driver::unstarted(&config, SURROUNDINGS);
    assert!(notified(&mut driver).is_empty());
    assert_eq!(
        relayed(&mut driver, 10, "MAINPID=5\nREADY=1\nnoise\nSTATUS=up"),
        ["READY=1\nSTATUS=up"]
    );
    assert_eq!(relayed(&mut driver, 11, "WATCHDOG=1"), ["WATCHDOG=1"]);
    assert_eq!(notified(driver.signal(TERM)), ["STOPPING=1"]);
    assert!(relayed(&mut driver, 10, "READY=1").is_empty());
}

#[test]
fn with_a_check_or_no_command_lameduck_says_so_once() {
    let mut config = under_systemd(lone());
    config.services[0].ready_check = Some(Check::Exec(Vec::new()));
    let mut driver = Driver::new(&config);
    assert!(relayed(&mut driver, 10, "READY=1").is_empty());
    assert_eq!(notified(driver.exit(20, DONE)), ["READY=1"]);
    assert_eq!(relayed(&mut driver, 10, "RELOADING=1"), ["RELOADING=1"]);

    let mut config = under_systemd(with_service(|_| {}));
    config.services.pop();
    let mut driver = Driver::unstarted(&config, SURROUNDINGS);
    assert_eq!(notified(&mut driver), ["READY=1"]);
    assert!(relayed(&mut driver, 10, "STATUS=mine").is_empty());
}

#[test]
fn a_notify_check_takes_the_latest_state_from_that_service_alone() {
    let mut config = with_service(|service| service.ready_check = Some(Check::Notify));
    config.services[0].live_check = Some(Check::Exec(Vec::new()));
    let mut driver = Driver::new(&config);
    let mut say = |sender, message| {
        assert!(relayed(&mut driver, sender, message).is_empty());
        // `next_pid` goes from 20 to 40 once the command and the live check have started.
        (driver.readiness(), driver.next_pid)
    };
    assert_eq!(say(10, "STATUS=loading"), (Readiness::Starting, 20));
    assert_eq!(say(10, "STOPPING=1"), (Readiness::Starting, 20));
    assert_eq!(say(11, "READY=1"), (Readiness::Starting, 20));
    assert_eq!(say(10, "STOPPING=1\nREADY=1"), (Readiness::Ready, 40));
    assert_eq!(say(20, "STOPPING=1"), (Readiness::Ready, 40));
    assert_eq!(say(10, "STATUS=busy"), (Readiness::Ready, 40));
    assert_eq!(say(10, "STOPPING=1"), (Readiness::Unready, 40));
}
