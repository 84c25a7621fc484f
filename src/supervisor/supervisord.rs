//! `supervisord`: takes its flags and `[supervisord]`, daemonises, and then supervises as usual.

use super::{OWN_ERROR, VERSION};
use crate::cli::args::{Args, one};
use crate::cli::env::Env;
use crate::cli::{self, Task};
use crate::config::output::LogFile;
use crate::config::{Faults, SecondSignal, Settings, values};
use crate::runtime::{self, RotatingFile, WriteError};
use crate::sys::{daemon, reason, users};
use crate::types::{Pid, Signal, SignalSet, User, path_name};
use clap::Parser;
use log::LevelFilter;
use nix::sys::resource::Resource;
use nix::sys::stat::{self, Mode};
use std::ffi::{OsStr, OsString};
use std::io::{PipeReader, Read};
use std::path::{Path, PathBuf, absolute};
use std::time::Duration;

const RETRY_INTERVAL: Duration = Duration::from_millis(20);

/// lameduck in supervisord's place. A flag beats the same key of [supervisord].
#[derive(Parser)]
#[command(
    name = "supervisord",
    infer_long_args = true,
    args_override_self = true,
    rename_all = "snake_case"
)]
pub struct Flags {
    /// The file to read. Default: supervisord.conf, in the usual folders
    #[arg(short, long, value_name = "FILE")]
    configuration: Option<PathBuf>,
    /// Stay in the foreground
    #[arg(short, long)]
    nodaemon: bool,
    /// Log only errors
    #[arg(short, long)]
    silent: bool,
    /// Run as this user
    #[arg(short, long, value_parser = one(values::user))]
    user: Option<User>,
    /// Write the pid here
    #[arg(short = 'j', long, value_name = "FILE")]
    pidfile: Option<PathBuf>,
    /// critical, error, warn, info, debug or trace
    #[arg(short = 'e', long, value_name = "LEVEL", value_parser = one(Settings::log_level))]
    loglevel: Option<LevelFilter>,
    /// As a daemon, work in this folder
    #[arg(short, long)]
    directory: Option<PathBuf>,
    /// As a daemon, have this umask
    #[arg(short = 'm', long, value_parser = one(values::umask))]
    umask: Option<u32>,
    /// As a daemon, log here
    #[arg(short, long, value_name = "FILE")]
    logfile: Option<PathBuf>,
    /// Rotate that file at this size
    #[arg(short = 'y', long, value_name = "SIZE", value_parser = one(|it| values::size(it).map(Option::unwrap_or_default)))]
    logfile_maxbytes: Option<u64>,
    /// Keep this many backups of it
    #[arg(short = 'z', long, value_name = "COUNT")]
    logfile_backups: Option<u16>,
    /// The name that event listeners are told
    #[arg(short, long)]
    identifier: Option<String>,
    /// Raise the limit on descriptors to this
    #[arg(short = 'a', long, value_name = "COUNT")]
    minfds: Option<u32>,
    /// Raise the limit on processes to this
    #[arg(long, value_name = "COUNT")]
    minprocs: Option<u32>,
    /// Print the version of supervisord that is followed
    #[arg(short, long)]
    version: bool,
    #[arg(short = 'q', long, hide = true)]
    childlogdir: Option<OsString>,
    #[arg(short = 'k', long, hide = true)]
    nocleanup: bool,
    #[arg(short = 't', long, hide = true)]
    strip_ansi: bool,
}

pub fn run(flags: Flags, program: &Path, env: &Env<'_>, parent: Pid) -> Result<u8, Faults> {
    if flags.version {
        return Ok(super::print(&format!("{VERSION}\n"))?);
    }
    let file = flags.configuration.clone().or_else(|| super::default_file(program));
    let file = file.ok_or(
        "there is no supervisord.conf here, in etc, /etc or /etc/supervisor; give -c FILE",
    )?;
    let mut settings = flags.apply_to(Settings::read(&file)?);
    // A daemon may change its folder.
    let anchored = |path: &Path| absolute(path).map_err(reason);
    let (file, pid_file) = (
        anchored(&file)?,
        anchored(settings.pid_file.as_deref().unwrap_or("supervisord.pid".as_ref()))?,
    );
    let socket = settings.socket.as_deref().map(anchored).transpose()?;
    settings.log.path.path = anchored(&settings.log.path.path)?;
    let unmet_limits = apply_to_process(&settings)?;

    let verbosity = match settings.log_level {
        _ if settings.is_silent && settings.stays_in_foreground => Some("--quiet"),
        Some(LevelFilter::Error | LevelFilter::Off) => Some("--quiet"),
        Some(LevelFilter::Debug) => Some("-v"),
        Some(LevelFilter::Trace) => Some("-vv"),
        _ => None,
    };
    let mut argv = vec!["lameduck".as_ref(), "--config".as_ref(), file.as_os_str()];
    argv.extend(verbosity.map(OsStr::new));
    let Task::Supervise(mut config) = cli::parse_with(&argv, env, adjust)? else {
        return Ok(0);
    };
    if settings.log_level == Some(LevelFilter::Warn) {
        log::set_max_level(log::max_level().min(LevelFilter::Warn));
    }
    unmet_limits.iter().for_each(|it| log::warn!("the limit cannot be raised to {it}"));
    let options = &mut config.options.supervisor;
    (options.pid_file, options.socket, options.identifier) =
        (Some(pid_file), socket, settings.identifier);

    let daemon = if settings.stays_in_foreground { None } else { Some(daemonise(settings.log)?) };
    Ok(runtime::supervise(config, parent, || daemon.into_iter().for_each(daemon::Daemon::detach))?
        .code)
}

