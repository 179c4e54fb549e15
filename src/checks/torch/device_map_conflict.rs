//! # device-map-conflict
//!
//! The model is loaded with a `device_map`, and the plan places it too.
//!
//! A `device_map` puts whole layers on devices from within one process. ZeRO-3 and tensor
//! parallelism give each process a part of every layer, and transformers refuses to combine them:
//!
//! ```python
//! arguments = TrainingArguments("out", deepspeed="zero3.json")
//! model = AutoModelForCausalLM.from_pretrained(name, device_map="auto")
//! ```
//!
//! Leave it out:
//!
//! ```python
//! model = AutoModelForCausalLM.from_pretrained(name)
//! ```
//!
//! A model that `device_map="auto"` has spread out cannot be trained by several processes under any
//! plan. It is a warning where only a single device is named, and ZeRO-3 is set up afterwards. In one
//! process the spreading is not modelled, and is listed as unchecked. So is a `device_map` in a script
//! that passes `deepspeed=None` beside a ZeRO-3 config: given the config, it may load the model otherwise.

use super::load_before_zero;
use crate::checks::torch::edit;
use crate::finding::{Code, Finding, Fix, Safety, Severity};
use crate::read::torch::devices;
use crate::read::torch::run::Run;
use crate::run::torch::tensor::{Request, Route};
use crate::run::torch::zero::Zero;
use crate::setup::Setup;

pub(crate) const CODE: Code = Code("device-map-conflict");

pub(crate) fn check(run: &Run, tp: Option<&Request>, zero: Option<&Zero>, setup: &mut Setup) {
    let Some((load, map)) =
        run.load().and_then(|load| Some((load, load.keyword("device_map").filter(|map| !map.is_none())?)))
    else {
        return;
    };
    let in_same_call = tp.is_some_and(|request| matches!(request.route, Route::Keywords | Route::DistributedConfig));
    let is_stage_3 = zero.is_some_and(|zero| zero.stage == 3);
    let spreads = map.as_str().is_some_and(|name| name == "auto" || name.starts_with("balanced"));
    let is_distributed = is_stage_3 || devices::launched(run).is_some_and(|count| count.value > 1);
    let finding = if map.is_unknown() {
        return setup.skip("the `device_map`, which is not known here", Some(map.span));
    } else if in_same_call {
        Finding::new(run.severity(load), CODE, "the model is given both a `device_map` and a `tp_plan`")
            .raises("ValueError: Tensor parallelism and `device_map` are mutually exclusive.")
    } else if is_stage_3 && passes_no_config(run) {
        let what = "whether the `device_map` remains under ZeRO-3: as read here, the script passes `deepspeed=None`";
        return setup.skip(what, Some(map.span));
    } else if is_stage_3 && load_before_zero::switch(run).is_some_and(|switch| Some(switch) < run.load) {
        Finding::new(run.severity(load), CODE, "the model is given a `device_map` under ZeRO-3")
            .raises("ValueError: DeepSpeed Zero-3 is not compatible with passing a `device_map`.")
    } else if spreads && is_distributed {
        // Without ZeRO-3, a script may well hide all devices but one from each process.
        let severity = if is_stage_3 { run.severity(load) } else { Severity::Warning };
        Finding::new(severity, CODE, "`device_map` makes each process spread its own model over all the devices")
            .raises("ValueError: You can't train a model that has been loaded with `device_map='auto'` in any distributed mode.")
    } else if is_stage_3 {
        Finding::warning(CODE, "`device_map` loads the whole model, and is refused once ZeRO-3 is set up first")
    } else {
        if spreads || map.as_str() == Some("sequential") || map.entries().is_some_and(|entries| entries.len() > 1) {
            setup.skip("the placement of whole layers by `device_map`: the model is shown unsplit", Some(map.span));
        }
        return;
    };
    // The script may need its `device_map` in runs without the plan.
    let fix = edit::remove_keyword(load.span, "device_map", run.sources)
        .map(|edit| Fix::new("drop `device_map`", Safety::Unsafe, vec![edit]));
    setup.report(finding.at(map.span).help("leave `device_map` out: the plan places the model").propose(fix));
}

fn passes_no_config(run: &Run) -> bool {
    let passed =
        run.trainer.as_ref().and_then(|trainer| trainer.given.entries.iter().rfind(|(name, _)| name == "deepspeed"));
    passed.is_some_and(|(_, config)| config.truth() == Some(false))
}
