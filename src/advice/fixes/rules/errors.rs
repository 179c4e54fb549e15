//! Cures for rules that the framework refuses.

use super::{Doctor, Family, fix};
use crate::advice::fixes::keys::{self, Change, Paths, Universe};
use crate::finding::{Edit, Fix, Safety};
use crate::placement::spec::Spec;
use crate::placement::{Dialect, Layout, Matching};
use crate::words;

fn both(first: Option<Vec<Edit>>, second: Option<Vec<Edit>>) -> Option<Vec<Edit>> {
    Some([first?, second?].concat())
}

impl<'a> Doctor<'a> {
    /// Ways to make a rule let go of `spared` and keep the rest, then add `extra`: in place, or by deleting its key.
    fn narrow(&self, rule: &Family, spared: &Paths<'a>, extra: Option<(String, Spec)>) -> Option<Vec<Vec<Edit>>> {
        let kept: Paths = self.reach(rule, self.matching)?.difference(spared).copied().collect();
        let added = || extra.as_ref().map_or(Some(Vec::new()), |(key, spec)| rule.text.add(key, spec));
        let replaced = |keys: Option<Vec<String>>| {
            let rules: Vec<_> = keys?.into_iter().map(|key| (key, rule.spec.clone())).chain(extra.clone()).collect();
            rule.text.replace(&rule.keys, &rules)
        };
        let strays = Universe::matched(&self.universe.others, &rule.keys, Matching::Search)?;
        let lookahead = Change::around(&self.universe.sparing(&spared.union(&strays).copied().collect(), &kept), "");
        if kept.is_empty() {
            let silenced = rule.text.change_key(&Change::around(&format!("{}(?:", lookahead.prefix), ")"));
            let ways = [both(rule.text.remove(), added()), replaced(Some(Vec::new())), both(silenced, added())];
            return Some(ways.into_iter().flatten().collect());
        }
        let key = rule.keys.first()?;
        let tidy =
            keys::tighter_endings(key).into_iter().chain(keys::fewer_choices(key, &kept)).chain([Change::default()]);
        let change = self
            .universe
            .first_sound(tidy, &rule.keys, &kept)
            .filter(|change| rule.text.written.key.is_none() || rule.text.change_key(change).is_some());
        let change = change.or_else(|| {
            let afresh = self
                .universe
                .key_for(&kept)
                .filter(|_| rule.keys.len() == 1)
                .map(|new| Change::swap(key, &new))
                .filter(|change| rule.text.written.key.is_none() || rule.text.change_key(change).is_some());
            let shorter = |change: &Change| change.apply(key).map(|key| key.len());
            afresh.into_iter().chain(self.universe.first_sound([lookahead], &rule.keys, &kept)).min_by_key(shorter)
        });
        let in_place = change.as_ref().and_then(|change| both(rule.text.change_key(change), added()));
        let keys = change
            .and_then(|change| rule.keys.iter().map(|key| change.apply(key)).collect())
            .or_else(|| Some(vec![self.universe.key_for(&kept)?]));
        Some([in_place, replaced(keys)].into_iter().flatten().collect())
    }

