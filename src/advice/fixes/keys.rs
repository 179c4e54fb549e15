//! Writes regexes that match a given set of paths and no others, on either side of Keras 3.14.

use crate::maps::{HashSet, IndexMap, IndexSet};
use crate::pattern::{self, Pattern, PatternList};
use crate::placement::fold::{self, Template};
use crate::placement::{Matching, Placement};
use crate::words;

pub(super) type Paths<'a> = IndexSet<&'a str>;

/// A change to a key that can be made in its source text, even inside an f-string.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Change {
    pub prefix: String,
    /// Replaces the last place where the first text stands with the second.
    pub swap: Option<(String, String)>,
    pub suffix: String,
}

impl Change {
    pub fn swap(old: &str, new: &str) -> Self {
        Self { swap: Some((old.to_owned(), new.to_owned())), ..Self::default() }
    }

    pub fn around(prefix: &str, suffix: &str) -> Self {
        Self { prefix: prefix.to_owned(), swap: None, suffix: suffix.to_owned() }
    }

    pub fn apply(&self, key: &str) -> Option<String> {
        let middle = match &self.swap {
            Some((old, new)) => key.rsplit_once(old.as_str()).map(|(before, after)| [before, new, after].concat())?,
            None => key.to_owned(),
        };
        Some([self.prefix.as_str(), &middle, &self.suffix].concat())
    }

    /// The change itself, then with the anchors and wildcards that make `re.search` and `re.fullmatch` agree.
    pub fn variants(&self) -> impl Iterator<Item = Self> {
        let ends = [
            ("", ""),
            ("", "$"),
            (".*", ""),
            (".*", "$"),
            ("^", ""),
            ("^", "$"),
            ("", ".*"),
            (".*", ".*"),
            (".*(?:", ").*"),
            ("^(?:", ")$"),
        ];
        ends.into_iter().map(|(prefix, suffix)| Self {
            prefix: format!("{}{prefix}", self.prefix),
            swap: self.swap.clone(),
            suffix: format!("{}{suffix}", self.suffix),
        })
    }
}

/// Every path that a map may be asked about.
pub(super) struct Universe<'a> {
    pub variables: Paths<'a>,
    /// Layer outputs, dropout state and optimizer scalars, which a key should leave alone.
    pub others: Paths<'a>,
}

impl<'a> Universe<'a> {
    pub fn new(placement: &'a Placement) -> Self {
        let transients = placement.model.transients.iter().map(|transient| transient.path.as_str());
        Self {
            variables: placement.model.variables.iter().map(|variable| variable.path.as_str()).collect(),
            others: transients.chain(["adam/iteration", "adam/learning_rate"]).collect(),
        }
    }

    fn compile(keys: &[String], matching: Matching) -> Option<PatternList> {
        let compile = if matching == Matching::Full { Pattern::full } else { Pattern::search };
        let patterns: Option<Vec<_>> = keys.iter().map(|key| compile(key).ok()).collect();
        Some(PatternList::new(patterns?.into_iter().enumerate()))
    }

