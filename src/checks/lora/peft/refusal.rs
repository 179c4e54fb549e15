//! What PEFT refuses of a `LoraConfig`, each with the error that it raises.

use super::{invalid, rewrite};
use crate::checks::errors;
use crate::finding::{Code, Finding, Fix, Safety};
use crate::model::torch::{Entry, LoraConfig, Misses, Refusal, Selector, choices, ends_in, linear_names};
use crate::model::{Layer, LayerKind, Model};
use crate::source::{Source, Span};
use crate::words::{self, code};

pub(super) fn finding(refusal: &Refusal, config: &LoraConfig, model: &Model, sources: &[Source]) -> Finding {
    match refusal {
        Refusal::Rank(number, span) => rank(*number).at(*span),
        Refusal::Regex(Entry { text, span }, error) => invalid(
            format!("PEFT reads {} as a regex, and it is not a valid one", code(text)),
            errors::BAD_PATTERN.with(&[&error]),
        )
        .at(*span),
        Refusal::Task(Entry { text, span }) => {
            let known = Refusal::TASKS.join(", ");
            let raises = errors::TASK_TYPE.with(&[&text, &known]);
            invalid(format!("PEFT has no task type {}", code(text)), raises).at(*span)
        }
        Refusal::NeedsList(field) => {
            let raises = errors::LAYERS_WITH_REGEX.with(&[&field]);
            invalid(format!("`{field}` needs `target_modules` to be a list"), raises)
                .help(format!("list the modules' names, or choose the layers in a regex and leave out `{field}`"))
        }
        Refusal::PatternWithoutLayers => invalid("`layers_pattern` needs `layers_to_transform`", errors::PATTERN_ALONE),
        Refusal::BiasWithInitializer(Entry { text, span }) => {
            let raises = errors::BIAS_INITIALISER.with(&[&text]);
            invalid(format!("`lora_bias` cannot be combined with the initializer {}", code(text)), raises).at(*span)
        }
        Refusal::BiasWithDora => invalid("`lora_bias` cannot be combined with DoRA", errors::BIAS_WITH_DORA),
        Refusal::Bias(Entry { text, span }) => {
            let message = format!("`bias` must be `none`, `all` or `lora_only`, not {}", code(text));
            invalid(message, errors::BIAS_CHOICE.with(&[&text])).at(*span)
        }
        Refusal::NoDefault => {
            Finding::error(Code::NO_LORA_TARGET, "PEFT has no default targets for this model, and none are given")
                .raises(errors::NO_DEFAULT_TARGETS)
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
    let raises = errors::NO_RANK.with(&[&rank]);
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
        let raises = if misses.unmatched { errors::NONE_TARGETED } else { errors::ALL_EXCLUDED };
        ("no module is left to adapt after `exclude_modules` and `modules_to_save`".to_owned(), raises.into())
    } else if *targets == no_names {
        let raises = errors::EMPTY_TARGETS;
        (
            "the `LoraConfig` targets nothing in this model, and PEFT does not fall back to its default targets"
                .to_owned(),
            raises.into(),
        )
    } else {
        let quoted = targets.names().iter().map(|name| words::python_string(&name.text, '\''));
        let shown =
            if targets.is_string() { targets.to_string() } else { format!("{{{}}}", words::join(quoted, ", ")) };
        let within = if config.layers.is_some() { " in the layers of `layers_to_transform`" } else { "" };
        let raises = errors::NO_TARGET.with(&[&shown]);
        (format!("the LoRA targets {} match no module{within}", code(targets)), raises + &notes)
    };
    let mut finding = Finding::error(Code::NO_LORA_TARGET, message)
        .at(targets.names().first().and_then(|name| name.span))
        .raises(raises);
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
    let raises = errors::UNSUPPORTED_TARGET.with(&[&class, &"..."]);
    let message = format!("the LoRA targets match {}, a {} that cannot take LoRA", code(&layer.path), code(class));
    let holds_matrices = matches!(layer.kind, LayerKind::Experts | LayerKind::Linear);
    let help = if holds_matrices { "name its parameters in `target_parameters`".to_owned() } else { choices(model) };
    invalid(message, raises).at(entry_for(config, layer)).help(help)
}

fn mamba(config: &LoraConfig, layer: &Layer, model_type: &str) -> Finding {
    let name = layer.name();
    let raises = errors::MAMBA_TARGET.with(&[&name, &model_type]);
    invalid(format!("PEFT refuses LoRA on Mamba's `{name}`"), raises)
        .at(entry_for(config, layer))
        .help("target `in_proj`, `x_proj` and `dt_proj` by name")
}

fn grouped(config: &LoraConfig, layer: &Layer, groups: u64, rank: u64) -> Finding {
    let raises = errors::GROUPED_CONVOLUTION.with(&[&groups, &rank]);
    let message = format!("{} has {groups} groups, which do not divide a LoRA rank of {rank}", code(&layer.path));
    invalid(message, raises).at(entry_for(config, layer))
}

fn biased_embedding(layer: &Layer) -> Finding {
    let message = format!("`lora_bias` cannot be combined with an embedding, and {} is one", code(&layer.path));
    invalid(message, errors::BIAS_ON_EMBEDDING)
}

fn half_of_fused(present: &str, missing: &str, fused: &str) -> Finding {
    let raises = errors::HALF_OF_FUSED.with(&[&present, &missing, &fused]);
    invalid(
        format!("the experts fuse `{present}` and `{missing}` in `{fused}`, and only `{present}` is targeted"),
        raises,
    )
    .help(format!("target `{missing}` too, or neither"))
}

fn no_matrix(path: &str, shape: &[u64]) -> Finding {
    let raises = errors::PARAMETER_RANK.with(&[&shape.len()]);
    invalid(format!("{} has the shape {}, and LoRA needs matrices", code(path), words::tuple(shape)), raises)
}

fn parameter_with(config: &LoraConfig, path: &str, setting: &str) -> Finding {
    let message =
        format!("the LoRA targets match {}, a bare parameter, which cannot be combined with `{setting}`", code(path));
    let no_dropout = config.dropout.map(|span| Fix::replace("turn LoRA's dropout off", Safety::Unsafe, span, "0.0"));
    invalid(message, errors::PARAMETER_SETTING.with(&[&setting]))
        .at(config.dropout)
        .help("change that setting, or target only the attention layers")
        .propose(no_dropout)
}

fn targeted_twice(layer: &Layer) -> Finding {
    let raises = errors::TARGETED_TWICE.with(&[&layer.path, &layer.class]);
    invalid(format!("{} is targeted both as a module and through its parameter", code(&layer.path)), raises)
}

fn behind_parameter(layer: &Layer, parameter: &str) -> Finding {
    let message =
        format!("{} cannot be adapted once its parent's {} has an adapter", code(&layer.path), code(parameter));
    invalid(message, errors::INSIDE_WRAPPER.with(&[&layer.name()]))
}

fn cannot_be_saved(layer: &Layer, is_adapted: bool) -> Finding {
    let (why, class) = if is_adapted {
        ("also a LoRA target", "peft.tuners.lora.layer.Linear")
    } else {
        ("a list of modules", "torch.nn.modules.container.ModuleList")
    };
    let raises = errors::SAVED_CONTAINER.with(&[&class]);
    invalid(format!("{} is to be trained in full, but is {why}", code(&layer.path)), raises)
}

fn no_token_module(name: &Entry) -> Finding {
    let raises = errors::NO_TARGET.with(&[&format!("{{'{}'}}", name.text)]);
    invalid(format!("in `trainable_token_indices`, {} matches no module", code(&name.text)), raises).at(name.span)
}
