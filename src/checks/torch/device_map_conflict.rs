//! # device-map-conflict
//!
//! The model is loaded with a `device_map`, which conflicts with the sharding plan.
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
//! A model that `device_map="auto"` has spread out cannot be trained by several processes under any plan. It is a
//! warning where only a single device is named, and ZeRO-3 is set up afterwards. With a single process, shardlens does
//! not work out where `device_map` puts the layers, and lists that as not checked. It does the same for a `device_map`
//! in a script that passes `deepspeed=None` beside a ZeRO-3 config: when that script is given the config, it may load
//! the model differently.
//!
//! `device_map={"": 0}` under a launcher loads every process's model onto GPU 0. Before Transformers 5, accelerate
//! refuses to train a quantized model from there. Otherwise the models are moved later, and it is a warning. Name each
//! process's own GPU, as `{"": int(os.environ["LOCAL_RANK"])}` does.

use super::edit;
use crate::basis::{Aspects, Gap, Origin};
use crate::checks::{Analysis, Findings, errors};
use crate::finding::{Code, Finding, Fix, Safety, Severity};
use crate::python::Value;
use crate::run::Fact;
use crate::run::torch::tensor::Route;
use crate::run::torch::{Harness, Site, Strategy, Workload, arguments};
use crate::versions;

pub(crate) const CODE: Code = Code("device-map-conflict");

pub(super) fn check(work: &Workload, analysis: &Analysis, findings: &mut Findings) {
    let Workload { plans, events, processes, .. } = work;
    let Some(load) = &events.load else { return };
    let in_same_call = plans
        .tensor
        .as_ref()
        .is_some_and(|request| matches!(request.route, Route::Keywords | Route::DistributedConfig));
    let is_stage_3 = plans.zero.as_ref().is_some_and(|zero| zero.stage == 3);
    // One device holds the whole model, whatever the map says.
    let of_spreading = if processes.count > 1 { Aspects::MEMORY } else { Aspects::NONE };
    let (map, site) = match &load.device_map {
        Fact::Known(map, _) => (map, load.event.site),
        Fact::Absent => return,
        Fact::Unknown(unknown) => {
            let affects = if in_same_call || is_stage_3 { Aspects::ACCEPTANCE } else { of_spreading };
            let gap = Gap::new(affects, format!("the `device_map`, which depends on {}", unknown.cause));
            return analysis.open(gap.at(unknown.span).help("write it into the script"));
        }
    };
    let spreads = map.as_str().is_some_and(|name| name == "auto" || name.starts_with("balanced"));
    let is_distributed = is_stage_3 || (processes.count > 1 && matches!(processes.origin, Origin::Text(_)));
    let finding = if in_same_call {
        Finding::new(site.severity(), CODE, "the model is given both a `device_map` and a `tp_plan`")
            .raises(errors::PLAN_AND_DEVICE_MAP)
    } else if is_stage_3 && passes_no_config(&work.harness) {
        let what = "whether the `device_map` remains under ZeRO-3: as read here, the script passes `deepspeed=None`";
        return analysis.doubt(Aspects::ACCEPTANCE, what, map.span);
    } else if is_stage_3 && events.is_set_up_at_load() {
        Finding::new(site.severity(), CODE, "the model is given a `device_map` under ZeRO-3")
            .raises(errors::ZERO_AND_DEVICE_MAP)
    } else if spreads && is_distributed {
        // Without ZeRO-3, a script may well hide all devices but one from each process.
        let severity = if is_stage_3 { site.severity() } else { Severity::Warning };
        Finding::new(severity, CODE, "`device_map` makes each process spread its own model over all the devices")
            .raises(errors::SPREAD_MODEL)
    } else if is_stage_3 {
        Finding::warning(
            CODE,
            "`device_map` loads the whole model in each process, and is refused if you set up ZeRO-3 before loading",
        )
    } else if let Some(finding) = on_one_device(map, site, work, analysis) {
        return findings.report(finding);
    } else {
        if spreads || map.as_str() == Some("sequential") || map.entries().is_some_and(|entries| entries.len() > 1) {
            analysis.doubt(
                of_spreading,
                "the placement of whole layers by `device_map`: the model is shown unsplit",
                map.span,
            );
        }
        return;
    };
    // The script may need its `device_map` in runs without the plan.
    let fix = edit::remove_keyword(site.span, "device_map", analysis.sources)
        .map(|edit| Fix::new("drop `device_map`", Safety::Unsafe, vec![edit]));
    findings.report(finding.at(map.span).help("leave `device_map` out: the plan places the model").propose(fix));
}

/// A map that names the same GPU in all the processes of a machine.
fn on_one_device(map: &Value, site: Site, work: &Workload, analysis: &Analysis) -> Option<Finding> {
    let device = match map.entries().as_deref() {
        Some([(module, device)]) if module.as_str() == Some("") => device.clone(),
        Some(_) => return None,
        None => map.clone(),
    };
    let index = device.as_u64().or_else(|| device.as_str()?.strip_prefix("cuda:")?.parse().ok())?;
    let (launch, accelerate) = (work.harness.launch.as_ref(), &work.harness.accelerate);
    let machines =
        launch.and_then(|launch| launch.flags.any(&["nnodes", "num_nodes"])).or(accelerate.get("num_machines"));
    let machines = machines.map_or(Some(1), |count| Some(arguments::count(count)?.value))?;
    let is_shared = matches!(work.processes.origin, Origin::Text(_)) && work.processes.count > machines;
    (is_shared && !work.handling.picks_devices).then_some(())?;
    let message = format!("`device_map` loads the model of every process onto GPU {index}");
    let is_refused = work.handling.storage.value().is_some()
        && work.handling.start.is_some()
        && matches!(work.plans.strategy(), Strategy::Copies)
        && (work.harness.has_trainer || work.harness.accelerator.is_some())
        && !analysis.has(&versions::ONE_DEVICE_NOT_DISPATCHED);
    let finding = match is_refused {
        true => {
            Finding::new(site.severity(), CODE, format!("{message}, and a quantized model cannot be moved afterwards"))
                .raises(errors::QUANTIZED_ELSEWHERE)
        }
        false => Finding::warning(CODE, format!("{message}, which must hold them all at once")),
    };
    let is_written = site.span.contains(device.span) && device.span.text(analysis.sources).contains(char::is_numeric);
    let own =
        || Fix::replace("use each process's own GPU", Safety::Unsafe, device.span, "int(os.environ[\"LOCAL_RANK\"])");
    let finding = finding.propose((is_written && work.handling.imports_os).then(own));
    Some(
        finding
            .at(device.span)
            .help("give each process its own GPU, as `{\"\": int(os.environ[\"LOCAL_RANK\"])}` does"),
    )
}

fn passes_no_config(harness: &Harness) -> bool {
    let passed = harness
        .trainer
        .as_ref()
        .and_then(|trainer| trainer.given.entries.iter().rfind(|(name, _)| name == "deepspeed"));
    passed.is_some_and(|(_, config)| config.truth() == Some(false))
}
