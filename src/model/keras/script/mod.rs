//! Models that a script builds by hand.

use crate::error::{Error, Result};
use crate::model::Model;
use crate::python::{CallId, Trace};
use crate::setup::Setup;

/// A model that a script builds by hand.
#[derive(Clone, Debug)]
pub(crate) struct HandBuilt {
    pub model: Model,
    /// For each layer, the call that constructed it.
    pub constructed: Vec<Option<CallId>>,
    /// For each variable, the call during which Keras creates it; `None` if only `fit` would.
    pub created: Vec<Option<CallId>>,
}

/// The model made by `call`: a backbone's constructor, `keras.Sequential` or `keras.Model`.
pub(crate) fn from_script(_trace: &Trace, _call: CallId, _setup: &mut Setup) -> Result<HandBuilt> {
    Err(Error::new("hand-built models are not read yet"))
}
