//! The variables that Slurm sets for a job, as far as its `#SBATCH` lines decide them.

use super::lines::Piece;
use crate::maps::HashMap;

/// Each variable with its value. `sbatch` reads options only up to the first command.
pub(super) fn variables(script: Piece) -> Vec<(&'static str, String)> {
    let lines = script.lines().map(|line| line.trim_start().text);
    let header = lines.take_while(|line| line.is_empty() || line.starts_with('#'));
    let mut options = HashMap::default();
    for line in header.filter_map(|line| line.strip_prefix("#SBATCH")) {
        let mut words = line.split('#').next().unwrap_or_default().split_whitespace().peekable();
        while let Some(word) = words.next() {
            let glued = if word.starts_with("--") { word.split_once('=') } else { word.split_at_checked(2) };
            let (name, value) = glued
                .filter(|(_, value)| !value.is_empty())
                .unwrap_or_else(|| (word, words.next_if(|next| !next.starts_with('-')).unwrap_or_default()));
            options.insert(name, value.trim_matches(['"', '\'']));
        }
    }
    let option = |names: &[&str]| names.iter().find_map(|name| options.get(name).copied());
    let number = |names: &[&str]| option(names)?.parse::<u64>().ok();
    // The count follows the kind of GPU, as in `gpu:a100:4`.
    let gpus = |text: &str| text.rsplit(':').next()?.parse::<u64>().ok();
    let (nodes, per_node) = (number(&["--nodes", "-N"]), number(&["--ntasks-per-node"]));
    let tasks = number(&["--ntasks", "-n"]).or_else(|| nodes?.checked_mul(per_node?));
    let resource = option(&["--gres"]).and_then(|list| list.split(',').find(|name| name.starts_with("gpu:")));
    let on_node = option(&["--gpus-per-node"]).or(resource).or(option(&["--gpus", "-G"]).filter(|_| nodes == Some(1)));
    let counts = [
        ("SLURM_NNODES", nodes),
        ("SLURM_JOB_NUM_NODES", nodes),
        ("SLURM_NTASKS", tasks),
        ("SLURM_NPROCS", tasks),
        ("SLURM_NTASKS_PER_NODE", per_node),
        ("SLURM_CPUS_PER_TASK", number(&["--cpus-per-task", "-c"])),
        ("SLURM_GPUS", number(&["--gpus", "-G"])),
        ("SLURM_GPUS_PER_NODE", number(&["--gpus-per-node"])),
        ("SLURM_GPUS_ON_NODE", on_node.and_then(gpus)),
    ];
    counts.into_iter().filter_map(|(name, count)| Some((name, count?.to_string()))).collect()
}
