//! Compares and copies tensors' bytes through buffers of a fixed size.

use std::hash::{DefaultHasher, Hasher};
use std::io::{self, Write};
use std::ops::Range;

use super::source::Sources;
use crate::advice::repair::{Output, Piece, Plan, Refusal};
use crate::error::{Error, Result};
use crate::maps::{HashMap, IndexMap};
use crate::model::elements;
use crate::words::code;

/// How many bytes are in flight. Every element size divides it.
const BUFFER: u64 = 1 << 20;

/// How much of each shard is looked at to tell two ranks apart.
const SAMPLE: u64 = 4 << 10;

/// Each stretch of `range` that fits the buffer, as its start and length.
fn stretches(range: Range<u64>) -> impl Iterator<Item = (u64, usize)> {
    let end = range.end;
    range.step_by(BUFFER as usize).map(move |start| (start, (end - start).min(BUFFER) as usize))
}

/// Checks what headers cannot show: that copies agree, and that no rank stands in for another.
pub(super) fn verify(plan: &Plan, sources: &mut Sources) -> Result<Result<(), Refusal>> {
    let mut refusal = || {
        for output in plan.outputs.iter().filter(|output| output.is_copied()) {
            if let Some(other) = differing_copy(output, sources)? {
                return Ok(Some(plan.unequal_copies(output, &output.pieces[0].file.name, &other.file.name)));
            }
        }
        repeated_rank(plan, sources)
    };
    Ok(refusal().map_err(|error: io::Error| Error::new(error.to_string()))?.map_or(Ok(()), Err))
}

fn differing_copy<'a>(output: &'a Output, sources: &mut Sources) -> io::Result<Option<&'a Piece<'a>>> {
    let Some((first, others)) = output.pieces.split_first() else { return Ok(None) };
    for (start, length) in stretches(0..first.tensor.bytes()) {
        let (mut wanted, mut found) = (vec![0; length], vec![0; length]);
        sources.read(first, start, &mut wanted)?;
        for other in others {
            sources.read(other, start, &mut found)?;
            if found != wanted {
                return Ok(Some(other));
            }
        }
    }
    Ok(None)
}

/// Two files whose shards all start alike are one rank twice, unless those are an untrained B's zeros.
fn repeated_rank(plan: &Plan, sources: &mut Sources) -> io::Result<Option<Refusal>> {
    let mut digests = IndexMap::<u32, (&Piece, DefaultHasher)>::default();
    for output in plan.outputs.iter().filter(|output| output.join.is_some()) {
        for piece in &output.pieces {
            let mut sample = vec![0; piece.tensor.bytes().min(SAMPLE) as usize];
            sources.read(piece, 0, &mut sample)?;
            if sample.iter().any(|byte| *byte != 0) {
                digests.entry(piece.file.file).or_insert((piece, DefaultHasher::new())).1.write(&sample);
            }
        }
    }
    let mut seen = HashMap::default();
    Ok(digests.values().find_map(|(piece, digest)| {
        let (earlier, later) = (code(&seen.insert(digest.finish(), *piece)?.file.name), code(&piece.file.name));
        let reason = format!("{earlier} and {later} hold the same shards, so a rank is missing");
        Some(Refusal::new(reason, "give one file for each tensor-parallel rank, from one data-parallel replica"))
    }))
}

pub(super) fn write(plan: &Plan, sources: &mut Sources, writer: &mut dyn Write) -> io::Result<()> {
    writer.write_all(&plan.header())?;
    let mut buffer = vec![0; BUFFER as usize];
    for output in plan.outputs.iter().filter(|output| elements(&output.shape) > 0) {
        // Each index of the dimensions before the joined one takes a slab from every shard in turn.
        let (slabs, pieces) = match output.join {
            Some(dimension) => (elements(&output.shape[..dimension]), &output.pieces[..]),
            None => (1, &output.pieces[..1]),
        };
        for slab in 0..slabs {
            for piece in pieces {
                let bytes = piece.tensor.bytes() / slabs;
                for (start, length) in stretches(slab * bytes..(slab + 1) * bytes) {
                    sources.read(piece, start, &mut buffer[..length])?;
                    writer.write_all(&buffer[..length])?;
                }
            }
        }
    }
    Ok(())
}
