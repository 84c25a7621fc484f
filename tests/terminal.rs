//! On a real terminal, under a real shell.

use crate::support::pty::{CTRL_C, CTRL_Z, Pty};
use crate::support::{eventually, processes};

const BASH: &str = "bash --norc --noprofile --noediting -i";
/// lameduck lends the terminal at the start, or keeps it until the command asks.
const LENDS: &str = "lameduck";
const KEEPS: &str = "lameduck --shutdown-timeout 30";
const BOTH_WAYS: [&str; 2] = [LENDS, KEEPS];

/// bash, and `sh`, which is dash on Debian.
fn shells() -> impl Iterator<Item = Pty> {
    [BASH, "sh -i"].into_iter().map(Pty::shell)
}

fn await_stopped(pid: i32, stopped: bool) {
    eventually("its state changes", || (processes::state(pid) == Some('T')) == stopped);
}

#[test]
fn who_has_the_terminal_at_the_start() {
    for mut pty in shells() {
        for (line, has_it) in [
            ("lameduck actor foreground?:0", true),
            ("lameduck -v --batch actor foreground?:0", true),
            ("lameduck --pre-stop-delay 1 actor foreground?:0", false),
            ("LAMEDUCK_STOP_SIGNAL=HUP lameduck actor foreground?:0", false),
            ("lameduck --foreground --grace 9 actor foreground?:1 </dev/null", true),
            ("lameduck actor foreground?:0 | cat", false),
            ("lameduck actor foreground?:1 </dev/null", false),
            ("lameduck --foreground actor foreground?:0 & wait", false),
        ] {
            pty.enter(line).expect("actor foreground ");
            assert_eq!(pty.read_to("\r"), has_it.to_string(), "{line}");
            pty.prompt();
        }
    }
}

#[test]
fn with_a_stop_option_ctrl_c_runs_the_stop_for_the_whole_group() {
    for mut pty in shells() {
        pty.enter("lameduck --pre-stop-delay 0.1 actor catch:INT [ up await:INT ] wait")
            .up("actor");
        pty.press(CTRL_C)
            .expect("pre-stop delay")
            .expect("got SIGINT")
            .expect("got SIGINT")
            .expect("clean shutdown");
        assert_eq!(pty.last_code(), 0);
    }
}

#[test]
fn a_second_ctrl_c_forces() {
    for mut pty in shells() {
        let command = pty.enter(&format!("{KEEPS} actor catch:INT up hang")).up("actor");
        pty.press(CTRL_C).expect("got SIGINT");
        processes::outlast_duplicates(processes::figure(command, "PPid") as i32);
        pty.press(CTRL_C).expect("forced shutdown");
        assert_eq!(pty.last_code(), 2);
    }
}

#[test]
fn with_no_option_ctrl_c_is_the_commands_own_business() {
    let mut pty = Pty::shell(BASH);
    pty.enter("lameduck actor catch:INT up await:INT await:INT exit:7").up("actor");
    pty.press(CTRL_C).expect("got SIGINT").press(CTRL_C);
    assert!(!pty.read_to("got SIGINT").contains("lameduck:"));
    assert_eq!(pty.last_code(), 7);
}

#[test]
fn an_interrupted_command_does_not_count_as_done() {
    let nested = format!("{KEEPS} {KEEPS}");
    for mut pty in shells() {
        for lameduck in [
            LENDS,
            KEEPS,
            &nested,
            "lameduck --stop-signal TERM",
            "lameduck --grace 9 --stop-on none",
        ] {
            for script in ["up hang", "catch:INT up await:INT exit:130"] {
                pty.enter(&format!("{lameduck} actor {script} && touch deployed")).up("actor");
                assert_eq!(pty.press(CTRL_C).last_code(), 130, "{lameduck} {script}");
                assert!(!pty.scratch.path("deployed").exists());
            }
        }
    }
}

#[test]
fn a_calling_script_follows_a_fatal_ctrl_c() {
    let mut pty = Pty::shell(BASH);
    for lameduck in BOTH_WAYS {
        for shell in ["bash", "sh"] {
            pty.enter(&format!("{shell} -c '{lameduck} actor up hang; touch went-on'")).up("actor");
            assert_eq!(pty.press(CTRL_C).last_code(), 130);
            assert!(!pty.scratch.path("went-on").exists());
        }
    }
}

#[test]
fn sigint_from_kill_is_an_ordinary_request() {
    let mut pty = Pty::shell(BASH);
    pty.enter("lameduck actor listen signal-parent:INT hang").expect("clean shutdown");
    assert_eq!(pty.last_code(), 0);
}

#[test]
fn so_it_is_when_the_sender_has_gone_before_lameduck_looks() {
    let mut pty = Pty::shell(BASH);
    // lameduck is frozen until the subshell has been reaped.
    let script = "kill -STOP $PPID; (kill -INT $PPID); kill -CONT $PPID; exec sleep 600";
    pty.enter(&format!(
        "sh -c \"{KEEPS} --pre-stop-delay 1ms sh -c '{}'; echo code''=\\$?\"",
        script.replace('$', "\\$")
    ));
    assert!(pty.read_to("code=0").contains("clean shutdown"));
}

