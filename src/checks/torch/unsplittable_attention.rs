//! # unsplittable-attention
//!
//! The plan gives each device some of the heads, and the model's attention code needs them all.
//!
//! Most attention code works out the number of heads from its input. That of OPT, BLOOM and T5 uses
//! the number in the config. OLMo 2 normalises over all heads at once, and gpt-oss has a sink for
//! each. For them the usual pair loads, and fails in the forward pass:
//!
//! ```python
//! tp_plan = {"model.layers.*.self_attn.q_proj": "colwise", "model.layers.*.self_attn.o_proj": "rowwise"}
//! ```
//!
//! Gather the projections. Their weights stay split:
//!
//! ```python
//! tp_plan = {
//!     "model.layers.*.self_attn.q_proj": "colwise_gather_output",
//!     "model.layers.*.self_attn.o_proj": "rowwise_split_input",
//! }
//! ```

use crate::finding::{Code, Finding};
use crate::model::LayerKind;
use crate::plan::torch::tp::style::Cut;
use crate::plan::torch::tp::{Block, Pairing, Plan, is_per_head};
use crate::words;

pub(crate) const CODE: Code = Code("unsplittable-attention");
const FIXED_HEAD_COUNT: [&str; 4] = ["opt", "bloom", "t5", "gpt2"];

pub(super) fn check(plan: &Plan, block: &Block) -> Option<Finding> {
    let (leader, flow) = block.leader();
    let is_fixed = FIXED_HEAD_COUNT.contains(&plan.family())
        || (plan.family() == "falcon" && !plan.config_is_on("new_decoder_architecture"));
    let reason = if block.splits_heads() && is_fixed {
        format!("{} models reshape by the number of heads in the config", words::code(plan.family()))
    } else {
        per_head_parameter(plan, block, flow.gives)?
    };
    let message = format!("{} leaves the heads {}, but {reason}", plan.describe(leader), flow.gives.describe());
    let finding = Finding::error(CODE, message)
        .at(plan.span(leader.rule))
        .about(plan.weights(&block.modules()))
        .help("Use `colwise_gather_output` on the projections, and `rowwise_split_input` after them.")
        .propose(plan.pair(block, Pairing::Gathered));
    Some(Finding { rule: leader.rule, ..finding })
}

/// A parameter beside the projections that has a part for each head, and is not cut as the heads are.
fn per_head_parameter(plan: &Plan, block: &Block, heads: Cut) -> Option<String> {
    let attention = Some(block.leader().0.parent()).filter(|_| block.is_attention())?;
    plan.modules.values().find_map(|module| {
        let is_norm = module.layer.kind == LayerKind::Norm && module.parent() == attention;
        let parameter =
            module.parameters.iter().find(|p| is_per_head(p)).filter(|_| is_norm || module.key == attention)?;
        let cut = parameter.stored.map_or(Cut::WHOLE, |stored| stored.cut);
        match is_norm {
            true => block.splits_heads().then(|| format!("{} normalises over all of them", module.name())),
            false => (cut != heads)
                .then(|| format!("{}, which has a value for each, is {}", words::code(&parameter.key), cut.describe())),
        }
    })
}
