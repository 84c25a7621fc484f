//! Starting a program in its own process group, with a clean slate of signals.
//!
//! Looking a program up and running it can block for ever on a stalled volume, so both happen in
//! a forked child, which reports through a pipe. `std::process::Command` would wait for that
//! report, pass on lameduck's blocked mask, and could not put the child's pid in its environment.

use super::folder::StartFolder;
use super::streams::Stream;
use super::terminal::Terminal;
use super::users::Account;
use super::{descriptors, env_file, own_pid, program, reason, signals, tag, users};
use crate::types::{FilePath, Pid, Signal, SpawnError, SpawnErrorKind, Tag, User};
use nix::errno::Errno;
use nix::fcntl::OFlag;
use nix::sys::stat::{self, Mode};
use nix::unistd::{self, AccessFlags, ForkResult};
use std::collections::BTreeMap;
use std::ffi::{CString, OsStr, OsString};
use std::io::{self, PipeReader, Read};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd, RawFd};
use std::os::unix::ffi::OsStrExt;

pub use program::CRLF;

pub const CANNOT_RUN: u8 = 126;
const NOT_FOUND: u8 = 127;
/// In the child's report, this byte comes before the exit code that a CRLF would cause.
const CRLF_MARK: u8 = 0;
/// These come before the text of a failure of that kind.
const NOT_FOUND_MARK: u8 = 1;
const NOT_EXECUTABLE_MARK: u8 = 2;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Streams {
    /// Every descriptor that lameduck inherited. This is for the command.
    Everything,
    /// Standard output and error only.
    Output,
}

#[derive(Clone, Copy)]
pub enum Redirect<'a> {
    /// One of lameduck's own.
    Stream(Stream),
    /// A pipe's write end. The pipe becomes the user's, who can then reopen it as `/dev/stdout`.
    Pipe(BorrowedFd<'a>),
    Null,
    /// To wherever its standard output goes.
    Joined,
}

/// The child's ends of pipes that were made for one run.
#[derive(Default)]
pub struct Pipes {
    pub input: Option<OwnedFd>,
    pub output: Option<OwnedFd>,
}

