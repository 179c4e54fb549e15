//! Finds every tensor in a pickle that torch wrote, and tells the weights from what was saved with them.

use super::foreign::Foreign;
use super::key::{self, Key};
use super::pickle::{Id, Object, Pickle};
use super::tensor::Tensor;
use super::view::{Stored, View};
use super::{Aside, Checkpoint};
use crate::error::Result;
use crate::limits;
use crate::maps::HashSet;

/// Where trainers put the weights when they save more than the weights.
const WEIGHTS_FIELDS: [&str; 5] = ["state_dict", "model_state_dict", "model", "module", "lora_state_dict"];

/// Words in the names of the entries that serve only to resume training. DeepSpeed's `fragments` are frozen weights.
const STATE_WORDS: &str = "optim optimizer optimizers scheduler schedulers scaler rng callbacks loops loss losses \
    metrics history fragments hyper hparams";

/// What the tensors below an object are.
#[derive(Clone)]
enum Zone {
    Weights,
    /// The outermost dict, whose entries lie beside the weights.
    Outermost,
    /// One of those entries.
    Aside(String),
    TrainingState(String),
    /// The attributes of an object, with its name and class.
    Enclosed(String, String),
}

pub(super) fn read(pickle: &Pickle, locate: &dyn Fn(&str) -> Option<Stored>) -> Result<Checkpoint> {
    if tensor_class(pickle, pickle.root).is_some() {
        return Ok(Checkpoint::foreign(Foreign::Bare));
    }
    let replication = pickle.field(pickle.root, "gqa_qkv_metadata");
    let mut checkpoint = Checkpoint {
        kv_copies: replication.and_then(|metadata| pickle.count(pickle.field(metadata, "kv_size_multiplier")?)),
        ..Checkpoint::default()
    };
    let mut pending = match weights(pickle) {
        Some((section, weights)) => {
            section.clone_into(&mut checkpoint.section);
            vec![(String::new(), pickle.root, Zone::Outermost), (String::new(), weights, Zone::Weights)]
        }
        None if has_lora(pickle, pickle.root) => vec![(String::new(), pickle.root, Zone::Outermost)],
        None => vec![(String::new(), pickle.root, Zone::Weights)],
    };
    let is_flat = pending.len() == 1;
    // Each object is entered once and names are counted, so that sharing cannot multiply the work.
    let (mut entered, mut name_bytes, mut count) = (HashSet::default(), 0, 0);
    while let Some((name, id, zone)) = pending.pop() {
        if !entered.insert(id) {
            continue;
        }
        let zone = zone.within(pickle, id, &name);
        for (label, child) in children(pickle, id) {
            let name = if name.is_empty() { label } else { format!("{name}.{label}") };
            name_bytes += (name.len() + zone.name_bytes()) as u64;
            limits::CHECKPOINT_HEADER.check(name_bytes, "the tensors' names")?;
            let Some(class) = tensor_class(pickle, child) else {
                pending.push((name, child, zone.clone()));
                continue;
            };
            count += 1;
            limits::VARIABLES.check(count, "the checkpoint")?;
            let class = class.chars().take(80).collect();
            let view = || View::of(pickle, child).map(|view| view.tensor(name.clone(), locate)).transpose();
            let section = match &zone {
                Zone::TrainingState(entry) => {
                    *checkpoint.training_state.entry(entry.clone()).or_default() += 1;
                    continue;
                }
                Zone::Enclosed(object, class) => {
                    checkpoint.enclosed.entry(object.clone()).or_insert_with(|| class.clone());
                    continue;
                }
                Zone::Weights => None,
                Zone::Outermost => (!is_flat).then(String::new),
                Zone::Aside(section) => Some(section.clone()),
            };
            match (view()?, section) {
                (Some(tensor), None) => checkpoint.tensors.push(tensor),
                (None, None) => checkpoint.unread.push((name, class)),
                (Some(tensor), Some(section)) => checkpoint.aside.push(Aside { section, tensor }),
                (None, Some(_)) => drop(checkpoint.enclosed.insert(name, class)),
            }
        }
    }
    checkpoint.tensors.sort_by(|a, b| a.name.cmp(&b.name));
    checkpoint.aside.sort_by(|a, b| a.tensor.name.cmp(&b.tensor.name));
    set_counters_apart(&mut checkpoint);
    let is_empty_dict = is_dict(pickle, pickle.root) && pickle.entries(pickle.root).is_empty();
    checkpoint.is_other_state = !is_empty_dict && checkpoint.names().next().is_none() && checkpoint.enclosed.is_empty();
    checkpoint.foreign = unnamed(&checkpoint);
    Ok(checkpoint)
}

impl Zone {
    /// The zone of what the object `id` holds, if it lies in this one.
    fn within(self, pickle: &Pickle, id: Id, name: &str) -> Self {
        let is_state = || pickle.field(id, "param_groups").is_some() || names_state(name);
        match (self, pickle.call(id).filter(|_| !is_dict(pickle, id))) {
            (zone @ (Self::TrainingState(_) | Self::Enclosed(..)), _) => zone,
            _ if is_state() => Self::TrainingState(name.to_owned()),
            (_, Some((class, _))) => Self::Enclosed(name.to_owned(), class.chars().take(80).collect()),
            (Self::Outermost, None) if !name.is_empty() => Self::Aside(name.to_owned()),
            (zone, None) => zone,
        }
    }

