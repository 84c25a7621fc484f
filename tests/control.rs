//! `--status`, `--restart` and `--signal`.

use crate::support::http::free_port;
use crate::support::services::{ask, service, start, status};
use crate::support::{Place, Scratch, eventually, is_root, processes};
use lameduck::control::protocol::encode_reply;
use lameduck::control::reply::{Refusal, Reply};
use serde_json::{Value, json};
use std::io::{Read, Write};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{UnixListener, UnixStream};

#[test]
fn the_status_says_what_a_stop_would_do_and_does_none_of_it() {
    for place in Place::both() {
        let port = free_port();
        let mut run = place.run(&format!(
            "sh -c 'actor as:helper up hang & actor serve:{port} up hang | cat; true'"
        ));
        run.up("helper");
        run.up("actor");
        run.settle();
        ask(&run, place, "--status").exits(0).assert_order(&[
            "lameduck is ready",
            "AT A STOP",
            "command: ",
            "SIGTERM at once",
            "SIGTERM later",
            &format!(":{port}"),
        ]);
        let status = status(&run, place);
        let processes = status["services"][0]["processes"].as_array().unwrap();
        let each = |key: &str| processes.iter().map(|it| it[key].clone()).collect::<Value>();
        assert_eq!(each("when"), json!(["at once", "later", "next", "later"]));
        assert_eq!(each("ports"), json!([[], [], [port], []]));
        assert!(run.log().is_empty());
        run.stop_when_up("actor").ends("failed shutdown", 143);
    }
}

#[test]
fn a_restart_stops_one_service_gracefully_and_answers_once_it_is_back() {
    for place in Place::available(&[Place::Wrapper, Place::Pid1, Place::Pid1WithoutProc]) {
        let services = [
            service("a", 0, "catch:TERM up await:TERM sleep:50 say:done", "replicas = 2"),
            service("b", 1, "up hang", ""),
        ];
        let mut run = start(place, &services, "");
        run.expect_times("a up", 2);
        run.up("b");
        ask(&run, place, "--restart a.1").exits(0).expect("restarted service \"a.1\"");
        run.expect_times("a up", 3);
        assert_eq!(ask(&run, place, "--restart a").exits(0).lines.len(), 2);
        run.expect_times("a up", 5);
        let services = &status(&run, place)["services"];
        assert_eq!([0, 1, 2].map(|id| services[id]["restarts"].as_u64().unwrap()), [1, 2, 0]);
        assert_eq!((run.count("a done"), run.count("b up")), (3, 1));
        run.stop_when_up("b").ends("clean shutdown", 0);
    }
}

#[test]
fn a_signal_reaches_the_named_service_alone() {
    let listening = "catch:HUP,USR1,URG up hang";
    let services = [service("a", 0, listening, ""), service("b", 0, listening, "")];
    let mut run = start(Place::Wrapper, &services, &format!("actor {listening}"));
    ["a", "b", "actor"].iter().for_each(|name| _ = run.up(name));
    ask(&run, Place::Wrapper, "--signal b:hup").exits(0).expect("sent SIGHUP");
    ask(&run, Place::Wrapper, "--signal command:USR1").exits(0);
    run.expect("b got SIGHUP");
    run.expect("actor got SIGUSR1");
    // Only a knock is lameduck's own.
    run.signal("URG");
    run.expect("actor got SIGURG");
    assert_eq!(run.stop_when_up("actor").exits(143).count(" got "), 3);
}

#[test]
fn what_cannot_be_done_is_refused_with_the_reason() {
    let services = [
        service("step", 0, "", "once = true"),
        service("a", 1, "catch:TERM,HUP up await:TERM await:HUP", ""),
    ];
    let mut run = start(Place::Wrapper, &services, "actor listen up hang");
    let service = run.up("a");
    run.up("actor");
    for (arguments, reason) in [
        ("--restart b", "there are: step, a, command"),
        ("--restart step", "runs only once"),
        ("--restart command", "its end ends the run"),
        ("--signal step:HUP", "is not running"),
    ] {
        ask(&run, Place::Wrapper, arguments).exits(1).expect(reason);
    }
    ask(&run, Place::Wrapper, "--signal a").refuses(&["--signal"]);
    ask(&run, Place::Wrapper, "--stop a step").refuses(&["repeat its flag"]);
    run.signal("TERM");
    run.expect("a got SIGTERM");
    ask(&run, Place::Wrapper, "--restart a").exits(1).expect("during a stop");
    assert_eq!(status(&run, Place::Wrapper)["services"][1]["processes"][0]["when"], "sent");
    processes::kill(service, "HUP");
    run.ends("clean shutdown", 0);
}

