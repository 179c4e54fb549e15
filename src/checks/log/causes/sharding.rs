//! JAX's complaints about a spec and a shape. None of them names the variable.

use super::{Cause, Scene, fixed, naming, of_one};
use crate::checks::log::transcript::Hit;
use crate::checks::log::values::{last_spec, number, respace, sizes};
use crate::finding::{Code, Finding};
use crate::maps::HashSet;
use crate::model::{Part, Variable};
use crate::placement::Fault;
use crate::words;

const PLACING: &[&str] =
    &["_to_xla_hlo_sharding", "_src/named_sharding.py", "_src/sharding_impls.py", "_src/sharding.py"];
const MESHING: &[&str] = &["devices()).reshape(", "devices).reshape(", "reshape(devices", "reshape(jax.devices("];
const FIT_MESH: &str = "choose sizes whose product is {0}, or check that the accelerator is attached";

const FEEDING: &[&str] = &["distribute_data", "make_array_from_process_local_data"];
const LORA: &[&str] = &["lora_kernel_b", "enable_lora"];

pub(super) const CAUSES: &[Cause] = &[
    of_one("is only valid for values of rank at least {}, but was applied to a value of rank {}", too_long),
    of_one("which implies that it has a rank of at least {}, but it is {}", too_long),
    of_one("IndexError: list index out of range", surplus_axis).near(PLACING),
    of_one("the global size of its dimension {} should be divisible by {}, but it is equal to {}", indivisible),
    of_one("implies that array axis {} is partitioned {} times, but the dimension size is {}", indivisible),
    of_one("to at most one positional dimension, but {} has duplicate entries for `{}`", duplicate_axis),
    fixed(
        "Resource axis: {} of {} is not found in mesh",
        Code::UNKNOWN_AXIS,
        "the spec `{1}` names the axis `{0}`, which the mesh does not have",
        "use one of the mesh's own axis names",
    ),
    fixed(
        "Number of devices {} must equal the product of mesh_shape ({})",
        Code::INVALID_CALL,
        "a mesh of shape ({1}) does not fit the number of devices that JAX sees, which is {0}",
        FIT_MESH,
    ),
    fixed(
        "Number of devices {} must be >= the product of mesh_shape ({})",
        Code::INVALID_CALL,
        "a mesh of shape ({1}) needs more devices than the {0} that JAX sees",
        FIT_MESH,
    ),
    fixed(
        "cannot reshape array of size {} into shape ({})",
        Code::INVALID_CALL,
        "a mesh of shape ({1}) does not fit the number of devices, which is {0}",
        FIT_MESH,
    )
    .only_near(MESHING),
    fixed(
        "but got devices.ndim == {} and len(axis_names) == {}.",
        Code::INVALID_CALL,
        "`Mesh` was given {1} axis names for a {0}-dimensional array of devices",
        "reshape the devices so that they have one dimension for each name",
    ),
    fixed(
        "Partition rule not found for param: {}",
        Code::UNMATCHED_VARIABLE,
        "no partition rule matches `{0}`",
        "add a rule for it, or end the list with `(\".*\", PartitionSpec())` to replicate what is left",
    ),
];

fn the_spec(hit: &Hit) -> String {
    last_spec(hit.before).map_or("a spec".to_owned(), |spec| format!("the spec {}", words::code(spec)))
}

fn too_long(hit: &Hit, scene: &Scene) -> Option<Finding> {
    let (entries, rank) = (number(hit.hole(0))?, number(hit.after)?);
    let is_output = hit.before.contains("with_sharding_constraint");
    let (what, help) = match rank {
        _ if is_output => ("a layer's result", "rules are also tried on `<layer>/output`; end the rule in `/kernel`"),
        0 => ("a scalar", "a rule such as `.*` also reaches the optimizer's step count and learning rate; narrow it"),
        1 => ("a variable", "a rule meant for a kernel also reaches a bias or a scale; end it in `/kernel`"),
        _ if scene.mentions(LORA) => (
            "LoRA's `lora_kernel_b`, which is always a matrix",
            "the rule for the kernel also reaches the adapter beside it; end it in `/kernel`",
        ),
        _ => {
            ("a variable", "most often the rule for a kernel also reaches LoRA's `lora_kernel_b`; end it in `/kernel`")
        }
    };
    let dimensions = words::count(rank, "dimension");
    let message =
        format!("{} has {entries} entries, but was applied to a value of {dimensions}: {what}", the_spec(hit));
    let suspects = if is_output { Vec::new() } else { too_short_variables(scene, entries, rank) };
    Some(naming(Finding::error(Code::RANK_MISMATCH, message).help(help), &suspects))
}

