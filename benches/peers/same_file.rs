//! One supervisord.conf under supervisord, and under lameduck by that name.

use crate::figures::{heading, median, millis, take_turns_at_several};
use crate::programs::Programs;
use crate::stage::Stage;
use crate::support::{Scratch, processes};
use std::io::{Read, Write};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

const HEAD: &str = "[supervisord]\nnodaemon=true\nsilent=true\n[unix_http_server]\nfile=%(here)s/socket\n\
    [supervisorctl]\nserverurl=unix://%(here)s/socket\n[rpcinterface:supervisor]\n\
    supervisor.rpcinterface_factory=supervisor.rpcinterface:make_main_rpcinterface\n";
const TITLES: [&str; 5] = [
    "Private memory, KiB",
    "Until all are up, ms",
    "`supervisorctl status`, ms",
    "`getAllProcessInfo`, ms",
    "Stop, ms",
];
const CALLS: usize = 51;

pub fn table(programs: &Programs, count: usize) {
    let idle = programs.compile("idle");
    let links = Scratch::new();
    for name in ["supervisord", "supervisorctl"] {
        std::os::unix::fs::symlink(programs.lameduck(), links.path(name)).unwrap();
    }
    let program = |index| {
        format!(
            "[program:p{index}]\ncommand={idle:?}\nstdout_logfile=/dev/stdout\nstdout_logfile_maxbytes=0\n"
        )
    };
    let file = HEAD.to_owned() + &(0..count).map(program).collect::<String>();
    let folders = [links.path(""), PathBuf::from("/usr/bin")];
    let figures = take_turns_at_several(&folders, 5, |bin| measure(bin, &file, count));
    heading(&[
        &format!("The same file of {count} programs"),
        "lameduck",
        "supervisord",
        "How many times less",
    ]);
    for (index, title) in TITLES.into_iter().enumerate() {
        let [ours, theirs] = [figures[0][index], figures[1][index]];
        println!("| {title} | {ours:.2} | {theirs:.1} | {:.1} |", theirs / ours);
    }
}

/// `bin` has the two programs.
fn measure(bin: &Path, file: &str, count: usize) -> [f64; 5] {
    let folder = Scratch::new();
    folder.write("conf", file);
    let mut stage = Stage::start(folder.clone(), &format!("{:?} -c conf", bin.join("supervisord")));
    stage.expect("up", count);
    let start = stage.began.elapsed();
    // Until the programs count as RUNNING.
    std::thread::sleep(Duration::from_millis(2300));
    let mut status = Command::new(bin.join("supervisorctl"));
    status.arg("-c").arg(folder.path("conf")).arg("status").stdout(Stdio::null());
    let status = inside(stage.processes()[0], || {
        let began = Instant::now();
        assert!(status.status().unwrap().success());
        began.elapsed()
    });
    let call =
        median((0..CALLS).map(|_| millis(time_call(&folder.path("socket"), count))).collect());
    [private_memory(&stage), millis(start), millis(status), call, millis(stage.stop("TERM", count))]
}

/// From the connection to the reply's last byte. No client's parsing is in it.
fn time_call(socket: &Path, count: usize) -> Duration {
    let body = "<methodCall><methodName>supervisor.getAllProcessInfo</methodName></methodCall>";
    let request = format!("POST /RPC2 HTTP/1.0\r\nContent-Length: {}\r\n\r\n{body}", body.len());
    let mut reply = Vec::with_capacity(1 << 20);
    let began = Instant::now();
    let mut stream = UnixStream::connect(socket).unwrap();
    stream.write_all(request.as_bytes()).unwrap();
    stream.read_to_end(&mut reply).unwrap();
    let time = began.elapsed();
    assert_eq!(String::from_utf8(reply).unwrap().matches("RUNNING").count(), count);
    time
}

/// Of the supervisor with its own children. A page that they share counts once.
fn private_memory(stage: &Stage) -> f64 {
    let is_own =
        |pid: &i32| processes::status(*pid, "Name").is_some_and(|name| name == "supervisord");
    let own = stage.processes().into_iter().filter(is_own);
    own.map(|pid| processes::figure_in(pid, "smaps_rollup", "Pss_Anon")).sum::<u64>() as f64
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
