//! Dense, EinsumDense and Embedding.

use super::Spec;
use crate::error::Result;
use crate::model::keras::assembly::{Assembly, Shape};
use crate::model::{Job, LayerKind, Part, Role};

pub(super) fn dense(assembly: &mut Assembly, spec: &Spec) -> Result<Option<Shape>> {
    let units = spec.size("units")?;
    assembly.layer(&spec.path(), spec.class, LayerKind::Linear, Job::Other, vec![0]);
    assembly.variable("kernel", vec![spec.features()?, units], Vec::new(), Part::Weight)?;
    bias(assembly, spec, vec![units])?;
    Ok(Some(with_features(spec.input()?, &[units])))
}

/// Adds the `bias`, unless `use_bias` is off.
pub(super) fn bias(assembly: &mut Assembly, spec: &Spec, shape: Vec<u64>) -> Result<()> {
    if spec.flag("use_bias", true)? {
        assembly.variable("bias", shape, Vec::new(), Part::Bias)?;
    }
    Ok(())
}

/// `input` with its last dimension replaced.
pub(super) fn with_features(input: &[Option<u64>], features: &[u64]) -> Shape {
    let leading = input.iter().take(input.len().saturating_sub(1)).copied();
    leading.chain(features.iter().copied().map(Some)).collect()
}

pub(super) fn embedding(assembly: &mut Assembly, spec: &Spec) -> Result<Option<Shape>> {
    let (rows, width) = (spec.size("input_dim")?, spec.size("output_dim")?);
    assembly.layer(&spec.path(), spec.class, LayerKind::Embedding, Job::Other, vec![0]);
    assembly.variable("embeddings", vec![rows, width], vec![Role::Vocabulary, Role::Hidden], Part::Weight)?;
    if !spec.flag("tie_weights", true)? {
        assembly.variable(
            "reverse_embeddings",
            vec![width, rows],
            vec![Role::Hidden, Role::Vocabulary],
            Part::Other,
        )?;
    }
    Ok(spec.inputs.first().map(|input| input.iter().copied().chain([Some(width)]).collect()))
}

pub(super) fn einsum(assembly: &mut Assembly, spec: &Spec) -> Result<Option<Shape>> {
    let input = spec.input()?;
    let written = spec.require("equation", spec.text("equation")?)?;
    let invalid =
        || spec.error(format_args!("{} does not fit its input and `output_shape`", crate::words::code(written)));
    let (inputs, kernel, outputs) = spell_out(written, input.len()).ok_or_else(invalid)?;
    let given = spec.require("output_shape", spec.integers("output_shape")?)?;

    // `output_shape` leaves out the batch, and whatever an ellipsis stands for.
    let mut named: Vec<char> = outputs.chars().filter(char::is_ascii_alphabetic).collect();
    named.drain(..named.len().checked_sub(given.len()).ok_or_else(invalid)?);
    let size = |label: char| {
        let from_input = inputs.find(label).and_then(|at| *input.get(at)?);
        let at = named.iter().position(|known| *known == label);
        from_input.or_else(|| u64::try_from((*given.get(at?)?)?).ok())
    };
    let shape = kernel.chars().map(size).collect::<Option<_>>().ok_or_else(invalid)?;
    assembly.einsum_layer(&spec.path(), &format!("{inputs},{kernel}->{outputs}"), Job::Other);
    assembly.variable("kernel", shape, Vec::new(), Part::Weight)?;
    if let Some(axes) = spec.text("bias_axes")? {
        // It has a 1 for each later dimension that it is broadcast over.
        let labels = outputs.chars().skip_while(|label| !axes.contains(*label));
        let shape = labels.map(|label| if axes.contains(label) { size(label) } else { Some(1) });
        assembly.variable("bias", shape.collect::<Option<_>>().ok_or_else(invalid)?, Vec::new(), Part::Bias)?;
    }
    Ok(Some(outputs.chars().map(size).collect()))
}

/// The three terms of an equation, with a digit for each dimension that an ellipsis stands for.
fn spell_out(equation: &str, rank: usize) -> Option<(String, &str, String)> {
    let (inputs, rest) = equation.split_once(',').filter(|_| equation.is_ascii())?;
    let (kernel, outputs) = rest.split_once("->")?;
    let elided = "0123456789".get(..rank.checked_sub(inputs.replace("...", "").len())?)?;
    let inputs = inputs.replace("...", elided);
    (inputs.len() == rank).then(|| (inputs, kernel, outputs.replace("...", elided)))
}
