//! A reload that fails leaves running whatever was running, and holds up no other order.

use crate::reload::{crashing, daemon, reload, running};
use crate::support::services::{await_state, order, script, service, status_of};
use crate::support::{Run, eventually};
use serde_json::Value;

fn pid(run: &Run, name: &str) -> Value {
    status_of(run, name)["pid"].clone()
}

fn step(name: &str, phase: i32, code: i32) -> String {
    service(name, phase, &format!("exit:{code}"), "once = true")
}

#[test]
fn orders_behind_a_failed_step_return() {
    let keeper = daemon("keeper", 0, "");
    let mut run = running(std::slice::from_ref(&keeper), 1);
    let chain = |code| {
        let (worker, app) =
            (daemon("worker", 0, "after = 'migrate'"), daemon("app", 0, "after = 'worker'"));
        [keeper.clone(), step("migrate", 0, code), worker, app]
    };
    for _ in 0..2 {
        reload(&run, &chain(1)).exits(1).expect("\"app\" comes after service \"migrate\"");
    }
    order(&run, "--start app").exits(1).expect("comes after");
    order(&run, "--restart keeper").exits(0);
    reload(&run, &chain(0)).exits(0);
    run.up("app");
}

#[test]
fn a_slow_step_holds_up_no_order_about_another_service() {
    let web = daemon("web", 0, "");
    let mut run = running(std::slice::from_ref(&web), 1);
    let slow = service("slow", 0, "catch:USR1 up await:USR1", "once = true");
    let mut reply = reload(&run, &[web, slow]);
    run.up("slow");
    order(&run, "--restart web").exits(0);
    order(&run, "--stop web").exits(0);
    order(&run, "--signal slow:USR1").exits(0);
    reply.exits(0);
    assert_eq!(status_of(&run, "web")["state"], "stopped");
}

#[test]
fn what_could_not_start_is_found_before_anything_is_stopped() {
    let run = running(&[daemon("web", 0, ""), daemon("gone", 0, "")], 2);
    let before = [pid(&run, "web"), pid(&run, "gone")];
    for (web, why) in [
        ("[service.web]\ncommand = 'gunicron'\n".into(), "gunicron"),
        (daemon("web", 0, "workdir = '/no/such/folder'"), "/no/such/folder"),
        (daemon("web", 0, "env-file = '/no/such/file'"), "/no/such/file"),
        (daemon("web", 0, "output = '/proc/no/log'"), "/proc/no"),
    ] {
        reload(&run, &[web]).exits(1).expect(why);
        order(&run, "--reload --explain").exits(1).expect(why);
        assert_eq!([pid(&run, "web"), pid(&run, "gone")], before);
    }
}

#[test]
fn a_reload_that_would_run_out_of_descriptors_changes_nothing() {
    let scratch = crate::support::Scratch::new();
    scratch.write("services", daemon("web", 0, ""));
    let line = "sh -c 'ulimit -n 64; exec lameduck --config services'";
    let mut run = scratch.run(crate::support::Place::Wrapper, line);
    let web = run.up("web");
    let many = daemon("web", 0, "replicas = 100\noutput = 'prefixed'");
    reload(&run, &[many]).exits(1).expect("the limit is 64");
    assert_eq!(pid(&run, "web"), web);
}

#[test]
fn what_a_step_is_to_create_is_checked_in_its_turn_before_the_old_process_is_stopped() {
    let mut run = running(&[daemon("web", 0, "")], 1);
    let before = pid(&run, "web");
    let file = |build: &str| {
        [
            script("build", build, "once = true"),
            daemon("web", 0, "after = 'build'\nworkdir = 'made'"),
        ]
    };
    reload(&run, &file("true")).exits(1).expect("it runs its old version");
    assert_eq!(pid(&run, "web"), before);
    reload(&run, &file("mkdir made")).exits(0);
    run.up("web");
}

