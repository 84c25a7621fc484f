//! Mistakes that show only in the plan as a whole.

use super::{Check, Phase, Plan, budget};
use crate::text::program_name;
use std::net::SocketAddr;

pub fn check(plan: &Plan) -> Result<(), String> {
    if plan.report.is_some() && plan.report == plan.ready_file {
        return Err("--report and --ready-file name the same file".into());
    }
    let is_own = |checked: &SocketAddr| {
        let mut own = plan.health_listen.iter().flat_map(|listen| &listen.0);
        own.any(|own| {
            own == checked
                || (own.ip().is_unspecified()
                    && checked.ip().is_loopback()
                    && own.port() == checked.port())
        })
    };
    for service in &plan.services {
        if let Some(Check::Tcp(addresses) | Check::Http { addresses, .. }) = &service.ready_check
            && addresses.iter().any(is_own)
        {
            return Err(format!(
                "the ready check of {} would reach --health-listen; give it the server's port",
                service.title()
            ));
        }
    }
    budget::check(plan)?;
    warn_of_shell_syntax(plan);
    Ok(())
}

/// `migrate && seed` would run only `migrate`, and pass for a success.
fn warn_of_shell_syntax(plan: &Plan) {
    let services = plan
        .services
        .iter()
        .filter(|service| service.phase != Phase::Command);
    let checks = plan
        .services
        .iter()
        .filter_map(|service| match &service.ready_check {
            Some(Check::Exec(words)) => Some(words),
            _ => None,
        });
    let hooks = plan.pre_stop.iter().chain(&plan.post_stop);
    for words in services
        .map(|service| &service.words)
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
