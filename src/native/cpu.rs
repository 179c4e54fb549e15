//! Devices as threads.

use gemm::Parallelism;
use rayon::prelude::*;

use super::array::{CHUNK, zeroed};
use super::backend::{Adapter, Backend, Multiplication};
use super::matrix::{self, Matrix, Mode};
use super::moves::Moves;
use crate::error::Result;
use crate::words;

/// In gemm's register tiles. The flipped product of few tokens stays below it, and so packs no kernel.
const PACKING_THRESHOLD: usize = 8;

pub(crate) struct Cpu(());

impl Cpu {
    pub fn new() -> Self {
        // By default gemm reads a narrow product's operand in place, where rows a power of two apart evict one
        // another from the cache. Packing them is cheaper.
        gemm::set_rhs_packing_threshold(PACKING_THRESHOLD);
        Self(())
    }
}

pub(crate) struct Buffer {
    data: Vec<f32>,
    /// Whether it is still all zeros, which a product then need not read.
    blank: bool,
}

impl Backend for Cpu {
    type Buffer = Buffer;

    const NAME: &'static str = "cpu";

    fn adapters(&self) -> Vec<Adapter> {
        vec![Adapter { name: words::count(rayon::current_num_threads() as u64, "thread"), software: false }]
    }

    fn zeros(&self, _device: u64, shape: &[usize]) -> Buffer {
        Buffer { data: zeroed(shape.iter().product()), blank: true }
    }

    fn upload(&self, _device: u64, _shape: &[usize], data: Vec<f32>) -> Buffer {
        Buffer { data, blank: false }
    }

    fn download(&self, buffer: &Buffer) -> Result<Vec<f32>> {
        Ok(buffer.data.clone())
    }

    fn multiply(&self, into: &mut Buffer, left: &Buffer, right: &Buffer, product: Multiplication) {
        let Multiplication { m, n, k, left_transposed, right_transposed, scale, devices } = product;
        let left = if left_transposed { Matrix::new(&left.data, k).transposed() } else { Matrix::new(&left.data, m) };
        let right =
            if right_transposed { Matrix::new(&right.data, n).transposed() } else { Matrix::new(&right.data, k) };
        let mode = if std::mem::take(&mut into.blank) { Mode::Overwrite } else { Mode::Add };
        // Threads that have a device each never wait for one another.
        let keeps_all_busy = devices.is_multiple_of(rayon::current_num_threads());
        let threads = if keeps_all_busy { Parallelism::None } else { Parallelism::Rayon(0) };
        matrix::multiply_tuned(&mut into.data, mode, left, right, scale, threads);
    }

    fn add(&self, into: &mut Buffer, from: &Buffer, moves: &Moves) {
        // Reading fresh memory before writing it would fault each page in twice.
        let mode = if std::mem::take(&mut into.blank) && moves.runs.len() == 1 { Mode::Overwrite } else { Mode::Add };
        let rows = into.data.par_chunks_mut(moves.to_width).zip(from.data.par_chunks(moves.from_width));
        rows.take(moves.rows).with_min_len(CHUNK.div_ceil(moves.to_width)).for_each(|(target, source)| {
            for run in &moves.runs {
                put(&mut target[run.to..][..run.length], &source[run.from..][..run.length], mode);
            }
        });
    }

    fn finish(&self) -> Result<()> {
        Ok(())
    }
}

fn put(target: &mut [f32], source: &[f32], mode: Mode) {
    if target.len() > CHUNK {
        target.par_chunks_mut(CHUNK).zip(source.par_chunks(CHUNK)).for_each(|(to, from)| put(to, from, mode));
    } else if mode == Mode::Overwrite {
        target.copy_from_slice(source);
    } else {
        target.iter_mut().zip(source).for_each(|(to, from)| *to += from);
    }
}