/// A change to the child's environment.
pub enum Variable<'a> {
    Set(&'a str, &'a OsStr),
    SetToNumber(&'a str, u32),
    SetToOwnPid(&'a str),
    Unset(&'a str),
}

pub struct Launch<'a> {
    pub argv: &'a [OsString],
    pub streams: Streams,
    pub env: Vec<Variable<'a>>,
    pub env_files: &'a [FilePath],
    pub workdir: Option<&'a FilePath>,
    pub umask: Option<u32>,
    /// They are passed as systemd passes them.
    pub sockets: Vec<BorrowedFd<'a>>,
    pub tag: Option<Tag>,
    pub user: Option<&'a User>,
    pub keeps_home: bool,
    /// In place of `/dev/null`.
    pub input: Option<BorrowedFd<'a>>,
    /// Its standard output and error.
    pub outputs: [Redirect<'a>; 2],
    /// The limit on descriptors that lameduck had, if it has raised its own.
    pub file_limit: Option<usize>,
    /// The terminal to put it in the foreground of.
    pub terminal: Option<&'a Terminal>,
    /// The child waits for a byte from this pipe before it runs the program.
    pub go_ahead: Option<&'a PipeReader>,
}

impl<'a> Launch<'a> {
    pub fn new(argv: &'a [OsString], streams: Streams) -> Self {
        Self {
            argv,
            streams,
            env: Vec::new(),
            env_files: &[],
            workdir: None,
            umask: None,
            sockets: Vec::new(),
            tag: None,
            user: None,
            keeps_home: false,
            input: None,
            outputs: Stream::BOTH.map(Redirect::Stream),
            file_limit: None,
            terminal: None,
            go_ahead: None,
        }
    }
}

/// A child that has not yet said whether its program runs.
pub struct Spawned {
    pub pid: Pid,
    pipe: OwnedFd,
    received: Vec<u8>,
}

pub struct ExecResult {
    /// Why the program cannot be run. The child then exits with 126 or 127.
    pub failure: Option<SpawnError>,
    /// If it exits with this code, [`CRLF`] is why.
    pub code_of_crlf: Option<u8>,
}

impl AsFd for Spawned {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.pipe.as_fd()
    }
}

impl Spawned {
    /// `None` until the child has run its program or ended, which closes the pipe.
    pub fn result(&mut self) -> Option<ExecResult> {
        let mut piece = [0; 256];
        while let length @ 1.. = unistd::read(&self.pipe, &mut piece).ok()? {
            self.received.extend_from_slice(&piece[..length]);
        }
        let (mut cause, mut code_of_crlf) = (&self.received[..], None);
        while let [CRLF_MARK, code, rest @ ..] = cause {
            (cause, code_of_crlf) = (rest, Some(*code));
        }
        let error = |kind, text: &[u8]| {
            Some(SpawnError { kind, message: String::from_utf8_lossy(text).into() })
        };
        let failure = match cause {
            [] => None,
            [NOT_FOUND_MARK, text @ ..] => error(SpawnErrorKind::NotFound, text),
            [NOT_EXECUTABLE_MARK, text @ ..] => error(SpawnErrorKind::NotExecutable, text),
            text => error(SpawnErrorKind::Other, text),
        };
        Some(ExecResult { code_of_crlf: code_of_crlf.filter(|_| failure.is_none()), failure })
    }
}

/// Returns as soon as there is a child.
pub fn spawn(launch: &Launch<'_>, folder: &StartFolder) -> io::Result<Spawned> {
    fork_reporting(
        3 + launch.sockets.len() as RawFd,
        launch.tag,
        |parent, result_fd| match prepare(launch, folder, parent, result_fd.as_raw_fd()) {
            Ok(environment) => run(launch, environment, result_fd),
            Err(cause) => (CANNOT_RUN, cause),
        },
    )
}

/// Runs `work` in a child that has only the `kept` of lameduck's descriptors, and runs no program. It gives
/// the exit code, and the text that [`Spawned::result`] has as a failure.
pub fn fork(
    folder: &StartFolder,
    tag: Option<Tag>,
    kept: &[RawFd],
    work: impl FnOnce() -> (u8, String),
) -> io::Result<Spawned> {
    fork_reporting(3, tag, |parent, result_fd| {
        signals::on_parent_death(Signal::KILL, parent);
        let _ = folder.enter();
        let mut kept = [kept, &[result_fd.as_raw_fd()]].concat();
        kept.sort_unstable();
        descriptors::close_all_but(3, &kept);
        work()
    })
}

/// The child's end of the pipe has no number below `lowest_fd`.
fn fork_reporting(
    lowest_fd: RawFd,
    tag: Option<Tag>,
    work: impl FnOnce(Pid, &OwnedFd) -> (u8, String),
) -> io::Result<Spawned> {
    let (pipe, mut result_fd) = unistd::pipe2(OFlag::O_CLOEXEC | OFlag::O_NONBLOCK)?;
    if result_fd.as_raw_fd() < lowest_fd {
        result_fd = descriptors::copy_above(&result_fd, lowest_fd)?;
    }
    let parent = own_pid();
    // SAFETY: there is only one thread, so the child may do all that the parent could.
    let ForkResult::Parent { child } = (unsafe { unistd::fork() })? else {
        let this = unistd::Pid::from_raw(0);
        let _ = unistd::setpgid(this, this);
        tag.into_iter().for_each(|it| tag::set(it, parent));
        let (code, cause) = work(parent, &result_fd);
        // The text may be more than the pipe holds, so this end waits for the parent to read.
        let _ = nix::fcntl::fcntl(&result_fd, nix::fcntl::F_SETFL(OFlag::empty()));
        let _ = unistd::write(&result_fd, cause.as_bytes());
        super::exit(code)
    };
    // The child does so too. Whichever comes first, the group is there before it is signalled.
    let _ = unistd::setpgid(child, child);
    Ok(Spawned { pid: Pid(child.as_raw()), pipe, received: Vec::new() })
}

type Environment = Vec<(OsString, OsString)>;

/// lameduck's own with these changes, of which a later one wins. `None` if there are none. `setenv`
/// would search all the variables for each.
fn environment<'a>(changes: impl Iterator<Item = &'a Variable<'a>>) -> Option<Environment> {
    let change = |variable: &Variable<'a>| match *variable {
        Variable::Set(name, value) => (name, Some(value.to_owned())),
        Variable::SetToNumber(name, number) => (name, Some(number.to_string().into())),
        Variable::SetToOwnPid(name) => (name, Some(own_pid().to_string().into())),
        Variable::Unset(name) => (name, None),
    };
    let mut changed: BTreeMap<&str, Option<OsString>> = BTreeMap::new();
    changed.extend(changes.map(change));
    (!changed.is_empty()).then(|| {
        let mut all = Vec::from_iter(
            std::env::vars_os()
                .filter(|it| it.0.to_str().is_none_or(|it| !changed.contains_key(it))),
        );
        all.extend(changed.into_iter().filter_map(|(name, value)| Some((name.into(), value?))));
        all
    })
}

