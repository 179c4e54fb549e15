//! The parts of the standard library that plans lean on: the environment, paths, a little maths.

use ruff_python_ast::Operator;

use super::arguments::Arguments;
use super::builtins::whole;
use super::command_line::typed;
use super::machine::{Machine, Outcome, none};
use super::scope::Sort;
use super::{Export, External, Kind, Value};
use crate::source::Span;
use crate::words;

impl Machine<'_> {
    /// `None` if `path` is none of the functions that we follow, or an argument is unknown.
    pub fn standard(&mut self, path: &str, arguments: &Arguments, span: Span) -> Outcome<Option<Value>> {
        let values = arguments.positional.as_slice();
        let (module, name) = path.rsplit_once('.').unwrap_or(("", path));
        Ok(match (module, name, values) {
            ("os", "getenv", [name, ..]) | ("os.environ", "get", [name, ..]) => {
                Some(self.getenv(name, Some(arguments.get(1, "default").cloned().unwrap_or(none(span))), span)?)
            }
            ("os.environ", "setdefault", [name, default]) => {
                let value =
                    name.as_str().and_then(|name| self.environment_variable(name, span)).unwrap_or(default.clone());
                self.setenv(name, value.clone());
                Some(value)
            }
            ("os.environ", "update", _) => {
                let given = self.new_dict(&[values, &[arguments.keyword_dict(span)]].concat(), span)?;
                given.entries().unwrap_or_default().into_iter().for_each(|(name, value)| self.setenv(&name, value));
                Some(none(span))
            }
            ("os.path", "join", _) => {
                self.string_method("/", "join", &vec![Value::tuple(values.to_vec(), span)].into(), span)?
            }
            ("pathlib" | "", "Path", [path]) if path.as_str().is_some() => Some(path.clone()),
            ("argparse" | "", "ArgumentParser", _) => Some(self.object(Sort::Parser, None, &[], span)),
            ("argparse" | "types" | "", "Namespace" | "SimpleNamespace", []) => {
                Some(self.object(Sort::Instance, None, &arguments.keywords, span))
            }
            ("absl.flags", _, [Value { kind: Kind::Str(flag), .. }, ..]) if name.starts_with("DEFINE_") => {
                let value = self
                    .host
                    .flag(flag, span)
                    .map(typed)
                    .or_else(|| arguments.get(1, "default").cloned())
                    .unwrap_or(none(span));
                self.flags.define(flag, value.clone());
                Some(self.object(Sort::Instance, None, &[("value".into(), value)], span))
            }
            ("functools" | "", "partial", [function, given @ ..]) => Some(self.partial(
                function.clone(),
                &Arguments { positional: given.to_vec(), ..arguments.clone() },
                span,
            )),
            ("typer", "Option" | "Argument", _) => arguments.get(0, "default").cloned(),
            ("dataclasses" | "", "field", []) => match arguments.keyword("default_factory") {
                Some(factory) => Some(self.nested(|machine| machine.call(factory, Arguments::default(), span))?),
                None => arguments.keyword("default").cloned(),
            },
            ("collections" | "", "OrderedDict", _) => self.builtin("dict", arguments, span)?,
            ("copy", "copy" | "deepcopy", [value @ Value { kind: Kind::Dict(_) | Kind::List(_), .. }]) => {
                Some(self.call_method(value, "copy", Vec::new(), span)?)
            }
            ("re", "escape", [text]) => {
                text.as_str().map(|text| self.string(crate::pattern::escape(text), span)).transpose()?
            }
            ("itertools", "product", _) => self.product(values, span)?,
            ("itertools", "chain", _) => {
                let chained = self.adopt(Value::list(Vec::new(), span));
                values
                    .iter()
                    .try_for_each(|part| self.call_method(&chained, "extend", vec![part.clone()], span).map(drop))?;
                Some(chained)
            }
            ("math" | "numpy" | "np", "prod", [items]) => match self.collect(items)? {
                Some(items) => Some(self.fold(Operator::Mult, Value::int(1, span), &items, span)?),
                None => None,
            },
            ("math", "gcd", [a, b]) => {
                a.as_u64().zip(b.as_u64()).map(|(a, b)| Value::int(crate::numbers::gcd(a, b).cast_signed(), span))
            }
            ("math", _, [value]) => value.as_f64().and_then(|number| match name {
                "ceil" => whole(number.ceil(), span),
                "floor" => whole(number.floor(), span),
                "isqrt" => value.as_int()?.checked_isqrt().map(|root| Value::int(root, span)),
                "sqrt" => Some(Value::new(Kind::Float(number.sqrt()), span)),
                "log2" => Some(Value::new(Kind::Float(number.log2()), span)),
                _ => None,
            }),
            _ => None,
        })
    }

    /// `function`, with some of its arguments given.
    pub fn partial(&mut self, function: Value, given: &Arguments, span: Span) -> Value {
        let parts = [
            ("func", function),
            ("args", Value::tuple(given.positional.clone(), span)),
            ("keywords", given.keyword_dict(span)),
        ];
        self.object(Sort::Partial, None, &parts.map(|(name, value)| (name.into(), value)), span)
    }

    pub fn library_attribute(&mut self, owner: &External, name: &str, span: Span) -> Option<Value> {
        if owner.is("sys") && name == "argv" {
            return self.argv(span);
        }
        let value = self.flags.own(name).filter(|_| owner.is("absl.flags.FLAGS"))?;
        self.note_setting(format!("--{name}"), &value);
        Some(value)
    }

    fn product(&mut self, iterables: &[Value], span: Span) -> Outcome<Option<Value>> {
        let mut rows = vec![Vec::new()];
        for (index, iterable) in iterables.iter().enumerate() {
            let Some(items) = self.collect(iterable)? else { return Ok(None) };
            self.reserve_list((rows.len() as u64).saturating_mul(items.len() as u64).saturating_mul(index as u64 + 1))?;
            rows = rows
                .iter()
                .flat_map(|row| items.iter().map(move |item| [row.as_slice(), std::slice::from_ref(item)].concat()))
                .collect();
        }
        Ok(Some(Value::list(rows.into_iter().map(|row| Value::tuple(row, span)).collect(), span)))
    }

    /// Remembers that the script read a setting, so that the report can show the value used.
    pub fn note_setting(&mut self, name: String, value: &Value) {
        let settings = &mut self.trace.settings;
        if settings.len() < 200 && !value.is_opaque() && !settings.iter().any(|(known, _)| *known == name) {
            settings.push((name, value.clone()));
        }
    }

    pub fn environment_variable(&mut self, name: &str, span: Span) -> Option<Value> {
        self.trace.environment.get(name).cloned().or_else(|| self.host.variable(name, span))
    }

    pub fn setenv(&mut self, name: &Value, value: Value) {
        if let Kind::Str(name) = &name.kind {
            self.trace.environment.insert(name.clone(), value.clone());
            let imports = self.trace.imports.len();
            self.trace.exports.push(Export { name: name.clone(), value, imports, at: self.at.clone() });
        }
    }

    /// A variable that nothing sets has the script's own default; without one it is unknown.
    pub fn getenv(&mut self, name: &Value, default: Option<Value>, span: Span) -> Outcome {
        let Some(text) = name.as_str() else { return Ok(self.blame([name], span)) };
        let value = self.environment_variable(text, span).or(default.filter(|default| !default.is_none()));
        let value =
            value.unwrap_or_else(|| Value::unknown(format!("the environment variable {}", words::code(text)), span));
        if !self.trace.environment.contains_key(text) {
            self.note_setting(format!("${text}"), &value);
        }
        Ok(value)
    }
}
