//! Starting one file in its own process group, with a clean slate of signals.
//!
//! `std::process::Command` would pass on lameduck's blocked mask, and could not put the child's
//! own pid in its environment. The child borrows lameduck's memory until it calls `execve`, so
//! everything it needs is prepared first and it allocates nothing.

use super::terminal::Terminal;
use super::{descriptors, own_pid, signals};
use crate::process::Pid;
use crate::signal::Signal;
use nix::errno::Errno;
use nix::fcntl::OFlag;
use nix::unistd;
use std::ffi::{CString, OsString, c_char, c_int, c_void};
use std::io::{self, Write};
use std::mem::MaybeUninit;
use std::os::fd::{AsRawFd, RawFd};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

/// systemd sets these to the pid that it means its sockets and its watchdog for.
const PID_VARIABLES: [&str; 2] = ["LISTEN_PID", "WATCHDOG_PID"];
const PID_PLACEHOLDER: &str = "0000000000";

unsafe extern "C" {
    static environ: *const *const c_char;
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Streams {
    /// It stands in for lameduck: every descriptor, and the variables that name lameduck's pid.
    Everything,
    /// Standard output and error only.
    Output,
    Nothing,
}

#[derive(Clone, Copy)]
pub struct Launch<'a> {
    pub words: &'a [OsString],
    pub env: &'a [(String, String)],
    pub workdir: Option<&'a Path>,
    pub streams: Streams,
    /// The terminal to put it in the foreground of.
    pub terminal: Option<&'a Terminal>,
}

impl<'a> Launch<'a> {
    pub fn new(words: &'a [OsString], streams: Streams) -> Self {
        Self {
            words,
            env: &[],
            workdir: None,
            streams,
            terminal: None,
        }
    }
}

/// A null-terminated array of C strings.
struct CArray {
    pointers: Vec<*mut c_char>,
    _strings: Vec<Vec<u8>>,
}

impl CArray {
    fn new(mut strings: Vec<Vec<u8>>) -> Self {
        strings.iter_mut().for_each(|string| string.push(0));
        let pointers = strings.iter_mut().map(|string| string.as_mut_ptr().cast());
        let pointers = pointers.chain([std::ptr::null_mut()]).collect();
        Self {
            pointers,
            _strings: strings,
        }
    }

    fn as_ptr(&self) -> *const *const c_char {
        self.pointers.as_ptr().cast()
    }
}

/// The environment, where it differs from lameduck's, and the places in it for the child's pid.
fn environment(launch: Launch<'_>, own_pid: Pid) -> Option<(CArray, Vec<*mut u8>)> {
    let names_lameduck = |name: &&str| {
        launch.streams == Streams::Everything
            && std::env::var(name).is_ok_and(|value| value.trim().parse() == Ok(own_pid))
    };
    let renamed: Vec<&str> = PID_VARIABLES.into_iter().filter(names_lameduck).collect();
    if renamed.is_empty() && launch.env.is_empty() {
        return None;
    }
    let mut changes: Vec<(&str, &str)> = renamed
        .iter()
        .map(|&name| (name, PID_PLACEHOLDER))
        .collect();
    changes.extend(
        launch
            .env
            .iter()
            .map(|(name, value)| (name.as_str(), value.as_str())),
    );
    let pair = |name: &[u8], value: &[u8]| [name, value].join(&b'=');
    let changed = changes
        .iter()
        .map(|(name, value)| pair(name.as_bytes(), value.as_bytes()));
    let kept = std::env::vars_os()
        .filter(|(name, _)| changes.iter().all(|change| name != change.0))
        .map(|(name, value)| pair(name.as_bytes(), value.as_bytes()));
    let array = CArray::new(changed.chain(kept).collect());
    let after_name =
        |(name, entry): (&&str, &*mut c_char)| entry.wrapping_add(name.len() + 1).cast();
    let slots = renamed
        .iter()
        .zip(&array.pointers)
        .map(after_name)
        .collect();
    Some((array, slots))
}

/// All that the child needs between `clone` and `execve`.
struct Child<'a> {
    path: CString,
    arguments: CArray,
    environment: Option<(CArray, Vec<*mut u8>)>,
    workdir: Option<CString>,
    streams: Streams,
    null: Option<RawFd>,
    terminal: Option<&'a Terminal>,
    parent: Pid,
    /// Closed by a successful `execve`. Under qemu-user the memory is not shared, so the errno
    /// has to come through a pipe.
    errors: RawFd,
}

