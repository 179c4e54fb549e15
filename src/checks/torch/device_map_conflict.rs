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
//! It is a warning where the model is loaded before ZeRO-3 is set up. With no other plan, the layers
//! that `device_map="auto"` spreads out are not modelled, and are listed as unchecked.

use super::load_before_zero;
use crate::finding::{Code, Finding, Fix, Safety};
use crate::plan::torch::edit;
use crate::plan::torch::run::Run;
use crate::plan::torch::tp::{Request, Route};
use crate::plan::torch::zero::Zero;
use crate::setup::Setup;

pub(crate) const CODE: Code = Code("device-map-conflict");

pub(crate) fn check(run: &Run, tp: Option<&Request>, zero: Option<&Zero>, setup: &mut Setup) {
    let Some((load, map)) =
        run.load().and_then(|load| Some((load, load.keyword("device_map").filter(|map| !map.is_none())?)))
    else {
        return;
    };
    let in_same_call = tp.is_some_and(|request| matches!(request.route, Route::Keywords | Route::DistributedConfig));
    let finding = if map.is_unknown() {
        return setup.skip("the `device_map`, which is not known here", Some(map.span));
    } else if in_same_call {
        Finding::new(run.severity(load), CODE, "the model is given both a `device_map` and a `tp_plan`")
            .raises("ValueError: Tensor parallelism and `device_map` are mutually exclusive.")
    } else if zero.is_some_and(|zero| zero.stage == 3) {
        let message = "the model is given a `device_map` under ZeRO-3";
        match load_before_zero::switch(run).filter(|switch| Some(*switch) < run.load) {
            Some(_) => Finding::new(run.severity(load), CODE, message)
                .raises("ValueError: DeepSpeed Zero-3 is not compatible with passing a `device_map`."),
            None => Finding::warning(
                CODE,
                format!(
                    "{message}: it is refused once ZeRO-3 is set up first, and until then each process loads it whole"
                ),
            ),
        }
    } else {
        let spreads =
            map.as_str().is_some_and(|name| ["auto", "sequential"].contains(&name) || name.starts_with("balanced"));
        if spreads || map.entries().is_some_and(|entries| entries.len() > 1) {
            setup.skip(
                "the placement of whole layers by `device_map`: the model is shown on one device",
                Some(map.span),
            );
        }
        return;
    };
    let fix = edit::remove_keyword(load.span, "device_map", run.sources)
        .map(|edit| Fix::new("drop `device_map`", Safety::Safe, vec![edit]));
    setup.report(finding.at(map.span).help("Leave `device_map` out: the plan places the model.").propose(fix));
}
