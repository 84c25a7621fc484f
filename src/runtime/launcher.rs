//! Starting the command, the services, the hooks and the checks.

use super::prefixer::Prefixer;
use crate::config::{Check, CheckId, Plan, Service};
use crate::engine::{Event, Hook, Owner, Start};
use crate::sys;
use crate::sys::descriptors;
use crate::sys::folder::StartFolder;
use crate::sys::poll::{Interest, PollSet};
use crate::sys::spawn;
use crate::sys::spawn::{Launch, Spawned, Streams, Variable};
use crate::sys::terminal::Terminal;
use crate::types::process::{ExitStatus, Pid};
use crate::types::text;
use std::ffi::OsString;

/// systemd sets these to the pid that it means its sockets and its watchdog for.
const PID_VARIABLES: [&str; 2] = ["LISTEN_PID", "WATCHDOG_PID"];

pub struct Launcher<'p> {
    plan: &'p Plan,
    folder: StartFolder,
    /// Where lameduck takes notifications.
    notify_socket: Option<OsString>,
    inherited_limit: Option<usize>,
    /// Those that have not yet said whether their program runs.
    pending: Vec<(Owner, Spawned)>,
    /// The command, and the exit code by which a CRLF in its `#!` line would show.
    suspect: Option<(Pid, u8)>,
}

impl<'p> Launcher<'p> {
    pub fn new(
        plan: &'p Plan,
        notify_socket: Option<OsString>,
        inherited_limit: Option<usize>,
    ) -> Self {
        let mut launcher = Self {
            plan,
            folder: StartFolder::default(),
            notify_socket,
            inherited_limit,
            pending: Vec::new(),
            suspect: None,
        };
        if (plan.command()).is_none_or(|id| plan.services[id].is_placeholder()) {
            launcher.let_go_of_inheritance();
        }
        launcher
    }

    pub fn folder(&self) -> &StartFolder {
        &self.folder
    }

    /// Once the command has the inherited descriptors, lameduck's copies would only keep pipes
    /// and sockets open after the command closed them.
    fn let_go_of_inheritance(&mut self) {
        descriptors::close_inherited(self.plan.services.len() == 1);
        let mut files = self.plan.ready_file.iter().chain(&self.plan.report);
        let will_return = !self.plan.runs_one_program() || files.any(|path| path.is_relative());
        self.folder.leave(will_return);
    }

    fn is_command(&self, owner: Owner) -> bool {
        self.plan.command().map(Owner::Service) == Some(owner)
    }

    /// Forks, and tells of the child or of why there is none.
    pub fn start(&mut self, start: Start, prefixer: &mut Prefixer, tell: &mut dyn FnMut(Event)) {
        let (plan, owner) = (self.plan, start.owner);
        let terminal = start.wants_terminal.then(Terminal::find).flatten();
        let terminal = terminal.filter(Terminal::is_ours);
        let exit_code = start.exit_code.map(|code| OsString::from(code.to_string()));
        let mut launch = Launch::new(words_of(plan, owner), Streams::Output);
        launch.tag = (!plan.runs_one_program()).then(|| owner.tag());
        (launch.terminal, launch.file_limit) = (terminal.as_ref(), self.inherited_limit);
        let service = match owner {
            Owner::Service(id) | Owner::Check(CheckId { service: id, .. }) => {
                Some(&plan.services[id])
            }
            Owner::Hook(_) => None,
        };
        launch.user = service.map_or(&plan.user, |service| &service.user).as_ref();
        launch
            .env
            .extend(launch.user.map(|user| Variable::Set("HOME", &user.home)));
        let is_heard = self.is_command(owner)
            || matches!(owner, Owner::Service(id) if plan.services[id].ready_check == Some(Check::Notify));
        launch
            .env
            .extend(self.notify_socket.as_ref().map(|socket| match is_heard {
                true => Variable::Set("NOTIFY_SOCKET", socket),
                false => Variable::Unset("NOTIFY_SOCKET"),
            }));
        match owner {
            _ if self.is_command(owner) => stand_in_for_lameduck(&mut launch),
            Owner::Service(id) => run_as(&plan.services[id], &mut launch),
            Owner::Check(id) => {
                launch.streams = Streams::Nothing;
                run_as(&plan.services[id.service], &mut launch);
            }
            Owner::Hook(_) => {
                let variable = exit_code
                    .as_ref()
                    .map(|code| Variable::Set("EXIT_CODE", code));
                launch.env.extend(variable);
            }
        }
        let prefixed = service.filter(|it| it.is_prefixed && matches!(owner, Owner::Service(_)));
        let spawned = prefixed.map(|it| prefixer.pipes_for(it)).transpose();
        let child = match spawned
            .and_then(|outputs| spawn::spawn(&Launch { outputs, ..launch }, &self.folder))
        {
            Ok(spawned) => {
                let pid = spawned.pid;
                self.pending.push((owner, spawned));
                Ok(pid)
            }
            Err(error) => {
                tell(Event::Started(
                    owner,
                    Err(cannot_run(plan, owner, &sys::reason(&error))),
                ));
                Err(spawn::CANNOT_RUN)
            }
        };
        tell(Event::Forked {
            owner,
            child,
            took_terminal: terminal.is_some(),
        });
        if self.is_command(owner) {
            self.let_go_of_inheritance();
        }
    }

