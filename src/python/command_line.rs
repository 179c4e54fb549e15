//! A script's command line, as `sys.argv`, argparse, dataclasses, click and fire give it to the script.

use std::rc::Rc;

use super::arguments::Arguments;
use super::machine::{Machine, Outcome, boolean};
use super::scope::{Function, Object, Sort};
use super::{External, Kind, Value};
use crate::source::Span;
use crate::words;

/// Text given from outside, as the number or constant that it spells.
pub(super) fn typed(value: Value) -> Value {
    let kind = match value.as_str() {
        Some("None") => Some(Kind::None),
        Some("True" | "true") => Some(Kind::Bool(true)),
        Some("False" | "false") => Some(Kind::Bool(false)),
        text => text.and_then(|text| text.parse().ok()).map(Kind::Int),
    };
    Value::new(kind.unwrap_or(value.kind), value.span)
}

/// The values of a flag that takes several.
fn listed(given: &Value) -> Value {
    let Some(text) = given.as_str() else { return given.clone() };
    let items = text.split([' ', ',', '[', ']', '(', ')', '\'', '"']).filter(|item| !item.is_empty());
    let words = text.split(' ');
    let items: Vec<_> = if text.starts_with(['[', '(']) { items.collect() } else { words.collect() };
    Value::list(items.into_iter().map(|item| typed(Value::str(item, given.span))).collect(), given.span)
}

/// A flag's text as a value like `default`.
fn like(given: Value, default: Option<&Value>) -> Value {
    let is_bracketed = given.as_str().is_some_and(|text| text.starts_with('[') && text.ends_with(']'));
    match default.map(|default| &default.kind) {
        Some(Kind::List(_) | Kind::Tuple(_)) => listed(&given),
        Some(Kind::Float(_)) if let Some(number) = given.as_str().and_then(|text| text.parse().ok()) => {
            Value::new(Kind::Float(number), given.span)
        }
        _ if is_bracketed => listed(&given),
        _ => typed(given),
    }
}

fn required(flag: &str, span: Span) -> Value {
    Value::unknown(format!("the command-line argument {}", words::code(flag)), span)
}

