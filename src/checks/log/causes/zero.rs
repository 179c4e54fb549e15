//! DeepSpeed's errors, and those that ZeRO causes in other libraries.

use super::{Belief, Cause, Scene, fixed, of_all, of_one};
use crate::checks::checkpoint::ungathered_weight::{self, UNGATHERED_WEIGHT};
use crate::checks::log::transcript::Hit;
use crate::checks::log::values::{head, number, sizes};
use crate::checks::torch::{conflicting_setup, device_map_conflict, leaf_module};
use crate::finding::{Code, Finding};
use crate::model::elements;
use crate::words;

const RECURSION: &str = "`get_peft_model` was called inside `deepspeed.zero.Init`; before PEFT 0.12.0, the half-built \
    `PeftModel` then looks up `base_model` in an endless recursion";
const RECURSION_HELP: &str = "upgrade to `peft>=0.12.0`, or call `get_peft_model` after the `zero.Init` block";
const LEAF_HELP: &str = "make the whole decoder layer the leaf, such as `JambaMambaDecoderLayer`, not the mixer in it";
const EMPTIED: &str =
    "a weight was used outside its module's forward pass, where ZeRO-3 keeps it partitioned and empty";
const GATHER: &str = "use it inside `deepspeed.zero.GatheredParameters`; to merge an adapter, save it and merge in a \
    process without DeepSpeed";
const UNUSED_FETCH: &str =
    "ZeRO-3 prefetched parameters in the order of an earlier step, and this step did not use them";
const VARYING_PATH: &str = "use `set_z3_leaf_modules` on the module whose layers vary between steps, or set \
    `stage3_prefetch_bucket_size` to 0";

/// Where a tensor of no elements is likelier a weight than a batch.
const WEIGHT_USES: &[&str] = &["peft/tuners/", ".weight", "deepspeed/runtime/zero/"];

