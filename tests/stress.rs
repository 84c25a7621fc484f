//! Floods and crowds. `cargo bench --bench stress` measures them at full size.

use crate::support::crowd::Crowd;
use crate::support::{Place, eventually, processes};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

fn places() -> Vec<Place> {
    let pid_1 = Place::available(&[Place::Pid1]);
    pid_1.into_iter().flat_map(|place| [place, Place::Wrapper]).collect()
}

#[test]
fn a_flood_of_signals_leaves_memory_flat_and_holds_up_no_stop() {
    let mut run =
        Place::Wrapper.run("--shutdown-timeout 0.2 actor ignore:HUP,TERM catch:RTMIN up hang");
    run.up("actor");
    let lameduck = run.pid();
    let mut memory_after = |signals| {
        (0..signals).for_each(|_| processes::kill(lameduck, "HUP"));
        // Signals are read lowest first, so this one shows that the flood has been dealt with.
        run.lines.clear();
        run.signal("RTMIN");
        run.expect("got SIGRTMIN");
        processes::figure(lameduck, "RssAnon")
    };
    let before = memory_after(10_000);
    assert!(memory_after(100_000) <= before + 8);

    let over = AtomicBool::new(false);
    std::thread::scope(|scope| {
        // Its pid stays reserved until `run` reaps it, which is after the flood.
        scope.spawn(|| {
            (0..50_000_000)
                .take_while(|_| !over.load(SeqCst))
                .for_each(|_| processes::kill(lameduck, "HUP"))
        });
        run.signal("TERM");
        eventually("lameduck exits", || !processes::is_alive(lameduck));
        over.store(true, SeqCst);
    });
    run.ends("shutdown timed out", 137);
}

#[test]
fn a_fork_loop_leaves_no_survivor() {
    for place in places() {
        for kind in ["group", "setsid"] {
            let script = format!("limit-processes:200 ignore:TERM up fork-loop:{kind}");
            let mut crowd = Crowd::start(place, &format!("--shutdown-timeout 0.5 actor {script}"));
            processes::kill(crowd.lameduck, "TERM");
            assert_eq!(crowd.left_after("shutdown timed out"), 0);
        }
    }
}

#[test]
fn five_hundred_descendants_are_all_asked() {
    for place in places() {
        let mut crowd = Crowd::start(
            place,
            "actor listen sleepers:250 [ setsid sleepers:250 ] wait-one up hang",
        );
        processes::kill(crowd.lameduck, "TERM");
        assert_eq!(crowd.left_after("clean shutdown"), 0);
    }
}
