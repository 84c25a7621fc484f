//! Where lameduck differs from supervisord on purpose, and what needs no supervisord to compare with.

use super::{ctl, serve, with_links};
use crate::support::services::{await_state, order};
use crate::support::{Place, eventually, processes};

#[test]
fn a_server_behind_a_shell_is_reached_and_priorities_stop_in_reverse() {
    let file = "[program:db]\ncommand=actor as:db catch:TERM up await:TERM\npriority=1\nstartsecs=60\n\
        [program:app]\ncommand=sh -c 'actor as:app catch:TERM up await:TERM say:saved; true'\n";
    for place in Place::both() {
        let mut run = serve(place, file).stop_when_settled("db app");
        run.ends("clean shutdown", 0);
        run.assert_order(&["app | app saved", "db | db got SIGTERM"]);
    }
}

#[test]
fn the_exit_code_is_honest() {
    for (lines, code) in [
        ("command=actor as:a catch:TERM up await:TERM exit:3", 3),
        ("command=actor as:a catch:TERM up await:TERM exit:3\nexitcodes=0,3", 0),
        ("command=actor as:a catch:TERM up await:USR1\nstopwaitsecs=1", 137),
    ] {
        serve(Place::Wrapper, &format!("[program:a]\n{lines}")).stop_when_up("a").exits(code);
    }
}

#[test]
fn stopasgroup_reaches_the_child_of_a_parent_that_passes_nothing_on() {
    let file = "[program:a]\ncommand=actor catch:TERM [ as:child catch:TERM up await:TERM ] wait\nstopasgroup=true";
    serve(Place::Wrapper, file).stop_when_up("child").ends("clean shutdown", 0);
}

#[test]
fn a_daemon_is_there_when_its_caller_returns_and_keeps_a_log() {
    let scratch = with_links();
    scratch.write(
        "supervisord.conf",
        "[supervisord]\npidfile=pid\n[program:a]\ncommand=actor as:a up await:TERM\nstartsecs=3600",
    );
    let script = "supervisord; supervisorctl status; until grep -q \"a | a up\" supervisord.log; do sleep 0.02; done; \
        supervisorctl shutdown; until grep \"clean shutdown\" supervisord.log; do sleep 0.02; done; while [ -e pid ]; do sleep 0.02; done";
    for place in Place::available(&[Place::Pid1]) {
        scratch.run(place, &format!("sh -ec '{script}'")).exits(0).assert_order(&[
            "STARTING",
            "Shut down",
            "clean shutdown",
        ]);
    }
}

#[test]
fn a_bad_file_or_a_second_server_exits_2() {
    serve(Place::Wrapper, "[program:a]").exits(2).expect("supervisord.conf:1");
    let mut first = serve(
        Place::Wrapper,
        "[unix_http_server]\nfile=socket\n[program:a]\ncommand=actor as:a up await:TERM",
    );
    first.expect("a up");
    first
        .scratch()
        .run(Place::Wrapper, "supervisord -c supervisord.conf")
        .exits(2)
        .expect("already listening");
    assert_eq!(ctl(first.scratch(), "pid").exits(0).lines, [first.pid().to_string()]);
}

#[test]
fn no_signal_is_forwarded_and_a_bad_file_at_a_hup_changes_nothing() {
    let mut run = serve(
        Place::Wrapper,
        "[program:a]\ncommand=actor as:a catch:USR1 catch:USR2 catch:HUP up await:TERM",
    );
    let pid = run.up("a");
    run.scratch().write("supervisord.conf", "[program:a]");
    ["USR1", "USR2", "HUP"].into_iter().for_each(|it| run.signal(it));
    run.expect("not reloading");
    assert!(processes::is_alive(pid));
    run.signal("INT");
    assert_eq!(run.exits(0).count(" got "), 0);
}

#[test]
fn a_program_can_restart_itself() {
    let command = "sh -c 'echo run; [ -e again ] || { touch again; supervisorctl -c supervisord.conf restart a; }; exec sleep 99'";
    serve(Place::Wrapper, &format!("[program:a]\ncommand={command}\nautorestart=false"))
        .expect_times("a | run", 2);
}

#[test]
fn a_fastcgi_program_gets_its_socket_as_its_input() {
    use std::os::unix::fs::PermissionsExt;
    let file = "[fcgi-program:a]\ncommand=sh -c 'test -S /dev/stdin && echo a socket; exec sleep 99'\nsocket=unix://%(here)s/socket";
    let mut run = serve(Place::Wrapper, file);
    run.expect("a socket");
    assert_eq!(
        run.scratch().path("socket").metadata().unwrap().permissions().mode() & 0o777,
        0o700
    );
    await_state(&run, "a", "ready");
    order(&run, "--stop a").exits(0);
    eventually("it is stopped", || ctl(run.scratch(), "status").finish().code() == Some(3));
}

#[test]
fn supervisorctl_takes_no_other_server_for_the_one_named_and_survives_a_bad_file() {
    for place in Place::available(&[Place::Pid1]) {
        let mut run = serve(
            place,
            "[unix_http_server]\nfile=socket\n[include]\nfiles=more\n[program:a]\ncommand=actor as:a up await:TERM",
        );
        run.expect("a up");
        run.scratch()
            .write("other.conf", "[unix_http_server]\nfile=other")
            .write("more", "garbage");
        let inside = |arguments: &str| {
            let line = format!(
                "nsenter -U -p -m --preserve-credentials --wd=. -t {} supervisorctl {arguments}",
                run.pid()
            );
            run.scratch().run(Place::Wrapper, &line)
        };
        for other in ["-c other.conf", "-s unix://other", "-s http://localhost:9"] {
            inside(&format!("{other} shutdown")).exits(1);
        }
        inside("-c supervisord.conf pid").exits(0).expect("1");
        inside("-c supervisord.conf reread").exits(1).expect("more:1");
    }
}

