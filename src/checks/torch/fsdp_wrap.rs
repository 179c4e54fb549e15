//! # fsdp-wrap
//!
//! FSDP's wrap policy names a class that the model lacks, or makes units that cannot work on this model.
//!
//! The policy decides which modules are gathered as one unit. A config copied from another model
//! keeps that model's class, and accelerate stops once the whole model has loaded. For Mistral:
//!
//! ```text
//! fsdp_auto_wrap_policy: TRANSFORMER_BASED_WRAP
//! fsdp_transformer_layer_cls_to_wrap: LlamaDecoderLayer
//! ```
//!
//! Name the model's own class, or leave the line out so that accelerate finds it:
//!
//! ```text
//! fsdp_auto_wrap_policy: TRANSFORMER_BASED_WRAP
//! ```
//!
//! FSDP2 also refuses a size-based policy that selects the list of layers. With no policy, or with one that names only
//! the whole model's class, the run starts, but every device gathers all the layers at once. That is a warning.
//!
//! FSDP1 flattens each unit into one tensor, so all its parameters need one floating dtype. PEFT's float32 factors
//! beside bfloat16 weights need PEFT's `fsdp_auto_wrap_policy`, which the trainer picks by itself from Transformers
//! 4.39. QLoRA needs a `bnb_4bit_quant_storage` equal to the model's dtype, since the default is uint8. Without
//! `use_orig_params`, a unit must also be all frozen or all trained.
//!
//! `generate` on FSDP1's wrapper, or on a `PeftModel` given to `fully_shard`, calls the inner model directly. The root
//! module's parameters are then never gathered.

use crate::basis::Aspects;
use crate::checks::torch::edit;
use crate::checks::{Analysis, Findings, errors};
use crate::finding::{Code, Finding, Fix, Safety};
use crate::model::{LayerKind, Model, torch};
use crate::python::Value;
use crate::run::torch::Workload;
use crate::run::torch::fsdp::{Fsdp, Source};
use crate::{versions, words};

pub(crate) const CODE: Code = Code("fsdp-wrap");

pub(crate) fn check(fsdp: &Fsdp, work: &Workload, model: &Model, analysis: &Analysis, findings: &mut Findings) {
    let settings = &fsdp.settings;
    let policy = settings.get("auto_wrap_policy");
    let by_class = |policy: &Value| {
        edit::text(policy, "TRANSFORMER_BASED_WRAP", analysis.sources)
            .map(|edit| Fix::new("wrap each block", Safety::Unsafe, vec![edit]))
    };
    let name =
        policy.map_or(Some(if fsdp.wraps_by_default { "TRANSFORMER_BASED_WRAP" } else { "NO_WRAP" }), Value::as_str);
    let least = settings.count("min_num_params").map(|least| least.value);
    let finding = match name.map(str::to_uppercase).as_deref() {
        Some("TRANSFORMER_BASED_WRAP") => {
            let classes = settings.any(&["transformer_layer_cls_to_wrap", "transformer_cls_names_to_wrap"]);
            let classes = classes.map_or(Vec::new(), |list| list.items().unwrap_or_else(|| vec![list.clone()]));
            classes.iter().for_each(|names| check_classes(names, model, analysis, findings));
            let [only] = &classes[..] else { return };
            if let Some(root) = only.as_str().filter(|name| is_root(name, model)) {
                let finding = one_unit(&format!("with only {} to wrap", words::code(root)), model);
                findings.extend(finding.map(|finding| finding.at(only.span).help("name the class of its blocks")));
            }
            return;
        }
        Some("SIZE_BASED_WRAP") if fsdp.version == 2 => least.and_then(|least| selected_list(model, least)),
        Some("NO_WRAP") if !has_peft_policy(fsdp, work, analysis) => one_unit("with no wrap policy", model),
        _ => None,
    };
    if let Some(finding) = finding {
        let is_worded = policy.is_some_and(|policy| policy.span == fsdp.span);
        let remedy = if is_worded { "add `auto_wrap` to `fsdp`" } else { "use `TRANSFORMER_BASED_WRAP`" };
        let finding = finding.at(policy.map_or(fsdp.span, |policy| policy.span)).help(remedy);
        findings.report(finding.propose(policy.and_then(by_class)));
    }
}

