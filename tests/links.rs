//! No link that an unprivileged command plants can make lameduck write elsewhere.

use crate::support::services::script;
use crate::support::{Place, Scratch, cannot_run, is_root};
use std::fs;
use std::os::unix::fs::{PermissionsExt, chown, lchown, symlink};

/// Returns false if the link cannot be given to another user.
fn plant(scratch: &Scratch, target: &str, name: &str) -> bool {
    symlink(target, scratch.path(name)).unwrap();
    let is_planted =
        lchown(scratch.path(name), Some(65534), None).is_ok() && nix::unistd::geteuid().is_root();
    if !is_planted {
        cannot_run("only root can make another user's link");
    }
    is_planted
}

#[test]
fn another_users_link_is_not_followed_in_any_part_of_a_path() {
    let scratch = Scratch::new();
    scratch.write("precious", "data").write("bin/empty", "");
    if !(plant(&scratch, "precious", "file") && plant(&scratch, "bin", "folder")) {
        return;
    }
    symlink("file", scratch.path("own")).unwrap();
    for option in
        ["--report file", "--report own", "--report folder/new", "--ready-file folder/empty"]
    {
        let mut run = scratch.run(Place::Wrapper, &format!("lameduck {option} true"));
        run.refuses(&["another user's link"]);
    }
    assert_eq!(scratch.read("precious"), "data");
    assert!(scratch.path("bin/empty").exists() && !scratch.path("bin/new").exists());
}

#[test]
fn nor_is_one_that_is_planted_while_the_command_runs() {
    let scratch = Scratch::new();
    let mut run = scratch
        .write("precious", "data")
        .run(Place::Wrapper, "lameduck --report report actor listen up hang");
    run.up("actor");
    if plant(&scratch, "precious", "planted") {
        fs::rename(scratch.path("planted"), scratch.path("report")).unwrap();
        run.stop_when_up("actor").exits(0).expect("another user's link");
        assert_eq!(scratch.read("precious"), "data");
    }
}

#[test]
fn a_hard_link_is_refused_and_lameducks_own_links_work() {
    let scratch = Scratch::new();
    let shared = PermissionsExt::from_mode(0o777);
    fs::set_permissions(scratch.path(""), shared).unwrap();
    fs::hard_link(scratch.write("precious", "data").path("precious"), scratch.path("hard"))
        .unwrap();
    scratch.run(Place::Wrapper, "lameduck --report hard true").refuses(&["hard link"]);
    assert_eq!(scratch.read("precious"), "data");

    // Nobody else can have made this one.
    fs::hard_link(scratch.write("kept", "").path("kept"), scratch.path("bin/hard")).unwrap();
    scratch.run(Place::Wrapper, "lameduck --report bin/hard true").exits(0);
    assert!(scratch.read("kept").contains("exited"));

    fs::set_permissions(scratch.path(""), PermissionsExt::from_mode(0o755)).unwrap();
    symlink(scratch.path("bin"), scratch.path("folder")).unwrap();
    symlink("folder/../bin//report", scratch.path("own")).unwrap();
    scratch.run(Place::Wrapper, "lameduck --report own true").exits(0);
    assert!(scratch.read("bin/report").contains("exited"));
    symlink("loop", scratch.path("loop")).unwrap();
    scratch.run(Place::Wrapper, "lameduck --report loop true").refuses(&["link"]);
    for place in Place::both() {
        for path in ["/dev/stdout", "/proc/self/fd/2"] {
            place.run(&format!("--report {path} true")).exits(0).expect("exited");
        }
    }
}

#[test]
fn a_link_of_roots_is_not_followed_where_another_user_could_have_moved_it() {
    if !is_root() {
        return;
    }
    for (owner, group, mode) in [(65534, 0, 0o755), (0, 65534, 0o775), (0, 0, 0o777)] {
        let scratch = Scratch::new();
        scratch.write("precious", "data");
        fs::create_dir(scratch.path("logs")).unwrap();
        symlink("../precious", scratch.path("logs/roots")).unwrap();
        symlink("..", scratch.path("logs/up")).unwrap();
        chown(scratch.path("logs"), Some(owner), Some(group)).unwrap();
        fs::set_permissions(scratch.path("logs"), PermissionsExt::from_mode(mode)).unwrap();
        let moves = "echo one; until [ -s logs/log ]; do sleep 0.02; done; mv logs/roots logs/log; echo two";
        let keys = "once = true\nuser = '65534:65534'\noutput = 'logs/log'";
        scratch.write("services", script("a", moves, keys));
        let run = |arguments| scratch.run(Place::Wrapper, &format!("lameduck {arguments}"));
        run("--config services").exits(0).expect("another user can replace");
        run("--config services").refuses(&["another user can replace"]);
        run("--report logs/up/precious true").refuses(&["another user can replace"]);
        assert_eq!(scratch.read("precious"), "data");
    }
}

#[test]
fn links_in_a_read_only_volume_are_followed_as_kubernetes_mounts_secrets() {
    if !is_root() {
        return;
    }
    let scratch = Scratch::new();
    scratch.write("services", script("a", "echo $A", "once = true\nenv-file = 'secret/env'"));
    let mounts = "mkdir secret; mount -t tmpfs none secret; echo A=found >secret/..env; \
        ln -s ..env secret/env; mount -o remount,ro secret; exec lameduck --config services";
    let mut run = scratch.run(Place::Wrapper, &format!("unshare --mount sh -ec '{mounts}'"));
    assert_eq!(run.exits(0).without_routine().lines, ["found"]);
}
