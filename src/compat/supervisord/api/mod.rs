//! supervisord's operations, built on the control protocol and shared by `ctl/` and `rpc/`.

mod fault;
pub mod groups;
pub mod logs;
pub mod processes;
mod program;

pub use fault::{Code, Fault};
pub use program::{Name, ProcessInfo, Program};

use crate::control::channel::Connector;
use crate::control::client::{self, Route};
use crate::control::protocol::{Command, Processes, Query, Request};
use crate::control::reply::{Refusal, Reply};
use crate::control::status::{Readiness, Status};
use crate::output::replies;
use crate::types::Pid;
use nix::errno::Errno;
use std::time::Duration;

/// The timeout for requests about logs, whose volume may be stalled. Every other request is sure to
/// be answered.
const LOG_TIMEOUT: Duration = Duration::from_secs(10);

/// A running lameduck, as its client sees it.
pub struct Server {
    pub pid: Pid,
    /// With no connector, the server is reached by a signal.
    connector: Option<Connector>,
    pub identifier: String,
}

impl Server {
    pub fn with_pid(pid: Pid) -> Self {
        Self { pid, connector: None, identifier: String::new() }
    }

    pub fn inherited(pid: Pid, connector: Connector, identifier: String) -> Self {
        Self { pid, connector: Some(connector), identifier }
    }

    pub fn connector(&self) -> Option<&Connector> {
        self.connector.as_ref()
    }

    /// A refusal is a reply too, for the caller to judge.
    fn exchange(&self, request: &Request, timeout: Option<Duration>) -> Result<Reply, Fault> {
        let route = match &self.connector {
            Some(connector) => Route::Inherited(connector),
            None => Route::Pid(self.pid),
        };
        client::send_by(route, request, timeout).map_err(|errno| match errno {
            Errno::EPIPE | Errno::ECONNRESET if self.connector.is_some() => {
                Code::ShutdownState.into()
            }
            errno => Code::Failed.with(client::describe_error(self.pid, errno)),
        })
    }

    /// Turns a refusal into a fault. An order that has failed for only some services is no fault,
    /// since its reply names them.
    fn ask(&self, request: Request) -> Result<Reply, Fault> {
        match self.exchange(&request, None)? {
            Reply::Refused(refusal) => Err(refusal.into()),
            reply => Ok(reply),
        }
    }

    pub fn is_shutting_down(&self) -> Result<bool, Fault> {
        Ok(self.ask(Request::Query(Query::Readiness))? == Reply::Readiness(Readiness::Stopping))
    }

    pub fn check_not_shutting_down(&self) -> Result<(), Fault> {
        if self.is_shutting_down()? { Err(Code::ShutdownState.into()) } else { Ok(()) }
    }

    /// With no name, the status is of all the services.
    pub fn status(&self, names: Vec<String>) -> Result<Status, Fault> {
        match self.ask(Request::Query(Query::Status { names, processes: Processes::No }))? {
            Reply::Status(status) => Ok(status),
            _ => Err(unexpected_reply()),
        }
    }

    /// The programs, in the order that they start.
    pub fn programs(&self) -> Result<Vec<Program>, Fault> {
        self.status(Vec::new()).map(Program::all_of)
    }

    /// `name` is `NAME` or `GROUP:NAME`.
    pub fn program(&self, name: &str) -> Result<Program, Fault> {
        let is_meant = |program: &Program| program.is_named(name);
        let named = match self.status(vec![name.into()]) {
            Ok(status) => Program::all_of(status).into_iter().find(is_meant),
            Err(fault) if fault.is(Code::BadName) => self.programs()?.into_iter().find(is_meant),
            Err(fault) => return Err(fault),
        };
        named.ok_or_else(|| Code::BadName.with(name))
    }

    pub fn group(&self, name: &str) -> Result<Vec<Program>, Fault> {
        let mut members = self.programs()?;
        members.retain(|program| program.group == name);
        if members.is_empty() { Err(Code::BadName.with(name)) } else { Ok(members) }
    }

    /// Each definition is a JSON object.
    pub fn definitions(&self) -> Result<Vec<String>, Fault> {
        match self.ask(Request::Query(Query::Definitions))? {
            Reply::Definitions(definitions) => Ok(definitions),
            _ => Err(unexpected_reply()),
        }
    }

    pub fn shut_down(&self) -> Result<(), Fault> {
        self.ask(Request::Command(Command::Shutdown)).map(drop)
    }
}

fn unexpected_reply() -> Fault {
    Code::Failed.with("the server has answered another question")
}

impl From<Refusal> for Fault {
    fn from(refusal: Refusal) -> Self {
        use crate::control::reply::Objection::{NotRunning, OrderDuringStop, RestartDuringStop};
        let why = replies::refusal(&refusal).join("; ");
        match refusal {
            Refusal::UnknownName { name, .. } => Code::BadName.with(name),
            Refusal::ShuttingDown | Refusal::Objection(_, OrderDuringStop | RestartDuringStop) => {
                Code::ShutdownState.into()
            }
            Refusal::Objection(service, NotRunning) => Code::NotRunning.with(service.name),
            Refusal::NoFiles | Refusal::BadFiles(_) | Refusal::CannotStart(_) => {
                Code::CantReread.with(why)
            }
            Refusal::NoLog | Refusal::InputClosed => Code::NoFile.with(why),
            Refusal::OtherNamespace
            | Refusal::OtherUser
            | Refusal::TooLong
            | Refusal::UnknownRequest
            | Refusal::Objection(..)
            | Refusal::BadLog(_)
            | Refusal::InputFull => Code::Failed.with(why),
        }
    }
}
