//! Rules of a `tp_plan` that transformers refuses while loading, under the codes that all dialects share.

use super::restyle::{Pairing, WrittenPlan};
use crate::basis::{Aspects, Gap};
use crate::checks::Analysis;
use crate::checks::errors;
use crate::checks::torch::edit;
use crate::finding::{Code, Finding, Fix, Safety};
use crate::maps::HashSet;
use crate::place::torch::tp::style::{self};
use crate::place::torch::tp::{Block, Entry, starred};
use crate::placement::fold;
use crate::python::Value;
use crate::versions::{self, Library};
use crate::words;

/// Only so many faulty rules get a search for what was meant.
const MOST_SUGGESTIONS: usize = 50;

pub(super) fn check(plan: &WrittenPlan, analysis: &Analysis) -> Vec<Finding> {
    let mut findings = Vec::from_iter(no_plan(plan, analysis));
    let names = names(plan);
    let own = crate::model::torch::default_tp_plan(plan.model, analysis);
    for (index, (key, entry)) in plan.rules.iter().enumerate() {
        let Some((written_key, written_style)) = &entry.written else { continue };
        if !style::known(analysis).iter().any(|(name, _)| *name == entry.name) {
            findings.push(unknown_style(plan, entry, written_style, analysis).of_rule(index));
        }
        if !names.contains(key.as_str()) && !own.iter().any(|(own, _)| own == key) {
            let meant = if findings.len() < MOST_SUGGESTIONS { meant_key(key, &names) } else { None };
            findings.push(dead_key(plan, key, written_key, meant, analysis).of_rule(index));
        }
    }
    findings.extend(missing_dimensions(plan));
    findings
}

/// Every key that names something. A tied module still has a weight of its own when the plan is read.
fn names(plan: &WrittenPlan) -> HashSet<String> {
    let mut names = HashSet::default();
    for module in plan.modules.values() {
        names.extend(module.key.match_indices('.').map(|(end, _)| module.key[..end].to_owned()));
        names.extend(module.parameters.iter().map(|parameter| &parameter.key).chain([&module.key]).cloned());
        names.extend(module.is_tied().then(|| format!("{}.weight", module.key)));
    }
    names
}

fn no_plan(plan: &WrittenPlan, analysis: &Analysis) -> Option<Finding> {
    let asked = plan.request.plan.as_ref();
    if !plan.rules.is_empty() || asked.is_some_and(|plan| plan.as_str() != Some("auto")) {
        return None;
    }
    if !crate::model::torch::knows_tp_plan(plan.model) {
        let help = "write the plan out as a dict; `print(model.tp_plan)` shows the model's own";
        let gap = Gap::needed(Aspects::PLACEMENT, "the model's own `tp_plan` is not known", help);
        analysis.open(gap.at(plan.request.span));
        return None;
    }
    let kind = plan.model.family.or_else(|| plan.model.config.get("model_type")?.as_str()).unwrap_or_default();
    let message = format!("{} models have no `tp_plan` of their own", words::code(kind));
    let finding = if analysis.has(&versions::TP_PLAN_MERGES) {
        let raises = errors::NO_TP_PLAN.with(&[&plan.size]);
        Finding::error(Code::INVALID_CALL, message).raises(raises)
    } else {
        Finding::warning(Code::INVALID_CALL, format!("{message}, so nothing is split"))
    };
    Some(finding.at(plan.request.span).help("write a plan, or use FSDP or ZeRO-3; `shardlens suggest` writes one"))
}

fn unknown_style(plan: &WrittenPlan, entry: &Entry, written: &Value, analysis: &Analysis) -> Finding {
    let known = style::known(analysis);
    let same = known.iter().find(|(_, style)| Some(*style) == entry.style).map(|(name, _)| *name);
    let nearest = same.or_else(|| words::nearest(&entry.name, known.iter().map(|(name, _)| *name), 1).pop());
    let version = analysis.version(Library::Transformers);
    let fix = nearest.and_then(|name| {
        let letters = |text: &str| text.to_lowercase().replace(['_', '-', ' '], "");
        let safety = if letters(name) == letters(&entry.name) { Safety::Safe } else { Safety::Unsafe };
        Some(Fix::new(format!("use the style `{name}`"), safety, vec![edit::text(written, name, plan.sources)?]))
    });
    Finding::error(Code::INVALID_LAYOUT, format!("transformers {version} has no style {}", words::code(&entry.name)))
        .at(written.span)
        .raises(errors::UNKNOWN_STYLES.with(&[&format!("{{{}}}", written.repr())]))
        .help(format!("its styles are {}", words::list(known.iter().map(|(name, _)| words::code(name)), "and")))
        .propose(fix)
}

