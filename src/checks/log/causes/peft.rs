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

table! {
    NO_TARGET = of_one("NoMatchingPeftModuleError: «Target modules {} not found in the base model». Please check the target modules and try again.", no_target),
    UNSUPPORTED_TARGET = fixed(
        "ValueError: «Target module {}({}) is not supported. Currently», only the following modules are supported: \
         `torch.nn.Linear`, `torch.nn.Embedding`, `torch.nn.Conv1d`, `torch.nn.Conv2d`, `torch.nn.Conv3d`, \
         `transformers.pytorch_utils.Conv1D`, `torch.nn.MultiheadAttention.`.",
        Code::INVALID_CALL,
        "the LoRA targets match a `{0}`, which PEFT cannot put an adapter on",
        "a target matches the end of a path: name the linear layers inside a block, not the block, a norm or a dropout",
    ),
    NONE_TARGETED = fixed(
        "NoMatchingPeftModuleError: «No modules were targeted for adaptation». This might be caused by a combination of \
         mismatched target modules and excluded modules. Please check your `target_modules` and `exclude_modules` \
         configuration. You may also have only targeted modules that are marked to be saved (`modules_to_save`).",
        Code::NO_LORA_TARGET,
        "every layer that `target_modules` matches is taken out again by `exclude_modules` or `layers_to_transform`",
        "check those two, and `layers_pattern`, against the model's layers",
    ),
    NO_DEFAULT_TARGETS = fixed(
        "ValueError: «Please specify `target_modules`» or `target_parameters`in `peft_config`",
        Code::NO_LORA_TARGET,
        "the LoRA config names no layers, and PEFT has no default for this model type",
        NAME_TARGETS,
    ),
    LAYERS_WITH_REGEX = fixed(
        "ValueError: `{}«` cannot be used when `target_modules` is a str».",
        Code::INVALID_CALL,
        "`layers_to_transform` or `layers_pattern` is combined with a `target_modules` that is a string, and so a regex",
        "give `target_modules` as a list, or put the layer numbers into the regex",
    ),
    HALF_OF_FUSED = fixed(
        "ValueError: Cannot convert PEFT target(s) {} without also targeting {} because they are fused into {}.",
        Code::INVALID_CALL,
        "`{0}` is a target and `{1}` is not, but Transformers 5 keeps both in one `{2}` tensor",
        "target both or neither",
    ),
    MAMBA_TARGET = fixed(
        "ValueError: [PEFT:PeftType.LORA] «Module '{}' is incompatible with Mamba-based models (model_type='{}')». \
         Incompatible modules: {'out_proj', 'conv1d'}. Please remove it from `target_modules` to avoid compatibility issues.",
        Code::INVALID_CALL,
        "`{0}` cannot take an adapter in a `{1}` model, whose kernels read its weight without calling the layer",
        "leave `out_proj` and `conv1d` out of `target_modules`; `\"all-linear\"` includes `out_proj`",
    ),
    ALL_EXCLUDED = fixed(
        "NoMatchingPeftModuleError: «All modules were excluded. This is likely unintended». Check your \
         `target_modules`, `exclude_modules` and `modules_to_save` configuration.",
        Code::NO_LORA_TARGET,
        "no module is left to adapt after `exclude_modules` and `modules_to_save`",
        "make those two settings match fewer modules",
    ),
    EMPTY_TARGETS = fixed(
        "NoMatchingPeftModuleError: «No `target_modules` passed but also no `target_parameters` found». Please check \
         the values for these arguments.",
        Code::NO_LORA_TARGET,
        "the `LoraConfig` targets nothing in this model",
        NAME_TARGETS,
    ),
    TASK_TYPE = fixed(
        "ValueError: «Invalid task type: '{}'. Must be one of» the following task types: {}.",
        Code::INVALID_CALL,
        "`{0}` is not one of PEFT's task types",
        "write it in capitals, as in `CAUSAL_LM` or `SEQ_CLS`",
    ),
    PATTERN_ALONE = fixed(
        "ValueError: «When `layers_pattern` is specified, `layers_to_transform` must also be specified». ",
        Code::INVALID_CALL,
        "`layers_pattern` is given without `layers_to_transform`",
        "give both or neither",
    ),
    BIAS_INITIALISER = fixed(
        "ValueError: «The argument lora_bias=True is only supported with init_lora_weights=True or False», got \
         init_lora_weights={} instead.",
        Code::INVALID_CALL,
        "`lora_bias` cannot be combined with this `init_lora_weights`",
        "remove one of the two settings",
    ),
    BIAS_WITH_DORA = fixed(
        "ValueError: «The argument lora_bias=True is not supported for DoRA», please pass use_dora=False",
        Code::INVALID_CALL,
        "`lora_bias` cannot be combined with `use_dora`",
        "remove one of the two settings",
    ),
    BIAS_ON_EMBEDDING = fixed(
        "ValueError: «lora_bias=True is not supported for» Embedding.",
        Code::INVALID_CALL,
        "`lora_bias` is on, and a target's layer cannot have one",
        "turn it off, or target only linear layers",
    ),
    BIAS_CHOICE = fixed(
        "NotImplementedError: «Requested bias: {}, is not implemented».",
        Code::INVALID_CALL,
        "`bias` cannot be `{0}`",
        "write `\"none\"`, `\"all\"` or `\"lora_only\"`",
    ),
    NO_RANK = fixed(
        "ValueError: «`r` should be a positive integer value» but the value passed is {}",
        Code::INVALID_CALL,
        "the LoRA rank is not a positive whole number",
        "give `r` a value such as 8",
    ),
    GROUPED_CONVOLUTION = fixed(
        "ValueError: Targeting a Conv1d «with groups={} and rank {}. Currently», support is limited to conv layers \
         where the rank is divisible by groups. Either choose a different rank or do not target this specific layer.",
        Code::INVALID_CALL,
        "a target is a convolution of {0} groups, which do not divide the rank of {1}",
        "leave it out of `target_modules`",
    ),
    PARAMETER_RANK = fixed(
        "ValueError: «lora.ParamWrapper was initialized with {} dimensional Parameter», but only 2d and 3d are supported.",
        Code::INVALID_CALL,
        "`target_parameters` matches a {0}-dimensional parameter, and LoRA needs a matrix or a stack of them",
        "leave it out; under ZeRO-3, where every parameter looks flat, upgrade peft",
    ),
    PARAMETER_SETTING = fixed(
        "ValueError: «lora.ParamWrapper does not work with» {}.",
        Code::INVALID_CALL,
        "LoRA on a bare parameter, such as a stack of experts, does not support dropout, DoRA, `lora_bias` or \
         `fan_in_fan_out`",
        "turn off the setting that the message names, or leave the experts out of the targets",
    ),
    TARGETED_TWICE = fixed(
        "ValueError: «Trying to wrap an `nn.Parameter` of layer '{}' of type» {}, which is not a valid target. Make sure \
         that this layer is not also targeted with `target_modules`. For some models, PEFT will do this automatically, \
         try setting `target_modules=[]` to prevent it.",
        Code::INVALID_CALL,
        "`{0}` is matched by both `target_modules` and `target_parameters`",
        "take it out of one; `target_modules=[]` turns PEFT's default targets off",
    ),
    INSIDE_WRAPPER = fixed(
        "AttributeError: «ParamWrapper has no attribute `{}`»",
        Code::INVALID_CALL,
        "`{0}` is inside a module whose own parameter is a LoRA target too",
        "target one of the two",
    ),
    SAVED_CONTAINER = fixed(
        "TypeError: «modules_to_save cannot be applied to modules of type» <class '{}'>",
        Code::INVALID_CALL,
        "`modules_to_save` names a container of modules",
        "name the layers inside it",
    ),
}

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
