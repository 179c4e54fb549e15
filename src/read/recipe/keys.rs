//! The keys of one recipe, from its file, its flags and its environment, and the conditions that tables ask of them.

use super::table::{Table, Term};
use crate::input::shell::Word;
use crate::python::{Kind, Value};
use crate::read::launch::{Flag, literal};
use crate::run::recipe::{Form, Written};
use crate::run::torch::arguments;
use crate::source::{Source, Span};

#[derive(Clone)]
pub(super) struct Key {
    /// The name in the tables, which an alias stands for. A nested key has its parent's before a dot.
    pub name: String,
    pub value: Value,
    /// `None` for a default, and for a fact about the run.
    pub written: Option<Written>,
}

/// Of two keys with one name, the later holds.
#[derive(Clone, Default)]
pub(super) struct Keys {
    pub all: Vec<Key>,
    /// A variable that may hold more of them.
    pub hidden: Option<Value>,
}

impl Keys {
    pub fn add(&mut self, name: &str, value: Value) {
        self.all.push(Key { name: name.to_owned(), value, written: None });
    }

    fn write(&mut self, name: String, value: &Value, (key, entry, form): (Span, Span, Form)) {
        let written = Some(Written { name: name.clone(), key, entry, form });
        self.all.push(Key { name, value: typed(value), written });
    }

    /// The entries of a mapping and of the mappings in it, with `prefix` before their names.
    pub fn add_mapping(&mut self, mapping: &Value, prefix: &str, sources: &[Source]) {
        let is_braced = ["{", "dict("].iter().any(|start| mapping.span.text(sources).starts_with(start));
        for (key, value) in mapping.entries().unwrap_or_default() {
            let Some(name) = key.as_str() else { continue };
            // An empty value has no place of its own, and that of an alias is elsewhere.
            let is_empty = value.is_none() && !["null", "Null", "NULL", "~"].contains(&value.span.text(sources));
            let entry = Span { end: if is_empty { key.span.end + 1 } else { value.span.end }, ..key.span };
            let form = match is_braced {
                _ if entry.end <= key.span.end || key.span.start < mapping.span.start => Form::Fixed,
                false => Form::Yaml,
                true if key.span.text(sources).starts_with('"') => Form::Json,
                true => Form::Fixed,
            };
            let name = if prefix == "fsdp_config." { name.trim_start_matches("fsdp_") } else { name };
            self.write(format!("{prefix}{name}"), &value, (key.span, entry, form));
            if prefix.is_empty() {
                self.add_mapping(&value, &format!("{name}."), sources);
            }
        }
    }

    /// `form` says whether they are written as `--name value` or as `name=value`.
    pub fn add_flags(&mut self, flags: &[Flag], form: Form, table: &Table, sources: &[Source]) {
        for flag in flags {
            let (key, mut entry) = flag.places();
            // A word that a variable stands for has the place of the whole line.
            let is_located = |word: &Word| word.span.text(sources) == word.value;
            let is_plain = flag.values.iter().all(is_located) && !key.text(sources).contains([' ', '$']);
            if matches!(Span { start: entry.end, end: entry.end + 1, ..entry }.text(sources), "'" | "\"") {
                entry.end += 1;
            }
            let place = (key, entry, if is_plain { form } else { Form::Fixed });
            match flag.name.strip_prefix("no_").filter(|name| table.knows(name) && flag.values.is_empty()) {
                Some(name) => {
                    self.write(name.to_owned(), &Value::new(Kind::Bool(false), key), (key, entry, Form::Fixed))
                }
                None => self.write(flag.name.clone(), &flag.value(), place),
            }
        }
    }