    /// Those of `paths` that any of `keys` matches.
    pub fn matched<'p>(paths: &Paths<'p>, keys: &[String], matching: Matching) -> Option<Paths<'p>> {
        let patterns = Self::compile(keys, matching)?;
        let mut matched = Paths::default();
        for path in paths {
            matched.extend(patterns.matches(path).ok()?.first().map(|_| *path));
        }
        Some(matched)
    }

    /// Whether `keys` match the `wanted` paths and nothing else.
    pub fn selects(&self, keys: &[String], wanted: &Paths, matching: Matching) -> bool {
        let Some(patterns) = Self::compile(keys, matching) else { return false };
        let matches = |path: &str| patterns.matches(path).ok().map(|found| !found.is_empty());
        self.variables.iter().chain(&self.others).all(|path| matches(path) == Some(wanted.contains(path)))
    }

    /// The first variant of `changes` that makes `keys` select `wanted` on both sides of 3.14.
    pub fn first_sound(
        &self,
        changes: impl IntoIterator<Item = Change>,
        keys: &[String],
        wanted: &Paths,
    ) -> Option<Change> {
        let changed = |change: &Change| keys.iter().map(|key| change.apply(key)).collect::<Option<Vec<_>>>();
        let sound = |change: &Change| {
            changed(change).is_some_and(|keys| {
                [Matching::Full, Matching::Search].iter().all(|matching| self.selects(&keys, wanted, *matching))
            })
        };
        // No anchor can bring back a path that the change has lost.
        let keeps = |change: &Change| {
            changed(change)
                .and_then(|keys| Self::matched(wanted, &keys, Matching::Search))
                .is_some_and(|kept| kept.len() == wanted.len())
        };
        changes.into_iter().filter(keeps).find_map(|change| change.variants().find(sound))
    }

    /// A key for exactly these paths.
    pub fn key_for(&self, wanted: &Paths) -> Option<String> {
        let key = self.outline(wanted);
        self.first_sound([Change::default()], std::slice::from_ref(&key), wanted)?.apply(&key)
    }

    /// A regex that covers these paths: `block_\d+/attention/(key|value)/kernel`.
    fn outline(&self, wanted: &Paths) -> String {
        let left_out: HashSet<_> = self.variables.difference(wanted).map(|path| Template::of_variable(path)).collect();
        let left_out: HashSet<_> = left_out.iter().map(Template::to_string).collect();
        let mut templates = IndexMap::<String, Vec<&str>>::default();
        wanted.iter().for_each(|path| templates.entry(fold::template(path)).or_default().push(path));
        let regex =
            |(template, paths): (&String, &Vec<&str>)| match template.split_once('*').filter(|_| paths.len() > 1) {
                Some((_, after)) if after.contains('*') && left_out.contains(template) => {
                    alternation(&paths.iter().copied().map(pattern::escape).collect::<Vec<_>>())
                }
                Some((before, after)) => {
                    let numbers = paths.iter().filter_map(|path| path.strip_prefix(before)?.strip_suffix(after));
                    let block = if left_out.contains(template) {
                        format!("({})", words::join(numbers, "|"))
                    } else {
                        r"\d+".to_owned()
                    };
                    format!(
                        "{}{block}{}",
                        pattern::escape(before),
                        words::join(after.split('*').map(pattern::escape), r"(_\d+)?")
                    )
                }
                None => pattern::escape(paths[0]),
            };
        alternation(&templates.iter().map(regex).collect::<Vec<_>>())
    }

    /// A lookahead that rules out these paths, by the shortest ends that tell them from `kept`.
    pub fn sparing(&self, spared: &Paths, kept: &Paths) -> String {
        let mut ends = IndexSet::default();
        let mut rest = Paths::default();
        for path in spared {
            let tails = || path.rmatch_indices('/').map(|(at, _)| &path[at..]);
            match tails()
                .find(|tail| ends.contains(tail))
                .or_else(|| tails().find(|tail| !kept.iter().any(|path| path.ends_with(tail))))
            {
                Some(tail) => drop(ends.insert(tail)),
                None => drop(rest.insert(*path)),
            }
        }
        let ends: Vec<_> = ends.into_iter().map(pattern::escape).collect();
        let choices = (!ends.is_empty())
            .then(|| format!(".*{}$", alternation(&ends)))
            .into_iter()
            .chain((!rest.is_empty()).then(|| format!("{}$", self.outline(&rest))));
        format!("^(?!{})", words::join(choices, "|"))
    }
}

/// One regex for several, with their common first and last path parts written once.
fn alternation(choices: &[String]) -> String {
    let parts: Vec<Vec<&str>> = choices.iter().map(|choice| choice.split('/').collect()).collect();
    let ([first, _, ..], Some(shortest)) = (parts.as_slice(), parts.iter().map(Vec::len).min()) else {
        return choices.concat();
    };
    let head = (0..shortest - 1).take_while(|at| parts.iter().all(|parts| parts[*at] == first[*at])).count();
    let tail = (1..shortest - head)
        .take_while(|back| parts.iter().all(|parts| parts[parts.len() - back] == first[first.len() - back]))
        .count();
    let middle = format!("({})", words::join(parts.iter().map(|parts| parts[head..parts.len() - tail].join("/")), "|"));
    [&first[..head], &[middle.as_str()], &first[first.len() - tail..]].concat().join("/")
}

/// Ways to end a key so that it spares adapters and quantization constants.
pub(super) fn tighter_endings(key: &str) -> Vec<Change> {
    let mut changes = Vec::new();
    for weight in ["kernel", "embeddings"] {
        let Some(at) =
            key.rfind(weight).filter(|at| matches!(&key[at + weight.len()..], "" | ".*" | r"\w*" | "$" | ".*$"))
        else {
            continue;
        };
        if let Some(lead) = ["/.*", r"/\w*", ".*", "."].iter().find(|lead| key[..at].ends_with(**lead)) {
            changes.push(Change::swap(&key[at - lead.len()..], &format!("/{weight}")));
        }
        changes.extend(
            [weight.to_owned(), format!("{weight}(_a)?"), format!("{weight}(_b)?")]
                .iter()
                .map(|ending| Change::swap(&key[at..], ending)),
        );
    }
    changes
}

/// The key's `(a|b|c)` cut down to the names that occur in `paths`.
pub(super) fn fewer_choices(key: &str, paths: &Paths) -> Option<Change> {
    let is_names = |group: &&str| group.contains('|') && group.chars().all(|c| c.is_alphanumeric() || "_|".contains(c));
    let (opening, names) =
        key.split('(').skip(1).filter_map(|rest| Some(rest.split_once(')')?.0)).find_map(|group| {
            let names = group.strip_prefix("?:").unwrap_or(group);
            Some((&group[..group.len() - names.len()], names)).filter(|(_, names)| is_names(names))
        })?;
    let kept: Vec<_> = names
        .split('|')
        .filter(|name| {
            paths.iter().any(|path| path.split('/').any(|part| part == *name || part.starts_with(&format!("{name}_"))))
        })
        .collect();
    let new = if let [only] = kept[..] { only.to_owned() } else { format!("({opening}{})", kept.join("|")) };
    (!kept.is_empty()).then(|| Change::swap(&format!("({opening}{names})"), &new))
}
