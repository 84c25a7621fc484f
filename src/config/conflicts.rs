//! Mistakes that show only in the plan as a whole.

use super::{Check, Config, Phase, ServiceSpec, budget};
use crate::types::text::program_name;
use std::net::SocketAddr;

pub fn check(config: &Config) -> Result<(), String> {
    if config.report.is_some() && config.report == config.ready_file {
        return Err("--report and --ready-file name the same file".into());
    }
    let is_own = |checked: &SocketAddr| {
        let mut own = config.health_listen.iter().flat_map(|listen| &listen.0);
        own.any(|own| {
            own == checked
                || (own.ip().is_unspecified()
                    && checked.ip().is_loopback()
                    && own.port() == checked.port())
        })
    };
    for service in &config.services {
        if service.checks().flat_map(Check::addresses).any(is_own) {
            return Err(format!(
                "a check of {} would reach --health-listen; give it the server's port",
                service.title()
            ));
        }
    }
    budget::check(config)?;
    warn_of_shell_syntax(config);
    Ok(())
}

/// `migrate && seed` would run only `migrate`, and pass for a success.
fn warn_of_shell_syntax(config: &Config) {
    let services = config
        .services
        .iter()
        .filter(|service| service.phase != Phase::Command);
    let checks = config
        .services
        .iter()
        .flat_map(ServiceSpec::checks)
        .filter_map(|check| match check {
            Check::Exec(words) => Some(words),
            _ => None,
        });
    let hooks = config.pre_stop.iter().chain(&config.post_stop);
    for words in services
        .map(|service| &service.argv)
        .chain(checks)
        .chain(hooks)
    {
        if let Some(operator) = words.iter().find(|&word| {
            ["&&", "||", "|", ">", ">>"]
                .iter()
                .any(|known| word == known)
        }) {
            let (operator, program) = (operator.display(), program_name(words));
            log::warn!(
                "\"{operator}\" is only an argument to \"{program}\", which runs without a shell; for a script, use sh -c '...'"
            );
        }
    }
}
