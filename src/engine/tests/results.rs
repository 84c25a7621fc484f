//! The outcome and the exit code of a run in which processes die of the stop signal.
//!
//! `driver.rs` explains the pids and times, and `docs/stopping.md` defines the terms.

use super::driver::*;
use super::shapes::*;
use crate::engine::*;
use crate::types::{Details, Pipe, Process, Sid, Socket};

/// The exit code, when the processes end in the order of `ends`.
fn code(config: &Config, processes: impl Into<Vec<Process>>, ends: &[(i32, ExitStatus)]) -> u8 {
    let mut driver = stopping(config, processes);
    for &(pid, status) in ends {
        driver.sent_within(2000);
        driver.exit(pid, status);
    }
    driver.exit_code()
}

#[test]
fn only_a_service_dies_of_the_signal_cleanly() {
    let alone = |config: &Config, root: Process| code(config, [root], &[(10, DIED)]);
    let mut config = lone();
    for service in
        [server(10, 1), named(10, 1, "puma"), named(10, 1, "sleep 6"), named(10, 1, "tail -f a")]
    {
        assert_eq!(alone(&config, service), 0);
    }
    for work in [job(10, 1), named(10, 1, "sleep 5"), trap(10, 1)] {
        assert_eq!(alone(&config, work), 143);
    }
    config.services[0].ok_exits.push(143);
    assert_eq!(alone(&config, job(10, 1)), 0);
    config = lone();
    config.services.last_mut().unwrap().is_server = true;
    assert_eq!((alone(&config, job(10, 1)), alone(&config, trap(10, 1))), (0, 0));
    config.options.batch = true;
    config.services[0].is_server = false;
    assert_eq!((alone(&config, server(10, 1)), alone(&config, trap(10, 1))), (143, 143));
}

#[test]
fn a_wrapper_takes_the_result_of_what_it_ran() {
    let config = lone();
    let behind = |below: &[Process], statuses: &[ExitStatus]| {
        let mut ends = vec![(10, DIED)];
        for (process, &status) in below.iter().rev().zip(statuses) {
            ends.push((process.pid.0, status));
        }
        code(&config, [&[named(10, 1, "sh -c job")], below].concat(), &ends)
    };
    let sleep = named(12, 10, "sleep 600");
    let idler = named(12, 10, "sleep inf");
    assert_eq!(behind(&[job(11, 10)], &[DONE]), 0);
    assert_eq!(behind(&[job(11, 10)], &[DIED]), 143);
    assert_eq!(behind(&[job(11, 10)], &[ExitStatus::Exited(4)]), 4);
    assert_eq!(behind(&[server(11, 10)], &[DIED]), 0);
    assert_eq!(behind(&[ignoring(&[TERM], job(11, 10))], &[DONE]), 0);
    assert_eq!(behind(&[background(server(11, 10)), job(12, 10)], &[DIED, DONE]), 143);
    assert_eq!(behind(&[background(job(11, 10)), server(12, 10)], &[DIED, DIED]), 143);
    assert_eq!(behind(&[background(job(11, 10)), server(12, 10)], &[DIED, DONE]), 0);
    assert_eq!(behind(&[background(server(11, 10)), sleep.clone()], &[DIED, DIED]), 143);
    assert_eq!(behind(&[sleep], &[DIED]), 143);
    assert_eq!(behind(std::slice::from_ref(&idler), &[DIED]), 0);
    assert_eq!(behind(&[background(job(11, 10)), background(idler)], &[DIED, DIED]), 143);

    let yarn = catching(TERM, named(10, 1, "yarn"));
    assert_eq!(code(&config, [yarn, job(11, 10)], &[(10, ExitStatus::Exited(1)), (11, DONE)]), 0);
    assert_eq!(code(&config, [job(10, 1), job(11, 10)], &[(10, DIED), (11, DONE)]), 143);
}

#[test]
fn a_step_is_cut_off_even_if_it_listens_and_so_is_a_command_that_never_ran() {
    let mut config = with_service(make_step);
    assert_eq!(code(&config, [job(10, 1)], &[(10, DONE)]), 143);
    config.services.last_mut().unwrap().is_server = true;
    assert_eq!(code(&config, [job(10, 1)], &[(10, DONE)]), 0);
    assert_eq!(code(&config, [server(10, 1)], &[(10, DIED)]), 143);
    let config = with_service(|_| {});
    assert_eq!(code(&config, [job(10, 1), job(20, 1)], &[(20, DONE), (10, DIED)]), 0);
}

#[test]
fn a_program_that_runs_a_server_is_one_only_if_it_does_nothing_else() {
    let config = lone();
    let above = |line: &str| {
        let processes = [named(10, 1, line), listening(named(11, 10, "httpz -p 80"))];
        code(&config, processes, &[(10, DIED), (11, DIED)])
    };
    assert_eq!([above("nice httpz -p 80"), above("job")], [0, 143]);
    assert_eq!(code(&config, [piped(job(10, 1))], &[(10, DIED)]), 143);
}