table! {
    FETCH_ORDER = of_one("RuntimeError: tracing error at step {}: expected the next 1 \
         «parameters in the parameter fetch queue to be {} but got» {}", fetch_order),
    _ = fixed(
        "«RuntimeError: tracing error at step {}:»",
        Code::ZERO_FETCH_ORDER,
        "at step {0} of its trace, ZeRO-3 was asked for parameters in a different order from the one it had recorded",
        "use `set_z3_leaf_modules` on the module whose layers vary between steps, so that ZeRO-3 gathers it as one \
         unit",
    ),
    _ = fixed(
        "A module cannot be set as a leaf module when it does not have any input tensors that require gradients",
        leaf_module::CODE,
        "a ZeRO-3 leaf module has no positional input that needs a gradient, so its backward pass cannot be tracked",
        LEAF_HELP,
    ),
    RELEASED_PARAMETER = fixed(
        "RuntimeError: Cannot reduce scatter gradients whose size is not same as the params",
        leaf_module::CODE,
        "ZeRO-3 had released a parameter before its gradient arrived, as it does when a leaf module takes its input by keyword",
        LEAF_HELP,
    ),
    _ = of_one("' object has no attribute 'base_model'", no_base_model).judged(wraps_in_init),
    RECURSION_DEPTH = fixed("«RecursionError: maximum recursion depth exceeded» while calling a Python object", Code::ZERO_INIT_RECURSION, RECURSION, RECURSION_HELP)
        .judged(wraps_in_init),
    MISMATCHED_VALUES = of_all("ValueError: «Please correct the following DeepSpeed config values» that mismatch TrainingArguments values", mismatches),
    FLAT_EMBEDDING = of_one("RuntimeError: 'weight' must be 2-D", |_, _| Some(ungathered_weight::finding())),
    BATCH_PRODUCT = fixed(
        "AssertionError: Check batch related parameters. train_batch_size is not equal to \
         «micro_batch_per_gpu * gradient_acc_step * world_size {} != {} * {} * {}»",
        Code::BATCH_MISMATCH,
        "`train_batch_size` is {0}, which is not the micro-batch of {1} times {2} accumulation steps times {3} ranks",
        "set `train_batch_size` to that product or to `\"auto\"`, or leave it out",
    ),
    NO_GATHER = fixed(
        "ValueError: «Cannot get 16bit model weights because» `{}` in DeepSpeed config is False.",
        Code::UNGATHERED_SAVE,
        "the save needs whole weights, and the DeepSpeed config does not let ZeRO-3 gather them",
        "set `stage3_gather_16bit_weights_on_model_save` to true",
    ),
    ZERO_AND_DEVICE_MAP = fixed(
        "ValueError: «DeepSpeed Zero-3 is not compatible with» passing a `device_map`.",
        device_map_conflict::CODE,
        "`from_pretrained` was told where to put the weights, but ZeRO-3 places them itself",
        "leave `device_map` and `low_cpu_mem_usage` out",
    ),
    _ = fixed(
        "Model was not initialized with `Zero-3` despite being configured",
        Code::LOAD_BEFORE_ZERO,
        "the model was loaded before `TrainingArguments` switched ZeRO-3 on",
        "create `TrainingArguments` before calling `from_pretrained`",
    ),
    NO_BATCH_SIZE = fixed(
        "AssertionError: Either train_batch_size or train_micro_batch_size_per_gpu needs to be provided",
        Code::BATCH_MISMATCH,
        "the DeepSpeed config gives no batch size",
        "set `train_micro_batch_size_per_gpu`",
    ),
    NO_LEAF = fixed(
        "ValueError: No modules of type {} found in model",
        leaf_module::CODE,
        "the class that is named as a ZeRO-3 leaf module does not occur in the model",
        "name this model's own mixture-of-experts block",
    ),
    _ = fixed("RuntimeError: The «size of tensor a (0) must match»", UNGATHERED_WEIGHT, EMPTIED, GATHER).near(WEIGHT_USES),
    _ = fixed("RuntimeError: The size of tensor a ({}) «must match the size of tensor b (0)»", UNGATHERED_WEIGHT, EMPTIED, GATHER)
        .near(WEIGHT_USES),
    _ = fixed("RuntimeError: size mismatch, got input ({}), mat ({}), vec (0)", UNGATHERED_WEIGHT, EMPTIED, GATHER),
    _ = fixed("RuntimeError: weight should have at least three dimensions", UNGATHERED_WEIGHT, EMPTIED, GATHER)
        .near(&["nn/modules/conv.py"]),
    _ = fixed(
        "«IndexError: tuple index out of range»",
        UNGATHERED_WEIGHT,
        "for `target_parameters`, PEFT read the shape of a weight that ZeRO-3 has emptied",
        "upgrade peft, use stage 2, or target the layers with `target_modules`",
    )
    .only_near(&["param.shape[1]"]),
    _ = of_one("AssertionError: {'id': {}, «'status': '{}', 'numel': {}, 'ds_numel': {},»", unavailable),
    _ = fixed(
        "RuntimeError: still have inflight params",
        Code::ZERO_FETCH_ORDER,
        UNUSED_FETCH,
        VARYING_PATH,
    ),
    _ = fixed("AssertionError: {} «Cannot partition a param in flight»", Code::ZERO_FETCH_ORDER, UNUSED_FETCH, VARYING_PATH),
    _ = fixed(
        "AssertionError: no_sync context manager is incompatible with gradient partitioning logic",
        conflicting_setup::CODE,
        "gradient accumulation entered `no_sync`, which DeepSpeed refuses from stage 2 on",
        "upgrade accelerate and transformers, or leave `no_sync` out: DeepSpeed accumulates by itself, as \
         `gradient_accumulation_steps` in its config says",
    ),
    _ = fixed(
        "TypeError: output tensor must have the same type as input tensor",
        conflicting_setup::CODE,
        "ZeRO-3 gathered parameters of two dtypes into one buffer, such as float32 adapters and 16-bit base weights",
        "give them one dtype, as `autocast_adapter_dtype=False` and `bnb_4bit_quant_storage` do, or upgrade DeepSpeed",
    )
    .near(&["deepspeed/runtime/zero/"]),
    _ = fixed(
        "ValueError: zip() argument 2 is longer than argument 1",
        conflicting_setup::CODE,
        "the scheduler was made for more parameter groups than the optimizer has now; DeepSpeed drops an empty group, \
         such as the one without weight decay in a LoRA run",
        "leave empty groups out of the optimizer before the scheduler is made, or name both in the DeepSpeed config",
    )
    .only_near(&["optim/lr_scheduler.py"]),
}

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

/// DeepSpeed's summary of a parameter that it could not fetch.
fn unavailable(hit: &Hit, _: &Scene) -> Option<Finding> {
    Some(match (hit.hole(0), number(hit.hole(2))?) {
        ("NOT_AVAILABLE", 0) => {
            let message = "ZeRO-3 was asked for an empty parameter, which comes from copying a partitioned module, as \
                 `modules_to_save` does before peft 0.9.0";
            Finding::error(UNGATHERED_WEIGHT, message)
                .help("upgrade to `peft>=0.9.0`, and copy other modules inside `deepspeed.zero.GatheredParameters`")
        }
        ("INFLIGHT", _) => Finding::error(Code::ZERO_FETCH_ORDER, UNUSED_FETCH).help(VARYING_PATH),
        _ => return None,
    })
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
        "run every layer on every step, or use `set_z3_leaf_modules` on the module whose layers vary between steps"
    };
    let mut finding = Finding::error(Code::ZERO_FETCH_ORDER, message).about(names).help(help);
    if let Some(partition @ 1..) = wanted.partition {
        let (count, ranks) = (elements(&wanted.shape), elements(&wanted.shape).div_ceil(partition));
        finding = finding.help(format!(
            "the sizes are as expected: each of the {ranks} partitions holds {partition} of the {count} elements"
        ));
    }
    Some(finding)
}
