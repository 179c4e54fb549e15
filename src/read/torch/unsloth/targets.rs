//! The layers that Unsloth's `get_peft_model` hands to PEFT (`get_peft_regex` in `unsloth_zoo/peft_utils.py`).

use crate::basis::{Aspects, Basis};
use crate::maps::HashSet;
use crate::model::torch::{self, Entry, LoraConfig, Selector};
use crate::model::{Job, Layer, LayerKind, Model};
use crate::python::{Call, Value};
use crate::read::harmless::lists;
use crate::words;

/// The parts of a module's path by which Unsloth sorts it.
const VISION: &str = "vision image visual patch";
const LANGUAGE: &str = "language text";
const ATTENTION: &str = "attn attention mixer";
const MLP: &str = "mlp feed_forward ffn dense mixer";

/// The model types for which `FastLanguageModel` has code of its own, which takes the targets as they are.
const PATCHED: &str = "llama mistral gemma gemma2 qwen2 qwen3";
const MAMBAS: &str = "falcon_h1 mamba mamba2 falcon_mamba nemotron_h";
/// Sound codecs, which never train.
const CODECS: &str = "codec_model audio_tokenizer acoustic_tokenizer semantic_tokenizer";

/// The `finetune_…` switches of a call of `get_peft_model`.
#[derive(Clone, Copy)]
pub(in crate::read::torch) struct Filter {
    vision: bool,
    language: bool,
    audio: bool,
    attention: bool,
    mlp: bool,
    last_blocks: Option<u64>,
    for_text: bool,
    /// Whether every linear layer in the blocks is a candidate, and not only those that are named.
    takes_all: bool,
}

impl Filter {
    /// `None` for the class that passes its targets on to PEFT.
    pub fn of(call: &Call, basis: &Basis) -> Option<Self> {
        if call.owner() == "FastSentenceTransformer" {
            return None;
        }
        let for_text = !lists("FastModel FastVisionModel FastTextModel", call.owner());
        let targets = call.argument(2, "target_modules").filter(|targets| !targets.is_none());
        let is_all_linear = targets.and_then(Value::as_str) == Some("all-linear");
        let is_on = |name: &str, default| {
            let Some(given) = call.keyword(name).filter(|_| !is_all_linear) else { return default || is_all_linear };
            if given.truth().is_none() {
                basis.doubt(Aspects::TRAINING, format!("which layers {} picks", words::code(name)), given.span);
            }
            given.truth().unwrap_or(default)
        };
        let last = call.keyword("finetune_last_n_layers").filter(|last| !last.is_none());
        if let Some(last) = last.filter(|last| last.as_int().is_none()) {
            basis.doubt(Aspects::TRAINING, "`finetune_last_n_layers`: all blocks are shown as adapted", last.span);
        }
        Some(Self {
            vision: is_on("finetune_vision_layers", !for_text),
            language: is_on("finetune_language_layers", true),
            audio: is_on("finetune_audio_layers", false),
            attention: is_on("finetune_attention_modules", true),
            mlp: is_on("finetune_mlp_modules", true),
            last_blocks: last.and_then(Value::as_int).map(|last| last.max(1).unsigned_abs()),
            for_text,
            takes_all: is_all_linear || (targets.is_none() && !for_text),
        })
    }

