//! Recurrent layers, and the layers that wrap another.

use super::dense::{bias, with_features};
use super::{Spec, snake_case};
use crate::error::Result;
use crate::model::family::Config;
use crate::model::keras::assembly::{Assembly, Shape, join};
use crate::model::{LayerKind, Part};

pub(super) fn recurrent(assembly: &mut Assembly, spec: &Spec) -> Result<Option<Shape>> {
    let (units, path) = (spec.size("units")?, spec.path());
    let width = units.saturating_mul(match spec.class {
        "LSTM" => 4,
        "GRU" => 3,
        _ => 1,
    });
    let cell = format!("{}Cell", spec.class);
    assembly.plain_layer(&path, spec.class, LayerKind::Container);
    assembly.plain_layer(&join(&path, &snake_case(&cell)), &cell, LayerKind::Other);
    assembly.variable("kernel", vec![spec.features()?, width], Vec::new(), Part::Weight)?;
    assembly.variable("recurrent_kernel", vec![units, width], Vec::new(), Part::Other)?;
    let two_biases = spec.class == "GRU" && spec.flag("reset_after", true)?;
    bias(assembly, spec, if two_biases { vec![2, width] } else { vec![width] })?;
    if spec.flag("stateful", false)? {
        assembly.unknown.push((path, format!("stateful {}", spec.class)));
    }
    if spec.flag("return_state", false)? {
        return Ok(None);
    }
    let input = spec.input()?;
    let steps = input.get(..input.len().saturating_sub(usize::from(!spec.flag("return_sequences", false)?)));
    Ok(steps.map(|steps| with_features(steps, &[units])))
}

/// The class and config of the layer in `field`.
fn wrapped<'a>(spec: &Spec<'a>, field: &str) -> Result<Option<(&'a str, &'a Config)>> {
    Ok(spec.get(field)?.and_then(|saved| saved["class_name"].as_str().zip(saved["config"].as_object())))
}

/// Adds a layer inside a wrapper, which calls it without Keras looking up its output.
fn add_inner(assembly: &mut Assembly, spec: &Spec) -> Result<Option<Shape>> {
    let known = assembly.model.transients.len();
    let output = super::add(assembly, spec)?;
    assembly.model.transients.truncate(known);
    Ok(output)
}

pub(super) fn bidirectional(assembly: &mut Assembly, spec: &Spec) -> Result<Option<Shape>> {
    let (path, forward) = (spec.path(), spec.require("layer", wrapped(spec, "layer")?)?);
    assembly.plain_layer(&path, spec.class, LayerKind::Container);
    let mut outputs = Vec::new();
    for (prefix, (class, config)) in
        [("forward_", forward), ("backward_", wrapped(spec, "backward_layer")?.unwrap_or(forward))]
    {
        let name = config.get("name").and_then(|name| name.as_str()).unwrap_or_default();
        let name = [prefix, name.trim_start_matches("forward_").trim_start_matches("backward_")].concat();
        outputs.push(add_inner(assembly, &Spec { class, config, scope: &path, name: &name, ..*spec })?);
    }
    let [Some(first), Some(second)] = outputs.as_slice() else { return Ok(None) };
    let joined = || Some(with_features(first, &[(*first.last()?)?.checked_add((*second.last()?)?)?]));
    Ok(match spec.config.get("merge_mode").map_or(Some("concat"), |mode| mode.as_str()) {
        Some("concat") => joined(),
        Some(_) => Some(first.clone()),
        None => None,
    })
}

pub(super) fn time_distributed(assembly: &mut Assembly, spec: &Spec) -> Result<Option<Shape>> {
    let (path, (class, config)) = (spec.path(), spec.require("layer", wrapped(spec, "layer")?)?);
    let [batch, steps, rest @ ..] = spec.input()?.as_slice() else {
        return Err(spec.error("its input has no time steps"));
    };
    let name = config.get("name").and_then(|name| name.as_str()).unwrap_or_default();
    assembly.plain_layer(&path, spec.class, LayerKind::Container);
    let step = [[&[*batch], rest].concat()];
    let output = add_inner(assembly, &Spec { class, config, scope: &path, name, inputs: &step })?;
    Ok(output.map(|output| [*batch, *steps].into_iter().chain(output.into_iter().skip(1)).collect()))
}
