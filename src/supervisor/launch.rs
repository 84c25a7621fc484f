//! Starting the command, the services, the hooks and the checks.

use super::Supervisor;
use crate::health::Monitor;
use crate::lifecycle::{Hook, Job};
use crate::plan::{Check, Plan, Service, ServiceId};
use crate::process::Pid;
use crate::sys::files::StartFolder;
use crate::sys::program;
use crate::sys::spawn::{self, Failure, Launch, Streams};

fn spawn_from(folder: &StartFolder, launch: Launch<'_>) -> Result<Pid, Failure> {
    folder.visit(|| Ok(spawn::spawn(launch)))?
}

/// Runs `launch` from the start folder, with the environment and `workdir` of `service`.
pub fn spawn_as(
    service: &Service,
    launch: Launch<'_>,
    folder: &StartFolder,
) -> Result<Pid, Failure> {
    let (env, workdir) = (&service.env[..], service.workdir.as_deref());
    spawn_from(
        folder,
        Launch {
            env,
            workdir,
            ..launch
        },
    )
}

/// Whether anything is started, or any file written, after the command has been.
fn needs_start_folder(plan: &Plan) -> bool {
    let runs_later = |(id, service): (ServiceId, &Service)| {
        plan.command() != Some(id) || matches!(service.ready_check, Some(Check::Exec(_)))
    };
    plan.pre_stop.is_some()
        || plan.post_stop.is_some()
        || plan.services.iter().enumerate().any(runs_later)
        || plan
            .ready_file
            .iter()
            .chain(&plan.report)
            .any(|path| path.is_relative())
}

impl Supervisor<'_> {
    /// Returns the pid, or the exit code that stands for the failure.
    pub(super) fn start(&mut self, job: Job) -> Result<Pid, u8> {
        let plan = self.plan;
        let (words, result) = match job {
            Job::Service(id) => (&plan.services[id].words[..], self.start_service(id)),
            Job::Hook(hook) => {
                let (words, env) = match hook {
                    Hook::PreStop => (&plan.pre_stop, None),
                    Hook::PostStop { exit_code } => (
                        &plan.post_stop,
                        Some(("EXIT_CODE".into(), exit_code.to_string())),
                    ),
                };
                let words = words.as_deref().unwrap_or_default();
                let launch = Launch {
                    env: env.as_slice(),
                    ..Launch::new(words, Streams::Output)
                };
                (words, spawn_from(&self.folder, launch))
            }
        };
        let program = words
            .first()
            .map(|word| word.to_string_lossy())
            .unwrap_or_default();
        match &result {
            Ok(pid) => log::debug!("started \"{program}\" as pid {pid}"),
            Err(failure) => log::error!("cannot run \"{program}\": {}", failure.cause),
        }
        result.map_err(|failure| failure.code)
    }

    fn start_service(&mut self, id: ServiceId) -> Result<Pid, Failure> {
        let service = &self.plan.services[id];
        let result = if self.plan.command() == Some(id) {
            self.start_command(service)
        } else {
            spawn_as(
                service,
                Launch::new(&service.words, Streams::Output),
                &self.folder,
            )
        };
        let pid = result?;
        self.census.add_group(pid);
        let monitor = Monitor::new(service, self.plan.ready_interval, self.now());
        self.monitors.extend(monitor.map(|monitor| (id, monitor)));
        Ok(pid)
    }

    fn start_command(&mut self, command: &Service) -> Result<Pid, Failure> {
        let terminal = self.job_control.terminal_for_start();
        let launch = Launch {
            terminal: terminal.as_ref(),
            ..Launch::new(&command.words, Streams::Everything)
        };
        let result = spawn::spawn(launch);
        if let Some(terminal) = terminal {
            self.job_control
                .on_started(&terminal, result.as_ref().ok().copied());
        }
        self.program = command.words.first().map(|name| program::anchored(name));
        self.let_go_of_inheritance();
        result
    }

    /// Once the command has the inherited descriptors, lameduck's copies would only keep pipes
    /// and sockets open after the command closed them.
    pub(super) fn let_go_of_inheritance(&mut self) {
        self.fill_watchlist();
        let listener = self
            .outputs
            .endpoint
            .as_ref()
            .map(|endpoint| endpoint.listener_fd());
        let own: Vec<_> = self.watchlist.fds().chain(listener).collect();
        self.folder.leave(needs_start_folder(self.plan), &own);
    }
}
