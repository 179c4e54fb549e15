//! Places a model by JAX partition rules, of which the first that matches wins.

use super::matcher::Matcher;
use crate::error::Result;
use crate::limits;
use crate::place::Placing;
use crate::placement::spec::{self, Written, rule_span};
use crate::placement::{Dialect, Layout, Placed, Placement, Rule};
use crate::run::Run;
use crate::run::layouts::{Habit, JaxRun, Pair};

/// What the rules came to, besides the placement.
pub(crate) struct Matches {
    /// The rules whose key is no regex, each with `re`'s own error.
    pub invalid: Vec<(usize, String)>,
    /// For each rule, a variable that it matches but an earlier rule takes.
    pub shadowed: Vec<Option<usize>>,
    /// The variables that no rule matches, scalars aside.
    pub unmatched: Vec<usize>,
}

pub(in crate::place) fn place(run: &Run, jax: &JaxRun) -> Result<Placing<'static>> {
    let Some((model, mesh)) = run.model.clone().zip(jax.mesh.clone()) else { return Ok(Placing::default()) };
    let mut placement = Placement::replicated(model, mesh);
    let matches = jax.pairs.as_ref().map(|pairs| by_rules(&mut placement, pairs, &jax.habit)).transpose()?;
    let written = jax.pairs.iter().flatten().map(|pair| Written {
        key: Some(pair.key),
        spec: Some(pair.value),
        axes: pair.spec.clone(),
        ..Written::default()
    });
    Ok(Placing { placement: Some(placement), written: written.collect(), matches, ..Placing::default() })
}

/// Fills in `placement`, which starts out replicated.
fn by_rules(placement: &mut Placement, pairs: &[Pair], habit: &Habit) -> Result<Matches> {
    limits::RULES.check(pairs.len() as u64, "the list of rules")?;
    limits::COMPARISONS
        .check(pairs.len() as u64 * placement.placed.len() as u64, "trying every rule on every variable")?;
    let layouts: Vec<_> = pairs.iter().map(|pair| Layout::tiled(&placement.mesh, pair.spec.clone())).collect();
    let rule = |(pair, layout): (&Pair, &Layout)| Rule {
        key: pair.key_text(),
        matching: habit.matching(pair),
        value: layout.describe(0),
        span: Some(rule_span(pair.key, pair.value, None)),
        stock: false,
        matches: 0,
    };
    placement.rules = pairs.iter().zip(&layouts).map(rule).collect();
    placement.dialect = Dialect::JaxRules;
    placement.engine.is_compiled = true;

    let mut found = Matches { invalid: Vec::new(), shadowed: vec![None; pairs.len()], unmatched: Vec::new() };
    let mut matchers = Vec::new();
    for (index, pair) in pairs.iter().enumerate() {
        match Matcher::new(pair, habit) {
            Ok(matcher) => matchers.push((index, matcher)),
            Err(error) if error.is_limit() => return Err(error),
            Err(error) => found.invalid.push((index, error.to_string())),
        }
    }
    for (index, variable) in
        placement.model.variables.iter().enumerate().filter(|(_, variable)| variable.elements() > 1)
    {
        let (mut winner, spelled) = (None, habit.spelling.of(&variable.path));
        for (rule, matcher) in &matchers {
            if (winner.is_none() || found.shadowed[*rule].is_none())
                && matcher.matches(&variable.path, &spelled)?
                && *winner.get_or_insert(*rule) != *rule
            {
                found.shadowed[*rule] = Some(index);
            }
        }
        let Some(rule) = winner else {
            found.unmatched.push(index);
            continue;
        };
        let layout = layouts[rule].clone();
        placement.rules[rule].matches += 1;
        placement.placed[index] = Placed {
            rule: Some(rule),
            fault: spec::own_fault(&layout).or_else(|| spec::fault(&layout, &variable.shape)),
            layout,
            persistent: None,
        };
    }
    Ok(found)
}
