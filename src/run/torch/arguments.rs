//! Named values, whether a call, a config file or a command line gave them.

use crate::basis::Found;
use crate::python::{Call, Kind, Value};
use crate::source::Span;

#[derive(Clone, Debug, Default)]
pub(crate) struct Arguments {
    pub entries: Vec<(String, Value)>,
    pub span: Span,
    /// Set when there may be more of them than we can see.
    pub hidden: Option<Value>,
}

impl Arguments {
    pub fn of_call(call: &Call) -> Self {
        let entries = call.keywords.iter().map(|(name, value)| (name.to_string(), value.clone())).collect();
        Self { entries, span: call.span, hidden: call.hidden.clone() }
    }

    pub fn of_mapping(mapping: &Value) -> Self {
        let named = |(key, value): (Value, Value)| Some((key.as_str()?.to_owned(), value));
        let entries = mapping.entries().unwrap_or_default().into_iter().filter_map(named).collect();
        Self { entries, span: mapping.span, hidden: hidden_entries(mapping) }
    }

    /// The same, with `prefix` taken off the names that have it.
    pub fn without_prefix(mut self, prefix: &str) -> Self {
        for (name, _) in &mut self.entries {
            *name = name.strip_prefix(prefix).unwrap_or(name).to_owned();
        }
        self
    }

    /// The last value given for `name`, unless that is `None`.
    pub fn get(&self, name: &str) -> Option<&Value> {
        self.entries.iter().rfind(|(key, _)| key == name).map(|(_, value)| value).filter(|value| !value.is_none())
    }

    /// The value of the first of `names` that is given.
    pub fn any(&self, names: &[&str]) -> Option<&Value> {
        names.iter().find_map(|name| self.get(name))
    }

    pub fn count(&self, name: &str) -> Option<Found<u64>> {
        count(self.get(name)?)
    }

    pub fn flag(&self, name: &str) -> Option<Found<bool>> {
        let value = self.get(name)?;
        Some(Found { value: flag(value)?, span: value.span })
    }

    pub fn is_on(&self, name: &str) -> bool {
        self.flag(name).is_some_and(|flag| flag.value)
    }
}

/// What keeps a dict's entries from all being known.
pub(crate) fn hidden_entries(mapping: &Value) -> Option<Value> {
    match &mapping.kind {
        Kind::Dict(dict) => dict.borrow().incomplete.clone(),
        _ => None,
    }
}

/// A whole number that is not negative, however it is written: `100000`, `1e5`, `"100000"`.
pub(crate) fn whole(value: &Value) -> Option<u64> {
    let written = || value.as_f64().or_else(|| value.as_str()?.trim().parse().ok());
    value.as_u64().or_else(|| written().filter(|n| *n >= 0.0 && n.fract() == 0.0).map(|n| n as u64))
}

/// A number of things, from 1 to what the options would take.
pub(crate) fn count(value: &Value) -> Option<Found<u64>> {
    whole(value).filter(|n| (1..=u32::MAX.into()).contains(n)).map(|n| Found { value: n, span: value.span })
}

/// A truth value, as config readers take it from text too.
pub(crate) fn flag(value: &Value) -> Option<bool> {
    match value.as_str().map(str::to_lowercase).as_deref() {
        Some("true" | "t" | "yes" | "y" | "on" | "1") => Some(true),
        Some("false" | "f" | "no" | "n" | "off" | "0") => Some(false),
        Some(_) => None,
        None => value.as_int().map(|number| number != 0),
    }
}

/// A dict of those entries that have a value, standing for a file that a tool would write.
pub(crate) fn dict<const N: usize>(entries: [(&str, Option<Value>); N], span: Span) -> Value {
    Value::dict(entries.into_iter().filter_map(|(key, value)| Some((Value::str(key, span), value?))), span)
}