impl Machine<'_> {
    /// `sys.argv`, if a launch line gives it.
    pub fn argv(&mut self, span: Span) -> Option<Value> {
        if self.argv.is_none() {
            let (words, more) = self.host.command_line()?;
            let list = Value::list(words, span);
            self.trace.heap.keep(&list);
            more.into_iter().for_each(|reason| self.open(&list, reason));
            self.argv = Some(list);
        }
        self.argv.clone()
    }

    /// The words between the script's name and its first flag.
    pub fn positional_words(&mut self, span: Span) -> Vec<Value> {
        let words = self.argv(span).and_then(|argv| argv.items()).unwrap_or_default().into_iter().skip(1);
        words.take_while(|word| word.as_str().is_none_or(|text| !text.starts_with('-'))).collect()
    }

    /// A flag's text. `--no-name` turns off a switch.
    fn flag_or_negation(&mut self, name: &str, span: Span) -> Option<Value> {
        self.host.flag(name, span).or_else(|| {
            let negation = self.host.flag(&format!("no_{name}"), span).filter(|it| it.as_str() == Some("True"))?;
            Some(Value::str("False", negation.span))
        })
    }

    /// Calls a function or a dataclass with the command line's flags, or the one of a dict that its first word names.
    pub fn run_command(&mut self, target: &Value, span: Span) -> Outcome<Option<Value>> {
        let mut words = self.positional_words(span);
        let named = words.first().and_then(Value::as_str);
        let chosen = named.and_then(|name| target.get(name).or_else(|| target.get(&name.replace('-', "_"))));
        words.drain(..usize::from(chosen.is_some()));
        let target = chosen.as_ref().unwrap_or(target);
        match &target.kind {
            Kind::Function(function, None) => {
                let arguments = self.parameters_from_flags(function, words, span);
                self.call(target, arguments, span).map(Some)
            }
            Kind::Object(class) if class.sort == Sort::Class && !class.fields.is_empty() => {
                self.parse_dataclass(class, target, span).map(Some)
            }
            _ => Ok(None),
        }
    }

    fn parameters_from_flags(&mut self, function: &Function, words: Vec<Value>, span: Span) -> Arguments {
        let (mut arguments, mut words) = (Arguments::default(), words.into_iter());
        for parameter in function.parameters.iter_non_variadic_params() {
            let name = parameter.name().as_str();
            let default = function.defaults.iter().find(|(key, _)| **key == *name).map(|(_, value)| value);
            let given = self.flag_or_negation(name, span).or_else(|| words.next()).map(|text| like(text, default));
            let value = given.or(default.cloned()).unwrap_or_else(|| required(&format!("--{name}"), span));
            self.note_setting(format!("--{name}"), &value);
            arguments.keywords.push((name.into(), self.adopt(value)));
        }
        for name in self.host.flags().into_iter().filter(|_| function.parameters.kwarg.is_some()) {
            if let (None, Some(text)) = (arguments.keyword(&name), self.host.flag(&name, span)) {
                arguments.keywords.push((name.into(), self.adopt(like(text, None))));
            }
        }
        arguments
    }

    /// The objects that `parse_args_into_dataclasses` of transformers' parser gives. `result` stands for them all.
    pub fn parse_dataclasses(&mut self, method: &External, result: Value, given: &Arguments, span: Span) -> Outcome {
        let parser = method.root.and_then(|id| self.trace.calls.get(id));
        let classes = parser.and_then(|parser| parser.argument(0, "dataclass_types"));
        let (Some(classes), Some(parsed)) =
            (classes.map(|classes| classes.items().unwrap_or_else(|| vec![classes.clone()])), result.as_external())
        else {
            return Ok(result);
        };
        let mut instances = Vec::new();
        for (index, class) in classes.iter().enumerate() {
            instances.push(match &class.kind {
                Kind::Object(own) => self.parse_dataclass(own, class, span)?,
                _ => parsed.member(&index.to_string()).at(span),
            });
        }
        if given.keyword("return_remaining_strings").is_some() {
            instances.push(Value::list(Vec::new(), span));
        }
        Ok(Value::tuple(instances, span))
    }

    /// An instance of a dataclass whose fields are command-line arguments.
    fn parse_dataclass(&mut self, class: &Rc<Object>, value: &Value, span: Span) -> Outcome {
        let mut arguments = Arguments::default();
        for name in &class.fields {
            let default = class.ancestry().find_map(|class| class.attributes.own(name));
            let given = self.flag_or_negation(name, span).map(|text| like(text, default.as_ref()));
            let chosen = given.or(default.filter(|default| !default.is_opaque()));
            let chosen = chosen.unwrap_or_else(|| required(&format!("--{name}"), span));
            self.note_setting(format!("--{name}"), &chosen);
            self.set_nested(name, &chosen, span);
            arguments.keywords.push((name.clone(), self.adopt(chosen)));
        }
        self.call(value, arguments, span)
    }

    /// `--lora.rank 8` sets a field of the dataclass that is the field `lora`.
    fn set_nested(&mut self, field: &str, value: &Value, span: Span) {
        if !matches!(value.kind, Kind::Object(_)) {
            return;
        }
        for flag in self.host.flags() {
            let Some(path) = flag.strip_prefix(field).and_then(|rest| rest.strip_prefix('.')) else { continue };
            let member = |owner: &Value, name: &str| match &owner.kind {
                Kind::Object(object) => object.ancestry().find_map(|holder| holder.attributes.own(name)),
                _ => None,
            };
            let mut names = path.split('.');
            let last = names.next_back().unwrap_or_default();
            let owner = names.try_fold(value.clone(), |owner, name| member(&owner, name));
            if let (Some(owner @ Value { kind: Kind::Object(object), .. }), Some(text)) =
                (&owner, self.host.flag(&flag, span))
            {
                let given = self.adopt(like(text, member(owner, last).as_ref()));
                self.note_setting(format!("--{flag}"), &given);
                self.write(&object.attributes, last, given);
            }
        }
    }

    /// The parameter that `click.option` or `click.argument` declares, with its value.
    pub fn click_option(&mut self, arguments: &Arguments, span: Span) -> Outcome<Option<(Rc<str>, Value)>> {
        let names: Vec<_> = arguments.positional.iter().filter_map(Value::as_str).collect();
        let Some(flag) = names.iter().find(|name| name.starts_with("--")).or(names.first()) else { return Ok(None) };
        let plain = |flag: &str| flag.split('/').next().unwrap_or(flag).trim_start_matches('-').replace('-', "_");
        let name = plain(names.iter().find(|name| !name.starts_with('-')).unwrap_or(flag));
        let is_on = |keyword| arguments.keyword(keyword).and_then(Value::truth) == Some(true);
        let given = names.iter().find_map(|flag| self.flag_or_negation(&plain(flag), span));
        let value = match (given, arguments.keyword("default")) {
            // Only its last use was kept.
            (Some(_), _) if is_on("multiple") => required(flag, span),
            (Some(text), default) => like(text, default),
            (None, Some(default)) => default.clone(),
            (None, None) if is_on("is_flag") || flag.contains('/') => boolean(false, span),
            (None, None) if is_on("required") || !flag.starts_with('-') => required(flag, span),
            (None, None) => Value::new(Kind::None, span),
        };
        self.note_setting(format!("--{}", plain(flag)), &value);
        Ok(Some((name.into(), self.adopt(value))))
    }

    /// A method of an `ArgumentParser`, whose attributes hold the arguments' values.
    pub fn parser_method(
        &mut self,
        parser: &Rc<Object>,
        receiver: &Value,
        name: &str,
        arguments: &Arguments,
        span: Span,
    ) -> Outcome {
        match name {
            "add_argument" => self.add_argument(parser, arguments, span)?,
            "set_defaults" => {
                arguments.keywords.iter().for_each(|(name, value)| drop(parser.attributes.define(name, value.clone())))
            }
            "parse_args" | "parse_known_args" => {
                let values: Vec<_> = parser
                    .attributes
                    .names
                    .borrow()
                    .iter()
                    .map(|(name, value)| (name.clone(), value.clone()))
                    .collect();
                self.spend(values.len())?;
                let parsed = self.object(Sort::Arguments, None, &values, span);
                return Ok(if name == "parse_args" {
                    parsed
                } else {
                    Value::tuple(vec![parsed, Value::list(Vec::new(), span)], span)
                });
            }
            // The name of the subcommand is the first word.
            "add_subparsers" => parser.positionals.set(parser.positionals.get() + 1),
            "error" => self.raise("SystemExit")?,
            _ => {}
        }
        // Groups and subparsers add to the same namespace.
        Ok(receiver.clone())
    }

    fn add_argument(&mut self, parser: &Object, arguments: &Arguments, span: Span) -> Outcome<()> {
        let flags = || arguments.positional.iter().filter_map(Value::as_str);
        let Some(flag) = flags().find(|flag| flag.starts_with("--")).or(flags().next()) else { return Ok(()) };
        let plain = flag.trim_start_matches('-').replace('-', "_");
        let name = arguments.keyword("dest").and_then(Value::as_str).unwrap_or(&plain);
        let action = arguments.keyword("action").and_then(Value::as_str).filter(|action| action.starts_with("store_"));
        let is_switch = arguments.keyword("action").and_then(Value::as_external).map(External::name)
            == Some("BooleanOptionalAction");
        let is_required =
            !flag.starts_with('-') || arguments.keyword("required").is_some_and(|flag| flag.truth() == Some(true));
        let mut given = flags().chain([name]).find_map(|flag| self.host.flag(flag, span));
        if is_switch {
            given = self.flag_or_negation(&plain, span).map(typed);
        } else if !flag.starts_with('-') {
            let (words, index) =
                (self.positional_words(span), parser.positionals.replace(parser.positionals.get() + 1));
            given = given.or(words.get(index).filter(|_| arguments.keyword("nargs").is_none()).cloned());
        }
        let value = match (given, action, arguments.keyword("default")) {
            (Some(given), ..) if given.is_unknown() => given,
            (Some(given), Some(action), _) => {
                boolean((typed(given).truth() != Some(false)) == (action == "store_true"), span)
            }
            (Some(given), None, _) if arguments.keyword("nargs").is_some_and(|n| n.as_str() != Some("?")) => {
                listed(&given)
            }
            (Some(given), None, _) => given,
            (None, _, Some(default)) => default.clone(),
            (None, Some(action), None) => boolean(action == "store_false", span),
            (None, None, None) if is_required => required(flag, span),
            (None, None, None) => Value::new(Kind::None, span),
        };
        let value = match arguments.keyword("type").filter(|_| value.as_str().is_some()) {
            Some(convert) => Value {
                span: value.span,
                ..self.nested(|machine| machine.call(convert, vec![value.clone()].into(), span))?
            },
            None => value,
        };
        parser.attributes.define(name, value);
        Ok(())
    }
}
