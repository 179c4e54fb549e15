//! The variables that replace a kernel or an embedding table when Keras quantizes it.

use super::assembly::{Note, edit_layers, name_of};
use super::lora::weight_of;
use crate::basis::Basis;
use crate::error::{Error, Result};
use crate::model::{DType, Layer, LayerKind, Model, Part, Quantization, Role, Variable, elements};
use crate::versions::{GROUPED_INT4, INT4, INT4_ZERO_POINT};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Scheme {
    Int8,
    /// `block` is how many inputs share a scale; without it, each output has one.
    Int4 {
        block: Option<u64>,
    },
}

const DEFAULT_BLOCK: u64 = 128;

/// Does what `model.quantize(mode)` does, to the layers marked in `reached`.
pub(crate) fn quantize(model: &mut Model, mode: Quantization, reached: &[bool], basis: &Basis) -> Result<()> {
    let scheme = match mode {
        Quantization::Int8 => Scheme::Int8,
        Quantization::Int4 => Scheme::Int4 { block: Some(DEFAULT_BLOCK) },
    };
    apply(model, |layer| (reached.get(layer) == Some(&true)).then_some(scheme), basis)
}

/// Quantizes each layer that has a scheme and supports one.
pub(super) fn apply(model: &mut Model, scheme_of: impl Fn(usize) -> Option<Scheme>, basis: &Basis) -> Result<()> {
    let uses_int4 = (0..model.layers.len()).any(|layer| matches!(scheme_of(layer), Some(Scheme::Int4 { .. })));
    if uses_int4 && !basis.has(&INT4) {
        return Err(Error::new(format!("Keras has int4 quantization only from {}", INT4.since)));
    }
    let format = Format {
        grouped: uses_int4 && basis.has(&GROUPED_INT4),
        kernel_zero: if uses_int4 && basis.has(&INT4_ZERO_POINT) { "zero_point" } else { "kernel_zero" },
    };
    edit_layers(model, |index, layer, note, own| {
        let Some(scheme) = scheme_of(index).filter(|_| layer.kind != LayerKind::Convolution) else { return };
        let is_float = |at: &usize| own.get(*at).is_some_and(|weight| weight.dtype.is_float());
        let Some(at) = weight_of(layer, own).filter(is_float) else { return };
        // They are not trainable, so Keras lists them after the bias and any adapter.
        let weight = own.remove(at);
        note.unpacked = Some(dimensions(&weight));
        if layer.kind == LayerKind::Linear {
            own.extend(format.kernel(&weight, layer, note, scheme));
            return;
        }
        own.extend(format.table(&weight, scheme));
        if let Some(at) = own.iter().position(|variable| name_of(variable) == "reverse_embeddings") {
            own.remove(at);
            own.extend(format.reverse_table(&weight, scheme));
        }
    });
    Ok(())
}

/// The labels of an equation's kernel and output.
pub(super) fn kernel_and_output(equation: &str) -> (&str, &str) {
    equation.split_once(',').and_then(|(_, rest)| rest.split_once("->")).unwrap_or_default()
}

type Dimension = (u64, Role);

/// How the Keras version in force stores int4.
struct Format {
    grouped: bool,
    kernel_zero: &'static str,
}

impl Format {
    fn block(&self, scheme: Scheme) -> Option<u64> {
        match scheme {
            Scheme::Int4 { block } if self.grouped => block,
            _ => None,
        }
    }

