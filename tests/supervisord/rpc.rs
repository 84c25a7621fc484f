//! The XML-RPC server: who gets in, its limits, and its process. scenarios/api.sh has the methods.

use super::{ctl, serve, with_links};
use crate::support::http::free_port;
use crate::support::{PATIENCE, Place, Run, Scratch, eventually, is_root, processes};
use std::io::{Read, Write};
use std::net::TcpStream;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::os::unix::net::UnixStream;

const SOCKET: &str = "[unix_http_server]\nfile=%(here)s/socket\n";
const CAT: &str = "[program:cat]\ncommand=cat\nstartsecs=0\n";
/// For `user:secret`.
const PASSWORD: &str = "Authorization: Basic dXNlcjpzZWNyZXQ=\r\n";

fn up(place: Place, file: &str) -> Run {
    let mut run = serve(place, file);
    run.expect("entered RUNNING");
    run
}

fn connect(run: &Run) -> UnixStream {
    let stream = UnixStream::connect(run.scratch().path("socket")).unwrap();
    stream.set_read_timeout(Some(PATIENCE)).unwrap();
    stream
}

fn exchange(mut stream: impl Read + Write, request: &str) -> String {
    stream.write_all(request.as_bytes()).unwrap();
    let mut response = String::new();
    stream.read_to_string(&mut response).unwrap();
    response
}

fn get(path: &str, headers: &str) -> String {
    format!("GET {path} HTTP/1.1\r\n{headers}\r\n")
}

fn post(body: &str) -> String {
    format!("POST /RPC2 HTTP/1.1\r\nContent-Length: {}\r\n\r\n{body}", body.len())
}

fn call(method: &str, values: &[&str]) -> String {
    let params = String::from_iter(
        values.iter().map(|value| format!("<param><value>{value}</value></param>")),
    );
    post(&format!(
        "<methodCall><methodName>{method}</methodName><params>{params}</params></methodCall>"
    ))
}

fn code(response: &str) -> u16 {
    response[9..12].parse().unwrap()
}

/// The child that has no standard output.
fn server_of(run: &Run) -> i32 {
    let is_server = |pid: &i32| {
        let status = std::fs::read_to_string(format!("/proc/{pid}/status")).unwrap_or_default();
        status.contains("NoNewPrivs:\t1")
            && status.contains("Name:\tsupervisord")
            && processes::is_alive(*pid)
    };
    let mut found = None;
    eventually("there is a server", || {
        found = processes::descendants(run.pid()).into_iter().rfind(is_server);
        found.is_some()
    });
    found.unwrap()
}

#[test]
fn nothing_listens_unless_the_file_asks_and_programs_are_told_where() {
    let program =
        "[program:a]\ncommand=sh -c 'echo \"url $SUPERVISOR_SERVER_URL.\"; exec sleep 600'\n";
    let mut run = serve(Place::Wrapper, program);
    run.expect("url .");
    assert!(!processes::extra_descriptors(run.pid()).iter().any(|target| {
        let inode = target.trim_start_matches("socket:[").trim_end_matches(']');
        let table = std::fs::read_to_string("/proc/net/unix").unwrap();
        table
            .lines()
            .any(|line| line.contains(&format!(" {inode} ")) && line.contains(" 00010000 "))
    }));

    let port = free_port();
    let inet = format!("[inet_http_server]\nport=localhost:{port}\n");
    serve(Place::Wrapper, &format!("{inet}{program}"))
        .expect(&format!("url http://localhost:{port}."));
    serve(Place::Wrapper, &format!("{SOCKET}{program}serverurl=http://other"))
        .expect("url http://other.");
    let scratch = Scratch::new();
    let mut run = scratch
        .write("a.conf", format!("{inet}{SOCKET}{program}"))
        .run(Place::Wrapper, "lameduck --config a.conf");
    run.expect(&format!("url unix://{}.", scratch.path("socket").display()));
    assert_eq!(code(&exchange(connect(&run), &get("/", ""))), 200);
}

