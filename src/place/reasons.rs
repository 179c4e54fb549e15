//! Why a rule reaches a variable, or nearly does.

use crate::maps::{HashMap, HashSet};
use crate::pattern::Pattern;
use crate::placement::{Dialect, Fault, Matching, Placement, Rule, fold};
use crate::words;

fn found_in(rule: &Rule, path: &str) -> bool {
    !matches!(rule.matching, Matching::Starred | Matching::Annotation)
        && Pattern::search(&rule.key).and_then(|pattern| pattern.is_match(path)).unwrap_or(false)
}

/// Tells whether a Keras rule's key matches a path, whatever became of the variable.
pub(crate) fn covers(rule: &Rule) -> impl Fn(&str) -> bool {
    let pattern = if rule.matching == Matching::Search { Pattern::search(&rule.key) } else { Pattern::full(&rule.key) };
    move |path| rule.key == path || pattern.as_ref().is_ok_and(|pattern| pattern.is_match(path) == Ok(true))
}

/// The names in a key or path.
fn names(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_alphabetic()).filter(|name| name.len() > 1).take(24)
}

/// How alike a key and a path are, from 0 to 1; above 1 if the key matches a part of the path.
fn likeness<'a>(rule: &'a Rule, path: &'a str, known: &mut NameLikeness<'a>) -> f64 {
    let key = &rule.key[..rule.key.floor_char_boundary(300)];
    let (in_key, in_path): (Vec<_>, Vec<_>) = (names(key).collect(), names(path).collect());
    let mut coverage = |from: &[&'a str], to: &[&'a str]| {
        let mut of = |a: &'a str, b: &'a str| {
            *known.entry((a.min(b), a.max(b))).or_insert_with(|| strsim::normalized_damerau_levenshtein(a, b))
        };
        let best = |name: &&'a str| to.iter().map(|candidate| of(name, candidate)).fold(0.0, f64::max);
        from.iter().map(best).sum::<f64>() / from.len().max(1) as f64
    };
    0.8 * coverage(&in_key, &in_path) + 0.2 * coverage(&in_path, &in_key) + f64::from(u8::from(found_in(rule, path)))
}

/// How alike two names are, for the pairs met so far. A model has few names, in many paths.
type NameLikeness<'a> = HashMap<(&'a str, &'a str), f64>;

/// Below this, a likeness is chance.
const ALIKE: f64 = 0.55;

/// The first of the items that score highest, if that is no chance.
fn likeliest<T>(scored: impl Iterator<Item = (T, f64)>) -> Option<T> {
    scored
        .filter(|(_, score)| *score > ALIKE)
        .reduce(|best, next| if next.1 > best.1 { next } else { best })
        .map(|(item, _)| item)
}

/// The variable that a rule comes nearest to matching.
pub(crate) fn nearest_path<'a>(placement: &'a Placement, rule: &Rule) -> Option<&'a str> {
    let mut seen = HashSet::default();
    let paths = placement.model.variables.iter().map(|variable| variable.path.as_str());
    let distinct = paths.filter(|path| seen.insert(fold::Template::of_variable(path))).take(500);
    let mut known = NameLikeness::default();
    likeliest(distinct.map(|path| (path, likeness(rule, path, &mut known))))
}

/// For a variable that no rule reaches: the rule that would have, had it been in force, or else the nearest.
#[cfg_attr(not(any(command_line, feature = "web")), expect(dead_code))]
pub(crate) fn nearest_rule(placement: &Placement, variable: usize) -> Option<usize> {
    let (path, rules) = (&placement.model.variables.get(variable)?.path, placement.rules.iter().take(500));
    let missed = rules.clone().position(|rule| placement.dialect == Dialect::LayoutMap && covers(rule)(path));
    let mut known = NameLikeness::default();
    missed.or_else(|| likeliest(rules.map(|rule| likeness(rule, path, &mut known)).enumerate()))
}

/// Why a rule does or does not reach a variable, in a sentence or two.
#[cfg_attr(not(any(command_line, feature = "web")), expect(dead_code))]
pub(crate) fn reason(placement: &Placement, variable: usize, rule: usize) -> String {
    let (Some((variable, placed)), Some(asked)) = (placement.iter().nth(variable), placement.rules.get(rule)) else {
        return String::new();
    };
    let (key, path) = (words::code(&asked.key), variable.path.as_str());
    if placed.rule != Some(rule) {
        return match (placement.dialect, asked.matching) {
            (Dialect::LayoutMap, _) if covers(asked)(path) => {
                format!("{key} matches, but is not active when the variable is created.")
            }
            (_, Matching::Annotation) => format!("Nothing shards it. The nearest variable with a spec is {key}."),
            _ if !found_in(asked, path) => format!("No rule matches it. The nearest is {key}."),
            (_, Matching::Full) => format!("{key} matches only a part of the path, and here it must match all of it."),
            _ => format!("{key} is found in the path, but not in the way that this script compares them."),
        };
    }
    let how = match asked.matching {
        Matching::Annotation => "This spec is put on the variable itself".to_owned(),
        _ if asked.key == path => "The key equals the path".to_owned(),
        Matching::Full => format!("{key} matches the whole path"),
        Matching::Search => format!("{key} is found in the path, and here a part is enough"),
        Matching::Parts => format!("{key} matches consecutive parts of the path"),
        Matching::Starred => format!("{key} names it or its module, with `*` for each number"),
    };
    let is_whole_adapter = variable.part.is_adapter() && placed.layout.pieces() == 1;
    match placed.fault {
        Some(Fault::AmbiguousRule) => format!("{how}. Another key matches too, which Keras refuses."),
        Some(fault) => format!("{how}, but the rule fails on it with `{fault}`."),
        None if asked.matching == Matching::Starred && is_whole_adapter => {
            format!("{how}. Under {}, PEFT leaves this tensor whole.", words::code(&asked.value))
        }
        None => format!("{how}."),
    }
}
