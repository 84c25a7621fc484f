//! Which process gets which signal, and when. Nothing here sends one.

pub mod choice;
pub mod decision;
pub mod evidence;
mod facts;
pub mod forecast;
pub mod programs;
mod rules;
pub mod strategy;