fn prepare(
    launch: &Launch<'_>,
    folder: &StartFolder,
    parent: Pid,
    result_fd: RawFd,
) -> Result<Option<Environment>, String> {
    let pid = own_pid();
    if let Some(terminal) = launch.terminal {
        terminal.take_from(parent, pid.as_pgid());
    }

    // `nohup` ignores SIGHUP on purpose. Any other ignored signal is an accident.
    let keeps = |signal: Signal| signal == Signal::HUP && signals::is_ignored(signal);
    let reset = Signal::all().filter(|&signal| !keeps(signal));
    reset.for_each(signals::restore_default);
    // Before anything that can block, so that a stop can end the wait.
    signals::unblock_all();
    if let Some(mut pipe) = launch.go_ahead {
        signals::on_parent_death(Signal::KILL, parent);
        let _ = pipe.read(&mut [0]);
    }
    folder.enter().map_err(reason)?;
    let from_files = env_file::read(launch.env_files)?;
    if let Some(mask) = launch.umask {
        stat::umask(Mode::from_bits_truncate(mask));
    }
    let account = launch.user.map(users::look_up).transpose()?;
    set_streams(launch, result_fd).map_err(reason)?;
    if let Some(account) = &account {
        give_pipes(launch, account);
    }
    if let Some(limit) = launch.file_limit {
        descriptors::set_limit(limit);
    }
    if let Some(account) = &account {
        users::assume(account)
            .map_err(|it| format!("cannot become user {}: {}", account.uid, reason(it)))?;
    }
    // After the change of user, which would clear it.
    if parent != Pid::INIT {
        signals::on_parent_death(Signal::TERM, parent);
    }
    // A shell would keep PWD true, and some programs trust it.
    let pwd = launch.workdir.and_then(|it| Some(std::env::current_dir().ok()?.join(&it.path)));
    let pwd = pwd.as_ref().map(|it| Variable::Set("PWD", it.as_os_str()));
    let home = account
        .as_ref()
        .filter(|_| !launch.keeps_home)
        .map(|it| Variable::Set("HOME", it.home.as_ref()));
    let from_files =
        Vec::from_iter(from_files.iter().map(|(name, value)| Variable::Set(name, value)));
    if let Some(workdir) = launch.workdir {
        unistd::chdir(&workdir.path)
            .map_err(|errno| format!("workdir {workdir}: {}", reason(errno)))?;
    }
    Ok(environment(pwd.iter().chain(&home).chain(&from_files).chain(&launch.env)))
}

/// Lets the user reopen those of its standard streams that are pipes made for it.
fn give_pipes(launch: &Launch<'_>, account: &Account) {
    for stream in Stream::BOTH {
        if matches!(launch.outputs[stream.index()], Redirect::Pipe(_)) {
            descriptors::give_pipe(stream.as_fd(), account);
        }
    }
    let [input, ..] = descriptors::standard_streams();
    if launch.input.is_some() && descriptors::pipe_inode(input).is_some() {
        descriptors::give_pipe(input, account);
    }
}

