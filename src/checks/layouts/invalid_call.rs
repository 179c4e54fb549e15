//! # invalid-call
//!
//! The library refuses a call, before any variable is placed.
//!
//! The most common cause is the form of `ModelParallel` that many guides still show. Since Keras 3.4 it takes only
//! keyword arguments, and reads the mesh from the layout map:
//!
//! ```python
//! keras.distribution.ModelParallel(mesh, layout_map, batch_dim_name="batch")
//! ```
//!
//! ```python
//! keras.distribution.ModelParallel(layout_map=layout_map, batch_dim_name="batch")
//! ```
//!
//! Other causes are a mesh whose shape does not multiply to the number of devices (`-1` is not allowed, and `n / 2` is
//! a float), `get_layout_map` on a family that has none, `from_preset` on the class of another family, a
//! `batch_dim_name` that is not an axis, and arrays given to `fit` on several hosts. A call inside a `try` that catches
//! its error is not reported. In PyTorch, this finding covers what Transformers, PEFT and DeepSpeed refuse.
//!
//! That includes a keyword that the trainers or their arguments do not accept in the version that is checked, such as
//! `evaluation_strategy` from Transformers 4.51, or `SFTTrainer(tokenizer=...)` from TRL 0.16. It is a warning if you
//! have not pinned the version and another release accepts the keyword. Unsloth replaces these classes, so their
//! keywords are not checked in a script that imports it.

use super::{invalid_layout, keras};
use crate::checks::{Analysis, Findings, errors};
use crate::finding::{Code, Edit, Finding, Fix, Safety, Severity};
use crate::model::keras::kind_of;
use crate::placement::Mesh;
use crate::python::Value;
use crate::run::layouts::{BadCall, Positional};
use crate::source::Span;
use crate::words;

pub(super) fn explain(call: &BadCall, span: Span, analysis: &Analysis) -> Finding {
    match call {
        BadCall::MissingArgument { function, name } => missing_argument(function, name, span),
        BadCall::UnexpectedKeyword { function, name, parameters } => {
            unexpected_keyword(function, name, span, parameters)
        }
        BadCall::NotASequence(value) => not_a_sequence(value, analysis),
        BadCall::MeshLengths { shape, names, sizes, axes } => {
            mesh_lengths(shape, names, (*sizes, *axes), span, analysis)
        }
        BadCall::MeshSize { shape, found } => mesh_size(shape, found, span),
        BadCall::FloatSize(size) => float_size(size, analysis),
        BadCall::MeshAxes(problem) => finding(format!("{problem}, which JAX refuses"), span),
        BadCall::Reshape { devices, shape } => {
            finding(format!("{} cannot be arranged as {}", words::count(*devices, "device"), words::tuple(shape)), span)
        }
        BadCall::WrongClass { class, preset, prefix } => wrong_class(class, preset, prefix, span, analysis),
        BadCall::NoStockLayout { class } => no_stock_layout(class, span),
        BadCall::StockAxes { mesh, names, names_are_defaults } => stock_axes(mesh, names, *names_are_defaults, span),
        BadCall::AbsentKey { key, nearest } => absent_key(key, nearest.as_deref(), span, analysis),
        BadCall::Positional(call) => positional_model_parallel(call, span, analysis),
        BadCall::OldSignature(name) => missing_argument("ModelParallel", name, span)
            .help("before Keras 3.4 it is `ModelParallel(device_mesh, layout_map)`"),
        BadCall::NotALayoutMap(given) => not_a_layout_map(given.as_ref(), span),
        BadCall::DataParallelMesh { axes } => data_parallel_mesh(*axes, span),
        BadCall::HostsPerReplica { hosts, replicas } => hosts_per_replica(*hosts, *replicas, span),
        BadCall::UnsharedData { hosts } => unshared_data(*hosts, span),
        BadCall::LoraRank(rank) => lora_rank(rank),
        BadCall::LoraOnModel { class, is_task } => lora_on_model(class, *is_task, span, analysis),
        BadCall::LoraTwice { first } => finding("LoRA is enabled a second time on the same layers", span)
            .see(*first, "it is enabled here first")
            .raises(errors::LORA_TWICE),
    }
}

