//! `supervisord`: takes its flags and `[supervisord]`, daemonises, and then supervises as usual.

use super::file::{self, Document, Role, Settings, Startup};
use super::log::{Level, Log};
use super::{Facade, OWN_ERROR, VERSION};
use crate::cli;
use crate::cli::args::one;
use crate::cli::env::{Env, LOG_FILTER};
use crate::config::load::{self, Format};
use crate::config::output::LogFile;
use crate::config::{
    Collector, Config, CutOffPolicy, Faults, LogFormat, SecondSignal, ServiceSpec, SignalPolicy,
    values,
};
use crate::runtime::{self, RotatingFile, WriteError};
use crate::sys::daemon::{self, Daemon};
use crate::sys::streams::Stream;
use crate::sys::{reason, users};
use crate::types::{Pid, Signal, SignalSet, User, path_name};
use clap::Parser;
use log::LevelFilter;
use nix::sys::resource::Resource;
use nix::sys::stat::{self, Mode};
use std::ffi::OsString;
use std::io::{self, PipeReader, Read};
use std::path::{Path, PathBuf};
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
    /// Keep the log off standard output
    #[arg(short, long)]
    silent: bool,
    /// Run as this user
    #[arg(short, long, value_parser = one(values::user))]
    user: Option<User>,
    /// Write the pid here
    #[arg(short = 'j', long, value_name = "FILE")]
    pidfile: Option<PathBuf>,
    /// critical, error, warn, info, debug or trace
    #[arg(short = 'e', long, value_name = "LEVEL", value_parser = one(Level::parse))]
    loglevel: Option<Level>,
    /// As a daemon, work in this folder
    #[arg(short, long)]
    directory: Option<PathBuf>,
    /// As a daemon, have this umask
    #[arg(short = 'm', long, value_parser = one(values::umask))]
    umask: Option<u32>,
    /// Write the log here
    #[arg(short, long, value_name = "FILE")]
    logfile: Option<PathBuf>,
    /// Rotate that file at this size
    #[arg(short = 'y', long, value_name = "SIZE", value_parser = one(|typed| values::size(typed).map(Option::unwrap_or_default)))]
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
    // The file may be a pipe, so it is read only once.
    let document =
        Document::read(&file, load::source(&file)?).map_err(|error| error.to_string())?;
    let mut startup = flags.apply_to(Startup::of(&document).map_err(|error| error.to_string())?);

    // A daemon may change its folder.
    let start_folder = std::env::current_dir().unwrap_or_default();
    startup.log.path.path = start_folder.join(&startup.log.path.path);
    let unmet_limits = apply_to_process(&startup)?;
    let mut settings = Settings::default();
    let config = configure(document, start_folder.join(file), &startup, env, &mut settings)?;
    for key in unmet_limits {
        log::warn!("the limit cannot be raised to {key}");
    }
    settings.pid_file = flags.pidfile.or(settings.pid_file).or(Some("supervisord.pid".into()));
    settings.identifier = flags.identifier.or(settings.identifier);

    let is_text = config.options.log_format == LogFormat::Text;
    let mut log = Log::new(startup.log_level);
    let mut daemon = None;
    if startup.stays_in_foreground {
        if is_text && !startup.is_silent {
            log.add_stream(Stream::Output);
        }
        log.add_file(startup.log);
    } else {
        if is_text {
            log.add_stream(Stream::Output);
        }
        log.set_readable_at(startup.log.path.clone());
        daemon = Some(daemonise(startup.log)?);
    }
    let facade = Facade::as_supervisord(settings, start_folder, log);
    let detach = || {
        if let Some(daemon) = daemon {
            daemon.detach();
        }
    };
    Ok(runtime::supervise(config, facade, parent, detach)?.code)
}

impl Flags {
    fn apply_to(&self, file: Startup) -> Startup {
        let mut log = file.log;
        log.path.path = self.logfile.clone().unwrap_or(log.path.path);
        log.max_size = self.logfile_maxbytes.or(log.max_size).filter(|&size| size > 0);
        log.backups = self.logfile_backups.map_or(log.backups, u32::from);
        Startup {
            stays_in_foreground: self.nodaemon || file.stays_in_foreground,
            is_silent: self.silent || file.is_silent,
            user: self.user.clone().or(file.user),
            directory: self.directory.clone().or(file.directory),
            umask: self.umask.or(file.umask),
            log_level: self.loglevel.unwrap_or(file.log_level),
            min_descriptors: self.minfds.or(file.min_descriptors),
            min_processes: self.minprocs.or(file.min_processes),
            log,
        }
    }
}

