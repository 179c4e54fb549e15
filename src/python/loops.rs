//! Loops and comprehensions. A long one that only drives a library, as training does, is cut short.

use ruff_python_ast::{self as ast, Comprehension};

use super::machine::{Flow, Machine, Outcome};
use super::{Kind, Value};
use crate::input::Span;

/// Steps after which a loop is cut, if it calls a library and none of those calls matters.
const ROUTINE_STEPS: u64 = 3_000;
/// The same, if its latest round made no call that matters.
const PATIENT_STEPS: u64 = 100_000;

/// Watches a loop to tell when going on would teach us nothing.
struct Watch {
    steps: u64,
    /// How much of the trace has been looked at.
    seen: usize,
    calls_library: bool,
    mattered: bool,
}

impl Watch {
    fn new(machine: &Machine) -> Self {
        Self { steps: machine.steps, seen: machine.trace.calls.len(), calls_library: false, mattered: false }
    }

    /// After a round: why the remaining rounds should be passed over, if they should.
    fn verdict(&mut self, machine: &mut Machine, span: Span) -> Option<Value> {
        let calls = machine.trace.calls.get(self.seen..).unwrap_or_default();
        let matters = calls.iter().any(|call| machine.host.matters(call));
        self.calls_library |= !calls.is_empty();
        self.mattered |= matters;
        self.seen = machine.trace.calls.len();
        let allowed = if self.mattered { PATIENT_STEPS } else { ROUTINE_STEPS };
        let cut = self.calls_library && !matters && machine.steps - self.steps > allowed;
        machine
            .frame
            .doubtful_break
            .take()
            .or_else(|| cut.then(|| Value::unknown("a long loop, which was skipped", span)))
    }
}

