//! `--user` and the `user` key.

use crate::support::services::{script, start};
use crate::support::{Place, Run, Scratch, is_root};

const IDENTITY: &str = r#"sh -c 'echo $(id -u) $(id -G) $HOME'"#;

/// With these as the whole of `/etc`.
fn with_etc(files: &[(&str, &str)], arguments: &str) -> Run {
    let scratch = Scratch::new();
    std::fs::create_dir(scratch.path("etc")).unwrap();
    for (name, contents) in files {
        scratch.write(&format!("etc/{name}"), contents);
    }
    let mount = r#"unshare --mount sh -c 'mount --bind etc /etc && exec "$@"' sh"#;
    scratch.run(Place::Wrapper, &format!("{mount} lameduck {arguments}"))
}

#[test]
fn a_user_has_its_groups_and_its_home() {
    if !is_root() {
        return;
    }
    let etc = [
        ("passwd", "# a comment\napp:x:1000:1001::/srv/app:/bin/sh\n"),
        ("group", "app:x:1001:\nlogs:x:50:other,app\nnot:x:51:apps\n"),
    ];
    let unended = [
        ("passwd", "\u{feff}app:x:1000:1001::/srv/app"),
        ("group", "app:x:1001:\r\nlogs:x:50:app"),
    ];
    for (files, user, identity) in [
        (&etc[..], "app", "1000 1001 50 /srv/app"),
        (&etc, "' 1000\r'", "1000 1001 50 /srv/app"),
        (&etc, "app:logs", "1000 50 /srv/app"),
        (&etc, "app:7", "1000 7 /srv/app"),
        (&etc, "4242", "4242 4242 /"),
        (&unended, "app", "1000 1001 50 /srv/app"),
        (&[], "4242", "4242 4242 /"),
        (&[], "4242:43", "4242 43 /"),
    ] {
        let mut run = with_etc(files, &format!("--user {user} {IDENTITY}"));
        assert_eq!(run.exits(0).lines, [identity], "{user}");
    }
    for (user, cause) in [
        ("ap", "no such user"),
        ("app:log", "no such group"),
        ("4294967295", "--user"),
        ("db://u:secret@h", "not a user"),
    ] {
        with_etc(&etc, &format!("--user {user} {IDENTITY}")).refuses(&[cause]);
    }
}

#[test]
fn a_user_is_looked_up_after_the_steps_before_it() {
    if !is_root() {
        return;
    }
    let edit = "echo app:x:2000:2000::/a: >/etc/passwd; echo new:x:3000:3000::/n: >>/etc/passwd";
    let show = |name: &str, phase| {
        script(
            name,
            &format!("echo {name} $(id -u) $HOME"),
            &format!("once = true\nphase = {phase}\nuser = '{name}'"),
        )
    };
    let run = |phase| {
        let services = script("edit", edit, "once = true") + &show("app", 1) + &show("new", phase);
        with_etc(
            &[("passwd", "app:x:1000:1000::/:\n"), ("s.toml", &services)],
            "--config /etc/s.toml",
        )
    };
    run(2).exits(0).assert_order(&["app 2000 /a", "new 3000 /n"]);
    run(0).refuses(&["service \"new\": no such user \"new\""]);
}

#[test]
fn no_capability_is_left_but_the_bounding_set() {
    if !is_root() {
        return;
    }
    let line = "setpriv --inh-caps +chown --ambient-caps +chown lameduck --user 4242 grep ^Cap /proc/self/status";
    let mut run = Scratch::new().run(Place::Wrapper, line);
    run.exits(0);
    assert_eq!(run.count("0000000000000000"), 4, "{:?}", run.lines);
    assert!(!run.expect("CapBnd").ends_with("0000000000000000"));
}

#[test]
fn a_user_that_cannot_be_taken_on_starts_nothing() {
    if !is_root() {
        return;
    }
    let scratch = Scratch::new();
    scratch.write(
        "services",
        script("first", "echo ran", "") + &script("late", "true", "phase = 1\nuser = 4242"),
    );
    for (capability, cause) in
        [("setuid", "CAP_SETUID"), ("setgid", "CAP_SETGID"), ("kill", "CAP_KILL")]
    {
        let line = format!("setpriv --bounding-set -{capability} lameduck --config services");
        scratch.run(Place::Wrapper, &line).refuses(&[cause]);
    }
}

#[test]
fn services_checks_and_hooks_take_the_user_that_is_theirs() {
    if !is_root() {
        return;
    }
    let check = r#"ready-check = "exec:sh -c 'test $(id -u) = 4243'""#;
    let services = [
        script("plain", "echo plain $(id -u)", "once = true"),
        script("own", "exec sleep 600", &format!("user = '4243:1'\nstart-timeout = 20\n{check}")),
    ];
    let options =
        r#"--user 4242 --post-stop "sh -c 'echo hook \$(id -u)'" sh -c 'echo command $(id -u)'"#;
    let mut run = start(Place::Wrapper, &services, options);
    run.exits(0);
    for line in ["plain 4242", "command 4242", "hook 4242"] {
        run.expect(line);
    }
}
