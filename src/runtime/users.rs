//! Checks, before anything is started, that lameduck can switch to each user and signal it.

use crate::config::{Config, ServiceSpec};
use crate::sys::reason;
use crate::sys::users::{self, Account, Obstacle};
use std::collections::BTreeSet;

pub fn verify(config: &Config) -> Result<(), String> {
    let essential = accounts(config, |spec| spec.is_essential);
    for account in accounts(config, |_| true) {
        match users::try_as(&account) {
            Ok(()) => {}
            // A service that is not essential only fails to start.
            Err(Obstacle::Becoming(_)) if !essential.contains(&account) => {}
            Err(obstacle) => return Err(explain(obstacle, &account)),
        }
    }
    Ok(())
}

/// The accounts of the wanted services, and the account of `--user`.
fn accounts(config: &Config, is_wanted: fn(&ServiceSpec) -> bool) -> BTreeSet<Account> {
    let wanted = config.services.iter().filter(|spec| is_wanted(spec));
    let of_services = wanted.filter_map(|spec| spec.user.as_ref());
    let named = BTreeSet::from_iter(of_services.chain(&config.options.user));

    // A user that a step has yet to create takes the same capabilities as any other.
    named.into_iter().map(|user| users::find(user).unwrap_or_else(|_| Account::nobody())).collect()
}

fn explain(obstacle: Obstacle, account: &Account) -> String {
    let Account { uid, gid, .. } = account;
    match obstacle {
        Obstacle::Becoming(errno) => format!(
            "cannot become user {uid}:{gid}: {}; lameduck must be root, with CAP_SETUID and CAP_SETGID",
            reason(errno)
        ),
        Obstacle::Signalling => {
            format!("lameduck could not stop what runs as user {uid}; it needs CAP_KILL")
        }
    }
}
