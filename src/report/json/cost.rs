//! Memory and communication, as JSON.

use serde::{Serialize, Serializer};

use crate::cost::{Cost, Share, Verdict, communication};

#[derive(Default, Serialize)]
pub(super) struct Memory<'a> {
    weights: Option<u64>,
    #[serde(flatten, serialize_with = "bytes_by_kind")]
    shares: &'a [Share],
    total: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    low: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    high: Option<u64>,
    between: Vec<Between>,
    exact: Vec<&'static str>,
    estimated: Vec<&'static str>,
    host: Option<u64>,
    fit: Option<Fit<'a>>,
}

#[derive(Serialize)]
struct Between {
    what: &'static str,
    bytes: u64,
}

fn bytes_by_kind<S: Serializer>(shares: &[Share], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_map(shares.iter().map(|share| (share.name, share.bytes)))
}

#[derive(Serialize)]
struct Fit<'a> {
    accelerator: &'a str,
    limit: u64,
    verdict: &'static str,
    largest_batch: Option<u64>,
    longest_sequence: Option<u64>,
    remedy: Option<&'a str>,
}

pub(super) fn memory(cost: &Cost) -> Memory<'_> {
    let names = |exact| cost.shares.iter().filter(|share| share.exact == exact).map(|share| share.name).collect();
    let fit = cost.fit.as_ref().map(|fit| Fit {
        accelerator: &fit.accelerator,
        limit: fit.limit,
        verdict: match fit.verdict {
            Verdict::Fits => "fits",
            Verdict::Tight => "tight",
            Verdict::OutOfMemory => "out-of-memory",
            Verdict::Unknown => "unknown",
        },
        largest_batch: fit.largest_batch,
        longest_sequence: fit.longest_sequence,
        remedy: fit.remedy.as_deref(),
    });
    Memory {
        weights: Some(cost.weights),
        shares: &cost.shares,
        total: cost.shares.iter().map(|share| share.bytes).reduce(u64::saturating_add),
        low: Some(cost.range.low),
        high: cost.range.high,
        between: cost.range.between.iter().map(|&(what, bytes)| Between { what, bytes }).collect(),
        exact: names(true),
        estimated: names(false),
        host: cost.host,
        fit,
    }
}

#[derive(Default, Serialize)]
pub(super) struct Communication {
    total: u64,
    layers: Vec<Traffic>,
}

#[derive(Serialize)]
struct Traffic {
    path: String,
    count: u64,
    transfers: Vec<Transfer>,
}

#[derive(Serialize)]
struct Transfer {
    collective: &'static str,
    axis: String,
    tensor: &'static str,
    pass: &'static str,
    bytes: u64,
}

pub(super) fn communication(step: Vec<communication::Traffic>) -> Communication {
    let total = communication::total(&step);
    let layers = step.into_iter().map(|traffic| {
        let transfers = traffic.transfers.into_iter().map(|transfer| Transfer {
            collective: transfer.collective.name(),
            axis: transfer.axis,
            tensor: transfer.tensor,
            pass: if transfer.backward { "backward" } else { "forward" },
            bytes: transfer.bytes,
        });
        Traffic { path: traffic.path, count: traffic.layers, transfers: transfers.collect() }
    });
    Communication { total, layers: layers.collect() }
}
