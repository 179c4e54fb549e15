//! Evaluates the small part of Python that family files use, with checked arithmetic.

use std::rc::Rc;

use ruff_python_ast::{BoolOp, CmpOp, Comprehension, Expr, ExprCall, Number, Operator, UnaryOp};

use super::value::{self, Value};
use super::{Config, syntax};
use crate::error::{Error, Result};
use crate::limits;
use crate::maps::HashMap;

/// What expressions can see.
#[derive(Default)]
pub(super) struct Scope<'a> {
    /// The latest binding of a name wins.
    pub names: Vec<(&'a str, Value)>,
    /// The config that `field` reads, which `with` swaps.
    pub config: Config,
    /// How often `unique` has been called with each name.
    uses: HashMap<Rc<str>, u64>,
}

impl<'a> Scope<'a> {
    pub fn get(&self, name: &str) -> Option<&Value> {
        self.names.iter().rfind(|(known, _)| *known == name).map(|(_, value)| value)
    }

    pub fn fill(&mut self, template: &'a syntax::Template) -> Result<String> {
        let mut text = String::new();
        for (literal, inner) in template {
            text.push_str(literal);
            if let Some(inner) = inner {
                text.push_str(&self.evaluate(inner)?.to_string());
            }
        }
        Ok(text)
    }

    pub fn evaluate(&mut self, expr: &'a Expr) -> Result<Value> {
        Ok(match expr {
            Expr::NoneLiteral(_) => Value::None,
            Expr::BooleanLiteral(flag) => Value::Bool(flag.value),
            Expr::NumberLiteral(number) => match &number.value {
                Number::Int(number) => Value::int(number.as_i64().ok_or_else(overflow)?),
                Number::Float(number) => Value::Float(*number),
                Number::Complex { .. } => return Err(unsupported()),
            },
            Expr::StringLiteral(text) => Value::Str(text.value.to_str().into()),
            Expr::Name(name) => match self.get(&name.id) {
                Some(value) => value.clone(),
                None if name.id == "config" => Value::Map(Rc::new(self.config.clone())),
                None => return Err(Error::new(format!("`{}` is not defined", name.id))),
            },
            Expr::List(list) => Value::List(self.all(&list.elts)?.into()),
            Expr::Tuple(tuple) => Value::List(self.all(&tuple.elts)?.into()),
            Expr::ListComp(list) => self.comprehension(&list.elt, &list.generators)?,
            Expr::Attribute(access) => member(&self.evaluate(&access.value)?, &access.attr)?,
            Expr::Subscript(access) => index(&self.evaluate(&access.value)?, &self.evaluate(&access.slice)?)?,
            Expr::If(choice) if self.evaluate(&choice.test)?.truth() => self.evaluate(&choice.body)?,
            Expr::If(choice) => self.evaluate(&choice.orelse)?,
            Expr::UnaryOp(unary) => match (unary.op, self.evaluate(&unary.operand)?) {
                (UnaryOp::Not, operand) => Value::Bool(!operand.truth()),
                (UnaryOp::USub, operand) => arithmetic(&Value::int(0), Operator::Sub, &operand)?,
                _ => return Err(unsupported()),
            },
            Expr::BinOp(binary) => {
                arithmetic(&self.evaluate(&binary.left)?, binary.op, &self.evaluate(&binary.right)?)?
            }
            Expr::BoolOp(chain) => {
                let mut last = Value::None;
                for operand in &chain.values {
                    last = self.evaluate(operand)?;
                    if last.truth() == (chain.op == BoolOp::Or) {
                        break;
                    }
                }
                last
            }
            Expr::Compare(chain) => {
                let mut left = self.evaluate(&chain.left)?;
                for (op, right) in chain.ops.iter().zip(&chain.comparators) {
                    let right = self.evaluate(right)?;
                    if !compare(&left, *op, &right)? {
                        return Ok(Value::Bool(false));
                    }
                    left = right;
                }
                Value::Bool(true)
            }
            Expr::Call(call) => self.call(call)?,
            _ => return Err(unsupported()),
        })
    }

    pub fn all(&mut self, exprs: &'a [Expr]) -> Result<Vec<Value>> {
        exprs.iter().map(|expr| self.evaluate(expr)).collect()
    }

    /// The `name=value` arguments of a call.
    pub fn keywords(&mut self, call: &'a ExprCall) -> Result<Vec<(&'a str, Value)>> {
        let keywords = call.arguments.keywords.iter();
        keywords.map(|k| Ok((k.arg.as_ref().ok_or_else(unsupported)?.as_str(), self.evaluate(&k.value)?))).collect()
    }

    fn comprehension(&mut self, element: &'a Expr, generators: &'a [Comprehension]) -> Result<Value> {
        let [generator] = generators else { return Err(unsupported()) };
        let name = name_of(&generator.target)?;
        let mut made = Vec::new();
        for item in self.evaluate(&generator.iter)?.items()? {
            self.names.push((name, item.clone()));
            if self.all(&generator.ifs)?.iter().all(Value::truth) {
                made.push(self.evaluate(element)?);
            }
            self.names.pop();
        }
        Ok(Value::List(made.into()))
    }

