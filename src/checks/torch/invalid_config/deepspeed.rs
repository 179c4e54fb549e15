//! The settings of a DeepSpeed config, checked as DeepSpeed's own reader does.

use super::{CODE, is_in, misspelt, unfilled};
use crate::basis::Aspects;
use crate::checks::torch::edit;
use crate::checks::torch::upgrade;
use crate::checks::{Analysis, Findings, errors};
use crate::finding::{Finding, Fix, Safety, Severity};
use crate::python::Value;
use crate::run::torch::arguments;
use crate::run::torch::zero::{Reader, Zero, is_auto};
use crate::source::Span;
use crate::versions::{self, Library};
use crate::words;

/// Settings that may be written with or without `stage3_`.
const STAGE3_SIZES: &str = "prefetch_bucket_size param_persistence_threshold model_persistence_threshold \
    max_live_parameters max_reuse_distance module_granularity_threshold";
const STAGE3_SWITCHES: &str = "gather_16bit_weights_on_model_save use_all_reduce_for_fetch_params allgather_sequential";
const SIZES: &str = "reduce_bucket_size allgather_bucket_size sub_group_size zero_hpz_partition_size";
const SWITCHES: &str = "contiguous_gradients reduce_scatter use_multi_rank_bucket_allreduce allgather_partitions \
    overlap_comm compute_grad_norm retain_gpu_grad_partition_until_step load_from_fp32_weights elastic_checkpoint \
    cpu_offload_param cpu_offload_use_pin_memory cpu_offload stage3_gather_fp16_weights_on_model_save \
    ignore_unused_parameters legacy_stage1 round_robin_gradients parameter_alignment zero_quantized_weights \
    zero_quantized_nontrainable_weights zero_quantized_gradients memory_efficient_linear pipeline_loading_checkpoint \
    override_module_apply log_trace_cache_warnings enable_sanity_checks save_muon_momentum_buffer_in_memory";
const OTHERS: &str = "stage offload_param offload_optimizer zenflow reflow leaf_module";
const OFFLOAD_PARAM: &str = "device nvme_path buffer_count pin_memory buffer_size max_in_cpu";
const OFFLOAD_OPTIMIZER: &str = "device nvme_path buffer_count pin_memory pipeline_read pipeline_write fast_init ratio \
    super_offload cpuadam_cores_perc";
/// What the newest release refuses, and older ones took.
const REMOVED_FROM_ZERO: &str = "mics_shard_size mics_hierarchical_params_gather zeropp_loco_param";
const REMOVED: &str = "nebula compression_training amp quantize_training sparse_gradients eigenvalue sparse_attention \
    elasticity graph_harvesting curriculum_learning progressive_layer_drop";
const REMOVED_FIRST: &str =
    "nebula compression_training quantize_training sparse_attention mics_shard_size mics_hierarchical_params_gather";
/// Keys of the top level that a LoRA run sets. DeepSpeed passes over any that it does not know there.
const TOP_LEVEL: &str = "train_batch_size train_micro_batch_size_per_gpu gradient_accumulation_steps gradient_clipping \
    zero_optimization optimizer scheduler steps_per_print wall_clock_breakdown activation_checkpointing \
    zero_allow_untested_optimizer zero_force_ds_cpu_optimizer communication_data_type";

pub(in crate::checks::torch) fn check(zero: &Zero, analysis: &Analysis, findings: &mut Findings) {
    let section = zero.get("zero_optimization").and_then(|section| section.entries()).unwrap_or_default();
    // DeepSpeed drops whatever is "auto" from this section before it looks at it.
    for (key, value) in section.iter().filter(|(_, value)| !is_auto(value)) {
        if let Some(finding) = key.as_str().and_then(|name| zero_setting(zero, name, key, value, analysis)) {
            findings.report(finding);
        }
    }
    for (key, value) in zero.config.entries().unwrap_or_default() {
        findings.extend(key.as_str().and_then(|name| top_level(zero, name, &key, &value, analysis)));
    }
    let is_read_by_json = zero.reader == Reader::Trainer || zero.through_accelerate;
    if let Some(span) = zero.loose_syntax.filter(|_| is_read_by_json) {
        let is_comma = analysis.text(span) == ",";
        let message =
            "the trainer and accelerate read the config as strict JSON, which allows no comments or trailing commas";
        let finding = Finding::error(CODE, message).at(span).raises(errors::NOT_JSON);
        let fix = is_comma.then(|| Fix::replace("remove the comma", Safety::Safe, span, ""));
        findings.report(finding.help("take it out: only `deepspeed.initialize` reads such a file").propose(fix));
    }
    // accelerate turns the texts of its own file into numbers.
    let is_count =
        |value: &Value| arguments::count(value).is_some() && (value.as_str().is_none() || zero.reader == Reader::Other);
    for name in ["train_batch_size", "train_micro_batch_size_per_gpu", "gradient_accumulation_steps"] {
        let Some(value) = zero.get(name).filter(|value| !value.is_opaque() && !is_count(value)) else {
            continue;
        };
        if !is_auto(&value) {
            findings.report(
                Finding::error(
                    CODE,
                    format!("`{name}` must be a whole number above 0, not {}", words::code(value.repr())),
                )
                .at(value.span),
            );
        } else if zero.reader == Reader::DeepSpeed {
            findings.report(unfilled(name, &value));
        }
    }
    let switched_on = |path| zero.get(path).filter(|value| arguments::flag(value) == Some(true));
    if let Some((half, brain)) = switched_on("fp16.enabled").zip(switched_on("bf16.enabled")) {
        let finding =
            Finding::error(CODE, "`fp16` and `bf16` are both enabled").at(half.span).see(brain.span, "`bf16`");
        findings.report(finding.raises(errors::BOTH_PRECISIONS));
    }
}

