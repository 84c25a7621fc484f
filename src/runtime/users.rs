//! Making sure, before anything is started, that each user can be taken on.

use crate::config::Config;
use crate::sys::reason;
use crate::sys::users;
use crate::sys::users::Obstacle;
use crate::types::process::User;

pub fn rehearse(config: &Config) -> Result<(), String> {
    let mut tried: Vec<&User> = Vec::new();
    let of_services = config.services.iter().filter_map(|it| it.user.as_ref());
    for user in of_services.chain(&config.user) {
        if tried.contains(&user) {
            continue;
        }
        tried.push(user);
        let (uid, gid) = (user.uid, user.gid);
        users::rehearse(user).map_err(|obstacle| match obstacle {
            Obstacle::Becoming(errno) => format!(
                "cannot become user {uid}:{gid}: {}; lameduck must be root, with CAP_SETUID and CAP_SETGID",
                reason(&errno.into())
            ),
            Obstacle::Signalling => format!("lameduck could not stop what runs as user {uid}; it needs CAP_KILL"),
        })?;
    }
    Ok(())
}