    /// Turns the config into the one that Unsloth makes.
    pub fn apply(&self, config: &mut LoraConfig, model: &Model, basis: &Basis) {
        let saves = |name| config.saved.iter().any(|saved| saved.text == name);
        config.ensure_weight_tying |= saves("embed_tokens") && saves("lm_head");
        if let Some(last) = self.last_blocks.filter(|_| config.layers.is_none()) {
            let blocks = model.architecture.blocks.unwrap_or_default();
            config.layers = Some((blocks.saturating_sub(last)..blocks).map(|block| block as i64).collect());
        }
        if let Some(Selector::Regex(regex)) = &config.targets {
            if config.layers.take().is_some() {
                basis.doubt(
                    Aspects::TRAINING,
                    "which blocks are chosen when the targets are a regex: all are shown as adapted",
                    regex.span,
                );
            }
            return;
        }
        if self.for_text && lists(PATCHED, model_type(model)) {
            return;
        }
        if model_type(model) == "diffusion_gemma" && config.targets != Some(Selector::AllLinear) {
            // Its own loader adapts the named layers of the text model, and no experts.
            let is_text = |layer: &&Layer| torch::is_linear(layer) && after(&layer.path, VISION).is_none();
            let names = config.targets.as_ref().map_or(&[][..], Selector::names);
            let is_named = |layer: &&Layer| names.iter().any(|name| name.text == layer.name());
            let picked = model.layers.iter().filter(is_text).filter(is_named).map(|layer| Entry::new(&layer.path));
            config.targets = Some(Selector::Names(picked.collect()));
            return;
        }
        if self.language && self.mlp {
            self.target_experts(config, model, basis);
        }
        let names = config.targets.as_ref().map_or(&[][..], Selector::names);
        let linear = linear_layers(model);
        let is_named = |path: &str| names.iter().any(|name| torch::ends_in(path, &name.text));
        let is_scoped = !(self.vision && self.language && self.attention && self.mlp) || self.audio;
        let picked = if self.takes_all || is_scoped {
            self.pick(&linear, names, model)
        } else if !config.parameters.is_empty()
            || linear.iter().any(|(seen, layer)| *seen != layer.path && is_named(seen))
        {
            linear.iter().filter(|(seen, _)| is_named(seen)).map(|(_, layer)| *layer).collect()
        } else {
            return;
        };
        // Names that come to the same stay, so that a finding can point at them.
        let named = model.layers.iter().filter(|layer| is_named(&layer.path));
        if !picked.is_empty() && (self.takes_all || !config.parameters.is_empty() || !named.eq(picked.iter().copied()))
        {
            let is_wanted = |layer: &&&Layer| config.layers.as_ref().is_none_or(|blocks| is_in(&layer.path, blocks));
            let picked = picked.iter().filter(is_wanted).map(|layer| Entry::new(&layer.path));
            config.targets = Some(Selector::Names(picked.collect()));
            (config.layers, config.layers_pattern) = (None, None);
        }
    }

