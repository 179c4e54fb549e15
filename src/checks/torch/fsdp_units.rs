//! What FSDP1 refuses to flatten into one unit, and calls that go round FSDP's root. Reported as `fsdp-wrap`.

use super::edit;
use super::fsdp_wrap::{CODE, has_peft_policy};
use crate::checks::{Analysis, Findings, errors};
use crate::finding::{Finding, Fix, Safety, Severity};
use crate::maps::HashMap;
use crate::model::{DType, Model, torch};
use crate::run::Fact;
use crate::run::torch::fsdp::{Fsdp, Source};
use crate::run::torch::zero::names;
use crate::run::torch::{Workload, arguments};
use crate::words;

const PEFT_POLICY: &str = "use PEFT's `fsdp_auto_wrap_policy(model)`, which wraps the trainable layers separately";

pub(super) fn check(fsdp: &Fsdp, work: &Workload, analysis: &Analysis, findings: &mut Findings) {
    let Some(model) = analysis.run.model.as_ref().filter(|_| !fsdp.is_on_xla()) else { return };
    let severity = fsdp.plugin.map_or(Severity::Error, |plugin| plugin.severity());
    // One process that accelerate starts uses no FSDP.
    if fsdp.version == 1 && (work.processes.count > 1 || fsdp.source == Source::Code) {
        let finding = integers(work, model, analysis).or_else(|| mixed(fsdp, work, model, analysis));
        findings.extend(finding.map(|finding| Finding { severity, ..finding }));
    }
    let keeps_whole = fsdp.strategy().is_some_and(|name| name.contains("NO_SHARD")) || work.processes.count == 1;
    let is_root_known =
        fsdp.version == 2 || fsdp.own_classes.as_ref().is_some_and(|all| all.iter().all(|c| c != "Embedding"));
    if let Some(site) =
        work.handling.bare_generate.filter(|_| fsdp.source == Source::Code && is_root_known && !keeps_whole)
    {
        let (raises, help) = match fsdp.version {
            1 => (errors::FLAT_EMBEDDING, "call it within `FSDP.summon_full_params(model, recurse=False)`"),
            _ => {
                (errors::MIXED_TENSORS, "call `register_fsdp_forward_method(model, \"generate\")` after `fully_shard`")
            }
        };
        let message =
            "`generate` bypasses the forward pass of FSDP's root module, so the embeddings are never gathered";
        findings.report(Finding::new(site.severity(), CODE, message).at(site.span).raises(raises).help(help));
    }
}

/// bitsandbytes' weights, unless they are stored in a floating dtype.
fn integers(work: &Workload, model: &Model, analysis: &Analysis) -> Option<Finding> {
    let Fact::Known(storage, origin) = work.handling.storage else { return None };
    model.variables.iter().find(|variable| !variable.dtype.is_float() && !storage.is_float())?;
    let message = format!("the quantized weights are stored as {storage}, and FSDP1 shards only floating dtypes");
    let finding = Finding::error(CODE, message).at(origin.span()).raises(errors::INTEGER_UNIT);
    if storage == DType::Int8 {
        return Some(finding.help("load the model in 4 bits, with a floating `bnb_4bit_quant_storage`"));
    }
    let rest = model.variables.iter().find(|variable| variable.dtype.is_float() && !variable.part.is_adapter())?.dtype;
    let fix = work.handling.quantizer.and_then(|call| {
        let edit = edit::set_keyword(call, "bnb_4bit_quant_storage", &format!("\"{rest}\""), analysis.sources)?;
        Some(Fix::new(format!("store them as {rest}"), Safety::Safe, vec![edit]))
    });
    Some(finding.help(format!("set `bnb_4bit_quant_storage` to {rest}, the dtype of the other weights")).propose(fix))
}

