//! The exit code, in two steps: each exit is folded into its service's result, and then a table
//! picks among the results.

pub mod code;
pub mod result;
