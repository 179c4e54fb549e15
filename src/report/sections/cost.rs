//! Memory by kind, the fit, and communication.

use super::Column::{Left, Right};
use super::{Cell, Section, Tone, Topic};
use crate::cost::communication::{self, Traffic};
use crate::cost::{Cost, Fit, Verdict};
use crate::maps::IndexMap;
use crate::words;

pub(super) fn memory(cost: &Cost) -> Section {
    let shares = || cost.shares.iter().filter(|share| share.bytes > 0);
    let mut rows: Vec<_> = shares().map(|share| amount(share.name, share.bytes, share.exact)).collect();
    let total = shares().map(|share| share.bytes).reduce(u64::saturating_add);
    rows.extend(total.map(|total| amount("total", total, shares().all(|share| share.exact))));
    let fit = cost.fit.as_ref();
    let is_partial = !cost.shares.iter().any(|share| share.name == "activations");
    Section::new(Topic::Memory, &[Left("kind"), Right("size"), Left("basis")], rows.into_iter())
        .remark(is_partial.then(|| "The total leaves out activations, which could not be estimated.".to_owned()))
        .remark(
            (!cost.step.trains).then(|| "The script trains nothing, so this is the memory of generating.".to_owned()),
        )
        .remark(Some(verdict(cost)))
        .remark(
            cost.range.high.map(|_| format!("The upper figure also allows for {}.", cost.range.explain(usize::MAX))),
        )
        .remark(fit.and_then(room))
        .remark(fit.and_then(|fit| Some(format!("To make it fit: {}.", fit.remedy.as_ref()?.trim_end_matches('.')))))
        .remark(cost.host.map(|host| format!("Loading takes about {} of host RAM.", words::bytes(host))))
}

fn amount(kind: &str, bytes: u64, exact: bool) -> Vec<Cell> {
    let (tone, sign, basis) = if exact { (Tone::Plain, "", "exact") } else { (Tone::Estimate, "≈ ", "estimated") };
    vec![Tone::Plain.cell(kind), tone.cell(format!("{sign}{}", words::bytes(bytes))), tone.cell(basis)]
}

/// The range, and whether it fits.
pub(crate) fn verdict(cost: &Cost) -> String {
    let need = format!("A step needs {} on each device.", cost.range);
    let Some(fit) = &cost.fit else { return need };
    let device = format!("{} ({} usable)", fit.accelerator, words::bytes(fit.limit));
    match fit.verdict {
        Verdict::Fits => format!("{need} It fits {device}."),
        Verdict::Tight => format!("{need} It may not fit {device}."),
        Verdict::OutOfMemory => format!("{need} It does not fit {device}."),
        Verdict::Unknown => format!("{need} It is not known whether it fits {device}."),
    }
}

fn room(fit: &Fit) -> Option<String> {
    let batch = fit.largest_batch.map(|batch| format!("a batch of {}", words::number(batch)));
    let sequence = fit.longest_sequence.map(|length| format!("a sequence of {}", words::count(length, "token")));
    let most = words::list(batch.into_iter().chain(sequence), "or");
    (!most.is_empty()).then(|| format!("With nothing else changed, the most that fits is {most}."))
}

pub(super) fn communication(traffic: &[Traffic]) -> Section {
    let rows = traffic.iter().map(|layer| {
        let mut tensors = IndexMap::<_, Vec<_>>::default();
        for transfer in &layer.transfers {
            let names = tensors.entry((transfer.collective, &transfer.axis)).or_default();
            if !names.contains(&transfer.tensor) {
                names.push(transfer.tensor);
            }
        }
        let collectives = tensors
            .into_iter()
            .map(|((collective, axis), names)| format!("{} {} on {axis}", collective.name(), names.join(", ")));
        vec![
            Tone::Code.cell(&layer.path),
            Tone::Plain.cell(words::number(layer.layers)),
            Tone::Plain.cell(words::bytes(communication::total(std::slice::from_ref(layer)))),
            Tone::Plain.cell(words::join(collectives, "; ")),
        ]
    });
    let total = communication::total(traffic);
    Section::new(Topic::Communication, &[Left("layer"), Right("count"), Right("sent"), Left("collectives")], rows)
        .remark((total > 0).then(|| format!("Each device sends {}.", words::bytes(total))))
}
