//! A real process that plays the script in its arguments, for lameduck's tests to supervise.
//!
//!     actor as:web catch:TERM [ as:worker up hang ] up await:TERM exit:0
//!
//! `[ ... ]` forks, and the child plays what is inside. Each event is one line of output.

use lameduck::config::values;
use lameduck::sys::signals;
use lameduck::types::Signal;
use std::ffi::CString;
use std::io::Write;
use std::sync::atomic::{AtomicPtr, AtomicU64, Ordering::SeqCst};
use std::time::Duration;

static NAME: AtomicPtr<String> = AtomicPtr::new(std::ptr::null_mut());
/// For each signal, how many have been caught and not yet awaited.
static CAUGHT: [AtomicU64; 65] = [const { AtomicU64::new(0) }; 65];

/// Calls libc.
macro_rules! c {
    ($function:ident($($argument:expr),*)) => {{
        // SAFETY: every call passes plain numbers, or pointers to live values of the right type.
        unsafe { libc::$function($($argument),*) }
    }};
}

// After the macro, which they use.
mod crowds;
mod seccomp;
mod server;

fn main() {
    rename("actor");
    // Undo the Rust runtime's set-up, so that the script starts from the defaults.
    for signal in [libc::SIGPIPE, libc::SIGSEGV, libc::SIGBUS] {
        c!(signal(signal, libc::SIG_DFL));
    }
    play(&std::env::args().skip(1).collect::<Vec<_>>());
}

fn play(mut script: &[String]) -> ! {
    while let Some(step) = script.split_off_first() {
        match step.as_str() {
            "[" => {
                let mut depth = 1;
                let closes = |word: &String| {
                    depth += i32::from(word == "[") - i32::from(word == "]");
                    depth == 0
                };
                let end = script.iter().position(closes).expect("an unclosed [");
                if c!(fork()) == 0 {
                    play(&script[..end]);
                }
                script = &script[end + 1..];
            }
            "exec" => exec(script),
            _ => perform(step),
        }
    }
    c!(_exit(0))
}

fn perform(step: &str) {
    let (verb, object) = step.split_once(':').unwrap_or((step, ""));
    let number = || object.parse::<i32>().expect("a number");
    let signal = || values::signal(object.as_bytes()).expect("a signal");
    let each_signal = || {
        object.split(',').map(|name| values::signal(name.as_bytes()).expect("a signal").number())
    };
    match verb {
        "as" => rename(object),
        "say" => say(format_args!("{object}")),
        "up" => say(format_args!("up {}", std::process::id())),
        "comm" => _ = c!(prctl(libc::PR_SET_NAME, CString::new(object).unwrap().as_ptr())),
        "catch" => {
            each_signal().for_each(|number| _ = c!(signal(number, on_signal as *const () as usize)))
        }
        "ignore" => each_signal().for_each(|number| _ = c!(signal(number, libc::SIG_IGN))),
        "default" => each_signal().for_each(|number| _ = c!(signal(number, libc::SIG_DFL))),
        "block" => each_signal().for_each(|number| {
            _ = c!(sigprocmask(libc::SIG_BLOCK, &set_of(number), std::ptr::null_mut()))
        }),
        "await" => await_any(&Vec::from_iter(each_signal())),
        "sigwait" => relay(c!(sigwaitinfo(&set_of(signal().number()), std::ptr::null_mut()))),
        "raise" => _ = c!(kill(std::process::id() as i32, signal().number())),
        "signal-parent" => _ = c!(kill(libc::getppid(), signal().number())),
        "sleep" => std::thread::sleep(Duration::from_millis(number() as u64)),
        "hang" => hang(),
        "exit" => c!(_exit(number())),
        "wait" => while c!(wait(std::ptr::null_mut())) > 0 || errno() == libc::EINTR {},
        "wait-one" => _ = c!(wait(std::ptr::null_mut())),
        "not-root" => become_nobody(),
        "read" => say(format_args!(
            "read {:?}",
            std::io::stdin().lines().next().map(|line| line.map_err(|error| error.raw_os_error()))
        )),
        "fill" => while c!(write(number(), [b'.'; 4096].as_ptr().cast(), 4096)) > 0 {},
        "nonblocking" => _ = c!(fcntl(1, libc::F_SETFL, libc::O_NONBLOCK)),
        "nonblocking?" => {
            say(format_args!("nonblocking {}", c!(fcntl(1, libc::F_GETFL)) & libc::O_NONBLOCK != 0))
        }
        "enlarge-pipe" => _ = c!(fcntl(1, libc::F_SETPIPE_SZ, 1 << 20)),
        "close" => _ = c!(close(number())),
        "setsid" => assert!(c!(setsid()) > 0),
        "setpgid" => assert_eq!(c!(setpgid(0, 0)), 0),
        "join-parent-group" => assert_eq!(c!(setpgid(0, libc::getpgid(libc::getppid()))), 0),
        "take-terminal" => assert_eq!(c!(ioctl(0, libc::TIOCSCTTY, 0)), 0),
        "foreground?" => {
            say(format_args!("foreground {}", c!(tcgetpgrp(number())) == c!(getpgrp())))
        }
        "limit-processes" => limit(libc::RLIMIT_NPROC as _, number()),
        "limit-files" => limit(libc::RLIMIT_NOFILE as _, number()),
        "limit-locks" => limit(libc::RLIMIT_LOCKS as _, number()),
        "limit-signals" => limit(libc::RLIMIT_SIGPENDING as _, number()),
        "lease" => lease(object),
        "deny" => seccomp::deny(object),
        "orphans" => crowds::orphans(number()),
        "sleepers" => crowds::sleepers(number()),
        "fork-loop" => crowds::fork_loop(object == "setsid"),
        "notify" => notify(object),
        "listen" => std::mem::forget(std::net::TcpListener::bind("127.0.0.1:0").unwrap()),
        "serve" => server::serve(number() as u16),
        "serve-inherited" => server::serve_inherited(),
        "finish-requests" => server::finish_requests(),
        _ => panic!("no such step: {step}"),
    }
}

