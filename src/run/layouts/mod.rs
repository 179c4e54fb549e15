//! Runs that lay their variables out on a mesh by rules: a Keras layout map, or JAX partition rules.

mod jax;
mod keras;
mod order;
mod refusal;

pub(crate) use jax::{Comparison, Habit, JaxRun, Pair, Spelling};
pub(crate) use keras::{Batch, Entry, KerasRun, Moment, Optimizer};
pub(crate) use order::{Activation, Backend, Lapse, LateBackend, Strays, Unused};
pub(crate) use refusal::{BadCall, BadRule, Certainty, Positional, Reason, Refusal};
