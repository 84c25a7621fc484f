//! Checks, before anything is started, that lameduck can switch to each user and signal it.

use crate::config::{Config, ServiceSpec};
use crate::sys::reason;
use crate::sys::users::{self, Account, Obstacle};
use std::collections::BTreeSet;

pub fn verify(config: &Config) -> Result<(), String> {
    // One that a step has yet to create takes the same capabilities as any other.
    let accounts = |is_wanted: fn(&ServiceSpec) -> bool| {
        let of_services =
            config.services.iter().filter(|it| is_wanted(it)).filter_map(|it| it.user.as_ref());
        let all = BTreeSet::from_iter(of_services.chain(&config.options.user));
        BTreeSet::from_iter(
            all.into_iter().map(|it| users::find(it).unwrap_or_else(|_| Account::nobody())),
        )
    };
    let needed = accounts(|it| it.is_essential);
    for user in accounts(|_| true) {
        let (uid, gid) = (user.uid, user.gid);
        // A service that is not essential then only fails to start.
        let is_spared =
            |it: &Obstacle| matches!(it, Obstacle::Becoming(_)) && !needed.contains(&user);
        users::try_as(&user).or_else(|it| if is_spared(&it) { Ok(()) } else { Err(it) }).map_err(|obstacle| match obstacle {
            Obstacle::Becoming(errno) => format!(
                "cannot become user {uid}:{gid}: {}; lameduck must be root, with CAP_SETUID and CAP_SETGID",
                reason(errno)
            ),
            Obstacle::Signalling => format!("lameduck could not stop what runs as user {uid}; it needs CAP_KILL"),
        })?;
    }
    Ok(())
}
