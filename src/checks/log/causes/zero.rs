//! DeepSpeed's errors, and those that ZeRO causes in other libraries.

use super::{Belief, Cause, Scene, fixed, of_all, of_one};
use crate::checks::checkpoint::ungathered_weight;
use crate::checks::log::transcript::Hit;
use crate::checks::log::values::{head, number, sizes};
use crate::checks::torch::{conflicting_setup, device_map_conflict, leaf_module};
use crate::finding::{Code, Finding};
use crate::model::elements;
use crate::words;

const RECURSION: &str = "`get_peft_model` was called inside `deepspeed.zero.Init`, which asks the half-built \
    `PeftModel` for an attribute; before PEFT 0.12.0 that looks for `base_model` without end";
const RECURSION_HELP: &str = "upgrade to `peft>=0.12.0`, or call `get_peft_model` after the `zero.Init` block";
const LEAF_HELP: &str = "make the whole decoder layer the leaf, such as `JambaMambaDecoderLayer`, not the mixer in it";

pub(super) const CAUSES: &[Cause] = &[
    of_one("parameters in the parameter fetch queue to be {} but got", fetch_order),
    fixed(
        "RuntimeError: tracing error at step {}:",
        Code::ZERO_FETCH_ORDER,
        "at step {0} of its trace, ZeRO-3 was asked for parameters in another order than the one that it had recorded",
        "make the module whose path through its parameters varies a leaf, with `set_z3_leaf_modules`",
    ),
    fixed(
        "A module cannot be set as a leaf module when it does not have any input tensors that require gradients",
        leaf_module::CODE,
        "a ZeRO-3 leaf module has no positional input that needs a gradient, so its backward pass cannot be tracked",
        LEAF_HELP,
    ),
    fixed(
        "Cannot reduce scatter gradients whose size is not same as the params",
        leaf_module::CODE,
        "ZeRO-3 had released a parameter before its gradient arrived, as it does when a leaf module takes its input by keyword",
        LEAF_HELP,
    ),
    of_one("' object has no attribute 'base_model'", no_base_model).judged(wraps_in_init),
    fixed("RecursionError: maximum recursion depth exceeded", Code::ZERO_INIT_RECURSION, RECURSION, RECURSION_HELP)
        .judged(wraps_in_init),
    of_all("Please correct the following DeepSpeed config values", mismatches),
    of_one("'weight' must be 2-D", |_, _| Some(ungathered_weight::finding())),
    fixed(
        "micro_batch_per_gpu * gradient_acc_step * world_size {} != {} * {} * {}",
        Code::BATCH_MISMATCH,
        "`train_batch_size` is {0}, which is not the micro-batch of {1} times {2} accumulation steps times {3} ranks",
        "set `train_batch_size` to that product or to `\"auto\"`, or leave it out",
    ),
    fixed(
        "Cannot get 16bit model weights because",
        Code::UNGATHERED_SAVE,
        "the save needs whole weights, and the DeepSpeed config does not let ZeRO-3 gather them",
        "set `stage3_gather_16bit_weights_on_model_save` to true",
    ),
    fixed(
        "DeepSpeed Zero-3 is not compatible with",
        device_map_conflict::CODE,
        "`from_pretrained` was told where to put the weights, but ZeRO-3 places them itself",
        "leave `device_map` and `low_cpu_mem_usage` out",
    ),
    fixed(
        "Model was not initialized with `Zero-3` despite being configured",
        Code::LOAD_BEFORE_ZERO,
        "the model was loaded before `TrainingArguments` switched ZeRO-3 on",
        "create `TrainingArguments` before calling `from_pretrained`",
    ),
];

/// A half-built `PeftModel` also recurses when it is copied or unpickled, and any model may in its own code.
fn wraps_in_init(scene: &Scene) -> Belief {
    let last_lookup = scene.text.rsplit_once("getattr(self.").map(|(_, name)| name);
    let seeks_base = last_lookup
        .map_or(scene.mentions(&["noattribute'base_model'"]), |name| name.starts_with("base_model"))
        && scene.mentions(&["peft_model.py", "PeftModel"]);
    let in_init = scene.mentions(&["_ds_child_entered", "zero/partition_parameters.py"]);
    let in_copy = scene.mentions(&["/copy.py", "pickle", "__setstate__", "torch/serialization.py"]);
    match (seeks_base, in_init) {
        (true, true) => Belief::Sure,
        _ if !in_copy && (seeks_base || !scene.has_frames) => Belief::Unsure,
        _ => Belief::No,
    }
}

