//! Steps that make many processes.

use crate::{c, hang};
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

/// Every process forks whenever the process limit lets it, for a minute at most.
pub fn fork_loop(each_in_its_own_session: bool) {
    let mut limit = libc::rlimit {
        rlim_cur: 0,
        rlim_max: 0,
    };
    c!(getrlimit(libc::RLIMIT_NPROC, &mut limit));
    assert!(limit.rlim_cur <= 1000, "a fork loop needs limit-processes");
    let began = Instant::now();
    // Root is exempt from the limit, so the depth is bounded as well: 2^10 processes.
    let mut forks_left = 10;
    while began.elapsed() < Duration::from_secs(60) {
        match if forks_left > 0 { c!(fork()) } else { -1 } {
            -1 => std::thread::sleep(Duration::from_millis(10)),
            pid => {
                forks_left -= 1;
                if pid == 0 && each_in_its_own_session {
                    c!(setsid());
                }
            }
        }
    }
}