#[test]
fn a_script_that_may_have_more_lines_is_cut_off_even_if_its_command_exits_0() {
    let after =
        |shell: &str| code(&lone(), [named(10, 1, shell), job(11, 10)], &[(10, DIED), (11, DONE)]);
    assert_eq!(["sh -c cd&&job", "sh -c job&&load", "sh steps"].map(after), [0, 143, 143]);
}

#[test]
fn a_listening_process_that_computes_or_awaits_a_reply_is_a_job_unless_it_has_a_request() {
    let after = |change: fn(&mut Details), connections: Vec<Socket>| {
        let mut driver = stopping(&lone(), [listening(job(10, 1))]);
        change(&mut driver.processes[0].details);
        driver.connections = Some(connections);
        let sent_at = driver.first_signal_at(1000);
        (sent_at, driver.exit(10, DIED).exit_code())
    };
    assert_eq!(after(|_| {}, vec![]), (0, 0));
    assert_eq!(after(|details| details.cpu_time = ms(90), vec![]), (20, 0));
    assert_eq!(after(|details| details.is_runnable = true, vec![]), (120, 143));
    assert_eq!(after(|details| details.awaits_reply = true, vec![]), (0, 143));
    assert_eq!(after(|details| details.is_runnable = true, vec![idle()]), (0, 0));
    let is_scraped = |details: &mut Details| {
        details.is_runnable = true;
        details.age = ms(9000);
        details.cpu_time = ms(8000);
    };
    assert_eq!(after(is_scraped, vec![connection(509, 500)]), (120, 143));
}

#[test]
fn an_exit_with_0_is_incomplete_if_a_job_beside_it_died_or_failed() {
    let after = |worker: Process, status| {
        let mut driver = stopping(&lone(), [server(10, 1), background(worker)]);
        driver.wait(0).exit(10, DONE).wait(1000).exit(11, status);
        let ending = driver.result_within(0);
        assert_eq!(ending.lost.is_empty(), ending.outcome == Outcome::Clean);
        (ending.outcome, ending.code)
    };
    assert_eq!(after(job(11, 10), DIED), (Outcome::Incomplete, 0));
    assert_eq!(after(server(11, 10), ExitStatus::Exited(1)), (Outcome::Incomplete, 0));
    assert_eq!(after(job(11, 10), DONE), (Outcome::Clean, 0));
    assert_eq!(after(server(11, 10), DIED), (Outcome::Clean, 0));
}

#[test]
fn a_wrapper_takes_no_code_from_a_pipelines_reader_or_a_daemon() {
    let config = lone();
    let pipeline = [named(10, 1, "sh -c job|tee"), job(11, 10), piped(job(12, 10))];
    let mut driver = stopping(&config, pipeline);
    driver.wait(0).exit(10, DIED).wait(0).exit(11, DONE);
    driver.processes[0] = reading("pipe", Some(Pipe::Closed), job(12, 1));
    assert_eq!(driver.wait(2000).exit(12, DIED).exit_code(), 0);

    // Session 0 is the one that lameduck is in. In session 9, pid 9 has detached as a daemon.
    for (session, expected) in [(0, 4), (9, 143)] {
        let daemon = Process { sid: Sid(session), ..job(9, 1) };
        let ends = [(10, DIED), (11, DONE), (9, ExitStatus::Exited(4))];
        assert_eq!(
            code(&config, [named(10, 1, "sh -c job"), daemon, job(11, 10)], &ends),
            expected
        );
    }
}

#[test]
fn the_foreground_is_followed_through_su_and_npm() {
    let config = lone();
    let su = |pid, parent| catching(TERM, named(pid, parent, "su"));
    let passed_on = ExitStatus::Exited(143);
    assert_eq!(
        code(
            &config,
            [named(10, 1, "sh"), su(11, 10), job(12, 11)],
            &[(10, DIED), (12, DONE), (11, ExitStatus::Exited(4))]
        ),
        4
    );
    let npm = [named(10, 1, "npm"), job(11, 10)];
    assert_eq!(code(&config, npm, &[(10, DIED), (11, DONE)]), 0);
    for (status, expected) in [(DONE, 0), (DIED, 143)] {
        let processes =
            [named(10, 1, "sh -c npm"), background(job(11, 10)), named(12, 10, "npm"), job(13, 12)];

        assert_eq!(
            code(&config, processes, &[(10, DIED), (12, passed_on), (13, status), (11, DONE)]),
            expected
        );
    }
}

