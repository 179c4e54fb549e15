//! Why a saved tensor does not have the shape that it should. Files and error logs share this reasoning.

use crate::checkpoint::key::{self, Factor, Key};
use crate::maps::{HashMap, HashSet};
use crate::model::{Role, elements};

/// With more ranks than this, nearly any size would pass for a shard of some dimension.
const MOST_TENSOR_RANKS: u64 = 128;

/// A layer of any name with so few outputs is taken for a classifier, and one of a classifier's name up to the second.
const MOST_LABELS: (u64, u64) = (10, 10_000);

/// A saved tensor, and what the model wants of it.
#[derive(Clone, Debug)]
pub(crate) struct Comparison {
    /// As the file or the log spells it.
    pub name: String,
    pub key: Key,
    pub found: Vec<u64>,
    /// `None` when there is no model to ask.
    pub expected: Option<Vec<u64>>,
    /// What the model says of its dimensions. The name fills in the rest.
    pub roles: Vec<Role>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Fault {
    Empty,
    /// The model's own parameter is empty, as it is under ZeRO-3.
    EmptyModel,
    /// One rank's part of one dimension.
    Shard {
        dimension: usize,
        pieces: u64,
    },
    /// One rank's part of the flattened tensor, which may be all of it.
    Flat {
        pieces: Option<u64>,
    },
    Rank {
        found: u64,
        expected: u64,
    },
    Vocabulary {
        found: u64,
        expected: u64,
    },
    /// A classifier with another number of outputs.
    Labels {
        found: u64,
        expected: u64,
    },
    Other,
}

pub(crate) struct Misfit<'a> {
    pub tensor: &'a Comparison,
    pub fault: Fault,
}

/// What a dimension counts: as the model's `roles` say, or else as far as the name tells.
pub(crate) fn role(key: &Key, roles: &[Role], dimension: usize) -> Role {
    let factor = key.lora.as_ref().map(|(_, factor)| *factor);
    let by_name = match (factor, dimension) {
        _ if key.is_token_rows() => Role::Other,
        _ if factor.and_then(Factor::rank_dimension) == Some(dimension) => Role::LoraRank,
        (None, 0) | (Some(Factor::A), 1) if key.is_embedding() => Role::Vocabulary,
        (_, 0) if key.is_head() => Role::Vocabulary,
        _ => Role::Other,
    };
    roles.get(dimension).copied().filter(|role| *role != Role::Other).unwrap_or(by_name)
}

impl Comparison {
    pub fn role(&self, dimension: usize) -> Role {
        role(&self.key, &self.roles, dimension)
    }

    /// The one dimension that is off, with its size in the file and in the model.
    pub fn difference(&self) -> Option<(usize, u64, u64)> {
        let expected = self.expected.as_ref().filter(|expected| expected.len() == self.found.len())?;
        let mut sizes = self.found.iter().zip(expected).enumerate().filter(|(_, (found, wanted))| found != wanted);
        let (dimension, (found, wanted)) = sizes.next()?;
        sizes.next().is_none().then_some((dimension, *found, *wanted))
    }

    fn differs_in_labels(&self) -> bool {
        let most = if self.key.is_classifier() { MOST_LABELS.1 } else { MOST_LABELS.0 };
        self.role(0) == Role::Other
            && self.difference().is_some_and(|(dimension, _, outputs)| dimension == 0 && outputs <= most)
    }

    fn differs_in(&self, role: Role) -> bool {
        self.difference().is_some_and(|(dimension, ..)| self.role(dimension) == role)
    }
}

/// The rank that each LoRA factor shows, by module.
pub(crate) struct Ranks<'a>(HashMap<(&'a str, Factor), u64>);

impl<'a> Ranks<'a> {
    pub fn new(tensors: impl Iterator<Item = (&'a Key, &'a [u64])>) -> Self {
        let rank = |(key, shape): (&'a Key, &[u64])| {
            let (module, factor) = key.lora.as_ref().filter(|_| shape.len() > 1)?;
            Some(((module.as_str(), *factor), *shape.get(factor.rank_dimension()?)?))
        };
        Self(tensors.filter_map(rank).collect())
    }

    /// The larger of the ranks of the two factors that `key` belongs with, since a shard shows less.
    pub fn of(&self, key: &Key) -> Option<u64> {
        let (module, _) = key.lora.as_ref()?;
        [Factor::A, Factor::B].iter().filter_map(|factor| self.0.get(&(module.as_str(), *factor)).copied()).max()
    }
}

