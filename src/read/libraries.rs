//! The evaluator's host: hands each library call to the dialect that knows it.

use super::{Devices, jax, keras, ranks, settings};
use crate::basis::{Basis, Found};
use crate::error::Result;
use crate::input::{Documents, Span};
use crate::options::Options;
use crate::python::{Call, CallId, External, Host, Reply, Trace, Value};
use crate::setup::Setup;
use crate::versions::Library;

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

pub(super) struct Libraries<'a, 's> {
    pub keras: keras::Objects,
    pub jax: jax::Objects,
    pub devices: Devices,
    launched: Vec<(String, Found<String>)>,
    setup: &'a mut Setup<'s>,
}

impl<'a, 's> Libraries<'a, 's> {
    pub fn new(documents: &Documents, devices: Devices, setup: &'a mut Setup<'s>) -> Self {
        let mut launched = settings::for_given_config(documents, setup);
        launched.extend(settings::launched(&documents.commands));
        Self { keras: keras::Objects::default(), jax: jax::Objects::default(), devices, launched, setup }
    }

    fn version(&mut self, module: &str, span: Span) -> Option<Value> {
        Some(Value::str(self.setup.version(Library::parse(module).ok()?).to_string(), span))
    }

    /// Calls that ask about the machine or the libraries.
    fn enquiry(&mut self, call: &Call, trace: &Trace) -> Result<Option<Value>> {
        let (path, span) = (call.callee.path.as_str(), call.span);
        let is_torch = path.starts_with("torch") || matches!(call.owner(), "cuda" | "dist");
        let count = |devices: &Devices| Value::int(devices.count.cast_signed(), span);
        Ok(match call.name() {
            "get_world_size" | "device_count" if is_torch => self.devices.known.then(|| count(&self.devices)),
            "list_devices" | "list_logical_devices" => Some(self.devices.list(trace, span)?),
            "devices" | "local_devices" if call.callee.root.is_none() && !is_torch => {
                Some(self.devices.list(trace, span)?)
            }
            "device_count" | "local_device_count" | "get_device_count" => {
                self.devices.list(trace, span).map(|_| Some(count(&self.devices)))?
            }
            "process_count" if call.owner() == "jax" => Some(Value::int(1, span)),
            "process_index" if call.owner() == "jax" => Some(Value::int(0, span)),
            "version" if path == "keras.version" => self.version("keras", span),
            "backend" if matches!(path, "keras.backend.backend" | "keras.config.backend") => {
                Some(trace.environment.get("KERAS_BACKEND").cloned().unwrap_or(Value::str("jax", span)))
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

impl Host for Libraries<'_, '_> {
    fn call(&mut self, id: CallId, trace: &Trace, caught: &dyn Fn(&str) -> bool) -> Result<Reply> {
        let Some(call) = trace.calls.get(id) else { return Ok(Reply::Opaque) };
        if let Some(value) = self.enquiry(call, trace)? {
            return Ok(Reply::Value(value));
        }
        let (basis, options) = (&self.setup.basis, self.setup.options);
        let mut event = Event { id, call, trace, caught, devices: &mut self.devices, basis, options };
        self.jax.call(&mut event)?;
        self.keras.call(&mut event, &self.jax)
    }

    fn attribute(&mut self, owner: &External, name: &str, span: Span) -> Option<Value> {
        match owner.root {
            None if name == "__version__" => self.version(&owner.path, span),
            None if owner.is("jax") => None,
            _ if let Some(value) = ranks::attribute(name, span) => Some(value),
            Some(id) if owner.path.is_empty() => {
                self.keras.attribute(id, name, span).or_else(|| self.jax.attribute(id, name, span))
            }
            _ => None,
        }
    }

    fn any_attribute(&mut self, name: &str, span: Span) -> Option<Value> {
        ranks::attribute(name, span)
    }

    fn undefined(&mut self, name: &str, span: Span) -> Option<Value> {
        settings::find(name, &[], span, self.setup).or_else(|| ranks::undefined(name, span))
    }

    fn items(&mut self, owner: &External) -> Option<Vec<Value>> {
        let id = owner.root.filter(|_| owner.path.is_empty())?;
        self.keras.keys(id).or_else(|| self.jax.entries(id))
    }

    fn matters(&self, call: &Call) -> bool {
        const METHODS: [&str; 8] = [
            "add",
            "enable_lora",
            "from_preset",
            "from_pretrained",
            "fully_shard",
            "get_layout_map",
            "get_peft_model",
            "make_mesh",
        ];
        call.name().starts_with(char::is_uppercase)
            || METHODS.contains(&call.name())
            || call.callee.root.is_some_and(|id| self.keras.is_map(id))
    }

    fn setting(&mut self, name: &str, span: Span) -> Option<Value> {
        settings::find(name, &self.launched, span, self.setup).or_else(|| match name {
            // A launcher sets these, so the script's own default for them says nothing.
            "WORLD_SIZE" if self.devices.known => Some(Value::str(self.devices.count.to_string(), span)),
            "WORLD_SIZE" | "LOCAL_WORLD_SIZE" => {
                Some(Value::unknown(format!("the environment variable `{name}`"), span))
            }
            "local_rank" => Some(ranks::number(span)),
            _ => ranks::variable(name, span),
        })
    }
}
