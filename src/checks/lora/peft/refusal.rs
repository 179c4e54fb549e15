//! What PEFT refuses of a `LoraConfig`, each with the error that it raises.

use super::{choices, linear_names, rewrite};
use crate::error::Error;
use crate::finding::{Code, Finding, Fix, Safety};
use crate::help::{Ask, Help};
use crate::input::Span;
use crate::model::torch::{Entry, LoraConfig, Selector, ends_in};
use crate::model::{Layer, LayerKind, Model, Variable};
use crate::python::{Call, Trace, Value};
use crate::setup::Setup;
use crate::versions::{self, Change};
use crate::words::{self, code};

const TASKS: [&str; 6] = ["SEQ_CLS", "SEQ_2_SEQ_LM", "CAUSAL_LM", "TOKEN_CLS", "QUESTION_ANS", "FEATURE_EXTRACTION"];

/// Every keyword that `LoraConfig` takes.
const KEYWORDS: &str = "r target_modules exclude_modules lora_alpha lora_dropout fan_in_fan_out bias use_rslora \
    modules_to_save init_lora_weights layers_to_transform layers_pattern rank_pattern alpha_pattern megatron_config \
    megatron_core trainable_token_indices loftq_config eva_config corda_config astra_config lora_ga_config use_dora \
    velora_config alora_invocation_tokens use_qalora qalora_group_size monteclora_config layer_replication \
    runtime_config lora_bias target_parameters use_bdlora arrow_config kasa_config ensure_weight_tying task_type \
    peft_type auto_mapping peft_version base_model_name_or_path revision inference_mode";

/// The keywords that came late, each with the release that brought it.
static NEWER_KEYWORDS: [(&str, &Change); 5] = [
    ("exclude_modules", &versions::EXCLUDED_MODULES),
    ("lora_bias", &versions::EXCLUDED_MODULES),
    ("trainable_token_indices", &versions::TRAINABLE_TOKENS),
    ("target_parameters", &versions::TARGET_PARAMETERS),
    ("ensure_weight_tying", &versions::TIED_ADAPTERS),
];

fn invalid(message: impl Into<String>, raises: impl Into<String>) -> Finding {
    Finding::error(Code::INVALID_CALL, message).raises(raises)
}

/// Reports the keywords that PEFT's `LoraConfig` does not take. Other libraries have classes of that name.
pub(crate) fn check_keywords(call: &Call, setup: &mut Setup) {
    if call.name() != "LoraConfig" || !(call.owner().is_empty() || call.callee.path.starts_with("peft.")) {
        return;
    }
    for (name, value) in &call.keywords {
        let help = match NEWER_KEYWORDS.iter().find(|(keyword, _)| **keyword == **name) {
            Some((_, change)) if !setup.has(change) => format!("it came with peft {}", change.since),
            _ if KEYWORDS.split(' ').any(|keyword| *keyword == **name) => continue,
            _ if name.ends_with("rank") => "the rank is `r`".to_owned(),
            _ => {
                let prefixed = KEYWORDS.split(' ').find(|keyword| keyword.strip_prefix("lora_") == Some(name));
                let nearest = prefixed.or(words::nearest(name, KEYWORDS.split(' '), 1).pop());
                format!("the nearest is {}", code(nearest.unwrap_or_default()))
            }
        };
        let raises = format!("TypeError: LoraConfig.__init__() got an unexpected keyword argument '{name}'");
        setup.report(invalid(format!("`LoraConfig` takes no {}", code(name)), raises).at(value.span).help(help));
    }
}

pub(crate) fn unknown(what: &str, value: &Value, remedy: impl Into<Help>) -> Finding {
    let is_result = value.as_external().is_some_and(|external| external.root.is_some());
    let value = if is_result { Value::unknown("the result of a library call", value.span) } else { value.clone() };
    crate::checks::needs_input::unknown(what, &value, &Trace::default(), remedy)
}

pub(crate) fn wrong_type(field: &str, wanted: &str, value: &Value) -> Finding {
    Finding::error(Code::INVALID_CALL, format!("`{field}` must be {wanted}, not {}", code(value.repr()))).at(value.span)
}