/// Those that the plan fails on; else those beside a kernel that a rule of this length was meant for.
fn too_short_variables<'a>(scene: &Scene<'a>, entries: u64, rank: u64) -> Vec<&'a str> {
    let has_rank = |variable: &Variable| variable.shape.len() as u64 == rank;
    let layers_of = |test: &dyn Fn(&Variable, usize) -> bool| -> HashSet<usize> {
        let all = scene.placement.into_iter().flat_map(|placement| placement.iter());
        all.filter(|(variable, placed)| test(variable, placed.layout.splits().len()))
            .map(|(variable, _)| variable.layer)
            .collect()
    };
    let ruled = layers_of(&|_, splits| splits as u64 == entries);
    let fitting = layers_of(&|variable, _| variable.shape.len() as u64 == entries);
    let in_lora = scene.mentions(LORA);
    let guesses = [
        scene.variables(|variable, placed| has_rank(variable) && placed.fault == Some(Fault::RankMismatch)),
        scene.variables(|variable, _| has_rank(variable) && ruled.contains(&variable.layer)),
        scene.variables(|variable, _| has_rank(variable) && fitting.contains(&variable.layer)),
        scene.variables(|variable, _| has_rank(variable) && (variable.part == Part::LoraB || !in_lora)),
    ];
    guesses.into_iter().find(|paths| !paths.is_empty()).unwrap_or_default()
}

fn surplus_axis(_: &Hit, scene: &Scene) -> Option<Finding> {
    let message = "a spec has more entries than its variable has dimensions, and a surplus entry names a mesh axis; \
        JAX reports that as a bare `IndexError`";
    let finding = Finding::error(Code::RANK_MISMATCH, message)
        .help("look for a rule that also reaches a bias, a scale or LoRA's `lora_kernel_b`, and end it in `/kernel`");
    Some(naming(finding, &scene.variables(|_, placed| placed.fault == Some(Fault::RankMismatch))))
}

fn indivisible(hit: &Hit, scene: &Scene) -> Option<Finding> {
    let (dimension, ways, size) = (number(hit.hole(0))?, number(hit.hole(1))?, number(hit.after)?);
    let rest = hit.after.trim_start_matches(|c: char| c.is_ascii_digit());
    let shape = rest.strip_prefix("(fullshape:(").and_then(|rest| sizes(rest.split_once(')')?.0));
    let fits = |variable: &Variable| match &shape {
        Some(shape) => variable.shape == *shape,
        None => variable.shape.get(dimension as usize) == Some(&size),
    };
    let failing = scene.variables(|variable, placed| fits(variable) && placed.fault == Some(Fault::Indivisible));
    let suspects = if failing.is_empty() { scene.variables(|variable, _| fits(variable)) } else { failing };

    let on_batch_axis =
        last_spec(hit.before).is_some_and(|spec| spec.starts_with("('batch'") || spec.starts_with("('data'"));
    let is_data =
        scene.mentions(FEEDING) || (on_batch_axis && (scene.placement.is_some() || scene.mentions(&[".fit("])));
    if dimension == 0 && suspects.is_empty() && is_data {
        let message = format!("a batch of {size} cannot be split {ways} ways along the mesh's batch axis");
        let help = format!("use a batch size that is a multiple of {ways}, and drop a short last batch");
        return Some(Finding::error(Code::BATCH_MISMATCH, message).help(help));
    }
    let variable = scene.model().and_then(|model| model.variables.iter().find(|variable| fits(variable)));
    let what =
        variable.map_or(format!("a size of {size}"), |variable| variable.role(dimension as usize).describe(size));
    let of_shape = shape.as_ref().map(|shape| format!(" of shape {}", words::tuple(shape))).unwrap_or_default();
    let message =
        format!("{what} cannot be split {ways} ways, as {} asks of dimension {dimension}{of_shape}", the_spec(hit));
    let mut finding = Finding::error(Code::INDIVISIBLE, message)
        .help(format!("put `None` at position {dimension} of that rule, or use an axis whose size divides {size}"));
    if dimension == 0 && on_batch_axis && suspects.is_empty() {
        finding =
            finding.help(format!("if this is the data and no variable, use a batch size that is a multiple of {ways}"));
    }
    Some(naming(finding, &suspects))
}

fn duplicate_axis(hit: &Hit, scene: &Scene) -> Option<Finding> {
    let (spec, axis) = (words::code(respace(hit.hole(0))), words::code(hit.hole(1)));
    let finding =
        Finding::error(Code::DUPLICATE_AXIS, format!("the spec {spec} uses the axis {axis} for two dimensions"))
            .help("an axis can split only one dimension of a variable; put `None` for the other");
    Some(naming(finding, &scene.variables(|_, placed| placed.fault == Some(Fault::DuplicateAxis))))
}