/// Whether PEFT's policy takes the place of the one that is written. It wraps the blocks too.
pub(super) fn has_peft_policy(fsdp: &Fsdp, work: &Workload, analysis: &Analysis) -> bool {
    let is_trainers = fsdp.source != Source::Code && work.harness.has_trainer && work.handling.is_wrapped;
    fsdp.version == 1 && (fsdp.has_peft_policy || (is_trainers && analysis.has(&versions::TRAINER_TAKES_PEFT_POLICY)))
}

fn is_root(class: &str, model: &Model) -> bool {
    model.class.as_ref().is_some_and(|root| root.name == class)
        || (model.shows_modules() && *model.layers[0].class == *class)
}

fn one_unit(cause: &str, model: &Model) -> Option<Finding> {
    let all = words::bytes(model.variables.iter().fold(0, |sum, variable| sum.saturating_add(variable.bytes())));
    let message = format!("{cause}, the whole model is one FSDP unit, so each device gathers up to {all} at once");
    model.architecture.blocks.is_some_and(|blocks| blocks > 1).then(|| Finding::warning(CODE, message))
}

fn selected_list(model: &Model, least: u64) -> Option<Finding> {
    let list = model.layers.iter().find(|layer| &*layer.class == "ModuleList")?;
    let prefix = format!("{}.", list.path);
    let is_inside = |layer: usize| model.layers.get(layer).is_some_and(|layer| layer.path.starts_with(&prefix));
    let size: u64 =
        model.variables.iter().filter(|variable| is_inside(variable.layer)).map(|variable| variable.elements()).sum();
    let message = format!(
        "the size-based policy selects {}, a list of {} parameters, and FSDP2 cannot wrap a list",
        words::code(&list.path),
        words::number(size),
    );
    (size > least).then(|| Finding::error(CODE, message).raises(errors::NO_FORWARD.with(&[&"ModuleList"])))
}

/// `names` is a text of class names with commas, which accelerate does not trim.
fn check_classes(names: &Value, model: &Model, analysis: &Analysis, findings: &mut Findings) {
    let Some(text) = names.as_str() else { return };
    if model.class.is_none() && !model.shows_modules() {
        return analysis.doubt(
            Aspects::ACCEPTANCE,
            "whether the model contains the classes that FSDP is told to wrap",
            names.span,
        );
    }
    let has = |name: &str| {
        name.starts_with("Peft")
            || name == "LoraModel"
            || is_root(name, model)
            || model.layers.iter().any(|layer| *layer.class == *name)
    };
    let Some(missing) = text.split(',').find(|name| !has(name)) else { return };
    let mut blocks: Vec<String> = torch::no_split_modules(model).into_iter().filter(|name| has(name)).collect();
    let first_listed = model.layers.iter().find(|layer| layer.name() == "0" && layer.kind == LayerKind::Container);
    blocks.extend(first_listed.filter(|_| model.class.is_none()).map(|layer| layer.class.to_string()));
    let mut mended: Vec<&str> = text.split(',').map(str::trim).filter(|name| has(name)).collect();
    let only_blanks = mended.len() == text.split(',').count();
    let absent: Vec<_> =
        blocks.iter().map(String::as_str).filter(|block| !only_blanks && !mended.contains(block)).collect();
    mended.extend(absent);
    let mended = mended.join(",");
    let is_slip = only_blanks
        || strsim::levenshtein(&text.to_lowercase(), &mended.to_lowercase()) <= 1 && !text.contains(char::is_numeric);
    let fix = edit::text(names, &mended, analysis.sources).filter(|_| !mended.is_empty());
    let finding = Finding::error(CODE, format!("the model has no module of class {}", words::code(missing)))
        .at(names.span)
        .raises(errors::NO_LAYER_CLASS.with(&[&missing]))
        .help(format!("its blocks are {}", words::list(blocks.iter().map(words::code), "and")))
        .propose(fix.map(|edit| {
            Fix::new(format!("wrap `{mended}`"), if is_slip { Safety::Safe } else { Safety::Unsafe }, vec![edit])
        }));
    findings.report(finding);
}
