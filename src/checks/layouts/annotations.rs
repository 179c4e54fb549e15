//! What fails when arrays are sharded one by one, and what else Flax, JAX and Qwix refuse or pass over.

use super::faults::{Group, qualified};
use super::subject;
use crate::checks::{Analysis, Findings};
use crate::finding::{Code, Finding, Fix, Safety, Severity};
use crate::maps::{HashSet, IndexMap};
use crate::model::{Framework, Model, Role};
use crate::place::fault_of;
use crate::placement::{Fault, Layout, Placement, spec};
use crate::run::Parallelism;
use crate::run::layouts::{FlaxLapse, Put, Way};
use crate::versions::TILING_MESSAGE;
use crate::words;

const UNCERTAIN: &str = "this matters only if this line runs, and shardlens cannot tell whether it does";
const SET_MESH: &str = "do this inside `with jax.set_mesh(mesh):`, or call `jax.set_mesh(mesh)` before it";

/// Each lapse by the stand-ins' name for it: its code, message, help, and the library's own error if it raises one.
/// `{0}` stands for its first detail.
const LAPSES: &[(&str, Code, &str, &str, &str)] = &[
    (
        "annotation-without-mesh",
        Code::INVALID_CALL,
        "this creates {1} with the annotation `{0}`, but no mesh is set (`with mesh:` does not set one for Flax)",
        SET_MESH,
        "ValueError: An auto mesh context or metadata is required if creating a variable with annotation out_sharding={0}.",
    ),
    (
        "annotation-with-two-meshes",
        Code::INVALID_CALL,
        "the annotation `{0}` is a `NamedSharding`, which Flax refuses while `jax.set_mesh` is active",
        "annotate the variable with the spec alone",
        "AssertionError",
    ),
    (
        "spec-without-mesh",
        Code::INVALID_CALL,
        "`{1}` is given the bare spec `{0}`, but no mesh is set",
        "wrap the spec in `NamedSharding(mesh, …)`, or do this inside `with jax.set_mesh(mesh):`",
        "{2}",
    ),
    (
        "explicit-constraint",
        Code::INVALID_CALL,
        "the mesh's axes are `Explicit`, so the constraint `{0}` does not reshard an array, and fails on one that is \
         split differently",
        "make the mesh with `axis_types=(jax.sharding.AxisType.Auto,) * {1}`; `jax.make_mesh` makes `Explicit` axes by default",
        "{2}",
    ),
    (
        "short-annotation",
        Code::RANK_MISMATCH,
        "the annotation `{0}` has fewer entries than the kernel's {1} dimensions, and Qwix needs all of them to \
         build the adapter's spec",
        "give the annotation an entry for each dimension, with `None` for those that stay whole",
        "{3}",
    ),
    (
        "uneven-tiles",
        Code::INVALID_CALL,
        "tiles of {0} do not divide the {1} rows that are quantized together in `{2}`",
        "choose a `tile_size` that divides {1}",
        "ValueError: {3} cannot be tiled",
    ),
    (
        "quantized-convolution",
        Code::INVALID_CALL,
        "this rule quantizes only weights and matches the convolution `{0}`, which Qwix refuses",
        "narrow `module_path` so that it no longer matches the convolution",
        "{1}",
    ),
    (
        "unnamed-layer-axis",
        Code::INVALID_CALL,
        "this stacks variables that are annotated with `{0}`, but does not say what the new axis is called",
        "pass `metadata_params={nn.PARTITION_NAME: None}`, or an axis name in place of `None`",
        "PartitioningUnspecifiedError: Trying to transform a Partitioned variable but \"partition_name\" is not specified in metadata_params",
    ),
    (
        "repeated-logical-name",
        Code::DUPLICATE_AXIS,
        "the logical name `{1}` appears twice in `{0}`",
        "give each dimension a name of its own, or `None`",
        "ValueError: Unsupported: Dimensions ('{1}',) occur more than once in array names.",
    ),
    (
        "bad-module-path",
        Code::INVALID_CALL,
        "the `module_path` `{0}` is not a valid regex",
        "write `.*` for any text, as in `.*q_proj|.*v_proj`",
        "re.error",
    ),
    (
        "no-lora-target",
        Code::NO_LORA_TARGET,
        "`{0}` does not match the whole path of any module with a kernel, so Qwix adds no adapter for it",
        "start the pattern with `.*`, and end it in the module's own name; this model has {1}",
        "",
    ),
    (
        "unused-annotation",
        Code::UNUSED_PLAN,
        "nothing applies the annotation `{0}` of `{1}`, so the variable stays whole",
        "{2}",
        "",
    ),
];

