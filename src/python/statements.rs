//! Statements.

use std::rc::Rc;

use ruff_python_ast::{self as ast, Expr, Operator, Pattern, Stmt};

use super::effort::or_unknown;
use super::machine::{Flow, Machine, Outcome, Stop, catches, none};
use super::{Kind, Store, Value};

/// Whether this is `if …: return`, `break` or `continue`, with no other branch.
fn leaves_early(statement: &ast::StmtIf) -> bool {
    statement.elif_else_clauses.is_empty()
        && matches!(statement.body.last(), Some(Stmt::Return(_) | Stmt::Break(_) | Stmt::Continue(_)))
}

/// The last name of `a.b.Name` or `Name(...)`.
pub(super) fn last_name(expression: &Expr) -> &str {
    match expression {
        Expr::Name(name) => &name.id,
        Expr::Attribute(attribute) => &attribute.attr,
        Expr::Call(call) => last_name(&call.func),
        _ => "",
    }
}

impl Machine<'_> {
    pub fn block(&mut self, statements: &[Stmt]) -> Outcome<Flow> {
        for (index, statement) in statements.iter().enumerate() {
            let span = self.span(statement);
            let outer = std::mem::replace(&mut self.at.statement, span);
            let (flow, finished) = match statement {
                Stmt::If(early) if leaves_early(early) => (
                    self.nested(|machine| machine.conditional(&early.test, &early.body, &[], &statements[index + 1..])),
                    true,
                ),
                _ => (self.nested(|machine| machine.statement(statement)), false),
            };
            self.at.statement = outer;
            match flow {
                Ok(Flow::Next) | Err(Stop::Skipped(_)) if !finished => {}
                Err(Stop::Refused(_)) => {
                    self.refused.get_or_insert(span);
                    return flow;
                }
                _ => return flow,
            }
        }
        Ok(Flow::Next)
    }

    fn statement(&mut self, statement: &Stmt) -> Outcome<Flow> {
        match statement {
            Stmt::Expr(statement) => {
                let value = self.expression(&statement.value)?;
                if matches!(*statement.value, Expr::Dict(_) | Expr::DictComp(_) | Expr::List(_) | Expr::Tuple(_))
                    && self.active.is_empty()
                {
                    self.trace.bare.push(value);
                }
            }
            Stmt::Assign(statement) => {
                let value = self.expression(&statement.value)?;
                for target in &statement.targets {
                    self.assign(target, value.clone())?;
                }
            }
            Stmt::AnnAssign(ast::StmtAnnAssign { target, value: Some(value), .. }) => {
                let value = self.expression(value)?;
                self.assign(target, value)?;
            }
            Stmt::AugAssign(statement) => self.augment(statement)?,
            Stmt::Delete(statement) => {
                for target in statement.targets.iter().filter_map(Expr::as_subscript_expr) {
                    let (container, key) = (self.expression(&target.value)?, self.expression(&target.slice)?);
                    self.delete_item(&container, key, self.span(target))?;
                }
            }
            Stmt::Import(statement) => self.import(statement)?,
            Stmt::ImportFrom(statement) => self.import_from(statement)?,
            Stmt::Global(ast::StmtGlobal { names, .. }) | Stmt::Nonlocal(ast::StmtNonlocal { names, .. }) => {
                self.scope.outer.borrow_mut().extend(names.iter().map(|name| name.as_str().into()));
            }
            Stmt::FunctionDef(definition) => self.define_function(definition)?,
            Stmt::ClassDef(definition) => self.define_class(definition)?,
            Stmt::If(statement) => {
                return self.conditional(&statement.test, &statement.body, &statement.elif_else_clauses, &[]);
            }
            Stmt::Match(statement) => {
                let subject = self.expression(&statement.subject)?;
                return self.cases(&subject, &statement.cases);
            }
            Stmt::For(statement) => return self.for_loop(statement),
            Stmt::While(statement) => return self.while_loop(statement),
            Stmt::With(statement) => return self.with(statement),
            Stmt::Try(statement) => {
                self.trace.attempts.extend(statement.handlers.first().map(|_| self.at.statement));
                return self.attempt(statement);
            }
            Stmt::Raise(statement) => self.raise(statement.exc.as_deref().map_or("Exception", last_name))?,
            Stmt::Return(statement) => {
                let value = statement.value.as_ref().map(|value| self.expression(value)).transpose()?;
                // Pasted out of its function, a `return` ends nothing.
                if !self.active.is_empty() {
                    return Ok(Flow::Return(value.unwrap_or(none(self.at.statement))));
                }
                self.trace.bare.extend(value);
            }
            Stmt::Break(_) => return Ok(Flow::Break),
            Stmt::Continue(_) => return Ok(Flow::Continue),
            Stmt::Assert(statement) => self.assert(&statement.test)?,
            Stmt::AnnAssign(_) | Stmt::Pass(_) | Stmt::TypeAlias(_) | Stmt::IpyEscapeCommand(_) => {}
        }
        Ok(Flow::Next)
    }

    /// An assertion stops nothing here, but tells what its author expects of the machine.
    fn assert(&mut self, test: &Expr) -> Outcome<()> {
        self.may_raise();
        if let Expr::Compare(test) = test
            && let ([ast::CmpOp::Eq], [right], true) = (&*test.ops, &*test.comparators, self.at.doubts.is_empty())
            && self.active.len() <= 1
            && self.trace.asserted.len() < 100
        {
            let sides = (self.expression(&test.left)?, self.expression(right)?);
            self.trace.asserted.push(sides);
        }
        Ok(())
    }

    pub fn may_raise(&mut self) {
        if self.trace.raises.len() < 1000 {
            self.trace.raises.push((self.trace.calls.len(), self.at.clone()));
        }
    }

    /// A `raise` that nothing catches would hide the rest of the script, so we say so and go on.
    pub fn raise(&mut self, class: &str) -> Outcome<()> {
        self.may_raise();
        if !self.branches.is_empty() || catches(&self.handlers, class) {
            return Err(Stop::Raised(class.into()));
        }
        if !self.at.uncalled && class != "SystemExit" {
            self.skip("the script raises an exception here; the rest was checked as if it did not", self.at.statement);
        }
        Ok(())
    }

    pub fn bind(&mut self, name: &str, value: Value) {
        let mut scope = self.scope.clone();
        if scope.outer.borrow().iter().any(|outer| **outer == *name) {
            let around = || self.scope.chain().skip(1);
            scope =
                around().find(|scope| scope.own(name).is_some()).or(around().last()).cloned().unwrap_or(scope.clone());
        }
        self.write(&scope, name, value);
    }

    pub fn assign(&mut self, target: &Expr, value: Value) -> Outcome<()> {
        match target {
            Expr::Name(name) => self.bind(&name.id, value),
            Expr::Tuple(ast::ExprTuple { elts, .. }) | Expr::List(ast::ExprList { elts, .. }) => {
                self.unpack(elts, &value)?
            }
            Expr::Starred(starred) => self.assign(&starred.value, value)?,
            Expr::Subscript(target) => {
                let (container, key) = (self.expression(&target.value)?, self.expression(&target.slice)?);
                self.set_item(&container, key, value, self.span(target))?;
            }
            Expr::Attribute(target) => {
                let owner = self.expression(&target.value)?;
                self.set_attribute(&owner, &target.attr, value)?;
            }
            _ => {}
        }
        Ok(())
    }

    pub fn set_attribute(&mut self, owner: &Value, name: &str, value: Value) -> Outcome<()> {
        match &owner.kind {
            Kind::Object(object) => self.write(&object.attributes, name, value),
            Kind::External(owner) if owner.is("sys") && name == "argv" => self.argv = Some(value),
            Kind::External(owner) => {
                self.spend(8)?;
                self.set_own_attribute(owner, name, &value);
                self.store(owner.member(name), value)?;
            }
            Kind::Unknown(_) => {
                self.spend(8).and_then(|()| self.store(super::External::unknown_member(name), value))?
            }
            _ => {}
        }
        Ok(())
    }

    fn store(&mut self, target: super::External, value: Value) -> Outcome<()> {
        if self.host.attribute_matters(target.name()) && self.stored.insert((self.at.statement, target.clone())) {
            self.tally.mattered += 1;
        }
        self.trace.stores.push(Store { target, value, before: self.trace.calls.len(), at: self.at.clone() });
        Ok(self.trace.stores.last().map_or(Ok(()), |store| self.host.store(store, &self.trace))?)
    }

    fn unpack(&mut self, targets: &[Expr], value: &Value) -> Outcome<()> {
        let star = targets.iter().position(Expr::is_starred_expr);
        let values = match (self.collect(value)?, star) {
            (Some(mut items), Some(star)) if items.len() + 1 >= targets.len() => {
                let middle = items.drain(star..star + items.len() + 1 - targets.len()).collect();
                items.insert(star, self.adopt(Value::list(middle, value.span)));
                items
            }
            (Some(items), None) if items.len() == targets.len() => items,
            (Some(_), _) => vec![self.fail("ValueError", value.span)?; targets.len()],
            // `model, tokenizer = load(...)`: the parts still hang from the call.
            (None, _) => match value.as_external() {
                Some(whole) => (0..targets.len()).map(|i| whole.member(&i.to_string()).at(value.span)).collect(),
                None => vec![self.blame([value], value.span); targets.len()],
            },
        };
        targets.iter().zip(values).try_for_each(|(target, value)| self.assign(target, value))
    }

    fn augment(&mut self, statement: &ast::StmtAugAssign) -> Outcome<()> {
        let (left, right) = (self.expression(&statement.target)?, self.expression(&statement.value)?);
        let span = self.span(statement);
        match (&left.kind, statement.op) {
            (Kind::List(_), Operator::Add) => self.call_method(&left, "extend", vec![right], span).map(drop),
            (Kind::Dict(_), Operator::BitOr) => self.call_method(&left, "update", vec![right], span).map(drop),
            _ => {
                let value = or_unknown(self.binary(statement.op, &left, &right, span))?;
                let value = self.adopt(value);
                self.assign(&statement.target, value)
            }
        }
    }

    fn with(&mut self, statement: &ast::StmtWith) -> Outcome<Flow> {
        let (outer, span) = (self.at.within.clone(), self.at.statement);
        let mut run = || {
            for item in &statement.items {
                let manager = self.expression(&item.context_expr)?;
                self.special(&manager, "__enter__", &[], span)?;
                if let Some(target) = &item.optional_vars {
                    self.assign(target, manager.clone())?;
                }
                self.spend(self.at.within.len())?;
                self.at.within = self.at.within.iter().cloned().chain([manager]).collect();
            }
            self.block(&statement.body)
        };
        let flow = run();
        let entered = std::mem::replace(&mut self.at.within, outer);
        for manager in entered.iter().skip(self.at.within.len()).rev() {
            self.special(manager, "__exit__", &[], span)?;
        }
        flow
    }

    /// A handler runs only for an exception that we know of: library calls are taken to succeed.
    fn attempt(&mut self, statement: &ast::StmtTry) -> Outcome<Flow> {
        let classes = |ast::ExceptHandler::ExceptHandler(handler): &ast::ExceptHandler| -> Vec<Rc<str>> {
            match handler.type_.as_deref() {
                None => vec!["Exception".into()],
                Some(Expr::Tuple(classes)) => classes.iter().map(|class| last_name(class).into()).collect(),
                Some(class) => vec![last_name(class).into()],
            }
        };
        // A handler that only reports the error and raises again does not make it go away.
        let recovers = |ast::ExceptHandler::ExceptHandler(handler): &&ast::ExceptHandler| {
            !matches!(handler.body.last(), Some(Stmt::Raise(_)))
        };
        let before = self.handlers.len();
        self.handlers.extend(statement.handlers.iter().filter(recovers).flat_map(classes));
        let body = self.block(&statement.body);
        self.handlers.truncate(before);
        let flow = match body {
            Ok(Flow::Next) => self.block(&statement.orelse),
            Err(Stop::Raised(class)) => {
                match statement.handlers.iter().find(|handler| catches(&classes(handler), &class)) {
                    Some(ast::ExceptHandler::ExceptHandler(handler)) => self.block(&handler.body),
                    None => Err(Stop::Raised(class)),
                }
            }
            other => other,
        };
        match (flow, self.block(&statement.finalbody)?) {
            (flow @ Err(Stop::Refused(_)), _) | (flow, Flow::Next) => flow,
            (_, flow) => Ok(flow),
        }
    }

    fn cases(&mut self, subject: &Value, cases: &[ast::MatchCase]) -> Outcome<Flow> {
        let Some((case, rest)) = cases.split_first() else { return Ok(Flow::Next) };
        let mut run = |machine: &mut Self, taken: bool| {
            if taken { machine.block(&case.body) } else { machine.nested(|machine| machine.cases(subject, rest)) }
        };
        match self.fits(subject, &case.pattern)?.filter(|fits| !fits || case.guard.is_none()) {
            Some(taken) => run(self, taken),
            None => self.fork(&self.blame([subject], subject.span), self.span(&case.pattern), &mut run),
        }
    }

    fn fits(&mut self, subject: &Value, pattern: &Pattern) -> Outcome<Option<bool>> {
        match pattern {
            Pattern::MatchValue(pattern) => {
                let value = self.expression(&pattern.value)?;
                self.equal(subject, &value)
            }
            Pattern::MatchAs(ast::PatternMatchAs { pattern: None, name, .. }) => {
                name.iter().for_each(|name| self.bind(name, subject.clone()));
                Ok(Some(true))
            }
            Pattern::MatchOr(choices) => {
                let each = choices
                    .patterns
                    .iter()
                    .map(|pattern| self.fits(subject, pattern))
                    .collect::<Outcome<Option<Vec<_>>>>()?;
                Ok(each.map(|each| each.contains(&true)))
            }
            _ => Ok(None),
        }
    }
}