#[test]
fn the_command_gets_the_terminal_when_it_asks_and_the_caller_gets_it_back() {
    let nested = format!("{KEEPS} {KEEPS} {LENDS}");
    for mut pty in shells() {
        for lameduck in [LENDS, KEEPS, &nested] {
            pty.enter(&format!("sh -c '{lameduck} actor up read; actor as:caller up read'"))
                .up("actor");
            pty.enter("one").expect("actor read Some(Ok(\"one\"))").up("caller");
            pty.enter("two").expect("caller read Some(Ok(\"two\"))");
            assert_eq!(pty.last_code(), 0);
        }
    }
}

#[test]
fn the_caller_keeps_the_terminal_when_the_command_cannot_run() {
    let mut pty = Pty::shell(BASH);
    pty.scratch.write_program("lost", "#!/no/such/interpreter\n");
    pty.enter("sh -c 'lameduck ./lost; actor foreground?:0'").expect("actor foreground true");
}

#[test]
fn a_first_sigstop_asks_for_the_terminal_as_su_does() {
    let mut pty = Pty::shell(BASH);
    pty.enter(&format!("{KEEPS} actor raise:STOP foreground?:0")).expect("actor foreground true");
}

#[test]
fn ctrl_z_and_fg_work_alone_nested_in_a_script_and_in_a_pipeline() {
    let nested = format!("{KEEPS} {LENDS}");
    for mut pty in shells() {
        for lameduck in [LENDS, KEEPS, &nested] {
            for shape in ["L", "sh -c 'L; true'", "L | cat"] {
                let line =
                    shape.replace('L', &format!("{lameduck} actor up read say:between read"));
                let command = pty.enter(&line).up("actor");
                pty.enter("one").expect("actor between").press(CTRL_Z).expect("Stopped").prompt();
                await_stopped(command, true);
                pty.enter("fg");
                await_stopped(command, false);
                pty.enter("two").expect("actor read Some(Ok(\"two\"))");
                assert_eq!(pty.last_code(), 0);
            }
        }
    }
}

#[test]
fn a_job_can_be_sent_to_the_background_and_killed_there() {
    for lameduck in BOTH_WAYS {
        let mut pty = Pty::shell(BASH);
        let command = pty.enter(&format!("{lameduck} actor listen up hang")).up("actor");
        pty.press(CTRL_Z).expect("Stopped").prompt();
        await_stopped(command, true);
        pty.enter("bg").prompt();
        await_stopped(command, false);
        pty.enter("kill %1").expect("clean shutdown");
        eventually("it is gone", || {
            processes::descendants(pty.pid()).into_iter().all(|pid| !processes::is_alive(pid))
        });
        assert_eq!(pty.foreground_group(), pty.pid());
    }
}

#[test]
fn a_background_job_that_reads_stops_until_fg() {
    for mut pty in shells() {
        for lameduck in BOTH_WAYS {
            let command = pty.enter(&format!("{lameduck} actor up read &")).up("actor");
            let job = processes::figure(command, "PPid") as i32;
            await_stopped(job, true);
            assert_eq!(pty.foreground_group(), pty.pid());
            pty.enter("jobs").expect("Stopped").prompt().enter("fg");
            await_stopped(command, false);
            pty.enter("one").expect("actor read Some(Ok(\"one\"))");
            assert_eq!(pty.last_code(), 0);
        }
    }
}

#[test]
fn a_pager_in_the_pipeline_gets_the_terminal_back() {
    let mut pty = Pty::shell(BASH);
    let pager = "sh -c 'read first; actor as:pager up read </dev/tty'";
    pty.enter(&format!("lameduck --foreground actor up hang | {pager}")).up("pager");
    pty.enter("q").expect("pager read Some(Ok(\"q\"))");
}

#[test]
fn where_no_shell_could_resume_it_ctrl_z_freezes_nothing() {
    for lameduck in BOTH_WAYS {
        let mut pty = Pty::start(&format!("{lameduck} actor catch:CONT up await:CONT"));
        pty.up("actor");
        assert_eq!(pty.press(CTRL_Z).exit_code(), Some(0));
    }
}

#[test]
fn an_orphaned_background_reader_gets_an_error_instead_of_spinning() {
    let mut pty = Pty::shell(BASH);
    let job = pty
        .enter("sh -c 'actor catch:USR1 up await:USR1 exec lameduck actor read </dev/tty &'")
        .up("actor");
    eventually("the shell has the terminal", || pty.foreground_group() == pty.pid());
    processes::kill(job, "USR1");
    pty.expect("actor read Some(Err(Some(5)))");
}

