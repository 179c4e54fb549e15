//! # invalid-call
//!
//! The library refuses a call, before any variable is placed.
//!
//! The commonest is the form of `ModelParallel` that many guides still show. Since Keras 3.4 it
//! takes only keywords, and finds the mesh in the layout map:
//!
//! ```python
//! keras.distribution.ModelParallel(mesh, layout_map, batch_dim_name="batch")
//! ```
//!
//! ```python
//! keras.distribution.ModelParallel(layout_map=layout_map, batch_dim_name="batch")
//! ```
//!
//! Others are a mesh whose shape does not multiply to the number of devices (`-1` is no wildcard,
//! and `n / 2` is a float), `get_layout_map` on a family that has none, and a `batch_dim_name` that
//! is not an axis. A call inside a `try` that catches its error is not reported. In PyTorch, the
//! code covers what Transformers, PEFT and DeepSpeed refuse.

use super::invalid_layout;
use crate::basis::Found;
use crate::finding::{Code, Edit, Finding, Fix, Safety, Severity};
use crate::input::Span;
use crate::placement::Mesh;
use crate::python::{Call, Value};
use crate::setup::Setup;
use crate::words;

fn finding(message: impl Into<String>, span: Span) -> Finding {
    Finding::error(Code::INVALID_CALL, message).at(span)
}

fn signature(call: &Call) -> String {
    if call.name().starts_with(char::is_uppercase) {
        format!("{}.__init__()", call.name())
    } else {
        format!("{}()", call.name())
    }
}

fn axis_names(mesh: &Mesh) -> String {
    words::list(mesh.axes().iter().map(|axis| words::code(&axis.name)), "and")
}

pub(crate) fn missing_argument(call: &Call, name: &str) -> Finding {
    finding(format!("`{}` needs its `{name}`", call.name()), call.span)
        .raises(format!("TypeError: {} missing 1 required positional argument: '{name}'", signature(call)))
}

pub(crate) fn unexpected_keyword(call: &Call, name: &str, span: Span, parameters: &[&str]) -> Finding {
    finding(format!("`{}` has no parameter {}", call.name(), words::code(name)), span)
        .raises(format!("TypeError: {} got an unexpected keyword argument '{name}'", signature(call)))
        .help(format!("it takes {}", words::list(parameters.iter().map(words::code), "and")))
}

pub(crate) fn not_a_sequence(value: &Value, setup: &Setup) -> Finding {
    finding(
        format!("a mesh's shape and axis names must be tuples or lists, not {}", words::code(value.repr())),
        value.span,
    )
    .raises(format!("TypeError: object of type '{}' has no len()", value.type_name()))
    .propose(invalid_layout::as_tuple(value, value, setup).filter(|_| !value.is_none()))
}

pub(crate) fn mesh_lengths(
    shape: &Value,
    names: &Value,
    (sizes, axes): (usize, usize),
    span: Span,
    setup: &Setup,
) -> Finding {
    let rule = if sizes == 0 || axes == 0 { "cannot be empty" } else { "should have same size" };
    let shown = names.as_str().map_or_else(|| names.repr(), str::to_owned);
    let refused = finding(
        format!("this mesh has {} but {}", words::count(sizes as u64, "size"), words::count(axes as u64, "axis name")),
        span,
    )
    .raises(format!("ValueError: Shape and axis_names {rule}. Received: shape={}, axis_names={shown}", shape.repr()));
    match names.as_str() {
        Some(_) => refused
            .help("a lone string counts letter by letter; a tuple of one needs its comma")
            .propose(invalid_layout::as_tuple(names, names, setup)),
        None => refused,
    }
}

/// The shape does not multiply to the number of devices, which have the shape `found`.
pub(crate) fn mesh_size(shape: &Value, found: &[u64], span: Span) -> Finding {
    let (devices, sizes) = (crate::model::elements(found), shape.items().unwrap_or_default());
    let refused =
        finding(format!("a mesh of shape {} does not fit {}", shape.repr(), words::count(devices, "device")), span)
            .raises(format!(
                "ValueError: Shape does not match the number of devices. Received: shape={}; devices.shape={}",
                shape.repr(),
                words::tuple(found)
            ));
    let wildcard = sizes.iter().position(|size| size.as_int() == Some(-1));
    let refused = refused.help(if wildcard.is_some() {
        "`-1` is no wildcard here".to_owned()
    } else {
        format!("the sizes must multiply to {devices}")
    });
    // The wildcard, or else the largest axis, takes what the others leave.
    let free = wildcard.or_else(|| (0..sizes.len()).max_by_key(|index| sizes[*index].as_int()));
    let resize = free.and_then(|free| {
        let others = sizes
            .iter()
            .enumerate()
            .filter(|(index, _)| *index != free)
            .try_fold(1u64, |product, (_, size)| product.checked_mul(size.as_u64()?))?;
        let size = devices
            .checked_div(others)
            .filter(|size| size * others == devices && shape.span.contains(sizes[free].span))?;
        Some(Fix::replace(
            format!("give that axis {size} devices"),
            if wildcard.is_some() { Safety::Safe } else { Safety::Unsafe },
            sizes[free].span,
            size.to_string(),
        ))
    });
    refused.propose(resize)
}

