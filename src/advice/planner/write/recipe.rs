//! Writes a plan into a trainer's recipe, by the keys that the trainer's table gives for it.

use super::batch::Rescaling;
use super::{Host, Writing, configs};
use crate::advice::planner::plan::{Plan, Scheme, launcher};
use crate::checks::recipe::edit::edits;
use crate::error::{Error, Result};
use crate::finding::Edit;
use crate::run::recipe::Recipe;
use crate::run::torch::Workload;
use crate::words;

pub(super) fn write(host: &Host, work: &Workload, recipe: &Recipe, plan: &Plan) -> Result<Writing> {
    let (mut writing, row) = (Writing::default(), |name: &str| recipe.spelling.remedy(name));
    let no_keys = || Error::new("this trainer's recipe has no settings for this plan");
    let clearing = row("unplan").ok_or_else(no_keys)?;
    let beside = recipe.written.iter().map(|(_, written)| written.key).next_back().unwrap_or_default();
    let mut keys = match (&plan.scheme, row(&plan.name())) {
        (Scheme::Single | Scheme::Copies, _) => String::new(),
        (_, Some(keys)) => keys.to_owned(),
        (Scheme::Zero(level), None) => match configs::write(host, work, *level, beside, &mut writing) {
            Some(path) => format!("deepspeed={path}"),
            // The recipe names the file that has been edited, and goes on doing so.
            None => "deepspeed".to_owned(),
        },
        _ => return Err(no_keys()),
    };
    if let Some((batch, spelt)) = Rescaling::of(host, work, plan).zip(row("batch")) {
        let is_changed = |word: &&str| match word.ends_with("{batch}") {
            true => batch.new.size != batch.old.size,
            false => batch.new.steps != batch.old.steps,
        };
        let changed = words::join(spelt.split_whitespace().filter(is_changed), " ");
        keys += &format!(" {changed}")
            .replace("{batch}", &batch.new.size.to_string())
            .replace("{steps}", &batch.new.steps.to_string());
        writing.notes.extend(batch.note(true));
    }
    let is_counted = recipe.written.iter().any(|(name, _)| name == "num_processes");
    let more = [plan.savings.as_ref().map(|savings| &*savings.keys), is_counted.then_some("num_processes={devices}")];
    let keys = words::join([Some(&*keys)].into_iter().chain(more).flatten(), " ")
        .replace("{devices}", &plan.devices.to_string());

    // A key is taken out only if it is there, and is not about to be set.
    let is_set = |name: &str| keys.split_whitespace().any(|word| word.split('=').next() == Some(name));
    let is_there = |name: &str| recipe.written.iter().any(|(known, written)| known == name || written.name == name);
    let applies =
        |word: &&str| word.strip_prefix('-').map_or(word.contains('='), |name| is_there(name) && !is_set(name));
    let change = words::join(clearing.split_whitespace().chain(keys.split_whitespace()).filter(applies), " ");
    let written =
        edits(recipe, &change, &host.sources).ok_or_else(|| Error::new("the recipe's keys cannot be edited"))?;
    // In a table's row, a tilde stands for a blank within a value.
    let spaced =
        |edit: Edit| if edit.text.contains('{') { Edit { text: edit.text.replace('~', " "), ..edit } } else { edit };
    writing.edits.extend(written.into_iter().map(spaced));
    start(host, recipe, plan.devices, &mut writing);
    Ok(writing)
}

/// Has the launch line start so many processes, or says how to.
fn start(host: &Host, recipe: &Recipe, devices: u64, writing: &mut Writing) {
    let variable = recipe.spelling.remedy("processes");
    match &host.sites.launch {
        Some(line) if !line.is_trainer => {
            writing.edits.push(Edit { span: line.launcher, text: launcher(devices) + " " })
        }
        Some(line) => {
            let place = |name: &str| {
                let span = line.variables.iter().rfind(|(known, _)| known == name)?.1;
                span.text(&host.sources).chars().all(|c| c.is_ascii_digit() || c == ',').then_some(span)
            };
            let visible = place("CUDA_VISIBLE_DEVICES")
                .filter(|span| span.text(&host.sources).split(',').count() as u64 != devices);
            writing.edits.extend(visible.map(|span| Edit { span, text: words::join(0..devices, ",") }));
            let is_given = |name: &&str| line.variables.iter().any(|(known, _)| known == name);
            match (variable.and_then(place), variable) {
                (Some(span), _) => writing.edits.push(Edit { span, text: devices.to_string() }),
                (None, Some(name)) if is_given(&name) => writing.notes.push(format!("Set `{name}` to {devices}.")),
                (None, Some(name)) if devices > 1 => {
                    writing.edits.push(Edit { span: line.launcher.start(), text: format!("{name}={devices} ") });
                }
                _ => {}
            }
        }
        None if devices > 1 => {
            let how = recipe.spelling.remedy("launch").map(|how| how.replace("{devices}", &devices.to_string()));
            writing.notes.extend(
                how.map(|how| format!("Start it on a machine with {devices} GPUs, with `{how}` and the recipe.")),
            );
        }
        None => {}
    }
}
