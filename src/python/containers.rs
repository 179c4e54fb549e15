//! Lists, tuples and dicts: subscripts and methods.

use ruff_python_ast::{self as ast, Expr};

use super::arguments::Arguments;
use super::branches::address;
use super::machine::{Machine, Outcome, none};
use super::operators::like;
use super::scope::Sort;
use super::{Dict, External, Kind, Value};
use crate::input::Span;
use crate::limits;

/// A list without repeats, which stands for a set.
pub(super) fn set(items: Vec<Value>, span: Span) -> Value {
    let mut distinct = Dict::default();
    items.into_iter().for_each(|item| distinct.insert(item, none(span)));
    Value::list(distinct.iter().map(|(item, _)| item.clone()).collect(), span)
}

/// Where a Python index falls in a sequence of `length`.
fn position(index: i64, length: u64) -> Option<u64> {
    let position = if index < 0 { length.checked_sub(index.unsigned_abs())? } else { index.unsigned_abs() };
    (position < length).then_some(position)
}

/// The first position, the count and the step of a slice.
fn slice_of(length: u64, [lower, upper, step]: [Option<i64>; 3]) -> Option<(i64, u64, i64)> {
    let (length, step) = (i64::try_from(length).ok()?, step.unwrap_or(1));
    let (least, most) = if step > 0 { (0, length) } else { (-1, length - 1) };
    let clamp = |bound: i64| if bound < 0 { bound.saturating_add(length) } else { bound }.clamp(least, most);
    let (first, last) = if step > 0 { (least, most) } else { (most, least) };
    let start = lower.map_or(first, clamp);
    (step != 0).then(|| (start, range_length(start, upper.map_or(last, clamp), step), step))
}

pub(crate) fn range_length(start: i64, stop: i64, step: i64) -> u64 {
    if step != 0 && (step > 0) == (start < stop) { start.abs_diff(stop).div_ceil(step.unsigned_abs()) } else { 0 }
}

