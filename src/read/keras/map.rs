//! `LayoutMap`: making one, and what it does with keys and values.

use super::mesh::{opaque_part, sequence};
use super::objects::{DeviceMesh, Objects, missing_argument};
use crate::basis::{Aspects, Gap};
use crate::error::Result;
use crate::help::{Ask, Help};
use crate::maps::HashMap;
use crate::placement::spec::{Spec, Written, rule_span};
use crate::python::{CallId, Kind, Reply, Trace, Value};
use crate::read::facts;
use crate::read::libraries::Event;
use crate::run::layouts::{BadCall, BadRule, Entry, Refusal};
use crate::source::Span;
use crate::{limits, words};

pub(super) const WRITE_OUT: Ask = Ask::VALUE;

pub(super) fn key_value(entry: &Entry) -> Value {
    Value::str(entry.key.as_str(), entry.written.key.unwrap_or(entry.span))
}

/// A tuple stands for the layout: the map takes either back.
fn layout_value(entry: &Entry) -> Value {
    let span = entry.written.spec.unwrap_or(entry.span);
    let axis =
        |axes: &Vec<String>| axes.first().map_or(Value::new(Kind::None, span), |axis| Value::str(axis.as_str(), span));
    Value::tuple(entry.spec.iter().map(axis).collect(), span)
}

#[derive(Clone, Debug)]
pub(super) struct LayoutMap {
    pub mesh: DeviceMesh,
    pub entries: Vec<Entry>,
    /// The index of each live key.
    index: HashMap<String, usize>,
    /// Whether some of its rules could not be read.
    pub is_partial: bool,
    /// Whether the script reads its rules back, as it would to copy them.
    pub is_read: bool,
}

impl LayoutMap {
    pub fn new(mesh: DeviceMesh) -> Self {
        Self { mesh, entries: Vec::new(), index: HashMap::default(), is_partial: false, is_read: false }
    }

    pub fn live(&self) -> impl Iterator<Item = &Entry> {
        self.entries.iter().filter(|entry| entry.removed.is_none())
    }

    fn get(&self, key: &str) -> Option<&Entry> {
        self.entries.get(*self.index.get(key)?)
    }

    /// The refusal of a rule at `span`, if the map has its key already.
    pub fn repetition(&self, key: &str, span: Span, assignment: Option<(Span, Span)>) -> Option<Refusal> {
        let (earlier, mesh) = (self.get(key)?, self.mesh.mesh.clone());
        Some(
            BadRule::Repeated {
                key: key.to_owned(),
                earlier: earlier.span,
                spec: earlier.spec.clone(),
                mesh,
                assignment,
            }
            .at(span),
        )
    }

    pub fn add(&mut self, entry: Entry) -> Result<()> {
        limits::RULES.check(self.entries.len() as u64 + 1, "the layout map")?;
        limits::REGEX_SIZE.check(entry.key.len() as u64, "a key")?;
        limits::NESTING.check(entry.spec.len() as u64, "the number of entries in a spec")?;
        self.index.insert(entry.key.clone(), self.entries.len());
        self.entries.push(entry);
        Ok(())
    }

    fn remove(&mut self, key: &str, time: CallId) -> Option<Value> {
        let entry = self.entries.get_mut(self.index.remove(key)?)?;
        entry.removed = Some(time);
        Some(layout_value(entry))
    }
}

/// Keras knows one axis for each dimension. Anything else there is, to it, the name of an unknown axis.
pub(super) fn spec_of(axes: &[Value]) -> Spec {
    let names = |axis: &Value| {
        if axis.is_none() { Vec::new() } else { vec![axis.as_str().map_or_else(|| axis.repr(), str::to_owned)] }
    };
    axes.iter().map(names).collect()
}

/// A key as a regex, and whether it is plain text.
fn key_of(key: &Value, trace: &Trace) -> Option<(String, bool)> {
    if let Some(text) = key.as_str() {
        return Some((text.to_owned(), true));
    }
    let call = trace.call_of(key).filter(|call| call.callee.is("re.compile"))?;
    let flags = match call.argument(1, "flags").map(|flags| flags.as_external().map(|flag| flag.path.as_str())) {
        None => "",
        Some(Some("re.I" | "re.IGNORECASE")) => "(?i)",
        Some(Some("re.X" | "re.VERBOSE")) => "(?x)",
        Some(Some("re.S" | "re.DOTALL" | "re.A" | "re.ASCII" | "re.M" | "re.MULTILINE")) => "",
        Some(_) => return None,
    };
    Some((format!("{flags}{}", call.argument(0, "pattern")?.as_str()?), false))
}

