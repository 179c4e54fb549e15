//! Reads any stretch of a tensor's bytes, in row-major order, from the file that holds it.

use std::fs::File;
use std::io::{self, BufReader, Read, Seek, SeekFrom};
use std::path::Path;

use crate::advice::repair::Piece;
use crate::checkpoint::tensor::{Storage, Tensor};
use crate::checkpoint::{Checkpoint, zip};
use crate::cli::files;
use crate::error::{Error, Result};
use crate::maps::HashMap;

/// The checkpoints, open for reading only, by the index of their input.
pub(super) struct Sources(HashMap<u32, Source>);

struct Source {
    name: String,
    length: u64,
    file: BufReader<File>,
}

/// Bytes that lie together both in the storage and in the buffer being filled.
struct Stretch {
    from: u64,
    to: usize,
    length: usize,
}

impl Sources {
    pub fn open(ranks: &[Checkpoint], paths: &[&Path]) -> Result<Self> {
        let open = |rank: &Checkpoint| {
            let path = paths[rank.file as usize];
            if files::is_stdin(path) || !path.is_file() {
                return Err(Error::new(format!(
                    "{} is a stream, but `repair` needs a regular file; save it to one first",
                    rank.name
                )));
            }
            let source = File::open(path).and_then(|file| {
                Ok(Source { name: rank.name.clone(), length: file.metadata()?.len(), file: BufReader::new(file) })
            });
            Ok((rank.file, source.map_err(|error| Error::new(format!("cannot read {}: {error}", rank.name)))?))
        };
        ranks.iter().map(open).collect::<Result<_>>().map(Self)
    }

    /// Fills `buffer` with the piece's bytes from `start` on. Both are whole elements.
    pub fn read(&mut self, piece: &Piece, start: u64, buffer: &mut [u8]) -> io::Result<()> {
        let source = self.0.get_mut(&piece.file.file).ok_or(io::ErrorKind::NotFound)?;
        source
            .read(piece.tensor, start, buffer)
            .map_err(|error| io::Error::other(format!("cannot read {}: {error}", source.name)))
    }
}

impl Source {
    fn read(&mut self, tensor: &Tensor, start: u64, buffer: &mut [u8]) -> io::Result<()> {
        if tensor.bytes() > self.length {
            return Err(io::Error::other("it has a tensor that repeats its elements until it is larger than the file"));
        }
        let first = self.start_of(tensor.storage)? + tensor.offset * (tensor.element.bits / 8);
        let mut runs = match &tensor.strides {
            Some(strides) => strided_runs(tensor, strides, start, buffer.len()),
            None => vec![Stretch { from: start, to: 0, length: buffer.len() }],
        };
        // In the order of the file, so that a transposed matrix is not read one element at a time.
        runs.sort_unstable_by_key(|run| run.from);
        let mut position = self.file.seek(SeekFrom::Start(first))?;
        for Stretch { from, to, length } in runs {
            self.file.seek_relative((first + from).wrapping_sub(position) as i64)?;
            self.file.read_exact(&mut buffer[to..to + length])?;
            position = first + from + length as u64;
        }
        Ok(())
    }

    fn start_of(&mut self, storage: Storage) -> io::Result<u64> {
        match storage {
            Storage::At(start) => Ok(start),
            Storage::AfterZipHeader(start) => {
                let mut header = [0; zip::ENTRY_HEADER as usize];
                self.file.seek(SeekFrom::Start(start))?;
                self.file.read_exact(&mut header)?;
                Ok(start + zip::header_length(&header).ok_or_else(|| io::Error::other("the archive is damaged"))?)
            }
            Storage::Encoded => Err(io::Error::other("its data is compressed or big-endian")),
        }
    }
}

/// Where `length` bytes of a view, from `start` on, lie after its first element.
fn strided_runs(tensor: &Tensor, strides: &[u64], start: u64, length: usize) -> Vec<Stretch> {
    let width = (tensor.element.bits / 8).max(1);
    let row = if strides.last() == Some(&1) { tensor.shape.last().copied().unwrap_or(1) } else { 1 };
    let (mut runs, mut to) = (Vec::new(), 0);
    while to < length {
        let index = (start + to as u64) / width;
        let dimensions = tensor.shape.iter().zip(strides).rev();
        let (_, from) =
            dimensions.fold((index, 0), |(rest, from), (size, stride)| (rest / size, from + rest % size * stride));
        let run = ((row - index % row) * width).min((length - to) as u64) as usize;
        runs.push(Stretch { from: from * width, to, length: run });
        to += run;
    }
    runs
}
