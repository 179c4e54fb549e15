//! Compares each checkpoint with the model and the adapter config, or with itself where they are absent.

mod group;
pub(crate) mod inventory;
mod judgement;
pub(crate) mod misfit;
mod reference;

use group::{Group, group};
use inventory::Inventory;
pub(crate) use judgement::{Doubt, Files, Judged, Judgement, Lack};
use misfit::{Comparison, Fault, Ranks};
pub(crate) use reference::{Adapter, Reference, adapter_names};

use crate::checkpoint::Checkpoint;
use crate::checkpoint::key::{Factor, Key};
use crate::maps::HashSet;
use crate::model::Role;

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

/// Which tensors of the checkpoints do not fit and why, and what could not be told.
pub(crate) fn judge(checkpoints: &[Checkpoint], reference: &Reference) -> Judgement {
    let mut doubts = Vec::new();
    let groups = group(checkpoints, reference, &mut doubts);
    let checkpoints = groups.iter().map(|group| reference.judge(group, &mut doubts)).collect();
    if !groups.is_empty() {
        doubts.push(Doubt::Values);
    }
    Judgement { checkpoints, doubts }
}

/// A tensor of the checkpoint.
struct Saved<'a> {
    name: &'a str,
    key: Key,
    shape: Option<&'a [u64]>,
}

impl Reference {
    fn judge(&self, group: &Group, doubts: &mut Vec<Doubt>) -> Judged {
        let files = group.files();
        let mut judged = Judged { files: files.clone(), ..Judged::default() };
        judged.lack(Lack::InShards, group.lost.clone());
        let keys = self.keys(group.tensors.keys().map(|name| &**name));
        let tensors: Vec<Saved> =
            group.tensors.iter().zip(keys).map(|((name, &shape), key)| Saved { name, key, shape }).collect();
        if let Some(why) = &group.foreign {
            doubts.push(Doubt::Foreign(files, why.clone()));
            return Judged { misfits: ungathered(&tensors), ..judged };
        }
        if tensors.is_empty() {
            return Judged { is_empty: !group.is_incomplete, ..judged };
        }
        let named = |tensor: &Saved| (tensor.name.to_owned(), tensor.key.clone());
        judged.misnamed = tensors.iter().filter(|tensor| !tensor.key.strays.is_empty()).map(named).collect();
        judged.is_training_state = tensors.iter().any(|tensor| is_adapted_weight(tensor.name));
        let adapters = adapter_names(tensors.iter().map(|tensor| &tensor.key));
        let owners: HashSet<_> = tensors.iter().filter(|it| it.key.lora.is_some()).map(|it| &it.key.owner).collect();
        if adapters.len().max(owners.len()) > 1 {
            doubts.push(Doubt::SeveralAdapters(files));
            return Judged { misfits: ungathered(&tensors), ..judged };
        }

        let is_adapter = tensors.iter().any(|tensor| tensor.key.is_peft());
        let is_packed = tensors.iter().any(|tensor| PACKED.iter().any(|end| tensor.name.ends_with(end)));
        let inventory = self.inventory.as_ref().filter(|_| is_adapter || !is_packed);
        let mut comparisons = self.compare(&tensors, inventory, is_packed);
        if inventory.is_none() {
            expect_one_vocabulary(&mut comparisons);
        }
        judged.misfits = misfit::find(&comparisons).iter().map(|found| (found.tensor.clone(), found.fault)).collect();
        match inventory {
            Some(inventory) => self.check_keys(group, &tensors, inventory, &mut judged, doubts),
            None if self.inventory.is_some() => doubts.push(Doubt::Quantized(files)),
            None => doubts.push(Doubt::NoModel),
        }
        if is_adapter && !self.knows_targets {
            if !group.lacks_shards && !group.is_incomplete {
                judged.lack(Lack::Partner, lone_factors(&tensors));
            }
            doubts.push(Doubt::NoTargets);
        }
        judged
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

    fn check_keys(
        &self,
        group: &Group,
        tensors: &[Saved],
        inventory: &Inventory,
        judged: &mut Judged,
        doubts: &mut Vec<Doubt>,
    ) {
        let (mut present, mut unfused) = (HashSet::default(), false);
        for Saved { name, key, .. } in tensors.iter().filter(|tensor| !tensor.key.is_replaced_original()) {
            match inventory.find(key, 1).map(|known| known.index) {
                Some(Some(index)) => drop(present.insert(index)),
                _ if key.lora.is_some() && inventory.fuses(key) => unfused = true,
                Some(None) if !self.knows_targets => {}
                None if key.lora.as_ref().is_some_and(|(module, _)| !self.knows_targets && inventory.has(module)) => {}
                // A tied head shares the rows of the embedding, and only a whole state dict repeats them.
                None if key.is_token_rows() && (!self.knows_targets || inventory.tied_head && key.is_head()) => {}
                _ if BUFFERS.iter().chain(&PACKED).any(|end| name.ends_with(end)) => {}
                _ => judged.unexpected.push(((*name).to_owned(), key.clone())),
            }
        }
        if unfused {
            doubts.push(Doubt::EveryExpert(group.files()));
        }
        let is_adapter = tensors.iter().any(|tensor| tensor.key.is_peft());
        if group.lacks_shards {
            doubts.push(Doubt::OtherShards(group.files()));
        } else if !group.is_incomplete && (self.knows_targets || !is_adapter) {
            let is_missing =
                |(index, path): &(usize, &str)| !(present.contains(index) || unfused && path.contains(".experts."));
            let missing = inventory.required(is_adapter).filter(is_missing).map(|(_, path)| path.to_owned());
            judged.lack(if is_adapter { Lack::InAdapter } else { Lack::InModel }, missing.collect());
        }
    }
}

/// Whether it is the base weight of an adapted layer in a block, which no adapter's file holds.
pub(crate) fn is_adapted_weight(name: &str) -> bool {
    name.ends_with(".base_layer.weight") && name.contains(char::is_numeric)
}

/// What ZeRO-3 leaves of a parameter shows whatever the names mean.
fn ungathered(tensors: &[Saved]) -> Vec<(Comparison, Fault)> {
    let empty = tensors.iter().filter(|tensor| tensor.shape == Some(&[0]) && tensor.key.is_peft());
    let misfit = |Saved { name, key, .. }: &Saved| {
        let (name, key) = ((*name).to_owned(), key.clone());
        (Comparison { name, key, found: vec![0], expected: None, roles: Vec::new() }, Fault::Empty)
    };
    empty.map(misfit).collect()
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
fn lone_factors(tensors: &[Saved]) -> Vec<String> {
    let factors: HashSet<_> = tensors.iter().filter_map(|tensor| tensor.key.lora.as_ref()).collect();
    let is_lone = |tensor: &&Saved| {
        let lacks = |module: &String, factor| !factors.contains(&(module.clone(), factor));
        tensor.key.lora.as_ref().is_some_and(|(module, _)| lacks(module, Factor::A) || lacks(module, Factor::B))
    };
    tensors.iter().filter(is_lone).map(|tensor| tensor.name.to_owned()).collect()
}
