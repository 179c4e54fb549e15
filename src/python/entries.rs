//! Libraries that call the script's own functions: command-line frameworks, process launchers and marimo.

use std::rc::Rc;

use ruff_python_ast::{self as ast, Stmt};

use super::arguments::Arguments;
use super::machine::{Machine, Outcome, none};
use super::scope::{Body, Function};
use super::{External, Kind, Value};
use crate::source::Span;

/// Functions that call what they are given with the command line's flags as its arguments.
const COMMAND_RUNNERS: [&str; 7] = [
    "draccus.parse",
    "fire.Fire",
    "jsonargparse.CLI",
    "pyrallis.parse",
    "simple_parsing.parse",
    "typer.run",
    "tyro.cli",
];

impl Machine<'_> {
    /// `None` unless the call hands control to the script, and does nothing else.
    pub fn enter_through(&mut self, callee: &External, arguments: &Arguments, span: Span) -> Outcome<Option<Value>> {
        if callee.path.is_empty() && self.is_made_by(callee, "typer.Typer") {
            let commands =
                self.commands.iter().map(|command| (Value::str(command.name.clone(), span), of(command, span)));
            let (only, all) = (self.commands.first().filter(|_| self.commands.len() == 1), Value::dict(commands, span));
            return self.run_command(&only.map_or(all, |only| of(only, span)), span);
        }
        let Some(target) = arguments.get(0, "main").or(arguments.keyword("config_class")) else { return Ok(None) };
        match callee.path.as_str() {
            _ if callee.root.is_some() => Ok(None),
            "absl.app.run" | "app.run" if matches!(target.kind, Kind::Function(..)) => {
                let rest = [vec![Value::unknown("the name of the script", span)], self.positional_words(span)].concat();
                let rest = self.adopt(Value::list(rest, span));
                self.call(target, vec![rest].into(), span).map(Some)
            }
            path if COMMAND_RUNNERS.contains(&path) => self.run_command(target, span),
            _ => Ok(None),
        }
    }

    fn is_made_by(&self, value: &External, maker: &str) -> bool {
        value.root.and_then(|id| self.trace.calls.get(id)).is_some_and(|call| call.callee.is(maker))
    }

    /// What follows from the library call that gave `result`, if it turns back to the script.
    pub fn call_back(&mut self, callee: &External, result: Value, arguments: &Arguments, span: Span) -> Outcome {
        let given = arguments.get(1, "args").and_then(Value::items).unwrap_or_default();
        let worker = arguments.get(0, "fn").or(arguments.keyword("function"));
        match (callee.name(), worker.filter(|worker| matches!(worker.kind, Kind::Function(..)))) {
            ("parse_args_into_dataclasses", _) => return self.parse_dataclasses(callee, result, arguments, span),
            ("notebook_launcher", Some(worker)) => self.call(worker, given.into(), span)?,
            (_, Some(worker)) => {
                let rank = Value::per_rank("the rank of the process", [0, 1].map(Kind::Int), span);
                self.call(worker, [vec![rank], given].concat().into(), span)?
            }
            (_, None) => none(span),
        };
        Ok(result)
    }

    /// What the name of a function stands for under its decorators. Most leave it as it is, as `jax.jit` does.
    pub fn decorate(&mut self, definition: &ast::StmtFunctionDef, value: Value) -> Outcome {
        let Kind::Function(function, _) = &value.kind else { return Ok(value) };
        let (span, mut given) = (value.span, Arguments::default());
        for decorator in &definition.decorator_list {
            let call = decorator.expression.as_call_expr();
            let head = call.map_or(&decorator.expression, |call| &call.func);
            let is_dotted = head.as_attribute_expr().map_or(head, |it| &it.value).is_name_expr();
            let head = if is_dotted { self.expression(head)? } else { continue };
            let Some(name) = head.as_external() else { continue };
            match (name.path.as_str(), call) {
                ("cell", _) if self.is_made_by(name, "marimo.App") => self.cells.push(function.clone()),
                ("command", _) if self.is_made_by(name, "typer.Typer") => self.commands.push(function.clone()),
                ("click.option" | "click.argument", Some(call)) => {
                    let arguments = self.arguments(&call.arguments)?;
                    given.keywords.extend(self.click_option(&arguments, span)?);
                }
                ("draccus.wrap" | "pyrallis.wrap", _) => {
                    let first = function.parameters.iter_non_variadic_params().next();
                    let Some((first, class)) = first.and_then(|it| Some((it.name(), it.annotation()?))) else {
                        continue;
                    };
                    let class = self.expression(class)?;
                    given
                        .keywords
                        .extend(self.run_command(&class, span)?.map(|config| (first.as_str().into(), config)));
                }
                _ => {}
            }
        }
        Ok(if given.keywords.is_empty() { value } else { self.partial(value, &given, span) })
    }

    /// marimo's cells share their names, and each runs once those that it takes are defined.
    pub fn run_cells(&mut self, mut cells: Vec<Rc<Function>>) -> Outcome<()> {
        while !cells.is_empty() {
            self.spend(cells.len())?;
            let is_ready = |cell: &Rc<Function>| cell.parameters.iter().all(|it| self.scope.own(it.name()).is_some());
            let cell = cells.remove(cells.iter().position(is_ready).unwrap_or(0));
            cell.called.set(true);
            let Body::Block(body) = &cell.body else { continue };
            self.map = cell.map.clone();
            self.block(if let [body @ .., Stmt::Return(_)] = &body[..] { body } else { body })?;
        }
        Ok(())
    }

    /// A library's module, if the function uses its parameter `name` as one. Code that imports late passes them around.
    pub fn module_parameter(&mut self, function: &Function, name: &str, span: Span) -> Option<Value> {
        let Body::Block(body) = &function.body else { return None };
        self.tally.steps += body.len() as u64 * 4;
        let outline = super::Outline::of([&body[..]], &Rc::default());
        let mut members = outline.calls.iter().filter_map(|path| path.strip_prefix(name)?.strip_prefix('.'));
        members.find_map(|member| self.host.owner_of(member)).map(|module| Value::external(None, module, span))
    }
}

/// Whether a call of this library function may turn back to the script.
pub(super) fn calls_back(callee: &External) -> bool {
    matches!(callee.name(), "spawn" | "notebook_launcher" | "parse_args_into_dataclasses")
        || callee.is("torch_xla.launch")
}

fn of(function: &Rc<Function>, span: Span) -> Value {
    Value::new(Kind::Function(function.clone(), None), span)
}
