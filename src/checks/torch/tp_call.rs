//! Ways of asking for tensor parallelism that the version in force refuses, reported as `invalid-call`.

use crate::checks::torch::edit;
use crate::finding::{Code, Finding, Fix, Safety};

use crate::basis::Found;
use crate::checks::{Analysis, Findings, errors};
use crate::run::torch::tensor::{Request, Route};
use crate::versions::{self, Library};
use crate::words;

pub(crate) fn check(request: &Request, analysis: &Analysis, findings: &mut Findings) {
    if !request.route.has_plan() {
        return;
    }
    let version = analysis.version(Library::Transformers);
    let refusal = |message: String, raises: errors::Cause| {
        Finding::error(Code::INVALID_CALL, message).at(request.span).raises(raises)
    };
    let plan = request.plan.as_ref().filter(|plan| !plan.is_opaque());
    let by_keywords = request.route == Route::Keywords && !analysis.has(&versions::TP_KEYWORDS_BACK);
    let is_dict = plan.is_some_and(|plan| plan.entries().is_some());

    if let Some(plan) = plan.filter(|plan| !is_dict && plan.as_str() != Some("auto")) {
        let message = format!("`tp_plan` must be \"auto\" or a dict, not {}", words::code(plan.repr()));
        let fix = edit::text(plan, "auto", analysis.sources)
            .map(|edit| Fix::new("use the model's own plan", Safety::Unsafe, vec![edit]));
        // Version 5 takes anything that is no dict for "auto".
        let finding = if analysis.has(&versions::TRANSFORMERS_5) {
            Finding::warning(Code::INVALID_CALL, format!("{message}: it is read as \"auto\"")).at(request.span)
        } else {
            refusal(message, errors::ONLY_AUTO)
        };
        findings.report(finding.propose(fix));
    } else if request.route == Route::DistributedConfig && !analysis.has(&versions::DISTRIBUTED_CONFIG) {
        let message = format!("in transformers {version}, `DistributedConfig` has no argument `tp_size` or `tp_plan`");
        let finding = refusal(message, errors::UNEXPECTED_KEYWORD);
        let fix = super::upgrade(&versions::TP_PLAN_MERGES, analysis.sources, analysis);
        findings.report(finding.help("pass `tp_plan=\"auto\"` to `from_pretrained`, or upgrade").propose(fix));
    } else if is_dict && !analysis.has(&versions::TRANSFORMERS_5) {
        let finding = refusal(format!("transformers {version} does not accept a dict as `tp_plan`"), errors::ONLY_AUTO);
        let fix = super::upgrade(&versions::TP_PLAN_MERGES, analysis.sources, analysis);
        findings.report(finding.help("use `tp_plan=\"auto\"`, or upgrade to version 5").propose(fix));
    } else if by_keywords && analysis.has(&versions::TP_KEYWORDS_GONE) {
        let message = format!("in transformers {version}, `from_pretrained` has no argument `tp_plan` or `tp_size`");
        let finding = refusal(message, errors::UNEXPECTED_KEYWORD);
        let fix = super::upgrade(&versions::TP_PLAN_MERGES, analysis.sources, analysis);
        findings.report(finding.help("pass them in a `DistributedConfig`, or upgrade").propose(fix));
    } else if by_keywords && request.plan.is_none() {
        let message = format!("transformers {version} takes `tp_size` only with a `tp_plan`");
        findings.report(refusal(message, errors::SIZE_WITHOUT_PLAN));
    }
    if let Some(Found { value: name, span }) = request.beside {
        let removal = edit::remove_keyword(span, name, analysis.sources);
        let finding =
            refusal(format!("`from_pretrained` is given both `distributed_config` and `{name}`"), errors::PLAN_TWICE);
        findings.report(
            finding
                .at(span)
                .propose(removal.map(|edit| Fix::new(format!("drop `{name}`"), Safety::Unsafe, vec![edit]))),
        );
    }
}
