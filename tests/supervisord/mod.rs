//! supervisord's files and names.

mod beside;
mod files;
mod its_log;
mod listeners;
mod rpc;
mod running;
mod third_parties;

use crate::support::{Place, Run, Scratch, programs};

const FOLDER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/supervisord");

/// With each of its names as a link to lameduck.
fn with_links() -> Scratch {
    with_links_named(&["supervisord", "supervisorctl", "pidproxy"])
}

fn with_links_named(names: &[&str]) -> Scratch {
    let scratch = Scratch::new();
    for name in names {
        std::os::unix::fs::symlink(&*programs::LAMEDUCK, scratch.path("bin").join(name)).unwrap();
    }
    scratch
}

fn serve(place: Place, file: &str) -> Run {
    with_links().write("supervisord.conf", file).run(place, "supervisord -n -c supervisord.conf")
}

fn ctl(scratch: &Scratch, arguments: &str) -> Run {
    scratch.run(Place::Wrapper, &format!("supervisorctl -c supervisord.conf {arguments}"))
}
