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

table! {
    AMBIGUOUS_PATH = of_one("ValueError: «Path '{}' matches multiple layout specification keys: [{}]. Please» make sure each \
         tensor/variable path only matches at most one layout specification key in the LayoutMap.", ambiguous),
    INVALID_AXES = of_one("ValueError: Invalid axis names for Layout. Valid axis names: {{}}, Got {{}}", unknown_axis),
    NO_AXIS_NAME = fixed(
        "AttributeError: 'DeviceMesh' object has no attribute 'axis_name'",
        Code::INVALID_CALL,
        "`get_layout_map` did not find its model or data axis in the mesh, and crashed while reporting that",
        "call the axes `batch` and `model`, or pass `data_parallel_dim_name` and `model_parallel_dim_name`",
    ),
    NO_BATCH_AXIS = fixed(
        "ValueError: tuple.index(x): x not in tuple",
        Code::INVALID_CALL,
        "`batch_dim_name` is not one of the mesh's axes",
        NAME_BATCH_AXIS,
    )
    .near(DISTRIBUTION),
    _ = fixed(
        "«ValueError: '{}' is not in list»",
        Code::INVALID_CALL,
        "`batch_dim_name` is `{0}`, which is not one of the mesh's axes",
        NAME_BATCH_AXIS,
    )
    .only_near(DISTRIBUTION),
    FLOAT_SIZE = fixed(
        "TypeError: 'float' object cannot be interpreted as an integer",
        Code::INVALID_CALL,
        "a size in the mesh's shape is a float, which is what `/` always gives",
        "divide with `//`",
    )
    .only_near(&["np.reshape(devices"]),
    KEY_TWICE = fixed(
        "ValueError: {} «already exist in the LayoutMap with value» {}. Please make sure to not use duplicated keys.",
        Code::INVALID_LAYOUT,
        "a key is set twice in the layout map, which Keras refuses",
        "to replace a rule, `del` its key first",
    ),
    NOT_A_LAYOUT = fixed(
        "ValueError: {} «should be a TensorLayout type, got <class '{}'>»",
        Code::INVALID_LAYOUT,
        "a layout is given as a `{0}`, but Keras takes only a tuple or a `TensorLayout`",
        "write it as a tuple, with a comma after a single axis: `(\"model\",)`",
    ),
    _ = fixed(
        "nothing to repeat at position {}",
        Code::INVALID_LAYOUT,
        "a layout key is not a valid regex: the `*`, `+` or `?` at position {0} follows nothing",
        "keys are regexes, not globs: write `.*kernel` for `*kernel`",
    )
    .near(PATTERNS),
    BAD_PATTERN = fixed(
        "«re.error: {}»",
        Code::INVALID_LAYOUT,
        "a layout key is not a valid regex",
        "keys are compiled when the first variable is made; escape `(`, `[` and `.` where they are meant as text",
    )
    .only_near(PATTERNS),
    EMPTY_MESH = fixed(
        "ValueError: «Shape and axis_names cannot be empty». Received: shape={}, axis_names={}",
        Code::INVALID_CALL,
        "`DeviceMesh` was given an empty shape or no axis names",
        "write `DeviceMesh((1, 8), [\"batch\", \"model\"])`",
    ),
    UNNAMED_AXES = fixed(
        "ValueError: Shape and axis_names should have same size. Received: shape={}, axis_names={}",
        Code::INVALID_CALL,
        "`DeviceMesh` was given the shape `{0}` and the axis names `{1}`, which differ in length",
        "give one name for each size",
    ),
    MESH_SIZE = of_one("ValueError: «Shape does not match the number of devices. Received: shape={}; devices.shape=»{}", device_count),
    POSITIONAL_MESH = fixed(
        "TypeError: ModelParallel.__init__() takes 1 positional argument but {} were given",
        Code::INVALID_CALL,
        "`ModelParallel` was called with positional arguments, but from Keras 3.4 it takes only keyword arguments",
        "write `ModelParallel(layout_map=layout_map, batch_dim_name=\"batch\")`",
    ),
    _ = fixed(
        "ModelParallel.__init__() missing 1 required positional argument: 'device_mesh'",
        Code::INVALID_CALL,
        "`ModelParallel` was called without a mesh, which Keras before 3.4 needs",
        "upgrade Keras, or pass `device_mesh=` too",
    ),
    _ = fixed(
        "LayoutMap.__init__() missing 1 required positional argument",
        Code::INVALID_CALL,
        "`LayoutMap` was made without a mesh",
        "write `LayoutMap(device_mesh)`",
    ),
    SEVERAL_AXES = fixed(
        "TypeError: category must be a Warning subclass, not 'int'",
        Code::INVALID_CALL,
        "`DataParallel` was given a mesh with more than one axis, and crashed while warning about that",
        "give it a mesh of one axis, or use `ModelParallel`",
    )
    .near(&["distribution_lib", "DataParallel"]),
    NO_KERAS_MASK = fixed(
        "ImportError: «cannot import name 'get_keras_mask'» from 'keras.src.backend'",
        Code::VERSION_DEPENDENT,
        "this KerasHub version cannot be imported with this Keras version: KerasHub 0.32 uses a name that Keras 3.16 \
         moved",
        "install `keras==3.15.1`, or a newer KerasHub",
    ),
    _ = of_one("First local variable found: '{}'", local_variable),
    _ = fixed(
        "Detected a mix of local (SingleDeviceSharding) and distributed",
        Code::MIXED_PLACEMENT,
        "some variables were made outside the distribution and stayed on device 0, while the others are on the mesh",
        BUILD_INSIDE,
    ),
    INCOMPATIBLE_DEVICES = of_one("ValueError: «Received incompatible devices for» jitted computation.", incompatible_devices),
    LORA_TWICE = fixed(
        "ValueError: «lora is already enabled. This can only be done once per layer».",
        Code::INVALID_CALL,
        "`enable_lora` was called twice on one model, as happens when a cell is run again",
        "call it once, or load the model again first",
    ),
    NO_ENABLE_LORA = fixed(
        "AttributeError: '{}«' object has no attribute 'enable_lora'»",
        Code::INVALID_CALL,
        "`enable_lora` was called on something that has no such method",
        "call it on the model's `backbone`, or on a `Dense`, `EinsumDense` or `Embedding` layer",
    ),
    WRONG_TASK_CLASS = fixed(
        "ValueError: «Unable to find a subclass of {} that is compatible with {} found in preset» '{}'.",
        Code::INVALID_CALL,
        "`{0}` cannot load this preset, which is a `{1}`",
        "use the class of the preset's family, or a general one such as `keras_hub.models.CausalLM`",
    ),
    WRONG_BACKBONE_CLASS = fixed(
        "ValueError: «Saved preset has type `{}` which is not a subclass of calling class» `{}`.",
        Code::INVALID_CALL,
        "this preset is a `{0}`, which the class of another family cannot load",
        "use that class, or `keras_hub.models.Backbone`",
    ),
    NO_STOCK_LAYOUT = fixed(
        "AttributeError: «type object '{}' has no attribute 'get_layout_map'»",
        Code::INVALID_CALL,
        "`{0}` has no layout map of its own",
        "call `get_layout_map` on the backbone's class, or write a `LayoutMap`",
    ),
    MISSING_ARGUMENT = fixed(
        "TypeError: {} «missing 1 required positional argument: '{}'»",
        Code::INVALID_CALL,
        "a call that sets up the distribution is missing the argument `{0}`",
        "pass `{0}`",
    )
    .only_near(&["DeviceMesh.__init__()", "TensorLayout.__init__()", "get_layout_map()", "enable_lora()"]),
    NO_LENGTH = fixed(
        "TypeError: object of type '{}' has no len()",
        Code::INVALID_CALL,
        "`DeviceMesh` was given one `{0}` where it takes a sequence",
        "write a tuple, with a comma after a single size: `(8,)`",
    )
    .only_near(DISTRIBUTION),
    NO_LAYOUT_MAP = fixed(
        "ValueError: «You must specify a layout_map argument».",
        Code::INVALID_CALL,
        "`ModelParallel` was given no layout map",
        "write `ModelParallel(layout_map=layout_map)`",
    ),
    NOT_A_LAYOUT_MAP = fixed(
        "ValueError: «Argument `layout_map` must be a `LayoutMap` instance». Received: layout_map={}",
        Code::INVALID_CALL,
        "`ModelParallel` was given something other than a `LayoutMap`",
        "make a `LayoutMap(device_mesh)`, and set the rules in it",
    ),
    ABSENT_RULE = fixed(
        "«KeyError: {}»",
        Code::INVALID_CALL,
        "the script removes a key that is not in the layout map",
        "write the key exactly as it was set; `print(list(layout_map))` shows them",
    )
    .only_near(&["_layout_map.pop("]),
    KEY_NO_STRING = fixed(
        "TypeError: first argument must be string or compiled pattern",
        Code::INVALID_LAYOUT,
        "a layout key is not a string",
        "write the key as a regex for the variables' paths",
    )
    .only_near(PATTERNS),
    UNEVEN_HOSTS = fixed(
        "ValueError: If `num_processes` is greater than `num_model_replicas`, `num_processes` «must be divisible by \
         `num_model_replicas`».",
        Code::INVALID_CALL,
        "the hosts cannot be divided evenly among the replicas along the batch axis",
        "give the batch axis a size that divides the number of hosts",
    ),
    UNSHARED_DATA = fixed(
        "ValueError: «When using a multi-worker distribution with auto-sharding enabled», the data must be provided \
         as a `tf.data.Dataset`",
        Code::INVALID_CALL,
        "Keras must divide the data among the hosts, and cannot do that with plain arrays",
        "pass a `tf.data.Dataset`, or give each host its own share with `auto_shard_dataset=False`",
    ),
    _ = of_one("ZeroDivisionError: «integer {}modulo by zero»", empty_share),
    _ = of_one("Variable {} is already initialized", masked_fault),
}

