//! packaging/examples/stack: Redis, two workers, gunicorn and nginx, stopped under load.

use crate::support::Scratch;
use crate::support::docker::{self, Container, DEBIAN_BASE};
use crate::support::http::{Load, await_status, free_port};
use crate::support::programs::example;
use std::collections::BTreeSet;

/// The example, on free ports of loopback and on the image that already has its packages.
fn build(redis_port: u16) -> String {
    let (copies, app_port) = (Scratch::new(), free_port());
    let paths = ["app.py", "worker.py", "nginx.conf", "services.toml"].map(|name| {
        let text = example(&format!("stack/{name}"))
            .replace("listen $1", "listen 127.0.0.1:$1")
            .replace("6380", "<redis>")
            .replace("8000", &app_port.to_string());
        copies.write(name, text.replace("<redis>", &redis_port.to_string()));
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
        "--cap-drop ALL --cap-add SETUID --cap-add SETGID --cap-add KILL -e PORT={port} {}",
        build(redis_port)
    ));
    await_status(port, "/health", 200);
    let load = Load::start(port, "/work", 100);
    load.let_through(100);
    let owners = container.docker("top");
    assert_eq!(owners.lines().filter(|it| it.starts_with("root")).count(), 1, "{owners}");
    let status = container.exec("lameduck --status");
    for text in ["worker.1 (phase 3): ready", &format!("nginx :{port}"), "SIGQUIT at once"] {
        assert!(status.contains(text), "{status}");
    }
    container.exec("lameduck --restart worker.0");
    load.let_through(100);
    container.docker("stop -t 30");
    let results = load.finish();
    container.run.ends("clean shutdown", 0);
    container.run.assert_order(&[
        "redis | ",
        "worker.1 | waiting for work",
        "stopping phase 5",
        "service \"app\" exited",
        "worker.1 | the queue is empty",
        "stopping phase 1",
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
