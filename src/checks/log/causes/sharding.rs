//! JAX's complaints about a spec and a shape. None of them names the variable.

use super::{Cause, Scene, fixed, naming, of_one};
use crate::checks::log::transcript::Hit;
use crate::checks::log::values::{last_spec, number, quoted, respace, sizes, tail};
use crate::finding::{Code, Finding};
use crate::maps::HashSet;
use crate::model::{Part, Variable};
use crate::placement::{Dialect, Fault};
use crate::words;

const PLACING: &[&str] =
    &["_to_xla_hlo_sharding", "_src/named_sharding.py", "_src/sharding_impls.py", "_src/sharding.py"];
const MESHING: &[&str] = &["devices()).reshape(", "devices).reshape(", "reshape(devices", "reshape(jax.devices("];
const FIT_MESH: &str = "choose sizes whose product is {0}, or check that the accelerator is attached";

const FEEDING: &[&str] = &[
    "distribute_data",
    "make_array_from_process_local_data",
    "device_put(batch",
    "device_put(inputs",
    "data_sharding",
];
/// What JAX's message calls the array, if it is a part of a batch.
const BATCH_KEYS: [&str; 5] = ["input_ids", "attention_mask", "token_ids", "labels", "pathbatch"];
const BUILDING: &[&str] = &["add_weight", "distribute_variable", "from_preset", "flax/core/spmd.py"];
const LORA: &[&str] = &["lora_kernel_b", "enable_lora"];

table! {
    SPEC_TOO_LONG = of_one("ValueError: One of {} is incompatible with its sharding annotation {}: Sharding {} \
         «is only valid for values of rank at least {}, but was applied to a value of rank {}».", too_long),
    _ = of_one("which implies that it has a rank of at least {}, but it is {}", too_long),
    SURPLUS_AXIS = of_one("«IndexError: list index out of range»", surplus_axis).near(PLACING),
    OLD_INDIVISIBLE = of_one("ValueError: One of device_put args was given the sharding of {}, which implies that \
         «the global size of its dimension {} should be divisible by {}, but it is equal to {}» (full shape: {})", indivisible),
    INDIVISIBLE = of_one("IndivisibleError: Sharding {} «implies that array axis {} is partitioned {} times, but the dimension size is {}»", indivisible),
    AXIS_TWICE = of_one("{}: A single NamedSharding spec specification can map every mesh axis \
         «to at most one positional dimension, but {} has duplicate entries for `{}`»", duplicate_axis),
    NO_SUCH_AXIS = fixed(
        "ValueError: «Resource axis: {} of {} is not found in mesh»: ({}).",
        Code::UNKNOWN_AXIS,
        "the spec `{1}` names the axis `{0}`, which the mesh does not have",
        "use one of the mesh's own axis names",
    ),
    _ = fixed(
        "Number of devices {} must equal the product of mesh_shape ({})",
        Code::INVALID_CALL,
        "a mesh of shape ({1}) does not fit the number of devices that JAX sees, which is {0}",
        FIT_MESH,
    ),
    _ = fixed(
        "Number of devices {} must be >= the product of mesh_shape ({})",
        Code::INVALID_CALL,
        "a mesh of shape ({1}) needs more devices than the {0} that JAX sees",
        FIT_MESH,
    ),
    _ = fixed(
        "cannot reshape array of size {} into shape ({})",
        Code::INVALID_CALL,
        "a mesh of shape ({1}) does not fit the number of devices, which is {0}",
        FIT_MESH,
    )
    .only_near(MESHING),
    _ = fixed(
        "but got devices.ndim == {} and len(axis_names) == {}.",
        Code::INVALID_CALL,
        "`Mesh` was given {1} axis names for a {0}-dimensional array of devices",
        "reshape the devices so that they have one dimension for each name",
    ),
    _ = fixed(
        "Partition rule not found for param: {}",
        Code::UNMATCHED_VARIABLE,
        "no partition rule matches `{0}`",
        "add a rule for it, or end the list with `(\".*\", PartitionSpec())` to replicate what is left",
    ),
    _ = of_one(
        "ValueError: «maps array axis {} (of size {}) to mesh ax{} (of {}size {})», but {} does not evenly divide {}",
        mapped_indivisible,
    ),
    _ = of_one(
        "ValueError: Sharding spec {} «implies that array axis {} is partitioned {} times, but does not evenly divide \
         the dimension size» {}.",
        indivisible,
    ),
    _ = of_one(
        "ValueError: shard_map {} «axis sizes that are not evenly divisible by the corresponding mesh axis sizes»",
        |hit, _| {
            let finding = Finding::error(Code::INDIVISIBLE, "`shard_map` cannot split an argument as `in_specs` asks");
            (!hit.after.contains("mapsarrayaxis")).then(|| finding.help("the lines below this one name the dimension"))
        },
    ),
    _ = fixed(
        "ValueError: shard_map {} «_specs entry which is too long»",
        Code::RANK_MISMATCH,
        "a spec of `shard_map` has more entries than its array has dimensions",
        "give it at most one entry for each dimension",
    ),
    _ = fixed(
        "ValueError: Unsupported: Dimensions {} occur more than once in array names",
        Code::DUPLICATE_AXIS,
        "a logical name appears twice in one annotation: `{0}`",
        "give each dimension a name of its own, or `None`",
    ),
    _ = fixed(
        "PartitioningUnspecifiedError: Trying to transform a Partitioned variable",
        Code::INVALID_CALL,
        "annotated variables are stacked, and the new axis has no name",
        "pass `metadata_params={nn.PARTITION_NAME: None}`, or an axis name in place of `None`",
    ),
    _ = fixed(
        "ValueError: {} «cannot be tiled»",
        Code::INVALID_CALL,
        "Qwix's tiles do not divide the dimension that they quantize",
        "choose a `tile_size` that divides it",
    )
    .near(&["qwix/"]),
    _ = fixed(
        "ValueError: «An auto mesh context or metadata is required if creating a variable» with annotation {}",
        Code::INVALID_CALL,
        "a module with sharding annotations is built while no mesh is set, and Flax shards each variable as it is made",
        "build it inside `with jax.set_mesh(mesh):`",
    ),
}