fn errno() -> i32 {
    nix::errno::Errno::last_raw()
}

fn rename(name: &str) {
    NAME.store(Box::into_raw(Box::new(name.into())), SeqCst);
}

/// One write and no allocation, so it is safe in a signal handler.
fn say(words: std::fmt::Arguments<'_>) {
    let mut line = std::io::Cursor::new([0; 512]);
    // SAFETY: `main` sets the name first, and no name is ever freed.
    let _ = writeln!(line, "{} {words}", unsafe { &*NAME.load(SeqCst) });
    c!(write(1, line.get_ref().as_ptr().cast(), line.position() as usize));
}

extern "C" fn on_signal(number: i32) {
    relay(number);
}

fn relay(number: i32) {
    let signal = Signal::new(number).unwrap();
    say(format_args!("got {signal}"));
    CAUGHT[number as usize].fetch_add(1, SeqCst);
}

fn set_of(number: i32) -> libc::sigset_t {
    let mut set = *nix::sys::signal::SigSet::empty().as_ref();
    if number != 0 {
        c!(sigaddset(&mut set, number));
    }
    set
}

fn await_any(numbers: &[i32]) {
    let caught = || numbers.iter().map(|&it| &CAUGHT[it as usize]).find(|it| it.load(SeqCst) > 0);
    signals::block_all();
    while caught().is_none() {
        c!(sigsuspend(&set_of(0)));
    }
    caught().unwrap().fetch_sub(1, SeqCst);
    signals::unblock_all();
}

/// Bounded, so that a test that dies leaves nothing behind for long.
fn hang() -> ! {
    std::thread::sleep(Duration::from_secs(300));
    c!(_exit(99))
}

fn become_nobody() {
    if c!(geteuid()) == 0 {
        assert_eq!((c!(setgid(65534)), c!(setuid(65534))), (0, 0));
    }
}

fn limit(resource: i32, most: i32) {
    let limit = libc::rlimit { rlim_cur: most as u64, rlim_max: most as u64 };
    assert_eq!(c!(setrlimit(resource as _, &limit)), 0);
}

/// Lines are separated by commas.
fn notify(message: &str) {
    let name = std::env::var("NOTIFY_SOCKET").unwrap();
    let address = lameduck::sys::unix::address(name.as_bytes()).unwrap();
    let socket = lameduck::sys::unix::UnixSocket::for_datagrams().unwrap();
    socket.send_to(message.replace(',', "\n").as_bytes(), &address).unwrap();
}

/// Whoever opens the file then waits, for 45 s by default.
fn lease(path: &str) {
    let file = std::os::fd::IntoRawFd::into_raw_fd(std::fs::File::open(path).unwrap());
    assert_eq!(c!(fcntl(file, libc::F_SETLEASE, libc::F_WRLCK)), 0);
}

/// Not through `Command`, which would reset SIGPIPE.
fn exec(words: &[String]) -> ! {
    let words: Vec<CString> =
        words.iter().map(|word| CString::new(word.as_str()).unwrap()).collect();
    let Err(error) = nix::unistd::execvp(&words[0], &words);
    panic!("cannot run {:?}: {error}", words[0]);
}