pub(crate) fn rank(rank: i64, span: Option<Span>) -> Finding {
    let raises = format!("ValueError: `r` should be a positive integer value but the value passed is {rank}");
    invalid(format!("a LoRA rank of {rank} is too small"), raises).at(span)
}

pub(crate) fn regex(entry: &Entry, error: &Error) -> Finding {
    invalid(format!("PEFT reads {} as a regex, and it is not one", code(&entry.text)), format!("re.error: {error}"))
        .at(entry.span)
}

/// What the constructor refuses, whatever the model.
pub(crate) fn of_config(config: &LoraConfig) -> Option<Finding> {
    if let Some(task) = config.task.as_ref().filter(|task| !TASKS.contains(&task.text.as_str())) {
        let (name, known) = (&task.text, TASKS.join(", "));
        let raises =
            format!("ValueError: Invalid task type: '{name}'. Must be one of the following task types: {known}.");
        return Some(invalid(format!("PEFT has no task type {}", code(name)), raises).at(task.span));
    }
    let with_string = |field: &str| {
        let raises = format!("ValueError: `{field}` cannot be used when `target_modules` is a str.");
        invalid(format!("`{field}` needs `target_modules` to be a list"), raises)
            .help(format!("list the modules' names, or choose the layers in a regex and leave out `{field}`"))
    };
    let is_string = config.targets.as_ref().is_some_and(Selector::is_string);
    Some(if is_string && config.layers.is_some() {
        with_string("layers_to_transform")
    } else if is_string && config.layers_pattern.is_some() {
        with_string("layers_pattern")
    } else if config.layers.is_none() && config.layers_pattern.as_ref().is_some_and(|names| !names.is_empty()) {
        let raises = "ValueError: When `layers_pattern` is specified, `layers_to_transform` must also be specified. ";
        invalid("`layers_pattern` needs `layers_to_transform`", raises)
    } else if let Some(Entry { text, span }) = config.initializer.as_ref().filter(|_| config.lora_bias) {
        let raises = format!(
            "ValueError: The argument lora_bias=True is only supported with init_lora_weights=True or False, got \
             init_lora_weights={text} instead."
        );
        invalid(format!("`lora_bias` does not go with the initializer {}", code(text)), raises).at(*span)
    } else if config.lora_bias && config.use_dora {
        let raises = "ValueError: The argument lora_bias=True is not supported for DoRA, please pass use_dora=False";
        invalid("`lora_bias` does not go with DoRA", raises)
    } else {
        return None;
    })
}

pub(crate) fn of_bias(config: &LoraConfig) -> Option<Finding> {
    let Entry { text, span } = config.bias.as_ref()?;
    let is_known = text == "none" || text == "all" || text.ends_with("_only");
    let message = format!("`bias` must be `none`, `all` or `lora_only`, not {}", code(text));
    (!is_known).then(|| {
        invalid(message, format!("NotImplementedError: Requested bias: {text}, is not implemented.")).at(*span)
    })
}

pub(crate) const GIVE_TARGETS: Ask = Ask::LORA_TARGETS.in_forms("names, or `all-linear`");

/// No targets are given, and none are known for the model. `peft_raises` says whether that is certain to fail.
pub(crate) fn no_default(model: &Model, peft_raises: bool) -> Finding {
    let finding = if peft_raises {
        Finding::error(Code::NO_LORA_TARGET, "PEFT has no default targets for this model, and none are given")
            .raises("ValueError: Please specify `target_modules` or `target_parameters`in `peft_config`")
            .help("give `target_modules`, as a list or as `\"all-linear\"`")
    } else {
        Finding::error(Code::NEEDS_INPUT, "no default LoRA targets are known for this model").help(GIVE_TARGETS)
    };
    finding.help(choices(model))
}

/// Why the modules that were not targeted were not.
#[derive(Clone, Copy, Default)]
pub(crate) struct Misses {
    pub excluded: bool,
    pub unmatched: bool,
}

