//! supervisord's files and names.

mod beside;
mod files;
mod running;

use crate::support::{Scratch, programs};

/// With `supervisord` and `supervisorctl` as links to lameduck.
fn with_links() -> Scratch {
    let scratch = Scratch::new();
    for name in ["bin/supervisord", "bin/supervisorctl"] {
        std::os::unix::fs::symlink(&*programs::LAMEDUCK, scratch.path(name)).unwrap();
    }
    scratch
}