    /// A spec that does not suit some of what its key reaches: change the spec, or part them.
    pub(super) fn suit(&self, rule: &Family) -> Option<Vec<Fix>> {
        let is_jax = self.placement.dialect == Dialect::JaxRules;
        let is_own = |placed: &crate::placement::Placed| {
            placed.rule.is_some_and(|index| rule.keys.contains(&self.placement.rules[index].key))
        };
        let others_exist = self
            .placement
            .iter()
            .any(|(variable, placed)| is_own(placed) && !self.sick.contains(variable.path.as_str()));
        let spec = self.nearest_spec(rule.spec, &self.sick);
        let is_split = spec.iter().any(|axes| self.mesh().extent(axes) > 1);
        let mut fixes = Vec::new();
        if !others_exist && !self.sick.is_empty() {
            let trimmed = rule.spec.starts_with(&spec) && rule.spec[spec.len()..].iter().all(Vec::is_empty);
            let edits = rule
                .text
                .set_spec(&spec)
                .or_else(|| rule.text.replace(&rule.keys, &[(rule.keys.first()?.clone(), spec.clone())]));
            fixes.extend(fix(
                format!("use the spec {}", self.describe(&spec)),
                if trimmed { Safety::Safe } else { Safety::Unsafe },
                edits,
            ));
        }
        // Adapters and scales are small, and a key that reaches them was hardly meant to.
        let is_incidental = self
            .variables(&self.sick)
            .iter()
            .all(|variable| variable.part.is_adapter() || variable.part == crate::model::Part::Quantization);
        let names_adapters = rule.keys.iter().any(|key| key.contains("lora_") && !key.contains('!'));
        let is_unmeant = is_incidental && !names_adapters && (others_exist || self.sick.is_empty());
        let key = keys::fewer_choices(rule.keys.first()?, &self.sick).and_then(|change| {
            self.universe.first_sound([change], &rule.keys[..1], &self.sick)?.apply(rule.keys.first()?)
        });
        let own_rule = || Some((key.clone().or_else(|| self.universe.key_for(&self.sick))?, spec.clone()));
        let (title, safety, extra) = match (is_unmeant, is_split) {
            (true, _) if !is_jax => {
                ("narrow the key so that it no longer matches these variables".to_owned(), Safety::Safe, None)
            }
            (_, false) if !is_jax => {
                ("narrow the key, which leaves these variables unsplit".to_owned(), Safety::Unsafe, None)
            }
            _ => (
                format!("give these variables a rule of their own, with {}", self.describe(&spec)),
                Safety::Unsafe,
                Some(own_rule()?),
            ),
        };
        // A rule that comes first in JAX, or equals the path in Keras, wins with no narrowing.
        if let Some((key, spec)) = extra.as_ref().filter(|(key, _)| is_jax || self.sick.contains(key.as_str())) {
            fixes.extend(fix(&title, safety, rule.text.add(key, spec)));
        }
        if !is_jax {
            fixes.extend(
                self.narrow(rule, &self.sick, extra).into_iter().flatten().map(|edits| Fix::new(&title, safety, edits)),
            );
        }
        Some(fixes)
    }

    /// An annotation that does not suit its variables. Where they are stacked, it is about the last dimensions.
    pub(super) fn respec(&self, rule: &Family) -> Vec<Fix> {
        let nearest = self.nearest_spec(rule.spec, &self.sick);
        let ways = [
            nearest.clone(),
            nearest.iter().skip(1).cloned().collect(),
            vec![Vec::new(); rule.spec.len().min(nearest.len())],
        ];
        let with = |spec: &Spec| {
            let trimmed = rule.spec.starts_with(spec) && rule.spec[spec.len()..].iter().all(Vec::is_empty);
            let safety = if trimmed { Safety::Safe } else { Safety::Unsafe };
            fix(format!("use the spec {}", self.describe(spec)), safety, rule.text.set_spec(spec))
        };
        ways.iter().filter_map(with).collect()
    }

