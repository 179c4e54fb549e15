//! Sorts files into checkpoints: the shards of one go together, and the files of several ranks apart.

use std::borrow::Cow;
use std::collections::BTreeMap;

use super::{Doubt, Files, Reference};
use crate::checkpoint::Checkpoint;
use crate::checkpoint::foreign::Foreign;
use crate::checkpoint::key::Key;
use crate::maps::HashSet;

/// The files that make up one checkpoint.
#[derive(Default)]
pub(super) struct Group<'a> {
    names: Vec<&'a str>,
    /// Each tensor's shape, unless only its name is known.
    pub tensors: BTreeMap<Cow<'a, str>, Option<&'a [u64]>>,
    /// What its index lists and its shards do not hold.
    pub lost: Vec<String>,
    /// Whether shards are known to be absent, with no index to say what is in them.
    pub lacks_shards: bool,
    /// Whether its files hold tensors whose place in the model is not known.
    pub is_incomplete: bool,
    pub foreign: Option<Foreign>,
    is_peft: bool,
    /// How many more checkpoints have the very same names and shapes.
    twins: u64,
}

impl<'a> Group<'a> {
    fn of(checkpoint: &'a Checkpoint, reference: &Reference, doubts: &mut Vec<Doubt>) -> Self {
        let mut group = Self {
            names: vec![&checkpoint.name],
            foreign: reference.foreignness(checkpoint),
            is_peft: checkpoint.names().any(|name| Key::new(name).is_peft()),
            ..Self::default()
        };
        let shapes = checkpoint.tensors.iter().map(|tensor| (&tensor.name, Some(&*tensor.shape)));
        let names = checkpoint.unread.iter().chain(checkpoint.index.iter().flatten()).map(|(name, _)| (name, None));
        group.tensors.extend(shapes.chain(names).map(|(name, shape)| (name.into(), shape)));
        if group.foreign.is_some() {
            return group;
        }
        let file = checkpoint.name.clone();
        if let Some((_, class)) = checkpoint.unread.first() {
            let (file, count) = (file.clone(), checkpoint.unread.len() as u64);
            doubts.push(Doubt::Unread { file, count, class: class.clone() });
        }
        let mut unplaced: Vec<String> = checkpoint.enclosed.keys().cloned().collect();
        let has_lora = checkpoint.tensors.iter().any(|tensor| Key::new(&tensor.name).lora.is_some());
        for aside in &checkpoint.aside {
            // More LoRA tensors are another adapter.
            match reference.place(aside, group.is_peft).filter(|key| !has_lora || key.lora.is_none()) {
                Some(key) => drop(group.tensors.entry(key.saved.into()).or_insert(Some(&aside.tensor.shape))),
                None => unplaced.push(aside.tensor.name.clone()),
            }
        }
        if !unplaced.is_empty() {
            group.is_incomplete = true;
            doubts.push(Doubt::Unplaced { file, names: unplaced });
        }
        group
    }

    fn absorb(&mut self, other: Self) {
        self.names.extend(other.names);
        self.tensors.extend(other.tensors);
        self.is_incomplete |= other.is_incomplete;
    }

    pub fn files(&self) -> Files {
        Files { first: self.names.first().copied().unwrap_or_default().to_owned(), twins: self.twins }
    }

    /// Whether a file could be another part of this checkpoint.
    fn admits(&self, other: &Self) -> bool {
        let kind = |group: &Self| (group.is_peft, group.tensors.is_empty(), group.foreign.is_some());
        kind(self) == kind(other)
            && self.foreign.is_none()
            && !other.tensors.keys().any(|name| self.tensors.contains_key(name))
    }
}

pub(super) fn group<'a>(
    checkpoints: &'a [Checkpoint],
    reference: &Reference,
    doubts: &mut Vec<Doubt>,
) -> Vec<Group<'a>> {
    let mut loose = Vec::new();
    for checkpoint in checkpoints.iter().filter(|checkpoint| checkpoint.index.is_none()) {
        if checkpoint.is_other_state {
            doubts.push(Doubt::NoWeights(checkpoint.name.clone()));
        } else {
            loose.push(Group::of(checkpoint, reference, doubts));
        }
    }
    let mut groups = Vec::new();
    for (index, map) in checkpoints.iter().filter_map(|index| Some((index, index.index.as_ref()?))) {
        groups.push(indexed(Group::of(index, reference, doubts), map, &mut loose, doubts));
    }
    let first_loose = groups.len();
    for file in loose {
        let shards = file.names.first().and_then(|name| shard_count(name));
        let at = groups[first_loose..].iter().position(|group| group.admits(&file));
        let at = at.map_or(groups.len(), |at| first_loose + at);
        match groups.get_mut(at) {
            Some(group) => group.absorb(file),
            None => groups.push(file),
        }
        groups[at].lacks_shards = shards.is_some_and(|count| count > groups[at].names.len());
    }
    let mut distinct: Vec<Group> = Vec::new();
    for group in groups {
        match distinct.iter_mut().find(|known| known.tensors == group.tensors && known.foreign == group.foreign) {
            Some(known) => known.twins += 1,
            None => distinct.push(group),
        }
    }
    distinct
}

/// The checkpoint that an index describes, with those of its shards that were given taken out of `loose`.
fn indexed<'a>(
    mut group: Group<'a>,
    map: &[(String, String)],
    loose: &mut Vec<Group<'a>>,
    doubts: &mut Vec<Doubt>,
) -> Group<'a> {
    let mut absent: HashSet<&str> = map.iter().map(|(_, shard)| base_name(shard)).collect();
    let shards = loose.extract_if(.., |shard| shard.names.iter().any(|name| absent.remove(base_name(name))));
    shards.for_each(|shard| group.absorb(shard));
    let is_lost = |(tensor, shard): &&(String, String)| {
        !absent.contains(base_name(shard)) && group.tensors.get(&**tensor) == Some(&None)
    };
    group.lost = map.iter().filter(is_lost).map(|(tensor, _)| tensor.clone()).collect();
    if !absent.is_empty() {
        doubts.push(Doubt::OnlyIndex { index: group.files(), absent: absent.len() as u64 });
    }
    group
}

fn base_name(path: &str) -> &str {
    path.rsplit(['/', '\\']).next().unwrap_or(path)
}

/// The 4 of `model-00001-of-00004.safetensors`.
fn shard_count(path: &str) -> Option<usize> {
    base_name(path).rsplit_once("-of-")?.1.split('.').next()?.parse().ok()
}
