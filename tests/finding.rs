//! Which lameduck a client asks. Each scene has a PID namespace of its own, whose PID 1 is a shell.

use crate::support::services::{script, service};
use crate::support::{Place, Run, Scratch};

/// `serve NAME` starts a lameduck on that file, and waits for its service.
const PRELUDE: &str =
    "serve() { $2 lameduck -q --config $1 & pid=$!; until [ -e $1.up ]; do sleep 0.01; done; }";

fn scene(lines: &str) -> Option<Run> {
    let place = *Place::available(&[Place::Pid1]).first()?;
    let scratch = Scratch::new();
    for name in ["a", "b"] {
        // The log file gives it a child that runs the same program.
        let up = format!("touch {name}.up; exec actor hang");
        scratch.write(name, script(&format!("of-{name}"), &up, "output = './log'"));
    }
    scratch.write("scene", format!("{PRELUDE}\n{lines}\nexit $?\n"));
    Some(scratch.run(place, "sh scene"))
}

#[test]
fn the_only_server_is_found_and_neither_its_children_nor_clients_count() {
    let follower = "lameduck --logs --follow --pid $pid &";
    if let Some(mut run) = scene(&format!("serve a; {follower} lameduck --status")) {
        run.exits(0).expect("of-a  ready");
    }
}

#[test]
fn with_none_it_fails_without_asking_anybody() {
    if let Some(mut run) = scene("lameduck --status") {
        run.exits(1).expect("no lameduck is running");
    }
}

#[test]
fn several_are_listed_and_config_chooses() {
    let lines = "serve a; serve b; lameduck --stop of-a && exit 9
        lameduck --status --config ./b || exit 8; lameduck --reload --config scene";
    if let Some(mut run) = scene(lines) {
        let listed = run.exits(1).expect("several are running");
        assert!(listed.contains("--config a)") && listed.contains("--config b)"), "{listed}");
        run.assert_order(&["of-b  ready", "no lameduck is running with scene"]);
        assert_eq!(run.count("of-a  "), 0);
    }
}

#[test]
fn a_server_in_a_nested_namespace_does_not_count() {
    if let Some(mut run) = scene("serve a 'unshare --pid --fork'; serve b; lameduck --status") {
        run.exits(0).expect("of-b  ready");
    }
}

#[test]
fn pid_1_is_asked_under_any_name_unless_config_names_another() {
    for place in Place::available(&[Place::Pid1]) {
        let scratch = Scratch::new();
        scratch.write("a", service("of-a", 0, "up hang", ""));
        let lines =
            "lameduck --config a & until lameduck --health --config a 2>/dev/null; do :; done
            lameduck --status";
        scratch.write("scene", lines);
        let mut run = scratch
            .run(place, "sh -c 'ln -s $(command -v lameduck) tini; exec ./tini -q sh scene'");
        run.exits(0).assert_order(&["healthy", "command: ready"]);
    }
}

#[test]
fn supervisorctl_searches_last_and_refuses_another_files_server() {
    let lines = "ln -s $(command -v lameduck) supervisorctl
        for name in one two; do printf '[supervisord]\\n[supervisorctl]\\n[program:%s]\\ncommand=sh -c \"touch %s.conf.up; exec actor hang\"\\n' $name $name > $name.conf; done
        serve one.conf; ./supervisorctl -c one.conf pid | grep -qx $pid || exit 9
        ./supervisorctl -c two.conf status";
    if let Some(mut run) = scene(lines) {
        run.exits(4).expect("no such file");
    }
}

#[test]
fn a_daemon_is_found_and_has_no_row_for_a_command() {
    let lines = "ln -s $(command -v lameduck) supervisord; printf '[program:a]\\ncommand=actor hang\\n' > d.conf
        ./supervisord -c d.conf && lameduck --status";
    if let Some(mut run) = scene(lines) {
        run.exits(0).expect("a  ");
        assert_eq!(run.count("command"), 0);
    }
}
