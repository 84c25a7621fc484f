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
use std::path::{Path, PathBuf};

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
    /// lameduck's own stdout or stderr.
    Stream(Stream),
    /// A pipe's write end. The child's user is given the pipe, and can reopen it as `/dev/stdout`.
    Pipe(BorrowedFd<'a>),
    Null,
    /// To wherever the child's standard output goes.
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
    /// The sockets get the numbers from 3 up, as under systemd.
    pub sockets: Vec<BorrowedFd<'a>>,
    pub tag: Option<Tag>,
    pub user: Option<&'a User>,
    pub keeps_home: bool,
    /// The child's standard input, in place of `/dev/null`.
    pub input: Option<BorrowedFd<'a>>,
    /// The child's standard output and error.
    pub outputs: [Redirect<'a>; 2],
    /// The limit on descriptors that lameduck started with, if it has raised the limit since.
    pub file_limit: Option<usize>,
    /// The terminal to put the child in the foreground of.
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
    /// If the program exits with this code, [`CRLF`] is why.
    pub code_of_crlf: Option<u8>,
}

/// How a child ends that runs no program, or could not run one.
struct Exit {
    code: u8,
    /// The text that goes down the pipe, with its mark if it has one.
    cause: String,
}

impl Exit {
    fn cannot_run(cause: String) -> Self {
        Self { code: CANNOT_RUN, cause }
    }

    fn marked(code: u8, mark: u8, cause: &str) -> Self {
        Self { code, cause: format!("{}{cause}", char::from(mark)) }
    }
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
        loop {
            let length = unistd::read(&self.pipe, &mut piece).ok()?;
            if length == 0 {
                return Some(parse_report(&self.received));
            }
            self.received.extend_from_slice(&piece[..length]);
        }
    }
}

fn parse_report(mut report: &[u8]) -> ExecResult {
    let mut code_of_crlf = None;
    while let [CRLF_MARK, code, rest @ ..] = report {
        code_of_crlf = Some(*code);
        report = rest;
    }

    let (kind, text) = match report {
        [] => return ExecResult { failure: None, code_of_crlf },
        [NOT_FOUND_MARK, text @ ..] => (SpawnErrorKind::NotFound, text),
        [NOT_EXECUTABLE_MARK, text @ ..] => (SpawnErrorKind::NotExecutable, text),
        text => (SpawnErrorKind::Other, text),
    };
    let failure = SpawnError { kind, message: String::from_utf8_lossy(text).into() };
    ExecResult { failure: Some(failure), code_of_crlf: None }
}

/// Returns as soon as there is a child.
pub fn spawn(launch: &Launch<'_>, folder: &StartFolder) -> io::Result<Spawned> {
    let first_free_fd = 3 + launch.sockets.len() as RawFd;
    fork_reporting(first_free_fd, launch.tag, |parent, result_fd| {
        match prepare(launch, folder, parent, result_fd.as_raw_fd()) {
            Ok(environment) => run(launch, environment, result_fd),
            Err(cause) => Exit::cannot_run(cause),
        }
    })
}

/// Runs `work` in a child that runs no program. If `work` fails, the child exits with 1, and
/// [`Spawned::result`] has the text as its failure.
///
/// Above 2, the child has only the `kept` descriptors. `work` must not use or drop any other.
pub fn fork(
    folder: &StartFolder,
    tag: Option<Tag>,
    kept: &[RawFd],
    work: impl FnOnce() -> Result<(), String>,
) -> io::Result<Spawned> {
    fork_reporting(3, tag, |parent, result_fd| {
        signals::on_parent_death(Signal::KILL, parent);
        let _ = folder.enter();
        let mut kept = [kept, &[result_fd.as_raw_fd()]].concat();
        kept.sort_unstable();
        // SAFETY: the child ends in `_exit`, so it never returns to the parent's owners of
        // descriptors. Nothing checks `work`: the caller must list in `kept` all that it uses.
        unsafe { descriptors::close_all_but(3, &kept) };

        match work() {
            Ok(()) => Exit { code: 0, cause: String::new() },
            Err(cause) => Exit { code: 1, cause },
        }
    })
}

