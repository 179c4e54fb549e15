//! A safe face for the `gemm` crate, which picks its vector kernels for the processor at run time.

use gemm::Parallelism;

/// A row-major matrix, or its transpose.
#[derive(Clone, Copy)]
pub(super) struct Matrix<'a> {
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

    /// `scale` times the product, on all threads.
    pub fn times(self, right: Self, scale: f32) -> Vec<f32> {
        let mut product = vec![0.0; self.rows * right.columns];
        multiply(&mut product, Mode::Overwrite, self, right, scale, Parallelism::Rayon(0));
        product
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Mode {
    Overwrite,
    Add,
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
