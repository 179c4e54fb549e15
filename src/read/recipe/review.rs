//! What a trainer refuses of a recipe, and what in it is not modelled.

use super::Recipe;
use super::keys::{self, Key, Keys};
use super::table::{Row, Term};
use crate::basis::{Aspects, Basis, Gap};
use crate::finding::Severity;
use crate::help::Ask;
use crate::python::Value;
use crate::run::recipe::Refusal;
use crate::source::Span;
use crate::words;

/// What a key that we do not know may bear on.
const ANYTHING: Aspects = Aspects::HANDLING.and(Aspects::ACCEPTANCE);

/// A shorter key is too like many others for a slip to be told.
const SHORTEST_SLIP: usize = 7;

struct Review<'a> {
    recipe: &'a Recipe,
    keys: &'a Keys,
    basis: &'a Basis,
    refusals: Vec<Refusal>,
}

/// `keys` are the recipe's, with the facts of the run.
pub(super) fn of(recipe: &Recipe, keys: &Keys, basis: &Basis) -> Vec<Refusal> {
    let mut review = Review { recipe, keys, basis, refusals: Vec::new() };
    for row in &recipe.table.rows {
        match keys.holds(row.condition) {
            Some(true) => review.row(row),
            Some(false) => {}
            None => review.doubt(row.condition, if row.kind == "set" { ANYTHING } else { Aspects::ACCEPTANCE }),
        }
    }
    let written = keys.all.iter().filter(|key| key.written.is_some() && !key.name.starts_with(['$', '@']));
    for key in written.filter(|key| !recipe.table.knows(&key.name) && !is_nested(key, keys)) {
        review.unknown(key);
    }
    if let Some(hidden) = &keys.hidden {
        review.depends("further settings, which depend", hidden, ANYTHING);
    }
    review.refusals
}

/// Whether it is a part of another key's value.
fn is_nested(key: &Key, keys: &Keys) -> bool {
    let parent = key.name.split_once('.').and_then(|(parent, _)| keys.get(parent));
    parent.is_some_and(|parent| parent.span.file == key.value.span.file && parent.entries().is_some())
}

fn place(key: &Key) -> Span {
    key.written.as_ref().map_or(key.value.span, |written| written.key)
}

fn name(key: &Key) -> &str {
    key.written.as_ref().map_or(&key.name, |written| &written.name).trim_start_matches("adapter.")
}

