//! The evaluator's host: hands each library call to the dialect that knows it.

use super::environment::Environment;
use super::job::Job;
use super::settings::Settings;
use super::{Devices, jax, keras, ranks, torch};
use crate::basis::Basis;
use crate::error::Result;
use crate::python::{Call, CallId, Callback, Derivation, External, Host, NEW, Reply, Store, Trace, Value};
use crate::run::Fact;
use crate::run::Options;
use crate::source::Span;
use crate::versions::Library;

/// The packages that we follow.
pub(crate) const PACKAGES: [&str; 18] = [
    "accelerate",
    "deepspeed",
    "flax",
    "jax",
    "keras",
    "keras_core",
    "keras_cv",
    "keras_hub",
    "keras_nlp",
    "optimum",
    "peft",
    "qwix",
    "tensorflow",
    "torch",
    "transformers",
    "trl",
    "tunix",
    "unsloth",
];

/// The calls that build, adapt, freeze or shard a model, besides those that make Keras's layers and fill its maps.
const SET_UP: [&str; 12] = [
    "FullyShardedDataParallel",
    "LayoutMap",
    "enable_lora",
    "from_preset",
    "from_pretrained",
    "fully_shard",
    "get_layout_map",
    "get_peft_model",
    "make_mesh",
    "parallelize_module",
    "quantize",
    "requires_grad_",
];

/// A library call as a dialect sees it.
pub(super) struct Event<'a> {
    pub id: CallId,
    pub call: &'a Call,
    pub trace: &'a Trace,
    /// Whether the script would catch an exception of this class.
    pub caught: &'a dyn Fn(&str) -> bool,
    pub devices: &'a mut Devices,
    pub basis: &'a Basis,
    pub options: &'a Options,
}

pub(super) struct Libraries<'a> {
    pub keras: keras::Objects,
    pub jax: jax::Objects,
    /// Set when the script is evaluated with the stand-ins for Flax.
    pub flax: Option<jax::flax::Host>,
    pub torch: torch::Objects,
    torch_inputs: torch::Inputs<'a>,
    pub devices: Devices,
    settings: Settings<'a>,
    /// Whether the launcher may pass `--local_rank`.
    is_given_its_rank: bool,
    basis: &'a Basis,
    options: &'a Options,
}

impl<'a> Libraries<'a> {
    pub fn new(job: &'a Job, devices: Devices, basis: &'a Basis, options: &'a Options) -> Self {
        let (settings, is_given_its_rank) = (Settings::new(job, options), job.is_given_its_rank());
        let (keras, jax) = (keras::Objects::default(), jax::Objects::default());
        let (torch, torch_inputs) = (torch::Objects::default(), torch::Inputs::new(job, options, basis));
        Self { keras, jax, flax: None, torch, torch_inputs, devices, settings, is_given_its_rank, basis, options }
    }

    fn version(&mut self, module: &str, span: Span) -> Option<Value> {
        Some(Value::str(self.basis.version(Library::parse(module).ok()?).to_string(), span))
    }

    /// Calls that ask about the machine or the libraries.
    fn enquiry(&mut self, call: &Call, trace: &Trace) -> Result<Option<Value>> {
        let (path, span) = (call.callee.path.as_str(), call.span);
        let is_torch = path.split('.').next() == Some("torch")
            || path.starts_with("torch_xla.")
            || matches!(call.owner(), "cuda" | "dist");
        let count = |devices: &Devices| Value::int(devices.count.cast_signed(), span);
        let environment = Environment { trace, settings: &self.settings };
        Ok(match call.name() {
            "get_world_size" | "device_count" if is_torch => self.devices.known.then(|| count(&self.devices)),
            "list_devices" | "list_logical_devices" => Some(self.devices.list(trace, span)?),
            "local_devices" if call.callee.root.is_none() && !is_torch => Some(self.devices.local_list(trace, span)?),
            "local_device_count" => {
                self.devices.list(trace, span)?;
                Some(Value::int(self.devices.on_each_host().cast_signed(), span))
            }
            "initialize" => {
                self.devices.join(keras::joined_by(call, environment))?;
                None
            }
            "devices" if call.callee.root.is_none() && !is_torch => Some(self.devices.list(trace, span)?),
            "device_count" | "get_device_count" => {
                self.devices.list(trace, span).map(|_| Some(count(&self.devices)))?
            }
            "process_count" if call.owner() == "jax" => Some(Value::int(self.devices.host_count().cast_signed(), span)),
            "process_index" if call.owner() == "jax" => Some(Value::int(0, span)),
            "version" if path == "keras.version" => self.version("keras", span),
            "backend" if matches!(path, "keras.backend.backend" | "keras.config.backend") => {
                Some(match keras::backend(environment).0 {
                    Fact::Known(name, _) => Value::str(name, span),
                    Fact::Absent => Value::str("jax", span),
                    Fact::Unknown(unknown) => Value::unknown(unknown.cause, unknown.span),
                })
            }
            "update"
                if path == "jax.config.update"
                    && call.arguments.first().and_then(Value::as_str) == Some("jax_num_cpu_devices") =>
            {
                self.devices.simulate(call.arguments.get(1).and_then(Value::as_u64), span)?;
                None
            }
            _ if call.owner() != "jax" => ranks::call(call),
            _ => None,
        })
    }
}