#[test]
fn a_port_with_no_password_is_on_loopback_only() {
    for (keys, is_open) in [
        ("", false),
        ("username=user\npassword=\n", false),
        ("username=user\npassword=secret\n", true),
    ] {
        let port = free_port();
        let run = up(Place::Wrapper, &format!("[inet_http_server]\nport=*:{port}\n{keys}{CAT}"));
        assert_eq!(TcpStream::connect(("127.0.0.2", port)).is_ok(), is_open);
        assert!(TcpStream::connect(("127.0.0.1", port)).is_ok());
        assert_eq!(
            run.count("supervisord.conf:2: [inet_http_server] port: with no password"),
            usize::from(!is_open)
        );
    }
    serve(Place::Wrapper, "[inet_http_server]\nport=9001\nusername=user")
        .exits(2)
        .expect("username: it needs a password too");
}

#[test]
fn the_password_covers_every_path_and_a_reload_changes_it() {
    let file = |password: &str| format!("{SOCKET}username=user\npassword={password}\n{CAT}");
    let mut run = up(Place::Wrapper, &file("{SHA}e5e9fa1ba31ecd1ae84f75caaa474f3a663f05f4"));
    for request in [
        get("/", ""),
        get("/mainlogtail", ""),
        get("/logtail/cat", ""),
        get("/other", ""),
        call("supervisor.shutdown", &[]),
    ] {
        let response = exchange(connect(&run), &request);
        assert!(code(&response) == 401 && response.contains("WWW-Authenticate: Basic"));
    }
    assert_eq!(code(&exchange(connect(&run), &get("/", PASSWORD))), 200);
    ctl(run.scratch(), "-u user -p wrong status").exits(1).expect("Server requires authentication");
    // The server's own user can signal it anyway.
    ctl(run.scratch(), "status").exits(0);

    run.scratch().write("supervisord.conf", file("other"));
    ctl(run.scratch(), "-u user -p secret reload").exits(0).expect("Restarted supervisord");
    assert_eq!(code(&exchange(connect(&run), &get("/", PASSWORD))), 401);
    ctl(run.scratch(), "-u user -p other shutdown").exits(0).expect("Shut down");
    run.ends("clean shutdown", 0);
    assert!(!run.scratch().path("socket").exists());
}

#[test]
fn a_hup_makes_a_deleted_socket_anew() {
    let mut run = up(Place::Wrapper, &format!("{SOCKET}{CAT}"));
    std::fs::remove_file(run.scratch().path("socket")).unwrap();
    run.signal("HUP");
    run.expect_times("entered RUNNING", 2);
    assert_eq!(code(&exchange(connect(&run), &get("/", ""))), 200);
}

#[test]
fn whoever_the_socket_admits_can_use_supervisorctl_from_another_container_too() {
    if !is_root() {
        return;
    }
    let scratch = with_links();
    // The build's folder may be closed to other users.
    std::fs::create_dir(scratch.path("open")).unwrap();
    scratch.write_program(
        "open/supervisorctl",
        std::fs::read(&*crate::support::programs::LAMEDUCK).unwrap(),
    );
    let file = format!(
        "{SOCKET}chmod=0770\nchown=root:65534\n[program:a]\ncommand=actor say:secret hang\nstdout_logfile=a.log\nstartsecs=0"
    );
    scratch.write("supervisord.conf", file).write("a.log", "");
    std::fs::set_permissions(scratch.path("a.log"), std::fs::Permissions::from_mode(0o600))
        .unwrap();
    let mut run = scratch.run(Place::Wrapper, "supervisord -nc supervisord.conf");
    run.expect("entered RUNNING");
    let socket = scratch.path("socket").metadata().unwrap();
    assert_eq!([socket.mode() & 0o777, socket.uid(), socket.gid()], [0o770, 0, 65534]);
    let as_user = |id: u32, action: &str| {
        let line = format!(
            "unshare --pid --net --fork --kill-child --mount-proc --setgid {id} --setuid {id} open/supervisorctl -s unix://socket {action}"
        );
        scratch.run(Place::Wrapper, &line)
    };
    as_user(65534, "restart a").exits(0).assert_order(&["a: stopped", "a: started"]);
    as_user(65534, "tail -f a").expect("actor secret");
    as_user(65533, "stop a").exits(4).expect("unix://socket: Permission denied");
    assert_eq!(run.count("stopped: a"), 0);
}

