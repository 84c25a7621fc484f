//! Notifications, with the test in systemd's place.

use crate::support::http::{await_status, free_port, get};
use crate::support::{PATIENCE, Place, Run, Scratch};
use std::os::unix::net::UnixDatagram;

struct Systemd(UnixDatagram);

impl Systemd {
    fn start(place: Place, services: &str, arguments: &str) -> (Self, Run) {
        let scratch = Scratch::new();
        let path = scratch.write("services", services).path("notify");
        let socket = UnixDatagram::bind(&path).unwrap();
        socket.set_read_timeout(Some(PATIENCE)).unwrap();
        let line = format!("env NOTIFY_SOCKET={} lameduck {arguments}", path.display());
        (Self(socket), scratch.run(place, &line))
    }

    fn next(&self) -> String {
        let mut message = [0; 256];
        let length = self.0.recv(&mut message).unwrap();
        String::from_utf8_lossy(&message[..length]).into()
    }
}

#[test]
fn the_commands_messages_are_passed_on_but_never_mainpid() {
    for place in Place::available(&[Place::Wrapper, Place::Pid1, Place::Pid1WithoutProc]) {
        let script = "notify:MAINPID=9,READY=1,STATUS=a=b notify:FDSTORE=1 [ notify:WATCHDOG=1 hang ] up hang";
        let (systemd, run) = Systemd::start(place, "", &format!("actor {script}"));
        assert_eq!([systemd.next(), systemd.next()], ["READY=1\nSTATUS=a=b", "WATCHDOG=1"]);
        run.signal("TERM");
        assert_eq!(systemd.next(), "STOPPING=1");
    }
}

#[test]
fn with_a_check_it_is_lameduck_that_says_ready() {
    let port = free_port();
    let script = format!(
        "catch:USR2 notify:READY=1,STATUS=early up await:USR2 serve:{port} await:USR2 notify:READY=1 hang"
    );
    let (systemd, mut run) =
        Systemd::start(Place::Wrapper, "", &format!("--ready-check tcp:{port} actor {script}"));
    assert_eq!(systemd.next(), "STATUS=early");
    run.up("actor");
    // The second is the command's own, as after a reload.
    for _ in 0..2 {
        run.signal("USR2");
        assert_eq!(systemd.next(), "READY=1");
    }
}

#[test]
fn a_services_messages_bear_only_on_its_own_readiness() {
    let services = "[service.a]\nready-check = 'notify'\ncommand = 'actor as:a catch:USR2 notify:STATUS=a up await:USR2 notify:READY=1 hang'\n\
        [service.b]\nready-check = 'Notify'\ncommand = 'actor as:b notify:READY=1 up hang'\n\
        [service.c]\ncommand = 'sh -c \"echo c has [$NOTIFY_SOCKET]; exec sleep 600\"'";
    let port = free_port();
    let (systemd, mut run) = Systemd::start(
        Place::Wrapper,
        services,
        &format!("--config services --health-listen 127.0.0.1:{port}"),
    );
    let a = run.up("a");
    run.up("b");
    run.expect("c has []");
    assert_eq!(get(port, "/readyz").0, 503);
    crate::support::processes::kill(a, "USR2");
    assert_eq!(systemd.next(), "READY=1");
    assert_eq!(get(port, "/readyz").0, 200);
}

#[test]
fn a_strangers_message_counts_for_nothing() {
    let port = free_port();
    let script = "echo socket $NOTIFY_SOCKET; exec actor catch:USR2 up await:USR2 notify:READY=1 await:USR2 notify:STOPPING=1 hang";
    let mut run = Place::Wrapper
        .run(&format!("--health-listen 127.0.0.1:{port} --ready-check notify sh -c '{script}'"));
    let socket = run.expect("socket /").replace("socket ", "");
    let mut stranger = Scratch::new()
        .run(Place::Wrapper, &format!("env NOTIFY_SOCKET={socket} actor notify:READY=1 up hang"));
    stranger.up("actor");
    run.up("actor");
    assert_eq!(get(port, "/readyz").0, 503);
    for status in [200, 503] {
        run.signal("USR2");
        await_status(port, "/readyz", status);
    }
    assert!(std::path::Path::new(&socket).exists());
    run.stop_when_up("actor").finish();
    assert!(!std::path::Path::new(&socket).exists());
}
