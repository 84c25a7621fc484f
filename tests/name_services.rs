//! Users that only the C library knows, as with LDAP, and a name service that hangs.

use crate::support::programs::LAMEDUCK;
use crate::support::services::{order, script, status_of};
use crate::support::{Place, Run, Scratch, eventually, is_root};
use nix::sys::stat::Mode;
use std::fs::{self, File, OpenOptions};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::process::Command;

const IDENTITY: &str = r#"sh -c 'echo $(id -u) $(id -G) $HOME'"#;

/// The binary under test, unless that is static.
fn linked_lameduck() -> String {
    let libraries = Command::new("ldd").arg(&*LAMEDUCK).output().unwrap().stdout;
    if String::from_utf8_lossy(&libraries).contains("libc.so") {
        return LAMEDUCK.display().to_string();
    }
    env!("CARGO_BIN_EXE_lameduck").into()
}

/// A folder whose `users` will be the tables of libnss-extrausers.
fn directory() -> Scratch {
    let scratch = Scratch::new();
    fs::create_dir(scratch.path("users")).unwrap();
    scratch.write("nsswitch.conf", "passwd: files extrausers\ngroup: files extrausers\n");
    scratch.write("users/passwd", "remote:x:5000:6000::/home/remote:/bin/sh\n");
    scratch.write("users/group", "team:x:6000:\nproject:x:6001:remote\n");
    scratch
}

fn run_with(directory: &Scratch, line: &str) -> Run {
    let mounts =
        "mount --bind nsswitch.conf /etc/nsswitch.conf && mount --bind users /var/lib/extrausers";
    directory
        .run(Place::Wrapper, &format!(r#"unshare --mount sh -c '{mounts} && exec "$@"' sh {line}"#))
}

/// From now on, a look-up of a user who is not in /etc/passwd hangs.
fn stall(directory: &Scratch) {
    fs::remove_file(directory.path("users/passwd")).unwrap();
    nix::unistd::mkfifo(&directory.path("users/passwd"), Mode::S_IRWXU).unwrap();
}

/// The look-up hangs for as long as the result is kept.
fn await_look_up(directory: &Scratch) -> File {
    let mut options = OpenOptions::new();
    options.write(true).custom_flags(libc::O_NONBLOCK);
    let mut writer = None;
    eventually("a user is looked up", || {
        writer = options.open(directory.path("users/passwd")).ok();
        writer.is_some()
    });
    writer.unwrap()
}

#[test]
#[ignore = "needs Debian's libnss-extrausers"]
fn a_user_is_what_the_c_library_says() {
    if !is_root() {
        return;
    }
    let directory = directory();
    let asking =
        "sh -c 'echo $(id -u remote) $(id -G remote) $(getent passwd remote | cut -d: -f6)'";
    let expected = "5000 6000 6001 /home/remote";
    assert_eq!(run_with(&directory, asking).exits(0).lines, [expected]);
    let lameduck = linked_lameduck();
    for (user, identity) in [
        ("remote", expected),
        ("5000", expected),
        ("remote:project", "5000 6001 /home/remote"),
        ("5001", "5001 5001 /"),
    ] {
        let mut run = run_with(&directory, &format!("{lameduck} --user {user} {IDENTITY}"));
        assert_eq!(run.exits(0).lines, [identity], "{user}");
    }
    run_with(&directory, &format!("{lameduck} --user other true")).refuses(&["no such user"]);
}

#[test]
#[ignore = "needs Debian's libnss-extrausers"]
fn a_reload_finds_a_new_user_and_lameduck_itself_loads_no_module() {
    if !is_root() {
        return;
    }
    let directory = directory();
    directory.write("s", script("a", "echo first; exec sleep 600", "user = 'remote'"));
    let mut run = run_with(&directory, &format!("{} --config s", linked_lameduck()));
    run.expect("first");
    directory.write("users/passwd", "remote:x:5002:6000::/:\nnew:x:5003:6001::/:\n");
    let keys = "user = 'new'\nlisten = './socket'\nlisten-owner = 'remote'";
    directory.write("s", script("a", "echo second $(id -u); exec sleep 600", keys));
    order(&run, "--reload").exits(0);
    run.expect("second 5003");
    assert_eq!(fs::metadata(directory.path("socket")).unwrap().uid(), 5002);
    let mapped = fs::read_to_string(format!("/proc/{}/maps", run.pid())).unwrap();
    assert!(!mapped.contains("libnss"), "{mapped}");
}

#[test]
#[ignore = "needs Debian's libnss-extrausers"]
fn a_name_service_that_hangs_holds_up_no_stop() {
    if !is_root() {
        return;
    }
    let lameduck = linked_lameduck();
    let at_start = directory();
    stall(&at_start);
    let mut run = run_with(&at_start, &format!("{lameduck} --user remote true"));
    let _hanging = await_look_up(&at_start);
    run.signal("TERM");
    run.refuses(&["cannot look up user \"remote\": a signal came before the answer did"]);

    let at_reload = directory();
    let service = |keys| script("a", "echo running; exec sleep 600", keys);
    at_reload.write("s", service(""));
    let mut run = run_with(&at_reload, &format!("{lameduck} --config s"));
    run.expect("running");
    stall(&at_reload);
    at_reload.write("s", service("listen = './socket'\nlisten-owner = 'remote'"));
    let mut reload = order(&run, "--reload");
    let _hanging = await_look_up(&at_reload);
    assert_eq!(status_of(&run, "a")["name"], "a");
    run.signal("TERM");
    run.ends("clean shutdown", 0);
    reload.exits(1);
}
