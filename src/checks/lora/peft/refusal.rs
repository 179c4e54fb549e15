//! What PEFT refuses of a `LoraConfig`, each with the error that it raises.

use super::{invalid, rewrite};
use crate::finding::{Code, Finding, Fix, Safety};
use crate::model::torch::{Entry, LoraConfig, Misses, Refusal, Selector, choices, ends_in, linear_names};
use crate::model::{Layer, LayerKind, Model};
use crate::source::{Source, Span};
use crate::words::{self, code};

pub(super) fn finding(refusal: &Refusal, config: &LoraConfig, model: &Model, sources: &[Source]) -> Finding {
    match refusal {
        Refusal::Rank(number, span) => rank(*number).at(*span),
        Refusal::Regex(Entry { text, span }, error) => {
            invalid(format!("PEFT reads {} as a regex, and it is not one", code(text)), format!("re.error: {error}"))
                .at(*span)
        }
        Refusal::Task(Entry { text, span }) => {
            let known = Refusal::TASKS.join(", ");
            let raises =
                format!("ValueError: Invalid task type: '{text}'. Must be one of the following task types: {known}.");
            invalid(format!("PEFT has no task type {}", code(text)), raises).at(*span)
        }
        Refusal::NeedsList(field) => {
            let raises = format!("ValueError: `{field}` cannot be used when `target_modules` is a str.");
            invalid(format!("`{field}` needs `target_modules` to be a list"), raises)
                .help(format!("list the modules' names, or choose the layers in a regex and leave out `{field}`"))
        }
        Refusal::PatternWithoutLayers => invalid(
            "`layers_pattern` needs `layers_to_transform`",
            "ValueError: When `layers_pattern` is specified, `layers_to_transform` must also be specified. ",
        ),
        Refusal::BiasWithInitializer(Entry { text, span }) => {
            let raises = format!(
                "ValueError: The argument lora_bias=True is only supported with init_lora_weights=True or False, got \
                 init_lora_weights={text} instead."
            );
            invalid(format!("`lora_bias` does not go with the initializer {}", code(text)), raises).at(*span)
        }
        Refusal::BiasWithDora => invalid(
            "`lora_bias` does not go with DoRA",
            "ValueError: The argument lora_bias=True is not supported for DoRA, please pass use_dora=False",
        ),
        Refusal::Bias(Entry { text, span }) => {
            let message = format!("`bias` must be `none`, `all` or `lora_only`, not {}", code(text));
            invalid(message, format!("NotImplementedError: Requested bias: {text}, is not implemented.")).at(*span)
        }
        Refusal::NoDefault => {
            Finding::error(Code::NO_LORA_TARGET, "PEFT has no default targets for this model, and none are given")
                .raises("ValueError: Please specify `target_modules` or `target_parameters`in `peft_config`")
                .help("give `target_modules`, as a list or as `\"all-linear\"`")
                .help(choices(model))
        }
        Refusal::NoMatch(misses) => no_match(config, model, *misses, sources),
        Refusal::Unsupported(layer) => unsupported(config, model, layer),
        Refusal::Mamba { layer, model_type } => mamba(config, layer, model_type),
        Refusal::Grouped { layer, groups, rank } => grouped(config, layer, *groups, *rank),
        Refusal::BiasedEmbedding(layer) => biased_embedding(layer),
        Refusal::HalfOfFused { present, missing, fused, span } => half_of_fused(present, missing, fused).at(*span),
        Refusal::NoMatrix { path, shape } => no_matrix(path, shape),
        Refusal::ParameterWith { path, setting } => parameter_with(config, path, setting),
        Refusal::TargetedTwice(layer) => targeted_twice(layer),
        Refusal::BehindParameter { layer, parameter } => behind_parameter(layer, parameter),
        Refusal::CannotBeSaved { layer, is_adapted } => cannot_be_saved(layer, *is_adapted),
        Refusal::NoTokenModule(name) => no_token_module(name),
    }
}