fn set_streams(launch: &Launch<'_>, result_fd: RawFd) -> io::Result<()> {
    // Both are opened before either is replaced, since they may be swapped.
    let [output, error] = Stream::BOTH.map(|stream| match launch.outputs[stream.index()] {
        Redirect::Stream(to) if to == stream => None,
        Redirect::Stream(to) => Some(to.as_fd().try_clone_to_owned()),
        Redirect::Pipe(pipe) => Some(descriptors::reopen_write_end(pipe)),
        Redirect::Null => Some(descriptors::null(OFlag::O_CLOEXEC)),
        Redirect::Joined => None,
    });
    output.transpose()?.map(unistd::dup2_stdout).transpose()?;
    error.transpose()?.map(unistd::dup2_stderr).transpose()?;
    if matches!(launch.outputs[1], Redirect::Joined) {
        unistd::dup2_stderr(Stream::Output)?;
    }
    if let Some(input) = launch.input {
        unistd::dup2_stdin(input)?;
        return descriptors::keep_only(&launch.sockets, result_fd);
    }
    match launch.streams {
        Streams::Everything if !descriptors::input_is_null() => return Ok(()),
        Streams::Everything => {}
        Streams::Output => descriptors::keep_only(&launch.sockets, result_fd)?,
    }
    // No shell opens it with O_APPEND, so the flag shows which of a shell's commands inherited it.
    let null = descriptors::null(OFlag::O_CLOEXEC | OFlag::O_APPEND)?;
    unistd::dup2_stdin(&null)?;
    Ok(())
}

/// Runs the program as a shell would find it. It returns only a failure's code and cause.
fn run(launch: &Launch<'_>, environment: Option<Environment>, result_fd: &OwnedFd) -> (u8, String) {
    let name = launch.argv.first().map_or(OsStr::new(""), AsRef::as_ref);
    let mut first_cause = None;
    let search_path = match &environment {
        Some(variables) => variables.iter().find(|it| it.0 == "PATH").map(|it| it.1.clone()),
        None => std::env::var_os("PATH"),
    };
    for path in program::candidates(name, search_path.as_deref()) {
        match unistd::access(&path, AccessFlags::F_OK) {
            Ok(()) => {}
            Err(Errno::ENOENT | Errno::ENOTDIR) => continue,
            Err(_) if path != name => continue,
            Err(errno) => return (CANNOT_RUN, reason(errno)),
        }
        if launch.streams == Streams::Everything
            && let Some(code) = program::code_of_crlf(&path)
        {
            let _ = unistd::write(result_fd, &[CRLF_MARK, code]);
        }
        let mut errno = execute(path.as_os_str(), launch.argv, environment.as_ref());
        if errno == Errno::ENOEXEC && program::is_bare_script(&path) {
            let mut argv = vec!["/bin/sh".into(), path.clone().into()];
            argv.extend_from_slice(&launch.argv[1..]);
            errno = execute(&argv[0], &argv, environment.as_ref());
        }
        first_cause.get_or_insert((errno, program::diagnose(&path, errno)));
        // Like a shell, look further along PATH only past what may not be executed.
        if errno != Errno::EACCES {
            break;
        }
    }
    match first_cause {
        Some((Errno::EACCES, cause)) => {
            (CANNOT_RUN, format!("{}{cause}", char::from(NOT_EXECUTABLE_MARK)))
        }
        Some((_, cause)) => (CANNOT_RUN, cause),
        None => (NOT_FOUND, format!("{}{}", char::from(NOT_FOUND_MARK), program::not_found(name))),
    }
}

fn execute(path: &OsStr, argv: &[OsString], environment: Option<&Environment>) -> Errno {
    let c_string = |text: &OsStr| CString::new(text.as_bytes()).unwrap_or_default();
    let argv: Vec<CString> = argv.iter().map(|word| c_string(word)).collect();
    let entry = |(name, value): &(OsString, OsString)| {
        c_string(&[name.as_os_str(), value].join(OsStr::new("=")))
    };
    let Err(errno) = match environment {
        Some(variables) => {
            unistd::execve(&c_string(path), &argv, &Vec::from_iter(variables.iter().map(entry)))
        }
        None => unistd::execv(&c_string(path), &argv),
    };
    errno
}
