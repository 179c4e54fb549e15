//! # invalid-config
//!
//! DeepSpeed or accelerate refuses a setting, or ignores it.
//!
//! They read their configs only once the job has its devices, and often after the model has loaded.
//! DeepSpeed refuses an unknown key in `zero_optimization`, a size that is no whole number, and
//! `fp16` together with `bf16`. Called directly, it fills in no `"auto"` batch size.
//!
//! ```json
//! {"zero_optimization": {"stage": 3, "offload_params": {"device": "cpu"}}}
//! ```
//!
//! ```json
//! {"zero_optimization": {"stage": 3, "offload_param": {"device": "cpu"}}}
//! ```
//!
//! Only `zero_optimization`, the batch sizes, the precision and FSDP's main settings are checked.

use crate::finding::{Code, Finding, Fix, Safety};
use crate::plan::torch::fsdp::Fsdp;
use crate::plan::torch::zero::{Reader, Zero, is_auto};
use crate::plan::torch::{arguments, edit};
use crate::python::Value;
use crate::setup::Setup;
use crate::versions::{self, Library};
use crate::words;

pub(crate) const CODE: Code = Code("invalid-config");
const VALIDATION: &str = "pydantic_core.ValidationError: 1 validation error for DeepSpeedZeroConfig";

/// Settings that may be written with or without `stage3_`.
const STAGE3_SIZES: &str = "prefetch_bucket_size param_persistence_threshold model_persistence_threshold \
    max_live_parameters max_reuse_distance module_granularity_threshold";
const STAGE3_SWITCHES: &str = "gather_16bit_weights_on_model_save use_all_reduce_for_fetch_params allgather_sequential";
const SIZES: &str = "reduce_bucket_size allgather_bucket_size sub_group_size zero_hpz_partition_size";
const OTHERS: &str = "stage contiguous_gradients reduce_scatter use_multi_rank_bucket_allreduce allgather_partitions \
    overlap_comm compute_grad_norm retain_gpu_grad_partition_until_step load_from_fp32_weights elastic_checkpoint \
    offload_param offload_optimizer zenflow reflow cpu_offload_param cpu_offload_use_pin_memory cpu_offload \
    stage3_gather_fp16_weights_on_model_save ignore_unused_parameters legacy_stage1 round_robin_gradients \
    parameter_alignment zero_quantized_weights zero_quantized_nontrainable_weights zero_quantized_gradients \
    memory_efficient_linear pipeline_loading_checkpoint override_module_apply log_trace_cache_warnings \
    enable_sanity_checks save_muon_momentum_buffer_in_memory leaf_module";
/// What the newest release refuses, and older ones took.
const REMOVED_FROM_ZERO: &str = "mics_shard_size mics_hierarchical_params_gather zeropp_loco_param";
const REMOVED: &str = "nebula compression_training amp quantize_training sparse_gradients eigenvalue sparse_attention \
    elasticity graph_harvesting curriculum_learning progressive_layer_drop";

fn is_in(list: &str, name: &str) -> bool {
    list.split_whitespace().any(|known| known == name)
}

pub(crate) fn stage(stage: &Value) -> Finding {
    let message = format!("the ZeRO stage must be 0, 1, 2 or 3, not {}", words::code(stage.repr()));
    Finding::error(CODE, message).at(stage.span).raises(VALIDATION)
}

/// The finding for a text that is none of the `known` ones, with the nearest as its fix.
fn misspelt(message: String, written: &Value, known: &[&str], setup: &Setup) -> Finding {
    let text = written.as_str().unwrap_or_default();
    let finding = Finding::error(CODE, message).at(written.span);
    let Some(nearest) = words::nearest(text, known.iter().copied(), 1).pop() else { return finding };
    let safety = if nearest.eq_ignore_ascii_case(text) { Safety::Safe } else { Safety::Unsafe };
    let fix = edit::text(written, nearest, setup.sources)
        .map(|edit| Fix::new(format!("write `{nearest}`"), safety, vec![edit]));
    finding.help(format!("The nearest is `{nearest}`.")).propose(fix)
}

