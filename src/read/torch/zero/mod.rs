//! DeepSpeed ZeRO. Stages 1 and 2 leave the parameters whole; stage 3 flattens, pads and cuts each one.

mod find;

use super::arguments::{self, Arguments};
use super::devices;
use super::run::Run;
use crate::basis::{Found, Origin};
use crate::checks::torch as checks;
use crate::error::Result;
use crate::input::Span;
use crate::model::{DType, Model};
use crate::placement::{Dialect, Layout, Partitioned, Placed, Placement};
use crate::python::Value;
use crate::setup::Setup;
use crate::{versions, words};

const DEFAULT_DEVICES: u64 = 8;
const DEFAULT_PERSISTENCE: u64 = 100_000;
const DEFAULT_LEAVES: [&str; 3] = ["MixtralSparseMoeBlock", "Qwen2MoeSparseMoeBlock", "Qwen3MoeSparseMoeBlock"];
/// Settings that change where things lie, each with the value up to which it is off.
const NOT_MODELLED: [(&str, u64); 6] = [
    ("zero_optimization.zero_hpz_partition_size", 1),
    ("zero_optimization.mics_shard_size", 0),
    ("zero_optimization.zero_quantized_nontrainable_weights", 0),
    ("zero_optimization.stage3_module_granularity_threshold", 0),
    ("tensor_parallel.autotp_size", 1),
    ("sequence_parallel_size", 1),
];

/// Who is handed the config, and so who fills in its `"auto"` values.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Reader {
    /// The trainer, which insists that other values equal its own.
    Trainer,
    /// `deepspeed.initialize`, which fills in nothing.
    DeepSpeed,
    /// accelerate, Lightning, or someone we cannot see. `"auto"` is read as the trainer would.
    Other,
}

#[derive(Clone, Debug)]
pub(crate) struct Zero {
    /// DeepSpeed's JSON, as given or as accelerate would write it.
    pub config: Value,
    pub stage: u8,
    pub reader: Reader,
    /// Whether `accelerate launch` hands it to the script, and so to its trainer.
    pub through_accelerate: bool,
    /// Where the stage is chosen.
    pub span: Span,
}

/// The value at a dotted path, unless it is `null`.
fn lookup(config: &Value, path: &str) -> Option<Value> {
    path.split('.').try_fold(config.clone(), |value, key| value.get(key)).filter(|value| !value.is_none())
}

pub(crate) fn is_auto(value: &Value) -> bool {
    value.as_str() == Some("auto")
}

impl Zero {
    pub fn get(&self, path: &str) -> Option<Value> {
        lookup(&self.config, path)
    }

    /// Whether a trainer, if there is one, gets the config, which then passes through accelerate's plugin.
    pub fn meets_trainer(&self) -> bool {
        self.reader == Reader::Trainer || self.through_accelerate
    }

    /// A stage 3 setting, which may be written with or without its `stage3_`.
    pub fn stage3(&self, name: &str) -> Option<Value> {
        self.get(&format!("zero_optimization.stage3_{name}")).or_else(|| self.get(&format!("zero_optimization.{name}")))
    }

    pub fn count(&self, path: &str) -> Option<Found<u64>> {
        arguments::count(&self.get(path)?)
    }

    pub(crate) fn lower(&self, run: &Run, model: Option<Model>, setup: &mut Setup) -> Result<Option<Placement>> {
        let devices = devices::settle(run, self.implied_devices(), DEFAULT_DEVICES, setup)?;
        let mesh = devices::mesh(&[("data", devices.count)], setup)?;
        self.read_training(devices.count, setup);
        for (path, off) in NOT_MODELLED {
            if let Some(value) = self.get(path).filter(|value| arguments::whole(value).is_some_and(|n| n > off)) {
                setup.skip(format!("DeepSpeed's {}", words::code(path)), Some(value.span));
            }
        }
        if let Some(unknown) = self.config.first_unknown() {
            setup
                .skip(format!("a DeepSpeed setting that depends on {}", run.trace.cause(&unknown)), Some(unknown.span));
        }
        let placement = model.map(|mut model| {
            self.cast(&mut model, setup);
            let mut placement = Placement::replicated(model, mesh.clone());
            placement.batch_axes = devices::axis_names(&mesh);
            self.place(&mut placement, setup);
            placement
        });
        checks::zero(self, run, devices, placement.as_ref(), setup);
        Ok(placement)
    }

