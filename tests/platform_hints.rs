//! What lameduck makes of the variables that platforms set.

use crate::support::{Place, Run, Scratch, processes};

fn with(place: Place, variables: &str, arguments: &str) -> Run {
    Scratch::new().run(place, &format!("sh -c '{variables} exec lameduck {arguments}'"))
}

#[test]
fn a_repeated_term_is_a_duplicate_only_where_the_platform_repeats_it() {
    const KUBERNETES: &str = "KUBERNETES_SERVICE_HOST=a";
    for (place, variables, second, is_forced) in [
        (Place::Pid1, KUBERNETES, "TERM", false),
        (Place::Wrapper, "DYNO=web.1", "TERM", false),
        (Place::Wrapper, KUBERNETES, "TERM", true),
        (Place::Pid1, KUBERNETES, "INT", true),
        (Place::Wrapper, "DYNO=web.1 LAMEDUCK_SECOND_SIGNAL=force", "TERM", true),
    ] {
        for place in Place::available(&[place]) {
            let mut run =
                with(place, variables, "actor catch:TERM,USR2 up await:USR2").stop_when_up("actor");
            run.request_again(second);
            run.expect("second stop request");
            if !is_forced {
                run.signal("USR2");
            }
            run.exits(if is_forced { 2 } else { 0 });
        }
    }
}

#[test]
fn under_systemd_a_command_that_is_signalled_behind_our_back_is_explained() {
    for (variables, hints) in [("SYSTEMD_EXEC_PID=$$", 1), ("SYSTEMD_EXEC_PID=1", 0)] {
        let mut run = with(Place::Wrapper, variables, "--pre-stop-delay 1h actor up hang")
            .stop_when_up("actor");
        processes::kill(run.up("actor"), "TERM");
        assert_eq!(run.exits(0).count("KillMode=mixed"), hints);
    }
}

#[test]
fn service_links_are_not_options() {
    let links = ["LAMEDUCK", "LAMEDUCK_DRAIN"].map(|name| {
        "N_PORT=tcp://10.0.0.1:80 N_SERVICE_HOST=10.0.0.1 N_SERVICE_PORT=80 N_SERVICE_PORT_HTTP=80 \
         N_PORT_80_TCP=tcp://10.0.0.1:80 N_PORT_80_TCP_PORT=80 N_PORT_53_UDP_ADDR=10.0.0.1"
            .replace("N_", &format!("{name}_"))
    });
    assert!(with(Place::Wrapper, &links.join(" "), "true").exits(0).lines.is_empty());
}

#[test]
fn the_pidfd_that_named_lameduck_is_not_passed_on() {
    let variables = "LISTEN_PID=$$ LISTEN_PIDFDID=7";
    with(Place::Wrapper, variables, "printenv LISTEN_PIDFDID").exits(1);
}
