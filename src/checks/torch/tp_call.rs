//! Ways of asking for tensor parallelism that the version in force refuses, reported as `invalid-call`.

use crate::finding::{Code, Finding, Fix, Safety};
use crate::read::torch::edit;
use crate::read::torch::run::Run;
use crate::read::torch::tp::{Request, Route};
use crate::setup::Setup;
use crate::versions::{self, Library};
use crate::words;

pub(crate) fn check(request: &Request, run: &Run, size: u64, setup: &mut Setup) {
    if request.route == Route::Neuron {
        return;
    }
    let version = setup.version(Library::Transformers);
    let refusal =
        |message: String, raises: &str| Finding::error(Code::INVALID_CALL, message).at(request.span).raises(raises);
    let plan = request.plan.as_ref().filter(|plan| !plan.is_opaque());
    let is_dict = plan.is_some_and(|plan| plan.entries().is_some());
    let load = run.load();

    if let Some(plan) = plan.filter(|plan| !is_dict && plan.as_str() != Some("auto")) {
        let message = format!("`tp_plan` must be \"auto\" or a dict, not {}", words::code(plan.repr()));
        let fix = edit::text(plan, "auto", run.sources)
            .map(|edit| Fix::new("use the model's own plan", Safety::Unsafe, vec![edit]));
        // Version 5 takes anything that is no dict for "auto".
        let finding = if setup.has(&versions::TRANSFORMERS_5) {
            Finding::warning(Code::INVALID_CALL, format!("{message}: it is read as \"auto\"")).at(request.span)
        } else {
            refusal(message, "ValueError: tp_plan supports 'auto' only for now")
        };
        setup.report(finding.propose(fix));
    } else if request.route == Route::DistributedConfig && !setup.has(&versions::DISTRIBUTED_CONFIG) {
        let message = format!("in transformers {version}, `DistributedConfig` takes no `tp_size` or `tp_plan`");
        let finding = refusal(message, "TypeError: DistributedConfig.__init__() got an unexpected keyword argument");
        let fix = super::upgrade(&versions::TP_PLAN_MERGES, setup);
        setup.report(finding.help("pass `tp_plan=\"auto\"` to `from_pretrained`, or upgrade").propose(fix));
    } else if is_dict && !setup.has(&versions::TRANSFORMERS_5) {
        let finding = refusal(
            format!("transformers {version} takes no dict as `tp_plan`"),
            "ValueError: tp_plan supports 'auto' only for now",
        );
        let fix = super::upgrade(&versions::TP_PLAN_MERGES, setup);
        setup.report(finding.help("use `tp_plan=\"auto\"`, or upgrade to version 5").propose(fix));
    } else if request.route == Route::Keywords && request.plan.is_none() && !setup.has(&versions::TRANSFORMERS_5) {
        let message = format!("transformers {version} takes `tp_size` only with a `tp_plan`");
        setup.report(refusal(message, "ValueError: tp_plan has to be set when tp_size is passed."));
    }
    let beside = load.and_then(|load| {
        ["tp_plan", "tp_size"].into_iter().find(|name| load.keyword(name).is_some_and(|v| !v.is_none()))
    });
    if let Some((name, load)) = beside.zip(load).filter(|_| request.route == Route::DistributedConfig) {
        let removal = edit::remove_keyword(load.span, name, run.sources);
        let finding = refusal(
            format!("`from_pretrained` is given both `distributed_config` and `{name}`"),
            "ValueError: Pass either `distributed_config` or the standalone `tp_plan`/`tp_size` arguments, not both.",
        );
        setup.report(
            finding
                .at(load.span)
                .propose(removal.map(|edit| Fix::new(format!("drop `{name}`"), Safety::Unsafe, vec![edit]))),
        );
    }
    let newest = Library::Transformers.newest();
    if size > 1 && setup.has(&versions::TRANSFORMERS_5) && (version.0, version.1) < (newest.0, newest.1) {
        setup.skip(
            format!("how transformers {version} differs from {newest} in its styles and its models' own plans"),
            Some(request.span),
        );
    }
    if let Some(mode) = crate::read::torch::loading::quantization(run).filter(|_| size > 1) {
        setup.skip("whether quantized weights can be split by a `tp_plan`", Some(mode.span));
    }
}
