//! How much memory a trial needs, and how much there is.

use std::fs;

use super::cluster::{spent_after, stored_elements};
use super::trial::Trial;
use crate::cost::communication::program::{Id, Program};
use crate::model::elements;

/// Where the system does not say.
const ASSUMED: u64 = 16 << 30;

fn sum(sizes: impl IntoIterator<Item = u64>) -> u64 {
    sizes.into_iter().fold(0, u64::saturating_add)
}

/// Bytes at the fullest moment, counting the devices' memory as the host's.
pub(super) fn needed(trial: &Trial) -> u64 {
    let program = &trial.program;
    let whole = |id: &Id| elements(&program.tensors[*id].shape());
    let inputs = sum(program.inputs.iter().map(whole));
    let largest = program.inputs.iter().map(whole).max().unwrap_or(0);

    // The reference copies a kernel to merge or reorder it, and takes its gradient.
    let copied = trial.layers.iter().filter(|layer| layer.adapter.is_some() || !layer.kernel.weight.order.is_sorted());
    let copies: Vec<_> = copied.map(|layer| elements(&layer.kernel.weight.shape())).collect();
    let activations = program.tensors.iter().filter(|tensor| ["x", "dy"].contains(&tensor.name));
    let activations = activations.map(|tensor| elements(&tensor.shape())).max().unwrap_or(0).saturating_mul(4);
    let reference = sum([inputs, sum(copies.iter().copied()), copies.iter().copied().max().unwrap_or(0), activations]);

    let results = sum(program.outputs.iter().map(whole)).saturating_mul(2);
    let fullest = reference.max(inputs.saturating_add(largest)).max(on_devices(program));
    fullest.saturating_add(results).saturating_mul(size_of::<f32>() as u64)
}

/// The most elements that the devices hold at once.
fn on_devices(program: &Program) -> u64 {
    let stored = |id: &Id| stored_elements(&program.tensors[*id]);
    let mut held = sum(program.inputs.iter().map(stored));
    let mut most = held;
    for (step, spent) in program.steps.iter().zip(spent_after(program)) {
        held = held.saturating_add(stored(&step.result));
        most = most.max(held.saturating_sub(step.onto.as_ref().map_or(0, stored)));
        held = held.saturating_sub(sum(spent.iter().map(stored)));
    }
    most
}

/// Bytes that this process may still take.
pub(super) fn available() -> u64 {
    let number = |path: &str, label: &str| {
        let text = fs::read_to_string(path).ok()?;
        text.lines().find_map(|line| line.strip_prefix(label)?.split_whitespace().next()?.parse::<u64>().ok())
    };
    let system = number("/proc/meminfo", "MemAvailable:").map(|kib| kib.saturating_mul(1024));
    let container = number("/sys/fs/cgroup/memory.max", "")
        .map(|limit| limit.saturating_sub(number("/sys/fs/cgroup/memory.stat", "anon ").unwrap_or(0)));
    let address_space = number("/proc/self/limits", "Max address space")
        .map(|limit| limit.saturating_sub(number("/proc/self/status", "VmSize:").unwrap_or(0).saturating_mul(1024)));
    [system, container, address_space].into_iter().flatten().min().unwrap_or(ASSUMED)
}
