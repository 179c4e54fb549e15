//! The rules, the folded table of variables, and what each device holds.

use super::Column::{Left, Right};
use super::{Cell, Column, MOST_ROWS, Section, Tone, Topic};
use crate::placement::Placement;
use crate::placement::fold::Fold;
use crate::report::Locator;
use crate::words;

/// Past this many devices, an uneven split is summed up by its two ends.
const MOST_DEVICES: u64 = 256;

#[cfg(command_line)]
pub(super) fn overview(placement: &Placement) -> String {
    let (model, mesh) = (&placement.model, &placement.mesh);
    let (total, trainable) =
        (words::count(model.parameters(), "parameter"), words::number(model.trainable_parameters()));
    let weights = words::bytes(placement.weights(0));
    let plan = match mesh.devices() {
        1 => format!("Its weights take {weights}, on one device."),
        _ => {
            let (dialect, mesh) = (placement.dialect.name(), words::code(mesh));
            format!("The plan ({dialect}, mesh {mesh}) puts {weights} of weights on the fullest device.")
        }
    };
    format!("{} has {total}, of which {trainable} are trainable. {plan}", words::code(&model.name))
}

pub(super) fn rules(placement: &Placement, locator: &Locator) -> Section {
    let rows = placement.rules.iter().enumerate().map(|(index, rule)| {
        let place = locator.place(rule.span).filter(|_| !rule.stock).map(|place| place.to_string());
        vec![
            Tone::Plain.cell(index + 1),
            Tone::Code.cell(&rule.key),
            Tone::Code.cell(&rule.value),
            Tone::Plain.cell(words::number(rule.matches)),
            Tone::Plain.cell(place.as_deref().unwrap_or(if rule.stock { "stock" } else { "" })),
        ]
    });
    Section::new(Topic::Rules, &[Right("rule"), Left("key"), Left("value"), Right("matches"), Left("from")], rows)
}

pub(super) fn variables(placement: &Placement, folds: &[Fold]) -> Section {
    const COLUMNS: &[Column] = &[
        Left("variable"),
        Right("count"),
        Left("shape"),
        Left("dtype"),
        Left("trains"),
        Right("rule"),
        Left("spec"),
        Left("shard"),
        Right("per device"),
    ];
    let mut folds: Vec<_> = folds.iter().collect();
    if folds.len() > MOST_ROWS {
        folds.sort_by_key(|fold| placement.placed[fold.variables[0]].fault.is_none());
    }
    let model = &placement.model;
    let (total, trainable) = (model.parameters(), model.trainable_parameters());
    Section::new(Topic::Variables, COLUMNS, folds.into_iter().map(|fold| row(placement, fold))).remark(format!(
        "{} has {} in {}: {} trainable, {} frozen.",
        words::code(&model.name),
        words::count(total, "parameter"),
        words::count(model.variables.len() as u64, "variable"),
        words::number(trainable),
        words::number(total - trainable),
    ))
}

fn row(placement: &Placement, fold: &Fold) -> Vec<Cell> {
    let (variable, placed) = (&placement.model.variables[fold.variables[0]], &placement.placed[fold.variables[0]]);
    let persists = if placed.persistent == Some(true) { ", persistent" } else { "" };
    vec![
        Tone::Code.cell(&fold.path),
        Tone::Plain.cell(words::number(fold.variables.len() as u64)),
        Tone::Plain.cell(words::tuple(&variable.shape)),
        Tone::Plain.cell(variable.dtype),
        Tone::Plain.cell(if variable.trainable { "yes" } else { "no" }),
        Tone::Plain.cell(placed.rule.map(|rule| (rule + 1).to_string()).unwrap_or_default()),
        Tone::Code.cell(placed.layout.describe(variable.shape.len()) + persists),
        match placed.fault {
            Some(code) => Tone::Fault.cell(code),
            None => Tone::Plain.cell(words::tuple(placed.layout.shard_shape(&variable.shape, 0))),
        },
        Tone::Plain.cell(words::bytes(bytes(placement, fold, 0))),
    ]
}

/// What one device holds of all the variables of a fold.
fn bytes(placement: &Placement, fold: &Fold, device: u64) -> u64 {
    let first = fold.variables[0];
    placement.placed[first].bytes(&placement.model.variables[first], device).saturating_mul(fold.variables.len() as u64)
}

pub(super) fn devices(placement: &Placement, folds: &[Fold]) -> Section {
    let weights = |device| folds.iter().map(|fold| bytes(placement, fold, device)).fold(0, u64::saturating_add);
    let last = placement.mesh.devices() - 1;
    // No device holds more than the first or less than the last.
    let runs = match (weights(0), weights(last)) {
        (most, least) if most == least => vec![(0, last, most)],
        (most, least) if last >= MOST_DEVICES => vec![(0, 0, most), (last, last, least)],
        _ => {
            let each: Vec<_> = (0..=last).map(|device| (device, weights(device))).collect();
            each.chunk_by(|a, b| a.1 == b.1).map(|run| (run[0].0, run[run.len() - 1].0, run[0].1)).collect()
        }
    };
    let rows = runs.into_iter().map(|(first, last, bytes)| {
        let devices = if first == last { first.to_string() } else { format!("{first} to {last}") };
        vec![Tone::Plain.cell(devices), Tone::Plain.cell(words::bytes(bytes)), Tone::Plain.cell(words::number(bytes))]
    });
    let whole = placement.model.variables.iter().map(|variable| variable.bytes()).fold(0, u64::saturating_add);
    let faulty = placement.placed.iter().any(|placed| placed.fault.is_some());
    Section::new(Topic::Devices, &[Left("device"), Right("weights"), Right("bytes")], rows)
        .remark(format!(
            "Plan: {}, on the mesh {}. The whole model takes {}.",
            placement.dialect.name(),
            words::code(&placement.mesh),
            words::bytes(whole)
        ))
        .remark(faulty.then(|| "A variable that cannot be placed counts whole.".to_owned()))
}