fn finding(message: impl Into<String>, span: Span) -> Finding {
    Finding::error(Code::INVALID_CALL, message).at(span)
}

fn signature(function: &str) -> String {
    if function.starts_with(char::is_uppercase) { format!("{function}.__init__()") } else { format!("{function}()") }
}

fn axis_names(mesh: &Mesh) -> String {
    words::list(mesh.axes().iter().map(|axis| words::code(&axis.name)), "and")
}

fn missing_argument(function: &str, name: &str, span: Span) -> Finding {
    finding(format!("`{function}` needs its `{name}`"), span)
        .raises(errors::MISSING_ARGUMENT.with(&[&signature(function), &name]))
}

fn unexpected_keyword(function: &str, name: &str, span: Span, parameters: &[&str]) -> Finding {
    finding(format!("`{function}` has no parameter {}", words::code(name)), span)
        .raises(errors::UNEXPECTED_KEYWORD.with(&[&signature(function), &name]))
        .help(format!("it takes {}", words::list(parameters.iter().map(words::code), "and")))
}

fn not_a_sequence(value: &Value, analysis: &Analysis) -> Finding {
    finding(
        format!("a mesh's shape and axis names must be tuples or lists, not {}", words::code(value.repr())),
        value.span,
    )
    .raises(errors::NO_LENGTH.with(&[&value.type_name()]))
    .propose(invalid_layout::as_tuple(value, value, analysis).filter(|_| !value.is_none()))
}

fn mesh_lengths(
    shape: &Value,
    names: &Value,
    (sizes, axes): (usize, usize),
    span: Span,
    analysis: &Analysis,
) -> Finding {
    let error = if sizes == 0 || axes == 0 { errors::EMPTY_MESH } else { errors::UNNAMED_AXES };
    let shown = names.as_str().map_or_else(|| names.repr(), str::to_owned);
    let refused = finding(
        format!("this mesh has {} but {}", words::count(sizes as u64, "size"), words::count(axes as u64, "axis name")),
        span,
    )
    .raises(error.with(&[&shape.repr(), &shown]));
    match names.as_str() {
        Some(_) => refused
            .help(
                "a plain string is read as one name per letter; a tuple with one name needs a comma, as in \
                 `(\"model\",)`",
            )
            .propose(invalid_layout::as_tuple(names, names, analysis)),
        None => refused,
    }
}