    pub fn watch(&self, poll_set: &mut PollSet) {
        for (_, spawned) in &self.pending {
            poll_set.add(spawned.fd(), Interest::Read);
        }
    }

    /// Tells of each start, among those that `may_have_answered`, whose result is now known.
    pub fn collect(
        &mut self,
        may_have_answered: &dyn Fn(&Spawned) -> bool,
        tell: &mut dyn FnMut(Event),
    ) {
        self.pending.retain_mut(|(owner, spawned)| {
            let Some(answer) = may_have_answered(spawned)
                .then(|| spawned.answer())
                .flatten()
            else {
                return true;
            };
            self.suspect = self
                .suspect
                .or(answer.code_of_crlf.map(|code| (spawned.pid, code)));
            let failure = answer.failure.map(|it| cannot_run(self.plan, *owner, &it));
            tell(Event::Started(*owner, failure.map_or(Ok(()), Err)));
            false
        });
    }

    /// A start's result must be told before the exit.
    pub fn on_reaped(&mut self, pid: Pid, status: ExitStatus, tell: &mut dyn FnMut(Event)) {
        self.collect(&|spawned| spawned.pid == pid, tell);
        let suspect = self.suspect.take_if(|suspect| suspect.0 == pid);
        if let Some(command) = self.plan.command()
            && suspect == Some((pid, status.code()))
        {
            log::error!(
                "{}",
                cannot_run(self.plan, Owner::Service(command), spawn::CRLF)
            );
        }
    }
}

fn words_of(plan: &Plan, owner: Owner) -> &[OsString] {
    match owner {
        Owner::Service(id) => &plan.services[id].words,
        Owner::Hook(Hook::PreStop) => plan.pre_stop.as_deref().unwrap_or_default(),
        Owner::Hook(Hook::PostStop) => plan.post_stop.as_deref().unwrap_or_default(),
        Owner::Check(id) => match plan.check(id) {
            Some(Check::Exec(words)) => words,
            _ => &[],
        },
    }
}

fn cannot_run(plan: &Plan, owner: Owner, cause: &str) -> String {
    text::cannot_run(words_of(plan, owner), cause)
}

fn stand_in_for_lameduck(launch: &mut Launch<'_>) {
    launch.streams = Streams::Everything;
    let renamed = PID_VARIABLES
        .into_iter()
        .filter(|name| sys::is_named_by(name));
    launch.env.extend(renamed.map(Variable::SetToOwnPid));
    // It names lameduck by other means, and is checked only where it is set.
    if sys::is_named_by("LISTEN_PID") {
        launch.env.push(Variable::Unset("LISTEN_PIDFDID"));
    }
}

fn run_as<'a>(service: &'a Service, launch: &mut Launch<'a>) {
    let set = |(name, value): &'a (String, OsString)| Variable::Set(name, value.as_ref());
    launch.env.extend(service.env.iter().map(set));
    launch.workdir = service.workdir.as_deref();
}