fn top_level(zero: &Zero, name: &str, key: &Value, value: &Value, analysis: &Analysis) -> Option<Finding> {
    if is_in(REMOVED, name) {
        return removed(name, key, analysis);
    }
    let bare = name.strip_prefix("stage3_").unwrap_or(name);
    let is_zeros = [SIZES, SWITCHES, OTHERS].iter().any(|list| is_in(list, name))
        || is_in(STAGE3_SIZES, bare)
        || is_in(STAGE3_SWITCHES, bare);
    if !is_zeros {
        let is_meant = |known: &&str| (1..3).contains(&strsim::levenshtein(name, known)) && zero.get(known).is_none();
        let meant = TOP_LEVEL.split(' ').find(is_meant)?;
        let finding =
            misspelt(format!("DeepSpeed ignores the unknown key {}", words::code(name)), key, &[meant], analysis);
        return Some(Finding { severity: Severity::Warning, ..finding });
    }
    let message = format!("DeepSpeed ignores `{name}` at the top level, and reads it only in `zero_optimization`");
    let fix = zero.get("zero_optimization").and_then(|section| moved([key, value], &zero.config, &section, analysis));
    Some(Finding::warning(CODE, message).at(key.span).help("move it there").propose(fix))
}

/// Moves an entry from one mapping to another that lacks its key.
fn moved([key, value]: [&Value; 2], from: &Value, to: &Value, analysis: &Analysis) -> Option<Fix> {
    let removal =
        edit::remove_entry(from, key, value, analysis.sources).filter(|_| key.span.end <= value.span.start)?;
    let entry = analysis.text(Span { end: value.span.end, ..key.span }).to_owned();
    let edits = vec![removal, edit::insert(to, &[entry], analysis.sources)?];
    to.get(key.as_str()?).is_none().then(|| Fix::new("move it there", Safety::Unsafe, edits))
}

fn zero_setting(zero: &Zero, name: &str, key: &Value, value: &Value, analysis: &Analysis) -> Option<Finding> {
    let bare = name.strip_prefix("stage3_").unwrap_or(name);
    let has_other_name = || zero.get(&format!("zero_optimization.{bare}")).is_some_and(|other| !is_auto(&other));
    if bare != name && (is_in(STAGE3_SIZES, bare) || is_in(STAGE3_SWITCHES, bare)) && has_other_name() {
        Some(
            Finding::error(CODE, format!("`{name}` and `{bare}` are one setting, given twice"))
                .at(key.span)
                .raises(errors::INVALID_SECTION),
        )
    } else if is_in(REMOVED_FROM_ZERO, name) {
        removed(name, key, analysis)
    } else if is_in(SIZES, name) || is_in(STAGE3_SIZES, bare) {
        size(name, value, analysis)
    } else if is_in(SWITCHES, name) || is_in(STAGE3_SWITCHES, bare) {
        switch(name, value)
    } else if name == "leaf_module" && !analysis.has(&versions::LEAF_MODULE_CONFIG) {
        let message = format!("DeepSpeed {} has no `leaf_module` setting", analysis.version(Library::DeepSpeed));
        let finding = Finding::error(CODE, message).at(key.span).raises(errors::INVALID_SECTION);
        Some(finding.help("call `deepspeed.utils.set_z3_leaf_modules` instead").propose(upgrade(
            &versions::LEAF_MODULE_CONFIG,
            analysis.sources,
            analysis,
        )))
    } else if matches!(name, "offload_param" | "offload_optimizer") {
        offload(zero, name, value, analysis)
    } else if is_in(OTHERS, name) {
        None
    } else if is_in(TOP_LEVEL, name) || matches!(name, "bf16" | "fp16") {
        let message = format!("`{name}` belongs at the top level, and `zero_optimization` refuses it");
        let fix =
            zero.get("zero_optimization").and_then(|section| moved([key, value], &section, &zero.config, analysis));
        Some(Finding::error(CODE, message).at(key.span).raises(errors::INVALID_SECTION).propose(fix))
    } else if analysis.version(Library::DeepSpeed) > Library::DeepSpeed.newest() {
        analysis.doubt(Aspects::ACCEPTANCE, format!("DeepSpeed's {}", words::code(name)), key.span);
        None
    } else {
        let prefixed: Vec<_> = [STAGE3_SIZES, STAGE3_SWITCHES]
            .iter()
            .flat_map(|list| list.split_whitespace())
            .map(|name| format!("stage3_{name}"))
            .collect();
        let known: Vec<_> = [SIZES, SWITCHES, OTHERS]
            .into_iter()
            .flat_map(str::split_whitespace)
            .chain(prefixed.iter().map(String::as_str))
            .collect();
        Some(
            misspelt(format!("`zero_optimization` has no setting {}", words::code(name)), key, &known, analysis)
                .raises(errors::INVALID_SECTION),
        )
    }
}

