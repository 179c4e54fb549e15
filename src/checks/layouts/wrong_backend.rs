//! # wrong-backend
//!
//! Keras runs on a backend that ignores the distribution.
//!
//! On TensorFlow, and on PyTorch before Keras 3.16, `set_distribution` silently does nothing: the layout map is never
//! used, and the model stays on one device. Keras reads `KERAS_BACKEND` once, as it is first imported, so setting it
//! afterwards changes nothing:
//!
//! ```python
//! import keras
//! os.environ["KERAS_BACKEND"] = "jax"
//! ```
//!
//! Set it before `keras`, `keras_hub` or `tensorflow` is imported, and restart a notebook that has run:
//!
//! ```python
//! os.environ["KERAS_BACKEND"] = "jax"
//! import keras
//! ```
//!
//! A script that names no backend is assumed to run on JAX. If your shell or `~/.keras/keras.json` picks the backend,
//! say so with `--value KERAS_BACKEND=jax`.

use super::keras;
use crate::checks::{Analysis, Findings};
use crate::finding::{Code, Finding};
use crate::run::layouts::Backend;
use crate::words;

const CODE: Code = Code("wrong-backend");

pub(super) fn check(analysis: &Analysis, findings: &mut Findings) {
    let Some(Backend { name, span, late }) = keras(analysis).and_then(|keras| keras.ignoring_backend.as_ref()) else {
        return;
    };
    let effect =
        format!("the {} backend, which ignores the distribution and keeps the model on one device", words::code(name));
    findings.report(match late {
        Some(late) => Finding::warning(
            CODE,
            format!("`KERAS_BACKEND` is set after Keras is imported, so Keras stays on {effect}"),
        )
        .at(late.assignment)
        .see(late.import, "Keras picks its backend here")
        .help("set it to `jax` before this import"),
        None => Finding::warning(CODE, format!("Keras runs on {effect}"))
            .at(*span)
            .help("set `KERAS_BACKEND` to `jax` before Keras is imported"),
    });
}
