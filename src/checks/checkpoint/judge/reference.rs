//! What checkpoints are held against, and which of its tensors a name in a file stands for.

use std::collections::BTreeSet;

use super::inventory::Inventory;
use crate::checkpoint::foreign::Foreign;
use crate::checkpoint::key::{CLASSIFIERS, Key, Stray};
use crate::checkpoint::{Aside, Checkpoint};
use crate::model::torch::LoraConfig;
use crate::model::{Framework, Model};
use crate::python::Value;

/// What people put after a module's name to label its state dict.
const SECTION_ENDINGS: [&str; 5] = ["_state_dict", "_state", "_weights", "_params", "_dict"];

/// What the adapter config and the options say, beyond the adapters that they give the model.
#[derive(Debug, Default)]
pub(crate) struct Adapter {
    /// The rank, if all modules have the same.
    pub rank: Option<u64>,
    /// Whether only a rank was given. That brings PEFT's default targets with it, which say nothing about a file.
    pub is_only_rank: bool,
    /// `modules_to_save`.
    pub saved: Vec<String>,
}

impl Adapter {
    /// From the config among `data`, if there is one, and the options that override it.
    pub fn new(data: &[Value], rank: Option<u64>, has_targets: bool) -> Self {
        let config = data.iter().find(|data| LoraConfig::recognise(data));
        let field = |name| config.and_then(|config| config.get(name));
        let varies = |name| field(name).and_then(|value| value.truth()) == Some(true);
        let uniform = field("r").filter(|_| !varies("rank_pattern") && !varies("target_parameters"));
        let saved = field("modules_to_save");
        let saved = saved.iter().flat_map(|names| names.items().unwrap_or_default());
        Self {
            rank: rank.filter(|rank| *rank > 0).or_else(|| uniform?.as_u64()),
            is_only_rank: config.is_none() && rank.is_some() && !has_targets,
            saved: saved.filter_map(|name| Some(name.as_str()?.to_owned())).collect(),
        }
    }
}

pub(crate) struct Reference {
    pub inventory: Option<Inventory>,
    /// Whether the inventory's adapters are the ones that the user asked for.
    pub(super) knows_targets: bool,
    pub(super) rank: Option<u64>,
    saved: Vec<String>,
}

impl Reference {
    pub fn new(model: Option<&Model>, adapter: Adapter) -> Self {
        let inventory = model.filter(|model| model.framework == Framework::Torch).map(Inventory::new);
        let knows_targets = !adapter.is_only_rank && inventory.as_ref().is_some_and(|known| known.has_adapters);
        Self { inventory, knows_targets, rank: adapter.rank, saved: adapter.saved }
    }

    pub fn foreignness(&self, checkpoint: &Checkpoint) -> Option<Foreign> {
        checkpoint.foreignness(|module| self.inventory.as_ref().is_some_and(|inventory| inventory.has(module)))
    }

    /// The names of one checkpoint. Beside LoRA's tensors, the model's other tensors need PEFT's prefix too.
    pub fn keys<'a>(&self, names: impl Iterator<Item = &'a str>) -> Vec<Key> {
        let keys: Vec<Key> = names.map(Key::new).collect();
        let lora = || keys.iter().filter(|key| key.lora.is_some());
        if lora().next().is_none() {
            return keys;
        }
        let all_lack_it = lora().all(|key| key.strays.contains(&Stray::NoPeftPrefix));
        let needs_it = |key: &Key| all_lack_it || key.is_replaced_original() || self.is_the_models(key);
        keys.into_iter().map(|key| if !key.is_peft() && needs_it(&key) { key.in_adapter() } else { key }).collect()
    }

    fn has_place(&self, key: &Key) -> bool {
        self.inventory.as_ref().is_some_and(|inventory| inventory.find(key, 1).is_some())
    }

    fn is_the_models(&self, key: &Key) -> bool {
        let is_saved = |name: &String| key.path.contains(&format!("{name}."));
        self.has_place(key) || self.saved.iter().any(is_saved) || key.is_head() || key.is_embedding()
    }

    /// Where a tensor that was saved beside the weights belongs, if that is certain.
    ///
    /// Its name is either its whole path, or relative to the module that its section is named after.
    pub fn place(&self, aside: &Aside, is_adapter: bool) -> Option<Key> {
        let (name, own) = (aside.own_name(), Key::new(aside.own_name()));
        let section = aside.section.as_str();
        let module = SECTION_ENDINGS.iter().find_map(|ending| section.strip_suffix(ending)).unwrap_or(section);
        let is_spelt_out = own.is_peft() && !own.strays.contains(&Stray::NoPeftPrefix);
        let within = |module: &str| Some(Key::new(&format!("{module}.{name}"))).filter(|key| self.has_place(key));
        // Each family has its own name for the classifier.
        let head = || {
            let is_classifier = module.split('_').any(|word| CLASSIFIERS.contains(&word));
            let mut places = CLASSIFIERS.into_iter().filter(|_| is_classifier).filter_map(within);
            places.next().filter(|_| places.next().is_none())
        };
        let is_whole_path = is_spelt_out || own.lora.is_some() || self.has_place(&own);
        let key = match within(module).or_else(head) {
            _ if is_whole_path => own,
            Some(key) => key,
            None if own.path.split_once('.').is_some_and(|(first, _)| first == module) => own,
            None if self.inventory.is_none() && own.path.contains('.') && self.is_the_models(&own) => own,
            None => return None,
        };
        Some(if is_adapter { key.in_adapter() } else { key })
    }
}

/// The adapters that these tensors belong to. Beside named LoRA tensors, unnamed ones are the default adapter's.
pub(crate) fn adapter_names<'a>(keys: impl Iterator<Item = &'a Key> + Clone) -> BTreeSet<&'a str> {
    let lora = keys.clone().filter(|key| key.lora.is_some()).map(Key::adapter);
    let is_mixed = lora.clone().any(|name| name.is_some()) && lora.into_iter().any(|name| name.is_none());
    keys.filter_map(Key::adapter).chain(is_mixed.then_some("default")).collect()
}
