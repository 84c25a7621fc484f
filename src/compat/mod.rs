//! What lameduck does in the place of another program. The rest knows only the policies that these set.

pub mod supervisord;
