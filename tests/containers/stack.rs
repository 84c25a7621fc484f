//! packaging/examples/stack: Redis, a set-up step, gunicorn and nginx, stopped under load.

use crate::support::Scratch;
use crate::support::docker::{self, Container, DEBIAN_BASE};
use crate::support::http::{Load, await_status, free_port};
use crate::support::programs::example;
use std::collections::BTreeSet;

/// The example, on free ports of loopback and on the image that already has its packages.
fn build(port: u16, redis_port: u16) -> String {
    let (copies, app_port) = (Scratch::new(), free_port());
    let paths = ["app.py", "nginx.conf", "services.toml"].map(|name| {
        let text =
            example(&format!("stack/{name}")).replace("listen 8080", "listen 127.0.0.1:8080");
        let marked = text
            .replace("8080", "<web>")
            .replace("6380", "<redis>")
            .replace("8000", "<app>");
        let ports = [
            ("<web>", port),
            ("<redis>", redis_port),
            ("<app>", app_port),
        ];
        copies.write(
            name,
            ports.iter().fold(marked, |text, (mark, port)| {
                text.replace(mark, &port.to_string())
            }),
        );
        copies.path(name)
    });
    let dockerfile = example("stack/Dockerfile");
    let after_packages = &dockerfile[dockerfile.find("RUN install").unwrap()..];
    let dockerfile = format!("FROM {}\n{after_packages}", *DEBIAN_BASE);
    docker::build(
        "lameduck-test-stack",
        &dockerfile,
        &paths.each_ref().map(AsRef::as_ref),
    )
}

#[test]
#[ignore = "needs Docker"]
fn every_accepted_request_finishes_and_is_written() {
    let (port, redis_port) = (free_port(), free_port());
    let mut container = Container::start(&format!("--cap-drop ALL {}", build(port, redis_port)));
    await_status(port, "/health", 200);
    let load = Load::start(port, "/work", 100);
    load.let_through(100);
    container.docker("stop -t 30");
    let results = load.finish();
    container.run.ends("clean shutdown", 0);
    container.run.assert_order(&[
        "stopping phase 4",
        "stopping phase 3",
        "service \"app\" exited",
        "stopping phase 1",
    ]);

    container.docker("start");
    await_status(port, "/health", 200);
    let redis = |query: &str| container.exec(&format!("redis-cli -p {redis_port} {query}"));
    let answered: BTreeSet<String> = results
        .iter()
        .filter(|result| result.0 == 200)
        .map(|result| result.1.clone())
        .collect();
    assert_eq!(redis("get accepted"), answered.len().to_string());
    assert_eq!(
        redis("lrange written 0 -1")
            .lines()
            .map(String::from)
            .collect::<BTreeSet<_>>(),
        answered
    );
    // The rest came as nginx closed its port, or after.
    assert!(results.iter().all(|result| [200, 0, 1].contains(&result.0)));
    assert!(
        results.iter().any(|result| result.0 == 0),
        "the load ended before the stop"
    );
}
