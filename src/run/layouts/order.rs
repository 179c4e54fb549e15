//! The ways in which a Keras script's plan and its variables miss each other.

use crate::source::Span;

/// The call that puts a distribution in force.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Activation {
    pub span: Span,
    pub statement: Span,
    /// Whether it is `scope()`, and not `set_distribution`.
    pub is_scope: bool,
}

/// Variables that one call creates outside the distribution.
#[derive(Clone, Debug)]
pub(crate) struct Strays {
    /// The function that is called, and the class that it belongs to. Either may be empty.
    pub name: String,
    pub class: String,
    pub span: Span,
    pub statement: Span,
    pub activation: Activation,
    /// Whether the call comes before the distribution is first in force.
    pub is_early: bool,
    /// The calls on its result that stand between it and the activation.
    pub users: Vec<Span>,
    /// None for an optimizer, whose variables are not the model's.
    pub paths: Vec<String>,
    /// Whether a step is then compiled for the mesh, which they fail.
    pub meet_the_mesh: bool,
}

/// A plan that never takes effect.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Unused {
    /// The call that makes the distribution or the map.
    pub span: Span,
    pub lapse: Lapse,
    /// Whether the model is left without any distribution.
    pub leaves_one_device: bool,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Lapse {
    /// No `ModelParallel` takes the map.
    NeverWrapped,
    NeverSet,
    /// It is set when the script is done with the model.
    TooLate {
        set: Span,
        model: Span,
    },
    /// The `with` block is over, or a call has unset it, when the model is made.
    Ended {
        by: Span,
        is_scope: bool,
        model: Span,
    },
}

/// A backend that ignores the plan.
#[derive(Clone, Debug)]
pub(crate) struct Backend {
    pub name: String,
    /// Where it is chosen.
    pub span: Option<Span>,
    pub late: Option<LateBackend>,
}

/// An assignment to `KERAS_BACKEND` that comes after Keras has read it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct LateBackend {
    pub assignment: Span,
    pub import: Span,
}