pub(super) fn check(analysis: &Analysis, findings: &mut Findings) {
    let Parallelism::Flax(flax) = &analysis.run.parallelism else { return };
    let mut seen = HashSet::default();
    findings.extend(
        flax.lapses.iter().filter(|it| seen.insert((&it.kind, it.written.unwrap_or(it.span)))).filter_map(lapse),
    );
    // Arrays may be sharded where there is no model.
    let bare = flax.mesh.clone().map(|mesh| Placement::replicated(Model::new("", Framework::Jax), mesh));
    let Some(placement) = analysis.placement().or(bare.as_ref()) else { return };

    let (mut groups, mut failed) = (IndexMap::<_, Vec<&Put>>::default(), HashSet::default());
    for put in &flax.puts {
        let layout = Layout::tiled(&put.mesh, put.spec.clone());
        let uneven = put.shape.as_ref().and_then(|shape| Some(shape[spec::indivisible_dimension(&layout, shape)?]));
        let fault = fault_of(put);
        let is_left_whole =
            put.variable.is_some_and(|index| placement.placed.get(index).is_some_and(|it| it.fault.is_none()));
        if (fault.is_some() || (uneven.is_some() && is_left_whole))
            && put.variable.is_none_or(|index| failed.insert(index))
        {
            let likeness = match fault {
                Some(Fault::RankMismatch) => put.shape.as_ref().map(|shape| shape.len() as u64),
                Some(Fault::Indivisible) | None => uneven,
                _ => None,
            };
            groups.entry((fault, put.written.unwrap_or(put.span), likeness)).or_default().push(put);
        }
    }
    findings.extend(groups.iter().filter_map(|((fault, ..), puts)| failure(*fault, puts, placement, analysis)));
}

/// Without a `fault`, JAX accepts the requests, but cannot carry them out.
fn failure(fault: Option<Fault>, puts: &[&Put], placement: &Placement, analysis: &Analysis) -> Option<Finding> {
    let put = puts.iter().find(|put| put.variable.is_some()).or(puts.iter().find(|put| put.shape.is_some()));
    let put = put.or(puts.first())?;
    let variables = &placement.model.variables;
    let paths: Vec<_> = puts.iter().filter_map(|put| Some(variables.get(put.variable?)?.path.as_str())).collect();
    let (variable, shape) =
        (put.variable.and_then(|index| variables.get(index)), put.shape.as_deref().unwrap_or_default());
    let named = match (paths.is_empty(), put.is_variable) {
        (false, _) => subject(&paths),
        (true, true) if variables.is_empty() => "a variable".to_owned(),
        (true, true) => "a variable of another model".to_owned(),
        (true, false) => "an array".to_owned(),
    };
    let roles: &[Role] = variable.map_or(&[], |variable| &variable.roles);
    let group = Group {
        placement,
        layout: &Layout::tiled(&put.mesh, put.spec.clone()),
        claims: &[],
        subject: if put.way == Way::Optimizer { format!("the optimizer's state for {named}") } else { named },
        path: variable.map_or("", |variable| &variable.path),
        shape,
        roles: &roles[roles.len().saturating_sub(shape.len())..],
        part: variable.map(|variable| variable.part),
        is_new_jax: analysis.has(&TILING_MESSAGE),
        put: Some(put),
    };
    let mut finding =
        group.explain(fault.unwrap_or(Fault::Indivisible))?.about(paths).at(put.written.unwrap_or(put.span));
    finding.rule = put.variable.and_then(|index| placement.placed.get(index)?.rule);
    if put.written.is_some_and(|written| !put.span.contains(written)) {
        finding = finding.see(put.span, "it is applied here");
    }
    // A spec that has a name may suit the other variables that use it, as a kernel's does that an adapter is given too.
    if let Some(used) =
        put.used.filter(|used| fault == Some(Fault::RankMismatch) && Some(*used) != put.written && put.is_literal)
    {
        for spec in [put.spec[..shape.len()].to_vec(), vec![Vec::new(); shape.len()]] {
            let text = Layout::tiled(&put.mesh, spec).describe(0);
            finding = finding.propose(Fix::replace(
                format!("give these variables the spec {}", words::code(&text)),
                Safety::Unsafe,
                used,
                text,
            ));
        }
    }
    if put.way == Way::Optimizer && put.spec.len() < shape.len() {
        finding = finding.help(
            "if the layers are stacked, pass `transform_metadata={nnx.PARTITION_NAME: None}` to `nnx.vmap` or `nnx.scan`, \
             which otherwise leave the annotation one entry short",
        );
    }
    Some(match fault {
        None => qualified(
            Finding { raises: None, ..finding },
            Some("inside `jit` JAX accepts this, and leaves the dimension whole on every device"),
        ),
        Some(_) if put.is_certain => finding,
        Some(_) if put.way == Way::Intention => qualified(finding, Some("this fails once the annotation is applied")),
        Some(_) => qualified(finding, Some(UNCERTAIN)),
    })
}

fn lapse(lapse: &FlaxLapse) -> Option<Finding> {
    let (kind, code, message, help, raises) = LAPSES.iter().find(|(kind, ..)| *kind == lapse.kind)?;
    let fill = |text: &str| {
        let details = lapse.details.iter().enumerate();
        details.fold(text.to_owned(), |text, (at, detail)| {
            text.replace(&format!("{{{at}}}"), &detail.replace(words::is_hidden, " "))
        })
    };
    let severity = if raises.is_empty() { Severity::Warning } else { Severity::Error };
    let mut finding =
        Finding::new(severity, *code, fill(message)).at(lapse.written.unwrap_or(lapse.span)).help(fill(help));
    finding.raises = Some(fill(raises)).filter(|raises| !raises.is_empty());
    if let ("short-annotation", Some(written)) = (*kind, lapse.written) {
        finding = finding.propose(Fix::replace(fill("use the spec `{2}`"), Safety::Safe, written, fill("{2}")));
    }
    Some(qualified(finding, Some(UNCERTAIN).filter(|_| !lapse.is_certain && !raises.is_empty())))
}