#[test]
fn a_resize_is_no_stop_request_even_when_winch_is_the_stop_signal() {
    let mut pty = Pty::shell(BASH);
    pty.enter(
        "lameduck --stop-signal WINCH actor catch:WINCH signal-parent:WINCH await:WINCH exit:7",
    );
    assert!(!pty.read_to("got SIGWINCH").contains("stop requested"));
    assert_eq!(pty.last_code(), 7);
}

#[test]
fn a_stopped_terminal_does_not_hold_up_a_stop() {
    let mut pty = Pty::start("lameduck actor listen up hang");
    pty.up("actor");
    pty.press("\x13");
    processes::kill(pty.pid(), "TERM");
    assert_eq!(pty.exit_code(), Some(0));
}

#[test]
#[ignore = "needs dash"]
fn shells_run_with_their_own_job_control() {
    for lameduck in BOTH_WAYS {
        for shell in [BASH, "dash -i"] {
            let mut pty = Pty::shell(BASH);
            pty.enter(&format!("PS1='inner''> ' {lameduck} {shell}")).expect("inner> ");
            let job = pty.enter("actor up hang").up("actor");
            pty.press(CTRL_Z).expect("Stopped").expect("inner> ").enter("fg");
            await_stopped(job, false);
            pty.press(CTRL_C).expect("inner> ").enter("exit 7");
            assert_eq!(pty.last_code(), 7);
        }
    }
}

#[test]
#[ignore = "needs Python"]
fn a_python_repl_survives_ctrl_c_and_ctrl_z() {
    for lameduck in BOTH_WAYS {
        let mut pty = Pty::shell(BASH);
        pty.enter(&format!("{lameduck} /usr/bin/python3 -q"))
            .expect(">>> ")
            .enter("6 * 7")
            .expect("42");
        pty.expect(">>> ")
            .enter("import time; print('wait' + 'ing'); time.sleep(600)")
            .expect("waiting");
        pty.press(CTRL_Z).expect("Stopped").prompt().enter("fg").expect("python3");
        let python = *processes::descendants(pty.pid()).last().unwrap();
        eventually("it sleeps in the foreground", || {
            pty.foreground_group() == python && processes::state(python) == Some('S')
        });
        pty.press(CTRL_C).expect("KeyboardInterrupt").expect(">>> ").enter("exit(7)");
        assert_eq!(pty.last_code(), 7);
    }
}

#[test]
#[ignore = "needs less"]
fn a_pager_works_as_the_command_and_after_it() {
    for lameduck in BOTH_WAYS {
        for shape in ["L less numbers", "seq 9000 | L less", "L seq 9000 | less"] {
            let mut pty = Pty::shell(BASH);
            pty.enter("seq 9000 >numbers; unset LESS").prompt();
            pty.enter(&shape.replace('L', lameduck))
                .expect("23\r")
                .press("G")
                .expect("8999")
                .expect("(END)");
            pty.press(CTRL_Z).expect("Stopped").prompt().enter("fg").expect("(END)").press("q");
            assert_eq!(pty.last_code(), 0);
        }
    }
}

#[test]
fn a_ctrl_c_passed_on_by_another_lameduck_in_the_job_is_still_typed() {
    let mut pty = Pty::shell(BASH);
    let beside = "(trap : INT; lameduck actor as:beside up hang </dev/null; echo beside $? >code)";
    pty.scratch.write("job", format!("{beside} | (read up; lameduck actor up hang </dev/tty)"));
    pty.enter("sh job").up("actor");
    pty.press(CTRL_C);
    eventually("it ends", || {
        std::fs::read(pty.scratch.path("code")).is_ok_and(|code| !code.is_empty())
    });
    assert_eq!(pty.scratch.read("code"), "beside 130\n");
}

#[test]
fn a_program_that_stops_itself_in_the_background_shows_as_stopped() {
    let mut pty = Pty::shell(BASH);
    let command = pty.enter("lameduck actor catch:TTIN up raise:STOP foreground?:0 &").up("actor");
    await_stopped(processes::figure(command, "PPid") as i32, true);
    pty.enter("jobs").expect("Stopped").prompt().enter("fg").expect("actor foreground true");
}

#[test]
fn fg_continues_the_whole_group_under_single_child() {
    let mut pty = Pty::shell(BASH);
    let worker = pty.enter("lameduck -c actor [ up hang ] hang").up("actor");
    pty.press(CTRL_Z).expect("Stopped").prompt();
    await_stopped(worker, true);
    pty.enter("fg");
    await_stopped(worker, false);
}

#[test]
fn after_fg_on_a_running_job_ctrl_c_is_still_the_commands() {
    let mut pty = Pty::shell(BASH);
    pty.enter("lameduck actor catch:INT up await:INT foreground?:0 exit:7 &").up("actor");
    pty.enter("fg");
    eventually("the job is in the foreground", || pty.foreground_group() != pty.pid());
    assert!(!pty.press(CTRL_C).read_to("actor foreground true").contains("stop requested"));
    assert_eq!(pty.last_code(), 7);
}