#[test]
fn a_socket_that_cannot_be_given_to_its_group_admits_no_other_group() {
    // The namespace has only one user and one group.
    for place in Place::available(&[Place::Pid1]) {
        for (keys, mode) in
            [("chown=0:1\nchmod=770", 0o700), ("chown=root:no-such\nchmod=776", 0o766)]
        {
            let mut run = up(place, &format!("{SOCKET}{keys}\n{CAT}"));
            run.expect("its group is shut out");
            assert_eq!(run.scratch().path("socket").metadata().unwrap().mode() & 0o777, mode);
        }
    }
}

#[test]
fn a_read_of_output_that_is_no_longer_kept_says_so() {
    let mut run = up(
        Place::Wrapper,
        &format!("{SOCKET}[program:a]\ncommand=sh -c 'seq 50000; exec sleep 600'\nstartsecs=0"),
    );
    run.expect("a | 50000");
    let ask = |method: &str, offset: &str, length: &str| {
        exchange(connect(&run), &call(method, &["a", offset, length]))
    };
    assert!(
        ask("supervisor.readProcessStdoutLog", "0", "1000")
            .contains("only the last 64 KiB are kept")
    );
    assert!(ask("supervisor.readProcessStdoutLog", "0", "0").contains("49999\n50000\n</string>"));
    assert!(ask("supervisor.tailProcessStdoutLog", "0", "1000000").contains("<boolean>1"));
    assert!(ask("supervisor.tailProcessStdoutLog", "288000", "1000000").contains("<boolean>0"));
}

#[test]
fn the_server_has_no_privileges_and_is_replaced_if_it_dies() {
    for place in Place::both() {
        let mut run = up(place, &format!("{SOCKET}{CAT}"));
        assert_eq!(code(&exchange(connect(&run), &get("/", ""))), 200);
        let server = server_of(&run);
        let status = std::fs::read_to_string(format!("/proc/{server}/status")).unwrap();
        assert!(status.contains("CapPrm:\t0000000000000000"));
        assert!(place.is_pid_1() || !status.contains("Uid:\t0"));
        processes::kill(server, "KILL");
        run.expect("the XML-RPC server has ended");
        assert!(
            exchange(connect(&run), &call("supervisor.shutdown", &[]))
                .contains("<boolean>1</boolean>")
        );
        run.ends("clean shutdown", 0);
        assert_eq!(run.count("spawned"), 1);
    }
}

#[test]
fn the_page_is_plain_text_and_changes_nothing() {
    let run =
        up(Place::Wrapper, &format!("{SOCKET}[program:<b>&\u{202e}]\ncommand=cat\nstartsecs=0"));
    let page = exchange(connect(&run), &get("/", ""));
    assert!(page.contains("Content-Type: text/plain") && page.contains("nosniff"));
    assert!(page.contains("\r\n\r\n<b>&\\u{202e} ") && page.contains(" RUNNING "));
    assert!(exchange(connect(&run), "HEAD / HTTP/1.0\r\n\r\n").ends_with("\r\n\r\n"));
    assert_eq!(code(&exchange(connect(&run), &get("/index.html?action=stopall", ""))), 403);
    assert!(
        exchange(connect(&run), &call("supervisor.getAllProcessInfo", &[]))
            .contains("<string>&lt;b&gt;&amp;")
    );
}

#[test]
fn what_is_past_a_limit_is_refused_and_idle_clients_shut_nobody_out() {
    let run = up(Place::Wrapper, &format!("{SOCKET}{CAT}"));
    let _idle: Vec<UnixStream> = (0..300).map(|_| connect(&run)).collect();
    let nested = "<array><data><value>".repeat(10_000) + &"</value></data></array>".repeat(10_000);
    let entity = "<!DOCTYPE a [<!ENTITY e SYSTEM 'supervisord.conf'>]><methodCall><methodName>&e;</methodName></methodCall>";
    for (request, expected) in [
        (post(&" ".repeat((1 << 20) + 1)), 413),
        (get("/", &format!("A: {}\r\n", "a".repeat(20_000))), 431),
        ("POST /RPC2 HTTP/1.1\r\n\r\n".into(), 411),
        ("\0\r\n\r\n".into(), 400),
        (call("system.multicall", &[&nested]), 400),
        (post(entity), 400),
        (get("/logtail/nothing", ""), 404),
    ] {
        // The refusal may come, and the connection close, before all is sent.
        let mut stream = connect(&run);
        let _ = stream.write_all(request.as_bytes());
        let mut start = [0; 12];
        stream.read_exact(&mut start).unwrap();
        assert_eq!(code(str::from_utf8(&start).unwrap()), expected);
    }
    let calls = format!("<array><data>{}</data></array>", "<value><struct/></value>".repeat(5000));
    assert!(
        exchange(connect(&run), &call("system.multicall", &[&calls]))
            .contains("more than 4096 calls")
    );
    assert_eq!(code(&exchange(connect(&run), "GET / HT")), 408);
}