pub(crate) fn no_match(config: &LoraConfig, model: &Model, misses: Misses, setup: &Setup) -> Finding {
    let no_names = Selector::Names(Vec::new());
    let targets = config.targets.as_ref().unwrap_or(&no_names);
    let mut notes = String::new();
    if let Some(layers) = &config.layers {
        notes = format!(" Note: You specified 'layers_to_transform': [{}].", words::join(layers, ", "));
    }
    let (message, raises) = if misses.excluded {
        let raises = if misses.unmatched {
            "No modules were targeted for adaptation. This might be caused by a combination of mismatched target \
             modules and excluded modules. Please check your `target_modules` and `exclude_modules` configuration. \
             You may also have only targeted modules that are marked to be saved (`modules_to_save`)."
        } else {
            "All modules were excluded. This is likely unintended. Check your `target_modules`, `exclude_modules` and \
             `modules_to_save` configuration."
        };
        ("no module is left to adapt after `exclude_modules` and `modules_to_save`".to_owned(), raises.to_owned())
    } else if *targets == no_names {
        let raises = "No `target_modules` passed but also no `target_parameters` found. Please check the values for \
                      these arguments.";
        ("the `LoraConfig` targets nothing in this model, and PEFT applies no default".to_owned(), raises.to_owned())
    } else {
        let quoted = targets.names().iter().map(|name| words::python_string(&name.text, '\''));
        let shown =
            if targets.is_string() { targets.to_string() } else { format!("{{{}}}", words::join(quoted, ", ")) };
        let within = if config.layers.is_some() { " in the layers of `layers_to_transform`" } else { "" };
        let raises = format!(
            "Target modules {shown} not found in the base model. Please check the target modules and try again."
        );
        (format!("the LoRA targets {} match no module{within}", code(targets)), raises + &notes)
    };
    let mut finding = Finding::error(Code::NO_LORA_TARGET, message)
        .at(targets.names().first().and_then(|name| name.span))
        .raises(format!("NoMatchingPeftModuleError: {raises}"));
    if let Selector::Regex(regex) = targets {
        let as_list = |quote| format!("[{}]", words::python_string(&regex.text, quote));
        let is_name = linear_names(model).contains(regex.text.as_str());
        finding = finding
            .at(regex.span)
            .help("a string is a regex that must match a module's whole path; names go in a list")
            .propose(rewrite(regex, "put the name in a list".to_owned(), setup, as_list).filter(|_| is_name));
    }
    if let [only] = targets.names()
        && only.text == "all-linear"
    {
        finding = finding.help("`all-linear` works only as a string, not in a list");
    }
    finding.help(choices(model))
}

/// The place of the entry that targets a module.
fn entry_for(config: &LoraConfig, layer: &Layer) -> Option<Span> {
    match config.targets.as_ref()? {
        Selector::Regex(regex) => regex.span,
        names => names.names().iter().find(|name| ends_in(&layer.path, &name.text))?.span,
    }
}

pub(crate) fn unsupported(config: &LoraConfig, model: &Model, layer: &Layer) -> Finding {
    let class = if layer.class.is_empty() { "Module" } else { &layer.class };
    let raises = format!(
        "ValueError: Target module {class}(...) is not supported. Currently, only the following modules are supported: \
         `torch.nn.Linear`, `torch.nn.Embedding`, `torch.nn.Conv1d`, `torch.nn.Conv2d`, `torch.nn.Conv3d`, \
         `transformers.pytorch_utils.Conv1D`, `torch.nn.MultiheadAttention.`."
    );
    let message = format!("the LoRA targets reach {}, a {} that cannot take LoRA", code(&layer.path), code(class));
    let holds_matrices = matches!(layer.kind, LayerKind::Experts | LayerKind::Linear);
    let help = if holds_matrices { "name its parameters in `target_parameters`".to_owned() } else { choices(model) };
    invalid(message, raises).at(entry_for(config, layer)).help(help)
}

pub(crate) fn mamba(config: &LoraConfig, layer: &Layer, model_type: &str) -> Finding {
    let name = layer.name();
    let raises = format!(
        "ValueError: [PEFT:PeftType.LORA] Module '{name}' is incompatible with Mamba-based models \
         (model_type='{model_type}'). Incompatible modules: {{'out_proj', 'conv1d'}}. Please remove it from \
         `target_modules` to avoid compatibility issues."
    );
    invalid(format!("PEFT refuses LoRA on Mamba's `{name}`"), raises)
        .at(entry_for(config, layer))
        .help("target `in_proj`, `x_proj` and `dt_proj` by name")
}

