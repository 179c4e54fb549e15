//! Entries of a `LoraConfig` that match nothing, which PEFT passes over as long as another matches.

use super::rewrite;
use crate::error::Result;
use crate::finding::{Code, Finding};
use crate::maps::HashSet;
use crate::model::torch::{Adaptation, Entry, LoraConfig, Selector, choices, ends_in, linear_names, tails};
use crate::model::{Job, Layer, LayerKind, Model};
use crate::pattern::Pattern;
use crate::source::Source;
use crate::words;

/// `adapted` is what got factors.
pub(super) fn findings(
    adaptation: &Adaptation,
    adapted: &[String],
    model: &Model,
    sources: &[Source],
) -> Result<Vec<Finding>> {
    let Adaptation { written, used, .. } = adaptation;
    let paths = || model.layers.iter().filter_map(|layer| used.relative(&layer.path));
    let modules: HashSet<&str> = paths().flat_map(tails).collect();
    let reached: HashSet<&str> = adapted.iter().flat_map(|path| tails(path)).collect();
    let is_no_module = |entry: &&Entry| !modules.contains(entry.text.as_str());
    let mut findings = Vec::new();

    // A name that PEFT converted to a parameter's is no longer among the targets.
    let kept: HashSet<&str> = names(&used.targets).iter().map(|name| name.text.as_str()).collect();
    let dead: Vec<_> =
        names(&written.targets).iter().filter(|name| kept.contains(name.text.as_str())).filter(is_no_module).collect();
    findings.extend(
        warning("target_modules", &dead, "no module, so no adapter is added there")
            .map(|finding| explain_targets(finding, &dead, written, model, sources)),
    );
    if let Some(Selector::Regex(regex)) = &used.targets
        && !matches_any(&regex.text, paths())?
    {
        findings.extend(warning("target_modules", &[regex], "no module's whole path"));
    }

    let dead: Vec<_> = written.parameters.iter().filter(|name| !reached.contains(name.text.as_str())).collect();
    findings.extend(warning("target_parameters", &dead, "no parameter, so no adapter is added there"));

    let dead: Vec<_> = match &written.excluded {
        Some(Selector::Regex(regex)) if !regex.text.is_empty() => {
            let is_live = matches_any(&regex.text, paths())?;
            Some(regex).filter(|_| !is_live).into_iter().collect()
        }
        other => names(other).iter().filter(is_no_module).collect(),
    };
    findings.extend(warning("exclude_modules", &dead, "no module, so nothing is excluded"));

    // PEFT itself writes the names of classifiers into a saved config.
    let is_own = |name: &&Entry| !LoraConfig::CLASSIFIERS.contains(&name.text.as_str());
    let dead: Vec<_> = written.saved.iter().filter(is_no_module).filter(is_own).collect();
    findings.extend(warning("modules_to_save", &dead, "no module, so nothing is trained in full there"));

    let rank_keys = written.rank_pattern.iter().map(|(key, _)| key).collect::<Vec<_>>();
    let alpha_keys = written.alpha_pattern.iter().map(|(key, _)| key).collect();
    for (field, keys) in [("rank_pattern", rank_keys), ("alpha_pattern", alpha_keys)] {
        let mut dead = Vec::new();
        for key in keys.into_iter().filter(|key| !reached.contains(key.text.as_str())) {
            if !matches_any(&format!(r"(.*\.)?({})", key.text), adapted.iter().filter_map(|path| used.relative(path)))?
            {
                dead.push(key);
            }
        }
        findings.extend(warning(field, &dead, "no module that gets an adapter, so the setting has no effect there"));
    }

    let takes_mask = |layer: &&Layer| &*layer.class == "OPTLearnedPositionalEmbedding" && adapted.contains(&layer.path);
    if let Some(layer) = model.layers.iter().find(takes_mask) {
        let message = format!(
            "LoRA on {} looks up the attention mask, not the positions, and fails in a batch without a mask",
            words::code(layer.name())
        );
        findings.push(Finding::warning(Code::NO_LORA_TARGET, message).help("leave it out of `target_modules`"));
    }
    Ok(findings)
}

fn names(selector: &Option<Selector>) -> &[Entry] {
    selector.as_ref().map_or(&[], Selector::names)
}

fn matches_any<'a>(regex: &str, paths: impl Iterator<Item = &'a str>) -> Result<bool> {
    let pattern = Pattern::full(regex)?;
    paths.map(|path| pattern.is_match(path)).find(|found| *found != Ok(false)).unwrap_or(Ok(false))
}

fn warning(field: &str, dead: &[&Entry], consequence: &str) -> Option<Finding> {
    const SHOWN: usize = 8;
    let (first, others) = dead.split_first()?;
    let more = (dead.len() > SHOWN).then(|| format!("{} more", dead.len() - SHOWN));
    let listed = words::list(dead.iter().take(SHOWN).map(|entry| words::code(&entry.text)).chain(more), "and");
    let verb = if others.is_empty() { "matches" } else { "match" };
    let message = format!("in `{field}`, {listed} {verb} {consequence}");
    Some(Finding::warning(Code::NO_LORA_TARGET, message).at(first.span))
}

/// Adds what the author probably meant.
fn explain_targets(
    mut finding: Finding,
    dead: &[&Entry],
    config: &LoraConfig,
    model: &Model,
    sources: &[Source],
) -> Finding {
    let is_named = |path: &str| names(&config.targets).iter().any(|name| ends_in(path, &name.text));
    let misses = |wanted: &[&str]| dead.iter().any(|entry| wanted.contains(&entry.text.as_str()));
    let fused = [(Job::FusedQkv, &["q_proj", "k_proj", "v_proj"][..]), (Job::FusedGateUp, &["gate_proj", "up_proj"])];
    for (job, parts) in fused {
        if let Some(layer) = model.layers.iter().find(|layer| layer.job == job && !is_named(&layer.path))
            && misses(parts)
        {
            let parts = words::list(parts.iter().map(words::code), "and");
            finding = finding.help(format!("this model fuses {parts} in {}", words::code(layer.name())));
        }
    }
    if misses(&["gate_proj", "up_proj", "down_proj"]) && model.layers.iter().any(|l| l.kind == LayerKind::Experts) {
        let help = "the experts are parameters, not modules: name `experts.gate_up_proj` and `experts.down_proj` in `target_parameters`";
        finding = finding.help(help);
    }
    let unnamed: Vec<_> = linear_names(model).into_iter().filter(|name| !is_named(name)).collect();
    for entry in dead.iter().take(8) {
        let is_slip = |name: &&str| strsim::damerau_levenshtein(&entry.text.to_lowercase(), name) <= 1;
        if let Some(meant) = unnamed.iter().copied().filter(|_| entry.text.len() < 100).find(is_slip) {
            let title = format!("target {}", words::code(meant));
            finding = finding.propose(rewrite(entry, title, sources, |quote| words::python_string(meant, quote)));
        }
    }
    finding.help(choices(model))
}
