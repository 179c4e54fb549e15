//! Compares each checkpoint with the model and the adapter config, or with itself where they are absent.

use super::Checkpoint;
use super::group::{Group, group};
use super::inventory::Inventory;
use super::key::{Factor, Key};
use super::misfit::{self, Comparison, Ranks};
use crate::checks::checkpoint::{self as checks, empty_tensor, missing_key, stray_prefix, unexpected_key};
use crate::error::Result;
use crate::maps::HashSet;
use crate::model::torch::LoraConfig;
use crate::model::{Framework, Model, Role};
use crate::python::Value;
use crate::setup::Setup;
use crate::words;

/// Endings of what files hold besides parameters.
const BUFFERS: [&str; 9] = [
    ".inv_freq",
    ".position_ids",
    ".masked_bias",
    ".attn.bias",
    ".attention.bias",
    ".e_score_correction_bias",
    ".running_mean",
    ".running_var",
    ".num_batches_tracked",
];

/// Endings that show that weights are packed, by bitsandbytes, GPTQ, AWQ, MXFP4 or compressed-tensors.
const PACKED: [&str; 7] = [".absmax", ".SCB", ".qweight", "_blocks", ".weight_packed", "_scale", "_scale_inv"];

/// Reports what is wrong with the checkpoints. `model` has its adapters when an adapter config was given.
pub(crate) fn inspect(
    checkpoints: &[Checkpoint],
    data: &[Value],
    model: Option<&Model>,
    setup: &mut Setup,
) -> Result<()> {
    if checkpoints.is_empty() {
        return Ok(());
    }
    for checkpoint in checkpoints {
        if let Some((_, class)) = checkpoint.unread.first() {
            let (count, name) = (words::count(checkpoint.unread.len() as u64, "tensor"), words::code(&checkpoint.name));
            setup.skip(format!("the shapes of {count} that {name} stores as {}", words::code(class)), None);
        }
    }
    let config = data.iter().find(|data| LoraConfig::recognise(data));
    let inventory = model.filter(|model| model.framework == Framework::Torch).map(Inventory::new);
    // A rank alone brings PEFT's default targets with it, which say nothing about the file.
    let only_rank = config.is_none() && setup.options.lora_rank.is_some() && setup.options.lora_targets.is_none();
    let reference = Reference {
        knows_targets: !only_rank && inventory.as_ref().is_some_and(|inventory| inventory.has_adapters),
        rank: setup.options.lora_rank.filter(|rank| *rank > 0).or_else(|| uniform_rank(config?)),
        inventory,
    };
    for group in group(checkpoints, setup) {
        reference.inspect(&group, setup);
    }
    setup.skip("the values in the tensors: only names and shapes are read", None);
    Ok(())
}

/// The `r` of an adapter config in which no module has a rank of its own.
fn uniform_rank(config: &Value) -> Option<u64> {
    let varies = |field| config.get(field).and_then(|value| value.truth()) == Some(true);
    config.get("r").filter(|_| !varies("rank_pattern") && !varies("target_parameters"))?.as_u64()
}

/// What checkpoints are held against.
struct Reference {
    inventory: Option<Inventory>,
    /// Whether the inventory's adapters are the ones that the user asked for.
    knows_targets: bool,
    rank: Option<u64>,
}

/// A tensor of the checkpoint.
struct Saved<'a> {
    name: &'a str,
    key: Key,
    shape: Option<&'a [u64]>,
}

impl Reference {
    fn inspect(&self, group: &Group, setup: &mut Setup) {
        let label = group.label();
        if group.tensors.is_empty() {
            return setup.report(empty_tensor::no_tensors(&label));
        }
        let tensors: Vec<Saved> =
            group.tensors.iter().map(|(&name, &shape)| Saved { name, key: Key::new(name), shape }).collect();
        let is_adapter = tensors.iter().any(|tensor| tensor.key.is_peft());
        let is_packed = tensors.iter().any(|tensor| PACKED.iter().any(|end| tensor.name.ends_with(end)));
        let inventory = self.inventory.as_ref().filter(|_| is_adapter || !is_packed);

        let mut comparisons = self.compare(&tensors, inventory, is_packed);
        if inventory.is_none() {
            expect_one_vocabulary(&mut comparisons);
        }
        setup.findings.extend(checks::of_misfits(&label, &misfit::find(&comparisons)));
        setup.findings.extend(stray_prefix::find(&label, tensors.iter().map(|tensor| (tensor.name, &tensor.key))));
        match inventory {
            Some(inventory) => self.check_keys(group, &tensors, inventory, is_adapter, setup),
            None if self.inventory.is_some() => {
                setup.skip(format!("the names and shapes in {label}, which is quantized"), None)
            }
            None => setup.skip("whether the checkpoint's names and shapes fit the model: give its `config.json`", None),
        }
        if is_adapter && !self.knows_targets {
            setup
                .findings
                .extend(missing_key::partners(&label, &lone_factors(&tensors)).filter(|_| !group.lacks_shards));
            let what =
                "whether the checkpoint has the right LoRA layers: give both the model and `adapter_config.json`";
            setup.skip(what, None);
        }
    }