pub(crate) fn float_size(size: &Value, setup: &Setup) -> Finding {
    let text = setup.text(size.span);
    let floored = (text.matches('/').count() == 1)
        .then(|| Fix::replace("divide with `//`", Safety::Safe, size.span, text.replace('/', "//")));
    finding(format!("a mesh size must be an integer, and this is the float {}", size.repr()), size.span)
        .raises("TypeError: 'float' object cannot be interpreted as an integer")
        .help("`/` always gives a float; `//` does not")
        .propose(floored)
}

pub(crate) fn bad_mesh(problem: &str, span: Span) -> Finding {
    finding(format!("{problem}, which JAX refuses"), span)
}

pub(crate) fn reshape(devices: u64, shape: &[i64], span: Span) -> Finding {
    finding(format!("{} cannot be arranged as {}", words::count(devices, "device"), words::tuple(shape)), span)
}

pub(crate) fn no_stock_layout(class: &str, span: Span) -> Finding {
    finding(format!("the backbone of {} has no `get_layout_map`", words::code(class)), span)
        .raises(format!("AttributeError: type object '{class}' has no attribute 'get_layout_map'"))
        .help("`shardlens suggest` writes a layout map for this model")
}

/// The stock layout needs the axes `[model, data]`, and the mesh lacks one.
pub(crate) fn stock_axes(call: &Call, mesh: &Mesh, names: [&str; 2]) -> Finding {
    let missing = names.iter().filter(|name| mesh.size(name).is_none()).map(words::code);
    let refused = finding(
        format!(
            "the stock layout needs the axis {}, but the mesh has only {}",
            words::list(missing, "and"),
            axis_names(mesh)
        ),
        call.span,
    )
    .raises("AttributeError: 'DeviceMesh' object has no attribute 'axis_name'")
    .help("name your axes with `model_parallel_dim_name` and `data_parallel_dim_name`; both must be in the mesh");
    let ([data, model], 1, true) = (mesh.axes(), call.arguments.len() + call.keywords.len(), call.span.end > 0) else {
        return refused;
    };
    let quoted = |name: &str| words::python_string(name, '"');
    let text =
        format!(", model_parallel_dim_name={}, data_parallel_dim_name={}", quoted(&model.name), quoted(&data.name));
    refused.propose(Fix::replace(
        "pass the mesh's own axis names",
        Safety::Unsafe,
        Span { start: call.span.end - 1, end: call.span.end - 1, ..call.span },
        text,
    ))
}

pub(crate) fn absent_key<'a>(key: &str, span: Span, keys: impl Iterator<Item = &'a str>, setup: &Setup) -> Finding {
    let refused = finding(format!("the key {} is not in the map, so it cannot be removed", words::code(key)), span)
        .raises(format!("KeyError: {}", words::python_string(key, '\'')));
    let Some(nearest) = words::nearest(key, keys.take(500), 1).pop() else { return refused };
    let quote = if setup.text(span).ends_with('\'') { '\'' } else { '"' };
    refused.help(format!("only an equal key counts; the nearest is {}", words::code(nearest))).propose(Fix::replace(
        "remove the nearest key",
        Safety::Unsafe,
        span,
        words::python_string(nearest, quote),
    ))
}

pub(crate) fn positional_model_parallel(call: &Call, setup: &Setup) -> Finding {
    finding("`ModelParallel` takes only keywords since Keras 3.4, and finds the mesh in the layout map", call.span)
        .raises(format!(
            "TypeError: ModelParallel.__init__() takes 1 positional argument but {} were given",
            call.arguments.len() + 1
        ))
        .help("leave the mesh out, and pass the rest as `layout_map=` and `batch_dim_name=`")
        .propose(with_keywords(call, false, Safety::Safe, setup))
}

