//! The health port, the ready file, ready checks and `--probe`.

use crate::support::http::{self, await_status, connect, exchange, free_port, get, listener};
use crate::support::{Place, Run, Scratch, eventually, processes};
use std::io::{Read, Write};

fn with_health(place: Place, arguments: &str) -> (Run, u16) {
    let port = free_port();
    let run = place.run(&format!("--health-listen 127.0.0.1:{port} {arguments}"));
    await_status(port, "/livez", 200);
    (run, port)
}

#[test]
fn readiness_fails_at_the_request_and_liveness_lasts_until_the_exit() {
    for place in Place::both() {
        let (mut run, port) = with_health(
            place,
            "--ready-file ready --pre-stop-delay 1h actor catch:USR1 up await:USR1",
        );
        run.up("actor");
        eventually("the file comes", || run.scratch().path("ready").exists());
        assert_eq!(get(port, "/readyz?from=test"), (200, "ready".into()));
        run.signal("TERM");
        run.expect("stop requested");
        assert_eq!(get(port, "/readyz"), (503, "stopping".into()));
        eventually("the file goes", || !run.scratch().path("ready").exists());
        assert_eq!(get(port, "/livez"), (200, "stopping".into()));
        run.signal("USR1");
        run.ends("clean shutdown", 0);
    }
}

#[test]
fn the_endpoint_speaks_enough_http_and_controls_nothing() {
    let (_run, port) = with_health(Place::Wrapper, "actor hang");
    await_status(port, "/readyz", 200);
    let endless = format!("GET /readyz HTTP/1.1\r\nA: {}", "a".repeat(8192 - 25));
    for (request, start, end) in [
        ("HEAD /readyz HTTP/1.1\r\n\r\n", "HTTP/1.1 200 ", "\r\n\r\n"),
        ("GET /livez HTTP/1.0\n\n", "HTTP/1.1 200 ", "\r\n\r\nready\n"),
        ("GET http://a:1/readyz HTTP/1.1\r\n\r\n", "HTTP/1.1 200 ", "ready\n"),
        ("GET /quit HTTP/1.1\r\n\r\n", "HTTP/1.1 404 ", "not found\n"),
        ("POST /readyz HTTP/1.1\r\n\r\n", "HTTP/1.1 405 ", "not allowed\n"),
        ("OPTIONS / HTTP/1.0\r\n\r\n", "HTTP/1.1 200 ", "ready\n"),
        (
            "PROXY TCP4 127.0.0.1 127.0.0.1 1 2\r\nGET /readyz HTTP/1.0\r\n\r\n",
            "HTTP/1.1 200 ",
            "ready\n",
        ),
        (
            "\r\n\r\n\0\r\nQUIT\n \0\0\x02..OPTIONS /livez HTTP/1.0\r\n\r\n",
            "HTTP/1.1 200 ",
            "ready\n",
        ),
        ("\x16\x03\x01", "HTTP/1.1 400 ", "bad request\n"),
        (&endless, "HTTP/1.1 431 ", "too large\n"),
    ] {
        let response = exchange(connect(port), request.as_bytes());
        assert!(response.starts_with(start) && response.ends_with(end), "{response:?}");
    }
    let mut split = connect(port);
    split.write_all(b"GET /rea").unwrap();
    assert_eq!(get(port, "/readyz").0, 200);
    assert!(exchange(split, b"dyz HTTP/1.1\r\n\r\n").starts_with("HTTP/1.1 200 "));
    assert_eq!(
        connect(port).read_to_end(&mut Vec::new()).unwrap(),
        0,
        "a silent client is dropped"
    );
}

#[test]
fn a_bare_port_is_every_address() {
    let port = free_port();
    let _run = Place::Wrapper.run(&format!("--health-listen :{port} actor hang"));
    await_status(port, "/readyz", 200);
    assert!(std::net::TcpStream::connect(("127.0.0.2", port)).is_ok());
    let has_ipv6 = std::net::TcpListener::bind("[::1]:0").is_ok();
    assert_eq!(std::net::TcpStream::connect(("::1", port)).is_ok(), has_ipv6);
}

