//! An operator's commands, by `docker exec`, with Docker's own init in front and without.

use crate::support::docker::{Container, HARDENED, build};
use crate::support::{Scratch, eventually};

const SERVICES: &str = "
[service.web]
command = '/actor as:web up hang'
[service.worker]
command = '/actor as:worker catch:USR1 up await:USR1 say:goodbye exit:3'
essential = false
";

const DOCKERFILE: &str = r#"FROM scratch
COPY lameduck actor services.toml /
HEALTHCHECK --interval=1s --retries=1 CMD ["/lameduck", "--health"]
ENTRYPOINT ["/lameduck", "--config", "/services.toml"]
"#;

#[test]
#[ignore = "needs Docker"]
fn two_commands_find_the_cause_and_docker_knows_the_health() {
    let folder = Scratch::new();
    folder.write("services.toml", SERVICES);
    let image = build("lameduck-test-operating", DOCKERFILE, &[&folder.path("services.toml")]);
    for init in ["", "--init"] {
        let mut container = Container::start(&format!("{HARDENED} {init} {image}"));
        container.run.expect("worker up");
        let await_health = |health: &str| {
            eventually(health, || {
                container.docker("inspect -f {{.State.Health.Status}}") == health
            });
        };
        await_health("healthy");
        container.exec("/lameduck --signal worker:USR1");
        await_health("unhealthy");
        assert!(container.exec("/lameduck --status").contains("exited with code 3"));
        assert!(container.exec("/lameduck --logs worker").ends_with("worker | worker goodbye"));
        container.docker("stop -t 60");
        container.run.ends("clean shutdown", 0);
    }
}