/// Those of a file's tensors that do not fit. Each is judged in the light of the others.
pub(crate) fn find(tensors: &[Comparison]) -> Vec<Misfit<'_>> {
    let vocabularies = tensors.iter().filter(|tensor| tensor.differs_in(Role::Vocabulary));
    let mut file = File {
        ranks: Ranks::new(tensors.iter().map(|tensor| (&tensor.key, &tensor.found[..]))),
        vocabulary: vocabularies.filter_map(|tensor| Some(tensor.difference()?.1)).max(),
        of_another_model: is_of_another_model(tensors),
        has_cut_rows: false,
    };
    // FSDP2 cuts the rows of a classifier too, but never of that alone.
    file.has_cut_rows = tensors.iter().any(|tensor| {
        tensor.role(0) != Role::Vocabulary && matches!(file.fault(tensor), Some(Fault::Shard { dimension: 0, .. }))
    });
    tensors.iter().filter_map(|tensor| Some(Misfit { tensor, fault: file.fault(tensor)? })).collect()
}

/// A model half as wide also gives half sizes, but sharding never cuts both sides of one layer.
fn is_of_another_model(tensors: &[Comparison]) -> bool {
    let mut cut = HashSet::default();
    tensors.iter().any(|tensor| {
        let Some(expected) = tensor.expected.as_ref().filter(|shape| shape.len() == tensor.found.len()) else {
            return false;
        };
        let is_width = |dimension: &usize| !matches!(tensor.role(*dimension), Role::LoraRank | Role::Vocabulary);
        let widths = (0..expected.len()).filter(is_width).filter(|d| tensor.found[*d] != expected[*d]).count();
        match &tensor.key.lora {
            _ if expected.len() < 2 || widths == 0 => false,
            Some((module, _)) => !cut.insert(module),
            None => widths > 1,
        }
    })
}

struct File<'a> {
    ranks: Ranks<'a>,
    /// The largest vocabulary in it that is not the model's.
    vocabulary: Option<u64>,
    of_another_model: bool,
    has_cut_rows: bool,
}

impl File<'_> {
    fn fault(&self, tensor: &Comparison) -> Option<Fault> {
        let count = elements(&tensor.found);
        let Some(expected) = &tensor.expected else {
            let is_matrix = tensor.key.lora.as_ref().is_some_and(|(_, factor)| *factor != Factor::Vector);
            return match count {
                0 if key::is_parameter(&tensor.key.path) => Some(Fault::Empty),
                _ => ((is_matrix || tensor.key.is_flat_parameter()) && tensor.found.len() == 1)
                    .then_some(Fault::Flat { pieces: None }),
            };
        };
        let whole = elements(expected);
        Some(match tensor.difference() {
            _ if tensor.found == *expected => return None,
            _ if count == 0 => Fault::Empty,
            _ if whole == 0 => Fault::EmptyModel,
            _ if self.of_another_model => Fault::Other,
            Some(difference) => self.in_one_dimension(tensor, difference),
            None if tensor.found.len() == 1 && count <= whole => {
                let pieces = whole.div_ceil(count);
                Fault::Flat { pieces: (whole.div_ceil(pieces) == count).then_some(pieces) }
            }
            None => Fault::Other,
        })
    }

    fn in_one_dimension(&self, tensor: &Comparison, (dimension, found, expected): (usize, u64, u64)) -> Fault {
        let shard_of = |whole| pieces(found, whole).map(|pieces| Fault::Shard { dimension, pieces });
        match tensor.role(dimension) {
            // FSDP cuts the rank of A and leaves that of B; another `r` changes both.
            Role::LoraRank => shard_of(expected)
                .filter(|_| self.ranks.of(&tensor.key) == Some(expected))
                .unwrap_or(Fault::Rank { found, expected }),
            Role::Vocabulary => shard_of(expected)
                .or_else(|| shard_of(self.vocabulary?))
                .or_else(|| padded_pieces(found, expected).map(|pieces| Fault::Shard { dimension, pieces }))
                .unwrap_or(Fault::Vocabulary { found, expected }),
            _ if tensor.differs_in_labels() => {
                shard_of(expected).filter(|_| self.has_cut_rows).unwrap_or(Fault::Labels { found, expected })
            }
            _ => shard_of(expected).unwrap_or(Fault::Other),
        }
    }
}

/// Into how many chunks `whole` was cut, if `part` is a full chunk or the short last one.
pub(crate) fn pieces(part: u64, whole: u64) -> Option<u64> {
    let is_full = |pieces: &u64| whole.div_ceil(*pieces) == part;
    let is_last = |pieces: &u64| whole.checked_sub(whole.div_ceil(*pieces).saturating_mul(pieces - 1)) == Some(part);
    let counts = 2..=MOST_TENSOR_RANKS.min(whole);
    let even = counts.clone().find(|pieces| part.checked_mul(*pieces) == Some(whole));
    even.or_else(|| counts.clone().find(is_full)).or_else(|| counts.take(7).find(is_last))
}

/// A vocabulary is often padded by a few tokens, to a multiple of 128 or less, before it is cut.
fn padded_pieces(part: u64, whole: u64) -> Option<u64> {
    let is_padding = |extra: u64| extra <= 128 && extra <= whole / 100;
    [2, 4, 8].into_iter().find(|pieces| part.saturating_mul(*pieces).checked_sub(whole).is_some_and(is_padding))
}