/// The child's end of the pipe has no number below `lowest_fd`.
fn fork_reporting(
    lowest_fd: RawFd,
    tag: Option<Tag>,
    work: impl FnOnce(Pid, &OwnedFd) -> Exit,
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
        if let Some(tag) = tag {
            tag::set(tag, parent);
        }
        let Exit { code, cause } = work(parent, &result_fd);
        // The text may be more than the pipe holds, so this end waits for the parent to read.
        let _ = nix::fcntl::fcntl(&result_fd, nix::fcntl::F_SETFL(OFlag::empty()));
        let _ = unistd::write(&result_fd, cause.as_bytes());
        super::exit(code)
    };

    // Parent and child both make the group, so that it is there before it is signalled.
    let _ = unistd::setpgid(child, child);
    Ok(Spawned { pid: Pid(child.as_raw()), pipe, received: Vec::new() })
}

struct Assignment {
    name: OsString,
    value: OsString,
}

type Environment = Vec<Assignment>;

/// lameduck's own environment with these changes, of which a later one wins. `None` if there are
/// none. `setenv` would search all the variables for each change.
fn environment<'a>(changes: impl Iterator<Item = &'a Variable<'a>>) -> Option<Environment> {
    let mut changed: BTreeMap<&str, Option<OsString>> = BTreeMap::new();
    for change in changes {
        match *change {
            Variable::Set(name, value) => changed.insert(name, Some(value.to_owned())),
            Variable::SetToNumber(name, number) => {
                changed.insert(name, Some(number.to_string().into()))
            }
            Variable::SetToOwnPid(name) => changed.insert(name, Some(own_pid().to_string().into())),
            Variable::Unset(name) => changed.insert(name, None),
        };
    }
    if changed.is_empty() {
        return None;
    }

    let mut environment = Environment::new();
    for (name, value) in std::env::vars_os() {
        let is_changed = name.to_str().is_some_and(|name| changed.contains_key(name));
        if !is_changed {
            environment.push(Assignment { name, value });
        }
    }
    for (name, value) in changed {
        if let Some(value) = value {
            environment.push(Assignment { name: name.into(), value });
        }
    }
    Some(environment)
}

/// Does all that comes before `execve`. Only for the child of [`spawn`].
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

    for signal in Signal::all() {
        // `nohup` ignores SIGHUP on purpose. Any other ignored signal is an accident.
        let stays_ignored = signal == Signal::HUP && signals::is_ignored(signal);
        if !stays_ignored {
            signals::restore_default(signal);
        }
    }
    // Signals are unblocked before anything that can block, so that a stop can end the wait.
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
            .map_err(|errno| format!("cannot become user {}: {}", account.uid, reason(errno)))?;
    }
    // A change of user clears the parent-death signal, so this comes after that.
    if parent != Pid::INIT {
        signals::on_parent_death(Signal::TERM, parent);
    }

    let pwd = match launch.workdir {
        Some(workdir) => enter_workdir(workdir)?,
        None => None,
    };
    let mut changes = Vec::new();
    // A shell would keep PWD true, and some programs trust it.
    if let Some(pwd) = &pwd {
        changes.push(Variable::Set("PWD", pwd.as_os_str()));
    }
    match &account {
        Some(account) if !launch.keeps_home => {
            changes.push(Variable::Set("HOME", account.home.as_ref()));
        }
        _ => {}
    }
    changes.extend(from_files.iter().map(|(name, value)| Variable::Set(name, value)));
    Ok(environment(changes.iter().chain(&launch.env)))
}

