//! The stop rule in `engine/stop/decide/rules.rs`, row by row. To ask a process is to send it its
//! stop signal, and the root is the main process of a service.
//!
//! `driver.rs` explains the pids and times, and `docs/stopping.md` defines the terms.

use super::driver::*;
use super::shapes::*;
use crate::config::{ShutdownTimeout, Strategy};
use crate::engine::*;
use crate::types::{Coverage, Pgid, Pipe, Process};
use std::time::Duration;

const INT: Signal = Signal::INT;

/// The time and pid of each signal in the first 20 s of a stop in which no process ends.
fn asked(processes: impl Into<Vec<Process>>) -> Vec<(u64, i32)> {
    let sent = stopping(&lone(), processes).sent_within(20_000);
    sent.into_iter().map(|(at, pid, _)| (at, pid)).collect()
}

#[test]
fn a_program_keeps_its_children_if_it_handles_or_ignores_the_signal() {
    assert_eq!(asked([job(10, 1), job(11, 10), job(12, 11)]), [(0, 10), (0, 11), (0, 12)]);
    assert_eq!(asked([server(10, 1), job(11, 10), job(12, 11)]), [(0, 10)]);
    assert_eq!(asked([ignoring(&[TERM], job(10, 1)), job(11, 10)]), [(0, 10)]);
    let mut unknown = job(10, 1);
    unknown.details.caught = None;
    assert_eq!(asked([unknown, job(11, 10)]), [(0, 10)]);
}

#[test]
fn a_traps_foreground_is_asked_only_if_it_is_endless() {
    let is_asked = |below: &[Process]| asked([&[trap(10, 1)], below].concat()).contains(&(0, 11));
    let aged = |seconds, mut process: Process| {
        process.details.age = Duration::from_secs(seconds);
        process
    };
    let by_unix = |mut process: Process| {
        process.details.listeners.push(crate::types::Address::Unix(vec![1]));
        process
    };
    let script = named(11, 10, "sh");
    for endless in [
        vec![server(11, 10)],
        vec![named(11, 10, "timeout 1m sleep 40"), named(12, 11, "sleep 40")],
        vec![by_unix(job(11, 10))],
        vec![named(11, 10, "sidekiq")],
        vec![named(11, 10, "tail -f log")],
        vec![aged(4, named(11, 10, "sleep 14"))],
        vec![named(11, 10, "nice job"), server(12, 11)],
        vec![job(11, 10), piped(server(12, 10))],
        vec![script.clone(), server(12, 11)],
        vec![script.clone(), background(by_unix(job(12, 11)))],
        vec![named(11, 10, "npm start"), named(12, 11, "sleep inf")],
    ] {
        assert!(is_asked(&endless), "{endless:?}");
    }
    for finite in [
        vec![aged(9_000, job(11, 10))],
        vec![aged(5, named(11, 10, "sleep 14"))],
        vec![job(11, 10), server(12, 11)],
        vec![job(11, 10), by_unix(job(12, 11))],
        vec![script.clone(), named(12, 11, "sleep 60")],
        vec![named(11, 10, "timeout -k 60 4 tail -f a"), named(12, 11, "tail -f a")],
        vec![script.clone(), background(server(12, 11)), job(13, 11)],
    ] {
        assert!(!is_asked(&finite), "{finite:?}");
    }
}

#[test]
fn in_doubt_a_command_is_a_traps_background() {
    let mut waiting = catching(TERM, named(10, 1, "dash"));
    waiting.details.wchan = crate::types::Wchan::Sigsuspend;
    let own_group = Process { pgid: Pgid(11), ..server(11, 10) };
    for processes in [
        vec![trap(10, 1), background(server(11, 10))],
        vec![trap(10, 1), ignoring(&[INT, Signal::QUIT], server(11, 10))],
        vec![trap(10, 1), reading("config", None, server(11, 10))],
        vec![trap(10, 1), own_group.clone()],
        vec![trap(10, 1), server(11, 10), background(job(12, 10))],
        vec![background(trap(10, 1)), background(server(11, 10))],
        vec![waiting, server(11, 10)],
    ] {
        assert_eq!(asked(processes), [(0, 10)]);
    }
    let timeout = Process { name: "timeout".into(), ..own_group };
    assert_eq!(asked([trap(10, 1), timeout]), [(0, 10), (0, 11)]);
}

