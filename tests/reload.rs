//! `--reload`.

use crate::support::http::{free_port, get};
use crate::support::services::{await_state, order, service, start, status, status_of};
use crate::support::{Place, Run, eventually, processes};

/// It says "up" before it is ready, and so before whatever waits for it can.
pub fn daemon(name: &str, phase: i32, keys: &str) -> String {
    service(
        name,
        phase,
        "catch:TERM up notify:READY=1 await:TERM say:stopped",
        &format!("ready-check = 'notify'\n{keys}"),
    )
}

/// It is never ready, so its start fails however long it takes to exit.
pub fn crashing(name: &str, code: i32, keys: &str) -> String {
    service(name, 0, &format!("exit:{code}"), &format!("ready-check = 'notify'\n{keys}"))
}

pub fn running(services: &[String], count: usize) -> Run {
    let mut run = start(Place::Wrapper, services, "");
    run.expect_times(" up ", count);
    eventually("all are ready", || status(&run, Place::Wrapper)["state"] == "ready");
    run.lines.clear();
    run
}

pub fn reload(run: &Run, services: &[String]) -> Run {
    run.scratch().write("services", services.concat());
    order(run, "--reload")
}

#[test]
fn it_starts_stops_and_restarts_in_order_and_touches_nothing_else() {
    let same = daemon("same", 0, "");
    let mut run = running(
        &[daemon("db", 0, ""), same.clone(), daemon("app", 1, ""), daemon("gone", 2, "")],
        4,
    );
    let changed = "env = { A = 1 }";
    let new = [daemon("db", 0, changed), same, daemon("app", 1, changed), daemon("new", 2, "")];
    reload(&run, &new).exits(0).assert_order(&[
        "removed service \"gone\"",
        "restarted service \"db\"",
        "restarted service \"app\"",
        "started service \"new\"",
    ]);
    run.up("new");
    run.assert_order(&["gone stopped", "app got SIGTERM", "db got SIGTERM", "db up", "app up"]);
    assert_eq!(reload(&run, &new).exits(0).lines, ["nothing has changed"]);
    assert_eq!(run.count("same"), 0);
    order(&run, "--status gone").exits(1);
    run.lines.clear();
    run.signal("TERM");
    run.ends("clean shutdown", 0);
    run.assert_order(&["new stopped", "app got SIGTERM", "db got SIGTERM"]);
}

#[test]
fn a_bad_file_changes_nothing() {
    let good = daemon("app", 0, "");
    let mut run = running(std::slice::from_ref(&good), 1);
    let (_taken, port) = crate::support::http::listener();
    for (bad, why) in [
        ("restart = 'maybe'".into(), "services:5: service.app.restart"),
        ("user = 'nobody-of-that-name'".into(), "no such user"),
        ("enabled = false".into(), "no service that is enabled"),
        (format!("listen = '127.0.0.1:{port}'"), "Address"),
    ] {
        reload(&run, &[daemon("app", 0, &bad)]).exits(1).expect(why);
    }
    assert_eq!(status_of(&run, "app")["restarts"], 0);
    order(&run, "--restart app").exits(0).expect("the services file has changed");
    run.scratch().write("services", good + "# a comment");
    assert_eq!(order(&run, "--restart app").exits(0).count("has changed"), 0);
    run.expect("not reloading");
}

#[test]
fn changed_replicas_roll_and_a_stopped_service_stays_down() {
    let mut run = running(&[daemon("worker", 0, "replicas = 2"), daemon("idle", 0, "")], 3);
    order(&run, "--stop idle").exits(0);
    let mut reply = reload(
        &run,
        &[daemon("worker", 0, "replicas = 3\numask = '077'"), daemon("idle", 0, "umask = '077'")],
    );
    reply.exits(0).expect("updated service \"idle\"");
    await_state(&run, "idle", "stopped");
    run.expect_times("worker up", 3);
    run.assert_order(&[
        "restarting service \"worker.0\"",
        "worker stopped",
        "restarting service \"worker.1\"",
    ]);
}

