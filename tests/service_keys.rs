//! `[defaults]`, `env-file`, `listen`, a check's table, and the smaller keys.

use crate::support::http::{Load, await_status, free_port, get, listener};
use crate::support::services::{await_state, order, script, service, start};
use crate::support::{Place, Scratch};

#[test]
fn defaults_apply_where_they_make_sense_and_variables_add_up() {
    let services = [
        "[defaults]\nrestart = 'always'\nmax-failures = 1\numask = '027'\nafter = 'first'\nenv = { A = 'a', B = 'b' }\n".into(),
        script("first", "echo first $(umask) $A$B", "once = 'yes'\nphase = '0'\nenv = { B = 'own' }"),
        script("second", "echo second $(umask) $A$B; exit 6", "umask = 0o077"),
    ];
    start(Place::Wrapper, &services, "").exits(6).assert_order(&[
        "first 0027 aown",
        "second 0077 ab",
        "too often in a row",
    ]);
    let bad = ["[defaults]\numask = '9'\n".into(), script("a", "true", "")];
    start(Place::Wrapper, &bad, "").refuses(&["services:2: defaults.umask: not an octal number"]);
}

#[test]
fn ok_exit_makes_a_step_done() {
    start(Place::Wrapper, &[script("a", "exit 3", "once = true\nok-exit = ['3', 4]")], "echo next")
        .exits(0)
        .expect("next");
}

#[test]
fn an_env_file_is_read_at_each_start_and_shows_no_secret() {
    let write =
        r#"printf '\357\273\277A=one\r\n# note\r\nexport B="two words"\r\nC=file\r\n' >made"#;
    let services = [
        script("write", write, "once = true"),
        script(
            "read",
            "echo $A/$B/$C",
            "once = true\nphase = 1\nenv-file = ['made']\nenv = { C = 'key' }",
        ),
    ];
    start(Place::Wrapper, &services, "").exits(0).expect("one/two words/key");

    let services = script("a", "true", "once = true\nenv-file = 'e'");
    let mut run = Scratch::new()
        .write("s", services)
        .write("e", "A=1\nB='secret\n")
        .run(Place::Wrapper, "lameduck --config s");
    run.exits(126).expect("env-file \"e\", line 2");
    assert_eq!(run.count("secret"), 0);
}

#[test]
fn a_workdir_from_a_variable_is_not_logged() {
    let services = script("a", "true", "once = true\nworkdir = '/srv/${{DIR}}'");
    let mut run = Scratch::new()
        .write("s", services)
        .run(Place::Wrapper, "env DIR=secret lameduck --config s");
    run.exits(126).expect("workdir (from a variable)");
    assert_eq!(run.count("secret"), 0);
}

#[test]
fn one_variable_can_be_split_into_the_whole_command() {
    let run = |command: &str| {
        let services = format!("[service.a]\nonce = true\ncommand = {command}");
        Scratch::new()
            .write("s", services)
            .run(Place::Wrapper, "env 'RUN=printf [%s] \"a b\" $c' lameduck --config s")
    };
    run("{ split = '${{RUN}}' }").exits(0).expect("[a b][$c]");
    run("{ split = 'sh -c ${{RUN}}' }").refuses(&["one variable and nothing else"]);
}

#[test]
fn clients_queue_on_a_kept_socket_through_restarts() {
    let port = free_port();
    let steps = "catch:TERM sleep:100 serve-inherited up await:TERM close:3 finish-requests";
    let services = [service(
        "web",
        0,
        steps,
        &format!("listen = ['127.0.0.1:{port}', './web.sock']\nrestart = 'always'"),
    )];
    let mut run = start(Place::Wrapper, &services, "");
    run.up("web");
    order(&run, "--stop web").exits(0);
    let load = Load::start(port, "/", 50);
    std::os::unix::net::UnixStream::connect(run.scratch().path("web.sock")).unwrap();
    order(&run, "--start web").exits(0);
    load.let_through(20);
    assert!(load.finish().iter().all(|it| it.0 == 200));
    order(&run, "--signal web:KILL").exits(0);
    run.expect("killed by SIGKILL");
    await_status(port, "/", 200);
    run.signal("TERM");
    run.exits(0);
    assert_eq!((get(port, "/").0, run.scratch().path("web.sock").exists()), (0, false));
}

