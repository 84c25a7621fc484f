//! `schedule` and `timezone`.

use crate::support::services::{await_state, order, script, service, start, status_of};
use crate::support::{Place, Scratch, processes};

#[test]
fn it_runs_by_the_clock_with_the_containers_environment_and_a_failure_ends_nothing() {
    let services = script("job", "echo ran $GREETING; exit 3", "schedule = '* * * * * *'");
    let mut run = Scratch::new()
        .write("s", services)
        .run(Place::Wrapper, "env GREETING=hello lameduck --config s");
    run.expect_times("ran hello", 2);
    run.expect("service \"job\" exited with code 3");
    run.signal("TERM");
    run.exits(0);
}

#[test]
fn runs_never_overlap_and_a_stop_lets_the_last_one_finish() {
    let services =
        [service("job", 0, "catch:USR2 up await:USR2 say:finished", "schedule = '@every 20ms'")];
    let mut run = start(Place::Wrapper, &services, "-v");
    let job = run.up("job");
    run.expect_times("skipping a run", 3);
    run.signal("TERM");
    run.expect("it is a scheduled job, so it is left to finish");
    processes::kill(job, "USR2");
    run.ends("clean shutdown", 0);
    assert_eq!((run.count("job up"), run.count("job finished")), (1, 1));
}

#[test]
fn a_run_that_the_stop_cuts_off_is_not_clean() {
    let services =
        [service("job", 0, "up hang", "schedule = '@every 20ms'\nshutdown-timeout = 0.3")];
    start(Place::Wrapper, &services, "").stop_when_up("job").ends("shutdown timed out", 137);
}

#[test]
fn the_next_run_is_shown_in_its_zone() {
    let services = script("job", "true", "schedule = '30 3 * * *'")
        + &script("own", "true", "schedule = '@Daily'\ntimezone = 'asia/kathmandu'");
    let run = |arguments: &str| {
        Scratch::new().write("s", &services).run(
            Place::Wrapper,
            &format!("env TZ=Asia/Tokyo TZDIR=/nowhere lameduck --config s {arguments}"),
        )
    };
    run("--explain").exits(0).assert_order(&["T03:30:00+09:00", "T00:00:00+05:45"]);
    let mut run = run("actor up hang");
    run.up("actor");
    assert!(status_of(&run, "job")["next_run"].as_str().unwrap().ends_with("T03:30:00+09:00"));
    order(&run, "--status own").exits(0).expect("scheduled; next run at");
}

#[test]
fn start_runs_it_now_and_stop_ends_its_schedule() {
    let mut run = start(
        Place::Wrapper,
        &[script("job", "echo ran", "schedule = '@yearly'")],
        "actor up hang",
    );
    run.up("actor");
    order(&run, "--start job").exits(0);
    run.expect("ran");
    order(&run, "--stop job").exits(0);
    assert!(status_of(&run, "job")["next_run"].is_null());
    order(&run, "--start job").exits(0);
    await_state(&run, "job", "scheduled");
    assert_eq!(run.stop_when_up("actor").exits(143).count("ran"), 1);
}

#[test]
fn a_bad_schedule_is_refused() {
    for (keys, why) in [
        ("schedule = '61 * * * *'", "services:3: service.a.schedule: not a cron expression"),
        ("schedule = '0 0 30 2 *'", "no such day"),
        (&format!("schedule = '{}1 * * * *'", "1,".repeat(600)), "longer than 1,024 bytes"),
        ("schedule = '@every 0s'", "shorter than 1ms"),
        (
            "schedule = '@daily'\ntimezone = 'Mars/Base'",
            "services:4: service.a.timezone: not a time zone",
        ),
        ("timezone = 'UTC'", "it has no schedule"),
        ("schedule = '@daily'\nrestart = 'always'", "it has a schedule"),
    ] {
        start(Place::Wrapper, &[script("a", "true", keys)], "").refuses(&[why]);
    }
}

