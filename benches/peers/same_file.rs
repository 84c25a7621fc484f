//! One supervisord.conf under supervisord, and under lameduck by that name.

use crate::figures::{heading, millis, take_turns_at_several};
use crate::programs::Programs;
use crate::stage::Stage;
use crate::support::{Scratch, processes};
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

const COUNT: usize = 5;

pub fn table(programs: &Programs) {
    let (idle, links) = (programs.compile("idle"), Scratch::new());
    for name in ["supervisord", "supervisorctl"] {
        std::os::unix::fs::symlink(programs.lameduck(), links.path(name)).unwrap();
    }
    let program = |index| {
        format!(
            "[program:p{index}]\ncommand={idle:?}\nstdout_logfile=/dev/stdout\nstdout_logfile_maxbytes=0\n"
        )
    };
    let file =
        "[supervisord]\nnodaemon=true\nsilent=true\n[unix_http_server]\nfile=%(here)s/socket\n\
        [supervisorctl]\nserverurl=unix://%(here)s/socket\n[rpcinterface:supervisor]\n\
        supervisor.rpcinterface_factory=supervisor.rpcinterface:make_main_rpcinterface\n"
            .to_owned()
            + &(0..COUNT).map(program).collect::<String>();
    let figures = take_turns_at_several(&[links.path(""), PathBuf::from("/usr/bin")], 7, |bin| {
        let folder = Scratch::new();
        folder.write("conf", &file);
        let mut stage =
            Stage::start(folder.clone(), &format!("{:?} -c conf", bin.join("supervisord")));
        stage.expect("up", COUNT);
        let start = stage.began.elapsed();
        // Until the programs count as RUNNING.
        std::thread::sleep(Duration::from_millis(2300));
        let server = stage.processes()[0];
        let mut status = Command::new(bin.join("supervisorctl"));
        status.arg("-c").arg(folder.path("conf")).arg("status").stdout(Stdio::null());
        let status = inside(server, || {
            let began = Instant::now();
            assert!(status.status().unwrap().success());
            began.elapsed()
        });
        let memory = processes::figure_in(server, "smaps_rollup", "Anonymous") as f64;
        [memory, millis(start), millis(status), millis(stage.stop("TERM", COUNT))]
    });
    heading(&["The same file of five programs", "lameduck", "supervisord", "How many times less"]);
    for (index, title) in
        ["Private memory, KiB", "Until all are up, ms", "`supervisorctl status`, ms", "Stop, ms"]
            .into_iter()
            .enumerate()
    {
        let [ours, theirs] = [figures[0][index], figures[1][index]];
        println!("| {title} | {ours:.1} | {theirs:.1} | {:.0} |", theirs / ours);
    }
}

/// What `work` starts is in the PID namespace of `pid`. That takes root.
fn inside<T: Send>(pid: i32, work: impl FnOnce() -> T + Send) -> T {
    let namespace = std::fs::File::open(format!("/proc/{pid}/ns/pid")).unwrap();
    let entered = || {
        // SAFETY: no memory is involved.
        let result =
            unsafe { libc::setns(std::os::fd::AsRawFd::as_raw_fd(&namespace), libc::CLONE_NEWPID) };
        assert_eq!(result, 0);
        work()
    };
    std::thread::scope(|scope| scope.spawn(entered).join().unwrap())
}
