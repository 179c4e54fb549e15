//! Unsloth: its defaults for the step, and the layers that its `get_peft_model` picks.

use super::catalog::{self, Loader, Role};
use super::script::Script;
use super::trl;
use crate::basis::{Aspects, Basis, Origin};
use crate::model::torch::{self, Entry, LoraConfig, Selector};
use crate::model::{Job, Layer, LayerKind, Model};
use crate::python::{Call, Value};
use crate::read::facts::fact;
use crate::run::{Fact, Loss, Step, Voice};
use crate::words;

/// What it puts in the place of the defaults of TRL's configs (`unsloth/models/rl.py`).
const BATCH: u64 = 4;
const ACCUMULATION: u64 = 2;
const OPTIMIZER: &str = "adamw_8bit";

const DEFAULT_LENGTH: u64 = 2048;
/// Below this `max_seq_length` its checkpointing is PyTorch's own.
const OFFLOADS_FROM: u64 = 512;

/// Arguments whose effect is not modelled.
const UNMODELLED: [(&str, Aspects); 4] = [
    ("fast_inference", Aspects::MEMORY),
    ("qat_scheme", Aspects::MEMORY),
    ("load_in_fp8", Aspects::PRECISION),
    ("offload_layers", Aspects::PLACEMENT),
];

pub(super) fn read(run: &Script, step: &mut Step, basis: &Basis) {
    let Some(load) = run.load().filter(|_| run.loading.loader == Some(Loader::Unsloth)) else { return };
    let adapts = run.trace.calls.iter().rfind(|call| catalog::role(run.trace, call) == Some(Role::AdaptByKeywords));
    let keyword = |name| adapts.and_then(|call| call.keyword(name)).or(load.keyword(name));
    for (name, affects) in UNMODELLED {
        if let Some(value) = keyword(name).filter(|value| value.truth() != Some(false)) {
            basis.doubt(affects, format!("the memory of Unsloth's {}", words::code(name)), value.span);
        }
    }
    let by_default = Origin::Text(load.span);
    step.sequence_length.claim(Voice::Default, Fact::Known(DEFAULT_LENGTH, by_default));

    let chosen = keyword("use_gradient_checkpointing");
    let checkpoints = fact(run.trace, chosen, Value::truth).or_else(|| Fact::Known(true, by_default));
    step.checkpointing
        .claim(if checkpoints.value() == Some(&true) { Voice::Engine } else { Voice::Script }, checkpoints);
    let is_long = run.count(load.argument(1, "max_seq_length")).value().is_none_or(|length| *length >= OFFLOADS_FROM);

    if let Some((config, _)) = trl::find(run, "Config") {
        let is_left_out = |name| run.trainer_value(name).is_none() && config.hidden.is_none();
        if is_left_out("per_device_train_batch_size") {
            step.batch_size.claim(Voice::Trainer, Fact::at(BATCH, config.span));
        }
        step.accumulation.claim(Voice::Default, Fact::at(ACCUMULATION, config.span));
        step.optimizer.claim(Voice::Default, Fact::at(OPTIMIZER.to_owned(), config.span));
    }
    let kernels = &mut step.kernels;
    kernels.offloads_inputs = is_long && chosen.is_none_or(|chosen| chosen.as_str() == Some("unsloth"));
    (kernels.is_unsloth, kernels.double_quantization) = (true, true);
    // Its loss takes the place of the model's own, which trainers that need the logits do not call.
    match trl::find(run, "Trainer") {
        None | Some((_, "SFT" | "Unsloth")) => kernels.loss = Loss::Unsloth,
        Some(_) => (kernels.loss, kernels.may_save_more) = (Loss::Whole, true),
    }
}

/// The parts of a module's path by which Unsloth sorts it (`get_peft_regex` in `unsloth_zoo/peft_utils.py`).
const VISION: [&str; 4] = ["vision", "image", "visual", "patch"];
const LANGUAGE: [&str; 2] = ["language", "text"];
const ATTENTION: [&str; 3] = ["attn", "attention", "mixer"];
const MLP: [&str; 5] = ["mlp", "feed_forward", "ffn", "dense", "mixer"];

