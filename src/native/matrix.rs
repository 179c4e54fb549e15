//! Matrix products on the CPU, through the `gemm` crate, which picks its vector kernels at run time.

use std::ops::Range;

use gemm::Parallelism;
use rayon::prelude::*;

use super::array::zeroed;

/// Up to this many rows, a product takes as long as reading its right side does.
const FEW_ROWS: usize = 48;
/// How many rows of a wide right side are read abreast: few enough for the processor to prefetch them all.
const ROWS_ABREAST: usize = 48;
/// How many columns of a product of few rows one task makes, so that they stay in the cache.
const COLUMNS_AT_ONCE: usize = 1536;

/// Part of a row-major matrix, or its transpose.
#[derive(Clone, Copy)]
pub(super) struct Matrix<'a> {
    /// It starts at the first element, and reaches at least to the last.
    data: &'a [f32],
    rows: usize,
    columns: usize,
    row_stride: usize,
    column_stride: usize,
}

impl<'a> Matrix<'a> {
    pub fn new(data: &'a [f32], rows: usize) -> Self {
        let columns = data.len() / rows;
        Self { data, rows, columns, row_stride: columns, column_stride: 1 }
    }

    pub fn transposed(self) -> Self {
        let Self { data, rows, columns, row_stride, column_stride } = self;
        Self { data, rows: columns, columns: rows, row_stride: column_stride, column_stride: row_stride }
    }

    /// Those of the rows that it has.
    fn rows(self, range: Range<usize>) -> Self {
        let rows = range.end.min(self.rows).saturating_sub(range.start);
        Self { data: &self.data[range.start * self.row_stride..], rows, ..self }
    }

    fn columns(self, range: Range<usize>) -> Self {
        self.transposed().rows(range).transposed()
    }

    fn row(self, row: usize) -> impl Iterator<Item = f32> {
        self.data[row * self.row_stride..].iter().step_by(self.column_stride).take(self.columns).copied()
    }

    /// `scale` times the product, on all threads.
    pub fn times(self, right: Self, scale: f32) -> Vec<f32> {
        let mut product = zeroed(self.rows * right.columns);
        multiply(&mut product, Mode::Overwrite, self, right, scale, Parallelism::Rayon(0));
        product
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Mode {
    Overwrite,
    Add,
}

/// As [`multiply`], choosing the faster way for the shape.
pub(super) fn multiply_tuned(
    into: &mut [f32],
    mode: Mode,
    left: Matrix,
    right: Matrix,
    scale: f32,
    threads: Parallelism,
) {
    if left.rows > FEW_ROWS || left.columns <= FEW_ROWS || right.columns <= FEW_ROWS {
        return multiply(into, mode, left, right, scale, threads);
    }
    let flipped = flipped_product(left, right, scale);
    let product = Matrix::new(&flipped, right.columns).transposed();
    for (row, target) in into.chunks_mut(right.columns).enumerate() {
        let pairs = target.iter_mut().zip(product.row(row));
        match mode {
            Mode::Overwrite => pairs.for_each(|(to, from)| *to = from),
            Mode::Add => pairs.for_each(|(to, from)| *to += from),
        }
    }
}

/// The transpose of a product of few rows.
///
/// gemm repacks whichever side runs along the result's rows, which for a large right side costs more than the
/// arithmetic. Flipped, the few rows fill the vector lanes, and the large side is read once, where it lies.
fn flipped_product(left: Matrix, right: Matrix, scale: f32) -> Vec<f32> {
    let (few, depth, large) = (left.rows, left.columns, right.transposed());
    let mut small = Vec::with_capacity(few * depth);
    (0..depth).for_each(|term| small.extend(left.transposed().row(term)));
    let small = Matrix::new(&small, depth);
    // Either way, gemm walks along a few of the large side's stored rows at a time.
    let (width, terms) = if large.column_stride == 1 { (ROWS_ABREAST, depth) } else { (COLUMNS_AT_ONCE, ROWS_ABREAST) };
    let mut product = vec![0.0; few * right.columns];
    product.par_chunks_mut(width * few).enumerate().for_each(|(index, part)| {
        let large = large.rows(index * width..(index + 1) * width);
        for start in (0..depth).step_by(terms) {
            let span = start..start + terms;
            multiply(part, Mode::Add, large.columns(span.clone()), small.rows(span), scale, Parallelism::None);
        }
    });
    product
}

/// Puts `scale` times the product into a row-major matrix.
#[allow(unsafe_code, reason = "gemm takes raw pointers")]
pub(super) fn multiply(into: &mut [f32], mode: Mode, left: Matrix, right: Matrix, scale: f32, threads: Parallelism) {
    assert!(left.columns == right.rows && into.len() == left.rows * right.columns, "the matrices do not fit together");
    // SAFETY: a `Matrix` lies within its slice by construction, the assertion holds the sizes to those of the
    // slices, and `into` is borrowed exclusively.
    unsafe {
        gemm::gemm(
            left.rows,
            right.columns,
            left.columns,
            into.as_mut_ptr(),
            1,
            right.columns as isize,
            mode == Mode::Add,
            left.data.as_ptr(),
            left.column_stride as isize,
            left.row_stride as isize,
            right.data.as_ptr(),
            right.column_stride as isize,
            right.row_stride as isize,
            1.0,
            scale,
            false,
            false,
            false,
            threads,
        );
    }
}
