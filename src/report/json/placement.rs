//! The plan and its variables, as JSON.

use serde::Serialize;

use crate::finding::Code;
use crate::placement::{Layout, Placement};
use crate::report::{Locator, Place};

#[derive(Serialize)]
pub(super) struct Plan<'a> {
    dialect: String,
    model: &'a str,
    devices: u64,
    batch_axes: &'a [String],
}

pub(super) fn plan(placement: &Placement) -> Plan<'_> {
    Plan {
        dialect: placement.dialect.name(),
        model: &placement.model.name,
        devices: placement.mesh.devices(),
        batch_axes: &placement.batch_axes,
    }
}

#[derive(Serialize)]
pub(super) struct Axis<'a> {
    name: &'a str,
    size: u64,
}

pub(super) fn mesh(placement: &Placement) -> Vec<Axis<'_>> {
    placement.mesh.axes().iter().map(|axis| Axis { name: &axis.name, size: axis.size }).collect()
}

#[derive(Serialize)]
pub(super) struct Rule<'a> {
    key: &'a str,
    value: &'a str,
    stock: bool,
    matches: u64,
    location: Option<Place<'a>>,
}

pub(super) fn rules<'a>(placement: &'a Placement, locator: &Locator<'a>) -> Vec<Rule<'a>> {
    let rules = placement.rules.iter().map(|rule| Rule {
        key: &rule.key,
        value: &rule.value,
        stock: rule.stock,
        matches: rule.matches,
        location: locator.place(rule.span),
    });
    rules.collect()
}

#[derive(Serialize)]
pub(super) struct Parameters {
    total: u64,
    trainable: u64,
    frozen: u64,
}

pub(super) fn parameters(placement: &Placement) -> Parameters {
    let (total, trainable) = (placement.model.parameters(), placement.model.trainable_parameters());
    Parameters { total, trainable, frozen: total - trainable }
}

#[derive(Serialize)]
pub(super) struct Variable<'a> {
    path: &'a str,
    shape: &'a [u64],
    dtype: &'static str,
    trainable: bool,
    rule: Option<usize>,
    spec: Vec<Axes<'a>>,
    shard_shape: Option<Vec<u64>>,
    bytes: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    persistent: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    fault: Option<Code>,
}

/// The mesh axes that one dimension is spread over.
#[derive(Serialize)]
#[serde(untagged)]
enum Axes<'a> {
    None,
    One(&'a str),
    Several(&'a [String]),
}

pub(super) fn variables(placement: &Placement) -> Vec<Variable<'_>> {
    let variables = placement.iter().map(|(variable, placed)| Variable {
        path: &variable.path,
        shape: &variable.shape,
        dtype: variable.dtype.name(),
        trainable: variable.trainable,
        rule: placed.rule,
        spec: spec(&placed.layout, variable.shape.len()),
        shard_shape: placed.shard_shape(variable),
        bytes: placed.bytes(variable, 0),
        persistent: placed.persistent,
        fault: placed.fault.map(|fault| fault.code()),
    });
    variables.collect()
}

/// Padded to the rank. A spec that is too long stays so, since that is the fault.
fn spec(layout: &Layout, rank: usize) -> Vec<Axes<'_>> {
    let axes = |dimension| match layout.split(dimension).axes.as_slice() {
        [] => Axes::None,
        [axis] => Axes::One(axis),
        axes => Axes::Several(axes),
    };
    (0..rank.max(layout.splits().len())).map(axes).collect()
}
