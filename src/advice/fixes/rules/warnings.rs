//! Cures for rules that run, but hardly as meant.

use super::{Doctor, Family, fix};
use crate::advice::fixes::keys::{self, Change, Paths};
use crate::advice::fixes::respec;
use crate::finding::{Edit, Fix, Safety};
use crate::maps::{HashSet, IndexMap};
use crate::placement::spec::Spec;
use crate::placement::{Dialect, Matching};
use crate::{place, words};

impl Doctor<'_> {
    /// The change that makes a rule reach `wanted` on every version.
    fn anchor(&self, rule: &Family, wanted: &Paths) -> Option<Vec<Edit>> {
        let changes = [Change::default()].into_iter().chain(keys::tighter_endings(rule.keys.first()?));
        rule.text.change_key(&self.universe.first_sound(changes, &rule.keys, wanted)?)
    }

    pub(super) fn revive(&self, rule: &Family) -> Option<Vec<Fix>> {
        let found = self.reach(rule, Matching::Search)?;
        if let (Dialect::JaxRules, Some(first)) = (self.placement.dialect, found.first()) {
            let winner = self.placement.iter().find(|(variable, _)| variable.path == *first)?.1.rule?;
            return Some(Vec::from_iter(fix(
                "put the narrower rule first",
                Safety::Unsafe,
                rule.text.swap_with(&self.family(winner)?.text),
            )));
        }
        if !found.is_empty() {
            let weights: Paths = self
                .variables(&found)
                .iter()
                .filter(|variable| !variable.part.is_adapter())
                .map(|variable| variable.path.as_str())
                .collect();
            let ways = [weights, found].into_iter().filter(|wanted| !wanted.is_empty());
            return Some(
                ways.filter_map(|wanted| {
                    fix("make the key match the whole path", Safety::Safe, self.anchor(rule, &wanted))
                })
                .collect(),
            );
        }
        // A name in the key that is a slip of the keyboard away from one in the model.
        let key = rule.keys.first()?;
        let path = place::nearest_path(self.placement, &self.placement.rules[rule.text.index])?;
        let names = |text: &'_ str| {
            text.split(|c: char| !c.is_alphabetic())
                .filter(|name| name.len() > 3)
                .map(str::to_owned)
                .collect::<Vec<_>>()
        };
        let mut slips = names(key)
            .into_iter()
            .filter(|name| !self.universe.variables.iter().any(|path| path.contains(name.as_str())));
        let (slip, meant) = slips.find_map(|slip| {
            names(path)
                .into_iter()
                .find(|name| strsim::damerau_levenshtein(name, &slip) <= 1 + name.len() / 8)
                .map(|name| (slip, name))
        })?;
        Some(Vec::from_iter(fix(
            format!("write {}", words::code(&meant)),
            Safety::Unsafe,
            rule.text.change_key(&Change::swap(&slip, &meant)),
        )))
    }

    /// Makes every key mean on the other side of Keras 3.14 what it means here.
    pub(super) fn steady(&self) -> Option<Vec<Fix>> {
        // What fails here must not come to fail there too. The error's own fix holds on both sides.
        if self
            .placement
            .iter()
            .any(|(variable, placed)| placed.fault.is_some() && self.sick.contains(variable.path.as_str()))
        {
            return None;
        }
        let (mut edits, mut seen) = (Vec::new(), HashSet::default());
        for index in (0..self.placement.rules.len()).filter(|index| !self.report.written[*index].is_removed) {
            let Some(rule) =
                self.family(index).filter(|rule| rule.text.written.key.is_none() || seen.insert(rule.text.written.key))
            else {
                continue;
            };
            let (full, partial) = (self.reach(&rule, Matching::Full)?, self.reach(&rule, Matching::Search)?);
            // A dead rule was meant for what it finds, not for nothing.
            let wanted = if self.matching == Matching::Full && !full.is_empty() { &full } else { &partial };
            if full.len() != partial.len() && partial.difference(&full).any(|path| self.sick.contains(path)) {
                edits.extend(self.anchor(&rule, wanted)?);
            }
        }
        Some(Vec::from_iter(fix("make the keys mean the same on every version", Safety::Safe, Some(edits))))
    }

    /// Splits large replicas over the axis that the plan already splits most weights over.
    pub(super) fn shard(&self, last: &Family) -> Option<Vec<Fix>> {
        let axes = self.placement.mesh.axes().iter().filter(|axis| axis.size > 1);
        let axis = axes.max_by_key(|axis| (!self.placement.batch_axes.contains(&axis.name), axis.size))?;
        let mut groups = IndexMap::<Spec, Paths>::default();
        for (variable, _) in self
            .placement
            .iter()
            .filter(|(variable, placed)| self.sick.contains(variable.path.as_str()) && placed.rule.is_none())
        {
            let preferred = variable
                .roles
                .iter()
                .position(|role| !matches!(role, crate::model::Role::Hidden | crate::model::Role::HeadSize))
                .unwrap_or(0);
            let wish: Spec = (0..variable.shape.len())
                .map(|dimension| Vec::from_iter((dimension == preferred).then(|| axis.name.clone())))
                .collect();
            groups
                .entry(respec::nearest(&wish, &self.placement.mesh, &[variable], false))
                .or_default()
                .insert(&variable.path);
        }
        let added = groups.iter().map(|(spec, paths)| last.text.add(&self.universe.key_for(paths)?, spec));
        let edits = added.collect::<Option<Vec<_>>>().filter(|edits| !edits.is_empty()).map(|edits| edits.concat());
        Some(Vec::from_iter(fix(format!("split them over {}", words::code(&axis.name)), Safety::Unsafe, edits)))
    }
}
