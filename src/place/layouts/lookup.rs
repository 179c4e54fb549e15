//! How a `LayoutMap` answers for a path.

use std::cell::Cell;

use crate::error::Result;
use crate::limits;
use crate::maps::HashMap;
use crate::pattern::{Pattern, PatternList};
use crate::placement::spec;
use crate::placement::{Fault, Layout, Matching, Mesh, Placed, Rule};
use crate::run::layouts::{Entry, Moment};

/// A map's rules, ready to be asked under one version's way of matching.
pub(super) struct Table<'a> {
    entries: &'a [Entry],
    matching: Matching,
    /// The entries whose key is no regex, each with `re`'s own error.
    pub invalid: Vec<(usize, String)>,
    valid: PatternList,
    pub layouts: Vec<Layout>,
    own_faults: Vec<Option<Fault>>,
    exact: HashMap<&'a str, Vec<usize>>,
    comparisons: Cell<u64>,
}

impl<'a> Table<'a> {
    pub fn new(entries: &'a [Entry], mesh: &Mesh, matching: Matching) -> Result<Self> {
        let compile = |entry: &Entry| {
            if matching == Matching::Full { Pattern::full(&entry.key) } else { Pattern::search(&entry.key) }
        };
        let patterns: Vec<_> = entries.iter().map(compile).collect();
        if let Some(error) = patterns.iter().filter_map(|pattern| pattern.as_ref().err()).find(|error| error.is_limit())
        {
            return Err(error.clone());
        }
        let layouts: Vec<_> = entries.iter().map(|entry| entry.layout(mesh)).collect();
        let mut exact = HashMap::<_, Vec<_>>::default();
        for (index, entry) in entries.iter().enumerate().filter(|(_, entry)| entry.is_text) {
            exact.entry(entry.key.as_str()).or_default().push(index);
        }
        Ok(Self {
            entries,
            matching,
            valid: PatternList::new(
                patterns.iter().enumerate().filter_map(|(index, pattern)| Some((index, pattern.clone().ok()?))),
            ),
            invalid: (patterns.iter().enumerate())
                .filter_map(|(index, pattern)| Some((index, pattern.as_ref().err()?.to_string())))
                .collect(),
            own_faults: layouts.iter().map(spec::own_fault).collect(),
            layouts,
            exact,
            comparisons: Cell::new(0),
        })
    }

    /// The rules that claim `path` when it is looked up at `time`. An equal key wins outright.
    pub fn claims(&self, path: &str, time: Moment) -> Result<Vec<usize>> {
        if let Some(equal) =
            self.exact.get(path).and_then(|equal| equal.iter().find(|index| self.entries[**index].is_live_at(time)))
        {
            return Ok(vec![*equal]);
        }
        self.comparisons.set(self.comparisons.get() + self.entries.len() as u64);
        limits::COMPARISONS.check(self.comparisons.get(), "trying every rule on every variable")?;
        let mut claims = self.valid.matches(path)?;
        claims.retain(|index| self.entries[*index].is_live_at(time));
        Ok(claims)
    }

    /// What becomes of a tensor that these rules claim.
    pub fn place(&self, claims: &[usize], shape: &[u64]) -> Placed {
        let Some(&rule) = claims.first() else { return Placed::REPLICATED };
        let layout = self.layouts[rule].clone();
        let fault = if claims.len() > 1 {
            Some(Fault::AmbiguousRule)
        } else {
            self.own_faults[rule].or_else(|| spec::fault(&layout, shape))
        };
        Placed { rule: Some(rule), layout, fault, persistent: None }
    }

    /// The rules for a placement, with how many of these claims each has.
    pub fn rules(&self, claims: &[Vec<usize>]) -> Vec<Rule> {
        let rule = |(entry, layout): (&Entry, &Layout)| Rule {
            key: entry.key.clone(),
            matching: self.matching,
            value: layout.describe(0),
            span: Some(entry.span),
            stock: entry.written.key.is_none(),
            matches: 0,
        };
        let mut rules: Vec<_> = self.entries.iter().zip(&self.layouts).map(rule).collect();
        claims.iter().flatten().for_each(|index| rules[*index].matches += 1);
        rules
    }
}
