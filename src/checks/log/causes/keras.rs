//! What `keras.distribution` refuses.

use super::{Cause, Scene, fixed, of_one};
use crate::checks::log::transcript::Hit;
use crate::checks::log::values::{head, quoted, sizes};
use crate::finding::{Code, Finding};
use crate::model::elements;
use crate::words;

const BUILD_INSIDE: &str =
    "call `set_distribution` before the model is built, or build it and call `enable_lora` inside `scope()`";
const NAME_BATCH_AXIS: &str = "give `ModelParallel` the name that the mesh has for its data axis";

const DISTRIBUTION: &[&str] = &["distribution_lib.py", "batch_dim_name"];
/// Keras hides its own frames, so a bad key shows only as `re` being called from Keras.
const PATTERNS: &[&str] = &["keras/src", "layout_map", "LayoutMap"];

pub(super) const CAUSES: &[Cause] = &[
    of_one("Path '{}' matches multiple layout specification keys: [{}]. Please", ambiguous),
    of_one("Invalid axis names for Layout. Valid axis names: {}, Got {}}", unknown_axis),
    fixed(
        "'DeviceMesh' object has no attribute 'axis_name'",
        Code::INVALID_CALL,
        "`get_layout_map` did not find its model or data axis in the mesh, and failed while saying so",
        "call the axes `batch` and `model`, or pass `data_parallel_dim_name` and `model_parallel_dim_name`",
    ),
    fixed(
        "tuple.index(x): x not in tuple",
        Code::INVALID_CALL,
        "`batch_dim_name` is not one of the mesh's axes",
        NAME_BATCH_AXIS,
    )
    .near(DISTRIBUTION),
    fixed(
        "ValueError: '{}' is not in list",
        Code::INVALID_CALL,
        "`batch_dim_name` is `{0}`, which is not one of the mesh's axes",
        NAME_BATCH_AXIS,
    )
    .only_near(DISTRIBUTION),
    fixed(
        "'float' object cannot be interpreted as an integer",
        Code::INVALID_CALL,
        "a size in the mesh's shape is a float, which is what `/` always gives",
        "divide with `//`",
    )
    .only_near(&["np.reshape(devices"]),
    fixed(
        "already exist in the LayoutMap with value",
        Code::INVALID_LAYOUT,
        "a key is set twice in the layout map, which Keras refuses",
        "to replace a rule, `del` its key first",
    ),
    fixed(
        "should be a TensorLayout type, got <class '{}'>",
        Code::INVALID_LAYOUT,
        "a layout is given as a `{0}`, but Keras takes only a tuple or a `TensorLayout`",
        "write it as a tuple, with a comma after a single axis: `(\"model\",)`",
    ),
    fixed(
        "nothing to repeat at position {}",
        Code::INVALID_LAYOUT,
        "a layout key is no valid regex: the `*`, `+` or `?` at position {0} follows nothing",
        "keys are regexes, not globs: write `.*kernel` for `*kernel`",
    )
    .near(PATTERNS),
    fixed(
        "re.error: {}",
        Code::INVALID_LAYOUT,
        "a layout key is no valid regex",
        "keys are compiled when the first variable is made; escape `(`, `[` and `.` where they are meant as text",
    )
    .only_near(PATTERNS),
    fixed(
        "Shape and axis_names cannot be empty",
        Code::INVALID_CALL,
        "`DeviceMesh` was given an empty shape or no axis names",
        "write `DeviceMesh((1, 8), [\"batch\", \"model\"])`",
    ),
    fixed(
        "Shape and axis_names should have same size. Received: shape={}, axis_names={}",
        Code::INVALID_CALL,
        "`DeviceMesh` was given the shape `{0}` with the axis names `{1}`, which are not as many",
        "give one name for each size",
    ),
    of_one("Shape does not match the number of devices. Received: shape={}; devices.shape=({})", device_count),
    fixed(
        "ModelParallel.__init__() takes 1 positional argument but {} were given",
        Code::INVALID_CALL,
        "`ModelParallel` was called with positional arguments, but from Keras 3.4 it takes only keywords",
        "write `ModelParallel(layout_map=layout_map, batch_dim_name=\"batch\")`",
    ),
    fixed(
        "ModelParallel.__init__() missing 1 required positional argument: 'device_mesh'",
        Code::INVALID_CALL,
        "`ModelParallel` was called without a mesh, which Keras before 3.4 needs",
        "upgrade Keras, or pass `device_mesh=` too",
    ),
    fixed(
        "LayoutMap.__init__() missing 1 required positional argument",
        Code::INVALID_CALL,
        "`LayoutMap` was made without a mesh",
        "write `LayoutMap(device_mesh)`",
    ),
    fixed(
        "category must be a Warning subclass, not 'int'",
        Code::INVALID_CALL,
        "`DataParallel` was given a mesh with more than one axis, and failed while warning of it",
        "give it a mesh of one axis, or use `ModelParallel`",
    )
    .near(&["distribution_lib", "DataParallel"]),
    fixed(
        "cannot import name 'get_keras_mask'",
        Code::VERSION_DEPENDENT,
        "this KerasHub does not import on this Keras: KerasHub 0.32 uses a name that Keras 3.16 moved",
        "install `keras==3.15.1`, or a newer KerasHub",
    ),
    of_one("First local variable found: '{}'", local_variable),
    fixed(
        "Detected a mix of local (SingleDeviceSharding) and distributed",
        Code::MIXED_PLACEMENT,
        "some variables were made outside the distribution and stayed on device 0, while others lie on the mesh",
        BUILD_INSIDE,
    ),
    of_one("Received incompatible devices for {}", incompatible_devices),
];

