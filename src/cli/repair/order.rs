//! Puts the ranks' files in order. Shards joined in another order would load, and be wrong.

use crate::checkpoint::Checkpoint;

/// Files whose names differ only in their numbers go by those numbers, since a shell puts `rank10`
/// before `rank2`. Any others stay as they were given.
pub(super) fn sort(ranks: &mut [Checkpoint]) {
    let words = |rank: &Checkpoint| rank.name.replace(|c: char| c.is_ascii_digit(), "");
    if ranks.windows(2).all(|pair| words(&pair[0]) == words(&pair[1])) {
        ranks.sort_by_cached_key(|rank| numbers(&rank.name));
    } else if ranks.iter().all(|rank| rank_number(&rank.name).is_some()) {
        ranks.sort_by_cached_key(|rank| rank_number(&rank.name));
    }
}

fn numbers(name: &str) -> Vec<u128> {
    name.split(|c: char| !c.is_ascii_digit()).filter_map(|digits| digits.parse().ok()).collect()
}

/// The number after `tp_rank`, or else after the last `rank`, in the file's own name.
fn rank_number(path: &str) -> Option<u128> {
    let name = path.rsplit(['/', '\\']).next()?;
    let (_, rest) = name.rsplit_once("tp_rank").or_else(|| name.rsplit_once("rank"))?;
    numbers(rest).first().copied()
}