/// The first two parameters of one unit that differ in their dtype, or in whether they train.
fn mixed(fsdp: &Fsdp, work: &Workload, model: &Model, analysis: &Analysis) -> Option<Finding> {
    work.handling.knows_dtypes.then_some(())?;
    let parts_trained = has_peft_policy(fsdp, work, analysis);
    let classes = wrapped_classes(fsdp, model, parts_trained)?;
    // PEFT's layers have other classes than those that they replace.
    (!classes.iter().any(|class| class.contains("Linear") || class.contains("Embed"))).then_some(())?;
    let mut open: Vec<(usize, String)> = Vec::new();
    let mut unit_of = Vec::new();
    for (index, layer) in model.layers.iter().enumerate() {
        open.retain(|(_, prefix)| layer.path.starts_with(prefix));
        if classes.iter().any(|class| **class == *layer.class) {
            open.push((index, format!("{}.", layer.path)));
        }
        unit_of.push(open.last().map(|(unit, _)| *unit));
    }
    let flattens_all = !keeps_originals(fsdp, work);
    let mut firsts = HashMap::default();
    for (index, variable) in model.variables.iter().enumerate().filter(|(_, it)| !(parts_trained && it.trainable)) {
        let met = fsdp.dtypes_met.get(index).copied().unwrap_or(variable.dtype);
        let dtype = if met.is_float() { met } else { *work.handling.storage.value()? };
        let &mut (first, first_dtype) = firsts.entry(unit_of.get(variable.layer)?).or_insert((variable, dtype));
        let (difference, raises, help) = if dtype != first_dtype {
            let help = match variable.trainable == first.trainable {
                true => "give the frozen weights one dtype, which `bnb_4bit_quant_storage` must name too",
                false => PEFT_POLICY,
            };
            let raises = errors::MIXED_DTYPES.with(&[&format!("torch.{first_dtype}"), &format!("torch.{dtype}")]);
            (format!("one is {first_dtype} and the other {dtype}"), raises, help)
        } else if flattens_all && variable.trainable != first.trainable {
            let raises = errors::MIXED_TRAINING.into();
            ("only one of them is trainable".to_owned(), raises, "turn `use_orig_params` on")
        } else {
            continue;
        };
        let [one, other] = [first, variable].map(|variable| words::code(&variable.path));
        let finding =
            Finding::error(CODE, format!("FSDP1 flattens {one} and {other} into one tensor, but {difference}"))
                .at(fsdp.settings.get("auto_wrap_policy").map_or(fsdp.span, |policy| policy.span))
                .about([&first.path, &variable.path])
                .raises(raises);
        return Some(finding.help(help));
    }
    None
}

/// The classes whose modules are units. `None` if the policy is not by class, or is not known.
fn wrapped_classes(fsdp: &Fsdp, model: &Model, is_pefts: bool) -> Option<Vec<String>> {
    let settings = &fsdp.settings;
    if fsdp.source == Source::Code && !is_pefts {
        return fsdp.own_classes.clone();
    }
    let policy = settings.get("auto_wrap_policy").map(|policy| policy.as_str().map(str::to_uppercase));
    match policy.as_ref().map(Option::as_deref) {
        _ if is_pefts => {}
        Some(Some("TRANSFORMER_BASED_WRAP")) => {}
        None if fsdp.wraps_by_default => {}
        None | Some(Some("NO_WRAP")) => return Some(Vec::new()),
        Some(_) => return None,
    }
    match settings.any(&["transformer_layer_cls_to_wrap", "transformer_cls_names_to_wrap"]) {
        Some(listed) => names(listed).iter().map(|name| name.as_str().map(str::to_owned)).collect(),
        None => model.class.as_ref().map(|_| torch::no_split_modules(model)),
    }
}

/// Whether `use_orig_params` may be on. It is off by default in torch and in accelerate's plugin.
fn keeps_originals(fsdp: &Fsdp, work: &Workload) -> bool {
    match fsdp.settings.get("use_orig_params") {
        Some(on) => {
            // The trainer's own `fsdp` overrides the launch's.
            arguments::flag(on) != Some(false)
                || (fsdp.source == Source::Launch && work.harness.trainer_value("fsdp").is_some())
        }
        None => !matches!(fsdp.source, Source::Code | Source::Plugin),
    }
}