pub(super) fn rank(rank: i64) -> Finding {
    let raises = format!("ValueError: `r` should be a positive integer value but the value passed is {rank}");
    invalid(format!("a LoRA rank of {rank} is too small"), raises)
}

fn no_match(config: &LoraConfig, model: &Model, misses: Misses, sources: &[Source]) -> Finding {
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
            .propose(rewrite(regex, "put the name in a list".to_owned(), sources, as_list).filter(|_| is_name));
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

fn unsupported(config: &LoraConfig, model: &Model, layer: &Layer) -> Finding {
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

fn mamba(config: &LoraConfig, layer: &Layer, model_type: &str) -> Finding {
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

fn grouped(config: &LoraConfig, layer: &Layer, groups: u64, rank: u64) -> Finding {
    let raises = format!(
        "ValueError: Targeting a Conv1d with groups={groups} and rank {rank}. Currently, support is limited to conv \
         layers where the rank is divisible by groups. Either choose a different rank or do not target this specific layer."
    );
    let message = format!("{} has {groups} groups, which do not divide a LoRA rank of {rank}", code(&layer.path));
    invalid(message, raises).at(entry_for(config, layer))
}

fn biased_embedding(layer: &Layer) -> Finding {
    let message = format!("`lora_bias` does not go with an embedding, and {} is one", code(&layer.path));
    invalid(message, "ValueError: lora_bias=True is not supported for Embedding.")
}

fn half_of_fused(present: &str, missing: &str, fused: &str) -> Finding {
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

fn no_matrix(path: &str, shape: &[u64]) -> Finding {
    let raises = format!(
        "ValueError: lora.ParamWrapper was initialized with {} dimensional Parameter, but only 2d and 3d are supported.",
        shape.len()
    );
    invalid(format!("{} has the shape {}, and LoRA needs matrices", code(path), words::tuple(shape)), raises)
}

fn parameter_with(config: &LoraConfig, path: &str, setting: &str) -> Finding {
    let message =
        format!("the LoRA targets reach {}, a bare parameter, which does not go with `{setting}`", code(path));
    let no_dropout = config.dropout.map(|span| Fix::replace("turn LoRA's dropout off", Safety::Unsafe, span, "0.0"));
    invalid(message, format!("ValueError: lora.ParamWrapper does not work with {setting}."))
        .at(config.dropout)
        .help("change that setting, or target only the attention layers")
        .propose(no_dropout)
}

fn targeted_twice(layer: &Layer) -> Finding {
    let raises = format!(
        "ValueError: Trying to wrap an `nn.Parameter` of layer '{}' of type {}, which is not a valid target. Make sure \
         that this layer is not also targeted with `target_modules`. For some models, PEFT will do this automatically, \
         try setting `target_modules=[]` to prevent it.",
        layer.path, layer.class
    );
    invalid(format!("{} is targeted both as a module and through its parameter", code(&layer.path)), raises)
}

fn behind_parameter(layer: &Layer, parameter: &str) -> Finding {
    let message =
        format!("{} cannot be reached once its parent's {} has an adapter", code(&layer.path), code(parameter));
    invalid(message, format!("AttributeError: ParamWrapper has no attribute `{}`", layer.name()))
}

fn cannot_be_saved(layer: &Layer, is_adapted: bool) -> Finding {
    let (why, class) = if is_adapted {
        ("also a LoRA target", "peft.tuners.lora.layer.Linear")
    } else {
        ("a list of modules", "torch.nn.modules.container.ModuleList")
    };
    let raises = format!("TypeError: modules_to_save cannot be applied to modules of type <class '{class}'>");
    invalid(format!("{} is to be trained in full, but is {why}", code(&layer.path)), raises)
}

fn no_token_module(name: &Entry) -> Finding {
    let raises = format!(
        "ValueError: Target modules {{'{}'}} not found in the base model. Please check the target modules and try again.",
        name.text
    );
    invalid(format!("in `trainable_token_indices`, {} matches no module", code(&name.text)), raises).at(name.span)
}
