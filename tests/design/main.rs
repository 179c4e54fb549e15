//! What the design promises: layers without a cycle, and a verdict that depends on nothing but what a script does.

#[path = "../common/mod.rs"]
mod common;
mod layers;
mod properties;
mod syntax;