/// The outer error is lameduck's own, and the inner one is `execve`'s.
pub(super) fn run(path: &Path, launch: Launch<'_>) -> io::Result<Result<Pid, Errno>> {
    #[repr(align(16))]
    struct Stack(#[expect(dead_code, reason = "used through a pointer")] [u8; 16 * 1024]);

    let c_path = |path: &Path| CString::new(path.as_os_str().as_bytes());
    let (errors_in, errors_out) = unistd::pipe2(OFlag::O_CLOEXEC)?;
    let null = match launch.streams {
        Streams::Everything => None,
        Streams::Output | Streams::Nothing => Some(descriptors::null(OFlag::O_CLOEXEC)?),
    };
    let parent = own_pid();
    let mut child = Child {
        path: c_path(path)?,
        arguments: CArray::new(
            launch
                .words
                .iter()
                .map(|word| word.as_bytes().into())
                .collect(),
        ),
        environment: environment(launch, parent),
        workdir: launch.workdir.map(c_path).transpose()?,
        streams: launch.streams,
        null: null.as_ref().map(AsRawFd::as_raw_fd),
        terminal: launch.terminal,
        parent,
        errors: errors_out.as_raw_fd(),
    };
    let mut stack: Box<MaybeUninit<Stack>> = Box::new_uninit();
    let top = stack.as_mut_ptr().wrapping_add(1).cast();
    let flags = libc::CLONE_VM | libc::CLONE_VFORK | libc::SIGCHLD;
    // SAFETY: lameduck is suspended until the child has finished with the stack and with `child`.
    let pid = Errno::result(unsafe { libc::clone(enter, top, flags, (&raw mut child).cast()) })?;
    drop(errors_out);
    let mut errno = [0; size_of::<c_int>()];
    if unistd::read(&errors_in, &mut errno) != Ok(errno.len()) {
        return Ok(Ok(pid));
    }
    // SAFETY: a null status is allowed. The child is on its way out.
    unsafe { libc::waitpid(pid, std::ptr::null_mut(), libc::WUNTRACED) };
    Ok(Err(Errno::from_raw(c_int::from_ne_bytes(errno))))
}

extern "C" fn enter(child: *mut c_void) -> c_int {
    // SAFETY: `run` passes its `Child`, and does not touch it until this process has let go.
    let child = unsafe { &*child.cast::<Child<'_>>() };
    child.prepare();
    // SAFETY: the paths are C strings, and the arrays are null-terminated arrays of them.
    unsafe {
        if child
            .workdir
            .as_ref()
            .is_none_or(|folder| libc::chdir(folder.as_ptr()) == 0)
        {
            let environment = child
                .environment
                .as_ref()
                .map_or(environ, |own| own.0.as_ptr());
            signals::unblock_all();
            libc::execve(child.path.as_ptr(), child.arguments.as_ptr(), environment);
        }
        let errno = Errno::last_raw().to_ne_bytes();
        libc::write(child.errors, errno.as_ptr().cast(), errno.len());
    }
    libc::EXIT_FAILURE
}

impl Child<'_> {
    fn prepare(&self) {
        let pid = own_pid();
        // Asked again at the last moment: a script that started lameduck with `&` may have just
        // ended, and its shell taken the terminal back.
        let terminal = self.terminal.filter(|terminal| terminal.is_ours());
        // SAFETY: no memory is involved.
        unsafe { libc::setpgid(0, 0) };
        if let Some(terminal) = terminal {
            terminal.give_to(pid);
        }
        for &slot in self.environment.iter().flat_map(|own| &own.1) {
            // SAFETY: the slot is the placeholder and its terminator, which nothing else borrows.
            let mut slot =
                unsafe { std::slice::from_raw_parts_mut(slot, PID_PLACEHOLDER.len() + 1) };
            let _ = write!(slot, "{pid}\0");
        }
        if let Some(null) = self.null {
            let last_silenced = if self.streams == Streams::Nothing {
                2
            } else {
                0
            };
            for stream in 0..=last_silenced {
                // SAFETY: the child has its own table of descriptors.
                unsafe { libc::dup2(null, stream) };
            }
            descriptors::close_inherited(&[self.errors]);
        }
        // `nohup` ignores SIGHUP on purpose. Any other ignored signal is an accident.
        let keeps = |signal: Signal| signal == Signal::HUP && signals::is_ignored(signal);
        Signal::all()
            .filter(|&signal| !keeps(signal))
            .for_each(signals::restore_default);
        if self.parent != 1 {
            signals::on_parent_death(Signal::TERM, self.parent);
        }
    }
}