fn codes(names: &[&str], conjunction: &str) -> String {
    words::list(names.iter().take(8).map(words::code), conjunction)
}

fn ambiguous(hit: &Hit, _: &Scene) -> Option<Finding> {
    let (path, keys) = (hit.hole(0), quoted(hit.hole(1)));
    let message = format!(
        "{} matches {} layout keys, {}, and Keras allows one",
        words::code(path),
        keys.len(),
        codes(&keys, "and")
    );
    let help = "order does not decide between rules: narrow one, so that they no longer overlap";
    Some(Finding::error(Code::AMBIGUOUS_RULE, message.replace(r"\\", r"\")).about([path]).help(help))
}

fn unknown_axis(hit: &Hit, _: &Scene) -> Option<Finding> {
    let (valid, mut unknown) = (quoted(hit.hole(0)), quoted(hit.hole(1)));
    unknown.retain(|axis| !valid.contains(axis));
    let (message, help) = if unknown.is_empty() {
        (
            "a layout puts several axes on one dimension, which JAX allows and Keras does not".to_owned(),
            "give each dimension one axis or `None`",
        )
    } else {
        let message =
            format!("a layout names {}, but the mesh has only {}", codes(&unknown, "and"), codes(&valid, "and"));
        (message, "use the mesh's own axis names in the layout")
    };
    Some(Finding::error(Code::UNKNOWN_AXIS, message).help(help))
}

fn device_count(hit: &Hit, _: &Scene) -> Option<Finding> {
    let (shape, devices) = (hit.hole(0), elements(&sizes(hit.hole(1))?));
    let needs = match sizes(shape.trim_matches(['(', ')', '[', ']'])) {
        Some(shape) => {
            format!("a mesh of shape {} needs {}", words::tuple(&shape), words::count(elements(&shape), "device"))
        }
        None => format!("the mesh shape {} must be positive sizes, with no `-1`", words::code(shape)),
    };
    let finding = Finding::error(Code::INVALID_CALL, format!("{needs}, and JAX sees {devices}"));
    Some(finding.help(format!("choose sizes whose product is {devices}, or check that the accelerator is attached")))
}

fn local_variable(hit: &Hit, _: &Scene) -> Option<Finding> {
    let path = hit.hole(0);
    let message = format!(
        "{} was made outside the distribution and stayed on device 0, while other variables lie on the mesh",
        words::code(path)
    );
    Some(Finding::error(Code::MIXED_PLACEMENT, message).about([path]).help(BUILD_INSIDE))
}

fn incompatible_devices(hit: &Hit, _: &Scene) -> Option<Finding> {
    let lists = head(hit.after).split("deviceids[").skip(1).filter_map(|rest| sizes(rest.split_once(']')?.0));
    let counts: Vec<u64> = lists.take(2).map(|ids| ids.len() as u64).collect();
    let places = match counts[..] {
        [first, second] => format!("some arrays lie on {} and others on {second}", words::count(first, "device")),
        _ => "its arrays lie on different devices".to_owned(),
    };
    let message =
        format!("the step cannot run because {places}: variables made outside the distribution stay on device 0");
    Some(Finding::error(Code::MIXED_PLACEMENT, message).help(BUILD_INSIDE))
}