fn the_spec(hit: &Hit) -> String {
    last_spec(hit.before).map_or("a spec".to_owned(), |spec| format!("the spec {}", words::code(spec)))
}

fn too_long(hit: &Hit, scene: &Scene) -> Option<Finding> {
    let (entries, rank) = (number(hit.hole(0))?, number(hit.after)?);
    let is_constraint = hit.before.contains("with_sharding_constraint");
    let in_layer = hit.before.contains("Exceptionencounteredwhencalling") || scene.mentions(&["keras/src"]);
    let is_output = is_constraint && (in_layer || scene.dialect() == Some(Dialect::LayoutMap));
    let (what, help) = match rank {
        _ if is_output => {
            ("a layer's result", "keys are also matched against `<layer>/output`; end the rule in `/kernel`")
        }
        _ if is_constraint => (
            "most often a LoRA factor or its optimizer state, which has inherited the spec of the kernel beside it",
            "give that value a spec with one entry for each of its own dimensions",
        ),
        0 => ("a scalar", "a rule such as `.*` also matches the optimizer's step count and learning rate; narrow it"),
        1 => ("a variable", "a rule meant for a kernel also matches a bias or a scale; end it in `/kernel`"),
        _ if scene.mentions(LORA) => (
            "LoRA's `lora_kernel_b`, which is always a matrix",
            "the rule for the kernel also matches the adapter beside it; end it in `/kernel`",
        ),
        _ => {
            ("a variable", "most often the rule for a kernel also matches LoRA's `lora_kernel_b`; end it in `/kernel`")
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
    let message = "a spec has more entries than its variable has dimensions, and one of the extra entries names a mesh \
        axis; JAX reports that as a bare `IndexError`";
    let finding = Finding::error(Code::RANK_MISMATCH, message)
        .help("look for a rule that also matches a bias, a scale or LoRA's `lora_kernel_b`, and end it in `/kernel`");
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
    let is_predicted = !failing.is_empty();
    let suspects = if failing.is_empty() { scene.variables(|variable, _| fits(variable)) } else { failing };

    let spec = last_spec(hit.before).unwrap_or_default();
    let is_fed = scene.mentions(FEEDING) || BATCH_KEYS.iter().any(|key| tail(hit.before).contains(key));
    let may_be_data = is_fed || splits_batch(&spec);
    if dimension == 0 && may_be_data && (suspects.is_empty() || (is_fed && !is_predicted)) && !scene.mentions(BUILDING)
    {
        return Some(uneven_batch(size, ways, is_fed));
    }
    let variable = scene.model().and_then(|model| model.variables.iter().find(|variable| fits(variable)));
    let what =
        variable.map_or(format!("a size of {size}"), |variable| variable.role(dimension as usize).describe(size));
    let of_shape = shape.as_ref().map(|shape| format!(" of shape {}", words::tuple(shape))).unwrap_or_default();
    let message =
        format!("{what} cannot be split {ways} ways, as {} asks of dimension {dimension}{of_shape}", the_spec(hit));
    let mut finding = Finding::error(Code::INDIVISIBLE, message)
        .help(format!("put `None` at position {dimension} of that rule, or use an axis whose size divides {size}"));
    if dimension == 0 && suspects.is_empty() {
        finding = finding.help(format!(
            "if this array is your data and not a variable, use a batch size that is a multiple of {ways}"
        ));
    }
    Some(naming(finding, &suspects))
}

/// Whether the first entry of a spec such as `(('dp', 'fsdp'), None)` has an axis that is named after the data.
fn splits_batch(spec: &str) -> bool {
    let entries = spec.strip_prefix('(').unwrap_or(spec);
    let first = entries.split(if entries.starts_with('(') { ')' } else { ',' }).next().unwrap_or_default();
    quoted(first).iter().any(|axis| ["batch", "data", "dp"].contains(axis))
}

fn uneven_batch(size: u64, ways: u64, is_sure: bool) -> Finding {
    let message = format!("a batch of {size} cannot be split {ways} ways along the mesh's batch axis");
    let finding = Finding::error(Code::BATCH_MISMATCH, message)
        .help(format!("use a batch size that is a multiple of {ways}, and drop a short last batch"));
    if is_sure {
        finding
    } else {
        finding.help("if the array is not a batch, give the model together with the log to name it")
    }
}

/// `shard_map` is given activations, so no rule for a variable is at fault.
fn mapped_indivisible(hit: &Hit, _: &Scene) -> Option<Finding> {
    let (dimension, size, ways) = (number(hit.hole(0))?, number(hit.hole(1))?, number(hit.hole(4))?);
    let axes = words::list(quoted(hit.hole(2)).iter().map(words::code), "and");
    let is_batch = dimension == 0 && splits_batch(&format!("({}", hit.hole(2).trim_start_matches(['e', 'i', 's'])));
    let (code, what, help) = match is_batch {
        true => (Code::BATCH_MISMATCH, "a batch", format!("use a batch size that is a multiple of {ways}")),
        false => (Code::INDIVISIBLE, "a size", format!("choose axes whose sizes multiply to a divisor of {size}")),
    };
    let message = format!("`shard_map` cannot split {what} of {size} (dimension {dimension}) {ways} ways over {axes}");
    Some(Finding::error(code, message).help(help))
}

fn duplicate_axis(hit: &Hit, scene: &Scene) -> Option<Finding> {
    let (spec, axis) = (words::code(respace(hit.hole(0))), words::code(hit.hole(1)));
    let finding =
        Finding::error(Code::DUPLICATE_AXIS, format!("the spec {spec} uses the axis {axis} for two dimensions"))
            .help("an axis can split only one dimension of a variable; put `None` for the other");
    Some(naming(finding, &scene.variables(|_, placed| placed.fault == Some(Fault::DuplicateAxis))))
}