    fn compare(&self, tensors: &[Saved], inventory: Option<&Inventory>, is_packed: bool) -> Vec<Comparison> {
        let ranks = Ranks::new(tensors.iter().filter_map(|tensor| Some((&tensor.key, tensor.shape?))));
        let compare = |Saved { name, key, shape }: &Saved| {
            let found = (*shape)?;
            // The rank of fused experts is a multiple of `r`.
            let rank = self.rank.filter(|_| !key.path.contains(".experts.")).or(ranks.of(key));
            let known = inventory.filter(|_| key.lora.is_some() || !is_packed);
            let known = known.and_then(|inventory| inventory.find(key, rank.unwrap_or(0)));
            let (expected, roles) = match known.filter(|known| known.index.is_some() || rank.is_some()) {
                Some(known) => (Some(known.expected.shape), known.expected.roles),
                None => (rank.and_then(|rank| with_rank(key, found, rank)), Vec::new()),
            };
            Some(Comparison { name: (*name).to_owned(), key: key.clone(), found: found.to_vec(), expected, roles })
        };
        tensors.iter().filter_map(compare).collect()
    }

    fn check_keys(&self, group: &Group, tensors: &[Saved], inventory: &Inventory, is_adapter: bool, setup: &mut Setup) {
        let (mut present, mut unexpected, mut unfused) = (HashSet::default(), Vec::new(), false);
        for Saved { name, key, .. } in tensors {
            match inventory.find(key, 1).map(|known| known.index) {
                Some(Some(index)) => drop(present.insert(index)),
                _ if key.lora.is_some() && inventory.fuses(key) => unfused = true,
                Some(None) if !self.knows_targets => {}
                None if key.lora.as_ref().is_some_and(|(module, _)| !self.knows_targets && inventory.has(module)) => {}
                _ if BUFFERS.iter().chain(&PACKED).any(|end| name.ends_with(end)) => {}
                _ => unexpected.push((*name, key)),
            }
        }
        let label = group.label();
        if unfused {
            setup.skip(format!("whether {label} has an adapter for every expert"), None);
        }
        if group.lacks_shards {
            setup.skip(format!("which tensors are missing: give the other shards of {label}, or their index"), None);
        } else if self.knows_targets || !is_adapter {
            let is_missing =
                |(index, path): &(usize, &str)| !(present.contains(index) || unfused && path.contains(".experts."));
            let missing: Vec<&str> = inventory.required(is_adapter).filter(is_missing).map(|(_, path)| path).collect();
            let finding = if is_adapter { missing_key::in_adapter } else { missing_key::in_model };
            setup.findings.extend(finding(&label, &missing));
        }
        setup.findings.extend(unexpected_key::find(&label, &unexpected));
    }
}

/// The shape of a LoRA factor if only its rank is put right.
fn with_rank(key: &Key, found: &[u64], rank: u64) -> Option<Vec<u64>> {
    let mut shape = Some(found.to_vec()).filter(|shape| shape.len() > 1)?;
    *shape.get_mut(key.lora.as_ref()?.1.rank_dimension()?)? = rank;
    Some(shape)
}

/// With no model, a head or an embedding can still be seen to be a shard of the other.
fn expect_one_vocabulary(tensors: &mut [Comparison]) {
    let rows = |tensor: &Comparison| match tensor.found[..] {
        [rows, _] if tensor.key.lora.is_none() && tensor.role(0) == Role::Vocabulary => Some(rows),
        _ => None,
    };
    let Some(whole) = tensors.iter().filter_map(rows).max() else { return };
    for tensor in tensors {
        if rows(tensor).is_some_and(|rows| misfit::pieces(rows, whole).is_some()) {
            tensor.expected = Some(vec![whole, tensor.found[1]]);
        }
    }
}

/// The names of the LoRA factors whose other half is absent.
fn lone_factors<'a>(tensors: &[Saved<'a>]) -> Vec<&'a str> {
    let factors: HashSet<_> = tensors.iter().filter_map(|tensor| tensor.key.lora.as_ref()).collect();
    let is_lone = |tensor: &&Saved| {
        let lacks = |module: &String, factor| !factors.contains(&(module.clone(), factor));
        tensor.key.lora.as_ref().is_some_and(|(module, _)| lacks(module, Factor::A) || lacks(module, Factor::B))
    };
    tensors.iter().filter(is_lone).map(|tensor| tensor.name).collect()
}