#[test]
fn a_call_that_waits_holds_up_no_other_and_is_answered_at_the_shutdown() {
    let slow = "[program:slow]\ncommand=actor as:slow catch:TERM catch:USR1 up await:TERM await:USR1\nautostart=false\nstartsecs=600\nstopwaitsecs=600\n";
    let mut run = up(Place::Wrapper, &format!("{SOCKET}{CAT}{slow}"));
    let mut waiting = connect(&run);
    waiting.write_all(call("supervisor.startProcess", &["slow"]).as_bytes()).unwrap();
    let slow = run.up("slow");
    assert!(
        exchange(connect(&run), &call("supervisor.getProcessInfo", &["slow"])).contains("STARTING")
    );
    run.signal("TERM");
    assert!(exchange(waiting, "").contains("ABNORMAL_TERMINATION: slow"));
    assert!(exchange(connect(&run), &call("supervisor.getState", &[])).contains("SHUTDOWN_STATE"));
    ctl(run.scratch(), "status slow").expect("STOPPING");
    processes::kill(slow, "USR1");
    run.exits(0);
}

#[test]
fn fg_and_a_tail_follow_a_log_through_clear_and_rotation() {
    for (keys, password) in [
        ("", ""),
        ("stdout_logfile=log\nstdout_logfile_maxbytes=8\n", ""),
        ("stdout_logfile=log\nstdout_logfile_maxbytes=8\n", "-u a -p b"),
    ] {
        let run = up(Place::Wrapper, &format!("{SOCKET}{CAT}{keys}"));
        let send = |line: &str| {
            exchange(
                connect(&run),
                &call("supervisor.sendProcessStdin", &["cat", &format!("{line}\n")]),
            )
        };
        let mut tail = ctl(run.scratch(), &format!("{password} tail -f cat"));
        tail.expect("Press Ctrl-C");
        for line in ["é one", "é two"] {
            send(line);
            tail.expect(line);
        }
        ctl(run.scratch(), &format!("{password} clear cat")).exits(0).expect("cat: cleared");
        assert_eq!(ctl(run.scratch(), "tail cat").exits(0).lines, [""]);
        let script = format!(
            "{{ echo 3; until [ -e seen ]; do sleep 0.02; done; }} | supervisorctl -c supervisord.conf {password} fg cat"
        );
        let mut fg = run.scratch().run(Place::Wrapper, &format!("sh -c '{script}'"));
        fg.expect("3");
        run.scratch().write("seen", "");
        fg.exits(0).expect("Exiting foreground");
        tail.expect("3");
    }
}

#[test]
fn a_log_that_was_swapped_for_a_link_is_neither_read_nor_emptied() {
    if !is_root() {
        return;
    }
    let run = up(Place::Wrapper, &format!("{SOCKET}{CAT}stdout_logfile=log"));
    let scratch = run.scratch();
    eventually("there is a log", || scratch.path("log").exists());
    std::os::unix::fs::symlink("private", scratch.write("private", "secret").path("link")).unwrap();
    std::os::unix::fs::lchown(scratch.path("link"), Some(65534), None).unwrap();
    std::fs::rename(scratch.path("link"), scratch.path("log")).unwrap();
    assert_eq!(ctl(scratch, "tail cat").exits(1).count("secret"), 0);
    ctl(scratch, "clear cat").exits(1).expect("another user's link");
    assert_eq!(scratch.read("private"), "secret");
}
