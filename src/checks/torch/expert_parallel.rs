//! The sizes of expert parallelism that Transformers refuses, under the codes that all dialects share.

use crate::checks::{Analysis, Findings, errors};
use crate::finding::{Code, Finding};
use crate::place::torch::tp::expert_stacks;
use crate::run::torch::tensor::Experts;
use crate::versions::{self, Library};
use crate::words;

pub(super) fn check(experts: &Experts, analysis: &Analysis, findings: &mut Findings) {
    findings.extend(refusal(experts, analysis).map(|finding| finding.at(experts.size.span)));
}

fn refusal(experts: &Experts, analysis: &Analysis) -> Option<Finding> {
    let size = experts.size.value;
    let invalid = |message: String, raises: String| Some(Finding::error(Code::INVALID_CALL, message).raises(raises));
    if !analysis.has(&versions::EXPERT_SIZE) {
        let version = analysis.version(Library::Transformers);
        let finding = invalid(
            format!("in transformers {version}, `DistributedConfig` has no argument `ep_size`"),
            errors::UNEXPECTED_KEYWORD.with(&[&"DistributedConfig.__init__()", &"ep_size"]),
        );
        return Some(finding?.propose(super::upgrade(&versions::EXPERT_SIZE, analysis.sources, analysis)));
    }
    if let Some(tensor) = experts.tensor {
        let all = tensor.saturating_mul(experts.shards);
        if !size.is_multiple_of(tensor) {
            let message = format!("`ep_size` is {size}, which is not a multiple of `tp_size` ({tensor})");
            return invalid(message, errors::EXPERTS_AND_TENSORS.into());
        } else if !all.is_multiple_of(size) {
            let message = format!("`ep_size` is {size}, which does not divide {all} (`fsdp_size` times `tp_size`)");
            let finding = invalid(message, errors::EXPERTS_AND_DEVICES.into())?;
            return Some(finding.help(
                "the experts are spread over the same devices, so choose an `ep_size` that divides that product",
            ));
        }
    }
    let model = analysis.run.model.as_ref().filter(|_| experts.uses_own_plan)?;
    let stacks: Vec<_> = expert_stacks(model).map(|(_, stack)| stack).collect();
    let Some(count) = stacks.first().and_then(|stack| stack.shape.first()) else {
        let message = format!("{} models have no `ep_plan` of their own", words::code(model.family?));
        return invalid(message, errors::NO_EP_PLAN.with(&[&size]));
    };
    let finding =
        Finding::error(Code::INDIVISIBLE, format!("{count} experts cannot be divided evenly among {size} devices"))
            .about(stacks.iter().map(|stack| &stack.path))
            .raises(errors::UNEVEN_EXPERTS.with(&[&count, &size]))
            .help(format!("choose an `ep_size` that divides {count}"));
    (!count.is_multiple_of(size)).then_some(finding)
}