/// The key that was probably meant, and whether that is beyond doubt.
fn meant_key(key: &str, names: &HashSet<String>) -> Option<(String, Safety)> {
    let bare = key.strip_prefix("base_model.model.").unwrap_or(key).trim_start_matches(['*', '.']);
    let suffix = format!(".{bare}");
    let mut longer = names.iter().filter(|name| name.ends_with(&suffix) || *name == bare);
    if let (Some(only), None) = (longer.next(), longer.next()) {
        return Some((only.clone(), Safety::Safe));
    }
    let every_block = Some(starred(key)).filter(|key| names.contains(key));
    let nearest = || {
        let names = names.iter().filter(|_| key.len() < 200);
        names.min_by_key(|name| (strsim::levenshtein(key, name), *name)).filter(|_| !key.ends_with(".*")).cloned()
    };
    every_block.or_else(nearest).map(|name| (name, Safety::Unsafe))
}

fn dead_key(
    plan: &WrittenPlan,
    key: &str,
    written: &Value,
    meant: Option<(String, Safety)>,
    analysis: &Analysis,
) -> Finding {
    let message = format!("the key {} matches nothing in the model", words::code(key));
    // A listing of parameters does not show the modules that have none.
    let is_certain = plan.model.family.is_some()
        || plan.model.shows_modules()
        || !["act", "drop", "rotary"].iter().any(|word| key.contains(word));
    let finding = if is_certain && analysis.has(&versions::TP_PLAN_MERGES) {
        Finding::error(Code::DEAD_RULE, message).raises(errors::DEAD_KEYS.with(&[&written.repr()]))
    } else {
        Finding::warning(Code::DEAD_RULE, message)
    };
    let finding =
        finding.at(written.span).help("a key is not a regex: it is a full path, with `*` in place of each number");
    let Some((name, safety)) = meant else { return finding };
    let title = format!("write the key as {}", words::code(&name));
    let edit = edit::text(written, &name, plan.sources).filter(|_| written.as_str() == Some(key));
    finding
        .help(format!("the nearest is {}", words::code(&name)))
        .propose(edit.map(|edit| Fix::new(title, safety, vec![edit])))
}

fn missing_dimensions(plan: &WrittenPlan) -> Vec<Finding> {
    let mut findings = Vec::new();
    for (module, parameter, dimension) in plan.missing_dimensions() {
        let shape = &parameter.variable.shape;
        let (paths, style) =
            (plan.paths(&parameter.variables), plan.entry(parameter.rule).map_or("", |entry| &entry.name));
        let message = format!(
            "`{style}` splits dimension {dimension}, which {} lacks: its shape is {} ({})",
            words::code(&parameter.key),
            words::tuple(shape),
            fold::count_in_blocks(&paths),
        );
        let finding = Finding::error(Code::RANK_MISMATCH, message)
            .at(plan.span(parameter.rule))
            .about(paths)
            .raises(errors::NO_SECOND_DIMENSION)
            .propose(plan.restyle("make it `rowwise`", Safety::Unsafe, &[(&module.key, "rowwise")]))
            .propose(plan.isolate(module))
            .propose(plan.replicate(module));
        findings.push(Finding { rule: parameter.rule, ..finding });
    }
    findings
}

/// Before version 5, `rowwise` takes each device's input for an equal share.
pub(super) fn uneven_width(plan: &WrittenPlan, block: &Block) -> Option<Finding> {
    let ((output, _), width) = (block.output, plan.uneven_width(block)?);
    let weight = output.weight()?.variable;
    let paths = plan.weights(&block.modules());
    let message = format!(
        "{} cannot be split {} ways in this version of transformers ({})",
        weight.role(1).describe(width),
        plan.size,
        fold::count_in_blocks(&paths),
    );
    let finding = Finding::error(Code::INDIVISIBLE, message)
        .at(plan.span(output.rule))
        .about(paths)
        .raises(errors::REDUCTION_SIZES)
        .help(format!(
            "use a size that divides {width}, or transformers {}, which takes uneven widths",
            Library::Transformers.newest()
        ));
    Some(finding.propose(plan.pair(block, Pairing::Replicated)))
}