impl Machine<'_> {
    /// Why a list or dict may hold more than we know.
    pub fn openness(&self, value: &Value) -> Option<Value> {
        match &value.kind {
            Kind::Dict(dict) => dict.borrow().incomplete.clone(),
            _ => self.open_lists.get(&address(value)?).cloned(),
        }
    }

    /// Notes that a container may hold more than we know. A list also gains the reason as an item, for readers of the trace.
    pub fn open(&mut self, container: &Value, reason: Value) {
        match &container.kind {
            Kind::Dict(dict) => dict.borrow_mut().incomplete = Some(reason),
            Kind::List(items) if self.openness(container).is_none() => {
                self.open_lists.extend(address(container).map(|address| (address, reason.clone())));
                items.borrow_mut().push(reason);
            }
            _ => {}
        }
    }

    /// An unknown value that says why the items of `iterable` are not known.
    pub fn why_unknown(&self, iterable: &Value) -> Value {
        self.openness(iterable).unwrap_or_else(|| self.blame([iterable], iterable.span))
    }

    pub fn length(&mut self, value: &Value) -> Option<u64> {
        let length = match &value.kind {
            _ if self.openness(value).is_some() => return None,
            &Kind::Range { start, stop, step } => return Some(range_length(start, stop, step)),
            Kind::Str(text) => text.chars().count(),
            Kind::Tuple(items) => items.len(),
            Kind::List(items) => items.borrow().len(),
            Kind::Dict(dict) => dict.borrow().len(),
            Kind::External(external) => self.host.items(external)?.len(),
            _ => return None,
        };
        Some(length as u64)
    }

    pub fn subscript(&mut self, subscript: &ast::ExprSubscript, span: Span) -> Outcome {
        let container = self.expression(&subscript.value)?;
        let Expr::Slice(slice) = &*subscript.slice else {
            let key = self.expression(&subscript.slice)?;
            return self.get_item(&container, key, span);
        };
        let mut bounds = [None; 3];
        for (bound, expression) in bounds.iter_mut().zip([&slice.lower, &slice.upper, &slice.step]) {
            let Some(expression) = expression else { continue };
            let value = self.expression(expression)?;
            *bound = value.as_int();
            if bound.is_none() && !value.is_none() {
                return Ok(self.blame([&value], span));
            }
        }
        self.slice(&container, bounds, span)
    }

    pub fn slice(&mut self, container: &Value, bounds: [Option<i64>; 3], span: Span) -> Outcome {
        let Some((first, count, stride)) = self.length(container).and_then(|length| slice_of(length, bounds)) else {
            return Ok(self.why_unknown(container));
        };
        if let Kind::Range { start, step, .. } = container.kind {
            let range = || {
                let (start, step) = (start.checked_add(first.checked_mul(step)?)?, step.checked_mul(stride)?);
                Some(Kind::Range { start, stop: start.checked_add(step.checked_mul(count.try_into().ok()?)?)?, step })
            };
            return Ok(range().map_or_else(|| self.blame([], span), |range| Value::new(range, span)));
        }
        let items = self.collect(container)?.unwrap_or_default();
        let picked = (0..count.cast_signed()).filter_map(|i| items.get(usize::try_from(first + i * stride).ok()?));
        Ok(match container.kind {
            Kind::Str(_) => Value::str(picked.filter_map(Value::as_str).collect::<String>(), span),
            _ => like(container, picked.cloned().collect(), span),
        })
    }

    pub fn get_item(&mut self, container: &Value, key: Value, span: Span) -> Outcome {
        self.pay_for_key(&key)?;
        match (&container.kind, key.as_int()) {
            (Kind::External(external), _) if external.is("os.environ") => self.getenv(&key, None, span),
            (Kind::External(external), _) => self.call_library(external.member("__getitem__"), vec![key].into(), span),
            (Kind::Dict(dict), _) => match (dict.borrow().get(&key), self.openness(container)) {
                (Some(value), _) => Ok(value.clone()),
                (None, Some(reason)) => Ok(reason),
                (None, None) if key.is_opaque() => Ok(self.blame([&key], span)),
                (None, None) => self.fail("KeyError", span),
            },
            (_, Some(index)) => {
                let Some(length) = self.length(container) else { return Ok(self.why_unknown(container)) };
                let item = position(index, length).and_then(|position| match &container.kind {
                    Kind::Range { start, step, .. } => {
                        Some(Value::int(start.wrapping_add(step.wrapping_mul(position.cast_signed())), span))
                    }
                    Kind::Str(text) => text.chars().nth(position as usize).map(|c| Value::str(c.to_string(), span)),
                    Kind::Tuple(items) => items.get(position as usize).cloned(),
                    Kind::List(items) => items.borrow().get(position as usize).cloned(),
                    _ => None,
                });
                self.spend(container.as_str().map_or(0, str::len) / 64)?;
                item.map_or_else(|| self.fail("IndexError", span), Ok)
            }
            _ => Ok(self.blame([container, &key], span)),
        }
    }

    /// Hashing a long string or a tuple takes longer than a step.
    fn pay_for_key(&mut self, key: &Value) -> Outcome<()> {
        self.spend(match &key.kind {
            Kind::Str(text) => text.len() / 64,
            Kind::Tuple(_) | Kind::List(_) | Kind::Dict(_) => key.repr().len(),
            _ => 0,
        })
    }

    pub fn set_item(&mut self, container: &Value, key: Value, value: Value, span: Span) -> Outcome<()> {
        self.pay_for_key(&key)?;
        let value = self.doubt_about(container).unwrap_or(value);
        match &container.kind {
            Kind::External(external) if external.is("os.environ") => self.setenv(&key, value),
            Kind::External(external) => {
                drop(self.call_library(external.member("__setitem__"), vec![key, value].into(), span)?)
            }
            Kind::Unknown(_) => drop(self.call_library(
                External::unknown_member("__setitem__"),
                vec![key, value, container.clone()].into(),
                span,
            )?),
            Kind::Dict(dict) => {
                limits::LIST_LENGTH.check(dict.borrow().len() as u64, "a dict")?;
                dict.borrow_mut().insert(key, value);
            }
            Kind::List(items) => {
                match key.as_int().zip(self.length(container)).and_then(|(index, length)| position(index, length)) {
                    Some(position) => items.borrow_mut()[position as usize] = value,
                    None => self.open(container, self.blame([&key], span)),
                }
            }
            _ => {}
        }
        Ok(())
    }

    pub fn delete_item(&mut self, container: &Value, key: Value, span: Span) -> Outcome {
        match &container.kind {
            Kind::External(external) => self.call_library(external.member("__delitem__"), vec![key].into(), span),
            _ => self.call_method(container, "pop", vec![key], span),
        }
    }

    /// A dict with the entries of each of `parts` in turn.
    pub fn new_dict(&mut self, parts: &[Value], span: Span) -> Outcome {
        let dict = self.adopt(Value::dict([], span));
        parts.iter().try_for_each(|part| self.update(&dict, part, span))?;
        Ok(dict)
    }

    fn update(&mut self, dict: &Value, more: &Value, span: Span) -> Outcome<()> {
        let pair = |item: &Value| <[Value; 2]>::try_from(item.items()?).ok().map(<(Value, Value)>::from);
        let entries = match more.entries() {
            None if !more.is_opaque() => self.collect(more)?.and_then(|items| items.iter().map(pair).collect()),
            entries => entries,
        };
        if entries.is_none() || self.openness(more).is_some() {
            self.open(dict, self.why_unknown(more));
        }
        self.spend(entries.as_ref().map_or(0, Vec::len))?;
        entries.into_iter().flatten().try_for_each(|(key, value)| self.set_item(dict, key, value, span))
    }

    pub fn call_method(
        &mut self,
        receiver: &Value,
        name: &str,
        arguments: impl Into<Arguments>,
        span: Span,
    ) -> Outcome {
        let arguments = arguments.into();
        let result = match &receiver.kind {
            Kind::Str(text) => self.string_method(text, name, &arguments, span)?,
            Kind::Dict(_) => self.dict_method(receiver, name, &arguments, span)?,
            Kind::List(_) | Kind::Tuple(_) => self.list_method(receiver, name, &arguments, span)?,
            Kind::Object(parser) if parser.sort == Sort::Parser => {
                Some(self.parser_method(parser, receiver, name, &arguments, span)?)
            }
            _ => None,
        };
        Ok(result.unwrap_or_else(|| self.blame(arguments.positional.iter().chain([receiver]), span)))
    }

    fn dict_method(
        &mut self,
        receiver: &Value,
        name: &str,
        arguments: &Arguments,
        span: Span,
    ) -> Outcome<Option<Value>> {
        let Kind::Dict(dict) = &receiver.kind else { return Ok(None) };
        Ok(Some(match (name, arguments.positional.as_slice()) {
            ("items" | "keys" | "values", []) => {
                let view = |(key, value): &(Value, Value)| match name {
                    "keys" => key.clone(),
                    "values" => value.clone(),
                    _ => Value::tuple(vec![key.clone(), value.clone()], key.span),
                };
                self.spend(dict.borrow().len())?;
                let list = self.adopt(Value::list(dict.borrow().iter().map(view).collect(), span));
                self.openness(receiver).into_iter().for_each(|reason| self.open(&list, reason));
                list
            }
            ("copy", []) => self.new_dict(std::slice::from_ref(receiver), span)?,
            ("update", more) => {
                more.iter()
                    .chain([&arguments.keyword_dict(span)])
                    .try_for_each(|part| self.update(receiver, part, span))?;
                none(span)
            }
            ("get" | "setdefault" | "pop", [key, default @ ..]) => {
                self.pay_for_key(key)?;
                let found = dict.borrow().get(key).cloned().or_else(|| self.openness(receiver));
                match (name, &found, self.doubt_about(receiver)) {
                    ("pop", _, _) if key.is_opaque() => self.open(receiver, self.blame([key], span)),
                    ("pop", Some(_), Some(doubt)) => dict.borrow_mut().insert(key.clone(), doubt),
                    ("pop", Some(_), None) => {
                        self.spend(dict.borrow().len() / 16)?;
                        dict.borrow_mut().remove(key);
                    }
                    ("pop", None, _) if default.is_empty() => return self.fail("KeyError", span).map(Some),
                    ("setdefault", None, _) => {
                        self.set_item(receiver, key.clone(), default.first().cloned().unwrap_or(none(span)), span)?
                    }
                    _ => {}
                }
                if found.is_none() && key.is_opaque() {
                    return Ok(None);
                }
                found.or(default.first().cloned()).unwrap_or(none(span))
            }
            ("clear" | "popitem", _) => {
                self.open(receiver, self.blame([], span));
                return Ok(None);
            }
            _ => return Ok(None),
        }))
    }

    fn list_method(
        &mut self,
        receiver: &Value,
        name: &str,
        arguments: &Arguments,
        span: Span,
    ) -> Outcome<Option<Value>> {
        match (name, arguments.positional.as_slice(), &receiver.kind) {
            ("copy", [], _) => return Ok(self.collect(receiver)?.map(|items| Value::list(items, span))),
            ("index", [wanted], _) => {
                return Ok(self.find(receiver, wanted)?.map(|index| Value::int(index as i64, span)));
            }
            ("count", ..) | (_, _, Kind::Tuple(_)) => return Ok(None),
            _ => {}
        }
        let changed = match self.doubt_about(receiver) {
            None => self.change_list(receiver, name, arguments, span)?,
            Some(_) => None,
        };
        if changed.is_none() {
            let reason = self
                .doubt_about(receiver)
                .or_else(|| arguments.positional.iter().find_map(|value| self.openness(value)));
            self.open(receiver, reason.unwrap_or_else(|| self.blame(&arguments.positional, span)));
        }
        Ok(changed)
    }

    fn find(&mut self, sequence: &Value, wanted: &Value) -> Outcome<Option<usize>> {
        for (index, item) in self.collect(sequence)?.unwrap_or_default().iter().enumerate() {
            match self.equal(item, wanted)? {
                Some(false) => {}
                same => return Ok(same.map(|_| index)),
            }
        }
        Ok(None)
    }

    /// Makes a change that we can follow, or gives `None`.
    fn change_list(&mut self, list: &Value, name: &str, arguments: &Arguments, span: Span) -> Outcome<Option<Value>> {
        let Kind::List(items) = &list.kind else { return Ok(None) };
        let length = items.borrow().len();
        limits::LIST_LENGTH.check(length as u64, "a list")?;
        if !matches!(name, "append" | "extend") {
            self.spend(length / 16)?;
        }
        match (name, arguments.positional.as_slice()) {
            ("append", [item]) => items.borrow_mut().push(item.clone()),
            ("extend", [more]) => match self.collect(more)? {
                Some(more) => items.borrow_mut().extend(more),
                None => return Ok(None),
            },
            ("insert", [Value { kind: Kind::Int(index), .. }, item]) => {
                let at = position(*index, length as u64).map_or(if *index < 0 { 0 } else { length }, |at| at as usize);
                items.borrow_mut().insert(at, item.clone());
            }
            ("pop", index) => {
                let at = index.first().map_or(Some(-1), Value::as_int).and_then(|index| position(index, length as u64));
                return Ok(at.map(|at| items.borrow_mut().remove(at as usize)));
            }
            ("remove", [item]) => return Ok(self.find(list, item)?.map(|at| items.borrow_mut().remove(at))),
            ("reverse", []) => items.borrow_mut().reverse(),
            ("clear", []) => items.borrow_mut().clear(),
            ("sort", []) => match self.sorted(list, arguments, span)? {
                Some(sorted) => *items.borrow_mut() = sorted,
                None => return Ok(None),
            },
            _ => return Ok(None),
        }
        Ok(Some(none(span)))
    }
}
