//! How each supervisor is told to run copies of a program, with no shell and no log of its own.

use crate::programs::Programs;
use crate::stage::Stage;
use crate::support::Scratch;
use std::fs;
use std::path::Path;
use std::time::{Duration, SystemTime};

/// `keys` gives the rest of each service's table.
pub fn lameduck(
    programs: &Programs,
    command: &str,
    count: usize,
    keys: impl Fn(usize) -> String,
) -> Stage {
    let service = |index| format!("[service.s{index}]\ncommand = '{command}'\n{}\n", keys(index));
    let folder = Scratch::new();
    folder.write("services", (0..count).map(service).collect::<String>());
    Stage::start(folder, &format!("{:?} --quiet --config services", programs.lameduck()))
}

/// Passes the output on as supervisord's manual says to in a container. It adds no prefix.
pub fn supervisord(command: &str, count: usize) -> Stage {
    supervisord_with(command, count, "stdout_logfile=/dev/stdout\nstdout_logfile_maxbytes=0")
}

pub fn supervisord_with(command: &str, count: usize, log: &str) -> Stage {
    let program = |index| {
        format!("[program:s{index}]\ncommand={command}\nstartsecs=0\nredirect_stderr=true\n{log}\n")
    };
    let own = "[supervisord]\nnodaemon=true\nsilent=true\nlogfile=/dev/null\nlogfile_maxbytes=0\n";
    let folder = Scratch::new();
    folder.write("conf", own.to_owned() + &(0..count).map(program).collect::<String>());
    Stage::start(folder, "supervisord -c conf")
}

/// For s6-svscan and runsvdir.
pub fn scanner(name: &str, program: &Path, count: usize) -> Stage {
    let folder = Scratch::new();
    let scanned = folder.path("services");
    for index in 0..count {
        let service = scanned.join(format!("s{index}"));
        fs::create_dir_all(&service).unwrap();
        std::os::unix::fs::symlink(program, service.join("run")).unwrap();
    }
    // runsvdir sleeps for a second if the folder has only just changed.
    let earlier = SystemTime::now() - Duration::from_secs(60);
    fs::File::open(scanned).unwrap().set_modified(earlier).unwrap();
    Stage::start(folder, &format!("{name} services"))
}