fn switch(name: &str, value: &Value) -> Option<Finding> {
    let is_switch = arguments::flag(value).is_some() && value.as_int().is_none_or(|number| matches!(number, 0 | 1));
    let message = format!("`{name}` must be true or false, not {}", words::code(value.repr()));
    let finding = Finding::error(CODE, message).at(value.span).raises(errors::INVALID_SECTION);
    (!is_switch && !value.is_opaque() && !value.is_none()).then_some(finding)
}

fn size(name: &str, value: &Value, analysis: &Analysis) -> Option<Finding> {
    let least =
        u64::from(name == "reduce_bucket_size" && analysis.version(Library::DeepSpeed) >= Library::DeepSpeed.newest());
    // In JSON, `5e8` is a number and `"5e8"` is none.
    let is_bad_text = value.as_str().is_some_and(|text| text.contains(['e', 'E']));
    let is_rounded = || value.as_f64().is_some_and(|n| n >= 0.0) && !analysis.has(&versions::WHOLE_SIZES);
    if value.is_opaque() || is_rounded() || (!is_bad_text && arguments::whole(value).is_some_and(|size| size >= least))
    {
        return None;
    }
    let message = format!("`{name}` must be a whole number from {least} up, not {}", words::code(value.repr()));
    let rounded =
        value.as_f64().filter(|n| *n >= 1.0).and_then(|n| edit::number(value.span, n as u64, analysis.sources));
    let finding = Finding::error(CODE, message).at(value.span).raises(errors::INVALID_SECTION);
    Some(finding.propose(rounded.map(|edit| Fix::new("round it down", Safety::Safe, vec![edit]))))
}

fn removed(name: &str, key: &Value, analysis: &Analysis) -> Option<Finding> {
    let version = analysis.version(Library::DeepSpeed);
    let finding =
        Finding::error(CODE, format!("DeepSpeed {version} no longer has `{name}`, and refuses the key")).at(key.span);
    let change = if is_in(REMOVED_FIRST, name) { &versions::FIRST_KEYS_REMOVED } else { &versions::ALL_KEYS_REMOVED };
    analysis.has(change).then(|| finding.raises(errors::REFUSED_KEY).help("take it out of the config"))
}

fn offload(zero: &Zero, name: &str, section: &Value, analysis: &Analysis) -> Option<Finding> {
    if section.entries().is_none() && !section.is_opaque() && !section.is_none() {
        let message =
            format!("`{name}` must be a mapping such as {{\"device\": \"cpu\"}}, not {}", words::code(section.repr()));
        return Some(Finding::error(CODE, message).at(section.span).raises(errors::INVALID_SECTION));
    }
    let known = if name == "offload_param" { OFFLOAD_PARAM } else { OFFLOAD_OPTIMIZER };
    let is_unknown =
        |(key, value): &(Value, Value)| key.as_str().is_some_and(|key| !is_in(known, key)) && !is_auto(value);
    if let Some((key, _)) = section.entries()?.into_iter().find(is_unknown) {
        let message = format!("`{name}` has no setting {}", words::code(key.as_str()?));
        return Some(
            misspelt(message, &key, &known.split_whitespace().collect::<Vec<_>>(), analysis)
                .raises(errors::INVALID_SECTION),
        );
    }
    let of_type = |(key, value): (Value, Value)| match key.as_str().filter(|_| !is_auto(&value))? {
        key @ ("buffer_count" | "buffer_size" | "max_in_cpu") => size(key, &value, analysis),
        key @ ("pin_memory" | "pipeline_read" | "pipeline_write" | "fast_init") => switch(key, &value),
        "ratio" if value.as_f64().is_some_and(|share| !(0.0..=1.0).contains(&share)) => {
            Some(Finding::error(CODE, "`ratio` must be from 0 to 1").at(value.span).raises(errors::INVALID_SECTION))
        }
        _ => None,
    };
    if let Some(finding) = section.entries()?.into_iter().find_map(of_type) {
        return Some(finding);
    }
    if let Some(ratio) = section.get("ratio").filter(|ratio| zero.stage < 3 && ratio.as_f64().is_some_and(|n| n < 1.0))
    {
        return Some(
            Finding::error(CODE, "only stage 3 can offload a part of the optimizer")
                .at(ratio.span)
                .raises(errors::INVALID_SECTION),
        );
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
            Some(misspelt(message, &device, &["cpu", "nvme", "none"], analysis).raises(errors::INVALID_SECTION))
        }
    }
}