#[test]
fn a_server_that_hides_its_input_is_the_foreground_if_the_trap_does_not_stir() {
    let mut unreadable = server(11, 10);
    unreadable.details.stdin = None;
    for hidden in [background(known(11, 10, "uwsgi")), unreadable] {
        assert_eq!(asked([trap(10, 1), hidden.clone()]), [(0, 10), (1000, 11)]);
        let config = lone();
        let mut driver = stopping(&config, [trap(10, 1), hidden]);
        driver.settle();
        driver.processes.push(job(12, 10));
        assert_eq!(driver.sent_within(20_000), []);
    }
}

#[test]
fn a_foreground_that_begins_to_listen_is_asked_but_never_what_the_trap_starts() {
    let config = lone();
    let mut driver = stopping(&config, [trap(10, 1), job(11, 10)]);
    driver.settle();
    driver.processes[1] = server(11, 10);
    assert_sent(driver.sent_within(300), &[(soon_after(0), 11, TERM)]);
    driver.processes[1] = server(12, 10);
    driver.processes.push(job(13, 1));
    assert_eq!(driver.sent_within(1000), []);
    driver.processes.push(named(14, 1, "sleep 30"));
    let sent = driver.exit(10, DONE).sent_within(22_000);
    assert_sent(
        sent,
        &[
            (soon_after(1300), 14, TERM),
            (soon_after(23_000), 12, TERM),
            (soon_after(23_000), 13, TERM),
        ],
    );
}

#[test]
fn a_shell_that_is_between_commands_is_given_a_moment() {
    let busy = |process: Process| Process { state: 'R', ..process };
    assert_eq!(asked([busy(trap(10, 1))]), [(100, 10)]);
    assert_eq!(asked([trap(10, 1), busy(trap(11, 10))]), [(100, 10)]);
    assert_eq!(asked([trap(10, 1), busy(job(11, 10))]), [(0, 10)]);
}

#[test]
fn with_no_trap_the_foreground_goes_first_then_the_background_then_daemons() {
    let config = lone();
    let processes = [
        named(10, 1, "sh"),
        server(9, 1),
        background(server(11, 10)),
        job(12, 10),
        piped(job(13, 10)),
    ];
    let mut driver = stopping(&config, processes);
    assert_eq!(driver.sent(), [(10, TERM)]);
    assert_eq!(driver.exit(10, DIED).sent(), [(12, TERM)]);
    driver.processes[3] = reading("pipe", Some(Pipe::Closed), job(13, 1));
    assert_eq!(driver.exit(12, DIED).sent_within(1000), [(1000, 13, TERM)]);
    assert_eq!(driver.exit(13, DIED).sent(), [(11, TERM)]);
    assert_eq!(driver.exit(11, DONE).sent(), [(9, TERM)]);
}

#[test]
fn for_int_a_shell_is_judged_by_term_and_only_a_graceful_command_is_asked() {
    let config = lone();
    for (shell, command, expected) in [
        (named(10, 1, "sh"), catching(TERM, job(12, 10)), &[(10, INT), (12, INT)][..]),
        (named(10, 1, "sh"), job(12, 10), &[(10, INT)]),
        (trap(10, 1), catching(TERM, job(12, 10)), &[(10, INT)]),
    ] {
        let processes = [catching(INT, shell), background(job(11, 10)), command];
        assert_eq!(running(&config, processes).signal(INT).sent(), expected);
    }
}

#[test]
fn su_is_passed_over_and_a_cron_job_finishes() {
    let su = catching(TERM, named(10, 1, "su"));
    assert_eq!(asked([su.clone(), job(11, 10)]), [(0, 11)]);
    assert_eq!(asked([su]), []);
    let config = lone();
    let mut driver = stopping(&config, [named(10, 1, "cron"), named(11, 10, "CRON"), job(12, 11)]);
    assert_eq!(driver.sent(), [(10, TERM)]);
    assert_eq!(driver.exit(10, DIED).exit(11, DONE).sent_within(23_000), [(23_000, 12, TERM)]);
}

#[test]
fn a_handlers_orphans_have_a_moment_to_show_that_they_were_told() {
    let config = lone();
    let orphans =
        [server(11, 10), server(12, 10), server(13, 10), trap(14, 10), named(15, 10, "sleep 1")];
    let mut driver = stopping(&config, [&[server(10, 1)], &orphans[..]].concat());
    driver.settle();
    driver.processes.push(server(16, 10));
    for process in &mut driver.processes {
        // A context switch shows that the process has woken.
        process.details.switches += 1;
    }
    assert_eq!(driver.exit(10, DONE).sent(), [(15, TERM)]);
    driver.processes.pop();
    driver.processes[0] = catching(TERM, job(11, 1));
    driver.processes[1] = listening(job(12, 1));
    driver.processes[3] = job(14, 1);
    let sent = driver.sent_within(23_000);
    assert_eq!(sent, [(100, 14, TERM), (250, 13, TERM), (23_000, 11, TERM), (23_000, 12, TERM)]);
}

