//! Mistakes that show only in the configuration as a whole.

use super::budget::Budget;
use super::check::Check;
use super::faults::Faults;
use super::graph::{ByEdge, Graph};
use super::output::Destination;
use super::service::ServiceSpec;
use super::top_level::Config;
use super::types::ServiceId;
use crate::sys::users;
use crate::types::program_name;
use std::collections::BTreeSet;
use std::net::SocketAddr;

const SHELL_OPERATORS: [&str; 5] = ["&&", "||", "|", ">", ">>"];

pub fn check(config: &Config) -> Result<(), Faults> {
    let Config { options, services } = config;
    if options.report.is_some() && options.report == options.ready_file {
        return Err("--report and --ready-file name the same file".into());
    }

    let is_own = |checked: &SocketAddr| {
        options.health_listen.iter().flatten().any(|own| {
            let covers = own.ip().is_unspecified() && checked.ip().is_loopback();
            own.port() == checked.port() && (covers || own.ip() == checked.ip())
        })
    };
    for service in services {
        if service.checks().flat_map(Check::addresses).any(is_own) {
            let title = service.title();
            return Err(format!(
                "a check of {title} would reach --health-listen; give it the server's port"
            )
            .into());
        }
    }

    check_users_and_files(config)?;
    Budget::new(options, services).check()?;
    warn_of_shell_syntax(config);
    warn_of_waits(services);
    Ok(())
}

/// An unknown user or a missing folder is a mistake, unless a step that could create it runs first.
fn check_users_and_files(Config { options, services }: &Config) -> Result<(), Faults> {
    let graph = Graph::of(services);
    let ranked = || (0..).map(|index| graph.rank(ServiceId(index))).zip(services);
    let first_step = ranked().filter(|(_, service)| service.is_step()).map(|(rank, _)| rank).min();
    let mut faults = Faults::default();
    let mut seen_users = BTreeSet::new();
    let mut seen_files = BTreeSet::new();
    if first_step.is_none()
        && let Some(user) = &options.user
    {
        seen_users.insert(user);
        users::find(user).map_err(|why| format!("bad value for --user: {why}"))?;
    }

    for (rank, service) in ranked() {
        if first_step.is_some_and(|step| rank > step) {
            continue;
        }
        if let Some(user) = &service.user
            && seen_users.insert(user)
            && let Err(why) = users::find(user)
        {
            faults.add_text(format!("{}: {why}", service.title()));
        }
        for file in service.outputs.iter().filter_map(Destination::file) {
            if seen_files.insert(&file.path.path)
                && let Err(why) = file.check_writable()
            {
                faults.add_text(format!("{}: {why}", service.title()));
            }
        }
    }
    faults.into_result()
}

fn warn_of_waits(services: &[ServiceSpec]) {
    let spec = |ServiceId(index)| &services[index as usize];
    Graph::of(services).propagate(|id, reached: ByEdge<Option<ServiceId>>| {
        if let Some(need) = reached.after
            && spec(id).autostart
        {
            log::warn!(
                "{} will wait for --start {}, which has autostart = false",
                spec(id).title(),
                spec(need).name
            );
        }
        let waited_for = if spec(id).autostart { None } else { Some(id) };
        ByEdge { phase: None, after: waited_for }
    });
}

/// `migrate && seed` would run only `migrate`, and pass for a success.
fn warn_of_shell_syntax(Config { options, services }: &Config) {
    let commands =
        services.iter().filter(|service| !service.is_command()).map(|service| &service.argv);
    let checks = services.iter().flat_map(ServiceSpec::checks).filter_map(Check::argv);
    for argv in commands.chain(checks).chain(options.hooks()) {
        let is_in_argv = |operator: &&str| argv.iter().any(|word| word == operator);
        if let Some(operator) = SHELL_OPERATORS.into_iter().find(is_in_argv) {
            let program = program_name(argv);
            log::warn!(
                "\"{operator}\" is only an argument to \"{program}\", which runs without a shell; for a script, use sh -c '...'"
            );
        }
    }
}
