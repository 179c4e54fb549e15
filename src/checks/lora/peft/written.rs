//! What is wrong with a `LoraConfig` as it is written, whatever the model.

use super::{invalid, refusal};
use crate::basis::Basis;
use crate::checks::{Analysis, Findings, errors};
use crate::finding::{Code, Finding};
use crate::run::Slip;
use crate::versions::{self, Change};
use crate::words::{self, code};

/// Every keyword that `LoraConfig` takes.
const KEYWORDS: &str = "r target_modules exclude_modules lora_alpha lora_dropout fan_in_fan_out bias use_rslora \
    modules_to_save init_lora_weights layers_to_transform layers_pattern rank_pattern alpha_pattern megatron_config \
    megatron_core trainable_token_indices loftq_config eva_config corda_config astra_config lora_ga_config use_dora \
    velora_config alora_invocation_tokens use_qalora qalora_group_size monteclora_config layer_replication \
    runtime_config lora_bias target_parameters use_bdlora arrow_config kasa_config ensure_weight_tying task_type \
    peft_type auto_mapping peft_version base_model_name_or_path revision inference_mode";

/// The keywords that came late, each with the release that brought it.
static NEWER_KEYWORDS: [(&str, &Change); 5] = [
    ("exclude_modules", &versions::EXCLUDED_MODULES),
    ("lora_bias", &versions::EXCLUDED_MODULES),
    ("trainable_token_indices", &versions::TRAINABLE_TOKENS),
    ("target_parameters", &versions::TARGET_PARAMETERS),
    ("ensure_weight_tying", &versions::TIED_ADAPTERS),
];

pub(super) fn check(analysis: &Analysis, findings: &mut Findings) {
    let Some(adapter) = &analysis.run.adapter else { return };
    let keywords = adapter.keywords.iter().filter_map(|(name, span)| Some(keyword(name, analysis)?.at(*span)));
    findings.extend(keywords.chain(adapter.slips.iter().map(slip)));
}

fn keyword(name: &str, basis: &Basis) -> Option<Finding> {
    let help = match NEWER_KEYWORDS.iter().find(|(keyword, _)| *keyword == name) {
        Some((_, change)) if !basis.has(change) => format!("it was added in peft {}", change.since),
        _ if KEYWORDS.split(' ').any(|keyword| keyword == name) => return None,
        _ if name.ends_with("rank") => "the argument for the rank is called `r`".to_owned(),
        _ => {
            let prefixed = KEYWORDS.split(' ').find(|keyword| keyword.strip_prefix("lora_") == Some(name));
            let nearest = prefixed.or(words::nearest(name, KEYWORDS.split(' '), 1).pop());
            format!("the nearest is {}", code(nearest.unwrap_or_default()))
        }
    };
    let raises = errors::UNEXPECTED_KEYWORD.with(&[&"LoraConfig.__init__()", &name]);
    Some(invalid(format!("`LoraConfig` has no argument {}", code(name)), raises).help(help))
}

fn slip(slip: &Slip) -> Finding {
    match slip {
        Slip::WrongType { field, wanted, found, span } => {
            Finding::error(Code::INVALID_CALL, format!("`{field}` must be {wanted}, not {}", code(found))).at(*span)
        }
        Slip::Rank(rank, span) => refusal::rank(*rank).at(*span),
        Slip::SavedString(found, span) => {
            let message = "`modules_to_save` is a string, which PEFT reads letter by letter, so no module is saved";
            Finding::warning(Code::NO_LORA_TARGET, message).at(*span).help(format!("write `[{found}]`"))
        }
        Slip::NeverApplied(span) => Finding::warning(
            Code::NO_LORA_TARGET,
            "this `LoraConfig` is never applied, so the model is trained without it",
        )
        .at(*span)
        .help("pass it to `get_peft_model`, or to a TRL trainer as `peft_config`"),
    }
}