#[test]
fn an_orphan_is_the_roots_business_while_that_lives() {
    let config = lone();
    let mut driver = stopping(&config, [server(10, 1), job(11, 10), job(12, 11)]);
    driver.settle();
    assert_eq!(driver.exit(11, DIED).sent_within(20_000), []);

    let mut driver = stopping(&config, [trap(10, 1), named(11, 10, "sh"), server(12, 11)]);
    assert_eq!(driver.sent(), [(10, TERM), (11, TERM)]);
    driver.processes.remove(1);
    driver.processes[1].parent = Pid::INIT;
    driver.processes[1].is_our_child = true;
    assert_sent(driver.sent_within(1000), &[(soon_after(0), 12, TERM)]);
}

#[test]
fn a_known_program_gets_its_own_signal_unless_one_was_chosen() {
    let nginx = catching(Signal::QUIT, catching(TERM, named(10, 1, "nginx")));
    let mut config = lone();
    let sent = stopping(&config, [nginx.clone()]).sent_within(23_000);
    assert_eq!(sent, [(0, 10, Signal::QUIT), (23_000, 10, TERM)]);
    assert_eq!(stopping(&config, [named(10, 1, "nginx")]).sent_within(23_000), [(0, 10, TERM)]);
    assert_eq!(running(&config, [named(10, 1, "gunicorn")]).signal(INT).sent(), [(10, TERM)]);
    config.options.strategy = Strategy::SingleChild;
    assert_eq!(stopping(&config, [nginx.clone()]).sent(), [(10, TERM)]);
    config = lone();
    config.services[0].stop_signal = Some(TERM);
    assert_eq!(stopping(&config, [nginx]).sent(), [(10, TERM)]);
}

#[test]
fn postgresql_gets_int_once_its_clients_have_been_idle_for_four_seconds() {
    let config = lone();
    let backend = |title: &str| named(11, 10, &format!("postgres: a b [local] {title}"));
    let mut driver =
        stopping(&config, [catching(TERM, named(10, 1, "postgres")), backend("SELECT")]);
    assert_eq!(driver.sent_within(3000), [(0, 10, TERM)]);
    driver.processes[1] = backend("idle");
    assert_eq!(driver.sent_within(500), []);
    driver.processes[1].details.switches += 1;
    assert_sent(driver.sent_within(10_000), &[(soon_after(7500), 10, INT)]);
}

#[test]
fn a_signal_that_would_cut_a_request_is_held_until_that_ends_or_time_is_up() {
    let mut config = lone();
    let held = |config: &Config, root: Process, ends_at: u64| {
        let mut driver = stopping(config, [root]);
        driver.connections = Some(vec![busy(), idle()]);
        let mut sent = driver.sent_within(ends_at);
        driver.connections = Some(vec![idle()]);
        sent.extend(driver.sent_within(30));
        let (at, _, _) = sent[0];
        at
    };
    assert!((30..60).contains(&held(&config, listening(job(10, 1)), 30)));
    assert_eq!(held(&config, listening(job(10, 1)), 20_000), 12_500);
    let envoy = listening(catching(TERM, named(10, 1, "envoy")));
    assert!((30..60).contains(&held(&config, envoy, 30)));
    assert!((30..60).contains(&held(&config, server(10, 1), 30)));
    assert_eq!(held(&config, server(10, 1), 9000), 3000);
    assert_eq!(held(&config, listening(known(10, 1, "nginx")), 30), 0);
    assert_eq!(held(&config, job(10, 1), 30), 0);
    config.services[0].shutdown_timeout = ShutdownTimeout::After(Duration::from_secs(4));
    assert_eq!(held(&config, listening(job(10, 1)), 3000), 2000);
    let mut driver = stopping(&config, [listening(job(10, 1))]);
    driver.connections = None;
    assert_eq!(driver.sent_within(3000), [(2000, 10, TERM)]);
}

