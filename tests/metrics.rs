//! `/metrics`.

use crate::reload::daemon;
use crate::support::http::{free_port, get};
use crate::support::programs::ROOT;
use crate::support::services::{order, script, service, start};
use crate::support::{Place, Run, eventually};
use std::time::SystemTime;

/// Also returns its health port.
fn eventful() -> (Run, u16) {
    let services = [
        daemon("web", 0, "restart = 'always'"),
        service("tick", 0, "", "schedule = '@every 10ms'"),
        service("never", 0, "", "schedule = '0 3 1 7 *'"),
        script("full", "echo 123456789; exec actor hang", "output = '/dev/full'"),
        script("'a\"b\\c'", "exec actor hang", "replicas = 500\nautostart = false"),
    ];
    let port = free_port();
    let mut run = start(Place::Wrapper, &services, &format!("--health-listen 127.0.0.1:{port}"));
    run.expect("lameduck: ready");
    order(&run, "--signal web:KILL").exits(0);
    run.expect("is ready again");
    (run, port)
}

fn sample(port: u16, name: &str) -> Option<f64> {
    let (code, page) = get(port, "/metrics");
    assert_eq!(code, 200);
    page.lines().find_map(|line| line.strip_prefix(&format!("lameduck_{name} "))?.parse().ok())
}

#[test]
fn each_service_has_its_figures_and_names_stay_text() {
    let seconds = || SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs_f64();
    let began = seconds();
    let (_run, port) = eventful();
    for (name, value) in [
        ("ready", 1.0),
        (r#"service_state{name="web",state="ready"}"#, 1.0),
        (r#"service_state{name="web",state="failed"}"#, 0.0),
        (r#"service_healthy{name="web"}"#, 1.0),
        (r#"service_crashes_total{name="web"}"#, 1.0),
        (r#"service_last_exit_code{name="web"}"#, 137.0),
        (r#"service_last_success_time_seconds{name="never"}"#, 0.0),
        (r#"service_dropped_output_bytes_total{name="full"}"#, 10.0),
        (r#"service_dropped_output_bytes_total{name="a\"b\\c.499"}"#, 0.0),
    ] {
        eventually(name, || sample(port, name) == Some(value));
    }
    for name in [
        r#"service_start_time_seconds{name="web"}"#,
        r#"service_last_success_time_seconds{name="tick"}"#,
    ] {
        eventually(name, || {
            sample(port, name).is_some_and(|time| began < time && time < seconds())
        });
    }
}

#[test]
fn output_that_lameducks_own_stream_does_not_take_is_counted_for_its_service() {
    let port = free_port();
    let services =
        script("loud", "echo 1234; exec actor hang", "") + &script("quiet", "exec actor hang", "");
    let line = format!(
        "sh -c 'exec lameduck --config services --health-listen 127.0.0.1:{port} >/dev/full'"
    );
    let mut run =
        crate::support::Scratch::new().write("services", services).run(Place::Wrapper, &line);
    run.expect("is being dropped");
    let dropped = |name: &str| {
        sample(port, &format!("service_dropped_output_bytes_total{{name=\"{name}\"}}"))
    };
    assert_eq!([dropped("loud"), dropped("quiet")], [Some(5.0), Some(0.0)]);
}

#[test]
#[ignore = "needs promtool"]
fn promtool_accepts_the_page_and_the_runbooks_alerts() {
    let (run, port) = eventful();
    let runbook = std::fs::read_to_string(format!("{ROOT}/docs/runbook.md")).unwrap();
    let alerts = runbook.split("```yaml").nth(1).unwrap().split("```").next().unwrap();
    run.scratch()
        .write("page", get(port, "/metrics").1.trim_end().to_owned() + "\n")
        .write("alerts", alerts);
    let promtool = format!("{ROOT}/target/tools/bin/promtool");
    let line = format!("sh -c '{promtool} check metrics < page && {promtool} check rules alerts'");
    run.scratch().run(Place::Wrapper, &line).exits(0).expect("2 rules found");
}