/// Returns the absolute path of `workdir`, if the folder that it starts from still has one.
fn enter_workdir(workdir: &FilePath) -> Result<Option<PathBuf>, String> {
    let absolute = std::env::current_dir().ok().map(|current| current.join(&workdir.path));
    unistd::chdir(&workdir.path)
        .map_err(|errno| format!("workdir {workdir}: {}", reason(errno)))?;
    Ok(absolute)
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

/// Only for the child of [`spawn`], since this closes the descriptors that the program must not get.
fn set_streams(launch: &Launch<'_>, result_fd: RawFd) -> io::Result<()> {
    // Both targets are opened before either is replaced, since they may be swapped.
    let [output, error] = Stream::BOTH.map(|stream| match launch.outputs[stream.index()] {
        Redirect::Stream(to) if to == stream => None,
        Redirect::Stream(to) => Some(to.as_fd().try_clone_to_owned()),
        Redirect::Pipe(pipe) => Some(descriptors::reopen_write_end(pipe)),
        Redirect::Null => Some(descriptors::null(OFlag::O_CLOEXEC)),
        Redirect::Joined => None,
    });
    if let Some(output) = output {
        unistd::dup2_stdout(output?)?;
    }
    if let Some(error) = error {
        unistd::dup2_stderr(error?)?;
    }
    if matches!(launch.outputs[Stream::Error.index()], Redirect::Joined) {
        unistd::dup2_stderr(Stream::Output)?;
    }

    // SAFETY: from here to its `execve` or `_exit`, the child uses only the standard streams,
    // `result_fd` and what it opens later. It drops none of the parent's owners of descriptors.
    let close_others = || unsafe { descriptors::keep_only(&launch.sockets, result_fd) };
    if let Some(input) = launch.input {
        unistd::dup2_stdin(input)?;
        return close_others();
    }
    match launch.streams {
        Streams::Everything if !descriptors::input_is_null() => return Ok(()),
        Streams::Everything => {}
        Streams::Output => close_others()?,
    }
    // No shell opens `/dev/null` with O_APPEND, so the flag shows which of a shell's commands
    // inherited it.
    let null = descriptors::null(OFlag::O_CLOEXEC | OFlag::O_APPEND)?;
    unistd::dup2_stdin(&null)?;
    Ok(())
}

/// Runs the program as a shell would find it. Returns only if that fails.
fn run(launch: &Launch<'_>, environment: Option<Environment>, result_fd: &OwnedFd) -> Exit {
    let name = launch.argv.first().map_or(OsStr::new(""), AsRef::as_ref);
    let search_path = search_path(environment.as_ref());

    let mut first_failure = None;
    for path in program::candidates(name, search_path.as_deref()) {
        match unistd::access(&path, AccessFlags::F_OK) {
            Ok(()) => {}
            Err(Errno::ENOENT | Errno::ENOTDIR) => continue,
            Err(_) if path != name => continue,
            Err(errno) => return Exit::cannot_run(reason(errno)),
        }
        if launch.streams == Streams::Everything {
            report_crlf(&path, result_fd);
        }

        let mut errno = execute(path.as_os_str(), launch.argv, environment.as_ref());
        if errno == Errno::ENOEXEC && program::is_bare_script(&path) {
            let mut argv = vec!["/bin/sh".into(), path.clone().into()];
            argv.extend_from_slice(&launch.argv[1..]);
            errno = execute(&argv[0], &argv, environment.as_ref());
        }

        first_failure.get_or_insert((errno, program::diagnose(&path, errno)));
        // Like a shell, look further along PATH only past what may not be executed.
        if errno != Errno::EACCES {
            break;
        }
    }

    match first_failure {
        Some((Errno::EACCES, cause)) => Exit::marked(CANNOT_RUN, NOT_EXECUTABLE_MARK, &cause),
        Some((_, cause)) => Exit::cannot_run(cause),
        None => Exit::marked(NOT_FOUND, NOT_FOUND_MARK, program::not_found(name)),
    }
}

/// Tells the parent which exit code to expect of `path`, if its `#!` line ends in CRLF.
fn report_crlf(path: &Path, result_fd: &OwnedFd) {
    if let Some(code) = program::code_of_crlf(path) {
        let _ = unistd::write(result_fd, &[CRLF_MARK, code]);
    }
}

fn search_path(environment: Option<&Environment>) -> Option<OsString> {
    let Some(environment) = environment else {
        return std::env::var_os("PATH");
    };
    let assignment = environment.iter().find(|assignment| assignment.name == "PATH")?;
    Some(assignment.value.clone())
}

fn execute(path: &OsStr, argv: &[OsString], environment: Option<&Environment>) -> Errno {
    let c_string = |text: &OsStr| CString::new(text.as_bytes()).unwrap_or_default();
    let entry = |Assignment { name, value }: &Assignment| {
        c_string(&[name.as_os_str(), value].join(OsStr::new("=")))
    };
    let path = c_string(path);
    let argv: Vec<CString> = argv.iter().map(|word| c_string(word)).collect();

    let Err(errno) = match environment {
        Some(environment) => {
            let entries: Vec<CString> = environment.iter().map(entry).collect();
            unistd::execve(&path, &argv, &entries)
        }
        None => unistd::execv(&path, &argv),
    };
    errno
}