#[test]
fn without_proc_the_root_is_asked_alone_and_its_group_after_it() {
    let config = lone();
    let mut driver = stopping(&config, [job(10, 1)]);
    driver.coverage = Coverage::NoProc;
    assert_eq!(driver.sent_within(1000), [(0, 10, TERM)]);
    assert_eq!(driver.exit(10, DONE).sent_within(23_000), [(1250, -10, TERM)]);

    let mut driver = stopping(&config, []);
    driver.coverage = Coverage::NoProc;
    assert_eq!(driver.sent_within(23_000), [(0, 10, TERM), (23_000, -10, TERM)]);
}

#[test]
fn a_process_that_one_scan_misses_is_not_taken_for_the_traps() {
    let config = lone();
    let mut driver = stopping(&config, [trap(10, 1), background(job(11, 10))]);
    driver.settle();
    let mut missed = driver.processes.pop().unwrap();
    driver.sent_within(100);
    missed.parent = Pid(1);
    missed.is_our_child = true;
    driver.processes.push(missed);
    let sent = driver.exit(10, DONE).sent_within(1000);
    assert_sent(sent, &[(soon_after(100), 11, TERM)]);
}

#[test]
fn each_reason_is_given_once_and_the_first_signal_is_announced() {
    let config = lone();
    let mut driver = stopping(&config, [trap(10, 1), background(job(11, 10)), server(12, 10)]);
    let logged = driver.within(1000, |action| match action {
        Action::Log(LogEvent::Signalling(ServiceId(0), TERM, _)) => Some(None),
        Action::Log(LogEvent::Decided(whom, decision, _)) => {
            Some(Some((whom.pid.0, decision.rule)))
        }
        _ => None,
    });
    assert_eq!(
        logged,
        [
            (0, Some((10, "main"))),
            (0, None),
            (0, Some((11, "trap-handles-it"))),
            (0, Some((12, "blocks-the-trap")))
        ]
    );
}

#[test]
fn a_tail_piped_into_head_or_grep_q_ends_by_itself() {
    for reader in ["head -n1", "grep -q up"] {
        let processes = [trap(10, 1), named(11, 10, "tail -f log"), piped(named(12, 10, reader))];
        assert_eq!(asked(processes), [(0, 10)]);
    }
}

#[test]
fn a_script_that_only_waits_for_idlers_is_endless() {
    let script = |line| asked([trap(10, 1), named(11, 10, "sh"), background(named(12, 11, line))]);
    assert_eq!(script("sleep inf"), [(0, 10), (0, 11)]);
    assert_eq!(script("job"), [(0, 10)]);
}

#[test]
fn a_program_that_blocks_the_signal_handles_it_but_a_shell_does_not() {
    let blocking = |mut process: Process| {
        process.details.blocked = process.details.blocked.with(TERM);
        process
    };
    assert_eq!(asked([blocking(job(10, 1)), job(11, 10)]), [(0, 10)]);
    assert_eq!(asked([blocking(named(10, 1, "sh")), server(11, 10)]), [(0, 10)]);
}

#[test]
fn a_server_that_replaces_an_asked_shell_is_asked_at_once_and_a_job_at_the_last_call() {
    let config = lone();
    let after_exec = |successor: Process| {
        let mut driver = stopping(&config, [trap(10, 1)]);
        driver.wait(0).processes[0] = successor;
        driver.sent_within(24_000)
    };
    assert_sent(after_exec(server(10, 1)), &[(soon_after(0), 10, TERM)]);
    assert_eq!(after_exec(job(10, 1)), [(23_000, 10, TERM)]);
    assert_eq!(after_exec(trap(10, 1)), []);
    assert_eq!(after_exec(named(10, 1, "")), []);
}

#[test]
fn one_that_ignores_the_signal_is_asked_once_it_stops_doing_so_but_the_root_only_once() {
    let config = lone();
    let deaf = |process| ignoring(&[TERM], process);
    let mut driver = stopping(&config, [job(10, 1), deaf(job(11, 10))]);
    assert_eq!(driver.sent_within(500), [(0, 10, TERM)]);
    driver.processes[1] = job(11, 10);
    assert_sent(driver.sent_within(1000), &[(soon_after(500), 11, TERM)]);
    assert_eq!(stopping(&config, [deaf(job(10, 1))]).sent_within(24_000), [(0, 10, TERM)]);
}

