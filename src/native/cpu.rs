//! Devices as threads.

use gemm::Parallelism;
use rayon::prelude::*;

use super::array::CHUNK;
use super::backend::{Adapter, Backend, Multiplication};
use super::matrix::{self, Matrix, Mode};
use super::moves::Moves;
use crate::error::Result;
use crate::words;

#[derive(Default)]
pub(crate) struct Cpu;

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
        Buffer { data: vec![0.0; shape.iter().product()], blank: true }
    }

    fn upload(&self, _device: u64, _shape: &[usize], data: Vec<f32>) -> Buffer {
        Buffer { data, blank: false }
    }

    fn download(&self, buffer: &Buffer) -> Result<Vec<f32>> {
        Ok(buffer.data.clone())
    }

    fn multiply(&self, into: &mut Buffer, left: &Buffer, right: &Buffer, product: Multiplication) {
        let Multiplication { m, n, k, left_transposed, right_transposed, scale } = product;
        let left = if left_transposed { Matrix::new(&left.data, k).transposed() } else { Matrix::new(&left.data, m) };
        let right =
            if right_transposed { Matrix::new(&right.data, n).transposed() } else { Matrix::new(&right.data, k) };
        let mode = if std::mem::take(&mut into.blank) { Mode::Overwrite } else { Mode::Add };
        matrix::multiply(&mut into.data, mode, left, right, scale, Parallelism::Rayon(0));
    }

    fn add(&self, into: &mut Buffer, from: &Buffer, moves: &Moves) {
        into.blank = false;
        let rows = into.data.par_chunks_mut(moves.to_width).zip(from.data.par_chunks(moves.from_width));
        rows.take(moves.rows).with_min_len(CHUNK.div_ceil(moves.to_width)).for_each(|(target, source)| {
            for run in &moves.runs {
                add_slices(&mut target[run.to..][..run.length], &source[run.from..][..run.length]);
            }
        });
    }

    fn finish(&self) -> Result<()> {
        Ok(())
    }
}

fn add_slices(target: &mut [f32], source: &[f32]) {
    if target.len() > CHUNK {
        target.par_chunks_mut(CHUNK).zip(source.par_chunks(CHUNK)).for_each(|(to, from)| add_slices(to, from));
    } else {
        target.iter_mut().zip(source).for_each(|(to, from)| *to += from);
    }
}
