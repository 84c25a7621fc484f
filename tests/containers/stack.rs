//! packaging/examples/stack: restarted, reloaded and stopped under load.

use crate::support::Scratch;
use crate::support::docker::{self, Container, DEBIAN_BASE};
use crate::support::http::{Load, await_status, free_port};
use crate::support::programs::example;
use std::collections::BTreeSet;
use std::sync::atomic::Ordering::SeqCst;

/// The example, on free ports of loopback and on the image that already has its packages.
fn build(port: u16, redis_port: u16) -> String {
    let (copies, app_port) = (Scratch::new(), free_port());
    let paths = ["app.py", "worker.py", "nginx.conf", "services.toml"].map(|name| {
        let text = example(&format!("stack/{name}"))
            .replace("8080", "<nginx>")
            .replace("6380", "<redis>")
            .replace("8000", &app_port.to_string());
        copies.write(
            name,
            text.replace("<nginx>", &format!("127.0.0.1:{port}"))
                .replace("<redis>", &redis_port.to_string()),
        );
        copies.path(name)
    });
    let dockerfile = example("stack/Dockerfile");
    let after_packages = &dockerfile[dockerfile.find("RUN install").unwrap()..];
    let dockerfile = format!("FROM {}\n{after_packages}", *DEBIAN_BASE);
    docker::build("lameduck-test-stack", &dockerfile, &paths.each_ref().map(AsRef::as_ref))
}

#[test]
#[ignore = "needs Docker"]
fn every_accepted_request_finishes_and_is_written() {
    let (port, redis_port) = (free_port(), free_port());
    let mut container = Container::start(&format!(
        "--cap-drop ALL --cap-add SETUID --cap-add SETGID --cap-add KILL -e 'SNAPSHOTS=@every 1s' {}",
        build(port, redis_port)
    ));
    await_status(port, "/health", 200);
    let load = Load::start(port, "/work", 100);
    load.let_through(100);
    let owners = container.docker("top");
    assert_eq!(owners.lines().filter(|it| it.starts_with("root")).count(), 1, "{owners}");
    let status = container.exec("lameduck --status -v");
    for text in ["worker.1: ready", "next run at", &format!("nginx :{port}"), "SIGQUIT at once"] {
        assert!(status.contains(text), "{status}");
    }
    container.exec("lameduck --restart app");
    container.exec("lameduck --restart worker");
    container.exec("sed -i 's/--threads 32/--threads 40/; s/WORKERS:-2/WORKERS:-3/' services.toml");
    assert_eq!(
        container.exec("lameduck --reload"),
        "started service \"worker.2\"\nrestarted service \"app\""
    );
    load.let_through(100);
    assert_eq!(load.failed.load(SeqCst), 0);
    container.docker("stop");
    let results = load.finish();
    container.run.ends("clean shutdown", 0);
    container.run.assert_order(&[
        "snapshot | OK",
        "stop requested",
        "SIGQUIT to service \"nginx\"",
        "worker.2 | the queue is empty",
        "to service \"redis\"",
    ]);

    container.docker("start");
    await_status(port, "/health", 200);
    let redis = |query: &str| container.exec(&format!("redis-cli -p {redis_port} {query}"));
    let answered: BTreeSet<String> =
        results.iter().filter(|result| result.0 == 200).map(|result| result.1.clone()).collect();
    assert_eq!(redis("get accepted"), answered.len().to_string());
    assert_eq!(
        redis("lrange written 0 -1").lines().map(String::from).collect::<BTreeSet<_>>(),
        answered
    );
    // The rest came as nginx closed its port, or after.
    assert!(results.iter().all(|result| [200, 0, 1].contains(&result.0)));
    assert!(results.iter().any(|result| result.0 == 0), "the load ended before the stop");
}

#[test]
#[ignore = "needs Docker"]
fn gunicorn_and_puma_take_a_kept_socket_and_refuse_nobody_in_a_restart() {
    for command in ["gunicorn web:app", "puma --bind-to-activated-sockets=only config.ru"] {
        let (port, scratch) = (free_port(), Scratch::new());
        scratch.write("s", format!("[service.app]\ncommand = '{command}'\nlisten = '127.0.0.1:{port}'\nready-check = 'http://:{port}'"));
        let container = Container::start(&format!(
            "-v {}:/s {} --config /s",
            scratch.path("s").display(),
            *docker::DEBIAN_IMAGE
        ));
        await_status(port, "/", 200);
        let load = Load::start(port, "/", 50);
        container.exec("lameduck --restart app");
        load.let_through(20);
        assert!(load.finish().iter().all(|it| it.0 == 200), "{command}");
    }
}
