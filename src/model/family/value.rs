//! The values of a family's expressions: JSON's, with a role on each integer.

use std::fmt;
use std::rc::Rc;

use super::Config;
use crate::error::{Error, Result};
use crate::model::Role;
use crate::words;

#[derive(Clone, Debug)]
pub(crate) enum Value {
    None,
    Bool(bool),
    /// Arithmetic gives `Role::Other`.
    Int(i64, Role),
    Float(f64),
    Str(Rc<str>),
    List(Rc<[Value]>),
    Map(Rc<Config>),
}

/// The role that a field's annotation or a function of this name gives.
pub(super) fn role(name: &str) -> Option<Role> {
    Some(match name {
        "vocabulary" => Role::Vocabulary,
        "hidden" => Role::Hidden,
        "query_heads" => Role::QueryHeads,
        "kv_heads" => Role::KvHeads,
        "head_size" => Role::HeadSize,
        "fused_qkv" => Role::FusedQkv,
        "mlp" => Role::Mlp,
        "fused_gate_up" => Role::FusedGateUp,
        "expert" => Role::Expert,
        "position" => Role::Position,
        "size" => Role::Other,
        _ => return None,
    })
}

impl Value {
    pub(super) fn int(number: i64) -> Self {
        Self::Int(number, Role::Other)
    }

    pub fn from_json(json: &serde_json::Value) -> Self {
        use serde_json::Value as Json;
        match json {
            Json::Null => Self::None,
            Json::Bool(flag) => Self::Bool(*flag),
            Json::Number(n) => n.as_i64().map_or_else(|| Self::Float(n.as_f64().unwrap_or(f64::NAN)), Self::int),
            Json::String(text) => Self::Str(text.as_str().into()),
            Json::Array(items) => Self::List(items.iter().map(Self::from_json).collect()),
            Json::Object(map) => Self::Map(Rc::new(map.clone())),
        }
    }

    pub fn to_json(&self) -> serde_json::Value {
        match self {
            Self::None => serde_json::Value::Null,
            Self::Bool(flag) => (*flag).into(),
            Self::Int(number, _) => (*number).into(),
            Self::Float(number) => (*number).into(),
            Self::Str(text) => (**text).into(),
            Self::List(items) => items.iter().map(Self::to_json).collect(),
            Self::Map(map) => (**map).clone().into(),
        }
    }

    pub fn is_none(&self) -> bool {
        matches!(self, Self::None)
    }

    /// What Python's `bool()` would say.
    pub fn truth(&self) -> bool {
        match self {
            Self::None => false,
            Self::Bool(flag) => *flag,
            Self::Int(number, _) => *number != 0,
            Self::Float(number) => *number != 0.0,
            Self::Str(text) => !text.is_empty(),
            Self::List(items) => !items.is_empty(),
            Self::Map(map) => !map.is_empty(),
        }
    }

    pub fn integer(&self) -> Result<i64> {
        match self {
            Self::Int(number, _) => Ok(*number),
            Self::Bool(flag) => Ok((*flag).into()),
            _ => Err(self.not("a whole number that fits 64 bits")),
        }
    }

    pub fn number(&self) -> Result<f64> {
        match self {
            Self::Float(number) => Ok(*number),
            _ => self.integer().map(|number| number as f64).map_err(|_| self.not("a number")),
        }
    }

    /// A whole number that is not negative, with its role.
    pub fn size(&self) -> Result<(u64, Role)> {
        match self {
            Self::Int(number, role) if *number >= 0 => Ok((number.unsigned_abs(), *role)),
            _ => Err(self.not("a size")),
        }
    }

    /// The sizes and roles of a list, or of a lone size.
    pub fn shape(&self) -> Result<(Vec<u64>, Vec<Role>)> {
        self.items().unwrap_or(std::slice::from_ref(self)).iter().map(Self::size).collect()
    }

    pub fn text(&self) -> Result<&str> {
        match self {
            Self::Str(text) => Ok(text),
            _ => Err(self.not("text")),
        }
    }

    pub fn items(&self) -> Result<&[Self]> {
        match self {
            Self::List(items) => Ok(items),
            _ => Err(self.not("a list")),
        }
    }

    pub(super) fn not(&self, wanted: &str) -> Error {
        Error::new(format!("{} is not {wanted}", words::code(self.to_json())))
    }
}

impl PartialEq for Value {
    fn eq(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::None, Self::None) => true,
            (Self::Int(a, _), Self::Int(b, _)) => a == b,
            (Self::Str(a), Self::Str(b)) => a == b,
            (Self::List(a), Self::List(b)) => a == b,
            (Self::Map(a), Self::Map(b)) => a == b,
            (Self::Bool(_) | Self::Int(..) | Self::Float(_), Self::Bool(_) | Self::Int(..) | Self::Float(_)) => {
                self.number() == other.number()
            }
            _ => false,
        }
    }
}

/// As it appears in a path: text without quotes.
impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Str(text) => f.write_str(text),
            Self::Int(number, _) => number.fmt(f),
            other => other.to_json().fmt(f),
        }
    }
}