/// Each is listed as `- ds bf16.enabled=True vs hf bf16|bf16_full_eval=False`.
fn mismatches(hits: &[Hit], _: &Scene) -> Vec<Finding> {
    // The last hit is in the copy that has each line of the ranks once.
    let list = hits.last().and_then(|hit| head(hit.after).split("Theeasiest").next()).unwrap_or_default();
    let list = list.replace("vsarg", "vshf").replace("-ds", "ds");
    let describe = |pair: &[&str]| {
        // The part before holds the last entry's value, then this one's key.
        let own = pair[0].split_once([':', '='])?.1.split_once("ds")?.1;
        let value = pair[1].split_once('=')?.1.split("ds").next()?;
        Some(format!("{} where they give {}", words::code(own), words::code(value)))
    };
    let entries: Vec<String> = list.split("vshf").collect::<Vec<_>>().windows(2).filter_map(describe).collect();
    let is_batch = |entry: &String| entry.contains("batch_size") || entry.contains("accumulation");
    let code = if entries.iter().any(is_batch) { Code::BATCH_MISMATCH } else { conflicting_setup::CODE };
    let details = if entries.is_empty() { String::new() } else { format!(": it has {}", words::list(entries, "and")) };
    let finding = Finding::error(code, format!("the DeepSpeed config disagrees with the training arguments{details}"));
    vec![finding.help("set those values to `\"auto\"` in the DeepSpeed config")]
}

fn no_base_model(hit: &Hit, _: &Scene) -> Option<Finding> {
    let is_peft = hit.before.rsplit('\'').next()?.starts_with("PeftModel");
    is_peft.then(|| Finding::error(Code::ZERO_INIT_RECURSION, RECURSION).help(RECURSION_HELP))
}

/// The first parameter in one side of the message.
struct Parameter<'a> {
    /// Older releases print only a number.
    name: Option<&'a str>,
    shape: Vec<u64>,
    partition: Option<u64>,
}

impl<'a> Parameter<'a> {
    fn read(text: &'a str) -> Option<Self> {
        let fields = head(text).strip_prefix("({")?.split("{'id'").next()?;
        let after = |name: &str| fields.split_once(name).map(|(_, rest)| rest);
        Some(Self {
            name: after("'name=").and_then(|rest| Some(rest.split('\'').next()?.rsplit_once("id=")?.0)),
            shape: sizes(after("'ds_shape':(")?.split_once(')')?.0)?,
            partition: after("'ds_tensor.shape':torch.Size([").and_then(number),
        })
    }

    fn label(&self) -> String {
        self.name.map_or_else(|| format!("a parameter of shape {}", words::tuple(&self.shape)), words::code)
    }
}

fn fetch_order(hit: &Hit, _: &Scene) -> Option<Finding> {
    let (wanted, queued) = (Parameter::read(hit.hole(0))?, Parameter::read(hit.after));
    let next = queued.as_ref().map_or("nothing".to_owned(), Parameter::label);
    let mut message =
        format!("a module asked ZeRO-3 for {}, but the order that it had recorded has {next} next", wanted.label());
    let names: Vec<&str> = wanted.name.into_iter().chain(queued.and_then(|queued| queued.name)).collect();
    let help = if names.iter().any(|name| name.ends_with("dt_proj.bias")) {
        message += ": before Transformers 4.46.0, Jamba's fast path hides `dt_proj.bias` while it calls `dt_proj`";
        "upgrade to `transformers>=4.46.0`, set `use_mamba_kernels=False`, or make `JambaMambaDecoderLayer` a leaf"
    } else {
        message += ": the model does not use its parameters in the same order on every step";
        "run every layer on every step, or make the module whose path varies a leaf with `set_z3_leaf_modules`"
    };
    let mut finding = Finding::error(Code::ZERO_FETCH_ORDER, message).about(names).help(help);
    if let Some(partition @ 1..) = wanted.partition {
        let (count, ranks) = (elements(&wanted.shape), elements(&wanted.shape).div_ceil(partition));
        finding =
            finding.help(format!("the sizes are healthy: {partition} of {count} elements is one partition of {ranks}"));
    }
    Some(finding)
}