#[test]
fn another_user_is_refused_even_one_who_may_signal() {
    if !is_root() {
        return;
    }
    let mut run = Place::Wrapper.run("actor listen up hang");
    run.up("actor");
    let scratch = Scratch::new();
    scratch.write_program("client", std::fs::read(&*crate::support::programs::LAMEDUCK).unwrap());
    for powers in ["", "--inh-caps +kill --ambient-caps +kill"] {
        let line = format!("setpriv --reuid 4242 {powers} ./client --status --pid {}", run.pid());
        scratch.run(Place::Wrapper, &line).exits(1).expect("only from root and from its own user");
    }
    run.stop_when_up("actor").ends("clean shutdown", 0);
}

/// Plays the client, as far as lameduck's greeting.
fn wake(pid: i32) -> UnixStream {
    // With an empty path the kernel picks a name of five hex digits that no real client has.
    let listener = UnixListener::bind("").unwrap();
    let address = listener.local_addr().unwrap();
    let digits = str::from_utf8(address.as_abstract_name().unwrap()).unwrap();
    let name = u32::from_str_radix(digits, 16).unwrap();
    listener.set_nonblocking(true).unwrap();
    lameduck::sys::signals::wake(lameduck::types::Pid(pid), name).unwrap();
    let mut stream = None;
    eventually("lameduck calls back", || {
        stream = listener.accept().ok();
        stream.is_some()
    });
    stream.unwrap().0
}

#[test]
fn containers_that_share_a_network_reach_only_their_own() {
    for place in Place::available(&[Place::Pid1]) {
        let mut runs =
            ["a", "b"].map(|name| (name, start(place, &[service(name, 0, "up hang", "")], "")));
        runs.iter_mut().for_each(|(name, run)| _ = run.up(name));
        for (name, run) in &runs {
            assert_eq!(status(run, place)["services"][0]["name"], *name);
        }
        let mut outside = ask(&runs[0].1, Place::Wrapper, "--restart a");
        outside.exits(1).expect("only from inside its own PID namespace");
    }
}

#[test]
fn stalled_and_garbled_clients_hold_nothing_up() {
    let mut run = Place::Wrapper.run("actor listen up hang");
    run.up("actor");
    let _silent: Vec<UnixStream> = (0..100).map(|_| wake(run.pid())).collect();
    let mut garbled = wake(run.pid());
    let mut answer = Vec::new();
    garbled.write_all(b"\xff nonsense\0").unwrap();
    garbled.read_to_end(&mut answer).unwrap();
    let refusal = encode_reply(&Reply::Refused(Refusal::UnknownRequest));
    assert!(answer.ends_with(&refusal), "{answer:?}");
    assert_eq!(status(&run, Place::Wrapper)["state"], "ready");
    run.stop_when_up("actor").ends("clean shutdown", 0);
}

#[test]
fn a_stop_is_not_clean_if_a_restart_under_way_is_killed_in_it() {
    // The service makes the request itself, as soon as the restart has reached it.
    let script = "catch:TERM up await:TERM signal-parent:TERM hang";
    let services = [service("a", 0, script, "shutdown-timeout = 2")];
    for place in Place::both() {
        let mut run = start(place, &services, "actor catch:TERM,USR1 up await:TERM await:USR1");
        let _ = ["a", "actor"].map(|name| run.up(name));
        let mut restart = ask(&run, place, "--restart a");
        restart.exits(1).expect("everything is stopping");
        run.expect("service \"a\" was killed by SIGKILL");
        run.signal("USR1");
        run.ends("shutdown timed out", 137);
    }
}