#[test]
fn a_thousand_bad_clients_hold_up_no_probe_and_no_deadline() {
    let (mut run, port) =
        with_health(Place::Wrapper, "--shutdown-timeout 0.2 actor ignore:TERM up hang");
    run.up("actor");
    let besiege = || {
        let clients = http::besiege(port, || assert_eq!(get(port, "/readyz").0, 200));
        assert!(processes::extra_descriptors(run.pid()).len() <= 64 + 3);
        (processes::figure(run.pid(), "RssAnon"), clients)
    };
    let memory = besiege().0;
    let (later, _clients) = besiege();
    assert!(later <= memory + 256, "{memory} KiB grew to {later}");
    run.signal("TERM");
    run.ends("shutdown timed out", 137);
}

#[test]
fn with_few_descriptors_the_oldest_client_makes_room() {
    let port = free_port();
    let line = format!(
        "actor limit-files:12 exec lameduck --health-listen 127.0.0.1:{port} actor up hang"
    );
    let mut run = Scratch::new().run(Place::Wrapper, &line);
    run.up("actor");
    let _clients: Vec<_> = (0..30).map(|_| connect(port)).collect();
    assert_eq!(get(port, "/readyz").0, 200);
    run.signal("TERM");
    run.ends("clean shutdown", 0);
}

#[test]
fn a_port_in_use_starts_nothing_and_touches_nothing() {
    let (_listener, port) = listener();
    let scratch = Scratch::new();
    let line = format!("lameduck --health-listen 127.0.0.1:{port} --ready-file ready actor up");
    scratch.write("ready", "").run(Place::Wrapper, &line).refuses(&[&port.to_string(), "in use"]);
    scratch
        .run(Place::Wrapper, "lameduck --ready-file ready --report no/folder actor up")
        .refuses(&["--report"]);
    assert!(scratch.path("ready").exists());
}

#[test]
fn a_stale_ready_file_is_removed_and_anything_else_is_refused() {
    let scratch = Scratch::new();
    scratch.write("stale", "").write("data", "precious");
    std::os::unix::fs::symlink("stale", scratch.path("link")).unwrap();
    for (path, why) in [
        ("data", "not empty"),
        ("link", "link"),
        ("bin", "plain file"),
        ("no/folder", "No such file"),
        ("folder/", "folder"),
    ] {
        scratch
            .run(Place::Wrapper, &format!("lameduck --ready-file {path} actor up"))
            .refuses(&[path, why]);
    }
    assert_eq!((scratch.read("data"), scratch.read("link")), ("precious".into(), String::new()));
    scratch
        .run(Place::Wrapper, "lameduck --ready-file stale --ready-check exec:false test ! -e stale")
        .exits(0);
    scratch
        .run(Place::Wrapper, "lameduck --ready-file fresh sh -c 'until test -e fresh; do :; done'")
        .exits(0);
    assert!(!scratch.path("fresh").exists());
}

#[test]
fn a_ready_file_that_was_removed_or_could_not_be_written_is_made_again() {
    let scratch = Scratch::new();
    let (folder, file) = (scratch.path("sub"), scratch.path("sub/ready"));
    std::fs::create_dir(&folder).unwrap();
    let mut run = scratch.run(Place::Wrapper, "lameduck --ready-file sub/ready actor hang");
    for _ in 0..3 {
        eventually("it is there to remove", || std::fs::remove_file(&file).is_ok());
    }
    eventually("it is back", || file.exists());
    std::fs::rename(&folder, scratch.path("moved")).unwrap();
    std::fs::remove_file(scratch.path("moved/ready")).unwrap();
    run.expect("cannot use --ready-file");
    std::fs::create_dir(&folder).unwrap();
    eventually("it is made once it can be", || file.exists());
}

#[test]
fn readiness_waits_for_a_network_check() {
    for check in ["tcp:PORT", "tcp:127.0.0.1:PORT", "http://localhost:PORT/status/302"] {
        let served = free_port();
        let check = check.replace("PORT", &served.to_string());
        let script = format!("catch:USR1 up await:USR1 serve:{served} hang");
        let (mut run, port) = with_health(
            Place::Wrapper,
            &format!("--ready-interval 1h --ready-check {check} actor {script}"),
        );
        run.up("actor");
        assert_eq!(get(port, "/readyz"), (503, "starting".into()));
        run.signal("USR1");
        await_status(port, "/readyz", 200);
    }
}