/// The programs of the file, with the options that lameduck's variables give and supervisord's
/// policies.
fn configure(
    document: Document,
    path: PathBuf,
    startup: &Startup,
    env: &Env<'_>,
    settings: &mut Settings,
) -> Result<Config, Faults> {
    let mut args = env.args()?;
    let mut filter = env.get(LOG_FILTER);
    let is_quiet =
        startup.log_level < Level::Warn || (startup.is_silent && startup.stays_in_foreground);
    if is_quiet || startup.log_level > Level::Info {
        args.output.quiet = is_quiet;
        args.output.verbose = if startup.log_level > Level::Debug { 2 } else { 1 };
        filter = None;
    }
    cli::install_log(&args, filter)?;
    if startup.log_level == Level::Warn {
        log::set_max_level(log::max_level().min(LevelFilter::Warn));
    }
    env.warn_of_unknown();

    let mut collector = Collector::new(args.common.user.as_ref());
    if let Err(error) = file::read(&document, Role::Server, &mut collector, settings) {
        collector.note_unread_part(error);
    }
    drop(document);
    let mut services = collector.into_services()?;
    // supervisord keeps running with no program, as lameduck does with --pause.
    services.push(ServiceSpec::command(Vec::new()));

    args.common.config = vec![path];
    let stop_signals = SignalSet::EMPTY.with(Signal::TERM).with(Signal::INT).with(Signal::QUIT);
    args.stop.stop_on.get_or_insert(stop_signals);
    args.stop.second_signal.get_or_insert(SecondSignal::Ignore);
    let mut config = cli::config::build(args, services)?;
    config.options.format = Some(Format::Supervisord(Role::Server));
    config.options.signal_policy = SignalPolicy::Handle;
    config.options.cut_off_policy = CutOffPolicy::Report;
    config.options.logs_lifecycle = config.options.log_format == LogFormat::Json;
    Ok(config)
}

/// Sets the limits, the user, and a daemon's folder and umask. Returns the keys of the limits that
/// are too high.
fn apply_to_process(startup: &Startup) -> Result<Vec<&'static str>, String> {
    let limits = [
        ("minfds", Resource::RLIMIT_NOFILE, startup.min_descriptors),
        ("minprocs", Resource::RLIMIT_NPROC, startup.min_processes),
    ];
    let mut unmet = Vec::new();
    for (key, resource, least) in limits {
        let Some(least) = least else {
            continue;
        };
        if !daemon::raise_limit(resource, least.into()) {
            unmet.push(key);
        }
    }

    if let Some(user) = &startup.user {
        let account = users::find(user)?;
        if account.uid != nix::unistd::geteuid().as_raw() {
            users::assume(&account).map_err(|errno| {
                format!("cannot become user {}: {}", account.uid, reason(errno))
            })?;
        }
    }

    if !startup.stays_in_foreground {
        stat::umask(Mode::from_bits_truncate(startup.umask.unwrap_or(0o022)));
        if let Some(folder) = &startup.directory {
            std::env::set_current_dir(folder)
                .map_err(|error| format!("directory {}: {}", path_name(folder), reason(error)))?;
        }
    }
    Ok(unmet)
}

fn daemonise(log: LogFile) -> Result<Daemon, String> {
    let mut file = RotatingFile::new(log);
    // The file also gets the output of programs with no log file, which supervisord keeps private.
    let forked = if let Err(WriteError::Failed(error)) = file.open_privately() {
        log::warn!("cannot write the log file {}: {}", file.spec.path, reason(error));
        daemon::fork(OWN_ERROR, |mut output| _ = io::copy(&mut output, &mut io::sink()))
    } else {
        daemon::fork(OWN_ERROR, |output| keep_log(output, file))
    };
    forked.map_err(reason)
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
