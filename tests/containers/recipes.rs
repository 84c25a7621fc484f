//! docs/recipes.md: each recipe's files, taken from the page, around the programs in
//! fixtures/recipes. Their work lasts until the test releases it, so it is in flight at the stop.

use crate::support::docker::{Container, DEBIAN_BASE};
use crate::support::http::{self, Load, await_status, free_port};
use crate::support::programs::{ROOT, STATIC_LAMEDUCK};
use crate::support::{Scratch, eventually};
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::thread::{self, JoinHandle};

const AS_IN_NODES_IMAGE: &str = "useradd --create-home --uid 2000 node";

struct Recipe {
    section: String,
    files: Scratch,
    port: u16,
}

impl Recipe {
    fn read(heading: &str) -> Self {
        let page = fs::read_to_string(format!("{ROOT}/docs/recipes.md")).unwrap();
        let section = page.split("\n## ").find(|it| it.starts_with(heading)).unwrap().to_owned();
        let (files, port) = (Scratch::new(), free_port());
        let services = block(&section, "toml")
            .unwrap_or_default()
            .replace("\"0.0.0.0:8080", "\"127.0.0.1:8080")
            .replace("8080", &port.to_string());
        files.write("services.toml", services);
        fs::copy(&*STATIC_LAMEDUCK, files.path("lameduck")).unwrap();
        Self { section, files, port }
    }

    /// Carries the Dockerfile out as the container starts. Under some storage drivers, building it
    /// would take half a minute for each line, on a base of this size.
    fn start(&self, docker_options: &str, command: &str) -> Container {
        let mut script = String::from(AS_IN_NODES_IMAGE);
        let mut arguments = Vec::new();
        for line in block(&self.section, "dockerfile").unwrap().lines() {
            match line.split_once(' ').unwrap() {
                ("COPY", paths) => script += &format!("\ncp /context/{paths}"),
                ("RUN", line) => script += &format!("\n({line})"),
                ("ENTRYPOINT" | "CMD", list) => {
                    arguments.extend(serde_json::from_str::<Vec<String>>(list).unwrap());
                }
                _ => panic!("cannot carry out {line:?}"),
            }
        }
        let arguments = shlex::try_join(arguments.iter().map(String::as_str)).unwrap();
        Container::start(&format!(
            "-v '{}:/context:ro' -v '{}:/app:ro' --workdir /app -e PORT={} {docker_options} {} sh -ec {}",
            self.files.path("").display(),
            fixture(""),
            self.port,
            *DEBIAN_BASE,
            shlex::try_quote(&format!("{script}\nexec {arguments} {command}")).unwrap()
        ))
    }

    fn get_once_up(&self) -> String {
        await_status(self.port, "/", 200);
        http::get(self.port, "/").1
    }

    fn send_request(&self) -> JoinHandle<(u16, String)> {
        let port = self.port;
        thread::spawn(move || http::get(port, "/slow"))
    }
}

fn block<'a>(section: &'a str, language: &str) -> Option<&'a str> {
    section.split_once(&format!("```{language}\n"))?.1.split("```").next()
}

fn fixture(name: &str) -> String {
    format!("{ROOT}/tests/containers/fixtures/recipes/{name}")
}

/// A container's `/tmp`. Work is released from outside, since the container may end with it.
struct Gates(Scratch);

impl Gates {
    fn new() -> Self {
        let scratch = Scratch::new();
        fs::set_permissions(scratch.path(""), fs::Permissions::from_mode(0o777)).unwrap();
        Self(scratch)
    }

    fn mount(&self) -> String {
        format!("-v '{}:/tmp'", self.0.path("").display())
    }

    fn release(&self, work: &str) {
        self.0.write(work, "");
    }

    #[track_caller]
    fn finish(&self, request: JoinHandle<(u16, String)>) {
        self.release("request");
        assert_eq!(request.join().unwrap(), (200, "done".into()));
    }
}

#[test]
#[ignore = "needs Docker"]
fn node_behind_npm_finishes_its_request() {
    let (recipe, gates) = (Recipe::read("Node"), Gates::new());
    let mut container = recipe.start(&gates.mount(), "");
    assert_eq!(recipe.get_once_up(), "2000:2000");
    let request = recipe.send_request();
    container.run.expect("request began");
    container.docker("kill -s TERM");
    container.run.expect("drain: waiting");
    gates.finish(request);
    container.run.ends("clean shutdown", 0);
}

#[test]
#[ignore = "needs Docker"]
fn gunicorn_and_celery_wait_for_the_broker_and_finish_their_work_in_turn() {
    let (recipe, gates, broker) = (Recipe::read("gunicorn"), Gates::new(), free_port());
    let mut container =
        recipe.start(&format!("{} -e BROKER=127.0.0.1:{broker}", gates.mount()), "");
    container.run.expect("service \"broker\" exited with code 1");
    assert!(container.exec("lameduck --status worker").contains("waiting; needs broker"));
    let _redis = Container::start(&format!(
        "{} redis-server --bind 127.0.0.1 --port {broker}",
        *DEBIAN_BASE
    ));
    recipe.get_once_up();

    let load = Load::start(recipe.port, "/", 20);
    container.exec("lameduck --restart web");
    assert!(load.finish().iter().all(|it| it.0 == 200));

    let request = recipe.send_request();
    container.run.expect("request began");
    container.run.expect("task began");
    container.docker("kill -s TERM");
    container.run.expect_times("Handling signal: term", 2);
    gates.finish(request);
    assert!(container.run.expect("SIGTERM to service \"worker\"").contains("limit 9m"));
    container.run.expect("Warm shutdown");
    gates.release("task");
    container.run.ends("clean shutdown", 0);
    container.run.assert_order(&["service \"web\" exited", "to service \"worker\""]);
    container.run.expect("task finished");
}

