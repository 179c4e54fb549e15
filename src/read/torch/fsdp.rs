//! FSDP2, from accelerate's config, the trainer's arguments or `fully_shard`: every parameter is cut by rows.

use super::arguments::{self, Arguments};
use super::data::Data;
use super::run::Run;
use super::{changes, devices, loading, xla};
use crate::basis::Found;
use crate::checks::torch::{empty_shard, fsdp_wrap, invalid_config};
use crate::error::Result;
use crate::input::Span;
use crate::model::{DType, Model};
use crate::placement::{Dialect, Layout, Partitioned, Placed, Placement};
use crate::python::{Call, Value};
use crate::setup::Setup;
use crate::versions;

/// Mesh axes with these names hold copies, not shards.
const COPY_AXES: [&str; 4] = ["replicate", "dp_replicate", "ddp", "replica"];
const DEFAULT_DEVICES: u64 = 8;

/// Who is given the settings.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Source {
    /// `accelerate launch`.
    Launch,
    Trainer,
    /// accelerate's plugin, made by the script.
    Plugin,
    /// torch or transformers, without accelerate.
    Code,
}

#[derive(Clone, Debug)]
pub(crate) struct Fsdp {
    pub version: u64,
    /// Under accelerate's names, without their `fsdp_`.
    pub settings: Arguments,
    pub span: Span,
    /// Whether `auto_wrap_policy` is by class when it is not given, as it is for the trainer.
    pub wraps_by_default: bool,
    pub source: Source,
    /// How many copies of the sharded model there are.
    copies: u64,
    /// The device count that the plan's own mesh implies.
    devices: Option<Found<u64>>,
}

impl Fsdp {
    pub(super) fn find(run: &Run, setup: &mut Setup) -> Option<Self> {
        let mut fsdp = Self::of_accelerate(run)
            .or_else(|| Self::of_trainer(run, setup))
            .or_else(|| Self::of_plugin(run))
            .or_else(|| Self::of_code(run, setup))?;
        let degrees = super::tp::Degrees::of_accelerate(run);
        fsdp.copies = fsdp.copies.max(degrees.copies);
        Some(fsdp)
    }

    fn new(settings: Arguments, default_version: u64, source: Source) -> Self {
        let settings = settings.without_prefix("fsdp_");
        let version = settings.count("version").map_or(default_version, |version| version.value);
        Self { version, span: settings.span, settings, wraps_by_default: false, source, copies: 1, devices: None }
    }

    /// FSDP2 as transformers applies it by itself while loading.
    pub(super) fn of_degrees(degrees: &super::tp::Degrees, span: Span) -> Self {
        let devices = Some(Found { value: degrees.shards.saturating_mul(degrees.copies), span });
        Self { copies: degrees.copies, devices, ..Self::by_hand(span) }
    }

    fn by_hand(span: Span) -> Self {
        Self { wraps_by_default: true, ..Self::new(Arguments { span, ..Arguments::default() }, 2, Source::Code) }
    }

    fn of_accelerate(run: &Run) -> Option<Self> {
        let kind = run.accelerate.get("distributed_type");
        let chosen = match kind {
            Some(kind) => kind.as_str()?.eq_ignore_ascii_case("FSDP").then_some(kind)?,
            None => run.accelerate.any(&["fsdp_config", "fsdp_version"])?,
        };
        Some(Self { span: chosen.span, ..Self::new(run.accelerate.clone(), 1, Source::Launch) })
    }

    fn of_trainer(run: &Run, setup: &mut Setup) -> Option<Self> {
        let alone = run.documents.data.iter().find(|data| run.trainer.is_none() && Data::of(data) == Some(Data::Fsdp));
        if let Some(file) = alone {
            let settings = Arguments { span: file.span.start(), ..Arguments::of_mapping(file) };
            return Some(Self::for_trainer(settings, setup));
        }
        let chosen = run.trainer_value("fsdp")?;
        if chosen.is_opaque() {
            setup.skip("whether the trainer uses FSDP", Some(chosen.span));
        }
        let chosen =
            Some(chosen).filter(|chosen| chosen.truth() == Some(true) && arguments::flag(chosen) != Some(false))?;
        let config = trainers_config(run);
        if let Some(path) = run.trainer_value("fsdp_config").filter(|_| config.is_none()) {
            setup.skip("the trainer's `fsdp_config`, which is not written out here", Some(path.span));
        }
        let mut settings = config.unwrap_or_default();
        if chosen.repr().to_lowercase().contains("offload") {
            settings.entries.insert(0, ("cpu_offload".to_owned(), Value::int(1, chosen.span)));
        }
        settings.entries.push(("sharding_strategy".to_owned(), chosen.clone()));
        Some(Self { span: chosen.span, ..Self::for_trainer(settings, setup) })
    }

