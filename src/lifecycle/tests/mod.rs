//! The lifecycle against a model kernel, and against events written out by hand.

mod cases;
mod driver;
mod kernel;
mod properties;
mod scenario;
mod terminal;
mod world;