pub(crate) fn grouped(config: &LoraConfig, layer: &Layer, groups: u64, rank: u64) -> Finding {
    let raises = format!(
        "ValueError: Targeting a Conv1d with groups={groups} and rank {rank}. Currently, support is limited to conv \
         layers where the rank is divisible by groups. Either choose a different rank or do not target this specific layer."
    );
    let message = format!("{} has {groups} groups, which do not divide a LoRA rank of {rank}", code(&layer.path));
    invalid(message, raises).at(entry_for(config, layer))
}

pub(crate) fn biased_embedding(layer: &Layer) -> Finding {
    let message = format!("`lora_bias` does not go with an embedding, and {} is one", code(&layer.path));
    invalid(message, "ValueError: lora_bias=True is not supported for Embedding.")
}

pub(crate) fn half_of_fused(present: &str, missing: &str, fused: &str) -> Finding {
    let raises = format!(
        "ValueError: Cannot convert PEFT target(s) {present} without also targeting {missing} because they are fused \
         into {fused}."
    );
    invalid(
        format!("the experts fuse `{present}` and `{missing}` in `{fused}`, and only `{present}` is targeted"),
        raises,
    )
    .help(format!("target `{missing}` too, or neither"))
}

/// What LoRA on a bare parameter, such as stacked experts, does not go with.
pub(crate) fn of_parameter(config: &LoraConfig, path: &str, parameter: &Variable) -> Option<Finding> {
    let dimensions = parameter.shape.len();
    if !(2..=3).contains(&dimensions) {
        let raises = format!(
            "ValueError: lora.ParamWrapper was initialized with {dimensions} dimensional Parameter, but only 2d and 3d \
             are supported."
        );
        let shape = words::tuple(&parameter.shape);
        return Some(invalid(format!("{} has the shape {shape}, and LoRA needs matrices", code(path)), raises));
    }
    let settings = [
        (config.dropout.is_some(), "lora_dropout != 0"),
        (config.fan_in_fan_out, "fan_in_fan_out"),
        (config.lora_bias, "lora_bias=True"),
        (config.use_dora, "use_dora=True"),
    ];
    let (_, setting) = settings.into_iter().find(|(is_set, _)| *is_set)?;
    let message =
        format!("the LoRA targets reach {}, a bare parameter, which does not go with `{setting}`", code(path));
    let no_dropout = config.dropout.map(|span| Fix::replace("turn LoRA's dropout off", Safety::Unsafe, span, "0.0"));
    let finding = invalid(message, format!("ValueError: lora.ParamWrapper does not work with {setting}."));
    Some(
        finding.at(config.dropout).help("change that setting, or target only the attention layers").propose(no_dropout),
    )
}

pub(crate) fn targeted_twice(layer: &Layer) -> Finding {
    let raises = format!(
        "ValueError: Trying to wrap an `nn.Parameter` of layer '{}' of type {}, which is not a valid target. Make sure \
         that this layer is not also targeted with `target_modules`. For some models, PEFT will do this automatically, \
         try setting `target_modules=[]` to prevent it.",
        layer.path, layer.class
    );
    invalid(format!("{} is targeted both as a module and through its parameter", code(&layer.path)), raises)
}

pub(crate) fn behind_parameter(layer: &Layer, parameter: &str) -> Finding {
    let message =
        format!("{} cannot be reached once its parent's {} has an adapter", code(&layer.path), code(parameter));
    invalid(message, format!("AttributeError: ParamWrapper has no attribute `{}`", layer.name()))
}

pub(crate) fn cannot_be_saved(layer: &Layer, is_adapted: bool) -> Finding {
    let (why, class) = if is_adapted {
        ("also a LoRA target", "peft.tuners.lora.layer.Linear")
    } else {
        ("a list of modules", "torch.nn.modules.container.ModuleList")
    };
    let raises = format!("TypeError: modules_to_save cannot be applied to modules of type <class '{class}'>");
    invalid(format!("{} is to be trained in full, but is {why}", code(&layer.path)), raises)
}

pub(crate) fn no_token_module(name: &Entry) -> Finding {
    let raises = format!(
        "ValueError: Target modules {{'{}'}} not found in the base model. Please check the target modules and try again.",
        name.text
    );
    invalid(format!("in `trainable_token_indices`, {} matches no module", code(&name.text)), raises).at(name.span)
}
