//! The engine against a model kernel, and against events written out by hand.

mod cases;
mod checks;
mod control;
mod daemons;
mod drain;
mod driver;
mod dropped;
mod early_call;
mod kernel;
mod killing;
mod notify;
mod properties;
mod results;
mod rule;
mod scans;
mod scenario;
mod sequence;
mod services;
mod shapes;
mod signals;
mod terminal;
mod traffic;
mod world;