    /// Gives aliases their true names, and puts the defaults below all that is written. They lie at `anchor`.
    pub fn complete(&mut self, table: &Table, anchor: Span) {
        let is_pydantic = table.rows("pydantic").next().is_some();
        for key in &mut self.all {
            if let Kind::Float(number) = key.value.kind
                && is_pydantic
                && number == f64::from(number as u32)
            {
                key.value = Value::new(Kind::Int((number as u32).into()), key.value.span);
            }
            let alias = table.rows("alias").find(|row| row.word(0) == key.name);
            alias.into_iter().for_each(|row| key.name = row.word(1).to_owned());
        }
        for row in table.rows("default") {
            let default = literal(row.word(1), anchor).filter(|_| self.get(row.word(0)).is_none());
            default.into_iter().for_each(|value| self.add(row.word(0), value));
        }
    }

    /// The key in force, unless it is empty.
    pub fn key(&self, name: &str) -> Option<&Key> {
        let is_it = |key: &&Key| key.name == name || key.written.as_ref().is_some_and(|written| written.name == name);
        self.all.iter().rfind(is_it).filter(|key| !key.value.is_none())
    }

    pub fn get(&self, name: &str) -> Option<&Value> {
        self.key(name).map(|key| &key.value)
    }

    /// `None` when it depends on a value that is not known.
    pub fn test(&self, term: &Term) -> Option<bool> {
        let Some(key) = self.key(term.key) else { return Some(term.is_negated) };
        let value = &key.value;
        let texts = || value.items().unwrap_or_else(|| vec![value.clone()]).into_iter().map(|item| text(&item));
        let holds = match term.operator {
            '?' => key.written.is_some(),
            _ if value.is_opaque() => return None,
            '=' => texts().any(|text| term.operand.split(',').any(|choice| choice == text)),
            '~' => {
                value.entries().is_none()
                    && texts().any(|text| text.to_lowercase().contains(&term.operand.to_lowercase()))
            }
            '>' => {
                let limit = term.operand.parse().ok().or_else(|| arguments::whole(self.get(term.operand)?));
                if limit.is_none() && self.get(term.operand).is_some() {
                    return None;
                }
                arguments::whole(value).zip(limit).is_some_and(|(number, limit)| number > limit)
            }
            _ => value.truth()?,
        };
        Some(holds != term.is_negated)
    }

    /// Terms with blanks between them must all hold, and of those with bars between them, one.
    pub fn holds(&self, condition: &'static str) -> Option<bool> {
        let mut verdict = Some(true);
        for choices in condition.split_whitespace() {
            let results: Vec<_> = Term::all(choices).map(|term| self.test(&term)).collect();
            match (results.contains(&Some(true)), results.contains(&None)) {
                (true, _) => {}
                (false, true) => verdict = None,
                (false, false) => return Some(false),
            }
        }
        verdict
    }

    /// The first written key by which a condition holds.
    pub fn cause(&self, condition: &'static str) -> Option<&Key> {
        let holding = Term::all(condition).filter(|term| self.test(term) == Some(true));
        holding.filter_map(|term| self.key(term.key)).find(|key| key.written.is_some())
    }
}

/// What an argument parser makes of a word.
fn typed(value: &Value) -> Value {
    let kind = match value.as_str() {
        Some("true" | "True") => Kind::Bool(true),
        Some("false" | "False") => Kind::Bool(false),
        // PyYAML leaves `1e-4` a text too.
        Some(text) if let Some(number) = number(text) => number,
        // OmegaConf's reference to another key, or a template's blank.
        Some(text) if text.starts_with("${") => return Value::unknown(crate::words::code(text), value.span),
        _ => return value.clone(),
    };
    Value::new(kind, value.span)
}

fn number(text: &str) -> Option<Kind> {
    let float = || text.parse().ok().map(Kind::Float);
    text.starts_with(|c: char| c.is_ascii_digit()).then(|| text.parse().ok().map(Kind::Int).or_else(float))?
}

/// A value as a recipe spells it.
pub(super) fn text(value: &Value) -> String {
    match &value.kind {
        Kind::Bool(flag) => flag.to_string(),
        Kind::Str(text) => text.to_string(),
        _ => value.repr(),
    }
}