    /// The one device count that the three batch sizes agree on, when all are numbers.
    fn implied_devices(&self) -> Option<Found<u64>> {
        let total = self.count("train_batch_size")?;
        let each =
            self.count("train_micro_batch_size_per_gpu")?.value * self.count("gradient_accumulation_steps")?.value;
        total.value.is_multiple_of(each).then_some(Found { value: total.value / each, ..total })
    }

    fn read_training(&self, devices: u64, setup: &mut Setup) {
        let offloads = |name: &str, legacy: &str| {
            let device = self.get(&format!("zero_optimization.{name}.device"));
            device.is_some_and(|device| matches!(device.as_str(), Some("cpu" | "nvme")))
                || self.get(&format!("zero_optimization.{legacy}")).and_then(|on| arguments::flag(&on)) == Some(true)
        };
        let training = &mut setup.training;
        training.offload_optimizer = self.stage > 0 && offloads("offload_optimizer", "cpu_offload");
        training.offload_parameters = self.stage == 3 && offloads("offload_param", "cpu_offload_param");
        training.accumulation = self.count("gradient_accumulation_steps").or(training.accumulation.take());
        let steps = training.accumulation.as_ref().map_or(1, |steps| steps.value);
        let shared_out =
            self.count("train_batch_size").map(|all| Found { value: (all.value / steps / devices).max(1), ..all });
        training.batch_size =
            self.count("train_micro_batch_size_per_gpu").or(training.batch_size.take()).or(shared_out);
        if let Some(name) = self.get("optimizer.type") {
            training.optimizer = name.as_str().map(|text| Found { value: text.to_lowercase(), span: name.span });
        }
    }

    /// With `bf16` or `fp16` on, the engine casts the whole model, adapters included.
    fn cast(&self, model: &mut Model, setup: &mut Setup) {
        let switched_on = |name: &str| {
            let (dtype, enabled) = (DType::parse(name)?, self.get(&format!("{name}.enabled")));
            match enabled.filter(|enabled| !is_auto(enabled)) {
                Some(enabled) => arguments::flag(&enabled)?.then_some(Found { value: dtype, span: enabled.span }),
                None if self.reader == Reader::DeepSpeed => None,
                None => setup.training.compute_dtype.clone().filter(|wanted| wanted.value == dtype),
            }
        };
        let half = ["bf16", "bfloat16", "fp16"].into_iter().find_map(switched_on);
        if let Some(half) = half.filter(|_| setup.options.dtype.is_none()) {
            model.variables.iter_mut().filter(|v| v.dtype.is_float()).for_each(|variable| variable.dtype = half.value);
            setup.assume("dtype", half.value, Origin::Text(half.span));
            setup.training.compute_dtype = Some(half);
        }
    }

    fn place(&self, placement: &mut Placement, setup: &mut Setup) {
        placement.partitioned = match self.stage {
            0 => return,
            1 => Partitioned::OptimizerState,
            2 => Partitioned::Gradients,
            _ => Partitioned::Parameters,
        };
        placement.dialect = Dialect::Zero(self.stage);
        placement.engine = crate::placement::Engine {
            is_compiled: false,
            keeps_master_weights: true,
            gathers_by_module: true,
            loads_shards: self.stage == 3,
        };
        if self.stage < 3 {
            return;
        }
        let threshold = self.persistence_threshold(&placement.model, setup);
        let mut room =
            self.stage3("model_persistence_threshold").and_then(|most| arguments::whole(&most)).unwrap_or(u64::MAX);
        let layout = Layout::Flat { pieces: placement.mesh.devices() };
        for (variable, placed) in placement.model.variables.iter().zip(&mut placement.placed) {
            let persistent = variable.elements() <= threshold.min(room);
            room -= if persistent { variable.elements() } else { 0 };
            *placed = Placed { layout: layout.clone(), persistent: Some(persistent), ..Placed::REPLICATED };
        }
    }

