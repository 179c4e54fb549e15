//! A tensor as several buffers, and operations as dispatches that each stay within one buffer of every operand.

use std::ops::Range;

use super::card::{Card, Dispatch};
use crate::native::backend::Multiplication;
use crate::native::moves::{Moves, Stretch};

/// The rows and columns that one workgroup of `product.wgsl` makes.
const TILE: [usize; 2] = [32, 128];
/// The most rows or columns of one dispatch, within every adapter's limit on workgroups.
const LONGEST_SIDE: usize = 1 << 20;
/// The most terms that one dispatch sums. Drivers end a shader that loops for too long, Mesa's without a word.
const LONGEST_SUM: usize = 4096;
/// The elements that one workgroup of `add.wgsl` is given: 16 for each invocation.
const ADD_GROUP: usize = 1024;
const MOST_GROUPS: usize = 65_535;

#[derive(Clone)]
pub(crate) struct Pages {
    /// Which adapter holds it.
    pub(super) home: usize,
    pub(super) shape: Vec<usize>,
    /// The elements of every buffer but the last: whole rows, however the tensor is viewed as a matrix.
    pub(super) page: usize,
    pub(super) buffers: Vec<wgpu::Buffer>,
}

impl Pages {
    pub(super) fn zeros(card: &Card, home: usize, shape: &[usize]) -> Self {
        let length: usize = shape.iter().product();
        let rows = (0..=shape.len()).map(|first| shape[first..].iter().product::<usize>());
        let longest_row = rows.filter(|row| (1..=card.capacity).contains(row)).max().unwrap_or(1);
        let page = card.capacity / longest_row * longest_row;
        let buffers = (0..length).step_by(page).map(|start| card.zeros(page.min(length - start))).collect();
        Self { home, shape: shape.to_vec(), page, buffers }
    }

    /// The buffer that holds an element, and its index there.
    fn locate(&self, index: usize) -> (&wgpu::Buffer, usize) {
        (&self.buffers[index / self.page], index % self.page)
    }

    /// How many elements from `index` on are in the same buffer.
    fn room(&self, index: usize) -> usize {
        self.page - index % self.page
    }
}

/// `0..length` in ranges that cross no multiple of any of the periods.
fn spans(length: usize, periods: &[usize]) -> Vec<Range<usize>> {
    let end_after = |start: usize| periods.iter().map(|period| (start / period + 1) * period).fold(length, usize::min);
    let next = |previous: &Range<usize>| (previous.end < length).then(|| previous.end..end_after(previous.end));
    std::iter::successors(Some(0..end_after(0)), next).collect()
}

/// `None` when a single row is larger than a buffer.
pub(super) fn product<'a>(
    result: &'a Pages,
    left: &'a Pages,
    right: &'a Pages,
    shape: Multiplication,
) -> Option<Vec<Dispatch<'a>>> {
    let Multiplication { m, n, k, left_transposed, right_transposed, scale, .. } = shape;
    let rows_per_page = |pages: &Pages, width: usize| pages.page.is_multiple_of(width).then(|| pages.page / width);
    let (mut along_m, mut along_n, mut along_k) =
        (vec![LONGEST_SIDE, rows_per_page(result, n)?], vec![LONGEST_SIDE], vec![LONGEST_SUM]);
    let left_strides = if left_transposed { [1, m] } else { [k, 1] };
    let right_strides = if right_transposed { [1, k] } else { [n, 1] };
    if left_transposed {
        along_k.push(rows_per_page(left, m)?)
    } else {
        along_m.push(rows_per_page(left, k)?)
    }
    if right_transposed {
        along_n.push(rows_per_page(right, k)?)
    } else {
        along_k.push(rows_per_page(right, n)?)
    }

    let mut dispatches = Vec::new();
    for rows in spans(m, &along_m) {
        for columns in spans(n, &along_n) {
            for terms in spans(k, &along_k) {
                let mut parameters = vec![rows.len() as u32, columns.len() as u32, terms.len() as u32, scale.to_bits()];
                let mut window = |pages: &'a Pages, [down, across]: [usize; 2], row: usize, column: usize| {
                    let (buffer, start) = pages.locate(row * down + column * across);
                    parameters.extend([start, down, across, 0].map(|value| value as u32));
                    buffer
                };
                let left = window(left, left_strides, rows.start, terms.start);
                let right = window(right, right_strides, terms.start, columns.start);
                let result = window(result, [n, 1], rows.start, columns.start);
                let groups = [columns.len().div_ceil(TILE[1]), rows.len().div_ceil(TILE[0])];
                dispatches.push(Dispatch { parameters, buffers: vec![result, left, right], groups });
            }
        }
    }
    Some(dispatches)
}

pub(super) fn addition<'a>(result: &'a Pages, source: &'a Pages, moves: &Moves) -> Vec<Dispatch<'a>> {
    let block = |rows: usize, run: Stretch| {
        let ((source, from), (result, to)) = (source.locate(run.from), result.locate(run.to));
        let parameters = [rows, run.length, from, moves.from_width, to, moves.to_width, 0, 0].map(|value| value as u32);
        let groups = [(rows * run.length).div_ceil(ADD_GROUP).min(MOST_GROUPS), 1];
        Dispatch { parameters: parameters.to_vec(), buffers: vec![result, source], groups }
    };
    let mut dispatches = Vec::new();
    for run in &moves.runs {
        let mut row = 0;
        while row < moves.rows {
            let mut rest =
                Stretch { from: run.from + row * moves.from_width, to: run.to + row * moves.to_width, ..*run };
            let rows_within =
                |room: usize, width: usize| room.checked_sub(run.length).map_or(0, |spare| spare / width + 1);
            let rows = rows_within(source.room(rest.from), moves.from_width)
                .min(rows_within(result.room(rest.to), moves.to_width))
                .min(moves.rows - row);
            if rows > 0 {
                dispatches.push(block(rows, rest));
            }
            // A run that crosses from one buffer to the next goes piece by piece.
            while rows == 0 && rest.length > 0 {
                let length = rest.length.min(source.room(rest.from)).min(result.room(rest.to));
                dispatches.push(block(1, Stretch { length, ..rest }));
                rest = Stretch { from: rest.from + length, to: rest.to + length, length: rest.length - length };
            }
            row += rows.max(1);
        }
    }
    dispatches
}
