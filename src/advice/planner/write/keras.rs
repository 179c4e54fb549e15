//! Writes a distribution into a Keras script, with the backend that it needs.

use super::editor::Editor;
use super::{Host, Writing};
use crate::advice::planner::layouts::keras::{self, Names};
use crate::advice::planner::plan::{Plan, Scheme};
use crate::advice::planner::subject::Subject;
use crate::checks::torch::edit;
use crate::cost::Savings;
use crate::error::{Error, Result};
use crate::python::Form;
use crate::run::sites::{Piece, Sites};
use crate::source::Span;
use crate::words;

const BACKEND: &str = "KERAS_BACKEND";
/// Importing any of these fixes the backend, or JAX's share of the GPU.
const IMPORTERS: [&str; 6] = ["keras", "keras_cv", "keras_hub", "keras_nlp", "tensorflow", "jax"];

/// Where the distribution goes.
#[derive(Clone, Copy)]
pub(super) enum Place {
    /// Where the present one starts.
    Present,
    /// Just above the statement that makes the model.
    Model,
    /// Below the imports, for a script that makes variables before its model.
    Top,
}

/// Those that the script has.
pub(super) fn places(sites: &Sites) -> impl Iterator<Item = Place> {
    let has_model = sites.keras.load.is_some();
    let places = [(Place::Present, !sites.pieces.is_empty()), (Place::Model, has_model), (Place::Top, has_model)];
    places.into_iter().filter_map(|(place, is_there)| is_there.then_some(place))
}

pub(super) fn write(host: &Host, subject: &Subject, plan: &Plan, place: Place) -> Result<Writing> {
    let (sites, mut notes) = (&host.sites, Vec::new());
    let mut editor = Editor::new(&host.sources, &sites.skeleton);
    let (names, first) = remove_present(host, plan, &mut editor, &mut notes)?;
    let model = sites.keras.load.map(|load| editor.statement(load)).transpose()?;
    if let Scheme::Layout(layout) = &plan.scheme {
        let statements = &sites.skeleton.statements;
        let below_imports = |model: usize| {
            let top = sites.skeleton.outwards(model).last()?;
            let is_import = |index: &usize| statements[*index].form == Form::Import && statements[*index].block == 0;
            ((0..top).rfind(is_import)? + 1..=top).find(|index| statements[*index].block == 0)
        };
        let anchor = match place {
            Place::Present => first.or(model),
            Place::Model => model,
            Place::Top => model.and_then(below_imports),
        };
        let anchor =
            anchor.ok_or_else(|| Error::new("shardlens found no place in the script to set a distribution"))?;
        let distributions = sites.pieces.iter().filter(|(piece, _)| *piece == Piece::Distribution);
        let sharing =
            distributions.filter_map(|(_, call)| editor.keyword_text(*call, "auto_shard_dataset")).next_back();
        set_variable(host, &mut editor, BACKEND, "jax", anchor, &mut notes)?;
        editor.import("keras", "import keras", anchor)?;
        let gap = if editor.is_removed(anchor) { "" } else { "\n" };
        editor.before(anchor, &(keras::statements(subject, layout, &names, sharing) + gap))?;
    }
    if let Some(savings) = &plan.savings {
        let model = model.ok_or_else(|| Error::new("the script does not create the model"))?;
        save(host, &mut editor, savings, model, &mut notes)?;
    }
    Ok(Writing { edits: editor.finish()?, files: Vec::new(), notes })
}