impl Host for Libraries<'_> {
    fn call(&mut self, id: CallId, trace: &Trace, caught: &dyn Fn(&str) -> bool) -> Result<Reply> {
        let Some(call) = trace.calls.get(id) else { return Ok(Reply::Opaque) };
        if let Some((flax, name)) = self.flax.as_mut().zip(jax::flax::request(call)) {
            let event =
                Event { id, call, trace, caught, devices: &mut self.devices, basis: self.basis, options: self.options };
            return Ok(flax.call(name, &event)?.map_or(Reply::Opaque, Reply::Value));
        }
        if let Some(value) = self.enquiry(call, trace)? {
            return Ok(Reply::Value(value));
        }
        if let Some(reply) = self.torch.own_call(id, trace, &self.torch_inputs) {
            return Ok(reply);
        }
        if let Some(value) = self.torch.call(id, trace, &self.torch_inputs)? {
            return Ok(Reply::Value(value));
        }
        let mut event =
            Event { id, call, trace, caught, devices: &mut self.devices, basis: self.basis, options: self.options };
        self.jax.call(&mut event)?;
        self.keras.call(&mut event, &self.jax)
    }

    fn attribute(&mut self, owner: &External, name: &str, span: Span, trace: &Trace) -> Option<Value> {
        match owner.root {
            None if name == "__version__" => self.version(&owner.path, span),
            None if owner.is("jax") => None,
            _ if let Some(value) = self.torch.own_attribute(owner, name, span, trace, &self.torch_inputs) => {
                Some(value)
            }
            _ if let Some(value) = ranks::attribute(name, span) => Some(value),
            _ if let Some(value) = self.torch.attribute(owner, name, span, &self.torch_inputs) => Some(value),
            Some(id) if owner.path.is_empty() => {
                self.keras.attribute(id, name, span, trace).or_else(|| self.jax.attribute(id, name, span))
            }
            _ => None,
        }
    }

    fn stand_ins(&self) -> Vec<(&'static str, &'static str)> {
        if self.flax.is_some() { jax::flax::stand_ins() } else { Vec::new() }
    }

    fn any_attribute(&mut self, name: &str, span: Span) -> Option<Value> {
        ranks::attribute(name, span)
    }

    fn undefined(&mut self, name: &str, span: Span) -> Option<Value> {
        self.settings.option(name, span).or_else(|| ranks::undefined(name, span))
    }

    fn store(&mut self, store: &Store, trace: &Trace) -> Result<()> {
        if !self.torch.own_store(store, trace, &self.torch_inputs) {
            self.torch.store(store, trace);
        }
        Ok(())
    }

    fn follows(&self, value: &External) -> bool {
        self.torch.follows(value)
    }

    fn extends(&self, base: &External, trace: &Trace) -> bool {
        torch::is_trainer_class(base, trace)
    }

    fn derives(&self, base: &External, trace: &Trace) -> Option<Derivation> {
        let is_module = self.torch_inputs.follows_modules() && torch::is_module_base(base, trace);
        (is_module || keras::is_layer_base(base, trace)).then_some(Derivation::Init)
    }

    fn watches(&self, base: &External, method: &str) -> bool {
        method == "build" && !base.path.split('.').any(|module| module == "nn")
    }

    fn maker(&mut self, value: &External) -> Option<CallId> {
        self.torch.own_object(value)
    }

    fn resume(&mut self, id: CallId, result: Value, trace: &Trace) -> Result<Reply> {
        self.torch.own_resume(id, trace).map_or_else(|| self.keras.live.resume(id, Some(result), trace), Ok)
    }

    fn conclude(&mut self, trace: &Trace) -> Option<Callback> {
        self.keras.live.conclude(trace)
    }

    fn is_tensor(&self, value: &External) -> bool {
        value
            .root
            .is_some_and(|id| value.path.is_empty() && (self.keras.live.is_tensor(id) || self.torch.is_tensor(id)))
    }

    fn is_instance(&mut self, value: &External, class: &External, trace: &Trace) -> Option<bool> {
        let of_own =
            keras::is_instance(value, class, trace).or_else(|| self.torch.own_is_instance(value, class, trace));
        of_own.or_else(|| self.torch.is_instance(value, class, &self.torch_inputs))
    }

    fn has_attribute(&mut self, owner: &External, name: &str) -> Option<bool> {
        self.torch.own_has_attribute(owner, name).or_else(|| self.torch.has_attribute(owner, name, &self.torch_inputs))
    }

    fn slice(&mut self, owner: &External, picked: (i64, u64, i64), span: Span) -> Option<Value> {
        self.torch.slice(owner, picked, span)
    }

    fn items(&mut self, owner: &External) -> Option<Vec<Value>> {
        if let Some(items) = self.torch.items(owner, &self.torch_inputs) {
            return Some(items);
        }
        let id = owner.root.filter(|_| owner.path.is_empty())?;
        self.keras.keys(id).or_else(|| self.jax.entries(id))
    }

    fn matters(&self, call: &Call) -> bool {
        SET_UP.contains(&call.name())
            || jax::flax::request(call) == Some("made")
            || call.name() == NEW
            || call.at.caller.is_some()
            || (call.callee.root.is_none() && call.owner() == "layers")
            || (call.callee.root.is_none() && call.owner() == "nn" && torch::may_make_parameters(call.name()))
            || call.callee.root.is_some_and(|id| self.keras.is_map(id))
    }

    fn attribute_matters(&self, name: &str) -> bool {
        matches!(name, "requires_grad" | "trainable")
    }

    fn makes_object(&self, call: &Call) -> bool {
        // A library's classes are capitalised, and a constructor never returns `None`.
        call.name().starts_with(char::is_uppercase)
            || matches!(
                call.name(),
                "from_preset" | "from_pretrained" | "get_layout_map" | "get_peft_model" | "make_mesh"
            )
    }

    fn owner_of(&self, member: &str) -> Option<&'static str> {
        match member.split('.').collect::<Vec<_>>()[..] {
            ["distribution", "DeviceMesh" | "LayoutMap" | "ModelParallel" | "DataParallel" | "set_distribution"]
            | ["layers", "Dense" | "EinsumDense" | "Embedding"]
            | ["Sequential" | "Input"] => Some("keras"),
            ["models", _, "from_preset" | "get_layout_map"] => Some("keras_hub"),
            ["make_mesh" | "device_count"] | ["sharding", "Mesh" | "PartitionSpec" | "NamedSharding"] => Some("jax"),
            _ => None,
        }
    }

    fn variable(&mut self, name: &str, span: Span) -> Option<Value> {
        self.settings.variable(name, span).or_else(|| match name {
            // A launcher sets these, so the script's own default for them says nothing.
            "WORLD_SIZE" if self.devices.known => Some(Value::str(self.devices.count.to_string(), span)),
            "WORLD_SIZE" | "LOCAL_WORLD_SIZE" => {
                Some(Value::unknown(format!("the environment variable `{name}`"), span))
            }
            _ => ranks::variable(name, span),
        })
    }

    fn flag(&mut self, name: &str, span: Span) -> Option<Value> {
        let is_rank = self.is_given_its_rank && super::launch::plain(name) == "local_rank";
        self.settings.flag(name, span).or_else(|| is_rank.then(|| ranks::number(span)))
    }

    fn flags(&self) -> Vec<String> {
        self.settings.flags()
    }

    fn command_line(&self) -> Option<(Vec<Value>, Option<Value>)> {
        self.settings.launch.filter(|launch| launch.target.is_some()).map(|launch| launch.command_line())
    }

    fn parameter(&mut self, name: &str, span: Span) -> Option<Value> {
        self.settings.option(name, span)
    }
}
