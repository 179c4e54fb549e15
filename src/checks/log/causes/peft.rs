//! What PEFT refuses when it wraps a model.

use super::{Cause, Scene, fixed, of_one};
use crate::checks::log::transcript::Hit;
use crate::checks::log::values::respace;
use crate::finding::{Code, Finding};
use crate::maps::IndexSet;
use crate::model::LayerKind;
use crate::words;

const NAME_TARGETS: &str =
    "list layers by name, as in `target_modules=[\"q_proj\", \"v_proj\"]`, or use `\"all-linear\"`";

pub(super) const CAUSES: &[Cause] = &[
    of_one("Target modules {} not found in the base model", no_target),
    fixed(
        "Target module {}({} is not supported. Currently",
        Code::INVALID_CALL,
        "the LoRA targets reach a `{0}`, which PEFT cannot put an adapter on",
        "a target matches the end of a path: name the linear layers inside a block, not the block, a norm or a dropout",
    ),
    fixed(
        "No modules were targeted for adaptation",
        Code::NO_LORA_TARGET,
        "every layer that `target_modules` matches is taken out again by `exclude_modules` or `layers_to_transform`",
        "check those two, and `layers_pattern`, against the model's layers",
    ),
    fixed(
        "Please specify `target_modules`",
        Code::NO_LORA_TARGET,
        "the LoRA config names no layers, and PEFT has no default for this model type",
        NAME_TARGETS,
    ),
    fixed(
        "`layers_to_transform` cannot be used when `target_modules` is a str",
        Code::INVALID_CALL,
        "`layers_to_transform` is combined with a `target_modules` that is a string, and so a regex",
        "give `target_modules` as a list, or put the layer numbers into the regex",
    ),
    fixed(
        "Cannot convert PEFT target(s) {} without also targeting {} because they are fused into {}.",
        Code::INVALID_CALL,
        "`{0}` is a target and `{1}` is not, but Transformers 5 keeps both in one `{2}` tensor",
        "target both or neither",
    ),
    fixed(
        "Module '{}' is incompatible with Mamba-based models (model_type='{}')",
        Code::INVALID_CALL,
        "`{0}` cannot take an adapter in a `{1}` model, whose kernels read its weight without calling the layer",
        "leave `out_proj` and `conv1d` out of `target_modules`; `\"all-linear\"` includes `out_proj`",
    ),
];

fn no_target(hit: &Hit, scene: &Scene) -> Option<Finding> {
    let targets = hit.hole(0);
    let message = format!("no layer of the model matches the LoRA targets {}", words::code(respace(targets)));
    let mut finding = Finding::error(Code::NO_LORA_TARGET, message);
    if !targets.starts_with(['{', '[']) {
        finding = finding.help("a string is a regex that must match a layer's whole path; put names in a list");
    }
    let layers =
        scene.model().into_iter().flat_map(|model| &model.layers).filter(|layer| layer.kind == LayerKind::Linear);
    let names: IndexSet<&str> = layers.map(|layer| layer.name()).collect();
    Some(finding.help(if names.is_empty() {
        NAME_TARGETS.to_owned()
    } else {
        format!("this model's linear layers are called {}", words::list(names.iter().take(12).map(words::code), "and"))
    }))
}