/// Older releases of Keras divide by each replica's share of a batch.
fn empty_share(_: &Hit, scene: &Scene) -> Option<Finding> {
    (scene.faults.contains(&Code::BATCH_MISMATCH) || scene.mentions(&["distribute_data_input"])).then(|| {
        Finding::error(Code::BATCH_MISMATCH, "a batch has fewer samples than the mesh's batch axis has devices")
            .help("drop a short last batch, or give the data a multiple of the batch size")
    })
}

/// Keras turns an error in a layer's `build` into a warning, builds the layer again, and fails on that.
fn masked_fault(_: &Hit, scene: &Scene) -> Option<Finding> {
    let at_build = [Code::AMBIGUOUS_RULE, Code::RANK_MISMATCH, Code::INDIVISIBLE, Code::DUPLICATE_AXIS];
    let code = scene.faults.iter().find(|code| at_build.contains(code))?;
    Some(Finding::error(*code, "Keras hid the layout's error while it built a layer, and failed to build it again"))
}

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
    let help = "narrow one key so that they no longer overlap; the order of the rules makes no difference in Keras";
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
    let (shape, devices) = (hit.hole(0), elements(&sizes(hit.after.strip_prefix('(')?.split_once(')')?.0)?));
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
        "{} was made outside the distribution and stayed on device 0, while other variables are on the mesh",
        words::code(path)
    );
    Some(Finding::error(Code::MIXED_PLACEMENT, message).about([path]).help(BUILD_INSIDE))
}

fn incompatible_devices(hit: &Hit, _: &Scene) -> Option<Finding> {
    let lists = head(hit.after).split("deviceids[").skip(1).filter_map(|rest| sizes(rest.split_once(']')?.0));
    let counts: Vec<u64> = lists.take(2).map(|ids| ids.len() as u64).collect();
    let places = match counts[..] {
        [first, second] => format!("some arrays are on {} and others on {second}", words::count(first, "device")),
        _ => "its arrays are on different devices".to_owned(),
    };
    let message =
        format!("the step cannot run because {places}: variables made outside the distribution stay on device 0");
    Some(Finding::error(Code::MIXED_PLACEMENT, message).help(BUILD_INSIDE))
}