/// Returns the names for the new plan, which are those of the old one where it had any, and the old one's first statement.
fn remove_present(
    host: &Host,
    plan: &Plan,
    editor: &mut Editor,
    notes: &mut Vec<String>,
) -> Result<(Names, Option<usize>)> {
    let (pieces, statements) = (&host.sites.pieces, &host.sites.skeleton.statements);
    let of = |wanted: &[Piece]| {
        let calls = pieces.iter().filter(|(piece, _)| wanted.contains(piece)).map(|(_, call)| *call);
        calls.map(|call| Ok((call, editor.statement(call)?))).collect::<Result<Vec<_>>>()
    };
    let (built, set, scopes) = (
        of(&[Piece::Mesh, Piece::Map, Piece::Distribution, Piece::Other])?,
        of(&[Piece::Activation])?,
        of(&[Piece::Scope])?,
    );
    let has_map = matches!(&plan.scheme, Scheme::Layout(layout) if !layout.is_copies());
    let is_written = [(Piece::Mesh, has_map), (Piece::Map, has_map), (Piece::Distribution, plan.devices > 1)];
    let names_among = |going: &[(Span, usize)]| {
        is_written.map(|(piece, is_written)| {
            let is_it =
                |(call, at): &&(Span, usize)| statements[*at].value == Some(*call) && pieces.contains(&(piece, *call));
            going.iter().rfind(is_it).and_then(|(_, at)| statements[*at].binds.first()).filter(|_| is_written).cloned()
        })
    };

    // The old plan's statements in one block go together or not at all, since a part may be handed to code that stays.
    let block = |at: usize| {
        let outermost =
            host.sites.skeleton.outwards(at).take_while(|it| *it == at || statements[*it].form == Form::Loop);
        outermost.last().map(|it| statements[it].block)
    };
    let is_plain = |at: usize| matches!(statements[at].form, Form::Simple | Form::Data);
    let (mut going, unset) = (built.clone(), set.iter().filter(|(_, at)| is_plain(*at)));
    loop {
        let spans = going.iter().copied().chain(unset.clone().copied()).map(|(_, at)| statements[at].span);
        let (besides, kept): (Vec<_>, _) =
            (spans.chain(scopes.iter().map(|(call, _)| *call)).collect(), names_among(&going));
        let is_needed = |name: &String| editor.is_read(name, &besides) && !kept.contains(&Some(name.clone()));
        let stays = |at: &usize| !is_plain(*at) || statements[*at].binds.iter().any(is_needed);
        let Some(staying) = going.iter().map(|(_, at)| *at).find(stays) else { break };
        going.retain(|(_, at)| block(*at) != block(staying));
    }
    if going.len() < built.len() {
        notes.push("The old plan is no longer set. Some of its lines stay, since other code uses them.".to_owned());
    }
    let (kept, removed): (_, Vec<_>) = (names_among(&going), going.iter().chain(unset).map(|(_, at)| *at).collect());
    removed.iter().for_each(|at| editor.remove(*at));

    let [mesh, map, distribution] = kept;
    let mut name = |kept: Option<String>, usual| kept.unwrap_or_else(|| editor.name(usual));
    let names = Names {
        mesh: name(mesh, "mesh"),
        map: name(map, "layout_map"),
        distribution: name(distribution, "distribution"),
    };
    for (call, _) in scopes {
        if plan.devices == 1 {
            return Err(Error::new(
                "the script works within a distribution's `scope()`, which one device does not need",
            ));
        }
        editor.replace(call, format!("{}.scope()", names.distribution));
    }
    editor.sweep(&[]);
    let is_outermost = |at: &usize| statements[*at].parent.is_none_or(|parent| !editor.is_removed(parent));
    let first = removed.iter().filter_map(|at| host.sites.skeleton.outwards(*at).find(is_outermost)).min();
    Ok((names, first))
}

/// Has an environment variable set before Keras and JAX are imported, which is before `anchor` at the latest.
fn set_variable(
    host: &Host,
    editor: &mut Editor,
    name: &str,
    value: &str,
    anchor: usize,
    notes: &mut Vec<String>,
) -> Result<()> {
    let statements = &host.sites.skeleton.statements;
    let import = host.sites.imports.iter().find(|import| IMPORTERS.contains(&import.value.as_str()));
    let import = import.map(|import| editor.statement(import.span)).transpose()?;
    let limit = import.into_iter().chain([anchor]).filter_map(|at| host.sites.skeleton.outwards(at).last()).min();
    let (limit, mut is_set) = (limit.unwrap_or(anchor), false);
    for export in host.sites.exports.iter().filter(|export| export.name == name) {
        let at = editor.statement(export.statement)?;
        let is_early = import.is_none_or(|import| at < import) && statements[at].parent.is_none();
        let is_right = export.value.as_str() == Some(value);
        match edit::text(&export.value, value, &host.sources).filter(|_| is_early && !is_right) {
            Some(edit) => editor.replace(edit.span, edit.text),
            None if is_early && is_right => return Ok(()),
            None if statements[at].form != Form::Other => editor.remove(at),
            None => {}
        }
        is_set |= is_early && !editor.is_removed(at);
    }
    if !is_set {
        editor.import("os", "import os", limit)?;
        editor.before(limit, &format!("os.environ[\"{name}\"] = \"{value}\"\n\n"))?;
    }
    if name == BACKEND {
        notes.push(format!("It sets {} to JAX, which is the backend that applies the plan.", words::code(name)));
    }
    Ok(())
}

fn save(host: &Host, editor: &mut Editor, savings: &Savings, model: usize, notes: &mut Vec<String>) -> Result<()> {
    let (sites, cannot) =
        (&host.sites.keras, || Error::new(format!("shardlens found no place in the script to {}", savings.text)));
    for name in &savings.names {
        match *name {
            "fraction" => set_variable(host, editor, savings.fraction_variable, "0.95", model, notes)?,
            "bfloat16" => editor.keyword(sites.load.ok_or_else(cannot)?, "dtype", Some("\"bfloat16\"")),
            "batch" => {
                let size = host.run.step.batch_size.fact().span();
                let edit = size.and_then(|span| edit::number(span, savings.batch, &host.sources)).ok_or_else(cannot)?;
                editor.replace(edit.span, edit.text);
                let steps = savings.steps.to_string();
                editor.keyword(sites.optimizer.ok_or_else(cannot)?, "gradient_accumulation_steps", Some(&steps));
            }
            "quantize" => {
                let made = &host.sites.skeleton.statements[model];
                let name = made.binds.first().filter(|_| made.value == sites.load && sites.lora.is_some());
                editor.after(model, &format!("{}.quantize(\"int8\")", name.ok_or_else(cannot)?))?;
            }
            _ => return Err(cannot()),
        }
    }
    Ok(())
}