    fn name_bytes(&self) -> usize {
        match self {
            Self::Weights | Self::Outermost => 0,
            Self::Aside(name) | Self::TrainingState(name) | Self::Enclosed(name, _) => name.len(),
        }
    }
}

fn names_state(name: &str) -> bool {
    let last = name.rsplit('.').next().unwrap_or_default();
    let mut words = last.split(|c: char| !c.is_ascii_alphabetic());
    words.any(|word| STATE_WORDS.split(' ').any(|known| known.eq_ignore_ascii_case(word)))
}

/// The entry of the outermost dict that holds the weights, unless that dict holds them itself.
fn weights<'a>(pickle: &Pickle<'a>) -> Option<(&'a str, Id)> {
    if has_lora(pickle, pickle.root) {
        return None;
    }
    let filled = |name| Some((name, pickle.field(pickle.root, name).filter(|id| !pickle.entries(*id).is_empty())?));
    let mut seen = HashSet::default();
    let mut entries = pickle.entries(pickle.root).iter().filter(|[_, value]| seen.insert(*value));
    WEIGHTS_FIELDS.into_iter().find_map(filled).or_else(|| {
        let &[name, weights] = entries.find(|[_, value]| has_lora(pickle, *value))?;
        Some((pickle.text(name)?, weights))
    })
}

/// Whether a dict holds a LoRA tensor under the path of its layer.
fn has_lora(pickle: &Pickle, dict: Id) -> bool {
    pickle.entries(dict).iter().any(|&[name, value]| {
        let name = pickle.text(name).filter(|name| name.len() <= 1024 && tensor_class(pickle, value).is_some());
        name.and_then(|name| Key::new(name).lora).is_some_and(|(module, _)| !module.is_empty())
    })
}

fn is_dict(pickle: &Pickle, id: Id) -> bool {
    match pickle.call(id) {
        Some((class, _)) => class == "OrderedDict" || !pickle.entries(id).is_empty(),
        None => matches!(pickle.get(id), Object::Instance { .. }),
    }
}

/// The tensors and containers in an object, each with its key or position.
fn children<'a>(pickle: &'a Pickle, id: Id) -> impl Iterator<Item = (String, Id)> + 'a {
    let can_hold = |id: Id| matches!(pickle.get(id), Object::Items(_) | Object::Instance { .. });
    let entries = pickle.entries(id).iter().enumerate().filter(move |(_, [_, value])| can_hold(*value));
    let entries = entries.map(|(position, &[key, value])| match pickle.text(key) {
        Some(key) => (key.to_owned(), value),
        None => (pickle.count(key).unwrap_or(position as u64).to_string(), value),
    });
    let items = pickle.items(id).iter().copied().chain(pickle.made_from(id)).enumerate();
    entries.chain(items.filter(move |(_, item)| can_hold(*item)).map(|(position, item)| (position.to_string(), item)))
}

/// What would be called to make the object, if that makes a tensor or a stand-in for one.
fn tensor_class<'a>(pickle: &Pickle<'a>, id: Id) -> Option<&'a str> {
    let (class, _) = pickle.call(id)?;
    (class.starts_with("_rebuild") || matches!(class, "TensorReference" | "ShardedTensor")).then_some(class)
}

/// Moves to the training state what holds only scalars and integers: a step, a loss, a generator's state.
fn set_counters_apart(checkpoint: &mut Checkpoint) {
    let is_counter =
        |tensor: &Tensor| (tensor.shape.is_empty() || !tensor.element.is_float()) && !key::is_parameter(&tensor.name);
    let weighty = checkpoint.aside.iter().filter(|aside| !is_counter(&aside.tensor));
    let weighty: HashSet<String> = weighty.map(|aside| aside.section.clone()).collect();
    let counters = checkpoint.aside.extract_if(.., |Aside { section, tensor }| match section.is_empty() {
        true => is_counter(tensor) || names_state(&tensor.name),
        false => !weighty.contains(section),
    });
    let mut counters: Vec<Tensor> = counters.map(|aside| aside.tensor).collect();
    if checkpoint.tensors.iter().all(is_counter) {
        counters.append(&mut checkpoint.tensors);
    }
    checkpoint.training_state.extend(counters.into_iter().map(|tensor| (tensor.name, 1)));
}

/// Anything can be pickled, so a pickle counts as weights only if some name says so.
fn unnamed(checkpoint: &Checkpoint) -> Option<Foreign> {
    let is_weight = |name: &str| key::is_parameter(name) || Key::new(name).is_flat_parameter();
    match checkpoint.names().next() {
        Some(_) if checkpoint.names().any(is_weight) => None,
        Some(name) => Some(Foreign::NoParameters(name.to_owned())),
        None => checkpoint.enclosed.values().next().cloned().map(Foreign::Object),
    }
}
