// Adds `scale` times a matrix product to `result`.
//
// A workgroup makes a tile of 32 rows by 128 columns. It stages 16 steps of both operands in workgroup memory, and
// each of its 64 invocations keeps 8 by 8 sums in four 4 by 4 matrices.

struct Parameters {
    m: u32,
    n: u32,
    k: u32,
    scale: f32,
    // For each matrix: where it starts, and the steps from row to row and from column to column.
    left: vec4<u32>,
    right: vec4<u32>,
    result: vec4<u32>,
}

@group(0) @binding(0) var<uniform> p: Parameters;
@group(0) @binding(1) var<storage, read_write> result: array<f32>;
@group(0) @binding(2) var<storage, read> left: array<f32>;
@group(0) @binding(3) var<storage, read> right: array<f32>;

const DEPTH = 16u;
const THREADS = 64u;
// In vectors of four.
const TILE_ROWS = 8u;
const TILE_COLUMNS = 32u;
const LANES = vec4(0u, 1u, 2u, 3u);

var<workgroup> left_tile: array<vec4<f32>, DEPTH * TILE_ROWS>;
var<workgroup> right_tile: array<vec4<f32>, DEPTH * TILE_COLUMNS>;

// Rows and columns past the edge repeat the last one. Their sums are never stored.
fn four_rows(row: u32, step: u32) -> vec4<f32> {
    let at = p.left.x + min(row + LANES, vec4(p.m - 1u)) * p.left.y + min(step, p.k - 1u) * p.left.z;
    return select(vec4(0.0), vec4(left[at.x], left[at.y], left[at.z], left[at.w]), step < p.k);
}

fn four_columns(step: u32, column: u32) -> vec4<f32> {
    let at = p.right.x + min(step, p.k - 1u) * p.right.y + min(column + LANES, vec4(p.n - 1u)) * p.right.z;
    return vec4(right[at.x], right[at.y], right[at.z], right[at.w]);
}

fn outer(rows: vec4<f32>, columns: vec4<f32>) -> mat4x4<f32> {
    return mat4x4(rows.x * columns, rows.y * columns, rows.z * columns, rows.w * columns);
}

fn store_row(row: u32, column: u32, sums: vec4<f32>) {
    if row >= p.m {
        return;
    }
    let at = p.result.x + row * p.result.y + column;
    let values = p.scale * sums;
    if column < p.n { result[at] += values.x; }
    if column + 1u < p.n { result[at + 1u] += values.y; }
    if column + 2u < p.n { result[at + 2u] += values.z; }
    if column + 3u < p.n { result[at + 3u] += values.w; }
}

fn store(row: u32, column: u32, sums: mat4x4<f32>) {
    store_row(row, column, sums[0]);
    store_row(row + 1u, column, sums[1]);
    store_row(row + 2u, column, sums[2]);
    store_row(row + 3u, column, sums[3]);
}

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) group: vec3<u32>, @builtin(local_invocation_index) thread: u32) {
    let first_row = group.y * TILE_ROWS * 4u;
    let first_column = group.x * TILE_COLUMNS * 4u;
    let row = thread / (TILE_COLUMNS / 2u) * 2u;
    let column = thread % (TILE_COLUMNS / 2u) * 2u;
    var top_left = mat4x4<f32>();
    var top_right = mat4x4<f32>();
    var bottom_left = mat4x4<f32>();
    var bottom_right = mat4x4<f32>();

    for (var start = 0u; start < p.k; start += DEPTH) {
        for (var i = thread; i < DEPTH * TILE_ROWS; i += THREADS) {
            left_tile[i] = four_rows(first_row + i % TILE_ROWS * 4u, start + i / TILE_ROWS);
        }
        for (var i = thread; i < DEPTH * TILE_COLUMNS; i += THREADS) {
            right_tile[i] = four_columns(start + i / TILE_COLUMNS, first_column + i % TILE_COLUMNS * 4u);
        }
        workgroupBarrier();
        for (var step = 0u; step < DEPTH; step++) {
            let top = left_tile[step * TILE_ROWS + row];
            let bottom = left_tile[step * TILE_ROWS + row + 1u];
            let near = right_tile[step * TILE_COLUMNS + column];
            let far = right_tile[step * TILE_COLUMNS + column + 1u];
            top_left += outer(top, near);
            top_right += outer(top, far);
            bottom_left += outer(bottom, near);
            bottom_right += outer(bottom, far);
        }
        workgroupBarrier();
    }

    let y = first_row + row * 4u;
    let x = first_column + column * 4u;
    store(y, x, top_left);
    store(y, x + 4u, top_right);
    store(y + 4u, x, bottom_left);
    store(y + 4u, x + 4u, bottom_right);
}