#[test]
fn a_failure_behind_the_command_counts_only_if_the_signal_ended_that_as_a_wrapper() {
    let config = lone();
    let failed = ExitStatus::Exited(4);
    let behind =
        |root: Process, status| code(&config, [root, job(11, 10)], &[(10, status), (11, failed)]);
    assert_eq!(behind(named(10, 1, "sh"), ExitStatus::Exited(143)), 4);
    assert_eq!(behind(listening(job(10, 1)), DIED), 4);
    assert_eq!(behind(server(10, 1), ExitStatus::Exited(143)), 143);
    assert_eq!(behind(named(10, 1, "sh"), DONE), 0);
    assert_eq!(behind(server(10, 1), ExitStatus::Exited(1)), 1);
}

#[test]
fn a_trap_that_exits_143_is_clean_if_it_ran_a_server_or_an_idler() {
    let config = lone();
    let after = |child: Process| {
        let mut driver = stopping(&config, [trap(10, 1), background(child)]);
        driver.wait(0).processes.pop();
        driver.exit(10, ExitStatus::Exited(143)).exit_code()
    };
    assert_eq!([server(11, 10), named(11, 10, "sleep inf"), job(11, 10)].map(after), [0, 0, 143]);
}

#[test]
fn the_log_says_what_was_cut_off_and_what_failed_behind_a_wrapper() {
    let notes = |config: &Config, status| {
        let mut driver = stopping(config, [named(10, 1, "sh -c job"), job(11, 10)]);
        assert_eq!(driver.wait(0).exit(10, DIED).notes()[0], LogEvent::WrapperEnded(ServiceId(0)));
        driver.exit(11, status).notes()
    };
    let mut config = lone();
    let failed = ExitStatus::Exited(4);
    assert_eq!(notes(&config, DIED), [LogEvent::Interrupted(ServiceId(0), 143, Doubt::Job)]);
    assert_eq!(notes(&config, failed), [LogEvent::WrappedFailed(Pid(11), failed)]);
    assert_eq!(notes(&config, DONE), []);
    config.services[0].ok_exits.push(143);
    assert_eq!(notes(&config, DIED), []);
}

#[test]
fn a_services_failure_outranks_a_cut_off_job_unless_that_is_a_batch() {
    let mut config = with_service(|_| {});
    let ending = |config: &Config| {
        let mut driver = Driver::new(config);
        driver.signal(TERM).wait(0).exit(20, DIED).wait(0).exit(10, ExitStatus::Exited(4));
        let ending = driver.result_within(0);
        (ending.code, ending.service)
    };
    assert_eq!(ending(&config), (4, Some(ServiceId(0))));
    config.options.batch = true;
    assert_eq!(ending(&config), (143, Some(ServiceId(1))));
}

#[test]
fn a_typed_ctrl_c_interrupts_the_run_if_it_ends_work() {
    let by_int = ExitStatus::Killed(Signal::INT);
    let ending = |config: &Config, processes: &[Process], ends: &[(i32, ExitStatus)]| {
        let mut driver = running(config, processes);
        driver.ctrl_c();
        for &(pid, status) in ends {
            driver.wait(0).exit(pid, status);
        }
        let ending = driver.result_within(0);
        (ending.interrupted, ending.code)
    };
    let mut config = lone();
    let alone = [server(10, 1)];
    assert_eq!(ending(&config, &alone, &[(10, by_int)]), (true, 130));
    assert_eq!(ending(&config, &alone, &[(10, DONE)]), (false, 0));
    assert_eq!(ending(&config, &alone, &[(10, ExitStatus::Exited(3))]), (false, 3));
    assert_eq!(
        ending(&config, &[server(10, 1), job(11, 10)], &[(10, DONE), (11, by_int)]),
        (false, 0)
    );
    config.services[0].stop_signal = Some(TERM);
    assert_eq!(ending(&config, &alone, &[(10, DIED)]), (true, 130));
    config.services[0].ok_exits.push(143);
    assert_eq!(ending(&config, &alone, &[(10, DIED)]), (false, 0));

    let config = with_service(|_| {});
    let both = [server(10, 1), process(20, 1, 20)];
    assert_eq!(ending(&config, &both, &[(20, DONE), (10, DIED)]), (false, 0));
    let config = with_service(make_step);
    assert_eq!(ending(&config, &alone, &[(10, DONE)]), (true, 130));
}

#[test]
fn dying_of_a_known_programs_own_signal_is_obeying() {
    let nginx = catching(Signal::QUIT, named(10, 1, "nginx"));
    assert_eq!(code(&lone(), [nginx], &[(10, ExitStatus::Exited(131))]), 0);
}

#[test]
fn an_accepted_code_belongs_to_the_command_alone() {
    let mut config = with_service(make_step);
    config.services[1].ok_exits.push(143);
    assert_eq!(code(&config, [job(10, 1)], &[(10, DIED)]), 143);
    assert_eq!(code(&config, [job(10, 1)], &[(10, DONE)]), 0);
}
