//! What dying of the stop signal comes to.

use super::driver::*;
use super::shapes::*;
use crate::lifecycle::*;
use crate::process::Process;

const DONE: Status = Status::Exited(0);
const DIED: Status = Status::Killed(TERM);

/// The exit code, when the processes end in the order of `ends`.
fn code(plan: &Plan, processes: impl Into<Vec<Process>>, ends: &[(i32, Status)]) -> u8 {
    let mut driver = stopping(plan, processes);
    for &(pid, status) in ends {
        driver.sent_within(2000);
        driver.exit(pid, status);
    }
    driver.ending().unwrap().1
}

#[test]
fn only_a_service_dies_of_it_cleanly() {
    let alone = |plan: &Plan, root: Process| code(plan, [root], &[(10, DIED)]);
    let mut plan = lone();
    for service in [
        server(10, 1),
        named(10, 1, "puma"),
        named(10, 1, "sleep 6"),
        named(10, 1, "tail -f a"),
    ] {
        assert_eq!(alone(&plan, service), 0);
    }
    for work in [job(10, 1), named(10, 1, "sleep 5"), trap(10, 1)] {
        assert_eq!(alone(&plan, work), 143);
    }
    plan.ok_exits.push(143);
    assert_eq!(alone(&plan, job(10, 1)), 0);
    plan = lone();
    plan.ready_file = Some("ready".into());
    assert_eq!(
        (alone(&plan, job(10, 1)), alone(&plan, trap(10, 1))),
        (0, 0)
    );
    plan.batch = true;
    assert_eq!(
        (alone(&plan, server(10, 1)), alone(&plan, trap(10, 1))),
        (143, 143)
    );
}

#[test]
fn a_wrapper_takes_the_result_of_what_it_ran() {
    let plan = lone();
    let behind = |below: &[Process], statuses: &[Status]| {
        let mut ends = vec![(10, DIED)];
        ends.extend(
            below
                .iter()
                .rev()
                .map(|it| it.pid.0)
                .zip(statuses.iter().copied()),
        );
        code(&plan, [&[named(10, 1, "sh")], below].concat(), &ends)
    };
    let (sleep, idler) = (named(12, 10, "sleep 600"), named(12, 10, "sleep inf"));
    assert_eq!(behind(&[job(11, 10)], &[DONE]), 0);
    assert_eq!(behind(&[job(11, 10)], &[DIED]), 143);
    assert_eq!(behind(&[job(11, 10)], &[Status::Exited(4)]), 4);
    assert_eq!(behind(&[server(11, 10)], &[DIED]), 0);
    assert_eq!(behind(&[ignoring(&[TERM], job(11, 10))], &[DONE]), 143);
    assert_eq!(
        behind(&[background(server(11, 10)), job(12, 10)], &[DIED, DONE]),
        143
    );
    assert_eq!(
        behind(&[background(job(11, 10)), server(12, 10)], &[DIED, DIED]),
        0
    );
    assert_eq!(
        behind(&[background(server(11, 10)), sleep.clone()], &[DIED, DIED]),
        0
    );
    assert_eq!(behind(&[sleep], &[DIED]), 143);
    assert_eq!(behind(std::slice::from_ref(&idler), &[DIED]), 0);
    assert_eq!(
        behind(&[background(job(11, 10)), background(idler)], &[DIED, DIED]),
        143
    );

    let yarn = catching(TERM, named(10, 1, "yarn"));
    assert_eq!(
        code(
            &plan,
            [yarn, job(11, 10)],
            &[(10, Status::Exited(1)), (11, DONE)]
        ),
        0
    );
    assert_eq!(
        code(&plan, [job(10, 1), job(11, 10)], &[(10, DIED), (11, DONE)]),
        143
    );
}

#[test]
fn a_step_is_cut_off_even_if_it_listens_and_so_is_a_command_that_never_ran() {
    let mut plan = with_service(|step| step.once = true);
    assert_eq!(code(&plan, [job(10, 1)], &[(10, DONE)]), 143);
    plan.ready_file = Some("ready".into());
    assert_eq!(code(&plan, [job(10, 1)], &[(10, DONE)]), 0);
    assert_eq!(code(&plan, [server(10, 1)], &[(10, DIED)]), 143);
    let plan = with_service(|_| {});
    assert_eq!(
        code(&plan, [job(10, 1), job(20, 1)], &[(20, DONE), (10, DIED)]),
        0
    );
}
