//! What the environment says of the platform that lameduck runs on.

use super::policy::{PlatformLimit, SecondSignal};
use crate::sys;
use crate::types::Pid;
use std::path::Path;
use std::time::Duration;

/// No platform tells a process its limit, and Docker's limit is the commonest.
pub const DOCKER_LIMIT: Duration = Duration::from_secs(10);
const FLY_AND_NOMAD_LIMIT: Duration = Duration::from_secs(5);

fn has(variable: &str) -> bool {
    std::env::var_os(variable).is_some_and(|value| !value.is_empty())
}

/// A kubelet repeats its signal after containerd restarts, and Heroku may at any time.
pub fn second_signal() -> SecondSignal {
    if has("DYNO") || (has("KUBERNETES_SERVICE_HOST") && sys::own_pid() == Pid::INIT) {
        SecondSignal::ForceUnlessRepeated
    } else {
        SecondSignal::Force
    }
}

/// Kubernetes, ECS, Heroku and systemd all allow 30 s or more by default.
pub fn limit() -> PlatformLimit {
    let variables = [
        "KUBERNETES_SERVICE_HOST",
        "ECS_CONTAINER_METADATA_URI_V4",
        "ECS_CONTAINER_METADATA_URI",
        "DYNO",
    ];
    let has_marker =
        || ["/.dockerenv", "/run/.containerenv"].iter().any(|marker| Path::new(marker).exists());
    if variables.into_iter().any(has) || is_systemds_main_process() {
        PlatformLimit::Known
    } else if sys::own_pid() == Pid::INIT || has("container") || has_marker() {
        PlatformLimit::Assumed
    } else {
        PlatformLimit::None
    }
}

/// The platform's default limit, where that is under 30 s.
pub fn short_limit() -> Option<Duration> {
    if has("FLY_MACHINE_ID") || has("NOMAD_ALLOC_ID") {
        return Some(FLY_AND_NOMAD_LIMIT);
    }
    match limit() {
        PlatformLimit::Assumed => Some(DOCKER_LIMIT),
        PlatformLimit::Known | PlatformLimit::None => None,
    }
}

pub fn is_systemds_main_process() -> bool {
    // Before version 248 there is only `INVOCATION_ID`, which descendants inherit too.
    let by_old_systemd =
        || !has("SYSTEMD_EXEC_PID") && has("INVOCATION_ID") && sys::parent_pid() == Pid::INIT;
    sys::is_named_by("SYSTEMD_EXEC_PID") || by_old_systemd()
}

/// systemd's socket, if it is a Unix socket. Any other kind, such as vsock, is left to the command.
pub fn notify_socket() -> Option<Vec<u8>> {
    let address = std::env::var_os("NOTIFY_SOCKET")?.into_encoded_bytes();
    match address.first() {
        Some(b'/' | b'@') => Some(address),
        _ => None,
    }
}

/// Kubernetes gives each pod variables that locate every Service of its namespace, such as
/// `LAMEDUCK_DRAIN_PORT=tcp://10.0.0.1:80` for one named `lameduck-drain`.
pub fn is_service_link(name: &str, value: &[u8]) -> bool {
    let is_url = [b"tcp://", b"udp://", b"sctp:/"].iter().any(|scheme| value.starts_with(*scheme));
    let is_numbered = |rest: &str| rest.starts_with(|letter: char| letter.is_ascii_digit());
    (name.ends_with("_PORT") && is_url)
        || name.ends_with("_SERVICE_HOST")
        || name.contains("_SERVICE_PORT")
        || name.split("_PORT_").skip(1).any(is_numbered)
}