#[test]
fn a_service_that_fails_in_it_takes_nothing_down() {
    let mut run = running(&[daemon("app", 0, "")], 1);
    reload(&run, &[crashing("app", 3, ""), crashing("new", 4, "")]).exits(1).expect("code 4");
    reload(&run, &[daemon("app", 0, "")]).exits(0);
    run.up("app");
}

#[test]
fn a_file_that_never_opens_holds_up_nothing() {
    let mut run = running(&[daemon("app", 0, "")], 1);
    let mut holder = run.scratch().run(Place::Wrapper, "sh -c 'rm services; mkfifo services'");
    holder.exits(0);
    let mut stuck = order(&run, "--reload");
    eventually("it is being read", || processes::descendants(run.pid()).len() == 2);
    await_state(&run, "app", "ready");
    run.signal("TERM");
    run.ends("clean shutdown", 0);
    stuck.exits(1);
}

#[test]
fn reloads_orders_and_schedules_leave_memory_and_descriptors_flat() {
    let ports = [free_port(), free_port()];
    let file = |round: usize| {
        let listen = format!("listen = '127.0.0.1:{}'\noutput = 'prefixed'", ports[round % 2]);
        [
            service(
                &format!("app{round}"),
                0,
                "serve-inherited notify:READY=1 hang",
                &format!("ready-check = 'notify'\n{listen}"),
            ),
            service("tick", 0, "", &format!("schedule = '@every {}ms'", 5 + round % 2)),
            daemon("worker", 0, ""),
        ]
    };
    let mut run = running(&file(0), 1);
    let soak = |rounds: std::ops::Range<usize>| {
        for round in rounds {
            reload(&run, &file(round)).exits(0);
            assert_eq!(get(ports[round % 2], "/").0, 200);
            for verb in ["--stop", "--start", "--restart"] {
                order(&run, &format!("{verb} worker")).exits(0);
            }
        }
        order(&run, "--stop tick").exits(0);
        let descriptors = std::fs::read_dir(format!("/proc/{}/fd", run.pid())).unwrap().count();
        (processes::figure(run.pid(), "RssAnon"), descriptors)
    };
    let (before, after) = (soak(1..20), {
        order(&run, "--start tick").exits(0);
        soak(20..120)
    });
    assert!(after.0 <= before.0 + 256 && after.1 <= before.1 + 1, "{before:?} {after:?}");
    let mut last = reload(&run, &file(120));
    run.signal("TERM");
    run.exits(0);
    assert!(last.finish().code().is_some_and(|code| code <= 1));
}

#[test]
fn a_failed_step_keeps_the_old_version_running_until_a_reload_mends_it() {
    for (order_key, phase) in [("after = 'step'", 0), ("", -1)] {
        let mut run = running(&[daemon("app", 0, "")], 1);
        let new = |code| {
            [
                daemon("app", 0, &format!("env.V = 2\n{order_key}")),
                service("step", phase, &format!("exit:{code}"), "once = true"),
            ]
        };
        let before = status_of(&run, "app")["pid"].clone();
        reload(&run, &new(1)).exits(1).expect("\"app\" comes after service \"step\"");
        assert_eq!(status_of(&run, "app")["pid"], before);
        reload(&run, &new(0)).exits(0).expect("restarted service \"app\"");
        run.up("app");
    }
}

#[test]
fn what_a_failed_reload_took_down_comes_back_with_what_it_needs() {
    let mut run = running(&[daemon("db", 0, ""), daemon("app", 0, "after = 'db'")], 2);
    let app = daemon("app", 0, "after = 'db'\nenv.V = 2");
    reload(&run, &[crashing("db", 1, ""), app.clone()]).exits(1);
    reload(&run, &[daemon("db", 0, ""), app]).exits(0);
    run.up("app");
}

#[test]
fn a_failed_reload_that_is_repeated_takes_no_further_replica() {
    let run = running(&[daemon("w", 0, "replicas = 2")], 2);
    for _ in 0..2 {
        reload(&run, &[crashing("w", 1, "replicas = 2")]).exits(1).expect("\"w.0\" failed");
    }
    assert_eq!(status_of(&run, "w.1")["state"], "ready");
}

