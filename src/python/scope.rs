//! Names, functions and objects of the script's own.

#[derive(Debug)]
pub(crate) struct Function;

#[derive(Debug)]
pub(crate) struct Object;