#[test]
fn a_user_that_cannot_be_taken_on_fails_only_its_program() {
    if crate::support::is_root() {
        let file = "[supervisord]\nuser=nobody\n[program:a]\ncommand=echo ran\n[program:b]\ncommand=true\nuser=root";
        let mut run = serve(Place::Wrapper, file);
        ["a | ran", "cannot become user 0"].into_iter().for_each(|it| _ = run.expect(it));
    }
    serve(Place::Wrapper, "[program:a]\ncommand=true\nuser=no-such")
        .exits(2)
        .expect("supervisord.conf:3");
}

#[test]
fn another_users_link_to_the_containers_log_is_followed() {
    if crate::support::is_root() {
        let scratch = with_links();
        std::os::unix::fs::symlink("/dev/stdout", scratch.path("log")).unwrap();
        std::os::unix::fs::lchown(scratch.path("log"), Some(65534), None).unwrap();
        scratch.write("a.conf", "[program:a]\ncommand=echo heard\nstdout_logfile=log");
        assert_eq!(scratch.run(Place::Wrapper, "supervisord -nc a.conf").expect("heard"), "heard");
    }
}

#[test]
fn a_daemons_log_holds_the_programs_output_and_so_is_not_for_all_to_read() {
    let script = "supervisord; until grep -q secret supervisord.log; do sleep 0.02; done; \
        stat -c %a supervisord.log";
    for place in Place::available(&[Place::Pid1]) {
        for (before, mode) in [
            ("true", "600"),
            ("install -m 644 /dev/null", "600"),
            ("install -m 640 /dev/null", "640"),
        ] {
            let scratch = with_links();
            scratch.write("supervisord.conf", "[program:a]\ncommand=actor say:secret hang");
            let line = format!("sh -ec '{before} supervisord.log; {script}'");
            assert_eq!(scratch.run(place, &line).exits(0).lines, [mode]);
        }
    }
}

#[test]
fn a_job_that_is_cut_off_fails_the_stop_only_under_lameducks_own_name() {
    let file = "[program:a]\ncommand=actor as:a up await:USR1\nautorestart=false";
    let mut run = serve(Place::Wrapper, file).stop_when_up("a");
    run.ends("incomplete shutdown", 0);
    run.expect("service \"a\" was stopped before its end");
    let run = run.scratch().run(Place::Wrapper, "lameduck --config supervisord.conf");
    run.stop_when_up("a").ends("failed shutdown", 143);
}

#[test]
fn a_detached_job_outlives_each_order_but_not_the_shutdown() {
    let script = "[ -e again ] && exec actor as:second up hang; touch again
        (setsid actor as:detached catch:TERM [ as:its-child default:TERM up hang ] up await:TERM say:saved &)
        (actor as:orphan up hang &)
        setsid actor as:descendant up hang & wait";
    for place in Place::both() {
        for action in ["restart", "stop"] {
            let scratch = with_links();
            scratch
                .write("script", script)
                .write("supervisord.conf", "[program:a]\ncommand=sh script\nstartsecs=0");
            let mut run = scratch.run(place, "supervisord -nc supervisord.conf");
            let [detached, its_child, orphan, descendant] =
                ["detached", "its-child", "orphan", "descendant"].map(|name| run.up(name));
            run.settle();
            let inside = if place.is_pid_1() {
                format!("nsenter -U -p -m --preserve-credentials --wd=. -t {}", run.pid())
            } else {
                String::new()
            };
            scratch
                .run(
                    Place::Wrapper,
                    &format!("{inside} supervisorctl -c supervisord.conf {action} a"),
                )
                .exits(0);
            assert_eq!(
                [detached, its_child, orphan, descendant].map(processes::is_alive),
                [true, true, false, false]
            );
            run.signal("TERM");
            run.exits(0).assert_order(&[
                "stop requested",
                "detached got SIGTERM",
                "detached saved",
            ]);
        }
    }
}

#[test]
fn a_file_that_is_a_pipe_is_read_once() {
    let file = "[supervisord]\nnodaemon=true\n[program:a]\ncommand=actor as:a up hang";
    for line in ["-c /dev/stdin < <(cat conf)", "-c <(cat conf)"] {
        let mut run = with_links()
            .write("conf", file)
            .run(Place::Wrapper, &format!("bash -c 'exec supervisord {line}'"));
        run.expect("a up");
        run.signal("HUP");
        run.expect("not reloading: there is no services file that can be read again");
        run.signal("TERM");
        run.ends("clean shutdown", 0);
    }
}

#[test]
fn pidproxy_signals_the_pid_in_the_file_and_outlasts_it() {
    let scratch = with_links();
    scratch.write(
        "launcher",
        "actor as:server catch:HUP catch:TERM up hang & echo $! >pid; echo launched; wait",
    );
    let mut run = scratch.run(Place::Wrapper, "pidproxy pid sh launcher");
    let server = run.up("server");
    run.expect("launched");
    run.signal("HUP");
    run.expect("server got SIGHUP");
    run.signal("TERM");
    run.expect("server got SIGTERM");
    run.settle();
    assert!(processes::is_alive(run.pid()));
    processes::kill(server, "KILL");
    run.exits(0);

    assert_eq!(scratch.run(Place::Wrapper, "pidproxy none /bin/echo 1 2").exits(0).lines, ["1 2"]);
    scratch.run(Place::Wrapper, "pidproxy none no-such-program").exits(1).expect("no-such-program");
    scratch.run(Place::Wrapper, "pidproxy none").exits(1).expect("usage");
}
