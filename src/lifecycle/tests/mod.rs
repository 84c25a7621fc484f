//! The lifecycle against a model kernel, and against events written out by hand.

mod cases;
mod driver;
mod kernel;
mod properties;
mod results;
mod rule;
mod scenario;
mod shapes;
mod signals;
mod terminal;
mod traffic;
mod world;
