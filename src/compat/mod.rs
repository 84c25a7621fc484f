//! What lameduck does in the place of another program. The core knows only the policies that are
//! set here.

pub mod supervisord;