    fn kernel(&self, kernel: &Variable, layer: &mut Layer, note: &Note, scheme: Scheme) -> Vec<Variable> {
        let mut dimensions = dimensions(kernel);
        if scheme == Scheme::Int8 || !self.grouped {
            let scale = scale_dimensions(&dimensions, note);
            if scheme != Scheme::Int8
                && let Some(first) = dimensions.get_mut(layer.contracts.first().copied().unwrap_or(0))
            {
                *first = packed(*first);
            }
            return vec![stored(kernel, "kernel", &dimensions), beside(kernel, "kernel_scale", &scale, kernel.dtype)];
        }
        let flattened = |contracted: bool| {
            let chosen = dimensions.iter().enumerate().filter(|(at, _)| layer.contracts.contains(at) == contracted);
            let (sizes, roles): (Vec<u64>, Vec<Role>) = chosen.map(|(_, dimension)| *dimension).unzip();
            (elements(&sizes), if let [role] = roles[..] { role } else { Role::Other })
        };
        let (rows, columns) = (flattened(true), flattened(false));
        layer.contracts = vec![0];
        let packed_kernel = stored(kernel, "kernel", &[rows, packed(columns)]);
        let Some(block) = self.block(scheme) else {
            return vec![packed_kernel, beside(kernel, "kernel_scale", &[columns], kernel.dtype)];
        };
        let scale = [groups(rows, block), columns];
        vec![
            packed_kernel,
            beside(kernel, "kernel_scale", &scale, kernel.dtype),
            beside(kernel, self.kernel_zero, &scale, DType::Int8),
            beside(kernel, "g_idx", &[rows], DType::Float32),
        ]
    }

    fn table(&self, table: &Variable, scheme: Scheme) -> Vec<Variable> {
        let [rows, width] = dimensions(table)[..] else { return vec![table.clone()] };
        let stored_table =
            stored(table, "embeddings", &[rows, if scheme == Scheme::Int8 { width } else { packed(width) }]);
        let Some(block) = self.block(scheme) else {
            return vec![stored_table, beside(table, "embeddings_scale", &[rows], table.dtype)];
        };
        let scale = [rows, groups(width, block)];
        vec![
            stored_table,
            beside(table, "embeddings_scale", &scale, table.dtype),
            beside(table, "embeddings_zero", &scale, DType::Int8),
            beside(table, "g_idx", &[width], DType::Float32),
        ]
    }

    /// An untied head is stored as its table is, transposed, and shares the table's `g_idx`.
    fn reverse_table(&self, table: &Variable, scheme: Scheme) -> impl Iterator<Item = Variable> {
        self.table(table, scheme).into_iter().take(3).map(|variable| {
            let transposed: Vec<_> = dimensions(&variable).into_iter().rev().collect();
            let reverse = beside(&variable, &format!("reverse_{}", name_of(&variable)), &transposed, variable.dtype);
            Variable { part: if variable.part == Part::Weight { Part::Other } else { variable.part }, ..reverse }
        })
    }
}

pub(super) fn dimensions(variable: &Variable) -> Vec<Dimension> {
    variable.shape.iter().enumerate().map(|(at, size)| (*size, variable.role(at))).collect()
}

/// Two values share a byte, so the dimension no longer counts what its role names.
fn packed((size, _): Dimension) -> Dimension {
    (size.div_ceil(2), Role::Other)
}

fn groups((size, _): Dimension, block: u64) -> Dimension {
    (size.div_ceil(block), Role::Other)
}

/// A Dense has one scale for each unit. An EinsumDense's is shaped to broadcast against its output.
fn scale_dimensions(kernel: &[Dimension], note: &Note) -> Vec<Dimension> {
    let Some(equation) = &note.equation else { return kernel.last().copied().into_iter().collect() };
    let (labels, output) = kernel_and_output(equation);
    let dimension = |label| labels.find(label).and_then(|at| kernel.get(at)).copied();
    output.chars().map(|label| dimension(label).unwrap_or((1, Role::Other))).collect()
}

fn stored(weight: &Variable, name: &str, dimensions: &[Dimension]) -> Variable {
    Variable { part: Part::Weight, ..beside(weight, name, dimensions, DType::Int8) }
}

fn beside(weight: &Variable, name: &str, dimensions: &[Dimension], dtype: DType) -> Variable {
    let (shape, roles) = dimensions.iter().copied().unzip();
    let folder = weight.path.strip_suffix(name_of(weight)).unwrap_or_default();
    Variable {
        path: [folder, name].concat(),
        shape,
        roles,
        dtype,
        trainable: false,
        part: Part::Quantization,
        layer: weight.layer,
    }
}