    fn pick<'a>(&self, linear: &[(&str, &'a Layer)], names: &[Entry], model: &Model) -> Vec<&'a Layer> {
        let kind = model_type(model);
        let leaves =
            if self.takes_all { usual_leaves(linear, kind) } else { names.iter().map(|it| &*it.text).collect() };
        // What stands before a name that is wanted.
        let owners = |path: &'_ str| -> Vec<usize> {
            path.match_indices('.').map(|(at, _)| at).filter(|at| leaves.contains(&path[at + 1..])).collect()
        };
        let pick = |test: &dyn Fn(&str) -> bool| -> Vec<&Layer> {
            let passes = |path: &str| owners(path).into_iter().any(|end| test(&path[..end]));
            let is_asked_for = |path: &str| self.takes_all || !owners(path).is_empty();
            let is_left_out = |layer: &Layer| {
                self.takes_all && (layer.job == Job::Router || lists("router shared_expert_gate", layer.name()))
            };
            let is_picked = |(seen, layer): &&(&str, &Layer)| {
                (passes(seen) || passes(&layer.path) || (is_asked_for(seen) && self.is_extra(seen, kind)))
                    && !is_left_out(layer)
            };
            linear.iter().filter(is_picked).map(|(_, layer)| *layer).collect()
        };
        let picked = pick(&|owner| self.has_tower(owner));
        if !picked.is_empty() || !(self.vision || self.language) {
            return picked;
        }
        pick(&|owner| {
            let is_off = |on: bool, tags| !on && after(owner, tags).is_some();
            self.has_part(owner)
                && !is_off(self.vision, VISION)
                && !is_off(self.language, LANGUAGE)
                && !owner.split('.').any(|step| lists(CODECS, step))
        })
    }

    fn has_part(&self, path: &str) -> bool {
        (self.attention && after(path, ATTENTION).is_some()) || (self.mlp && after(path, MLP).is_some())
    }

    fn has_tower(&self, path: &str) -> bool {
        let has = |tags| after(path, tags).is_some_and(|rest| self.has_part(rest));
        (self.vision && has(VISION))
            || (self.language && (has(LANGUAGE) || (path.starts_with("model.layers.") && self.has_part(path))))
    }

    /// The layers of a few architectures whose paths have none of the usual parts.
    fn is_extra(&self, path: &str, kind: &str) -> bool {
        let mut steps = path.rsplit('.');
        let (leaf, parent) = (steps.next().unwrap_or_default(), steps.next().unwrap_or_default());
        let is_either = |attention, mlp| (self.attention && lists(attention, leaf)) || (self.mlp && lists(mlp, leaf));
        let is_audio = self.audio && path.contains("audio_tower.");
        if kind.starts_with("gemma4") || kind.starts_with("gemma3n") {
            let mlp = "ffw_layer_1 ffw_layer_2 linear_start linear_end input_proj_linear output_proj";
            let is_embedder = lists("embedding_projection patch_dense input_proj", leaf);
            (is_audio && is_either("q_proj k_proj v_proj relative_k_proj pos_proj post", mlp))
                || (self.audio && self.mlp && is_embedder && parent == "embed_audio")
                || (self.vision && self.mlp && is_embedder && path.contains("vision"))
        } else if kind.starts_with("voxtral") {
            (is_audio && is_either("q_proj k_proj v_proj out_proj o_proj", "fc1 fc2 gate_proj up_proj down_proj"))
                || (self.audio && self.mlp && parent == "multi_modal_projector")
        } else {
            kind.starts_with("lfm2") && self.language && self.attention && parent == "conv"
        }
    }

    /// Unsloth names the stacks of experts itself, so PEFT does not double the fused one's rank.
    fn target_experts(&self, config: &mut LoraConfig, model: &Model, basis: &Basis) {
        const STACKS: [(&str, &str); 3] = [
            ("gate_up_proj", "gate_proj up_proj gate_up_proj"),
            ("up_proj", "up_proj gate_up_proj"),
            ("down_proj", "down_proj"),
        ];
        let is_stack = |layer: &Layer| layer.kind == LayerKind::Experts && layer.name() == "experts";
        if !config.parameters.is_empty() || !model.layers.iter().any(is_stack) {
            return;
        }
        let mut no_names = Vec::new();
        let names = if let Some(Selector::Names(names)) = &mut config.targets { names } else { &mut no_names };
        for (stack, targets) in STACKS {
            let text = format!("experts.{stack}");
            let named = names.iter().find(|name| lists(targets, &name.text));
            if (self.takes_all || named.is_some()) && model.variables.iter().any(|it| torch::ends_in(&it.path, &text)) {
                config.parameters.push(Entry { text, span: named.and_then(|name| name.span) });
            }
        }
        if model_type(model) == "gpt_oss" {
            if let Some(stack) = config.parameters.drain(..).next() {
                let what =
                    "the adapters that newer releases of Unsloth add to gpt-oss's experts: they are shown frozen";
                basis.doubt(Aspects::MEMORY, what, stack.span.or(config.span));
            }
            return;
        }
        let is_layer = |name: &Entry| model.layers.iter().any(|layer| layer.name() == name.text);
        names.retain(|name| !lists("gate_proj up_proj gate_up_proj down_proj", &name.text) || is_layer(name));
    }
}

fn model_type(model: &Model) -> &str {
    model.config.get("model_type").and_then(|kind| kind.as_str()).unwrap_or_default()
}

/// What follows the first of these tags.
fn after<'a>(path: &'a str, tags: &str) -> Option<&'a str> {
    tags.split(' ').filter_map(|tag| Some(path.split_once(tag)?.1)).max_by_key(|rest| rest.len())
}

/// The number of the block that it lies in.
fn block(path: &str) -> Option<i64> {
    path.rsplit_once('.')?.0.split('.').find_map(|step| step.parse().ok())
}

fn is_in(path: &str, blocks: &[i64]) -> bool {
    block(path).is_some_and(|block| blocks.contains(&block))
}

/// Each with the path that names it. Unsloth lets the name of Gemma 4's wrapper stand for the layer inside.
fn linear_layers(model: &Model) -> Vec<(&str, &Layer)> {
    let is_gemma = model_type(model).contains("gemma");
    let linear = model.layers.iter().filter(|layer| torch::is_linear(layer));
    linear
        .map(|layer| (layer.path.strip_suffix(".linear").filter(|_| is_gemma).unwrap_or(&layer.path), layer))
        .collect()
}

/// The names of the linear layers, but for those that occur once and in no block, as a head does.
fn usual_leaves<'a>(linear: &[(&str, &'a Layer)], kind: &str) -> HashSet<&'a str> {
    let mut seen = HashSet::default();
    let usual = linear.iter().filter(|(_, layer)| !seen.insert(layer.name()) || block(&layer.path).is_some());
    usual.map(|(_, layer)| layer.name()).filter(|leaf| !(lists(MAMBAS, kind) && *leaf == "out_proj")).collect()
}
