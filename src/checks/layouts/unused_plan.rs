//! # unused-plan
//!
//! The script builds a plan that never takes effect.
//!
//! No error is raised, and the model runs as if the plan were not there. In Keras a variable gets its layout when it is
//! created, from the distribution that is set at that moment. This one comes too late:
//!
//! ```python
//! model = keras_hub.models.GemmaCausalLM.from_preset("gemma_7b_en")
//! model.fit(data)
//! keras.distribution.set_distribution(distribution)
//! ```
//!
//! Set it first:
//!
//! ```python
//! keras.distribution.set_distribution(distribution)
//! model = keras_hub.models.GemmaCausalLM.from_preset("gemma_7b_en")
//! model.fit(data)
//! ```
//!
//! A layout map that is never passed to `ModelParallel` has no effect either, nor has a distribution that is never set,
//! or that `clear_session()` unsets again. In PyTorch, this finding covers a `tp_plan` or a DeepSpeed config that the
//! script never hands to a library.
//!
//! The table and the memory are those of the run as it is written. What would fail under the unused plan is listed as
//! warnings. A plan that is given without the lines that load its model is assumed to be active.

use super::keras;
use crate::checks::{Analysis, Findings};
use crate::finding::{Code, Finding};
use crate::run::layouts::{Lapse, Unused};

pub(super) fn check(analysis: &Analysis, findings: &mut Findings) {
    let Some(Unused { span, lapse, leaves_one_device }) = keras(analysis).and_then(|keras| keras.unused) else {
        return;
    };
    let outcome = if leaves_one_device { "the model stays on one device" } else { "it has no effect" };
    let warning = |cause: &str| Finding::warning(Code::UNUSED_PLAN, format!("{cause}, so {outcome}"));
    findings.report(match lapse {
        Lapse::NeverWrapped => warning("this layout map is never passed to a distribution")
            .at(span)
            .help("call `set_distribution(ModelParallel(layout_map=…))` with it before the model is made"),
        Lapse::NeverSet => warning("this distribution is never set")
            .at(span)
            .help("pass it to `keras.distribution.set_distribution` before the model is made"),
        Lapse::TooLate { set, model } => warning("this distribution is set after the model is built and used")
            .at(set)
            .see(model, "the model is made here")
            .help("move the plan and this line above the line that makes the model"),
        Lapse::Ended { by, is_scope, model } => warning("the distribution is no longer active when this model is made")
            .at(model)
            .see(by, if is_scope { "it is active only inside this block" } else { "this unsets it" })
            .help("call `set_distribution` just before the model is made"),
    });
}