#[test]
#[ignore = "needs Docker"]
fn php_finishes_its_request_its_jobs_and_its_scheduled_run() {
    let (recipe, gates) = (Recipe::read("nginx and php-fpm"), Gates::new());
    let site = fs::read_to_string(fixture("site.conf")).unwrap();
    let site = gates.0.write("site", site.replace("8080", &recipe.port.to_string())).path("site");
    let site = format!("-v '{}:/etc/nginx/sites-available/default:ro'", site.display());
    let mut container = recipe.start(&format!("{} {site}", gates.mount()), "");
    assert_eq!(recipe.get_once_up(), "done");

    container.run.expect("queue.1 | job began");
    gates.release("job0");
    container.run.expect_times("queue.0 | job began", 2);
    // The next minute is too long to wait for.
    let status = container.exec("lameduck --status cron");
    assert!(status.contains("next run at"), "{status}");
    let _order = container.spawn("lameduck --start cron");
    container.run.expect("cron | run began");
    let request = recipe.send_request();
    eventually("the request begins", || gates.0.path("request-began").exists());

    container.docker("kill -s TERM");
    container.run.expect("SIGQUIT to service \"nginx\"");
    container.run.expect_times("SIGTERM to service \"queue.", 2);
    gates.finish(request);
    ["job0", "job1", "run"].iter().for_each(|work| gates.release(work));
    container.run.ends("clean shutdown", 0);
    container.run.assert_order(&["service \"nginx\" exited", "SIGQUIT to service \"php\""]);
    assert_eq!(container.run.count("holding"), 0, "php-fpm had its turn too soon");
    assert_eq!((container.run.count("job finished"), container.run.count("run finished")), (3, 1));
}

#[test]
#[ignore = "needs Docker"]
fn puid_and_pgid_become_the_servers_ids() {
    let recipe = Recipe::read("PUID");
    for (variables, ids) in [("-e PUID=1234 -e PGID=5678", "1234:5678"), ("", "1000:1000")] {
        let mut container = recipe.start(variables, "");
        assert_eq!(recipe.get_once_up(), ids);
        assert_eq!(container.exec("stat --format %u:%g /data"), ids);
        container.docker("stop");
        container.run.ends("clean shutdown", 0);
    }
    let mut container = recipe.start("-e PUID=none", "");
    container.run.exits(3).expect("service \"ids\" is down");
}

/// Under Docker, with the variable and the file that a kubelet would add.
#[test]
#[ignore = "needs Docker"]
fn the_command_of_a_kubernetes_job_keeps_its_code_and_fails_if_evicted() {
    let recipe = Recipe::read("A Kubernetes Job");
    let (_, command) = block(&recipe.section, "yaml").unwrap().split_once("command: [").unwrap();
    let command = command.split(']').next().unwrap().replace(',', "");
    for (signal, code) in [("USR1", 0), ("USR1", 3), ("TERM", 143)] {
        let scratch = Scratch::new();
        let options = format!(
            "-e KUBERNETES_SERVICE_HOST=127.0.0.1 -e CODE={code} -v '{}:/dev/termination-log'",
            scratch.write("message", "").path("message").display()
        );
        let mut container = recipe.start(&options, &command);
        container.run.expect("job began");
        container.docker(&format!("kill -s {signal}"));
        container.run.exits(code);
        let message = scratch.read("message");
        match signal {
            "TERM" => assert!(message.contains(r#""outcome":"failed""#), "{message}"),
            _ => assert_eq!(message, ""),
        }
    }
}

#[test]
#[ignore = "needs Docker"]
fn s6_overlays_scripts_run_in_order_without_it() {
    let (recipe, gates) = (Recipe::read("From s6-overlay"), Gates::new());
    let folders = ["cont-init.d", "services.d", "cont-finish.d"]
        .map(|name| format!("-v '{}/{name}:/etc/{name}:ro'", fixture("s6")));
    let mut container = recipe.start(&format!("{} {}", gates.mount(), folders.join(" ")), "");
    assert_eq!(recipe.get_once_up(), "33:33");
    container.exec("lameduck --signal app:KILL");
    container.run.expect_times("app runs", 2);
    recipe.get_once_up();

    let request = recipe.send_request();
    container.run.expect("request began");
    container.docker("kill -s TERM");
    container.run.expect("holding SIGTERM");
    gates.finish(request);
    container.run.ends("clean shutdown", 0);
    container.run.assert_order(&[
        &format!("first script, on port {}", recipe.port),
        "second script",
        "app runs in /etc/services.d/app",
        "stop requested",
        "cleaned up",
    ]);
}
