//! One layer's class, config and input shapes, read with errors that name the layer.

use serde_json::{Value as Json, json};

use crate::error::{Error, Result};
use crate::model::family::Config;
use crate::model::keras::assembly::{Shape, join};
use crate::words;

const UNKNOWN: &str = "depends on";

/// Stands in a config for an argument that a script does not give. It is an error only if it is read.
pub(crate) fn unknown_argument(cause: &str) -> Json {
    json!({ UNKNOWN: cause })
}

#[derive(Clone, Copy)]
pub(crate) struct Spec<'a> {
    pub class: &'a str,
    pub config: &'a Config,
    /// The path of the layer in whose name scope it is built.
    pub scope: &'a str,
    pub name: &'a str,
    /// Empty when they are not known.
    pub inputs: &'a [Shape],
}

impl<'a> Spec<'a> {
    pub fn path(&self) -> String {
        join(self.scope, self.name)
    }

    pub fn error(&self, problem: impl std::fmt::Display) -> Error {
        Error::new(format!("the {} {}: {problem}", words::code(self.class), words::code(self.name)))
    }

    /// A field, unless it is absent or null.
    pub fn get(&self, field: &str) -> Result<Option<&'a Json>> {
        let Some(value) = self.config.get(field).filter(|value| !value.is_null()) else { return Ok(None) };
        match value[UNKNOWN].as_str() {
            Some(cause) => Err(self.error(format_args!("`{field}` depends on {cause}"))),
            None if value["class_name"] == "__tuple__" => Ok(Some(&value["config"]["value"])),
            None => Ok(Some(value)),
        }
    }

    fn read<T>(&self, field: &str, wanted: &str, convert: impl Fn(&'a Json) -> Option<T>) -> Result<Option<T>> {
        let refuse = |value| self.error(format_args!("`{field}` must be {wanted}, not {}", words::code(value)));
        self.get(field)?.map(|value| convert(value).ok_or_else(|| refuse(value))).transpose()
    }

    pub fn require<T>(&self, field: &str, value: Option<T>) -> Result<T> {
        value.ok_or_else(|| self.error(format_args!("`{field}` is missing")))
    }

    pub fn optional_size(&self, field: &str) -> Result<Option<u64>> {
        self.read(field, "a whole number above 0", |value| value.as_u64().filter(|size| *size > 0))
    }

    pub fn size(&self, field: &str) -> Result<u64> {
        self.require(field, self.optional_size(field)?)
    }

    pub fn flag(&self, field: &str, default: bool) -> Result<bool> {
        let convert = |value: &Json| value.as_bool().or_else(|| Some(value.as_i64()? != 0));
        Ok(self.read(field, "true or false", convert)?.unwrap_or(default))
    }

    /// Whether a dropout rate is known to be above 0.
    pub fn drops(&self, field: &str) -> bool {
        self.config.get(field).and_then(Json::as_f64).is_some_and(|rate| rate > 0.0)
    }

    pub fn text(&self, field: &str) -> Result<Option<&'a str>> {
        self.read(field, "text", Json::as_str)
    }

    /// A list of whole numbers and nulls, or one alone.
    pub fn integers(&self, field: &str) -> Result<Option<Vec<Option<i64>>>> {
        let item = |item: &Json| if item.is_null() { Some(None) } else { item.as_i64().map(Some) };
        self.read(field, "whole numbers", |value| {
            value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice).iter().map(item).collect()
        })
    }

    /// One size for each of `rank` dimensions; a lone size stands for all.
    pub fn sizes(&self, field: &str, rank: usize) -> Result<Option<Vec<u64>>> {
        let size = |item: &Json| item.as_u64().filter(|size| *size > 0);
        self.read(field, &format!("a whole number above 0, or {rank} of them"), |value| match value.as_array() {
            Some(items) => items.iter().map(size).collect::<Option<Vec<_>>>().filter(|sizes| sizes.len() == rank),
            None => Some(vec![size(value)?; rank]),
        })
    }

    /// The dimensions of the input that `axis` names, the last by default.
    pub fn axes(&self) -> Result<Vec<usize>> {
        let input = self.input()?;
        let resolve = |axis: Option<i64>| {
            axis.and_then(|axis| super::dimension(axis, input))
                .ok_or_else(|| self.error("`axis` is not a dimension of its input"))
        };
        self.integers("axis")?.unwrap_or(vec![Some(-1)]).into_iter().map(resolve).collect()
    }

    pub fn input(&self) -> Result<&'a Shape> {
        let why = "either the model has no `keras.Input`, or shardlens cannot tell what an earlier step gives";
        self.inputs.first().ok_or_else(|| self.error(format_args!("the shape of its input is not known: {why}")))
    }

    /// A dimension of `shape` that a variable's shape depends on.
    pub fn known(&self, shape: &[Option<u64>], at: usize) -> Result<u64> {
        shape
            .get(at)
            .copied()
            .flatten()
            .ok_or_else(|| self.error(format_args!("dimension {at} of its input has no fixed size")))
    }

    /// The last dimension of the input.
    pub fn features(&self) -> Result<u64> {
        let input = self.input()?;
        self.known(input, input.len().saturating_sub(1))
    }

    /// The 2 of `Conv2D`.
    pub fn rank(&self) -> usize {
        ["1D", "2D", "3D"].iter().position(|rank| self.class.contains(rank)).map_or(2, |at| at + 1)
    }
}
