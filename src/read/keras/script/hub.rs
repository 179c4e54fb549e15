//! KerasHub's backbones and tasks, from a constructor or from a preset.

use super::arguments;
use super::graph::{Kind, Node};
use super::replay::Replay;
use crate::error::{Error, Result};
use crate::model::family::Config;
use crate::model::keras::assembly::Assembly;
use crate::model::keras::{self, backbone};
use crate::python::{Call, CallId, Trace, Value};
use crate::words;

/// What `from_preset` is given, or for a folder that was just downloaded, its name on the hub.
pub(in crate::read::keras) fn preset_handle<'a>(call: &'a Call, trace: &'a Trace) -> Option<&'a Value> {
    let given = call.argument(0, "preset")?;
    let download = trace.call_of(given).filter(|call| call.name() == "model_download");
    download.and_then(|call| call.argument(0, "handle")).or(Some(given))
}

impl Replay<'_> {
    pub(super) fn backbone(&mut self, id: CallId, call: &Call) {
        let is_preset = call.name() == "from_preset";
        let part = if is_preset { self.preset(call) } else { self.constructed(call) };
        let mut node = Node::new(Kind::Backbone, part.as_ref().map_or(call.name(), |part| &part.model.name).to_owned());
        let task = backbone::kind_of(call.owner()).filter(|kind| is_preset && *kind != "Backbone");
        let hidden = part.as_ref().ok().and_then(|part| part.model.architecture.hidden);
        node.built = Some((String::new(), task.is_none().then(|| vec![None, None, hidden])));
        (node.problem, node.part, node.created) = (part.as_ref().err().cloned(), part.ok(), Some(id));
        self.graph.nodes.insert(id, node);
        if let Some(kind) = task {
            self.add_head(id, kind, call);
        }
    }

    /// A task's constructor, whose layers are listed with those of the backbone that it wraps.
    pub(super) fn task(&mut self, kind: &str, call: &Call) {
        if let Some(wrapped) = call.argument(0, "backbone").and_then(|backbone| backbone.result_of()) {
            self.add_head(wrapped, kind, call);
        }
    }

    fn add_head(&mut self, id: CallId, kind: &str, call: &Call) {
        let Some(part) = self.graph.nodes.get_mut(&id).and_then(|node| node.part.as_mut()) else { return };
        let given = arguments::named(call, ["backbone", "num_classes"].into_iter());
        let config = given.map(|(name, value)| (name.to_owned(), arguments::to_json(self.trace, name, value)));
        // A preset may bring its own number of classes, and a head is too small to be worth an error.
        if part.model.family.is_some() && backbone::add_task(part, kind, config.collect()).is_err() {
            self.basis.note(format!("the head of the {}, whose size is not known", words::code(kind)), Some(call.span));
        }
    }

    fn constructed(&self, call: &Call) -> Result<Assembly> {
        let (family, _) = backbone::classify(call.name()).ok_or_else(|| backbone::unknown_family(call.name()))?;
        let config = arguments::backbone(self.trace, call, family)?;
        let mut assembly = Assembly::new(call.name());
        assembly.inherited.own_dtype = config.get("dtype").is_some_and(|dtype| !dtype.is_null());
        backbone::add(&mut assembly, family, config)?;
        Ok(assembly)
    }

    /// A backbone's `from_preset` takes any field of its config; a task's passes on only the image's shape.
    fn preset(&mut self, call: &Call) -> Result<Assembly> {
        let handle = preset_handle(call, self.trace).ok_or_else(|| Error::new("`from_preset` is given no preset"))?;
        let unknown = || Error::new(format!("the preset depends on {}", self.trace.cause(handle)));
        let mut changes = Config::new();
        for (name, value) in &call.keywords {
            let is_field = backbone::kind_of(call.owner()) == Some("Backbone")
                && !matches!(&**name, "preset" | "dtype" | "load_weights");
            if is_field || &**name == "image_shape" {
                changes.insert(name.to_string(), arguments::known(self.trace, call, name, value)?);
            }
        }
        keras::assemble(handle.as_str().ok_or_else(unknown)?, changes, self.basis)
    }
}
