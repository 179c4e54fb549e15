//! Sorts files into checkpoints: the shards of one go together, and the files of several ranks apart.

use std::collections::BTreeMap;

use super::Checkpoint;
use super::key::Key;
use crate::checks::checkpoint::missing_key;
use crate::maps::HashSet;
use crate::setup::Setup;
use crate::words;

/// The files that make up one checkpoint.
#[derive(Default)]
pub(super) struct Group<'a> {
    pub files: Vec<&'a str>,
    /// Each tensor's shape, unless only its name is known.
    pub tensors: BTreeMap<&'a str, Option<&'a [u64]>>,
    /// Whether shards are known to be absent, with no index to say what is in them.
    pub lacks_shards: bool,
    /// How many more checkpoints have the very same names and shapes.
    pub twins: u64,
}

impl<'a> Group<'a> {
    fn add(&mut self, checkpoint: &'a Checkpoint) {
        self.files.push(&checkpoint.name);
        self.tensors.extend(checkpoint.tensors.iter().map(|tensor| (&*tensor.name, Some(&*tensor.shape))));
        self.tensors.extend(checkpoint.unread.iter().map(|(name, _)| (&**name, None)));
    }

    /// For messages: the first file, and how many go with it.
    pub fn label(&self) -> String {
        let first = words::code(self.files.first().unwrap_or(&""));
        match self.twins {
            0 => first,
            twins => format!("{first} (and {} like it)", words::count(twins, "more file")),
        }
    }

    /// Whether a file could be another part of this checkpoint.
    fn admits(&self, checkpoint: &Checkpoint) -> bool {
        let is_peft = |name: Option<&str>| name.map(|name| Key::new(name).is_peft());
        let mut names = checkpoint.tensors.iter().map(|tensor| &*tensor.name);
        let same_kind = is_peft(self.tensors.keys().next().copied()) == is_peft(names.clone().next());
        same_kind && !names.any(|name| self.tensors.contains_key(name))
    }
}

pub(super) fn group<'a>(checkpoints: &'a [Checkpoint], setup: &mut Setup) -> Vec<Group<'a>> {
    let mut loose: Vec<&Checkpoint> = Vec::new();
    for checkpoint in checkpoints.iter().filter(|checkpoint| checkpoint.index.is_none()) {
        if checkpoint.is_other_state() {
            setup.skip(format!("{}, which holds no model weights", words::code(&checkpoint.name)), None);
        } else {
            loose.push(checkpoint);
        }
    }
    let mut groups: Vec<Group> = checkpoints.iter().filter_map(|index| indexed(index, &mut loose, setup)).collect();
    let first_loose = groups.len();
    for checkpoint in loose {
        let at = groups[first_loose..].iter().position(|group| group.admits(checkpoint)).map(|at| first_loose + at);
        let at = at.unwrap_or_else(|| {
            groups.push(Group::default());
            groups.len() - 1
        });
        groups[at].add(checkpoint);
        groups[at].lacks_shards = shard_count(&checkpoint.name).is_some_and(|count| count > groups[at].files.len());
    }
    let mut distinct: Vec<Group> = Vec::new();
    for group in groups {
        match distinct.iter_mut().find(|known| known.tensors == group.tensors) {
            Some(known) => known.twins += 1,
            None => distinct.push(group),
        }
    }
    distinct
}

/// The checkpoint that an index describes, with those of its shards that were given taken out of `loose`.
fn indexed<'a>(index: &'a Checkpoint, loose: &mut Vec<&'a Checkpoint>, setup: &mut Setup) -> Option<Group<'a>> {
    let map = index.index.as_ref()?;
    let tensors = map.iter().map(|(tensor, _)| (&**tensor, None)).collect();
    let mut group = Group { files: vec![&index.name], tensors, ..Group::default() };
    let mut absent: HashSet<&str> = map.iter().map(|(_, shard)| base_name(shard)).collect();
    let shards: Vec<_> = loose.extract_if(.., |shard| absent.remove(base_name(&shard.name))).collect();
    shards.into_iter().for_each(|shard| group.add(shard));
    let is_lost = |(tensor, shard): &&(String, String)| {
        !absent.contains(base_name(shard)) && group.tensors.get(&**tensor) == Some(&None)
    };
    let lost: Vec<&str> = map.iter().filter(is_lost).map(|(tensor, _)| &**tensor).collect();
    setup.findings.extend(missing_key::in_shards(&group.label(), &lost));
    if !absent.is_empty() {
        let (files, label) = (words::count(absent.len() as u64, "file"), group.label());
        setup.skip(format!("the shapes in {files} that {label} lists: an index holds only names"), None);
    }
    Some(group)
}

fn base_name(path: &str) -> &str {
    path.rsplit(['/', '\\']).next().unwrap_or(path)
}

/// The 4 of `model-00001-of-00004.safetensors`.
fn shard_count(path: &str) -> Option<usize> {
    base_name(path).rsplit_once("-of-")?.1.split('.').next()?.parse().ok()
}
