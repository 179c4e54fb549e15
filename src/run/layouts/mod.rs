//! Runs that lay their variables out on a mesh: by a Keras layout map, JAX partition rules or Flax's annotations.

mod flax;
mod jax;
mod keras;
mod order;
mod refusal;

pub(crate) use flax::{FlaxLapse, FlaxRun, Home, Put, Way};
pub(crate) use jax::{Comparison, Habit, JaxRun, Pair, Spelling};
pub(crate) use keras::{Batch, Entry, KerasRun, Moment, Optimizer, Samples};
pub(crate) use order::{Activation, Backend, Lapse, LateBackend, Strays, Unused};
pub(crate) use refusal::{BadCall, BadRule, Certainty, Positional, Reason, Refusal};
