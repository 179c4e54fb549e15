//! FSDP's settings, checked as `accelerate launch` and its plugin do.

use super::{CODE, misspelt};
use crate::checks::torch::edit;
use crate::checks::{Analysis, Findings, errors};
use crate::finding::{Finding, Fix, Safety, Severity};
use crate::python::{Kind, Value};
use crate::run::torch::Harness;
use crate::run::torch::arguments;
use crate::run::torch::fsdp::{Fsdp, Source};
use crate::words;

/// Settings that take one of a few names, in any case, or the number of one.
const CHOICES: [(&str, &[&str]); 3] = [
    ("sharding_strategy", &["FULL_SHARD", "SHARD_GRAD_OP", "NO_SHARD", "HYBRID_SHARD", "HYBRID_SHARD_ZERO2"]),
    ("backward_prefetch", &["BACKWARD_PRE", "BACKWARD_POST", "NO_PREFETCH"]),
    ("state_dict_type", &["FULL_STATE_DICT", "LOCAL_STATE_DICT", "SHARDED_STATE_DICT"]),
];

pub(crate) fn check(fsdp: &Fsdp, harness: &Harness, analysis: &Analysis, findings: &mut Findings) {
    let mut found = Vec::new();
    of_any_source(fsdp, analysis, &mut found);
    if fsdp.source == Source::Plugin
        || (fsdp.source == Source::Launch && harness.may_use_accelerate() && harness.trainer_value("fsdp").is_none())
    {
        of_accelerate(fsdp, analysis, &mut found);
    }
    let severity = fsdp.plugin.map_or(Severity::Error, |plugin| plugin.severity());
    findings.extend(found.into_iter().map(|finding| Finding { severity, ..finding }));
}

fn of_accelerate(fsdp: &Fsdp, analysis: &Analysis, found: &mut Vec<Finding>) {
    let settings = &fsdp.settings;
    let is_version_known =
        settings.hidden.is_none() && settings.get("version").is_none_or(|version| !version.is_opaque());
    for (name, known) in CHOICES.into_iter().skip(usize::from(fsdp.version != 1 || !is_version_known)) {
        let Some((value, text)) = settings.get(name).and_then(|value| Some((value, value.as_str()?))) else { continue };
        if !known.contains(&text.to_uppercase().trim_start_matches('_')) && text.parse::<u8>().is_err() {
            let message = format!("FSDP's `{name}` cannot be {}", words::code(text));
            found.push(
                misspelt(message, value, known, analysis).raises(errors::NO_SUCH_KEY.with(&[&text.to_uppercase()])),
            );
        }
    }
    let is_bool = |value: &&Value| matches!(value.kind, Kind::Bool(_));
    let given = |name| settings.get(name).filter(|value| !value.is_opaque() && is_version_known);
    let in_code = |version| fsdp.source == Source::Plugin && fsdp.version == version;
    let loads_lazily = settings.get("cpu_ram_efficient_loading").is_none_or(|on| on.truth() == Some(true));
    let offloads = settings.is_on("activation_checkpointing_offload");
    let refusals = [
        (
            given("sync_module_states").filter(is_bool).filter(|on| on.truth() == Some(false)),
            fsdp.source == Source::Launch && loads_lazily,
            "`fsdp_sync_module_states` must be on while `fsdp_cpu_ram_efficient_loading` is, as it is by default",
            errors::UNSYNCED_LOADING,
        ),
        (
            given("activation_checkpointing_offload"),
            offloads
                && (fsdp.version != 2
                    || settings.get("activation_checkpointing").is_none_or(|on| arguments::flag(on) == Some(false))),
            "`activation_checkpointing_offload` needs FSDP2 and `activation_checkpointing`",
            errors::CHECKPOINT_OFFLOAD,
        ),
        (
            given("forward_prefetch"),
            in_code(2),
            "FSDP2 does not accept `forward_prefetch`, even when it is false",
            errors::FORWARD_PREFETCH,
        ),
        (
            settings.get("sharding_strategy").filter(|strategy| !strategy.is_unknown() && is_version_known),
            in_code(2) && settings.get("reshard_after_forward").is_none(),
            "FSDP2 takes `reshard_after_forward` in place of `sharding_strategy`",
            errors::RESHARD,
        ),
        (
            given("reshard_after_forward").filter(is_bool),
            in_code(1),
            "`reshard_after_forward` can be true or false only with `fsdp_version=2`",
            errors::RESHARD,
        ),
    ];
    for (value, holds, message, raises) in refusals {
        let finding = |value: &Value| Finding::error(CODE, message).at(value.span).raises(raises);
        found.extend(value.filter(|_| holds).map(finding));
    }
}

fn of_any_source(fsdp: &Fsdp, analysis: &Analysis, found: &mut Vec<Finding>) {
    const POLICIES: [&str; 3] = ["TRANSFORMER_BASED_WRAP", "SIZE_BASED_WRAP", "NO_WRAP"];
    let settings = &fsdp.settings;
    let is_unknown = |policy: &&Value| policy.as_str().is_some_and(|name| !POLICIES.contains(&&*name.to_uppercase()));
    if let Some(policy) = settings.get("auto_wrap_policy").filter(is_unknown) {
        let message = format!("there is no wrap policy {}", words::code(policy.as_str().unwrap_or_default()));
        found.push(misspelt(message, policy, &POLICIES, analysis).raises(errors::WRAP_POLICY));
    }
    if let Some(version) = settings.get("version").filter(|_| fsdp.version > 2) {
        found.push(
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
        let fix = edit::text(strategy, switch, analysis.sources)
            .map(|edit| Fix::new(format!("write `{switch}`"), Safety::Unsafe, vec![edit]));
        found.push(Finding::error(CODE, message).at(strategy.span).raises(errors::NOT_A_SWITCH).propose(fix));
    }
    if let Some(kind) = settings.get("state_dict_type").filter(|kind| kind.as_str() == Some("LOCAL_STATE_DICT")) {
        let finding = misspelt("FSDP2 has no `LOCAL_STATE_DICT`".to_owned(), kind, &["SHARDED_STATE_DICT"], analysis);
        found.push(finding.raises(errors::LOCAL_STATE));
    }
}