type Round<'r, 'a> = dyn FnMut(&mut Machine<'a>) -> Outcome<Flow> + 'r;

impl<'a> Machine<'a> {
    /// Evaluates `round` once for each item. `Break` comes back if one broke; the value says why we cannot tell.
    fn each(
        &mut self,
        target: &ast::Expr,
        iterable: &ast::Expr,
        round: &mut Round<'_, 'a>,
    ) -> Outcome<(Flow, Option<Value>)> {
        let (value, span) = (self.expression(iterable)?, self.span(iterable));
        let outer_break = self.frame.doubtful_break.take();
        let mut doubt = self.openness(&value);
        let mut flow = Flow::Next;
        match self.iterate(&value)? {
            None => doubt = Some(self.blame([&value], span)),
            Some(items) => {
                let (mut items, mut watch) = (items.peekable(), Watch::new(self));
                while let Some(item) = items.next() {
                    self.spend(1)?;
                    self.assign(target, item)?;
                    if let ended @ (Flow::Break | Flow::Return(_)) = round(self)? {
                        (flow, doubt) = (ended, None);
                        break;
                    }
                    if let Some(reason) = watch.verdict(self, span).filter(|_| items.peek().is_some()) {
                        doubt = Some(reason);
                        break;
                    }
                }
            }
        }
        if let Some(reason) = &doubt {
            self.maybe(reason, span, &mut |machine| {
                machine.assign(target, machine.blame([reason], span))?;
                round(machine)
            })?;
        }
        self.frame.doubtful_break = outer_break;
        Ok((flow, doubt))
    }

    pub fn for_loop(&mut self, statement: &ast::StmtFor) -> Outcome<Flow> {
        match self.each(&statement.target, &statement.iter, &mut |machine| machine.block(&statement.body))?.0 {
            Flow::Break => Ok(Flow::Next),
            Flow::Return(value) => Ok(Flow::Return(value)),
            Flow::Next | Flow::Continue => self.block(&statement.orelse),
        }
    }

    pub fn while_loop(&mut self, statement: &ast::StmtWhile) -> Outcome<Flow> {
        let span = self.span(&*statement.test);
        let outer_break = self.frame.doubtful_break.take();
        let mut watch = Watch::new(self);
        let flow = loop {
            let condition = self.expression(&statement.test)?;
            let doubt = match self.truth(&condition) {
                Some(false) => break self.block(&statement.orelse)?,
                None => Some(condition),
                Some(true) => match self.block(&statement.body)? {
                    Flow::Break => break Flow::Next,
                    Flow::Return(value) => break Flow::Return(value),
                    Flow::Next | Flow::Continue => watch.verdict(self, span),
                },
            };
            if let Some(reason) = doubt {
                self.maybe(&reason, span, &mut |machine| machine.block(&statement.body))?;
                break Flow::Next;
            }
        };
        self.frame.doubtful_break = outer_break;
        Ok(flow)
    }

    /// The values of `element` over all rounds of a comprehension, or the reason that they are unknown.
    pub fn comprehend(
        &mut self,
        generators: &[Comprehension],
        element: &[&ast::Expr],
    ) -> Outcome<Result<Vec<Value>, Value>> {
        let mut made = Ok(Vec::new());
        let scope = self.trace.heap.scope(Some(self.scope.clone()));
        self.inside(scope, |machine| machine.generate(generators, element, &mut made))?;
        Ok(made)
    }

    fn generate(
        &mut self,
        generators: &[Comprehension],
        element: &[&ast::Expr],
        made: &mut Result<Vec<Value>, Value>,
    ) -> Outcome<()> {
        let Some((generator, inner)) = generators.split_first() else {
            for part in element {
                let value = self.expression(part)?;
                if let Ok(values) = made {
                    crate::limits::LIST_LENGTH.check(values.len() as u64 + 1, "a comprehension")?;
                    values.push(value);
                }
            }
            return Ok(());
        };
        let (_, doubt) = self.each(&generator.target, &generator.iter, &mut |machine| {
            for filter in &generator.ifs {
                let condition = machine.expression(filter)?;
                match machine.truth(&condition) {
                    Some(true) => {}
                    Some(false) => return Ok(Flow::Next),
                    None => *made = Err(machine.blame([&condition], condition.span)),
                }
            }
            machine.nested(|machine| machine.generate(inner, element, made)).map(|()| Flow::Next)
        })?;
        if let Some(reason) = doubt {
            *made = Err(self.blame([&reason], reason.span));
        }
        Ok(())
    }

    /// What a `for` would see, or `None` if that is unknown. A range is not laid out in memory.
    pub fn iterate(&mut self, value: &Value) -> Outcome<Option<Box<dyn Iterator<Item = Value>>>> {
        let span = value.span;
        let items = match &value.kind {
            &Kind::Range { start, step, .. } => {
                let item = move |i: u64| Value::int(start.wrapping_add(step.wrapping_mul(i.cast_signed())), span);
                return Ok(Some(Box::new((0..self.length(value).unwrap_or(0)).map(item))));
            }
            Kind::Str(text) => {
                self.reserve_list(text.len() as u64)?;
                Some(text.chars().map(|c| Value::str(c.to_string(), span)).collect())
            }
            Kind::Dict(dict) => Some(dict.borrow().iter().map(|(key, _)| key.clone()).collect()),
            Kind::External(external) => self.host.items(external),
            _ => value.items(),
        };
        self.spend(items.as_ref().map_or(0, Vec::len))?;
        Ok(items.map(|items| Box::new(items.into_iter()) as _))
    }

    /// All items of an iterable, or `None` if they are not all known.
    pub fn collect(&mut self, value: &Value) -> Outcome<Option<Vec<Value>>> {
        if self.openness(value).is_some() {
            return Ok(None);
        }
        if let Kind::Range { .. } = value.kind {
            let length = self.length(value).unwrap_or(0);
            self.reserve_list(length)?;
        }
        Ok(self.iterate(value)?.map(Iterator::collect))
    }
}