#[test]
fn a_port_in_use_starts_nothing() {
    let (_taken, port) = listener();
    start(Place::Wrapper, &[service("a", 0, "up", &format!("listen = '127.0.0.1:{port}'"))], "")
        .refuses(&[&format!("port {port} for service \"a\"")]);
}

#[test]
fn a_check_can_name_a_unix_socket_or_a_host() {
    let (scratch, (_listener, port)) = (Scratch::new(), listener());
    let services = service("unix", 0, "up hang", "ready-check = 'unix:socket'")
        + &service("host", 0, "up hang", &format!("ready-check = 'tcp:db.test:{port}'"));
    scratch.write("s", services).write("hosts", "127.0.0.1 db.test\n");
    let hosts = r#"unshare --user --map-root-user --mount sh -c 'mount --bind hosts /etc/hosts && exec "$@"' sh"#;
    if Place::available(&[Place::Pid1]).is_empty() {
        return;
    }
    scratch.run(Place::Wrapper, &format!("{hosts} lameduck --probe tcp:db.test:{port}")).exits(0);
    scratch.run(Place::Wrapper, "lameduck --probe unix:socket").exits(1).expect("No such file");
    let mut run =
        scratch.run(Place::Wrapper, &format!("{hosts} lameduck --config s echo both are ready"));
    run.up("unix");
    await_state(&run, "host", "ready");
    await_state(&run, "unix", "starting");
    let _socket = std::os::unix::net::UnixListener::bind(scratch.path("socket")).unwrap();
    run.exits(0).expect("both are ready");
}

#[test]
fn a_checks_table_gives_a_busy_server_time() {
    let run = |limits: &str| {
        let port = free_port();
        let check = format!(
            "ready-check = 'tcp:{port}'\nlive-check = {{ check = 'http://localhost:{port}/500', interval = '10ms', {limits} }}"
        );
        start(Place::Wrapper, &[service("app", 0, &format!("serve:{port} up hang"), &check)], "")
    };
    run("timeout = '50ms', failures = 1").exits(143).expect("no answer in 50ms");
    for limits in ["timeout = '30s', failures = 1", "timeout = '50ms', failures = '1000'"] {
        let mut run = run(limits);
        run.expect_times("request began", 4);
        assert_eq!(run.count("live check"), 0);
    }
    run("retries = 3").refuses(&["service.app.live-check: unknown key retries"]);
}

#[test]
fn a_dollar_in_an_env_file_stays_unless_it_has_braces() {
    let services = script("a", "printenv A B C D", "once = true\nenv-file = 'e'");
    let file = "MY_V=ok\rA=pa$word\nB=\"$2b$MY_V\"\nC=${MY_V}/x\nD='${MY_V}'\n";
    let mut run = Scratch::new()
        .write("s", services)
        .write("e", file)
        .run(Place::Wrapper, "lameduck --config s");
    assert_eq!(run.exits(0).without_routine().lines, ["pa$word", "$2b$MY_V", "ok/x", "${MY_V}"]);
}

#[test]
fn min_uptime_holds_back_what_comes_after_and_an_earlier_exit_is_a_failed_start() {
    let services = [
        script("a", "echo run", "min-uptime = 60\nstart-retries = 1"),
        script("b", "echo too early", "after = 'a'"),
    ];
    let mut run = start(Place::Wrapper, &services, "");
    run.exits(1).expect("restarting it in 1s");
    assert_eq!(
        (run.lines.iter().filter(|it| *it == "run").count(), run.count("too early")),
        (2, 0)
    );
}