    fn for_trainer(settings: Arguments, setup: &mut Setup) -> Self {
        let default_version = if setup.has(&versions::TRAINER_USES_FSDP2) { 2 } else { 1 };
        Self { wraps_by_default: true, ..Self::new(settings, default_version, Source::Trainer) }
    }

    /// Where FSDP's own checkpointing is turned on. What the script gives its plugin overrides the launch's config.
    pub fn checkpointing(&self, run: &Run) -> Option<Found<bool>> {
        let in_trainer = run.trainer_value("fsdp").and_then(|_| trainers_config(run));
        let in_script = in_trainer.or_else(|| run.last("FullyShardedDataParallelPlugin").map(Arguments::of_call));
        let flag = in_script.iter().chain([&self.settings]).find_map(|given| given.flag("activation_checkpointing"));
        flag.filter(|on| on.value)
    }

    fn state_dict_type(&self) -> Option<String> {
        self.settings.get("state_dict_type").map(|kind| kind.repr().to_uppercase())
    }

    /// Whether the trainer's `save_model` surely gathers the whole model.
    pub fn saves_whole(&self) -> bool {
        self.state_dict_type()
            .map_or(self.version == 1 || self.source == Source::Trainer, |kind| kind.contains("FULL_"))
    }

    /// Whether the launch's config has the trainer save shards, as it does for FSDP2 by default.
    pub fn saves_shards(&self, run: &Run) -> bool {
        let is_in_force = self.source == Source::Launch && run.trainer_value("fsdp").is_none();
        is_in_force && self.state_dict_type().map_or(self.version == 2, |kind| kind.contains("SHARDED_"))
    }

    fn of_plugin(run: &Run) -> Option<Self> {
        Some(Self::new(Arguments::of_call(run.last("FullyShardedDataParallelPlugin")?), 1, Source::Plugin))
    }

    fn of_code(run: &Run, setup: &mut Setup) -> Option<Self> {
        if let Some(wrapper) = run.last("FullyShardedDataParallel").or_else(|| run.last("FSDP")) {
            return Some(Self::new(Arguments::of_call(wrapper), 1, Source::Code));
        }
        let call = run.last("fully_shard")?;
        let is_whole_model = |call: &Call| {
            call.argument(0, "module").and_then(Value::as_external).is_some_and(|module| match module.root {
                Some(id) => {
                    module.path.is_empty() && run.trace.calls.get(id).is_some_and(|c| !c.name().starts_with("__"))
                }
                None => !module.path.contains('.'),
            })
        };
        if !run.trace.named("fully_shard").any(|(_, call)| is_whole_model(call)) {
            setup.skip("which modules `fully_shard` reaches: all are shown as sharded", Some(call.span));
        }
        for keyword in ["shard_placement_fn", "ignored_params"] {
            if let Some(value) = call.keyword(keyword) {
                setup.skip(format!("`{keyword}` of `fully_shard`"), Some(value.span));
            }
        }
        let mut fsdp = Self::by_hand(call.span);
        let offload = call.keyword("offload_policy").and_then(|policy| run.trace.call_of(policy));
        if let Some(policy) = offload.filter(|policy| policy.name() == "CPUOffloadPolicy") {
            fsdp.settings.entries.push(("cpu_offload".to_owned(), Value::int(1, policy.span)));
        }
        if let Some(mesh) = call.keyword("mesh").filter(|mesh| !mesh.is_none()) {
            match mesh_sizes(run, mesh).as_deref() {
                Some(&[shards]) => fsdp.devices = Some(Found { value: shards, span: mesh.span }),
                Some(&[copies, shards]) => {
                    (fsdp.copies, fsdp.devices) = (copies, Some(Found { value: copies * shards, span: mesh.span }));
                }
                _ => setup.skip("the mesh given to `fully_shard`: it is taken to span all devices", Some(mesh.span)),
            }
        }
        Some(fsdp)
    }

