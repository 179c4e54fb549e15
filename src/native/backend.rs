//! The few things that a processor must do to be a device.

use serde::Serialize;

use super::moves::Moves;
use crate::error::Result;

/// `scale` times the product of an `m × k` and a `k × n` matrix, both row-major unless transposed.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Multiplication {
    pub m: usize,
    pub n: usize,
    pub k: usize,
    pub left_transposed: bool,
    pub right_transposed: bool,
    pub scale: f32,
    /// How many devices make such a product at the same time.
    pub devices: usize,
}

/// What the logical devices run on.
#[derive(Clone, Debug, Serialize)]
pub(crate) struct Adapter {
    pub name: String,
    /// Whether it is a GPU that the CPU only imitates.
    pub software: bool,
}

/// Work may be queued. A failure then shows in the next `finish` or `download`.
pub(crate) trait Backend: Sync {
    /// Float32 elements, row-major.
    type Buffer: Send + Sync;

    const NAME: &'static str;

    fn adapters(&self) -> Vec<Adapter>;

    fn zeros(&self, device: u64, shape: &[usize]) -> Self::Buffer;

    fn upload(&self, device: u64, shape: &[usize], data: Vec<f32>) -> Self::Buffer;

    fn download(&self, buffer: &Self::Buffer) -> Result<Vec<f32>>;

    /// Adds a product to `into`. No size is zero.
    fn multiply(&self, into: &mut Self::Buffer, left: &Self::Buffer, right: &Self::Buffer, product: Multiplication);

    /// Adds elements of `from` to `into`. It moves at least one.
    fn add(&self, into: &mut Self::Buffer, from: &Self::Buffer, moves: &Moves);

    /// Waits until all work is done.
    fn finish(&self) -> Result<()>;
}
