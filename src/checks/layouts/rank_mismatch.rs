//! # rank-mismatch
//!
//! A spec has more entries than its tensor has dimensions.
//!
//! JAX refuses this even when the extra entries are `None`, and its error does not name the variable. The usual cause
//! is a key that matches more than you intended. An attention kernel has 3 dimensions, but `enable_lora` puts a
//! `lora_kernel_b` with 2 beside it, and before Keras 3.14 a key need only match a part of the path:
//!
//! ```python
//! layout_map["decoder_block.*attention.*(query|key|value).*kernel"] = ("model", None, None)
//! ```
//!
//! End the key in `/kernel`, since no adapter's path ends that way:
//!
//! ```python
//! layout_map["decoder_block.*attention.*(query|key|value)/kernel"] = ("model", None, None)
//! ```
//!
//! In Flax the same happens when an adapter is given its kernel's annotation, or when one sharding is put
//! on a whole tree. Qwix also refuses an annotation that is shorter than the kernel it adapts.
//!
//! Otherwise a spec that is too short is fine: the remaining dimensions stay whole. Biases, `kernel_scale` after
//! `quantize`, and kernels that int4 has flattened are caught the same way. In a `tp_plan`, this finding means that a
//! style splits a dimension which the tensor does not have.

use super::faults::Group;
use crate::checks::errors;
use crate::finding::{Code, Finding};
use crate::model::Part;
use crate::placement::spec;
use crate::run::layouts::Way;
use crate::words;

pub(super) fn finding(group: &Group) -> Finding {
    let (entries, rank) = (group.layout.splits().len(), group.shape.len());
    let kind = match group.part {
        Some(Part::LoraA | Part::LoraB) => "LoRA factor",
        Some(Part::Bias) => "bias",
        Some(Part::Quantization) => "quantization constant",
        _ => "tensor",
    };
    let shape =
        words::tuple(group.shape.iter().map(|size| if *size == 0 { "None".to_owned() } else { size.to_string() }));
    let message = format!(
        "this spec has {entries} {}, but {} a {rank}-dimensional {kind} of shape {shape}: {}",
        if entries == 1 { "entry" } else { "entries" },
        if group.put.is_some() { "it is applied to" } else { "its key matches" },
        group.subject
    );
    let finding = Finding::error(Code::RANK_MISMATCH, message).raises(raises(group));
    match group.part {
        _ if group.put.is_some() => {
            finding.help(format!("give them a spec of at most {}", words::count(rank as u64, "dimension")))
        }
        Some(Part::LoraA | Part::LoraB) => finding.help(
            "`enable_lora` adds these variables beside each kernel; narrow the key so that it no longer matches \
                 them",
        ),
        Some(_) => finding.help(format!(
            "narrow the key so that it no longer matches them, or give them a spec of at most {}",
            words::count(rank as u64, "dimension")
        )),
        None => finding,
    }
}

fn raises(group: &Group) -> String {
    let (entries, rank, sharding) = (group.layout.splits().len(), group.shape.len(), group.sharding());
    let is_large = spec::is_large(group.shape, group.mesh());
    let (way, names_surplus_axis) =
        (group.put.map(|put| put.way), group.layout.splits()[rank..].iter().any(|it| !it.axes.is_empty()));
    let what = match group.path {
        _ if way == Some(Way::ShardMap) => {
            return "ValueError: shard_map applied to the function was given an in_specs entry which is too long"
                .to_owned();
        }
        _ if way == Some(Way::Jit) => "pjit outputs",
        _ if names_surplus_axis && way != Some(Way::Constraint) && group.put.is_some_and(|put| put.is_explicit) => {
            return format!("AssertionError: ({rank}, {})", group.spec_text());
        }
        _ if way == Some(Way::DevicePut) => "device_put args",
        _ if way.is_some() => "with_sharding_constraint arguments",
        path if path.ends_with("/output") => "with_sharding_constraint arguments",
        _ if is_large => "pjit outputs with pytree key path result",
        _ if group.layout.splits()[rank..].iter().any(|split| split.pieces > 1) => {
            return errors::SURPLUS_AXIS.into();
        }
        _ => "device_put args",
    };
    errors::SPEC_TOO_LONG.with(&[&what, &sharding, &sharding, &entries, &rank])
        + if rank == 0 { " For scalars the PartitionSpec should be P()" } else { "" }
}
