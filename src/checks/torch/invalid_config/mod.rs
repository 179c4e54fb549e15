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

mod deepspeed;

pub(super) use deepspeed::check as deepspeed;

use crate::finding::{Code, Finding, Fix, Safety};
use crate::plan::torch::fsdp::Fsdp;
use crate::plan::torch::{arguments, edit};
use crate::python::Value;
use crate::setup::Setup;
use crate::words;

pub(crate) const CODE: Code = Code("invalid-config");
const VALIDATION: &str = "pydantic_core.ValidationError: 1 validation error for DeepSpeedZeroConfig";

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
    finding.help(format!("the nearest is `{nearest}`")).propose(fix)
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