impl Flags {
    fn apply_to(self, file: Settings) -> Settings {
        let mut log = file.log;
        log.path.path = self.logfile.unwrap_or(log.path.path);
        log.max_size = self.logfile_maxbytes.or(log.max_size).filter(|&it| it > 0);
        log.backups = self.logfile_backups.map_or(log.backups, u32::from);
        Settings {
            stays_in_foreground: self.nodaemon || file.stays_in_foreground,
            is_silent: self.silent || file.is_silent,
            user: self.user.or(file.user),
            directory: self.directory.or(file.directory),
            umask: self.umask.or(file.umask),
            pid_file: self.pidfile.or(file.pid_file),
            log_level: self.loglevel.or(file.log_level),
            identifier: self.identifier.or(file.identifier),
            min_descriptors: self.minfds.or(file.min_descriptors),
            min_processes: self.minprocs.or(file.min_processes),
            log,
            ..file
        }
    }
}

fn adjust(args: &mut Args) {
    args.is_supervisord = true;
    args.stop
        .stop_on
        .get_or_insert(SignalSet::EMPTY.with(Signal::TERM).with(Signal::INT).with(Signal::QUIT));
    args.stop.second_signal.get_or_insert(SecondSignal::Ignore);
}

/// The limits, the user, and a daemon's folder and umask. Returns the keys of the limits that are too high.
fn apply_to_process(settings: &Settings) -> Result<Vec<&'static str>, String> {
    let limits = [
        ("minfds", Resource::RLIMIT_NOFILE, settings.min_descriptors),
        ("minprocs", Resource::RLIMIT_NPROC, settings.min_processes),
    ];
    let unmet = limits
        .into_iter()
        .filter(|it| it.2.is_some_and(|least| !daemon::raise_limit(it.1, least.into())));
    let unmet = Vec::from_iter(unmet.map(|it| it.0));
    let account = settings.user.as_ref().map(users::find).transpose()?;
    if let Some(account) = account.filter(|it| it.uid != nix::unistd::geteuid().as_raw()) {
        users::assume(&account)
            .map_err(|it| format!("cannot become user {}: {}", account.uid, reason(it)))?;
    }
    if !settings.stays_in_foreground {
        stat::umask(Mode::from_bits_truncate(settings.umask.unwrap_or(0o022)));
        if let Some(folder) = &settings.directory {
            std::env::set_current_dir(folder)
                .map_err(|it| format!("directory {}: {}", path_name(folder), reason(it)))?;
        }
    }
    Ok(unmet)
}

fn daemonise(log: LogFile) -> Result<daemon::Daemon, String> {
    let mut file = RotatingFile::new(log);
    // It also gets the output of programs with no log file, which supervisord keeps private.
    if let Err(WriteError::Failed(error)) = file.open_privately() {
        return Err(format!("cannot write the log file {}: {}", file.spec.path, reason(error)));
    }
    daemon::fork(OWN_ERROR, |output| keep_log(output, file)).map_err(reason)
}

fn keep_log(mut output: PipeReader, mut file: RotatingFile) {
    let mut piece = vec![0; 64 << 10];
    while let Ok(length @ 1..) = output.read(&mut piece) {
        let mut rest = &piece[..length];
        while !rest.is_empty() {
            match file.write(rest) {
                Ok(written) => rest = &rest[written..],
                Err(WriteError::Full | WriteError::NotYet) => std::thread::sleep(RETRY_INTERVAL),
                // This process reaps the daemon, so it must not wait for a reader that never comes.
                Err(WriteError::NoReader | WriteError::Failed(_)) => break,
            }
        }
    }
}