pub(super) fn deepspeed(zero: &Zero, setup: &mut Setup) {
    let section = zero.get("zero_optimization").and_then(|section| section.entries()).unwrap_or_default();
    // DeepSpeed drops whatever is "auto" from this section before it looks at it.
    for (key, value) in section.iter().filter(|(_, value)| !is_auto(value)) {
        if let Some(finding) = key.as_str().and_then(|name| zero_setting(zero, name, key, value, setup)) {
            setup.report(finding);
        }
    }
    for (key, _) in zero.config.entries().unwrap_or_default() {
        if let Some(finding) =
            key.as_str().filter(|name| is_in(REMOVED, name)).and_then(|name| removed(name, &key, setup))
        {
            setup.report(finding);
        }
    }
    for name in ["train_batch_size", "train_micro_batch_size_per_gpu", "gradient_accumulation_steps"] {
        let Some(value) = zero.get(name).filter(|value| !value.is_opaque() && arguments::count(value).is_none()) else {
            continue;
        };
        if !is_auto(&value) {
            setup.report(
                Finding::error(
                    CODE,
                    format!("`{name}` must be a whole number above 0, not {}", words::code(value.repr())),
                )
                .at(value.span),
            );
        } else if zero.reader == Reader::DeepSpeed {
            let message = format!(
                "`{name}` is \"auto\", which only the trainer and accelerate fill in, not `deepspeed.initialize`"
            );
            setup.report(Finding::error(CODE, message).at(value.span).help("Write a number."));
        }
    }
    let switched_on = |path| zero.get(path).filter(|value| arguments::flag(value) == Some(true));
    if let Some((half, brain)) = switched_on("fp16.enabled").zip(switched_on("bf16.enabled")) {
        let finding =
            Finding::error(CODE, "`fp16` and `bf16` are both enabled").at(half.span).see(brain.span, "`bf16`");
        setup.report(finding.raises("AssertionError: bfloat16 and fp16 modes cannot be simultaneously enabled"));
    }
}

fn zero_setting(zero: &Zero, name: &str, key: &Value, value: &Value, setup: &mut Setup) -> Option<Finding> {
    let bare = name.strip_prefix("stage3_").unwrap_or(name);
    if is_in(REMOVED_FROM_ZERO, name) {
        removed(name, key, setup)
    } else if is_in(SIZES, name) || is_in(STAGE3_SIZES, bare) {
        let message = format!("`{name}` must be a whole number, not {}", words::code(value.repr()));
        let rounded =
            value.as_f64().filter(|n| *n > 0.0).and_then(|n| edit::number(value.span, n as u64, setup.sources));
        let finding = Finding::error(CODE, message).at(value.span).raises(VALIDATION);
        let finding = finding.propose(rounded.map(|edit| Fix::new("round it down", Safety::Safe, vec![edit])));
        (!value.is_opaque() && arguments::whole(value).is_none()).then_some(finding)
    } else if name == "leaf_module" && !setup.has(&versions::LEAF_MODULE_CONFIG) {
        let message = format!("DeepSpeed {} has no `leaf_module` setting", setup.version(Library::DeepSpeed));
        let finding = Finding::error(CODE, message).at(key.span).raises(VALIDATION);
        Some(
            finding
                .help("Call `deepspeed.utils.set_z3_leaf_modules` instead.")
                .propose(super::upgrade(&versions::LEAF_MODULE_CONFIG, setup)),
        )
    } else if matches!(name, "offload_param" | "offload_optimizer") {
        offload(zero, name, value, setup)
    } else if is_in(OTHERS, name) || is_in(STAGE3_SWITCHES, bare) {
        None
    } else if setup.version(Library::DeepSpeed) > Library::DeepSpeed.newest() {
        setup.skip(format!("DeepSpeed's {}", words::code(name)), Some(key.span));
        None
    } else {
        let prefixed: Vec<_> = [STAGE3_SIZES, STAGE3_SWITCHES]
            .iter()
            .flat_map(|list| list.split_whitespace())
            .map(|name| format!("stage3_{name}"))
            .collect();
        let known: Vec<_> = SIZES
            .split_whitespace()
            .chain(OTHERS.split_whitespace())
            .chain(prefixed.iter().map(String::as_str))
            .collect();
        Some(
            misspelt(format!("`zero_optimization` has no setting {}", words::code(name)), key, &known, setup)
                .raises(VALIDATION),
        )
    }
}

