//! Arithmetic and comparison.

use std::cmp::Ordering;
use std::rc::Rc;

use ruff_python_ast::{CmpOp, Operator};

use super::branches::address;
use super::machine::{Machine, Outcome, Stop};
use super::{Kind, Value};
use crate::source::Span;

/// How deep in expressions, calls and the values themselves two values are still compared.
const DEEPEST_COMPARISON: usize = 400;

/// Python's integer arithmetic, or `None` past 64 bits. The divisor is not zero.
fn integers(operator: Operator, a: i64, b: i64) -> Option<Kind> {
    let floor = || Some(a.checked_div(b)? - i64::from(a % b != 0 && (a < 0) != (b < 0)));
    Some(Kind::Int(match operator {
        Operator::Add => a.checked_add(b)?,
        Operator::Sub => a.checked_sub(b)?,
        Operator::Mult => a.checked_mul(b)?,
        Operator::FloorDiv => floor()?,
        Operator::Mod => a.checked_sub(floor()?.checked_mul(b)?)?,
        Operator::Pow if b >= 0 => a.checked_pow(b.try_into().ok()?)?,
        Operator::LShift => a.checked_mul(2i64.checked_pow(b.try_into().ok()?)?)?,
        Operator::RShift => a >> u32::try_from(b).ok()?.min(63),
        Operator::BitAnd => a & b,
        Operator::BitOr => a | b,
        Operator::BitXor => a ^ b,
        Operator::Div | Operator::Pow | Operator::MatMult => return floats(operator, a as f64, b as f64),
    }))
}

fn floats(operator: Operator, a: f64, b: f64) -> Option<Kind> {
    Some(Kind::Float(match operator {
        Operator::Add => a + b,
        Operator::Sub => a - b,
        Operator::Mult => a * b,
        Operator::Div => a / b,
        Operator::FloorDiv => (a / b).floor(),
        Operator::Mod => a - (a / b).floor() * b,
        Operator::Pow => a.powf(b),
        _ => return None,
    }))
}

/// A sequence of the same kind as `model`.
pub(super) fn like(model: &Value, items: Vec<Value>, span: Span) -> Value {
    if matches!(model.kind, Kind::Tuple(_)) { Value::tuple(items, span) } else { Value::list(items, span) }
}

/// The order of two numbers, strings, or flat sequences of them.
pub(super) fn order(a: &Value, b: &Value) -> Option<Ordering> {
    let flat = |a: &Value, b: &Value| match (&a.kind, &b.kind) {
        (Kind::Str(a), Kind::Str(b)) => Some(a.cmp(b)),
        (Kind::Int(a), Kind::Int(b)) => Some(a.cmp(b)),
        _ => a.as_f64()?.partial_cmp(&b.as_f64()?),
    };
    let (Kind::Tuple(a), Kind::Tuple(b)) = (&a.kind, &b.kind) else { return flat(a, b) };
    let difference =
        a.iter().zip(b.iter()).take(100).map(|(a, b)| flat(a, b)).find(|order| *order != Some(Ordering::Equal));
    difference.unwrap_or(Some(a.len().cmp(&b.len())))
}

