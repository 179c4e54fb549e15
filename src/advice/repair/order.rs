//! Puts a tensor's shards in the order of their ranks. Joined in another order they would load, and be wrong.

use super::{Piece, Refusal};
use crate::words::{self, code};

/// What stands before a rank's number, the most exact first.
const RANKS: [&str; 6] = ["tp_rank", "tp", "mp_rank", "global_rank", "dp_rank", "rank"];

/// What ends like one of those, and numbers something else.
const NOT_RANKS: [&str; 4] = ["local_rank", "node_rank", "lora_rank", "pp_rank"];

/// What stands before a number that may count from 1.
const PARTS: [&str; 2] = ["shard", "part"];

/// What stands before a number that says when a file was saved.
const MOMENTS: [&str; 6] = ["step", "steps", "epoch", "iter", "checkpoint", "ckpt"];

/// A number in a path.
#[derive(Debug)]
struct Number {
    /// The words before it, in lower case and joined by `_`.
    label: String,
    value: u128,
    in_file_name: bool,
}

impl Number {
    fn is(&self, label: &str) -> bool {
        self.label.strip_suffix(label).is_some_and(|rest| rest.is_empty() || rest.ends_with('_'))
    }
}

pub(super) fn sort(pieces: &mut Vec<Piece>) -> Result<(), Refusal> {
    let paths: Vec<&str> = pieces.iter().map(|piece| &*piece.file.name).collect();
    let ranks = ranks(&paths).map_err(|why| {
        let reason = format!("the order of {} is not certain: {why}", words::list(paths.iter().map(code), "and"));
        let help =
            "name the files `rank0`, `rank1` and so on, or give them in the order of their ranks with `--in-order`";
        Refusal::new(reason, help)
    })?;
    let mut ranked: Vec<_> = ranks.into_iter().zip(pieces.drain(..)).collect();
    ranked.sort_by_key(|(rank, _)| *rank);
    pieces.extend(ranked.into_iter().map(|(_, piece)| piece));
    Ok(())
}

/// The rank of each path, or why the paths do not tell.
fn ranks(paths: &[&str]) -> Result<Vec<u128>, String> {
    let paths: Vec<Vec<Number>> = paths.iter().map(|path| numbers(path)).collect();
    // The last such number of each path, if all have one and they differ.
    let labelled = |label: &str| {
        let fits = |number: &&Number| number.is(label) && !NOT_RANKS.iter().any(|other| number.is(other));
        let values = paths.iter().map(|path| path.iter().rfind(fits).map(|number| number.value));
        values.collect::<Option<Vec<_>>>().filter(|values| values.iter().any(|value| *value != values[0]))
    };
    let count = paths.len() as u128;
    let (values, may_start_at): (_, &dyn Fn(u128) -> bool) = match RANKS.into_iter().find_map(labelled) {
        Some(_) if MOMENTS.into_iter().any(|label| labelled(label).is_some()) => {
            return Err("their names show different steps of training".to_owned());
        }
        // A later data-parallel replica has the same shards in the same order.
        Some(values) => (values, &|first| first.is_multiple_of(count)),
        None => {
            let at = only_difference(&paths).ok_or("their names do not say which rank wrote which")?;
            let is_part = PARTS.iter().any(|label| paths[0][at].is(label))
                || paths[0].get(at + 1).is_some_and(|next| next.label == "of");
            let values = paths.iter().map(|path| path[at].value).collect();
            (values, if is_part { &|first| first <= 1 } else { &|first| first == 0 })
        }
    };
    let mut sorted = values.clone();
    sorted.sort_unstable();
    if !may_start_at(sorted[0]) || sorted.windows(2).any(|pair| pair[1] - pair[0] != 1) {
        return Err(format!("they are numbered {}, not 0 to {}", words::list(sorted, "and"), count - 1));
    }
    Ok(values)
}

/// The one number in which the paths differ, if it is in the files' own names: a folder's may be a host's.
fn only_difference(paths: &[Vec<Number>]) -> Option<usize> {
    let first = paths.first()?;
    let is_alike = |path: &Vec<Number>| path.iter().map(|it| &it.label).eq(first.iter().map(|it| &it.label));
    if !paths.iter().all(is_alike) {
        return None;
    }
    let mut differing = (0..first.len()).filter(|at| paths.iter().any(|path| path[*at].value != first[*at].value));
    differing.next().filter(|at| first[*at].in_file_name && differing.next().is_none())
}

fn numbers(path: &str) -> Vec<Number> {
    let (mut numbers, last) = (Vec::new(), path.matches(['/', '\\']).count());
    for (depth, mut rest) in path.split(['/', '\\']).enumerate() {
        while let Some(start) = rest.find(|c: char| c.is_ascii_digit()) {
            let (before, digits) = rest.split_at(start);
            let (digits, after) = digits.split_at(digits.find(|c: char| !c.is_ascii_digit()).unwrap_or(digits.len()));
            let label = words::join(before.split(|c: char| !c.is_alphabetic()).filter(|word| !word.is_empty()), "_");
            let value = digits.parse().unwrap_or(u128::MAX);
            numbers.push(Number { label: label.to_lowercase(), value, in_file_name: depth == last });
            rest = after;
        }
    }
    numbers
}

#[cfg(test)]
mod tests {
    use super::ranks;

    #[test]
    fn ranks_are_read_from_the_names() {
        for (paths, expected) in [
            (["gpu-17/rank0.pt", "gpu-04/rank1.pt"], [0, 1]),
            (["Rank_1/host3/adapter.pt", "Rank_0/host9/adapter.pt"], [1, 0]),
            (["rank8/model-rank-1.pt", "rank8/model-rank-0.pt"], [1, 0]),
            (["dp_rank_00_tp_rank_01_pp_rank_00.pt", "dp_rank_01_tp_rank_00_pp_rank_00.pt"], [1, 0]),
            (["rank3_local_rank0.pt", "rank2_local_rank1.pt"], [3, 2]),
            (["lora_rank8_1.pt", "lora_rank8_0.pt"], [1, 0]),
            (["run7/consolidated.01.pth", "run7/consolidated.00.pth"], [1, 0]),
            (["a-00002-of-00002.bin", "a-00001-of-00002.bin"], [2, 1]),
        ] {
            assert_eq!(ranks(&paths), Ok(expected.to_vec()), "{paths:?}");
        }
    }

    #[test]
    fn names_that_leave_the_order_open_are_refused() {
        for (paths, phrase) in [
            (["left.pt", "right.pt"], "do not say"),
            (["gpu-17/adapter.pt", "gpu-04/adapter.pt"], "do not say"),
            (["host0/adapter.pt", "host1/adapter.pt"], "do not say"),
            (["a/rank0.pt", "b/rank0.pt"], "do not say"),
            (["gpu17_0.pt", "gpu04_1.pt"], "do not say"),
            (["pid4711.pt", "pid4712.pt"], "numbered 4711 and 4712"),
            (["rank1.pt", "rank2.pt"], "numbered 1 and 2, not 0 to 1"),
            (["rank0.pt", "rank3.pt"], "numbered 0 and 3"),
            (["step100/rank0.pt", "step200/rank1.pt"], "different steps"),
        ] {
            assert!(ranks(&paths).is_err_and(|why| why.contains(phrase)), "{paths:?}: {:?}", ranks(&paths));
        }
    }
}
