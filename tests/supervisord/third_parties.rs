//! What others wrote for supervisord, run against lameduck.

use super::{FOLDER, ctl, with_links};
use crate::support::programs::ROOT;
use crate::support::{Place, Run, Scratch, eventually, is_root};

#[test]
#[ignore = "needs Debian's supervisor"]
fn the_end_to_end_tests_of_the_supervisor_package_pass() {
    if !is_root() {
        return;
    }
    let scratch = with_links();
    std::os::unix::fs::symlink("/usr/bin/python3", scratch.path("bin/python")).unwrap();
    let line = format!(
        "unshare --pid --fork --kill-child --mount-proc /usr/bin/python3 {FOLDER}/end_to_end.py"
    );
    let mut run = scratch.run(Place::Wrapper, &line);
    while run.next_line().is_some() {}
    run.exits(0).expect("passed 17 of 17");
}

/// .ci/run installs the plug-ins.
fn serve_with_plugins(scratch: &Scratch, programs: &str) -> Run {
    let plugins = format!("{ROOT}/target/tools/python");
    assert!(
        std::path::Path::new(&plugins).is_dir(),
        "install tests/supervisord/requirements.txt in {plugins}"
    );
    scratch.write("supervisord.conf", format!("[unix_http_server]\nfile=socket\n{programs}"));
    scratch
        .run(Place::Wrapper, &format!("env PYTHONPATH={plugins} supervisord -nc supervisord.conf"))
}

#[test]
#[ignore = "needs supervisord's plug-ins"]
fn dependent_startup_starts_the_programs_in_order() {
    let program = |name: &str, keys: &str| {
        format!("[program:{name}]\nautostart=false\ndependent_startup=true\n{keys}\n")
    };
    let file = "[eventlistener:order]\ncommand=/usr/bin/python3 -m supervisord_dependent_startup -c supervisord.conf\n\
        events=PROCESS_STATE\nstartsecs=0\nexitcodes=0,3\nbuffer_size=100\n".to_owned()
        + &program("app", "command=sleep 600\ndependent_startup_wait_for=migrate:exited")
        + &program("migrate", "command=true\nstartsecs=0\nautorestart=false\ndependent_startup_wait_for=db:running")
        + &program("db", "command=sleep 600");
    let mut run = serve_with_plugins(&with_links(), &file);
    run.expect("success: app entered RUNNING state");
    run.assert_order(&["success: db", "spawned: 'migrate'", "exited: migrate", "spawned: 'app'"]);
    assert_eq!(run.count("unknown key"), 0);
    run.signal("TERM");
    run.ends("clean shutdown", 0);
}

#[test]
#[ignore = "needs supervisord's plug-ins"]
fn memmon_restarts_a_program_that_is_too_large() {
    let file = "[eventlistener:memmon]\ncommand=/usr/bin/python3 -m superlance.memmon -p large=1KB -p small=1GB\nevents=TICK_5\n\
        [program:large]\ncommand=sleep 600\n[program:small]\ncommand=sleep 600";
    let mut run = serve_with_plugins(&with_links(), file);
    // Twice, since it keeps its connection from one tick to the next.
    run.expect_times("spawned: 'large'", 3);
    assert_eq!([run.count("spawned: 'small'"), run.count("spawned: 'memmon'")], [1, 1]);
}

#[test]
#[ignore = "needs supervisord's plug-ins"]
fn crashmail_reports_a_crash_and_not_a_stop() {
    let file = "[eventlistener:crashmail]\ncommand=/usr/bin/python3 -m superlance.crashmail -a -m root -s 'cat >>mail'\nevents=PROCESS_STATE_EXITED\n\
        [program:stopped]\ncommand=sleep 600\nstartsecs=0\n[program:crashes]\ncommand=sleep 600\nstartsecs=0";
    let scratch = with_links();
    let mut run = serve_with_plugins(scratch.write("mail", ""), file);
    run.expect_times("entered RUNNING", 3);
    ctl(&scratch, "stop stopped").exits(0);
    ctl(&scratch, "signal SEGV crashes").exits(0);
    eventually("the mail is sent", || {
        scratch.read("mail").contains("Process crashes in group crashes exited unexpectedly")
    });
    assert_eq!(scratch.read("mail").matches("Subject:").count(), 1);
}