    pub(super) fn lower(&self, run: &Run, model: Option<Model>, setup: &mut Setup) -> Result<Option<Placement>> {
        let count = devices::settle(run, self.devices.clone(), DEFAULT_DEVICES, setup)?.count;
        let copies = if count.is_multiple_of(self.copies) { self.copies } else { 1 };
        let mesh = devices::mesh(&[("replicate", copies), ("fsdp", count / copies)], setup)?;
        if self.settings.is_on("xla") {
            return Ok(xla::lower(&self.settings, model, mesh, setup));
        }
        if self.settings.is_on("offload_params") || self.settings.is_on("cpu_offload") {
            (setup.training.offload_parameters, setup.training.offload_optimizer) = (true, true);
        }
        if let Some(ignored) = self.settings.get("ignored_modules") {
            setup.skip("FSDP's `ignored_modules`: they are shown as sharded", Some(ignored.span));
        }
        invalid_config::fsdp(self, run, setup);
        let Some(mut model) = model else { return Ok(None) };
        // Under mixed precision, accelerate keeps what is trained in float32.
        if self.source != Source::Code && setup.training.compute_dtype.is_some() && loading::quantization(run).is_none()
        {
            let trained = model.variables.iter_mut().filter(|variable| variable.trainable && variable.dtype.is_float());
            trained.for_each(|variable| variable.dtype = DType::Float32);
        }
        fsdp_wrap::check(self, &model, setup);

        let mut placement = Placement::replicated(model, mesh.clone());
        placement.dialect = Dialect::Fsdp;
        placement.batch_axes = devices::axis_names(&mesh);
        placement.partitioned = self.partitioned();
        let axes: Vec<_> =
            placement.batch_axes.iter().filter(|axis| !COPY_AXES.contains(&axis.as_str())).cloned().collect();
        let layout = if self.version == 1 {
            setup.skip("FSDP1's flat units: each variable is shown as if split evenly", Some(self.span));
            Layout::Flat { pieces: mesh.extent(&axes) }
        } else {
            Layout::tiled(&mesh, [axes])
        };
        if placement.partitioned == Partitioned::Parameters {
            // accelerate leaves 4-bit weights whole unless they are stored in a floating dtype.
            let shards_packed = self.version == 1 || loading::stores_4bit_as_floats(run);
            for (variable, placed) in placement.model.variables.iter().zip(&mut placement.placed) {
                if !variable.shape.is_empty() && (variable.dtype != DType::Packed4 || shards_packed) {
                    *placed = Placed { layout: layout.clone(), ..Placed::REPLICATED };
                }
            }
        }
        empty_shard::check(&placement, self.span, setup);
        if let Some(save) = run.last("save_pretrained").filter(|save| loading::is_on_model(run, save)) {
            setup.skip("whether this save gathers FSDP's shards", Some(save.span));
        }
        Ok(Some(placement))
    }

    /// FSDP1's strategies other than full sharding keep the parameters whole.
    fn partitioned(&self) -> Partitioned {
        let strategy = self.settings.get("sharding_strategy").filter(|_| self.version == 1);
        match strategy.map(|strategy| strategy.repr().to_uppercase()) {
            Some(name) if name.contains("NO_SHARD") || name == "3" => Partitioned::Nothing,
            Some(name) if name.contains("SHARD_GRAD_OP") || name.contains("ZERO2") || name == "2" => {
                Partitioned::Gradients
            }
            _ => Partitioned::Parameters,
        }
    }
}

/// The trainer's `fsdp_config`: a dict, or the file that is given for its path.
fn trainers_config(run: &Run) -> Option<Arguments> {
    let given = run.trainer_value("fsdp_config")?;
    let file = || run.documents.data.iter().find(|data| Data::of(data) == Some(Data::Fsdp));
    let config = given.entries().map_or_else(|| Some(changes::items(run, given, file()?)), |_| Some(given.clone()))?;
    Some(Arguments::of_mapping(&config).without_prefix("fsdp_"))
}

/// The shape given to the `init_device_mesh` that returned `mesh`.
fn mesh_sizes(run: &Run, mesh: &Value) -> Option<Vec<u64>> {
    let call = run.trace.call_of(mesh).filter(|call| call.name() == "init_device_mesh")?;
    call.argument(1, "mesh_shape")?.items()?.iter().map(|size| Some(arguments::count(size)?.value)).collect()
}