#[test]
fn three_failures_in_a_row_mean_not_ready() {
    let scratch = Scratch::new();
    // Each try takes its result from the list, and notes whether lameduck is ready meanwhile.
    let check = "test -e ready && echo y >>seen || echo n >>seen; exit $(echo 0110111000 | cut -c$(wc -l <seen))";
    let line = "lameduck --ready-file ready --ready-interval 10ms --ready-check 'exec:sh check' actor hang";
    let mut run = scratch.write("check", check).run(Place::Wrapper, line);
    run.expect("no longer ready: exit code 1");
    run.expect("ready again");
    eventually("it has been tried again", || scratch.read("seen").len() >= 18);
    assert!(scratch.read("seen").replace('\n', "").starts_with("nyyyyyyny"));
}

#[test]
fn a_hung_missing_or_failing_check_is_not_ready_and_delays_no_stop() {
    let (_silent, silent_port) = listener();
    let checks = [
        "'exec:actor [ hang ] hang'".into(),
        "exec:no-such-check".into(),
        format!("http://127.0.0.1:{silent_port}/"),
    ];
    let runs = checks.map(|check: String| {
        with_health(Place::Wrapper, &format!("--ready-check {check} actor hang"))
    });
    for ((mut run, port), why) in
        runs.into_iter().zip(["no answer in 2s", "not found", "no answer in 2s"])
    {
        assert!(run.expect("not ready yet").contains(why));
        assert_eq!(get(port, "/readyz").0, 503);
        let everyone = processes::descendants(run.pid());
        // A listing takes time, and may hold a check that has been killed as well as the next.
        let at_once = everyone.iter().filter(|&&pid| processes::is_alive(pid)).count();
        assert!(at_once <= 3, "hung checks pile up");
        run.signal("TERM");
        run.ends("clean shutdown", 0);
        assert!(!everyone.into_iter().any(processes::is_alive));
    }
}

#[test]
fn a_probe_gives_0_or_1() {
    let (port, closed) = (free_port(), free_port());
    let mut server = Place::Wrapper.run(&format!("actor serve:{port} up hang"));
    server.up("actor");
    for (check, why) in [
        (format!("tcp:{port}"), None),
        (format!("http://localhost:{port}/status/399"), None),
        ("exec:true".into(), None),
        (format!("tcp:{closed}"), Some("refused")),
        (format!("http://127.0.0.1:{port}/status/400"), Some("HTTP status 400")),
        ("exec:actor exit:2".into(), Some("exit code 2")),
        ("exec:no-such-check".into(), Some("not found")),
        ("exec:actor hang".into(), Some("no answer in 5s")),
    ] {
        let line =
            format!("env LAMEDUCK_HEALTH_LISTEN=127.0.0.1:{port} lameduck --probe '{check}'");
        let mut run = Scratch::new().run(Place::Wrapper, &line);
        run.exits(why.is_some().into());
        assert_eq!(run.lines.len(), why.map_or(0, |why| run.count(why)), "{check}");
    }
}

#[test]
fn unused_none_of_it_opens_a_socket() {
    let line = "actor deny:socket exec lameduck -v --pre-stop-delay 10ms --grace 9 actor up hang";
    let mut run = Scratch::new().run(Place::Wrapper, line);
    run.expect("state: ready");
    assert_eq!(processes::extra_descriptors(run.pid()), ["anon_inode:[signalfd]"]);
    run.stop_when_up("actor").ends("clean shutdown", 0);
}

#[test]
fn an_http_check_reads_the_body_but_does_not_wait_for_ever() {
    let (listener, port) = listener();
    let mut run = Place::Wrapper.run(&format!("--probe http://127.0.0.1:{port}/"));
    let (mut stream, _) = listener.accept().unwrap();
    // In one write, since the body is waited for only briefly.
    let response = format!("HTTP/1.1 200 OK\r\n\r\n{}", ".".repeat(20_000));
    stream.write_all(response.as_bytes()).unwrap();
    run.exits(0);
    // Closing with unread data would have reset the connection.
    stream.read_to_end(&mut Vec::new()).unwrap();
}

#[test]
fn a_check_of_lameducks_own_port_is_refused() {
    Place::Wrapper
        .run("--health-listen :8081 --ready-check tcp:8081 actor up")
        .refuses(&["--health-listen"]);
}
