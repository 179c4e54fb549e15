//! Checks of checkpoints and error logs.

pub(crate) mod empty_tensor;
pub(crate) mod missing_key;
pub(crate) mod partial_tensor;
mod resized_vocabulary;
mod shape_mismatch;
pub(crate) mod stray_prefix;
pub(crate) mod unexpected_key;
pub(crate) mod ungathered_weight;
pub(crate) mod unknown_log;
mod wrong_rank;

use crate::checkpoint::misfit::{Fault, Misfit};
use crate::checkpoint::tensor::show;
use crate::finding::Finding;
use crate::words;

/// One finding for each kind of fault among the tensors of `file`, which is a phrase for messages.
pub(crate) fn of_misfits(file: &str, misfits: &[Misfit]) -> Vec<Finding> {
    let checks =
        [empty_tensor::find, partial_tensor::find, wrong_rank::find, resized_vocabulary::find, shape_mismatch::find];
    checks.iter().filter_map(|find| find(file, misfits)).collect()
}

/// The first misfit with a fault that `pick` takes, what `pick` makes of it, and the names of all such.
fn select<'a, T>(
    misfits: &'a [Misfit],
    pick: impl Fn(Fault) -> Option<T>,
) -> Option<(&'a Misfit<'a>, T, Vec<&'a str>)> {
    let mut picked = misfits.iter().filter_map(|misfit| Some((misfit, pick(misfit.fault)?)));
    let (first, detail) = picked.next()?;
    let names = [first].into_iter().chain(picked.map(|(misfit, _)| misfit)).map(|misfit| &*misfit.tensor.name);
    Some((first, detail, names.collect()))
}

/// "`name` in `file` has shape [0] instead of [8, 32]"
fn has_shape(file: &str, Misfit { tensor, .. }: &Misfit) -> String {
    let expected = tensor.expected.as_ref().map(|shape| format!(" instead of {}", show(shape))).unwrap_or_default();
    format!("{} in {file} has shape {}{expected}", words::code(&tensor.name), show(&tensor.found))
}

/// The end of a message about the first of several tensors.
fn in_all<S>(names: &[S], state: &str) -> String {
    if names.len() > 1 { format!("; {} tensors are {state}", words::number(names.len() as u64)) } else { String::new() }
}

/// "`name`", or "`name` and 3 more tensors".
fn first_of(names: &[&str]) -> Option<String> {
    let (first, rest) = names.split_first()?;
    let more = format!(" and {}", words::count(rest.len() as u64, "more tensor"));
    Some(words::code(first) + if rest.is_empty() { "" } else { &more })
}
