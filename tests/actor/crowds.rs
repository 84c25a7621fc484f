//! Steps that make many processes.

use crate::hang;
use std::time::{Duration, Instant};

/// Leaves `count` orphans, each of which exits at once.
pub fn orphans(count: i32) {
    for _ in 0..count {
        let child = c!(fork());
        assert!(child >= 0);
        if child == 0 {
            c!(_exit((libc::fork() < 0).into()));
        }
        let mut status = 0;
        assert_eq!((c!(waitpid(child, &mut status, 0)), status), (child, 0));
    }
}

pub fn sleepers(count: i32) {
    for _ in 0..count {
        match c!(fork()) {
            0 => hang(),
            pid => assert!(pid > 0),
        }
    }
}

/// Processes fork whenever the process limit lets them, and the young die to make room, so the
/// set never stands still. It lasts a minute at most.
pub fn fork_loop(each_in_its_own_session: bool) {
    let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    c!(getrlimit(libc::RLIMIT_NPROC, &mut limit));
    assert!(limit.rlim_cur <= 1000, "a fork loop needs limit-processes");
    let uids = std::fs::read_to_string("/proc/self/uid_map").unwrap();
    assert_ne!(uids.split_whitespace().nth(1), Some("0"), "root is exempt from the limit");
    // The kernel reaps the dead, which frees their places at once.
    c!(signal(libc::SIGCHLD, libc::SIG_IGN));
    let (began, mut born) = (Instant::now(), None::<Instant>);
    while began.elapsed() < Duration::from_secs(60)
        && born.is_none_or(|born| born.elapsed().as_millis() < 200)
    {
        match c!(fork()) {
            -1 => std::thread::sleep(Duration::from_millis(10)),
            0 => {
                born = Some(Instant::now());
                if each_in_its_own_session {
                    c!(setsid());
                }
            }
            _ => {}
        }
    }
}
