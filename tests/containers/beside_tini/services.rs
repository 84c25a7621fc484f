//! Services that need most of the time that there is, and ones that speak sd_notify.

use super::*;

fn with_services(options: &str, services: &str) -> String {
    let text =
        format!("printf %s \"$0\" >/tmp/s.toml; exec lameduck --config /tmp/s.toml {options}");
    let (command, services) = (script("", &text), shlex::try_quote(services).unwrap());
    format!(
        "{} {command} {services}",
        DEBIAN_IMAGE.replace("--entrypoint lameduck", "--entrypoint sh")
    )
}

#[test]
#[ignore = "needs Docker"]
fn a_service_has_the_seven_seconds_that_it_needs() {
    let services = "[service.store]\ncommand = 'actor as:store catch:TERM up await:TERM say:saved'\n\
        [service.worker]\nphase = 1\ncommand = 'actor catch:TERM up await:TERM sleep:7000 say:finished'";
    for options in ["", "--grace 10s"] {
        let mut trial = stop(&with_services(options, services), once_it_says("actor up"));
        trial.ends("clean shutdown", 0);
        assert!(trial.said("actor finished") && trial.said("store saved"));
    }
}

#[test]
#[ignore = "needs Docker"]
fn puma_and_sidekiq_can_notify() {
    let services = r#"
        [service.redis]
        command = "redis-server --bind 127.0.0.1 --port ${{OTHER_PORT}} --save ''"
        ready-check = "tcp:${{OTHER_PORT}}"
        [service.puma]
        command = "puma --bind tcp://127.0.0.1:${{PORT}} config.ru"
        ready-check = "notify"
        [service.sidekiq]
        phase = 1
        command = "sidekiq --require ./config.rb"
        env = { REDIS_URL = "redis://127.0.0.1:${{OTHER_PORT}}" }
        ready-check = "notify"
    "#;
    stop(&with_services("-v", services), once_it_says("state: ready")).ends("clean shutdown", 0);
}
