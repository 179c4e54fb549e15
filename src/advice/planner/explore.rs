//! Every kind of plan on each number of devices, against each accelerator.
//!
//! A row is the check of the user's own files with that plan written in, so it is what `suggest --write` would leave.

use serde::{Deserialize, Serialize};

use super::deepspeed::Level;
use super::plan::{Plan, Scheme};
use super::subject::Subject;
use super::{Target, search, tp_plan, trial};
use crate::cost::Verdict;
use crate::error::{Error, Result};
use crate::model::{Framework, Role};
use crate::run::Accelerator;
use crate::run::sites::Inquiry;
use crate::{Input, Options};

/// One of each size that is commonly for rent.
const GPUS: [&str; 7] = ["T4", "L4", "A100-40GB", "L40S", "H100", "H200", "B200"];
const TPUS: [&str; 3] = ["v5e", "v6e", "v5p"];
pub(crate) const USUAL_MOST_DEVICES: u64 = 32;
/// Few models have more KV heads, and a larger group would reach past one machine.
const WIDEST_GROUP: u64 = 16;

/// What the cells say, in the terminal and in the page.
pub(crate) const LEGEND: [&str; 2] = [
    "A number is the largest batch size that fits: per device in PyTorch, and in total in Keras and JAX.",
    "`tight`: may not fit. `hardly`: unlikely to fit. `no`: cannot fit. `?`: not known. All bytes are per device.",
];

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Table {
    pub model: String,
    pub sequence_length: Option<u64>,
    pub accelerators: Vec<Column>,
    pub rows: Vec<Row>,
    /// The row and the column of the least hardware that fits.
    pub smallest: Option<[usize; 2]>,
    /// What the checks could not tell, and so why a fit may be unknown.
    pub unchecked: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Column {
    /// As `--accelerator` takes it.
    pub name: String,
    pub label: String,
    /// Of one device, as it is sold.
    pub bytes: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Row {
    pub devices: u64,
    /// As `--plan` takes it.
    pub plan: String,
    pub legal: bool,
    /// Why it is not legal, or what is odd about it, as a clause.
    pub reason: Option<String>,
    /// Bytes on the fullest device: of weights, and at the estimated peak.
    pub weights: Option<u64>,
    pub peak: Option<u64>,
    /// Bytes that each device sends in a step, and the tokens of that step on all devices together.
    pub sent: Option<u64>,
    pub tokens: Option<u64>,
    /// One for each accelerator, if it is legal.
    pub cells: Vec<Cell>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Cell {
    pub fit: Verdict,
    /// As the framework counts it: the whole batch in Keras and JAX, one device's in PyTorch.
    pub largest_batch: Option<u64>,
    /// The bytes of one device that the step can have.
    pub limit: u64,
}

impl Row {
    /// Whether only the low end of the range fits, and the estimate itself does not.
    pub fn is_unlikely(&self, cell: &Cell) -> bool {
        cell.fit == Verdict::Tight && self.peak.is_some_and(|peak| peak > cell.limit)
    }

    /// What a table shows in one of its cells.
    pub fn word(&self, cell: &Cell) -> String {
        match cell.fit {
            Verdict::Fits => cell.largest_batch.map_or("yes".to_owned(), |batch| batch.to_string()),
            Verdict::Tight if self.is_unlikely(cell) => "hardly".to_owned(),
            Verdict::Tight => "tight".to_owned(),
            Verdict::OutOfMemory => "no".to_owned(),
            Verdict::Unknown => "?".to_owned(),
        }
    }
}

/// An accelerator among the options is the only column, and a number of devices is the most that are tried.
pub(crate) fn explore(inputs: &[Input], options: &Options) -> Result<Table> {
    let subject = Subject::read(inputs, options, &super::Wish::default())?;
    let tpus = if subject.model.framework == Framework::Torch { &[][..] } else { &TPUS };
    let names = options.accelerator.as_deref().map_or_else(|| [&GPUS, tpus].concat(), |name| vec![name]);
    let accelerators = names.iter().map(|name| Accelerator::parse(name)).collect::<Result<Vec<_>>>()?;
    let column = |(name, it): (&&str, &Accelerator)| Column {
        name: (*name).to_owned(),
        label: it.label.clone(),
        bytes: it.nominal,
    };
    let columns: Vec<_> = names.iter().zip(&accelerators).map(column).collect();
    let is_told = options.devices.is_some() || options.mesh.is_some() || accelerators[0].devices.is_some();
    let most = if is_told { subject.devices } else { USUAL_MOST_DEVICES.max(subject.devices) };

    let largest =
        columns.iter().max_by_key(|column| column.bytes).ok_or_else(|| Error::new("there is no accelerator"))?;
    let subject = Subject { inquiry: Inquiry::Survey(accelerators), ..subject.on(&largest.name)? };
    let model = subject.model.name.clone();
    let blank = Table {
        model,
        sequence_length: None,
        accelerators: columns,
        rows: Vec::new(),
        smallest: None,
        unchecked: Vec::new(),
    };
    let mut table = blank.clone().filled(&subject, most)?;
    if subject.host.is_some() && table.rows.iter().all(|row| !row.legal) {
        let reason = table.rows.iter().find_map(|row| row.reason.clone()).unwrap_or_default();
        table = blank.filled(&subject.unhosted(), most)?;
        table
            .unchecked
            .insert(0, format!("whether these plans suit your script, since none could be put into it: {reason}"));
    }
    let size = |&[row, column]: &[usize; 2]| {
        let (row, bytes) = (&table.rows[row], table.accelerators[column].bytes);
        (row.devices.saturating_mul(bytes), row.devices, row.sent.unwrap_or(0) / row.tokens.unwrap_or(1).max(1))
    };
    let cells = (0..table.rows.len()).flat_map(|row| (0..table.rows[row].cells.len()).map(move |column| [row, column]));
    table.smallest = cells.filter(|&[row, column]| table.rows[row].cells[column].fit == Verdict::Fits).min_by_key(size);
    Ok(table)
}

impl Table {
    fn filled(mut self, subject: &Subject, most: u64) -> Result<Self> {
        let powers = (0..=most.ilog2()).map(|power| 1 << power);
        for devices in powers.chain(Some(most).filter(|most| !most.is_power_of_two())) {
            let subject = subject.with_devices(devices);
            let is_shown = |name: &str| is_shown(&subject, name);
            for plans in search::all_drafts(&subject, &is_shown)?.chunk_by(|a, b| a.name() == b.name()) {
                let row = self.row(&subject, plans);
                self.rows.push(row);
            }
        }
        Ok(self)
    }

    /// `plans` are ways to write one kind of plan, the best first.
    fn row(&mut self, subject: &Subject, plans: &[Plan]) -> Row {
        let (plan, heads) = (&plans[0], &subject.model.architecture);
        let row = Row { devices: plan.devices, plan: plan.name(), ..Row::default() };
        if let (Scheme::Tensor(_), Some(reason)) = (&plan.scheme, tp_plan::obstacle(&subject.model, plan.devices)) {
            return Row { reason: Some(reason), ..row };
        }
        let mut tried = plans.iter().map(|plan| trial::check(subject, plan));
        let checked =
            match tried.next().map(|first| first.or_else(|error| tried.find(Result::is_ok).unwrap_or(Err(error)))) {
                Some(Ok(checked)) => checked,
                refused => return Row { reason: refused.and_then(Result::err).map(|error| error.to_string()), ..row },
            };
        let (cost, group) = (&checked.cost, plan.devices / plan.replicas());
        let uneven = heads.kv_heads.filter(|heads| !heads.is_multiple_of(group));
        self.sequence_length = Some(cost.step.sequence);
        let new: Vec<_> = checked.gaps.iter().filter(|gap| !self.unchecked.contains(gap)).cloned().collect();
        self.unchecked.extend(new);
        let cell =
            |fit: &crate::cost::Fit| Cell { fit: fit.verdict, largest_batch: fit.largest_batch, limit: fit.limit };
        Row {
            legal: true,
            reason: uneven.map(|heads| format!("{} cannot be split {group} ways", Role::KvHeads.describe(heads))),
            weights: Some(cost.weights),
            peak: Some(cost.peak()),
            sent: Some(checked.sent),
            tokens: Some(cost.step.tokens()),
            cells: cost.survey.iter().map(cell).collect(),
            ..row
        }
    }
}

/// Of plans that differ little, one is shown: one way to store the weights in pieces, and no offloading.
fn is_shown(subject: &Subject, name: &str) -> bool {
    let uses_deepspeed = subject.language() == Target::DeepSpeed;
    let group =
        name.split_once("model=").map(|(_, size)| size.split(',').next().and_then(|size| size.parse::<u64>().ok()));
    match group.flatten() {
        Some(group) => group <= WIDEST_GROUP && (group == 1 || !name.ends_with(super::layouts::STORED)),
        None if name == Level::Stage2.name() || name == Level::Stage3.name() => uses_deepspeed && subject.devices > 1,
        None if name == "fsdp" => !uses_deepspeed,
        None => !name.starts_with("zero"),
    }
}
