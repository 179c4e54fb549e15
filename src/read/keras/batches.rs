//! The batches that a script feeds to its model.

use super::script::{samples, tokens};
use super::training::number;
use crate::basis::{Basis, Found};
use crate::python::{Call, Trace, Value};
use crate::read::facts;
use crate::run::Fact;
use crate::run::layouts::{Batch, Samples};
use crate::versions::GENERATE_SPLITS_BATCH;

/// What `fit`, `evaluate` and `predict` cut arrays into when they are given no size.
const DEFAULT: u64 = 32;

/// The size with which a dataset is batched last. `own` is the size that the call itself asks for.
fn of_dataset<'a>(data: &Value, own: Option<&'a Value>, trace: &'a Trace) -> Option<&'a Value> {
    for source in trace.lineage(data.result_of()).take(50).filter_map(|id| trace.calls.get(id)) {
        match source.name() {
            "batch" | "padded_batch" | "rebatch" => return source.argument(0, "batch_size").or(source.hidden.as_ref()),
            "unbatch" | "flat_map" | "bucket_by_sequence_length" => break,
            // Their `batch_size` is how many rows they work on at a time.
            "map" | "filter" | "load_dataset" => {}
            _ if own.is_none() && source.keyword("batch_size").is_some() => return source.keyword("batch_size"),
            _ => {}
        }
    }
    own
}

fn own_size(call: &Call) -> Option<&Value> {
    call.argument(if call.name() == "predict" { 1 } else { 2 }, "batch_size")
        .or(call.hidden.as_ref())
        .filter(|size| !size.is_none())
}

/// The batch size that the script asks of `fit`, `evaluate` or `predict`.
pub(super) fn asked(call: &Call, trace: &Trace) -> Fact<u64> {
    facts::fact(trace, size_of(call, trace), number)
}

/// The largest batch that `fit` trains on. Lists and arrays are cut up even when it is given no size.
pub(super) fn trained(call: &Call, trace: &Trace) -> Fact<u64> {
    let size = asked(call, trace);
    match call.argument(0, "x").and_then(|data| samples(trace, data)) {
        Some(count) if size.is_absent() => Fact::at(count.min(DEFAULT), call.span),
        _ => size,
    }
}

/// The length of the sequences that `fit` is given as tokens.
pub(super) fn length(call: &Call, trace: &Trace) -> Fact<u64> {
    let width = call.argument(0, "x").and_then(|data| tokens(trace, data));
    let array = call.argument(0, "x").and_then(|data| trace.call_of(&data.get("token_ids")?));
    let is_made_up = |array: &&Call| matches!(array.name(), "zeros" | "ones" | "empty" | "full");
    let shape = array.filter(is_made_up).and_then(|array| array.argument(0, "shape")).filter(|shape| shape.is_opaque());
    width.map_or_else(|| facts::fact(trace, shape, Value::as_u64), |width| Fact::at(width, call.span))
}

fn size_of<'a>(call: &'a Call, trace: &'a Trace) -> Option<&'a Value> {
    let own = own_size(call);
    call.argument(0, "x").map_or(own, |data| of_dataset(data, own, trace))
}

fn found(size: &Value) -> Option<Found<u64>> {
    Some(Found { value: number(size)?, span: size.span })
}

/// How many prompts a call of `generate` is given.
pub(super) fn prompts(call: &Call, trace: &Trace) -> Option<Found<u64>> {
    let data = call.argument(0, "inputs")?;
    Some(Found { value: data.as_str().map(|_| 1).or_else(|| samples(trace, data))?, span: call.span })
}

/// Every batch of one call whose size is known.
pub(super) fn fed(call: &Call, trace: &Trace, basis: &Basis) -> Vec<Batch> {
    let count = call.argument(0, "x").and_then(|data| samples(trace, data));
    let of_data = |kind, size: u64| Batch::Samples(kind, Found { value: size, span: call.span });
    match call.name() {
        "train_on_batch" => count.map(|count| of_data(Samples::All, count)).into_iter().collect(),
        "generate" => {
            let prompts = prompts(call, trace).filter(|_| basis.has(&GENERATE_SPLITS_BATCH));
            prompts.map(|prompts| Batch::Samples(Samples::Prompts, prompts)).into_iter().collect()
        }
        "fit" | "evaluate" | "predict" => {
            let asked = size_of(call, trace).and_then(found);
            let size = asked.as_ref().map(|size| size.value).or(own_size(call).is_none().then_some(DEFAULT));
            let mut batches = match count.zip(size).filter(|_| call.keyword("validation_split").is_none()) {
                Some((count, size)) if count < size => vec![of_data(Samples::All, count)],
                Some((count, size)) => vec![
                    asked.map_or(of_data(Samples::Default, size), Batch::Asked),
                    of_data(Samples::Last, count % size),
                ],
                None => asked.map(Batch::Asked).into_iter().collect(),
            };
            let own = call.keyword("validation_batch_size");
            let validation = call.keyword("validation_data").and_then(|data| of_dataset(data, own, trace));
            batches.extend(validation.and_then(found).map(Batch::Asked));
            batches
        }
        _ => Vec::new(),
    }
}