#[test]
fn a_chosen_signal_goes_only_to_the_root_and_to_those_whom_it_suits() {
    let quit = Signal::QUIT;
    let winch = Signal::WINCH;
    let tstp = Signal::TSTP;
    let hup = Signal::HUP;
    let unknown = |mut process: Process| {
        process.details.caught = None;
        process
    };
    let signal_of = |chosen, process: Process| {
        let mut config = lone();
        config.services[0].stop_signal = Some(chosen);
        let mut driver = stopping(&config, [process.clone()]);
        if process.pid != COMMAND {
            driver.processes.push(job(10, 1));
            driver.exit(10, DONE);
        }
        let (_, signal) = driver.sent()[0];
        signal
    };
    let shell = || named(10, 1, "bash");
    for (chosen, process, expected) in [
        (quit, job(10, 1), quit),
        (quit, unknown(job(10, 1)), quit),
        (quit, shell(), quit),
        (quit, ignoring(&[quit], shell()), TERM),
        (quit, unknown(shell()), TERM),
        (hup, job(11, 1), hup),
        (hup, ignoring(&[hup], job(11, 1)), TERM),
        (quit, catching(quit, job(11, 1)), quit),
        (quit, job(11, 1), TERM),
        (tstp, job(11, 1), TERM),
        (winch, job(11, 1), TERM),
        (hup, unknown(job(11, 1)), hup),
        (quit, unknown(job(11, 1)), TERM),
        (winch, unknown(job(11, 1)), TERM),
        (INT, unknown(job(11, 1)), TERM),
        (quit, unknown(named(11, 1, "nginx")), quit),
    ] {
        assert_eq!(signal_of(chosen, process.clone()), expected, "{chosen} {process:?}");
    }
    let config = lone();
    let sent = running(&config, [unknown(job(10, 1))]).signal(INT).sent_within(24_000);
    assert_eq!(sent, [(0, 10, INT), (23_000, 10, TERM)]);
    assert_eq!(stopping(&config, [unknown(job(10, 1))]).sent_within(24_000), [(0, 10, TERM)]);
    assert_eq!(stopping(&config, [named(10, 1, "puma")]).sent_within(24_000), [(0, 10, TERM)]);
}

#[test]
fn what_a_command_leaves_when_it_ends_unasked_gets_term() {
    let mut config = lone();
    config.services[0].stop_signal = Some(Signal::HUP);
    assert_eq!(running(&config, [job(10, 1), job(11, 10)]).exit(10, DONE).sent(), [(11, TERM)]);
}

#[test]
fn the_whole_group_is_asked_once_and_a_single_child_alone() {
    let mut config = lone().with(|options| options.strategy = Strategy::WholeGroup);
    let mut driver = stopping(&config, [server(10, 1), job(11, 10), process(12, 10, 12)]);
    assert_eq!(driver.sent_within(24_000), [(0, -10, TERM), (23_000, 12, TERM)]);

    config.options.strategy = Strategy::SingleChild;
    let busy_shell = Process { state: 'R', ..trap(10, 1) };
    let mut driver = stopping(&config, [busy_shell, background(job(11, 10)), server(12, 10)]);
    assert_eq!(driver.sent_within(1000), [(0, 10, TERM)]);
    assert_eq!(driver.exit(10, DONE).sent(), [(11, TERM), (12, TERM)]);
}

#[test]
fn a_reader_has_a_second_unless_it_serves_or_its_pipe_was_spent_before_the_stop() {
    let spent = |process| reading("pipe", Some(Pipe::Closed), process);
    assert_eq!(
        asked([job(10, 1), spent(job(11, 10)), piped(job(12, 10)), piped(server(13, 10))]),
        [(0, 10), (0, 11), (0, 13)]
    );
    assert_eq!(asked([piped(job(10, 1))]), [(0, 10)]);
    let config = lone();
    let mut driver = running(&config, [job(10, 1), spent(job(11, 10))]);
    assert_eq!(driver.exit(10, DONE).sent_within(2000), [(1000, 11, TERM)]);
}

#[test]
fn what_appears_after_a_handler_was_signalled_may_have_been_told_too() {
    let config = lone();
    for parent in [1, 10, 11] {
        let mut driver = stopping(&config, [server(10, 1), job(11, 10)]);
        driver.wait(0).processes.push(job(12, parent));
        driver.wait(100).exit(11, DONE).exit(10, DONE);
        assert_sent(driver.sent_within(1000), &[(soon_after(100 + 250), 12, TERM)]);
    }
}