    fn persistence_threshold(&self, model: &Model, setup: &mut Setup) -> u64 {
        let written = self.stage3("param_persistence_threshold");
        let filled = |value: &Value| {
            let by_trainer = self.get("zero_optimization.stage3_param_persistence_threshold").is_some();
            let hidden = model.architecture.hidden.filter(|_| by_trainer && self.reader != Reader::DeepSpeed);
            if is_auto(value) { hidden.map(|hidden| hidden.saturating_mul(10)) } else { arguments::whole(value) }
        };
        let found = written.and_then(|value| Some(Found { value: filled(&value)?, span: value.span }));
        setup.settle("persistence_threshold", None, found, DEFAULT_PERSISTENCE)
    }

    /// The classes that the script or accelerate's config makes leaves, and that must exist.
    pub fn leaves_in_code(run: &Run) -> Vec<Value> {
        let lists =
            run.trace.named("set_z3_leaf_modules").filter_map(|(_, call)| call.argument(1, "leaf_module_classes"));
        let in_plugin = run.last("DeepSpeedPlugin").and_then(|plugin| plugin.keyword("transformer_moe_cls_names"));
        let joined = in_plugin.or(run.accelerate.get("deepspeed_moe_layer_cls_names"));
        lists.chain(joined).flat_map(names).collect()
    }

    /// For each layer, whether it is fetched as one unit or lies inside one that is. `None` if we cannot tell.
    pub fn leaves(&self, run: &Run, model: &Model, setup: &mut Setup) -> Option<Vec<bool>> {
        let mut classes = Self::leaves_in_code(run);
        let section = self.get("zero_optimization.leaf_module").map(|section| Arguments::of_mapping(&section));
        let section = setup.has(&versions::LEAF_MODULE_CONFIG).then(|| section.unwrap_or_default());
        let listed = |field: &str| section.as_ref().and_then(|section| section.get(field)).map(names);
        let defaults = || DEFAULT_LEAVES.iter().filter(|_| section.is_some()).map(|name| Value::str(*name, self.span));
        classes.extend(listed("classes").unwrap_or_else(|| defaults().collect()));
        let classes: Vec<&str> = classes.iter().map(class_name).collect::<Option<_>>()?;
        let texts = |field| listed(field).unwrap_or_default().iter().map(|v| v.as_str().map(str::to_owned)).collect();
        let (paths, suffixes): (Option<Vec<_>>, Option<Vec<_>>) = (texts("names"), texts("name_suffixes"));
        let (paths, suffixes) = (paths?, suffixes?);

        let mut open_leaf: Option<String> = None;
        let in_leaf = |layer: &crate::model::Layer| {
            if open_leaf.as_ref().is_some_and(|prefix| layer.path.starts_with(prefix)) {
                return true;
            }
            let is_leaf = classes.contains(&&*layer.class)
                || paths.iter().any(|path| path.strip_prefix("base_model.model.").unwrap_or(path) == layer.path)
                || suffixes.iter().any(|suffix| layer.path.ends_with(suffix));
            open_leaf = is_leaf.then(|| format!("{}.", layer.path));
            is_leaf
        };
        Some(model.layers.iter().map(in_leaf).collect())
    }
}

/// The items of a list, or of a text with commas.
fn names(list: &Value) -> Vec<Value> {
    match list.as_str() {
        Some(text) => text.split(',').map(|name| Value::str(name, list.span)).collect(),
        None => list.items().unwrap_or_else(|| vec![list.clone()]),
    }
}

/// The last part of a class, given as such or by name.
pub(crate) fn class_name(class: &Value) -> Option<&str> {
    let imported = || class.as_external().filter(|class| class.root.is_none()).map(|class| class.path.as_str());
    class.as_str().or_else(imported)?.rsplit('.').next()
}