#[test]
fn a_run_is_skipped_while_what_it_comes_after_is_down() {
    use crate::support::services::{order, script, service, start};
    let services = [
        service("db", 0, "up await:TERM", ""),
        script("job", "true", "schedule = '@every 50ms'\nafter = 'db'"),
    ];
    let mut run = start(crate::support::Place::Wrapper, &services, "");
    run.up("db");
    order(&run, "--stop db").exits(0);
    run.expect("since service \"db\" is not ready");
}

#[test]
fn a_zone_needs_no_zone_files() {
    let services = script("own", "true", "schedule = '@daily'\ntimezone = 'asia/kathmandu'")
        + &script("inherited", "true", "schedule = '@daily'");
    let hide = "for it in /usr/share /etc; do mount -t tmpfs none $it; done";
    for place in Place::available(&[Place::Pid1]) {
        let line = format!("sh -c '{hide}; TZ=Asia/Tokyo lameduck --config services --explain'");
        let mut run = crate::support::Scratch::new().write("services", &services).run(place, &line);
        run.exits(0);
        assert_eq!([run.count("T00:00:00+05:45"), run.count("T00:00:00+09:00")], [1, 1]);
    }
}

#[test]
fn a_zone_file_that_is_mounted_over_the_link_to_utc_counts() {
    // Docker follows the link when it mounts a file on /etc/localtime, as `mount` does.
    let mounts = "mount -t tmpfs none /etc && ln -s $PWD/zoneinfo/UTC /etc/localtime \
        && mount --bind zone /etc/localtime";
    for place in Place::available(&[Place::Pid1]) {
        for (variable, offset) in
            [("-u TZ", "+09:00"), ("TZ=:/etc/localtime", "+09:00"), ("TZ=UTC", "+00:00")]
        {
            let scratch = Scratch::new();
            std::fs::create_dir(scratch.path("zoneinfo")).unwrap();
            scratch.write("zoneinfo/UTC", zone_file(0)).write("zone", zone_file(9));
            scratch.write("s", script("job", "true", "schedule = '@daily'"));
            let line = format!("sh -c '{mounts} && env {variable} lameduck --config s --explain'");
            scratch.run(place, &line).exits(0).expect(&format!("T00:00:00{offset}"));
        }
    }
}

#[test]
fn a_missing_localtime_means_utc_even_if_tz_names_it() {
    for place in Place::available(&[Place::Pid1]) {
        for variable in ["-u TZ", "TZ=:/etc/localtime"] {
            let scratch = Scratch::new();
            scratch.write("s", script("job", "true", "schedule = '@daily'"));
            let explain = format!("env {variable} lameduck --config s --explain");
            let line = format!("sh -c 'mount -t tmpfs none /etc && {explain}'");
            scratch.run(place, &line).exits(0).expect("T00:00:00+00:00");
        }
    }
}

#[test]
fn a_reload_notices_that_the_zone_file_has_changed() {
    let scratch = Scratch::new();
    scratch.write("zone", zone_file(9)).write("s", script("job", "true", "schedule = '@daily'"));
    let zone = scratch.path("zone");
    let line = format!("env TZ={} lameduck --config s actor up hang", zone.display());
    let mut run = scratch.run(Place::Wrapper, &line);
    run.up("actor");
    scratch.write("zone", zone_file(2));
    order(&run, "--reload").exits(0);
    assert!(status_of(&run, "job")["next_run"].as_str().unwrap().ends_with("T00:00:00+02:00"));
}

/// In version 1 of the format, with one offset and no transition.
fn zone_file(hours: i32) -> Vec<u8> {
    let counts = [0, 0, 0, 0, 1, 4].map(u32::to_be_bytes).concat();
    [b"TZif", &[0; 16][..], &counts, &(hours * 3600).to_be_bytes(), b"\0\0ZZZ\0"].concat()
}