fn removed(name: &str, key: &Value, setup: &mut Setup) -> Option<Finding> {
    let version = setup.version(Library::DeepSpeed);
    let finding =
        Finding::error(CODE, format!("DeepSpeed {version} no longer has `{name}`, and refuses the key")).at(key.span);
    (version >= Library::DeepSpeed.newest())
        .then(|| finding.raises("DeepSpeedConfigError").help("Take it out of the config."))
}

fn offload(zero: &Zero, name: &str, section: &Value, setup: &Setup) -> Option<Finding> {
    if section.entries().is_none() && !section.is_opaque() && !section.is_none() {
        let message =
            format!("`{name}` must be a mapping such as {{\"device\": \"cpu\"}}, not {}", words::code(section.repr()));
        return Some(Finding::error(CODE, message).at(section.span).raises(VALIDATION));
    }
    let device = section.get("device")?;
    match device.as_str()? {
        "cpu" | "nvme" if name == "offload_param" && zero.stage < 3 => Some(
            Finding::warning(
                CODE,
                format!("stage {} ignores `offload_param`: only stage 3 offloads parameters", zero.stage),
            )
            .at(device.span),
        ),
        "cpu" | "nvme" | "none" | "auto" => None,
        other => {
            let message = format!("the device of `{name}` must be `cpu`, `nvme` or `none`, not {}", words::code(other));
            Some(misspelt(message, &device, &["cpu", "nvme", "none"], setup).raises(VALIDATION))
        }
    }
}

pub(crate) fn fsdp(fsdp: &Fsdp, setup: &mut Setup) {
    const POLICIES: [&str; 3] = ["TRANSFORMER_BASED_WRAP", "SIZE_BASED_WRAP", "NO_WRAP"];
    let settings = &fsdp.settings;
    let is_unknown = |policy: &&Value| policy.as_str().is_some_and(|name| !POLICIES.contains(&&*name.to_uppercase()));
    if let Some(policy) = settings.get("auto_wrap_policy").filter(is_unknown) {
        let message = format!("there is no wrap policy {}", words::code(policy.as_str().unwrap_or_default()));
        setup.report(misspelt(message, policy, &POLICIES, setup).raises("ValueError: Invalid auto wrap policy"));
    }
    if let Some(version) = settings.get("version").filter(|_| fsdp.version > 2) {
        setup.report(
            Finding::error(CODE, format!("FSDP's version must be 1 or 2, not {}", fsdp.version)).at(version.span),
        );
    }
    if fsdp.version != 2 {
        return;
    }
    if let Some(strategy) =
        settings.get("reshard_after_forward").filter(|value| !value.is_opaque() && arguments::flag(value).is_none())
    {
        let message = format!("FSDP2's `reshard_after_forward` is true or false, not {}", words::code(strategy.repr()));
        let switch = if strategy.repr().to_uppercase().contains("FULL_SHARD") { "true" } else { "false" };
        let fix = edit::text(strategy, switch, setup.sources)
            .map(|edit| Fix::new(format!("write `{switch}`"), Safety::Unsafe, vec![edit]));
        setup.report(
            Finding::error(CODE, message).at(strategy.span).raises("ValueError: invalid truth value").propose(fix),
        );
    }
    if let Some(kind) = settings.get("state_dict_type").filter(|kind| kind.as_str() == Some("LOCAL_STATE_DICT")) {
        let finding = misspelt("FSDP2 has no `LOCAL_STATE_DICT`".to_owned(), kind, &["SHARDED_STATE_DICT"], setup);
        setup.report(finding.raises("ValueError: FSDP2 does not support LOCAL_STATE_DICT."));
    }
}