#[test]
fn a_replica_is_not_taken_for_ready_because_another_answers_on_their_socket() {
    let keys =
        format!("replicas = 2\nlisten = '127.0.0.1:{}'\nready-check = 'exec:true'", free_port());
    let run = running(&[service("w", 0, "up await:TERM", &keys)], 2);
    let slow_crash = crate::support::services::script("w", "sleep 1.2; exit 1", &keys);
    reload(&run, &[slow_crash]).exits(1).expect("\"w.0\" failed");
    assert_eq!(status_of(&run, "w.1")["state"], "ready");
}

#[test]
fn a_dry_run_names_the_keys_that_changed_and_changes_nothing() {
    let run = running(&[daemon("web", 0, ""), daemon("gone", 0, "")], 2);
    let before = status_of(&run, "web")["pid"].clone();
    let new = [daemon("web", 0, "env.KEY = 'secret'\numask = '077'"), daemon("new", 0, "")];
    run.scratch().write("services", new.concat());
    let mut lines = order(&run, "--reload --explain").exits(0).lines.clone();
    lines.sort();
    let expected = [
        "would add service \"new\"",
        "would remove service \"gone\"",
        "would restart service \"web\" (changed: umask, env)",
    ];
    assert_eq!(lines, expected);
    assert_eq!(status_of(&run, "web")["pid"], before);
    await_state(&run, "gone", "ready");
}

#[test]
fn removing_an_essential_service_does_not_fail_readiness() {
    let web = daemon("web", 0, "");
    let mut run = running(&[web.clone(), daemon("gone", 0, "")], 2);
    let _reply = reload(&run, &[web, service("slow", 0, "up hang", "once = true")]);
    run.up("slow");
    assert_eq!(status(&run, Place::Wrapper)["state"], "ready");
}

#[test]
fn a_flag_that_an_order_would_ignore_is_refused_and_a_variable_is_not() {
    let run = running(&[daemon("web", 0, "")], 1);
    for (arguments, flag) in [
        ("--stop web --explain", "--explain"),
        ("--stop web --print-config", "--print-config"),
        ("--stop web --shutdown-timeout 1", "--shutdown-timeout"),
        ("--reload --config other.toml", "--config"),
    ] {
        order(&run, arguments).exits(125).expect(flag);
    }
    await_state(&run, "web", "ready");
    let line = format!(
        "env LAMEDUCK_CONFIG=other.toml LAMEDUCK_GRACE=9 lameduck --pid {} --stop web",
        run.pid()
    );
    run.scratch().run(Place::Wrapper, &line).exits(0);
}

#[test]
fn any_start_makes_a_deleted_socket_path_again() {
    let scratch = crate::support::Scratch::new();
    let path = scratch.path("socket");
    let run = running(&[daemon("web", 0, &format!("listen = {path:?}\nrestart = 'always'"))], 1);
    for arguments in ["--restart web", "--signal web:KILL"] {
        std::fs::remove_file(&path).unwrap();
        order(&run, arguments).exits(0);
        eventually("it is back", || std::os::unix::net::UnixStream::connect(&path).is_ok());
        await_state(&run, "web", "ready");
    }
}

#[test]
fn a_run_of_only_steps_still_ends_after_a_reload() {
    let step = service("step", 0, "catch:USR1 up await:USR1", "once = true");
    let mut run = start(Place::Wrapper, std::slice::from_ref(&step), "");
    run.up("step");
    reload(&run, &[step]).exits(0);
    let _signal = order(&run, "--signal step:USR1");
    run.exits(0);
}

#[test]
fn a_new_listener_makes_quit_a_stop_request() {
    let web = daemon("web", 0, "");
    let mut run = running(std::slice::from_ref(&web), 1);
    let listener = service("listener", 0, "catch:TERM await:TERM", "events = 'TICK_3600'");
    reload(&run, &[web, listener]).exits(0);
    run.signal("QUIT");
    run.ends("clean shutdown", 0);
}
