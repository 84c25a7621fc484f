//! Signals that are not stop requests.

use crate::support::Place;
use lameduck::types::Signal;

#[test]
fn every_catchable_signal_reaches_the_whole_group() {
    let kept_back = [Signal::KILL, Signal::STOP, Signal::CHLD];
    // glibc keeps 32 and 33 for itself, so the actor cannot catch them.
    let catchable = Signal::all()
        .filter(|signal| !kept_back.contains(signal) && ![32, 33].contains(&signal.number()));
    let names: Vec<String> = catchable.map(|signal| signal.to_string()).collect();
    for place in Place::both() {
        let script = format!("catch:{} [ as:child up hang ] as:parent up hang", names.join(","));
        let mut run = place.run(&format!("--stop-on none actor {script}"));
        run.up("parent");
        run.up("child");
        for name in &names {
            let line = format!("got {name}");
            let before = run.count(&line);
            run.signal(name);
            run.expect_times(&line, before + 2);
        }
        assert!(run.log().is_empty());
    }
}

#[test]
fn a_signal_that_libc_reserves_is_forwarded_too() {
    for place in Place::both() {
        let mut run = place.run("actor up hang");
        run.up("actor");
        run.signal("32");
        run.exits(160);
    }
}

#[test]
fn sigchld_is_not_forwarded() {
    for place in Place::both() {
        let mut run = place.run("actor catch:CHLD,RTMIN up await:RTMIN");
        run.up("actor");
        run.signal("CHLD");
        run.signal("RTMIN");
        assert_eq!(run.exits(0).count("got SIGCHLD"), 0);
    }
}

#[test]
fn real_time_signals_are_not_merged() {
    let mut run = Place::Wrapper.run("actor catch:RTMIN up hang");
    run.up("actor");
    (0..100).for_each(|_| run.signal("RTMIN"));
    run.expect_times("got SIGRTMIN", 100);
}

#[test]
fn single_child_keeps_signals_from_the_group() {
    for place in Place::both() {
        let mut run =
            place.run("-c actor catch:HUP,TERM [ as:child up await:TERM ] as:parent up await:HUP");
        run.up("parent");
        run.up("child");
        run.signal("HUP");
        assert_eq!(run.exits(0).count("got SIGHUP"), 1);
    }
}

#[test]
fn forwarding_goes_on_in_every_step_of_a_stop() {
    for place in Place::both() {
        for (options, step) in [("--pre-stop-delay 60", "pre-stop delay"), ("", "got SIGTERM")] {
            let mut run = place
                .run(&format!("{options} actor catch:TERM,HUP up await:HUP"))
                .stop_when_up("actor");
            run.expect(step);
            run.signal("HUP");
            run.ends("clean shutdown", 0);
        }
    }
}

#[test]
fn under_wait_all_signals_reach_the_daemon() {
    for place in Place::both() {
        let mut run = place.run("-v --wait-all actor catch:HUP [ setsid up await:HUP ]");
        run.up("actor");
        run.expect("the command exited");
        run.signal("HUP");
        assert_eq!(run.exits(0).count("got SIGHUP"), 1);
    }
}