/// The shape does not multiply to the number of devices, which have the shape `found`.
fn mesh_size(shape: &Value, found: &[u64], span: Span) -> Finding {
    let (devices, sizes) = (crate::model::elements(found), shape.items().unwrap_or_default());
    let refused =
        finding(format!("a mesh of shape {} does not fit {}", shape.repr(), words::count(devices, "device")), span)
            .raises(errors::MESH_SIZE.with(&[&shape.repr(), &words::tuple(found)]));
    let wildcard = sizes.iter().position(|size| size.as_int() == Some(-1));
    let refused = refused.help(if wildcard.is_some() {
        "`-1` does not mean \"the rest\" here".to_owned()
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

fn float_size(size: &Value, analysis: &Analysis) -> Finding {
    let text = analysis.text(size.span);
    let floored = (text.matches('/').count() == 1)
        .then(|| Fix::replace("divide with `//`", Safety::Safe, size.span, text.replace('/', "//")));
    finding(format!("a mesh size must be an integer, and this is the float {}", size.repr()), size.span)
        .raises(errors::FLOAT_SIZE)
        .help("`/` always gives a float; `//` does not")
        .propose(floored)
}

fn wrong_class(class: &str, preset: &str, prefix: &str, span: Span, analysis: &Analysis) -> Finding {
    let (kind, backbone) = (kind_of(class).unwrap_or("Backbone"), format!("{prefix}Backbone"));
    let raises = if kind == "Backbone" {
        errors::WRONG_BACKBONE_CLASS.with(&[&backbone, &class])
    } else {
        errors::WRONG_TASK_CLASS.with(&[&class, &backbone, &preset])
    };
    let call = format!("models.{class}.");
    let name = analysis.text(span).find(&call).map(|at| span.start + (at + "models.".len()) as u32);
    let fix = name.filter(|_| matches!(kind, "Backbone" | "CausalLM")).map(|start| {
        let place = Span { start, end: start + class.len() as u32, ..span };
        Fix::replace(format!("load it with `{kind}`"), Safety::Unsafe, place, kind)
    });
    finding(format!("{} cannot load {}, which is a `{backbone}`", words::code(class), words::code(preset)), span)
        .raises(raises)
        .help(format!("`keras_hub.models.{kind}.from_preset` picks the class that fits the preset"))
        .propose(fix)
}

fn no_stock_layout(class: &str, span: Span) -> Finding {
    finding(format!("the backbone of {} has no `get_layout_map`", words::code(class)), span)
        .raises(errors::NO_STOCK_LAYOUT.with(&[&class]))
        .help("`shardlens suggest` writes a layout map for this model")
}

/// The stock layout needs the axes `[model, data]`, and the mesh lacks one.
fn stock_axes(mesh: &Mesh, names: &[String; 2], are_defaults: bool, span: Span) -> Finding {
    let missing = names.iter().filter(|name| mesh.size(name).is_none()).map(words::code);
    let refused = finding(
        format!(
            "`get_layout_map` needs the axis {}, but the mesh has only {}",
            words::list(missing, "and"),
            axis_names(mesh)
        ),
        span,
    )
    .raises(errors::NO_AXIS_NAME)
    .help("name your axes with `model_parallel_dim_name` and `data_parallel_dim_name`; both must be in the mesh");
    let ([data, model], true) = (mesh.axes(), are_defaults && span.end > 0) else {
        return refused;
    };
    let quoted = |name: &str| words::python_string(name, '"');
    let text =
        format!(", model_parallel_dim_name={}, data_parallel_dim_name={}", quoted(&model.name), quoted(&data.name));
    refused.propose(Fix::replace(
        "pass the mesh's own axis names",
        Safety::Unsafe,
        Span { start: span.end - 1, end: span.end - 1, ..span },
        text,
    ))
}

fn absent_key(key: &str, nearest: Option<&str>, span: Span, analysis: &Analysis) -> Finding {
    let refused = finding(format!("the key {} is not in the map, so it cannot be removed", words::code(key)), span)
        .raises(errors::ABSENT_RULE.with(&[&words::python_string(key, '\'')]));
    let Some(nearest) = nearest else { return refused };
    let quote = if analysis.text(span).ends_with('\'') { '\'' } else { '"' };
    refused
        .help(format!("the key must be spelled exactly as in the map; the nearest is {}", words::code(nearest)))
        .propose(Fix::replace("remove the nearest key", Safety::Unsafe, span, words::python_string(nearest, quote)))
}

fn positional_model_parallel(call: &Positional, span: Span, analysis: &Analysis) -> Finding {
    finding(
        "since Keras 3.4, `ModelParallel` takes only keyword arguments, and reads the mesh from the layout map",
        span,
    )
    .raises(errors::POSITIONAL_MESH.with(&[&(call.places.len() + 1)]))
    .help("leave the mesh out, and pass the rest as `layout_map=` and `batch_dim_name=`")
    .propose(with_keywords(call, span, false, analysis))
}

/// Names the positional arguments of `ModelParallel`. Every version takes `device_mesh=`; new ones ignore it.
pub(super) fn with_keywords(call: &Positional, span: Span, keep_mesh: bool, analysis: &Analysis) -> Option<Fix> {
    let (places, starts_with_mesh) = (&call.places, call.starts_with_mesh);
    let names = &["device_mesh", "layout_map", "batch_dim_name"][usize::from(!starts_with_mesh)..];
    let mut edits: Vec<_> =
        places.iter().zip(names).map(|(place, name)| Edit { span: place.start(), text: format!("{name}=") }).collect();
    if starts_with_mesh && !keep_mesh {
        let mesh = *places.first()?;
        let rest = analysis.text(Span { start: mesh.end, ..span });
        let gap = rest.len() - rest.trim_start().strip_prefix(',')?.trim_start().len();
        *edits.first_mut()? = Edit { span: Span { end: mesh.end + gap as u32, ..mesh }, text: String::new() };
    }
    (places.len() <= names.len()).then(|| Fix::new("pass the arguments by keyword", Safety::Safe, edits))
}

fn not_a_layout_map(given: Option<&Value>, span: Span) -> Finding {
    match given.filter(|given| !given.is_none()) {
        None => finding("`ModelParallel` needs a `layout_map`", span).raises(errors::NO_LAYOUT_MAP),
        Some(given) => finding(format!("`layout_map` must be a `LayoutMap`, not a {}", given.type_name()), span)
            .raises(errors::NOT_A_LAYOUT_MAP.with(&[&given.repr()]))
            .help("make a `LayoutMap(mesh)` and `update` it with these rules"),
    }
}

fn data_parallel_mesh(axes: usize, span: Span) -> Finding {
    finding(format!("`DataParallel` needs a mesh of one axis, and this one has {axes}"), span)
        .raises(errors::SEVERAL_AXES)
        .help("leave the mesh out, or use `ModelParallel`")
}

fn hosts_per_replica(hosts: u64, replicas: u64, span: Span) -> Finding {
    finding(format!("{hosts} hosts cannot be divided evenly among the {replicas} replicas along the batch axis"), span)
        .raises(errors::UNEVEN_HOSTS)
        .help(format!("give the batch axis a size that divides {hosts}"))
}

fn unshared_data(hosts: u64, span: Span) -> Finding {
    finding(format!("Keras must divide this data among {hosts} hosts, and cannot do that with plain arrays"), span)
        .raises(errors::UNSHARED_DATA)
        .help("pass a `tf.data.Dataset`, or give each host its own share with `auto_shard_dataset=False`")
}

/// `batch_dim_name` is no axis. Construction passes, so it is an error only if the script calls `fit`.
pub(super) fn batch_axis(analysis: &Analysis, findings: &mut Findings) {
    let Some(keras) = keras(analysis) else { return };
    let named = keras.batch_axis.as_ref().zip(keras.mesh.as_ref());
    let Some((axis, mesh)) = named.filter(|(axis, mesh)| mesh.size(&axis.value).is_none()) else { return };
    let message = format!(
        "`fit` fails, since the batch axis {} is not in the mesh, which has {}",
        words::code(&axis.value),
        axis_names(mesh)
    );
    let quote = analysis.text(axis.span).chars().last().filter(|quote| matches!(quote, '"' | '\''));
    let first = mesh.axes().first().zip(quote).map(|(first, quote)| {
        Fix::replace(
            format!("split the batch over {}", words::code(&first.name)),
            Safety::Unsafe,
            axis.span,
            words::python_string(&first.name, quote),
        )
    });
    let severity = if keras.fits { Severity::Error } else { Severity::Warning };
    let refused = Finding::new(severity, Code::INVALID_CALL, message).at(axis.span).raises(errors::NO_BATCH_AXIS);
    findings.report(refused.propose(first));
}

fn lora_rank(rank: &Value) -> Finding {
    match rank.as_int() {
        Some(0) => Finding::warning(Code::INVALID_CALL, "a LoRA rank of 0 leaves nothing to train").at(rank.span),
        _ => finding(format!("the LoRA rank must be a positive integer, not {}", words::code(rank.repr())), rank.span),
    }
}

fn lora_on_model(class: &str, is_task: bool, span: Span, analysis: &Analysis) -> Finding {
    let at = analysis.text(span).find(".enable_lora").filter(|_| is_task).map(|at| span.start + at as u32);
    let fix = at.map(|at| {
        Fix::replace("call it on the backbone", Safety::Safe, Span { start: at, end: at, ..span }, ".backbone")
    });
    finding(format!("a {} has no `enable_lora`: only backbones and single layers do", words::code(class)), span)
        .raises(errors::NO_ENABLE_LORA.with(&[&class]))
        .propose(fix)
}