/// Names the positional arguments of `ModelParallel`. Every version takes `device_mesh=`; new ones ignore it.
pub(crate) fn with_keywords(call: &Call, keep_mesh: bool, safety: Safety, setup: &Setup) -> Option<Fix> {
    let places = &call.places;
    let starts_with_mesh = places.len() > 1 || call.keyword("layout_map").is_some();
    let names = &["device_mesh", "layout_map", "batch_dim_name"][usize::from(!starts_with_mesh)..];
    let mut edits: Vec<_> =
        places.iter().zip(names).map(|(place, name)| Edit { span: place.start(), text: format!("{name}=") }).collect();
    if starts_with_mesh && !keep_mesh {
        let mesh = *places.first()?;
        let rest = setup.text(Span { start: mesh.end, ..call.span });
        let gap = rest.len() - rest.trim_start().strip_prefix(',')?.trim_start().len();
        *edits.first_mut()? = Edit { span: Span { end: mesh.end + gap as u32, ..mesh }, text: String::new() };
    }
    (places.len() <= names.len()).then(|| Fix::new("pass the arguments by keyword", safety, edits))
}

pub(crate) fn not_a_layout_map(given: Option<&Value>, span: Span) -> Finding {
    match given.filter(|given| !given.is_none()) {
        None => finding("`ModelParallel` needs a `layout_map`", span)
            .raises("ValueError: You must specify a layout_map argument."),
        Some(given) => finding(format!("`layout_map` must be a `LayoutMap`, not a {}", given.type_name()), span)
            .raises(format!(
                "ValueError: Argument `layout_map` must be a `LayoutMap` instance. Received: layout_map={}",
                given.repr()
            ))
            .help("make a `LayoutMap(mesh)` and `update` it with these rules"),
    }
}

pub(crate) fn data_parallel_mesh(mesh: &Mesh, span: Span) -> Finding {
    finding(format!("`DataParallel` needs a mesh of one axis, and this one has {}", mesh.axes().len()), span)
        .raises("TypeError: category must be a Warning subclass, not 'int'")
        .help("leave the mesh out, or use `ModelParallel`")
}

/// `batch_dim_name` is no axis. Construction passes, so it is an error only if the script `trains`.
pub(crate) fn batch_axis(axis: &Found<String>, mesh: &Mesh, trains: bool, setup: &Setup) -> Finding {
    let message = format!(
        "`fit` fails, since the batch axis {} is not in the mesh, which has {}",
        words::code(&axis.value),
        axis_names(mesh)
    );
    let quote = setup.text(axis.span).chars().last().filter(|quote| matches!(quote, '"' | '\''));
    let first = mesh.axes().first().zip(quote).map(|(first, quote)| {
        Fix::replace(
            format!("split the batch over {}", words::code(&first.name)),
            Safety::Unsafe,
            axis.span,
            words::python_string(&first.name, quote),
        )
    });
    let severity = if trains { Severity::Error } else { Severity::Warning };
    Finding::new(severity, Code::INVALID_CALL, message)
        .at(axis.span)
        .raises("ValueError: tuple.index(x): x not in tuple")
        .propose(first)
}

pub(crate) fn lora_rank(call: &Call, rank: Option<&Value>) -> Finding {
    match rank {
        None => missing_argument(call, "rank"),
        Some(rank) if rank.as_int() == Some(0) => {
            Finding::warning(Code::INVALID_CALL, "a LoRA rank of 0 leaves nothing to train").at(rank.span)
        }
        Some(rank) => {
            finding(format!("the LoRA rank must be a positive integer, not {}", words::code(rank.repr())), rank.span)
        }
    }
}

pub(crate) fn lora_on_model(call: &Call, class: &str, is_task: bool, setup: &Setup) -> Finding {
    let at = setup.text(call.span).find(".enable_lora").filter(|_| is_task).map(|at| call.span.start + at as u32);
    let fix = at.map(|at| {
        Fix::replace("call it on the backbone", Safety::Safe, Span { start: at, end: at, ..call.span }, ".backbone")
    });
    finding(format!("a {} has no `enable_lora`: only backbones and single layers do", words::code(class)), call.span)
        .raises(format!("AttributeError: '{class}' object has no attribute 'enable_lora'"))
        .propose(fix)
}

pub(crate) fn lora_twice(call: &Call, first: &Call) -> Finding {
    finding("LoRA is enabled a second time on the same layers", call.span)
        .see(first.span, "it is enabled here first")
        .raises("ValueError: lora is already enabled. This can only be done once per layer.")
}