    fn call(&mut self, call: &'a ExprCall) -> Result<Value> {
        let arguments = self.all(&call.arguments.args)?;
        Ok(match (name_of(&call.func)?, arguments.as_slice()) {
            ("min", [a, b]) => if b.number()? < a.number()? { b } else { a }.clone(),
            ("max", [a, b]) => if b.number()? > a.number()? { b } else { a }.clone(),
            ("len", [list]) => Value::int(list.items()?.len() as i64),
            ("sum", [list]) => list.items()?.iter().try_fold(Value::int(0), |a, b| arithmetic(&a, Operator::Add, b))?,
            ("int" | "ceil" | "round", [Value::Int(number, _)]) => Value::int(*number),
            ("int", [number]) => whole(number.number()?.trunc())?,
            ("ceil", [number]) => whole(number.number()?.ceil())?,
            ("round", [number]) => whole(number.number()?.round_ties_even())?,
            ("str", [value]) => Value::Str(value.to_string().into()),
            ("is_list", [value]) => Value::Bool(matches!(value, Value::List(_))),
            ("range", [stop]) => range(0, stop.integer()?)?,
            ("range", [start, stop]) => range(start.integer()?, stop.integer()?)?,
            ("unique", [Value::Str(name)]) => {
                let uses = self.uses.entry(name.clone()).and_modify(|uses| *uses += 1).or_default();
                Value::Str(if *uses == 0 { name.clone() } else { format!("{name}_{uses}").into() })
            }
            (name, [size]) => Value::Int(size.integer()?, value::role(name).ok_or_else(unsupported)?),
            _ => return Err(unsupported()),
        })
    }
}

pub(super) fn name_of(expr: &Expr) -> Result<&str> {
    expr.as_name_expr().map(|name| name.id.as_str()).ok_or_else(unsupported)
}

fn unsupported() -> Error {
    Error::new("family files do not have this kind of expression")
}

fn overflow() -> Error {
    Error::new("a size overflows 64 bits")
}

fn whole(number: f64) -> Result<Value> {
    if number.abs() < i64::MAX as f64 { Ok(Value::int(number as i64)) } else { Err(overflow()) }
}

/// Ranges count layers, so one past the variable limit is refused before any layer is made.
fn range(start: i64, stop: i64) -> Result<Value> {
    limits::VARIABLES.check(stop.saturating_sub(start).max(0).unsigned_abs(), "the model")?;
    Ok(Value::List((start..stop).map(Value::int).collect()))
}

/// A field of a nested config: `None` when it, or the config, is absent.
fn member(owner: &Value, name: &str) -> Result<Value> {
    match owner {
        Value::Map(map) => Ok(map.get(name).map_or(Value::None, Value::from_json)),
        Value::None => Ok(Value::None),
        _ => Err(owner.not("a nested config")),
    }
}

fn index(owner: &Value, key: &Value) -> Result<Value> {
    if let Value::Str(name) = key {
        return member(owner, name);
    }
    let (items, at) = (owner.items()?, key.integer()?);
    let position = usize::try_from(if at < 0 { at + items.len() as i64 } else { at }).ok();
    let item = position.and_then(|position| items.get(position));
    item.cloned().ok_or_else(|| Error::new(format!("a list of {} has no item {at}", items.len())))
}

fn compare(left: &Value, op: CmpOp, right: &Value) -> Result<bool> {
    Ok(match op {
        CmpOp::Eq | CmpOp::Is => left == right,
        CmpOp::NotEq | CmpOp::IsNot => left != right,
        CmpOp::Lt => left.number()? < right.number()?,
        CmpOp::LtE => left.number()? <= right.number()?,
        CmpOp::Gt => left.number()? > right.number()?,
        CmpOp::GtE => left.number()? >= right.number()?,
        CmpOp::NotIn => !compare(left, CmpOp::In, right)?,
        CmpOp::In => match right {
            Value::Str(text) => text.contains(left.text()?),
            Value::Map(map) => map.contains_key(left.text()?),
            _ => right.items()?.contains(left),
        },
    })
}

fn arithmetic(left: &Value, op: Operator, right: &Value) -> Result<Value> {
    match (left, op, right) {
        (Value::Str(a), Operator::Add, Value::Str(b)) => return Ok(Value::Str([&**a, b].concat().into())),
        (Value::List(a), Operator::Add, Value::List(b)) => return Ok(Value::List([&**a, b].concat().into())),
        _ => {}
    }
    let (x, y) = (left.number()?, right.number()?);
    if y == 0.0 && matches!(op, Operator::Div | Operator::FloorDiv | Operator::Mod) {
        return Err(Error::new("a size is divided by zero"));
    }
    if op == Operator::Div || matches!(left, Value::Float(_)) || matches!(right, Value::Float(_)) {
        return Ok(Value::Float(match op {
            Operator::Add => x + y,
            Operator::Sub => x - y,
            Operator::Mult => x * y,
            Operator::Div => x / y,
            Operator::FloorDiv => (x / y).floor(),
            _ => return Err(unsupported()),
        }));
    }
    let (a, b) = (left.integer()?, right.integer()?);
    let floor = || Some(a.checked_div(b)? - i64::from(a % b != 0 && (a < 0) != (b < 0)));
    let result = match op {
        Operator::Add => a.checked_add(b),
        Operator::Sub => a.checked_sub(b),
        Operator::Mult => a.checked_mul(b),
        Operator::FloorDiv => floor(),
        Operator::Mod => floor().and_then(|quotient| a.checked_sub(quotient.checked_mul(b)?)),
        Operator::Pow => u32::try_from(b).ok().and_then(|power| a.checked_pow(power)),
        _ => return Err(unsupported()),
    };
    result.map(Value::int).ok_or_else(overflow)
}