/// The `finetune_…` switches of a call of `get_peft_model`.
#[derive(Clone, Copy)]
pub(super) struct Filter {
    vision: bool,
    language: bool,
    attention: bool,
    mlp: bool,
    /// Whether every linear layer in the blocks is a candidate, and not only those that are named.
    takes_all: bool,
}

impl Filter {
    pub fn of(call: &Call, basis: &Basis) -> Self {
        let for_text = call.owner() == "FastLanguageModel";
        let is_on = |name: &str, default| {
            let Some(given) = call.keyword(name) else { return default };
            if given.truth().is_none() {
                basis.doubt(Aspects::TRAINING, format!("which layers {} picks", words::code(name)), given.span);
            }
            given.truth().unwrap_or(default)
        };
        if let Some(last) = call.keyword("finetune_last_n_layers").filter(|last| !last.is_none()) {
            basis.doubt(Aspects::TRAINING, "`finetune_last_n_layers`: all blocks are shown as adapted", last.span);
        }
        let targets = call.argument(2, "target_modules").filter(|targets| !targets.is_none());
        Self {
            vision: is_on("finetune_vision_layers", !for_text),
            language: is_on("finetune_language_layers", true),
            attention: is_on("finetune_attention_modules", true),
            mlp: is_on("finetune_mlp_modules", true),
            takes_all: targets.map_or(!for_text, |targets| targets.as_str() == Some("all-linear")),
        }
    }

    fn lets_through(&self, path: &str) -> bool {
        let owner = path.rsplit_once('.').map_or("", |(owner, _)| owner);
        let has = |parts: &[&str]| parts.iter().any(|part| owner.contains(part));
        let is_language = has(&LANGUAGE) || owner.starts_with("model.layers.");
        ((self.vision && has(&VISION)) || (self.language && is_language))
            && ((self.attention && has(&ATTENTION)) || (self.mlp && has(&MLP)))
    }

    /// Narrows the config's targets to the layers that Unsloth hands to PEFT.
    pub fn apply(&self, config: &mut LoraConfig, model: &Model) {
        if self.language && self.mlp {
            target_experts(config, model);
        }
        let names = config.targets.as_ref().map_or(&[][..], Selector::names);
        let is_candidate = |layer: &&Layer| match self.takes_all {
            true => layer.job != Job::Router && layer.path.split('.').any(|step| step.parse::<u64>().is_ok()),
            false => names.iter().any(|name| name.text == layer.name()),
        };
        let candidates: Vec<_> =
            model.layers.iter().filter(|layer| torch::is_linear(layer)).filter(is_candidate).collect();
        let picked: Vec<_> = candidates.iter().filter(|layer| self.lets_through(&layer.path)).collect();
        let is_narrowed =
            !(self.vision && self.language && self.attention && self.mlp) && picked.len() < candidates.len();
        if !picked.is_empty() && (self.takes_all || is_narrowed) {
            config.targets = Some(Selector::Names(picked.iter().map(|layer| Entry::new(&layer.path)).collect()));
        }
    }
}

/// Where every MLP is a stack of experts, Unsloth names the stacks itself, so PEFT does not double the fused one's rank.
fn target_experts(config: &mut LoraConfig, model: &Model) {
    const STACKS: [(&str, &[&str]); 2] = [
        ("mlp.experts.gate_up_proj", &["gate_proj", "up_proj", "gate_up_proj"]),
        ("mlp.experts.down_proj", &["down_proj"]),
    ];
    let Some(Selector::Names(names)) = &mut config.targets else { return };
    let is_stacked =
        model.layers.iter().any(|layer| layer.kind == LayerKind::Experts && layer.path.ends_with("mlp.experts"))
            && !model.layers.iter().any(|layer| layer.job == Job::Down);
    // Its copy of gpt-oss has layers of other names.
    if !is_stacked || !config.parameters.is_empty() || model.family == Some("gpt_oss") {
        return;
    }
    for (stack, targets) in STACKS {
        let named = names.extract_if(.., |name| targets.contains(&name.text.as_str())).last();
        config.parameters.extend(named.map(|name| Entry { text: stack.to_owned(), ..name }));
    }
}