impl Machine<'_> {
    pub fn binary(&mut self, operator: Operator, left: &Value, right: &Value, span: Span) -> Outcome {
        if let Some(value) = self.special_operator(operator.dunder(), left, right, span)? {
            return Ok(value);
        }
        let mut on_one = |machine: &mut Self, sides: &[Value]| machine.binary(operator, &sides[0], &sides[1], span);
        if let Some(value) = self.on_each_rank(&[left, right], span, &mut on_one)? {
            return Ok(value);
        }
        if let (Some(a), Some(b)) = (left.as_f64(), right.as_f64()) {
            if b == 0.0 && matches!(operator, Operator::Div | Operator::FloorDiv | Operator::Mod) {
                return self.fail("ZeroDivisionError", span);
            }
            let kind = left
                .as_int()
                .zip(right.as_int())
                .map_or_else(|| floats(operator, a, b), |(a, b)| integers(operator, a, b));
            return Ok(kind.map_or_else(
                || Value::unknown("a number too large for 64 bits", span),
                |kind| Value::new(kind, span),
            ));
        }
        match (operator, &left.kind, &right.kind) {
            (Operator::Add, Kind::Str(a), Kind::Str(b)) => self.string(format!("{a}{b}"), span),
            // Only sets have these.
            (Operator::Sub | Operator::BitOr, Kind::List(_), Kind::List(_)) => {
                let (Some(own), Some(other)) = (self.collect(left)?, self.collect(right)?) else {
                    return Ok(self.blame([left, right], span));
                };
                let set = self.adopt(Value::list(own, span));
                for item in other {
                    self.call_method(
                        &set,
                        if operator == Operator::Sub { "discard" } else { "add" },
                        vec![item],
                        span,
                    )?;
                }
                Ok(set)
            }
            (Operator::Mod, Kind::Str(template), _) => self.percent(template, right, span),
            (Operator::Mult, Kind::Int(_), Kind::Str(_) | Kind::List(_) | Kind::Tuple(_)) => {
                self.binary(operator, right, left, span)
            }
            (Operator::Mult, Kind::Str(text), Kind::Int(times)) => {
                let times = if text.is_empty() { 0 } else { u64::try_from(*times).unwrap_or(0) };
                self.reserve_string(times.saturating_mul(text.len() as u64))?;
                Ok(Value::str(text.repeat(times as usize), span))
            }
            (Operator::Mult, Kind::List(_) | Kind::Tuple(_), Kind::Int(times)) => {
                let Some(items) = self.collect(left)? else { return Ok(self.why_unknown(left)) };
                let length = u64::try_from(*times).unwrap_or(0).saturating_mul(items.len() as u64);
                self.reserve_list(length)?;
                Ok(like(left, items.into_iter().cycle().take(length as usize).collect(), span))
            }
            (Operator::Add, Kind::List(_), Kind::List(_)) | (Operator::Add, Kind::Tuple(_), Kind::Tuple(_)) => {
                let Some(a) = self.collect(left)? else { return Ok(self.why_unknown(left)) };
                let Some(b) = self.collect(right)? else { return Ok(self.why_unknown(right)) };
                self.reserve_list((a.len() + b.len()) as u64)?;
                Ok(like(left, [a, b].concat(), span))
            }
            (Operator::BitOr, Kind::Dict(_), Kind::Dict(_)) => self.new_dict(&[left.clone(), right.clone()], span),
            _ => self.library_operator(operator, left, right, span),
        }
    }

    /// Arithmetic on what a library's callable object returned, as a residual connection is, goes into the trace.
    fn library_operator(&mut self, operator: Operator, left: &Value, right: &Value, span: Span) -> Outcome {
        let is_tensor = |value: &Value| {
            value.as_external().is_some_and(|value| self.host.is_tensor(value))
                || self.trace.call_of(value).is_some_and(|call| {
                    matches!(call.name(), "" | "Input") || call.name().starts_with("__") && call.name() != "__getitem__"
                })
        };
        let (receiver, other, method) =
            if is_tensor(left) { (left, right, operator.dunder()) } else { (right, left, operator.reflected_dunder()) };
        match receiver
            .as_external()
            .filter(|_| is_tensor(receiver) && (!other.is_unknown() || self.at.caller.is_some()))
        {
            Some(tensor) => self.call_library(tensor.member(method), vec![other.clone()].into(), span),
            None => Ok(self.blame([left, right], span)),
        }
    }

    /// What `==` would say.
    pub fn equal(&mut self, a: &Value, b: &Value) -> Outcome<Option<bool>> {
        if address(a).is_some() && address(a) == address(b) {
            return Ok(Some(true));
        }
        let pairs: Vec<(Value, Value)> = match (&a.kind, &b.kind) {
            (Kind::External(a), Kind::External(b)) => return Ok((a == b).then_some(true)),
            _ if a.is_opaque() || b.is_opaque() || self.openness(a).or(self.openness(b)).is_some() => return Ok(None),
            (Kind::None, Kind::None) => return Ok(Some(true)),
            (Kind::Object(a), Kind::Object(b)) => return Ok(Some(Rc::ptr_eq(a, b))),
            (Kind::Function(a, _), Kind::Function(b, _)) => return Ok(Some(Rc::ptr_eq(a, b))),
            (Kind::Range { .. }, Kind::Range { .. }) => return Ok(Some(a.repr() == b.repr())),
            (Kind::Tuple(_), Kind::Tuple(_)) | (Kind::List(_), Kind::List(_)) | (Kind::Dict(_), Kind::Dict(_))
                if self.length(a) != self.length(b) =>
            {
                return Ok(Some(false));
            }
            (Kind::Tuple(_), Kind::Tuple(_)) | (Kind::List(_), Kind::List(_)) => {
                a.items().unwrap_or_default().into_iter().zip(b.items().unwrap_or_default()).collect()
            }
            (Kind::Dict(a), Kind::Dict(b)) => {
                let pair = |(key, value): &(Value, Value)| Some((value.clone(), b.borrow().get(key)?.clone()));
                let Some(pairs) = a.borrow().iter().map(pair).collect() else { return Ok(Some(false)) };
                pairs
            }
            _ => {
                self.spend(a.as_str().map_or(0, str::len) / 256)?;
                return Ok(Some(order(a, b) == Some(Ordering::Equal)));
            }
        };
        self.spend(pairs.len())?;
        if self.depth > DEEPEST_COMPARISON {
            return Err(Stop::Skipped(Value::unknown("a value too deep to follow", a.span)));
        }
        let mut verdict = Some(true);
        for (a, b) in &pairs {
            match self.nested(|machine| machine.equal(a, b))? {
                Some(false) => return Ok(Some(false)),
                same => verdict = verdict.and(same),
            }
        }
        Ok(verdict)
    }

    pub fn compare(&mut self, operator: CmpOp, a: &Value, b: &Value, span: Span) -> Outcome<Option<bool>> {
        let not = |truth: Option<bool>| truth.map(|truth| !truth);
        Ok(match operator {
            CmpOp::Eq => self.equal(a, b)?,
            CmpOp::NotEq => not(self.equal(a, b)?),
            CmpOp::Is => self.identical(a, b)?,
            CmpOp::IsNot => not(self.identical(a, b)?),
            CmpOp::In => self.contains(b, a, span)?,
            CmpOp::NotIn => not(self.contains(b, a, span)?),
            CmpOp::Lt => order(a, b).map(Ordering::is_lt),
            CmpOp::LtE => order(a, b).map(Ordering::is_le),
            CmpOp::Gt => order(a, b).map(Ordering::is_gt),
            CmpOp::GtE => order(a, b).map(Ordering::is_ge),
        })
    }

    fn identical(&mut self, a: &Value, b: &Value) -> Outcome<Option<bool>> {
        let constructed = |call: &super::Call| call.name() == super::NEW || self.host.makes_object(call);
        let is_made = self.trace.call_of(a).is_some_and(constructed);
        if b.is_none()
            && (is_made || a.as_external().is_some_and(|a| self.host.maker(a).is_some()) || address(a).is_some())
        {
            return Ok(Some(false));
        }
        if address(a).is_some() && !b.is_opaque() { Ok(Some(address(a) == address(b))) } else { self.equal(a, b) }
    }

    fn contains(&mut self, container: &Value, item: &Value, span: Span) -> Outcome<Option<bool>> {
        match (&container.kind, &item.kind) {
            (Kind::External(external), _) if external.is("os.environ") => Ok(item
                .as_str()
                .and_then(|name| self.environment_variable(name, span))
                .filter(|value| !value.is_unknown())
                .map(|_| true)),
            (Kind::External(external), _) => {
                Ok(self.call_library(external.member("__contains__"), vec![item.clone()].into(), span)?.truth())
            }
            (_, Kind::Unknown(_)) => Ok(None),
            (Kind::Str(text), Kind::Str(part)) => self.spend(text.len() / 64).map(|()| Some(text.contains(&**part))),
            (Kind::Dict(dict), _) if dict.borrow().get(item).is_some() => Ok(Some(true)),
            (Kind::Dict(_), _) => Ok((self.openness(container).is_none() && !item.is_opaque()).then_some(false)),
            _ => {
                let Some(items) = self.collect(container)? else { return Ok(None) };
                let each = items.iter().map(|candidate| self.equal(candidate, item)).collect::<Outcome<Vec<_>>>()?;
                Ok(if each.contains(&Some(true)) { Some(true) } else { (!each.contains(&None)).then_some(false) })
            }
        }
    }
}