impl Objects {
    pub(super) fn layout_map(&mut self, event: &mut Event) -> Reply {
        let (call, mut reply) = (event.call, self.check_signature(event, &["device_mesh"]));
        let mesh = match call.argument(0, "device_mesh").or(call.hidden.as_ref()) {
            Some(mesh) => self.mesh_of(mesh, event),
            None => {
                reply = reply.or_else(|| Some(self.refuse(event, "TypeError", missing_argument(call, "device_mesh"))));
                self.meshes.values().next_back().cloned().unwrap_or(DeviceMesh { mesh: None, span: call.span })
            }
        };
        self.maps.insert(event.id, LayoutMap::new(mesh));
        reply.unwrap_or(Reply::Opaque)
    }

    /// Says that `what` cannot be read, so that the map it belongs to never passes.
    pub(super) fn lack(&mut self, event: &Event, what: &str, value: &Value, remedy: impl Into<Help>) -> Reply {
        if let Some(map) = event.call.callee.root.and_then(|id| self.maps.get_mut(&id)) {
            map.is_partial = true;
        }
        let statement = event.call.at.statement;
        let source = Some(value.span).filter(|span| !statement.contains(*span));
        self.open(
            event,
            Gap { source, ..facts::needed(Aspects::PLACEMENT, what, value, event.trace, remedy).at(statement) },
        );
        Reply::Opaque
    }

    pub(super) fn map_method(&mut self, id: CallId, event: &mut Event) -> Result<Reply> {
        let (call, span) = (event.call, event.call.span);
        let Some(map) = self.maps.get_mut(&id) else { return Ok(Reply::Opaque) };
        let method = call.callee.path.as_str();
        let changes = matches!(method, "__setitem__" | "__delitem__" | "pop" | "update" | "clear");
        if let Some(doubt) = call.at.doubt_beyond(&event.trace.calls[id].at).filter(|_| changes) {
            return Ok(self.lack(event, "whether the map gets this change", &doubt.value, WRITE_OUT));
        }
        map.is_read |= !changes;
        let view = |map: &LayoutMap, each: &dyn Fn(&Entry) -> Value| {
            Reply::Value(Value::list(map.live().map(each).collect(), span))
        };
        Ok(match (method, call.arguments.as_slice()) {
            ("__setitem__", [key, value]) => self.set(id, key, value, event)?,
            ("__delitem__" | "pop", [key, ..]) => match key_of(key, event.trace) {
                None => self.lack(event, "the key to remove", key, WRITE_OUT),
                Some((text, _)) => match map.remove(&text, event.id) {
                    Some(layout) => Reply::Value(layout),
                    None if map.is_partial => Reply::Opaque,
                    None => {
                        let keys = map.live().map(|entry| entry.key.as_str()).take(500);
                        let nearest = words::nearest(&text, keys, 1).pop().map(str::to_owned);
                        self.refuse(event, "KeyError", BadCall::AbsentKey { key: text, nearest }.at(key.span))
                    }
                },
            },
            ("update", sources) => self.update(id, sources, event)?,
            ("clear", []) => {
                map.entries.iter_mut().for_each(|entry| entry.removed = entry.removed.or(Some(event.id)));
                map.index.clear();
                Reply::Opaque
            }
            // A lookup never raises `KeyError`, so every key seems present and `setdefault` adds nothing.
            ("__contains__", _) => Reply::Value(Value::new(Kind::Bool(true), span)),
            ("__getitem__" | "get" | "setdefault", [key, ..]) => key
                .as_str()
                .and_then(|key| map.get(key))
                .map_or(Reply::Opaque, |entry| Reply::Value(layout_value(entry))),
            ("keys" | "_layout_map.keys", []) => view(map, &key_value),
            ("values" | "_layout_map.values", []) => view(map, &layout_value),
            ("items" | "_layout_map.items", []) => {
                view(map, &|entry| Value::tuple(vec![key_value(entry), layout_value(entry)], span))
            }
            _ => self.lack(
                event,
                "the layout map",
                &Value::unknown(format!("its method {}", words::code(method)), span),
                "use assignment, `del` and `update`",
            ),
        })
    }