    pub(super) fn rename_axes(&self, rule: &Family) -> Vec<Fix> {
        let mesh = self.mesh();
        let known = || mesh.axes().iter().map(|axis| axis.name.as_str());
        let unused = || known().filter(|name| !rule.spec.iter().flatten().any(|used| used == name));
        let letters: String = rule.spec.iter().flatten().map(String::as_str).collect();
        let mut safety = Safety::Safe;
        let mut rename = |name: &String| {
            if mesh.size(name).is_some() || matches!(name.as_str(), "None" | "none" | "null") {
                return mesh.size(name).map(|_| name.clone());
            }
            let close = unused()
                .filter(|known| {
                    strsim::damerau_levenshtein(&known.to_lowercase(), &name.to_lowercase()) <= known.len().min(6) / 3
                })
                .collect::<Vec<_>>();
            if let [only] = close[..] {
                return Some(only.to_owned());
            }
            safety = Safety::Unsafe;
            unused()
                .max_by_key(|known| (mesh.size(known) > Some(1), name.contains(known), mesh.size(known)))
                .map(str::to_owned)
        };
        let spec: Spec = match mesh.size(&letters) {
            Some(_) if rule.spec.len() == letters.len() => vec![vec![letters]],
            _ => rule.spec.iter().map(|axes| axes.iter().filter_map(&mut rename).collect()).collect(),
        };
        let dropped: Spec = rule
            .spec
            .iter()
            .map(|axes| axes.iter().filter(|axis| mesh.size(axis).is_some()).cloned().collect())
            .collect();
        let ways = [(spec, safety), (dropped, Safety::Unsafe)];
        ways.iter()
            .filter_map(|(spec, safety)| {
                fix(format!("use the spec {}", self.describe(spec)), *safety, rule.text.set_spec(spec))
            })
            .collect()
    }

    /// Leaves the contested variables to one rule: one that suits them, and else the narrowest.
    pub(super) fn separate(&self, last: &Family) -> Option<Vec<Fix>> {
        let contested = match self.sick.is_empty() {
            true => Universe::matched(&self.universe.others, &last.keys, self.matching)?,
            false => self.sick.clone(),
        };
        let mut rivals: Vec<Family> = Vec::new();
        for (index, rule) in
            self.placement.rules.iter().enumerate().filter(|(index, _)| !self.report.written[*index].is_removed)
        {
            let claims = Universe::matched(&contested, std::slice::from_ref(&rule.key), self.matching)
                .is_some_and(|claimed| !claimed.is_empty());
            if claims && !rivals.iter().any(|rival| rival.keys.contains(&rule.key)) {
                rivals.push(self.family(index)?);
            }
        }
        let merit = |rule: &Family| {
            let layout = Layout::tiled(self.mesh(), rule.spec.clone());
            let suits = crate::placement::spec::own_fault(&layout).is_none()
                && self
                    .variables(&contested)
                    .iter()
                    .all(|variable| crate::placement::spec::fault(&layout, &variable.shape).is_none());
            (!suits, rule.text.written.key.is_none(), self.reach(rule, self.matching).map(|reach| reach.len()))
        };
        rivals.sort_by_cached_key(merit);
        let safety = if rivals.iter().all(|rival| rival.spec == last.spec) { Safety::Safe } else { Safety::Unsafe };
        let mut fixes = Vec::new();
        for winner in rivals.iter().take(3) {
            let losers = rivals.iter().filter(|rival| self.sick.is_empty() || !std::ptr::eq(*rival, winner));
            let Some(ways) = losers.map(|loser| self.narrow(loser, &contested, None)).collect::<Option<Vec<_>>>()
            else {
                continue;
            };
            let title = if self.sick.is_empty() {
                "narrow the keys so that they match only weights".to_owned()
            } else {
                format!("let only {} match these variables", words::code(winner.keys.first()?))
            };
            for choice in 0..ways.iter().map(Vec::len).max().unwrap_or(0) {
                fixes.extend(fix(
                    &title,
                    safety,
                    ways.iter()
                        .map(|ways| ways.get(choice).or(ways.last()).cloned())
                        .collect::<Option<Vec<_>>>()
                        .map(|edits| edits.concat()),
                ));
            }
        }
        Some(fixes)
    }

    pub(super) fn unglob(&self, rule: &Family) -> Option<Vec<Fix>> {
        let key = rule.keys.first()?;
        let regex = key.replace(".*", "*").replace("**", "*").replace('*', ".*");
        Some(Vec::from_iter(fix(
            "write the glob as a regex",
            Safety::Safe,
            rule.text.change_key(&Change::swap(key, &regex)),
        )))
    }
}