#[test]
fn nothing_after_a_failure_gets_its_new_version_and_crashes_are_still_restarted() {
    let chain = |keys: &str| {
        let keys = format!("restart = 'always'\n{keys}");
        vec![daemon("first", 0, &keys), daemon("second", 0, &format!("after = 'first'\n{keys}"))]
    };
    let mut run = running(&chain(""), 2);
    let before = [pid(&run, "first"), pid(&run, "second")];
    let mut new = chain("env.V = 2");
    new.extend([step("migrate", -1, 1), daemon("later", 1, "")]);
    reload(&run, &new).exits(1);
    assert_eq!([pid(&run, "first"), pid(&run, "second")], before);
    assert_eq!(status_of(&run, "later")["state"], "waiting");
    order(&run, "--signal second:KILL").exits(0);
    run.up("second");
    order(&run, "--reload --explain").exits(0).expect("restart service \"second\" (changed: env)");
}

#[test]
fn every_replica_that_had_moved_goes_back_and_so_does_what_was_removed() {
    let worker = |last: &str| {
        let play = format!(
            "[ $REPLICA = 2 ] && {last}; exec actor comm:$V catch:TERM up notify:READY=1 await:TERM"
        );
        let version = if last == "true" { "old" } else { "new" };
        script("w", &play, &format!("replicas = 3\nready-check = 'notify'\nenv.V = '{version}'"))
    };
    let run = running(&[worker("true"), daemon("gone", 0, "")], 4);
    for _ in 0..2 {
        run.scratch().write("services", worker("exit 3"));
        let mut reply = order(&run, "--reload --json");
        let json = reply.exits(1).lines.iter().find(|line| line.starts_with('{')).unwrap().clone();
        let services = serde_json::from_str::<Value>(&json).unwrap()["services"].clone();
        assert!(
            services.as_array().unwrap().iter().all(|service| service["version"] == "old"),
            "{json}"
        );
        for name in ["w.0", "w.1", "w.2"] {
            let replica = status_of(&run, name);
            assert_eq!([&replica["state"], &replica["processes"][0]["name"]], ["ready", "old"]);
        }
        assert_eq!(status_of(&run, "gone")["state"], "ready");
    }
}

#[test]
fn going_back_is_tried_once_and_never_ends_the_run() {
    let once =
        script("web", "mkdir ran && exec actor up notify:READY=1 hang", "ready-check = 'notify'");
    let run = running(&[once, daemon("keeper", 0, "")], 2);
    let mut reply = reload(&run, &[crashing("web", 3, ""), daemon("keeper", 0, "")]);
    reply.exits(1).expect("it is not running");
    eventually("web is down", || status_of(&run, "web")["pid"].is_null());
    await_state(&run, "keeper", "ready");
}

#[test]
fn only_what_was_running_comes_back() {
    let keeper = daemon("keeper", 0, "");
    let run = running(std::slice::from_ref(&keeper), 1);
    let app = daemon("app", 0, "after = 'migrate'");
    reload(&run, &[keeper.clone(), step("migrate", 0, 1), app]).exits(1);
    reload(&run, &[keeper, crashing("other", 1, "")]).exits(1);
    assert_eq!(status_of(&run, "app")["state"], "waiting");
}

#[test]
fn a_removed_service_that_has_come_back_ends_the_run_only_once_the_file_has_it_again() {
    let [old, keeper] = ["old", "keeper"].map(|name| daemon(name, 0, ""));
    let failing = [keeper.clone(), crashing("other", 1, "")];
    let mut run = running(&[old.clone(), keeper.clone()], 2);
    reload(&run, &failing).exits(1);
    order(&run, "--signal old:KILL").exits(0);
    run.expect("going on without service \"old\"");
    order(&run, "--start old").exits(0);
    reload(&run, &[old, keeper]).exits(0);
    order(&run, "--signal old:KILL").finish();
    run.exits(137);
}
