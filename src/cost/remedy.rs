//! The cheapest change that makes a step fit, with what to write for it.
//!
//! Keras is never told to rematerialize: `RematScope(mode="full")` crashes in KerasHub's embeddings.

use super::fit::{self, is_comfortable};
use super::memory::Memory;
use super::state::{MERGED_COPIES, gathered_units};
use super::step::{Runtime, has_liger};
use crate::model::{DType, Framework, Job, Variable};
use crate::placement::Placement;
use crate::run::{Accelerator, Driver, Loss};
use crate::words;

/// A cut to fewer tokens than this is no remedy.
const SHORTEST_USEFUL: u64 = 128;

/// A step and the room that it has.
#[derive(Clone)]
struct Trial<'a> {
    placement: &'a Placement,
    accelerator: &'a Accelerator,
    memory: Memory,
    limit: u64,
    /// What the changes so far do to a recipe's keys.
    keys: String,
}

/// Where the user writes a setting.
#[derive(Clone, Copy, PartialEq)]
enum Style {
    Keras,
    Jax,
    Torch(Driver),
}

impl Trial<'_> {
    fn style(&self) -> Style {
        match self.placement.model.framework {
            Framework::Keras => Style::Keras,
            Framework::Jax => Style::Jax,
            Framework::Torch => Style::Torch(self.memory.step.driver),
        }
    }

    /// Makes a change. A recipe is offered only those that its trainer has keys for, and in those keys.
    fn make(&mut self, name: &str, change: Change) -> Option<String> {
        let Driver::Recipe(spelling) = self.memory.step.driver else { return change(self) };
        let Some(keys) = spelling.remedy(name) else { return (name == "spread").then(|| change(self))? };
        let whole = self.memory.step.batch.saturating_mul(self.memory.step.accumulation);
        let said = change(self)?;
        let step = &self.memory.step;
        let values = [("{batch}", step.batch), ("{steps}", whole.div_ceil(step.batch)), ("{length}", step.sequence)];
        let keys = values.iter().fold(keys.to_owned(), |keys, (blank, value)| keys.replace(blank, &value.to_string()));
        self.keys.extend([" ", &keys]);
        Some(format!("{} ({})", said.split(" (").next()?, spelling.describe(&keys)))
    }

    /// How these are given to the trainer, if there is one.
    fn for_trainer(&self, settings: &[(&str, String)]) -> Option<String> {
        let written = |mark: &str, equals: &str, between| {
            words::join(settings.iter().map(|(name, value)| format!("{mark}{name}{equals}{value}")), between)
        };
        match self.style() {
            Style::Torch(Driver::Trainer | Driver::Trl) => {
                Some(format!("`{}` in the trainer's arguments", written("", "=", ", ")))
            }
            Style::Torch(Driver::Flags) => Some(format!("`{}` on the launch line", written("--", " ", " "))),
            _ => None,
        }
    }
}

/// Alters the trial and says how, or returns `None` where it does not apply.
type Change = fn(&mut Trial) -> Option<String>;

/// Those that leave the results of training alone come first. A recipe's table knows them by these names.
const CHANGES: [(&str, Change); 11] = [
    ("fraction", take_whole_gpu),
    ("reshard", reshard),
    ("reference", drop_reference),
    ("spread", spread_weights),
    ("batch", shrink_batch),
    ("checkpoint", checkpoint),
    ("loss", fuse_loss),
    ("bfloat16", use_bfloat16),
    ("lora", use_lora),
    ("quantize", quantize),
    ("length", shorten_sequence),
];

/// Those that the planner writes. The others change the plan, what is trained, or what must be installed.
const WRITABLE: [&str; 5] = ["fraction", "batch", "checkpoint", "bfloat16", "quantize"];

/// Changes that together make a step fit.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Savings {
    pub names: Vec<&'static str>,
    /// As an instruction, and as a change to the run's recipe.
    pub text: String,
    pub keys: String,
    /// The batch after them, with its steps of accumulation.
    pub batch: u64,
    pub steps: u64,
    /// The variable that sets JAX's share of the GPU.
    pub fraction_variable: &'static str,
}

/// The fewest and cheapest changes that fit.
pub(super) fn cheapest(
    placement: &Placement,
    memory: &Memory,
    accelerator: &Accelerator,
    limit: u64,
) -> Option<Savings> {
    search(Trial { placement, accelerator, memory: memory.clone(), limit, keys: String::new() }, CHANGES.to_vec())
}