    fn update(&mut self, id: CallId, sources: &[Value], event: &mut Event) -> Result<Reply> {
        let call = event.call;
        let mut pairs = Vec::new();
        for source in sources.iter().chain(&call.hidden) {
            let mut other = source.result_of().and_then(|id| self.maps.get_mut(&id));
            other.iter_mut().for_each(|other| other.is_read = true);
            let other = other.filter(|other| !other.is_partial);
            let entries =
                other.map(|other| other.live().map(|entry| (key_value(entry), layout_value(entry))).collect());
            let entries =
                entries.or_else(|| source.entries()).or_else(|| source.items()?.iter().map(Value::pair).collect());
            if let Some(unknown) = source.first_unknown().or(entries.is_none().then(|| source.clone())) {
                self.lack(event, "this update", &unknown, WRITE_OUT);
            }
            pairs.extend(entries.unwrap_or_default());
        }
        pairs.extend(
            call.keywords.iter().map(|(key, value)| (Value::str(key.clone(), value.span.start()), value.clone())),
        );
        for (key, value) in &pairs {
            if let raised @ Reply::Raise(_) = self.set(id, key, value, event)? {
                return Ok(raised);
            }
        }
        Ok(Reply::Opaque)
    }

    /// `map[key] = value`. A refused value still joins the map as it was meant, so that all faults show at once.
    fn set(&mut self, id: CallId, key: &Value, value: &Value, event: &mut Event) -> Result<Reply> {
        let (call, trace) = (event.call, event.trace);
        let statement = Some(call.at.statement).filter(|_| call.name() == "__setitem__");
        let span = rule_span(key.span, value.span, statement);
        let Some((text, is_text)) = key_of(key, trace) else {
            return Ok(if key.is_opaque() {
                self.lack(event, "this key", key, WRITE_OUT)
            } else {
                self.refuse(event, "TypeError", BadRule::Key(key.clone()).at(span))
            });
        };
        let assignment = statement.map(|statement| (call.span, statement));
        if let Some(refusal) = self.maps.get(&id).and_then(|map| map.repetition(&text, span, assignment)) {
            return Ok(self.refuse(event, "ValueError", refusal));
        }
        let layout = value.result_of().and_then(|id| self.layouts.get(&id)).cloned();
        let partition = trace.call_of(value).filter(|call| crate::read::jax::is_partition_spec(call, trace));
        let axes = match (&layout, partition) {
            (Some(layout), _) => layout.axes.clone(),
            (_, Some(partition)) => {
                Value::tuple(partition.arguments.iter().chain(&partition.hidden).cloned().collect(), partition.span)
            }
            _ => value.clone(),
        };
        if let Some(unknown) = opaque_part(&axes) {
            return Ok(self.lack(event, "this layout", &unknown, WRITE_OUT));
        }
        let accepted = match partition {
            Some(_) => !event.basis.has(&crate::versions::SPEC_IS_NO_TUPLE),
            None => matches!(value.kind, Kind::Tuple(_)) || (layout.is_some() && sequence(&axes).is_some()),
        };
        if !accepted
            && let raised @ Reply::Raise(_) = self.refuse(
                event,
                "ValueError",
                BadRule::Value { value: value.clone(), axes: axes.clone() }.at(value.span),
            )
        {
            return Ok(raised);
        }
        let meant = if layout.is_some() {
            sequence(&axes)
        } else {
            axes.items().or_else(|| axes.as_str().map(|_| vec![axes.clone()]))
        };
        if let (Some(meant), Some(map)) = (meant, self.maps.get_mut(&id)) {
            let written = Written {
                key: Some(trace.call_of(key).and_then(|compile| compile.argument(0, "pattern")).unwrap_or(key).span),
                spec: Some(axes.span),
                call: Some(call.span),
                statement: Some(call.at.statement),
                map: Some(trace.calls[id].at.statement),
                ..Written::default()
            };
            let mesh = layout.and_then(|layout| layout.mesh?.mesh);
            map.add(Entry {
                key: text,
                is_text,
                spec: spec_of(&meant),
                mesh,
                span,
                written,
                added: event.id,
                removed: None,
            })?;
        }
        Ok(Reply::Opaque)
    }
}
