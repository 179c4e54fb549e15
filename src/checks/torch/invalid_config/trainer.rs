//! Arguments that the trainer refuses together with DeepSpeed or FSDP.

use super::CODE;
use crate::checks::torch::edit;
use crate::checks::{Analysis, Findings, errors};
use crate::finding::{Finding, Fix, Safety, Severity};
use crate::python::Value;
use crate::run::torch::Harness;
use crate::run::torch::arguments::{self, Arguments};
use crate::run::torch::fsdp::{Fsdp, Source};
use crate::run::torch::zero::Zero;
use crate::versions::{self, Library};
use crate::words;

const FSDP1_ONLY: [&str; 3] = ["no_shard", "hybrid_shard", "hybrid_shard_zero2"];
const OPTIONS: [&str; 4] = ["full_shard", "shard_grad_op", "offload", "auto_wrap"];

/// What is refused, where, and with which error.
type Refusal<'a> = Option<(String, &'a Value, errors::Cause)>;

pub(crate) fn check(
    harness: &Harness,
    zero: Option<&Zero>,
    fsdp: Option<&Fsdp>,
    analysis: &Analysis,
    findings: &mut Findings,
) {
    let Some(trainer) = &harness.trainer else { return };
    let given = &trainer.given;
    let is_trainers =
        |fsdp: &Fsdp| fsdp.source == Source::Trainer || (fsdp.source == Source::Launch && harness.may_use_accelerate());
    let zero = zero.filter(|zero| zero.meets_trainer());
    let fsdp = fsdp.filter(|fsdp| is_trainers(fsdp) && !fsdp.is_on_xla());
    let on = |name| given.get(name).filter(|_| given.is_on(name));
    let checkpointing =
        fsdp.and_then(|_| trainer.checkpointing(analysis)).filter(|on| arguments::flag(on) == Some(true));
    let is_unwritten = given.any(&["activation_checkpointing", "gradient_checkpointing"]).is_none();
    let refusal = |value, holds: bool, message: &str, raises| {
        Option::filter(value, |_| holds).map(|value| (message.to_owned(), value, raises))
    };
    let refusals = [
        refusal(
            checkpointing.as_ref(),
            fsdp.is_some_and(|fsdp| fsdp.checkpointing.is_some()),
            match is_unwritten {
                true => {
                    "TRL turns `gradient_checkpointing` on, which the trainer refuses together with FSDP's \
                     `activation_checkpointing`"
                }
                false => "the trainer refuses its own checkpointing together with FSDP's `activation_checkpointing`",
            },
            errors::TWO_CHECKPOINTINGS,
        ),
        refusal(
            on("save_only_model"),
            given.is_on("load_best_model_at_end") && (zero.is_some() || fsdp.is_some()),
            "under DeepSpeed or FSDP, the trainer refuses `save_only_model` with `load_best_model_at_end`",
            errors::BEST_MODEL_ALONE,
        ),
        refusal(
            on("save_only_model"),
            fsdp.is_some_and(|fsdp| fsdp.saves_shards(harness)),
            "the trainer refuses `save_only_model` with FSDP's `SHARDED_STATE_DICT`",
            errors::SHARDS_ALONE,
        ),
        refusal(
            on("auto_find_batch_size"),
            zero.is_some_and(|zero| zero.stage == 3),
            "the trainer refuses `auto_find_batch_size` under ZeRO-3",
            errors::BATCH_SEARCH,
        ),
        refusal(
            given.get("fsdp"),
            zero.is_some() && fsdp.is_some_and(|fsdp| fsdp.source == Source::Trainer),
            "the trainer refuses `fsdp` together with DeepSpeed",
            errors::FSDP_AND_DEEPSPEED,
        ),
        fsdp.filter(|fsdp| fsdp.source == Source::Trainer).and_then(|fsdp| of_options(fsdp, given, analysis)),
    ];
    // Flags may be meant for a script that has no trainer.
    let severity = match trainer.call {
        Some(call) => call.severity(),
        None if given.any(&["fsdp", "deepspeed"]).is_some() || harness.has_trainer => Severity::Error,
        None => Severity::Warning,
    };
    for (message, value, raises) in refusals.into_iter().flatten() {
        let is_checkpointing = checkpointing.as_ref().is_some_and(|on| std::ptr::eq(on, value));
        let fix = trainer.call.filter(|_| is_checkpointing).and_then(|call| match is_unwritten {
            true => edit::set_keyword(call.span, "gradient_checkpointing", "False", analysis.sources),
            false => edit::switch(value, false, analysis.sources),
        });
        let finding = Finding::new(severity, CODE, message).at(value.span).raises(raises);
        findings
            .report(finding.propose(fix.map(|edit| Fix::new("leave checkpointing to FSDP", Safety::Safe, vec![edit]))));
    }
}

/// The words of `fsdp="full_shard auto_wrap"`, and what goes with them in `fsdp_config`.
fn of_options<'a>(fsdp: &'a Fsdp, given: &'a Arguments, analysis: &Analysis) -> Refusal<'a> {
    let (chosen, settings) = (given.get("fsdp")?, &fsdp.settings);
    let items = chosen.items().unwrap_or_else(|| vec![chosen.clone()]);
    let texts = items.iter().filter(|item| arguments::flag(item).is_none()).filter_map(Value::as_str);
    let options: Vec<&str> = texts.flat_map(str::split_whitespace).collect();
    let is_known = |option: &&&str| [&OPTIONS[..], &FSDP1_ONLY].concat().contains(&&*option.to_lowercase());
    if let Some(option) = options.iter().find(|option| !is_known(option)) {
        return Some((format!("`fsdp` has no option {}", words::code(option)), chosen, errors::FSDP_OPTION));
    }
    if analysis.version(Library::Transformers) >= Library::Transformers.newest() {
        if let Some(option) = options.iter().find(|option| !OPTIONS.contains(option)).filter(|_| fsdp.version == 2) {
            let message = format!("the trainer uses FSDP2, which has no option {}", words::code(option));
            return Some((message, chosen, errors::FSDP1_OPTION));
        }
        let is_lower = |policy: &&Value| policy.as_str().is_some_and(|name| name != name.to_uppercase());
        let message = "the trainer takes `auto_wrap_policy` only in capitals".to_owned();
        return Some((message, settings.get("auto_wrap_policy").filter(is_lower)?, errors::TRAINERS_POLICY));
    }
    let (message, value, raises) = if analysis.has(&versions::TRANSFORMERS_5) {
        return None;
    } else if options == ["offload"] && items.len() == 1 {
        ("`offload` must be combined with a sharding strategy such as `full_shard`", chosen, errors::OFFLOAD_ALONE)
    } else if options.contains(&"full_shard") && options.contains(&"shard_grad_op") {
        ("`fsdp` names two strategies", chosen, errors::TWO_STRATEGIES)
    } else {
        let classes = settings.get("transformer_layer_cls_to_wrap").filter(|classes| !classes.is_opaque());
        let raises = errors::TWO_POLICIES;
        ("`fsdp_config` wraps both by size and by class", settings.count("min_num_params").and(classes)?, raises)
    };
    Some((message.to_owned(), value, raises))
}
