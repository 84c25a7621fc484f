//! `docker run -it`, where lameduck is PID 1 at a terminal.

use crate::support::docker::{DEBIAN_IMAGE, Name};
use crate::support::pty::{CTRL_C, CTRL_Z, Pty};

fn start(arguments: &str) -> (Pty, Name) {
    let name = Name::new();
    let line = format!(
        "docker run -it --network none -e 'PS1=inner> ' --name {} {} {arguments}",
        name.0, *DEBIAN_IMAGE
    );
    (Pty::start(&line), name)
}

#[test]
#[ignore = "needs Docker"]
fn a_shell_has_job_control_even_with_a_stop_option() {
    for arguments in ["bash --norc", "--pre-stop-delay 5 dash"] {
        let (mut pty, _name) = start(arguments);
        assert_eq!(pty.read_to("inner> ").find("job control"), None);
        pty.enter("actor up hang").up("actor");
        pty.press(CTRL_Z).expect("Stopped").enter("actor up hang").up("actor");
        pty.press(CTRL_C).expect("inner> ").enter("kill -9 %1; wait; exit 7; exit 7");
        assert_eq!(pty.exit_code(), Some(7));
    }
}

#[test]
#[ignore = "needs Docker"]
fn ctrl_z_freezes_nothing_and_ctrl_c_gives_130() {
    let (mut pty, _name) = start("actor catch:CONT up hang");
    pty.up("actor");
    pty.press(CTRL_Z).expect("got SIGCONT").press(CTRL_C);
    assert_eq!(pty.exit_code(), Some(130));
}

#[test]
#[ignore = "needs Docker"]
fn a_python_repl_hears_ctrl_c_itself() {
    let (mut pty, _name) = start("--grace 30 python3 -q");
    pty.expect(">>> ")
        .enter("print('wait' + 'ing'); any(False for _ in iter(int, 1))")
        .expect("waiting");
    pty.press(CTRL_C).expect("KeyboardInterrupt").expect(">>> ").enter("exit(7)");
    assert_eq!(pty.exit_code(), Some(7));
}