#[test]
fn a_trap_stirs_when_it_reaps_or_its_server_stops_listening() {
    let config = lone();
    let changes: [fn(&mut [Process]); 2] =
        [|all| all[0].reaped_faults += 1, |all| all[1].details.listeners.clear()];
    for change in changes {
        let mut driver =
            stopping(&config, [trap(10, 1), listening(background(known(11, 10, "uwsgi")))]);
        change(&mut driver.wait(0).processes);
        assert_eq!(driver.sent_within(20_000), []);
    }
}

#[test]
fn flock_is_passed_over_only_while_it_runs_something() {
    assert_eq!(asked([named(10, 1, "flock"), job(11, 10)]), [(0, 11)]);
    assert_eq!(asked([named(10, 1, "flock")]), [(0, 10)]);
}

#[test]
fn a_shell_that_ignores_the_signal_has_its_server_signalled_but_not_its_job() {
    let below =
        |children: &[Process]| asked([&[ignoring(&[TERM], named(10, 1, "sh"))], children].concat());
    assert_eq!(below(&[background(server(11, 10)), piped(job(12, 10))]), [(0, 10), (0, 11)]);
    assert_eq!(below(&[background(server(11, 10)), job(12, 10)]), [(0, 10)]);
}

#[test]
fn under_bash_a_server_is_signalled_only_once_the_trap_has_shown_no_sign_of_running() {
    let after = |change: fn(&mut Vec<Process>)| {
        let mut driver = stopping(&lone(), [catching(TERM, named(10, 1, "bash")), server(11, 10)]);
        assert_eq!(driver.sent(), [(10, TERM)]);
        driver.processes[0].details.switches += 1;
        change(&mut driver.processes);
        driver.sent_within(20_000)
    };
    assert_sent(after(|_| {}), &[(0..=10, 11, TERM)]);
    assert_sent(after(|all| all[1].details.switches += 1), &[(soon_after(1000), 11, TERM)]);
    assert_eq!(after(|all| all.push(job(12, 10))), []);
    assert_eq!(after(|all| all[0].reaped_faults += 1), []);
    assert_eq!(after(|all| all[1].details.listeners.clear()), []);
}

#[test]
fn a_handler_that_is_gone_after_its_first_signal_still_keeps_its_children() {
    let mut driver = stopping(&lone(), [server(10, 1), job(11, 10)]);
    driver.wait(0).processes[0] = job(10, 1);
    assert_eq!(driver.sent_within(20_000), []);
}

#[test]
fn a_child_waits_for_a_parent_that_may_be_in_sigwait() {
    let mut init = job(10, 1);
    init.details.wchan = crate::types::Wchan::Unknown;
    let mut driver = stopping(&lone(), [init, job(11, 10)]);
    assert_eq!(driver.sent_within(1000), [(0, 10, TERM)]);
    assert_eq!(driver.exit(10, DIED).sent(), [(11, TERM)]);
}

#[test]
fn a_received_signal_stands_where_the_user_may_have_meant_it() {
    let first =
        |line: &str, signal: Signal| running(&lone(), [known(10, 1, line)]).signal(signal).sent();
    assert_eq!([first("postgres", INT), first("npm start", INT)], [[(10, INT)]; 2]);

    let mut driver = stopping(&lone(), [listening(known(10, 1, "uwsgi"))]);
    driver.connections = Some(vec![busy()]);
    assert_eq!(driver.sent_within(14_000), [(12_500, 10, TERM)]);
    driver.connections = Some(Vec::new());
    assert_sent(driver.sent_within(1000), &[(soon_after(14_000), 10, INT)]);
}

#[test]
fn each_known_server_is_held_or_found_behind_a_trap_as_its_row_says() {
    let config = lone();
    for (line, is_held, hides_input) in [
        ("php-fpm", true, true),
        ("uwsgi", true, true),
        ("varnishd", true, true),
        ("mariadbd", true, true),
        ("envoy", true, false),
        ("java org.apache.catalina.startup.Bootstrap start", true, false),
        ("lighttpd", false, true),
        ("cron", false, true),
        ("postgres", false, false),
        ("nginx", false, false),
    ] {
        let program = |pid, parent| known(pid, parent, line);
        let mut driver = stopping(&config, [listening(program(10, 1))]);
        driver.connections = Some(vec![busy()]);
        assert_eq!(driver.sent().is_empty(), is_held, "{line}");
        assert_eq!(asked([trap(10, 1), program(11, 10)]), [(0, 10), (0, 11)], "{line}");
        let hidden = asked([trap(10, 1), background(program(11, 10))]);
        assert_eq!(hidden.contains(&(1000, 11)), hides_input, "{line}");
    }
}