/// The same among those that the planner can write.
pub(super) fn writable(
    placement: &Placement,
    memory: &Memory,
    accelerator: &Accelerator,
    limit: u64,
) -> Option<Savings> {
    let changes = CHANGES.into_iter().filter(|(name, _)| WRITABLE.contains(name)).collect();
    search(Trial { placement, accelerator, memory: memory.clone(), limit, keys: String::new() }, changes)
}

fn search(start: Trial, mut chosen: Vec<(&'static str, Change)>) -> Option<Savings> {
    start.memory.activations?;
    let whole = start.memory.step.batch.saturating_mul(start.memory.step.accumulation);
    let attempt = |chosen: &[(&'static str, Change)]| {
        let mut trial = start.clone();
        let made = chosen.iter().filter_map(|(name, change)| Some((*name, trial.make(name, *change)?)));
        let (names, steps): (Vec<_>, Vec<_>) = made.unzip();
        let (batch, fraction_variable) = (trial.memory.step.batch, trial.memory.step.fraction_variable);
        let (text, keys) = (words::list(steps, "and"), trial.keys);
        let savings = Savings { names, text, keys, batch, steps: whole.div_ceil(batch), fraction_variable };
        is_comfortable(&trial.memory, trial.limit).then_some(savings)
    };
    if let Some(single) = chosen.iter().find_map(|change| attempt(&[*change])) {
        return Some(single);
    }
    let mut remedy = attempt(&chosen)?;
    for index in (0..chosen.len()).rev() {
        let mut fewer = chosen.clone();
        fewer.remove(index);
        if let Some(shorter) = attempt(&fewer) {
            (chosen, remedy) = (fewer, shorter);
        }
    }
    Some(remedy)
}

fn scale(bytes: &mut u64, factor: f64) {
    *bytes = (*bytes as f64 * factor) as u64;
}

fn take_whole_gpu(trial: &mut Trial) -> Option<String> {
    let most = (trial.accelerator.usable as f64 * 0.95) as u64;
    (trial.limit < most).then(|| {
        trial.limit = most;
        let variable = trial.memory.step.fraction_variable;
        format!("let JAX take more of the GPU (`os.environ[\"{variable}\"] = \"0.95\"` before it is imported)")
    })
}

fn reshard(trial: &mut Trial) -> Option<String> {
    let state = &mut trial.memory.state;
    (state.held > 0).then(|| {
        (state.held, state.buffers) = (0, gathered_units(trial.placement) + state.storage.unpacked);
        "free each block after its forward pass (`fsdp_reshard_after_forward: true` in accelerate's config, or \
         `reshard_after_forward=True` in `fully_shard`)"
            .to_owned()
    })
}

/// A reference of the model's own size is taken to be the same model.
fn drop_reference(trial: &mut Trial) -> Option<String> {
    let Memory { step, state, .. } = &mut trial.memory;
    (step.has_pairs && state.adapters > 0 && state.others > 0 && state.others == state.base).then(|| {
        state.others = 0;
        "use the model with its adapter turned off as the reference model (`ref_model=None` in the trainer)".to_owned()
    })
}

fn spread_weights(trial: &mut Trial) -> Option<String> {
    let whole: u64 = trial.placement.model.variables.iter().map(Variable::bytes).sum();
    let devices = trial.placement.mesh.devices();
    let factor = whole as f64 / devices as f64 / trial.memory.weights().max(1) as f64;
    (factor < 0.8 && !trial.memory.step.kernels.is_unsloth).then(|| {
        let state = &mut trial.memory.state;
        [&mut state.base, &mut state.gradients, &mut state.optimizer]
            .into_iter()
            .for_each(|bytes| scale(bytes, factor));
        format!("spread the weights over all {devices} devices (`shardlens suggest` writes such a plan)")
    })
}

fn shrink_batch(trial: &mut Trial) -> Option<String> {
    let (before, step) = (trial.memory.step.batch, &trial.memory.step);
    let (trains, steps, unit) = (step.trains, step.accumulation, step.batch_unit());
    if before <= unit {
        return None;
    }
    if trains && steps == 1 && step.runtime == Runtime::Xla {
        // The sum of the gradients takes a slot of its own.
        trial.memory.state.optimizer += trial.memory.state.gradients;
    }
    let batch = fit::largest_batch(&trial.memory, trial.limit).unwrap_or(unit).min(before - 1);
    trial.memory.step.batch = batch;
    if !trains {
        return Some(format!("use a batch of {batch} (`prompts[:{batch}]`, and the rest in further calls)"));
    }
    let steps = before.div_ceil(batch).saturating_mul(steps);
    let settings =
        [("per_device_train_batch_size", batch.to_string()), ("gradient_accumulation_steps", steps.to_string())];
    let how = trial.for_trainer(&settings).unwrap_or_else(|| match trial.style() {
        Style::Keras => format!("`batch_size={batch}` in `fit`, and `gradient_accumulation_steps={steps}` in the optimizer"),
        Style::Jax => format!("`optimizer = optax.MultiSteps(optimizer, {steps})`"),
        Style::Torch(_) if trial.placement.engine.keeps_master_weights => format!(
            "`\"train_micro_batch_size_per_gpu\": {batch}, \"gradient_accumulation_steps\": {steps}` in DeepSpeed's config"
        ),
        Style::Torch(_) => format!("`batch_size={batch}` in the `DataLoader`, and `optimizer.step()` after every {steps} batches"),
    });
    let has_two_configs = trial.placement.engine.keeps_master_weights && trial.memory.step.driver != Driver::Script;
    let other =
        if has_two_configs { ", and `\"auto\"` for the batch sizes and steps in DeepSpeed's config" } else { "" };
    Some(format!("use a batch of {batch} with {steps} steps of gradient accumulation ({how}{other})"))
}

fn checkpoint(trial: &mut Trial) -> Option<String> {
    let step = &mut trial.memory.step;
    (step.trains && !step.checkpointing && step.runtime == Runtime::Eager).then_some(())?;
    step.checkpointing = true;
    let how = match step.kernels.is_unsloth {
        true => Some("`use_gradient_checkpointing=\"unsloth\"` in `get_peft_model`".to_owned()),
        // The reentrant kind fails on a frozen embedding.
        false => {
            let quote = if step.driver == Driver::Flags { "'" } else { "" };
            let no = if step.driver == Driver::Flags { "false" } else { "False" };
            let kind = ("gradient_checkpointing_kwargs", format!("{quote}{{\"use_reentrant\": {no}}}{quote}"));
            trial.for_trainer(&[("gradient_checkpointing", "True".to_owned()), kind])
        }
    };
    let how = how.as_deref().unwrap_or("`model.gradient_checkpointing_enable({\"use_reentrant\": False})`");
    Some(format!("turn on gradient checkpointing ({how})"))
}

/// TRL's trainers have losses of their own, and Liger's needs a GPU and a head that is whole.
fn fuse_loss(trial: &mut Trial) -> Option<String> {
    let Trial { placement, accelerator, memory, .. } = trial;
    let is_whole = placement.placed.iter().all(|placed| placed.layout.pieces() == 1);
    let is_plain =
        matches!(memory.step.driver, Driver::Trainer | Driver::Recipe(_)) && memory.step.kernels.loss == Loss::Whole;
    (is_plain && is_whole && accelerator.is_gpu && has_liger(&placement.model)).then_some(())?;
    memory.step.kernels.loss = Loss::Liger;
    let how = trial.for_trainer(&[("use_liger_kernel", "True".to_owned())]).unwrap_or_default();
    Some(format!("compute the loss in chunks (`pip install liger-kernel`, and {how})"))
}

fn use_bfloat16(trial: &mut Trial) -> Option<String> {
    let (style, Memory { step, state, activations, .. }) = (trial.style(), &mut trial.memory);
    // A trainer cannot scale float16 gradients for weights in bfloat16.
    (weight_bits(trial.placement) == 32 && (step.compute_dtype != DType::Float16 || style == Style::Keras)).then(|| {
        if step.compute_dtype.bits() == 32 {
            *activations = activations.map(|known| known.halved());
        }
        step.compute_dtype = DType::BFloat16;
        [&mut state.base, &mut state.buffers, &mut state.gathered].into_iter().for_each(|bytes| scale(bytes, 0.5));
        if state.adapters == 0 {
            [&mut state.gradients, &mut state.optimizer].into_iter().for_each(|bytes| scale(bytes, 0.5));
        }
        let how = match style {
            Style::Keras => "`dtype=\"bfloat16\"` in `from_preset`",
            Style::Jax => "`params = jax.tree.map(lambda x: x.astype(\"bfloat16\"), params)`",
            Style::Torch(_) => "`dtype=\"bfloat16\"` where it is loaded, or `torch_dtype` before Transformers 4.56",
        };
        format!("load the model in bfloat16 ({how})")
    })
}

fn use_lora(trial: &mut Trial) -> Option<String> {
    let how = match trial.style() {
        Style::Keras => "`model.backbone.enable_lora(rank=8)` before `compile`",
        Style::Jax => return None,
        Style::Torch(_) if trial.memory.step.kernels.is_unsloth => {
            "`model = FastModel.get_peft_model(model, r=8)`, without `full_finetuning`"
        }
        Style::Torch(_) => "`model = peft.get_peft_model(model, peft.LoraConfig(r=8, target_modules=\"all-linear\"))`",
    };
    let state = &mut trial.memory.state;
    (state.adapters == 0 && state.gradients > 0).then(|| {
        // Adapters of a usual rank have about a hundredth of the model's parameters.
        [&mut state.gradients, &mut state.optimizer].into_iter().for_each(|bytes| scale(bytes, 0.01));
        if trial.memory.step.runtime == Runtime::Xla {
            let share = default_target_share(trial.placement);
            state.buffers += (MERGED_COPIES * share * state.base as f64) as u64;
        }
        format!("train LoRA adapters instead of every weight ({how})")
    })
}

/// The share of the model that is query and value kernels, which Keras adapts by default.
fn default_target_share(placement: &Placement) -> f64 {
    let model = &placement.model;
    let job = |variable: &Variable| model.layers.get(variable.layer).map(|layer| layer.job);
    let targets = model.variables.iter().filter(|variable| matches!(job(variable), Some(Job::Query | Job::Value)));
    targets.map(Variable::elements).sum::<u64>() as f64 / model.parameters().max(1) as f64
}

/// Only frozen weights can be quantized.
fn quantize(trial: &mut Trial) -> Option<String> {
    let how = match trial.style() {
        Style::Keras => "`model.quantize(\"int8\")` before `enable_lora`",
        Style::Torch(_) if trial.memory.step.kernels.is_unsloth => "`load_in_4bit=True` in `from_pretrained`",
        // bitsandbytes needs a GPU, and sharding its weights takes more than one line.
        Style::Torch(_)
            if trial.accelerator.is_gpu && trial.placement.placed.iter().all(|placed| placed.layout.pieces() == 1) =>
        {
            "`quantization_config=BitsAndBytesConfig(load_in_4bit=True, bnb_4bit_compute_dtype=\"bfloat16\")` in `from_pretrained`"
        }
        _ => return None,
    };
    let Memory { step, state, .. } = &mut trial.memory;
    let bits = weight_bits(trial.placement).min(step.compute_dtype.bits());
    (bits > 8 && state.gradients < state.base / 4).then(|| {
        // bitsandbytes leaves the embeddings alone, and both formats add scales.
        let (name, new_bits) = if step.runtime == Runtime::Xla { ("int8", 8.1) } else { ("4 bits", 6.0) };
        scale(&mut state.base, new_bits / bits as f64);
        format!("quantize the base model to {name} ({how})")
    })
}

fn shorten_sequence(trial: &mut Trial) -> Option<String> {
    let longest = fit::longest_sequence(trial.placement, &trial.memory, trial.limit)?;
    let sequence = longest / SHORTEST_USEFUL * SHORTEST_USEFUL;
    (sequence > 0 && sequence < trial.memory.step.sequence).then(|| {
        trial.memory.step.sequence = sequence;
        let how = match trial.style() {
            Style::Keras if trial.memory.step.trains => format!("`model.preprocessor.sequence_length = {sequence}`"),
            _ if !trial.memory.step.trains => format!("`max_length={sequence}` in `generate`"),
            Style::Keras | Style::Jax => format!("`tokens[:, :{sequence}]`"),
            Style::Torch(Driver::Trl) => format!("`max_length={sequence}` in the trainer's arguments"),
            Style::Torch(_) => format!("`truncation=True, max_length={sequence}` where the text is tokenized"),
        };
        format!("cut sequences to {sequence} tokens ({how})")
    })
}

/// The width of the narrowest large weight, which tells whether the model is quantized.
fn weight_bits(placement: &Placement) -> u64 {
    let matrices = placement.model.variables.iter().filter(|variable| variable.shape.len() > 1);
    matrices.map(|variable| variable.dtype.bits()).min().unwrap_or(32)
}
