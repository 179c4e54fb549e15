//! Layers that keep their input's shape and learn a value for some of its dimensions.

use super::Spec;
use crate::error::Result;
use crate::model::keras::assembly::{Assembly, Shape};
use crate::model::{DType, LayerKind, Part};

/// The sizes of the dimensions that `axis` names.
fn normalized(spec: &Spec) -> Result<Vec<u64>> {
    let input = spec.input()?;
    spec.axes()?.into_iter().map(|axis| spec.known(input, axis)).collect()
}

fn statistics(assembly: &mut Assembly, names: &[&str], shape: &[u64]) -> Result<()> {
    for name in names {
        assembly.variable(name, shape.to_vec(), Vec::new(), Part::Other)?.trainable = false;
    }
    Ok(())
}

pub(super) fn layer(assembly: &mut Assembly, spec: &Spec) -> Result<Option<Shape>> {
    let shape = normalized(spec)?;
    let is_rms = spec.class == "RMSNormalization";
    let only_scales = is_rms || spec.flag("rms_scaling", false)?;
    assembly.plain_layer(&spec.path(), spec.class, LayerKind::Norm);
    if only_scales || spec.flag("scale", true)? {
        assembly.variable(if is_rms { "scale" } else { "gamma" }, shape.clone(), Vec::new(), Part::Weight)?;
    }
    if !only_scales && spec.flag("center", true)? {
        assembly.variable("beta", shape, Vec::new(), Part::Bias)?;
    }
    Ok(spec.inputs.first().cloned())
}

pub(super) fn batch(assembly: &mut Assembly, spec: &Spec) -> Result<Option<Shape>> {
    let (output, shape) = (layer(assembly, spec)?, normalized(spec)?);
    statistics(assembly, &["moving_mean", "moving_variance"], &shape)?;
    if spec.flag("renorm", false)? {
        statistics(assembly, &["moving_stddev", "renorm_mean", "renorm_stddev"], &shape)?;
    }
    Ok(output)
}

/// `Normalization`, which has variables only if it is not given a mean.
pub(super) fn adapted(assembly: &mut Assembly, spec: &Spec) -> Result<Option<Shape>> {
    assembly.plain_layer(&spec.path(), spec.class, LayerKind::Norm);
    if spec.config.get("mean").is_none_or(|mean| mean.is_null()) {
        let is_scalar = spec.config.get("axis").is_some_and(|axis| axis.is_null());
        statistics(assembly, &["mean", "variance"], &if is_scalar { Vec::new() } else { normalized(spec)? })?;
        let count = assembly.variable("count", Vec::new(), Vec::new(), Part::Other)?;
        (count.dtype, count.trainable) = (DType::Int32, false);
    }
    Ok(spec.inputs.first().cloned())
}

pub(super) fn prelu(assembly: &mut Assembly, spec: &Spec) -> Result<Option<Shape>> {
    let (input, shared) = (spec.input()?, spec.integers("shared_axes")?.unwrap_or_default());
    let size = |at: usize| if shared.contains(&Some(at as i64)) { Ok(1) } else { spec.known(input, at) };
    assembly.plain_layer(&spec.path(), spec.class, LayerKind::Other);
    assembly.variable("alpha", (1..input.len()).map(size).collect::<Result<_>>()?, Vec::new(), Part::Other)?;
    Ok(Some(input.clone()))
}