impl Review<'_> {
    fn row(&mut self, row: &Row) {
        let (table, keys) = (self.recipe.table, self.keys);
        let own = keys.key(row.word(0)).filter(|key| !key.value.is_opaque());
        match row.kind {
            "gap" => row.words[1..].iter().for_each(|term| self.gap(term, row)),
            "refuse" => self.refuse(row, self.certainty(row), String::new()),
            "warn" => self.refuse(row, Severity::Warning, String::new()),
            "since" => {
                let pinned = self.basis.pin(table.library).map(|(version, _)| version);
                let Some(since) = row.word(0).parse().ok().filter(|since| pinned.is_none_or(|it| it >= *since)) else {
                    return;
                };
                // The recipe itself shows that its author may have an older release.
                let is_certain = pinned.is_some() && !row.text(1).is_empty();
                let severity = if is_certain { Severity::Error } else { Severity::Warning };
                self.refuse(row, severity, format!("from {} {since} on, ", table.name));
            }
            "choices" if let Some(key) = own.filter(|key| !row.words[1..].contains(&&*keys::text(&key.value))) => {
                let (text, choices) = (keys::text(&key.value), &row.words[1..]);
                let message = format!(
                    "{} cannot be {}: {} takes {}",
                    words::code(name(key)),
                    words::code(&text),
                    table.name,
                    words::list(choices.iter().map(words::code), "or")
                );
                let larger = text
                    .parse::<u64>()
                    .ok()
                    .and_then(|n| choices.iter().find(|it| it.parse().is_ok_and(|it: u64| it > n)));
                let nearest = larger.copied().or(words::nearest(&text, choices.iter().copied(), 1).pop());
                let cure = format!("{}={}", name(key), nearest.unwrap_or_default());
                self.push(self.certainty(row), message, key.value.span, row.text(0), cure);
            }
            "known" => {
                let is_known = |item: &&Value| {
                    let mut steps = item.as_str().unwrap_or_default().split('.');
                    steps.next() == Some(table.library.name()) && steps.any(|step| row.words[1..].contains(&step))
                };
                let items = own.and_then(|key| key.value.items()).unwrap_or_default();
                for item in items.iter().filter(|item| !is_known(item)) {
                    self.basis.doubt(ANYTHING, format!("what {} does", words::code(keys::text(item))), item.span);
                }
            }
            _ => {}
        }
    }

    fn gap(&self, term: &'static str, row: &Row) {
        let parsed = Term::parse(term);
        let Some(key) = self.keys.key(parsed.key).filter(|_| self.keys.test(&parsed) != Some(false)) else { return };
        let value = (parsed.operator == '=').then(|| format!(" as {}", words::code(keys::text(&key.value))));
        let what = match row.text(0) {
            "" => {
                let (trainer, key) = (self.recipe.table.name, words::code(name(key)));
                format!("what {trainer} does with {key}{}", value.unwrap_or_default())
            }
            text => text.to_owned(),
        };
        self.basis.doubt(Aspects::named(row.word(0)), what, place(key));
    }

    /// Opens a gap for the value that keeps a condition from being decided.
    fn doubt(&self, condition: &'static str, affects: Aspects) {
        let unknown = Term::all(condition).filter_map(|term| self.keys.key(term.key)).find(|key| key.value.is_opaque());
        // A fact that is not known has its own gap.
        if let Some(key) = unknown.filter(|key| key.written.is_some()) {
            self.depends(&format!("{}, which depends", words::code(name(key))), &key.value, affects);
        }
    }

    fn depends(&self, what: &str, value: &Value, affects: Aspects) {
        let what = format!("{what} on {}", crate::python::Trace::default().cause(value));
        self.basis.open(Gap::new(affects, what).at(value.span).help(Ask::VALUE));
    }

    /// A rule is known only for the release that was read, and only where no key is out of sight.
    fn certainty(&self, row: &Row) -> Severity {
        let library = self.recipe.table.library;
        let is_left_out =
            |term: Term| !term.key.starts_with('@') && self.keys.key(term.key).is_none_or(|key| key.written.is_none());
        let may_be_hidden = self.keys.hidden.is_some() && Term::all(row.condition).any(is_left_out);
        if may_be_hidden || self.basis.version(library) < library.newest() {
            Severity::Warning
        } else {
            Severity::Error
        }
    }

    fn refuse(&mut self, row: &Row, severity: Severity, start: String) {
        let cause = self.keys.cause(row.condition);
        // `{}` is the key that the row is about, and `{key}` a key's value.
        let fill = |text: &str, mark: fn(&str) -> String| {
            let mut parts = text.split('{');
            let mut filled = parts.next().unwrap_or_default().to_owned();
            for (key, rest) in parts.filter_map(|part| part.split_once('}')) {
                let value =
                    self.keys.get(key).map(keys::text).or(cause.map(|key| name(key).to_owned())).unwrap_or_default();
                filled.extend([if value.parse::<u64>().is_ok() { value } else { mark(&value) }, rest.to_owned()]);
            }
            filled
        };
        let start = if start.is_empty() { format!("in {}, ", self.recipe.table.name) } else { start };
        let message = start + &fill(row.text(0), |text| words::code(text));
        let (span, cure) = (cause.map_or(self.recipe.anchor, place), fill(row.text(2), str::to_owned));
        self.push(severity, message, span, row.text(1), cure);
    }

    fn push(&mut self, severity: Severity, message: String, span: Span, raises: &'static str, cure: String) {
        self.refusals.push(Refusal { severity, message, span, raises, cure });
    }

    /// Other releases have other keys, so only a slip of the pen is a finding.
    fn unknown(&mut self, key: &Key) {
        let (table, written) = (self.recipe.table, words::code(&key.name));
        let letters = |text: &str| text.replace(|c: char| c.is_ascii_digit(), "");
        // A parser takes the start of a flag's name for all of it.
        let is_slip = |known: &&&str| {
            (SHORTEST_SLIP..100).contains(&key.name.len())
                && strsim::damerau_levenshtein(&key.name, known) == 1
                && letters(&key.name) != letters(known)
                && !(known.starts_with(&key.name) && self.recipe.is_flags)
        };
        let Some(meant) = table.keys.iter().filter(is_slip).min() else {
            // A key that is empty or off asks for nothing, unless the trainer refuses it.
            if key.value.truth() != Some(false) || table.rows("unknown").next().is_some() {
                let what = format!("{written}, which shardlens does not know as a key of {}", table.name);
                self.basis.doubt(ANYTHING, what, place(key));
            }
            return;
        };
        let cure = format!("{}>{meant}", key.name);
        let refusal = table.rows("unknown").find(|row| self.keys.holds(row.condition) == Some(true));
        let (severity, raises, effect) = match refusal {
            Some(row) => (self.certainty(row), row.text(0), "refuses"),
            None => (Severity::Warning, "", "ignores"),
        };
        let message = format!("{} {effect} the unknown key {written}; did you mean `{meant}`?", table.name);
        self.push(severity, message, place(key), raises, cure);
    }
}
