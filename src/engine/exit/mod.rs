//! The exit code, in two steps: each exit is folded into its service's result, and then the
//! result that takes precedence gives the code.

pub mod code;
pub mod result;
